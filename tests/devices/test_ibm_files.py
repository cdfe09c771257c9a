"""IBM's own calibration files as `backend.device`, against the snapshot that they were made from."""

import json
from pathlib import Path

import pytest
from qiskit_ibm_runtime.fake_provider import FakeFez

import qhw
from qhw.devices.snapshots import load_device
from tests.support import small

TABLE = """\
"Qubit","T1 (us)","T2 (us)","Readout assignment error","Prob meas0 prep1","Prob meas1 prep0","Readout length (ns)",\
"Single-qubit gate length (ns)","√x (sx) error","CZ error","Gate length (ns)","RZZ error","Operational"
"0","200.5","120","0.015","0.02","0.01","2000","32","0.0003","1:0.003","1:68","1:0.5","Yes"
"1","210","130","0.017","0.022","0.012","2000","32","0.0002","2:0.004;0:0.003","0:68;2:84","","Yes"
"2","220","140","0.019","0.024","0.014","2000","32","0.0003","1:0.004","3:68;1:84","","Yes"
"3","","","","","","2000","32","","","2:68;4:68","","Yes"
"4","220","140","0.019","0.024","0.014","2000","32","0.0003","","3:68","","No"
"""


def device_of(text, name="ibm_fez_calibrations_2026-09-03T10_00_00Z.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return load_device(name)


def test_the_calibration_table_gives_its_figures_and_its_dead_parts():
    device = device_of(TABLE)
    assert (device.name, device.date, device.gate, device.rep_delay_range_us) == (
        "ibm_fez",
        "2026-09-03",
        "cz",
        [20, 2000],
    )
    assert [qubit.alive for qubit in device.qubits] == [True, True, True, False, False]
    first = device.qubits[0]
    assert (first.t1_us, first.read_1_given_0, first.read_0_given_1, first.gate_ns) == (200.5, 0.01, 0.02, 32)
    assert {pair: (c.error, c.gate_ns) for pair, c in device.live_couplers.items() if pair[0] < pair[1]} == {
        (0, 1): (0.003, 68),
        (1, 2): (0.004, 84),
    }


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace('","', '";"').replace(".", ","),
        lambda text: text.replace('"2000"', '"2,000"'),
        lambda text: "Calibration of Friday\n\n" + text.upper().replace('"\n', '"\n\n'),
        lambda text: "\n".join([text.splitlines()[0], *reversed(text.splitlines()[1:])]).replace("(us)", "(µs)"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_device(resave):
    assert device_of(resave(TABLE)) == device_of(TABLE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"200.5"', '"long"', r"line 2, column 'T1 \(us\)': 'long'"),
        ('"1:0.003"', '"1:3"', "probability"),
        ('\n"2",', '\n"7",', "found qubit 3 for qubit 2"),
        ('"1:68"', '"9:68"', r"\(0, 9\) is no pair"),
        ('"T2 (us)"', '"Other"', "not IBM's calibration table"),
    ],
)
def test_a_wrong_table_is_refused_with_the_place(old, new, message):
    with pytest.raises(qhw.InputError, match=message):
        device_of(TABLE.replace(old, new))


def test_saved_properties_are_the_snapshot():
    properties = FakeFez().properties().to_dict()
    assert device_of(json.dumps(properties, default=str), "fez.json") == load_device("fez")
    assert qhw.run(small(backend={"device": "fez.json"})).results["device"]["name"] == "ibm_fez"
    with pytest.raises(qhw.InputError, match="not the whole properties"):
        device_of(json.dumps({**properties, "qubits": [[{}]]}, default=str), "cut.json")
