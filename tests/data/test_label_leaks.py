"""Columns that determine the label are left out, and features that only agree with it stay."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from qhw.data.label_leaks import is_label_proxy
from qhw.data.sources import load_rows
from qhw.data.tables import Table
from qhw.spec.models import Data

CODES = np.random.default_rng(0).integers(4, size=60)
FAULTS = np.array(["healthy", "bearing", "rotor", "stator"])[CODES]
FRAME = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 2)), columns=["a", "b"]).assign(y=np.sign(CODES))


def read_rows(frame, **keys):
    frame.to_csv("table.csv", index=False)
    return load_rows(Data(source="table.csv", **{"label": "y", **keys}), 0)


@pytest.mark.parametrize(
    "columns",
    [
        {"fault": FAULTS},
        {"fault": CODES},
        {"fault": CODES, "y": CODES % 2},
        {"fault": np.where(CODES == 0, "", FAULTS)},
        {"fault": np.where(np.arange(60) < 8, "", FAULTS)},
        {"fault": FAULTS, "y": np.array([0.1, 0.7, 0.7, 2.5])[CODES]},
    ],
    ids=["text", "codes", "interleaved codes", "empty for one class", "missing at random", "numeric target"],
)
def test_load_rows_omits_column_that_determines_label(columns):
    rows = read_rows(FRAME.assign(**columns), missing="median")
    assert rows.names == ["a", "b"]
    assert "'fault' determines the label" in rows.notes[0]


def test_load_rows_keeps_determining_column_listed_in_columns():
    assert read_rows(FRAME.assign(fault=FAULTS), columns=["a", "fault"]).names == ["a", "fault"]


def test_load_rows_keeps_only_feature_that_determines_label():
    assert read_rows(FRAME[["y"]].assign(fault=FAULTS)).names == ["fault"]


def test_load_rows_keeps_column_with_one_disagreeing_row():
    assert "fault" in read_rows(FRAME.assign(fault=FAULTS, y=FRAME.y.mask(FRAME.index == 0, 1 - FRAME.y))).names


def test_load_rows_keeps_separating_measurements_with_note():
    iris = load_iris(as_frame=True)
    frame = (10 * iris.data[:100]).round().assign(y=iris.target)
    rows = read_rows(frame)
    assert rows.names == iris.feature_names
    assert "'petal width (cm)' alone determines the label" in " ".join(rows.notes)


def test_load_rows_keeps_unnamed_numeric_column():
    np.savez("rows.npz", x=np.column_stack([FRAME.a, CODES]), y=FRAME.y)
    assert load_rows(Data(source="rows.npz"), 0).x.shape == (60, 2)


@pytest.mark.parametrize(("row_count", "value_count", "positive_count"), [(10, 8, 5), (20, 40, 10), (60, 30, 1)])
def test_is_label_proxy_rejects_random_agreement(row_count, value_count, positive_count):
    rng, y = np.random.default_rng(0), np.arange(row_count) < positive_count
    pure_count = detection_count = 0
    for _ in range(200):
        cells = [f"v{value}" for value in rng.integers(value_count, size=row_count)]
        pure_count += len(set(zip(cells, y))) == len(set(cells))
        detection_count += is_label_proxy(Table("table", ["column"], [cells], range(row_count)), 0, None, y)
    assert pure_count > 5
    assert detection_count == 0
