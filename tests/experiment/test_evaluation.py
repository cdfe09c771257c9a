"""Groups, metrics, outer folds and baselines that are no kernels, against scikit-learn and planted answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from scipy.stats import t as student
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_diabetes, make_classification
from sklearn.decomposition import PCA
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GridSearchCV, KFold, StratifiedGroupKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR

import qhw
from qhw.analysis.paired import lead_over_folds
from qhw.analysis.ranks import Ranking
from qhw.estimators import QuantumKernelRidge, QuantumSVC
from tests.support import small, textbook

X, Y = make_classification(90, 5, n_informative=3, weights=[0.6], flip_y=0.1, random_state=0)
IQP = {"kind": "iqp", "bandwidth": 0.4}


class ProductKernel(TransformerMixin, BaseEstimator):
    """The product map's kernel in closed form."""

    def __init__(self, bandwidth=0.1):
        self.bandwidth = bandwidth

    def fit(self, x, y=None):
        self.rows_ = x
        return self

    def transform(self, x):
        return (np.cos(4 * self.bandwidth * (x[:, None] - self.rows_)) ** 2).prod(axis=2)


def run(source, feature_map=IQP, data=None, out=None, **keys):
    return qhw.run({"data": {"source": source, **(data or {})}, "feature_map": feature_map, "compare": [], **keys}, out)


def by_fold(sweep):
    return sweep.results["kernels"]["final"]["by_fold"]


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "roc_auc", "f1", "matthews_corrcoef"])
def test_nested_scores_equal_those_of_cross_validate(metric):
    folds, weights = StratifiedKFold(5, shuffle=True, random_state=3), "balanced" if "balanced" in metric else None
    svm = GridSearchCV(SVC(kernel="precomputed", class_weight=weights), {"C": [0.1, 1, 30]}, cv=folds, scoring=metric)
    pipeline = make_pipeline(StandardScaler(), PCA(3), StandardScaler(), ProductKernel(), svm)
    keys = {"task": {"metric": metric, "C": [0.1, 1, 30]}, "folds": 5, "seed": 3}
    found = run((X, Y), {"kind": "product", "bandwidth": 0.1}, {"features": 3}, **keys)
    np.testing.assert_allclose(
        by_fold(found), cross_validate(pipeline, X, Y, cv=folds, scoring=metric)["test_score"], atol=1e-9
    )


def test_a_bandwidth_is_chosen_inside_each_fold_of_a_regression():
    (x, y), folds = load_diabetes(return_X_y=True), KFold(5, shuffle=True, random_state=0)
    x, y, metric = x[:80, :4], y[:80], "neg_mean_absolute_error"
    svm = make_pipeline(ProductKernel(), SVR(kernel="precomputed", C=100, epsilon=1))
    search = GridSearchCV(svm, {"productkernel__bandwidth": [0.02, 0.1, 0.5]}, cv=folds, scoring=metric)
    expected = cross_validate(make_pipeline(StandardScaler(), search), x, y, cv=folds, scoring=metric)["test_score"]
    task = {"kind": "svr", "metric": metric, "C": 100, "epsilon": 1}
    np.testing.assert_allclose(
        by_fold(run((x, y), {"kind": "product", "bandwidth": [0.02, 0.1, 0.5]}, task=task, folds=5)),
        expected,
        rtol=2e-3,
    )


def test_folds_that_share_their_inputs_are_measured_once_and_others_are_planned_each():
    spec = small(data={"train": 30, "test": None, "features": 4, "scale": "none"}, folds=3, compare=[], task={"C": 1})
    once = qhw.plan({**spec, "folds": None}, overrides={"data.test": 0}).cost["entries"]
    assert qhw.plan(spec).cost["entries"] == once == 435
    assert qhw.plan(spec, overrides={"data.scale": "standard"}).cost["entries"] == 3 * (190 + 200)
    runs = qhw.run(spec).runs
    assert [run._folder.is_copy for run in runs] == [False, True, True]
    for arrays in (run.kernels for run in runs):
        ideal = qhw.ideal_kernel(qhw.IQP(bandwidth=0.3), arrays["x_test"], arrays["x_train"])
        np.testing.assert_allclose(arrays["ideal_test"], ideal, atol=1e-9)
        np.testing.assert_allclose(arrays["final_test"], ideal, atol=0.1)
    assert len(np.concatenate([run.kernels["y_test"] for run in runs])) == 30


def subjects(count=40, rows=5):
    """Each subject has a place of its own and a random label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(size=(count, 5)).repeat(rows, axis=0) + 0.02 * rng.normal(size=(count * rows, 5)),
        columns=list("abcde"),
    )
    return frame.assign(
        who=np.repeat([f"s{at}" for at in range(count)], rows), y=rng.permutation(np.arange(count) % 2).repeat(rows)
    )


def test_labels_that_belong_to_subjects_are_at_chance_with_groups():
    frame, feature_map = subjects(), {"kind": "product", "bandwidth": 0.2}
    assert run(frame, feature_map, {"label": "y", "drop": "who"}).results["kernels"]["final"]["test_score"] > 0.95
    single = run(frame, feature_map, {"label": "y", "groups": "who"}, compare=["rbf"], out="single")
    assert not set(single.kernels["groups_train"]) & set(single.kernels["groups_test"])
    assert single.results["kernels"]["final"]["cv_score"] < 0.7 and single.results["verdict"]["p_value"] > 0.05
    assert (qhw.run("single/spec.yaml", "again").kernels["x_test"] == single.kernels["x_test"]).all()
    folded = run(frame, feature_map, {"label": "y", "groups": "who"}, folds=5, task={"C": 1})
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), ProductKernel(0.2), SVC(kernel="precomputed"))
    expected = cross_validate(pipeline, frame[list("abcde")], frame.y, groups=frame.who, cv=folds)["test_score"]
    assert by_fold(folded) == pytest.approx(expected) and abs(expected.mean() - 0.5) < 0.17


def test_repeating_each_row_within_its_group_adds_no_evidence():
    from qhw.analysis.tasks import Learner, Splitting
    from qhw.analysis.verdict import contest_on_test_rows
    from qhw.spec.models import Task

    groups = np.arange(12).repeat(20)
    truth, rival = groups[40:] % 2, (groups[40:] % 2) ^ (groups[40:] < 4)

    def p_value(splitting):
        return contest_on_test_rows(Learner(Task(kind="svc"), groups % 2, 40, 0, None, splitting), truth).p_ahead(rival)

    assert p_value(None) < 1e-6 and p_value(Splitting(groups)) > 0.05


def test_a_rare_class_is_learned_under_balanced_accuracy():
    rng = np.random.default_rng(0)
    y = (np.arange(600) < 30).astype(int)
    x = rng.normal(size=(600, 2)) + 1.4 * y[:, None]

    def recall(**task):
        arrays = run((x, y), {"kind": "iqp"}, {"train": 300, "test": 300}, task={"C": 1, **task}).kernels
        return arrays["predicted_test"][arrays["y_test"] == 1].mean()

    assert recall(metric="balanced_accuracy") > 0.7 > 0.3 > recall(metric="balanced_accuracy", class_weight="none")
    assert recall(metric="accuracy", class_weight={1: 19}) > 0.7


@pytest.mark.parametrize("keys", [{}, {"folds": 3}, {"task": {"metric": "roc_auc"}}], ids=str)
def test_a_forest_that_wins_clearly_is_classical_ahead(keys):
    x = np.random.default_rng(0).normal(size=(240, 5))
    found = run((x, np.abs(np.abs(x[:, 0]) - 0.7) < 0.38), compare=["forest", "linear"], **keys)
    assert found.results["verdict"]["answer"] == "classical ahead" and "forest" in found.results["verdict"]["reason"]
    assert "Confusion matrix" in found.report.read_text() and "ROC curve" in found.report.read_text()


def test_a_quantum_lead_over_folds_is_called_no_advantage_where_qhw_simulated_it():
    x = np.random.default_rng(0).uniform(-1, 1, (150, 2))
    found = run((x, (x**2).sum(axis=1) < 0.6), compare=["linear"], folds=5)
    assert found.results["verdict"]["answer"] == "quantum ahead" and "no quantum advantage" in found.answer


def test_the_test_over_folds_is_nadeau_and_bengios():
    leads = np.array([0.02, 0.05, -0.01, 0.04, 0.03])
    expected = student.sf(leads.mean() / np.sqrt((1 / 5 + 20 / 80) * leads.var(ddof=1)), 4)
    assert lead_over_folds(leads, 5, 0).p_ahead == pytest.approx(expected)


def test_ranks_have_demsars_critical_difference():
    ranking = Ranking.of(list("abcd"), np.tile([0.1, 0.4, 0.3, 0.2], (14, 1)))
    assert ranking.names == list("bcda") and ranking.critical_difference == pytest.approx(1.25, abs=0.005)
    assert ranking.cliques == [(0, 1), (1, 2), (2, 3)] and ranking.behind_the_best == ["d", "a"]
    assert Ranking.of(list("abc"), np.ones((5, 3))).behind_the_best == []


def test_selecting_columns_from_noise_flatters_no_score():
    x, y = np.random.default_rng(0).normal(size=(60, 400)), np.arange(60) % 2
    assert run((x, y), data={"select": 6}).results["kernels"]["final"]["cv_score"] is None
    assert np.mean(by_fold(run((x, y), data={"select": 6}, folds=5))) < 0.67


def test_probabilities_agree_between_the_run_predict_and_the_metric(cli):
    found = run(
        (X, Y),
        data={"scale": "none", "features": None},
        task={"metric": "neg_log_loss", "probabilities": True},
        compare=["boosting"],
    )
    arrays = found.kernels
    assert found.results["kernels"]["final"]["test_score"] == pytest.approx(
        -log_loss(arrays["y_test"], arrays["probability_test"])
    )
    np.testing.assert_allclose(
        qhw.predict(found, arrays["x_test"], probabilities=True), arrays["probability_test"], atol=1e-9
    )
    assert (arrays["probability_test"].argmax(axis=1) == arrays["predicted_test"]).all()
    np.save("new.npy", X[:2])
    assert cli("predict", found.path, "new.npy", "--probabilities")[1].startswith("0,1\n0.")


@pytest.mark.parametrize(
    ("task", "problem"),
    [
        ({"metric": "roc-auc"}, "roc_auc"),
        ({"metric": "f1"}, "f1_macro"),
        ({"metric": "r2"}, "scores a quantity"),
        ({"class_weight": {"setosaa": 2}}, "setosa"),
        ({"kind": "fidelity", "metric": "neg_log_loss"}, "needs probabilities"),
    ],
)
def test_a_metric_or_weight_that_cannot_work_is_refused_before_measuring(task, problem):
    with pytest.raises(qhw.InputError, match=problem):
        qhw.plan(small(task=task))


def test_estimators_weigh_classes_and_rows_as_scikit_learn_does():
    from sklearn.kernel_ridge import KernelRidge

    weights, feature_map = np.random.default_rng(0).integers(3, size=90), qhw.Product(bandwidth=0.1)
    kept = weights > 0
    kernel = ProductKernel().fit(X[kept]).transform(X)
    theirs = SVC(kernel="precomputed", class_weight={1: 3}).fit(kernel[kept], Y[kept], weights[kept])
    ours = QuantumSVC(feature_map, class_weight={1: 3}).fit(X, Y, weights)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(kernel), atol=1e-6)
    assert get_scorer("neg_log_loss")(ours, X, Y) > -0.65
    ridge = KernelRidge(0.1, kernel="precomputed").fit(kernel[kept], Y[kept], weights[kept])
    np.testing.assert_allclose(
        QuantumKernelRidge(feature_map).fit(X, Y, weights).predict(X), ridge.predict(kernel), atol=1e-8
    )


def test_the_settings_of_bowles_et_al_give_the_iqp_embeddings_predictions():
    def embedding(row, layers):
        """PennyLane's IQPEmbedding, from its documentation."""
        circuit = QuantumCircuit(3)
        for _ in range(layers):
            for j in range(3):
                circuit.h(j)
                circuit.rz(row[j], j)
            for j, k in ((0, 1), (0, 2), (1, 2)):
                circuit.rzz(row[j] * row[k], j, k)
        return circuit

    for name, rows in (("train", slice(60)), ("test", slice(60, None))):
        np.savetxt(f"{name}.csv", np.column_stack([X[rows, :3], 2 * Y[rows] - 1]), delimiter=",")
    data = {"test_source": "test.csv", "label": -1, "range": [-np.pi / 2, np.pi / 2], "shuffle": False}
    found = run(
        "train.csv", {"kind": "iqp", "bandwidth": 0.5, "alpha": 1, "reps": [5, 1]}, data, task={"C": [0.1, 1, 10]}
    )
    x, searches = MinMaxScaler((-np.pi / 2, np.pi / 2)).fit(X[:60, :3]).transform(X[:, :3]), {}
    for layers in (5, 1):
        kernel = textbook.kernel([embedding(row, layers) for row in x])[:, :60]
        searches[layers] = (
            GridSearchCV(SVC(kernel="precomputed"), {"C": [0.1, 1, 10]}).fit(kernel[:60], 2 * Y[:60] - 1),
            kernel,
        )
    search, kernel = searches[best := max(searches, key=lambda layers: searches[layers][0].best_score_)]
    assert found.results["layers"] == best and (found.kernels["predicted_test"] == search.predict(kernel[60:])).all()


def test_all_folds_have_one_metric_at_the_edge_of_skewed_classes():
    found = run(subjects(30, 4).assign(y=np.arange(120) // 4 % 3 == 0), data={"label": "y", "groups": "who"}, folds=4)
    assert {own.results["score"] for own in found.runs} == {"accuracy"}


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize(("metric", "classes"), [("roc_auc", 2), (None, 2), ("roc_auc_ovr", 3)])
def test_a_fold_that_cannot_be_scored_is_refused_before_any_is_measured(metric, classes, scale):
    y = np.where(np.arange(90) < 3, classes - 1, np.arange(90) % (classes - 1))
    with pytest.raises(qhw.InputError, match=f"of a fold have no label '{classes - 1}'"):
        run((X, y), data={"scale": scale}, task={"metric": metric}, folds=5, out="run")
    assert not list(Path().glob("run/*/results.json"))


def test_intervals_stay_within_the_scores_range():
    found = run((X[:20], np.arange(20) % 2), task={"metric": "roc_auc"}, folds=2).results["kernels"]["final"]
    assert found["interval"] == [0, 1]


def test_a_map_that_was_chosen_by_another_metric_is_called_so():
    first = run((X, Y), {"kind": "zz", "reps": [1, 2]}, task={"metric": "roc_auc"})
    assert "chosen by" not in str(first.results["warnings"])
    again = qhw.analyze(first.path, overrides={"task.metric": "f1"})
    assert "chosen by roc_auc" in str(again.results["warnings"])
    assert "judged by roc" in (qhw.paper(again) / "methods.tex").read_text()


def test_a_baseline_is_ranked_with_a_score_that_it_reached():
    grid = {"data.source": ["wine", "breast_cancer"], "feature_map.kind": ["iqp", "amplitude"]}
    sweep = run("wine", {"kind": "iqp"}, {"train": 60, "features": 2}, compare=["linear"], sweep=grid)
    scores = [own.results["baselines"]["linear"] for own in sweep.runs]
    best = [max(pair, key=lambda own: own["cv_score"])["test_score"] for pair in (scores[:2], scores[2:])]
    ranks = sweep.results["ranks"]
    assert scores[0]["test_score"] != scores[1]["test_score"]
    assert ranks["mean_scores"][ranks["names"].index("tuned linear")] == pytest.approx(np.mean(best))
    assert "z-scores in 2 of 4 runs" in (qhw.paper(sweep) / "methods.tex").read_text()
