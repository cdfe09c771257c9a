"""Kernel PCA and kernel clustering, on a kernel [point, training point]."""

import numpy as np
lazy from sklearn.cluster import KMeans

from qhw.common import Array


def centred(kernel: Array) -> Array:
    """Return the kernel with the mean training state subtracted from every point, in feature space."""
    columns = kernel[: kernel.shape[1]].mean(axis=0)
    return np.asarray(kernel - columns - kernel.mean(axis=1, keepdims=True) + columns.mean())


def kernel_pca(kernel: Array, components: int) -> tuple[Array, float]:
    """Return every point's principal scores, and the share of the training variance that they keep."""
    matrix = centred(kernel)
    values, vectors = np.linalg.eigh(matrix[: kernel.shape[1]])
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1][:, :components]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(vectors.shape[1])])
    leading_values: Array = values[:components]
    roots: Array = np.sqrt(leading_values)
    scale = np.where(leading_values > 1e-12, roots, np.inf)
    return matrix @ vectors / scale, float(values[:components].sum() / max(values.sum(), 1e-300))


def kernel_clusters(kernel: Array, clusters: int, seed: int) -> Array:
    """Return each point's cluster, by k-means on the leading k - 1 kernel-PCA scores.

    That is the spectral relaxation of kernel k-means.
    """
    scores, train = kernel_pca(kernel, clusters - 1)[0], kernel.shape[1]
    distinct = len(np.unique(scores[:train], axis=0))
    return np.asarray(KMeans(min(clusters, distinct), n_init=10, random_state=seed).fit(scores[:train]).predict(scores))
