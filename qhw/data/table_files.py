"""The choice of a reader for a file that holds a table: by its suffix, or for text by its content."""

from collections.abc import Iterable
from pathlib import Path

from qhw.data.arff import is_arff, parse_arff
from qhw.data.cells import Grid, is_plain_text, parse_delimited, read_grid, read_text
from qhw.data.libsvm import is_libsvm, parse_libsvm
from qhw.data.tables import Table


def read_table_file(
    path: Path,
    sheet: str | None = None,
    *,
    likely_separator: str = "",
    sheet_is_hint: bool = False,
    max_rows: int | None = None,
    expected_names: Iterable[str] = (),
) -> Table | Grid:
    """Return a Table if the file's format declares its columns, and otherwise a Grid whose header is yet to be found.

    `expected_names` is for `parse_libsvm`, and the other parameters are those of `read_grid`.
    """
    if not is_plain_text(path):
        return read_grid(path, sheet, likely_separator, sheet_is_hint, max_rows)
    text = read_text(path)
    if is_arff(text):
        return parse_arff(text, path, max_rows)
    if is_libsvm(text):
        return parse_libsvm(text, path, max_rows, expected_names)
    return parse_delimited(text, path, likely_separator, max_rows)
