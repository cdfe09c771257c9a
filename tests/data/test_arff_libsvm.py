"""ARFF and LIBSVM files give the rows of the table that was written."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import qhw
from qhw.data.prepare import prepare
from qhw.data.sources import load_rows
from qhw.spec.loading import load_spec
from qhw.spec.models import Data

FEATURES = np.random.default_rng(0).choice([-1.0, 0.0, 0.5, 1.0], size=(24, 4))
LABELS = np.where(FEATURES[:, 0] + FEATURES[:, 1] > 0, 1, -1)
ARFF = """% A comment, with a comma
@RELATION weather

@ATTRIBUTE 'air pressure' REAL
@attribute "wind speed" numeric
@attribute sky{clear, 'light rain', grün, NA}
@attribute level {1,2,3}
@attribute 'y' { no , yes }
@DATA
1.5,3,clear,1,no
% another comment
2.5 , 4 , 'light rain' , 3 , yes

3.5,5,grün,2,no
4.5,6,NA,1,yes
"""


def read_text_rows(text, file_name="table.txt", **keys):
    Path(file_name).write_text(text, encoding="utf-8", newline="")
    return load_rows(Data(source=file_name, **keys), 0)


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_arff_reads_names_and_declared_types(line_ending):
    rows = read_text_rows(ARFF.replace("\n", line_ending), label="y")
    assert rows.names == ["air pressure", "wind speed", "sky", "level"]
    assert rows.x.tolist() == [
        [1.5, 3, "clear", "1"],
        [2.5, 4, "light rain", "3"],
        [3.5, 5, "grün", "2"],
        [4.5, 6, "na", "1"],
    ]
    assert rows.y.tolist() == ["no", "yes", "no", "yes"]


def test_arff_reads_question_marks_as_missing():
    text = ARFF.replace("1.5,3", "?,3").replace("grün,2", "?,2")
    assert read_text_rows(text, label="y", missing="drop").x[:, 0].tolist() == [2.5, 4.5]


def test_arff_reads_many_numbered_nominal_labels_as_classes():
    header = f"@relation r\n@attribute a numeric\n@attribute y {{{','.join(map(str, range(25)))}}}\n@data\n"
    read_text_rows(header + "".join(f"{index / 7},{index % 25}\n" for index in range(100)), label="y")
    spec = load_spec({"data": {"source": "table.txt", "label": "y"}, "feature_map": {"kind": "iqp"}})
    assert prepare(spec)[1].task.kind == "svc"


def test_arff_preserves_csv_field_size_limit():
    expected = csv.field_size_limit()
    read_text_rows(ARFF, label="y")
    assert csv.field_size_limit() == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3.5,5,grün", "3,5,5,grün", r"table\.txt:14: .*6 values for 5 attributes"),
        ("3.5,5,grün", "3.5,5,blue", r"table\.txt:14: .*blue"),
        ("3.5,5,grün", "3.5,five,grün", r"table\.txt:14: .*five"),
        ("3.5,5,grün", "?,5,grün", r"table\.txt:14: column 'air pressure'.*missing"),
        ("3.5,5,grün,2,no", "{0 3.5}", r"table\.txt:14: sparse"),
        ("{1,2,3}", "string", r"table\.txt:7: attribute 'level'"),
        ("{1,2,3}", "colour", r"table\.txt: invalid ARFF.*colour"),
        ("@DATA", "", "@data"),
    ],
)
def test_arff_error_names_line_for_invalid_file(old, new, message):
    with pytest.raises(qhw.InputError, match=message):
        read_text_rows(ARFF.replace(old, new), label="y")


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("label", [None, 0])
def test_libsvm_reads_dense_table(zero_based, label):
    dump_svmlight_file(FEATURES, LABELS, "table.txt", zero_based=zero_based, comment="a comment", query_id=range(24))
    Path("table.gz").write_bytes(gzip.compress(Path("table.txt").read_bytes()))
    for source in ("table.txt", "table.gz"):
        rows = load_rows(Data(source=source, label=label), 0)
        np.testing.assert_array_equal(rows.x, FEATURES)
        np.testing.assert_array_equal(rows.y, LABELS)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_test_file_aligns_indices_without_first_and_last_feature(zero_based):
    test_features = FEATURES[:6] * [0, 1, 1, 0]
    dump_svmlight_file(FEATURES, LABELS, "train.txt", zero_based=zero_based)
    dump_svmlight_file(test_features, LABELS[:6], "test.txt", zero_based=zero_based)
    data = {"source": "train.txt", "test_source": "test.txt", "scale": "none"}
    result = qhw.run({"data": data, "feature_map": qhw.IQP(), "compare": [], "analysis": {"bootstrap": 0}})
    np.testing.assert_array_equal(result.kernels["x_test"], test_features)
    np.testing.assert_array_equal(qhw.predict(result, "test.txt"), result.kernels["predicted_test"])
    np.testing.assert_array_equal(qhw.predict(result, test_features), result.kernels["predicted_test"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 1:1", r"table\.txt:3: .*ascending"),
        ("cat 1:1 2:1", r"table\.txt:3: .*cat"),
        ("1,2 1:1", r"table\.txt:3: invalid LIBSVM"),
        ("1 1:0,5", r"table\.txt:3: .*0,5"),
        ("1 2000000000:1", r"table\.txt: .*limit of 250,000,000 cells"),
    ],
)
def test_libsvm_error_names_line_for_invalid_row(line, message):
    with pytest.raises(qhw.InputError, match=message):
        read_text_rows(f"1 1:1 2:1\n\n{line}\n-1 1:2 2:3\n")


def test_libsvm_detection_ignores_times_in_csv():
    text = "".join(f"2024-01-01 12:{minute},{minute / 4},{minute % 2}\n" for minute in range(10, 14))
    assert read_text_rows(text, header=False, label=-1, drop=[0]).x.ravel().tolist() == [2.5, 2.75, 3, 3.25]
