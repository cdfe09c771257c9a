import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.metrics import pairwise

import qhw
from qhw.analysis import classical, gamma_max, geometric_difference, geometry
from qhw.analysis.geometry import Reference, Spectrum


def kernels(seed, points=25):
    x = np.random.default_rng(seed).normal(size=(points, 5))
    return x, qhw.ideal_kernel(qhw.IQP(bandwidth=0.5), x), pairwise.rbf_kernel(x, gamma=0.3)


@given(st.integers(0, 999), st.sampled_from([0, 1e-4, 0.01, 1.0]), st.integers(2, 40))
def test_every_figure_equals_its_textbook_formula(seed, ridge, points):
    _, quantum, rival = kernels(seed, points)
    root, inverse, y = sqrtm(quantum).real, np.linalg.inv(rival + ridge * np.eye(points)), np.sign(rival[0] - 0.2)

    def size(middle):
        return np.sqrt(np.linalg.norm(root @ middle @ root, 2))

    assert geometric_difference(3 * rival, quantum / 2, ridge) == pytest.approx(size(inverse), rel=1e-6)
    assert gamma_max(quantum) == pytest.approx(np.linalg.eigvalsh(quantum)[-1] / points, rel=1e-9)
    bounds = geometry.huang_bounds(Spectrum.of(rival), Spectrum.of(quantum), ridge)
    assert bounds == pytest.approx((size(rival @ inverse @ inverse), ridge * size(inverse @ inverse)), rel=1e-6)
    assert geometry.model_complexity(Spectrum.of(rival), y[:, None], ridge) == pytest.approx(
        y @ rival @ inverse @ inverse @ y
    )
    swapped = sqrtm(rival).real @ np.linalg.inv(quantum) @ sqrtm(rival).real
    assert geometry.authors_difference(rival, quantum) == pytest.approx(
        np.sqrt(np.linalg.norm(swapped, np.inf)), rel=1e-6
    )


@given(st.integers(0, 999), st.sampled_from([0, 0.01]))
def test_the_pruned_search_finds_the_least_g(seed, ridge):
    x, quantum, _ = kernels(seed)
    grid = [classical.product_kernel(x, len(x), bandwidth) for bandwidth in classical.GRID]
    each = [geometric_difference(kernel, quantum, ridge) for kernel in grid]
    found = geometry.least_difference([Reference(kernel, ridge) for kernel in grid], Spectrum.of(quantum))
    assert found == (pytest.approx(min(each)), np.argmin(each))


def test_rank_deficiency_is_singular_not_a_large_number():
    x, quantum, _ = kernels(0)
    rival = classical.product_kernel(x[:, :2], len(x), 0.2)  # rank 9
    assert geometric_difference(rival, quantum) == np.inf > geometric_difference(rival, quantum, ridge=0.01)


def test_classical_kernels_against_independent_ones():
    x = kernels(0)[0]
    for found, expected, tolerance in (
        (classical.product_kernel(x, 9, 0.1), qhw.ideal_kernel(qhw.Product(bandwidth=0.1), x), 1e-12),
        (
            classical.decay_kernel(classical.distances(x, 9, "rbf"), 0.5, "rbf"),
            pairwise.rbf_kernel(x, gamma=0.25),
            1e-12,
        ),
        (
            classical.decay_kernel(classical.distances(x, 9, "laplacian"), 0.5, "laplacian"),
            pairwise.laplacian_kernel(x, gamma=0.5),
            1e-12,
        ),
        (
            classical.sampled_iqp_kernel(x, 9, 0.2, 2, 2),
            qhw.ideal_kernel(qhw.ClassicalIQP(bandwidth=0.2, reps=2), x),
            0.04,
        ),
    ):
        np.testing.assert_allclose(found, expected[:, :9], atol=tolerance)
    cubic = pairwise.polynomial_kernel(x, gamma=0.25)
    np.testing.assert_allclose(
        classical.polynomial_kernel(x, len(x), 0.5), cubic / np.sqrt(np.outer(*[cubic.diagonal()] * 2))
    )
