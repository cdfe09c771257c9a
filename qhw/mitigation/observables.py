"""What one shot of each overlap circuit says about the overlap."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from qhw.common import Array

type ShotValues = tuple[float, ...]
"""What each outcome of one bit, or of a pair of bits, counts for. A shot's value is the product over its bits."""

ALL_ZEROS: ShotValues = (1.0, 0.0)
PARITY: ShotValues = (1.0, -1.0)
BELL_PARITY: ShotValues = (1.0, 1.0, 1.0, -1.0)


@dataclass(frozen=True)
class Observable:
    """A value for each outcome, whose mean over shots is the overlap."""

    values: ShotValues
    bits: int
    tolerance: int = 0
    """Shots with up to this many ones count as all zeros."""

    @property
    def is_all_zeros(self) -> bool:
        return self.values == ALL_ZEROS and not self.tolerance

    @property
    def floor(self) -> float:
        """The mean over random outcomes, towards which noise pulls."""
        if self.tolerance:
            return float(sum(math.comb(self.bits, flips) for flips in range(self.tolerance + 1)) / 2**self.bits)
        return (sum(self.values) / len(self.values)) ** (self.bits // (len(self.values) // 2))

    def variance(self, mean: Any) -> Any:
        """Return the variance of one shot's value, given its mean."""
        return mean * (1 - mean) if self.values == ALL_ZEROS else 1 - mean**2

    def weights(self, outcomes: Array, corrections: Array | None = None) -> Array:
        """Return the value of each outcome; with a matrix for each bit, the value that undoes misreading."""
        if self.tolerance:
            return np.asarray(outcomes.sum(axis=1, dtype=int) <= self.tolerance, dtype=float)
        factor = np.array(self.values)
        size, weights = len(factor) // 2, np.ones(len(outcomes))
        for start in range(0, self.bits, size):
            table = factor if corrections is None else factor @ reduce(np.kron, corrections[start : start + size][::-1])
            weights *= table[outcomes[:, start : start + size] @ np.array([1, 2][:size], np.uint8)]
        return weights
