"""The tuning sample and the inner folds."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

import qhw
from qhw.analysis.sampling import sample_tuning_rows
from qhw.analysis.tasks import Learner, Splitting
from qhw.spec.loading import load_spec
from qhw.spec.models import Task
from qhw.study.study import Study

SORTED_LABELS = np.repeat(["a", "b", "c"], [1500, 494, 6])


def test_sample_tuning_rows_keeps_class_shares_when_rows_are_sorted():
    counts = np.unique(SORTED_LABELS[sample_tuning_rows(SORTED_LABELS, 2000, 0, 200)], return_counts=True)[1]
    assert counts.tolist() == pytest.approx([147, 48, 5], abs=1)


def test_sample_tuning_rows_covers_every_decile_of_a_numeric_target():
    y = np.arange(2000) + 0.5
    assert np.bincount(sample_tuning_rows(y, 2000, 0, 200) // 200).tolist() == [20] * 10


def test_sample_tuning_rows_is_spread_over_the_file_without_labels():
    assert np.bincount(sample_tuning_rows(None, 2000, 0, 400) // 1000) == pytest.approx([200, 200], abs=30)


def test_sample_tuning_rows_ignores_class_names():
    renamed = np.repeat(["z", "y", "x"], [1500, 494, 6])
    np.testing.assert_array_equal(*(sample_tuning_rows(y, 2000, 0, 200) for y in (SORTED_LABELS, renamed)))


def test_sample_tuning_rows_nests_a_smaller_sample_in_a_larger_one():
    smaller, larger = (set(sample_tuning_rows(SORTED_LABELS, 2000, 0, size)) for size in (50, 200))
    assert smaller < larger


def test_select_rows_keeps_groups_within_one_fold():
    groups = np.arange(300) // 5
    learner = Learner(Task(kind="svc"), groups % 2, 300, 0, splitting=Splitting(groups))
    rows = learner.sample_rows(100)
    for fitted, held_out in learner.select_rows(rows).folds:
        assert not set(groups[rows[fitted]]) & set(groups[rows[held_out]])


@pytest.mark.parametrize("task", [Task(kind="svr"), Task(kind="svr", C=[1, 10]), Task(kind="ridge")], ids=repr)
def test_learner_folds_are_contiguous_without_shuffle(task):
    learner = Learner(task, np.random.default_rng(0).normal(size=50), 50, 0, splitting=Splitting(shuffled=False))
    assert [held_out.tolist() for _, held_out in learner.folds] == np.arange(50).reshape(5, 10).tolist()


def test_cross_validate_equals_the_mean_of_contiguous_fold_scores_without_shuffle():
    series = np.random.default_rng(0).normal(size=(60, 4)).cumsum(axis=0)
    kernel, y = rbf_kernel(series[:, :3], gamma=0.05), series[:, 3]
    learner = Learner(Task(kind="ridge", ridge=0.1, intercept=False), y, 60, 0, splitting=Splitting(shuffled=False))
    expected = cross_val_score(KernelRidge(0.1, kernel="precomputed"), kernel, y).mean()
    assert learner.cross_validate(kernel).score == pytest.approx(expected)


@pytest.fixture(scope="module")
def sorted_file_results(tmp_path_factory):
    """The results for 1100 training rows of which the first 1000 have one class."""
    directory, x = tmp_path_factory.mktemp("sorted"), np.random.default_rng(0).uniform(-2, 2, (1300, 1))
    distances = np.abs(np.abs(x[:, 0]) - 1)
    x[:1100] = x[np.argsort(-distances[:1100])]
    y = np.abs(np.abs(x[:, 0]) - 1) < np.sort(distances[:1100])[100]
    np.savez(directory / "rows.npz", x=x, y=y)
    data = {"source": str(directory / "rows.npz"), "train": 1100, "test": 200, "shuffle": False}
    spec = {"data": data, "feature_map": {"kind": "product", "bandwidth": 0.5}, "compare": ["linear"]}
    return qhw.run(spec | {"task": {"C": 10}}, directory / "run").results


@pytest.mark.parametrize(("section", "name"), [("kernels", "final"), ("baselines", "linear")])
def test_run_cross_validates_when_training_rows_are_sorted_by_class(sorted_file_results, section, name):
    assert sorted_file_results[section][name]["cv_score"] is not None


def test_study_chooses_the_bandwidth_when_training_rows_are_sorted_by_class():
    x = np.r_[np.random.default_rng(0).uniform(-1, 1, 1000), np.linspace(1.2, 2, 50), np.linspace(-2, -1.2, 50)]
    data = {"source": (x[:, None], np.abs(x) > 1), "train": 1100, "test": 0, "shuffle": False, "scale": "none"}
    spec = {"data": data, "feature_map": {"kind": "product", "bandwidth": [1e-4, 0.2]}, "task": {"C": 1}}
    assert Study.of(load_spec(spec)).embedding.bandwidth == 0.2


def test_study_identity_keys_class_weights_by_sorted_label():
    data = {"source": (np.arange(20.0)[:, None], np.repeat(["a", "b"], [6, 14])), "test": 0}
    spec = {"data": data, "feature_map": {"kind": "product", "bandwidth": [0.1, 0.2]}}
    identity = Study.of(load_spec(spec, {"task.class_weight": {"a": 2}})).identity
    assert identity["task"]["class_weight"] == {"0": 2}
