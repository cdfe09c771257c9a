"""Names, labels and columns that are no features, in tables as pandas, R and people write them."""

import csv
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qhw
from qhw.data.sources import load_rows
from qhw.spec.models import Data
from tests.support import small

X = np.random.default_rng(0).normal(size=(30, 2)).round(3)
Y = np.arange(30) // 10
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})


def read(frame=None, index=False, **spec):
    if frame is not None:
        frame.to_csv("t.csv", index=index)
    return load_rows(Data(source="t.csv", **{"label": "y", **spec}), 0)


@pytest.mark.parametrize(
    "write",
    [
        lambda: FRAME.to_csv("t.csv", index_label=False),
        lambda: FRAME.set_index(FRAME.index + 1).to_csv(
            "t.csv", sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC
        ),
        lambda: FRAME.set_index([[f"car {at}" for at in range(30)]]).to_csv("t.csv", sep="\t", index_label=False),
        lambda: FRAME.set_index(FRAME.index % 10).to_csv("t.csv"),
        lambda: FRAME.reset_index(names="Unnamed: 0").reset_index().to_csv("t.csv"),
    ],
    ids=["short header", "R", "R with names", "repeating index", "saved three times"],
)
def test_names_stay_with_their_columns(write):
    write()
    rows = read()
    assert rows.names == ["a", "b"] and (rows.x == X).all() and (rows.y == Y).all()


def test_a_header_that_is_short_for_no_known_reason_is_refused():
    Path("t.csv").write_text("a,y\n" + "".join(f"{a},{b},{y}\n" for (a, b), y in zip(X, Y)))
    with pytest.raises(qhw.InputError, match="2 names for 3 columns"):
        read()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, 7 * np.arange(30)) for name in ("PatientID", "subjectid", "ID_sample", "Sample No.", "uuid", "Nr")),
        *((name, np.arange(30) // 2) for name in ("patient_id", "Subject")),
        ("Kennung", 100 + np.arange(30)),
        ("car", [f"Model {at}" for at in range(30)]),
        ("code", 5 - 2 * Y),
        ("species", np.array(["p", "q", "r"])[Y]),
    ],
)
def test_a_column_that_names_rows_or_restates_the_label_is_left_out(name, cells):
    rows = read(FRAME.assign(**{name: cells}))
    assert rows.names == ["a", "b"] and repr(name) in rows.notes[0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, 7 * np.arange(30)) for name in ("acid", "body mass index", "sample size")),
        ("ID", X[:, 0] ** 2),
        ("year", 1990 + np.arange(30)),
        ("milk", (Y == 0) * 1),
    ],
)
def test_real_features_with_such_names_stay(name, cells):
    assert read(FRAME.assign(**{name: cells})).names == ["a", "b", name]


def test_one_hot_columns_and_other_units_restate_the_label():
    hot = FRAME.assign(**{f"is_{at}": (at == Y) * 1 for at in range(3)})
    assert read(hot).names == read(hot.drop(columns="y"), label="is_1").names == ["a", "b"]
    price = np.exp(X.sum(axis=1))
    assert read(FRAME.assign(y=price, cents=(100 * price).round(2), log=np.log(price))).names == ["a", "b"]
    assert read(hot, columns=["a", "is_1"]).names == ["a", "is_1"]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1.1", "1.10", "1.2"], 3),
        (["01", "1", "001"], 3),
        (["1", "1.0", "2"], 2),
        (["x²", "x2", "a_b", "a b", "Maße", "Masse"], 6),
        (["café", unicodedata.normalize("NFD", "café"), "ｃａｆé", "café\u200b", "tea"], 2),
    ],
)
def test_different_texts_stay_different_and_spellings_merge(labels, classes):
    assert len(set(read(FRAME.assign(y=np.resize(labels, 30))).y.tolist())) == classes


def test_stray_words_among_numbers_are_refused():
    with pytest.raises(qhw.InputError, match=r"t\.csv:2.*'unknown'"):
        read(FRAME.assign(y=["unknown"] * 2 + list(Y[2:] / 2)))
    assert "'other'" in read(FRAME.assign(y=np.array(["1", "2", "other"])[Y])).notes[0]


@pytest.mark.parametrize(
    ("labels", "printed"),
    [
        (["+", "-"], None),
        (["+1", "-1"], None),
        (["007", "012"], None),
        (["0.50", "1.00"], None),
        (["=A1", "-B2"], ["'=A1", "'-B2"]),
    ],
)
def test_labels_come_back_as_they_were_written(labels, printed, cli):
    FRAME.assign(y=np.array(labels)[(X[:, 0] > 0) * 1]).to_csv("t.csv", index=False)
    qhw.run({"data": {"source": "t.csv", "label": "y"}, "feature_map": qhw.IQP(), "compare": []}, "run")
    assert set(cli("predict", "run", "t.csv")[1].split()[1:]) == set(printed or labels)


@pytest.mark.parametrize("y", [X[:, 0] > 0, np.where(X[:, 0] > 0, "1", "2")])
def test_array_labels_keep_their_type(y):
    np.savez("rows.npz", x=X, y=y)
    result = qhw.run({"data": {"source": "rows.npz"}, "feature_map": qhw.IQP(), "compare": []})
    assert (qhw.predict(result, X) == y).mean() > 0.9


def test_many_repeated_whole_numbers_point_to_the_task():
    np.savez("rows.npz", x=np.random.default_rng(0).normal(size=(150, 2)), y=np.arange(150) % 30)
    assert "task.kind: svc" in qhw.plan({"data": {"source": "rows.npz"}, "feature_map": qhw.IQP()}).warnings[0]


def test_a_constant_training_column_cannot_move_the_test_rows():
    np.save("x.npy", np.c_[X, np.where(np.arange(30) < 20, 2020, 2025)])
    spec = small("exact", data={"source": "x.npy", "train": 20, "test": 10, "shuffle": False})
    assert not qhw.run(spec).kernels["x_test"][:, 2].any()
    assert "not on the test rows" in str(qhw.plan(spec, overrides={"data.scale": "none"}).warnings)


@pytest.mark.parametrize(
    "data",
    [
        {"source": "wine", "features": 2},
        {"source": "wine", "features": 2, "test": 9},
        {"source": "diabetes", "shuffle": False, "features": 2},
        {"source": "cosets", "features": 4},
    ],
)
def test_a_learning_curve_keeps_its_test_rows(data):
    spec = {"data": data, "feature_map": qhw.IQP(), "compare": [], "task": {"kind": "none"}}
    rows = []
    for run in qhw.run({**spec, "sweep": {"data.train": [9, 30, 18]}}).runs:
        steps = qhw.study.embedding.Embedding.load(run.path).preprocessing
        rows.append((run.kernels["x_test"], run.kernels["y_test"], steps))
    assert all(np.array_equal(y, rows[0][1]) and len(y) >= 9 for _, y, _ in rows)
    if data["source"] == "cosets":
        raw = [x / steps.weights + steps.centre for x, _, steps in rows]
        np.testing.assert_allclose(raw[0], raw[1])


def test_separate_runs_share_their_test_rows_too():
    tests = [
        qhw.run(small("exact", data={"train": size, "features": None, "scale": "none"})).kernels["x_test"]
        for size in (9, 60)
    ]
    assert np.array_equal(*tests)
