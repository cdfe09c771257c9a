"""The evidence that measured frequencies form a kernel in a given layout.

A score is the log-likelihood ratio, in nats, of the frequencies' ranks against a random order. Ranks depend on neither
the damping nor the noise floor, so the scores of all layouts are comparable. No entry takes part in its own
prediction, so frequencies in random order reach a score of s with a probability of at most about exp(-s).
"""

import math
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from qhw.common import Array
from qhw.common.content import stream
from qhw.importing.layouts import Layout
from qhw.spec.imports import TEST_ROWS

MAX_SCORED_POINTS = 128  # of a larger block, a random subset is scored and the score is extrapolated
DIAGONAL_OUTLIER_PROBABILITY = 0.01
MIN_DIAGONAL_RANGE = 0.02
TREND_TERM_COUNT = 2
# Likelihoods are averaged over these hyperparameters.
_NOISE_FRACTIONS = np.array([0.9, 0.6, 0.3, 0.1, 0.03, 0.01])
_KERNEL_POWERS = np.array([1, 2])
_MEAN_WEIGHTS, _VARIANCE_SCALES = np.array([(0, 1), (0.5, 0.9), (1, 0.7), (1, 0.4)]).T
_WINDOW_SIZES = (1, 4, 16, 64)


@dataclass(frozen=True)
class BlockScore:
    """The score of one training block or one test block."""

    structure: float
    """Of the off-diagonal entries."""
    diagonal: float = 0.0
    drift: float = 0.0
    """Of the same entries as predicted by their predecessors in the file, which assumes no kernel."""
    extrapolation_factor: float = 1.0

    @property
    def net_structure(self) -> float:
        return self.structure - self.drift


@lru_cache(maxsize=64)
def _create_permutation(size: int) -> Array:
    return stream("layout scores").permutation(size)


def _select_points(point_count: int) -> Array:
    """Return at most MAX_SCORED_POINTS indices in random order, so that sorted points are exchangeable."""
    return _create_permutation(point_count)[:MAX_SCORED_POINTS]


def _compute_ranks(values: Array) -> Array:
    """Rank `values` from 0. Ties are broken at random, so that they show no structure."""
    permutation, ranks = _create_permutation(len(values)), np.empty(len(values), int)
    ranks[permutation[np.argsort(values[permutation], kind="stable")]] = np.arange(len(values))
    return ranks


def _compute_normal_scores(values: Array) -> Array:
    """Replace each of `values` by the standard normal quantile of its rank, and NaN by 0."""
    is_measured, normal_scores = np.isfinite(values), np.zeros(values.shape)
    normal_scores[is_measured] = ndtri((_compute_ranks(values[is_measured]) + 0.5) / is_measured.sum())
    return normal_scores


def _compute_log_mean_exp(log_likelihoods: Array) -> float:
    return float(np.logaddexp.reduce(log_likelihoods.ravel()) - math.log(log_likelihoods.size))


def _score_predictions(normal_scores: Array, predictions: Array) -> float:
    """Score `predictions` [model, value] of `normal_scores`. Both have unit variance."""
    energy, noise_fractions = normal_scores @ normal_scores, _NOISE_FRACTIONS[:, None]
    squared_errors = (2 - noise_fractions) * energy - 2 * np.sqrt(1 - noise_fractions) * (predictions @ normal_scores)
    deviances = squared_errors / noise_fractions + len(normal_scores) * np.log(noise_fractions)
    return _compute_log_mean_exp((energy - deviances) / 2)


def _score_drift(values: Array) -> float:
    """Score the prediction of each value by a moving average of the values before it in the file."""
    normal_scores = _compute_normal_scores(values)
    sums = np.array([np.convolve(normal_scores, np.r_[0, np.ones(size)])[: len(values)] for size in _WINDOW_SIZES])
    predictions = sums / np.sqrt(np.square(sums).mean(axis=1, keepdims=True) + 1e-12)
    return max(_score_predictions(normal_scores, predictions), 0)


def _score_rows(training_block: Array, rows: Array, basis: Array) -> Array:
    """Score `rows` [row, training point] for each hyperparameter, within the span of the orthonormal `basis`.

    Two similar training points have similar overlaps with any other point. A row is therefore modelled as Gaussian
    around the mean training row, with a covariance that mixes a power of the training kernel with white noise.
    `training_block` and `rows` hold normal scores.
    """
    similarities = ndtr(training_block)
    np.fill_diagonal(similarities, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(basis @ similarities @ basis.T)
    spectra = np.maximum(eigenvalues, 1e-9) ** _KERNEL_POWERS[:, None, None]
    noise_fractions = _NOISE_FRACTIONS[:, None]
    variances = noise_fractions + (1 - noise_fractions) * spectra / spectra.mean(axis=-1, keepdims=True)
    mean_row, projection = training_block.sum(axis=0) / (len(training_block) + 1), basis.T @ eigenvectors
    components = rows @ projection
    squared_errors = np.square(components - _MEAN_WEIGHTS[:, None, None] * (mean_row @ projection)).sum(axis=1)
    deviances = (1 / variances) @ squared_errors.T / _VARIANCE_SCALES + components.size * np.log(_VARIANCE_SCALES)
    deviances += len(rows) * np.log(variances).sum(axis=-1, keepdims=True)
    return np.asarray((np.square(components).sum() - deviances) / 2)


def _compute_log_binomial(total: Array | int, chosen: Array | int) -> Array:
    return np.asarray(gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1))


def _score_diagonal(frequencies: Array, is_diagonal: Array) -> float:
    """Score the hypothesis that the diagonal, apart from a few outliers, is among the largest frequencies."""
    total, diagonal_count = len(frequencies), int(is_diagonal.sum())
    top_counts = np.sort(total - _compute_ranks(frequencies)[is_diagonal])
    inlier_counts = np.arange(1, diagonal_count + 1)
    outlier_counts, off_diagonal_counts = diagonal_count - inlier_counts, top_counts - inlier_counts
    log_probabilities = (  # hypergeometric: of so many diagonal entries among the largest, by chance
        _compute_log_binomial(top_counts, inlier_counts)
        + _compute_log_binomial(total - top_counts, outlier_counts)
        - _compute_log_binomial(total, diagonal_count)
    )
    log_priors = outlier_counts * math.log(DIAGONAL_OUTLIER_PROBABILITY) - np.log(off_diagonal_counts + 1)
    # Ranks do not show a gap below the diagonal. Without one, it would spread evenly down to the other entries.
    diagonal = frequencies[is_diagonal]
    gap = max(diagonal.min() - frequencies[~is_diagonal].max(), 0)
    gap_score = (diagonal_count - 1) * math.log1p(gap / (np.ptp(diagonal) + MIN_DIAGONAL_RANGE))
    return float((log_priors - log_probabilities).max() + gap_score)


def _normalize_training_block(matrix: Array) -> Array:
    """Return the symmetric normal scores among the selected points of `matrix`, with 0 on the diagonal."""
    block = matrix[np.ix_(*[_select_points(len(matrix))] * 2)]
    is_upper, normal_scores = ~np.tri(len(block), dtype=bool), np.zeros(block.shape)
    normal_scores[is_upper] = _compute_normal_scores(np.where(np.isnan(block), block.T, block)[is_upper])
    return normal_scores + normal_scores.T


def _score_training_block(matrix: Array) -> BlockScore:
    block, start, row_scores = _normalize_training_block(matrix), 1, []
    while start < len(block):  # each batch of points is predicted from the points before it
        stop = start + max(start // 5, 1)
        row_scores.append(_score_rows(block[:start, :start], block[start:stop, :start], np.eye(start)))
        start = stop
    factor = math.comb(len(matrix), 2) / math.comb(len(block), 2)
    score = factor * _compute_log_mean_exp(np.sum(row_scores, axis=0))
    if (is_mirrored := np.tril(np.isfinite(matrix + matrix.T), -1)).any():
        lower, upper = (_compute_normal_scores(values[is_mirrored]) for values in (matrix, matrix.T))
        score += _score_predictions(lower, upper[None])
    return BlockScore(score, extrapolation_factor=factor)


def score_test_block(training_block: Array, test_block: Array) -> BlockScore:
    """Score `test_block` [test point, training point] given `training_block`. Either may have NaN entries."""
    test_indices, training_indices = map(_select_points, test_block.shape)
    # Drift gives each row a level and a trend in any layout, so only the remainder counts as evidence.
    trends = np.vander(training_indices / len(training_block), TREND_TERM_COUNT, increasing=True)
    contrasts = np.linalg.qr(trends, mode="complete").Q.T[TREND_TERM_COUNT:]
    rows = _compute_normal_scores(test_block[np.ix_(test_indices, training_indices)]) @ contrasts.T @ contrasts
    if not len(contrasts) or not rows.any():
        return BlockScore(0.0)
    rows /= math.sqrt(np.square(rows).sum() / (len(rows) * len(contrasts)))
    score = _compute_log_mean_exp(_score_rows(_normalize_training_block(training_block), rows, contrasts))
    factor = test_block.size / rows.size
    return BlockScore(factor * score, 0.0, factor * _score_drift(rows[:, training_indices.argsort()].ravel()), factor)


def _build_kernels(layout: Layout, frequencies: Array) -> Array:
    """Return `frequencies` as [kernel, point, training point], with NaN where `layout` has no circuit."""
    kernels = np.full((layout.kernel_count, layout.train_count + layout.test_count, layout.train_count), np.nan)
    kernels[:, *layout.list_pairs()] = frequencies.reshape(layout.kernel_count, -1)
    return kernels


def score_layouts(layouts: list[Layout], frequencies: Array) -> dict[Layout, list[BlockScore]]:
    """Return the scores of the blocks of each of `layouts`, given the frequency of each circuit."""

    @cache
    def score_training_blocks(layout: Layout) -> list[BlockScore]:
        row_indices, column_indices = layout.list_pairs()
        is_diagonal = row_indices == column_indices
        is_training_entry = (row_indices < layout.train_count) & ~is_diagonal
        return [
            replace(
                _score_training_block(kernel[: layout.train_count]),
                diagonal=_score_diagonal(values, is_diagonal) if is_diagonal.any() else 0.0,
                drift=_score_drift(values[is_training_entry]),
            )
            for kernel, values in zip(_build_kernels(layout, frequencies), np.split(frequencies, layout.kernel_count))
        ]

    def score_blocks(layout: Layout) -> list[BlockScore]:
        if not layout.test_count:
            return score_training_blocks(layout)
        kernels = _build_kernels(layout, frequencies)
        test_scores = [score_test_block(*np.split(kernel, [layout.train_count])) for kernel in kernels]
        return score_training_blocks(replace(layout, test_order=TEST_ROWS)) + test_scores

    return {layout: score_blocks(layout) for layout in layouts}
