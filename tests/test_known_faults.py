"""Faults that users of other libraries have reported, as checks on qhw.

The rest of them sit with the code that they concern:

    foreign gates, differing layouts     ibm/test_backend.py::test_every_submitted_instruction_is_native
    a map that is already laid out       circuits/test_maps.py::test_a_map_that_was_laid_out_on_a_chip_works
    parameters after serialisation       circuits/test_compiler.py::test_templates_measure_the_kernel_...
    job limits, usage known beforehand   ibm/test_backend.py::test_plan_sends_nothing_and_shows_cost_...
    a closed Batch, a lost reply         ibm/test_backend.py::test_work_goes_on_..., test_an_unanswered_...
    progress lost in training            experiment/test_training.py::test_an_interrupted_run_ends_...
    subsets; the noise model built once  experiment/test_training.py::test_each_step_is_one_job_of_56_...
    counts of a single string            mitigation/test_estimates.py::test_counts_of_a_single_string_...
    analysis after the fact              experiment/test_runs.py::test_a_copied_folder_is_analysed_again_...
    an unreported repair                 mitigation/test_repair.py::test_each_method_on_a_known_matrix
    correlated shot noise                experiment/test_runs.py::test_draws_are_independent_and_repeat_...
    one spec on every backend            providers/test_contract.py
    a fresh install                      .ci/run
"""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

import qhw
from qhw.analysis import repair_psd
from qhw.providers import aer, limits
from qhw.simulation import model
from qhw.simulation.statevector import Program
from tests.support import normal, off_diagonal, small

PLAIN = {"device": "small", "twirling": False, "decoupling": False}


def test_sixteen_points_are_one_job_and_no_dedicated_mode_is_opened(service):
    qhw.run(small("ibm", data={"train": 16, "test": 0, "features": 2}, backend=PLAIN, shots=50), yes=True)
    assert len(service.jobs) == 1 and "open_batch" not in service.requests


def test_after_a_death_behind_job_2_of_3_only_job_3_is_sent(service, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 1000)
    spec = small("ibm", data={"train": 6, "test": 2, "features": 2}, backend=PLAIN, shots=100)

    def die(event):
        if len(service.jobs) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qhw.run(spec, "run", yes=True, progress=die)
    assert [job["id"] for job in qhw.status("run")["jobs"]] == ["job000", "job001", None]
    assert qhw.run(spec, "run", yes=True).complete and service.requests.count("submit") == 3


def test_rzz_angles_out_of_the_fractional_range_give_the_same_kernel(service):
    np.save("x.npy", [[-1.0], [3.0], [0.2]])
    circuit = QuantumCircuit(2)
    circuit.h([0, 1])
    circuit.rzz(ParameterVector("x", 1)[0], 0, 1)
    data = {"source": "x.npy", "train": 3, "test": 0, "features": None, "scale": "none"}
    arrays = qhw.run(small("ibm", data=data, feature_map=qhw.Circuit(source=circuit), backend=PLAIN), yes=True).kernels
    np.testing.assert_allclose(
        arrays["final_train"], np.cos((arrays["x_train"] - arrays["x_train"].T) / 2) ** 2, atol=0.04
    )
    assert all("rzz" not in item.circuit.count_ops() for item in service.jobs["job000"].program.items)


def test_three_per_cent_of_misreading_is_corrected_from_the_same_counts():
    backend = {"device": {"qubits": 4, "readout_error": 0.03}, "noise": {"gates": 0, "relaxation": 0}}
    arrays = qhw.run(normal(20, 4, 0.2, backend=backend, shots=20_000, mitigation={"rescale": "none"})).kernels
    raw, corrected = (
        off_diagonal(arrays[f"{stage}_train"] - arrays["ideal_train"]).mean() for stage in ("raw", "readout")
    )
    assert raw < -0.05 and abs(corrected) < 0.005


def test_mitigation_that_is_misspelt_or_cannot_be_applied_is_never_passed_over():
    with pytest.raises(qhw.InputError, match="Did you mean 'rescale'"):
        qhw.run(small(mitigation={"rescal": "survival"}))
    results = qhw.run(small(mitigation={"readout": "m3", "tolerance": 1})).results
    assert results["mitigation"]["readout"] == "none" and "m3 was not applied" in str(results["warnings"])
    assert "mitigation does not apply" in str(qhw.run(small("exact", mitigation={"readout": "m3"})).results["warnings"])


def test_repair_of_a_coarsely_sampled_kernel_is_real_and_psd():
    rng = np.random.default_rng(0)
    sampled = (
        rng.binomial(100, qhw.ideal_kernel(qhw.ZZ(bandwidth=1), rng.uniform(0, 2 * np.pi, (20, 10))).clip(0, 1)) / 100
    )
    repaired = repair_psd(sampled).matrix
    assert repaired.dtype == float and (repaired == repaired.T).all() and np.linalg.eigvalsh(repaired)[0] > -1e-12
    assert repaired.max() < 1.01


def test_only_the_qubits_in_use_are_simulated_with_their_own_errors(monkeypatch):
    seen, simulate = [], model.simulate
    monkeypatch.setattr(model, "simulate", lambda task: seen.append(task.circuit) or simulate(task))
    qhw.run(normal(4, 4, 0.2, backend={"device": "torino", "pack": 2}))
    assert {circuit.width for circuit in seen} == {4} and seen[0].fidelity() != seen[1].fidelity()


def test_an_exact_kernel_makes_one_state_a_point(monkeypatch):
    made, batch = [], Program._batch
    monkeypatch.setattr(Program, "_batch", lambda self, angles: made.append(len(angles)) or batch(self, angles))
    qhw.ideal_kernel(qhw.ZZ(), np.random.default_rng(0).normal(size=(200, 10)))
    assert sum(made) == 200


def test_training_never_copies_its_backend(monkeypatch):
    monkeypatch.setattr(
        aer.AerProvider, "__reduce_ex__", lambda *_: pytest.fail("the backend was copied"), raising=False
    )
    assert len(qhw.run(small(training={"steps": 2}, shots=100)).results["training"]["history"]) == 2
