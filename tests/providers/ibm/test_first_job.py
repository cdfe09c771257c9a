"""A run looks at one small job before it spends the rest."""

import numpy as np
import pytest

import qhw
from qhw.mitigation.signal import Figure, worth_shots
from tests.support import write_spec


def timed(spec, seconds, **more):
    return {**spec, "shots": {"qpu_seconds": seconds, **more}}


def registers(job):
    return [register.name for register in job.program.items[0].circuit.cregs]


def lost(service):
    return sum(service.charge(job) for job in service.jobs.values() if service.state(job)["status"] != "Completed")


@pytest.mark.parametrize("what", ["slowness", "shot_slowness"])
@pytest.mark.parametrize(("pace", "budget"), [(0.5, 60), (1, 20), (2.5, 200), (10, 60), (10, 200)])
def test_the_budget_is_met_at_any_pace(service, spec, what, pace, budget):
    setattr(service, what, pace)
    results = qhw.run(timed(spec, budget, max_qpu_seconds=1.2 * budget), "run", yes=True).results
    assert 0.75 * budget <= service.charged <= 1.05 * budget and not lost(service) and len(service.jobs) <= 3
    assert results["cost"]["qpu_seconds"] == service.charged and results["kernels"]["final"]["rmse"] < 0.04
    assert results["cost"]["shots"] == sum(job.executions for job in service.jobs.values())  # the first job's count
    sent = len(service.jobs)
    qhw.run(timed(spec, budget, max_qpu_seconds=1.2 * budget), "run")
    assert len(service.jobs) == sent


def test_the_time_of_the_shots_spares_a_third_job(service, spec):
    service.shot_slowness, service.times_shots = 0.5, True
    qhw.run(timed(spec, 40), "run", yes=True)
    assert len(service.jobs) == 2 and 37 <= service.charged <= 41


def test_a_dry_run_gives_the_pace_before_anything_is_paid(service, spec):
    service.shot_slowness, service.has_mocks, spec["backend"]["instance"] = 30, True, "my-premium"
    qhw.run(timed(spec, 100), "run", yes=True)
    assert len(service.dry_runs) == 1 and 90 <= service.charged <= 101 and not lost(service)
    assert service.charge(service.jobs["job000"]) < 12


def test_a_run_of_a_few_seconds_does_not_wait(service, spec):
    assert not qhw.plan(spec).cost["first_job_qpu_seconds"]
    assert qhw.plan(timed(spec, 60)).cost["first_job_qpu_seconds"] == pytest.approx(4.8, abs=0.2)
    qhw.run(timed(spec, 20, first_job=False), "run", yes=True)
    assert len(service.jobs) == 1


def test_a_first_job_samples_entries_where_it_cannot_afford_all(service, spec):
    spec["data"] |= {"train": 40, "test": 0}
    result = qhw.run(timed(spec, 12), "run", yes=True)
    first, rest = (np.load(f"run/counts/round{number}-0000.npz") for number in (0, 1))
    assert (first["kind"] == 0).sum() < 780 == (rest["kind"] == 0).sum() and service.charged <= 12.6
    assert np.isfinite(result.kernels["stderr_train"]).all()


@pytest.mark.parametrize("kernel", ["fidelity", "projected"])
def test_shots_go_to_the_regions_that_work(service, spec, kernel):
    spec |= {"kernel": {"kind": kernel}, "backend": {**spec["backend"], "pack": 3}}
    regions = qhw.plan(spec).circuit["regions"]
    service.spoils = lambda job, circuit, qubit: 0.5 * (qubit not in regions[1] and "cz" in circuit.count_ops())
    results = qhw.run(timed(spec, 30), "run", yes=True).results
    assert [len(registers(job)) for job in service.jobs.values()][:2] == [3, 1]
    assert results["kernels"]["final"]["rmse"] < 0.02 and "region 0" in str(results["warnings"])
    assert [region["used"] for region in results["mitigation"]["regions"]] == [False, True, False]
    qhw.predict("run", [[5.0, 3.4, 1.5, 0.2]], yes=True)
    assert len(registers(list(service.jobs.values())[-1])) == 1


def test_a_dead_device_keeps_the_budget(service, spec):
    service.spoils = lambda job, circuit, qubit: 0.5
    for _ in range(2):
        with pytest.raises(qhw.QhwError, match=r"no signal.*not spent"):
            qhw.run(timed(spec, 60), "run", yes=True)
    assert len(service.jobs) == 1 and service.charged <= 6
    assert qhw.run(timed(spec, 60, first_job=False), "run", yes=True).complete


def test_regions_are_kept_while_they_lower_the_error():
    def kept(*values):
        return worth_shots({at: Figure(value, 0.001) for at, value in enumerate(values)})

    # Two copies halve the variance, which pays for a second one with over 1 / sqrt(3) of the signal.
    assert kept(0.9, 0.53) == [0, 1] and kept(0.5, 0.9) == [1] and kept(0.002, 0.001) == []


def test_one_consent_covers_both_jobs_across_commands(service, spec, cli):
    service.queue_seconds, service.accounting_lag = 400, 100
    path = write_spec(timed(spec, 30))
    assert cli("run", path, "--out", "run", "--yes", "--no-wait")[0] == 0 and len(service.jobs) == 1
    assert not qhw.status("run")["complete"]
    assert cli("run", path, "--out", "run")[0] == 0 and qhw.load("run").complete and service.charged > 22


def test_a_cancel_or_a_larger_budget_needs_new_consent(service, spec):
    service.queue_seconds = 400
    qhw.run(timed(spec, 30), "run", yes=True, wait=False)
    service.clock.sleep(1000)
    with pytest.raises(qhw.InputError, match="consent"):
        qhw.run(timed(spec, 32), "run")
    qhw.cancel("run")
    with pytest.raises(qhw.InputError, match="consent"):
        qhw.run(timed(spec, 30), "run")
    assert len(service.jobs) == 1


def test_shots_that_cost_more_than_agreed_are_asked_for_again(service, spec):
    service.shot_slowness, spec["shots"], asked = 4, {"per_entry": 2000}, []
    qhw.run(spec, "run", yes=lambda plan: not asked.append(plan.to_send.qpu_seconds))
    assert len(asked) == 2 and asked[1] > 2 * asked[0] and not lost(service)
    assert qhw.load("run").results["forecast"]["shots_per_entry"] >= 2000


def test_a_raised_budget_is_spent_at_the_pace_that_was_learned(service, spec):
    service.shot_slowness = 3
    qhw.run(timed(spec, 30), "run", yes=True)
    qhw.run(timed(spec, 90), "run", yes=True)
    assert 80 <= service.charged <= 94 and not lost(service)


def test_a_sweep_sends_all_its_first_jobs_before_it_waits(service, spec):
    service.shot_slowness, service.queue_seconds = 2.5, 4000
    sweep = {**timed(spec, 30), "sweep": {"feature_map.bandwidth": [0.2, 0.3, 0.4]}}
    assert qhw.run(sweep, "run", yes=True).complete and 68 <= service.charged <= 94 and not lost(service)
    created = [job.created for job in service.jobs.values()]
    assert created[2] - created[0] < 1000 and created[5] - created[3] < 1000


def test_the_default_device_has_the_least_error_and_then_the_shorter_queue(service, spec, cli):
    del spec["backend"]["device"]
    spec["backend"]["pack"], spec["data"]["train"] = 1, 30
    ranking = qhw.plan(timed(spec, 8), rank=True).ranking
    assert ranking[0]["device"] == "ibm_quick" and ranking[0]["queue"] == 90  # the longest queue, and the most shots
    assert (
        ranking[0]["shots_per_entry"] > 10 * ranking[1]["shots_per_entry"] and ranking[0]["rmse"] < ranking[1]["rmse"]
    )
    assert qhw.plan(timed(spec, 8)).device == "ibm_quick"
    tied = [row["device"] for row in qhw.plan(spec, rank=True).ranking]  # equal chips, at equal shots
    assert tied.index("ibm_small") < tied.index("ibm_quick")
    status, table, _ = cli("plan", write_spec(timed(spec, 8)), "--rank")
    assert status == 0 and table.splitlines()[1].startswith("ibm_quick") and not service.jobs


def test_a_plan_forecasts_under_both_profiles_and_sizes_by_the_field(service, spec):
    spec["backend"]["twirling"], spec["shots"] = True, {"target_error": 0.01}
    spec["data"]["features"] = 3
    forecast = qhw.plan(spec).forecast
    stated, field = (forecast["profiles"][name] for name in ("calibration", "field"))
    assert field["survival"] < stated["survival"] and stated["rmse"] < field["rmse"] == forecast["rmse"] <= 0.01


def test_a_shorter_delay_is_sent_checked_and_buys_shots(service, spec):
    short = {"backend.rep_delay_us": 50}
    own, quick = (qhw.plan(timed(spec, 60), overrides=overrides) for overrides in ({}, short))
    assert quick.cost["shots"] / own.cost["shots"] == pytest.approx(4.2, abs=0.2) and "assumption" in str(
        quick.warnings
    )
    qhw.run(spec, "run", yes=True, overrides=short)
    assert service.jobs["job000"].delay_us == pytest.approx(50)
    with pytest.raises(qhw.InputError, match="takes 20 to 2000"):
        qhw.run(spec, "other", yes=True, overrides={"backend.rep_delay_us": 10})


def test_training_stops_before_it_passes_a_time_budget(service, spec):
    service.shot_slowness, spec["training"] = 10, {"steps": 4, "batch": 6}
    with pytest.raises(qhw.InputError, match="all its steps would take"):
        qhw.run(timed(spec, 40), "run", yes=True)
    assert service.charged < 25 and qhw.run(timed(spec, 130), "run", yes=True).complete and service.charged <= 136


def test_training_stops_on_a_dead_device(service, spec):
    service.spoils, spec["training"] = lambda job, circuit, qubit: 0.5, {"steps": 4, "batch": 6}
    with pytest.raises(qhw.QhwError, match="no signal"):
        qhw.run(timed(spec, 40), "run", yes=True)
    assert len(service.jobs) == 1


def test_a_head_stays_within_a_time_budget(service, spec):
    service.shot_slowness, spec["task"] = 10, {"kind": "variational"}
    with pytest.raises(qhw.InputError, match=r"task\.shots"):
        qhw.run(timed(spec, 20), "run", yes=True)
    assert service.charged <= 20


def test_a_round_that_was_never_sent_gives_way_to_a_lower_budget(service, spec):
    service.shot_slowness, spec["shots"] = 4, {"per_entry": 2000, "max_qpu_seconds": 40}
    with pytest.raises(qhw.InputError, match="max_qpu_seconds"):
        qhw.run(spec, "run", yes=True)
    assert qhw.run(timed(spec, 30, max_qpu_seconds=40), "run", yes=True).complete and 22 <= service.charged <= 31.5
    assert {job["state"] for job in qhw.status("run")["jobs"]} == {"collected"}


def test_results_from_the_middle_of_a_run_do_not_end_it(service, spec):
    service.queue_seconds, sweep = 400, {**timed(spec, 30), "sweep": {"feature_map.bandwidth": [0.2]}}
    for _ in range(2):
        point = qhw.run(sweep, "run", yes=True, wait=False).rows[0]["folder"]
        service.clock.sleep(1000 * (len(service.jobs) == 1))
    assert qhw.analyze(f"run/{point}").results["cost"]["qpu_seconds"] < 6 and not qhw.status("run")["complete"]
    assert qhw.run(sweep, "run").rows[0]["qpu_seconds"] == service.charged > 22


@pytest.mark.parametrize(("budget", "most"), [(8, 10), (20, 21)])
def test_a_device_too_slow_for_the_budget_does_not_take_more(service, spec, budget, most):
    service.slowness = 10
    for _ in range(1 + (budget > 10)):
        with pytest.raises(qhw.QhwError):
            qhw.run(timed(spec, budget), "run", yes=True)
    assert service.charged <= most


@pytest.mark.parametrize(("budget_seconds", "shot_time_ratio"), [(8, 2), (8, 10), (10, 1.5)])
def test_small_budget_gives_kernel_on_slow_device(service, spec, budget_seconds, shot_time_ratio):
    service.shot_slowness = shot_time_ratio
    assert qhw.run(timed(spec, budget_seconds), "run", yes=True).complete
    assert service.charged <= budget_seconds + 2


def test_small_cap_is_not_lost_on_slow_device(service, spec):
    service.shot_slowness, spec["shots"] = 10, {"per_entry": 400, "max_qpu_seconds": 15}
    with pytest.raises(qhw.InputError, match="max_qpu_seconds"):
        qhw.run(spec, "run", yes=True)
    assert not lost(service)
    assert qhw.analyze("run").results["kernels"]["final"]["rmse"] < 0.15


def test_first_job_timeout_consumes_at_most_half_of_budget(service, spec):
    service.slowness = 12
    with pytest.raises(qhw.InputError, match=r"Raise shots.qpu_seconds to 69 or more"):
        qhw.run(timed(spec, 40), "run", yes=True)
    assert service.charged <= 21
