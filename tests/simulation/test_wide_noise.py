"""The matrix-product and light-cone engines, against the dense engine, Aer's trajectories and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit.circuit.library import efficient_su2
from scipy.stats import chisquare

import qhw
from qhw.circuits.compiler import compile_overlap
from qhw.circuits.maps import encode
from qhw.devices.snapshots import load_device
from qhw.mitigation.subsystems import Subsystems
from qhw.providers.stand_ins import from_parities
from qhw.simulation.cones import ConeEngine
from qhw.simulation.model import NoisyModel
from qhw.simulation.noisy_mps import FINEST, MpsEngine, tolerance_for
from qhw.simulation.pauli import PauliEngine
from qhw.simulation.reference import AerEngine
from qhw.simulation.tree_sampling import sample
from qhw.spec.measuring import Backend
from qhw.store.counts import all_outcomes
from tests.support import normal, off_diagonal

LINE = {"kind": "zz", "entanglement": "linear"}
BRANCHES = [[0, 1], [1, 2], [2, 3], [2, 4], [4, 5], [1, 6], [6, 7], [2, 8]]
ALL_JOINED = {"qubits": 9, "coupling": "full", "two_qubit_error": 0.02, "readout_error": 0.03}


def noisy(feature_map, features, bandwidth, device="kingston", rows=2, **keys):
    """A noisy overlap circuit, its early columns, and the angles of some pairs."""
    settings, encoding = Backend(kind="aer", device=device, pack=1, **keys), encode(feature_map, features)
    model = NoisyModel(compile_overlap(encoding, load_device(settings.device), settings, True), settings, 0)
    angles = encoding.angles(np.random.default_rng(0).normal(size=(rows + 1, features)), bandwidth)
    circuit, first = model.circuit(0, settings.twirling), np.arange(rows)
    return circuit, model.early_columns(0, circuit, encoding.columns), model.table(0, angles, first, first + 1)


def dense(circuit, early, table):
    return PauliEngine(circuit, early).probabilities(table, np.arange(len(table)))


@pytest.mark.parametrize(
    ("feature_map", "features", "bandwidth", "keys"),
    [
        (qhw.ZZ(entanglement="linear"), 10, 0.1, {}),
        (qhw.IQP(), 8, 0.2, {"noise": {"profile": "field"}}),
        (qhw.Heisenberg(), 8, 0.1, {"twirling": False, "noise": {"profile": "field", "zz_khz": 30.0}}),
        (qhw.Covariant(theta=1.2, edges=BRANCHES), 18, 0.3, {"device": ALL_JOINED}),
        (qhw.QAOA(), 8, 0.4, {"device": ALL_JOINED}),
        (qhw.Circuit(source=efficient_su2(8, entanglement="linear", reps=1)), 32, 0.2, {"device": "sherbrooke"}),
    ],
    ids=["line", "parity network", "untwirled", "tree", "ring", "own circuit"],
)
def test_matrix_products_agree_with_the_dense_engine(feature_map, features, bandwidth, keys):
    circuit, early, table = noisy(feature_map, features, bandwidth, **keys)
    engine = MpsEngine(circuit)
    state = engine.evolve(table, FINEST)
    assert (
        np.abs(engine.outcomes(state) - dense(circuit, early, table)).max() < max(engine.truncation(state), 1e-5) < 1e-3
    )


def test_strings_drawn_on_a_tree_follow_the_dense_probabilities():
    circuit, early, table = noisy(qhw.Covariant(theta=1.2, edges=BRANCHES), 18, 0.5, ALL_JOINED, rows=1)
    engine, shots = MpsEngine(circuit), 200_000
    assert max(map(len, engine.tree.children)) == 3
    bits = sample(engine.evolve(table, FINEST), shots, np.random.default_rng(0))[circuit.measured, 0]
    seen, expected = (
        np.bincount((1 << np.arange(9)) @ bits, minlength=512),
        dense(circuit, early, table)[0].astype(float),
    )
    common = expected * shots > 5
    assert chisquare(seen[common], expected[common] / expected[common].sum() * seen[common].sum()).pvalue > 0.01


def test_twenty_qubits_agree_with_aers_trajectories():
    circuit, _, table = noisy(qhw.ZZ(entanglement="linear"), 20, 0.05, rows=1, noise={"gates": 3.0})
    ours = sample(MpsEngine(circuit).evolve(table, FINEST), 40_000, np.random.default_rng(0))[circuit.measured, 0].T
    theirs = AerEngine(circuit).sample(table[0], 1000, np.random.default_rng(0))

    def figures(bits):
        return np.column_stack([bits, bits[:, 1:] & bits[:, :-1], bits.sum(axis=1), ~bits.any(axis=1)])

    errors = (figures(theirs).mean(axis=0) - figures(ours).mean(axis=0)) / (figures(ours).std(axis=0) / 1000**0.5)
    assert np.abs(errors).max() < 3.8 and np.sqrt(np.mean(errors**2)) < 1.4


def test_the_stated_truncation_covers_the_error_in_the_number_of_flips():
    circuit, _, table = noisy(qhw.ZZ(entanglement="linear"), 60, 0.015, rows=3)
    engine, weights = MpsEngine(circuit), np.ones((60, 2, 61), complex)
    weights[:, 1] = np.exp(-2j * np.pi * np.arange(61) / 61)
    coarse, fine = (engine.evolve(table, tolerance) for tolerance in (tolerance_for(100), 1e-4))
    error = np.abs(np.fft.ifft(engine.means(coarse, weights) - engine.means(fine, weights)).cumsum(axis=1)).max()
    assert 0 < error < engine.truncation(coarse) <= tolerance_for(100)


@pytest.mark.parametrize(
    "feature_map", [qhw.ZZ(entanglement="circular"), qhw.Heisenberg(reps=1)], ids=["ring", "stairs"]
)
def test_light_cones_give_the_dense_engines_parities(feature_map):
    circuit, early, table = noisy(feature_map, 9, 0.2, ALL_JOINED, twirling=False, noise={"coherent": 0.1})
    circuit = replace(circuit, measured=circuit.measured[::-1])
    subsystems = Subsystems(((0,), (1, 2), (2, 7), (3, 4, 5)), 9)
    signs = 1 - 2.0 * (all_outcomes(9) @ subsystems.membership.T % 2)
    found = ConeEngine(circuit, early, subsystems).parities(table, np.arange(2))
    np.testing.assert_allclose(found, dense(circuit, early, table) @ signs, atol=2e-5)


def test_stand_in_counts_have_each_paritys_mean_and_shot_noise():
    subsystems, shots = Subsystems(((0, 1), (1, 2), (0, 2), (3, 4, 5)), 6), 400
    means = np.linspace(-0.8, 0.9, len(subsystems.supports))
    outcomes, table = from_parities(subsystems, np.tile(means, (4000, 1)), shots, np.random.default_rng(0))
    read = table @ (1 - 2.0 * (outcomes @ subsystems.membership.T % 2)) / shots
    assert (table.sum(axis=1) == shots).all()
    np.testing.assert_allclose(read.mean(axis=0), means, atol=0.003)
    np.testing.assert_allclose(read.std(axis=0), np.sqrt((1 - means**2) / shots), rtol=0.15)


@pytest.mark.parametrize("readout", ["auto", "m3"])
def test_infinite_shots_on_thirty_qubits_undo_uneven_misreading_exactly(readout):
    backend = {"noise": {"gates": 0, "relaxation": 0}, "twirling": False, "pack": 1}
    mitigation = {"tolerance": 0, "readout": readout}
    run = qhw.run(normal(4, 30, 0, feature_map=LINE, backend=backend, shots="exact", mitigation=mitigation))
    assert run.results["kernels"]["raw"]["rmse"] > 0.05 and run.results["kernels"]["readout"]["rmse"] < 5e-4


def test_a_wide_run_tends_to_its_infinite_shot_limit_under_tolerance_on_any_number_of_workers():
    spec = normal(4, 20, 0, feature_map=LINE, backend={"pack": 2}, mitigation={"tolerance": 2})
    sampled, again = (qhw.run({**spec, "shots": 5000}, f"on-{jobs}", jobs=jobs) for jobs in (1, 2))
    limit = qhw.run({**spec, "shots": "exact"}).kernels["raw_train"]
    assert np.abs(off_diagonal(sampled.kernels["raw_train"] - limit)).max() < 0.025
    assert (again.kernels["raw_train"] == sampled.kernels["raw_train"]).all()
    assert sampled.results["simulation"]["engine"] == "mps" and 0 < sampled.results["simulation"]["truncation"] < 0.003


@pytest.mark.parametrize(
    ("qubits", "feature_map", "kernel", "engine"),
    [
        (6, LINE, "fidelity", "batched"),
        (12, LINE, "fidelity", "mps"),
        (10, {"kind": "iqp"}, "fidelity", "batched"),
        (30, LINE, "projected", "cones"),
    ],
)
def test_auto_takes_the_cheapest_engine(qubits, feature_map, kernel, engine):
    plan = qhw.plan(normal(3, qubits, 0, feature_map=feature_map, kernel={"kind": kernel}, backend={"pack": 1}))
    assert plan.simulation["engine"] == engine


def test_a_circuit_that_is_too_entangled_is_refused_and_not_truncated(monkeypatch):
    monkeypatch.setattr("qhw.simulation.noisy_mps.MAX_SIDE", 64)
    with pytest.raises(qhw.InputError, match="too entangled"):
        qhw.run(normal(3, 13, 0.6, backend={"pack": 1, "engine": "mps"}))


def test_the_plan_says_what_concentration_costs():
    def shots(bandwidth):
        plan = qhw.plan(normal(12, 20, 0, feature_map={"kind": "product", "bandwidth": bandwidth}, backend={"pack": 1}))
        return plan.forecast["resolving_shots"]

    assert shots("auto") < 500 and shots(0.2) > 100_000
