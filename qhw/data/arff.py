"""ARFF files, read by SciPy."""

import csv
import html
import io
import re
from pathlib import Path

import numpy as np
lazy from scipy.io import arff

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.data.tables import Table
from qhw.spec.table_limits import check_cell_count, check_row_count

_RELATION = re.compile(r"(?:\s|%[^\r\n]*)*+@relation\b", re.IGNORECASE)
_QUOTED = r"""'[^']*'|"[^"]*\""""
_SEPARATOR = re.compile(rf"({_QUOTED})|\s*[,\t]\s*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)


def is_arff(text: str) -> bool:
    return bool(_RELATION.match(text))


def _normalize_values(line: str) -> str:
    """Return a list of values with bare commas between them, and non-ASCII characters as XML references.

    SciPy compares nominal values with their surrounding whitespace, and stores them as ASCII bytes.
    """
    return _SEPARATOR.sub(lambda match: match[1] or ",", line).encode("ascii", "xmlcharrefreplace").decode()


def _read_attributes(path: Path, header_lines: dict[int, str]) -> list[tuple[str, str]]:
    """Return the name and the type declaration of each attribute."""
    attributes = []
    for line_number, line in header_lines.items():
        if match := _ATTRIBUTE.fullmatch(line):
            name, declaration = match[1].strip("'\""), match[2]
            if declaration.lower().startswith(("string", "relational")):
                raise InputError(
                    f"{path}:{line_number}: attribute {name!r} has the unsupported type {declaration!r}. Declare its "
                    "values as {a,b,...}, or save the table as CSV."
                )
            attributes.append((name, _normalize_values(declaration)))
    return attributes


def _check_data_rows(path: Path, data_lines: dict[int, str], attribute_count: int) -> None:
    """Reject sparse rows, and rows with a wrong number of values, whose surplus SciPy would ignore."""
    for line_number, line in data_lines.items():
        if line.startswith("{"):
            raise InputError(f"{path}:{line_number}: sparse ARFF is unsupported. Save it as dense ARFF or as LIBSVM.")
        if (value_count := re.sub(_QUOTED, "", line).count(",") + 1) != attribute_count:
            raise InputError(
                f"{path}:{line_number}: this row has {value_count} values for {attribute_count} attributes. "
                "Look for a stray or missing comma."
            )


def _load_records(path: Path, declarations: list[str], data_lines: dict[int, str]) -> Array:
    """Return the rows as a structured array with one field for each attribute."""
    header = "".join(f"@attribute column{index} {declaration}\n" for index, declaration in enumerate(declarations))
    # SciPy infers the quote character from the first row, so a copy of a row with quotes goes first.
    quoted_line_numbers = [number for number, line in data_lines.items() if re.search(_QUOTED, line)]
    line_numbers = [*quoted_line_numbers[:1], *data_lines]
    content = f"{header}@data\n" + "".join(f"{data_lines[number]}\n" for number in line_numbers)
    stream, field_size_limit = io.StringIO(content), csv.field_size_limit()
    try:
        return np.asarray(arff.loadarff(stream)[0][-len(data_lines) :])
    except (arff.ArffError, ValueError, IndexError, csv.Error) as error:
        row_index = content.count("\n", 0, stream.tell()) - len(declarations) - 2
        location = f"{path}:{line_numbers[row_index]}" if row_index >= 0 else path
        raise InputError(
            f"{location}: invalid ARFF ({html.unescape(str(error))}). Make the values and the @attribute lines agree."
        ) from None
    finally:
        csv.field_size_limit(field_size_limit)  # SciPy raises it for the whole process


def _convert_column(values: Array) -> Array | list[str]:
    """Return a numeric attribute as floats, and a nominal or date attribute as text with empty missing cells."""
    if values.dtype.kind == "f":
        return values.copy()
    missing_marker = "NaT" if values.dtype.kind == "M" else "?"
    return ["" if cell == missing_marker else html.unescape(cell) for cell in values.astype(str).tolist()]


def parse_arff(text: str, path: Path, max_rows: int | None = None) -> Table:
    """Return the table in `text`, with the attribute names and with nominal attributes marked as categorical."""
    lines = enumerate(map(str.strip, io.StringIO(text, newline=None)), 1)
    content_lines = {number: line for number, line in lines if line and not line.startswith("%")}
    data_start = next((number for number, line in content_lines.items() if line.lower().startswith("@data")), np.inf)
    attributes = _read_attributes(path, {number: line for number, line in content_lines.items() if number < data_start})
    line_numbers = [number for number in content_lines if number > data_start]
    if not attributes or not line_numbers:
        raise InputError(f"{path}: an ARFF file needs @attribute lines, and rows below an @data line.")
    check_row_count(path, len(line_numbers), max_rows)
    check_cell_count(path, len(line_numbers), len(attributes))
    data_lines = {number: _normalize_values(content_lines[number]) for number in line_numbers}
    _check_data_rows(path, data_lines, len(attributes))
    records = _load_records(path, [declaration for _, declaration in attributes], data_lines)
    fields = [records[name] for name in records.dtype.names or ()]
    return Table(
        path,
        [name for name, _ in attributes],
        [_convert_column(values) for values in fields],
        line_numbers,
        nominal_columns=frozenset(index for index, values in enumerate(fields) if values.dtype.kind == "S"),
    )
