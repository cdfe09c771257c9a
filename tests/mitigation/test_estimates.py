from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from scipy.sparse import csr_array

from qhw.mitigation import readout
from qhw.mitigation.estimates import estimate
from qhw.mitigation.observables import ALL_ZEROS, Observable
from qhw.mitigation.stages import Shape, build_stages
from qhw.spec.models import Kernel, Mitigation
from qhw.store.counts import CircuitIndex, Counts, Kind, all_outcomes, tally

POINTS = 30
X = np.random.default_rng(0).normal(size=POINTS)
KERNEL = np.exp(-0.2 * (X[:, None] - X) ** 2)


def matrices(bits):
    up, down = np.linspace(0.01, 0.03, bits), np.linspace(0.05, 0.02, bits)
    return np.array([[1 - up, down], [up, 1 - down]]).transpose(2, 0, 1)


def planted(survivals, diagonals=None, bits=3, shots=0, seed=0):
    """Counts of KERNEL under depolarising noise and readout errors, with one survival for each region."""
    rng, size, regions = np.random.default_rng(seed), 1 << bits, len(survivals)
    first, second = np.tril_indices(POINTS, -1)
    same, states = np.tile(np.arange(POINTS), regions), np.tile([0, 1], regions)
    circuits = CircuitIndex.join(
        [
            CircuitIndex.of(Kind.ENTRY, first, second),
            CircuitIndex.of(Kind.SURVIVAL, same, same),
            CircuitIndex.of(Kind.READOUT, states, states),
        ]
    )
    region = np.r_[
        rng.integers(regions, size=len(first)), np.repeat(range(regions), POINTS), np.repeat(range(regions), 2)
    ]
    overlap = KERNEL[circuits.first, circuits.second][:, None]
    kept = np.where(circuits.kind == Kind.ENTRY, np.take(survivals, region), np.take(diagonals or survivals, region))[
        :, None
    ]
    chances = kept * np.where(np.arange(size) == 0, overlap, (1 - overlap) / (size - 1)) + (1 - kept) / size
    chances[circuits.kind == Kind.READOUT] = np.eye(size)[-states]
    chances = chances @ reduce(np.kron, matrices(bits)[::-1]).T
    return Counts(
        circuits, region, all_outcomes(bits), csr_array(rng.multinomial(shots, chances) if shots else chances)
    )


def stages(counts, forecast=None, **settings):
    return build_stages(
        estimate([counts], Mitigation(**settings), 0, forecast), Shape(POINTS, POINTS), "clip", Kernel()
    )


@pytest.mark.parametrize("method", ["m3", "inverse"])
def test_planted_noise_is_undone_exactly(method):
    found = stages(planted([0.8, 0.5]), readout=method)
    np.testing.assert_allclose(found.kernels["rescaled"], KERNEL, atol=1e-6)
    assert found.kernels["raw"].diagonal().max() < 0.7 and found.applied["readout"] == method and not found.notes
    alone = stages(planted([1.0]), readout=method, rescale="none").kernels
    np.testing.assert_allclose(alone["readout"], KERNEL, atol=1e-6)
    assert (alone["rescaled"] == alone["readout"]).all() and np.abs(alone["raw"] - KERNEL).max() > 0.05


@pytest.mark.parametrize("bits", [1, 4, 8])
def test_both_corrections_equal_the_explicit_inverse(bits):
    expected = np.linalg.inv(reduce(np.kron, matrices(bits)[::-1]))[0]
    for weigh in (readout.m3_weights, readout.inverse_weights):
        np.testing.assert_allclose(
            weigh(matrices(bits), all_outcomes(bits), Observable(ALL_ZEROS, bits)), expected, atol=1e-5
        )


def test_m3_on_wide_counts_with_one_string_or_no_zeros():
    bits = np.zeros((2, 10), np.uint8)
    bits[1, 3] = 1
    outcomes, table = tally(np.arange(2), bits, 2, np.array([100, 100]))
    assert readout.m3_by_row(matrices(10), outcomes, table) == pytest.approx([1, 0])


def test_counts_of_a_single_string_get_finite_error_bars():
    counts = planted([0.9], shots=100)
    table = counts.table.toarray()
    table[0], table[1] = 100 * np.eye(8)[0], 100 * np.eye(8)[5]
    found = stages(replace(counts, table=csr_array(table)))
    assert (
        np.isfinite(found.kernels["final"]).all()
        and 0.005 < found.stderr[1, 0] < 0.1
        and 0.005 < found.stderr[2, 0] < 0.1
    )


def test_standard_errors_match_the_scatter():
    runs = [stages(planted([0.7], shots=300, seed=seed)) for seed in range(10)]
    z = [
        ((run.kernels["rescaled"] - KERNEL) / np.maximum(run.stderr, 1e-9))[np.tril_indices(POINTS, -1)] for run in runs
    ]
    assert 0.93 < np.mean(np.abs(z) < 1.96) < 0.97


def test_a_dead_region_is_set_aside_and_its_entries_estimated():
    found = stages(planted([0.8, 0.8, 0.8, 0.8, 0.0], shots=4000))
    assert "region 4" in found.notes[0] and "set aside" in found.notes[0]
    assert np.isnan(found.stderr).any() and np.sqrt(np.mean((found.kernels["final"] - KERNEL) ** 2)) < 0.03


def test_a_region_whose_entries_disagree_is_found():
    found = stages(planted([0.8, 0.8, 0.3, 0.8], diagonals=[0.8] * 4, shots=4000))
    assert [region["used"] for region in found.applied["regions"]] == [True, True, False, True]


@pytest.mark.parametrize(
    ("counts", "finding"),
    [
        (planted([0.0], shots=200), "lost in its own noise"),
        (planted([0.55], diagonals=[0.996], shots=2000), "too good to be true"),
        (planted([0.6], diagonals=[0.3], shots=2000), "well above 1"),
    ],
)
def test_nothing_is_rescaled_blindly(counts, finding):
    found = stages(counts, forecast=[0.6])
    assert finding in found.notes[0] and "not rescaled" in found.notes[0]
    assert (found.kernels["rescaled"] == found.kernels["readout"]).all() and found.applied["rescale"] == "none"


def test_survival_far_below_the_forecast_is_reported_and_used():
    found = stages(planted([0.3], shots=4000), forecast=[0.9])
    assert "far more noise" in found.notes[0] and np.abs(found.kernels["rescaled"] - KERNEL).mean() < 0.03


def test_raw_stage_is_all_zeros_frequency_with_tolerance():
    counts = planted([0.8], shots=500)
    entries = counts.circuits.kind == Kind.ENTRY
    estimates = estimate([counts], Mitigation(), tolerance=1)
    actual = estimates.stages["raw"][estimates.first != estimates.second]
    np.testing.assert_allclose(actual, counts.table.toarray()[entries, 0] / 500)
