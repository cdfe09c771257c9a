"""Missed and unreachable values of `shots.target_error`."""

import re

import pytest
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error

import qhw
from qhw.planning.target_error import check_target_error
from qhw.spec.loading import load_spec
from tests.support import normal


def test_run_warns_when_unmodelled_noise_misses_target_error():
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.15, 2), "cz")
    device = AerSimulator(noise_model=noise, basis_gates=["cz", "rz", "sx", "x"])
    spec = normal(6, 3, 0.5, shots={"target_error": 0.02})
    result = qhw.run({**spec, "backend": {"kind": "qiskit", "device": device, "pack": 1, "twirling": False}})
    assert "shots.target_error is 0.02, but" in str(result.results["warnings"])


@pytest.mark.parametrize(("sampling", "total", "warning_count"), [(0.02, 0.021, 0), (0.02, 0.03, 1), (0.04, 0.04, 1)])
def test_check_target_error_uses_error_bars_without_ideal_kernel(sampling, total, warning_count):
    results = {
        "kernels": {"final": {"rmse": None}},
        "forecast": {"stderr": 0.02, "bias": 0.0, "rmse": 0.01},
        "errors": {"sampling": sampling, "total": total},
    }
    spec = load_spec(normal(6, 3, 0.5, shots={"target_error": 0.01}))
    assert len(check_target_error(spec, results)) == warning_count


def test_plan_accepts_target_error_that_rejection_suggests():
    spec = normal(10, 3, 0.5, backend={"pack": 1}, shots={"target_error": 1e-6, "folded": 0})
    with pytest.raises(qhw.InputError) as rejection:
        qhw.plan(spec)
    target_error = float(re.search(r"Aim at (\S+) or", str(rejection.value))[1])
    assert qhw.plan(spec, overrides={"shots.target_error": target_error}).forecast["rmse"] <= target_error


@pytest.mark.parametrize("gamma_max", [0.3, 0.5])
def test_projected_kernel_meets_gamma_max_and_target_error(gamma_max):
    spec = normal(20, 4, {"gamma_max": gamma_max}, kernel={"kind": "projected"}, shots={"target_error": 0.02})
    results = qhw.run(spec, overrides={"backend.pack": 1}).results
    assert results["kernels"]["ideal"]["gamma_max"] == pytest.approx(gamma_max, abs=0.003)
    assert results["kernels"]["final"]["rmse"] < 0.025
    assert "target_error" not in str(results["warnings"])
