"""Results, directories and paid counts when several calls follow each other."""

from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer.noise import NoiseModel, depolarizing_error

import qhw
from qhw.api import results as results_module
from qhw.store.folder import Folder
from qhw.study.identity import remove_newer_keys
from tests.support.backends import LabWithArchive, answer_outbox, noisy_generic

FEATURES = np.random.default_rng(0).normal(size=(16, 2)).round(3)
SPEC = {
    "data": {"source": "table.csv", "label": "species", "shuffle": False, "train": 8, "test": 2},
    "feature_map": {"kind": "iqp", "bandwidth": 0.3},
    "compare": [],
    "analysis": {"bootstrap": 0},
}
NOISY_SPEC = SPEC | {"backend": {"kind": "aer", "device": {"qubits": 2, "two_qubit_error": 0.05}}, "shots": 2000}


def write_table(header=("width", "height"), classes=("oak", "pine")):
    rows = [f"{width},{height},{classes[int(width > 0)]}" for width, height in FEATURES]
    Path("table.csv").write_text("\n".join([",".join([*header, "species"]), *rows]))


@pytest.fixture(autouse=True)
def _write_default_table(_in_scratch_folder):
    write_table()


def make_paid_spec(backend, **sections):
    return SPEC | {"backend": {"kind": "qiskit", "device": backend, "twirling": False}, "shots": 50, **sections}


@pytest.fixture
def replaced_results():
    """Two results that shared a directory; the second has replaced the first in it."""
    return [qhw.run(NOISY_SPEC, overrides={"mitigation.rescale": value}) for value in ("none", "survival")]


def test_result_keeps_values_after_later_run(replaced_results):
    expected = qhw.run(NOISY_SPEC, "new", overrides={"mitigation.rescale": "none"})
    assert replaced_results[0].results == expected.results | {"spec": replaced_results[0].results["spec"]}
    np.testing.assert_array_equal(replaced_results[0].kernels["final_train"], expected.kernels["final_train"])


def test_compare_uses_values_of_each_result(replaced_results):
    assert qhw.compare(replaced_results)[1]["rmse_from_first"] > 0.01


@pytest.mark.parametrize(
    "use_result", [lambda result: qhw.predict(result, FEATURES), qhw.paper, lambda result: result.report]
)
def test_replaced_result_is_rejected_where_directory_is_read(replaced_results, use_result):
    with pytest.raises(qhw.InputError, match="later call"):
        use_result(replaced_results[0])


def test_sweep_result_keeps_values_after_analyze():
    sweep = qhw.run(NOISY_SPEC | {"sweep": {"seed": [0, 1]}})
    expected = qhw.load(sweep.runs[0].path).kernels["final_train"]
    qhw.analyze(sweep, overrides={"mitigation.rescale": "none"})
    np.testing.assert_array_equal(sweep.runs[0].kernels["final_train"], expected)


def test_large_sweep_rejects_replaced_kernels(monkeypatch):
    monkeypatch.setattr(results_module, "MAX_SWEEP_KERNEL_BYTES", 0)
    sweep = qhw.run(NOISY_SPEC | {"sweep": {"seed": [0, 1]}})
    assert sweep.runs[0].kernels["final_train"].shape == (8, 8)
    qhw.analyze(sweep, overrides={"mitigation.rescale": "none"})
    with pytest.raises(qhw.InputError, match="later call"):
        _ = sweep.runs[1].kernels


@pytest.mark.parametrize("sections", [{}, {"sweep": {"seed": [0]}}])
def test_complete_agrees_with_status_when_counts_are_missing(sections):
    result = qhw.run(NOISY_SPEC | sections, "run")
    max(result.path.rglob("counts/*.npz")).unlink()
    assert (qhw.load("run").complete, qhw.status("run")["complete"]) == (False, False)


@pytest.mark.parametrize("sections", [{}, {"sweep": {"seed": [0]}}])
def test_renamed_columns_take_effect_in_same_directory(sections):
    qhw.run(SPEC | sections, "run")
    write_table(header=("height", "width"))
    result = qhw.run(SPEC | sections, "run")
    predictions = qhw.predict(result.runs[0] if sections else result, "table.csv")
    assert predictions.tolist() == qhw.predict(qhw.run(SPEC, "new"), "table.csv").tolist()


def test_changed_missing_key_takes_effect_in_same_directory():
    qhw.run(SPEC, "run")
    result = qhw.run(SPEC, "run", overrides={"data.missing": "median"})
    median_row = [1.5, np.median(FEATURES[:8, 1])]
    assert qhw.predict(result, [[1.5, np.nan]]).tolist() == qhw.predict(result, [median_row]).tolist()


@pytest.mark.parametrize("output_directory", [None, "run"])
@pytest.mark.parametrize(
    "overrides", [{"task.C": 10.0}, {"feature_map.bandwidth": 0.3}, {"feature_map.bandwidth": [0.3], "name": "other"}]
)
def test_paid_circuits_are_not_sent_again_for_same_bandwidth(output_directory, overrides):
    backend = LabWithArchive()
    spec = make_paid_spec(backend, feature_map={"kind": "iqp", "bandwidth": [0.3, 1e-6]})
    qhw.run(spec, output_directory, yes=True)
    job_count = len(backend.jobs)
    result = qhw.run(spec, output_directory, overrides=overrides, yes=True)
    assert result.results["feature_map"]["bandwidth"] == 0.3
    assert len(backend.jobs) == job_count


def test_paid_circuits_serve_renamed_classes():
    backend = LabWithArchive()
    original = qhw.run(make_paid_spec(backend), yes=True)
    write_table(classes=("elm", "fir"))
    result = qhw.run(make_paid_spec(backend))  # without consent, so nothing can be sent
    assert set(result.kernels["y_train"]) == {"elm", "fir"}
    assert set(qhw.load(original.path).kernels["y_train"]) == {"oak", "pine"}


def test_paid_counts_are_not_reused_for_other_bandwidth():
    spec = make_paid_spec(LabWithArchive(), feature_map={"kind": "iqp", "bandwidth": [0.3]})
    qhw.run(spec, "run", yes=True)
    with pytest.raises(qhw.InputError, match="another experiment"):
        qhw.run(spec, "run", overrides={"feature_map.bandwidth": [0.31]}, yes=True)


def test_sweep_pays_once_for_points_that_select_same_bandwidth():
    single_backend, sweep_backend = LabWithArchive(), LabWithArchive()
    feature_map = {"kind": "iqp", "bandwidth": [0.3, 1e-6]}
    qhw.run(make_paid_spec(single_backend, feature_map=feature_map), "single", yes=True)
    for values in ([1.0, 10.0], [1.0, 10.0, 100.0]):
        spec = make_paid_spec(sweep_backend, feature_map=feature_map, sweep={"task.C": values})
        result = qhw.run(spec, "sweep", yes=True)
    assert [run.results["kernels"]["final"]["C"] for run in result.runs] == values
    assert len(sweep_backend.jobs) == len(single_backend.jobs)


def test_paid_sweep_takes_same_shots_for_target_error_in_any_order():
    shot_counts = []
    for index, values in enumerate((["none", "polynomial"], ["polynomial", "none"])):
        spec = make_paid_spec(
            LabWithArchive(max_shots=10**6), shots={"target_error": 0.05}, sweep={"kernel.outer": values}
        )
        shot_counts.append(qhw.plan(spec, f"sweep{index}").cost["shots"])
    assert shot_counts[0] == shot_counts[1]


def test_simulated_sweep_point_equals_single_run_for_target_error():
    spec = NOISY_SPEC | {"shots": {"target_error": 0.05}}
    sweep = qhw.run(spec | {"sweep": {"kernel.outer": ["none", "polynomial"]}}, "sweep")
    expected = qhw.run(spec, "single", overrides={"kernel.outer": "polynomial"})
    assert sweep.runs[1].results["cost"] == expected.results["cost"]


def make_noise_model(probability):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(probability, 2), ["cz"])
    return model


def make_circuit(factor):
    circuit = QuantumCircuit(2, name="map")
    for qubit, parameter in enumerate(ParameterVector("x", 2)):
        circuit.ry(factor * parameter, qubit)
    return {"kind": "circuit", "source": circuit}


@pytest.mark.parametrize(
    ("key", "values", "expected_labels"),
    [
        ("backend.noise.model", [make_noise_model(0.01), make_noise_model(0.2)], ["NoiseModel 1", "NoiseModel 2"]),
        ("feature_map", [make_circuit(1), make_circuit(2)], ["circuit QuantumCircuit 1", "circuit QuantumCircuit 2"]),
        ("mitigation", [{"rescale": "none"}, {"psd": "none"}], ['{"rescale": "none"}', '{"psd": "none"}']),
    ],
)
def test_sweep_gives_distinct_values_distinct_points(key, values, expected_labels):
    rows = qhw.run(NOISY_SPEC | {"sweep": {key: values}}).rows
    assert [row[key] for row in rows] == expected_labels
    assert rows[0]["rmse"] != rows[1]["rmse"]


def test_sweep_rejects_paid_backends_with_same_name():
    spec = make_paid_spec(LabWithArchive(), sweep={"backend.device": [LabWithArchive(), LabWithArchive(noisy=True)]})
    with pytest.raises(qhw.InputError, match="cannot be told apart"):
        qhw.run(spec, yes=True)


@pytest.mark.parametrize(("source", "expected_counts"), [("iris", [6, 40]), ("table.csv", [6, 14])])
def test_small_run_accepts_swept_null_train(source, expected_counts):
    data = {"source": source, "features": 2, "test": 2} | ({} if source == "iris" else {"label": "species"})
    result = qhw.run(SPEC | {"data": data, "sweep": {"data.train": [6, None]}}, small=True)
    assert [run.results["data"]["train"] for run in result.runs] == expected_counts


def test_training_is_repeated_when_metric_changes_class_weights():
    spec = SPEC | {"data": {"source": "wine", "train": 20, "test": 4, "features": 2}, "training": {"steps": 2}}
    qhw.run(spec, "run")
    with pytest.raises(qhw.InputError, match="class_weight"):
        qhw.run(spec, "run", overrides={"task.metric": "balanced_accuracy"})


def convert_to_earlier_release(path):
    """Rewrite the manifest in `path` as release 0.3.0 would have written it."""
    manifest = (directory := Folder(Path(path))).manifest()
    directory.write_manifest(manifest.replace(identity=remove_newer_keys(manifest.identity), versions={"qhw": "0.3.0"}))


def test_run_of_earlier_release_resumes_without_newer_identity_keys():
    spec = NOISY_SPEC | {"training": {"steps": 1, "batch": 4}, "mitigation": {"tolerance": 1}}
    expected = qhw.run(spec, "run").results["training"]["parameters"]
    convert_to_earlier_release("run")
    assert qhw.run(spec, "run").results["training"]["parameters"] == expected


def test_run_of_earlier_release_rejects_changed_newer_identity_key():
    spec = SPEC | {"training": {"steps": 1}}
    qhw.run(spec, "run")
    convert_to_earlier_release("run")
    with pytest.raises(qhw.InputError, match="class_weight"):
        qhw.run(spec, "run", overrides={"task.class_weight": "balanced"})


BANDWIDTH_LIST_SPEC = SPEC | {"feature_map": {"kind": "iqp", "bandwidth": [0.3, 1e-6]}, "shots": 50}
FILES_SPEC = BANDWIDTH_LIST_SPEC | {"backend": {"kind": "files", "device": {"qubits": 2}, "twirling": False}}


def test_pending_sweep_of_earlier_release_is_not_sent_again():
    spec = FILES_SPEC | {"sweep": {"mitigation.psd": ["clip"]}}
    qhw.run(spec, "sweep")
    (point_path,) = Path("sweep").glob("psd=*")
    convert_to_earlier_release(point_path.rename(point_path.with_name("psd=clip-0000-earlierkey")))
    qhw.run(spec, "sweep")
    assert len(list(Path("sweep").rglob("outbox/*.qpy"))) == 1


def test_pending_sweep_is_not_sent_again_without_its_leader():
    for values in ([1.0, 10.0], [10.0]):
        qhw.run(FILES_SPEC | {"sweep": {"task.C": values}}, "sweep")
    assert len(list(Path("sweep").rglob("outbox/*.qpy"))) == 1


def test_replaced_inbox_reaches_points_with_same_circuits():
    spec = FILES_SPEC | {"sweep": {"task.C": [1.0, 10.0]}}
    qhw.run(spec, "sweep")
    (inbox_path,) = answer_outbox("sweep")
    original_error = qhw.run(spec, "sweep").rows[1]["rmse_raw"]
    inbox_path.unlink()
    answer_outbox("sweep", noise_of=noisy_generic())
    errors = [row["rmse_raw"] for row in qhw.run(spec, "sweep").rows]
    assert errors[1] == errors[0]
    assert errors[1] != original_error


def test_sweep_tops_up_shared_circuits_once():
    backend = LabWithArchive()
    spec = make_paid_spec(backend, feature_map=BANDWIDTH_LIST_SPEC["feature_map"], sweep={"task.C": [1.0, 10.0]})
    for shot_count in (50, 100, 200):
        qhw.run(spec | {"shots": shot_count}, "sweep", yes=True)
    assert [job.result().results[0].shots for job in backend.jobs.values()] == [50, 50, 100]
