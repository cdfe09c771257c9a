"""What IBM's documents and published job logs say of its service."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from qiskit_ibm_runtime.executor_sampler import Sampler

import qhw
from qhw.providers import limits
from qhw.providers.ibm.client import _charged_seconds
from tests.support import ROOT, small


def options_of(job):
    return job.body["params"]["quantum_program"]["passthrough_data"]["post_processor"]["options"]


@pytest.mark.parametrize("device", ["small", "quick"])
def test_a_time_budget_is_forecast_right_and_no_job_runs_out_of_time(service, spec, device):
    service.queue_seconds = 1e6  # so that none is simulated
    spec["backend"] = {"kind": "ibm", "device": device, "pack": 2}
    spec["shots"] = {"qpu_seconds": 500, "first_job": False}
    qhw.run(spec, "run", yes=True, wait=False)
    jobs = list(service.jobs.values())
    assert all(job.seconds <= job.body["cost"] for job in jobs) and sum(job.body["cost"] for job in jobs) <= 600
    assert 440 < sum(job.seconds for job in jobs) <= 505


def test_an_allocation_is_no_limit(service, spec):
    service.allowance, service.allowance_kind = 1, "allocation"
    assert qhw.plan(spec).account["remaining_seconds"] is None and qhw.run(spec, "run", yes=True).complete


def test_usage_in_resource_units_alone_limits_and_settles(service, spec):
    service.only_units, service.allowance = True, 2
    with pytest.raises(qhw.InputError, match="has 2 left"):
        qhw.run(spec, "run", yes=True)
    assert not Path("run").exists()
    service.allowance = 600
    qhw.run(spec, "run", yes=True)
    found = qhw.status("run")
    assert found["charged_seconds"] == pytest.approx(service.charged) and not found["reserved_seconds"]
    assert _charged_seconds({"status": "complete", "value": 9.0, "details": [{"metric": {"value": 15}}]}) == 15


@pytest.mark.parametrize("cause", ["locally", "in the client's look at the allowance", "by Ctrl-C"])
def test_a_failure_before_the_request_is_not_waited_out(service, spec, monkeypatch, cause):
    run, failures = Sampler.run, [KeyboardInterrupt() if cause == "by Ctrl-C" else ValueError("no")]

    def fail_once(*arguments, **options):
        if failures and "allowance" not in cause:
            raise failures.pop()
        if failures and failures.pop():
            service.faults["usage"].append(500)
        return run(*arguments, **options)

    monkeypatch.setattr(Sampler, "run", fail_once)
    if cause == "by Ctrl-C":
        with pytest.raises(KeyboardInterrupt):
            qhw.run(spec, "run", yes=True)
    assert qhw.run(spec, "run", yes=True).complete and len(service.jobs) == 1 and service.clock.ahead < 30


@pytest.mark.parametrize("kernel", ["fidelity", "projected"])
def test_a_qubit_that_stops_working_costs_only_its_region(service, kernel):
    backend = {"device": "small", "pack": 3, "twirling": False}
    spec = small("ibm", data={"features": 2}, backend=backend, shots=100, kernel={"kind": kernel})
    regions = qhw.run(spec, "run", yes=True).results["circuit"]["regions"]
    service.dead_qubits = {regions[1][0]}
    raised = qhw.run(spec, "run", overrides={"shots": 1000}, yes=True).results
    sent = service.jobs["job001"].program.items[0].circuit
    assert not {sent.find_bit(q).index for item in sent.data if item.name == "measure" for q in item.qubits} & set(
        regions[1]
    )
    assert "Region 1 was out of order" in str(raised["warnings"]) and raised["kernels"]["final"]["rmse"] < 0.08
    assert raised["cost"]["shots"] == sum(job.executions for job in service.jobs.values()) and service.clock.ahead < 30
    service.dead_qubits.add(regions[0][0])
    with pytest.raises(qhw.InputError, match="out of order"):
        qhw.run(spec, "run", overrides={"shots": 2000}, yes=True)
    assert qhw.load("run").complete


def test_a_listing_that_counts_too_many_jobs_ends(service, spec):
    service.phantom_jobs = 3
    service.on_request = lambda route, after: len(service.requests) > 200  # drops every reply, rather than hang
    assert qhw.run(spec, "run", yes=True).complete and service.requests.count("listing") < 12


@pytest.mark.parametrize(("limit", "value"), [("MAX_RESULT_BITS", 8000), ("MAX_INSTRUCTIONS_A_QUBIT", 3000)])
def test_jobs_are_split_by_memory_and_by_instructions(service, spec, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    service.queue_seconds, spec["backend"]["twirling"], spec["shots"] = 1e6, True, 128
    qhw.run(spec, "run", yes=True, wait=False)
    weights = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "cz": 5, "measure": 10}
    for job in service.jobs.values():
        circuit = job.program.items[0].circuit
        load = 50 + max(
            sum(weights.get(item.name, 0) for item in circuit.data if q in item.qubits) for q in circuit.qubits
        )
        assert (job.executions * 4 if "BITS" in limit else load * job.executions / 64) <= value
    assert len(service.jobs) > 1


def test_decoupling_is_on_by_default_only_without_twirling(service, spec):
    del spec["backend"]["decoupling"]
    qhw.run(spec, yes=True)
    assert options_of(service.jobs["job000"])["dynamical_decoupling"]["enable"]


def test_a_run_that_began_with_decoupling_keeps_it(service):
    folder = shutil.copytree(ROOT / "tests/store/format-1/ibm", "runs/run-0")
    data = {"train": 6, "test": 2, "features": 2, "classes": ["versicolor", "virginica"]}
    spec, before = small("ibm", data=data, backend={"device": "small"}, shots=100), qhw.load(folder).kernels
    assert np.array_equal(qhw.run(spec, folder).kernels["raw_train"], before["raw_train"]) and not service.requests
    qhw.run(spec, folder, overrides={"shots": 200}, yes=True)
    assert options_of(service.jobs["job000"])["dynamical_decoupling"]["enable"]


@pytest.mark.parametrize("lost", ["ledger.sqlite", "run.json"])
@pytest.mark.parametrize("sweep", [None, {"seed": [1]}])
def test_a_folder_that_lost_a_record_never_pays_twice(service, spec, lost, sweep):
    service.queue_seconds, spec["sweep"] = 100, sweep
    next(qhw.run(spec, yes=True, wait=False).path.rglob(lost)).unlink()
    for _ in range(2):
        try:
            said = qhw.run(spec, yes=True).rows[0]["error"]
        except qhw.InputError as error:
            said = str(error)
        assert f"has lost its {lost}" in said and len(service.jobs) == 1


def test_a_refused_raise_leaves_the_finished_run(service, spec):
    qhw.run(spec, "run", yes=True)
    before, service.allowance = Path("run/run.json").read_bytes(), service.charged + 1
    with pytest.raises(qhw.InputError, match="has 1 left"):
        qhw.run(spec, "run", overrides={"shots": 300}, yes=True)
    assert qhw.load("run").complete and Path("run/run.json").read_bytes() == before
