import csv
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import qhw
from qhw.providers import aer
from qhw.simulation import model
from qhw.sweep.workers import Workers
from tests.support import small, write_spec

GRID = {"backend.noise.gates": [1, 3], "shots.per_entry": [200, 2000], "mitigation.rescale": ["survival", "none"]}


def spy(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def test_shared_work_is_done_once_and_a_sweep_resumes(monkeypatch):
    qhw.plan(small(sweep=GRID))  # its trial runs are kept, and so are not counted below
    simulated, measured = spy(monkeypatch, model, "simulate"), spy(monkeypatch, aer.AerProvider, "fetch")
    sweep = qhw.run(small(sweep=GRID), "sweep")
    assert len(sweep.runs) == 8 and len(measured) == 4 and len(simulated) == 2 * 2  # noise levels x copies
    alone = qhw.run(small(backend={"noise": {"gates": 3}}, shots=2000, mitigation={"rescale": "none"}))
    assert (alone.kernels["final_train"] == sweep.runs[-1].kernels["final_train"]).all()
    rows = list(csv.DictReader(Path("sweep/summary.csv").read_text().splitlines()))
    assert [float(row["rmse"]) for row in rows] == [run.results["kernels"]["final"]["rmse"] for run in sweep.runs]

    measured.clear()
    before = sweep.runs[0].report.stat().st_mtime_ns
    sweep.runs[3].report.unlink()
    grown = qhw.run(small(sweep={**GRID, "backend.noise.gates": [1, 2, 3]}), "sweep")
    assert [job.name[:5] for _, _, job in measured].count("round") == 2
    assert len(grown.runs) == 12 and grown.runs[0].report.stat().st_mtime_ns == before


def test_cases_repeats_and_a_failed_point(cli):
    cases = [
        {"name": "=cmd|'x'!A1", "grid": {"feature_map.bandwidth": [0.1, 0.5]}},
        {"data.features": 9},
        {"backend.kind": "aer", "backend.pack": 99},
    ]
    status, _, err = cli("run", write_spec(small("exact", sweep=cases, repeats=2)), "--out", "sweep")
    assert status == 1 and "data.features is 9" in err and "holds only" in err
    assert [row["status"] for row in qhw.load("sweep").rows] == ["done"] * 4 + ["failed"] * 4
    assert Path("sweep/summary.csv").read_text().splitlines()[1].startswith("'=cmd")


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        ({"backend.noise.gate": [1]}, r"sweep key backend\.noise\.gate.*'gates'"),
        ({"seed": list(range(200)), "shots.seed": list(range(200))}, "past the limit"),
        ({"shots.max_qpu_seconds": [1, 2]}, "whole sweep"),
    ],
)
def test_a_wrong_sweep_runs_nothing(sweep, expected):
    with pytest.raises(qhw.InputError, match=expected):
        qhw.run(small(sweep=sweep), "sweep")
    assert not Path("sweep").exists()


def test_results_do_not_depend_on_the_workers(monkeypatch):
    from distributed import LocalCluster

    np.save("x.npy", np.random.default_rng(0).normal(size=(18, 3)))
    spec = small(data={"source": "x.npy"}, sweep={**GRID, "seed": [1, 2]})
    serial, local = qhw.run(spec, "one", jobs=1), qhw.run(spec, "two", jobs=2)
    single = qhw.run(small())
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        cluster.get_client() as client,
    ):
        victims, submit = list(client.run(os.getpid).values())[:1], Workers.submit

        def unplug_the_disk(*arguments):
            Path("x.npy").unlink(missing_ok=True)
            return submit(*arguments)

        def kill_a_worker(event):
            if event.stage == "Sweep" and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        monkeypatch.setattr(Workers, "submit", unplug_the_disk)
        remote = qhw.run(spec, "dask", cluster=cluster.scheduler_address, progress=kill_a_worker)
        spread = qhw.run(small(), "spread", cluster=cluster.scheduler_address)
    assert not victims and len(serial.runs) == 16 and serial.rows == local.rows == remote.rows
    assert (spread.kernels["final_train"] == single.kernels["final_train"]).all()
    assert (serial.runs[5].kernels["final_train"] == remote.runs[5].kernels["final_train"]).all()


def test_a_new_point_never_overwrites_the_one_it_copies_from():
    cases = [{"kernel.outer": "none", "shots.per_entry": 100}, {"kernel.outer": "polynomial", "shots.per_entry": 200}]
    (before,) = qhw.run(small("exact", sweep=cases[:1]), "sweep").rows
    after = qhw.run(small("exact", sweep=cases), "sweep").rows
    assert after[0] == before and after[1]["gamma_max"] < before["gamma_max"]
    with pytest.raises(qhw.InputError, match="the sweep varies this key"):
        qhw.analyze(qhw.run(small("exact", sweep={"task.C": [1, 2]})).path, overrides=["task.C=3"])


def test_sampled_training_is_not_shared_between_mitigations():
    spec = small(training={"steps": 3}, shots=100, sweep={"mitigation.rescale": ["survival", "none"]})
    first, second = (run.results["training"]["history"] for run in qhw.run(spec).runs)
    assert first != second


def test_a_sweep_passes_on_what_its_points_noted(cli):
    spec = small(sweep={"backend.noise.gates": [1, 1000]}, plots=[{"x": "backend.noise.gates", "y": "rmze"}])
    _, _, err = cli("run", write_spec(spec), "--out", "sweep")
    for said in (err, Path("sweep/report.html").read_text(encoding="utf-8")):
        assert "1 point(s), such as backend.noise.gates = 1000" in said and "not rescaled" in said and "rmze" in said
    with pytest.raises(qhw.InputError, match="changes nothing on the exact backend"):
        qhw.run(spec, overrides=["backend.kind=exact"])


def test_cases_that_each_change_another_key_stay_apart():
    cases = [{"feature_map.kind": "zz"}, {"feature_map.bandwidth": 0.9}, {"training.loss": "svc"}]
    result = qhw.run(small("exact", sweep=cases))
    assert [row[:3] for row in result.table.rows] == [["zz", "0.3", "-"], ["iqp", "0.9", "-"], ["iqp", "0.3", "svc"]]
    assert list(result.charts["gamma_max against case"].series[0].y) == [row["gamma_max"] for row in result.rows]
    assert (result.path / "summary.csv").read_text().splitlines()[0].count(",error") == 1
    mixed = qhw.run(small("exact", sweep=cases, plots=[{"x": "feature_map.kind", "y": "gamma_max"}]))
    assert "mean over feature_map.bandwidth and training.loss" in next(iter(mixed.charts.values())).caption
