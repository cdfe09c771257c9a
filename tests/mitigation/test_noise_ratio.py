"""Extrapolation when the device drifts between the plain and the folded round."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import qhw
from qhw.experiment.mitigating import Mitigator
from qhw.mitigation.bias import ExpectedBias
from qhw.mitigation.noise_ratio import GateSignal, estimate_noise_ratio
from qhw.spec.models import Kernel, Mitigation
from qhw.store.folder import Folder
from tests.support import normal, off_diagonal

POINT_COUNT = 16
KERNELS = {"inversion": {}, "projected": {"kind": "projected", "gamma": 1}}


@cache
def measure_rounds(scheme, noise_scale):
    noise = {"gates": 2 * noise_scale, "relaxation": 2 * noise_scale}
    shots = {"per_entry": 500_000, "folded": 0.3}
    result = qhw.run(
        normal(POINT_COUNT, 4, 0.35, kernel=KERNELS[scheme], backend={"pack": 1, "noise": noise}, shots=shots)
    )
    directory, expected_bias = Folder(result.path), ExpectedBias(**result.results["forecast"]["trial"])
    mitigator = Mitigator.of(
        directory, directory.manifest(), Mitigation(), Kernel(**KERNELS[scheme]), POINT_COUNT, None
    )
    return replace(mitigator, expected_bias=expected_bias), result.kernels["ideal_train"]


def mitigate_with_drift(scheme, drift, **settings):
    mitigator, ideal = measure_rounds(scheme, 1)
    folded = measure_rounds(scheme, drift)[0].folded
    return replace(mitigator, folded=folded, settings=Mitigation(**settings)).stages(), ideal


@pytest.mark.parametrize("drift", [0.35, 0.6, 2])
@pytest.mark.parametrize("scheme", KERNELS)
def test_intervals_cover_ideal_kernel_under_drift(scheme, drift):
    stages, ideal = mitigate_with_drift(scheme, drift)
    assert off_diagonal(np.abs(stages.kernels["rescaled"] - ideal) <= 1.96 * stages.error).mean() >= 0.88


@pytest.mark.parametrize("readout", ["auto", "none"])
@pytest.mark.parametrize("drift", [0.6, 1, 2])
@pytest.mark.parametrize("scheme", KERNELS)
def test_noise_factor_equals_planted_ratio(scheme, drift, readout):
    applied = mitigate_with_drift(scheme, drift, readout=readout)[0].applied
    assert applied["extrapolation"]["noise_factor"] == pytest.approx(3 * drift, rel=0.06)


@pytest.mark.parametrize("scheme", KERNELS)
def test_extrapolation_is_skipped_when_ratio_is_near_one(scheme):
    assert "zero_noise_extrapolation" not in mitigate_with_drift(scheme, 0.35)[0].applied["steps"]


def test_noise_ratio_is_folding_factor_when_losses_are_unresolved():
    ratio = estimate_noise_ratio([GateSignal(0, 0.999, 1e-4, 100)], [GateSignal(0, 1.002, 1e-4, 100)])
    assert ratio.value == pytest.approx(3, abs=0.05)


def test_noise_ratio_ignores_region_of_one_round():
    plain = [GateSignal(0, 0.9, 0, 100), GateSignal(1, 0.3, 0, 100)]
    assert estimate_noise_ratio(plain, [GateSignal(0, 0.9**5, 0, 100)]).value == pytest.approx(5, abs=0.05)
