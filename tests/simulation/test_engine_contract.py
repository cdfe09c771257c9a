"""One suite for every ideal engine, and one for every noisy engine."""

import numpy as np
import pytest
from qiskit.quantum_info import Statevector, partial_trace

import qhw
from qhw.circuits.compiler import compile_overlap
from qhw.circuits.maps import encode
from qhw.devices.snapshots import load_device
from qhw.simulation.engines import IDEAL_ENGINES, NOISY_ENGINES
from qhw.simulation.model import NoisyModel
from qhw.spec.measuring import Backend
from tests.support import textbook

MAP = qhw.ZZ(bandwidth=0.5, entanglement="linear")
X = np.random.default_rng(0).normal(size=(4, 3))


@pytest.mark.parametrize("name", ["statevector", "light cones", "mps"])
def test_an_ideal_engine_gives_the_partial_traces(name):
    encoding, groups = encode(MAP, 7), ((0,), (2, 3), (1, 6), (3, 4, 5))
    x = np.random.default_rng(1).normal(size=(3, 7))
    found, _ = IDEAL_ENGINES[name].reduced_states(encoding, encoding.angles(x, 0.5), groups)
    for group, matrices in zip(groups, found):
        for row, matrix in zip(x, matrices):
            truth = partial_trace(Statevector(textbook.circuit(MAP, row)), [q for q in range(7) if q not in group])
            np.testing.assert_allclose(matrix, truth.reverse_qargs().data, atol=1e-9)


@pytest.mark.parametrize("name", IDEAL_ENGINES)
def test_an_ideal_engine_agrees_with_the_textbook(name):
    engine, feature_map, x = IDEAL_ENGINES[name], MAP, X
    if name == "quadrature":
        feature_map, x = qhw.IQP(bandwidth=0.1), np.random.default_rng(0).normal(size=(3, 17))
    encoding = encode(qhw.Gaussian() if name == "closed form" else feature_map, x.shape[1])
    if name == "closed form":
        angles, truth = X, np.exp(-((X[:, None] - X) ** 2).sum(axis=2))
    else:
        angles = encoding.angles(x, feature_map.bandwidth)
        truth = textbook.kernel([textbook.circuit(feature_map, row) for row in x])
    np.testing.assert_allclose(
        engine.kernel(encoding, angles, None)[0], truth, atol=1e-9, rtol=1e-6 * (name == "quadrature")
    )
    np.testing.assert_allclose(engine.kernel(encoding, angles[:1], angles[1:])[0], truth[:1, 1:], atol=1e-6)
    groups = ((0,),) * (name == "light cones")
    assert np.less(engine.resources(encoding, 10, groups), engine.resources(encoding, 1000, groups)).all()


@pytest.mark.parametrize("name", NOISY_ENGINES)
def test_a_noisy_engine_gives_the_overlap_times_the_chance_of_reading_it(name):
    misread = 0.05
    settings = Backend(kind="aer", device={"qubits": 1, "readout_error": misread}, noise={"gates": 0, "relaxation": 0})
    encoding = encode(qhw.IQP(), 1)
    model = NoisyModel(compile_overlap(encoding, load_device(settings.device), settings), settings, 0)
    first, second = np.divmod(np.arange(16), 4)
    early = model.compiled.template.early_columns(encoding.columns)
    table = model.table(0, encoding.angles(X[:, :1], 1.0), first, second)
    found = NOISY_ENGINES[name](model.circuit(0, True), early).probabilities(table, first)
    overlaps = textbook.kernel(textbook.circuit(qhw.IQP(bandwidth=1.0), row) for row in X[:, :1]).ravel()
    np.testing.assert_allclose(found[:, 0], misread + (1 - 2 * misread) * overlaps, atol=1e-5)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5)
