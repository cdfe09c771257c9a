"""The circuits that qhw binds itself, under an optimising compiler and a reversed bit order."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from qiskit import transpile
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator

import qhw
from qhw.execution.apparatus import Apparatus
from qhw.execution.measurer import Measurer
from qhw.execution.options import Options
from qhw.providers.bit_order import is_bit_order_reversed
from qhw.providers.twirling import TwirledJob
from qhw.spec.loading import load_spec
from qhw.store.counts import Kind
from qhw.store.folder import Folder
from qhw.study.study import Study
from tests.mitigation.test_estimates import planted, stages
from tests.support.backends import SPEC

BASIS_GATES = ["rz", "sx", "x", "cz"]


def build_job(overrides):
    spec = {**SPEC, "data": {"source": "wine", "train": 4, "test": 0, "features": 3}, "task": {"kind": "none"}}
    study = Study.of(load_spec({**spec, "backend": {"kind": "files", "device": {"qubits": 3}}}, overrides))
    setup = Apparatus.compile(study.settings, study.encoding, study.device, False, Options())
    request = study.scheme.request_kernel(study.encoding, study.angles, study.shape)
    (job,) = setup.jobs(Measurer(Folder(Path()), setup, Options()).build("round0", 200, request))
    return TwirledJob(job)


def select_circuits(twirled_job, kind):
    kinds = twirled_job.job.circuits.kind[twirled_job.order // twirled_job.job.twirls, 0]
    return [circuit for circuit, actual in zip(twirled_job.circuits(lambda circuit: circuit), kinds) if actual == kind]


def count_optimized_gates(circuits):
    optimized = transpile(circuits, basis_gates=BASIS_GATES, optimization_level=3, seed_transpiler=0, num_processes=1)
    return np.mean([circuit.count_ops().get("cz", 0) for circuit in optimized])


@pytest.mark.parametrize("twirling", [True, False])
@pytest.mark.parametrize(
    "overrides", [{}, {"feature_map": {"kind": "heisenberg", "reps": 2}}, {"kernel.kind": "projected"}], ids=str
)
def test_survival_circuits_keep_gate_count_of_entries_under_optimization(overrides, twirling):
    job = build_job({**overrides, "backend.twirling": twirling})
    entry_gate_count = count_optimized_gates(select_circuits(job, Kind.ENTRY)[:4])
    assert entry_gate_count > 0
    assert count_optimized_gates(select_circuits(job, Kind.SURVIVAL)[:4]) == pytest.approx(entry_gate_count, rel=0.15)


@pytest.mark.parametrize("feature_map", [{"kind": "iqp"}, {"kind": "heisenberg", "reps": 2}], ids=str)
def test_survival_circuits_return_all_zeros_despite_perturbation(feature_map):
    circuits = select_circuits(build_job({"feature_map": feature_map, "backend.twirling": False}), Kind.SURVIVAL)
    states = [Statevector(circuit.remove_final_measurements(inplace=False)) for circuit in circuits]
    assert min(state.probabilities()[0] for state in states) > 1 - 3e-4


@pytest.mark.parametrize(("measured_survival", "is_reported"), [(1.0, True), (0.97, False), (0.985, False)])
def test_cancelled_gates_are_reported_at_low_noise(measured_survival, is_reported):
    estimate = stages(planted([0.97], diagonals=[measured_survival], shots=100_000), forecast=[0.97])
    assert any("had cancelled" in note for note in estimate.notes) == is_reported


@pytest.mark.parametrize("twirling", [True, False])
@pytest.mark.parametrize(
    "overrides",
    [{"data.features": 2, "backend.pack": 1}, {"backend.device": {"qubits": 8}, "backend.pack": 2}],
    ids=str,
)
def test_outcomes_are_identical_in_either_bit_order(overrides, twirling):
    job = build_job({**overrides, "backend.twirling": twirling})
    counts = AerSimulator(seed_simulator=1).run(job.circuits(lambda circuit: circuit), shots=job.shots).result()
    reversed_counts = [{key[::-1]: count for key, count in row.items()} for row in counts.get_counts()]
    outcomes = job.outcomes(reversed_counts)
    np.testing.assert_array_equal(outcomes.bits, job.outcomes(counts.get_counts()).bits)
    is_survival = job.job.circuits.kind[outcomes.circuit // job.job.twirls, 0] == Kind.SURVIVAL
    assert np.average(outcomes.bits[is_survival].any(axis=1), weights=outcomes.counts[is_survival]) < 0.01


def test_calibration_states_are_asymmetric_in_every_job():
    job = build_job({"data.features": 2}).job
    for index in range(200):  # random flips alone are all symmetric in 1 of 16 jobs
        renamed_job = TwirledJob(replace(job, name=f"job{index}"))
        prepared_bits = renamed_job.prepared_bits[renamed_job.calibrates]
        assert (prepared_bits != prepared_bits[:, ::-1]).any()


def sample_calibration(error_rates, rng, shot_count=100):
    """Return measured bits, prepared bits and weights of an untwirled calibration. `error_rates` is [state, bit]."""
    prepared_bits = np.repeat([[0, 0], [1, 1], [1, 0]], shot_count, axis=0)
    is_flipped = rng.random(prepared_bits.shape) < np.asarray(error_rates)[prepared_bits, [0, 1]]
    return prepared_bits ^ is_flipped, prepared_bits, np.ones(len(prepared_bits), int)


@pytest.mark.parametrize(
    "error_rates", [[[0.45, 0.45], [0.45, 0.45]], [[0, 1], [1, 0]], [[0.05, 0.05], [0.9, 0.9]]], ids=str
)
def test_bit_order_is_not_reversed_by_noisy_or_stuck_readout(error_rates):
    rng = np.random.default_rng(0)
    assert not any(is_bit_order_reversed(*sample_calibration(error_rates, rng)) for _ in range(200))


def test_bit_order_reversal_is_detected_with_noisy_readout():
    rng = np.random.default_rng(0)
    samples = (sample_calibration([[0.1, 0.1], [0.25, 0.25]], rng) for _ in range(200))
    assert all(is_bit_order_reversed(bits[:, ::-1], prepared_bits, weights) for bits, prepared_bits, weights in samples)


def test_plan_counts_bit_order_circuit_without_twirling():
    spec = {
        **SPEC,
        "backend": {"kind": "qiskit", "device": AerSimulator(), "twirling": False},
        "shots": {"total": 9000},
    }
    assert qhw.run(spec).results["cost"]["shots"] == qhw.plan(spec).cost["shots"]
