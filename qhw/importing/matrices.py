"""Reading a Gram matrix or a test block from a table of numbers."""

from dataclasses import replace

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.data.columns import non_features
from qhw.data.tables import Table
from qhw.importing.entries import MAX_OVERLAP, MIN_OVERLAP, PairValues, validate_and_symmetrize
from qhw.spec.base import MAX_POINTS


def _read_overlaps(table: Table, width: int | None = None) -> Array:
    """Return a table's overlaps, without any column of row names and with rows in the columns' order."""
    if (size := max(len(table.lines), len(table.names) - 1)) > MAX_POINTS:
        raise InputError(f"{table.path}: a matrix of {size:,} points is past the limit of {MAX_POINTS:,}.")
    table, columns, rows = replace(table, droppable=False), list(range(len(table.names))), np.arange(len(table.lines))
    suspect = len(columns) > 1 and (len(columns) == (width or len(rows)) + 1 or len(rows) >= len(columns) != width)
    named = suspect and 0 in non_features(table, {0: table.numbers_or_none(0), 1: table.numbers_or_none(1)}, None)
    if named and (len(rows) != len(columns) or table.numbers_or_none(0) is None or table.numbers(0).max() > 2):
        names = [str(cell) for cell in table.columns[columns.pop(0)]]
        if sorted(names) == sorted(set(table.names[1:])):
            rows = np.array([names.index(name) for name in table.names[1:]])
    return np.column_stack([table.numbers(column) for column in columns])[rows]


def _check_overlaps(table: Table, matrix: Array) -> None:
    if matrix.max() > MAX_OVERLAP:
        raise InputError(f"{table.path}: the entry {matrix.max():g} is no overlap. Divide counts by the shots.")
    if matrix.min() < MIN_OVERLAP:
        raise InputError(f"{table.path}: the entry {matrix.min():g} is no overlap. Give squared magnitudes.")


def read_block(table: Table, train_count: int) -> PairValues:
    """Read a matrix of test points by training points, or its transpose, as pairs of a row and a column."""
    is_transposed = len(table.lines) == train_count and len(table.names) not in (train_count, train_count + 1)
    matrix = _read_overlaps(table, len(table.names) - 1 if is_transposed else train_count)
    _check_overlaps(table, matrix)
    row_indices, column_indices = np.indices(matrix.shape).reshape(2, -1)
    return PairValues(row_indices, column_indices, matrix.ravel())


def read_matrix(table: Table, shape: tuple[int, ...] | None = None, tall: bool = False) -> Array:
    """Read a symmetric Gram matrix of overlaps. A triangle left at zero is filled from the other.

    With `tall`, rows of test points may follow. A `shape` is the [points, training points] to cut the matrix to.
    """
    values = _read_overlaps(table)
    rows, train = values.shape
    fits = rows == shape[0] and train in shape if shape else rows == train or (tall and rows > train)
    is_asymmetric = rows > train and values.max() <= 2 and np.abs(values[:train] - values[:train].T).max() > 0.5
    if (
        not fits
        or train < 2
        or (rows > train and values.max() > 2)
        or (is_asymmetric and np.tril(values[:train], -1).any())
    ):
        expected_shape = f"{shape[0]} x {shape[1]}" if shape else "square"
        raise InputError(
            f"{table.path}: found {rows} rows and {train} columns. Give a {expected_shape} matrix"
            + (
                "."
                if shape
                else ", with any test rows below it, or counts with the columns row, column, bitstring, count."
            )
        )
    _check_overlaps(table, values)
    matrix = values[:train]
    if not (np.triu(matrix, 1).any() and np.tril(matrix, -1).any()):
        matrix = matrix + matrix.T - np.diag(matrix.diagonal())
    matrix = validate_and_symmetrize(table.path, matrix, table.notes)
    if rows > train and not shape:
        table.notes.append(f"The {rows - train} rows below the square were taken for test points.")
    return np.vstack([matrix, values[train:]])[:, : shape[1] if shape else None]
