"""Rows that are given from Python: arrays, and data frames of pandas or any library like it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qhw.common import Array
from qhw.common.errors import InputError, shorten
from qhw.data.tables import Table, fold, from_arrays
from qhw.spec.given_rows import column_names, text_cell


def as_table(rows: Any, title: str, features: int) -> Table:
    """Convert rows from Python to a Table. A flat list is one row, or for a single feature one value a row."""
    names = column_names(rows)
    try:
        cells = np.asarray(rows)
    except ValueError:
        raise InputError(f"{title} differ in length. Give the same columns for each.") from None
    if cells.dtype.names:
        cells = np.array(cells.tolist(), dtype=object)
    if cells.ndim < 2:
        cells = cells.reshape((-1, 1) if features == 1 and names is None else (1, -1))
    if cells.dtype.kind not in "OU" or cells.ndim != 2 or not cells.size:
        return from_arrays(title, cells, names)
    columns = [list(map(text_cell, column)) for column in cells.T]
    return Table(title, names or [""] * len(columns), columns, range(1, len(cells) + 1))


def as_rows(values: ArrayLike, name: str) -> Array:
    """Return the values as finite floats [point, feature], or raise an InputError that calls them `name`."""
    try:
        if np.iscomplexobj(given := np.asarray(values)):
            raise TypeError("these are complex. Give real and imaginary parts as separate features")
        rows = np.atleast_2d(given.astype(float, copy=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}.") from None
    if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
        raise InputError(f"{name} must be finite numbers, one row a point; it has shape {rows.shape}.")
    return rows


def as_row_pair(X: ArrayLike, Y: ArrayLike | None) -> tuple[Array, Array | None]:
    """Return X and Y as rows of floats. If both name their columns, those of X are put in the order of Y's."""
    rows, columns = as_rows(X, "X"), None if Y is None else as_rows(Y, "Y")
    if columns is not None and columns.shape[1] != rows.shape[1]:
        raise InputError(f"X has {rows.shape[1]} features and Y has {columns.shape[1]}. They must agree.")
    own, wanted = (list(map(fold, column_names(given) or ())) for given in (X, Y))
    if own and wanted and own != wanted:
        if sorted(own) != sorted(set(wanted)):
            raise InputError(
                f"X has the columns {shorten(own, 200)} and Y has {shorten(wanted, 200)}. They must agree."
            )
        rows = rows[:, [own.index(name) for name in wanted]]
    return rows, columns
