"""A column of labels as classes or numbers, and the way in which each was written."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from qhw.common import Array
from qhw.common.errors import shorten
from qhw.data.tables import MISSING, NUMBER, Table, as_it_looks

MAX_NUMBERED_CLASSES = 20
STRAY_SHARE = 0.1  # fewer words than this among numbers are slips, and no classes


@dataclass(frozen=True)
class Labels:
    values: Array
    """Numbers or text."""
    written: dict[str, str | bool] = field(default_factory=dict)
    """For each class, as text, how the file has it, where that differs: "+1" for 1, or True for "True"."""


def holds_classes(y: Array) -> bool:
    """Whether labels name classes rather than measure a quantity."""
    if y.dtype.kind not in "iuf":
        return True
    distinct = len(np.unique(y))
    return distinct <= 2 or (bool((y % 1 == 0).all()) and distinct <= min(MAX_NUMBERED_CLASSES, len(y) / 2))


def is_one_hot(flags: Array) -> Array:
    """Mark the rows in which one cell is 1 and the rest are 0."""
    return np.asarray(np.isin(flags, (0, 1)).all(axis=1) & (flags.sum(axis=1) == 1))


def spelling_key(label: object) -> str:
    """Return a key that is equal for labels that differ only in letter case, spacing or Unicode form."""
    return " ".join(as_it_looks(str(label)).split()).lower()


def _numbers(table: Table, column: int) -> Array:
    values = table.numbers(column)
    return values.astype(np.int64) if ((values % 1 == 0) & (abs(values) < 2**53)).all() else values


def _numeric_labels(table: Table, column: int, cells: list[str]) -> Labels | None:
    """Read the labels as numbers; None if they are codes that only look so, such as 007, or 1.1 beside 1.10."""
    values, counts = _numbers(table, column), Counter(cells)
    if 2 * len(counts) > len(cells) and not holds_classes(values):
        return Labels(values)
    number_of = dict(zip(cells, values.tolist()))
    spellings: dict[float, list[str]] = {}
    for cell, _ in counts.most_common():
        spellings.setdefault(number_of[cell], []).append(cell)
    for same in spellings.values():
        if len({re.sub(r"^\+|[.,]0*$", "", as_it_looks(cell)) for cell in same}) > 1:  # 1, +1 and 1.0 are one number
            table.notes.append(
                f"The labels {shorten(same)} are equal as numbers, and were kept apart as classes. For a numeric "
                "target, set task.kind: svr."
            )
            return None
    if any(re.fullmatch(r"0\d+", cell) for cell in counts):
        return None
    return Labels(values, {str(value): same[0] for value, same in spellings.items() if same[0] != str(value)})


def _check_words_among_numbers(table: Table, column: int, cells: list[str], numeric: list[bool]) -> None:
    """Refuse words among numeric labels as slips, unless they are common enough to be classes; then note it."""
    words = list(dict.fromkeys(cell for cell, is_number in zip(cells, numeric) if not is_number))
    numbers = {cell for cell, is_number in zip(cells, numeric) if is_number}
    like_classes = len(numbers) <= MAX_NUMBERED_CLASSES and all(number.isdigit() for number in numbers)
    if len(cells) > 10 and (numeric.count(False) < STRAY_SHARE * len(cells) or not like_classes):
        raise table.refuse(
            column,
            numeric.index(False),
            "but most other labels are numbers. Correct it, or list the labels to keep in data.classes.",
        )
    table.notes.append(f"Most labels are numbers, but {shorten(words)} are not, so all were taken for classes.")


def read_labels(table: Table, column: int, named: Collection[object] = ()) -> Labels:
    """Read a column of labels: as numbers if all are numbers, and otherwise as text with one spelling a class.

    Spellings that differ in letter case stay apart where several of them are `named`.
    """
    if isinstance(table.columns[column], np.ndarray):
        return Labels(_numbers(table, column))
    cells = list(table.columns[column])
    signs = all(set(as_it_looks(cell)) <= set("+-±/0") for cell in set(cells))
    is_nominal = column in table.nominal_columns
    for row, cell in enumerate(cells):
        if cell.lower() in MISSING and not ((signs or is_nominal) and cell) and cell not in named:
            raise table.refuse(column, row, "a missing label. Fill it in or delete the row.")
    numeric = [bool(NUMBER.fullmatch(re.sub("[\u00a0\u202f]", "", cell))) for cell in cells]
    numeric_labels = _numeric_labels(table, column, cells) if all(numeric) else None
    if numeric_labels and (not is_nominal or holds_classes(numeric_labels.values)):
        return numeric_labels
    if not (named or is_nominal) and len(cells) < 2 * sum(numeric) < 2 * len(cells):
        _check_words_among_numbers(table, column, cells, numeric)
    alike: dict[str, list[str]] = {}
    for cell, _ in Counter(cells).most_common():
        alike.setdefault(spelling_key(cell), []).append(cell)
    spelling: dict[str, str] = {}
    for same in (same for same in alike.values() if len(same) > 1):
        apart = {as_it_looks(str(name)) for name in named} & set(map(as_it_looks, same))
        for cell in same:
            spelling[cell] = next(other for other in same if len(apart) < 2 or as_it_looks(other) == as_it_looks(cell))
    if merged := {cell: usual for cell, usual in spelling.items() if cell != usual}:
        table.notes.append(
            f"The labels {shorten(list(merged), 100)} were taken for spellings of "
            f"{shorten(list(dict.fromkeys(merged.values())))}. To keep letter cases apart, list them in data.classes."
        )
    return Labels(np.array([merged.get(cell, cell) for cell in cells]))


def array_labels(table: Table, y: Array) -> Labels:
    """Read the array of labels that an .npz file keeps beside its table.

    Nobody typed these, so labels that differ in letter case stay apart.
    """
    if y.dtype.kind in "iuf":
        return read_labels(Table(table.path, ["y"], [y.astype(str).astype(float)], table.lines), 0)
    cells = y.astype(str).tolist()
    found = read_labels(Table(table.path, ["y"], [cells], table.lines, notes=table.notes), 0, set(cells) - {""})
    if not holds_classes(found.values):
        return found
    given = y.tolist() if y.dtype.kind == "b" else cells
    return Labels(
        found.values,
        {str(value): own for value, own in zip(found.values.tolist(), given) if type(value) is not type(own)},
    )
