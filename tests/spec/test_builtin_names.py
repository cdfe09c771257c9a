"""A built-in name keeps its meaning beside a directory of the same name."""

from pathlib import Path

import numpy as np
import pytest

import qhw
from qhw.spec.loading import load_spec

SPEC = {
    "data": {"source": "wine", "train": 9, "test": 3, "features": 2},
    "feature_map": {"kind": "iqp"},
    "compare": [],
    "analysis": {"bootstrap": 0},
}


def test_run_reads_builtin_data_in_directory_of_same_name():
    expected = qhw.run(SPEC, "other").kernels["final_train"]
    for spec in (SPEC, SPEC, "wine/spec.yaml"):
        np.testing.assert_array_equal(qhw.run(spec, "wine").kernels["final_train"], expected)
    assert load_spec("wine/spec.yaml").data.source == "wine"


def test_sweep_reads_builtin_data_in_directory_of_same_name():
    for spec in (SPEC | {"sweep": {"data.source": ["wine", "iris"]}}, "wine/spec.yaml"):
        assert [run.results["spec"]["data"]["source"] for run in qhw.run(spec, "wine").runs] == ["wine", "iris"]


@pytest.mark.parametrize("name", ["wine", "manila"])
def test_plan_ignores_directory_named_as_builtin(name):
    spec = SPEC | {"backend": {"kind": "aer", "device": "manila"}}
    Path(name).mkdir()
    for file_name in ("run.json", "calibration.json"):
        Path(name, file_name).write_text("{}")
    assert "manila" in str(qhw.plan(spec))


def test_calibrations_show_reads_snapshot_beside_directory_of_same_name(cli):
    expected = cli("calibrations", "show", "manila")[1]
    cli("calibrations", "save", "lima", "--snapshot", "--out", "manila/calibration.json")
    assert cli("calibrations", "show", "manila")[1] == expected
    assert "lima" in cli("calibrations", "show", "./manila")[1]
