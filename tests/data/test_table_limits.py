"""Limits are checked before a table is parsed or expanded, and their errors name the file that exceeds them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import qhw
from qhw.data import cells
from qhw.data.prepare import prepare
from qhw.spec import table_limits
from qhw.spec.loading import load_spec

ROWS = "0.5,1.5,0\n1.5,0.5,1\n"


def prepare_data(**data):
    return prepare(load_spec({"data": data, "feature_map": {"kind": "iqp"}}))[0]


def write_table(path, row_count, last_line=""):
    Path(path).write_text("a,b,y\n" + ROWS * (row_count // 2) + last_line)
    return path


@pytest.mark.parametrize(
    ("row_count", "keys", "message"),
    [(20_002, {}, r"test\.csv: 20,002 rows.*Set data\.test"), (4, {"test": 5}, r"test\.csv: 5 rows.*Lower data\.test")],
)
def test_row_count_error_names_test_source(row_count, keys, message):
    with pytest.raises(qhw.InputError, match=message):
        prepare_data(source=write_table("train.csv", 8), test_source=write_table("test.csv", row_count), **keys)


@pytest.mark.parametrize("key", ["source", "test_source"])
def test_row_limit_stops_parsing_before_last_line(key):
    files = {"source": write_table("short.csv", 8), key: write_table("long.csv", 41_000, "1,2,3,4,5\n")}
    with pytest.raises(qhw.InputError, match=r"long\.csv: its rows exceed the limit"):
        prepare_data(**files)


def test_row_limit_allows_subset_of_long_file():
    assert prepare_data(source=write_table("long.csv", 41_000), label="y", train=6).x.shape == (8, 2)


@pytest.mark.parametrize("key", ["source", "test_source"])
def test_cell_limit_rejects_sparse_matrix_before_expansion(key):
    with pytest.raises(qhw.InputError, match=rf"data\.{key}: 1,000 rows of 1,000,000,000 columns"):
        prepare_data(**{"source": "iris", key: sparse.csr_array((1000, 10**9))})


def test_cell_limit_rejects_parquet_and_one_hot_encoding(monkeypatch):
    frame = pd.DataFrame({"a": np.linspace(0, 1, 20), "site": list("pqrst") * 4})
    frame.to_parquet("table.parquet")
    monkeypatch.setattr(table_limits, "MAX_CELLS", 50)
    with pytest.raises(qhw.InputError, match=r"table\.parquet, with a column for each category: 15 rows of 6"):
        prepare_data(source="table.parquet")
    monkeypatch.setattr(table_limits, "MAX_CELLS", 30)
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.read", None)
    with pytest.raises(qhw.InputError, match=r"table\.parquet: 20 rows of 2"):
        prepare_data(source="table.parquet")


def test_workbook_limit_applies_to_unpacked_size(monkeypatch):
    pd.DataFrame({"a": [1, 2]}).to_excel("table.xlsx")
    monkeypatch.setattr(cells, "_MAX_WORKBOOK_XML_BYTES", Path("table.xlsx").stat().st_size)
    with pytest.raises(qhw.InputError, match=r"table\.xlsx: it unpacks to"):
        prepare_data(source="table.xlsx")
