"""The labels of a table's rows, from its own columns, from another table's, or from an array."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qhw.common import Array
from qhw.data.labels import Labels, array_labels, is_one_hot, read_labels
from qhw.data.tables import Table
from qhw.spec.models import Column, Data


@dataclass(frozen=True)
class LabelColumns:
    table: Table
    column_indices: list[int]
    """One column of labels, or several one-hot columns."""

    @property
    def names(self) -> list[str]:
        return [self.table.names[index] for index in self.column_indices]


def list_label_columns(spec: Data) -> list[Column]:
    """Return the names or positions in `data.label`."""
    return [] if spec.label is None else spec.label if isinstance(spec.label, list) else [spec.label]


def _find_dropped_rows(table: Table, is_missing: Array, spec: Data) -> Array:
    """Mark the rows to leave out for a missing label, if `data.missing` allows any. No label is ever filled in."""
    if spec.missing == "error" or not is_missing.any() or is_missing.all():
        return np.zeros_like(is_missing)
    table.notes.append(f"{is_missing.sum()} row(s) without a label are left out.")
    return is_missing


def _decode_one_hot(source: LabelColumns) -> Labels:
    table, column_indices = source.table, source.column_indices
    flags = np.column_stack([table.numbers(index) for index in column_indices])
    if not (is_valid := is_one_hot(flags)).all():
        raise table.refuse(
            column_indices[0], int(is_valid.argmin()), "but one of the one-hot label columns must be 1, and the rest 0."
        )
    return Labels(np.array(source.names if all(source.names) else range(len(column_indices)))[flags.argmax(axis=1)])


def read_row_labels(
    table: Table, source: LabelColumns | Array, spec: Data, array_path: str | None = None
) -> tuple[Table, Labels]:
    """Return the labelled rows of `table` and their labels. `source` has one entry for each row of `table`.

    Errors in an array name `array_path`, or by default the table's own file.
    """
    if isinstance(source, np.ndarray):
        is_missing = np.isnan(source) if source.dtype.kind == "f" else source.astype(str) == ""
        table = table.without(is_dropped := _find_dropped_rows(table, is_missing, spec))
        return table, array_labels(replace(table, path=Path(array_path or table.path)), source[~is_dropped])
    is_dropped = _find_dropped_rows(table, source.table.gaps(source.column_indices[0]), spec)
    table, source = table.without(is_dropped), replace(source, table=source.table.without(is_dropped))
    if len(source.column_indices) > 1:
        return table, _decode_one_hot(source)
    return table, read_labels(source.table, source.column_indices[0], [str(name) for name in spec.classes or ()])
