"""Classical kernels with a unit diagonal. Each is a matrix of all rows of `x` against its first `train` rows."""

import numpy as np
lazy from scipy.spatial.distance import cdist

from qhw.common import Array
from qhw.common.spread import bulk_spread

GRID = np.logspace(-1.5, 0.5, 20)  # the bandwidths of Slattery et al., for data of unit spread
GRID_FEATURES = 20
MAX_FURTHER_STEPS = 30
# Bandwidth times distance, at which an entry has fallen to about a third.
_RESOLVING = {"rbf": 1, "laplacian": 1, "classical_iqp": 1, "product": 0.25, "polynomial": 0}
IQP_STRINGS = 2**13


def nearest_neighbours(x: Array) -> tuple[Array, Array]:
    """Return the index of each row's nearest distinct row, and its distance, which is infinite if there is none."""
    distance = cdist(x, x)
    distance[distance == 0] = np.inf
    return distance.argmin(axis=1), distance.min(axis=1)


def bandwidth_grid(x: Array, family: str, gap: float) -> Array:
    """Return the family's bandwidths to try on these rows, whose nearest neighbours typically lie `gap` apart.

    Distances grow with the features, so for wide data the grid moves down with them. Dense rows can hold fine
    structure, so it goes on upwards until a kernel tells neighbours apart.
    """
    growth = max(x.shape[1] / GRID_FEATURES, 1) ** (1 if family == "laplacian" else 0.5)
    grid = GRID / growth / (float(np.sqrt(np.mean(bulk_spread(x) ** 2))) or 1.0)
    above = grid[-1] * (GRID[1] / GRID[0]) ** np.arange(1, MAX_FURTHER_STEPS + 1)
    return np.asarray(np.r_[grid, above[above * gap < _RESOLVING[family]]])


def product_kernel(x: Array, train: int, bandwidth: float, reps: int = 4) -> Array:
    """Return the product over the features of cos²(reps bandwidth (x - x'))."""
    kernel = np.ones((len(x), train))
    for angles in reps * bandwidth * x.T:
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        kernel *= circle @ circle[:train].T.copy()
    return np.asarray(kernel**2)


def sampled_iqp_kernel(x: Array, train: int, bandwidth: float, alpha: float, reps: int, seed: int = 0) -> Array:
    """Estimate the classical IQP kernel at any width, by sampling bit strings.

    Its amplitude is a mean of phases over all strings, so sampling IQP_STRINGS of them leaves each entry a standard
    error below 0.8 / sqrt(IQP_STRINGS), or 0.009.
    """
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (x.shape[1], IQP_STRINGS // 2))
    field = x @ signs
    pairs = bandwidth**alpha * (field**2 - (x**2).sum(axis=1, keepdims=True)) / 2
    # Each string comes with its complement. Single precision is far finer than the sampling.
    phases = (reps * np.hstack([pairs + bandwidth * field, pairs - bandwidth * field])).astype(np.float32)
    cos, sin = np.cos(phases), np.sin(phases)
    real = cos @ cos[:train].T + sin @ sin[:train].T
    crossed = sin @ cos[:train].T
    imaginary = crossed - (crossed.T if len(x) == train else cos @ sin[:train].T)
    return np.asarray((real.astype(float) ** 2 + imaginary.astype(float) ** 2) / IQP_STRINGS**2)


def distances(x: Array, train: int, family: str) -> Array:
    """Return squared Euclidean distances for rbf, and otherwise L1 distances. They serve every bandwidth."""
    return np.asarray(cdist(x, x[:train], "sqeuclidean" if family == "rbf" else "cityblock"))


def decay_kernel(distance: Array, bandwidth: float, family: str) -> Array:
    """Return the rbf or laplacian kernel at this bandwidth, from the family's `distances`."""
    exponent = -(bandwidth**2 if family == "rbf" else bandwidth) * distance
    np.maximum(exponent, -60, out=exponent)  # denormals are slow
    return np.asarray(np.exp(exponent, out=exponent))


def gaussian_kernel(rows: Array, columns: Array) -> Array:
    return decay_kernel(cdist(rows, columns, "sqeuclidean"), 1.0, "rbf")


def polynomial_kernel(x: Array, train: int, bandwidth: float) -> Array:
    """Return (1 + b² x.x')³ for bandwidth b, normalised to a unit diagonal."""
    lifted = np.column_stack([np.ones(len(x)), bandwidth * x])
    lifted /= np.linalg.norm(lifted, axis=1, keepdims=True)
    cosines = lifted @ lifted[:train].T
    return np.asarray(cosines * cosines * cosines)
