"""Outer functions of a kernel's entries (Tancara et al., arXiv:2209.11655)."""

import numpy as np

from qhw.common import Array
from qhw.spec.models import Kernel


def _distance(overlaps: Array) -> Array:
    # The root would blow rounding errors of 1e-16 on the diagonal up to 1e-8.
    infidelities: Array = np.minimum(1 - overlaps, 1)
    infidelities = np.where(overlaps > 1 - 1e-14, 0, infidelities)
    return np.sqrt(infidelities)


def apply_outer(overlaps: Array, kernel: Kernel) -> Array:
    if kernel.outer == "none":
        return overlaps
    if kernel.outer == "exponential":
        return np.asarray(np.exp(-kernel.sigma * _distance(overlaps)))
    return np.asarray((overlaps + kernel.offset) ** (kernel.degree if kernel.outer == "polynomial" else 1))


def outer_error(overlaps: Array, errors: Array, kernel: Kernel) -> Array:
    """Return the standard error after the outer function.

    It uses a central difference, since the exponential has no derivative at its cusp.
    """
    return np.asarray(np.abs(apply_outer(overlaps + errors, kernel) - apply_outer(overlaps - errors, kernel)) / 2)


def outer_slope(overlaps: Array, kernel: Kernel) -> Array | float:
    """Return the outer function's derivative, taken as 0 at the exponential's cusp."""
    if kernel.outer == "polynomial":
        return np.asarray(kernel.degree * (overlaps + kernel.offset) ** (kernel.degree - 1))
    if kernel.outer == "exponential":
        distance = _distance(overlaps)
        denominator: Array = np.where(distance > 0, 2 * distance, np.inf)
        return np.asarray(kernel.sigma * apply_outer(overlaps, kernel) / denominator)
    return 1.0
