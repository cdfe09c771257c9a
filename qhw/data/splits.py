"""Which rows train and which test."""

import numpy as np

from qhw.common import Array
from qhw.common.content import stream
from qhw.common.errors import InputError, shorten
from qhw.data.generators import IN_FIXED_ORDER
from qhw.data.labels import holds_classes
from qhw.data.selecting import Rows
from qhw.spec.base import MAX_POINTS
from qhw.spec.models import Data


def _sizes(spec: Data, available: int) -> tuple[int, int]:
    """Return the numbers of training and test rows, with defaults filled in; refuse more than there are."""
    train = spec.train or available - (available // 4 if spec.test is None else spec.test)
    wanted = available - train if spec.train is None else min(train // 3, max(available - train, 0))
    test = wanted if spec.test is None else spec.test
    if train < 2 or train + test > available:
        raise InputError(
            f"{spec.source}: {available} rows are too few for {max(train, 2)} training and {test} test rows. "
            "Lower data.train or data.test."
        )
    if max(train, test) > MAX_POINTS:
        raise InputError(f"{spec.source}: {train:,} training rows pass the limit of {MAX_POINTS:,}. Set data.train.")
    return train, test


def order_stratified(pool: Array, classes: Array, *, least: int) -> Array:
    """Return an order of the pool in which every stretch keeps the classes' shares.

    The first `least` rows of each class come before all others.
    """
    of_pool = classes[pool]
    sizes = np.bincount(of_pool)
    order = np.argsort(of_pool, kind="stable")
    rank = np.empty(len(pool))
    rank[order] = np.arange(len(pool)) - (np.cumsum(sizes) - sizes)[of_pool[order]]
    return np.argsort(np.where(rank < least, rank - least, (rank + 0.5) / sizes[of_pool]), kind="stable")


def default_test_rows(spec: Data, y: Array | None) -> str:
    """Return "last" for shuffled rows with labels, and otherwise "next".

    Scores are comparable only on the same test rows, and the last rows stay the same for any data.train.
    """
    return "last" if y is not None and spec.shuffle and spec.source not in IN_FIXED_ORDER else "next"


def _queue(y: Array | None, rows: Array, spec: Data, seed: int) -> Array:
    """Return these rows in the order in which they are taken: shuffled and stratified, or as they are."""
    if not spec.shuffle:
        return rows
    pool = stream(seed, "split").permutation(rows)
    return (
        pool[order_stratified(pool, np.unique(y, return_inverse=True)[1], least=2)]
        if y is not None and holds_classes(y)
        else pool
    )


def some_of(y: Array | None, rows: Array, count: int | None, spec: Data, seed: int, *, is_test: bool = False) -> Array:
    """Return `count` of these rows, or all, in the file's order. `is_test` says that they are test rows."""
    source, key = (spec.test_source or spec.source, "data.test") if is_test else (spec.source, "data.train")
    if len(rows) < (count or 0):
        raise InputError(f"{source}: {count} rows are asked for where there are {len(rows)}. Lower {key}.")
    if (len(rows) if count is None else count) > MAX_POINTS:
        raise InputError(f"{source}: {len(rows):,} rows pass the limit of {MAX_POINTS:,}. Set {key}.")
    return rows if count is None else np.sort(_queue(y, rows, spec, seed)[:count])


def split_as_given(rows: Rows, spec: Data, seed: int, spent: Array) -> tuple[Array, Array]:
    """Keep the split of the files, or take some rows of each side."""
    assert rows.is_test is not None
    train, test = np.flatnonzero(~rows.is_test), np.flatnonzero(rows.is_test & ~spent)
    if rows.groups is not None and len(both := np.intersect1d(rows.groups[train], rows.groups[test])):
        raise InputError(
            f"data.groups: {shorten(both.tolist())} has both training and test rows, which would flatter the scores. "
            "Move each group to one side, or join the files."
        )
    if len(train) < 2:
        raise InputError(
            f"{spec.source}: {len(train)} training row(s) are too few. Check data.classes and data.missing."
        )
    return some_of(rows.y, train, spec.train, spec, seed), some_of(rows.y, test, spec.test, spec, seed, is_test=True)


def split_by_group(rows: Rows, spec: Data, seed: int, spent: Array) -> tuple[Array, Array]:
    """Give whole groups to the test rows until there are enough. The sizes in the spec are then upper limits."""
    assert rows.groups is not None
    (_, wanted), y = _sizes(spec, len(spent)), rows.y
    _, first, group_of, sizes = np.unique(rows.groups, return_index=True, return_inverse=True, return_counts=True)
    queue = _queue(None if y is None else y[first], np.argsort(first), spec, seed)[::-1]
    queue = queue[~np.isin(queue, group_of[spent])]
    tested = np.isin(group_of, queue[: np.searchsorted(np.r_[0, sizes[queue].cumsum()], wanted)])
    train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
    if len(train) < 2:
        raise InputError(
            f"data.groups: {len(sizes)} group(s) leave no training rows. Check the column, or lower data.test."
        )
    train = some_of(y, train, min(spec.train or len(train), len(train)), spec, seed)
    return train, some_of(
        y, test, min(len(test) if spec.test is None else spec.test, len(test)), spec, seed, is_test=True
    )


def split(y: Array | None, spec: Data, seed: int, spent: Array) -> tuple[Array, Array]:
    """Return the indices of the training rows and of the test rows.

    `spent` marks the rows that an embedding was pretrained on, which are never test rows.
    """
    (train, test), last = _sizes(spec, len(spent)), spec.test_rows == "last"
    keeps_order = not spec.shuffle or spec.source in IN_FIXED_ORDER or (last and spec.source == "cosets")
    pool = np.arange(len(spent)) if keeps_order else stream(seed, "split").permutation(len(spent))
    stratify = y is not None and holds_classes(y) and not keeps_order
    classes = np.unique(y, return_inverse=True)[1] if y is not None and stratify else np.zeros(len(pool), int)
    queue = order_stratified(pool, classes, least=2)
    if last:
        tested = queue[~spent[pool[queue]]][::-1][:test]
        trained = queue[~np.isin(queue, tested)][:train]
    else:
        trained, rest = queue[:train], np.sort(queue[train:])
        rest = rest[~spent[pool[rest]]]
        tested = rest[order_stratified(pool[rest], classes, least=0)[:test]]
    if len(tested) < test:
        raise InputError(
            f"{spec.source}: only {len(tested)} rows are left for testing that the embedding was not pretrained on. "
            "Lower data.test, or pretrain on fewer rows."
        )
    return pool[np.sort(trained)], pool[np.sort(tested)]
