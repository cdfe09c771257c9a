"""Fit a pure state to each point's outcomes in many product bases, under noise that damps each Pauli term.

Outcomes are held as their Walsh transform: for each basis, the mean of the product of every subset of the qubits.
Arrays are [basis, subset or outcome, point]. A product of one-qubit matrices is applied as two halves, which costs
the square root of what the whole matrix would.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from qhw.common import Array
from qhw.common.threads import spans, thread_map

WALSH = np.array([[1.0, 1.0], [1.0, -1.0]], np.float32)

VALUES_A_BATCH = 2**18
STEP, MOMENTUM = 0.8, 0.6
FLOOR = 0.15  # of the mean probability: added to each outcome's in its weight, since noise fills the rarest
# The prior standard deviation of a region's log damping about that of all regions is the mean loss, within this range.
MIN_DAMPING_SCATTER, MAX_DAMPING_SCATTER = 0.003, 0.1
CANDIDATES, MORE_ROUNDS = 128, 5
INEFFICIENCY = 1.35  # the shots that a fit needs without noise, over those of the best conceivable measurement


@dataclass(frozen=True)
class Product:
    """For each basis, or for all alike, a product of one matrix for each qubit. Qubit 0 is the lowest bit."""

    high: Array
    low: Array

    @classmethod
    def of(cls, matrices: Array) -> Product:
        """`matrices` is [basis, qubit, 2, 2]."""
        half, one = matrices.shape[1] // 2, np.ones((1, 1), matrices.dtype)
        parts = (matrices[:, half:], matrices[:, :half])
        return cls(*(np.array([reduce(np.kron, row[::-1], one) for row in part]) for part in parts))

    @cached_property
    def adjoint(self) -> Product:
        return Product(*(np.ascontiguousarray(part.conj().transpose(0, 2, 1)) for part in (self.high, self.low)))

    def __call__(self, values: Array) -> Array:
        high, low = self.high.shape[1], self.low.shape[1]
        turned = self.high @ values.reshape(len(values), high, -1)
        return np.asarray(self.low[:, None] @ turned.reshape(len(turned), high, low, -1)).reshape(
            len(turned), high * low, -1
        )


@dataclass(frozen=True)
class Observed:
    bases: Array
    """[basis, qubit, (polar angle, azimuth)] of the axis along which the qubit is read."""
    means: Array
    shots: Array
    """[basis, point]; 0 where the circuit has no usable counts."""
    regions: Any
    """Sparse [point x basis, region]: the share of each circuit's shots that each region took."""
    reading: Array
    """[region, subset]: the damping that misread bits cause."""

    @property
    def size(self) -> int:
        return int(self.means.shape[1])

    @cached_property
    def order(self) -> Array:
        """The number of qubits in each subset."""
        return np.asarray(np.bitwise_count(np.arange(self.size)), dtype=int)

    @cached_property
    def rotate(self) -> Product:
        cos, sin = np.cos(self.bases[..., 0] / 2), np.sin(self.bases[..., 0] / 2)
        turn = np.exp(-1j * self.bases[..., 1])
        return Product.of(np.array([[cos, sin * turn], [-sin, cos * turn]], np.complex64).transpose(2, 3, 0, 1))

    @cached_property
    def walsh(self) -> Product:
        return Product.of(np.tile(WALSH, (1, self.bases.shape[1], 1, 1)))

    @property
    def batches(self) -> list[slice]:
        return list(spans(self.means.shape[2], max(VALUES_A_BATCH // self.means[:, :, 0].size, 4)))

    def regions_of(self, points: slice) -> Any:
        return self.regions[points.start * len(self.bases) : points.stop * len(self.bases)]

    def pure_means(self, states: Array) -> Array:
        """Return what the states [amplitude, point] would give without noise."""
        return self.walsh(np.abs(self.rotate(states[None])) ** 2)


class _Batch:
    """Some of the points, under given damping factors [region, subset]."""

    def __init__(self, seen: Observed, points: slice, damping: Array) -> None:
        self.seen, self.means, shots = seen, np.ascontiguousarray(seen.means[:, :, points]), seen.shots[:, points]
        self.weights = (shots / np.maximum(shots.sum(axis=0), 1e-30)).astype(np.float32)[:, None]
        by_circuit = (seen.regions_of(points) @ damping).astype(np.float32).reshape(-1, *self.means.shape[:2])
        self.damping = np.ascontiguousarray(by_circuit.transpose(1, 2, 0))
        self.damping[:, 0] = 1

    def _pull(self, values: Array, amplitudes: Array) -> Array:
        return np.asarray(self.seen.rotate.adjoint(values * self.weights * amplitudes).sum(axis=0))

    def leading_vectors(self) -> Array:
        """Return the leading eigenvector of a rough linear estimate of each state, by power iteration."""
        seen, count = self.seen, self.means.shape[2]
        spread = seen.walsh(self.means * (2.0**seen.order / seen.size).astype(np.float32)[:, None])
        phases = np.exp(2j * np.pi * np.sqrt(np.arange(seen.size) + 2.0) * 1000).astype(np.complex64)
        states = np.tile(phases[:, None], (1, count))
        for _ in range(12):
            states /= np.linalg.norm(states, axis=0)
            states = self._pull(spread, seen.rotate(states[None])) + np.float32(0.02) * states
        return np.asarray(states / np.linalg.norm(states, axis=0))

    def climb(self, states: Array, steps: int) -> Array:
        """Raise the likelihood by gradient steps with momentum."""
        seen, walsh, before = self.seen, self.seen.walsh, states
        shares = walsh(self.means)  # these and the model's are the probabilities times `size`
        step = np.float32(STEP) / np.maximum((self.damping * self.weights).sum(axis=0).mean(axis=0), 0.3)
        for _ in range(steps):
            ahead = states + np.float32(MOMENTUM) * (states - before)
            amplitudes = seen.rotate((ahead / np.linalg.norm(ahead, axis=0))[None])
            model = walsh(walsh(amplitudes.real**2 + amplitudes.imag**2) * self.damping)
            misses = (shares - model) / (np.maximum(model, 0) + np.float32(FLOOR))
            pull = self._pull(walsh(walsh(misses) * self.damping) / np.float32(seen.size), amplitudes)
            before, states = states, ahead / np.linalg.norm(ahead, axis=0) + step * pull
            states /= np.linalg.norm(states, axis=0)
        return states

    def best_of(self, states: Array, candidates: Array) -> Array:
        """Replace each state by a candidate that explains its outcomes better, which frees it from a false peak."""
        seen, typical = self.seen, self.damping.mean(axis=(0, 2))[:, None]

        def logs(some: Array) -> Array:
            probabilities: Array = seen.walsh(seen.pure_means(some) * typical)
            probabilities = np.maximum(probabilities, 0) + np.float32(FLOOR)
            return np.asarray(np.log(probabilities))

        shares = (seen.walsh(self.means) + np.float32(FLOOR)) * self.weights
        others = shares.reshape(-1, shares.shape[2]).T @ logs(candidates).reshape(-1, candidates.shape[1])
        own = (shares * logs(states)).sum(axis=(0, 1))
        return np.where(others.max(axis=1) > own, candidates[:, others.argmax(axis=1)], states)


def shortfall_of(shots: Any, signal: Any, size: int) -> Any:
    """Forecast a fit's infidelity from its shots in all bases, and the mean square of the damping factors."""
    return INEFFICIENCY * (size - 1) / (shots * np.maximum(signal, 1e-6))


def _get_damping_precision(pooled_logs: Array, region_logs: Array | None) -> Array:
    """Return the prior precision [region, 2, 2] of the damping parameters, from log dampings [region, subset].

    With few circuits a region, a wide prior lets the damping absorb shot noise, which then moves the states. The prior
    is Student's t with 4 degrees of freedom, by reweighting, so that a failed region is still fitted. Without
    `region_logs`, it has its maximum width.
    """
    variance = np.full(len(pooled_logs), np.inf)
    if region_logs is not None:
        scale = max(-pooled_logs[:, 1:].mean(), MIN_DAMPING_SCATTER)
        variance = (4 * scale**2 + (region_logs - pooled_logs)[:, 1:].mean(axis=1) ** 2) / 5
    bounded_variance: Array = np.minimum(variance, MAX_DAMPING_SCATTER**2)
    weights: Array = np.diag([1.0, 10.0])
    return weights / bounded_variance[:, None, None]


def fit_damping(seen: Observed, states: Array) -> Array:
    """Return the factors [region, subset] by least squares.

    Beside misreading, a factor falls exponentially with its subset's size. A freer form would trade against the
    states' small amplitudes. Each region's two numbers move from the common ones only as far as its shots justify.
    """

    def sums(points: slice) -> Array:
        pure = seen.pure_means(states[:, points])
        weighted, regions = pure * seen.shots[:, None, points].astype(np.float32), seen.regions_of(points).T
        products = (weighted * other for other in (seen.means[:, :, points], pure))
        return np.array([regions @ product.transpose(2, 0, 1).reshape(-1, seen.size) for product in products], float)

    cross, square = np.sum(thread_map(sums, seen.batches), axis=0)
    terms = np.column_stack([seen.order > 0, seen.order]).astype(float)
    logs = np.tile([0.0, -0.05], (len(cross), 1))
    for pooled in (True, False):
        start, prior = logs, np.eye(2)
        for iteration in range(8):  # Gauss-Newton steps
            if not pooled:
                prior = _get_damping_precision(start @ terms.T, logs @ terms.T if iteration else None)
            damping = seen.reading * np.exp(logs @ terms.T)
            slope, curvature = (
                (damping * (cross - damping * square)) @ terms,
                np.einsum("rs,si,sj->rij", damping**2 * square, terms, terms),
            )
            if pooled:
                slope, curvature = slope.sum(axis=0, keepdims=True), curvature.sum(axis=0, keepdims=True)
            logs = logs + np.linalg.solve(curvature + prior, slope[..., None] - prior @ (logs - start)[..., None])[
                ..., 0
            ].clip(-1, 1)
    damping = seen.reading * np.minimum(np.exp(logs @ terms.T), 1.05)
    # A fit that falls short of its state has smaller means, which would pass for less damping.
    signal, shots = np.mean(damping[square.any(axis=1), 1:] ** 2), np.maximum(seen.shots.sum(axis=0), 1)
    return np.asarray(damping * (1 - min(float(np.mean(shortfall_of(shots, signal, seen.size))), 0.3) * terms[:, 0]))


def refined(seen: Observed, states: Array, damping: Array, steps: int, restarts: bool = False) -> Array:
    candidates = states[:, :: -(-states.shape[1] // CANDIDATES)]

    def run(points: slice) -> Array:
        batch, own = _Batch(seen, points, damping), states[:, points]
        return batch.climb(batch.best_of(own, candidates) if restarts else own, steps)

    return np.hstack(thread_map(run, seen.batches))


def fit_states(seen: Observed) -> tuple[Array, Array]:
    """Return the states [amplitude, point] of greatest likelihood, and the damping factors [region, subset]."""
    damping = 0.95**seen.order * seen.reading
    states = np.hstack(thread_map(lambda points: _Batch(seen, points, damping).leading_vectors(), seen.batches))
    for steps, restarts in ((8, False), (8, True), (14, False)):
        states = refined(seen, states, damping, steps, restarts)
        before, damping = damping, fit_damping(seen, states)
    # The two fits pull each other along slowly, so go on with longer steps while that is felt beside the shot noise.
    shortfall = np.mean(shortfall_of(np.maximum(seen.shots.sum(axis=0), 1), np.mean(damping**2), seen.size))
    for _ in range(MORE_ROUNDS):
        if np.mean((damping - before) ** 2) < max(0.02 * shortfall, 1e-7):
            break
        before = damping + 0.7 * (damping - before)
        damping = fit_damping(seen, states := refined(seen, states, before, 10))
    return states, damping


def expected_means(seen: Observed, states: Array, damping: Array, points: slice) -> Array:
    return np.asarray(seen.pure_means(states[:, points]) * _Batch(seen, points, damping).damping)


def refit_on_resample(seen: Observed, states: Array, damping: Array, count: int, rng: np.random.Generator) -> Array:
    """Fit the first `count` points again, with each circuit's residual given a random sign (a wild bootstrap)."""
    points = slice(0, count)
    model, bases = expected_means(seen, states, damping, points), len(seen.bases)
    # A state has as many parameters as two bases have outcomes, and the fit has taken their share of the noise.
    signs = rng.choice([-1, 1], (bases, 1, count)) / np.sqrt(1 - 2 / bases)
    means = (model + signs * (seen.means[:, :, points] - model)).astype(np.float32)
    drawn = replace(seen, means=means, shots=seen.shots[:, points], regions=seen.regions_of(points))
    return refined(drawn, states[:, points], damping, 22)
