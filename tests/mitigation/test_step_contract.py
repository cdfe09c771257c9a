"""One suite for every step of mitigation."""

import copy
from functools import cache

import numpy as np
import pytest

import qhw
from qhw.mitigation import estimates
from qhw.mitigation.steps import STEPS
from qhw.spec.models import Mitigation
from qhw.store.folder import Folder
from tests.support import normal

each_step = pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)


@cache
def measured(noise):
    """Counts at infinite shots, with anchors, and the ideal kernel."""
    device = {"qubits": 3, "two_qubit_error": 0.01, "readout_error": 0.02}
    backend = {"device": device, "noise": dict.fromkeys(("gates", "relaxation", "readout"), noise)}
    result = qhw.run(normal(20, 3, 0.3, backend=backend, shots="exact"))
    folder = Folder(result.path)
    return folder.counts_of(folder.manifest().rounds)[0], result.kernels["ideal_train"]


def estimated(monkeypatch, steps, noise):
    monkeypatch.setattr(estimates, "STEPS", steps)
    jobs, ideal = measured(noise)
    found = estimates.estimate(jobs, Mitigation())
    return found, np.sqrt(np.mean((found.stages["rescaled"] - ideal[found.first, found.second]) ** 2))


def up_to(step):
    measured(0), measured(1)  # with the whole table
    return STEPS[: STEPS.index(step) + 1]


@each_step
def test_a_step_leaves_noiseless_counts_right(monkeypatch, step):
    assert estimated(monkeypatch, up_to(step), 0)[1] < 1e-4


@each_step
def test_a_step_records_itself_keeps_the_counts_and_adds_no_error(monkeypatch, step):
    steps = up_to(step)
    stored = copy.deepcopy(measured(1)[0][0].arrays())
    (before, error_before), (after, error) = (estimated(monkeypatch, some, 1) for some in (steps[:-1], steps))
    assert error <= error_before and after.applied.keys() > before.applied.keys()
    assert (after.stages["raw"] == before.stages["raw"]).all()
    np.testing.assert_equal(measured(1)[0][0].arrays(), stored)
