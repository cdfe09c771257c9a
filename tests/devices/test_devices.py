"""Made-up devices and calibration files that are not IBM's, from the keys to a finished run."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from qiskit.quantum_info import average_gate_fidelity
from qiskit_aer.noise import thermal_relaxation_error

import qhw
from qhw.devices.snapshots import load_device, read_calibration, write_calibration
from qhw.spec.devices import MadeUpDevice, NativeGate
from tests.circuits.test_compiler import compiled_for

IONS = {
    "qubits": 5,
    "coupling": "full",
    "t1_us": None,
    "t2_us": 1e6,
    "one_qubit_ns": 1e4,
    "two_qubit_ns": 2e5,
    "readout_ns": 3e5,
    "reset_ns": 5e4,
    "rep_delay_us": 2000,
}


def test_load_device_rejects_full_coupling_above_pair_limit():
    with pytest.raises(qhw.InputError, match=r"499,500 coupled pairs.*at most 316"):
        load_device(MadeUpDevice(qubits=1000, coupling="full"))


def spec_for(gate, **more):
    return {
        "data": {"source": "wine", "train": 10, "test": 4, "features": 3},
        "feature_map": {"kind": "iqp", "bandwidth": 0.3},
        "backend": {"kind": "aer", "device": {**IONS, "gate": gate}},
        **more,
    }


def test_the_defaults_describe_the_device_of_stored_runs():
    qubit = (
        '{"t1_us":200.0,"t2_us":150.0,"error":0.0003,"gate_ns":32.0,"read_1_given_0":0.01,"read_0_given_1":0.01,'
        '"readout_ns":2000.0,"reset_ns":2000.0}'
    )
    assert load_device(MadeUpDevice(qubits=2)).model_dump_json() == (
        f'{{"format":1,"name":"line-2","date":"","gate":"cz","rep_delay_us":250.0,"qubits":[{qubit},{qubit}],'
        '"couplers":[{"qubits":[0,1],"error":0.003,"gate_ns":68.0}]}'
    )


def test_in_a_file_infinite_is_no_relaxation_and_null_is_a_dead_qubit():
    path, device = Path("ions.json"), load_device(MadeUpDevice(**IONS, gate="ms"))
    write_calibration(path, device)
    assert read_calibration(path).key == device.key and len(device.neighbours) == 5
    assert device.qubits[0].lifetimes_ns == (np.inf, 1e9)
    path.write_text(path.read_text().replace('"infinite"', "null", 1))
    assert list(read_calibration(path).neighbours) == [1, 2, 3, 4]
    path.write_text(path.read_text().replace('"infinite"', '"never"', 1))
    with pytest.raises(qhw.InputError, match=r"(?s)t1_us.*infinite"):
        read_calibration(path)


def test_the_relaxation_limit_is_aers():
    device, decay = load_device(MadeUpDevice(qubits=2)), thermal_relaxation_error(200e3, 150e3, 9000)
    for qubits, error in (([0], decay), ([0, 1], decay.tensor(decay))):
        expected = 1 - average_gate_fidelity(error.to_quantumchannel())
        assert device.relaxation_error(qubits, 9000) == pytest.approx(expected)


def test_an_error_below_the_relaxation_limit_is_noted(cli):
    device = load_device(MadeUpDevice(qubits=3, gate="rzz", two_qubit_ns=1000))
    (note,) = device.notes([0, 1])
    assert "rzz" in note and "0.003 is stated" in note and f"{device.relaxation_error([0, 1], 1000):.3g}" in note
    write_calibration(Path("slow.json"), device)
    status, out, _ = cli("calibrations", "show", "slow.json")
    assert status == 0 and note in out


def test_sound_devices_get_no_note(cli):
    ideal = MadeUpDevice(qubits=3, t1_us=None, t2_us=None, one_qubit_error=0, two_qubit_error=0)
    for spec in (MadeUpDevice(qubits=3), MadeUpDevice(**IONS), ideal):
        write_calibration(Path("sound.json"), load_device(spec))
        status, out, _ = cli("calibrations", "show", "sound.json")
        assert status == 0 and "sx error" in out and "relaxation" not in out
    for name in ("fez", "kingston"):
        compiled = compiled_for(qhw.IQP(), 4, name)
        assert compiled.device.notes() and not compiled.device.notes(compiled.regions[0])


@pytest.mark.parametrize("gate", get_args(NativeGate))
def test_plan_run_and_analyze(gate, cli):
    Path("ions.yaml").write_text(json.dumps(spec_for(gate)))
    assert cli("plan", "ions.yaml")[0] == 0
    result = qhw.run("ions.yaml", out="run")
    errors = {stage: kernel["rmse"] for stage, kernel in result.results["kernels"].items() if "rmse" in kernel}
    assert errors["final"] < min(0.015, errors["raw"])
    assert load_device("run/calibration.json").key == load_device(MadeUpDevice(**IONS, gate=gate)).key
    assert cli("analyze", "run")[0] == 0
    np.testing.assert_array_equal(qhw.load("run").kernels["final_train"], result.kernels["final_train"])


@pytest.mark.parametrize("kernel", [{"kind": "projected"}, {"circuit": "swap"}, {"circuit": "bell"}], ids=str)
@pytest.mark.parametrize("gate", ["cz", "rxx", "ms", "rzz", "iswap"])
def test_other_ways_to_measure(gate, kernel):
    spec = spec_for(gate, kernel=kernel, shots="exact")
    spec["backend"]["device"]["qubits"] = 7
    assert qhw.run(spec).results["kernels"]["final"]["rmse"] < 0.03


def test_times_set_the_cost():
    def seconds(**keys):
        spec = spec_for("rxx")
        spec["backend"]["device"].update(keys)
        cost = qhw.plan(spec).cost
        return cost["qpu_seconds"] / cost["shots"]

    assert seconds(rep_delay_us=3000) - seconds() == pytest.approx(1e-3, rel=0.1)
    assert seconds(readout_ns=8e5, reset_ns=5.5e5) - seconds() == pytest.approx(1e-3, rel=0.1)
