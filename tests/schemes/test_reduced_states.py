"""Projected and local kernels on groups of qubits, and the defaults that make wide kernels usable."""

import numpy as np
import pytest
from qiskit.quantum_info import Statevector, partial_trace

import qhw
from qhw.analysis.class_order import sort_classes
from qhw.estimators import QuantumSVC
from qhw.spec.models import Task
from tests.support import normal, off_diagonal, small, textbook

MAP = qhw.ZZ(bandwidth=0.3, entanglement="circular")
KERNELS = [
    ({"kind": "projected", "subsystems": "couplers", "gamma": 0.4}, [[0, 1], [1, 2], [2, 3], [3, 4], [0, 4]]),
    ({"kind": "local"}, [[0, 1], [2, 3], [4]]),
    ({"kind": "local", "subsystems": [[4, 0, 2], [1]]}, [[0, 2, 4], [1]]),
]


def truth(x, kernel, groups):
    states = [Statevector(textbook.circuit(MAP, row)) for row in x]
    reduced = np.array(
        [np.concatenate([partial_trace(s, list({*range(5)} - {*g})).data.ravel() for g in groups]) for s in states]
    )
    if kernel["kind"] == "projected":
        return np.exp(-kernel["gamma"] * (np.abs(reduced[:, None] - reduced) ** 2).sum(axis=2))
    overlaps = (reduced.conj() @ reduced.T).real
    return overlaps / np.sqrt(np.outer(overlaps.diagonal(), overlaps.diagonal()))


@pytest.mark.parametrize("engine", ["batched", "cones"])
@pytest.mark.parametrize(("kernel", "groups"), KERNELS, ids=["couplers", "blocks", "listed"])
def test_ideal_and_misread_kernels_equal_those_of_partial_traces(kernel, groups, engine):
    backend = {"noise": {"gates": 0, "relaxation": 0, "readout": 4}, "twirling": False, "pack": 1, "engine": engine}
    arrays = qhw.run(normal(5, 5, 0, feature_map=MAP, kernel=kernel, backend=backend, shots="exact")).kernels
    expected = truth(arrays["x_train"], kernel, groups)
    np.testing.assert_allclose(arrays["ideal_train"], expected, atol=1e-9)
    np.testing.assert_allclose(arrays["readout_train"], expected, atol=1e-4)
    assert np.abs(arrays["raw_train"] - expected).max() > 0.005


def test_the_local_fidelity_of_one_block_is_the_fidelity():
    x = np.random.default_rng(0).normal(size=(5, 4))
    np.testing.assert_allclose(
        qhw.ideal_kernel(MAP, x, kernel={"kind": "local", "subsystems": 4}), qhw.ideal_kernel(MAP, x)
    )


@pytest.mark.parametrize("kernel", [{"kind": "projected", "subsystems": "couplers"}, {"kind": "local"}], ids=str)
def test_wide_error_bars_and_forecasts_match_the_error(kernel):
    spec = normal(
        30, 24, 0, feature_map={"kind": "zz", "entanglement": "linear"}, kernel=kernel, shots=300, backend={"pack": 1}
    )
    results = qhw.run(spec).results
    rmse = results["kernels"]["rescaled"]["rmse"]
    assert 0.6 < results["errors"]["total"] / rmse < 1.6 and 0.5 < results["forecast"]["rmse"] / rmse < 2


@pytest.mark.parametrize("kind", ["fidelity", "projected"])
@pytest.mark.parametrize("feature_map", [{"kind": "zz", "entanglement": "linear"}, {"kind": "product"}], ids=str)
def test_defaults_learn_on_sixty_qubits(kind, feature_map):
    data = {"source": "hidden_manifold", "train": 60, "test": 40, "features": 60, "manifold": 2}
    run = qhw.run(small("exact", data=data, feature_map=feature_map, kernel={"kind": kind}, compare=[]))
    assert 0.25 < off_diagonal(run.kernels["final_train"]).mean() < 0.7
    assert run.results["kernels"]["final"]["test_score"] >= 0.85


def test_gamma_comes_from_the_training_rows_in_runs_predictions_and_estimators():
    run = qhw.run(
        small(
            "exact",
            data={"train": 30, "test": 20, "scale": "none", "features": 4},
            kernel={"kind": "projected"},
            task={"C": 1},
        )
    )
    arrays = run.kernels
    assert -np.log(off_diagonal(arrays["final_train"])).mean() == pytest.approx(1, abs=0.01)
    # libsvm's solution depends on the order of the classes within its tolerance, so they are numbered as in the run.
    classes = sort_classes(Task(kind="svc"), arrays["y_train"], 30, 0).tolist()
    class_indices = [classes.index(label) for label in arrays["y_train"]]
    model = QuantumSVC(qhw.IQP(bandwidth=0.3), kernel={"kind": "projected"}).fit(arrays["x_train"], class_indices)
    decision_values = model.decision_function(arrays["x_test"])[:, np.argsort(classes)]
    np.testing.assert_allclose(decision_values, arrays["decision_test"], atol=1e-9)
    assert [qhw.predict(run, row)[0] for row in arrays["x_test"][:5]] == arrays["predicted_test"][:5].tolist()


def test_a_list_of_gammas_is_cross_validated():
    kernel = {"kind": "projected", "gamma": [1e5, 1.0]}
    assert qhw.run(small("exact", data={"train": 45}, kernel=kernel)).results["kernel"]["gamma"] == 1


def test_a_run_of_an_earlier_release_keeps_its_gamma_and_bandwidth(monkeypatch):
    spec = small(feature_map={"kind": "zz"}, kernel={"kind": "projected"})
    with monkeypatch.context() as earlier:
        earlier.setattr("qhw.experiment.records.versions", lambda: {"qhw": "0.2.0"})
        before = qhw.run(spec, overrides={"kernel.gamma": 1.0, "feature_map.bandwidth": 0.2})
        kernel = before.kernels["final_train"]
    again = qhw.run(spec)
    assert again.path == before.path and (again.kernels["final_train"] == kernel).all()
    assert qhw.run(spec, "new").results["feature_map"]["bandwidth"] < 0.1
