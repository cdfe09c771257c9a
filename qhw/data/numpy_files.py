"""The table and the labels of an .npy or .npz file, which may already be split."""

import re
from pathlib import Path

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError, shorten
from qhw.common.files import read_arrays
from qhw.data.labels import Labels, array_labels, is_one_hot
from qhw.data.tables import Table, from_arrays
from qhw.spec.table_limits import MAX_FILE_BYTES

SUFFIXES = (".npy", ".npz")
_SPLITS = ("train(ing)?", "test(ing)?")
_FEATURES, _LABELS = (
    ("x", "data", "features", "inputs", "arr_0"),
    ("y", "target", "targets", "labels", "label", "arr_1"),
)


def _find_key(arrays: dict[str, Array], names: tuple[str, ...], half: str) -> str | None:
    """Return the key that is one of these names: alone, or joined with `half` as in X_train or training_data."""
    for name in names:
        for key in arrays:
            if re.fullmatch(rf"{name}[_ -]?{half}|{half}[_ -]?{name}" if half else name, key, re.IGNORECASE):
                return key
    return None


def find_array_keys(path: Path, arrays: dict[str, Array]) -> tuple[list[str], list[str]]:
    """Return the keys of the feature arrays and of the label arrays. A split file has two of each, training first."""
    for halves in (_SPLITS, ("",)):
        feature_keys, label_keys = (
            [key for half in halves if (key := _find_key(arrays, names, half))] for names in (_FEATURES, _LABELS)
        )
        if len(feature_keys) == len(halves):
            break
    else:
        raise InputError(
            f"{path}: found the arrays {', '.join(arrays)}. Save features as x and labels as y; "
            "or as x_train, y_train, x_test and y_test."
        )
    if len({arrays[key].shape[1:] for key in feature_keys}) > 1 or len(label_keys) not in (0, len(feature_keys)):
        raise InputError(
            f"{path}: the training and test arrays must have the same columns, and both or neither labels."
        )
    return feature_keys, label_keys


def _labels(path: Path, y: Array, rows: int, features_name: str = "x") -> Array:
    if y.ndim == 2 and len(y) == rows and y.shape[1] > 1 and y.dtype.kind in "biuf":
        if not (one_hot := is_one_hot(y)).all():
            raise InputError(
                f"{path}: y has shape {y.shape}, but its row {np.argmin(one_hot) + 1} is not one-hot. Give one label "
                f"a row."
            )
        return np.asarray(y.argmax(axis=1))
    if y.size != rows:
        raise InputError(f"{path}: {features_name} has {rows} rows but y has shape {y.shape}. Give one label a row.")
    return y.ravel()


def read_numpy(path: Path) -> tuple[Table, Array | None, int | None]:
    """Return the table, the labels if there are any, and the number of training rows if the file is split."""
    arrays = read_arrays(path, MAX_FILE_BYTES)
    feature_keys, label_keys = find_array_keys(path, arrays)
    features = [np.atleast_1d(arrays[key]) for key in feature_keys]
    labels = [_labels(path, arrays[key], len(x)) for x, key in zip(features, label_keys)]
    table = from_arrays(path, np.concatenate(features))
    return table, np.concatenate(labels) if labels else None, len(features[0]) if len(features) > 1 else None


def read_label_array(path: Path, source: Table) -> Array:
    """Return one label for each row of `source`, from the file's only array or from the one with a label's name."""
    arrays = read_arrays(path, MAX_FILE_BYTES)
    if (key := next(iter(arrays)) if len(arrays) == 1 else _find_key(arrays, _LABELS, "")) is None:
        raise InputError(f"{path}: found the arrays {', '.join(arrays)}. Save the labels as y.")
    return _labels(path, arrays[key], len(source.lines), str(source.path))


def _read_point_array(path: Path, names: tuple[str, ...], point_count: int) -> Array:
    """Return the array of a kernel's points: the training and then any test array, or else the unsplit one."""
    arrays = read_arrays(path, MAX_FILE_BYTES)
    if len(arrays) == 1:
        return np.atleast_1d(next(iter(arrays.values())))
    train, test, unsplit = (
        None if (key := _find_key(arrays, names, split)) is None else np.atleast_1d(arrays[key])
        for split in (*_SPLITS, "")
    )
    if train is not None and len(train) == point_count:
        return train
    if train is not None and test is not None and train.shape[1:] == test.shape[1:]:
        return np.concatenate([train, test])
    if unsplit is None:
        shapes = shorten({key: array.shape for key, array in arrays.items()}, 200)
        raise InputError(
            f"{path}: found the arrays {shapes}. Save a row for each of the {point_count} points as {names[0]}, or as "
            f"{names[0]}_train and {names[0]}_test."
        )
    return unsplit


def read_point_features(path: Path, point_count: int) -> Table:
    """Return the features of a kernel's points from a file that may hold other arrays."""
    return from_arrays(path, _read_point_array(path, _FEATURES, point_count))


def read_point_labels(path: Path, point_count: int) -> Array:
    """Return one label for each of a kernel's points from a file that may hold other arrays."""
    return _labels(path, _read_point_array(path, _LABELS, point_count), point_count, "the kernel")


def numpy_table(path: Path) -> tuple[Table, Labels | None]:
    table, y, _ = read_numpy(path)
    return table, None if y is None else array_labels(table, y)
