"""A table's feature columns as numbers or categories, with their gaps."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from qhw.common import Array
from qhw.data.labels import STRAY_SHARE, spelling_key
from qhw.data.tables import NUMBER, Table

MAX_CATEGORIES = 100
FEW_CATEGORIES = 8
_QUANTITY = re.compile(r"[^\w\s]{0,2}\s*\d[\d.,]*\s*\D{0,8}")  # a number with a unit, a currency or a sign such as <


def holds_categories(table: Table, column: int) -> bool:
    """Return whether a column that is not all numbers names categories; raise if it is text that cannot.

    Numbers with slips or units among them are no categories, so reading them names the cell.
    """
    if isinstance(table.columns[column], np.ndarray):
        return False
    if column in table.nominal_columns and len(set(table.columns[column])) <= MAX_CATEGORIES:
        return True
    rows = np.flatnonzero(~table.gaps(column)).tolist()
    cells = Counter(spelling_key(table.columns[column][row]) for row in rows)
    words = {cell: count for cell, count in cells.items() if not (NUMBER.fullmatch(cell) or cell in ("true", "false"))}
    if len(words) < len(cells):  # such as 0, 1, 2 and 3+, where the words are few and common
        common = sum(words.values()) >= max(STRAY_SHARE * len(rows), 2)
        codes = all(cell.isdigit() for cell in cells.keys() - words.keys()) and len(cells) <= FEW_CATEGORIES
        if not (common and codes) and (
            len(cells) - len(words) > FEW_CATEGORIES or 2 * sum(words.values()) <= len(rows)
        ):
            return False
    if all(map(_QUANTITY.fullmatch, cells)) and len(cells) > min(FEW_CATEGORIES, len(rows) / 2):
        return False
    if len(cells) > min(MAX_CATEGORIES, max(len(rows) / 2, 3)):
        raise table.refuse(
            column,
            rows[0],
            f"one of {len(cells)} different texts, too many for categories. Name the column in data.drop or "
            "data.groups, or merge its rare values.",
        )
    return True


def read_features(table: Table, columns: list[int], categorical: Collection[int], allow_gaps: bool) -> Array:
    """Return these columns as floats; or as objects if some are `categorical`. A gap is NaN, or empty text."""
    out = np.empty((len(table.lines), len(columns)), object if categorical else float)
    for at, column in enumerate(columns):
        if column not in categorical:
            out[:, at] = table.numbers(column, allow_gaps)
            continue
        if (gaps := table.gaps(column)).any() and not allow_gaps:
            raise table.refuse_gap(column, int(gaps.argmax()))
        cells = (f"{cell:g}" if isinstance(cell, float) else cell for cell in table.columns[column])
        out[:, at] = ["" if gap else spelling_key(cell) for cell, gap in zip(cells, gaps)]
    return out


def gaps_in(x: Array) -> Array:
    """Mark the missing cells of what `read_features` returns."""
    return np.asarray((x != x) | (x == "") if x.dtype == object else np.isnan(x), dtype=bool)
