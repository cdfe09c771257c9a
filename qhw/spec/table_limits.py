"""Limits on the size of a table, which its readers check before they parse or expand it."""

from pathlib import Path

from qhw.common.errors import InputError
from qhw.spec.base import MAX_POINTS

MAX_FILE_BYTES = 500_000_000
MAX_CELLS = MAX_FILE_BYTES // 2  # the most that a text file within MAX_FILE_BYTES can hold
MAX_TITLE_ROWS = 20
MAX_UNSAMPLED_ROWS = 2 * MAX_POINTS + MAX_TITLE_ROWS
"""A file with more rows exceeds MAX_POINTS training or test rows, unless the spec takes a subset of it."""


def check_cell_count(origin: Path | str, row_count: int, column_count: int) -> None:
    """Raise an InputError that names `origin` if a dense table of this shape would exceed MAX_CELLS."""
    if row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{origin}: {row_count:,} rows of {column_count:,} columns exceed the limit of {MAX_CELLS:,} cells. "
            "Give fewer rows or columns."
        )


def check_row_count(path: Path, row_count: int, max_rows: int | None) -> None:
    """Raise an InputError that names `path` if `row_count` exceeds `max_rows`. None allows any count."""
    if max_rows is not None and row_count > max_rows:
        raise InputError(
            f"{path}: its rows exceed the limit of {MAX_POINTS:,} training and {MAX_POINTS:,} test rows. "
            "Set data.train and data.test."
        )
