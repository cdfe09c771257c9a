"""Feature maps that would expand past the limits are rejected before the expansion."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, library
from qiskit.quantum_info import SparsePauliOp
from qiskit.synthesis import SuzukiTrotter

import qhw
from qhw.circuits import maps
from qhw.circuits.binding import read_circuit, to_qpy
from qhw.circuits.gates import ZRotation
from qhw.circuits.limits import GATES, Limit, LimitError
from qhw.spec.maps import FeatureMap

HEADER = "OPENQASM 3.0;\ninput float x; qubit[2] q; ry(x) q;\n"
LAYERED_MAP_TYPES = [map_type for map_type in FeatureMap.__args__ if "reps" in map_type.model_fields]


def read_qasm_body(body):
    Path("map.qasm").write_text(HEADER + body)
    return read_circuit("map.qasm")[0]


def repeat_statement(template, count=40):
    """Return `template` for each index from 1 to `count`, with `{1}` as the index and `{0}` as the previous one."""
    return "".join(template.format(index - 1, index) for index in range(1, count + 1))


def format_operands(template, count):
    return ", ".join(template.format(index) for index in range(count))


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [("h q[0];" * GATES.maximum, "200,004 gates"), ("rz(" + "x + " * 30_000 + "x) q[0];", "in one expression")],
    ids=["statements", "expression"],
)
def test_read_circuit_rejects_large_qasm_before_parsing(body, expected_message):
    with patch("openqasm3.parse", side_effect=SystemExit), pytest.raises(LimitError, match=expected_message):
        read_qasm_body(body)


def test_read_circuit_ignores_semicolons_in_comments():
    semicolons = ";" * GATES.maximum
    assert len(read_qasm_body(f"// {semicolons}\n/* {semicolons}\n*/ h q[0];")) == 3


EXPANDING_QASM = {
    "aliases": ("let a0 = q;" + repeat_statement("let a{1} = a{0} ++ a{0};"), "in one expression"),
    "register sums": ("let a0 = q;" + repeat_statement("let a{1} = a{0} + a{0};"), "in one expression"),
    "variables": ("float a0 = x;" + repeat_statement("float a{1} = sin(a{0}) * cos(a{0});"), "in one expression"),
    "arrays": ("float a0 = 1;" + repeat_statement("array[float, 2] a{1} = {{a{0}, a{0}}};"), "in one expression"),
    "gate arguments": (
        "gate g0(t) a { rz(t) a; }" + repeat_statement("gate g{1}(t) a {{ g{0}(sin(t) * cos(t)) a; }}") + "g40(x) q;",
        "in one expression",
    ),
    "definitions": (
        "gate g0 a { h a; }" + repeat_statement("gate g{1} a {{ g{0} a; g{0} a; }}") + "g40 q;",
        "statements and loop iterations",
    ),
    "loop": ("for int i in [0:300000] { h q[0]; }", "statements and loop iterations"),
    "huge loop": ("for int i in [0:1e30] { }", "statements and loop iterations"),
    "resets": ("qubit[9000] r; for int i in [0:1000] { reset r; }", "gates"),
    "integer powers": ("pow(1000) @ pow(1000) @ h q[0];", "gates"),
    "controls": (f"qubit[501] r; ctrl(500) @ x {format_operands('r[{}]', 501)};", "gates"),
    "fractional power": (
        f"qubit[15] r; gate g {format_operands('a{}', 15)} {{ h a0; h a1; }} "
        f"pow(0.5) @ g {format_operands('r[{}]', 15)};",
        "integer power",
    ),
}


@pytest.mark.parametrize("name", EXPANDING_QASM)
def test_read_circuit_rejects_expanding_qasm_with_its_line(name):
    body, expected_message = EXPANDING_QASM[name]
    with pytest.raises(LimitError, match=rf"map\.qasm:3: .*{expected_message}"):
        read_qasm_body(body)


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [("1000000000", "only 1 qubit operand"), ("-1", "at least 1 control"), ("1.5", "whole number")],
)
def test_read_circuit_rejects_invalid_control_count(argument, expected_message):
    with pytest.raises(qhw.InputError, match=expected_message):
        read_qasm_body(f"ctrl({argument}) @ gphase(0.1) q[0];")


def make_circuit(operation):
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits, copy=False)
    circuit.ry(Parameter("x"), 0)
    return circuit


def make_doubling_gate(level_count):
    gate = library.HGate()
    for level in range(level_count):
        definition = QuantumCircuit(1)
        for _ in range(2):
            definition.append(gate, [0], copy=False)
        gate = Gate(f"level{level}", 1, [])
        gate.definition = definition
    return gate


def make_nested_loops():
    circuit = QuantumCircuit(1)
    with circuit.for_loop(range(1000)), circuit.for_loop(range(1000)):
        circuit.ry(Parameter("x"), 0)
    return circuit


EXPANDING_CIRCUITS = {
    "definitions": lambda: make_circuit(make_doubling_gate(40)),
    "loops": make_nested_loops,
    "integer power": lambda: make_circuit(library.HGate().power(10**9, annotated=True)),
    "fractional power": lambda: make_circuit(library.QFTGate(15).power(0.5, annotated=True)),
    "controls": lambda: make_circuit(library.MCPhaseGate(0.1, 900)),
    "fourier transform": lambda: make_circuit(library.QFTGate(900)),
    "matrix": lambda: make_circuit(library.UnitaryGate(np.eye(2**9), check_input=False)),
    "trotter steps": lambda: make_circuit(
        library.PauliEvolutionGate(SparsePauliOp(["XX", "ZI"]), synthesis=SuzukiTrotter(reps=10**8))
    ),
}


@pytest.mark.parametrize("name", EXPANDING_CIRCUITS)
def test_read_circuit_rejects_expanding_python_circuit(name):
    with pytest.raises(LimitError, match="gates"):
        read_circuit(EXPANDING_CIRCUITS[name]())


def test_read_circuit_rejects_expanding_qpy_with_its_path():
    Path("map.qpy").write_bytes(to_qpy(make_nested_loops()))
    with pytest.raises(LimitError, match=r"map\.qpy: .*1,000,000 gates"):
        read_circuit("map.qpy")


@pytest.mark.parametrize("map_type", LAYERED_MAP_TYPES)
def test_encode_rejects_builtin_map_before_building_its_gates(map_type):
    feature_map = map_type(reps=3)
    rotation_count = sum(isinstance(gate, ZRotation) for gate in maps._BUILDERS[feature_map.kind](feature_map, 6).gates)
    with (
        patch.object(maps, "GATES", Limit(rotation_count - 1, "gates", "")),
        patch.object(maps, "Encoding", side_effect=AssertionError),
        patch.object(maps, "_from_circuit", side_effect=AssertionError),
        pytest.raises(LimitError, match=r"feature_map\.reps"),
    ):
        maps._BUILDERS[feature_map.kind](feature_map, 6)


@pytest.mark.parametrize("paulis", [["Z", "ZZ"], ["Y", "XZ", "ZIX"]])
def test_count_pauli_gates_matches_qiskit_for_full_entanglement(paulis):
    expected_count = library.pauli_feature_map(5, reps=3, paulis=paulis).size()
    assert maps._count_pauli_gates(qhw.Pauli(reps=3), paulis, 5) == expected_count
