"""The order in which classes are numbered for fitting and scoring, and the lookup of a class by its label."""

from collections.abc import Callable

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError, suggest
from qhw.data.labels import spelling_key
from qhw.spec.effects import BINARY_METRICS
from qhw.spec.models import Task


def _parse_number(label: object) -> float:
    """Return the numeric value of `label`, or NaN, which is unequal to every value."""
    try:
        return float(spelling_key(label).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return np.nan


def find_class_index(label: object, classes: Array, spec_key: str) -> int:
    """Return the index in `classes` of the `label` that the spec gives under `spec_key`.

    A number that YAML has parsed has lost its spelling, so it is compared by value first.
    """
    normalizers: list[Callable[[object], object]] = [_parse_number, spelling_key]
    for normalize in [str, *normalizers] if isinstance(label, str) else normalizers:
        indices = [index for index, name in enumerate(classes.tolist()) if normalize(name) == normalize(label)]
        if len(indices) > 1:
            raise InputError(
                f"{spec_key}: {label!r} matches the labels {classes[indices].tolist()}. Quote one of them."
            )
        if indices:
            return indices[0]
    raise InputError(f"{spec_key}: no row has the label {label!r}. {suggest(label, map(str, classes))}")


def sort_classes(task: Task, y: Array, counted_row_count: int, tie_row_count: int = 0) -> Array:
    """Return the distinct labels of `y` by descending frequency in `y[:counted_row_count]`, then by first occurrence.

    Solvers and splitters break ties by class index, so this order makes scores independent of the labels' names.
    Under a binary metric the positive class is last: `task.positive_label`, or else the rarer class. If the two
    frequencies differ by at most `tie_row_count`, it is the greater label, as in scikit-learn.
    """
    classes, first_indices, class_indices = np.unique(y, return_index=True, return_inverse=True)
    frequencies = np.bincount(class_indices[:counted_row_count], minlength=len(classes))
    positive_index = None
    if task.positive_label is not None:
        positive_index = find_class_index(task.positive_label, classes, "task.positive_label")
        if task.metric in BINARY_METRICS and len(classes) > 2:
            raise InputError(
                f"task.positive_label={task.positive_label!r} requires 2 classes, but the data have {len(classes)}. "
                "List two in data.classes, or remove the key and use a multiclass task.metric such as f1_macro."
            )
    if task.metric not in BINARY_METRICS or len(classes) != 2:
        return np.asarray(classes[np.lexsort((first_indices, -frequencies))])
    if positive_index is None:
        positive_index = int(frequencies[1] <= frequencies[0] + tie_row_count)
    return np.asarray(classes[[1 - positive_index, positive_index]])
