"""Families of classical kernels, searched for the one closest to a quantum kernel and for the best learner."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.interpolate import PchipInterpolator

from qhw.analysis import classical
from qhw.analysis.geometry import Reference, Spectrum, least_difference
from qhw.analysis.sampling import slice_kernel
from qhw.analysis.spectrum import leading_share, solve_bandwidth
from qhw.analysis.tasks import Choice, Fit, Learner
from qhw.circuits.maps import encode
from qhw.common import Array, Json
from qhw.common.cache import ContentKeyed, memoize
from qhw.common.threads import thread_map
from qhw.simulation.gram import state_kernel
from qhw.simulation.quadrature import BeyondQuadrature, IqpStates, fidelities, seconds_for
from qhw.spec.maps import ClassicalIQP, layers_of

DENSE_IQP_QUBITS = 13  # up to here, summing over all strings is cheaper than quadrature
MOST_DENSE_IQP_QUBITS = 16  # and up to here it is affordable where quadrature fails
QUADRATURE_SECONDS, AFFORDED_TERMS = 3, 20  # a kernel past both is sampled; its entries are then mostly near 0
HALVINGS = 5
CLOSE_PAIRS = 12
MAX_CACHED_RESULTS = 1024


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _compute_iqp_by_quadrature(x: Array, train: int, bandwidth: float, iqp: ClassicalIQP, max_terms: float) -> Array:
    factor, coupling = layers_of(iqp) * bandwidth, bandwidth ** (iqp.alpha - 2) / (2 * layers_of(iqp))
    training_states, *test_states = (
        IqpStates(factor * rows, coupling, 1, max_terms) for rows in (x[:train], x[train:]) if len(rows)
    )
    return np.vstack([fidelities(training_states), *(fidelities(states, training_states) for states in test_states)])


@memoize(2**27, lambda result: result[0].nbytes)  # searches revisit bandwidths, and this kernel is expensive
def _compute_iqp_kernel(
    x: Array, train: int, bandwidth: float, iqp: ClassicalIQP, max_terms: float
) -> tuple[Array, bool]:
    """Return the classical IQP kernel of `x` against `x[:train]`, and whether it had to be sampled."""
    if x.shape[1] > DENSE_IQP_QUBITS:
        with suppress(BeyondQuadrature):
            return _compute_iqp_by_quadrature(x, train, bandwidth, iqp, max_terms), False
    if x.shape[1] > MOST_DENSE_IQP_QUBITS:
        return classical.sampled_iqp_kernel(x, train, bandwidth, iqp.alpha, layers_of(iqp)), True
    encoding = encode(iqp, x.shape[1])
    angles = encoding.angles(x, bandwidth)
    return state_kernel(encoding, angles, angles[:train] if len(x) > train else None), False


@dataclass(frozen=True, eq=False)
class ClassicalFamily(ContentKeyed):
    name: str
    x: Array
    train: int
    tuning_rows: Array
    """The training rows that geometry and tuning use."""
    ridge: float
    iqp: ClassicalIQP

    @property
    def size(self) -> int:
        return len(self.tuning_rows)

    @cached_property
    def tuning_x(self) -> Array:
        return np.asarray(self.x[self.tuning_rows])

    @cached_property
    def _nearest_neighbours(self) -> tuple[Array, Array]:
        return classical.nearest_neighbours(self.tuning_x)

    @cached_property
    def grid(self) -> Array:
        return classical.bandwidth_grid(self.tuning_x, self.name, float(np.median(self._nearest_neighbours[1])))

    @cached_property
    def _distances(self) -> Array:
        return classical.distances(self.tuning_x, self.size, self.name)

    def _get_inputs(self, whole: bool) -> tuple[Array, int]:
        return (self.x, self.train) if whole else (self.tuning_x, self.size)

    def kernel(self, bandwidth: float, whole: bool = False) -> Array:
        """Return the kernel among the tuning rows, or with `whole` for [point, training point]."""
        if self.name in ("rbf", "laplacian") and not whole:
            return classical.decay_kernel(self._distances, bandwidth, self.name)
        return self.compute_kernel(*self._get_inputs(whole), bandwidth)

    def compute_kernel(self, x: Array, train: int, bandwidth: float) -> Array:
        """Return this family's kernel of the rows `x` against `x[:train]`."""
        if self.name == "product":
            return classical.product_kernel(x, train, bandwidth)
        if self.name == "polynomial":
            return classical.polynomial_kernel(x, train, bandwidth)
        if self.name == "classical_iqp":
            return self._get_iqp_kernel(x, train, bandwidth)[0]
        return classical.decay_kernel(classical.distances(x, train, self.name), bandwidth, self.name)

    def _get_iqp_kernel(self, x: Array, train: int, bandwidth: float) -> tuple[Array, bool]:
        term_limit = math.sqrt(QUADRATURE_SECONDS / seconds_for(self.size, self.size / 2, x.shape[1]))
        return _compute_iqp_kernel(x, train, float(bandwidth), self.iqp, max(term_limit, AFFORDED_TERMS))

    def is_sampled(self, bandwidth: float, whole: bool = False) -> bool:
        """Return whether `kernel(bandwidth, whole)` is a Monte Carlo estimate."""
        is_wide_iqp = self.name == "classical_iqp" and self.x.shape[1] > MOST_DENSE_IQP_QUBITS
        return is_wide_iqp and self._get_iqp_kernel(*self._get_inputs(whole), bandwidth)[1]

    @cached_property
    def references(self) -> list[Reference]:
        return thread_map(lambda bandwidth: Reference(self.kernel(bandwidth), self.ridge), self.grid)

    @cached_property
    def gammas(self) -> Array:
        return np.array(thread_map(lambda reference: leading_share(reference.kernel), self.references))

    def resembling(self, kernel: Array) -> float | None:
        """Find the bandwidth at which the closest pairs of rows have the same mean entry as in `kernel`.

        `kernel` is [point, training point]. The result owes nothing to the labels, and has one root where gamma_max
        would oscillate.
        """
        neighbours, gaps = self._nearest_neighbours
        first = np.argsort(gaps)[:CLOSE_PAIRS]
        rows, count = self.tuning_rows[np.r_[first, neighbours[first]]], len(first)
        x, gap = self.x[rows], float(gaps[first].mean())

        def closeness(matrix: Array) -> float:
            return -math.log(max(1 - float(matrix.diagonal(count).mean()), 1e-300))

        if not 0 < (target := closeness(kernel[np.ix_(rows, rows)])) < 30 or math.isinf(gap):
            return None
        start = math.exp(-target / 2) / gap / 4
        return solve_bandwidth(lambda b: closeness(self.compute_kernel(x, len(x), b)), target, start, 1e-9)

    def bandwidth_of(self, kernel: Array) -> float | None:
        """Return the bandwidth at which this family equals `kernel`, or None if it never does."""
        return _find_equal_bandwidth(self, kernel[: self.train])

    def matched(self, gamma: float, near: float | None = None) -> float | None:
        """Return the bandwidth that gives this gamma_max, or None. Of several, prefer one close to `near`."""
        falling = np.r_[True, self.gammas[1:] < np.minimum.accumulate(self.gammas)[:-1]]
        gammas, logs = self.gammas[falling][::-1], np.log(self.grid[falling])[::-1]
        start = (
            float(PchipInterpolator(gammas, logs)(np.clip(gamma, gammas[0], gammas[-1]))) if len(logs) > 1 else logs[0]
        )
        if not 1 / self.size < gamma < 1 - 1e-6 or (gamma < 0.5 * gammas[0] and not near):
            return None
        return solve_bandwidth(
            lambda b: leading_share(self.kernel(b)), gamma, near or math.exp(start), min(5e-4, 0.01 * (1 - gamma))
        )

    def geometry(self, quantum: Spectrum, own: float | None = None) -> Json:
        """Return the least geometric difference g to the quantum kernel, and g at a matched gamma_max.

        `own` is the bandwidth at which this family is the ideal quantum kernel, if it ever is.
        """
        g, at = least_difference(self.references, quantum)
        bandwidth, g_matched = float(self.grid[at]), None
        if own:
            g, bandwidth = min((g, bandwidth), (self.reference_at(own).solve(quantum)[0], own))
        if (matched := self.matched(float(quantum.values[-1] / max(quantum.values.sum(), 1e-300)), own)) is not None:
            g_matched = self.reference_at(matched).solve(quantum)[0]
            g, bandwidth = min((g, bandwidth), (g_matched, matched))
        return {
            "g_min": finite(g),
            "bandwidth": bandwidth,
            "gamma_max": self.gamma_at(bandwidth),
            "g_matched": finite(g_matched),
            "matched_bandwidth": matched,
            "singular": math.isinf(g),
        }

    def reference_at(self, bandwidth: float) -> Reference:
        (places,) = np.nonzero(self.grid == bandwidth)
        return self.references[places[0]] if len(places) else Reference(self.kernel(bandwidth), self.ridge)

    def gamma_at(self, bandwidth: float) -> float:
        return leading_share(self.reference_at(bandwidth).kernel)

    def fit_at(self, bandwidth: float, learner: Learner) -> Fit:
        kernel, tuner = self.kernel(bandwidth, whole=True), learner.select_rows(self.tuning_rows)
        return learner.fit(kernel, tuner.cross_validate(slice_kernel(kernel, self.tuning_rows)))

    def thorough_fit(self, learner: Learner) -> Fit:
        """Return the best fit after trying every bandwidth of the grid, and then finer steps around the winner."""
        tuner = learner.select_rows(self.tuning_rows)
        at, _ = tuner.tune([reference.kernel for reference in self.references])
        finer = self.grid[at] * (self.grid[1] / self.grid[0]) ** np.array([0, -1 / 3, 1 / 3, -2 / 3, 2 / 3])
        at, choice = tuner.tune([self.kernel(bandwidth) for bandwidth in finer])
        return learner.fit(self.kernel(finer[at], whole=True), choice)

    def choice(self, learner: Learner, own: float | None = None) -> tuple[float, Choice]:
        """Choose the bandwidth and strength by cross-validation. `own` is one more bandwidth to try."""
        tuner = learner.select_rows(self.tuning_rows)
        candidates = [_search_bandwidth(self, tuner)]
        if own:
            candidates.append((own, _cross_validate_bandwidth(self, tuner, own)))
        return min(candidates, key=lambda candidate: candidate[1].loss)

    def tuned(self, learner: Learner, own: float | None = None) -> tuple[float, Fit]:
        """Return the bandwidth that `choice` picks, and its fit on all training rows."""
        bandwidth, choice = self.choice(learner, own)
        return bandwidth, _fit_baseline(self, learner, bandwidth, choice)


@memoize(2**30, lambda family: 2 * 8 * len(family.grid) * family.size**2)
def get_family(name: str, x: Array, train: int, tuning_rows: Array, ridge: float, iqp: ClassicalIQP) -> ClassicalFamily:
    """Return one instance for equal arguments, so that runs share its factorised grid of kernels."""
    return ClassicalFamily(name, x, train, tuning_rows, ridge, iqp)


@memoize(MAX_CACHED_RESULTS)
def _find_equal_bandwidth(family: ClassicalFamily, training_kernel: Array) -> float | None:
    if (bandwidth := family.resembling(training_kernel)) is None:
        return None
    for rows in (family.tuning_rows[: 2 * CLOSE_PAIRS], family.tuning_rows):  # a few rows rule most kernels out
        kernel = family.compute_kernel(family.x[rows], len(rows), bandwidth)
        if np.abs(kernel - slice_kernel(training_kernel, rows)).max() > 1e-4:
            return None
    return bandwidth


@memoize(MAX_CACHED_RESULTS)
def _cross_validate_bandwidth(family: ClassicalFamily, tuner: Learner, bandwidth: float) -> Choice:
    return tuner.cross_validate(family.kernel(bandwidth))


@memoize(MAX_CACHED_RESULTS)
def _search_bandwidth(family: ClassicalFamily, tuner: Learner) -> tuple[float, Choice]:
    index, choice = tuner.tune([reference.kernel for reference in family.references], stride=3)
    bandwidth = float(family.grid[index])
    for _ in range(HALVINGS if index == 0 else 0):  # the best may lie below the grid
        lower = _cross_validate_bandwidth(family, tuner, bandwidth / 2)
        if lower.loss >= choice.loss:
            break
        bandwidth, choice = bandwidth / 2, lower
    return bandwidth, choice


@memoize(MAX_CACHED_RESULTS)
def _fit_baseline(family: ClassicalFamily, learner: Learner, bandwidth: float, choice: Choice) -> Fit:
    return learner.fit(family.kernel(bandwidth, whole=True), choice)
