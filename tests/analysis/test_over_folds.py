"""Repeats, metrics and verdicts of an outer cross-validation."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import qhw
from benchmarks.verdicts import measure_rejection_rate
from qhw.analysis.paired import lead_over_folds
from qhw.analysis.verdict import Closest, Evidence, answer_phrase, verdict_record
from qhw.common.progress import silent
from qhw.experiment.analysing import analyse
from qhw.report.pages import write_report
from qhw.report.sweep import mean_and_error
from qhw.store.folder import Folder
from qhw.study.reanalysis import check_stored_task
from qhw.study.spec_files import read_spec

SPEC = {
    "data": {"source": "breast_cancer", "train": 40, "features": 2, "shuffle": False},
    "feature_map": {"kind": "iqp", "bandwidth": 0.8},
    "task": {"C": 1},
    "compare": [],
    "folds": 2,
}
LEADS = np.array([0.02, 0.05, -0.01, 0.04, 0.03])


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    return qhw.run(SPEC, tmp_path_factory.mktemp("folds") / "run").path


@pytest.fixture
def result(original_directory):
    return qhw.load(shutil.copytree(original_directory, "run"))


def test_lead_over_folds_is_unchanged_by_identical_repeats():
    assert lead_over_folds(np.tile(LEADS, 10), 5, 0).p_ahead == pytest.approx(lead_over_folds(LEADS, 5, 0).p_ahead)


def test_lead_over_folds_keeps_its_size_with_groups_and_ten_repeats():
    assert measure_rejection_rate(40, 3, 10, 10, 0, 600) < 0.06


def test_lead_over_folds_gains_power_from_distinct_repeats():
    assert measure_rejection_rate(40, 3, 5, 10, 0.8, 300) > measure_rejection_rate(40, 3, 5, 1, 0.8, 300)


def test_mean_and_error_is_unchanged_by_identical_repeats():
    rows = [{"seed": seed, "fold": fold, "score": lead} for seed in range(3) for fold, lead in enumerate(LEADS)]
    assert mean_and_error(rows, "score") == pytest.approx(mean_and_error(rows[:5], "score"))


def test_run_interval_is_unchanged_by_repeats_without_shuffle(result):
    expected = result.results["kernels"]["final"]["interval"]
    assert qhw.run(SPEC | {"repeats": 3}).results["kernels"]["final"]["interval"] == pytest.approx(expected)


@pytest.mark.parametrize(("shuffle", "expected"), [(False, 2), (True, 4)])
def test_run_identifies_distinct_folds_by_their_test_rows(shuffle, expected):
    runs = qhw.run(SPEC | {"repeats": 2}, overrides={"data.shuffle": shuffle}).runs
    assert len({run.results["test_rows_digest"] for run in runs}) == expected


def test_load_does_not_average_folds_with_different_metrics(result):
    directory = Folder(result.runs[1].path)
    analyse(directory, read_spec(directory, {"task.metric": "neg_log_loss"}), silent)
    write_report(directory)
    mixed = qhw.load("run")
    assert mixed.results["settings"] == []
    assert "different metrics" in mixed.warnings[0]
    with pytest.raises(qhw.InputError, match="different metrics"):
        qhw.paper("run")


def test_analyze_rejects_a_single_fold_of_a_cross_validation(result):
    with pytest.raises(qhw.InputError, match="one fold of a cross-validation"):
        qhw.analyze(result.runs[0].path, overrides={"task.metric": "f1"})


@pytest.mark.parametrize("kind", ["cluster", "pca", "none"])
def test_analyze_keeps_stored_folds_when_the_task_is_unsupervised(result, kind):
    before = {path: path.read_bytes() for path in Path("run").rglob("results.json")}
    with pytest.raises(qhw.InputError, match="needs a task that predicts labels"):
        qhw.analyze("run", overrides={"task.kind": kind})
    assert {path: path.read_bytes() for path in Path("run").rglob("results.json")} == before


def test_check_stored_task_rejects_a_metric_that_cannot_score_the_labels(result):
    with pytest.raises(qhw.InputError, match="scores a quantity"):
        check_stored_task(Folder(result.runs[0].path), {"task.metric": "r2"})


@pytest.mark.parametrize(
    ("evidence", "closest", "is_classical", "expected"),
    [
        (Evidence({"rbf": 1.0}, 0.06, "rbf", -0.2), None, False, "up to a margin of 0.05"),
        (None, Closest("rbf", 1.1, 1.2), False, "by the geometric difference"),
        (None, None, True, "since the kernel is a classical one"),
    ],
)
def test_answer_phrase_states_what_a_match_excludes(evidence, closest, is_classical, expected):
    verdict = verdict_record(evidence, closest, 0.05, is_classical, True, "")
    assert verdict["answer"] == "classically matched"
    assert answer_phrase(verdict) == f"a quantum lead is excluded, {expected}"
