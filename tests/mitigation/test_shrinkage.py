"""Shrinkage of concentrated kernels, against the ideal kernel behind planted counts."""

import numpy as np
import pytest

import qhw
from qhw.analysis import repair_psd
from qhw.analysis.tasks import Learner
from qhw.mitigation.gram import gram_stages
from qhw.spec.models import Mitigation
from tests.support import normal, off_diagonal, outside_data, small


def build_ideal(point_count, qubit_count, bandwidth, seed=0):
    x = np.random.default_rng(seed).uniform(0, np.pi, (point_count + 6, qubit_count))
    return qhw.ideal_kernel(qhw.IQP(bandwidth=bandwidth), x, x[:point_count])


def sample_stages(ideal, qubit_count, survival, shot_count, seed=0, **settings):
    probabilities = np.clip(survival * ideal + (1 - survival) / 2**qubit_count, 0, 1)
    gram, size = np.random.default_rng(seed).binomial(shot_count, probabilities) / shot_count, ideal.shape[1]
    gram[:size] = np.triu(gram[:size]) + np.triu(gram[:size], 1).T
    return gram_stages(gram, np.full(gram.shape, shot_count), qubit_count, None, Mitigation(**settings))


def compute_rmse(kernel, ideal):
    return np.sqrt(np.mean((kernel - ideal)[~np.eye(*ideal.shape, dtype=bool)] ** 2))


@pytest.mark.parametrize("shot_count", [100, 1000])
@pytest.mark.parametrize("survival", [0.1, 0.3, 0.9])
@pytest.mark.parametrize("bandwidth", [0.3, 2])
@pytest.mark.parametrize(("point_count", "qubit_count"), [(14, 7), (14, 10), (45, 4)])
def test_final_is_not_worse_than_raw_on_concentrated_kernels(point_count, qubit_count, bandwidth, survival, shot_count):
    ideal = build_ideal(point_count, qubit_count, bandwidth)
    runs = [sample_stages(ideal, qubit_count, survival, shot_count, seed).kernels for seed in range(4)]
    raw, final = (np.mean([compute_rmse(run[stage], ideal) for run in runs]) for stage in ("raw", "final"))
    assert final <= 1.1 * raw


def test_shrinkage_keeps_training_kernel_psd():
    final = sample_stages(build_ideal(14, 7, 2), 7, 0.1, 100).kernels["final"]
    assert np.linalg.eigvalsh(final[:14])[0] > -1e-9


@pytest.mark.parametrize("bandwidth", [0.02, 2])
def test_shrinkage_restores_unit_diagonal_when_noise_dominates(bandwidth):
    final = sample_stages(build_ideal(20, 4, bandwidth), 4, 0.05, 200).kernels["final"]
    np.testing.assert_allclose(final.diagonal(), 1)
    assert np.linalg.eigvalsh(final[:20])[0] > -1e-9


@pytest.mark.parametrize("seed", range(4))
def test_shrinkage_bounds_fidelities_when_ideal_is_near_one(seed):
    assert sample_stages(build_ideal(20, 4, 0.005), 4, 0.5, 200, seed).kernels["final"].max() < 1 + 1e-9


def test_shrinkage_preserves_near_duplicate_in_test_rows():
    ideal = build_ideal(14, 7, 2)
    ideal[-1] = ideal[0]
    stages = sample_stages(ideal, 7, 0.2, 1000)
    assert stages.applied["shrinkage"]["weight"] < 0.5
    assert stages.kernels["final"][-1, 0] > 0.75


def test_shrinkage_is_skipped_when_entries_are_resolved():
    assert "variance_shrinkage" not in sample_stages(build_ideal(14, 4, 0.3), 4, 0.8, 4000).applied["steps"]


def test_shrinkage_is_skipped_for_other_psd_methods():
    assert "variance_shrinkage" not in sample_stages(build_ideal(14, 7, 2), 7, 0.2, 1000, psd="clip").applied["steps"]


def test_repair_resampled_reproduces_shrunk_kernel():
    stages = sample_stages(build_ideal(14, 7, 2), 7, 0.2, 1000)
    np.testing.assert_allclose(stages.repair_resampled(stages.kernels["rescaled"]), stages.kernels["final"])


def test_divergence_matches_finite_difference():
    generator = np.random.default_rng(0)
    noise, probe = ((values := np.triu(generator.normal(size=(80, 80)), 1)) + values.T for _ in range(2))
    kernel = build_ideal(80, 3, 0.2)[:80] + 0.1 * noise
    repair = repair_psd(kernel)
    derivative = (repair_psd(kernel + 1e-6 * probe).matrix - repair.matrix) / 1e-6
    assert repair.get_divergence() == pytest.approx((derivative * probe).sum() / (probe**2).sum(), abs=0.03)


def test_gram_stages_warns_at_low_survival_without_shots():
    notes = gram_stages(np.array([[0.2, 0.01], [0.01, 0.2]]), None, 7, None, Mitigation()).notes
    assert "import again with --shots." in notes[0]


@pytest.mark.parametrize(
    ("kernel", "bandwidth"), [({}, 2), ({"kind": "projected", "gamma": 1}, 0.02)], ids=["inversion", "projected"]
)
def test_run_final_is_not_worse_than_raw_on_concentrated_kernel(kernel, bandwidth):
    backend = {"device": {"qubits": 5, "two_qubit_error": 0.025}, "pack": 1}
    spec = normal(16, 5, bandwidth, kernel=kernel, backend=backend, shots={"per_entry": 100, "folded": 0})
    errors = {stage: values["rmse"] for stage, values in qhw.run(spec).results["kernels"].items() if stage != "ideal"}
    assert errors["rescaled"] > 1.2 * errors["raw"]
    assert errors["final"] < 1.1 * errors["raw"]


def test_forecast_matches_shrunk_kernel():
    backend = {"device": {"qubits": 5, "two_qubit_error": 0.025}, "pack": 1}
    results = qhw.run(normal(16, 5, 2, backend=backend, shots={"per_entry": 100, "folded": 0})).results
    assert results["forecast"]["rmse"] == pytest.approx(results["kernels"]["final"]["rmse"], rel=0.3)


@pytest.mark.parametrize("name", ["plain", "decoupled", "twirled"])
def test_final_is_not_worse_than_raw_on_fez(name):
    gram, ideal = (np.loadtxt(outside_data("fez-zz4") / f"{stem}.csv", delimiter=",") for stem in (name, "ideal"))
    final = gram_stages(gram, np.full(gram.shape, 1024), 4, None, Mitigation()).kernels["final"]
    assert np.linalg.norm(off_diagonal(final - ideal)) < np.linalg.norm(off_diagonal(gram - ideal))


@pytest.fixture
def kernel_rows(monkeypatch):
    """The kernel rows of each call of `Learner.predict`."""
    rows, predict = [], Learner.predict
    monkeypatch.setattr(Learner, "predict", lambda *arguments: rows.append(arguments[2]) or predict(*arguments))
    return rows


def test_prediction_rows_match_test_rows_on_concentrated_fidelity_kernel(kernel_rows):
    backend = {"device": {"qubits": 4, "two_qubit_error": 0.05}, "pack": 1}
    feature_map, data = {"kind": "zz", "bandwidth": 2, "reps": 3}, {"train": 14, "test": 8, "features": 4}
    result = qhw.run(small(data=data, feature_map=feature_map, backend=backend, shots=100, compare=[]))
    qhw.predict(result.path, np.tile([5.0, 3.4, 1.5, 0.2], (8, 1)))
    assert kernel_rows[-1].mean() == pytest.approx(result.kernels["final_test"].mean(), rel=0.25)


def test_prediction_rows_are_shrunk_as_test_rows(kernel_rows):
    data, feature_map = {"train": 14, "test": 8, "features": 4}, {"kind": "iqp", "bandwidth": 0.01}
    spec = small(data=data, feature_map=feature_map, kernel={"kind": "projected", "gamma": 1}, shots=50, compare=[])
    result = qhw.run(spec)
    qhw.predict(result.path, np.tile([5.0, 3.4, 1.5, 0.2], (8, 1)))
    assert kernel_rows[-1].std() < 0.6 * result.kernels["rescaled_test"].std()


def test_shrinkage_does_not_raise_error_of_landmark_kernel(monkeypatch):
    data = {"source": "breast_cancer", "train": 100, "test": 0, "features": 4}
    spec = normal(100, 4, 0.1, shots={"per_entry": 40, "landmarks": 20}) | {"data": data}
    shrunk_error = qhw.run(spec, "run").results["kernels"]["final"]["rmse"]
    monkeypatch.setattr("qhw.mitigation.shrinkage.MAX_WEIGHT", -np.inf)
    assert shrunk_error <= 1.02 * qhw.analyze("run").results["kernels"]["final"]["rmse"]
