"""The size of the bias that mitigation leaves, where no folded circuits have measured it."""

import math
from dataclasses import dataclass

import numpy as np

from qhw.common import Array

CAUTION = 1.2  # a bias is itself estimated to about a fifth, and has heavier tails than shot noise
BIAS_A_LOSS = 0.16  # times the entries' spread; the upper end of five maps on the Kingston and Fez snapshots


@dataclass(frozen=True)
class ExpectedBias:
    """What a simulation of the run gave."""

    rms: float
    loss: float
    """Minus the log of the survival in that simulation."""
    despite_folds: float = 0.0
    """The share of it that extrapolation would leave: coherent errors do not grow in proportion to the folds."""


def rms(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return math.sqrt(np.mean(finite**2)) if finite.size else 0.0


def overlap_shape(entries: Array) -> Array:
    """Return the relative size of an overlap's bias. Rescaling makes it vanish at 1."""
    overlaps = np.clip(entries, 0, 1)
    variance: Array = (overlaps + 0.05) * (1 - overlaps)
    return np.sqrt(variance)


def projected_shape(entries: Array) -> Array:
    """Return the relative size of a projected entry's bias: that of the distance behind it, times the entry."""
    kernel = np.clip(entries, 1e-12, 1)
    return np.asarray(kernel * (-np.log(kernel)) ** 0.75)


def spread_over(shape: Array, size: float, counted: Array) -> Array:
    """Scale a shape so that its rms over the `counted` entries is `size`."""
    return np.asarray(shape * (size / (rms(shape[counted]) or 1)))


def expected_size(expected: ExpectedBias | None, entries: Array, loss: float) -> float:
    """Return the rms bias at the loss that was measured. It grows with the loss, so a noisier device has more."""
    typical = BIAS_A_LOSS * loss * float(np.nanstd(entries)) if entries.size else 0.0
    if expected is None:
        return typical
    slack = 0.02  # a loss this small is not measured well enough to divide by
    scaled = CAUTION * expected.rms * (loss + slack) / (expected.loss + slack)
    return max(scaled, typical) if expected.loss < slack < loss / 2 else scaled  # the simulation lacked this noise
