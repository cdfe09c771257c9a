"""What can be learned from a set of labels: the default task, and what to refuse or remark on."""

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.common.spread import bulk_spread
from qhw.data.labels import holds_classes
from qhw.spec.models import Task

REGRESSORS = ("svr", "ridge")
FAR_OUT = 10  # times the spread of most targets


def with_numeric_targets(task: Task, y: Array | None) -> Array | None:
    """Return the labels, with codes such as 007 turned into numbers if the task is a regression."""
    if y is None or task.kind not in REGRESSORS or y.dtype.kind != "U":
        return y
    try:
        numbers = y.astype(float)
    except ValueError:
        return y
    return numbers if np.isfinite(numbers).all() else y


def task_kind(task: Task, y: Array | None) -> str:
    """Return the task's kind, by default the one that suits the labels; refuse labels that it cannot use."""
    kind = task.kind or ("none" if y is None else "svc" if holds_classes(y) else "svr")
    if kind not in ("none", "cluster", "pca") and y is None:
        raise InputError(f"task.kind {kind!r} needs labels. Set data.label, or task.kind: none.")
    if kind in REGRESSORS and y is not None and y.dtype.kind not in "iuf":
        raise InputError(f"task.kind {kind!r} needs numeric labels, not {str(y[0])!r}. Use svc for classes.")
    if (
        kind in ("helstrom", "variational")
        and y is not None
        and len(np.unique(y)) > 2
        and (kind == "helstrom" or holds_classes(y))
    ):
        raise InputError(f"task.kind {kind!r} tells two classes apart, and the data have more. Set data.classes.")
    return kind


def notes_on_guess(task: Task, y: Array | None) -> list[str]:
    """Return a note if no task was named, and labels that were taken for a quantity could as well be classes."""
    if task.kind or y is None or holds_classes(y):
        return []
    distinct = len(np.unique(y))
    if 3 * distinct > len(y) or ((y % 1).any() and distinct > 20):
        return []
    return [f"The {distinct} different labels were taken for a quantity. If they are classes, set task.kind: svc."]


def check_classes(task: str | None, y: Array | None, train: int, source: str) -> None:
    """Refuse labels that a classifier cannot learn."""
    if y is None or task not in ("svc", "fidelity", "helstrom"):
        return
    present = np.unique(y[:train])
    if len(present) < 2:
        raise InputError(
            f"{source}: every training row has the label {str(present[0])!r}. Check data.label and data.shuffle."
        )
    if 2 * len(present) > train > 2:
        raise InputError(
            f"{source}: {len(present)} classes among {train} training rows leave fewer than two rows a "
            "class. Raise data.train, check data.label, or use task.kind: svr for a numeric target."
        )


def notes_on_labels(task: str | None, y: Array | None, train: int) -> list[str]:
    """Return notes on labels that make scores misleading: rare classes, outliers, or test rows of one label."""
    if y is None or task in ("none", "pca"):
        return []
    notes = []
    if task in ("svc", "fidelity", "helstrom"):
        present, sizes = np.unique(y[:train], return_counts=True)
        if rare := [str(label) for label in np.setdiff1d(y, present[sizes > 1])]:
            notes.append(f"Classes with fewer than two training rows can hardly be learned: {', '.join(rare[:8])}.")
    if task in REGRESSORS:
        distances = np.abs(y - np.median(y[:train]))
        if (unit := float(bulk_spread(y[:train].astype(float)))) and (far := int((distances > FAR_OUT * unit).sum())):
            notes.append(
                f"{far} target(s) are outliers, the farthest {y[distances.argmax()]:g}. They dominate R² and ridge "
                "regression; tuning and the verdict limit their weight."
            )
    if len(y) >= train + 2 and (y[train:] == y[train]).all():
        notes.append(f"Every test row has the label {str(y[train])!r}, so the test scores say little.")
    return notes
