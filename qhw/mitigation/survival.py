"""Survival rescaling. With x = x' every shot should read all zeros, so what is read instead is the noise."""

import math

import numpy as np

from qhw.common import Array
from qhw.mitigation.readout import per_bit

MAX_UNFOLDED_BITS = 14
_WALSH = np.array([[1.0, 1.0], [1.0, -1.0]])


def unfolding_weights(survived: Array, outcomes: Array, matrices: Array | None, shots: float) -> Array | None:
    """Return outcome weights that undo the bit flips seen in the survival circuits.

    Local noise moves shots to near outcomes, not to random ones, and so also moves some onto all zeros.
    Taken as an XOR convolution, it is undone by a division in the Walsh basis. For depolarising noise
    this is K = (p - (1 - s) f) / s. Return None if the pattern is too wide or too faint to divide by.
    """
    bits = outcomes.shape[1]
    if bits > MAX_UNFOLDED_BITS:
        return None
    numbers = outcomes @ (1 << np.arange(bits))
    correction = np.tile(np.eye(2), (bits, 1, 1)) if matrices is None else np.linalg.inv(matrices)
    pattern = np.bincount(numbers, survived / survived.sum(), 1 << bits)
    spectrum = per_bit(_WALSH @ correction, pattern)
    if spectrum.min() < max(6 / math.sqrt(shots), 0.3 * spectrum.mean()):
        return None
    return np.asarray(per_bit((_WALSH @ correction).transpose(0, 2, 1), 1 / spectrum)[numbers] / (1 << bits))


def anchor_slope(measured: Array, known: Array, loss: Array, weights: Array) -> tuple[float, float]:
    """Fit the bias of rescaled anchors towards 1. Return its slope per unit of loss, and its variance per shot.

    An error flips the sign of later rotations, which harms x = x' more than a pair of unrelated points.
    The model is measured = known + slope * loss * (1 - known).
    """
    lever = loss * (1 - known)
    information = float(weights @ lever**2)
    if information < 1e-12 * weights.sum():
        return 0.0, 0.0
    return float(weights @ (lever * (measured - known))) / information, 1 / information
