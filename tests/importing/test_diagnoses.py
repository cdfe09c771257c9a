"""The warnings on an imported kernel, against planted kernels, and the forecast from a job's circuits."""

from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit, qpy

import qhw
from qhw.importing.circuit import forecast_survival
from qhw.importing.concentration import list_concentration_warnings
from qhw.importing.entries import Gram
from qhw.importing.survival import judge_diagonal
from qhw.spec.imports import ImportOptions
from tests.support import outside_data


def sample_gram(ideal, qubit_count, survival, shot_count, rng, diagonal=None):
    probabilities = np.minimum(survival * ideal + (1 - survival) / 2**qubit_count, 1)
    if diagonal:
        np.fill_diagonal(probabilities, diagonal)
    upper = np.triu(rng.binomial(shot_count, probabilities)) / shot_count
    return Gram(upper + np.triu(upper, 1).T, qubit_count, np.full(ideal.shape, shot_count))


def get_diagonal_warning(gram, ideal=None, x=None):
    return judge_diagonal(gram, ideal, x, ImportOptions(source="")).notes[0]


@pytest.mark.parametrize("seed", range(10))
def test_judge_diagonal_raises_no_doubt_when_diagonal_is_true(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, np.pi, (32, 8))
    ideal = qhw.ideal_kernel(qhw.ZZ(bandwidth=0.125, entanglement="linear"), x)
    gram = sample_gram(ideal, 8, 0.3, 512, rng)
    assert "matching rows" not in get_diagonal_warning(gram)
    assert "cannot vouch" in get_diagonal_warning(gram, x=x)


def test_judge_diagonal_claims_no_duplicates_among_distinct_points_of_a_cluster():
    ideal = np.kron(np.eye(2), np.full((8, 8), 0.7)) + 0.3 * np.eye(16)
    assert "cannot vouch" in get_diagonal_warning(sample_gram(ideal, 4, 0.8, 10_000, np.random.default_rng(0)))


def test_judge_diagonal_reports_matching_rows_without_features():
    rng = np.random.default_rng(0)
    ideal = qhw.ideal_kernel(qhw.IQP(bandwidth=0.3), rng.normal(size=(30, 4))[[*range(30), 0, 1]])
    assert "matching rows and read 0.7" in get_diagonal_warning(sample_gram(ideal, 4, 0.7, 4000, rng, diagonal=0.95))


def test_judge_diagonal_allows_for_shot_noise_of_duplicates():
    x = np.arange(12.0)[[*range(12), 0], None]
    shares = np.where(x == x.T, 0.3, 0.01)
    shares[0, 12] = shares[12, 0] = 0.25
    assert "cannot vouch" in get_diagonal_warning(Gram(shares, 8, np.full(shares.shape, 100)), x=x)


@pytest.mark.parametrize(("bandwidth", "is_concentrated"), [(0.002, True), (0.1, False), (2.0, True)])
@pytest.mark.parametrize("has_shot_counts", [False, True])
def test_list_concentration_warnings_follows_bandwidth(bandwidth, is_concentrated, has_shot_counts):
    rng = np.random.default_rng(0)
    gram = sample_gram(qhw.ideal_kernel(qhw.IQP(bandwidth=bandwidth), rng.normal(size=(16, 8))), 8, 0.7, 4000, rng)
    warnings = list_concentration_warnings(gram if has_shot_counts else Gram(gram.shares), has_outcomes=False)
    assert bool(warnings) == is_concentrated


def test_list_concentration_warnings_is_silent_on_real_kernel_with_signal():
    shares = np.loadtxt(outside_data("fez-zz4") / "twirled.csv", delimiter=",")
    assert not list_concentration_warnings(Gram(shares, 4, np.full(shares.shape, 1024)), has_outcomes=False)


def test_import_counts_warns_when_kernel_is_concentrated():
    np.save("gram.npy", sample_gram(np.eye(8), 6, 0.5, 500, np.random.default_rng(0)).shares)
    result = qhw.import_counts("gram.npy", "run", shots=500, overrides={"analysis.bootstrap": 0})
    assert "The kernel is concentrated" in " ".join(result.results["warnings"])


def write_job(name, layer_counts):
    circuits = [QuantumCircuit(2) for _ in layer_counts]
    for circuit, layer_count in zip(circuits, layer_counts):
        for _ in range(layer_count):
            circuit.sx([0, 1])
            circuit.cz(0, 1)
        circuit.measure_all()
    with Path(name).open("wb") as file:
        qpy.dump(circuits, file)
    return name


def test_forecast_survival_uses_median_uncancelled_circuit_of_job():
    expected = forecast_survival(write_job("entry.qpy", [8]), "fez", 2)
    assert forecast_survival(write_job("job.qpy", [0, 10, 0, 2, 0, 8, 0]), "fez", 2) == pytest.approx(expected)
