"""A user's file as a grid of cells, whatever its format."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy import clevercsv
lazy import pyarrow
lazy import pyarrow.parquet
lazy from python_calamine import CalamineError, CalamineWorkbook

from qhw.common.errors import InputError, suggest
from qhw.common.files import decode, read_bytes
from qhw.spec.given_rows import is_given
from qhw.spec.table_limits import MAX_FILE_BYTES, check_cell_count, check_row_count

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_MAX_WORKBOOK_XML_BYTES = 4 * MAX_FILE_BYTES
_SEPARATORS = [",", ";", "\t", "|", " "]


@dataclass(frozen=True)
class Grid:
    path: Path
    rows: list[list[str]]
    """Stripped cells; empty rows are left out."""
    lines: list[int]
    """Where each row stands in the file, counted from 1."""
    separator: str = ""
    has_header: bool | None = None


def _grid(path: Path, numbered: Any, max_rows: int | None, separator: str = "", has_header: bool | None = None) -> Grid:
    filled_rows: list[tuple[int, list[str]]] = []
    for line, row in numbered:
        if any(cells := [cell.strip() for cell in row]):
            filled_rows.append((line, cells))
            check_row_count(path, len(filled_rows), max_rows)
    if not filled_rows:
        raise InputError(f"{path}: the file has no rows.")
    return Grid(path, [cells for _, cells in filled_rows], [line for line, _ in filled_rows], separator, has_header)


def _text_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else str(value)


def parse_delimited(text: str, path: Path, likely: str, max_rows: int | None) -> Grid:
    """Parse delimited text, detecting its separator. `likely` is a separator to prefer."""
    lines = io.StringIO(text, newline=None).readlines()
    # Comments and Excel's "sep=" line are blanked, which keeps the line numbers.
    lines = ["\n" if re.match(r"#( |$)|sep=.$", line) else line for line in lines]
    sample = "".join(line for line in lines[:200] if line.strip())[:100_000]
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS) if sample else None
    separator = (dialect.delimiter if dialect else "") or ","
    if likely and likely not in ", " and likely in sample:  # a row or two such as 1,5;2,5 fit either separator
        separator = likely
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return _grid(path, ((reader.line_num, row) for row in reader), max_rows, separator)
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: {error}. Check the quotes on this line.") from None


def _check_workbook_size(content: bytes, path: Path) -> None:
    if zipfile.is_zipfile(stream := io.BytesIO(content)):  # all but .xls
        byte_count = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        if byte_count > _MAX_WORKBOOK_XML_BYTES:
            raise InputError(
                f"{path}: it unpacks to {byte_count:,} bytes, past the limit of {_MAX_WORKBOOK_XML_BYTES:,}. "
                "Save the table as CSV."
            )


def _workbook(content: bytes, path: Path, sheet: str | None, sheet_is_hint: bool, max_rows: int | None) -> Grid:
    try:
        _check_workbook_size(content, path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a readable workbook ({error}). Save it again as .xlsx.") from None
    names = [name for name, cells in sheets.items() if cells.height > 1] or list(sheets)[:1]
    if sheet is not None:
        called = [name for name in sheets if name.strip().casefold() == sheet.strip().casefold()]
        names = called or names
        if not called and not sheet_is_hint:
            raise InputError(f"{path}: no sheet is called {sheet!r}. {suggest(sheet, sheets)}")
    if len(names) > 1:  # a sheet of notes holds no numbers
        names = [
            name
            for name in names
            if any(isinstance(c, int | float) for row in sheets[name].to_python(nrows=50) for c in row)
        ] or names
    if len(names) > 1:
        raise InputError(f"{path}: several sheets hold data ({', '.join(names)}). Name one with data.sheet.")
    rows = sheets[names[0]].to_python(skip_empty_area=False)
    return _grid(path, enumerate((map(_text_cell, row) for row in rows), 1), max_rows)


def _parquet(content: bytes, path: Path, max_rows: int | None) -> Grid:
    if find_spec("pyarrow") is None:
        raise InputError(f"{path}: Parquet files need pyarrow. Run: pip install pyarrow")
    try:
        parquet_file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        check_row_count(path, parquet_file.metadata.num_rows, max_rows)
        check_cell_count(path, parquet_file.metadata.num_rows, parquet_file.metadata.num_columns)
        table = parquet_file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from None
    rows = [table.column_names, *zip(*(column.to_pylist() for column in table.columns))]
    return _grid(path, enumerate(map(_text_cell, row) for row in rows), None, has_header=True)


def is_plain_text(path: Path) -> bool:
    """Return whether `path` is a user's text file, whose encoding and format must be detected."""
    return path.suffix.lower() not in (*_WORKBOOK_SUFFIXES, ".parquet") and not is_given(str(path))


def read_text(path: Path) -> str:
    """Return the content of a text file, which may be compressed with gzip."""
    content = read_bytes(path, MAX_FILE_BYTES)
    return decode(gunzip(content, path) if path.suffix.lower() == ".gz" else content, path).replace("\0", "")


def read_grid(
    path: Path,
    sheet: str | None = None,
    likely_separator: str = "",
    sheet_is_hint: bool = False,
    max_rows: int | None = None,
) -> Grid:
    """Read a text file, workbook or Parquet file as a grid of cells.

    With `sheet_is_hint`, a workbook that lacks the sheet is read as if none had been named. Parsing stops with an
    InputError once the file exceeds `max_rows`.
    """
    if is_plain_text(path):
        return parse_delimited(read_text(path), path, likely_separator, max_rows)
    content, suffix = read_bytes(path, MAX_FILE_BYTES), path.suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        return _workbook(content, path, sheet, sheet_is_hint, max_rows)
    if suffix == ".parquet":
        return _parquet(content, path, max_rows)
    # qhw wrote the file, for rows from Python, so nothing need be detected.
    return _grid(path, enumerate(csv.reader(io.StringIO(content.decode()), delimiter="\t")), max_rows, has_header=True)


def gunzip(content: bytes, path: Path) -> bytes:
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a readable gzip file ({error}).") from None
    if len(unpacked) > MAX_FILE_BYTES:
        raise InputError(f"{path}: it unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes.")
    return unpacked
