from pathlib import Path

import numpy as np
import pytest

import qhw
from tests.support import off_diagonal, outside_data

X = np.linspace(0, 2, 8)
KERNEL = np.cos(X[:, None] - X) ** 2


def counts_text(start=0):
    lines = ["row,column,bitstring,count"]
    for i, j in zip(*np.triu_indices(8)):
        hits = round(100_000 * (0.8 * KERNEL[i, j] + 0.2 / 4))
        others = np.diff(np.linspace(0, 100_000 - hits, 4).round()).astype(int)
        lines += [
            f"{i + start},{j + start},{bits},{count}" for bits, count in zip(("00", "01", "10", "11"), (hits, *others))
        ]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        counts_text(),
        counts_text(1),
        "Run 5\n\n" + counts_text().replace(",", ";").upper(),
        counts_text().partition("\n")[2],
    ],
    ids=["clean", "from one", "title and semicolons", "no header"],
)
def test_counts_with_labels_and_an_ideal_matrix(text, cli):
    Path("counts.csv").write_text(text)
    Path("labels.csv").write_text("class\n" + "a\n" * 4 + "b\n" * 4)
    np.save("ideal.npy", KERNEL)
    assert cli("import", "counts.csv", "--out", "run", "--labels", "labels.csv", "--ideal", "ideal.npy")[0] == 0
    kernels = qhw.analyze("run").results["kernels"]
    assert kernels["rescaled"]["rmse"] < 1e-4 < 0.05 < kernels["raw"]["rmse"] and kernels["final"]["cv_score"] >= 0.75


def test_a_gram_matrix_is_rescaled_by_its_diagonal():
    np.savetxt("gram.csv", np.triu(0.7 * KERNEL + 0.3 / 8), delimiter=",")
    np.save("x.npy", X)
    result = qhw.import_counts("gram.csv", "run", qubits=3, data="x.npy")
    np.testing.assert_allclose(result.kernels["final_train"], KERNEL, atol=1e-9)
    assert result.results["kernels"]["final"]["geometry"]["product"]["g_min"] < 1.5


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ((",01,", ",1,"), r"counts\.csv:3.*leading zeros"),
        ((",85000", ",-5"), r"counts\.csv:2.*whole number"),
        (("\n7,7", "\n70,70"), "no counts"),
    ],
)
def test_broken_counts(change, expected):
    Path("counts.csv").write_text(counts_text().replace(*change))
    with pytest.raises(qhw.InputError, match=expected):
        qhw.import_counts("counts.csv", "run")


def test_real_counts_from_a_hundred_qubits():
    np.savetxt("labels.txt", [0] * 11 + [1] * 9 + [2] * 10, fmt="%d")
    result = qhw.import_counts(outside_data("covariant-100q-counts.csv.gz"), "run", labels="labels.txt")
    assert result.results["kernels"]["final"]["cv_score"] >= 0.9 and "Bit-flip tolerance" in result.report.read_text()
    table = {
        0: (0.0001, 0, 0, -0.002),
        8: (0.4592, 0.0141, 0.004, -0.007),
        16: (0.9833, 0.0549, 0.234, -0.244),
        24: (0.9999, 0.0833, 0.852, -0.478),
    }
    for tolerance, (diagonal, others, entry, least) in table.items():
        raw = qhw.analyze("run", overrides={"mitigation.tolerance": tolerance, "task.kind": "none"}).kernels[
            "readout_train"
        ]
        assert (raw.diagonal().mean(), off_diagonal(raw).mean()) == pytest.approx((diagonal, others), abs=5e-5)
        assert (raw[2, 5], np.linalg.eigvalsh(raw)[0]) == pytest.approx((entry, least), abs=5e-4)


def write_lines(header, line):
    Path("counts.csv").write_text("\n".join([header, *(line(i, j) for i, j in zip(*np.triu_indices(8)))]))
    return "counts.csv"


def test_hits_out_of_shots_are_shares():
    source = write_lines("i,j,bitstring,hits,shots", lambda i, j: f"{i},{j},00,{round(900 * KERNEL[i, j])},1000")
    np.testing.assert_allclose(qhw.import_counts(source, "run").kernels["raw_train"], 0.9 * KERNEL, atol=1e-3)


def test_a_flat_kernel_is_reported():
    source = write_lines("row,column,bitstring,count", lambda i, j: f"{i},{j},00,100")
    assert (qhw.import_counts(source, "run").kernels["raw_train"] == 1).all()


@pytest.mark.parametrize(
    ("header", "line", "expected"),
    [
        ("i,j,bitstring,count", lambda i, j: f"{i},{j},00,{90 - j + i}", "out of how many shots"),
        ("i,j,bitstring,count,device", lambda i, j: f"{i},{j},0,9,a\n{i},{j},1,1,a\n{i},{j},0,5,b", "several kernels"),
        ("i,j,count", lambda i, j: f"{i},{j},50", "no column 'bitstring'"),
        ("i,j,bits,count", lambda i, j: f"{i},{j},0,9\n{i},{j},1,1\n{j},{i},0,2\n{j},{i},1,8", "not symmetric"),
    ],
)
def test_counts_that_mean_something_else_are_refused(header, line, expected):
    with pytest.raises(qhw.InputError, match=expected):
        qhw.import_counts(write_lines(header, line), "run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        (np.cos(X[:, None] - X[::-1] ** 2) ** 2, "not symmetric"),
        (1 - KERNEL, "distances"),
        (np.triu(KERNEL, 1), "diagonal"),
        (np.cos(2 * (X[:, None] - X)), "no overlap"),
    ],
)
def test_a_matrix_that_is_no_gram_matrix_is_refused(matrix, expected):
    np.savetxt("gram.csv", matrix, delimiter=",")
    with pytest.raises(qhw.InputError, match=expected):
        qhw.import_counts("gram.csv", "run")


def test_side_files_as_pandas_writes_them():
    import pandas as pd

    names, y = list("abcdefgh"), (X > 1) * 1
    pd.DataFrame(KERNEL, names, names).iloc[::-1].to_csv("gram.csv")
    pd.DataFrame(KERNEL).to_csv("ideal.csv")
    pd.get_dummies(np.arange(8) // 3, prefix="is", dtype=int).to_csv("hot.csv")
    pd.DataFrame({"label": y, "x": X}).to_csv("both.csv")
    result = qhw.import_counts("gram.csv", "run", ideal="ideal.csv", labels="hot.csv")
    assert result.results["kernels"]["raw"]["rmse"] < 1e-12 and (result.kernels["y_train"] == np.arange(8) // 3).all()
    arrays = qhw.import_counts("gram.csv", "run", labels="both.csv", data="both.csv").kernels
    assert (arrays["y_train"] == y).all() and arrays["x_train"].shape == (8, 1)
