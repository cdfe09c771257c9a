"""The spread of data, for code that divides by it."""

import numpy as np

from qhw.common import Array


def spread(values: Array) -> Array:
    """Return each column's standard deviation, or exactly 0 where only rounding makes the values differ.

    >>> bool(np.full(20, 0.3).std() > 0), float(spread(np.full(20, 0.3)))
    (True, 0.0)
    """
    deviation = values.std(axis=0)
    return np.where(deviation > 1e-12 * np.abs(values).max(axis=0), deviation, 0.0)


def bulk_spread(values: Array) -> Array:
    """Return each column's spread, capped at twice what its quartiles suggest so that outliers cannot set it.

    >>> round(float(bulk_spread(np.r_[np.linspace(-1, 1, 21), 1e6])), 2)
    1.56
    """
    lower, upper = np.quantile(values, [0.25, 0.75], axis=0)
    quartile_bound: Array = np.where(upper > lower, 2 * (upper - lower) / 1.349, np.inf)
    return np.asarray(np.minimum(spread(values), quartile_bound))
