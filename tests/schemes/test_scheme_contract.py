"""One suite for every way to measure."""

import numpy as np
import pytest
from qiskit.quantum_info import Statevector, partial_trace

import qhw
from qhw.circuits.maps import encode
from qhw.estimators import QuantumKernel
from qhw.mitigation.stages import Shape
from qhw.schemes.table import SCHEMES
from tests.support import off_diagonal, textbook

MAP = qhw.IQP(bandwidth=0.4)
each_scheme = pytest.mark.parametrize("name", SCHEMES)


def kernel_keys(name):
    return {"kind": name, "gamma": 1.0} if name == "projected" else {"circuit": name}


def truth(name, x):
    circuits = [textbook.circuit(MAP, row) for row in x]
    if name != "projected":
        return textbook.kernel(circuits)
    qubits = range(x.shape[1])
    reduced = np.array([[partial_trace(Statevector(c), list({*qubits} - {q})).data for q in qubits] for c in circuits])
    return np.exp(-(np.abs(reduced[:, None] - reduced) ** 2).sum(axis=(2, 3, 4)))


def spec(name, backend, shots, train=7, features=3):
    data = {"source": "normal", "train": train, "test": 0, "features": features}
    return {
        "data": data,
        "feature_map": MAP,
        "kernel": kernel_keys(name),
        "backend": backend,
        "shots": shots,
        "compare": [],
    }


@each_scheme
@pytest.mark.parametrize("device", [{"coupling": "line"}, {"coupling": "full", "gate": "ms"}])
def test_without_noise_runs_and_estimators_give_the_textbook_kernel(name, device):
    noise = {"gates": 0, "relaxation": 0, "readout": 0}
    backend = {"kind": "aer", "device": {"qubits": 7, **device}, "noise": noise, "pack": 1}
    arrays = qhw.run(spec(name, backend, "exact", train=4)).kernels
    estimator = QuantumKernel(MAP, backend=backend, shots="exact", kernel=kernel_keys(name))
    for kernel in (arrays["raw_train"], arrays["final_train"], estimator.evaluate(arrays["x_train"])):
        np.testing.assert_allclose(kernel, truth(name, arrays["x_train"]), atol=2e-4)


@each_scheme
def test_error_bars_and_the_forecast_match_the_scatter(name):
    backend = {"kind": "aer", "device": {"qubits": 5}, "noise": {"gates": 0, "relaxation": 0}}
    result = qhw.run(spec(name, backend, 1000, train=25, features=2))
    errors = off_diagonal(result.kernels["rescaled_train"] - truth(name, result.kernels["x_train"]))
    rms = np.sqrt(np.mean(errors**2))
    assert 0.6 < rms / np.sqrt(np.mean(off_diagonal(result.kernels["stderr_train"]) ** 2)) < 1.5
    assert 0.5 < rms / result.results["forecast"]["stderr"] < 1.6


@each_scheme
@pytest.mark.parametrize("landmarks", [None, np.array([1, 4])])
def test_the_circuits_that_are_priced_are_those_that_are_requested(name, landmarks):
    scheme, encoding, shape = SCHEMES[name], encode(MAP, 3), Shape(9, 6, landmarks)
    request = scheme.request_kernel(encoding, encoding.angles(np.random.default_rng(0).normal(size=(9, 3)), 0.4), shape)
    assert len(set(zip(*request.pairs))) == scheme.circuits(shape, 3)
    assert max(map(max, (*request.pairs, request.survival_rows))) < len(request.angles)
