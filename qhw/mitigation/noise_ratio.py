"""The ratio of the noise in folded circuits to that in plain circuits, from the loss that each round measured.

The rounds are separate jobs, and the device can drift between them, so the ratio need not be the folding factor.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import expit

FOLDING = 3.0
PRIOR_VARIANCE = 2.0**2  # of the ratio under drift
MODEL_ERROR = 0.03  # relative: without drift, the losses of simulated runs have ratios of 2.85 to 3
MIN_LOSS_VARIANCE = 0.001**2  # so that rounding errors do not set the ratio of noiseless runs at infinite shots
MIN_RATIO = 1.5  # below it, extrapolation multiplies the standard errors of the difference by more than 2


@dataclass(frozen=True)
class GateSignal:
    """The fraction of the signal that the gates retained in one job and region.

    It excludes the loss in readout, which folding does not amplify.
    """

    region: int
    value: float
    variance: float
    shot_count: float
    """Of all circuits of that job and region: its weight in the kernel."""


@dataclass(frozen=True)
class NoiseRatio:
    value: float
    variance: float


def _compute_mean_loss(signals: Sequence[GateSignal], regions: set[int]) -> tuple[float, float]:
    """Return the mean of -log(signal) over `regions`, weighted by shots, and its variance."""
    rows = [
        (max(signal.value, 1e-3), signal.variance, signal.shot_count) for signal in signals if signal.region in regions
    ]
    values, variances, shot_counts = np.transpose(rows)
    weights = shot_counts / shot_counts.sum()
    return float(-weights @ np.log(values)), float(weights**2 @ (variances / values**2))


def estimate_noise_ratio(unfolded: Sequence[GateSignal], folded: Sequence[GateSignal]) -> NoiseRatio | None:
    """Return the posterior mean and variance of the ratio, given that of the losses, folded over plain.

    The prior is an equal mixture of FOLDING, for a stable device, and a wide normal distribution about it, for drift.
    Return None if the rounds have no region in common, or the ratio is below MIN_RATIO.
    """
    if not (regions := {signal.region for signal in unfolded} & {signal.region for signal in folded}):
        return None
    (loss, loss_variance), (folded_loss, folded_variance) = (
        _compute_mean_loss(unfolded, regions),
        _compute_mean_loss(folded, regions),
    )
    residual = folded_loss - FOLDING * loss
    stable_variance = folded_variance + FOLDING**2 * (loss_variance + (MODEL_ERROR * loss) ** 2) + MIN_LOSS_VARIANCE
    drift_variance = stable_variance + PRIOR_VARIANCE * loss**2
    log_odds = (
        residual**2 * (1 / stable_variance - 1 / drift_variance) - math.log(drift_variance / stable_variance)
    ) / 2
    drift_probability = float(expit(log_odds))
    shift = PRIOR_VARIANCE * loss * residual / drift_variance
    variance = PRIOR_VARIANCE * stable_variance / drift_variance + (1 - drift_probability) * shift**2
    value = FOLDING + drift_probability * shift
    variance = drift_probability * variance + (1 - drift_probability) * (MODEL_ERROR * FOLDING) ** 2
    return NoiseRatio(value, variance) if value >= MIN_RATIO else None
