"""The chirp exp(-i phase u²) on -1 <= u <= 1, as a sum of plane waves.

Unlike a Gauss-Hermite rule, the sum has real frequencies and small weights, so it is stable at any `phase`, and its
length is known in advance.
"""

import math
from functools import cache

import numpy as np

from qhw.common import Array

MAX_PHASE = 140  # radians; the rule's accuracy is verified up to here
_SAMPLES_PER_NODE = 4


def count_fourier_nodes(phase: Array | int) -> Array:
    """Return the number of plane waves for each integer `phase`."""
    return np.asarray(2 * phase + 22)


@cache
def fit_fourier_rule(phase: int) -> tuple[Array, Array]:
    """Return frequencies and weights such that sum(weights * exp(i frequencies u)) is the chirp to within 2e-8."""
    node_count = int(count_fourier_nodes(phase))
    # The chirp's own frequencies end at 2 phase. The margin lets its extension past |u| = 1 decay smoothly.
    max_frequency = 2.5 * phase + 4 * math.sqrt(phase) + 5
    frequencies = np.linspace(-max_frequency, max_frequency, node_count)
    samples = np.polynomial.chebyshev.chebpts1(_SAMPLES_PER_NODE * node_count)
    waves = np.exp(1j * np.outer(samples, frequencies))
    return frequencies, np.linalg.lstsq(waves, np.exp(-1j * phase * samples**2), rcond=1e-10)[0]
