import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import qhw
from qhw.circuits.maps import encode
from qhw.execution.budget import Workload
from qhw.execution.rounds import build_round
from qhw.providers import limits
from qhw.schemes.anchors import Anchors
from qhw.schemes.base import Request
from qhw.schemes.overlaps import kernel_pairs
from qhw.store.counts import Kind
from tests.support import textbook


@given(st.integers(1, 50_000), st.integers(1, 25), st.floats(1, 5000), st.booleans(), st.sampled_from([2.6e-4, 4e-3]))
def test_a_budget_is_never_passed_and_hardly_wasted(entries, copies, seconds, twirled, each):
    workload = Workload(entries, int(np.sqrt(entries)) + 1, True, copies, 60 * copies, each, twirled)
    shots = workload.affordable("qpu_seconds", seconds)
    assert shots == 0 or workload.cost(shots).qpu_seconds <= seconds
    assert workload.cost(int(1.05 * shots) + 2).qpu_seconds > seconds


@given(st.integers(2, 40), st.integers(0, 9), st.integers(1, 9), st.sampled_from([8, 999, 40_000, 120_000]))
def test_rounds_hold_every_pair_once_and_each_job_its_own_calibration(train, test, copies, shots):
    encoding, pairs = encode(qhw.IQP(), 2), kernel_pairs(train + test, train)
    angles = encoding.angles(np.random.default_rng(0).normal(size=(train + test, 2)), 0.1)
    workload = Workload(len(pairs[0]), train, True, copies, 9 * copies, 2.6e-4, True)
    request = Request(angles, pairs, np.arange(train), train, Anchors.of(encoding, angles))
    built = build_round("r", request, workload, shots, 0)
    entries = built.circuits[built.circuits.kind == Kind.ENTRY]
    assert sorted(zip(entries.first, entries.second)) == sorted(zip(*pairs))
    assert set(built.circuits.first[built.circuits.kind == Kind.SURVIVAL]) == set(range(train))
    jobs = built.jobs(None, None)
    assert sum(len(job.circuits) * job.shots for job in jobs) == workload.cost(shots).shots
    for job in jobs:
        assert len(job.circuits) * job.shots <= limits.MAX_EXECUTIONS and job.shots % job.twirls == 0
        assert all((job.circuits.kind == kind).any(axis=0).all() for kind in (Kind.SURVIVAL, Kind.READOUT))


def test_anchor_overlaps_are_those_of_the_map_without_its_pair_terms():
    x, encoding = np.random.default_rng(0).normal(size=(4, 3)), encode(qhw.IQP(), 3)
    unpaired = qhw.IQP(bandwidth=0.02, alpha=10)
    expected = textbook.kernel(textbook.circuit(unpaired, 10 * row) for row in x)
    anchors = Anchors.of(encoding, encoding.angles(x, 0.2))
    np.testing.assert_allclose(anchors.overlaps(np.zeros(4, int), np.arange(4)), expected[0], atol=1e-10)
    assert Anchors.of(encoding, encoding.angles(x, 3.0)) is None  # they would not resemble the real points
