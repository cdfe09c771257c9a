"""Shrinkage of a kernel's off-diagonal entries towards their mean, by the known variance of their shot noise.

Rescaling by a survival s multiplies the noise by 1 / s. Where the ideal entries differ by less than that noise, the
unbiased kernel has a larger error than the raw one, whose damping is itself a shrinkage.
"""

from dataclasses import dataclass

import numpy as np

from qhw.common import Array
from qhw.mitigation.repair import repair_psd

MAX_WEIGHT = 0.95  # a larger weight would lower the RMSE by under 3 %, so the kernel is left unbiased
MIN_PAIR_COUNT = 3
SIGNIFICANCE = 2.0  # the standard errors by which an estimate must differ from the raw kernel's value to replace it
MAX_SHIFT_STDERRS = 3.0
MAX_DIAGONAL_RATIO = 1.05  # up to this mean diagonal over the ideal one, the iterative repair is not worth its cost


@dataclass(frozen=True)
class Shrinkage:
    """The map k -> target + weight (k - mean), with limited translation (Efron and Morris 1972)."""

    weight: float
    mean: float
    target: float
    max_shift: float
    """The most that shrinking moves an entry, so that a few entries far above the noise are preserved."""
    diagonal: float | None = None
    """The value of the ideal kernel's diagonal, which is the upper bound of every entry; None if it is unknown."""

    def shrink_entries(self, entries: Array) -> Array:
        shifts = np.clip((1 - self.weight) * (entries - self.mean), -self.max_shift, self.max_shift)
        return np.asarray(np.clip(entries - shifts + self.target - self.mean, None, self.diagonal))

    def shrink_kernel(self, kernel: Array) -> Array:
        """Shrink the off-diagonal entries of a repaired [point, training point], keeping the training block PSD.

        Clipping eigenvalues adds the noise to the diagonal. Where that is notable, the training block is projected onto
        the PSD matrices with `diagonal`. The ideal kernel is one of them, so the projection cannot increase the error.
        """
        result, train_count = self.shrink_entries(kernel), kernel.shape[1]
        np.fill_diagonal(result, kernel.diagonal())
        if self.diagonal and kernel.diagonal().mean() > MAX_DIAGONAL_RATIO * self.diagonal:
            np.fill_diagonal(result, self.diagonal)
            repair = repair_psd(result[:train_count] / self.diagonal, "nearest")
            return np.vstack([self.diagonal * repair.matrix, repair.project(result[train_count:])])
        repair = repair_psd(result[:train_count])
        return np.vstack([repair.matrix, repair.project(result[train_count:])])


def _select_estimate(estimate: float, variance: float, raw_value: float) -> float:
    """Return `raw_value` unless `estimate` differs significantly from it (the non-negative garrote)."""
    difference = estimate - raw_value
    threshold = SIGNIFICANCE**2 * variance
    return raw_value if difference**2 <= threshold else estimate - threshold / difference


def fit_shrinkage(
    raw: Array,
    rescaled: Array,
    repaired: Array,
    stderr: Array,
    noise_fraction: float,
    sample_count: int,
    diagonal: float | None = None,
) -> Shrinkage | None:
    """Return the shrinkage of `repaired` that minimises Stein's unbiased risk estimate; None if it gains too little.

    The arrays hold the measured pairs of distinct training points. `noise_fraction` is the covariance of `repaired`
    with the noise of `rescaled`, over the mean of `stderr` squared. `sample_count` is the number of independent errors.
    """
    if len(raw) < MIN_PAIR_COUNT or not stderr.any() or not (variance := float(repaired.var(ddof=1))):
        return None
    noise_variance, centered = float(np.mean(stderr**2)), repaired - repaired.mean()
    raw_weight, slope = (float(centered @ values) / (len(raw) - 1) / variance for values in (raw, rescaled))
    noise_share = noise_fraction * noise_variance / variance
    if slope - noise_share > MAX_WEIGHT:
        return None
    # With few entries the weight and the mean are noisy too, and the raw kernel's values are the safe ones.
    weight_variance = min(noise_share, 1) * (1 + min(noise_share, 1)) / sample_count
    weight = _select_estimate(slope - noise_share, weight_variance, raw_weight)
    target = _select_estimate(float(rescaled.mean()), noise_variance / sample_count, float(raw.mean()))
    max_shift = MAX_SHIFT_STDERRS * float(stderr.max())
    return Shrinkage(min(max(weight, 0), 1), float(repaired.mean()), target, max_shift, diagonal)
