"""Arrays and data frames that a spec is given from Python. They become files, and are then read like any other."""

import csv
import io
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.common.files import write_bytes
from qhw.spec.table_limits import MAX_FILE_BYTES, check_cell_count

LABEL = "(label)"
"""The name of the column that holds labels which were given beside a table."""
GIVEN_PREFIX = "given-rows-"


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="qhw-")


def is_given(path: object) -> bool:
    return isinstance(path, str) and Path(path).name.startswith(GIVEN_PREFIX) and Path(path).is_file()


def column_names(rows: Any) -> list[str] | None:
    """Return the column names of a data frame, of one of its rows, or of a structured array; otherwise None."""
    names = getattr(
        rows, "column_names", getattr(rows, "columns", getattr(getattr(rows, "dtype", None), "names", None))
    )
    if names is None and hasattr(rows, "iloc") and all(isinstance(name, str) for name in rows.index):
        names = rows.index
    return None if names is None else [str(name) for name in names]


def text_cell(value: object) -> str:
    """Return a cell of a data frame as a file would have it. Gaps of any type are empty."""
    return "" if (text := str(value)) in ("nan", "<NA>", "NaT") or value is None else text.strip()


def _array(value: Any, key: str) -> Any:
    if len(shape := getattr(value, "shape", ())) == 2:  # before a sparse matrix is expanded
        check_cell_count(key, *shape)
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    except ValueError:
        raise InputError(f"{key}: the rows differ in length. Give the same columns for each.") from None
    return np.array(array.tolist(), dtype=object) if array.dtype.names else array


def _as_npz(arrays: Mapping[str, Any], key: str) -> tuple[bytes, str]:
    plain = {name: _array(value, key) for name, value in arrays.items()}
    _check_byte_count(sum(array.nbytes for array in plain.values()), key)
    plain = {name: np.vectorize(text_cell, [str])(a) if a.dtype.kind == "O" else a for name, a in plain.items()}
    np.savez(content := io.BytesIO(), **plain)
    return content.getvalue(), f"{digest(plain)[:12]}.npz"


def _as_tsv(table: Any, names: list[str], labels: Any, key: str) -> tuple[bytes, str]:
    cells = _array(table.astype(object) if hasattr(table, "iloc") else table, key)
    cells = cells.reshape(len(cells), -1).astype(object)
    if labels is not None:
        labels = _array(labels, key)
        if labels.size != len(cells):
            raise InputError(f"{key}: {len(cells)} rows have labels of shape {labels.shape}. Give one a row.")
        cells, names = np.column_stack([cells, labels.ravel().astype(object)]), [*names, LABEL]
    csv.writer(text := io.StringIO(), delimiter="\t").writerows([names, *(map(text_cell, row) for row in cells)])
    return (content := text.getvalue().encode()), f"{digest(content)[:12]}.tsv"


def _check_byte_count(byte_count: int, key: str) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise InputError(
            f"{key}: {byte_count:,} bytes exceed the limit of {MAX_FILE_BYTES:,}. Give fewer rows or columns."
        )


def _write_given_file(content: bytes, name: str, key: str) -> str:
    _check_byte_count(len(content), key)
    write_bytes(path := Path(_scratch().name, GIVEN_PREFIX + name), content)
    return str(path)


def _is_array_like(value: Any) -> bool:
    return hasattr(value, "shape") or isinstance(value, list | tuple)


def as_file(rows: Any, key: str) -> Any:
    """Return the path of a file with these rows: a table, a pair (X, y), or arrays by name. Other values pass.

    Errors name `key`, the spec key that holds `rows`.
    """
    if isinstance(rows, Mapping) and "data" in rows and "target" in rows:  # one of scikit-learn's data sets
        rows = (rows["data"], rows["target"])
    if isinstance(rows, Mapping):
        return _write_given_file(*_as_npz(rows, key), key)
    if not _is_array_like(rows):
        return rows
    table, labels = rows if isinstance(rows, tuple) and len(rows) == 2 else (rows, None)
    names = column_names(table) if getattr(table, "ndim", 2) == 2 or hasattr(table, "dtype") else None
    if names is None and (cells := _array(table, key)).dtype.kind in "OU":
        names = [str(at) for at in range(cells.reshape(len(cells), -1).shape[1])]
    arrays = {"x": table} | ({} if labels is None else {"y": labels})
    content, name = _as_tsv(table, names, labels, key) if names else _as_npz(arrays, key)
    return _write_given_file(content, name, key)


def write_label_file(labels: Any, key: str) -> Any:
    """Return the path of a file with `labels`: a sequence, a one-hot array or a data frame. Other values pass."""
    if not _is_array_like(labels):
        return labels
    is_table = not hasattr(labels, "to_frame") and column_names(labels) is not None  # a Series has no columns
    return as_file(labels if is_table else {"y": labels}, key)
