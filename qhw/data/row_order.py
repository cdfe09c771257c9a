"""The check that two tables list the same rows in the same order, by the values of their identifier columns."""

from qhw.data.columns import is_identifier, is_index
from qhw.data.labels import spelling_key
from qhw.data.tables import Table, fold


def _normalize_identifiers(table: Table, column_index: int) -> list[str]:
    """Return a column's values in a form in which 3, 3.0 and 003 are equal."""
    numbers = table.numbers_or_none(column_index)
    cells = table.columns[column_index] if numbers is None else numbers.tolist()
    return [spelling_key(str(cell)).removesuffix(".0") for cell in cells]


def _find_counterparts(table: Table, column_index: int, source: Table) -> dict[int, list[str]]:
    """Return by index the values of the identifier columns of `source` that have the same values, in any order.

    A row index and an ID column can both hold 0 to n - 1. So a column of the same name takes precedence, and then one
    of the same kind, index or ID.
    """
    name, sorted_values = fold(table.names[column_index]), sorted(_normalize_identifiers(table, column_index))
    matches_by_rank: dict[tuple[bool, bool], dict[int, list[str]]] = {}
    for source_index, source_name in enumerate(source.names):
        has_same_name = bool(name) and fold(source_name) == name
        if not (has_same_name or is_identifier(source, source_index)):
            continue
        if sorted(values := _normalize_identifiers(source, source_index)) == sorted_values:
            rank = has_same_name, is_index(source, source_index) == is_index(table, column_index)
            matches_by_rank.setdefault(rank, {})[source_index] = values
    return matches_by_rank[max(matches_by_rank)] if matches_by_rank else {}


def check_row_order(table: Table, source: Table) -> None:
    """Raise InputError if an identifier column of `table` is a permutation of its counterpart in `source`."""
    for column_index in (index for index in range(len(table.names)) if is_identifier(table, index)):
        actual, counterparts = (
            _normalize_identifiers(table, column_index),
            _find_counterparts(table, column_index, source),
        )
        if not counterparts or actual in counterparts.values():
            continue
        source_index, expected = next(iter(counterparts.items()))
        row_index = next(index for index, value in enumerate(actual) if value != expected[index])
        raise table.refuse(
            column_index,
            row_index,
            f"but {source.path}:{source.lines[row_index]} holds {str(source.columns[source_index][row_index])!r} in "
            f"column {source.title(source_index)}, which has the same values in another order. Sort both files alike. "
            f"If their rows already correspond, delete column {table.title(column_index)} of {table.path}.",
        )
