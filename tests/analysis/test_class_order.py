"""The positive class, and the independence of scores from class names, column order and earlier calls."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score, f1_score, log_loss

import qhw
from qhw.analysis.class_order import find_class_index, sort_classes
from qhw.common.cache import clear_caches
from qhw.spec.models import Task

X, Y = make_classification(80, 4, n_informative=3, n_redundant=0, weights=[0.7], flip_y=0.15, random_state=1)
LABELS = np.where(Y == 1, "fraud", "legit")
MULTICLASS_Y = np.random.default_rng(0).permutation(np.arange(80) % 3)


def run_labels(labels, x=X, **keys):
    data = {"source": (x, labels), "train": 50, "test": 30}
    return qhw.run({"data": data, "feature_map": {"kind": "iqp", "bandwidth": 0.4}, "compare": [], **keys})


def get_scores(section):
    return {name: (entry["cv_score"], entry["test_score"]) for name, entry in section.items()}


@pytest.mark.parametrize(("positive_label", "expected"), [(None, "fraud"), ("legit", "legit")])
def test_run_scores_and_names_the_positive_class(positive_label, expected):
    result = run_labels(LABELS, task={"metric": "f1", "positive_label": positive_label})
    score = f1_score(result.kernels["y_test"], result.kernels["predicted_test"], pos_label=expected)
    assert result.results["kernels"]["final"]["test_score"] == pytest.approx(score)
    assert result.results["positive_label"] == expected
    assert f"f1 of class {expected}" in result.answer
    assert f"Scores are f1 of class {expected}" in result.report.read_text()
    assert result.charts["roc"].series[0].label.startswith(expected)


def test_run_stores_outputs_in_sorted_class_order_when_the_first_class_is_positive():
    result = run_labels(LABELS, task={"metric": "average_precision", "probabilities": True})
    arrays = result.kernels
    score = average_precision_score(arrays["y_test"] == "fraud", -arrays["decision_test"])
    assert result.results["kernels"]["final"]["test_score"] == pytest.approx(score)
    np.testing.assert_array_equal(arrays["probability_test"][:, 1] > 0.5, arrays["predicted_test"] == "legit")


def test_predict_returns_probabilities_in_sorted_class_order():
    labels = np.array(["c", "a", "b"])[np.digitize(X[:, 0], np.quantile(X[:, 0], [0.5, 0.8]))]
    data = {"source": (X, labels), "train": 50, "test": 30, "scale": "none"}
    result = run_labels(labels, data=data, task={"metric": "neg_log_loss", "class_weight": {"a": 2}})
    probabilities = qhw.predict(result, result.kernels["x_test"], probabilities=True)
    expected = -log_loss(result.kernels["y_test"], probabilities)
    assert result.results["kernels"]["final"]["test_score"] == pytest.approx(expected)


def test_folds_score_one_class_when_their_training_rows_differ_in_the_rarer_one():
    groups = np.repeat(np.arange(8), [22, 2, 2, 2, 8, 8, 8, 8])
    np.savetxt("rows.csv", np.c_[X[:60], groups, groups // 4], delimiter=",", header="a,b,c,d,g,y", comments="")
    data = {"source": "rows.csv", "label": "y", "groups": "g"}
    result = run_labels(None, data=data, task={"metric": "f1", "C": 1}, folds=2)
    assert {int(np.bincount(run.kernels["y_train"]).argmin()) for run in result.runs} == {0, 1}
    assert {run.results["positive_label"] for run in result.runs} == {0}
    assert "f1 of class 0" in result.answer


@pytest.mark.parametrize(("counts", "tie_row_count", "expected"), [((5, 5), 0, 1), ((4, 5), 0, 0), ((4, 5), 1, 1)])
def test_sort_classes_makes_the_greater_label_positive_only_in_a_tie(counts, tie_row_count, expected):
    assert sort_classes(Task(metric="f1"), np.repeat([0, 1], counts), 10, tie_row_count)[1] == expected


@pytest.mark.parametrize(
    ("label", "classes", "expected"),
    [
        ("+1", [-1, 1], 1),
        (1.0, [1, 2], 0),
        (7, ["007", "010"], 0),
        (True, ["FALSE", "TRUE"], 1),
        ("1.10", ["1.1", "1.10"], 1),
        ("aa", ["AA", "aa"], 1),
        ("Not  Spam", ["not spam", "spam"], 0),
    ],
)
def test_find_class_index_accepts_the_spelling_of_the_file(label, classes, expected):
    assert find_class_index(label, np.array(classes), "key") == expected


def test_find_class_index_rejects_a_number_that_matches_two_labels():
    with pytest.raises(qhw.InputError, match="Quote one"):
        find_class_index(1.10, np.array(["1.1", "1.10"]), "key")


@pytest.mark.parametrize(
    ("labels", "positive_label", "message"),
    [(LABELS, "frued", "Did you mean 'fraud'"), (MULTICLASS_Y, 1, "requires 2 classes")],
)
def test_run_rejects_an_invalid_positive_label(labels, positive_label, message):
    with pytest.raises(qhw.InputError, match=message):
        run_labels(labels, task={"metric": "average_precision", "positive_label": positive_label})


def test_run_reports_positive_label_as_ignored_under_a_symmetric_metric():
    assert "task.positive_label is ignored" in str(
        run_labels(LABELS, task={"positive_label": "fraud"}).results["warnings"]
    )


@pytest.mark.parametrize(
    ("y", "task", "baseline"),
    [(Y, {"metric": "f1"}, "linear"), (MULTICLASS_Y, {}, "rbf"), (MULTICLASS_Y, {"kind": "fidelity"}, "linear")],
    ids=["f1", "multiclass", "fidelity"],
)
def test_scores_are_equal_when_renaming_reverses_the_class_order(y, task, baseline):
    original, renamed = (run_labels(labels, task=task, compare=[baseline]).results for labels in (y, 9 - y))
    assert get_scores(renamed["kernels"]) == get_scores(original["kernels"])
    assert get_scores(renamed["baselines"]) == get_scores(original["baselines"])
    assert renamed["verdict"]["p_values"] == original["verdict"]["p_values"]


def test_baseline_scores_are_equal_when_columns_are_permuted():
    keys = {"compare": ["forest"]}
    original, permuted = (run_labels(Y, x, **keys).results for x in (X, X[:, [2, 0, 3, 1]]))
    assert get_scores(permuted["baselines"]) == get_scores(original["baselines"])


def test_baselines_are_equal_with_cold_and_warm_caches():
    keys = {"compare": ["rbf", "linear"], "task": {"C": [1, 10]}}
    clear_caches()
    expected = run_labels(Y, **keys).results["baselines"]
    clear_caches()
    run_labels(Y, compare=keys["compare"])
    assert run_labels(Y, **keys).results["baselines"] == expected
