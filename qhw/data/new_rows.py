"""Further rows, to test on or to predict, read as the first table was."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.data import numpy_files
from qhw.data.arrays import as_table
from qhw.data.columns import is_index
from qhw.data.features import read_features
from qhw.data.label_columns import LabelColumns, list_label_columns, read_row_labels
from qhw.data.label_files import read_label_file
from qhw.data.labels import Labels, spelling_key
from qhw.data.selecting import (
    ColumnRoles,
    Reading,
    Rows,
    collect_used_columns,
    find_attached_labels,
    groups_in,
    merge_used_columns,
)
from qhw.data.table_files import read_table_file
from qhw.data.tables import Table, fold, tabulate
from qhw.spec.given_rows import LABEL
from qhw.spec.models import Column, Data
from qhw.spec.table_limits import MAX_TITLE_ROWS


def _open(
    path: Path, spec: Data, names: list[str], reading: Reading | None, max_rows: int | None = None
) -> tuple[Table, Array | None]:
    """Return the file's table, and its array of labels if it has one."""
    if path.suffix.lower() in numpy_files.SUFFIXES:
        return numpy_files.read_numpy(path)[:2]
    separator = reading.separator if reading else ""
    grid = read_table_file(
        path, spec.sheet, likely_separator=separator, sheet_is_hint=True, max_rows=max_rows, expected_names=names
    )
    if isinstance(grid, Table):
        return grid, None
    wanted = set(map(fold, names))
    has_names = all(names) and any(wanted <= set(map(fold, row)) for row in grid.rows[:MAX_TITLE_ROWS])
    # A header that the run was told of may be missing here, and then no row may be taken for it.
    table = tabulate(grid, True if has_names else False if spec.header is False else None)
    if reading is None or (grid.separator == "," != reading.separator and len(table.names) > 1):
        return table, None  # a file of another make has its own numbers
    return replace(table, assumed_mark=reading.decimal_mark), None


def _reading_from(spec: Data, table: Table, count: int) -> Reading:
    """Work out which of the table's columns are the `count` features, from the positions in the spec.

    This serves runs whose manifest has no record of how their table was read.
    """
    width = len(table.names)

    def places(columns: list[str | int]) -> list[int]:
        return [column % width for column in columns if isinstance(column, int) and -width <= column < width]

    left_out = places([*spec.drop, *([spec.label] if isinstance(spec.label, int) else [])])
    listed = range(width) if spec.columns is None else places(spec.columns)
    features = [at for at in listed if at not in left_out]
    return Reading(width, features) if len(features) == count else Reading(count, list(range(count)))


def _match_columns(
    table: Table, feature_names: list[str], reading: Reading, other_names: dict[int, str]
) -> dict[int, int]:
    """Map column indices of the training table to those of `table`: by name if both have names, and else by position.

    Every feature is mapped. A column of `other_names`, which is keyed by index, is mapped in the same way if present.
    """
    all_indices = [index for index, name in enumerate(table.names) if name != LABEL]
    data_indices = [index for index in all_indices if not is_index(table, index)]
    is_numbered = sorted(table.names[index] for index in data_indices) == sorted(
        map(str, range(len(data_indices)))
    )  # as pandas does
    has_distinct_names = all(feature_names) and len(set(feature_names)) == len(feature_names)
    if has_distinct_names and any(table.names) and (not is_numbered or set(feature_names) <= set(table.names)):
        present_names = {index: name for index, name in other_names.items() if fold(name) in map(fold, table.names)}
        names = dict(zip(reading.features, feature_names)) | present_names
        return {index: table.find(name, "the run's model") for index, name in names.items()}
    if is_numbered:
        data_indices.sort(key=lambda index: int(table.names[index]))
    if len(all_indices) == reading.width != len(data_indices):
        return dict(enumerate(all_indices))
    if len(data_indices) == reading.width:
        return dict(enumerate(data_indices))
    if reading.label is not None and len(data_indices) == reading.width - 1:
        return dict(zip((index for index in range(reading.width) if index != reading.label), data_indices))
    if len(data_indices) != len(feature_names):
        raise InputError(
            f"{table.path}: found {len(data_indices)} columns. Give the {reading.width} of the run's data, with "
            f"or without the label, or just its {len(feature_names)} features."
        )
    return dict(zip(reading.features, data_indices))


def _read_matched_features(
    table: Table, matches: dict[int, int], reading: Reading, categorical: list[int], allow_gaps: bool
) -> Array:
    column_indices = [matches[index] for index in reading.features]
    return read_features(table, column_indices, [column_indices[index] for index in categorical], allow_gaps)


def read_new_rows(
    data: Path | ArrayLike, spec: Data, names: list[str], reading: Reading | None, categorical: list[int], gaps: bool
) -> Array:
    """Return the run's features, unscaled, from a file, an array or a data frame.

    `names` has one name for each feature, empty where it had none. `gaps` allows missing cells.
    """
    table = (
        _open(data, spec, names, reading)[0] if isinstance(data, Path) else as_table(data, "The new rows", len(names))
    )
    table, reading = replace(table, droppable=False), reading or _reading_from(spec, table, len(names))
    return _read_matched_features(table, _match_columns(table, names, reading, {}), reading, categorical, gaps)


def _spelt_like(found: Labels, known: Array, path: Path) -> Array:
    """Return the test rows' labels as the training rows have them."""
    labels = found.values
    if known.dtype.kind != "U":
        if labels.dtype.kind == "U":
            raise InputError(
                f"{path}: its labels are text, such as {str(labels[0])!r}, and the training labels numbers."
            )
        return labels
    classes = np.unique(known).tolist()
    usual = {spelling_key(label): label for label in classes} | {label: label for label in classes}
    written = [str(found.written.get(str(label), label)) for label in labels.tolist()]
    return np.array([usual.get(label, usual.get(spelling_key(label), label)) for label in written])


def _describe_columns(roles: ColumnRoles, column_indices: list[int]) -> str:
    return ", ".join(repr(roles.names[index] or index) for index in column_indices)


def _find_test_labels(
    table: Table, label_array: Array | None, matches: dict[int, int], roles: ColumnRoles, spec: Data
) -> LabelColumns | Array:
    """Return the labels of `data.test_label_source`, of the matched label columns, or of the test file itself."""
    if spec.test_label_source:
        requested_columns: Sequence[Column] = list_label_columns(spec) if spec.label_source else []
        if roles.label_names and all(roles.label_names) and LABEL not in roles.label_names:
            requested_columns = roles.label_names
        return read_label_file(Path(spec.test_label_source), table, spec, requested_columns, is_request_hint=True)
    if roles.label_indices and all(index in matches for index in roles.label_indices):
        return LabelColumns(table, [matches[index] for index in roles.label_indices])
    if (attached_labels := find_attached_labels(table, label_array)) is not None:
        return attached_labels
    add_column = f"add the column {_describe_columns(roles, roles.label_indices)}, or " * bool(roles.label_indices)
    raise InputError(
        f"{table.path}: test rows need labels, as the training rows have: {add_column}set data.test_label_source. "
        "For rows without labels, use `qhw predict`."
    )


def with_test_rows(rows: Rows, spec: Data, max_rows: int | None) -> Rows:
    """Add the rows of `data.test_source`. The first file alone decides which columns are features, and of what kind."""
    path, reading, roles = Path(str(spec.test_source)), rows.reading, rows.roles
    if reading is None or roles is None or rows.is_test is not None:
        raise InputError(f"data.test_source needs a table of training rows alone in data.source, not {spec.source}.")
    if rows.y is None and spec.test_label_source:
        raise InputError("data.test_label_source needs training labels too. Set data.label_source or data.label.")
    table, label_array = _open(path, spec, rows.names, reading, max_rows)
    other_names = {index: roles.names[index] for index in (*roles.label_indices, *roles.group_indices)}
    matches = _match_columns(table, rows.names, reading, other_names)
    y, groups, label_source = rows.y, rows.groups, None
    if y is not None:
        label_source = _find_test_labels(table, label_array, matches, roles, spec)
        table, labels = read_row_labels(table, label_source, spec, spec.test_label_source)
        y = np.concatenate([y, _spelt_like(labels, y, Path(spec.test_label_source or path))])
    if groups is not None:
        if roles.group_indices[0] not in matches:
            missing_column = _describe_columns(roles, roles.group_indices)
            raise InputError(f"{path}: it lacks the column {missing_column} of data.groups. Add it.")
        groups = np.concatenate([groups, groups_in(table, matches[roles.group_indices[0]])])
    x = _read_matched_features(table, matches, reading, rows.categorical, spec.missing != "error")
    used_indices = [matches[index] for index in (*reading.features, *roles.group_indices)]
    used_columns = collect_used_columns(table, used_indices, label_source, spec.test_label_source)
    return replace(
        rows,
        x=np.vstack([rows.x, x]),
        y=y,
        groups=groups,
        is_test=np.arange(len(rows.x) + len(x)) >= len(rows.x),
        notes=rows.notes + table.notes,
        used_columns=merge_used_columns(rows.used_columns, used_columns),
    )


def as_written(labels: Array, reading: Reading) -> Array:
    """Return predicted classes as the run's data spelt them, such as +1 for 1."""
    if not reading.written:
        return labels
    return np.array([reading.written.get(str(label), str(label)) for label in labels.tolist()])
