from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qhw import InputError
from qhw.data.sources import load_rows
from qhw.spec.models import Data

X = np.round(np.random.default_rng(0).normal(size=(14, 3)) * 10, 2)
Y = ["grün", "rot"] * 7
ROWS = [["Länge", "width", "depth", "Colour"], *([*map(str, x), y] for x, y in zip(X, Y))]


def text(rows=ROWS, separator=",", end="\n"):
    return end.join(separator.join(row) for row in rows) + end


def read(content, name="t.csv", **spec):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_rows(Data(source=name, **{"label": -1, **spec}), 0)


def changed(row, column, cell):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = cell
    return text(rows)


FORMS = {
    "clean": text(),
    "semicolons and decimal commas": text(separator=";").replace(".", ","),
    "quoted decimal commas": text([[f'"{cell.replace(".", ",")}"' for cell in row] for row in ROWS]),
    "tabs": text(separator="\t"),
    "spaces": text(separator="   "),
    "bom and crlf": text(end="\r\n").encode("utf-8-sig"),
    "utf-16": text(separator="\t").encode("utf-16"),
    "windows text": text().encode("cp1252"),
    "no header": text(ROWS[1:]),
    "title": "Measurements of May\n\n" + text(),
    "padded title": "Measurements;;;\n;;;\n" + text(separator=";"),
    "sep line": "sep=;\n" + text(separator=";"),
    "empty rows": text(end="\n\n") + ",,,\n",
    "trailing separators": text(end=",\n"),
    "stray spaces": text(separator=" , "),
    "pandas index": text([[str(at - 1) if at else "", *row] for at, row in enumerate(ROWS)]),
    "id column": text([[f"S{at}" if at else "Sample ID", *row] for at, row in enumerate(ROWS)]),
    "label case": changed(3, 3, "GRÜN "),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(form):
    rows = read(FORMS[form])
    np.testing.assert_array_equal(rows.x, X)
    assert rows.y.tolist() == Y


def test_xlsx_parquet_npy_and_npz():
    import openpyxl
    import pyarrow
    import pyarrow.parquet

    book = openpyxl.Workbook()
    for row in [["Title"], [], ROWS[0], *([*x.tolist(), y] for x, y in zip(X, Y))]:
        book.active.append([None, *row])
    book.save("t.xlsx")
    pyarrow.parquet.write_table(pyarrow.table(dict(zip(ROWS[0], [*X.T, Y]))), "t.parquet")
    np.savez("t.npz", X=X, y=Y)
    for rows in (
        read(None, "t.xlsx", label=" COLOUR"),
        read(None, "t.parquet", label="colour"),
        read(None, "t.npz", label=None),
    ):
        assert (rows.x == X).all() and rows.y.tolist() == Y
    np.save("t.npy", np.c_[X, np.arange(14) % 2])
    assert read(None, "t.npy").y.tolist() == [0, 1] * 7
    book.create_sheet("More").append([1])
    book["More"].append([2])
    book.save("t.xlsx")
    with pytest.raises(InputError, match=r"data\.sheet"):
        read(None, "t.xlsx")
    assert (read(None, "t.xlsx", sheet="sheet").x == X).all()


def test_a_pickle_is_never_opened():
    np.save("t.npy", np.array([{}], dtype=object), allow_pickle=True)
    with pytest.raises(InputError, match="pickles are never opened"):
        read(None, "t.npy")


def test_choosing_and_dropping_columns():
    assert (read(text(), columns=["DEPTH", 0]).x == X[:, [2, 0]]).all()
    assert read(text(), drop=["width"]).names == ["Länge", "depth"]
    assert len(read(text(), classes=["ROT"]).x) == 7


@pytest.mark.parametrize(
    ("content", "spec", "expected"),
    [
        (changed(4, 1, ""), {}, r"t\.csv:5: column 'width'.*missing"),
        (changed(4, 1, "NaN"), {}, r"t\.csv:5: column 'width'"),
        (changed(4, 1, "12 cm"), {}, r"t\.csv:5: column 'width' holds '12 cm'"),
        (changed(4, 3, ""), {}, r"t\.csv:5.*missing label"),
        (changed(4, 1, "1,5"), {}, r"t\.csv:5.*5 cells"),
        (changed(1, 1, "oops").partition("\n")[2], {}, "header or data"),
        (text(), {"label": "color"}, "Did you mean 'Colour'"),
        ("a;b\n1,234;0\n2,345;1\n3,456;1\n", {}, "decimals or thousands"),
        ("", {}, "no rows"),
    ],
)
def test_what_cannot_be_read_is_named(content, spec, expected):
    with pytest.raises(InputError, match=expected):
        read(content, **spec)


def test_thousands_separators_follow_the_decimal_mark():
    assert read("a;b;y\n1.234;0,5;0\n2.000;1,25;1\n999;3;1\n").x.tolist() == [[1234, 0.5], [2000, 1.25], [999, 3]]


@given(st.integers(1, 14), st.integers(0, 2), st.text(" ,;\"'\t\nabc-#", max_size=4))
def test_a_mangled_cell_is_refused_or_harmless(row, column, junk):
    try:
        rows = read(changed(row, column, junk))
    except InputError as error:
        assert "t.csv" in str(error)
    else:
        np.testing.assert_array_equal(rows.x, X)


def test_labels_that_differ_in_case_are_merged_aloud_unless_named():
    content = text([["a", "b", "type"], *([str(at), str(at % 5), ("AA", "Aa", "BB")[at % 3]] for at in range(12))])
    merged, apart = read(content), read(content, classes=["Aa", "AA"])
    assert set(merged.y) == {"AA", "BB"} and "data.classes" in merged.notes[0]
    assert apart.y.tolist() == ["AA", "Aa"] * 4 and not apart.notes
