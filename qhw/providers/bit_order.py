"""Detection of a reversed bit order from the outcomes of readout calibration circuits."""

import math

import numpy as np

from qhw.common import Array

MIN_Z_SCORE = 4.0


def is_bit_order_reversed(measured_bits: Array, prepared_bits: Array, shot_counts: Array) -> bool:
    """Return whether `measured_bits` [outcome, bit] significantly match the reverse of `prepared_bits`.

    Only positions at which a prepared state differs from its reverse carry information. There, a bit in the right
    order correlates positively with its prepared value at any readout error below 0.5, and in the reversed order
    negatively. Each bit is centred on the midpoint of its readings of 0 and 1, so a stuck qubit contributes nothing.
    """
    is_informative = prepared_bits != prepared_bits[:, ::-1]
    weights = shot_counts[:, None] * is_informative
    if not weights.any():
        return False
    # Symmetric states alone give unbiased midpoints in either order. Twirled states come in complementary pairs.
    is_symmetric = ~is_informative.any(axis=1)
    reference_weights = shot_counts * is_symmetric if is_symmetric.any() else shot_counts
    midpoints = np.average(measured_bits, axis=0, weights=reference_weights)
    signed_weights = weights * (2.0 * prepared_bits - 1)
    correlation = float((signed_weights * (measured_bits - midpoints)).sum())
    return correlation < -MIN_Z_SCORE * math.sqrt(weights.sum() / 4)  # the variance of a bit is at most 1/4
