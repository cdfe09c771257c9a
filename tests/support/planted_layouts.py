"""Simulated lists of circuits with planted layouts. The pairs are written as a user's loops, not taken from qhw."""

from itertools import combinations, combinations_with_replacement, permutations, product
from pathlib import Path

import numpy as np

import qhw
from qhw.importing.layout_selection import select_layout, select_test_order
from qhw.spec.imports import ImportOptions

RIGHT, AMBIGUOUS, WRONG = OUTCOMES = ("right", "ambiguous", "wrong")
UNLISTED_ORDERS = ("shuffled", "missing circuit", "extra circuits", "interleaved", "test block first", "tiled")


def list_training_pairs(point_count):
    indices = range(point_count)
    upper, lower = list(combinations(indices, 2)), [(i, j) for i in indices for j in range(i)]
    diagonal = [(i, i) for i in indices]
    return {
        "strict-upper": upper,
        "upper": list(combinations_with_replacement(indices, 2)),
        "strict-lower": lower,
        "lower": [(i, j) for i in indices for j in range(i + 1)],
        "square": list(product(indices, indices)),
        "off-diagonal": list(permutations(indices, 2)),
        "upper-then-diagonal": upper + diagonal,
        "lower-then-diagonal": lower + diagonal,
        "diagonal-then-upper": diagonal + upper,
        "diagonal-then-lower": diagonal + lower,
    }


def list_test_pairs(train_count, test_count):
    training_indices, test_indices = range(train_count), range(train_count, train_count + test_count)
    return {
        "test-rows": [(i, j) for i in test_indices for j in training_indices],
        "test-columns": [(i, j) for j in training_indices for i in test_indices],
    }


def sample_probabilities(rng, train_count, test_count):
    """Return a damped kernel from nearly flat to concentrated, of points in random, class or sorted order."""
    point_count, qubit_count = train_count + test_count, int(rng.integers(2, 7))
    x = rng.normal(size=(point_count, qubit_count))
    match rng.integers(4):
        case 0:  # sorted by class within each half
            x[:, 0] += 2 * np.r_[np.sort(rng.integers(3, size=train_count)), np.sort(rng.integers(3, size=test_count))]
        case 1:  # a time series
            x = x.cumsum(axis=0)
    x = (x - x.mean(axis=0)) / x.std()
    feature_map = (qhw.IQP, qhw.ZZ, qhw.Product)[rng.integers(3)](bandwidth=float(np.exp(rng.uniform(-3, 0))))
    survival = rng.uniform(0.2, 0.95)
    probabilities = survival * qhw.ideal_kernel(feature_map, x) + (1 - survival) / 2**qubit_count
    probabilities *= 1 + rng.normal(0, rng.choice([0, 0.05]), probabilities.shape)  # errors that depend on the angles
    if rng.integers(2):  # the transpiler cancelled the gates of x = x'
        np.fill_diagonal(probabilities, 0.97)
    return probabilities


def sample_frequencies(rng, probabilities, shot_count):
    """Sample each circuit, with the survival drifting by up to 20 % along the file."""
    drift = 1 - rng.choice([0, 0.2]) * np.linspace(0, 1, len(probabilities))
    return rng.binomial(shot_count, np.clip(probabilities * drift, 0, 1)) / shot_count


def _reorder_circuits(rng, unlisted_order, pairs, train_count):
    """Return the indices into `pairs` of a file that follows no listed layout."""
    indices = np.arange(len(pairs))
    match unlisted_order:
        case "shuffled":
            return rng.permutation(indices)
        case "missing circuit":
            return np.delete(indices, rng.integers(len(pairs)))
        case "extra circuits":
            return np.r_[indices, rng.choice(indices, rng.integers(1, 2 * train_count))]
        case "interleaved":
            return np.repeat(indices, 2)
        case "test block first":
            return np.argsort(pairs[:, 0] < train_count, kind="stable")
        case _:
            return np.lexsort((pairs // 4).T[::-1])


def infer_planted_layout(seed, point_range, shot_count, unlisted_order=None):
    """Plant a random layout, infer it without any option, and return one of OUTCOMES."""
    rng = np.random.default_rng(seed)
    train_count = int(rng.integers(*point_range, endpoint=True))
    has_test_block = rng.random() < 0.3 or unlisted_order == "test block first"
    test_count = int(rng.integers(2, train_count, endpoint=True)) * has_test_block
    kernel_count = 1 if unlisted_order else int(rng.choice([1, 1, 1, 1, 2, 3]))
    training_pairs, test_pairs = list_training_pairs(train_count), list_test_pairs(train_count, test_count)
    pairs = np.array(training_pairs[rng.choice(list(training_pairs))] + test_pairs[rng.choice(list(test_pairs))])
    if unlisted_order:
        pairs = pairs[_reorder_circuits(rng, unlisted_order, pairs, train_count)]
    kernels = [sample_probabilities(rng, train_count, test_count)[*pairs.T] for _ in range(kernel_count)]
    frequencies = sample_frequencies(rng, np.concatenate(kernels), shot_count)
    try:
        layout = select_layout(Path(), frequencies, np.full(len(frequencies), shot_count), ImportOptions(source=""), [])
    except qhw.InputError:
        return AMBIGUOUS
    return RIGHT if np.array_equal(np.sort(layout.list_pairs(), axis=0), np.sort(pairs.T, axis=0)) else WRONG


def infer_planted_test_order(seed, point_range, shot_count):
    """Plant a test block in a random orientation, infer that, and return one of OUTCOMES."""
    rng = np.random.default_rng(seed)
    train_count = int(rng.integers(*point_range, endpoint=True))
    test_count = int(rng.choice([train_count, rng.integers(2, train_count)]))
    probabilities = sample_probabilities(rng, train_count, test_count)
    training_block = sample_frequencies(rng, probabilities[:train_count, :train_count].ravel(), shot_count)
    expected_order = ("test-rows", "test-columns")[rng.integers(2)]
    pairs = np.array(list_test_pairs(train_count, test_count)[expected_order])
    frequencies = sample_frequencies(rng, probabilities[*pairs.T], shot_count)
    blocks = {"test-rows": frequencies.reshape(test_count, -1), "test-columns": frequencies.reshape(train_count, -1).T}
    try:
        actual_order = select_test_order(Path(), training_block.reshape(train_count, -1), blocks)
    except qhw.InputError:
        return AMBIGUOUS
    return RIGHT if actual_order == expected_order else WRONG
