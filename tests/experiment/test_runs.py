import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from qiskit import qpy
from qiskit.circuit.library import zz_feature_map

import qhw
from qhw.store.counts import Counts, Kind
from tests.support import normal, off_diagonal, small


def rmse(result, stage="final"):
    return result.results["kernels"][stage]["rmse"]


def test_the_folder_opens_without_qhw():
    qhw.run(small(), "run")
    results, arrays = json.loads(Path("run/results.json").read_text()), np.load("run/kernels.npz", allow_pickle=False)
    names = ["x", "y", "stderr", "error", "ideal", "raw", "readout", "rescaled", "final"]
    assert set(arrays) == {f"{name}_{half}" for name in names for half in ("train", "test")} | {
        "decision_test",
        "predicted_test",
    }
    assert results["format"] == 1 and set(results["cost"]) == {"circuits", "shots", "jobs", "qpu_seconds"}
    for stage, found in results["kernels"].items():
        matrix = arrays[f"{stage}_train"]
        assert found["rmse"] == pytest.approx(
            np.sqrt(np.mean(off_diagonal(matrix - arrays["ideal_train"]) ** 2)), abs=1e-9
        )
        assert found["gamma_max"] == pytest.approx(np.linalg.eigvalsh(matrix)[-1] / 12)
        assert found["geometry"]["rbf"]["g_min"] > 0 and 0 <= found["test_score"] <= 1
    with Path("run/circuit.qpy").open("rb") as file:
        (circuit,) = qpy.load(file)
    assert circuit.count_ops()["cz"] == results["circuit"]["two_qubit_gates"] and circuit.num_parameters
    assert (qhw.run("run/spec.yaml", "again").kernels["raw_train"] == arrays["raw_train"]).all()


def test_a_copied_folder_is_analysed_again_from_its_counts_alone():
    np.save("x.npy", np.random.default_rng(0).normal(size=(18, 3)))
    first = qhw.run(
        small(data={"source": "x.npy"}, feature_map={"kind": "circuit", "source": zz_feature_map(3)}), "run"
    ).kernels
    Path("x.npy").unlink()
    shutil.move("run", "moved")
    assert all((qhw.analyze("moved").kernels[name] == first[name]).all() for name in ("final_train", "final_test"))
    changed = qhw.analyze("moved", overrides=["mitigation.rescale=none", "mitigation.psd=none"]).kernels
    assert (changed["final_train"] == first["readout_train"]).all()
    with pytest.raises(qhw.InputError, match="qhw run"):
        qhw.analyze("moved", overrides=["feature_map.bandwidth=1"])


def test_a_changed_spec_or_file_never_meets_stale_results():
    x = np.random.default_rng(0).normal(size=(18, 3))
    np.save("x.npy", x)
    spec = small(data={"source": "x.npy"})
    first = qhw.run(spec)
    assert qhw.run(spec, overrides=["mitigation.psd=flip"]).path == first.path
    assert qhw.run(spec, overrides=["shots=100"]).results["cost"]["shots"] < first.results["cost"]["shots"]
    with pytest.raises(qhw.InputError, match=r"feature_map\.bandwidth \(there 0\.3, here 0\.4\)"):
        qhw.run(spec, first.path, overrides=["feature_map.bandwidth=0.4"])
    x[3, 1] += 1e-9
    np.save("x.npy", x)
    assert qhw.run(spec).path != first.path
    with pytest.raises(qhw.InputError, match="the data's rows"):
        qhw.run(spec, first.path)
    with pytest.raises(qhw.InputError, match="holds other files"):
        qhw.run(spec, ".")


def test_draws_are_independent_and_repeat_with_the_seed():
    np.save("x.npy", np.tile([[0.0, 0.0], [1.0, 0.5]], (15, 1)))
    spec = small(
        data={"source": "x.npy", "train": 30, "test": 0, "features": None, "shuffle": False},
        backend={"pack": 1},
        shots=40_000,
    )
    first, again, other = (
        qhw.run(spec, f"run{at}", overrides={"shots.seed": seed}) for at, seed in enumerate((1, 1, 2))
    )
    repeats = first.kernels["raw_train"][::2, 1::2].ravel()  # one pair, 225 times, over three jobs
    assert (
        first.results["cost"]["jobs"] == 3
        and 0.85 < repeats.std() / np.sqrt(repeats.mean() * (1 - repeats.mean()) / 40_000) < 1.15
    )
    assert (first.kernels["final_train"] == again.kernels["final_train"]).all()
    assert abs(np.corrcoef(repeats, other.kernels["raw_train"][::2, 1::2].ravel())[0, 1]) < 0.25


@pytest.mark.parametrize(
    ("qubits", "bandwidth", "backend", "target"),
    [(4, 0.25, {}, 0.015), (6, 0.2, {}, 0.02), (5, 0.22, {"device": "pittsburgh", "noise": {"coherent": 0.04}}, 0.02)],
)
def test_sixty_qpu_seconds_reach_the_target_and_the_forecast(qubits, bandwidth, backend, target):
    result = qhw.run(normal(100, qubits, bandwidth, backend=backend, shots={"qpu_seconds": 60}))
    assert rmse(result) <= target and 57 < result.results["cost"]["qpu_seconds"] <= 60
    assert 1 / 1.5 < result.results["forecast"]["rmse"] / rmse(result) < 1.5 and not result.results["warnings"]


def test_unfolding_and_anchors_cut_the_bias_of_plain_rescaling():
    result = qhw.run(normal(30, 6, 0.2, shots={"exact": True, "folded": 0}, backend={"pack": 1}))
    corrected, ideal, floor = result.kernels["readout_train"], result.kernels["ideal_train"], 2.0**-6
    survival = (corrected.diagonal().mean() - floor) / (1 - floor)
    plain = np.sqrt(np.mean(off_diagonal((corrected - (1 - survival) * floor) / survival - ideal) ** 2))
    assert rmse(result, "rescaled") < 0.5 * plain and not result.kernels["stderr_train"].any()
    sampled = qhw.run(normal(30, 6, 0.2, backend={"pack": 1}))
    assert sampled.results["errors"]["bias"] == pytest.approx(rmse(result, "rescaled"), rel=1e-3)


@pytest.mark.parametrize("twirling", [True, "sampled"])
def test_intervals_hold_the_infinite_shot_value(twirling):
    spec = normal(20, 3, 0.3, backend={"twirling": twirling, "pack": 3, "noise": {"coherent": 0.1}}, shots=1000)
    limit = qhw.run(spec, overrides={"shots": "exact"}).kernels["rescaled_train"]
    runs = [qhw.run(spec, overrides={"shots.seed": seed}) for seed in range(6)]
    inside = [
        off_diagonal(np.abs(run.kernels["rescaled_train"] - limit) < 1.96 * run.kernels["stderr_train"]) for run in runs
    ]
    assert 0.92 <= np.mean(inside) <= 0.98
    assert (runs[0].results["mitigation"]["twirl_inflation"] > 1.1) == (twirling == "sampled")


def test_every_kind_of_budget():
    assert 0.97e6 < qhw.run(small(shots={"total": 10**6})).results["cost"]["shots"] <= 10**6
    assert 0.7 < rmse(qhw.run(normal(50, 3, 0.3, shots={"target_error": 0.02}))) / 0.02 < 1.3
    with pytest.raises(qhw.InputError, match="bias alone"):
        qhw.plan(small(shots={"target_error": 1e-5}))
    for name, amount in (("qpu_seconds", 1), ("total", 10), ("per_entry", 1)):
        with pytest.raises(qhw.InputError, match="least that gives an answer") as refusal:
            qhw.plan(small(shots={name: amount}))
        least = json.loads(str(refusal.value).split("answer is ")[1].split(";")[0])
        assert qhw.plan(small(shots={name: least})).cost["jobs"] == 1


def test_raising_the_budget_adds_to_the_counts():
    spec = normal(25, 3, 0.3)
    first = qhw.run(spec, "run", overrides={"shots.qpu_seconds": 4})
    before, kept = rmse(first), Path("run/counts/round0-0000.npz").read_bytes()
    second = qhw.run(spec, "run", overrides={"shots.qpu_seconds": 30})
    assert Path("run/counts/round0-0000.npz").read_bytes() == kept and rmse(second) < 0.4 * before
    assert second.results["cost"]["jobs"] == 2 and 29 < second.results["cost"]["qpu_seconds"] <= 30
    assert qhw.run(spec, "run", overrides={"shots.qpu_seconds": 30}).results["cost"] == second.results["cost"]
    with pytest.raises(qhw.InputError, match="already holds"):
        qhw.run(spec, "run", overrides={"shots.qpu_seconds": 10})


def test_concentration_is_foreseen_with_a_remedy_that_works():
    warning = qhw.plan(normal(30, 7, 3.0, shots=300)).warnings[0]
    assert "concentrated" in warning and "shots an entry" in warning
    better = float(warning.rpartition("bandwidth of ")[2].rstrip("."))
    assert "concentrated" not in str(qhw.plan(normal(30, 7, better, shots=300)).warnings)


def test_landmarks_make_the_cost_linear():
    costs = [qhw.plan(normal(points, 3, 0.2, shots={"landmarks": 20})).cost["entries"] for points in (100, 200, 300)]
    assert np.diff(costs).tolist() == [2000, 2000]
    result = qhw.run(normal(100, 3, 0.2, shots={"landmarks": 20}))
    assert rmse(result) < 0.02 and np.isnan(off_diagonal(result.kernels["stderr_train"])).sum() == 4950 - costs[0]


def test_a_pilot_round_moves_shots_to_the_margin_within_the_budget():
    spec = small(data={"source": "breast_cancer", "train": 40, "test": 10}, shots={"qpu_seconds": 200, "pilot": 0.3})
    result = qhw.run(spec, "run")
    assert (
        190 < result.results["cost"]["qpu_seconds"] <= 200
        and result.results["cost"]["shots"] == qhw.plan(spec).cost["shots"]
    )
    focus = Counts.from_arrays(dict(np.load("run/counts/round1-0000.npz"))).circuits
    entries = focus[focus.kind == Kind.ENTRY]
    assert len(set(zip(entries.first, entries.second))) < 0.8 * len(entries)


def test_drift_is_calibrated_away_job_by_job():
    result = qhw.run(normal(30, 3, 0.3, shots=50_000, backend={"pack": 1, "noise": {"drift": 0.5, "gates": 4}}), "run")
    jobs = [Counts.from_arrays(dict(np.load(path))) for path in Path("run/counts").iterdir()]
    survivals = [job.table[job.circuits.kind == Kind.SURVIVAL][:, 0].mean() / 50_000 for job in jobs]
    assert np.ptp(survivals) > 0.03 and rmse(result) < 0.008


def test_trajectories_serve_tolerance_and_refuse_infinite_shots():
    backend = {"device": {"qubits": 18, "readout_error": 0.2}, "pack": 1, "engine": "aer"}
    data = {"source": "normal", "train": 3, "test": 0, "features": 36}
    spec = small(data=data, feature_map={"kind": "covariant", "bandwidth": 0.4}, backend=backend, shots=40)
    results = qhw.run(spec).results
    assert results["ideal"]["method"] == "mps" and 3 <= results["mitigation"]["tolerance"] <= 8
    with pytest.raises(qhw.InputError, match="needs probabilities"):
        qhw.plan(spec, overrides=["shots=exact"])


def test_tolerance_is_refused_on_counts_that_cannot_bear_it():
    qhw.run(small(), "run")
    with pytest.raises(qhw.InputError, match="Measure again"):
        qhw.analyze("run", overrides=["mitigation.tolerance=1"])
    assert qhw.load("run").complete
    assert qhw.run(small(mitigation={"tolerance": 1})).results["mitigation"]["tolerance"] == 1


def test_bandwidth_by_target_and_by_cross_validation():
    tuned = qhw.run(small("exact", feature_map={"kind": "iqp", "bandwidth": {"gamma_max": 0.4}})).results
    assert tuned["kernels"]["ideal"]["gamma_max"] == pytest.approx(0.4, abs=1e-5)
    with pytest.raises(qhw.InputError, match=r"no bandwidth gives gamma_max 0\.13"):
        qhw.run(small("exact", feature_map={"kind": "iqp", "bandwidth": {"gamma_max": 0.13}}))
    chosen = qhw.run(small("exact", data={"train": 45}, feature_map={"kind": "iqp", "bandwidth": [30, 0.2, 50]}))
    assert chosen.results["feature_map"]["bandwidth"] == 0.2


@pytest.mark.parametrize("kind", ["exact", "aer"])
def test_predictions_for_new_rows(kind):
    from sklearn.datasets import load_iris

    iris = load_iris()
    qhw.run(small(kind, data={"train": 45}), "run")
    lines = [";".join(iris.feature_names[::-1]).upper(), *(";".join(map(str, row[::-1])) for row in iris.data[::5])]
    Path("new.csv").write_text("\n".join(lines))
    predicted = qhw.predict("run", "new.csv")
    assert (predicted == iris.target_names[iris.target[::5]]).mean() > 0.85
    assert (predicted == qhw.predict("run", iris.data[::5])).all()
    if kind == "aer":
        (measured,) = Path("run/predictions").glob("*/rounds/*.npz")
        assert (np.load(measured)["kind"] == Kind.ENTRY).sum() < 30 * 45


def test_small_targets_are_learned_and_are_no_classes():
    x = np.random.default_rng(0).normal(size=(60, 3))
    np.savez("rows.npz", x=x, y=1e-6 * (2 * x[:, 0] + x[:, 1]))
    result = qhw.run(small("exact", data={"source": "rows.npz", "train": 40, "test": 20}), "run")
    np.savez("large.npz", x=x, y=1e3 * (2 * x[:, 0] + x[:, 1]))
    large = qhw.run(small("exact", data={"source": "large.npz", "train": 40, "test": 20}))
    np.testing.assert_allclose(1e9 * qhw.predict(result, x), qhw.predict(large, x), atol=10)
    assert np.corrcoef(qhw.predict(result, x), 2 * x[:, 0] + x[:, 1])[0, 1] > 0.85
    with pytest.raises(qhw.InputError, match="40 classes"):
        qhw.analyze("run", overrides=["task.kind=svc"])


def test_a_kernel_that_loses_to_a_constant_is_not_ahead():
    x = np.linspace(0, 1, 60)[:, None]
    np.savez("rows.npz", x=x, y=np.where(x[:, 0] < 0.67, x[:, 0], 0.3))  # the test rows break with the trend
    data = {"source": "rows.npz", "train": 40, "test": 20, "features": None, "shuffle": False}
    results = qhw.run(small("exact", data=data, feature_map={"kind": "iqp", "bandwidth": 0.9})).results
    assert results["kernels"]["final"]["test_score"] is None  # constant targets have no R²
    verdict = results["verdict"]
    assert verdict["p_values"]["rbf"] < 0.05 < verdict["p_values"]["constant"] and verdict["answer"] != "quantum ahead"


@pytest.mark.parametrize(("kind", "bandwidth", "shots"), [("zz", 0.2, {}), ("heisenberg", 0.02, {"exact": True})])
def test_the_forecast_counts_what_few_landmarks_miss(kind, bandwidth, shots):
    spec = normal(44, 4, 0, feature_map={"kind": kind, "bandwidth": bandwidth}, shots={"landmarks": 3, **shots})
    result = qhw.run(spec)
    assert result.results["forecast"]["rmse"] == pytest.approx(rmse(result), rel=0.2)
    assert max(stage["rmse"] for stage in result.results["kernels"].values()) < 0.4
    with pytest.raises(qhw.InputError, match="more landmarks"):
        qhw.plan(spec, overrides={"shots.target_error": rmse(result) / 2})


def test_a_wide_product_kernel_is_matched_by_its_own_family():
    x = np.random.default_rng(0).normal(size=(120, 100))
    np.savez("rows.npz", x=x, y=x.sum(axis=1))
    spec = {"data": {"source": "rows.npz"}, "feature_map": qhw.Product(bandwidth=0.005), "compare": ["product"]}
    results = qhw.run(spec).results
    assert results["verdict"]["g"] == pytest.approx(1, abs=0.02)
    assert results["baselines"]["product"]["test_score"] > results["kernels"]["final"]["test_score"] - 0.05


def test_the_plan_foresees_bit_flip_tolerance():
    spec = {
        "data": {"source": "cosets", "train": 8, "features": 40},
        "feature_map": {"kind": "covariant"},
        "backend": {"kind": "aer", "device": {"qubits": 20, "readout_error": 0.1}},
    }
    assert any("broader kernel" in note for note in qhw.plan(spec).warnings)
    with pytest.raises(qhw.InputError, match="tolerance: 0"):
        qhw.plan(spec, overrides={"shots.target_error": 0.08})
    assert qhw.plan(spec, overrides={"shots.target_error": 0.08, "mitigation.tolerance": 0}).forecast["rmse"] <= 0.08
