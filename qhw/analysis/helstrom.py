"""The trace distance of two classes and the Helstrom classifier. Both need complex overlaps, not fidelities."""

import numpy as np

from qhw.common import Array


def class_weights(y: Array) -> Array:
    """Return w with rho - sigma = sum w_i |i><i|.

    rho is the mean state of the rows with the greater of two labels, and sigma that of the others.
    """
    upper = y == np.unique(y)[-1]
    return np.asarray(np.where(upper, 1 / upper.sum(), -1 / max((~upper).sum(), 1)))


def sign_operator(gram: Array, weights: Array) -> tuple[float, Array]:
    """Return the trace distance, and B with sign(rho - sigma) = sum B_ij |i><j|, from gram_ij = <i|j>."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-12 * values[-1]
    root = vectors[:, kept] * np.sqrt(values[kept])
    spectrum, basis = np.linalg.eigh(root.conj().T * weights @ root)
    dual = root / values[kept] @ basis
    return float(np.abs(spectrum).sum() / 2), dual * np.where(
        np.abs(spectrum) > 1e-13, np.sign(spectrum), 0
    ) @ dual.conj().T


def helstrom_scores(overlaps: Array, y: Array) -> Array:
    """Return <x|sign(rho - sigma)|x> for each point x, from complex overlaps [point, training point].

    A positive score predicts the greater label.
    """
    operator = sign_operator(overlaps[: len(y)], class_weights(y))[1]
    return np.asarray((overlaps @ operator * overlaps.conj()).sum(axis=1).real)
