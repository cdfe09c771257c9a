"""The ideal kernel, by whichever method fits the circuit. It takes no jobs, since it has no shots."""

from dataclasses import dataclass

import numpy as np

from qhw.analysis.sampling import sample_tuning_rows
from qhw.circuits.maps import Encoding
from qhw.circuits.subsystems import with_subsystems_listed
from qhw.common import Array
from qhw.common.errors import InputError
from qhw.mitigation.outer import apply_outer
from qhw.mitigation.projected import reduced_kernel, with_gamma_of
from qhw.mitigation.subsystems import Groups, Subsystems
from qhw.simulation import gram
from qhw.simulation.engines import ALWAYS_DENSE_QUBITS, IDEAL_ENGINES, create_iqp_states
from qhw.simulation.quadrature import BeyondQuadrature
from qhw.spec.models import Kernel

_BLOCH = Kernel(kind="projected")

GAMMA_POINTS = 200


@dataclass(frozen=True)
class Ideal:
    kernel: Array
    method: str
    truncation: float = 0.0


def _subsystems(encoding: Encoding, kernel: Kernel) -> Subsystems:
    return Subsystems.of(with_subsystems_listed(kernel, encoding), encoding.qubits)


def _groups(encoding: Encoding, kernel: Kernel | None) -> Groups:
    return () if kernel is None or kernel.kind == "fidelity" else _subsystems(encoding, kernel).groups


def choose_method(encoding: Encoding, kernel: Kernel | None = None) -> str | None:
    """Return the name of the first engine that fits this map and kernel, or None if none does."""
    groups = _groups(encoding, kernel)
    return next((name for name, engine in IDEAL_ENGINES.items() if engine.fits(encoding, groups)), None)


def require_method(encoding: Encoding, kernel: Kernel | None = None) -> str:
    if (method := choose_method(encoding, kernel)) is None:
        raise InputError(
            f"This map on {encoding.qubits} qubits has no ideal kernel here: state vectors end at {gram.MAX_QUBITS} "
            "qubits, and it is too entangled for matrix product states. Use fewer features, such as "
            f"data.features: {ALWAYS_DENSE_QUBITS}, or a map on a line."
        )
    return method


def check_convergence(encoding: Encoding, angles: Array, kernel: Kernel) -> None:
    """Raise the BeyondQuadrature that `exact_kernel` would raise for `angles`, without computing the kernel."""
    if encoding.qubits > gram.MAX_QUBITS and choose_method(encoding, kernel) == "quadrature":
        create_iqp_states(encoding, angles).check_convergence()


def resources(encoding: Encoding, points: int, kernel: Kernel | None = None) -> tuple[float, float]:
    """Return rough core-seconds and bytes for the kernel of this many points."""
    return IDEAL_ENGINES[require_method(encoding, kernel)].resources(encoding, points, _groups(encoding, kernel))


def reduced_vectors(encoding: Encoding, angles: Array, kernel: Kernel = _BLOCH) -> tuple[Array, float]:
    """Return each point's vector of `Subsystems`, by default [point, qubit, (X, Y, Z)], and the truncation."""
    subsystems = _subsystems(encoding, kernel)
    engine = IDEAL_ENGINES[require_method(encoding, kernel)]
    reduced, truncation = engine.reduced_states(encoding, angles, subsystems.groups)
    return subsystems.vectors(reduced), truncation


def with_gamma(kernel: Kernel, encoding: Encoding, training: Array) -> Kernel:
    """Return the kernel with a number for `gamma: auto`, from these angles' ideal states if an engine fits."""
    if kernel.kind != "projected" or kernel.gamma != "auto" or choose_method(encoding, kernel) is None:
        return kernel
    rows = sample_tuning_rows(None, len(training), 0, GAMMA_POINTS)
    return with_gamma_of(reduced_vectors(encoding, training[rows], kernel)[0], kernel)


def _of_reduced_states(encoding: Encoding, angles: Array, rows: slice, columns: slice, kernel: Kernel) -> Ideal:
    vectors, truncation = reduced_vectors(encoding, angles, kernel)
    matrix = reduced_kernel(vectors[rows], vectors[columns], with_subsystems_listed(kernel, encoding))
    return Ideal(matrix, require_method(encoding, kernel), truncation)


def exact_kernel(encoding: Encoding, rows: Array, columns: Array | None = None, kernel: Kernel | None = None) -> Ideal:
    """Compute the kernel of two tables of angles, or of one with itself. Without `kernel`, the plain fidelity."""
    if kernel and kernel.kind != "fidelity":
        angles, start = (rows, 0) if columns is None else (np.vstack([rows, columns]), len(rows))
        return _of_reduced_states(encoding, angles, slice(len(rows)), slice(start, None), kernel)
    try:
        matrix, truncation = IDEAL_ENGINES[method := require_method(encoding)].kernel(encoding, rows, columns)
    except BeyondQuadrature:
        if encoding.qubits > gram.MAX_QUBITS:
            raise
        matrix, truncation = IDEAL_ENGINES[method := "statevector"].kernel(encoding, rows, columns)
    return Ideal(apply_outer(matrix, kernel) if kernel else matrix, method, truncation)


def against_training(encoding: Encoding, angles: Array, train: int, kernel: Kernel | None = None) -> Ideal:
    """Compute the kernel [point, training point], where the first `train` points train."""
    if kernel and kernel.kind != "fidelity":
        return _of_reduced_states(encoding, angles, slice(None), slice(train), kernel)
    if len(angles) <= 2 * train:  # cheaper than making the training states twice
        whole = exact_kernel(encoding, angles, None, kernel)
        return Ideal(np.ascontiguousarray(whole.kernel[:, :train]), whole.method, whole.truncation)
    first = exact_kernel(encoding, angles[:train], None, kernel)
    rest = exact_kernel(encoding, angles[train:], angles[:train], kernel)
    return Ideal(np.vstack([first.kernel, rest.kernel]), first.method, rest.truncation)
