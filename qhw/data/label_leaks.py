"""Columns that determine the label: each of their values occurs under one label only."""

import numpy as np
lazy from scipy.special import logsumexp

from qhw.common import Array
from qhw.data.labels import holds_classes, spelling_key
from qhw.data.tables import Table

MAX_P_VALUE = 1e-4


def _is_determined(values: Array, y: Array) -> bool:
    """Return whether equal `values` imply equal `y`, and labels drawn at random would do so too rarely to explain it.

    A value on n rows has a single label with probability sum_c p_c^n, for the label frequencies p_c.
    """
    _, first_rows, value_indices, value_counts = np.unique(
        values, return_index=True, return_inverse=True, return_counts=True
    )
    if not len(y) or (y != y[first_rows][value_indices]).any():
        return False
    log_frequencies = np.log(np.unique(y, return_counts=True)[1] / len(y))
    row_counts, multiplicities = np.unique(value_counts, return_counts=True)
    log_probability = multiplicities @ logsumexp(np.outer(row_counts, log_frequencies), axis=1)
    return bool(log_probability < np.log(MAX_P_VALUE))


def is_label_proxy(table: Table, column_index: int, numbers: Array | None, y: Array) -> bool:
    """Return whether a column of text or of a few whole numbers determines `y`. `numbers` is None for text.

    Missing cells count as one more value if they all have one label, and are otherwise ignored.
    """
    is_missing = table.gaps(column_index)
    if numbers is None:
        cells = table.columns[column_index]
        keys = {cell: spelling_key(cell) for cell in set(cells)}
        values = np.where(is_missing, "", [keys[cell] for cell in cells])
    elif holds_classes(y) and not (numbers[~is_missing] % 1).any() and holds_classes(numbers[~is_missing]):
        values = np.where(is_missing, np.inf, numbers)
    else:
        return False
    return _is_determined(values, y) or (bool(is_missing.any()) and _is_determined(values[~is_missing], y[~is_missing]))


def is_plausible_measurement(table: Table, column_index: int, numbers: Array | None, y: Array) -> bool:
    """Return whether a column that determines `y` could be a quantity that separates the classes, instead of codes.

    A quantity varies within each class, and each class is one interval of it. A column without a name also counts as
    one, since synthetic labels are often a function of one column of an array.
    """
    if numbers is None:
        return False
    name = table.names[column_index]
    if not name or name.isdigit():
        return True
    is_present = ~np.isnan(numbers)
    labels_by_value = y[is_present][np.unique(numbers[is_present], return_index=True)[1]]
    value_counts = np.unique(labels_by_value, return_counts=True)[1]
    interval_count = 1 + int((labels_by_value[1:] != labels_by_value[:-1]).sum())
    return interval_count == len(np.unique(y)) and bool((value_counts > 1).all())
