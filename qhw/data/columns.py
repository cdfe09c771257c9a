"""Columns that are no features: those that name rows or subjects, and those that restate or determine the label."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from qhw.common import Array
from qhw.data.label_leaks import is_label_proxy, is_plausible_measurement
from qhw.data.labels import holds_classes
from qhw.data.tables import Table, as_it_looks

MIN_ROWS = 10  # on fewer, a column may agree with the labels by chance
MIN_COUNTED_ROWS = 20
_SUBJECT = (
    "patient|pat|subject|subj|sample|participant|record|case|row|line|obs|observation|person|individual|user|customer"
    "|client|specimen|student|passenger|serial|animal|donor|item|entry|instance|id"
)
# Matched against a name's words, joined by single spaces.
_ID = re.compile(
    r"(.* )?(ids?|uu?id|guid|identifier|mrn)( \d+)?|id .*|[ps]id|rowname|row names"
    rf"|({_SUBJECT}) ?(id|no|nr|num|number|code|code number|name|index|idx|key|#)"
)
_INDEX = re.compile(r"unnamed \d+( \d+)*|(index )?level \d+")
_IF_DISTINCT = re.compile(rf"index|idx|#|no|nr|num|number|key|name|s no|sr no|sl no|{_SUBJECT}")
_IF_REPEATED = re.compile("patient|subject|participant|person|individual|user|customer|donor")
_TIME = re.compile(r"(.* )?(year|month|week|day|hour|minute|second|time|t|age|step)s?( .*)?")


def _words(name: str) -> str:
    """Split a column's name into lower-case words, joined by single spaces.

    >>> _words("PatientID"), _words("sample_no."), _words("Unnamed: 0.1")
    ('patient id', 'sample no', 'unnamed 0 1')
    """
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=ID)(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d)", " ", as_it_looks(name))
    return " ".join(re.findall(r"[^\W_]+|#", parted)).lower()


def is_index(table: Table, column: int) -> bool:
    """Whether this is the index that pandas and R write: a first column without a name, or "Unnamed: 0"."""
    name = table.names[column]
    return bool(_INDEX.fullmatch(_words(name))) or (not name and column == 0 and any(table.names))


def _names_rows(table: Table, column: int, values: Array | None) -> bool:
    """Return whether a column identifies rows or subjects, by its name and its `values` (None for text)."""
    cells, words = table.columns[column], _words(table.names[column])
    distinct = len(set(cells)) if values is None or words else 0
    if values is not None and np.isnan(values).any():
        values = values[~np.isnan(values)]
    if values is not None and (values % 1).any():  # a quantity, such as an inner diameter called ID
        return is_index(table, column) and len(set(cells)) == len(cells)
    if is_index(table, column) or _ID.fullmatch(words) or (_IF_REPEATED.fullmatch(words) and distinct > 2):
        return True
    if _IF_DISTINCT.fullmatch(words) and distinct == len(cells):
        return True
    if values is None:  # names begin with a letter, and quantities with a unit or a currency hold a fraction
        return distinct == len(cells) >= MIN_ROWS and all(
            re.fullmatch(r"[^\W\d](?!.*\d[.,]\d).*", str(c)) for c in cells
        )
    enough = len(values) >= (3 if column == 0 and words in ("x", "v 1", "1") and values[0] == 1 else MIN_COUNTED_ROWS)
    may_count = (bool(words) and not _TIME.fullmatch(words)) or (not words and column == 0)
    return enough and may_count and np.ptp(values) == len(values) - 1 and len(np.unique(values)) == len(values)


def is_identifier(table: Table, column_index: int) -> bool:
    """Return whether a column identifies rows or subjects."""
    return _names_rows(table, column_index, table.numbers_or_none(column_index))


def _restating_classes(columns: dict[int, Array], y: Array) -> Iterator[int]:
    """Yield the columns that give the classes away: another coding of them, or the rest of a one-hot coding."""
    classes = np.unique(y, return_inverse=True)[1]
    count, first = int(classes.max()) + 1, np.unique(classes, return_index=True)[1]
    follow = {at: cells[first] for at, cells in columns.items() if (cells == cells[first][classes]).all()}
    yield from (at for at, by_class in follow.items() if len(set(by_class.tolist())) == count > 1)
    flags = {at: cells for at, cells in columns.items() if cells.dtype.kind == "f" and np.isin(cells, (0, 1)).all()}
    marked = {at: int(follow[at].argmax()) for at in flags if at in follow and follow[at].sum() == 1}
    if count > 2 and len(set(marked.values())) >= count - 1:  # one class may go without a column
        yield from marked
    for own in (classes == 0, classes == 1) if count == 2 else ():
        siblings = [at for at, cells in flags.items() if cells.any() and not cells[own].any()]
        if (sum(flags[at] for at in siblings) + own == 1).all():
            yield from siblings


def _filled_by_class(cells: Array, gaps: Array, y: Array) -> Array:
    """Give each gap a value of its class, so that a few empty cells cannot hide a coding of the classes."""
    if not gaps.any() or (~gaps).sum() < MIN_ROWS:
        return cells
    present, first = np.unique(y[~gaps], return_index=True)
    if not np.isin(y, present).all():
        return cells
    return np.where(gaps, cells[~gaps][first][np.searchsorted(present, y)], cells)


def _restates_target(values: Array, y: Array, has_name: bool) -> bool:
    """Return whether a column is the numeric target. A named one may be so in other units, or on a log scale."""
    if values.dtype.kind != "f":
        return False
    values, y = values[known := ~np.isnan(values)], y[known]
    if len(values) < MIN_ROWS or not np.ptp(values):
        return False
    if not has_name:  # made-up targets are often a multiple of one column of an array
        return bool((values == y).all())
    scales = [[cells, *([np.log(cells)] if cells.min() > 0 else [])] for cells in (values, y)]
    with np.errstate(all="ignore"):
        return any(abs(np.corrcoef(a, b)[0, 1]) > 1 - 1e-6 for a, b in itertools.product(*scales))


def non_features(table: Table, values: dict[int, Array | None], y: Array | None) -> dict[int, str]:
    """Return the columns to leave out, each with the reason for its note.

    `values` has each candidate column's numbers, or None for a column with text. A column that determines `y` but is
    kept adds a note to `table`.
    """
    found = {}
    for at in (at for at in values if _names_rows(table, at, values[at])):
        found[at] = "names the rows"
        if len(set(table.columns[at])) < len(table.lines) and not is_index(table, at):
            found[at] = "names subjects, whose repeated rows may flatter the scores unless data.groups names it,"
    if y is not None and len(y) >= MIN_ROWS:
        rest = {
            at: np.array(table.columns[at]) if cells is None else cells
            for at, cells in values.items()
            if at not in found
        }
        if not holds_classes(y):
            restating = [at for at, cells in rest.items() if _restates_target(cells, y, bool(table.names[at]))]
        else:
            filled = {at: _filled_by_class(cells, table.gaps(at), y) for at, cells in rest.items()}
            restating = list(_restating_classes(filled, y)) if 2 * len(np.unique(y)) <= len(y) else []
        leaks = dict.fromkeys(restating, "restates the label")
        for index in [index for index in rest if index not in leaks and is_label_proxy(table, index, values[index], y)]:
            if not is_plausible_measurement(table, index, values[index], y):
                leaks[index] = "determines the label, since each of its values occurs under one label only,"
            elif len(rest) > 1:
                table.notes.append(
                    f"Column {table.title(index)} alone determines the label, and is kept as a numeric feature. If the "
                    "label was derived from it, name it in data.drop."
                )
        if len(leaks) < len(rest):  # with nothing else to learn from, they must be meant
            found |= leaks
    return (
        found
        if len(found) < len(values)
        else {at: why for at, why in found.items() if _ID.fullmatch(_words(table.names[at]))}
    )
