"""Eigenvalues of kernels, and the bandwidth that gives a wanted one."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg.lapack import dstemr, dsyevr
lazy from scipy.optimize import brentq

from qhw.common import Array
from qhw.mitigation.repair import square

_LANCZOS_STEPS = 300
_DIRECT_SIZE = 50  # up to here LAPACK on the whole matrix is faster


def top_eigenpair(apply: Callable[[Array], Array], size: int, tolerance: float = 1e-7) -> tuple[float, Array]:
    """Return the largest eigenvalue of a symmetric operator, and its vector, by Lanczos iteration.

    ARPACK's set-up alone costs more than this on the small operators that a grid search meets by the hundred.
    """
    if size <= _DIRECT_SIZE:
        values, vectors, *_ = dsyevr(apply(np.eye(size)), range="I", il=size, iu=size)
        return float(values[0]), vectors[:, 0]
    steps = min(size, _LANCZOS_STEPS)
    basis, diagonal, beside = np.empty((steps, size)), np.empty(steps), np.empty(steps)
    vector = 1 + np.sin(np.arange(size) ** 2.0)  # fixed, and orthogonal to nothing in particular
    vector /= np.linalg.norm(vector)
    largest = 0.0
    for step in range(steps):
        basis[step] = vector
        vector, done = apply(vector), basis[: step + 1]
        overlaps = done @ vector
        vector = vector - overlaps @ done
        vector -= (done @ vector) @ done
        diagonal[step], beside[step] = overlaps[-1], math.sqrt(vector @ vector)
        largest = max(largest, abs(diagonal[step]))
        exhausted = step == steps - 1 or beside[step] <= 1e-13 * largest
        if exhausted or step % 4 == 3:
            _, values, vectors, _ = dstemr(diagonal[: step + 1], beside[: step + 1].copy(), 2, 0, 0, step + 1, step + 1)
            if exhausted or beside[step] * abs(vectors[-1, 0]) <= tolerance * abs(values[0]):
                break
        vector /= beside[step]
    return float(values[0]), vectors[:, 0] @ done


def leading_share(kernel: Array) -> float:
    """Return `gamma_max` without checking the input, for a matrix that is known to be symmetric."""
    return top_eigenpair(kernel.__matmul__, len(kernel))[0] / len(kernel)


def gamma_max(kernel: ArrayLike) -> float:
    """Return the largest eigenvalue of K / N, for an N x N kernel K.

    With a unit diagonal it runs from 1/N, where all states are orthogonal and the kernel cannot generalise, to 1,
    where all states are the same.

    >>> round(gamma_max(np.eye(4)), 6), round(gamma_max(np.ones((4, 4))), 6)
    (0.25, 1.0)
    """
    return leading_share(square(kernel))


def off_diagonal_rmse(kernel: Array, ideal: Array) -> float:
    """Return the rms difference of two square kernels, leaving out the diagonal."""
    difference = kernel - ideal
    squares = np.einsum("ij,ij->", difference, difference) - difference.diagonal() @ difference.diagonal()
    return math.sqrt(max(squares, 0) / (len(kernel) * (len(kernel) - 1)))


def solve_bandwidth(gamma_at: Callable[[float], float], target: float, start: float, tolerance: float) -> float | None:
    """Return a bandwidth near `start` at which the falling function `gamma_at` is `target`; None if none is found.

    It steps in the logarithm of the bandwidth until the target is bracketed, and then uses Brent's method.
    """
    known: dict[float, float] = {}

    def excess(log_bandwidth: float) -> float:
        if log_bandwidth not in known:
            known[log_bandwidth] = gamma_at(math.exp(log_bandwidth)) - target
        return 0.0 if abs(known[log_bandwidth]) < tolerance else known[log_bandwidth]

    here = math.log(start)
    stride = math.copysign(0.1, excess(here))
    for _ in range(24):
        if excess(here) == 0:
            return math.exp(here)
        if excess(here + stride) * excess(here) <= 0:
            return math.exp(brentq(excess, here, here + stride))
        here, stride = here + stride, math.copysign(min(2 * abs(stride), 0.7), stride)
    return None
