"""The forms that imported entries take: lines of counts, a value for each pair, and a Gram matrix."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.store.counts import pair_codes

MAX_ASYMMETRY = 0.15  # rms; mirrored entries of a device differ by a few hundredths
MIN_OVERLAP, MAX_OVERLAP = -0.25, 2  # mitigated entries may lie outside 0 to 1


@dataclass(frozen=True)
class PairValues:
    """The all-zeros frequency of each distinct ordered pair of points."""

    first: Array
    second: Array
    frequencies: Array
    shot_counts: Array | None = None
    qubit_count: int | None = None

    def sum_by_pair(self) -> PairValues:
        return self


@dataclass(frozen=True)
class Lines:
    """The lines of a file of counts."""

    first: Array
    """Points are numbered from 0."""
    second: Array
    bits: Array
    """[line, bit], with the rightmost first."""
    counts: Array

    def sum_by_pair(self) -> PairValues:
        codes, pair_indices = np.unique(self.first.astype(np.int64) << 32 | self.second, return_inverse=True)
        shot_counts = np.bincount(pair_indices, self.counts)
        frequencies = np.bincount(pair_indices, self.counts * ~self.bits.any(axis=1)) / shot_counts
        return PairValues(codes >> 32, codes & 0xFFFFFFFF, frequencies, shot_counts, self.bits.shape[1])


@dataclass(frozen=True)
class Gram:
    shares: Array
    """Of shots that read all zeros, [point, training point], with the training points first."""
    qubits: int | None = None
    shots: Array | None = None

    def with_training(self, points: int | None, path: Path) -> Gram:
        """Return the kernel in which only the first `points` train."""
        if points is None:
            return self
        if points > self.shares.shape[1]:
            raise InputError(f"--points is {points}, but {path} has only {self.shares.shape[1]} training points.")
        return Gram(self.shares[:, :points], self.qubits, None if self.shots is None else self.shots[:, :points])


def training_points(first: Array, second: Array) -> int:
    """Count the points that are paired with each other. Any later ones are paired with those alone."""
    count, differ = int(max(first.max(), second.max())) + 1, first != second
    train = int(np.minimum(first, second)[differ].max(initial=0)) + 1
    lacks_diagonal = (~differ).any() and count - 1 not in first[~differ] and len(set(first[~differ])) == count - 1
    return train if 1 < train < count - 1 or (train == count - 1 > 1 and lacks_diagonal) else count


def check_symmetry(path: Path | str, first: Array, second: Array, values: Array) -> float:
    """Return the rms difference of mirrored entries. Refuses one too large for a Gram matrix."""
    _, above, below = np.intersect1d(first << 32 | second, second << 32 | first, return_indices=True)
    differences = (values[above] - values[below])[first[above] < second[above]]
    if not np.isfinite(differences).any():
        return 0.0
    asymmetry, is_diagonal = float(np.sqrt(np.nanmean(differences**2))), first == second
    # Of test rows against training rows, the diagonal is no different from the rest.
    prominence = (
        float(np.nanmean(values[is_diagonal]) - np.nanmean(values[~is_diagonal])) if is_diagonal.any() else np.inf
    )
    if asymmetry > MAX_ASYMMETRY or asymmetry > max(prominence, 0.05):
        raise InputError(
            f"{path}: it is not symmetric: mirrored entries differ by {asymmetry:.2g} (rms). It may hold test "
            "rows against training rows. Give the kernel among the training rows, or one triangle of it."
        )
    return asymmetry


def validate_and_symmetrize(path: Path | str, matrix: Array, notes: list[str]) -> Array:
    """Average the mirrored entries of a training block. Refuses a block that is no matrix of overlaps."""
    first, second = np.indices(matrix.shape).reshape(2, -1)
    if (asymmetry := check_symmetry(path, first, second, matrix.ravel())) > 1e-6:
        notes.append(f"Mirrored entries of {Path(path).name} differ by {asymmetry:.2g} (rms), and were averaged.")
    if matrix.diagonal().mean() <= 0.8 * matrix.mean():
        raise InputError(
            f"{path}: its diagonal, at {matrix.diagonal().mean():.2g}, lies below its other entries, as in "
            "a matrix of distances. Give overlaps, with 1 on a diagonal that was not measured."
        )
    return np.asarray((matrix + matrix.T) / 2)


def count_missing_pairs(first: Array, second: Array, train_count: int) -> tuple[int, int]:
    """Return how many off-diagonal pairs of [point, training point] are missing, and how many are expected.

    Nothing of the matrix's size is allocated, so a stray large index is refused cheaply.
    """
    point_count = max(int(first.max()) + 1, int(second.max()) + 1, train_count)
    expected_count = point_count * train_count - train_count * (train_count + 1) // 2
    is_entry = (first != second) & (np.minimum(first, second) < train_count)
    return expected_count - len(np.unique(pair_codes(first, second)[is_entry])), expected_count


def build_matrix(first: Array, second: Array, values: Array, train_count: int) -> Array:
    """Return `values` as [point, training point]. A missing entry takes its mirrored entry, or else NaN."""
    matrix = np.full((max(first.max() + 1, second.max() + 1, train_count), train_count), np.nan)
    for rows, columns in ((second, first), (first, second)):  # an entry that is given both ways keeps each value
        is_inside = columns < train_count
        matrix[rows[is_inside], columns[is_inside]] = values[is_inside]
    return matrix


def build_gram(path: Path, pairs: PairValues, train_count: int, notes: list[str]) -> Gram:
    """Arrange `pairs` as a Gram matrix. Only the diagonal may be missing, and is then 1."""
    missing_count, expected_count = count_missing_pairs(pairs.first, pairs.second, train_count)
    if missing_count or not expected_count:
        raise InputError(f"{path}: {missing_count:,} of its {expected_count:,} pairs have no value. Give every pair.")
    matrix = build_matrix(pairs.first, pairs.second, pairs.frequencies, train_count)
    if np.isnan(matrix.diagonal()).all():
        np.fill_diagonal(matrix, 1)
    if np.isnan(matrix).any():
        raise InputError(f"{path}: the pair {np.argwhere(np.isnan(matrix))[0].tolist()} has no value. Give every pair.")
    matrix[:train_count] = validate_and_symmetrize(path, matrix[:train_count], notes)
    if pairs.shot_counts is None:
        return Gram(matrix, pairs.qubit_count)
    shot_counts = build_matrix(pairs.first, pairs.second, pairs.shot_counts, train_count)
    return Gram(matrix, pairs.qubit_count, np.nan_to_num(shot_counts))
