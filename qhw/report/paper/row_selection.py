"""The methods' sentences on which rows were used, and on the order in which they were split."""

from collections import Counter

from qhw.data.generators import IN_FIXED_ORDER
from qhw.data.sources import DEFAULT_CLASSES
from qhw.report.paper.phrases import in_some, listed
from qhw.spec.effects import DRAWN
from qhw.spec.models import Experiment


def _is_shuffled(spec: Experiment) -> bool:
    return spec.data.shuffle and (bool(spec.folds) or spec.data.source not in IN_FIXED_ORDER)


def has_seeded_rows(spec: Experiment) -> bool:
    """Return whether `spec.seed` generates or shuffles the rows."""
    return _is_shuffled(spec) or spec.data.source in DRAWN


def _list_clauses(spec: Experiment) -> list[str]:
    data, clauses = spec.data, []
    if classes := data.classes or DEFAULT_CLASSES.get(data.source):
        clauses.append(f"Only rows with the label {listed(map(str, classes))} were kept")
    if data.missing != "error":
        clauses.append(f"Any rows with {'missing cells' if data.missing == 'drop' else 'no label'} were left out")
    if _is_shuffled(spec):
        return clauses
    if spec.folds:
        return [*clauses, "Rows were assigned to folds in their original order, without shuffling"]
    if data.test_source:
        return [*clauses, "Rows were taken in their original order, without shuffling"]
    unit = "rows" if data.groups is None else "groups"
    return [*clauses, f"Rows were split in their original order, without shuffling, with the training {unit} first"]


def describe_row_selection(specs: list[Experiment]) -> list[str]:
    """Return LaTeX sentences on removed rows and unshuffled splits, with the number of runs if not all agree."""
    run_counts = Counter(clause for spec in specs for clause in _list_clauses(spec))
    return [f"{clause}{in_some(count, len(specs))}." for clause, count in run_counts.items()]
