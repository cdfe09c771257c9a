"""The methods and the report state exactly the recorded mitigation steps, and the origin that is on record."""

import shutil
from pathlib import Path

import pytest

import qhw
from qhw.evaluation.answer import answer
from qhw.mitigation.record import MitigationStep
from qhw.report.mitigation_steps import STEP_DESCRIPTIONS
from qhw.report.paper.latex import escape
from qhw.report.paper.methods import Methods
from qhw.report.paper.references import WORKS, Citations
from qhw.report.paper.stored import StoredRun
from qhw.store.folder import Folder
from tests.support import ROOT, small

SPEC = small(backend={"device": {"qubits": 3}, "pack": 1}, compare=[], analysis={"bootstrap": 0}, shots=200)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    return qhw.run(SPEC, tmp_path_factory.mktemp("methods") / "run").path


def write_methods(*runs):
    return Methods(list(runs), Citations()).latex()


def load_with_steps(run_directory, steps):
    run = StoredRun(Folder(run_directory))
    run.results["mitigation"] |= {"steps": steps, "tolerance": 1, "extrapolation": {"noise_factor": 2.5}}
    return run


def find_described_steps(text):
    return {step for step, entry in STEP_DESCRIPTIONS.items() if escape(entry.template.partition("{}")[0]) in text}


def test_step_descriptions_cover_every_step():
    assert set(STEP_DESCRIPTIONS) == set(MitigationStep)


def test_step_descriptions_cite_only_known_works():
    assert {key for entry in STEP_DESCRIPTIONS.values() for key in entry.citation_keys} <= set(WORKS)


@pytest.mark.parametrize("step", MitigationStep)
def test_methods_describe_exactly_the_recorded_step(run_directory, step):
    assert find_described_steps(write_methods(load_with_steps(run_directory, [step]))) == {step}


def test_methods_count_the_runs_that_applied_a_step(run_directory):
    runs = [load_with_steps(run_directory, steps) for steps in (["zero_noise_extrapolation"], [])]
    assert r"noise factor of 2.5~\cite{temme} in 1 of 2 runs" in write_methods(*runs)


def test_methods_order_steps_as_applied_across_runs(run_directory):
    steps = ["readout_inversion", "region_exclusion", "psd_repair"]
    text = write_methods(*(load_with_steps(run_directory, sequence) for sequence in (steps[2:], steps[1:], steps[:2])))
    assert text.index("readout correction") < text.index("exclusion of") < text.index("repair to")


def load_with_data(run_directory, **keys):
    run = StoredRun(Folder(run_directory))
    vars(run)["spec"] = run.spec.replace("data", **keys)
    return run


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"classes": ["setosa", "virginica"]}, "label setosa or virginica were kept"),
        ({"missing": "drop"}, "missing cells were left out"),
        ({"missing": "median"}, "no label were left out"),
        ({"shuffle": False}, "without shuffling, with the training rows first"),
    ],
)
def test_methods_state_row_selection_only_when_set(run_directory, keys, expected):
    assert expected in write_methods(load_with_data(run_directory, **keys))
    assert expected not in write_methods(load_with_data(run_directory))


@pytest.mark.parametrize("shuffle", [True, False])
def test_methods_state_seed_only_for_shuffled_rows(run_directory, shuffle):
    assert ("(seed 0)" in write_methods(load_with_data(run_directory, shuffle=shuffle))) == shuffle


def test_methods_omit_packing_for_one_copy(run_directory):
    assert "side by side" not in write_methods(load_with_data(run_directory))


def test_methods_and_report_claim_no_survival_rescaling_for_tomography():
    result = qhw.run(SPEC, overrides={"kernel.circuit": "tomography"})
    for text in (write_methods(StoredRun(Folder(result.path))), result.report.read_text()):
        assert MitigationStep.PURIFICATION in find_described_steps(text)
        assert MitigationStep.SURVIVAL_RESCALING not in find_described_steps(text)


def test_paper_requires_analyze_for_results_without_steps():
    shutil.copytree(ROOT / "tests" / "store" / "format-1" / "fixed", "run")
    with pytest.raises(qhw.InputError, match="qhw analyze"):
        qhw.paper("run")
    steps = qhw.analyze("run").results["mitigation"]["steps"]
    assert find_described_steps(write_methods(StoredRun(Folder(Path("run"))))) == set(steps)


@pytest.mark.parametrize(("backend", "expected"), [("qiskit", "or an emulator"), ("files", "counts supplied")])
def test_outputs_name_no_quantum_processor_when_the_origin_is_unknown(run_directory, backend, expected):
    run = StoredRun(Folder(run_directory))
    run.results.update(simulated=None, backend=backend)
    assert "quantum processor" not in write_methods(run)
    assert expected in answer(run.results)
