"""Reading tables with a line for each pair or outcome."""

import re
from collections import Counter
from dataclasses import astuple, dataclass, replace

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError, shorten
from qhw.data.columns import is_index
from qhw.data.tables import Table, fold
from qhw.importing.entries import MAX_OVERLAP, MIN_OVERLAP, Lines, PairValues
from qhw.importing.kernel_selection import KernelSelector
from qhw.spec.base import MAX_POINTS, MAX_QUBITS

COLUMNS = {
    "row": ("row", "i"),
    "column": ("column", "col", "j"),
    "bitstring": ("bitstring", "bit string", "bits", "outcome"),
    "count": ("count", "counts", "hits", "shots"),
}
TOTALS = ("shots", "total", "total shots", "num shots", "n shots")
PROBABILITY_NAMES = ("probability", "probabilities", "prob", "p", "frequency")


def _place(table: Table, spellings: tuple[str, ...]) -> int | None:
    names = list(map(fold, table.names))
    return next((table.find(name, "a counts file") for name in spellings if name in names), None)


def is_pair_table(table: Table, train_count: int | None = None) -> bool:
    """Return whether `table` lists pairs, and is not a matrix that is square or has `train_count` columns."""
    if any(table.names):
        is_named = [_place(table, spellings) is not None for spellings in COLUMNS.values()]
        return any(is_named[2:]) or all(is_named[:2])
    if len(table.names) not in (3, 4):
        return False
    indices = table.numbers_or_none(1)
    if indices is None:
        return len(table.names) == 4 != (train_count or len(table.lines))
    is_matrix_shaped = len(table.names) == 3 or len(table.names) == (train_count or len(table.lines))
    return not (indices % 1).any() and (not is_matrix_shaped or bool(indices.max() > 1))


def _whole_numbers(table: Table, column: int, limit: int) -> Array:
    cells = [str(cell) for cell in table.columns[column]]
    if not all(cell.endswith((".000", ",000")) for cell in cells):  # in whole numbers, 1.900 and 1,900 are thousands
        cells = [re.sub(r"\D", "", cell) if re.fullmatch(r"[1-9]\d{0,2}(\D\d{3})+", cell) else cell for cell in cells]
    values = Table(table.path, [table.names[column]], [cells], table.lines, droppable=False).numbers(0)
    if (wrong := (values < 0) | (values % 1 != 0) | (values > limit)).any():
        raise table.refuse(column, int(np.argmax(wrong)), f"not a whole number from 0 to {limit:,}.")
    return values.astype(np.int64)


def _bits(table: Table, column: int) -> Array:
    strings = [str(cell).replace(" ", "").lstrip("'") for cell in table.columns[column]]
    width = len(strings[0])
    if strings[0].lower().startswith("0x"):
        raise table.refuse(column, 0, "a hexadecimal number, which hides how many bits there are. Write the bits out.")
    for row, string in enumerate(strings):
        if len(string) != width or not re.fullmatch("[01]+", string) or width > MAX_QUBITS:
            raise table.refuse(
                column,
                row,
                f"not {min(width, MAX_QUBITS)} bits like the first row's. Spreadsheets drop leading zeros and round "
                "long numbers: keep the column as text.",
            )
    return np.array(strings, dtype=bytes).view(np.uint8).reshape(len(strings), width)[:, ::-1] - ord("0")


@dataclass(frozen=True)
class _PairColumns:
    """The column indices of a table of pairs. Without `count`, another column holds each pair's frequency."""

    row: int
    column: int
    bitstring: int | None = None
    count: int | None = None
    total: int | None = None

    def list_other_columns(self, table: Table) -> list[int]:
        indices = range(len(table.names))
        return [index for index in indices if index not in astuple(self) and not is_index(table, index)]

    def list_line_keys(self, table: Table) -> list[tuple[object, ...]]:
        """Return the pair and the bits of each line."""
        return list(zip(*(table.columns[index] for index in astuple(self)[:3] if index is not None)))


def _create_columns_error(table: Table, missing_column: str) -> InputError:
    return InputError(
        f"{table.path}: it has no column {missing_column}, only {shorten(table.names, 200)}. Give the columns row, "
        "column, bitstring and count; or row, column, hits and shots; or row, column and an overlap; or a matrix."
    )


def _find_pair_columns(table: Table) -> _PairColumns:
    if not any(table.names):
        return _PairColumns(0, 1, 2, 3) if len(table.names) == 4 else _PairColumns(0, 1)
    row, column, bitstring, count = (_place(table, spellings) for spellings in COLUMNS.values())
    if row is None or column is None:
        raise _create_columns_error(table, "'row'" if row is None else "'column'")
    has_frequencies = bitstring is None or _place(table, PROBABILITY_NAMES) is not None
    if count is not None and fold(table.names[count]) in TOTALS and has_frequencies:
        count = None
    total = next((index for index, name in enumerate(table.names) if fold(name) in TOTALS and index != count), None)
    if count is None and not has_frequencies:
        raise _create_columns_error(table, "'count'")
    if count is not None and bitstring is None and total is None:
        raise _create_columns_error(table, "'bitstring' or 'shots'")
    return _PairColumns(row, column, bitstring, count, total)


def _is_overlap_column(table: Table, index: int) -> bool:
    values = table.numbers_or_none(index)
    return values is not None and not ((values < MIN_OVERLAP) | (values > MAX_OVERLAP)).any()


def _select_kernel_lines(table: Table, columns: _PairColumns, selector: KernelSelector) -> tuple[Table, int | None]:
    """Return the lines of one kernel, and its column of frequencies unless the table has counts.

    A table holds several kernels if a column such as a device tells apart lines of the same pair and bits, or if it has
    several columns of frequencies.
    """
    line_keys, other_columns = columns.list_line_keys(table), columns.list_other_columns(table)
    repeat_count = max(Counter(line_keys).values())
    key_columns = [
        index
        for index in other_columns
        if len(set(table.columns[index])) <= repeat_count and _is_distinguishing_column(table, index, line_keys)
    ]
    line_names = np.array([",".join(map(str, cells)) for cells in zip(*(table.columns[i] for i in key_columns))])
    value_columns: list[int | None] = [None]
    if columns.count is None and columns.bitstring is not None:
        value_columns = [_place(table, PROBABILITY_NAMES)]
    elif columns.count is None:
        candidates = [index for index in other_columns if index not in key_columns]
        if not (
            overlap_columns := [index for index in candidates if _is_overlap_column(table, index)] or candidates[-1:]
        ):
            raise _create_columns_error(table, "of overlaps")
        value_columns = [
            *([index for index in overlap_columns if len(set(table.columns[index])) > 1] or overlap_columns)
        ]
    column_names = {index: table.names[index] for index in value_columns if index is not None and value_columns[1:]}
    kernels = {
        ",".join(filter(None, [line_name, column_names.get(index or -1)])) or "1": (line_name, index)
        for line_name in dict.fromkeys(line_names.tolist() or [""])
        for index in value_columns
    }
    titles = [table.title(index) for index in [*key_columns, *column_names]]
    line_name, value_column = kernels[
        selector.select_name(table.path, kernels, f"by the column(s) {', '.join(titles)}")
    ]
    table = table.without(line_names != line_name) if key_columns else table
    line_keys = columns.list_line_keys(table)
    for index in (index for index in other_columns if index not in [*key_columns, *value_columns]):
        if _is_distinguishing_column(table, index, line_keys):
            raise InputError(
                f"{table.path}: column {table.title(index)} tells apart lines with the same pair and bits, so "
                "the file may hold several kernels. Keep the lines of one, or delete the column to have them added up."
            )
        table.notes.append(f"Column {table.title(index)} was not used.")
    return table, value_column


def _is_distinguishing_column(table: Table, index: int, line_keys: list[tuple[object, ...]]) -> bool:
    """Return whether column `index` tells apart lines that have the same key."""
    return len(set(zip(line_keys, table.columns[index]))) > len(set(line_keys))


def _read_frequencies(table: Table, index: int) -> Array:
    frequencies = replace(table, droppable=False).numbers(index)
    if (is_outside := (frequencies < MIN_OVERLAP) | (frequencies > MAX_OVERLAP)).any():
        raise table.refuse(index, int(np.argmax(is_outside)), "which is no overlap. Give frequencies from 0 to 1.")
    return frequencies


def read_pairs(table: Table, selector: KernelSelector) -> Lines | PairValues:
    """Read a table of pairs. Return its lines if they list every shot, and otherwise each pair's frequency."""
    columns = _find_pair_columns(table)
    table, value_column = _select_kernel_lines(table, columns, selector)
    first, second = (_whole_numbers(table, index, MAX_POINTS) for index in (columns.row, columns.column))
    first, second = np.array([first, second]) - min(first.min(), second.min(), 1)
    bits = np.zeros((len(first), 1), np.uint8) if columns.bitstring is None else _bits(table, columns.bitstring)
    qubit_count = None if columns.bitstring is None else bits.shape[1]
    _, first_lines, pair_indices = np.unique(first << 32 | second, return_index=True, return_inverse=True)
    if qubit_count is None and len(first_lines) < len(first):
        line_index = int(np.setdiff1d(np.arange(len(first)), first_lines)[0])
        raise table.refuse(columns.row, line_index, "in a pair that an earlier line has too. Give each pair once.")
    shot_counts = None if columns.total is None else _whole_numbers(table, columns.total, 10**12)[first_lines]
    pairs, is_all_zeros = (first[first_lines], second[first_lines]), ~bits.any(axis=1)
    if value_column is not None:
        frequencies = np.bincount(pair_indices, _read_frequencies(table, value_column) * is_all_zeros)
        if frequencies.max() > 1.02 and qubit_count:
            raise InputError(f"{table.path}: a pair's probabilities add up to {frequencies.max():g}. Give each once.")
        return PairValues(*pairs, frequencies, shot_counts, qubit_count)

    assert columns.count is not None
    if not (counts := _whole_numbers(table, columns.count, 10**12)).any():
        raise InputError(f"{table.path}: every count is 0.")
    listed_counts = np.bincount(pair_indices, counts)
    if shot_counts is None and is_all_zeros.all() and np.ptp(listed_counts):
        raise InputError(
            f"{table.path}: only the all-zeros outcome is listed, so nothing says out of how many shots. Add a column "
            "'shots', or the other outcomes."
        )
    if shot_counts is None or (qubit_count and (shot_counts == listed_counts).all()):
        return Lines(*(array[counts > 0] for array in (first, second, bits, counts)))
    if columns.total is not None and (is_short := shot_counts < listed_counts).any():
        line_index = int(first_lines[np.argmax(is_short)])
        raise table.refuse(
            columns.total, line_index, "fewer than the counts of this pair add up to. Give each pair once."
        )
    frequencies = np.bincount(pair_indices, counts * is_all_zeros) / np.where(shot_counts > 0, shot_counts, np.nan)
    return PairValues(*pairs, frequencies, shot_counts, qubit_count)
