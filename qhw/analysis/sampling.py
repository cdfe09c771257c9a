"""The subset of training rows that is used where tuning on all of them would be too slow."""

import numpy as np

from qhw.common import Array
from qhw.common.content import stream
from qhw.data.folds import INNER_FOLDS
from qhw.data.labels import holds_classes
from qhw.data.splits import order_stratified

MAX_TUNING_POINTS = 1000
QUANTILE_STRATUM_COUNT = 10


def _assign_strata(y: Array) -> Array:
    """Return a stratum index for each row: its class, or the quantile bin of its numeric target."""
    if holds_classes(y):
        return np.asarray(np.unique(y, return_inverse=True)[1])
    return np.searchsorted(np.sort(y), y) * QUANTILE_STRATUM_COUNT // len(y)


def sample_tuning_rows(y: Array | None, train_count: int, seed: int, sample_size: int = MAX_TUNING_POINTS) -> Array:
    """Return the ascending indices of a stratified random sample of the first `train_count` rows.

    The strata come from `y[:train_count]`, and each contributes a row for every inner fold if it has that many. For one
    `seed`, a smaller sample is a subset of a larger one. All rows are returned if `train_count <= sample_size`.
    """
    if train_count <= sample_size:
        return np.arange(train_count)
    strata = np.zeros(train_count, int) if y is None else _assign_strata(y[:train_count])
    shuffled = stream(seed, "tuning").permutation(train_count)
    return np.sort(shuffled[order_stratified(shuffled, strata, least=INNER_FOLDS)[:sample_size]])


def slice_kernel(kernel: Array, rows: Array) -> Array:
    """Return the square kernel among the training `rows`, which are ascending. All rows give a view, not a copy."""
    return kernel[: len(rows)] if len(rows) == kernel.shape[1] else kernel[np.ix_(rows, rows)]
