"""The four answers, on problems whose right answer is planted."""

import itertools

import numpy as np
import pytest
from qiskit.circuit.library import z_feature_map, zz_feature_map
from scipy.stats import binomtest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import qhw
from qhw.analysis import paired
from qhw.circuits.maps import encode
from qhw.spec.maps import as_feature_map
from tests.support import textbook

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))


def results(x, y, feature_map, train, **more):
    np.savez("rows.npz", x=x, y=y)
    data = {"source": "rows.npz", "train": train, "test": len(x) - train, "scale": "none", "shuffle": False}
    return qhw.run({"data": data, "feature_map": feature_map, **more}).results


def quantum_signal(x):
    return qhw.ideal_kernel(qhw.IQP(bandwidth=0.8), x)[:, :6] @ np.array([1, -1] * 3)


def test_the_paired_tests_are_exact():
    assert paired.p_value(np.r_[np.ones(9), -np.ones(2), np.zeros(30)], True) == pytest.approx(
        binomtest(9, 11, alternative="greater").pvalue
    )
    gains = np.array([3.0, 3, 3, -3, 0.6, 0.6, -0.6, 0.6, 0.6])
    flips = np.array(list(itertools.product((1, -1), repeat=9))) @ np.abs(gains)
    assert paired.p_value(gains, True) == pytest.approx((flips >= gains.sum() - 1e-9).mean(), abs=0.01)
    assert paired.p_value(np.zeros(5), True) == 1


@pytest.mark.parametrize(("rows", "wins", "losses"), [(30, 0.08, 0.0), (100, 0.1, 0.05), (400, 0.2, 0.2)])
def test_the_bound_on_the_lead_holds_the_true_lead(rows, wins, losses):
    draws = np.random.default_rng(1).choice([1, -1, 0], (1000, rows), p=[wins, losses, 1 - wins - losses])
    bounds = [paired.most_lead_in_accuracy(draw, np.zeros(rows), 0.05) for draw in draws]
    assert np.mean(np.array(bounds) >= wins - losses) > 0.9 and np.mean(bounds) < wins - losses + 2.5 / rows**0.5


def test_each_of_the_four_answers():
    easy, signal = (X[:, 0] > 0).astype(int), quantum_signal(X)
    engineered = (signal > np.median(signal)).astype(int)
    for y, bandwidth, rows, answer in (
        (engineered, 0.8, 400, "quantum ahead"),
        (engineered, 0.8, 108, "unresolved"),
        (engineered, 0.8, 100, "unresolved"),  # a g below sqrt(N) is no evidence
        (easy, 3.0, 400, "classical ahead"),
        (easy, 0.1, 400, "classically matched"),
    ):
        assert results(X[:rows], y[:rows], qhw.IQP(bandwidth=bandwidth), 100)["verdict"]["answer"] == answer


@pytest.mark.parametrize("seed", range(9))
def test_a_classical_map_is_never_ahead(seed):
    rows, spec = textbook.hard_problem(seed)
    found = results(rows["x"], rows["y"], spec["feature_map"], spec["data"]["train"], compare=["polynomial"])
    assert found["verdict"]["answer"] in ("classically matched", "classical ahead")


def test_which_maps_are_classical():
    classical = [
        qhw.Gaussian(),
        qhw.Product(),
        qhw.ClassicalIQP(),
        qhw.IQP(reps=1),
        z_feature_map(4),
        zz_feature_map(4, 1),
    ]
    quantum = [qhw.IQP(), qhw.ZZ(), qhw.Heisenberg(), qhw.Covariant(), qhw.QAOA()]
    assert [encode(as_feature_map(one), 4).is_classical(True) for one in classical + quantum] == [True] * 6 + [
        False
    ] * 5


@pytest.mark.parametrize("bandwidth", [0.004, 2.8, 9.0])
def test_a_familys_own_member_is_found_off_the_grid(bandwidth):
    x = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    found = results(x, (np.sin(8 * bandwidth * x[:, 0]) > 0).astype(int), qhw.Product(bandwidth=bandwidth), 100)
    own = found["kernels"]["final"]
    assert own["geometry"]["product"]["g_min"] <= 1 and own["geometry"]["product"][
        "matched_bandwidth"
    ] == pytest.approx(bandwidth, rel=1e-3)
    assert found["baselines"]["product"]["cv_score"] >= own["cv_score"]


@pytest.mark.parametrize("outlier", [1, 1e5])
def test_baselines_are_as_good_as_a_careful_grid_search(outlier):
    x = np.random.default_rng(3).uniform(-1, 1, (400, 1))
    y = (np.sin(40 * x[:, 0]) > 0).astype(int)
    x[0] *= outlier
    search = GridSearchCV(SVC(), {"gamma": np.logspace(-1, 4, 6), "C": [1, 100]}, cv=3).fit(x[:200], y[:200])
    found = results(x, y, qhw.IQP(), 200, compare=["rbf"], task={"C": 1e-3})["baselines"]["rbf"]
    assert found["test_score"] > search.score(x[200:], y[200:]) - 0.04 > 0.85


def test_the_verdict_does_not_depend_on_units():
    y = quantum_signal(X[:120])
    first, *others = (
        results(X[:120], y * unit + offset, qhw.IQP(bandwidth=0.8), 60, compare=["rbf"])
        for unit, offset in ((1, 0), (1e-7, 0), (1e5, 1e7))
    )
    for other in others:
        assert other["verdict"]["answer"] == first["verdict"]["answer"] == "quantum ahead"
        assert other["baselines"]["rbf"]["test_score"] == pytest.approx(
            first["baselines"]["rbf"]["test_score"], abs=0.01
        )


def test_an_outlier_target_spoils_no_model():
    y = np.sin(X[:70, 0]) + 0.5 * X[:70, 1]
    y[0] = 1e6
    found = results(X[:70, :2], y, qhw.IQP(), 40, compare=["rbf"])
    assert found["baselines"]["rbf"]["test_score"] > 0.8 and "outliers" in str(found["warnings"])


@pytest.mark.parametrize(("y", "dummy"), [(X[:, 0] > 0.3, DummyClassifier()), (X[:, 0] + X[:, 1], DummyRegressor())])
def test_every_supervised_run_shows_the_constant_guess(y, dummy):
    found = results(X[:90], y[:90], qhw.IQP(), 60, compare=[])
    expected = dummy.fit(X[:60], y[:60]).score(X[60:90], y[60:90])
    assert (
        found["baselines"]["constant"]["test_score"] == pytest.approx(expected) and "constant guess" in found["answer"]
    )
    assert found["baselines"]["constant"]["cv_score"] < found["kernels"]["final"]["cv_score"]


@pytest.mark.parametrize("task", ["svc", "variational"])
def test_the_rare_class_is_learned_and_the_metric_named(task):
    y = (X[:, 0] + np.random.default_rng(1).normal(size=400) > 1.7).astype(int)
    found = results(X, y, qhw.IQP(), 150, compare=["rbf"], task={"kind": task})
    assert found["score"] == "balanced accuracy" and found["score"] in found["answer"]
    assert found["baselines"]["constant"]["test_score"] == pytest.approx(0.5)
    assert min(found["kernels"]["final"]["test_score"], found["baselines"]["rbf"]["test_score"]) > 0.7


def test_no_score_has_seen_its_own_labels():
    x, y = np.random.default_rng(1).normal(size=(100, 6)), np.arange(100) % 2
    np.savez("noise.npz", x=x, y=y)
    data = {"source": "noise.npz", "train": 40, "test": 0, "shuffle": False}
    trained = qhw.run({"data": data, "feature_map": qhw.IQP(), "training": {"parameters": "matrix"}}, "first").results
    plain = qhw.run({"data": data, "feature_map": qhw.IQP()}).results
    assert trained["kernels"]["final"]["cv_score"] is None
    assert trained["baselines"]["rbf"] == {**plain["baselines"]["rbf"], "inputs": "original"}
    transfer = {"data": data, "feature_map": {"kind": "pretrained", "source": "first"}}
    same, more = (qhw.run(transfer, overrides={"data.train": rows}).results["kernels"]["final"] for rows in (40, 100))
    assert same["cv_score"] is None and more["cv_score"] < 0.7
