"""What the model adds to a calibration: the field profile, decoupling, twirling's barriers and a short delay."""

import numpy as np
import pytest
from qiskit.circuit.library import XGate
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDynamicalDecoupling
from qiskit_ibm_runtime.fake_provider import FakeFez

import qhw
from qhw.circuits.compiler import compile_overlap
from qhw.circuits.maps import encode
from qhw.circuits.schedule import schedule
from qhw.devices.snapshots import load_device, made_up
from qhw.simulation.model import NoisyModel
from qhw.spec.devices import MadeUpDevice
from qhw.spec.measuring import Backend
from tests.support import normal, off_diagonal, outside_data


def exact(spec, **keys):
    return qhw.run({**spec, "shots": "exact"}, overrides={f"backend.{key}": value for key, value in keys.items()})


def test_twirling_helps_under_the_field_profile_only():
    spec = normal(16, 4, 0.3, backend={"device": "fez", "pack": 1})
    errors = {
        (profile, twirling): exact(spec, twirling=twirling, noise={"profile": profile}).results["kernels"]["final"][
            "rmse"
        ]
        for profile in ("calibration", "field")
        for twirling in (True, False)
    }
    assert errors["field", False] > 3 * max(errors["field", True], errors["calibration", False])
    assert errors["calibration", False] < 0.01


@pytest.mark.parametrize(("way", "measured"), [("twirled", 0.012), ("plain", 0.033)])
def test_the_field_profile_has_the_loss_that_was_measured_on_fez(way, measured):
    from benchmarks.field import fez_figures

    folder = outside_data("fez-zz4").parent
    assert fez_figures(folder, way)[0] == pytest.approx(measured, rel=0.07)
    assert 1 / 1.5 < fez_figures(folder, way, "field")[0] / measured < 1.5


def test_decoupling_has_the_pulses_of_qiskits_pass():
    device, target = load_device("fez"), FakeFez().target
    compiled = compile_overlap(encode(qhw.IQP(), 4), device, Backend(kind="aer", pack=1, twirling=False))
    region, circuit = compiled.regions[0], compiled.template.physical(compiled.regions[0], device)
    passes = [
        ALAPScheduleAnalysis(target=target),
        PadDynamicalDecoupling(target=target, dd_sequence=[XGate(), XGate()]),
    ]
    padded = PassManager(passes).run(circuit)
    ours = sum(slot.op.name == "x" for slot in schedule(compiled.template, region, device, decoupled=True).slots)
    assert ours == pytest.approx(padded.count_ops()["x"], rel=0.15) and ours > 20


def test_decoupling_costs_its_pulses_and_refocuses_crosstalk():
    spec = normal(6, 4, 0.3, backend={"device": {"qubits": 4}, "twirling": False})

    def survival(zz_khz, decoupling):
        return exact(spec, noise={"zz_khz": zz_khz}, decoupling=decoupling).kernels["raw_train"].diagonal().mean()

    assert survival(0, True) < survival(0, False) - 0.003 and survival(0, "auto") == survival(0, False)
    assert survival(150, True) > survival(150, False)


def line_with_slow_coupler(qubits, slow):
    device = made_up(MadeUpDevice(qubits=qubits))
    return device.replace(
        couplers=[c.model_copy(update={"gate_ns": 400.0}) if c.qubits == slow else c for c in device.couplers]
    )


def test_twirled_copies_wait_for_the_slowest_coupler():
    backend, encoding = Backend(kind="aer", pack=2), encode(qhw.IQP(), 2)
    compiled = compile_overlap(encoding, line_with_slow_coupler(5, [3, 4]), backend)
    fast = [set(region) for region in compiled.regions].index({0, 1})
    together, alone = (NoisyModel(one, backend, 0) for one in (compiled, compiled.only([fast])))
    waiting = together.circuit(fast, True).losses["idling"] - alone.circuit(0, True).losses["idling"]
    layers, rate = compiled.template.depth, 1 / (4 * 200e3) + 1 / (2 * 150e3)
    assert waiting == pytest.approx(2 * layers * (400 - 68) * rate, rel=0.01)


def test_the_layout_avoids_a_slow_coupler():
    compiled = compile_overlap(encode(qhw.IQP(), 3), line_with_slow_coupler(5, [0, 1]), Backend(kind="aer", pack=1))
    assert 0 not in compiled.regions[0]


def test_a_short_delay_adds_the_assumed_preparation_error():
    device = {"qubits": 2, "one_qubit_error": 0, "two_qubit_error": 0, "one_qubit_ns": 0, "two_qubit_ns": 0}
    spec = normal(4, 2, 0.3, backend={"device": {**device, "readout_error": 0.1}, "twirling": False})
    own, short = (exact(spec, rep_delay_us=delay) for delay in (None, 50))
    wrong = 0.05 * (np.exp(-50 / 200) - np.exp(-250 / 200))
    assert own.kernels["raw_train"][0, 0] == pytest.approx(0.81, abs=1e-5)
    assert short.kernels["raw_train"][0, 0] == pytest.approx((0.9 - 0.8 * wrong) ** 2, abs=2e-3)
    assert "assumption" in str(short.results["warnings"]) and not own.results["warnings"]
    assert np.abs(off_diagonal(short.kernels["final_train"] - short.kernels["ideal_train"])).max() < 0.03
