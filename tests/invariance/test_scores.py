"""Scores do not depend on how a table is arranged or spelt."""

from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import qhw
from qhw.spec.models import Rival, Task

TASK_KINDS = [kind for kind in get_args(get_args(Task.model_fields["kind"].annotation)[0]) if kind != "none"]
REGRESSION_KINDS = ("svr", "ridge")
FEATURE_NAMES = ["width", "height", "depth"]


def make_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(row_count, 3)).round(4)
    target = features[:, 0] + features[:, 1] + 0.4 * rng.normal(size=row_count)
    return dict(zip(FEATURE_NAMES, features.T)) | {"species": np.where(target > 0.5, "oak", "pine"), "mass": target}


def write_table(name, table):
    rows = zip(*(map(str, column) for column in table.values()))
    Path(name).write_text("\n".join(map(",".join, [table, *rows])))
    return name


def compute_scores(name, table, task, data=(), **sections):
    """Return the scores and the verdict of a run on `table`, by their path in results.json."""
    label, unused_column = ("mass", "species") if task.get("kind") in REGRESSION_KINDS else ("species", "mass")
    spec = {
        "data": {"source": write_table(f"{name}.csv", table), "label": label, "drop": unused_column, **dict(data)},
        "feature_map": {"kind": "iqp", "bandwidth": 0.4, "reps": 2},
        "task": {"layers": 1, **task},
        "compare": ["rbf"],
        "analysis": {"bootstrap": 0},
        **sections,
    }
    results = qhw.run(spec, name).results
    scores = {
        f"{method}.{key}": figures.get(key)
        for method, figures in (results["kernels"] | results["baselines"]).items()
        for key in ("cv_score", "test_score")
    }
    return scores | {"verdict": (results["verdict"] or {}).get("answer")}


def reverse_columns(table):
    return dict(reversed(table.items()))


def rename_classes(table):
    """Rename the classes so that their sort order is reversed."""
    return table | {"species": np.where(table["species"] == "oak", "z", "a")}


@pytest.mark.parametrize("transform_table", [reverse_columns, rename_classes])
@pytest.mark.parametrize("kind", TASK_KINDS)
def test_scores_are_unchanged_for_each_task(kind, transform_table):
    table = make_table(40)
    # The variational classifier reads the first qubit, so only named columns keep its circuit.
    data = {"columns": FEATURE_NAMES} if kind == "variational" else {}
    expected = compute_scores("original", table, {"kind": kind}, data)
    actual = compute_scores("transformed", transform_table(table), {"kind": kind}, data)
    assert actual == pytest.approx(expected, abs=1e-3 if kind == "svr" else 1e-9)  # libsvm's tolerance


@pytest.mark.parametrize("transform_table", [reverse_columns, rename_classes])
@pytest.mark.parametrize("metric", ["accuracy", "f1", "average_precision"])
def test_scores_are_unchanged_for_each_baseline(metric, transform_table):
    table, baselines = make_table(40), list(get_args(Rival)) if metric == "f1" else ["rbf"]
    expected = compute_scores("original", table, {"metric": metric}, compare=baselines)
    actual = compute_scores("transformed", transform_table(table), {"metric": metric}, compare=baselines)
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("sort_column", ["species", "width"])
@pytest.mark.parametrize("has_test_source", [False, True])
def test_scores_agree_within_sampling_error_for_sorted_rows(sort_column, has_test_source):
    table, test_count = make_table(240), 120
    order = np.argsort(table[sort_column], kind="stable")
    sorted_table = {name: column[order] for name, column in table.items()}
    test_source = write_table("test.csv", make_table(test_count, seed=1))
    data = {"test_source": test_source} if has_test_source else {"test": test_count}
    sections = {"feature_map": {"kind": "iqp", "bandwidth": [8.0, 0.2]}}
    expected = compute_scores("original", table, {}, data, **sections)
    actual = compute_scores("sorted", sorted_table, {}, data, **sections)
    del expected["verdict"], actual["verdict"]
    three_standard_errors = 3 * np.sqrt(2 * 0.1 * 0.9 / test_count)
    assert actual == pytest.approx(expected, abs=three_standard_errors)
