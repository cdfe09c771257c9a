"""A quantum kernel as a scikit-learn transformer, and as a stand-in for Qiskit Machine Learning's kernel."""

import copy
import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from qhw.circuits.bandwidth import one_bandwidth
from qhw.circuits.maps import encode
from qhw.circuits.subsystems import with_subsystems_listed
from qhw.common import Array, Json
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.data.arrays import as_row_pair
from qhw.mitigation.outer import apply_outer, outer_error
from qhw.mitigation.repair import Repair, repair_psd
from qhw.simulation.exact import exact_kernel, with_gamma
from qhw.spec.base import Section
from qhw.spec.loading import load_as
from qhw.spec.maps import IQP, as_feature_map
from qhw.spec.measuring import Backend, Shots
from qhw.spec.models import Kernel, Mitigation
from qhw.spec.settings import Settings
lazy from qhw.devices.device import Device
lazy from qhw.estimators.cache import EntryCache, scratch_folder
lazy from qhw.providers.table import traits_of
lazy from qhw.study.earlier import with_decoupling
lazy from qhw.study.identity import backend_identity, known_device

PAID_FOLDER = Path("runs", "estimators")


def checked_number(name: str, value: Any, *, zero_is_fine: bool = False) -> float:
    """An estimator's parameter, which must be a positive number."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) < math.inf
        or not (value or zero_is_fine)
    ):
        raise InputError(f"{name} is {value!r}. It should be one number, {'at least' if zero_is_fine else 'above'} 0.")
    return float(value)


@cache
def _process_seed() -> int:
    """Drawn once, so that a fit and its predictions share their simulated entries."""
    return int(np.random.default_rng().integers(2**32))


def _identity(settings: Settings, gates: str, device: Device | None) -> Json:
    """Return what decides an estimator's counts. Entries are kept by their angles, so the map enters by its gates."""
    return {
        "gates": gates,
        "test": settings.kernel.scheme,
        **({"subsystems": settings.kernel.subsystems} if isinstance(settings.kernel.subsystems, list) else {}),
        "budget": {"exact": True} if settings.shots.exact else {"per_entry": settings.shots.per_entry},
        **backend_identity(settings, device),
        "seed": 0 if traits_of(settings.backend).external else settings.seed,
    }


def _stored_identity(root: Path, settings: Settings, gates: str, device: Device | None) -> tuple[Json, Settings]:
    """Return the identity under which `root` keeps such counts, and the settings with which they were taken.

    Release 0.1.0 had decoupling on by default, and a folder for each mitigation. Its counts go on serving.
    """
    own = settings.mitigation.model_dump(include={"readout", "rescale"})
    mitigations = itertools.product(("auto", "m3", "inverse", "none"), ("survival", "none"))
    earlier = [own, *({"readout": readout, "rescale": rescale} for readout, rescale in mitigations)]
    identity, decoupled = (
        _identity(settings, gates, device),
        replace(settings, backend=with_decoupling(settings.backend)),
    )
    for base, taken in ((identity, settings), (_identity(decoupled, gates, device), decoupled)):
        for candidate in (base, *(base | mitigation for mitigation in earlier)):
            if (root / digest(candidate)[:12]).exists():
                return candidate, taken
    return identity, settings


@dataclass(repr=False, eq=False)
class KernelParameters(BaseEstimator):  # type: ignore[misc]
    """The parameters that all estimators share.

    feature_map: such as qhw.IQP(), the default, or a parametrised QuantumCircuit. Rows are used as they are.
    bandwidth: replaces the map's own, for grid searches.
    backend, mitigation, kernel: a spec's sections of those names; a backend may be just its kind.
    shots: for each entry, or "exact".
    max_qpu_seconds: on a QPU, required: the consent to spend, and the cap on all that `folder` has spent.
    folder: where measured entries are kept; by default runs/estimators, or a temporary one in simulation.
    resend_cancelled: send jobs again that you cancelled.
    random_state: the seed of simulated shots: a number, a RandomState, or None for a new one in each process.
    """

    feature_map: Any = None
    _: KW_ONLY
    bandwidth: float | None = None
    backend: str | Json = "exact"
    shots: int | str = 4000
    mitigation: Json | None = None
    kernel: Json | None = None
    max_qpu_seconds: float | None = None
    folder: str | Path | None = None
    resend_cancelled: bool = False
    random_state: int | np.random.RandomState | None = 0

    def set_params(self, **params: Any) -> Self:
        """Also takes a map's own keys, such as feature_map__alpha."""
        own = {key.partition("__")[2]: params.pop(key) for key in list(params) if key.startswith("feature_map__")}
        super().set_params(**params)
        if own:
            before = IQP() if self.feature_map is None else as_feature_map(self.feature_map)
            self.feature_map = load_as(type(before), before, own)
        return self

    def _section[S: Section](self, name: str, model: type[S]) -> S:
        given = getattr(self, name)
        given = {"kind": given} if name == "backend" and isinstance(given, str) else {} if given is None else given
        if not isinstance(given, Mapping | model):
            raise InputError(f"{name} is {given!r}. It should be a dict with the keys of a spec's `{name}`.")
        return load_as(model, given)

    def _seed(self) -> int:
        state = self.random_state
        if isinstance(state, np.random.RandomState):
            return int(copy.deepcopy(state).randint(2**31))
        if state is not None and not isinstance(state, Integral):
            raise InputError(f"random_state is {state!r}. It should be a whole number, a RandomState or None.")
        return _process_seed() if state is None else int(state)

    def _entries(self, X: Array, Y: Array | None, training: Array | None = None) -> tuple[Array, float]:
        """Return the mitigated kernel before repair, and the rms standard error of its entries.

        `gamma: auto` is taken from the rows `training`, which are Y unless given.
        """
        feature_map = IQP() if self.feature_map is None else as_feature_map(self.feature_map)
        backend, encoding = self._section("backend", Backend), encode(feature_map, X.shape[1])
        kernel = with_subsystems_listed(self._section("kernel", Kernel), encoding)
        if self.bandwidth is None:
            bandwidth = one_bandwidth(feature_map, encoding, X.shape[1], kernel)
        else:
            bandwidth = checked_number("bandwidth", self.bandwidth)
        if kernel.kind == "projected":
            training = next(rows for rows in (training, Y, X) if rows is not None)
            kernel = with_gamma(kernel, encoding, encoding.angles(training, bandwidth))
            if not isinstance(kernel.gamma, int | float):
                raise InputError(
                    f"kernel has gamma {kernel.gamma!r}, and here it must be a number. GridSearchCV can choose one."
                )
        rows, columns = encoding.angles(X, bandwidth), None if Y is None else encoding.angles(Y, bandwidth)
        if not backend.runs_circuits:
            return exact_kernel(encoding, rows, columns, kernel).kernel, 0.0
        if not encoding.qubits:
            raise InputError("The gaussian map is classical and has no circuits. Use it with backend='exact'.")
        traits = traits_of(backend)
        if (traits.charges and self.max_qpu_seconds is None) or (self.shots == "exact" and not traits.modelled):
            cap = " and an explicit max_qpu_seconds" * traits.charges
            raise InputError(f"Nothing was sent: on {backend.kind}, an estimator needs a number of shots{cap}.")

        if not isinstance(self.shots, Integral) and self.shots != "exact":
            raise InputError(f"shots is {self.shots!r}. An estimator takes a number for each entry, or 'exact'.")
        budget = {"exact": True} if self.shots == "exact" else {"per_entry": self.shots}
        shots = load_as(Shots, {**budget, "max_qpu_seconds": self.max_qpu_seconds})
        if not isinstance(self.folder, str | os.PathLike | None):
            raise InputError(f"folder is {self.folder!r}. It should be a path, or None.")
        root = Path(self.folder or (PAID_FOLDER if traits.external else scratch_folder().name))
        settings = Settings(backend, shots, self._mitigation(), kernel, self._seed())
        device = known_device(settings)
        identity, settings = _stored_identity(root, settings, encoding.structure, device)
        cache = EntryCache(root, identity, settings, encoding, device, self.resend_cancelled)
        values, errors = cache.entries(rows, rows if columns is None else columns)
        return apply_outer(values, kernel), float(np.sqrt(np.mean(outer_error(values, errors, kernel) ** 2)))

    def _mitigation(self) -> Mitigation:
        mitigation = self._section("mitigation", Mitigation)
        if mitigation.tolerance not in ("auto", 0):
            raise InputError("mitigation.tolerance is chosen for a whole kernel at once. Use qhw.run for it.")
        return mitigation

    def _training_kernel(self, X: Array) -> tuple[Array, float, Repair | None]:
        """Return the repaired kernel, the rms standard error of its entries, and the repair if it needed one."""
        kernel, stderr = self._entries(X, None)
        if not self._section("backend", Backend).runs_circuits:
            return kernel, stderr, None
        repair = repair_psd(kernel, self._mitigation().psd, stderr=stderr)
        return repair.matrix, stderr, repair


class QuantumKernel(TransformerMixin, KernelParameters):  # type: ignore[misc]
    """A quantum kernel as a scikit-learn transformer.

    `transform` gives the kernel against the rows that were fitted, ready for `kernel="precomputed"`.

    >>> QuantumKernel().evaluate([[0.0, 1.0], [1.0, 0.5]]).round(2)
    array([[1.  , 0.95],
           [0.95, 1.  ]])
    """

    def evaluate(self, x_vec: ArrayLike, y_vec: ArrayLike | None = None) -> Array:
        """Return the kernel between two sets of rows. That of a set with itself is repaired; no other block is."""
        X, Y = as_row_pair(x_vec, y_vec)
        return self._training_kernel(X)[0] if Y is None or np.array_equal(X, Y) else self._entries(X, Y)[0]

    __call__ = evaluate

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Remember the training rows. Nothing is measured yet."""
        self.X_fit_ = validate_data(self, X, dtype=float, copy=True)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the kernel of X against the fitted rows, repaired as their own kernel is."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=float, reset=False)
        if not self._section("backend", Backend).runs_circuits:
            return self._entries(rows, None if np.array_equal(rows, self.X_fit_) else self.X_fit_)[0]
        # A fitted row gets its row of the repaired training kernel, in whatever batch it comes.
        training_kernel, _, repair = self._training_kernel(self.X_fit_)
        fitted_indices = {row.tobytes(): index for index, row in enumerate(self.X_fit_ + 0.0)}
        indices = np.array([fitted_indices.get(row.tobytes(), -1) for row in rows + 0.0])
        kernel = training_kernel[indices]
        if repair and (is_new := indices < 0).any():
            kernel[is_new] = repair.project(self._entries(rows[is_new], self.X_fit_)[0])
        return kernel
