"""A grid of cells as named columns of numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError, shorten, suggest
from qhw.data.cells import Grid
from qhw.spec.table_limits import check_cell_count

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_SPACED = re.compile(r"(?<=\d)[\u00a0\u202f](?=\d{3})")  # spreadsheets' thousands separators
_TRUTH = {"true": "1", "false": "0"}


_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff")) | {ord("−"): "-"}


def as_it_looks(text: str) -> str:
    """Normalise Unicode, so that texts that look alike are equal. Superscripts and fractions keep their meaning.

    >>> as_it_looks("\uff43afe\u0301") == "café", as_it_looks("m²")
    (True, 'm²')
    """
    if text.isascii():
        return text
    lookalike = ("<wide>", "<narrow>", "<noBreak>", "<compat>")
    letters = (
        unicodedata.normalize("NFKC", letter) if unicodedata.decomposition(letter).startswith(lookalike) else letter
        for letter in text.translate(_INVISIBLE)
    )
    return unicodedata.normalize("NFC", "".join(letters))


def fold(name: object) -> str:
    """Return a column's name in a form that ignores letter case, underscores and stray spaces."""
    return " ".join(as_it_looks(str(name)).replace("_", " ").split()).casefold()


@dataclass(frozen=True)
class Table:
    path: Path | str
    names: list[str]
    """One a column; empty where the file names none."""
    columns: Sequence[Sequence[str] | Array]
    lines: Sequence[int]
    separator: str = ""
    notes: list[str] = field(default_factory=list)
    droppable: bool = True
    """Whether a spec could leave a column out."""
    assumed_mark: str | None = None
    """The decimal mark, where no cell proves one."""
    nominal_columns: frozenset[int] = frozenset()
    """The columns that the file declares as categorical, even if their values look like numbers or missing markers."""

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else str(column)

    def find(self, column: str | int, key: str) -> int:
        """Return the position of a column given by name or position. `key` is the spec's key, for the error."""
        if isinstance(column, int):
            if not -len(self.names) <= column < len(self.names):
                raise InputError(
                    f"{self.path}: {key} is {column}, but the columns are numbered 0 to {len(self.names) - 1}."
                )
            return column % len(self.names)
        found = [at for at, name in enumerate(self.names) if name == column]
        found = found or [at for at, name in enumerate(self.names) if fold(name) == fold(column)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.path}: columns {found} are all called {column!r}. Give {key} a position.")
        remedy = suggest(column, self.names) if any(self.names) else "It has no header: give a position."
        raise InputError(f"{self.path}: {key} names the column {column!r}, which the file lacks. {remedy}")

    def refuse(self, column: int, row: int, problem: str) -> InputError:
        """Return an error that names a cell's file, line, column and content, followed by the `problem`."""
        cell = shorten(str(self.columns[column][row]))
        return InputError(f"{self.path}:{self.lines[row]}: column {self.title(column)} holds {cell}, {problem}")

    def gaps(self, column: int) -> Array:
        """Mark a column's missing cells. Among other signs, a minus is a value."""
        if isinstance(cells := self.columns[column], np.ndarray):
            return np.asarray(np.isnan(cells))
        if column in self.nominal_columns:
            return np.array([not cell for cell in cells])
        signs = "+" in cells and all(set(as_it_looks(cell)) <= set("+-±/0") for cell in set(cells))
        missing = {cell for cell in set(cells) if cell.lower() in MISSING and not (signs and cell)}
        return np.array([cell in missing for cell in cells])

    def refuse_gap(self, column: int, row: int) -> InputError:
        other = ", set data.missing to drop or median, or name the column in data.drop" * self.droppable
        return self.refuse(column, row, f"a missing value. Fill it in or delete the row{other}.")

    def without(self, rows: Array) -> Table:
        """Return the table without the rows that this mask marks."""
        kept = np.flatnonzero(~rows).tolist()
        columns = [own[kept] if isinstance(own, np.ndarray) else [own[at] for at in kept] for own in self.columns]
        return replace(self, columns=columns, lines=[self.lines[at] for at in kept]) if rows.any() else self

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the cells prove to be the decimal one; None where 1,234 could mean either."""
        texts = [cells for cells in self.columns if not isinstance(cells, np.ndarray)]
        proven = []
        for mark in (mark for mark in ",." if any(mark in "".join(cells) for cells in texts)):
            ending = (cell for cells in texts for cell in cells if mark in cell and max(",.", key=cell.rfind) == mark)
            numbers = (_SPACED.sub("", cell).replace("−", "-") for cell in ending)
            proven += [mark] * any(NUMBER.fullmatch(cell) and not _GROUPED[mark].fullmatch(cell) for cell in numbers)
        return self.assumed_mark if not proven else proven[0] if len(proven) == 1 else None

    def _number(self, column: int, row: int) -> float:
        cell = str(self.columns[column][row]).replace("−", "-")
        cell = _SPACED.sub("", _TRUTH.get(cell.lower(), cell))
        if not NUMBER.fullmatch(cell):
            if cell.lower() in MISSING:
                raise self.refuse_gap(column, row)
            other = ", or name the column in data.label or data.drop" * self.droppable
            raise self.refuse(column, row, f"not a number. Correct it or delete the row{other}.")
        mark = self.decimal_mark
        if mark is not None:
            grouping = ",."[mark == ","]
            whole, point, rest = cell.partition(mark)
            if _GROUPED[grouping].fullmatch(whole):
                whole = whole.replace(grouping, "")
            cell = whole + "." * len(point) + rest
        try:
            return float(cell)
        except ValueError:
            raise self.refuse(
                column, row, "where a comma may mark decimals or thousands. Write plain numbers such as 1234.5."
            ) from None

    def numbers(self, column: int, allow_gaps: bool = False) -> Array:
        """Return a column as floats; with `allow_gaps`, its missing cells as NaN."""
        cells = self.columns[column]
        gaps = self.gaps(column) if allow_gaps else np.zeros(len(cells), bool)
        try:
            values = np.array(cells, dtype=float)
            # In a table with decimal commas, 1.234 is a thousand and more.
            if self.separator and self.decimal_mark == ",":
                raise ValueError
        except ValueError:
            values = np.array([np.nan if gap else self._number(column, row) for row, gap in enumerate(gaps)])
        if not (usable := (np.abs(values) < 1e100) | gaps).all():
            if np.isnan(values[row := int(np.argmin(usable))]):
                raise self.refuse_gap(column, row)
            raise self.refuse(column, row, "not a usable number. Correct it or delete the row.")
        return values

    def numbers_or_none(self, column: int) -> Array | None:
        if column in self.nominal_columns:
            return None
        try:
            return self.numbers(column, allow_gaps=True)
        except InputError:
            return None


def from_arrays(path: Path | str, x: Array, names: list[str] | None = None) -> Table:
    if x.ndim == 1:
        x = x[:, None]
    if x.ndim != 2 or x.dtype.kind not in "biuf" or not x.size:
        raise InputError(f"{path}: expected real numbers in rows and columns, found {x.dtype} of shape {x.shape}.")
    check_cell_count(path, *x.shape)
    return Table(path, names or [""] * x.shape[1], list(x.T.astype(float)), range(1, len(x) + 1))


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_header(grid: Grid, first: list[str], body: list[list[str]], line: int) -> bool:
    """Return whether the first row names the columns; raise if it could as well be data."""
    if [cell for cell in first if cell] == [str(at) for at in range(_filled(first))] and (
        len(first) > 2 or not first[0]
    ):
        return True  # the default column names of pandas
    sample = list(zip(*body[:100]))
    numeric = [2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells) for cells in sample]
    words = [
        not NUMBER.fullmatch(cell)
        for cell, is_numeric in zip(first, numeric)
        if is_numeric and cell.lower() not in MISSING
    ]
    # A name above a column of classes, such as "species", does not come again below.
    named_classes = any(
        not is_numeric and cell and fold(cell) not in map(fold, cells) and 4 * len(set(cells)) <= len(cells)
        for cell, cells, is_numeric in zip(first, sample, numeric)
    )
    if all(words):
        return True
    if any(words) or (
        named_classes and not any(first[at] in [row[at] for row in body] for at, n in enumerate(numeric) if not n)
    ):
        raise InputError(
            f"{grid.path}:{line}: this row mixes names and numbers, so it may be a header or data: "
            f"{shorten(first)}. Correct it, or set data.header to true or false."
        )
    return False


def _lacks_first_name(rows: list[list[str]]) -> bool:
    """Whether the first row is one cell short because the others begin with a row name, as R writes tables."""
    first, body = rows[0], rows[1:]
    short = bool(body) and all(first) and all(len(row) == len(first) + 1 and row[-1] for row in body[:100])
    return short and len({row[0] for row in body}) == len(body) and all(_is_row_name(row[0]) for row in body)


def _is_row_name(cell: str) -> bool:
    return cell.isdigit() or bool(cell and not NUMBER.fullmatch(cell))


def _is_indexed_column_header(rows: list[list[str]]) -> bool:
    """Return whether the first row names one column beside an unnamed row index, as pandas and R write a series."""
    first, body = rows[0], rows[1:]
    if len(first) == 1:  # R's write.table omits the index's cell
        return all(len(row) == 2 and row[0] == str(number) for number, row in enumerate(body, 1))
    return not first[0] and bool(first[1]) and all(row[0] and not any(row[2:]) for row in body)


def tabulate(grid: Grid, header: bool | None = None) -> Table:
    """Find the table within a grid: below any title rows, with or without a header."""
    usual = Counter(map(_filled, grid.rows)).most_common(1)[0][0]

    def is_title(row: list[str]) -> bool:
        first = next(cell for cell in row if cell)
        short = _filled(row) < usual - 1 or _filled(row) == 1 < usual
        return short and not NUMBER.fullmatch(first) and 2 * sum(map(bool, map(NUMBER.fullmatch, row))) <= _filled(row)

    start = next(at for at, row in enumerate(grid.rows) if not is_title(row))
    if start and header is not False and _is_indexed_column_header(grid.rows[start - 1 :]):
        start, header = start - 1, True
    rows, lines = grid.rows[start:], grid.lines[start:]
    if header is not False and not any(map(NUMBER.fullmatch, rows[0])) and _lacks_first_name(rows):
        rows = [["", *rows[0]], *rows[1:]]
    unnamed_end = len(rows[0])
    width = Counter(map(len, rows)).most_common(1)[0][0]
    width = max(width, max(at for at, cell in enumerate(rows[0]) if cell) + 1)
    check_cell_count(grid.path, len(rows), width)
    for line, row in zip(lines, rows):
        if any(row[width:]):
            raise InputError(
                f"{grid.path}:{line}: this row has {len(row)} cells and the others {width}. "
                "Look for a stray separator or an unquoted decimal comma."
            )
    rows = [(row + [""] * width)[:width] if len(row) != width else row for row in rows]
    if header is None:
        header = grid.has_header or (len(rows) > 1 and _is_header(grid, rows[0], rows[1:], lines[0]))
    names = rows[0] if header else [""] * width
    if header and len(rows) > 1 and any(rows[1][unnamed_end:]):
        raise InputError(
            f"{grid.path}:{lines[0]}: the header has {unnamed_end} names for {width} columns, so it is unclear which "
            "column each belongs to. Name every column."
        )
    if not (body := rows[int(header) :]):
        raise InputError(f"{grid.path}: the file has a header but no rows.")
    kept = [(name, cells) for name, cells in zip(names, zip(*body)) if name or any(cells)]
    notes = [f"{grid.path.name}: took the first {start} row(s) for a title."] if start else []
    return Table(grid.path, [n for n, _ in kept], [c for _, c in kept], lines[int(header) :], grid.separator, notes)
