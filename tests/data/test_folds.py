import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from qhw.data.folds import k_folds

GROUPS = np.repeat([0, 1, 2, 3], [2, 6, 4, 6])
LABELS = np.array([1, 2, 1, 0, 1, 1, 0, 1, 2, 2, 2, 2, 0, 1, 0, 0, 2, 0])


def list_reference_test_sets(labels, groups, fold_count, seed):
    splitter = StratifiedGroupKFold(fold_count, shuffle=seed is not None, random_state=seed)
    return [test_indices.tolist() for _, test_indices in splitter.split(labels, labels, groups)]


@pytest.mark.parametrize("seed", [None, 0, 1])
def test_k_folds_holds_out_each_group_once_with_one_fold_per_group(seed):
    assert [] in list_reference_test_sets(LABELS, GROUPS, 4, seed)
    folds = k_folds(LABELS, 4, True, GROUPS, seed)
    assert sorted(np.unique(GROUPS[test_indices]).tolist() for _, test_indices in folds) == [[0], [1], [2], [3]]
    for train_indices, test_indices in folds:
        assert sorted([*train_indices, *test_indices]) == list(range(len(LABELS)))


def test_k_folds_equals_scikit_learn_without_empty_folds():
    test_sets = [test_indices.tolist() for _, test_indices in k_folds(LABELS, 2, True, GROUPS, 0)]
    assert test_sets == list_reference_test_sets(LABELS, GROUPS, 2, 0)


def test_k_folds_stratifies_fractional_class_labels():
    labels = np.repeat([0.5, 1.5], 3)
    assert [labels[test_indices].tolist() for _, test_indices in k_folds(labels, 3, True, None, 0)] == [[0.5, 1.5]] * 3
