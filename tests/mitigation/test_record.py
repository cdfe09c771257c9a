"""The record of applied steps."""

import numpy as np
import pytest

import qhw
from qhw.mitigation.gram import gram_stages
from qhw.spec.models import Mitigation
from tests.support import normal

BACKEND = {"device": {"qubits": 2, "two_qubit_error": 0.02, "readout_error": 0.02}}
DATA_DEPENDENT_STEPS = {"psd_repair", "variance_shrinkage", "twirl_variance_inflation"}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ["readout_m3", "survival_unfolding"]),
        ({"mitigation": {"readout": "none", "rescale": "none"}}, []),
        ({"mitigation.tolerance": 1}, ["bit_flip_tolerance", "survival_rescaling"]),
        ({"shots.folded": 0.3}, ["readout_m3", "survival_unfolding", "zero_noise_extrapolation"]),
        (
            {"shots.landmarks": 4, "kernel.outer": "polynomial", "mitigation.readout": "inverse"},
            ["readout_inversion", "survival_unfolding", "nystrom_completion", "outer_function"],
        ),
        ({"kernel.kind": "projected"}, ["readout_inversion", "reference_rescaling", "shot_noise_debiasing"]),
        ({"kernel.circuit": "tomography"}, ["readout_model", "pure_state_fit", "purification", "shot_noise_debiasing"]),
    ],
)
def test_run_records_applied_steps_in_order(overrides, expected):
    spec = normal(8, 2, 0.5, backend=BACKEND, shots={"per_entry": 2000, "folded": 0})
    steps = qhw.run(spec, overrides=overrides).results["mitigation"]["steps"]
    assert [step for step in steps if step not in DATA_DEPENDENT_STEPS] == expected


@pytest.mark.parametrize(
    ("gram", "survival", "expected"),
    [
        ([[1, 0.5], [0.5, 1]], None, []),
        ([[0.8, 0.4], [0.4, 0.8]], None, ["diagonal_rescaling"]),
        ([[1, 0.4], [0.4, 1]], 0.8, ["given_survival_rescaling"]),
        ([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]], None, ["psd_repair"]),
    ],
)
def test_gram_stages_records_only_effective_steps(gram, survival, expected):
    assert gram_stages(np.array(gram), None, None, survival, Mitigation()).applied["steps"] == expected
