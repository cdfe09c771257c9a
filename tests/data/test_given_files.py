"""An output directory stores only the used columns of rows from Python, and still runs again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qhw

FEATURES = np.random.default_rng(0).normal(size=(24, 3)).round(3)
LABELS = (FEATURES[:, 0] > 0).astype(int)
FRAME = pd.DataFrame(FEATURES, columns=["a", "b", "c"]).assign(y=LABELS)
FRAME.insert(1, "patient_name", [f"Private {index}" for index in range(24)])
SPEC = {"feature_map": {"kind": "iqp"}, "compare": [], "analysis": {"bootstrap": 0}}


def list_files_containing(directory, content):
    return [path.name for path in Path(directory).rglob("*") if path.is_file() and content in path.read_bytes()]


@pytest.mark.parametrize(
    "data",
    [
        {"source": FRAME, "label": "y", "drop": ["patient_name"]},
        {"source": FRAME, "label": -1, "columns": [3, 0]},
        {"source": (FRAME.drop(columns="y"), LABELS)},
        {"source": FRAME[:18], "test_source": FRAME[18:].assign(remark="Private").iloc[:, ::-1], "label": "y"},
        {"source": FRAME.drop(columns="y"), "label_source": FRAME[["patient_name", "y"]]},
    ],
    ids=["drop", "columns", "identifier", "test_source", "label_source"],
)
def test_run_omits_unused_frame_columns(data):
    result = qhw.run(SPEC | {"data": data}, "run")
    expected_kernel, expected_predictions = result.kernels["final_test"], qhw.predict(result, FRAME)
    assert list_files_containing("run", b"Private") == []
    shutil.move("run", "moved")
    for output_directory in ("moved", "copy"):
        rerun = qhw.run("moved/spec.yaml", output_directory)
        assert rerun.results["spec"]["data"]["source"].startswith("given-rows-")
        np.testing.assert_array_equal(rerun.kernels["final_test"], expected_kernel)
        np.testing.assert_array_equal(qhw.predict(rerun, FRAME), expected_predictions)


def test_run_omits_unused_array_columns_and_arrays():
    source = {"x": np.insert(FEATURES, 1, 123456.789, axis=1), "y": LABELS, "salary": np.full(24, 123456.789)}
    expected = qhw.run(SPEC | {"data": {"source": source, "drop": [1]}}, "run").kernels["final_test"]
    assert list_files_containing("run", np.float64(123456.789).tobytes()) == []
    np.testing.assert_array_equal(qhw.run("run/spec.yaml", "copy").kernels["final_test"], expected)


def test_sweep_stores_union_of_used_columns():
    spec = SPEC | {"data": {"source": FRAME, "label": "y"}, "sweep": {"data.columns": [["a", "b"], ["a", "c"]]}}
    expected = [run.kernels["final_test"] for run in qhw.run(spec, "sweep").runs]
    assert list_files_containing("sweep", b"Private") == []
    np.testing.assert_array_equal([run.kernels["final_test"] for run in qhw.run("sweep/spec.yaml").runs], expected)
