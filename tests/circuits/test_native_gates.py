"""Templates in each native gate, and on all-to-all devices, against Qiskit's state vectors."""

from typing import get_args

import numpy as np
import pytest
from qiskit.circuit import ParameterExpression
from qiskit.quantum_info import Statevector

import qhw
from qhw.circuits.compiler import compile_overlap
from qhw.circuits.maps import encode
from qhw.devices.device import Device
from qhw.devices.snapshots import load_device
from qhw.spec.devices import MadeUpDevice, NativeGate
from qhw.spec.measuring import Backend
from tests.circuits.test_compiler import compiled_for, outcomes
from tests.support import textbook

GATES = get_args(NativeGate)


def assert_measures_the_overlap(spec, features, device):
    x = np.random.default_rng(features).normal(size=(2, features))
    first, second = (textbook.circuit(spec, row) for row in x)
    expected = Statevector(first.compose(second.inverse())).probabilities()
    short, whole = (compiled_for(spec, features, device, keep) for keep in (False, True))
    assert outcomes(short.template, spec, x)[0] == pytest.approx(expected[0], abs=1e-8)
    np.testing.assert_allclose(outcomes(whole.template, spec, x), expected, atol=1e-8)
    return short


@pytest.mark.parametrize("coupling", ["line", "full"])
@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize(
    "spec", [qhw.IQP(bandwidth=0.4), qhw.Heisenberg(reps=2), qhw.ZZ(entanglement="circular")], ids=lambda s: s.kind
)
def test_templates_use_only_native_gates_on_couplers(spec, gate, coupling):
    compiled = assert_measures_the_overlap(spec, 4, MadeUpDevice(qubits=6, coupling=coupling, gate=gate))
    template, region = compiled.template, compiled.regions[0]
    assert {op.name for op in template.ops} - {"rz", "sx", "x"} == {"rxx" if gate == "ms" else gate}
    assert all((region[a], region[b]) in compiled.device.live_couplers for a, b in template.pairs)
    if gate == "ms":
        angles = [item.params[0] for item in template.circuit.data if item.name == "rxx"]
        assert not any(isinstance(angle, ParameterExpression) for angle in angles)
        np.testing.assert_allclose(angles, np.pi / 2)


@pytest.mark.parametrize("gate", GATES)
def test_iqp_on_five_ions_takes_one_gate_a_term(gate):
    compiled = assert_measures_the_overlap(qhw.IQP(), 5, MadeUpDevice(qubits=5, coupling="full", gate=gate))
    assert len(compiled.template.pairs) <= 30
    assert compiled.template.depth <= (15 if gate in ("rxx", "rzz") else 17)


@pytest.mark.parametrize("spec", textbook.MAPS, ids=lambda spec: spec.kind)
def test_every_map_is_right_and_no_longer_than_on_a_line(spec):
    compiled = assert_measures_the_overlap(spec, 6, MadeUpDevice(qubits=6, coupling="full"))
    assert len(compiled.template.pairs) <= len(compiled_for(spec, 6, MadeUpDevice(qubits=6)).template.pairs)


@pytest.mark.parametrize("qubits", [1, 2, 3, 7, 9])
def test_all_to_all_networks_at_any_width(qubits):
    compiled = assert_measures_the_overlap(qhw.IQP(bandwidth=0.3), qubits, MadeUpDevice(qubits=40, coupling="full"))
    assert len(compiled.template.pairs) <= 3 * qubits * (qubits - 1) // 2 + qubits - 1


@pytest.mark.parametrize("gate", ["cz", "ms", "rxx", "rzz", "iswap"])
@pytest.mark.parametrize("seed", range(3))
def test_users_circuits_on_all_to_all_devices(seed, gate):
    rng = np.random.default_rng(seed)
    spec, x = qhw.Circuit(source=textbook.random_map(rng, 4, 3, gates=8)), rng.normal(size=(2, 3))
    first, second = (Statevector(spec.source.assign_parameters(spec.bandwidth * row)) for row in x)
    template = compiled_for(spec, 3, MadeUpDevice(qubits=4, coupling="full", gate=gate)).template
    assert outcomes(template, spec, x)[0] == pytest.approx(abs(first.inner(second)) ** 2, abs=1e-8)


@pytest.mark.parametrize(("qubits", "routed"), [(5, True), (6, False)])
def test_a_broken_pair_of_ions_is_avoided(qubits, routed):
    raw = load_device(MadeUpDevice(qubits=qubits, coupling="full", gate="ms")).model_dump()
    raw["couplers"][0]["error"] = 1.0
    device, x = Device.model_validate(raw), np.random.default_rng(0).normal(size=(2, 5))
    compiled = compile_overlap(encode(qhw.IQP(), 5), device, Backend())
    template, region = compiled.template, compiled.regions[0]
    assert all((region[a], region[b]) in device.live_couplers for a, b in template.pairs)
    assert outcomes(template, qhw.IQP(), x)[0] == pytest.approx(qhw.ideal_kernel(qhw.IQP(), x)[0, 1], abs=1e-8)
    assert len(template.pairs) <= (46 if routed else 30)
