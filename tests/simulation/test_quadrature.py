"""IQP kernels by quadrature, against state vectors and sums over bit strings."""

import numpy as np
import pytest

import qhw
from qhw.circuits.maps import encode
from qhw.evaluation.rivals import ClassicalFamily
from qhw.simulation import gram, quadrature
from qhw.simulation.exact import exact_kernel
from qhw.simulation.fourier_rule import MAX_PHASE, fit_fourier_rule
from qhw.simulation.quadrature import IqpStates, fidelities
from tests.support import textbook


@pytest.mark.parametrize("seed", range(12))
def test_it_is_right_to_a_millionth_or_refuses(seed):
    rng = np.random.default_rng(seed)
    qubits, layers, alpha = int(rng.integers(3, 11)), 1 + seed % 3, float(rng.choice([1.5, 2, 3]))
    x = rng.laplace(size=(5, qubits)) * 0.7 + rng.choice([0, 0.5])
    x[1] = x[0] + 0.1 * rng.normal(size=qubits)
    bandwidth = float(rng.uniform(0.2, 0.6)) / (qubits * layers) ** 0.5
    truth = textbook.kernel(
        [textbook.circuit(qhw.IQP(bandwidth=bandwidth, alpha=alpha, reps=layers), row) for row in x]
    )
    first, second = (IqpStates(bandwidth * rows, bandwidth ** (alpha - 2) / 2, layers) for rows in (x, x[3:]))
    np.testing.assert_allclose(fidelities(first), truth, atol=1e-6, rtol=0)
    np.testing.assert_allclose(fidelities(first, second), truth[:, 3:], atol=1e-6, rtol=0)


def test_tiles_that_are_made_again_give_the_same_kernel(monkeypatch):
    states = IqpStates(0.1 * np.random.default_rng(0).normal(size=(25, 20)), 0.5, 2)
    held = fidelities(states)
    monkeypatch.setattr(quadrature, "HELD_BYTES", 400_000)
    np.testing.assert_allclose(fidelities(states), held, atol=1e-12)


@pytest.mark.parametrize("qubits", [100, 1000])
@pytest.mark.parametrize(
    "feature_map",
    [qhw.IQP(bandwidth=0.15), qhw.ClassicalIQP(bandwidth=0.2, reps=2, alpha=1.8)],
    ids=["iqp", "classical"],
)
def test_features_that_are_zero_change_nothing(qubits, feature_map):
    x, wide = np.random.default_rng(0).normal(size=(4, 8)), np.zeros((4, qubits))
    wide[:, 3 :: qubits // 8][:, :8] = x
    truth = textbook.kernel([textbook.circuit(feature_map, row) for row in x])
    np.testing.assert_allclose(qhw.ideal_kernel(feature_map, wide), truth, atol=1e-6, rtol=0)


def test_it_is_chosen_where_cheaper_and_refuses_with_the_reason():
    x, encoding = np.random.default_rng(0).normal(size=(3, 100)), encode(qhw.IQP(), 19)
    small, large = (exact_kernel(encoding, angles := encoding.angles(x[:, :19], b)) for b in (0.1, 1.0))
    assert (small.method, large.method) == ("quadrature", "statevector")
    np.testing.assert_allclose(large.kernel, gram.state_kernel(encoding, angles))
    with pytest.raises(qhw.InputError, match=r"bandwidth is too large.*100 qubits"):
        qhw.ideal_kernel(qhw.IQP(bandwidth=0.5), x)


def test_the_classical_baseline_is_exact_past_thirteen_features():
    x, feature_map = np.random.default_rng(0).normal(size=(9, 17)), qhw.ClassicalIQP(bandwidth=0.12, reps=2)
    family, encoding = ClassicalFamily("classical_iqp", x, 6, np.arange(6), 0.0, feature_map), encode(feature_map, 17)
    truth = gram.state_kernel(encoding, encoding.angles(x, 0.12))[:, :6]
    np.testing.assert_allclose(family.kernel(0.12, whole=True), truth, atol=1e-6)
    assert not family.is_sampled(0.12, whole=True)


def test_fit_fourier_rule_approximates_chirp_up_to_max_phase():
    points = np.linspace(-1, 1, 1001)
    for phase in (*range(1, 50, 3), 70, 100, MAX_PHASE):
        frequencies, weights = fit_fourier_rule(phase)
        approximation = np.exp(1j * np.outer(points, frequencies)) @ weights
        np.testing.assert_allclose(approximation, np.exp(-1j * phase * points**2), atol=2e-8, rtol=0)
        assert np.abs(weights).sum() < 100  # four such sums multiply the rounding error of an entry


@pytest.mark.parametrize("layer_count", [1, 2])
def test_fidelities_match_qiskit_with_outlier_rows(layer_count):
    x = np.random.default_rng(0).normal(size=(5, 6))
    x[0] = [25, -6, 4, 0.5, -1, 3]
    x[1] = x[0] + 0.1 * x[1]  # a close pair, whose entry is far from 0
    feature_map = qhw.IQP(bandwidth=0.14, reps=layer_count)
    expected = textbook.kernel([textbook.circuit(feature_map, row) for row in x])
    states = IqpStates(0.14 * x, 0.5, layer_count)
    assert (states.levels == quadrature.FOURIER_LEVEL).tolist() == [True, True, False, False, False]
    np.testing.assert_allclose(fidelities(states), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("bandwidth", [0.5, [0.01, 0.5]])
def test_plan_rejects_bandwidth_when_quadrature_cannot_converge(bandwidth):
    spec = {"data": {"source": "digits", "train": 40}, "feature_map": {"kind": "iqp", "bandwidth": bandwidth}}
    with pytest.raises(quadrature.BeyondQuadrature, match=r"Lower feature_map\.bandwidth"):
        qhw.plan(spec)
