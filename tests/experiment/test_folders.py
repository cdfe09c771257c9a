"""Refusals that leave a folder alone, folders that travel, and reports that say what was done."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map

import qhw
from tests.support import ROOT, normal, small, write_spec


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "change",
    [{"shots": 8000, "mitigation.tolerance": 1}, {"mitigation.tolerance": 1}, {"task.kind": "svr"}, {"shots": 10}],
)
def test_a_refusal_leaves_the_folder_as_it_was(change):
    qhw.run(small(), "run")
    before = contents("run")
    with pytest.raises(qhw.InputError):
        qhw.run(small(), "run", overrides=change)
    assert contents("run") == before


def test_a_folder_without_its_manifest_serves_nobody():
    qhw.run(small(), "run")
    Path("run/run.json").unlink()
    before = contents("run")
    with pytest.raises(qhw.InputError, match=r"lost its run\.json"):
        qhw.run(small(), "run", overrides={"feature_map.bandwidth": 0.8})
    assert contents("run") == before


def study(**more):
    Path("study").mkdir()
    shutil.copy(ROOT / "calibrations" / "example-line.json", "study/device.json")
    np.savez("study/rows.npz", x=(x := np.random.default_rng(0).normal(size=(30, 3))), y=x[:, 0] > 0)
    spec = small(data={"source": "rows.npz"}, backend={"device": "device.json", "pack": 1}, **more)
    return qhw.run(write_spec(spec, "study/spec.yaml"), "study/runs/first")


def test_a_spec_runs_again_after_its_study_has_moved():
    first = study().kernels
    shutil.move("study", "moved")
    assert str(Path.cwd()).encode() not in b"".join(contents("moved").values())
    assert (qhw.run("moved/runs/first/spec.yaml", "again").kernels["final_test"] == first["final_test"]).all()
    assert len(qhw.run("moved/runs/first/spec.yaml", overrides={"data.train": 20}).kernels["x_train"]) == 20


def test_a_spec_runs_again_when_only_its_folder_was_sent():
    first = study().kernels
    shutil.move("study/runs/first", "sent")
    shutil.rmtree("study")
    for out in ("again", "sent"):
        assert (qhw.run("sent/spec.yaml", out).kernels["final_test"] == first["final_test"]).all()
    assert "rows.npz" in Path("sent/spec.yaml").read_text() and len(qhw.status("sent")["jobs"]) == 1
    assert (
        qhw.run("sent/spec.yaml", overrides={"feature_map.bandwidth": 0.5}).results["feature_map"]["bandwidth"] == 0.5
    )
    with pytest.raises(qhw.InputError, match="seed cannot be changed"):
        qhw.run("sent/spec.yaml", overrides={"seed": 1})


def test_a_sweep_keeps_its_spec():
    rows = study(sweep={"feature_map.bandwidth": [0.2, 0.4]}).rows
    shutil.move("study", "moved")
    assert qhw.run("moved/runs/first/spec.yaml", "again").rows == rows
    own = qhw.run(small("exact", feature_map=zz_feature_map(3), repeats=2), "own").rows
    assert [row["gamma_max"] for row in qhw.run("own/spec.yaml").rows] == [row["gamma_max"] for row in own]


def test_forecasts_and_warnings_follow_the_mitigation():
    spec = normal(20, 6, 0.15, backend={"noise": {"gates": 3}, "pack": 1})
    fresh = [qhw.run(spec, name, overrides={"mitigation.rescale": name}).results for name in ("none", "survival")]
    assert "damped" in str(fresh[0]["warnings"]) and not fresh[1]["warnings"]
    points = [run.results for run in qhw.run({**spec, "sweep": {"mitigation.rescale": ["none", "survival"]}}).runs]
    swapped = [
        qhw.analyze(a, overrides={"mitigation.rescale": b}).results
        for a, b in (("survival", "none"), ("none", "survival"))
    ]
    for expected, *others in zip(fresh, points, swapped):
        for found in others:
            assert found["forecast"]["bias"] == pytest.approx(expected["forecast"]["bias"])
            assert found["warnings"] == expected["warnings"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("data.label", "nonesuch"),
        ("data.beta", 2),
        ("kernel.gamma", 5),
        ("kernel.degree", 2),
        ("task.ridge", 10),
        ("task.layers", 2),
        ("backend.mode", "batch"),
        ("shots.landmarks", 50),
        ("analysis.classical_iqp_reps", 2),
    ],
)
def test_a_key_without_effect_is_named(key, value):
    assert [note for note in qhw.plan(small(), overrides={key: value}).warnings if f"{key} is ignored" in note]
    assert f"{key} is ignored" in str(qhw.run(small(), overrides={key: value}).results["warnings"])


def test_a_sweep_names_only_the_keys_that_serve_no_case():
    sweep = qhw.run(small(task={"C": 3, "layers": 2}, sweep={"task.kind": ["svc", "fidelity"]}))
    assert "task.layers" in str(sweep.warnings) and "task.C" not in str(sweep.warnings)


@pytest.mark.parametrize("more", [{}, {"repeats": 2}])
def test_a_simulation_of_many_hours_asks_first(more):
    spec, asked = normal(100, 40, 0, feature_map={"kind": "product"}, backend={"pack": 1, "engine": "aer"}, **more), []
    with pytest.raises(qhw.InputError, match=r"core-hours.*--yes"):
        qhw.run(spec, "run", yes=asked.append)
    assert len(asked) == 1 and not Path("run").exists() and "core-hours" in str(qhw.plan(spec).warnings)


def test_a_run_leaves_the_warning_filters_alone():
    qhw.run(small("exact", training={"steps": 2}))  # libraries add their own when they are imported
    with warnings.catch_warnings():
        warnings.resetwarnings()
        qhw.run(small("exact", training={"steps": 3}))
        assert not warnings.filters
