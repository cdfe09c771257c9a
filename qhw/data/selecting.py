"""From a table to rows: its features, labels and groups, without the columns that would leak the label."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.data.columns import non_features
from qhw.data.features import holds_categories, read_features
from qhw.data.label_columns import LabelColumns, list_label_columns, read_row_labels
from qhw.data.label_files import read_label_file
from qhw.data.labels import Labels, holds_classes, spelling_key
from qhw.data.tables import Table
from qhw.spec.given_rows import LABEL, is_given
from qhw.spec.loading import is_path
from qhw.spec.models import Data


@dataclass(frozen=True)
class Reading:
    """How a table was read, so that new rows can be read alike and predictions written as its labels were."""

    width: int
    features: list[int]
    """The place of each feature among the table's columns."""
    label: int | None = None
    separator: str = ""
    decimal_mark: str | None = None
    written: dict[str, str | bool] = field(default_factory=dict)
    """See Labels.written."""
    typed: bool = False
    """Whether the labels came as an array, whose type is then that of predictions too."""


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that a test file must supply besides the features."""

    names: list[str]
    """Of all columns of the training table."""
    label_indices: list[int]
    """Empty if the labels are not among those columns."""
    label_names: list[str]
    """Of the label columns, in the training table or in `data.label_source`."""
    group_indices: list[int]
    """The column of `data.groups`, if it is set."""


@dataclass(frozen=True)
class Rows:
    x: Array
    """As `read_features` gives them."""
    y: Array | None
    names: list[str]
    notes: list[str]
    reading: Reading | None = None
    groups: Array | None = None
    is_test: Array | None = None
    """Marks the test rows, where the files say which they are."""
    roles: ColumnRoles | None = None
    used_columns: dict[Path, set[int]] = field(default_factory=dict)
    """For each file, the indices of the columns that supplied features, labels or groups; none for a label array."""

    @property
    def categorical(self) -> list[int]:
        return [at for at, cell in enumerate(self.x[0]) if isinstance(cell, str)]

    def only(self, kept: Array) -> Rows:
        parts = {name: getattr(self, name) for name in ("x", "y", "groups", "is_test")}
        return replace(self, **{name: part[kept] for name, part in parts.items() if part is not None})


def merge_used_columns(*usages: dict[Path, set[int]]) -> dict[Path, set[int]]:
    """Return the union of several values of `Rows.used_columns`."""
    merged: dict[Path, set[int]] = {}
    for usage in usages:
        for path, column_indices in usage.items():
            merged.setdefault(path, set()).update(column_indices)
    return merged


def collect_used_columns(
    table: Table, column_indices: Iterable[int], label_source: LabelColumns | Array | None, label_path: str | None
) -> dict[Path, set[int]]:
    """Return `Rows.used_columns` for these columns of `table` and for `label_source`, which may be in `label_path`."""
    label_indices = label_source.column_indices if isinstance(label_source, LabelColumns) else []
    return merge_used_columns(
        {Path(table.path): set(column_indices)}, {Path(label_path or table.path): set(label_indices)}
    )


def find_attached_labels(table: Table, label_array: Array | None) -> LabelColumns | Array | None:
    """Return the labels that a file marks as such: its column LABEL, or else `label_array`."""
    return LabelColumns(table, [table.names.index(LABEL)]) if LABEL in table.names else label_array


def _find_label_source(table: Table, label_array: Array | None, spec: Data) -> LabelColumns | Array | None:
    requested_columns = list_label_columns(spec)
    if spec.label_source:
        return read_label_file(Path(spec.label_source), table, spec, requested_columns)
    if not requested_columns or (label_array is not None and spec.label == "y"):
        return find_attached_labels(table, label_array)
    return LabelColumns(table, [table.find(column, "data.label") for column in requested_columns])


def groups_in(table: Table, column: int) -> Array:
    if (gaps := table.gaps(column)).any():
        raise table.refuse(column, int(gaps.argmax()), "a missing group. Fill it in or delete the row.")
    cells = table.columns[column]
    return np.array([spelling_key(cell).removesuffix(".0") for cell in cells])


def _select_features(
    table: Table, excluded_indices: set[int], y: Array | None, spec: Data
) -> tuple[list[int], dict[int, Array | None]]:
    """Return the indices of the feature columns, and by index their numbers, which are None for text.

    Each column that is left out although the spec does not say so adds a note to `table`.
    """
    listed = range(len(table.names)) if spec.columns is None else [table.find(c, "data.columns") for c in spec.columns]
    values = {index: table.numbers_or_none(index) for index in listed if index not in excluded_indices}
    reasons: dict[int, str] = {}
    if spec.columns is None and is_path(spec.source):
        reasons |= {index: "holds other labels" for index in values if table.names[index] == LABEL}
        reasons |= {index: "is empty" for index in values if table.gaps(index).all()}
        reasons |= non_features(table, {index: cells for index, cells in values.items() if index not in reasons}, y)
    for index, reason in reasons.items():
        table.notes.append(f"Column {table.title(index)} {reason} and is left out; data.columns keeps it.")
    return [index for index in listed if index in values and index not in reasons], values


def select(table: Table, labels: Labels | Array | None, spec: Data, train_count: int | None = None) -> Rows:
    """Return the features, labels and groups that the spec asks for.

    `labels` came beside the table, already read or as a file's array; the spec may name others. `train_count` is the
    number of training rows of a split NumPy file.
    """
    table = replace(table, notes=list(table.notes))
    label_source = _find_label_source(table, labels.values if isinstance(labels, Labels) else labels, spec)
    row_labels = labels if isinstance(labels, Labels) else None
    if label_source is not None and not (row_labels and label_source is row_labels.values):
        table, row_labels = read_row_labels(table, label_source, spec, spec.label_source)
    label_columns = label_source if isinstance(label_source, LabelColumns) else LabelColumns(table, [])
    label_indices = [] if spec.label_source else label_columns.column_indices
    group_indices = [] if spec.groups is None else [table.find(spec.groups, "data.groups")]
    dropped_indices = [table.find(column, "data.drop") for column in spec.drop]
    y = row_labels.values if row_labels else None
    columns, values = _select_features(table, {*label_indices, *group_indices, *dropped_indices}, y, spec)
    if not columns:
        raise InputError(f"{table.path}: no feature column is left. Check the separator, data.label and data.drop.")
    categorical = [index for index in columns if values[index] is None and holds_categories(table, index)]
    if categorical:
        table.notes.append(f"Text was read as categories in column {', '.join(map(table.title, categorical[:12]))}.")
    x = read_features(table, columns, categorical, spec.missing != "error")
    written = row_labels.written if row_labels and holds_classes(row_labels.values) else {}
    label_index, typed = label_indices[0] if len(label_indices) == 1 else None, not label_columns.column_indices
    if y is not None and is_given(spec.label_source or spec.source) and set(y.tolist()) == {"False", "True"}:
        written, typed = {"False": False, "True": True}, True  # a frame's booleans
    return Rows(
        x,
        y,
        [table.names[column] for column in columns],
        table.notes,
        Reading(len(table.names), columns, label_index, table.separator, table.decimal_mark, written, typed),
        groups_in(table, group_indices[0]) if group_indices else None,
        None if train_count is None else np.array(table.lines) > train_count,
        ColumnRoles(table.names, label_indices, label_columns.names, group_indices),
        collect_used_columns(table, [*columns, *group_indices], label_source, spec.label_source),
    )
