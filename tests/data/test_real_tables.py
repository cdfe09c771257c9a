"""Categories, gaps, scalings, second files and rows from Python, against scikit-learn's own pipelines."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler

import qhw
from qhw.common.errors import QhwWarning
from qhw.data.sources import load_rows
from qhw.spec.models import Data


def patients(count=60, seed=0, gaps=False):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(50, 9, count).round(1), "mass": rng.lognormal(4, 0.3, count).round(2)})
    frame["site"], frame["smoker"] = rng.choice(["north", "south", "west"], count), rng.choice(["no", "yes"], count)
    frame["ill"] = np.where((frame.age > 50) ^ (frame.site == "west"), "ill", "well")
    if gaps:
        frame.loc[[3, 9], "age"], frame.loc[5, "site"] = np.nan, None
    return frame


def run(source, out=None, **data):
    return qhw.run({"data": {"source": source, **data}, "feature_map": {"kind": "product"}, "compare": []}, out)


@pytest.mark.parametrize(
    ("keys", "steps"),
    [
        ({}, [StandardScaler()]),
        ({"scale": "robust"}, [RobustScaler()]),
        ({"range": [-1, 2]}, [MinMaxScaler((-1, 2))]),
        ({"scale": "minmax", "features": 3}, [MinMaxScaler(), PCA(3), MinMaxScaler()]),
        ({"scale": "robust", "features": 2}, [RobustScaler(), PCA(2), RobustScaler()]),
        ({"select": 2}, [StandardScaler(), SelectKBest(k=2)]),
    ],
    ids=str,
)
def test_preprocessing_is_that_of_a_pipeline_fitted_on_the_training_file(keys, steps):
    train, test = patients(gaps=True), patients(20, 1, gaps=True)
    test.loc[0, "site"] = "moon"
    train.to_csv("train.csv")
    test[test.columns[::-1]].rename(columns=str.upper).to_csv("test.csv", sep=";", decimal=",", index=False)
    words = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="if_binary", handle_unknown="ignore")
    )
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), ["age", "mass"]), (words, ["site", "smoker"]), sparse_threshold=0
    )
    pipeline = make_pipeline(columns, *steps).fit(train, train.ill)
    found = run("train.csv", test_source="test.csv", label="ill", missing="median", **keys)
    np.testing.assert_allclose(found.kernels["x_train"], pipeline.transform(train), atol=1e-9)
    with pytest.warns(UserWarning, match="unknown categories"):
        np.testing.assert_allclose(found.kernels["x_test"], pipeline.transform(test), atol=1e-9)
    with pytest.warns(QhwWarning, match="moon"):
        assert (qhw.predict(found, test) == found.kernels["predicted_test"]).all()
    assert (found.kernels["y_test"] == test.ill).all() and "moon" in str(found.results["warnings"])


def test_gaps_are_refused_or_dropped():
    patients(gaps=True).to_csv("t.csv", index=False)
    with pytest.raises(qhw.InputError, match=r"t.csv:5: column 'age'.*data.missing"):
        run("t.csv", label="ill")
    patients(gaps=True).dropna().to_csv("clean.csv", index=False)
    dropped, clean = run("t.csv", label="ill", missing="drop"), run("clean.csv", label="ill")
    assert (dropped.kernels["final_test"] == clean.kernels["final_test"]).all()


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["1.5", "2.5", "3,5x", "4.5"] + [f"{n}.1" for n in range(26)], "not a number"),
        ([f"{n} kg" for n in range(15)] * 2, "not a number"),
        (["1", "2"] * 14 + ["1", "l"], "not a number"),
        ([f"2024-01-{n + 1:02}" for n in range(30)], "too many for categories"),
    ],
    ids=["slip", "units", "slip among codes", "dates"],
)
def test_numbers_with_slips_or_units_are_no_categories(cells, problem):
    pd.DataFrame({"a": np.linspace(0, 1, 30), "b": cells}).to_csv("t.csv", index=False)
    with pytest.raises(qhw.InputError, match=f"column 'b'.*{problem}"):
        load_rows(Data(source="t.csv"), 0)


def test_categories_ignore_letter_case_and_may_be_mostly_digits():
    pd.DataFrame({"a": ["Red", "red ", "BLUE", "blue", "green"] * 4, "b": ["0", "1", "2", "3+", "1"] * 4}).to_csv(
        "t.csv", index=False
    )
    assert [len(set(column)) for column in load_rows(Data(source="t.csv"), 0).x.T] == [3, 4]


@pytest.mark.parametrize(
    "names", ["X_train y_train X_test y_test", "training_features training_labels test_features test_labels"]
)
def test_a_split_npz_with_one_hot_labels_keeps_its_split(names):
    x, y = np.random.default_rng(0).normal(size=(16, 2)), np.arange(16) % 3
    np.savez("s.npz", **dict(zip(names.split(), (x[:12], np.eye(3)[y[:12]], x[12:], np.eye(3)[y[12:]]))))
    arrays = run("s.npz", scale="none").kernels
    assert (arrays["x_test"] == x[12:]).all() and (arrays["y_train"] == y[:12]).all()


def test_one_hot_label_columns_name_the_classes():
    frame = patients()
    frame.to_csv("plain.csv", index=False)
    pd.get_dummies(frame, columns=["ill"], prefix="", prefix_sep="").to_csv("hot.csv", index=False)
    hot, plain = run("hot.csv", label=["ill", "well"]).kernels, run("plain.csv", label="ill").kernels
    assert (hot["y_train"] == plain["y_train"]).all() and (hot["final_test"] == plain["final_test"]).all()


def test_rows_from_python_give_the_files_result_and_a_folder_that_runs_again():
    frame = patients(gaps=True)
    frame.to_csv("t.csv", index=False)
    expected = run("t.csv", label="ill", missing="median").kernels["final_test"]
    given = run(frame, "frame", label="ill", missing="median")
    pair = run((frame.drop(columns="ill"), frame.ill), missing="median")
    assert (given.kernels["final_test"] == expected).all() and (pair.kernels["final_test"] == expected).all()
    assert (qhw.run("frame/spec.yaml", "again").kernels["final_test"] == expected).all()
    assert (
        "/" not in given.results["spec"]["data"]["source"]
        and Path("frame", given.results["spec"]["data"]["source"]).exists()
    )
    x, y = frame[["mass"]].to_numpy(), (frame.ill == "ill").to_numpy()
    arrays = run((x[:40], y[:40]), test_source=(x[40:], y[40:]), scale="none").kernels
    assert (arrays["x_test"] == x[40:]).all()


def test_a_group_in_both_files_is_refused():
    for name, seed in (("a", 0), ("b", 1)):
        patients(seed=seed).to_csv(f"{name}.csv", index=False)
    with pytest.raises(qhw.InputError, match="both training and test rows"):
        run("a.csv", test_source="b.csv", label="ill", groups="site")


def test_the_three_families_follow_their_definitions():
    def drawn(source):
        rows = load_rows(Data(source=source, train=400, test=0, features=10), 0)
        return rows.x, rows.y

    x, y = drawn("linearly_separable")
    assert np.abs(x).max() <= 1 and (-y * x.sum(axis=1)).min() > 0.2
    x, y = drawn("hidden_manifold")
    assert y.sum() == 0 and np.linalg.matrix_rank(np.arctanh(x) - np.arctanh(x).mean(axis=0), 1e-6) == 6
    x, y = drawn("two_curves")
    on_one = x - 0.1 * (y > 0)[:, None]
    nearest = np.linalg.norm(on_one[y > 0][:, None] - on_one[y < 0], axis=2).min(axis=1)
    assert 0.02 < np.median(nearest) < 0.05


@pytest.mark.parametrize(
    ("label", "copy"),
    [("ill", lambda f: f.ill.str[0]), ("ill", lambda f: 1.0 * (f.ill == "ill")), ("mass", lambda f: 2.2 * f.mass)],
)
def test_empty_cells_do_not_hide_a_column_that_restates_the_label(label, copy):
    frame = patients().assign(other=copy)
    frame.loc[[0, 7], "other"] = None
    frame.to_csv("table.csv", index=False)
    rows = load_rows(Data(source="table.csv", label=label, missing="median"), 0)
    assert "other" not in rows.names and len(rows.names) == 4


def test_a_frames_boolean_labels_can_be_weighed_and_come_back_as_booleans():
    frame = patients().assign(ill=lambda own: own.ill == "ill")
    spec = {"data": {"source": frame, "label": "ill"}, "feature_map": {"kind": "product"}, "compare": []}
    found = qhw.run(spec | {"task": {"class_weight": {True: 3}}})
    predicted = qhw.predict(found, frame.drop(columns="ill"))
    assert predicted.dtype == bool and (predicted == frame.ill).mean() > 0.7


def test_a_row_without_amplitudes_is_named_by_its_place_in_the_data():
    x = np.random.default_rng(0).normal(size=(50, 4))
    x[40] = 0
    with pytest.raises(qhw.InputError, match="data row 41 is all zeros"):
        qhw.run({"data": {"source": (x, np.arange(50) % 2)}, "feature_map": {"kind": "amplitude"}})
