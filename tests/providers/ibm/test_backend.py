import json
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import qhw
from qhw.devices.snapshots import load_device
from qhw.providers import limits
from qhw.providers.ibm.client import Client
from tests.support import write_spec
from tests.support.standin import FREE, PAID, TOKEN


def submitted(service):
    return service.requests.count("submit")


def test_default_options_reach_the_service(service, spec):
    spec["backend"] = {"kind": "ibm", "pack": 2}
    spec["shots"] = {"per_entry": 130}
    planned = qhw.plan(spec)
    result = qhw.run(spec, "run", yes=True)
    (job,) = service.jobs.values()
    assert job.body["backend"] == "ibm_small"  # the least busy
    assert job.instance == FREE and not service.batches
    assert job.executions == planned.cost["shots"] == result.results["cost"]["shots"]
    assert result.results["cost"]["qpu_seconds"] == pytest.approx(service.charged, abs=1e-3)
    assert planned.cost["qpu_seconds"] == pytest.approx(service.charged, abs=1)  # charges are whole seconds
    used = {qubit for region in result.results["circuit"]["regions"] for qubit in region}
    for item in job.program.items:  # the entries and the readout calibration
        assert hasattr(item, "samplex")
        pulsed = {
            item.circuit.find_bit(q).index
            for i in item.circuit.data
            if i.name in ("x", "sx", "measure")
            for q in i.qubits
        }
        assert pulsed == used
    options = job.body["params"]["quantum_program"]["passthrough_data"]["post_processor"]["options"]
    assert options["twirling"]["enable_gates"] and options["twirling"]["enable_measure"]
    assert not options["dynamical_decoupling"]["enable"]
    assert not result.results["simulated"] and result.results["kernels"]["final"]["rmse"] < 0.06


def test_every_submitted_instruction_is_native(service, spec, three_jobs):
    from qiskit_ibm_runtime import QiskitRuntimeService

    spec["feature_map"] = {"kind": "zz"}
    qhw.run(spec, "run", yes=True)
    target = QiskitRuntimeService(instance=FREE).backend("ibm_small").target
    measured = set()
    for item in (item for job in service.jobs.values() for item in job.program.items):
        listing = [(i.name, tuple(item.circuit.find_bit(q).index for q in i.qubits)) for i in item.circuit.data]
        assert all(target.instruction_supported(*instruction) for instruction in listing)
        measured.add(tuple(qubits for name, qubits in listing if name == "measure"))
    assert len(service.jobs) == 3 and len(measured) == 1  # one layout, for entries and calibration alike


def test_plan_sends_nothing_and_shows_cost_allowance_and_money(service, spec, cli):
    spec |= {"data": {"source": "iris", "train": 150, "test": 0}, "shots": {"per_entry": 4096, "first_job": False}}
    spec["backend"] = {"kind": "ibm", "device": "kingston", "pack": 1}
    status, out, _ = cli("plan", write_spec(spec), "--json")
    planned = json.loads(out)
    assert status == 0 and not submitted(service) and "money" not in planned["cost"]
    assert planned["cost"]["entries"] == 11175 < planned["cost"]["circuits"]
    assert planned["cost"]["jobs"] == 5 and planned["cost"]["shots"] == 4096 * planned["cost"]["circuits"]
    assert planned["account"]["remaining_seconds"] == 600 and "past shots.max_qpu_seconds" in str(planned["warnings"])
    priced = qhw.plan(spec, overrides={"shots.price_per_minute": 60})
    assert priced.cost["money"] == pytest.approx(priced.cost["qpu_seconds"], abs=0.01)
    status, _, err = cli("run", "spec.yaml", "--yes")
    assert status == 2 and "max_qpu_seconds" in err and not submitted(service)


def test_plan_without_an_account_uses_the_snapshot(spec):
    spec["backend"] = {"kind": "ibm", "device": "kingston", "noise": {"gates": 2}}
    assert ["ignored" in note or "snapshot" in note for note in qhw.plan(spec).warnings] == [True, True]
    with pytest.raises(qhw.InputError, match="No IBM Quantum account"):
        qhw.run(spec, yes=True)


def test_nothing_is_sent_without_consent(service, spec, cli):
    status, _, err = cli("run", write_spec(spec), "--out", "run")
    assert status == 2 and "QPU seconds" in err and "--yes" in err
    with pytest.raises(qhw.InputError, match="consent"):
        qhw.run(spec, "run")
    assert not submitted(service) and not Path("run").exists()


def test_a_plan_past_the_allowance_is_refused(service, spec):
    service.allowance = 1
    with pytest.raises(qhw.InputError, match="has 1 left"):
        qhw.run(spec, "run", yes=True)
    assert not submitted(service)


def test_a_paid_instance_is_used_only_by_name(service, spec, three_jobs):
    del service.instances[FREE]
    with pytest.raises(qhw.InputError, match=r"no free instance.*my-premium"):
        qhw.run(spec, "run", yes=True)
    assert not submitted(service)
    service.instances[FREE] = "open"
    qhw.run(spec, "run", overrides={"backend.instance": "my-premium"}, yes=True)
    assert {(job.instance, job.body["session_id"]) for job in service.jobs.values()} == {(PAID, "batch0")}
    assert not service.batches["batch0"]["open"]


def test_a_resumed_run_looks_on_the_instance_that_it_began_on(service, spec, monkeypatch):
    service.queue_seconds = 100
    qhw.run(spec, "run", yes=True, wait=False)
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", PAID)
    assert qhw.run(spec, "run").complete and submitted(service) == 1


def test_work_goes_on_after_the_batch_closes(service, spec, three_jobs):
    service.faults["submit"].extend([None, "closed"])
    assert qhw.run(spec, "run", overrides={"backend.mode": "batch"}, yes=True).complete
    assert [job.body.get("session_id") for job in service.jobs.values()] == ["batch0", None, None]


def test_no_wait_status_and_resume(service, spec, three_jobs, cli):
    service.queue_seconds = 1000
    status, out, _ = cli("run", write_spec(spec), "--out", "run", "--yes", "--no-wait")
    assert status == 0 and "in the queue" in out
    assert [job["state"] for job in qhw.status("run")["jobs"]] == ["queued"] * 3
    assert "reserved" in cli("status", "run")[1]
    status, _, err = cli("run", "spec.yaml", "--out", "run")  # nothing is left to agree to
    assert status == 0 and "3 queued" in err and "QPU s spent" in err and submitted(service) == 3
    service.requests.clear()
    assert qhw.run("spec.yaml", "run").complete and qhw.analyze("run").complete and not service.requests


def test_cancelled_jobs_are_not_sent_again_unasked(service, spec, three_jobs, cli):
    service.queue_seconds = 1000
    qhw.run(write_spec(spec), "run", yes=True, wait=False)
    assert "Cancelled 3" in cli("cancel", "run")[1]
    status, _, err = cli("run", "spec.yaml", "--out", "run", "--yes")
    assert status == 1 and "--resend-cancelled" in err and submitted(service) == 3
    assert cli("run", "spec.yaml", "--out", "run", "--yes", "--resend-cancelled")[0] == 0 and submitted(service) == 6


def test_one_job_that_times_out_loses_nothing_of_the_others(service, spec, three_jobs):
    service.faults["submit"].extend([None, "Timeout"])
    with pytest.raises(qhw.QhwError, match=r"1 of 3 jobs"):
        qhw.run(spec, "run", yes=True)
    assert len(list(Path("run/counts").iterdir())) == 2 and submitted(service) == 3
    with pytest.raises(qhw.InputError, match="consent"):
        qhw.run(spec, "run")
    result = qhw.run(spec, "run", yes=True)
    assert submitted(service) == 4 and result.results["cost"]["qpu_seconds"] == pytest.approx(service.charged, abs=1e-3)


@pytest.mark.parametrize("fault", ["accept_then_502", "accept_then_drop", "late"])
def test_an_unanswered_submission_is_found_again(service, spec, fault):
    service.faults["submit"].append(fault)
    service.tag_lag = 120
    assert qhw.run(spec, "run", yes=True).complete and len(service.jobs) == 1


def test_copies_from_the_clients_own_retries_are_cancelled(service, spec, monkeypatch):
    monkeypatch.setattr(Client, "_limit_http_retries", lambda self: None)
    service.faults["submit"].append("accept_then_502")
    service.queue_seconds = 100
    qhw.run(spec, "run", yes=True)
    assert sorted(service.state(job)["status"] for job in service.jobs.values()) == ["Cancelled", "Completed"]


def test_the_submission_rate_is_kept(service, spec, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 600)
    qhw.run(spec, "run", yes=True)
    times = np.array([job.created for job in service.jobs.values()])
    assert len(times) == 7 and (times[5:] - times[:-5] > 60).all()


def test_the_cap_holds_when_the_device_is_slower_than_forecast(service, spec, three_jobs):
    service.slowness = 4
    for _ in range(3):
        with pytest.raises(qhw.QhwError):
            qhw.run(spec, "run", overrides={"shots.max_qpu_seconds": 14}, yes=True)
    assert 0 < service.charged <= 14
    assert qhw.run(spec, "run", yes=True).complete


def test_a_raised_budget_pays_only_for_the_difference(service, spec):
    first = qhw.run(spec, "run", yes=True).results["cost"]
    second = qhw.run(spec, "run", overrides={"shots.per_entry": 300}, yes=True).results["cost"]
    assert [job.executions for job in service.jobs.values()] == [first["shots"], 2 * first["shots"]]
    assert second["shots"] == 3 * first["shots"]


def test_a_sweep_shares_its_cap_and_its_counts(service, spec):
    spec["sweep"] = {"feature_map.bandwidth": [0.2, 0.4], "mitigation.psd": ["clip", "none"]}
    with pytest.raises(qhw.InputError, match="max_qpu_seconds"):
        qhw.run(spec, "sweep", overrides={"shots.max_qpu_seconds": 4}, yes=True)
    asked = []
    assert qhw.run(spec, "sweep", yes=lambda plan: not asked.append(plan), jobs=2).complete
    assert len(asked) == 1 and submitted(service) == 2
    spec["sweep"]["mitigation.psd"] = ["flip"]
    assert qhw.run(spec, "sweep").complete and submitted(service) == 2
    assert qhw.status("sweep")["charged_seconds"] == pytest.approx(service.charged)


def test_predictions_are_paid_for_once_and_under_the_cap(service, spec):
    qhw.run(spec, "run", yes=True)
    rows = [[5.0, 3.5, 1.4, 0.2], [7.0, 3.0, 6.0, 2.1]]
    with pytest.raises(qhw.InputError, match="consent"):
        qhw.predict("run", rows)
    assert qhw.predict("run", rows, yes=True).tolist() == qhw.predict("run", rows).tolist() == ["setosa", "virginica"]
    assert submitted(service) == 2 and qhw.status("run")["charged_seconds"] == pytest.approx(service.charged)


@pytest.mark.parametrize("route", ["token", "search", "backend", "usage", "submit", "listing", "job", "results", None])
def test_no_token_appears_in_any_file_log_or_error(service, spec, cli, caplog, recwarn, route):
    caplog.set_level(0)
    service.faults[route or "submit"].extend([403] * 40 if route else ["Failed"] * 40)
    _, out, err = cli("run", write_spec(spec), "--out", "run", "--yes", "--set", f"backend.instance={FREE}")
    said = [out, err, caplog.text, *(str(warning.message) for warning in recwarn), *cli("status", "run")[1:]]
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(
        secret in text for text in [*map(str.encode, said), *written] for secret in (TOKEN.encode(), b"eyJhbGc")
    )
    assert not any(FREE.encode() in content for content in written)


def test_the_days_calibration_replays_on_aer(service, spec, cli):
    measured = qhw.run(spec, "run", yes=True)
    assert cli("calibrations", "save", "small")[0] == 0
    (saved,) = Path("calibrations").iterdir()
    assert saved.read_bytes() == Path("run/calibration.json").read_bytes() and "2026-04" in saved.name
    assert load_device(str(saved)).qubits == load_device("kingston").qubits[:8]
    assert load_device(str(saved)).rep_delay_us == pytest.approx(250)
    replay = qhw.run(spec, "replay", overrides={"backend.kind": "aer", "backend.device": str(saved)})
    assert replay.results["circuit"] == measured.results["circuit"]


def test_the_intent_is_on_disk_before_the_request(service, spec):
    seen = []

    def look(route, after):
        if route == "submit" and not after:
            seen.extend(sqlite3.connect("run/ledger.sqlite").execute("SELECT tag, state FROM attempts"))

    service.on_request = look
    qhw.run(spec, "run", yes=True)
    assert seen == [(service.jobs["job000"].body["tags"][1], "sending")]


def test_tests_cannot_leave_loopback():
    import sys

    with pytest.raises(ConnectionRefusedError, match="may not reach"):
        sys.audit("socket.connect", None, ("service.invalid", 443))  # only the event; no socket is opened


def test_a_new_budget_keeps_the_cap(service, spec):
    spec["shots"]["max_qpu_seconds"] = 5
    with pytest.raises(qhw.InputError, match="max_qpu_seconds of 5"):
        qhw.run(spec, overrides=["shots=4000"], yes=True)
    with pytest.raises(qhw.InputError, match="max_qpu_seconds of 5"):
        qhw.run({**spec, "sweep": {"shots": [100, 200]}}, yes=True)
    assert not submitted(service)


def test_new_jobs_go_only_to_the_instance_that_is_named_now(service, spec):
    qhw.run(spec, "run", overrides={"backend.instance": "my-premium"}, yes=True)
    for instance in ("my-open", None):
        with pytest.raises(qhw.InputError, match="not the one named now"):
            qhw.run(spec, "run", overrides={"backend.instance": instance, "shots.per_entry": 300}, yes=True)
    assert submitted(service) == 1


def test_a_refusal_for_now_is_tried_again_without_waiting(service, spec):
    service.faults["submit"].append(429)
    service.queue_seconds = 1000
    assert not qhw.run(spec, "run", yes=True, wait=False).complete and len(service.jobs) == 1


def test_changes_that_need_no_new_counts_pay_nothing(service, spec):
    with pytest.raises(qhw.InputError, match="below the 2 measured bits"):
        qhw.run(spec, overrides={"mitigation.tolerance": 2}, yes=True)
    first = qhw.run(spec, overrides={"mitigation.tolerance": 1}, yes=True)
    assert qhw.run(spec, overrides={"mitigation.tolerance": 0, "name": "renamed"}).path == first.path
    sweep = qhw.run({**spec, "sweep": {"mitigation.tolerance": [0, 1]}}, yes=True)
    assert qhw.run({**spec, "name": "renamed", "sweep": {"mitigation.tolerance": [1]}}).path == sweep.path
    assert submitted(service) == 1


def test_a_sweep_pays_for_a_failed_job_only_when_asked_again(service, spec):
    service.queue_seconds = 100
    service.faults["submit"].append("Timeout")
    sweep = qhw.run({**spec, "sweep": {"seed": [1, 2]}}, "sweep", yes=True)
    assert [row["status"] for row in sweep.rows] == ["failed", "done"] and submitted(service) == 2
    assert not qhw.status("sweep")["complete"]


def test_cancel_stops_a_running_sweep_from_sending_more(service, spec):
    service.queue_seconds = 100

    def cancel_after_the_first(event):
        if (
            submitted(service) == 1
            and not service.requests.count("cancel")
            and not event.detail.startswith("submitting")
        ):
            qhw.cancel("sweep")

    sweep = qhw.run({**spec, "sweep": {"seed": [1, 2, 3]}}, "sweep", yes=True, progress=cancel_after_the_first)
    assert submitted(service) == 1 and not service.charged and all("cancelled" in row["error"] for row in sweep.rows)


def test_predictions_from_a_sweep_count_towards_its_cap(service, spec):
    spec["shots"]["max_qpu_seconds"] = 10
    sweep = qhw.run({**spec, "sweep": {"mitigation.psd": ["clip", "none"], "seed": [1, 2]}}, "sweep", yes=True)
    with pytest.raises(qhw.InputError, match="max_qpu_seconds"):
        qhw.predict(sweep.runs[-1].path, np.ones((1, 4)), yes=True)
    assert submitted(service) == 2
