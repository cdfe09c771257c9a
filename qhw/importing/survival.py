"""Whether an imported diagonal shows the damping of the other entries. Stock Qiskit cancels every gate of x = x'."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.spatial.distance import pdist

from qhw.common import Array
from qhw.importing.concentration import compute_shot_noise
from qhw.importing.entries import Gram
from qhw.spec.imports import ImportOptions
lazy from qhw.importing.circuit import forecast_survival

SHORTFALL = 0.9  # entries that should equal the diagonal, and reach less than this share of it, contradict it
MIN_Z_SCORE = 3
MAX_DUPLICATE_DIFFERENCE = 0.01
MAX_COMPARED = 400
WHY = "as when the transpiler cancels every gate of a circuit with x = x'"
REMEDY = "Give the true survival with --survival, or --circuit and --device to forecast it."


@dataclass(frozen=True)
class Verdict:
    survival: float | None
    """What to rescale by, in place of the diagonal."""
    qubits: int | None
    notes: list[str]


@dataclass(frozen=True)
class _SurvivalEstimate:
    """The frequency that an overlap of 1 reads, according to the off-diagonal entries."""

    value: float
    stderr: float

    def is_below(self, diagonal: float) -> bool:
        return self.value < min(SHORTFALL * diagonal, diagonal - MIN_Z_SCORE * self.stderr)


def _estimate_from_ideal(gram: Array, ideal: Array) -> _SurvivalEstimate | None:
    """Extrapolate the best line through the measured against the ideal entries to an ideal entry of 1."""
    pairs = np.triu_indices(gram.shape[1], 1)
    is_measured = np.isfinite(gram[pairs])
    expected, actual = ideal[pairs][is_measured], gram[pairs][is_measured]
    if len(expected) < 4 or (expected.std() < 0.05 and expected.mean() <= 0.2):
        return None
    if expected.std() < 0.05:
        return _SurvivalEstimate(actual.mean() / expected.mean(), actual.std() / expected.mean() / len(actual) ** 0.5)
    # The ordinary standard error would be too small, since the largest entries have the most shot noise.
    weights = 1 / len(expected) + (1 - expected.mean()) * (expected - expected.mean()) / len(expected) / expected.var()
    residuals = actual - np.polyval(np.polyfit(expected, actual, 1), expected)
    return _SurvivalEstimate(float(weights @ actual), float(np.linalg.norm(weights * residuals)))


def _estimate_from_pairs(gram: Gram, is_selected: Array) -> _SurvivalEstimate | None:
    """Average the measured entries of the pairs that `is_selected` marks, in the order of `pdist`."""
    first, second = (indices[is_selected] for indices in np.triu_indices(min(gram.shares.shape[1], MAX_COMPARED), 1))
    if not (is_measured := np.isfinite(gram.shares[first, second])).any():
        return None
    pairs = first[is_measured], second[is_measured]
    shot_noise = compute_shot_noise(gram.shares[pairs], None if gram.shots is None else gram.shots[pairs])
    return _SurvivalEstimate(float(gram.shares[pairs].mean()), shot_noise / math.sqrt(len(pairs[0])))


def _find_duplicate_features(x: Array) -> Array:
    """Mark the pairs of rows of `x` in which every feature agrees to a small fraction of its typical difference."""
    is_duplicate = np.ones(math.comb(len(x), 2), bool)
    for column in x.T:
        differences = pdist(column[:, None])
        is_duplicate &= differences <= MAX_DUPLICATE_DIFFERENCE * np.median(differences)
    return is_duplicate


def _find_matching_rows(kernel: Array) -> Array:
    """Mark the pairs of points that have nearly the same overlap with every other point.

    Duplicates have such rows. So can distinct points, such as two of one cluster, so this proves nothing.
    """
    first, second = np.triu_indices(point_count := len(kernel), 1)
    if point_count < 10:
        return np.zeros(len(first), bool)
    kernel = np.nan_to_num(kernel, nan=float(np.nanmean(kernel))) * (1 - np.eye(point_count))
    entries = kernel[first, second]
    # Both the distance and the variance of two rows leave out their own two columns.
    squared_distances = (pdist(kernel, "sqeuclidean") - 2 * entries**2) / (point_count - 2)
    means, mean_squares = ((kernel**power).sum(axis=1)[[first, second],] - entries**power for power in (1, 2))
    variances = mean_squares / (point_count - 2) - (means / (point_count - 2)) ** 2
    return np.asarray((entries >= np.quantile(entries, 0.9)) & (squared_distances < 0.2**2 * variances.min(axis=0)))


def _width_by_floor(gram: Array, survival: float) -> int | None:
    """Guess the qubits from the level on which the lowest entries pile up, which is (1 - survival) / 2^n."""
    entries = gram[np.triu_indices(gram.shape[1], 1)]
    if len(entries) < 40 or survival > 0.98:
        return None
    lowest, low, tenth = np.nanquantile(entries, [0.01, 0.05, 0.1])
    return round(math.log2((1 - survival) / low)) if 0 < low < (1 - survival) / 3 and tenth - lowest < 0.02 else None


def _doubts(gram: Gram, diagonal: float, ideal: Array | None, x: Array | None) -> list[str]:
    estimates, qubits = {}, gram.qubits
    if ideal is not None:
        estimates["against the ideal kernel, an entry of 1 reads"] = _estimate_from_ideal(gram.shares, ideal)
    if x is not None:
        is_duplicate = _find_duplicate_features(x[: min(gram.shares.shape[1], MAX_COMPARED)])
        estimates["points whose features are all but the same read"] = _estimate_from_pairs(gram, is_duplicate)
    doubts = [
        f"{evidence} {estimate.value:.2f}"
        for evidence, estimate in estimates.items()
        if estimate and estimate.is_below(diagonal)
    ]
    if qubits and qubits > 2 and 1 > diagonal > 0.985**qubits:
        doubts.append(f"readout errors alone would take that much from {qubits} qubits")
    return doubts


def _describe_matching_rows(gram: Gram, diagonal: float) -> str:
    """Return a sentence on points that may be duplicates and read less than `diagonal`, or an empty string."""
    size = min(gram.shares.shape[1], MAX_COMPARED)
    estimate = _estimate_from_pairs(gram, _find_matching_rows(gram.shares[:size, :size]))
    if not (estimate and estimate.is_below(diagonal)):
        return ""
    return (
        f" Some pairs of points have matching rows and read {estimate.value:.2f}. That is the survival only if their "
        "features are equal, which --data checks."
    )


def judge_diagonal(kernel: Gram, ideal: Array | None, x: Array | None, given: ImportOptions) -> Verdict:
    """Decide what an imported kernel [point, training point] is rescaled by, and say how far to trust that.

    The ideal kernel can raise a doubt, but never supplies the survival.
    """
    gram, qubits = kernel.shares, kernel.qubits
    measured = np.isfinite(gram.diagonal()).any() and not (gram.diagonal() == 1).all()
    diagonal = float(np.nanmean(gram.diagonal())) if measured else 1.0
    if given.survival:
        notes = ["--circuit and --device are ignored: --survival is given."] * bool(given.circuit)
        if qubits is None:
            qubits = _width_by_floor(gram, given.survival)
            guess = (
                f"The lowest entries pile up where noise leaves them on {qubits} qubits, so that floor was taken off"
            )
            notes.append(f"{guess if qubits else 'The noise floor is unknown, and taken to be 0'}. --qubits sets it.")
        return Verdict(given.survival, qubits, notes)
    if given.circuit and given.device:
        gates, reading, width = forecast_survival(given.circuit, given.device, qubits)
        if measured and math.log(diagonal) < math.log(reading) + 0.5 * math.log(gates):
            note = (
                f"The kernel was rescaled by its diagonal, {diagonal:.2f}, which has lost about as much as the given "
                f"circuit would ({gates * reading:.2f}). If that is no whole entry's, give --survival."
            )
            return Verdict(None, width, [note])
        survival = gates * (diagonal if measured else reading)
        why = (
            f"The diagonal, at {diagonal:.2f}, has lost too little for this circuit"
            if measured
            else "No diagonal was measured"
        )
        note = (
            f"{why}, so the kernel was rescaled by {survival:.2f}, which the field profile forecasts for twirled "
            "circuits. That loss can be wrong by a factor of two; --survival takes a measured value."
        )
        return Verdict(survival, qubits or width, [note])
    doubts = " and ".join(_doubts(kernel, diagonal, ideal, x))
    if not measured:
        note = f"The diagonal was not measured, so no damping can be undone{f'; {doubts}' * bool(doubts)}."
    elif doubts:
        note = f"The diagonal reads {diagonal:.2f}, but {doubts}, {WHY}. The kernel is then too small."
    else:
        note = (
            f"The kernel was rescaled by its diagonal, {diagonal:.2f}, for which qhw cannot vouch: the transpiler "
            "usually cancels every gate of a circuit with x = x', and the kernel is then too small."
        )
    if ideal is None and x is None:
        note += _describe_matching_rows(kernel, diagonal)
    return Verdict(None, qubits, [f"{note} {REMEDY}"])
