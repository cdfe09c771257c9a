"""LIBSVM (SVMlight) files, read by scikit-learn."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
lazy from sklearn.datasets import load_svmlight_file

from qhw.common.errors import InputError
from qhw.data.tables import Table
from qhw.spec.given_rows import LABEL
from qhw.spec.table_limits import check_cell_count, check_row_count

_SAMPLED_LINE_COUNT = 200
_PAIR = r"(qid|\d+):[-+]?[\d.]+([eE][-+]?\d+)?"
# Text labels, several labels and no label also match, so that such a file is rejected instead of read as categories.
_ROW_START = re.compile(rf"(([-+\w.]+(,\d+)*)\s+)?{_PAIR}(\s+\d+:\S*)*")
_COLUMN_NAME = re.compile(r"index \d+")


def _iterate_rows(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the content of each line that is neither empty nor a comment."""
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        if content := line.partition("#")[0].strip():
            yield line_number, content


def is_libsvm(text: str) -> bool:
    """Return whether most of the first lines hold index:value pairs. A label alone is a row of zeros."""
    lines = [line for _, line in itertools.islice(_iterate_rows(text), _SAMPLED_LINE_COUNT) if len(line.split()) > 1]
    return 2 * sum(bool(_ROW_START.fullmatch(line)) for line in lines) > len(lines)


def parse_libsvm(text: str, path: Path, max_rows: int | None = None, expected_names: Iterable[str] = ()) -> Table:
    """Return the table in `text`: the column LABEL, then a column "index N" for each feature index N.

    A file omits zeros, so the columns in `expected_names` are included even if it never mentions their index.
    """
    line_numbers, lines = zip(*_iterate_rows(text))
    check_row_count(path, len(lines), max_rows)
    stream = io.BytesIO(content := "".join(f"{line}\n" for line in lines).encode())
    try:
        matrix, labels = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        line_number = line_numbers[content.count(b"\n", 0, stream.tell()) - 1]
        raise InputError(
            f"{path}:{line_number}: invalid LIBSVM row ({error}). Write one numeric label, then index:value pairs "
            "in ascending order."
        ) from None
    expected_indices = [int(name.split()[1]) for name in expected_names if _COLUMN_NAME.fullmatch(name)]
    first_index = min(1, matrix.indices.min(initial=1), *expected_indices)
    index_count = max([matrix.shape[1], *(index + 1 for index in expected_indices)])
    check_cell_count(path, len(lines), index_count - first_index)
    matrix.resize(len(lines), index_count)
    names = [LABEL, *(f"index {index}" for index in range(first_index, index_count))]
    return Table(path, names, [np.asarray(labels), *matrix.T.toarray()[first_index:]], line_numbers)
