"""New rows are read as the run read its own, through every door."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qhw
from qhw.estimators import QuantumKernel

X = np.random.default_rng(0).normal(size=(40, 3)).round(3)
FRAME = pd.DataFrame({"id": range(40), "a": X[:, 0], "y": X[:, 0] + 0.3 * X[:, 2] ** 2, "b": X[:, 1], "c": X[:, 2]})


def fitted(source, **data):
    return qhw.run({"data": {"source": source, **data}, "feature_map": qhw.IQP(), "compare": []})


def saved(frame, **options):
    frame.to_csv("new.csv", **{"index": False, **options})
    return "new.csv"


def test_every_door_gives_the_same_predictions():
    FRAME.to_csv("t.csv", index=False)
    run = fitted("t.csv", label="y", columns=["c", "a"], header=True)
    expected = qhw.predict(run, "t.csv")
    assert np.corrcoef(expected, FRAME.y)[0, 1] > 0.98
    for door in (
        lambda: FRAME[["a", "b", "c"]].assign(remark="text"),
        lambda: FRAME.rename(columns=str.upper).iloc[:, ::-1],
        lambda: FRAME.to_records(),
        lambda: FRAME.to_numpy(),
        lambda: FRAME.drop(columns="y").to_numpy().tolist(),
        lambda: FRAME[["c", "a"]].to_numpy(),
        lambda: pd.DataFrame(FRAME.to_numpy()).iloc[:, ::-1],
        lambda: saved(FRAME, header=False),
        lambda: saved(FRAME[["a", "c"]], index=True, sep=";", decimal=","),
    ):
        np.testing.assert_allclose(qhw.predict(run, door()), expected)
    np.testing.assert_allclose(qhw.predict(run, FRAME.iloc[3][::-1]), expected[3:4])
    with pytest.raises(qhw.InputError, match="'c'"):
        qhw.predict(run, FRAME[["a", "b"]])
    with pytest.raises(qhw.InputError, match="found 3 columns"):
        qhw.predict(run, X)


def test_listed_positions_apply_to_unnamed_rows():
    np.savez("rows.npz", x=X, y=X[:, 0] > 0)
    run = fitted("rows.npz", columns=[2, 1, 0])
    assert (qhw.predict(run, "rows.npz") == (X[:, 0] > 0)).mean() > 0.9


def test_numbers_are_read_in_the_runs_format():
    prices = np.random.default_rng(0).integers(1000, 3000, 40)
    lines = [f"{price // 1000}.{price % 1000:03};{at % 3},5;{int(price > 2000)}" for at, price in enumerate(prices)]
    Path("t.csv").write_text("\n".join(["price;size;y", *lines]))
    run = fitted("t.csv", label="y")
    for text in ("price;size\n2.800;1\n1.100;2\n", "2800;1,5\n1100;1,5", "price,size\n2800.000,1\n1100.000,2"):
        Path("new.csv").write_text(text)
        assert qhw.predict(run, "new.csv").tolist() == [1, 0]


def test_two_frames_are_matched_by_name_and_complex_rows_refused():
    frame, expected = FRAME[["a", "b", "c"]], qhw.ideal_kernel(qhw.Heisenberg(), X)
    np.testing.assert_allclose(qhw.ideal_kernel(qhw.Heisenberg(), frame[["c", "a", "b"]], frame), expected, atol=1e-12)
    np.testing.assert_allclose(QuantumKernel(qhw.Heisenberg()).evaluate(frame[["c", "a", "b"]], frame), expected)
    with pytest.raises(qhw.InputError, match="complex"):
        qhw.ideal_kernel(qhw.Product(), X + 1j)
