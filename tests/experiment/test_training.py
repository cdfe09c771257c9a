from pathlib import Path

import numpy as np
import pytest

import qhw
from qhw.simulation import noise_inputs
from tests.support import small


def cosets(kind="aer", **more):
    data = {"source": "cosets", "train": 16, "test": 8, "features": 4}
    training = {"steps": 5, **more.pop("training", {})}
    return small(kind, data=data, feature_map={"kind": "covariant", "theta": 0.6}, training=training, shots=100, **more)


class Interrupted(BaseException):
    pass


def stop_at(step):
    def progress(event):
        if event.stage == "Training" and event.done == step:
            raise Interrupted

    return progress


@pytest.mark.parametrize("optimizer", ["spsa", "shift"])
def test_an_interrupted_run_ends_at_the_same_parameters(optimizer):
    spec = cosets(training={"optimizer": optimizer})
    whole = qhw.run(spec, "whole").results
    with pytest.raises(Interrupted):
        qhw.run(spec, "broken", progress=stop_at(3))
    resumed = qhw.run(spec, "broken").results
    assert resumed["training"] == whole["training"] and resumed["cost"] == whole["cost"]
    assert whole["training"]["parameters"][0] > 1 and whole["cost"]["shots"] <= qhw.plan(spec).cost["shots"]


def test_simulated_training_resumes_from_its_checkpoints(monkeypatch):
    from qhw.study import fitting
    from qhw.training.gradients import Gradients

    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    spec, calls, exact = cosets("exact", training={"optimizer": "adam"}), [], Gradients.exact
    whole = qhw.run(spec, "whole").results["training"]
    with pytest.raises(Interrupted):
        qhw.run(spec, "broken", progress=stop_at(3))
    monkeypatch.setattr(Gradients, "exact", lambda *arguments: calls.append(1) or exact(*arguments))
    assert qhw.run(spec, "broken").results["training"] == whole and len(calls) == 2


def test_each_step_is_one_job_of_56_entries_and_the_plan_counts_them(monkeypatch):
    built, noisy_circuit = [], noise_inputs.noisy_circuit
    monkeypatch.setattr(noise_inputs, "noisy_circuit", lambda *arguments: built.append(1) or noisy_circuit(*arguments))
    spec = cosets(backend={"noise": {"gates": 1.01}})
    planned, results = qhw.plan(spec), qhw.run(spec, "run").results
    steps = sorted(Path("run/counts").glob("step*"))
    assert len(steps) == 5 and all((np.load(step)["kind"] == 0).sum() == 56 for step in steps)
    assert results["cost"].items() <= planned.cost.items()
    assert len(built) <= 5  # noise models: for each copy and for the forecast, but not for each step


def test_training_on_ibm_asks_once_and_keeps_to_the_cap(service):
    spec = cosets(
        "ibm", backend={"device": "small", "twirling": False, "decoupling": False}, training={"steps": 2, "shots": 32}
    )
    spec["data"] |= {"train": 8, "test": 0}
    with pytest.raises(qhw.InputError, match="max_qpu_seconds"):
        qhw.run(spec, "run", overrides={"shots": {"per_entry": 100, "max_qpu_seconds": 6}}, yes=True)
    asked = []
    results = qhw.run(spec, "run", yes=lambda plan: not asked.append(plan)).results
    assert len(asked) == 1 and asked[0].to_send.jobs == len(service.jobs) == 3
    assert results["cost"]["qpu_seconds"] == pytest.approx(service.charged, abs=1e-2)


def test_training_in_simulation_spends_nothing_on_steps():
    results = qhw.run(cosets(training={"simulate": True, "steps": 50})).results
    assert results["cost"]["jobs"] == 1 and results["training"]["optimizer"] == "lbfgs"
    assert (
        results["training"]["parameters"]
        == qhw.run(cosets("exact", training={"steps": 50})).results["training"]["parameters"]
    )


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"training": {"loss": "trace_distance"}}, "complex overlaps"),
        ({"task": {"kind": "helstrom"}}, "complex overlaps"),
        ({"training": {"optimizer": "adam"}}, "true gradients"),
    ],
)
def test_what_shots_cannot_give_is_refused_with_the_reason(more, expected):
    with pytest.raises(qhw.InputError, match=expected):
        qhw.plan(cosets(**more))


@pytest.mark.parametrize(
    ("loss", "regression"),
    [("svc", False), ("ridge", True), ("cluster", False), ("cluster", True), ("pca", False), ("pca", True)],
)
def test_transfer_for_every_matching_pair_of_tasks(loss, regression):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], 272)
    x = np.c_[signs + 0.25 * rng.normal(size=272), rng.normal(size=(272, 2))]
    np.savez("rows.npz", x=x, y=np.sin(x[:, 0]) if regression else signs)
    spec = {"data": {"source": "rows.npz", "train": 60, "test": 0, "scale": "none"}, "compare": []}
    training = {"training": {"loss": loss, "ridge": 0.01}, "task": {"kind": "none", "components": 1, "clusters": 2}}
    first = qhw.run({**spec, **training, "feature_map": qhw.Product(reps=1, bandwidth=0.5)}, "first").results[
        "training"
    ]
    weights = [feature["weight"] for feature in first["features"]]
    assert first["features"][0]["name"] == "column 0" and weights[1] < 0.25 * weights[0]

    spec["data"] |= {"train": 12, "test": 200}
    for task in ("ridge" if regression else "svc", "variational"):
        second = qhw.run(
            {**spec, "feature_map": {"kind": "pretrained", "source": "first"}, "task": {"kind": task}, "seed": 1}, task
        )
        assert (
            second.results["kernels"]["final"]["test_score"] > 0.95
            and second.results["untrained"]["test_score"] is not None
        )
    assert not set(map(bytes, np.load("first/inputs.npz")["x"])) & set(
        map(bytes, np.load("variational/inputs.npz")["x"][12:])
    )


def test_training_never_weakens_the_classical_baseline():
    x = np.random.default_rng(0).normal(size=(120, 3))
    np.savez("rows.npz", x=x, y=x[:, 2] > 0)
    spec = small("exact", data={"source": "rows.npz", "train": 60, "test": 60})
    # This loss never sees the labels, and keeps one direction of the three.
    training = {"loss": "pca", "parameters": ["matrix"], "dimensions": 1, "restarts": 0, "steps": 1}
    plain, trained = (qhw.run({**spec, "training": more}).results["baselines"]["rbf"] for more in (None, training))
    assert trained == {**plain, "inputs": "original"} and plain["test_score"] > 0.9


def test_transfer_knows_its_rows_and_columns_again():
    x = np.random.default_rng(0).normal(size=(60, 3)) * [1, 50, 0.01]

    def second(header, order, digits):
        table = np.c_[x[:, order], x[:, 0] > 0]
        np.savetxt("rows.csv", table, f"%.{digits}g", ",", header=f"{header},y", comments="")
        feature_map = {"kind": "pretrained", "source": "first"} if Path("first").exists() else {"kind": "iqp"}
        spec = {
            "data": {"source": "rows.csv", "label": "y", "train": 20, "test": 20, "test_rows": "next"},
            "feature_map": feature_map,
        }
        return qhw.run({**spec, "compare": [], "seed": digits}, None if Path("first").exists() else "first")

    first, rounded = second("a,b,c", [0, 1, 2], 17), second("C,a,b", [2, 0, 1], 5)
    distances = np.abs(rounded.kernels["x_test"][:, None] - first.kernels["x_train"]).max(axis=2)
    assert distances.min() > 0.01 and rounded.results["kernels"]["final"]["test_score"] > 0.8
    assert "matched by position" in second("a,b,z", [0, 1, 2], 17).results["warnings"][0]
    with pytest.raises(qhw.InputError, match="Rename them"):
        second("z,a,b", [2, 0, 1], 17)


def build_measured_training_spec(qubit_count, tolerance, **backend):
    return small(
        data={"source": "cosets", "train": 6, "test": 0, "features": 2 * qubit_count},
        feature_map={"kind": "covariant", "theta": 1.0},
        backend={"pack": 1, **backend},
        shots=200,
        mitigation={"tolerance": tolerance},
        training={"loss": "alignment", "optimizer": "spsa", "steps": 2, "batch": 4, "shots": 200},
        compare=[],
        analysis={"bootstrap": 0},
    )


def test_measured_training_depends_on_tolerance():
    first, second = (
        qhw.run(build_measured_training_spec(4, tolerance), f"run{tolerance}").results["training"]
        for tolerance in (1, 2)
    )
    assert first["history"] != second["history"]


def test_measured_training_uses_reported_tolerance_when_automatic():
    results = qhw.run(build_measured_training_spec(16, "auto", noise={"readout": 15}), "automatic").results
    tolerance = results["mitigation"]["tolerance"]
    assert tolerance > 0
    assert results["training"]["tolerance"] == tolerance
    explicit = qhw.run(build_measured_training_spec(16, tolerance, noise={"readout": 15}), "explicit").results
    assert explicit["training"]["history"] == results["training"]["history"]
