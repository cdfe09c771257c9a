"""Labels in a file of their own, in the row order of a table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError, shorten
from qhw.data import numpy_files
from qhw.data.cells import Grid
from qhw.data.columns import is_identifier
from qhw.data.label_columns import LabelColumns
from qhw.data.row_order import check_row_order
from qhw.data.table_files import read_table_file
from qhw.data.tables import NUMBER, Table, fold, tabulate
from qhw.spec.given_rows import LABEL
from qhw.spec.models import Column, Data

LABEL_NAMES = ("label", "labels", "class", "y", "target")


def _is_single_column(grid: Grid, source: Table) -> bool:
    """Return whether the file has one label a line, even if its spaces or decimal commas were taken for separators."""
    if all(len(row) == 1 for row in grid.rows):
        return True
    if grid.separator == source.separator:
        return False
    if grid.separator == " ":  # phrases repeat their first word, unlike a column of row names
        first_words = [row[0] for row in grid.rows]
        return 2 * len(set(first_words)) <= len(first_words) and not all(map(NUMBER.fullmatch, grid.rows[-1]))
    is_number = (len(row) == 1 or NUMBER.fullmatch(",".join(row)) for row in grid.rows)
    return grid.separator == source.decimal_mark == "," and all(is_number)


def _has_header(cells: Sequence[str], row_count: int, spec: Data) -> bool:
    """Return whether the first of a column's `cells` is its name, for a table of `row_count` rows."""
    has_extra_row = len(cells) == row_count + 1
    if spec.header is not None and spec.header == has_extra_row:
        return spec.header
    if NUMBER.fullmatch(cells[0]) or fold(cells[0]) in map(fold, cells[1:]):
        return False
    # Without the extra row, a header must not pass for a label, since that would shift all labels by one row.
    is_atypical = NUMBER.fullmatch(cells[-1]) or 4 * len(set(cells)) <= len(cells)
    return has_extra_row or fold(cells[0]) in LABEL_NAMES or bool(is_atypical)


def _tabulate_labels(grid: Grid, source: Table, spec: Data) -> Table:
    row_count = len(source.lines)
    if len(grid.rows) == 1:
        return Table(grid.path, [""], [grid.rows[0]], grid.lines * len(grid.rows[0]))
    if not _is_single_column(grid, source):
        has_header = grid.has_header or any(_has_header(cells, row_count, spec) for cells in zip(*grid.rows))
        return tabulate(grid, False if len(grid.rows) == row_count and not has_header else None)
    cells_by_line = {line: grid.separator.join(row) for line, row in zip(grid.lines, grid.rows)}
    header_count = int(grid.has_header or _has_header(list(cells_by_line.values()), row_count, spec))
    lines = grid.lines[header_count:]
    if len(spanned_lines := range(grid.lines[0] + header_count, grid.lines[-1] + 1)) == row_count:
        lines = list(spanned_lines)  # an empty line is a missing label
    name = cells_by_line[grid.lines[0]] if header_count else ""
    cells = [cells_by_line.get(line, "") for line in lines]
    return Table(grid.path, [name], [cells], lines, grid.separator, assumed_mark=source.decimal_mark)


def infer_label_columns(table: Table, *, defaults_to_last: bool = False) -> list[int]:
    """Return the column with a label's name, the only non-identifier, or one-hot columns.

    If several columns could hold the labels, return the last of them with `defaults_to_last`, and otherwise raise.
    """
    column_indices = range(len(table.names))
    named_columns = [index for index in column_indices if fold(table.names[index]) in (LABEL, *LABEL_NAMES)]
    if len(named_columns) == 1 or table.names == [""]:
        return named_columns or [0]
    identifiers = [index for index in column_indices if is_identifier(table, index)]
    # A column such as class_id repeats its values, and holds the labels if no other column can.
    candidates = [index for index in column_indices if index not in identifiers] or [
        index for index in identifiers if len(set(table.columns[index])) < len(table.lines)
    ]
    numbers = (table.numbers_or_none(index) for index in candidates)
    if len(candidates) == 1 or (candidates and all(v is not None and np.isin(v, (0, 1)).all() for v in numbers)):
        return candidates
    if defaults_to_last:
        return (candidates or identifiers)[-1:]
    titles = shorten([table.names[index] or index for index in column_indices], 200)
    raise InputError(
        f"{table.path}: it is unclear which of the columns {titles} holds the labels. Name one in data.label."
    )


def read_label_table(path: Path, source: Table, spec: Data) -> Table:
    """Return the table in a file of labels for the rows of `source`, with which it shares its list of notes."""
    content = read_table_file(path, spec.sheet, likely_separator=source.separator, sheet_is_hint=True)
    table = content if isinstance(content, Table) else _tabulate_labels(content, source, spec)
    source.notes.extend(table.notes)
    return replace(table, notes=source.notes)


def read_label_file(
    path: Path, source: Table, spec: Data, requested_columns: Sequence[Column], *, is_request_hint: bool = False
) -> LabelColumns | Array:
    """Return one label for each row of `source`: an array from a NumPy file, and otherwise columns of a table.

    With `is_request_hint`, `requested_columns` is ignored if the file has just one column or is an array.
    """
    if path.suffix.lower() in numpy_files.SUFFIXES:
        if requested_columns and not is_request_hint and list(requested_columns) != ["y"]:
            raise InputError(f"{path}: data.label is {spec.label!r}, but these labels are an array. Remove data.label.")
        return numpy_files.read_label_array(path, source)
    table, row_count = read_label_table(path, source, spec), len(source.lines)
    if len(table.lines) != row_count:
        may_have_header = len(table.lines) == row_count + 1 and not any(table.names)
        raise InputError(
            f"{path}: found {len(table.lines)} labels for the {row_count} rows of {source.path}. Give one for each "
            "row, in order." + " If the first line is a header, set data.header: true." * may_have_header
        )
    check_row_order(table, source)
    if is_request_hint and len(table.names) == 1:
        requested_columns = [0]
    column_indices = [table.find(column, "data.label") for column in requested_columns]
    return LabelColumns(table, column_indices or infer_label_columns(table))
