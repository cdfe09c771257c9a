"""Tomography against Qiskit's states, planted noise and the other way to measure."""

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, random_statevector

import qhw
from qhw.estimators import QuantumKernel
from qhw.mitigation.states import read_states
from qhw.schemes.tomography import bases_of
from qhw.spec.models import Mitigation
from qhw.store.counts import CircuitIndex, Counts, Kind, all_outcomes, sparse_table
from tests.support import normal, off_diagonal, small

TOMOGRAPHY = {"circuit": "tomography"}


def counts_of(states, shots, seed=0):
    """Measure density matrices in qhw's bases with Qiskit's own rotations, and no readout error."""
    from qiskit import QuantumCircuit

    qubits, rng = states[0].num_qubits, np.random.default_rng(seed)
    bases, rows = bases_of(qubits), []
    for state in states:
        for basis in bases:
            turn = QuantumCircuit(qubits)
            for qubit, (polar, azimuth) in enumerate(basis):
                turn.rz(-azimuth, qubit)
                turn.ry(-polar, qubit)
            rows.append(rng.multinomial(shots, state.evolve(turn).probabilities().clip(0)))
    points, places = np.divmod(np.arange(len(rows)), len(bases))
    calibration = CircuitIndex.of(Kind.READOUT, np.arange(2), np.arange(2))
    circuits = CircuitIndex.join([CircuitIndex.of(Kind.ENTRY, points, len(states) + 1 + places), calibration])
    table = np.vstack([rows, shots * np.eye(2**qubits, dtype=int)[[0, -1]]])
    return [Counts(circuits, np.zeros(len(table), int), all_outcomes(qubits), sparse_table(table))], bases


def test_random_states_are_found_with_their_purity_and_their_shortfall():
    pure = [random_statevector(8, seed) for seed in range(12)]
    mixed = [0.7 * DensityMatrix(state) + DensityMatrix(0.3 * np.eye(8) / 8) for state in pure]
    jobs, bases = counts_of(mixed, 100)
    found = read_states(jobs, 12, bases, Mitigation())
    lost = [1 - abs(np.vdot(state.data, fitted)) ** 2 for state, fitted in zip(pure, found.vectors)]
    assert np.mean(lost) == pytest.approx(found.shortfall.mean(), rel=0.35) and np.mean(lost) < 0.004
    assert found.purity["readout"].mean() == pytest.approx(mixed[0].purity().real, abs=0.02) and not found.notes


def test_a_mixture_of_two_states_fails_the_check():
    pairs = [[DensityMatrix(random_statevector(8, 2 * at + side)) for side in (0, 1)] for at in range(6)]
    jobs, bases = counts_of([0.55 * first + 0.45 * second for first, second in pairs], 400)
    assert "pure-state model failed" in str(read_states(jobs, 6, bases, Mitigation()).notes)


def test_noise_that_leaves_no_pure_state_is_reported():
    result = qhw.run(normal(8, 4, 0.3, kernel=TOMOGRAPHY, backend={"noise": {"gates": 30}, "pack": 2}))
    assert "pure-state model failed" in str(result.results["warnings"])


def test_the_fit_keeps_pace_with_many_shots():
    pure = [random_statevector(8, seed) for seed in range(30)]
    jobs, bases = counts_of([0.7 * DensityMatrix(state) + DensityMatrix(0.3 * np.eye(8) / 8) for state in pure], 10_000)
    found = read_states(jobs, 30, bases, Mitigation()).vectors
    assert np.mean([1 - abs(np.vdot(state.data, fitted)) ** 2 for state, fitted in zip(pure, found)]) < 1e-4


@pytest.mark.parametrize("qubits", [2, 5])
def test_error_bars_hold_the_ideal_entries(qubits):
    arrays = qhw.run(normal(40, qubits, 0.3, kernel=TOMOGRAPHY, shots=100)).kernels
    z = off_diagonal(arrays["rescaled_train"] - arrays["ideal_train"]) / off_diagonal(arrays["error_train"])
    assert 0.6 < np.sqrt(np.mean(z**2)) < 1.3 and abs(np.mean(z)) < 0.5


def test_it_beats_inversion_on_many_points_as_the_plan_says():
    spec = normal(150, 4, 0.3, shots={"qpu_seconds": 20})
    plan, errors = qhw.plan(spec), [qhw.run({**spec, "kernel": kernel}).results for kernel in ({}, TOMOGRAPHY)]
    assert errors[1]["kernels"]["final"]["rmse"] < 0.7 * errors[0]["kernels"]["final"]["rmse"]
    assert errors[1]["forecast"]["rmse"] == pytest.approx(errors[1]["kernels"]["final"]["rmse"], rel=0.3)
    assert "tomography is forecast" in str(plan.warnings)
    cheaper = {"shots": {"qpu_seconds": plan.forecast["tomography_qpu_seconds"] + 0.01}, "kernel": TOMOGRAPHY}
    assert qhw.run({**spec, **cheaper}).results["kernels"]["final"]["rmse"] < 1.25 * plan.forecast["rmse"]
    assert "tomography" not in str(qhw.plan(normal(8, 6, 0.2)).warnings)


def test_the_same_counts_give_the_projected_kernel_and_a_raised_budget_adds_to_them():
    spec = small(kernel=TOMOGRAPHY, shots=100)
    fidelity = qhw.run(spec, "run")
    before, by_the_way = fidelity.results, fidelity.kernels["projected_train"]
    projected = qhw.run(spec, "run", overrides={"kernel.kind": "projected"})
    assert projected.results["cost"] == before["cost"] and projected.results["kernels"]["final"]["rmse"] < 0.03
    np.testing.assert_allclose(by_the_way, projected.kernels["ideal_train"], atol=0.1)
    raised = qhw.run(spec, "run", overrides={"shots": 900}).results
    assert raised["cost"]["jobs"] == 2 and raised["errors"]["sampling"] == pytest.approx(
        before["errors"]["sampling"] / 3, rel=0.3
    )


def test_a_new_row_is_measured_once():
    from sklearn.datasets import load_iris

    result, rows = qhw.run(small(kernel=TOMOGRAPHY, shots=300), "run"), load_iris().data[::30]
    exact = qhw.run(small("exact", task={"C": result.results["kernels"]["final"]["C"]}), "exact")
    assert list(qhw.predict(result, rows)) == list(qhw.predict(exact, rows))
    (job,) = (result.path / "predictions").glob("*/counts/*.npz")
    assert (np.load(job)["kind"] == Kind.ENTRY).sum() == 5 * 81


def test_estimators_measure_each_row_once(tmp_path):
    x, feature_map = np.random.default_rng(0).normal(size=(9, 2)), qhw.ZZ(bandwidth=0.3)
    kernel = QuantumKernel(feature_map, backend="aer", shots=400, kernel=TOMOGRAPHY, folder=tmp_path)
    kernel.evaluate(x[:8])
    np.testing.assert_allclose(kernel.evaluate(x[8:], x[:8]), qhw.ideal_kernel(feature_map, x)[8:, :8], atol=0.05)
    assert sum((np.load(job)["kind"] == Kind.ENTRY).sum() for job in tmp_path.glob("*/counts/*.npz")) == 9 * 27


@pytest.mark.parametrize("optimizer", ["spsa", "shift"])
def test_training_follows_the_exact_gradient(optimizer):
    training = {"steps": 3, "batch": 6, "optimizer": optimizer, "shots": 5000}
    spec = small(data={"features": 2}, training=training, kernel=TOMOGRAPHY, shots=100)
    planned, measured = qhw.plan(spec).cost, qhw.run(spec).results
    ideal = qhw.run({**spec, "kernel": {}, "shots": "exact"}).results
    np.testing.assert_allclose(measured["training"]["history"], ideal["training"]["history"], rtol=0.1)
    assert measured["cost"]["shots"] <= planned["shots"] <= 1.5 * measured["cost"]["shots"]


def test_a_hopeless_width_or_budget_is_refused():
    with pytest.raises(qhw.InputError, match="ends at 12 qubits"):
        qhw.plan(normal(4, 13, 0.1, kernel=TOMOGRAPHY))
    with pytest.raises(qhw.InputError, match="too little"):
        qhw.plan(normal(4, 8, 0.1, kernel=TOMOGRAPHY, shots=10))


@pytest.mark.parametrize("point_count", [10, 30])
def test_tomography_intervals_cover_ideal_kernel_on_one_qubit(point_count):
    """With dozens of regions, each has about as few circuits as its damping has parameters."""
    spec = normal(point_count, 1, 0, feature_map=qhw.Product(bandwidth=0.2), kernel={"circuit": "tomography"})
    runs = [qhw.run(spec, overrides={"shots.seed": seed}).kernels for seed in range(3)]
    is_covered = [np.abs(run["rescaled_train"] - run["ideal_train"]) <= 1.96 * run["error_train"] for run in runs]
    assert np.mean([off_diagonal(matrix) for matrix in is_covered]) >= 0.9
