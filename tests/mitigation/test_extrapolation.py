"""Folded circuits, and the errors that include bias."""

import numpy as np
import pytest
from qiskit.quantum_info import Operator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error

import qhw
from qhw.circuits.compiler import compile_overlap
from qhw.circuits.maps import encode
from qhw.devices.snapshots import made_up
from qhw.spec.devices import MadeUpDevice
from qhw.spec.measuring import Backend
from tests.support import normal, off_diagonal, small

NOISY = {"noise": {"gates": 2}, "pack": 4}


def rmse(result, stage="rescaled"):
    return result.results["kernels"][stage]["rmse"]


@pytest.mark.parametrize("gate", ["cz", "cx", "ecr", "rxx", "ms", "rzz", "iswap"])
def test_a_folded_template_is_the_same_unitary_with_three_times_the_gates(gate):
    device = made_up(MadeUpDevice(qubits=3, gate=gate))
    template = compile_overlap(encode(qhw.IQP(), 3), device, Backend(kind="aer")).template
    values = np.random.default_rng(0).normal(size=template.circuit.num_parameters)
    plain, folded = (
        Operator(one.circuit.remove_final_measurements(inplace=False).assign_parameters(values))
        for one in (template, template.folded)
    )
    assert plain.equiv(folded) and len(template.folded.pairs) == 3 * len(template.pairs)


@pytest.mark.parametrize("kernel", ["fidelity", "projected"])
@pytest.mark.parametrize("feature_map", [{"kind": "iqp", "bandwidth": 0.4}, {"kind": "heisenberg", "bandwidth": 0.2}])
def test_folds_remove_most_of_the_bias(feature_map, kernel):
    spec = normal(20, 4, 0, feature_map=feature_map, kernel={"kind": kernel}, backend=NOISY, shots="exact")
    folded = rmse(result := qhw.run(spec, "run"))
    plain = qhw.analyze("run", overrides={"mitigation.extrapolate": False})
    assert folded < rmse(plain) / 4 and result.results["mitigation"]["extrapolation"]["noise_factor"] == pytest.approx(
        3, abs=0.3
    )
    assert plain.results["errors"]["total"] == pytest.approx(1.2 * rmse(plain), rel=0.45)


def test_a_share_of_the_pairs_already_gives_the_smooth_part():
    spec = normal(30, 4, 0.4, backend=NOISY)
    none, some, whole = (qhw.run({**spec, "shots": {"exact": True, "folded": share}}) for share in (0, 0.3, 1))
    assert (
        rmse(whole) < rmse(some) < 0.6 * rmse(none)
        and some.results["cost"]["circuits"] < 0.75 * whole.results["cost"]["circuits"]
    )


def test_auto_folds_only_where_that_pays():
    spec = normal(40, 5, 0.4)
    assert qhw.plan({**spec, "shots": {"qpu_seconds": 8}}).forecast["folded_shots"] is None
    auto, never = (qhw.run({**spec, "shots": {"qpu_seconds": 1000, "folded": share}}) for share in ("auto", 0))
    assert rmse(auto, "final") < 0.7 * rmse(never, "final") and 990 < auto.results["cost"]["qpu_seconds"] <= 1000
    assert not any((np.load(job)["kind"] == 2).any() for job in auto.path.glob("counts/*"))  # no anchors
    for result in (auto, never):
        arrays = result.kernels
        misses = np.abs(off_diagonal(arrays["rescaled_train"] - arrays["ideal_train"]))
        assert 0.9 < np.mean(misses < 1.96 * off_diagonal(arrays["error_train"])) < 0.995
    assert np.mean(misses < 1.96 * off_diagonal(arrays["stderr_train"])) < 0.7  # shot noise alone would not do


def test_a_raised_budget_adds_the_folds_and_a_prediction_has_them_too():
    spec = small(data={"train": 20, "features": 4}, backend=NOISY, feature_map={"kind": "iqp", "bandwidth": 0.5})
    assert "extrapolation" not in qhw.run(spec, "run", overrides={"shots": 200}).results["mitigation"]
    raised = qhw.run(spec, "run", overrides={"shots": 200_000})
    assert (
        raised.results["mitigation"]["extrapolation"]
        and 200_000 <= raised.results["forecast"]["shots_per_entry"] < 201_000
    )
    qhw.predict("run", [[5.0, 3.4, 1.5, 0.2]])
    assert list(raised.path.glob("predictions/*/rounds/*-folded.npz"))


def test_the_bias_follows_the_loss_that_was_measured_not_the_forecast():
    """The plan for a Qiskit backend knows nothing of Aer's noise, but the run's own survival shows it."""
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(amplitude_damping_error(0.02).tensor(amplitude_damping_error(0.02)), "cz")
    backend = {
        "kind": "qiskit",
        "device": AerSimulator(noise_model=noise, basis_gates=["cz", "rz", "sx", "x"]),
        "pack": 1,
        "twirling": False,  # the few twirls that are drawn would hide the bias in their scatter
    }
    spec = {**normal(7, 3, 0.6), "backend": backend}
    plain, folded = (qhw.run({**spec, "shots": {"per_entry": 200_000, "folded": share}}) for share in (0, 0.4))
    assert rmse(folded) < 0.7 * rmse(plain) and folded.results["mitigation"]["extrapolation"]["noise_factor"] > 2.5
    assert 0.5 < folded.results["errors"]["total"] / rmse(folded) < 2.5
    twirled = qhw.run(spec, overrides={"backend.twirling": True, "shots": 2000}).results["errors"]
    assert np.sqrt(twirled["total"] ** 2 - twirled["sampling"] ** 2) > 0.002


def test_folds_reach_ibm_whole_and_twirled(service):
    spec = small("ibm", data={"train": 4, "test": 0, "features": 2}, backend={"device": "small"}, task={"kind": "none"})
    result = qhw.run({**spec, "shots": {"per_entry": 400, "folded": 0.5}}, yes=True)
    plain, folded = (job.program.items[0].circuit.count_ops()["cz"] for job in service.jobs.values())
    assert folded == 3 * plain and result.results["mitigation"]["extrapolation"]


def test_entries_that_were_estimated_have_an_error_too():
    arrays = qhw.run(normal(60, 4, 0.4, shots={"per_entry": 4000, "landmarks": 20})).kernels
    filled = np.isnan(arrays["stderr_train"])
    misses = (arrays["rescaled_train"] - arrays["ideal_train"])[filled]
    assert 0.6 < np.linalg.norm(arrays["error_train"][filled]) / np.linalg.norm(misses) < 2
