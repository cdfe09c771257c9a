"""Making a measured kernel positive semidefinite."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import minimize

from qhw.common import Array, Json
from qhw.common.errors import InputError, suggest
from qhw.mitigation.record import MitigationStep, record_step
from qhw.spec.models import PsdMethod

UNEVEN = 0.25  # rows whose noise scatters by less than this share are taken to be alike
# With no eigenvalue this share of the noise edge below 0, the small ones are signal, and shrinking harms.
FULL_RANK = 0.55
MIN_SHRINK_POINTS = 40  # on fewer, the spectrum of the noise has no sharp edge


@dataclass(frozen=True)
class Repair:
    """A repaired kernel. NumPy takes it as its `matrix`."""

    matrix: Array
    method: str
    negative_eigenvalues: int
    least_eigenvalue: float
    distance: float
    """How far the matrix moved, in the Frobenius norm."""
    vectors: Array
    factors: Array | None
    """What became of each eigenvector's part; None if test rows stay as they are."""
    scale: Array | float = 1.0
    """The eigenvectors are those of the kernel with each row and column divided by this."""
    eigenvalues: Array | None = None
    """Those that `factors` multiply."""

    def get_divergence(self) -> float:
        """Return the mean derivative of a repaired entry with respect to the same entry before the repair."""
        if self.factors is None or self.eigenvalues is None:
            return 1.0
        repaired = self.eigenvalues * self.factors
        gaps = np.subtract.outer(self.eigenvalues, self.eigenvalues)
        slopes = np.tile(self.factors, (len(gaps), 1))
        return float(np.divide(np.subtract.outer(repaired, repaired), gaps, out=slopes, where=gaps != 0).mean())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def project(self, rows: Array) -> Array:
        """Apply the training matrix's repair to rows [test point, training point]."""
        return (
            rows
            if self.factors is None
            else (rows / self.scale @ self.vectors * self.factors) @ self.vectors.T * self.scale
        )

    def summary(self) -> Json:
        return {
            name: getattr(self, name) for name in ("method", "negative_eigenvalues", "least_eigenvalue", "distance")
        }

    def record_in(self, applied: Json) -> None:
        """Store the summary as `applied["psd"]`, and record the step if it changed the matrix."""
        applied["psd"] = self.summary()
        record_step(applied, MitigationStep.PSD_REPAIR, self.distance > 0)


def square(kernel: ArrayLike, name: str = "The kernel") -> Array:
    """Return the matrix made symmetric. Raise InputError unless it is square and finite."""
    matrix = np.asarray(kernel, dtype=float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size or not np.isfinite(matrix).all():
        raise InputError(f"{name} must be a finite square matrix; this one has shape {matrix.shape}.")
    return np.asarray((matrix + matrix.T) / 2)


def _rebuild(vectors: Array, values: Array) -> Array:
    root = vectors[:, values > 0] * np.sqrt(values[values > 0])
    return np.asarray(root @ root.T)


def _nearest_unit_diagonal(matrix: Array) -> Array:
    """Return the nearest correlation matrix, by solving the dual for a shift of each diagonal entry (Malick 2004)."""

    def clipped(shifts: Array) -> Array:
        values, vectors = np.linalg.eigh(matrix + np.diag(shifts))
        return _rebuild(vectors, values)

    def dual(shifts: Array) -> tuple[float, Array]:
        candidate = clipped(shifts)
        return float((candidate**2).sum() / 2 - shifts.sum()), candidate.diagonal() - 1

    options = {"gtol": 1e-8, "ftol": 0, "maxiter": 300}
    nearest = clipped(minimize(dual, 1 - matrix.diagonal(), jac=True, method="L-BFGS-B", options=options).x)
    scale = np.sqrt(nearest.diagonal())
    return np.asarray(nearest / np.outer(scale, scale))


def noise_edge(stderr: ArrayLike, points: int) -> float:
    """Return the largest eigenvalue expected of a matrix of independent noise with these standard errors."""
    return float(2 * np.sqrt(points * np.nanmean(np.asarray(stderr) ** 2)))


def _evening_out(stderr: Array, points: int) -> tuple[Array, float]:
    """Return a scale for each point that makes all rows equally noisy, and the noise edge after scaling."""
    scale = np.ones(points)
    if stderr.shape == (points, points) and np.isfinite(stderr).all():
        variance, rows = stderr**2, (stderr**2).sum(axis=1)
        if rows.min() > 0 and rows.std() > UNEVEN * rows.mean():
            for _ in range(10):  # Sinkhorn's iteration
                scale = (scale**2 * (variance @ scale**-2) / rows.mean()) ** 0.25
            return scale, noise_edge(stderr / np.outer(scale, scale), points)
    return scale, noise_edge(stderr, points)


def repair_psd(kernel: ArrayLike, method: str = "clip", *, stderr: ArrayLike | None = None) -> Repair:
    """Repair a square kernel by clip, shift, flip, nearest (with a unit diagonal), shrink or none.

    shrink needs the entries' standard errors. It drops eigenvalues within the noise edge e, takes the
    others to sqrt(w² - e²), and gives the diagonal back what that drains. It clips on few points, and where
    the least eigenvalue shows that the small ones are not noise.

    >>> repair = repair_psd([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]])
    >>> repair.negative_eigenvalues, round(repair.distance, 3)
    (1, 0.273)
    """
    if method not in get_args(PsdMethod):
        raise InputError(f"There is no repair called {method!r}. {suggest(method, get_args(PsdMethod))}")
    if method == "shrink" and stderr is None:
        raise InputError("The shrink repair needs stderr, the standard errors of the entries.")
    matrix = square(kernel)
    values, vectors = np.linalg.eigh(matrix)
    rounding = len(matrix) * np.finfo(float).eps * np.abs(values).max()
    negative = int((values < -rounding).sum())
    edge = noise_edge(stderr, len(matrix)) if stderr is not None and method == "shrink" else 0.0
    if method == "shrink" and (len(matrix) < MIN_SHRINK_POINTS or not edge or -values[0] < FULL_RANK * edge):
        method = "clip"

    factors: Array | None = None
    repaired, scale, signal = matrix, np.ones(len(matrix)), values
    if method == "shrink":
        scale, edge = _evening_out(np.asarray(stderr, dtype=float), len(matrix))
        signal, vectors = np.linalg.eigh(matrix / np.outer(scale, scale)) if np.ptp(scale) else (values, vectors)
        factors = np.sqrt(1 - (edge / np.maximum(signal, edge)) ** 2)
        repaired = _rebuild(vectors * scale[:, None], signal * factors)
        np.fill_diagonal(repaired, np.maximum(repaired.diagonal(), matrix.diagonal()))
    elif method == "nearest" and (negative or not np.allclose(matrix.diagonal(), 1, rtol=0, atol=1e-12)):
        repaired, factors = _nearest_unit_diagonal(matrix), (values > -rounding).astype(float)
    elif method == "shift" and negative:
        repaired = matrix - values[0] * np.eye(len(matrix))
    elif method in ("clip", "flip") and negative:
        factors = np.where(values > 0, 1.0, 0.0 if method == "clip" else -1.0)
        repaired = _rebuild(vectors, values * factors)
    distance = float(np.linalg.norm(repaired - matrix))
    return Repair(repaired, method, negative, float(values[0]), distance, vectors, factors, scale, signal)
