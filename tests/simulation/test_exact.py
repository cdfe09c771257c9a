import numpy as np
import pytest

import qhw
from qhw.circuits.maps import encode
from qhw.simulation import gram, mps
from tests.support import textbook
from tests.support.textbook import bandwidth_of

X = np.random.default_rng(0).normal(size=(35, 100))


def both(spec, x):
    encoding = encode(spec, x.shape[1])
    angles = encoding.angles(x, bandwidth_of(spec))
    return gram.state_kernel(encoding, angles), *mps.mps_kernel(encoding, angles)


@pytest.mark.parametrize(
    ("spec", "features"),
    [
        (qhw.ZZ(entanglement="linear", bandwidth=0.05), 14),
        (qhw.ZZ(entanglement="circular", bandwidth=0.05, reps=1), 14),
        (qhw.Covariant(theta=1.0, bandwidth=0.1), 28),
        (qhw.Heisenberg(reps=3, bandwidth=0.1), 14),
        (qhw.IQP(), 6),
        (qhw.Circuit(source=textbook.random_map(np.random.default_rng(3), 5, 4)), 4),
    ],
)
def test_matrix_product_states_agree_with_state_vectors(spec, features):
    expected, found, truncation = both(spec, X[:, :features])
    np.testing.assert_allclose(found, expected, atol=1e-8, rtol=0)
    assert truncation < 1e-16 and np.median(expected) > 1e-3


def test_truncation_is_reported(monkeypatch):
    monkeypatch.setattr(mps, "MAX_BOND", 3)
    expected, found, truncation = both(qhw.IQP(bandwidth=0.3), X[:5, :6])
    assert 1e-5 < np.abs(found - expected).max() < 4 * np.sqrt(truncation)


def test_a_hundred_qubits_against_the_closed_form():
    expected = np.prod(np.cos(4 * 0.01 * (X[:, None] - X[:3])) ** 2, axis=2)
    np.testing.assert_allclose(qhw.ideal_kernel(qhw.Product(bandwidth=0.01), X, X[:3]), expected, atol=1e-12)


def test_states_that_do_not_fit_are_made_again(monkeypatch):
    expected = qhw.ideal_kernel(qhw.IQP(), X[:, :5])
    monkeypatch.setattr(gram, "STATE_BYTES", 16 * 32 * 9)
    monkeypatch.setattr(gram, "_SLAB", 8)
    np.testing.assert_allclose(qhw.ideal_kernel(qhw.IQP(), X[:, :5]), expected, atol=1e-12)
    np.testing.assert_allclose(qhw.ideal_kernel(qhw.IQP(), X[:20, :5], X[:, :5]), expected[:20], atol=1e-12)


def test_what_cannot_fit_is_refused_at_once():
    with pytest.raises(qhw.InputError, match="no ideal kernel"):
        qhw.ideal_kernel(qhw.ZZ(), X[:, :40])
