"""Cross-validation by scikit-learn's splitters, for outer and inner folds alike."""

import numpy as np
lazy from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.common.threads import quietly
from qhw.data.labels import holds_classes
from qhw.spec.models import Experiment

INNER_FOLDS = 5


def most_folds(y: Array, classes: bool, groups: Array | None) -> int:
    most = int(np.unique(y, return_counts=True)[1].max()) if classes else len(y) // 2
    return most if groups is None else min(most, len(np.unique(groups)))


def _fill_empty_folds(folds: list[tuple[Array, Array]], groups: Array) -> list[tuple[Array, Array]]:
    """Give each fold without test rows the smallest group of the largest test set that has several groups.

    StratifiedGroupKFold balances the class proportions only, which can leave a fold empty.
    """
    test_sets = [test_indices for _, test_indices in folds]
    for empty_index in [index for index, test_indices in enumerate(test_sets) if not len(test_indices)]:
        divisible_sizes = [len(indices) if len(np.unique(groups[indices])) > 1 else 0 for indices in test_sets]
        largest_index = int(np.argmax(divisible_sizes))
        indices = test_sets[largest_index]
        group_values, group_sizes = np.unique(groups[indices], return_counts=True)
        is_moved = groups[indices] == group_values[group_sizes.argmin()]
        test_sets[empty_index], test_sets[largest_index] = indices[is_moved], indices[~is_moved]
    return [(np.setdiff1d(np.arange(len(groups)), test_indices), test_indices) for test_indices in test_sets]


def k_folds(y: Array, count: int, classes: bool, groups: Array | None, seed: int | None) -> list[tuple[Array, Array]]:
    """Return each fold's rows to fit and to hold out, neither of them empty. Without a seed, rows are not shuffled."""
    plain, grouped = (StratifiedKFold, StratifiedGroupKFold) if classes else (KFold, GroupKFold)
    splitter = (plain if groups is None else grouped)(count, shuffle=seed is not None, random_state=seed)
    class_indices = np.unique(y, return_inverse=True)[1]  # the splitters reject classes such as 0.5 and 1.5
    with quietly():  # a class with fewer rows than folds gets qhw's own note
        folds = list(splitter.split(y, class_indices, groups))
    return folds if groups is None else _fill_empty_folds(folds, groups)


def inner_folds(y: Array, classes: bool, groups: Array | None, seed: int | None) -> list[tuple[Array, Array]]:
    """Return the folds by which to tune: INNER_FOLDS, or as many as the rows allow, which may be none."""
    count = min(INNER_FOLDS, most_folds(y, classes, groups))
    return k_folds(y, count, classes, groups, seed) if count > 1 else []


def is_classification(kind: str | None, y: Array) -> bool:
    return kind not in ("svr", "ridge") and (kind in ("svc", "fidelity") or holds_classes(y))


def outer_fold(spec: Experiment, y: Array | None, groups: Array | None) -> tuple[Array, Array]:
    """Return the training and test rows of the spec's `fold`."""
    assert spec.folds and spec.fold
    if y is None or spec.task.kind in ("none", "cluster", "pca"):
        raise InputError("`folds` needs labels, and a task that predicts them. Set data.label, or remove `folds`.")
    classes = is_classification(spec.task.kind, y)
    if spec.folds > (most := most_folds(y, classes, groups)):
        raise InputError(
            f"`folds` is {spec.folds}, but these rows{' and groups' * (groups is not None)} allow {most} at most."
        )
    return k_folds(y, spec.folds, classes, groups, spec.seed if spec.data.shuffle else None)[spec.fold - 1]
