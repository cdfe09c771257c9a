import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qhw
from qhw.analysis import gamma_max, repair_psd
from qhw.mitigation.completion import nystrom

METHODS = ["shrink", "clip", "shift", "flip", "nearest"]


def noisy(points, sigma, seed=0, test=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(points + test, 4))
    ideal = qhw.ideal_kernel(qhw.IQP(bandwidth=0.25), x, x[:points])
    noise = sigma * rng.normal(size=ideal.shape)
    noise[:points] = np.triu(noise[:points], 1) + np.triu(noise[:points], 1).T
    return ideal, ideal + noise


@given(st.sampled_from(METHODS), st.integers(2, 60), st.floats(0, 0.3), st.integers(0, 99))
def test_repairs_are_real_symmetric_and_psd(method, points, sigma, seed):
    measured = noisy(points, sigma, seed)[1]
    repair = repair_psd(measured, method, stderr=sigma)
    matrix = np.asarray(repair)
    assert matrix.dtype == float and np.allclose(matrix, matrix.T, atol=1e-14) and np.linalg.eigvalsh(matrix)[0] > -1e-9
    assert repair.distance == pytest.approx(np.linalg.norm(matrix - measured), abs=1e-9)
    assert method != "nearest" or np.allclose(matrix.diagonal(), 1)


@pytest.mark.parametrize("method", METHODS)
def test_a_valid_matrix_with_repeated_eigenvalues_is_unchanged(method):
    valid = 0.75 * np.eye(8) + 0.25
    assert (repair_psd(valid, method, stderr=0.02).matrix == valid).all()


def test_each_method_on_a_known_matrix():
    matrix, least = np.array([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]]), 1 - 0.9 * np.sqrt(2)
    for method, factor in {"clip": 1, "flip": 2, "shift": np.sqrt(3), "none": 0}.items():
        repair = repair_psd(matrix, method)
        assert (repair.method, repair.negative_eigenvalues) == (method, 1)
        assert (repair.least_eigenvalue, repair.distance) == pytest.approx((least, -factor * least))
    # Higham (2002) gives this nearest correlation matrix.
    nearest = repair_psd([[1, 1, 0], [1, 1, 1], [0, 1, 1]], "nearest").matrix
    assert (nearest[0, 1], nearest[0, 2]) == pytest.approx((0.7607, 0.1573), abs=1e-4)


def test_shrinking_beats_clipping_on_training_and_test_rows_and_keeps_the_diagonal():
    ideal, measured = noisy(120, 0.05, test=40)
    shrunk, clipped = (repair_psd(measured[:120], method, stderr=0.05) for method in ("shrink", "clip"))
    for pick in (lambda r: r.matrix - ideal[:120], lambda r: r.project(measured[120:]) - ideal[120:]):
        assert np.linalg.norm(pick(shrunk)) < 0.8 * np.linalg.norm(pick(clipped))
    assert np.abs(shrunk.matrix.diagonal() - 1).max() < 0.05
    assert gamma_max(shrunk) == pytest.approx(gamma_max(ideal[:120]), abs=0.005)


def test_a_rectangle_is_refused():
    with pytest.raises(qhw.InputError, match="square"):
        repair_psd(np.ones((3, 4)))


def test_nystrom_recovers_a_kernel_of_low_rank():
    features = np.random.default_rng(0).normal(size=(30, 4))
    kernel, landmarks = features @ features[:20].T, np.array([1, 4, 5, 9, 17])
    partial = np.full_like(kernel, np.nan)
    partial[:, landmarks] = kernel[:, landmarks]
    np.testing.assert_allclose(nystrom(partial, landmarks, 0), kernel, atol=1e-6)


@pytest.mark.parametrize("stderr", [0.003, 0.01])
def test_shrink_does_not_harm_a_kernel_of_full_rank(stderr):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(60, 5)), np.triu(rng.normal(0, stderr, (60, 60)), 1)
    kernel = np.exp(-0.3 * np.linalg.norm(x[:, None] - x, axis=2))
    repaired = repair_psd(kernel + noise + noise.T, "shrink", stderr=stderr).matrix
    assert np.linalg.norm(repaired - kernel) <= np.linalg.norm(noise + noise.T) + 1e-9
