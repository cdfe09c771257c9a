"""Estimating the entries that were not measured from those that were."""

import numpy as np

from qhw.common import Array
from qhw.mitigation.repair import noise_edge


def nystrom(kernel: Array, landmarks: Array, stderr: float) -> Array:
    """Fill the gaps of [point, training point] from the columns of the landmarks."""
    columns = kernel[:, landmarks]
    values, vectors = np.linalg.eigh(columns[landmarks])
    # A damped inverse: directions within the noise would otherwise be blown up.
    edge = max(noise_edge(stderr, len(landmarks)) / 2, 1e-7 * values[-1])
    features = columns @ vectors * np.sqrt(np.maximum(values, 0) / (values**2 + edge**2))
    return np.where(np.isnan(kernel), features @ features[: kernel.shape[1]].T, kernel)


def fill_scattered(kernel: Array, stderr: float, rounds: int = 25) -> Array:
    """Fill a few gaps in [point, training point] by the leading eigenvectors of the rest."""
    gaps = np.isnan(kernel)
    filled = np.where(gaps, np.nanmean(kernel), kernel)
    train, spread = kernel.shape[1], float(np.nanstd(kernel)) * np.sqrt(gaps.mean())
    for step in range(rounds):
        values, vectors = np.linalg.eigh(filled[:train])
        leading = vectors[:, values >= min(noise_edge(np.hypot(stderr, spread * 0.85**step), train), values[-1])]
        filled = np.where(gaps, filled @ leading @ leading.T, kernel)
        filled[:train] = (filled[:train] + filled[:train].T) / 2
    return filled


def extend_rows(rows: Array, columns: Array, training_kernel: Array, stderr: float) -> Array:
    """Predict new points' whole rows from their entries in `columns`, assuming they vary as training rows do."""
    covariance = training_kernel[columns] @ training_kernel / len(training_kernel)
    observed = covariance[:, columns] + max(stderr**2, 1e-10) * np.eye(len(columns))
    return np.asarray(rows @ np.linalg.solve(observed, covariance))
