"""Readout correction. A method gives each outcome a weight, whose mean over shots is the corrected value."""

from typing import Any

import numpy as np
lazy from mthree import M3Mitigation

from qhw.common import Array
from qhw.mitigation.observables import Observable
from qhw.store.counts import all_outcomes

M3_MATRIX_BITS = 8
MAX_MISREAD = 0.9  # both error rates together; past this the correction only amplifies noise


def calibrate(outcomes: Array, prepared_zero: Array, prepared_one: Array) -> Array | None:
    """Return readout matrices [bit, read, prepared] from calibration counts, or None if a qubit cannot be read."""
    up, stays = (own[own != 0] @ outcomes[own != 0] / own.sum() for own in (prepared_zero, prepared_one))
    down = 1 - stays
    return None if (up + down > MAX_MISREAD).any() else np.array([[1 - up, down], [up, 1 - down]]).transpose(2, 0, 1)


def per_bit(matrices: Array, vector: Array) -> Array:
    """Apply the tensor product of 2 x 2 matrices, one for each bit, to a vector over all outcomes."""
    for bit, matrix in enumerate(matrices):
        vector = (matrix @ vector.reshape(-1, 2, 1 << bit)).ravel()
    return vector


def inverse_weights(matrices: Array, outcomes: Array, observable: Observable) -> Array:
    """Return each outcome's weight in the observable, corrected by the inverse of each bit's readout matrix.

    The correction is linear, and so unbiased, at any width.
    """
    return observable.weights(outcomes, np.linalg.inv(matrices))


def _mitigator(matrices: Array) -> Any:
    mitigator = M3Mitigation()  # with no backend, so that it cannot submit jobs of its own
    mitigator.cals_from_matrices(list(matrices.astype(np.float32)))
    return mitigator


def m3_weights(matrices: Array, outcomes: Array, observable: Observable) -> Array:
    """Return each outcome's weight in the observable, corrected by the inverse of M3's matrix.

    The matrix covers all outcomes, so one solve serves every entry.
    """
    bits = len(matrices)
    strings = {format(outcome, f"0{bits}b"): 1 for outcome in range(1 << bits)}
    matrix, order = _mitigator(matrices).reduced_cal_matrix(strings, list(range(bits)), distance=bits)
    numbers = np.array([int(string, 2) for string in order])
    weights = np.empty(1 << bits)
    weights[numbers] = np.linalg.solve(
        np.asarray(matrix, dtype=float).T, observable.weights(all_outcomes(bits)[numbers])
    )
    return np.asarray(weights[outcomes @ (1 << np.arange(bits))])


def m3_by_row(matrices: Array, outcomes: Array, table: Any) -> Array:
    """Return each row's all-zeros probability, corrected by M3 on its observed strings alone, for wide circuits."""
    bits, mitigator = len(matrices), _mitigator(matrices)
    strings = ["".join(map(str, outcome[::-1])) for outcome in outcomes]
    scale = 1e6 if table.dtype.kind == "f" else 1  # it counts in whole shots
    values = np.zeros(table.shape[0])
    for row, (start, stop) in enumerate(zip(table.indptr, table.indptr[1:])):
        pairs = zip(table.indices[start:stop], np.rint(scale * table.data[start:stop].astype(float)))
        counts = {strings[column]: int(count) for column, count in pairs if count}
        if "0" * bits in counts:
            values[row] = mitigator.apply_correction(counts, list(range(bits))).get("0" * bits, 0)
    return values
