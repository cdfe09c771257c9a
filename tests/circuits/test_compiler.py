import io
import itertools
from functools import cache

import numpy as np
import pytest
from qiskit import qpy, transpile
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector
from qiskit_ibm_runtime import fake_provider

import qhw
from qhw.circuits.binding import to_qpy
from qhw.circuits.compiler import compile_overlap
from qhw.circuits.maps import encode
from qhw.devices.snapshots import bundled, load_device
from qhw.spec.devices import MadeUpDevice
from qhw.spec.measuring import Backend
from tests.support import textbook
from tests.support.textbook import bandwidth_of


@cache
def fake(name):
    return getattr(fake_provider, f"Fake{name.title()}")()


def compiled_for(spec, features, device="fez", keep=False, **backend):
    return compile_overlap(encode(spec, features), load_device(device), Backend(**{"pack": 1, **backend}), keep)


def outcomes(template, spec, x):
    angles = encode(spec, x.shape[1]).angles(x, bandwidth_of(spec))
    sent = qpy.load(io.BytesIO(to_qpy(template.circuit)))[0]
    bound = sent.assign_parameters(template.parameter_values(*angles)).remove_final_measurements(inplace=False)
    return Statevector(bound).probabilities(template.measured)


def level_3_gates(spec, features):
    first, second = (textbook.circuit(spec, ParameterVector(name, features)) for name in "xy")
    plain = first.compose(second.inverse()).measure_all(inplace=False)
    return min(
        transpile(plain, fake("fez"), optimization_level=3, seed_transpiler=s).count_ops().get("cz", 0)
        for s in range(3)
    )


@pytest.mark.parametrize("spec", textbook.MAPS, ids=lambda spec: spec.kind)
def test_templates_measure_the_kernel_with_no_more_gates_than_level_3(spec):
    x = np.random.default_rng(0).normal(size=(2, 6))
    first, second = (textbook.circuit(spec, row) for row in x)
    expected = Statevector(first.compose(second.inverse())).probabilities()
    short, whole = (compiled_for(spec, 6, keep=keep).template for keep in (False, True))
    assert outcomes(short, spec, x)[0] == pytest.approx(expected[0], abs=1e-9)
    np.testing.assert_allclose(outcomes(whole, spec, x), expected, atol=1e-9)
    assert len(short.pairs) <= level_3_gates(spec, 6)


@pytest.mark.parametrize("qubits", [1, 2, 3, 5, 8])
def test_parity_networks_at_any_width(qubits):
    spec, x = qhw.IQP(bandwidth=0.5), np.random.default_rng(qubits).normal(size=(2, qubits))
    template = compiled_for(spec, qubits).template
    assert outcomes(template, spec, x)[0] == pytest.approx(qhw.ideal_kernel(spec, x)[0, 1], abs=1e-9)
    assert qubits < 5 or 2.5 * len(template.pairs) <= level_3_gates(spec, qubits)


@pytest.mark.parametrize("seed", range(6))
def test_users_circuits_compile(seed):
    rng = np.random.default_rng(seed)
    spec, x = qhw.Circuit(source=textbook.random_map(rng, 4, 3, gates=8)), rng.normal(size=(2, 3))
    template = compiled_for(spec, 3, "sherbrooke").template
    assert outcomes(template, spec, x)[0] == pytest.approx(qhw.ideal_kernel(spec, x)[0, 1], abs=1e-8)


@pytest.mark.parametrize("name", ["fez", "marrakesh", "sherbrooke"])
def test_copies_are_native_alive_and_apart(name):
    compiled, target = compiled_for(qhw.IQP(), 4, name, pack="auto"), fake(name).target
    assert len(compiled.regions) >= 12
    for region in compiled.regions:
        circuit = compiled.template.physical(region, compiled.device)
        for item in circuit.data:
            qubits = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
            assert target.instruction_supported(item.name, qubits) and (target[item.name][qubits].error or 0) < 0.25
    distance = target.build_coupling_map().distance
    assert (
        min(distance(a, b) for one, two in itertools.combinations(compiled.regions, 2) for a in one for b in two) >= 2
    )


def test_the_planted_good_qubits_are_found():
    device = load_device(MadeUpDevice(qubits=30, coupling="heavy_hex", two_qubit_error=0.02))
    couplers = [
        c.model_copy(update={"error": 0.001}) if set(c.qubits) <= {6, 7, 17, 27} else c for c in device.couplers
    ]
    device = type(device)(**{**device.model_dump(), "couplers": couplers})
    assert set(compile_overlap(encode(qhw.IQP(), 4), device, Backend(pack=1)).regions[0]) == {6, 7, 17, 27}


def test_a_given_layout_is_kept():
    assert compiled_for(qhw.IQP(), 4, "kingston", layout=[83, 82, 81, 80], pack="auto").regions == [(83, 82, 81, 80)]
    star = compiled_for(qhw.IQP(), 4, "kingston", layout=[2, 3, 4, 16])
    assert set(star.regions[0]) == {2, 3, 4, 16}


@pytest.mark.parametrize(
    ("device", "backend", "expected"),
    [
        ("kyoto", {}, "working couplers join only 1"),
        ("fez", {"layout": [0, 1, 50, 51]}, "join only 2"),
        ("fez", {"layout": [0, 1, 2, 500]}, "does not exist"),
        ("fez", {"pack": 60}, "holds only"),
    ],
)
def test_impossible_placements(device, backend, expected):
    with pytest.raises(qhw.InputError, match=expected):
        compiled_for(qhw.IQP(), 4, device, **backend)


def test_every_bundled_snapshot_loads():
    devices = [load_device(name) for name in bundled()]
    assert len(devices) > 50 and {device.gate for device in devices} == {"cz", "ecr", "cx"}
    assert load_device("miami").rep_delay_us == 4000
