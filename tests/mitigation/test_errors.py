"""Error bars, corrections and the pilot's choice, each against the scatter of independent runs or a closed form."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

import qhw
from qhw.estimators import QuantumKernel
from qhw.mitigation.bloch import Tomography, tomography
from qhw.mitigation.projected import projected_stages
from qhw.mitigation.subsystems import Subsystems
from qhw.spec.models import Kernel, Mitigation
from qhw.store.counts import CircuitIndex, Counts, Kind, all_outcomes, sparse_table
from tests.support import normal, off_diagonal, small

QUIET = {"device": {"qubits": 3}, "pack": 1, "noise": {"gates": 0, "relaxation": 0, "readout": 0}}


def reruns(spec, count):
    return [qhw.run(spec, overrides={"shots.seed": seed}) for seed in range(count)]


def test_an_interval_is_as_wide_as_95_per_cent_of_reruns():
    runs = reruns(normal(8, 2, 0.5, backend=QUIET, shots=200, analysis={"bootstrap": 40}), 30)
    scatter = np.std([run.results["kernels"]["rescaled"]["gamma_max"] for run in runs], ddof=1)
    half_width = np.mean([np.ptp(run.results["intervals"]["gamma_max"]) / 2 for run in runs])
    assert half_width == pytest.approx(1.96 * scatter, rel=0.3)


def test_the_noise_floor_is_the_g_of_a_classical_kernel_that_is_really_measured():
    spec = normal(40, 2, 0, feature_map=qhw.Product(bandwidth=0.15), backend=QUIET, shots=100, compare=["product"])
    runs = reruns(spec, 3)
    true = [
        qhw.analysis.geometric_difference(r.kernels["ideal_train"], r.kernels["rescaled_train"], 0.01) for r in runs
    ]
    assert np.mean([run.results["verdict"]["g_noise_floor"] for run in runs]) == pytest.approx(np.mean(true), rel=0.25)
    assert np.mean(true) > 3


@pytest.mark.parametrize("outer", [{"outer": "polynomial", "offset": 0.5}, {"outer": "exponential", "sigma": 2}])
def test_errors_after_an_outer_function_are_the_true_ones(outer):
    arrays = qhw.run(normal(25, 3, 0.5, backend=QUIET, shots=2000, kernel=outer)).kernels
    z = off_diagonal(arrays["rescaled_train"] - arrays["ideal_train"]) / off_diagonal(arrays["stderr_train"])
    assert z.std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("rescale", "gamma", "shots"), [("survival", 1, 30), ("none", 1, 30), ("survival", "auto", 60)]
)
def test_shot_noise_does_not_lower_a_projected_kernel(rescale, gamma, shots):
    """With so few shots it would lower every entry by about a quarter."""
    settings = {
        "backend": QUIET,
        "shots": shots,
        "kernel": {"kind": "projected", "gamma": gamma},
        "mitigation": {"rescale": rescale, "psd": "none"},
    }
    arrays = qhw.run(normal(150, 3, 0.2, **settings)).kernels
    own = QuantumKernel(qhw.IQP(), **{**settings, "backend": {"kind": "aer", **QUIET}}).evaluate(arrays["x_train"])
    ideal = off_diagonal(arrays["ideal_train"]).mean()
    assert off_diagonal(arrays["readout_train"]).mean() < 0.85 * ideal
    assert [off_diagonal(kernel).mean() for kernel in (arrays["rescaled_train"], own)] == pytest.approx(
        [ideal] * 2, rel=0.05
    )


@pytest.mark.parametrize("noise_std", [0.01, 0.3, 1, 3, 10])
def test_projected_intervals_contain_ideal_entries_at_any_shot_noise(noise_std):
    """`noise_std` is relative to the standard deviation of the ideal components."""
    generator, gamma = np.random.default_rng(0), 1 / 12
    vectors = generator.normal(size=(80, 4, 3))
    ideal = np.exp(-gamma / 2 * ((vectors[:, None] - vectors) ** 2).sum(axis=(2, 3)))
    measured = dict.fromkeys(("raw", "readout", "rescaled"), generator.normal(vectors, noise_std))
    estimates = Tomography(measured, np.full(vectors.shape, noise_std**2), {}, [], 0.0)
    stages = projected_stages(estimates, 80, Kernel(kind="projected", gamma=gamma), Mitigation())
    deviations, errors = off_diagonal(stages.kernels["rescaled"] - ideal), off_diagonal(stages.error)
    assert np.mean(np.abs(deviations) <= 1.96 * errors) > 0.92
    assert np.linalg.norm(errors) < 1.6 * np.linalg.norm(deviations)


def test_a_projected_runs_resamples_are_repaired_as_its_kernel_is(monkeypatch):
    from qhw.mitigation import stages

    methods, repair = [], stages.repair_psd
    monkeypatch.setattr(
        stages, "repair_psd", lambda *a, **k: methods.append((found := repair(*a, **k)).method) or found
    )
    qhw.run(small(data={"train": 45}, kernel={"kind": "projected"}, shots=100))
    assert len(methods) > 4 and "shrink" not in methods


def planted_tomography(dampings, seed=0):
    """Counts of one qubit's states on a circle, whose reference state points along Z; and their Bloch vectors."""
    rng, points, regions = np.random.default_rng(seed), 60, len(dampings)
    turn = np.linspace(-1, 1, points)
    vectors = np.column_stack([np.sin(turn), 0.5 * np.sin(turn), np.cos(turn)]) * 0.8
    first, bases = np.divmod(np.arange(3 * points), 3)
    same, states = np.full(regions, points), np.tile([0, 1], regions)
    parts = [(Kind.ENTRY, first, points + 1 + bases), (Kind.SURVIVAL, same, same), (Kind.READOUT, states, states)]
    region = np.r_[np.arange(3 * points) % regions, range(regions), np.repeat(range(regions), 2)]
    means = np.r_[vectors.ravel(), np.ones(regions)] * np.take(dampings, region[: -2 * regions])
    ones = rng.binomial(10_000, (1 - np.r_[means, 1 - 2 * states]) / 2)
    circuits = CircuitIndex.join([CircuitIndex.of(*part) for part in parts])
    return Counts(circuits, region, all_outcomes(1), sparse_table(np.c_[10_000 - ones, ones])), vectors


def test_a_dead_region_is_set_aside_and_every_jobs_health_kept():
    (dead, vectors), (sound, _) = planted_tomography([0.9, 0.8, 0.0, 0.9, 0.7]), planted_tomography([0.9] * 5, 1)
    found = tomography([dead], 60, np.ones(1), Mitigation(), (one := Subsystems.each_of(1)), one.bases, 0)
    assert np.abs(found.vectors["rescaled"][:, 0] - vectors).mean() < 0.025 and "region 2" in found.notes[0]
    both = tomography([dead, sound], 60, np.ones(1), Mitigation(), (one := Subsystems.each_of(1)), one.bases, 0)
    assert [region["used"] for region in both.applied["regions"]] == [True, True, False, True, True]
    assert both.applied["regions"][4]["survival"] == pytest.approx(0.8, abs=0.02) and np.isfinite(both.variance).all()


def test_a_projected_run_claims_only_the_rescaling_that_it_did():
    circuit, x = QuantumCircuit(2), ParameterVector("x", 2)
    circuit.h([0, 1])
    circuit.ry(x[0], 0)
    circuit.ry(x[1], 1)
    circuit.cz(0, 1)
    result = qhw.run(normal(8, 2, 0, feature_map=qhw.Circuit(source=circuit), kernel={"kind": "projected"}))
    assert result.results["mitigation"]["rescale"] == "none" and "rescale: survival" not in result.report.read_text()


def test_anchors_that_all_lie_near_one_are_not_used():
    results = qhw.run(normal(24, 4, 0.005, backend={"pack": 1})).results
    assert results["mitigation"]["anchor_slope"] is None and results["kernels"]["rescaled"]["rmse"] < 0.007


def test_the_pilot_favours_points_near_the_true_boundary():
    x = np.random.default_rng(0).normal(size=(60, 2))
    np.savez("rows.npz", x=x, y=x[:, 0] > 0)
    data = {"source": "rows.npz", "train": 60, "test": 0, "features": 2, "shuffle": False}
    qhw.run(small(data=data, backend=QUIET, shots={"per_entry": 4000, "pilot": 0.5}, task={"C": 10}), "run")
    focus = Counts.from_arrays(dict(np.load("run/counts/round1-0000.npz"))).circuits
    entries = focus[focus.kind == Kind.ENTRY]
    visits, distance = np.bincount(np.r_[entries.first, entries.second], minlength=60), np.abs(x[:, 0])
    assert visits[distance < 0.3].mean() > 3 * visits[distance > 1.2].mean()
