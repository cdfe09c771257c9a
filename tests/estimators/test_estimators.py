from pathlib import Path

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from sklearn.datasets import load_iris
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

import qhw
from qhw.estimators import QuantumKernel, QuantumKernelRidge, QuantumSVC, QuantumSVR
from tests.support import textbook

IRIS = load_iris()
X, Y = StandardScaler().fit_transform(IRIS.data[::5, 2:]), IRIS.target[::5]
NOISY = {"kind": "aer", "device": "fez", "pack": 2}


def entries_measured(folder):
    return sum(int((np.load(file)["kind"] == 0).sum()) for file in Path(folder).rglob("counts/*.npz"))


def within_the_solvers_tolerance(estimator):
    """scikit-learn's own SVMs fail this check too, since libsvm stops at 1e-3."""
    is_svm = isinstance(estimator, QuantumSVC | QuantumSVR)
    return {"check_sample_weight_equivalence_on_dense_data": "libsvm's tolerance"} if is_svm else {}


@parametrize_with_checks(
    [QuantumKernel(), QuantumSVC(), QuantumSVR(), QuantumKernelRidge()],
    expected_failed_checks=within_the_solvers_tolerance,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (QuantumSVC(C=3), SVC(kernel="precomputed", C=3)),
        (QuantumSVR(epsilon=0.2), SVR(kernel="precomputed", epsilon=0.2)),
        (QuantumKernelRidge(alpha=0.3), KernelRidge(kernel="precomputed", alpha=0.3)),
    ],
)
def test_they_equal_scikit_learn_on_qiskits_kernel(ours, theirs):
    kernel = textbook.kernel(textbook.circuit(qhw.IQP(), row) for row in X)[:, ::2]
    expected = theirs.fit(kernel[::2], Y[::2]).predict(kernel)
    np.testing.assert_allclose(ours.fit(X[::2], Y[::2]).predict(X), expected, atol=1e-6)


def test_in_a_pipeline_and_a_grid_search():
    search = GridSearchCV(make_pipeline(StandardScaler(), QuantumSVC()), {"quantumsvc__bandwidth": [5, 0.3]}, cv=3)
    assert search.fit(IRIS.data, IRIS.target_names[IRIS.target]).best_params_ == {"quantumsvc__bandwidth": 0.3}
    assert make_pipeline(QuantumKernel(), SVC(kernel="precomputed", C=10)).fit(X, Y).score(X, Y) > 0.9


def test_no_entry_is_measured_twice_across_folds_and_values_of_c():
    search = GridSearchCV(QuantumSVC(backend=NOISY, folder="memory"), {"C": [0.1, 1, 10, 100]}, cv=5).fit(X, Y)
    distinct = len(np.unique(X, axis=0))
    assert search.best_score_ > 0.85 and entries_measured("memory") == distinct * (distinct - 1) // 2


def test_evaluate_stands_in_for_qiskit_machine_learning():
    circuit = zz_feature_map(2)
    expected = textbook.kernel(map(circuit.assign_parameters, X[:8]))
    np.testing.assert_allclose(
        QuantumKernel(feature_map=circuit).evaluate(x_vec=X[0], y_vec=X[:8]), expected[:1], atol=1e-10
    )
    noisy = QuantumKernel(circuit, backend=NOISY)
    assert (
        np.abs(noisy.evaluate(X[:8]) - expected).max() < 0.05 and np.linalg.eigvalsh(noisy.evaluate(X[:8]))[0] > -1e-9
    )
    assert (
        noisy.evaluate(X[:4], X[4:8]) == noisy.evaluate(X[4:8], X[:4]).T
    ).all()  # a square test block is not repaired


def test_nothing_is_paid_without_an_explicit_budget(service):
    backend = {"kind": "ibm", "device": "small", "pack": 2, "twirling": False, "decoupling": False}
    with pytest.raises(qhw.InputError, match="explicit max_qpu_seconds"):
        QuantumSVC(backend=backend).fit(X[::4], Y[::4])
    assert not service.requests
    model = QuantumSVC(backend=backend, shots=200, max_qpu_seconds=5)
    assert model.fit(X[::4], Y[::4]).predict(X[::4]).shape == (8,) and len(service.jobs) == 1
    with pytest.raises(qhw.InputError, match="max_qpu_seconds"):  # the cap covers other parameters too
        model.set_params(shots=201).fit(X[::4], Y[::4])
    assert len(service.jobs) == 1


def test_a_cancelled_job_is_sent_again_only_when_asked(service):
    backend = {"kind": "ibm", "device": "small", "pack": 2, "twirling": False, "decoupling": False}
    kernel = QuantumKernel(backend=backend, shots=100, max_qpu_seconds=30)
    service.faults["submit"].append("Cancelled")
    for _ in range(2):
        with pytest.raises(qhw.QhwError, match="cancelled"):
            kernel.evaluate(X[:3])
    assert [job["state"] for job in qhw.status("runs/estimators")["jobs"]] == ["cancelled"]
    assert kernel.set_params(resend_cancelled=True).evaluate(X[:3]).shape == (3, 3) and len(service.jobs) == 2


def test_lost_survival_comes_as_a_warning():
    with pytest.warns(UserWarning, match="lost in its own noise"):
        QuantumKernel(backend={**NOISY, "noise": {"gates": 1000}}, shots=100).evaluate(X[:4])


def test_a_grid_may_name_the_maps_own_keys():
    search = GridSearchCV(QuantumSVC(qhw.IQP(reps=np.int64(1))), {"feature_map__bandwidth": [9, 0.3]}, cv=3).fit(X, Y)
    assert search.best_estimator_.feature_map == qhw.IQP(reps=1, bandwidth=0.3)


def test_a_projected_kernel_measures_each_row_once_in_each_basis():
    options = {"feature_map": qhw.IQP(bandwidth=0.4), "kernel": {"kind": "projected"}}
    search = GridSearchCV(QuantumSVC(backend=NOISY, folder="memory", **options), {"C": [1, 10]}, cv=3).fit(X, Y)
    measured, ideal = QuantumKernel(backend=NOISY, folder="memory", **options), QuantumKernel(**options)
    np.testing.assert_allclose(measured.evaluate(X[:9], X), ideal.evaluate(X[:9], X), atol=0.06)
    assert search.best_score_ > 0.85 and entries_measured("memory") == 3 * len(np.unique(X, axis=0))


def test_transform_gives_new_rows_the_training_kernels_repair():
    x = np.random.default_rng(0).normal(size=(100, 3))
    y, model = np.sin(x[:, 0]) + 0.5 * x[:, 1], QuantumKernel(backend=NOISY, shots=1000)
    pipeline = make_pipeline(model, KernelRidge(kernel="precomputed", alpha=0.01)).fit(x[:70], y[:70])
    ideal = qhw.ideal_kernel(qhw.IQP(), x[70:], x[:70])
    whole = QuantumKernelRidge(backend=NOISY, shots=1000, alpha=0.01).fit(x[:70], y[:70])
    assert pipeline.score(x[70:], y[70:]) > whole.score(x[70:], y[70:]) - 0.1 > 0.7
    assert np.std(model.transform(x[70:]) - ideal) < 0.7 * np.std(model.evaluate(x[70:], x[:70]) - ideal)


@pytest.mark.parametrize("state", [None, np.random.RandomState(3)])
def test_every_kind_of_random_state(state):
    assert QuantumSVC(backend=NOISY, random_state=state, C=10).fit(X, Y).score(X, Y) > 0.85


@pytest.mark.parametrize(
    "given",
    [
        {"bandwidth": "wide"},
        {"bandwidth": [1, 2]},
        {"C": None},
        {"backend": 3},
        {"kernel": "rbf"},
        {"random_state": "a"},
    ],
)
def test_a_bad_parameter_is_named(given):
    with pytest.raises(qhw.InputError, match=next(iter(given))):
        QuantumSVC(**{"backend": NOISY, **given}).fit(X, Y)
