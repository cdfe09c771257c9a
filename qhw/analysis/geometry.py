"""The geometric difference g between a classical and a quantum kernel (Huang et al. 2021), and its kin.

    g = sqrt || sqrt(K_Q) (K_C + r I)^-1 sqrt(K_Q) ||

with the spectral norm and both traces equal to N. A small g rules an advantage out; a large one only permits it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg import lapack

from qhw.analysis.spectrum import top_eigenpair
from qhw.common import Array
from qhw.common.errors import InputError
from qhw.mitigation.repair import square


@dataclass(frozen=True)
class Spectrum:
    """A symmetric kernel's eigenvalues, ascending, and its eigenvectors."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, kernel: Array) -> Spectrum:
        return cls(*np.linalg.eigh(kernel))

    @cached_property
    def scaled(self) -> Array:
        """The eigenvalues, clipped and then scaled to trace N."""
        clipped = np.maximum(self.values, 0)
        return np.asarray(clipped * len(clipped) / max(clipped.sum(), 1e-300))

    @cached_property
    def root(self) -> Array:
        """A matrix B for which B B' is the clipped and scaled kernel."""
        kept = self.scaled >= 1e-17 * self.scaled[-1]
        return np.asarray(self.vectors[:, kept] * np.sqrt(self.scaled[kept]))

    def singular(self, ridge: float) -> bool:
        """Return whether the scaled kernel plus the ridge cannot be inverted in double precision."""
        return bool(self.scaled[0] + ridge < len(self.values) * np.finfo(float).eps * self.scaled[-1])


class Reference:
    """A positive semidefinite classical kernel with a ridge, factorised once for any number of quantum ones."""

    def __init__(self, kernel: Array, ridge: float) -> None:
        self.kernel, self.ridge = kernel, ridge
        self._scale = len(kernel) / max(float(np.trace(kernel)), 1e-300)

    @cached_property
    def _whitener(self) -> Array | None:
        """A matrix W with W'W = (K + r I)^-1, or None if K + r I is singular."""
        size = len(self.kernel)
        shifted = self._scale * self.kernel
        shifted.flat[:: size + 1] += self.ridge
        factor, failed = lapack.dpotrf(shifted.T, lower=True, clean=True, overwrite_a=True)
        if not failed:
            inverse: Array = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
            # The trace of the inverse bounds the least eigenvalue from below.
            if np.einsum("ij,ij->", inverse, inverse) * size**2 * np.finfo(float).eps < 1:
                return inverse
        spectrum = Spectrum.of(self.kernel)
        return None if spectrum.singular(self.ridge) else (spectrum.vectors / np.sqrt(spectrum.scaled + self.ridge)).T

    def solve(self, quantum: Spectrum, tolerance: float = 1e-6) -> tuple[float, Array | None]:
        """Return g against this quantum kernel, and the direction in which the two differ most.

        A singular reference gives infinity and None.
        """
        whitener, root = self._whitener, quantum.root
        if whitener is None:
            return math.inf, None
        value, vector = top_eigenpair(
            lambda v: whitener @ (root @ (root.T @ (whitener.T @ v))), len(whitener), tolerance
        )
        return math.sqrt(max(value, 0)), whitener.T @ vector

    def weight(self, directions: Array) -> Array:
        """Return v' (K + r I) v for each row v of `directions`."""
        return np.asarray(
            np.einsum("ij,ij->i", self._scale * (directions @ self.kernel) + self.ridge * directions, directions)
        )


def least_difference(references: Sequence[Reference], quantum: Spectrum) -> tuple[float, int]:
    """Return the smallest g over the references, and the index of the reference that has it.

    Any direction v gives g² >= v' K_Q v / v' (K_C + r I) v at the price of a matrix-vector product. Each solve
    yields a direction with a tight bound, so most references are ruled out without being factorised.
    """
    bounds = np.zeros(len(references))
    best, winner = math.inf, 0
    directions: Array | None = quantum.vectors[:, -min(8, len(quantum.values)) :].T
    while (open_ := np.flatnonzero(bounds < best**2)).size:
        if directions is not None:
            above = ((directions @ quantum.root) ** 2).sum(axis=1)
            for at in open_.tolist():
                bounds[at] = max(bounds[at], (above / np.maximum(references[at].weight(directions), 1e-300)).max())
        if bounds[at := int(np.argmin(bounds))] >= best**2:
            break
        g, direction = references[at].solve(quantum)
        bounds[at], directions = math.inf, None if direction is None else direction[None]
        if g < best:
            best, winner = g, at
    return best, winner


def geometric_difference(K_classical: ArrayLike, K_quantum: ArrayLike, ridge: float = 0) -> float:
    """Return the geometric difference g = sqrt ‖ √K_Q (K_C + ridge I)⁻¹ √K_Q ‖ of two N x N kernels.

    A g near 1 means that the classical kernel learns whatever the quantum one does (Huang et al. 2021). Both are
    scaled to trace N, and the quantum kernel's negative eigenvalues are clipped first. The result is infinite where
    K_classical + ridge is singular. For a measured kernel give a ridge, such as a run's 0.01: without one, shot
    noise makes g large.

    >>> round(geometric_difference(np.eye(4), np.ones((4, 4))), 6)
    2.0
    """
    classical, quantum = square(K_classical, "K_classical"), square(K_quantum, "K_quantum")
    if classical.shape != quantum.shape or ridge < 0:
        raise InputError(f"The kernels must have one size, not {len(classical)} and {len(quantum)}, and ridge >= 0.")
    return Reference(classical, ridge).solve(Spectrum.of(quantum))[0]


def huang_bounds(classical: Spectrum, quantum: Spectrum, ridge: float) -> tuple[float, float]:
    """Return g_gen and g_tra, which bound the classical model's generalisation error and its training error."""
    if classical.singular(ridge):
        return math.inf, 0.0
    damped = classical.vectors.T @ quantum.root / (classical.scaled + ridge)[:, None]

    def norm(matrix: Array) -> float:
        return math.sqrt(top_eigenpair(lambda v: matrix @ (matrix.T @ v), len(matrix))[0])

    return norm(np.sqrt(classical.scaled)[:, None] * damped), ridge * norm(damped)


def model_complexity(kernel: Spectrum, targets: Array, ridge: float) -> float:
    """Return s_K = y' K (K + r I)^-2 y, summed over the columns y of `targets`."""
    if kernel.singular(ridge):
        return math.inf
    return float((kernel.scaled / (kernel.scaled + ridge) ** 2) @ ((kernel.vectors.T @ targets) ** 2).sum(axis=1))


def task_alignment(kernel: Spectrum, targets: Array) -> Array:
    """Return the share of the targets' power that the leading 1, 2, ... eigenvectors hold."""
    power = ((kernel.vectors.T @ targets) ** 2).sum(axis=1)[::-1]
    return np.asarray(power.cumsum() / max(power.sum(), 1e-300))


def authors_difference(classical: Array, quantum: Array) -> float:
    """Return g as the saved figures of Slattery et al. have it: with K_Q inverted, and a row-sum norm.

    It is for replication only, and bounds nothing.
    """
    inverted, other = Spectrum.of(quantum), Spectrum.of(classical)
    if inverted.singular(0):
        return math.inf
    half = other.root @ other.vectors[:, -other.root.shape[1] :].T @ (inverted.vectors / np.sqrt(inverted.scaled))
    return math.sqrt(np.abs(half @ half.T).sum(axis=1).max())
