"""How often the verdict is "quantum ahead": where it must not be, and where it must. 1000 shots, no other noise."""

from collections import Counter
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.common import header, row, run
from qhw.analysis.paired import lead_over_folds, least_error
from tests.support.textbook import engineered_rows, hard_problem

SAMPLED = {"backend": {"kind": "aer", "noise": {"gates": 0, "relaxation": 0, "readout": 0}}, "shots": 1000}
ANSWERS = ("quantum ahead", "classical ahead", "classically matched", "unresolved")
BY_CONSTRUCTION = patch("qhw.circuits.maps.Encoding.is_classical", return_value=False)
BY_VALUES = patch("qhw.evaluation.rivals.ClassicalFamily.bandwidth_of", return_value=None)


def verdict(rows, spec):
    with TemporaryDirectory() as folder:
        np.savez(f"{folder}/rows.npz", **rows)
        return run({**spec, "data": {**spec["data"], "source": f"{folder}/rows.npz"}})[0]["verdict"]["answer"]


def count(name, problems, *switched_off):
    with ExitStack() as stack:
        for check in switched_off:
            stack.enter_context(check)
        found = Counter(verdict(*problem) for problem in problems)
    row(name, *(found[answer] for answer in ANSWERS))


def engineered(seed):
    data = {"train": 300, "test": 150, "scale": "none"}
    return engineered_rows(seed), {
        "data": data,
        "feature_map": {"kind": "iqp", "bandwidth": 1.0},
        "seed": seed,
        **SAMPLED,
    }


def simulate_fold_leads(rng, group_count, group_size, fold_count, repeat_count, extra_signal):
    """Return the lead in accuracy [repeat, fold] of one kernel classifier over another, under grouped folds.

    Each assigns the nearest class mean under an RBF kernel on its own features, which are identically distributed
    unless the first has `extra_signal`. Rows of a group share their label and most of their features' variance.
    """
    groups, group_labels = np.arange(group_count).repeat(group_size), np.arange(group_count) % 2
    ranks = (group_labels + rng.random((repeat_count, group_count))).argsort(axis=1).argsort(axis=1)
    is_test = (ranks[:, None, groups] % fold_count == np.arange(fold_count)[:, None]).reshape(-1, len(groups))
    y = group_labels[groups]
    weights = np.array([~is_test & (y == label) for label in (0, 1)], dtype=float)
    weights /= weights.sum(axis=2, keepdims=True)
    accuracies = []
    for signal in (0.5 + extra_signal, 0.5):
        x = rng.normal(size=(group_count, 3))[groups] + 0.3 * rng.normal(size=(len(groups), 3))
        x[:, 0] += signal * (2 * y - 1)
        overlaps = weights @ np.exp(-0.5 * cdist(x, x, "sqeuclidean"))
        predictions = (overlaps - (overlaps * weights).sum(axis=2, keepdims=True) / 2).argmax(axis=0)
        accuracies.append(((predictions == y) & is_test).sum(axis=1) / is_test.sum(axis=1))
    return (accuracies[0] - accuracies[1]).reshape(repeat_count, fold_count)


def measure_rejection_rate(group_count, group_size, fold_count, repeat_count, extra_signal, trial_count):
    """Return the share of seeded trials in which the test over folds reports a lead at the 5 % level."""
    rng, rejection_count = np.random.default_rng(0), 0
    for _ in range(trial_count):
        leads = simulate_fold_leads(rng, group_count, group_size, fold_count, repeat_count, extra_signal).ravel()
        rejection_count += lead_over_folds(leads, fold_count, least_error(group_count), len(leads)).p_ahead < 0.05
    return rejection_count / trial_count


if __name__ == "__main__":
    header("groups", "rows a group", "folds", "size, 1 repeat", "size, 10", "power, 1 repeat", "power, 10")
    for design in ((20, 5, 5), (40, 3, 5), (40, 3, 10), (100, 1, 5)):
        row(
            *design,
            *(measure_rejection_rate(*design, repeats, signal, 2000) for signal in (0, 0.8) for repeats in (1, 10)),
        )
    header("case", *ANSWERS)
    count("200 problems with a classical map", map(hard_problem, range(200)))
    count(
        "the same, with the map not recognised as classical", map(hard_problem, range(200)), BY_CONSTRUCTION, BY_VALUES
    )
    count("labels engineered for the IQP kernel, 1000 shots", map(engineered, range(8)))
