"""The labels and features of an imported kernel's points: the files of `--labels` and `--data`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.data import numpy_files
from qhw.data.label_columns import LabelColumns, read_row_labels
from qhw.data.label_files import infer_label_columns, read_label_table
from qhw.data.labels import Labels, array_labels
from qhw.data.preprocessing import fit_preprocessing
from qhw.data.row_order import check_row_order
from qhw.data.selecting import select
from qhw.data.sources import open_table
from qhw.data.tables import Table
from qhw.spec.models import Data


def read_feature_table(path: Path, point_count: int) -> Table:
    is_numpy = path.suffix.lower() in numpy_files.SUFFIXES
    table = numpy_files.read_point_features(path, point_count) if is_numpy else open_table(path)[0]
    if len(table.lines) != point_count:
        raise InputError(
            f"{path}: found {len(table.lines)} rows for {point_count} points. Give one for each, in order."
        )
    return table


def select_features(table: Table, labels: Array | None, notes: list[str]) -> Array:
    """Return the encoded feature columns of `table`, without identifiers and `labels`."""
    spec = Data(source=str(table.path), scale="none")
    rows = select(table, None if labels is None else Labels(labels), spec)
    x = fit_preprocessing(rows.x, None, rows.names, spec).encoded(rows.x)
    are_labels = [labels is not None and np.array_equal(column, labels) for column in x.T]
    notes += [note.replace("; data.columns keeps it", "") for note in rows.notes]
    return x if all(are_labels) else x[:, np.logical_not(are_labels)]  # however few the rows


def read_label_file(path: Path, point_count: int, feature_table: Table | None, notes: list[str]) -> Array:
    """Return one label for each point, from the column that `data.label_source` would select.

    The row order is checked against `feature_table`. One-hot columns give class numbers from 0.
    """
    points, spec = Table(path, [], [], range(1, point_count + 1), notes=notes), Data(source=str(path))
    if path.suffix.lower() in numpy_files.SUFFIXES:
        return array_labels(points, numpy_files.read_point_labels(path, point_count)).values
    table = read_label_table(path, points, spec)
    if len(table.lines) != point_count:
        raise InputError(
            f"{path}: found {len(table.lines)} labels for {point_count} points. Give one for each, in order."
        )
    if feature_table is not None:
        check_row_order(table, feature_table)
    column_indices = infer_label_columns(table, defaults_to_last=True) if len(table.names) > 1 else [0]
    if len(column_indices) > 1:
        table = replace(table, names=[""] * len(table.names))
    elif len(table.names) > 1:
        notes.append(f"The labels are column {table.title(column_indices[0])} of {path.name}.")
    return read_row_labels(points, LabelColumns(table, column_indices), spec)[1].values
