"""Labels in a file of their own, and the label and group columns of a test file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qhw
from qhw.data.sources import load_rows
from qhw.spec.loading import load_spec

FEATURES = np.random.default_rng(0).normal(size=(24, 2)).round(3)
CLASS_INDICES = (FEATURES[:, 0] > 0).astype(int)
LABELS = pd.Series(np.array(["not spam", "spam"])[CLASS_INDICES], name="kind")
FRAME = pd.DataFrame(FEATURES, columns=["a", "b"])
SPEC = {"feature_map": {"kind": "iqp"}, "compare": [], "analysis": {"bootstrap": 0}}


def read_rows(**keys):
    FRAME.to_csv("x.csv", index=False)
    return load_rows(load_spec(SPEC | {"data": {"source": "x.csv", **keys}}).data, 0)


LABEL_WRITERS = {
    "header": lambda: LABELS.to_csv("y.csv", index=False),
    "no header": lambda: LABELS.to_csv("y.csv", index=False, header=False),
    "index": lambda: LABELS.to_csv("y.csv"),
    "index without header": lambda: LABELS.to_csv("y.csv", header=False),
    "identifier": lambda: LABELS.set_axis([f"s{index}" for index in range(24)]).to_csv("y.csv", index_label="id"),
    "named as identifier": lambda: LABELS.rename("class_id").to_csv("y.csv", index_label="id"),
    "named column": lambda: FRAME.assign(Label=LABELS).iloc[:, ::-1].to_csv("y.csv", index=False),
    "one row": lambda: Path("y.csv").write_text(",".join(LABELS)),
    "one-hot": lambda: pd.get_dummies(LABELS).to_csv("y.csv", index=False),
    "R": lambda: LABELS.to_frame().to_csv("y.csv", sep=" ", index_label=False),
}


@pytest.mark.parametrize("layout", LABEL_WRITERS)
def test_label_source_reads_labels_in_layout(layout):
    LABEL_WRITERS[layout]()
    rows = read_rows(label_source="y.csv")
    assert rows.y.tolist() == LABELS.tolist()
    np.testing.assert_array_equal(rows.x, FEATURES)


@pytest.mark.parametrize(
    "labels",
    [
        CLASS_INDICES,
        CLASS_INDICES.tolist(),
        np.eye(2)[CLASS_INDICES],
        pd.Series(CLASS_INDICES, index=[f"s{index}" for index in range(24)]),
        pd.DataFrame({"kind": CLASS_INDICES}),
    ],
    ids=["array", "list", "one-hot", "series", "frame"],
)
def test_label_source_reads_labels_from_python(labels):
    assert read_rows(label_source=labels).y.tolist() == CLASS_INDICES.tolist()


def test_label_source_uses_decimal_mark_of_source():
    FRAME.to_csv("comma.csv", index=False, sep=";", decimal=",")
    FRAME.a.to_csv("y.csv", index=False, sep=";", decimal=",")
    np.testing.assert_array_equal(read_rows(source="comma.csv", label_source="y.csv").y, FRAME.a)


def test_label_selects_column_of_label_source():
    FRAME.assign(kind=LABELS).to_csv("y.csv", index=False)
    assert read_rows(label_source="y.csv", label="kind").y.tolist() == LABELS.tolist()
    with pytest.raises(qhw.InputError, match=r"y\.csv: .*Name one in data\.label"):
        read_rows(label_source="y.csv")


def test_label_source_rejects_row_numbers_as_labels():
    pd.Series(range(24), name="id").to_csv("y.csv", index=False)
    with pytest.raises(qhw.InputError, match=r"y\.csv: .*Name one in data\.label"):
        read_rows(label_source="y.csv")


@pytest.mark.parametrize("is_file", [True, False])
def test_label_source_drops_row_with_missing_label(is_file):
    labels = LABELS.mask(LABELS.index == 5)
    labels.to_csv("y.csv", index=False)
    keys = {"label_source": "y.csv" if is_file else labels}
    rows = read_rows(**keys, missing="drop", classes=["spam"])
    np.testing.assert_array_equal(rows.x, FEATURES[labels == "spam"])
    with pytest.raises(qhw.InputError, match=r"y\.csv:7: .*missing label" if is_file else "missing label"):
        read_rows(**keys)


@pytest.mark.parametrize(("row_count", "has_header"), [(23, True), (23, False), (25, False)])
def test_label_source_rejects_wrong_row_count(row_count, has_header):
    pd.Series(np.resize(LABELS, row_count), name="kind").to_csv("y.csv", index=False, header=has_header)
    with pytest.raises(qhw.InputError, match=rf"y\.csv: found {row_count} labels for the 24 rows of .*x\.csv"):
        read_rows(label_source="y.csv")


def test_label_source_rejects_permuted_identifiers():
    FRAME.to_csv("identified.csv", index_label="id")
    LABELS[::-1].to_csv("y.csv", index_label="id")
    with pytest.raises(qhw.InputError, match=r"y\.csv:2: column 'id' holds '23', but .*identified\.csv:2 holds '0'"):
        read_rows(source="identified.csv", label_source="y.csv")


PERMUTATION = np.random.default_rng(1).permutation(24)
NAMES = np.array([f"s{index}" for index in range(24)])


@pytest.mark.parametrize(
    ("source_identifiers", "label_identifiers"),
    [
        ({"": PERMUTATION}, {"": range(24)}),
        ({"sample_id": NAMES[PERMUTATION]}, {"id": NAMES}),
        ({"id": PERMUTATION.astype(float)}, {"id": range(24)}),
        ({"": range(24), "sample_id": PERMUTATION}, {"": range(24), "id": range(24)}),
    ],
    ids=["unnamed index", "different names", "float and integer", "equal indices"],
)
def test_label_source_rejects_permuted_identifier_values(source_identifiers, label_identifiers):
    pd.DataFrame(source_identifiers).join(FRAME).to_csv("identified.csv", index=False)
    pd.DataFrame(label_identifiers).join(LABELS).to_csv("y.csv", index=False)
    with pytest.raises(qhw.InputError, match="same values in another order"):
        read_rows(source="identified.csv", label_source="y.csv")


def test_label_source_accepts_equal_identifiers_beside_row_index():
    FRAME.assign(sample_id=PERMUTATION).to_csv("identified.csv")
    LABELS.to_frame().assign(id=PERMUTATION).to_csv("y.csv")
    assert read_rows(source="identified.csv", label_source="y.csv").y.tolist() == LABELS.tolist()


@pytest.mark.parametrize(("header", "first_index"), [(",kind", 0), ('"","kind"', 1), ("kind", 1), ("Title\n,kind", 0)])
def test_label_source_reads_header_beside_unnamed_index(header, first_index):
    lines = [header, *(f"{index},{label}" for index, label in enumerate(LABELS, first_index))]
    Path("y.csv").write_text("\n".join(lines))
    assert read_rows(label_source="y.csv", label="kind").y.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"source": "iris", "label_source": LABELS}, "not the built-in 'iris'"),
        ({"test_label_source": LABELS}, "labels of data.test_source"),
        ({"test_source": "x.csv", "test_label_source": LABELS}, "needs training labels"),
        ({"test_source": "x.csv", "label_source": LABELS}, "set data.test_label_source"),
        ({"label_source": LABELS, "label": "a"}, "Remove data.label"),
    ],
)
def test_label_sources_reject_inconsistent_keys(keys, message):
    with pytest.raises(qhw.InputError, match=message):
        read_rows(**keys)


def test_label_sources_resolve_relative_to_spec_file(cli):
    Path("project").mkdir()
    signs = pd.Series(np.array(["-1", "+1"])[CLASS_INDICES], name="sign")
    for name, table in {"x": FRAME[:18], "y": signs[:18], "test_x": FRAME[18:], "test_y": signs[18:]}.items():
        table.to_csv(f"project/{name}.csv", index=False)
    Path("project/spec.yaml").write_text(
        "data: {source: x.csv, label_source: y.csv, test_source: test_x.csv, test_label_source: test_y.csv}\n"
        "feature_map: {kind: iqp}\ncompare: []\nanalysis: {bootstrap: 0}\n"
    )
    expected = qhw.run("project/spec.yaml", "run").kernels
    np.testing.assert_array_equal(expected["y_test"], 2 * CLASS_INDICES[18:] - 1)
    assert load_spec("run/spec.yaml").data.test_label_source == str(Path("project/test_y.csv").absolute())
    assert cli("predict", "run", "project/test_x.csv")[1].split()[1:] == [f"{y:+}" for y in expected["predicted_test"]]
    Path("project/y.csv").unlink()
    np.testing.assert_array_equal(qhw.run("run/spec.yaml", "copy").kernels["final_test"], expected["final_test"])


def test_label_source_gives_folds_of_pair():
    def compute_fold_scores(**data):
        return qhw.run(SPEC | {"data": data, "folds": 2}).results["kernels"]["final"]["by_fold"]

    assert compute_fold_scores(source=FRAME, label_source=LABELS) == compute_fold_scores(source=(FRAME, LABELS))


TABLE = FRAME.assign(site=np.arange(24) // 3, target=FEATURES @ [1, 0.5])


@pytest.mark.parametrize(
    ("label", "groups", "write_options"),
    [
        (-1, 2, {"columns": ["target", "b", "a", "site"]}),
        (3, "site", {"columns": ["site", "target", "b", "a"], "index": True}),
        ("target", "site", {"header": False}),
        ("target", "site", {"header": ["0", "1", "2", "3"]}),
    ],
    ids=["positions with permuted names", "extra index", "names without header", "default names"],
)
def test_test_source_matches_label_and_groups_as_features(label, groups, write_options):
    TABLE[:18].to_csv("train.csv", index=False)
    TABLE[18:].to_csv("test.csv", **{"index": False, **write_options})
    rows = read_rows(source="train.csv", test_source="test.csv", label=label, groups=groups)
    np.testing.assert_array_equal(rows.x, FEATURES)
    np.testing.assert_array_equal(rows.y, TABLE.target)
    assert rows.groups.tolist() == TABLE.site.astype(str).tolist()


def test_test_source_rejects_other_column_at_label_position():
    TABLE.to_csv("train.csv", index=False)
    TABLE.rename(columns={"target": "weight"}).to_csv("test.csv", index=False)
    with pytest.raises(qhw.InputError, match=r"test\.csv: .*add the column 'target'"):
        read_rows(source="train.csv", test_source="test.csv", label=-1)


def test_test_source_matches_one_hot_columns_by_name():
    table = FRAME.join(pd.get_dummies(LABELS))
    rows = read_rows(source=table[:18], test_source=table.iloc[18:, ::-1], label=[2, 3])
    assert rows.y.tolist() == LABELS.tolist()


@pytest.mark.parametrize("has_label_array", [False, True])
def test_split_npz_keeps_split_with_missing_labels(has_label_array):
    table = np.column_stack([FEATURES, np.where(np.isin(np.arange(24), (3, 20, 21)), np.nan, FEATURES[:, 0] ** 3)])
    arrays = {"x": table[:, :2], "y": table[:, 2]} if has_label_array else {"x": table}
    halves = {"train": slice(12), "test": slice(12, None)}
    np.savez("split.npz", **{f"{key}_{half}": arrays[key][rows] for key in arrays for half, rows in halves.items()})
    rows = read_rows(source="split.npz", missing="drop", label=None if has_label_array else 2)
    assert rows.is_test.tolist() == [False] * 11 + [True] * 10
    np.testing.assert_array_equal(rows.x, np.delete(FEATURES, (3, 20, 21), axis=0))
