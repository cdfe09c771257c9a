"""Rows of features and labels, from a built-in set or a user's file."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
lazy from sklearn import datasets

from qhw.common.errors import InputError, suggest
from qhw.data import numpy_files
from qhw.data.downloads import DOWNLOADED
from qhw.data.features import gaps_in
from qhw.data.generators import GENERATED, Edges, generate
from qhw.data.labels import Labels, spelling_key
from qhw.data.new_rows import with_test_rows
from qhw.data.selecting import Rows, select
from qhw.data.table_files import read_table_file
from qhw.data.tables import Table, fold, from_arrays, tabulate
from qhw.spec.loading import is_path
from qhw.spec.models import Data
from qhw.spec.table_limits import MAX_UNSAMPLED_ROWS

BUNDLED = ("breast_cancer", "iris", "wine", "digits", "diabetes")
DEFAULT_CLASSES: dict[str, list[str | int]] = {"fashion_mnist": [0, 3]}  # T-shirts and dresses, as in Slattery et al.


def _read_table(path: Path, header: bool | None, sheet: str | None, max_rows: int | None = None) -> Table:
    content = read_table_file(path, sheet, max_rows=max_rows)
    return content if isinstance(content, Table) else tabulate(content, header)


def open_table(path: Path, header: bool | None = None, sheet: str | None = None) -> tuple[Table, Labels | None]:
    """Return a file's table, and its labels where the format keeps them apart, as .npz does."""
    if path.suffix.lower() in numpy_files.SUFFIXES:
        return numpy_files.numpy_table(path)
    return _read_table(path, header, sheet), None


@cache
def _bundled(name: str) -> tuple[Table, Labels]:
    bunch = getattr(datasets, f"load_{name}")()
    y = np.asarray(bunch.target_names)[bunch.target] if "target_names" in bunch else bunch.target
    return from_arrays(name, bunch.data, [str(name) for name in bunch.feature_names]), Labels(y)


def _file_rows(path: Path, spec: Data, max_rows: int | None) -> Rows:
    if path.suffix.lower() not in numpy_files.SUFFIXES:
        return select(_read_table(path, spec.header, spec.sheet, max_rows), None, spec)
    table, y, train_count = numpy_files.read_numpy(path)
    return select(table, y, spec, train_count)


def _without_gaps(rows: Rows, source: str) -> Rows:
    if not (gaps := gaps_in(rows.x).any(axis=1)).any():
        return rows
    if gaps.all():
        raise InputError(f"{source}: every row has a missing cell. Set data.missing: median, or data.drop.")
    return replace(rows.only(~gaps), notes=[*rows.notes, f"{gaps.sum()} row(s) with missing cells are left out."])


def _keep_classes(rows: Rows, classes: list[str | int]) -> Rows:
    if rows.y is None:
        raise InputError("data.classes needs labels. Set data.label.")
    present, written = np.unique(rows.y).tolist(), rows.reading.written if rows.reading else {}
    known = {spell(label): label for spell in (fold, spelling_key, str) for label in present}
    known |= {str(written[str(label)]): label for label in present if str(label) in written}
    kept = []
    for name in classes:
        if not (spellings := [text for text in (str(name), spelling_key(name), fold(name)) if text in known]):
            raise InputError(f"data.classes: no row has the label {name!r}. {suggest(name, map(str, present))}")
        kept.append(known[spellings[0]])
    return rows.only(np.isin(rows.y, kept))


def _built_in(table: Table, labels: Labels, spec: Data) -> Rows:
    """Select from a built-in set. It keeps its own labels, unless data.label names one of its features."""
    if spec.label is None or isinstance(spec.label, list) or fold(spec.label) in map(fold, table.names):
        return select(table, labels, spec)
    rows = select(table, labels, spec.model_copy(update={"label": None}))
    return replace(rows, notes=[f"data.label is ignored: {spec.source} has no such column, and labels of its own."])


def _check_label_sources(spec: Data) -> None:
    if spec.label_source and not is_path(spec.source):
        raise InputError(f"data.label_source needs a file in data.source, not the built-in {spec.source!r}. Remove it.")
    if spec.test_label_source and not spec.test_source:
        raise InputError("data.test_label_source holds the labels of data.test_source. Set that too, or remove it.")


def load_rows(spec: Data, seed: int, edges: Edges | None = None, *, checks_row_limit: bool = False) -> Rows:
    """Return all rows of the spec's source, before splitting. `edges` is the graph that coset data are made for.

    With `checks_row_limit`, a file is rejected before it is fully parsed if the spec takes all of too many rows.
    """
    _check_label_sources(spec)
    max_rows = MAX_UNSAMPLED_ROWS if checks_row_limit and not spec.classes and spec.missing == "error" else None
    if is_path(spec.source):
        rows = _file_rows(Path(spec.source), spec, max_rows if spec.train is None else None)
    elif spec.source in BUNDLED:
        rows = _built_in(*_bundled(spec.source), spec)
    elif spec.source in DOWNLOADED:
        x, y = DOWNLOADED[spec.source](spec.path)
        as_it_is = not (spec.columns or spec.drop or spec.label is not None)
        rows = (
            Rows(x, y, [""] * x.shape[1], []) if as_it_is else _built_in(from_arrays(spec.source, x), Labels(y), spec)
        )
    elif spec.source in GENERATED:
        made, labels = generate(spec, seed, edges)
        rows = Rows(made, labels, [""] * made.shape[1], [])
    else:
        remedy = suggest(spec.source, [*BUNDLED, *DOWNLOADED, *GENERATED])
        raise InputError(f"data.source {spec.source!r} is neither a built-in set nor a file name. {remedy}")
    if spec.groups is not None and rows.groups is None:
        raise InputError(f"data.groups names a column, and {spec.source} has none to name. Remove it.")
    rows = with_test_rows(rows, spec, max_rows if spec.test is None else None) if spec.test_source else rows
    rows = _without_gaps(rows, spec.source) if spec.missing == "drop" else rows
    classes = spec.classes or DEFAULT_CLASSES.get(spec.source)
    return _keep_classes(rows, classes) if classes else rows
