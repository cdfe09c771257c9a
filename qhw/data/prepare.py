"""Split the rows, then fit the preprocessing on the training rows only."""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.spatial import KDTree

from qhw.common import Array
from qhw.common.content import digest
from qhw.common.errors import InputError, shorten
from qhw.common.spread import spread
from qhw.data.features import gaps_in
from qhw.data.folds import is_classification, outer_fold
from qhw.data.generators import GENERATED
from qhw.data.preprocessing import Preprocessing, fit_preprocessing
from qhw.data.selecting import Reading, Rows
from qhw.data.sources import load_rows
from qhw.data.splits import default_test_rows, some_of, split, split_as_given, split_by_group
from qhw.data.tables import fold
from qhw.data.targets import check_classes, notes_on_guess, task_kind, with_numeric_targets
from qhw.spec.models import Data, Experiment

SAME_ROW = 1e-3  # of the data's spread: a table saved with four or five digits still holds the same rows


@dataclass(frozen=True)
class Dataset:
    x: Array
    """The input of the feature map: training rows, then test rows."""
    y: Array | None
    train: int
    preprocessing: Preprocessing
    content: str
    """A digest of the rows as they were read."""
    notes: list[str]
    reading: Reading | None = None
    groups: Array | None = None
    """A number for each row's group."""
    is_fold: bool = False
    """Whether the split is that of the spec's `fold`. Otherwise all rows train, and each fold slices their kernel."""

    @property
    def test(self) -> int:
        return len(self.x) - self.train


def fingerprints(x: Array) -> Array:
    """Return three weighted sums of each preprocessed row, by which it is recognised even after rounding."""
    mix = np.sin(np.arange(1, 1 + 3 * x.shape[1]) ** 2.0).reshape(-1, 3)
    return np.asarray(x @ mix)


def seen_before(x: Array, seen: Array) -> Array:
    """Return a mask of the preprocessed rows `x` that match one of the fingerprints `seen`."""
    reach = SAME_ROW * float(np.linalg.norm(spread(seen))) or 1e-12
    return np.asarray(KDTree(seen).query(fingerprints(x), distance_upper_bound=reach)[0] < np.inf)


def _observations(x: Array, names: list[str], train: int, weights: Array) -> list[str]:
    """Return notes on constant columns and on repeated rows."""
    notes = []
    constant = np.flatnonzero(spread(x[:train]) == 0)
    unscaled = np.abs(weights.reshape(len(names), -1)[constant]).max(axis=1, initial=0) > 1e-9
    moving = unscaled & (spread(x)[constant] > 0)
    for columns, effect in (
        (constant[~moving & (x.shape[1] <= 100)], "and carry nothing"),
        (constant[moving], "but not on the test rows, which that moves away from all that was learned"),
    ):
        if len(columns):
            listed = ", ".join(names[at] or str(at) for at in columns[:8])
            notes.append(f"{len(columns)} column(s) are constant on the training rows {effect}: {listed}.")
    seen = {row.tobytes() for row in x[:train]}
    if leaked := sum(row.tobytes() in seen for row in x[train:]):
        notes.append(f"{leaked} test row(s) repeat a training row, which flatters the test scores.")
    if (repeats := train - len(seen)) > 0.05 * train:
        notes.append(f"{repeats} training row(s) repeat another, which flatters the cross-validated scores.")
    return notes


def _in_order_of(frozen: Preprocessing, rows: Rows, source: str) -> Rows:
    """Put the columns in a pretrained embedding's order: by name where the names agree, and else by position."""
    wanted, names = list(map(fold, frozen.names)), list(map(fold, rows.names))
    if len(wanted) != len(names):
        raise InputError(
            f"{source} has {len(names)} feature columns, and the pretrained embedding takes {len(wanted)}."
        )
    if wanted == names or not (all(wanted) and all(names)):
        return rows
    if sorted(wanted) == sorted(names) and len(set(names)) == len(names):
        order, reading = [names.index(name) for name in wanted], rows.reading
        reading = reading and replace(reading, features=[reading.features[at] for at in order])
        return replace(rows, x=rows.x[:, order], names=frozen.names, reading=reading)
    both = f"the columns {shorten(rows.names, 200)}, and the embedding was pretrained on {shorten(frozen.names, 200)}"
    if any(name in wanted and name != other for name, other in zip(names, wanted)):
        raise InputError(f"{source} has {both}. Rename them, or list them in that order in data.columns.")
    return replace(rows, notes=[*rows.notes, f"The data have {both}. They were matched by position."])


def _holds_angles(spec: Experiment) -> bool:
    return spec.feature_map.kind in ("covariant", "damping", "amplitude")


def _zero_row(data: Data, rows: Rows, at: int) -> InputError:
    source = data.source
    if data.test_source and rows.is_test is not None and rows.is_test[at]:
        source, at = data.test_source, at - int(rows.is_test.argmax())
    kept = " of those that are kept" * bool(data.classes or data.missing != "error")
    return InputError(
        f"{source}: data row {at + 1}{kept} is all zeros, so it has no amplitudes. Remove it, or change data.scale."
    )


def _folds_share_inputs(spec: Experiment, rows: Rows, frozen: bool) -> bool:
    """Return whether nothing that shapes the circuits depends on which rows train."""
    data, own = spec.data, spec.feature_map
    reduced = data.select or data.features not in (None, rows.x.shape[1])
    fitted = data.scale != "none" or reduced or rows.categorical or gaps_in(rows.x).any()
    chosen = not isinstance(getattr(own, "bandwidth", 1), int | float | str)
    by_labels = spec.training or spec.shots.pilot or spec.task.kind in ("helstrom", "variational")
    return not ((fitted and not frozen) or chosen or by_labels or spec.shots.landmarks)


def _split(spec: Experiment, rows: Rows, spent: Array, frozen: bool, may_share: bool) -> tuple[Array, Array]:
    if not spec.folds:
        if rows.is_test is None and rows.groups is None:
            return split(rows.y, spec.data, spec.seed, spent)
        return (split_by_group if rows.is_test is None else split_as_given)(rows, spec.data, spec.seed, spent)
    if spec.data.test_source or spec.data.test:
        raise InputError(
            "With `folds`, every row is a test row once. Remove data.test and data.test_source, or `folds`."
        )
    used = some_of(rows.y, np.flatnonzero(~spent), spec.data.train, spec.data, spec.seed)
    own = rows.only(used)
    train, test = outer_fold(spec, own.y, own.groups)
    return (used, used[:0]) if may_share and _folds_share_inputs(spec, own, frozen) else (used[train], used[test])


def prepare(
    spec: Experiment, frozen: Preprocessing | None = None, seen: Array | None = None, may_share: bool = True
) -> tuple[Dataset, Experiment]:
    """Load, split and scale a spec's data. Return them, and the spec with its data-dependent defaults filled in.

    A pretrained embedding brings its `frozen` preprocessing, and the fingerprints of the rows it has `seen`.
    """
    edges = getattr(spec.feature_map, "edges", None)
    wanted = spec.data.model_copy(update={"test": 0}) if spec.folds and spec.data.source in GENERATED else spec.data
    rows = load_rows(wanted, spec.seed, edges if isinstance(edges, list) else None, checks_row_limit=not frozen)
    if frozen:
        rows = _in_order_of(frozen, rows, spec.data.source)
        if rows.categorical != sorted(frozen.categories) or (gaps_in(rows.x).any() and not frozen.fill):
            raise InputError(
                f"{spec.data.source} has text or missing cells in other columns than the embedding was pretrained on. "
                "Give the same kinds of column, or set data.missing: drop."
            )
    rows = replace(rows, y=with_numeric_targets(spec.task, rows.y))
    notes, kind = rows.notes + notes_on_guess(spec.task, rows.y), task_kind(spec.task, rows.y)
    scale = spec.data.scale or ("minmax" if spec.data.range else "none" if _holds_angles(spec) else "standard")
    test_rows = spec.data.test_rows or default_test_rows(spec.data, rows.y)
    spec = spec.replace("data", test_rows=test_rows, scale=scale).replace("task", kind=kind)
    if spec.data.select and spec.data.features and spec.data.source not in GENERATED:
        raise InputError("data.select takes the place of PCA, so remove data.features.")
    spent = seen_before(frozen(rows.x), seen) if frozen and seen is not None else np.zeros(len(rows.x), bool)
    train, test = _split(spec, rows, spent, frozen is not None, may_share)
    if spec.folds and spent.any():
        notes.append(f"{spent.sum()} row(s) that the embedding was pretrained on are left out of all folds.")
    if spec.folds and rows.is_test is not None:
        notes.append("With `folds`, the file's own training and test rows are pooled.")
    own, count = rows.only(np.concatenate([train, test])), len(train)
    x, y = own.x, own.y
    check_classes(kind, y, count, spec.data.label_source or spec.data.source)
    known, classes = (None, False) if y is None else (y[:count], is_classification(kind, y))
    steps = frozen or fit_preprocessing(x[:count], known, rows.names, spec.data, classes)
    if spec.feature_map.kind == "amplitude" and scale == "none":  # about their mean, x and -x would be one state
        steps = replace(steps, centre=np.zeros_like(steps.centre))
    inputs = steps(x)
    if spec.feature_map.kind == "amplitude" and not (has_length := inputs.any(axis=1)).all():
        raise _zero_row(spec.data, rows, int(np.concatenate([train, test])[~has_length].min()))
    notes += _observations(steps.encoded(x), steps.encoded_names, count, steps.weights) + steps.unseen(x)
    if filled := int(gaps_in(x).sum()):
        notes.append(f"{filled} missing cell(s) were filled with the training rows' median or commonest category.")
    groups = None if own.groups is None else np.unique(own.groups, return_inverse=True)[1]
    content = digest(x.tolist() if x.dtype == object else x, None if y is None else y.tolist())
    content = content if groups is None else digest(content, groups)
    spec = (
        spec.replace("data", train=len(x), test=0) if spec.folds else spec.replace("data", train=count, test=len(test))
    )
    return Dataset(inputs, y, count, steps, content, notes, rows.reading, groups, bool(spec.folds and len(test))), spec
