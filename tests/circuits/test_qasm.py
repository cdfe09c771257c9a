"""Users' circuits, from QASM 3 and from Python, against Qiskit's state vectors."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit, qasm3, transpile
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.quantum_info import SparsePauliOp, random_clifford, random_statevector
from qiskit.transpiler import CouplingMap

import qhw
from tests.support import small, textbook

HEAD = 'OPENQASM 3.0;\ninclude "stdgates.inc";\n'


def from_text(text, **keys):
    Path("map.qasm").write_text(text if text.startswith("OPENQASM") else HEAD + text, encoding="utf-8")
    return qhw.Circuit(source="map.qasm", **keys)


def assert_kernel(feature_map, bound, features):
    """`bound` makes the circuit of one row."""
    x = np.random.default_rng(0).uniform(0.1, 0.9, (3, features))
    np.testing.assert_allclose(qhw.ideal_kernel(feature_map, x), textbook.kernel(map(bound, x)), atol=1e-8, rtol=0)


def assert_export_agrees(circuit):
    assert_kernel(from_text(qasm3.dumps(circuit)), circuit.assign_parameters, circuit.num_parameters)


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([2, 12]), st.booleans())
def test_any_exported_circuit_gives_qiskits_kernel(seed, qubits, features, wrapped):
    circuit = textbook.random_map(np.random.default_rng(seed), qubits, features, gates=12)
    if wrapped:  # as a gate with many arguments, and its inverse on other qubits
        outer = QuantumCircuit(qubits + 1)
        outer.append(circuit.to_gate(), range(qubits))
        outer.append(circuit.to_gate().inverse(), range(1, qubits + 1))
        circuit = outer
    assert_export_agrees(circuit)


def controlled(circuit, **options):
    outer = QuantumCircuit(circuit.num_qubits + 2)
    outer.h([0, 1])
    outer.append(circuit.to_gate().control(2, annotated=False, **options), outer.qubits)
    return outer


def functions():
    x, circuit = ParameterVector("x", 2), QuantumCircuit(1)
    names = ("sin", "cos", "tan", "arcsin", "arccos", "arctan", "exp", "log", "conjugate")
    angles = [getattr(x[0], name)() for name in names]
    for at, angle in enumerate(
        [*angles, abs(x[1] - 0.5), (x[1] - 0.5).sign(), -(x[0] ** 2), 2 ** x[1], 1 / x[0] / x[1]]
    ):
        (circuit.rx, circuit.ry)[at % 2](angle, 0)
    return circuit


LIBRARY = {
    "zz": lambda: library.zz_feature_map(11, 1, "linear"),
    "pauli": lambda: library.pauli_feature_map(3, paulis=["Y", "XZ", "ZZZ"]),
    "su2": lambda: library.efficient_su2(3, reps=1),
    "excitation": lambda: library.z_feature_map(3, 1).compose(library.excitation_preserving(3, "fsim", reps=1)),
    "two design": lambda: library.pauli_two_design(3, reps=1, seed=1),
    "qaoa": lambda: library.qaoa_ansatz(SparsePauliOp(["ZZI", "IZZ"], [1, 0.5]), reps=2),
    "qft": lambda: library.real_amplitudes(3).compose(library.QFTGate(3)).compose(library.z_feature_map(3)),
    "controlled": lambda: controlled(library.real_amplitudes(2, reps=1), ctrl_state=1),
    "laid out": lambda: transpile(
        library.zz_feature_map(3), basis_gates=["ecr", "rz", "sx"], coupling_map=CouplingMap.from_line(5)
    ),
    "functions": functions,
}


@pytest.mark.parametrize("name", LIBRARY)
def test_library_circuits_give_qiskits_kernel_through_qasm(name):
    assert_export_agrees(LIBRARY[name]())


def test_a_gates_arguments_bind_in_the_order_of_its_definition():
    def bound(x):
        circuit = QuantumCircuit(1)
        circuit.ry(x[0], 0)
        circuit.rz(2 * x[0] * x[1], 0)
        return circuit

    text = "input float x0; input float x1; gate g(t, a) q { ry(t) q; rz(2 * a * t) q; } qubit q; g(x0, x1) q;"
    assert_kernel(from_text(text), bound, 2)


def test_loops_arrays_aliases_and_modifiers():
    def bound(x):
        circuit = QuantumCircuit(3)
        circuit.h(range(3))
        for at in range(3):
            circuit.ry(x[at] / 2, at)
        circuit.append(library.RXGate(-2 * x[0]).control(2, ctrl_state=1, annotated=False), [0, 1, 2])
        circuit.cp(x[1], 0, 1)
        circuit.sx(2)
        circuit.rz(x[2] / 2, 2)
        circuit.ry(np.sqrt(x[2]), [1, 2])
        return circuit

    text = """const int n = 3; input array[float, n] x; qubit[n] q; bit[n] c; reset q; h q;
        for int i in [0:n - 1] { ry(1 / 2 * x[i]) q[i]; }
        gate shift(a) t { gphase(a); }
        ctrl @ negctrl @ inv @ pow(2) @ rx(x[0]) q[0], q[1], q[2];
        ctrl(2) @ shift(x[1]) q[0], q[1], q[2];
        pow(0.5) @ x q[-1]; pow(0.5) @ rz(x[2]) q[2];
        let tail = q[1:]; ry(sqrt(x[2])) tail; barrier q; c = measure q;"""
    assert_kernel(from_text(text), bound, 3)


def chain(angles):
    circuit = QuantumCircuit(1)
    for at, angle in enumerate(angles):
        (circuit.rx, circuit.ry)[at % 2](angle, 0)
    return circuit


def test_features_bind_by_number_and_by_declaration():
    numbered = chain([Parameter(f"x{at}") for at in range(11)])
    assert_kernel(numbered, chain, 11)
    assert_kernel(from_text(qasm3.dumps(numbered)), chain, 11)
    text = "input float width; input float age; qubit q; rx(width) q; ry(age) q;"
    assert_kernel(from_text(text), chain, 2)
    assert_kernel(from_text(text, order=["age", "width"]), lambda x: chain(x[::-1]), 2)
    with pytest.raises(qhw.InputError, match="leaves out"):
        assert_kernel(from_text(text, order=["age"]), chain, 2)


@pytest.mark.parametrize("through_qasm", [False, True])
def test_weights_bind_in_the_order_of_trainable(through_qasm):
    def build(x, weights):
        return chain([angle for weight in weights for angle in (weight, x)])

    names, weights = [f"w{at}" for at in (3, 10, 2, 0)], [0.3, 1.1, 1.9, 0.6]
    circuit, keys = build(Parameter("x"), map(Parameter, names)), {"trainable": names, "weights": weights}
    feature_map = from_text(qasm3.dumps(circuit), **keys) if through_qasm else qhw.Circuit(source=circuit, **keys)
    assert_kernel(feature_map, lambda x: build(x[0], weights), 1)


def test_a_run_folder_keeps_the_order():
    feature_map = from_text("input float b; input float a; qubit q; rx(b) q; ry(a) q;")
    first = qhw.run(small("exact", data={"features": 2}, feature_map=feature_map), "run").kernels
    Path("map.qasm").unlink()
    for again in (qhw.analyze("run"), qhw.run("run/spec.yaml", "again")):
        np.testing.assert_allclose(again.kernels["final_train"], textbook.kernel(map(chain, first["x_train"])))


def test_pure_states_from_fresh_qubits():
    x, start = ParameterVector("x", 3), random_statevector(8, seed=1)
    given_as, plain = QuantumCircuit(3, 1), QuantumCircuit(3)
    given_as.reset(0)
    given_as.initialize(start)
    plain.prepare_state(start)
    for circuit in (given_as, plain):
        circuit.append(random_clifford(3, seed=2), range(3))
        circuit.append(library.RYGate(x[0]).control(2, annotated=True), [2, 0, 1])
        circuit.append(library.PermutationGate([1, 2, 0]), range(3))
    with given_as.for_loop(range(1, 3)) as count:
        given_as.rx(count * x[1], 0)
    given_as.measure(0, 0)
    with given_as.box():
        given_as.ry(x[2], 1)
    plain.rx(3 * x[1], 0)
    plain.ry(x[2], 1)
    assert_kernel(given_as, plain.assign_parameters, 3)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("rx(y) q;", r"map\.qasm:4: 'y' is not declared"),
        ("rx(x ^ 2) q;", r"map\.qasm:4.*\*\*"),
        ("hh q;", "Did you mean 'h'"),
        ("rx(x, x) q;", "takes 1 angle"),
        ("rx(x) q[5];", r"map\.qasm:4.*out of range"),
        ("rx(1 / 0) q;", "division by zero"),
        ("rx(x) q; measure q; h q;", "'measure'"),
        ("rx(x) q; reset q;", "'reset'"),
        ("bit c; if (c) x q;", "BranchingStatement"),
        ("gate g a { g a; } g q;", "limits"),
        ("for int i in [0:1000000000] { }", "limits"),
        ("pow(1000000000) @ h q;", "limits"),
        ("qubit[1000000000] r;", "limit"),
    ],
)
def test_what_is_no_feature_map_is_refused_with_its_line(body, expected):
    with pytest.raises(qhw.InputError, match=expected):
        qhw.ideal_kernel(from_text(f"input float x; qubit[2] q;\n{body}"), [[0.1]])
