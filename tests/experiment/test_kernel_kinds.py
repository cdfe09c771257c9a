import numpy as np
import pytest
from qiskit.quantum_info import Statevector, partial_trace

import qhw
from qhw.simulation import exact
from tests.support import normal, off_diagonal, small, textbook

QUIET = {"gates": 0, "relaxation": 0, "readout": 0}


@pytest.mark.parametrize("circuit", ["swap", "ancilla", "bell"])
@pytest.mark.parametrize("feature_map", [qhw.IQP(bandwidth=0.5), qhw.Heisenberg(reps=2)], ids=lambda m: m.kind)
def test_overlap_circuits_measure_the_fidelity_and_are_mitigated(circuit, feature_map):
    spec = small(
        data={"train": 6, "test": 2, "features": 2}, feature_map=feature_map, kernel={"circuit": circuit}, shots="exact"
    )
    clean = qhw.run(spec, overrides={"backend.noise": QUIET}).kernels
    np.testing.assert_allclose(clean["raw_test"], clean["ideal_test"], atol=1e-5)
    misread = qhw.run(spec, overrides={"backend.noise": {**QUIET, "readout": 3}, "backend.twirling": False}).results[
        "kernels"
    ]
    assert misread["readout"]["rmse"] < 1e-5 < 0.005 < misread["raw"]["rmse"]
    noisy = qhw.run(spec).results["kernels"]
    assert noisy["rescaled"]["rmse"] < 0.3 * noisy["raw"]["rmse"]


def test_the_variance_of_a_parity_is_one_minus_its_square():
    arrays = qhw.run(
        normal(20, 2, 0.6, kernel={"circuit": "bell"}, backend={"noise": QUIET, "pack": 1}, shots=10_000)
    ).kernels
    expected = np.sqrt((1 - off_diagonal(arrays["ideal_train"]) ** 2) / 10_000)
    np.testing.assert_allclose(off_diagonal(arrays["stderr_train"]), expected, atol=6e-4)


@pytest.mark.parametrize("method", ["statevector", "mps"])
@pytest.mark.parametrize(
    "feature_map",
    [qhw.IQP(bandwidth=0.5), qhw.Heisenberg(bond="authors", bandwidth=0.2), qhw.Covariant(theta=1)],
    ids=lambda m: m.kind,
)
def test_the_projected_kernel_against_partial_traces(feature_map, method, monkeypatch):
    monkeypatch.setattr(exact, "choose_method", lambda encoding, kernel=None: method)
    x = np.random.default_rng(0).normal(size=(4, 4))
    states = [Statevector(textbook.circuit(feature_map, row)) for row in x]
    qubits = range(states[0].num_qubits)
    reduced = np.array([[partial_trace(state, [o for o in qubits if o != q]).data for q in qubits] for state in states])
    expected = np.exp(-0.7 * (np.abs(reduced[:, None] - reduced) ** 2).sum(axis=(2, 3, 4)))
    np.testing.assert_allclose(
        qhw.ideal_kernel(feature_map, x, kernel={"kind": "projected", "gamma": 0.7}), expected, atol=1e-10
    )


def test_the_projected_kernel_takes_three_circuits_a_point_and_predicts():
    spec = small(data={"train": 30}, kernel={"kind": "projected"})
    clean = qhw.run(spec, overrides={"backend.noise": QUIET, "shots": "exact"}).kernels
    np.testing.assert_allclose(clean["raw_train"], clean["ideal_train"], atol=1e-5)
    result = qhw.run(spec, "run")
    kernels, forecast = result.results["kernels"], result.results["forecast"]
    assert qhw.plan(spec).cost["entries"] == 3 * 36 and kernels["final"]["rmse"] < 0.5 * kernels["raw"]["rmse"]
    assert (
        0.5 < forecast["rmse"] / kernels["final"]["rmse"] < 2
        and 0.5 < result.results["errors"]["sampling"] / kernels["final"]["rmse"] < 1.5
    )
    assert qhw.predict("run", [[5, 3.5, 1.4, 0.2], [7.7, 3, 6.5, 2.3]]).tolist() == ["setosa", "virginica"]


@pytest.mark.parametrize(
    "more",
    [
        {"kernel": {"kind": "projected"}},
        {"kernel": {"circuit": "bell"}},
        {"kernel": {"circuit": "ancilla"}},
        {"feature_map": {"kind": "heisenberg", "reps": 2}},
    ],
    ids=str,
)
def test_on_ibm(service, more):
    backend = {"device": "small", "pack": 1, "twirling": False, "decoupling": False}
    spec = small("ibm", data={"train": 6, "test": 0, "features": 2}, backend=backend, shots=2000, **more)
    assert qhw.run(spec, yes=True).results["kernels"]["final"]["rmse"] < 0.04


def test_repair_comes_after_the_outer_function():
    arrays = qhw.run(small(data={"train": 30}, kernel={"outer": "exponential", "sigma": 3}, shots=200), "run").kernels
    plain = qhw.run(small(data={"train": 30}, shots=200), "run").kernels  # the same counts serve both
    np.testing.assert_allclose(
        arrays["rescaled_train"], np.exp(-3 * np.sqrt(np.clip(1 - plain["rescaled_train"], 0, 1)))
    )
    assert np.linalg.eigvalsh(arrays["final_train"])[0] > -1e-9 > np.linalg.eigvalsh(arrays["rescaled_train"])[0]


def test_a_heisenberg_bond_takes_three_gates():
    planned = qhw.plan(normal(4, 6, 1, feature_map={"kind": "heisenberg", "reps": 5}))
    assert planned.circuit["two_qubit_gates"] == 3 * 5 * 4 * 2  # the last layer's bonds cancel


def test_labels_engineered_for_the_quantum_kernel_put_it_ahead():
    np.savez("rows.npz", **textbook.engineered_rows(0))
    data = {"source": "rows.npz", "train": 300, "test": 150, "scale": "none"}
    results = qhw.run({"data": data, "feature_map": qhw.IQP(bandwidth=1.0)}).results
    assert results["verdict"]["answer"] == "quantum ahead"
    same = qhw.run({"data": data, "feature_map": qhw.Product(bandwidth=0.25)}).results["verdict"]
    assert same["answer"] == "classically matched" and same["closest"] == "product"
