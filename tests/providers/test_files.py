import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from qiskit import qasm2, qasm3, qpy
from qiskit.quantum_info import Statevector

import qhw
from qhw.providers import files
from qhw.store.folder import Folder
from tests.support import off_diagonal
from tests.support.backends import SPEC, answer_outbox, noisy_generic

DEVICE = {"qubits": 3}
FILES = {**SPEC, "backend": {"kind": "files", "device": DEVICE}, "shots": 400}


def written(spec=FILES):
    assert not qhw.run(spec, "run").complete
    return answer_outbox("run")


def test_circuits_go_out_and_counts_come_back_mitigated(cli):
    spec = {**FILES, "backend": {"kind": "files", "device": {"qubits": 3, "coupling": "full", "gate": "cx"}}}
    Path("spec.yaml").write_text(json.dumps({**spec, "shots": 4000}))
    status, out, err = cli("run", "spec.yaml", "--out", "run")
    assert status == 0 and "outbox/round0-0000.qpy" in out + err and "inbox/round0-0000.json" in out + err
    assert [job["state"] for job in qhw.status("run")["jobs"]] == ["queued"]
    answer_outbox("run", noisy_generic())
    assert cli("run", "spec.yaml", "--out", "run")[0] == 0
    results = qhw.load("run").results
    assert results["kernels"]["final"]["rmse"] < min(0.025, results["kernels"]["raw"]["rmse"] / 2)
    assert results["simulated"] is None and "From counts supplied" in results["answer"]


@pytest.mark.parametrize("gate", ["cz", "ecr", "rxx", "ms", "rzz", "iswap"])
@pytest.mark.parametrize("twirling", [True, False])
def test_packed_circuits_in_any_native_gate_give_the_ideal_kernel_without_noise(gate, twirling):
    backend = {"kind": "files", "device": {"qubits": 8, "gate": gate}, "twirling": twirling}
    spec = {**FILES, "data": {**SPEC["data"], "train": 6, "test": 0}, "backend": backend, "shots": 8000}
    written(spec)
    result = qhw.run(spec, "run")
    assert result.results["circuit"]["copies"] == 2
    assert np.abs(result.kernels["raw_train"] - result.kernels["ideal_train"]).max() < 0.025
    with Path("run/outbox/round0-0000.qpy").open("rb") as file:
        used = {name for circuit in qpy.load(file) for name in circuit.count_ops()}
    assert used <= {"rz", "sx", "x", "measure", "rxx" if gate == "ms" else gate}


@pytest.mark.parametrize("language", ["qasm2", "qasm3"])
def test_qasm_files_hold_the_same_circuits(language):
    qhw.run({**FILES, "backend": {**FILES["backend"], "format": language}}, "run")
    with Path("run/outbox/round0-0000.qpy").open("rb") as file:
        circuits = qpy.load(file)
    assert len(list(Path("run/outbox").glob("*.qasm"))) == len(circuits)
    for circuit in circuits[:5]:
        text = Path(f"run/outbox/{circuit.name}.qasm").read_text()
        read = (
            qasm3.loads(text)
            if language == "qasm3"
            else qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
        )
        first, second = (Statevector(one.remove_final_measurements(inplace=False)) for one in (read, circuit))
        assert first.equiv(second) and "// shots: 100" in text


def swap_two_that_differ(counts):
    sure = [at for at, one in enumerate(counts) if max(one.values()) > 90]
    tops = {max(counts[at], key=counts[at].get): at for at in sure}
    a, b = tops["000"], tops["111"]
    counts[a], counts[b] = counts[b], counts[a]
    return counts


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda counts: counts[:-1], "has counts for .* circuits, where the job has"),
        (lambda counts: counts[::-1], "order"),
        (lambda counts: counts[1:] + counts[:1], "order"),
        (swap_two_that_differ, "out of order"),
        (lambda counts: [{key[1:] + key[0]: n for key, n in one.items()} for one in counts], "bit 0 is the rightmost"),
        (lambda counts: [{"000": 99}, *counts[1:]], "circuit 0 has 99 shots, where 100"),
        (lambda counts: [{key: n / 100 for key, n in one.items()} for one in counts], "no whole number"),
        (lambda counts: [{"0" + key: n for key, n in one.items()} for one in counts], "3 bits were measured"),
        (lambda counts: {"counts": counts}, "should be a list"),
    ],
)
def test_spoilt_results_are_refused_and_nothing_is_lost(spoil, message):
    (inbox,) = written()
    good = inbox.read_text()
    inbox.write_text(json.dumps(spoil(json.loads(good))))
    with pytest.raises(qhw.InputError, match=f"round0-0000.json: .*{message}"):
        qhw.run(FILES, "run")
    inbox.write_text(good)
    assert qhw.run(FILES, "run").results["kernels"]["final"]["rmse"] < 0.05


def test_results_of_another_job_or_of_only_some_jobs_are_named(monkeypatch):
    monkeypatch.setattr(files, "MAX_SHOTS_A_CIRCUIT", 50)  # two passes, which differ only in their twirls
    first, second = written()
    counts = first.read_text(), second.read_text()
    first.write_text(counts[1])
    with pytest.raises(qhw.InputError, match="another job's"):
        qhw.run(FILES, "run")
    first.write_text(counts[0])
    second.unlink()
    with pytest.raises(qhw.QhwError, match=r"(?s)1 of 2 jobs are missing.*inbox/round0-0001.json"):
        qhw.run(FILES, "run")
    second.write_text(counts[1])
    assert qhw.run(FILES, "run").complete


def test_counts_as_services_write_them_are_read_and_a_lost_outbox_is_written_again():
    (inbox,) = written()
    counts = json.loads(inbox.read_text())
    inbox.unlink()
    Path("run/outbox/round0-0000.qpy").unlink()
    assert not qhw.run(FILES, "run").complete and Path("run/outbox/round0-0000.qpy").exists()
    inbox.write_text(json.dumps([{hex(int(k, 2)): float(n) for k, n in one.items()} for one in counts]), "utf-8-sig")
    arrays = qhw.run(FILES, "run").kernels
    assert np.abs(off_diagonal(arrays["raw_train"] - arrays["ideal_train"])).max() < 0.1


def test_heads_and_predictions_go_through_their_own_outboxes():
    spec = {**FILES, "data": {**SPEC["data"], "source": "breast_cancer"}}
    written(spec)
    result, rows = qhw.run(spec, "run"), np.ones((1, 30))
    with pytest.raises(qhw.QhwError, match=r"predictions.*outbox/predict"):
        qhw.predict(result, rows)
    answer_outbox("run")
    assert qhw.predict(result, rows).shape == (1,)
    spec["task"] = {"kind": "variational"}
    assert "heads" in qhw.run(spec, "run").answer
    answer_outbox("run")
    assert qhw.run(spec, "run").results["kernels"]["final"]["test_score"] is not None


TINY_SPEC = {
    **FILES,
    "data": {"source": "iris", "train": 6, "test": 0, "features": 2, "classes": ["setosa", "virginica"]},
    "backend": {"kind": "files", "device": {"qubits": 2}},
    "analysis": {"bootstrap": 0},
}


def replace_inbox(inbox_path):
    """Overwrite a noiseless inbox file with the counts of a noisy device."""
    inbox_path.unlink()
    answer_outbox("run", noisy_generic(basis_gates=["cz", "rz", "sx", "x"]))


@pytest.mark.parametrize(
    "count_text", ["9" * 400, "9" * 5000, "1e999", "-1", "NaN", '"100"'], ids=lambda text: text[:5]
)
def test_inbox_rejects_count_out_of_range(count_text):
    (inbox_path,) = written(TINY_SPEC)
    _, *other_counts = json.loads(inbox_path.read_text())
    inbox_path.write_text(f'[{{"00": {count_text}}}, {json.dumps(other_counts)[1:]}')
    with pytest.raises(qhw.InputError, match=r"round0-0000.json: circuit 0 has a count"):
        qhw.run(TINY_SPEC, "run")


def test_outbox_is_rewritten_after_format_change():
    qhw.run(TINY_SPEC, "run")
    for language, header in (("qasm3", "OPENQASM 3"), ("qasm2", "OPENQASM 2")):
        qhw.run(TINY_SPEC, "run", overrides={"backend.format": language})
        assert {path.read_text()[:10] for path in Path("run/outbox").glob("*.qasm")} == {header}


@pytest.mark.parametrize("has_source_digest", [True, False])
def test_finished_run_reads_replaced_inbox(has_source_digest):
    (inbox_path,) = written(TINY_SPEC)
    original_kernel = qhw.run(TINY_SPEC, "run").kernels["raw_train"]
    original_counts = Folder(Path("run")).counts(inbox_path.stem)
    if not has_source_digest:
        stored_arrays = replace(original_counts, source_digest=None).arrays()
        Folder(Path("run")).write_arrays(f"counts/{inbox_path.stem}.npz", stored_arrays)
    replace_inbox(inbox_path)
    kernel = qhw.run(TINY_SPEC, "run").kernels["raw_train"]
    qhw.run(TINY_SPEC, "fresh")
    Path("fresh/inbox", inbox_path.name).write_bytes(inbox_path.read_bytes())
    np.testing.assert_array_equal(kernel, qhw.run(TINY_SPEC, "fresh").kernels["raw_train"])
    assert not np.array_equal(kernel, original_kernel)
    (backup_path,) = Path("run/counts/replaced").iterdir()
    np.testing.assert_array_equal(np.load(backup_path)["counts"], original_counts.table.data)


def test_finished_run_keeps_counts_if_replaced_inbox_is_invalid():
    (inbox_path,) = written(TINY_SPEC)
    expected_kernel = qhw.run(TINY_SPEC, "run").kernels["raw_train"]
    inbox_path.write_text("[]")
    with pytest.raises(qhw.InputError, match="has counts for 0 circuits"):
        qhw.run(TINY_SPEC, "run")
    inbox_path.unlink()
    np.testing.assert_array_equal(qhw.run(TINY_SPEC, "run").kernels["raw_train"], expected_kernel)


def test_run_rejects_replaced_inbox_of_training_step():
    spec = {**TINY_SPEC, "training": {"steps": 2, "batch": 4}}
    (inbox_path,) = written(spec)
    qhw.run(spec, "run")
    replace_inbox(inbox_path)
    with pytest.raises(qhw.InputError, match=f"{inbox_path.name} was replaced"):
        qhw.run(spec, "run")


def test_analyze_rejects_replaced_inbox():
    (inbox_path,) = written(TINY_SPEC)
    qhw.run(TINY_SPEC, "run")
    replace_inbox(inbox_path)
    with pytest.raises(qhw.InputError, match="repeat `qhw run`"):
        qhw.analyze("run")


def test_finished_sweep_reads_replaced_inbox_for_all_points():
    spec = {**TINY_SPEC, "sweep": {"mitigation.readout": ["none", "inverse"]}}
    (inbox_path,) = written(spec)
    original_errors = [row["rmse_raw"] for row in qhw.run(spec, "run").rows]
    replace_inbox(inbox_path)
    first_error, second_error = (row["rmse_raw"] for row in qhw.run(spec, "run").rows)
    assert first_error == second_error
    assert first_error not in original_errors
