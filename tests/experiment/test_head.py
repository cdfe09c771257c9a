import numpy as np
import pytest

import qhw
from qhw.execution.collector import Collector
from tests.support import small


def with_head(kind="aer", **more):
    x = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    np.savez("rows.npz", x=x, y=np.sin(x[:, 0]))
    data = {"source": "rows.npz", "train": 20, "test": 30, "features": None, "scale": "none"}
    sections = {"feature_map": {"kind": "product", "reps": 1, "bandwidth": 0.5}, "task": {"kind": "variational"}}
    return small(kind, **{"data": data, **sections, **more})


def paid_head(**more):
    backend = {"device": "small", "twirling": False, "decoupling": False}
    spec = with_head("ibm", backend=backend, shots=32, task={"kind": "variational", "shots": 200}, **more)
    spec["data"] |= {"train": 6, "test": 4}
    return spec


def test_a_head_is_measured_within_the_budget():
    spec = with_head(shots={"qpu_seconds": 40}, backend={"noise": {"readout": 10}})
    planned, results = qhw.plan(spec), qhw.run(spec, "run").results
    assert results["cost"].items() <= planned.cost.items() and results["cost"]["jobs"] == 2
    assert 35 < results["cost"]["qpu_seconds"] <= 40
    scores = {name: stage["test_score"] for name, stage in results["kernels"].items()}
    assert scores["ideal"] == qhw.run(with_head("exact")).results["kernels"]["final"]["test_score"] > 0.9999
    assert 0.98 < scores["final"] < scores["ideal"] and scores["raw"] != scores["final"]
    assert qhw.analyze("run").results["kernels"] == results["kernels"]
    with pytest.raises(qhw.InputError, match="lacks the counts of this variational head"):
        qhw.analyze("run", overrides=["task.layers=2"])


def test_a_head_without_noise_or_shots_is_the_exact_one():
    quiet = {"noise": {"gates": 0, "relaxation": 0, "readout": 0}}
    spec = with_head(shots="exact", backend=quiet, feature_map={"kind": "iqp", "bandwidth": 1.5})
    stages = qhw.run(spec).results["kernels"]
    assert stages["raw"]["test_score"] == pytest.approx(stages["ideal"]["test_score"], abs=1e-4)


def test_a_head_on_ibm_is_in_the_plan_and_paid_for_once(service):
    spec = paid_head(sweep={"mitigation.psd": ["clip", "none"]})
    with pytest.raises(qhw.InputError, match="max_qpu_seconds"):  # enough for either job alone
        qhw.run(spec, "run", overrides={"shots.max_qpu_seconds": 4}, yes=True)
    asked = []
    for _ in range(2):
        rows = qhw.run(spec, "run", yes=lambda plan: not asked.append(plan)).rows
    assert len(asked) == 1 and asked[0].to_send.jobs == len(service.jobs) == len(qhw.status("run")["jobs"]) == 2
    assert [row["qpu_seconds"] for row in rows] == pytest.approx([service.charged] * 2, abs=1e-2)


def test_other_heads_never_buy_the_kernel_again(service):
    def sweep(*cases):
        asked = []
        result = qhw.run(paid_head(sweep=list(cases)), "run", yes=lambda plan: not asked.append(plan))
        assert result.complete and [run.results["task"] for run in result.runs] == [c["task.kind"] for c in cases]
        return [plan.to_send.jobs for plan in asked], len(service.jobs)

    svr, one, two, three = {"task.kind": "svr"}, *({"task.kind": "variational", "task.layers": n} for n in (1, 2, 3))
    assert sweep(svr) == ([1], 1)
    assert sweep(one, svr, two) == ([2], 3)
    assert sweep(two, three) == ([1], 4)


def test_a_declined_head_leaves_the_run_as_it_was(service):
    before = qhw.run(paid_head(), "run", overrides=["task.kind=svr"], yes=True).results
    with pytest.raises(qhw.InputError, match="consent"):
        qhw.run(paid_head(), "run")
    assert qhw.load("run").results == before and len(service.jobs) == 1


def test_a_head_waits_in_the_queue_beside_the_kernel(service):
    service.queue_seconds = 1000
    assert not qhw.run(paid_head(), "run", yes=True, wait=False).complete and len(service.jobs) == 2
    assert qhw.run(paid_head(), "run").complete and len(service.jobs) == 2


def test_a_cap_that_rounding_would_pass_is_refused_before_any_job(service):
    cap = qhw.plan(paid_head()).cost["qpu_seconds"] + 0.1
    with pytest.raises(qhw.InputError, match="Nothing was sent"):
        qhw.run(paid_head(), "run", overrides={"shots.max_qpu_seconds": cap}, yes=True)
    assert not service.jobs


def test_the_kernels_jobs_see_what_the_head_has_reserved(service, monkeypatch):
    seen, run = [], Collector.run

    def watched(collector, *arguments):
        seen.append((list(collector.jobs), [attempt.job for attempt in collector.spending.elsewhere()]))
        return run(collector, *arguments)

    monkeypatch.setattr(Collector, "run", watched)
    service.queue_seconds = 1000
    qhw.run(paid_head(), "run", yes=True)
    kernel, head = ["round0-0000"], ["head-0000"]
    assert seen == [(kernel, []), (head, kernel), (kernel, head), (head, kernel)]
