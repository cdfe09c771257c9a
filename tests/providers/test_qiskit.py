import numpy as np
import pytest
from mqt.ddsim import DDSIMProvider
from qiskit.circuit.library import RZZGate
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers import JobStatus
from qiskit.providers.basic_provider import BasicSimulator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, coherent_unitary_error, depolarizing_error

import qhw
from qhw.estimators import QuantumKernel
from qhw.execution import tracker
from qhw.providers import qiskit as provider
from tests.support.backends import SPEC, Lab, LabWithArchive, noisy_generic


def on(device, shots=400, **backend):
    return {**SPEC, "backend": {"kind": "qiskit", "device": device, **backend}, "shots": shots}


def rmse(result, stage="final"):
    return result.results["kernels"][stage]["rmse"]


def test_a_noisy_generic_backend_needs_no_consent_and_is_mitigated():
    result = qhw.run(on(noisy_generic(), 4000))
    assert rmse(result) < 0.025 < rmse(result, "raw") and result.results["simulated"] is True
    assert qhw.analyze(result, overrides={"mitigation.readout": "none"}).results["mitigation"]["readout"] == "none"
    assert qhw.status(result)["complete"] and qhw.run(on(noisy_generic(), 4000)).path == result.path


@pytest.mark.parametrize(
    "device",
    [
        lambda: noisy_generic(basis_gates=["ecr", "rz", "sx", "x"], coupling_map=[[0, 1], [2, 1]]),
        lambda: noisy_generic(basis_gates=["cz", "r"], noise_info=False),
        lambda: noisy_generic(basis_gates=["rxx", "rx", "ry", "rz"], noise_info=False),
        lambda: noisy_generic(basis_gates=["rzz", "u"], noise_info=False),
        AerSimulator,
        BasicSimulator,
        lambda: DDSIMProvider().get_backend("qasm_simulator"),
    ],
)
def test_backends_of_other_gate_sets_and_without_error_rates(device):
    spec = on(device(), 2000)
    assert rmse(qhw.run({**spec, "data": {**SPEC["data"], "train": 6, "test": 0}})) < 0.025


def with_noise(error):
    model = NoiseModel(["rz", "sx", "x", "cz"])
    model.add_all_qubit_quantum_error(error, "cz")
    model.add_all_qubit_readout_error(ReadoutError([[0.99, 0.01], [0.06, 0.94]]))
    return AerSimulator(noise_model=model)


def test_twirling_tames_a_coherent_error_that_qhw_is_not_told_of():
    backend = with_noise(coherent_unitary_error(RZZGate(0.12).to_matrix()))
    twirled, plain = (rmse(qhw.run(on(backend, 4000, twirling=twirling))) for twirling in (True, False))
    assert twirled < 0.7 * plain


def test_other_noise_is_another_measurement():
    first, second = (qhw.run(on(with_noise(depolarizing_error(rate, 2)))) for rate in (0.002, 0.03))
    assert first.path != second.path and rmse(second, "raw") > 1.3 * rmse(first, "raw")


@pytest.mark.parametrize("sampler", [lambda backend: BackendSamplerV2(backend=backend), lambda _: StatevectorSampler()])
def test_a_sampler_runs_the_circuits(sampler):
    backend = noisy_generic()
    assert rmse(qhw.run(on(backend, 1000, sampler=sampler(backend)))) < 0.04


def test_any_other_backend_needs_consent_and_keeps_to_the_cap_and_its_limits():
    lab = Lab(max_circuits=30, max_shots=60)
    for spec in (on(lab), on(noisy_generic(), sampler=BackendSamplerV2(backend=lab))):
        with pytest.raises(qhw.InputError, match="needs your consent"):
            qhw.run(spec)
    with pytest.raises(qhw.InputError, match=r"past shots.max_qpu_seconds"):
        qhw.run(on(lab, {"per_entry": 400, "max_qpu_seconds": 5}), yes=True)
    assert not lab.jobs
    plan, result = qhw.plan(on(lab)), qhw.run(on(lab), yes=True)
    assert rmse(result) < 0.04 and result.results["simulated"] is None and not result.results["charged"]
    assert result.results["cost"]["qpu_seconds"] == pytest.approx(plan.cost["qpu_seconds"], abs=0.01)
    sent = len(lab.jobs)
    assert qhw.run({**on(lab), "name": "renamed"}).complete and len(lab.jobs) == sent


def test_a_new_process_collects_jobs_where_the_backend_can_look_them_up(monkeypatch):
    lab = LabWithArchive()
    lab.new_state = JobStatus.QUEUED
    assert not qhw.run(on(lab), "run", yes=True, wait=False).complete
    monkeypatch.setattr(provider, "_handles", {})
    assert "Give it again" in qhw.status("run")["warnings"][0]
    sent = len(lab.jobs)
    for job in lab.jobs.values():
        job.state = JobStatus.DONE
    assert rmse(qhw.run(on(lab), "run")) < 0.04 and len(lab.jobs) == sent


def interrupt(_):
    raise KeyboardInterrupt


def test_a_short_circuit_counts_and_an_unusable_result_strands_no_other_job():
    lab = LabWithArchive()
    qhw.run(on(lab), "whole", yes=True)
    sent, run = len(lab.jobs), lab.run
    lab.run = lambda circuits, shots: run(circuits[len(lab.jobs) == sent :], shots - 1)
    with pytest.raises(qhw.QhwError, match=rf"(?s)1 of {sent} jobs have no counts.*cannot be used"):
        qhw.run(on(lab), "run", yes=True)
    assert rmse(qhw.run(on(lab), "run", yes=True)) < 0.04 and len(lab.jobs) == 2 * sent + 1


def test_a_job_that_cannot_be_looked_up_stops_the_run(monkeypatch):
    lab = Lab()
    lab.new_state = JobStatus.QUEUED
    with pytest.raises(qhw.InputError, match="Leave out wait=False"):
        qhw.run(on(lab), "run", yes=True, wait=False)
    assert not lab.jobs
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(tracker.clock, "sleep", interrupt)
        qhw.run(on(lab), "run", yes=True)
    monkeypatch.setattr(provider, "_handles", {})
    sent, lab.new_state = len(lab.jobs), JobStatus.DONE
    with pytest.raises(qhw.QhwError, match=r"(?s)cannot look it up.*--resend-cancelled"):
        qhw.run(on(lab), "run", yes=True)
    assert len(lab.jobs) == sent
    result = qhw.run(on(lab), "run", yes=True, resend_cancelled=True)
    assert result.results["cost"]["qpu_seconds"] == pytest.approx(2 * qhw.plan(on(lab)).cost["qpu_seconds"], abs=0.01)


def test_a_submission_without_an_answer_is_never_sent_again_unasked():
    lab = Lab()
    lab.drops_reply = True
    with pytest.raises(qhw.QhwError, match=r"cannot be asked whether the job was made.*the reply was lost"):
        qhw.run(on(lab), "run", yes=True)
    assert len(lab.jobs) == 1
    lab.drops_reply = False
    with pytest.raises(qhw.QhwError, match=r"1 of .* jobs have no counts"):
        qhw.run(on(lab), "run", yes=True)
    assert len(lab.jobs) == qhw.plan(on(lab)).cost["jobs"]


def test_cancelling_reaches_the_backend():
    lab = LabWithArchive(max_circuits=30)
    lab.name = "cloud_simulator"
    lab.new_state = JobStatus.QUEUED
    qhw.run(on(lab), "run", yes=True, wait=False)
    first, *others = lab.jobs.values()
    first.state = JobStatus.DONE
    assert qhw.cancel("run") == qhw.plan(on(lab)).cost["jobs"] and {job.state for job in others} == {
        JobStatus.CANCELLED
    }
    assert first.state == JobStatus.DONE


def test_predictions_and_estimators_take_the_backend_from_python():
    backend, row = noisy_generic(), [[5.1, 3.5, 1.4, 0.2]]
    result = qhw.run(on(backend))
    with pytest.raises(qhw.InputError, match=r"backend.device stands for an object"):
        qhw.predict(result, row)
    with pytest.raises(qhw.InputError, match="another backend"):
        qhw.predict(result, row, overrides={"backend.device": AerSimulator()})
    assert qhw.predict(result, row, overrides={"backend.device": backend}).shape == (1,)
    x = np.random.default_rng(0).normal(size=(4, 3))
    measured = QuantumKernel(backend={"kind": "qiskit", "device": backend}).evaluate(x)
    np.testing.assert_allclose(measured, QuantumKernel().evaluate(x), atol=0.05)
    with pytest.raises(qhw.InputError, match="explicit max_qpu_seconds"):
        QuantumKernel(backend={"kind": "qiskit", "device": Lab()}).evaluate(x)


def test_a_spec_file_never_names_code():
    with pytest.raises(qhw.InputError, match="from Python only"):
        qhw.run(on("qiskit_aer.AerSimulator"))
    with pytest.raises(qhw.InputError, match="set kind: qiskit"):
        qhw.run({**SPEC, "backend": {"kind": "aer", "device": AerSimulator()}})


class VerbatimBackend(Lab):
    """Has the `run` signature of Amazon Braket's plug-in. Like its base class, it rejects barriers."""

    def run(self, circuits, shots, verbatim=False):
        assert verbatim
        return super().run(circuits, shots)


TINY_DATA = {"source": "iris", "train": 6, "test": 0, "features": 2}


def test_folded_run_is_sent_verbatim_without_barriers():
    result = qhw.run({**on(VerbatimBackend(), {"per_entry": 400, "folded": 0.5}), "data": TINY_DATA}, yes=True)
    assert list(result.path.glob("counts/round1-*.npz"))


def test_simulator_names_unapplied_errors_of_its_noise_model():
    model = NoiseModel(["rz", "sx", "cz"])
    model.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), "cz")
    model.add_all_qubit_quantum_error(depolarizing_error(0.01, 1), "id")
    model.add_quantum_error(depolarizing_error(0.01, 1), "sx", [20])
    plan = qhw.plan({**on(AerSimulator(noise_model=model)), "data": TINY_DATA})
    assert "have no effect: id; sx on qubits [20]." in " ".join(plan.warnings)


def raise_connection_error():
    raise ConnectionError("request rejected")


def test_cancel_reaches_all_other_jobs_and_parts_after_failure():
    backend = LabWithArchive(max_circuits=30)
    backend.new_state = JobStatus.QUEUED
    spec = {**on(backend), "data": TINY_DATA, "sweep": {"feature_map.bandwidth": [0.1, 0.2, 0.3]}}
    qhw.run(spec, "run", yes=True, wait=False)
    first_job, second_job, *other_jobs, last_job = backend.jobs.values()
    first_job.cancel = last_job.cancel = second_job.status = raise_connection_error
    with pytest.raises(qhw.QhwError, match=rf"(?s)Cancelled 1 job.*{first_job.job_id()}.*{last_job.job_id()}"):
        qhw.cancel("run")
    assert {job.state for job in (second_job, *other_jobs)} == {JobStatus.CANCELLED}
    del first_job.cancel, last_job.cancel, second_job.status
    qhw.cancel("run")
    assert {job.state for job in backend.jobs.values()} == {JobStatus.CANCELLED}


def test_status_shows_job_as_queued_after_failed_cancel():
    backend = LabWithArchive()
    backend.new_state = JobStatus.QUEUED
    qhw.run({**on(backend), "data": TINY_DATA}, "run", yes=True, wait=False)
    next(iter(backend.jobs.values())).cancel = raise_connection_error
    with pytest.raises(qhw.QhwError, match="could not be cancelled"):
        qhw.cancel("run")
    assert qhw.status("run")["jobs"][0]["state"] == "queued"
