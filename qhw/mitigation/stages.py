"""The kernel matrices of every stage, each [point, training point] with the training points first."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from qhw.common import Array, Json
from qhw.common.content import stream
from qhw.common.errors import InputError
from qhw.mitigation.bias import ExpectedBias, expected_size, overlap_shape, rms, spread_over
from qhw.mitigation.completion import fill_scattered, nystrom
from qhw.mitigation.estimates import Estimates
from qhw.mitigation.outer import apply_outer, outer_error
from qhw.mitigation.record import MitigationStep, record_step
from qhw.mitigation.repair import Repair, repair_psd
from qhw.mitigation.shrinkage import Shrinkage, fit_shrinkage
from qhw.mitigation.tolerance import NEEDS_WHOLE_OUTCOMES, tolerance_curve
from qhw.spec.models import Kernel, Mitigation
from qhw.store.counts import Counts

PERTURBATION_SCALE = 0.01  # of the shot noise, at which completion and repair respond linearly


@dataclass(frozen=True)
class Shape:
    points: int
    train: int
    landmarks: Array | None = None

    def matrix(self, estimates: Estimates, values: Array) -> Array:
        matrix = np.full((self.points, self.train), np.nan)
        inside = estimates.second < self.train
        first, second, values = estimates.first[inside], estimates.second[inside], values[inside]
        matrix[first, second] = values
        mirrored = first < self.train
        matrix[second[mirrored], first[mirrored]] = values[mirrored]
        return matrix

    def whole(self, matrix: Array, stderr: float, applied: Json | None = None) -> Array:
        """Return `matrix` with its NaN entries estimated, and record the methods that were used in `applied`."""
        if not np.isnan(matrix).any():
            return matrix
        matrix, applied = matrix.copy(), {} if applied is None else applied
        diagonal = matrix.diagonal()
        np.fill_diagonal(
            matrix, np.where(np.isnan(diagonal), np.nanmean(diagonal) if np.isfinite(diagonal).any() else 1, diagonal)
        )
        stderr = max(stderr, float(matrix.diagonal().std()))  # before rescaling, regions are damped unevenly
        has_gaps = np.isnan(matrix if self.landmarks is None else matrix[:, self.landmarks]).any()
        record_step(applied, MitigationStep.LOW_RANK_COMPLETION, has_gaps)
        if self.landmarks is None:
            return fill_scattered(matrix, stderr) if has_gaps else matrix
        if has_gaps:
            order = np.r_[self.landmarks, np.setdiff1d(range(self.points), self.landmarks)]
            matrix[np.ix_(order, self.landmarks)] = fill_scattered(matrix[np.ix_(order, self.landmarks)], stderr)
            matrix[self.landmarks] = matrix[: self.train, self.landmarks].T
        record_step(applied, MitigationStep.NYSTROM_COMPLETION, np.isnan(matrix).any())
        return nystrom(matrix, self.landmarks, stderr)


def repaired(matrix: Array, method: str, stderr: Array | float) -> tuple[Array, Repair]:
    train = matrix.shape[1]
    repair = repair_psd(matrix[:train], method, stderr=stderr)
    return np.vstack([repair.matrix, repair.project(matrix[train:])]), repair


@dataclass(frozen=True)
class Stages:
    kernels: dict[str, Array]
    stderr: Array
    """Of `rescaled`; NaN where an entry was estimated rather than measured."""
    typical_error: float
    resample: Callable[[np.random.Generator], Array]
    """`rescaled` with one more draw of its sampling error, calibration included."""
    repair: Callable[[Array], Array]
    """Makes such a draw positive semidefinite, in the way that the reported kernel was."""
    applied: Json
    notes: list[str]
    bias: Array
    """The rms bias of each entry of `rescaled`; for one that was estimated, its whole error."""
    loss: float
    """Minus the log of the survival that was measured."""
    more: dict[str, Array] = field(default_factory=dict)
    """Further arrays, with a row for each point."""
    shrinkage: Shrinkage | None = None

    @property
    def error(self) -> Array:
        """The rms distance of each entry of `rescaled` from the ideal one."""
        return np.asarray(np.hypot(np.nan_to_num(self.stderr), self.bias))

    def repair_resampled(self, kernel: Array) -> Array:
        """Return `final` for a draw of `resample`."""
        return self.shrinkage.shrink_kernel(self.repair(kernel)) if self.shrinkage else self.repair(kernel)

    def apply_shrinkage(self, psd: str, noise_fraction: float = 1.0, is_independent: bool = False) -> Stages:
        """Return the stages with `final` shrunk, if `psd` is shrink and noise is a notable part of its variance.

        `noise_fraction` is as for `fit_shrinkage`. Unless `is_independent`, the entries of a point share their error.
        """
        if psd != "shrink":
            return self
        pairs = np.nonzero(np.triu(np.isfinite(self.stderr[: (train_count := self.stderr.shape[1])]), 1))
        raw, rescaled, final = (self.kernels[stage][pairs] for stage in ("raw", "rescaled", "final"))
        sample_count = len(raw) if is_independent else train_count
        diagonal_entries = self.kernels["rescaled"].diagonal()  # constant, unless they were measured and not rescaled
        diagonal = float(diagonal_entries[0]) if np.allclose(diagonal_entries, diagonal_entries[0]) else None
        shrinkage = fit_shrinkage(raw, rescaled, final, self.stderr[pairs], noise_fraction, sample_count, diagonal)
        if not shrinkage:
            return self
        applied = {**self.applied, "shrinkage": asdict(shrinkage)}
        record_step(applied, MitigationStep.VARIANCE_SHRINKAGE)
        kernels = {**self.kernels, "final": shrinkage.shrink_kernel(self.kernels["final"])}
        return replace(self, kernels=kernels, applied=applied, shrinkage=shrinkage)

    def of_fold(self, order: Array, train: int, psd: str) -> Stages:
        """Return the stages of a split of these points: `order` lists them, and the first `train` of it train."""
        block = np.ix_(order, order[:train])
        noise = np.sqrt(2) * self.stderr[block][:train] if self.typical_error else 0.0
        return replace(
            self,
            kernels={name: kernel[block] for name, kernel in self.kernels.items()},
            stderr=self.stderr[block],
            resample=lambda rng: self.resample(rng)[block],
            repair=lambda matrix: repaired(matrix, psd, noise)[0],
            bias=self.bias[block],
            more={name: array[block if name == "projected" else order] for name, array in self.more.items()},
        )

    def resample_with_bias(self, rng: np.random.Generator) -> Array:
        """Return `rescaled` with one more draw of its whole error. Half of the bias is common to all entries."""
        train, own = self.bias.shape[1], rng.standard_normal(self.bias.shape)
        own[:train] = np.triu(own[:train], 1) + np.triu(own[:train], 1).T
        return np.asarray(self.resample(rng) + self.bias * (own + rng.standard_normal()) / np.sqrt(2))


def off_diagonal(matrix: Array) -> Array:
    """Mark the entries of [point, training point] that pair two different training points."""
    return np.asarray((np.arange(len(matrix)) < matrix.shape[1])[:, None] & ~_diagonal(matrix))


def choose_tolerance(
    jobs: list[Counts], train: int, settings: Mitigation, keeps_outcomes: bool, targets: Array | None
) -> tuple[int, Json | None]:
    """Return the bit-flip threshold, and the tolerance curve, which is None unless the counts keep all outcomes."""
    if settings.tolerance in ("auto", 0) and any(job.basis is not None for job in jobs):
        return 0, None  # an infinite-shot simulation stored a few means instead of outcomes
    bits = jobs[0].outcomes.shape[1]
    if settings.tolerance not in ("auto", 0) and not keeps_outcomes:
        raise InputError(NEEDS_WHOLE_OUTCOMES)
    if settings.tolerance != "auto" and settings.tolerance >= bits:
        raise InputError(f"mitigation.tolerance is {settings.tolerance}; it must be below the {bits} measured bits.")
    if not keeps_outcomes:
        return 0, None
    curve = tolerance_curve(jobs, train)
    tolerance = curve.threshold(targets) if settings.tolerance == "auto" else settings.tolerance
    return tolerance, {"diagonal": curve.diagonal.tolist(), "off_diagonal": curve.off_diagonal.tolist()}


def _bias(estimates: Estimates, expected: ExpectedBias | None, counted: Array) -> Array:
    """Return each pair's rms bias: as folded circuits showed it, or else as expected at the loss that was measured."""
    values, pairs = np.nan_to_num(estimates.stages["rescaled"], nan=0.5), estimates.first != estimates.second
    size = expected_size(expected, values[counted], rms(estimates.loss[counted]))
    rescaled = spread_over(overlap_shape(values) * estimates.loss * pairs, size, counted)
    if estimates.bias is not None:
        return np.asarray(np.hypot(estimates.bias, rescaled * (expected.despite_folds if expected else 0)))
    return np.where(estimates.was_rescaled, rescaled, np.abs(values) * np.expm1(estimates.loss))  # or still damped


def _diagonal(matrix: Array) -> Array:
    return np.asarray(np.equal(*np.indices(matrix.shape)))


def _completion_error(matrix: Array, shape: Shape, stderr: float) -> float:
    """Return the rms error of the entries that are filled in, by hiding some that were measured."""
    gaps, rng = np.isnan(matrix) & ~_diagonal(matrix), np.random.default_rng(0)
    if not gaps.any():
        return 0.0
    if shape.landmarks is None:
        hidden = np.triu(rng.random(matrix.shape) < max(0.03, 1 / shape.train), 1)
        hidden[: shape.train] |= hidden[: shape.train].T
    else:
        out, kept = shape.landmarks[1::5], np.setdiff1d(shape.landmarks, shape.landmarks[1::5])
        shape = replace(shape, landmarks=kept)
        hidden = np.isin(range(shape.train), out) & ~np.isin(range(shape.points), kept)[:, None]
        hidden[: shape.train] |= hidden[: shape.train].T
    hidden &= np.isfinite(matrix) & ~_diagonal(matrix)
    if not hidden.any() or shape.train < 4:
        return float(np.nanstd(matrix))
    misses = (shape.whole(np.where(hidden, np.nan, matrix), stderr) - matrix)[hidden]
    return math.sqrt(max(rms(misses) ** 2 - stderr**2, stderr**2 / 2))


def build_stages(
    estimates: Estimates, shape: Shape, psd: str, kernel: Kernel, expected: ExpectedBias | None = None
) -> Stages:
    """Build every stage's kernel from the estimates: fill the gaps, apply the outer function, and repair last."""

    def outer(values: Array) -> Array:
        return apply_outer(values, kernel)

    values, error = estimates.stages["rescaled"], estimates.error
    in_training = ~np.isnan(values) & (estimates.first != estimates.second) & (estimates.first < shape.train)
    final_error = outer_error(values, error, kernel)
    inner, typical = (
        float(np.sqrt(np.mean(e[in_training] ** 2))) if in_training.any() else 0.0 for e in (error, final_error)
    )
    applied = dict(estimates.applied)
    fidelities = {
        name: shape.whole(shape.matrix(estimates, found), inner, applied) for name, found in estimates.stages.items()
    }
    kernels = {name: outer(matrix) for name, matrix in fidelities.items()}
    record_step(applied, MitigationStep.OUTER_FUNCTION, kernel.outer != "none")
    stderr = shape.matrix(estimates, final_error)
    noise = stderr[: shape.train] if typical else 0.0
    kernels["final"], repair = repaired(kernels["rescaled"], psd, noise)
    repair.record_in(applied)

    def resample(rng: np.random.Generator) -> Array:
        matrix = shape.matrix(estimates, values + estimates.noise(rng))
        if shape.landmarks is None:
            return outer(np.where(np.isnan(matrix), fidelities["rescaled"], matrix))
        return outer(shape.whole(matrix, inner))

    def repair_resampled(matrix: Array) -> Array:
        return repaired(matrix, psd, np.sqrt(2) * noise)[0]  # it carries the noise twice

    measured, bias = shape.matrix(estimates, values), shape.matrix(estimates, _bias(estimates, expected, in_training))
    filled = math.hypot(_completion_error(measured, shape, inner), rms(bias))
    bias = outer_error(fidelities["rescaled"], np.where(np.isnan(measured), filled, bias), kernel)
    stages = Stages(
        kernels,
        stderr,
        typical,
        resample,
        repair_resampled,
        applied,
        estimates.notes,
        bias,
        rms(estimates.loss[in_training]),
    )

    def estimate_divergence() -> float:
        """Return the fraction of the measured entries' noise that passes Nyström's completion and the repair.

        It has no closed form, so it is the response to one small random perturbation (Ramani et al. 2008).
        """
        perturbed = shape.matrix(estimates, values + PERTURBATION_SCALE * estimates.noise(stream("divergence")))
        perturbed = outer(shape.whole(perturbed, inner))
        pairs = off_diagonal(stderr) & np.isfinite(stderr)
        change = (perturbed - kernels["rescaled"])[pairs]
        response = (repaired(perturbed, psd, noise)[0] - kernels["final"])[pairs]
        return float(response @ change / (change @ change or 1))

    is_completed = shape.landmarks is not None and psd == "shrink"
    divergence = estimate_divergence() if is_completed else repair.get_divergence()
    return stages.apply_shrinkage(psd, estimates.variance_factor * divergence, is_independent=True)
