from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit, qasm3, qpy, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import pauli_feature_map, zz_feature_map
from qiskit.quantum_info import random_unitary
from qiskit.transpiler import CouplingMap

import qhw
from qhw.analysis import geometric_difference
from tests.support import textbook


def rows(count, features, seed=0):
    return np.random.default_rng(seed).normal(size=(count, features))


@pytest.mark.parametrize("features", [4, 6, 10])
@pytest.mark.parametrize("spec", textbook.MAPS, ids=lambda spec: spec.kind)
def test_maps_agree_with_qiskit(spec, features):
    x = rows(4, features)
    expected = textbook.kernel(textbook.circuit(spec, row) for row in x)
    np.testing.assert_allclose(qhw.ideal_kernel(spec, x), expected, atol=1e-10, rtol=0)
    np.testing.assert_allclose(qhw.ideal_kernel(spec, x[:1], x), expected[:1], atol=1e-10, rtol=0)


def test_the_pinned_values_of_slattery_et_al():
    x = textbook.slattery_data(10, 500, 8)
    quantum = qhw.ideal_kernel(qhw.IQP(bandwidth=0.354), x)
    classical = qhw.ideal_kernel(qhw.ClassicalIQP(bandwidth=0.155, reps=2), x)
    assert quantum[0, 1] == pytest.approx(0.116761077, abs=1e-9) and classical[0, 1] == pytest.approx(
        0.097228882, abs=1e-9
    )
    assert geometric_difference(classical, quantum) == pytest.approx(30.1690, abs=1e-4)
    assert geometric_difference(classical, quantum, ridge=0.01) == pytest.approx(12.2787, abs=1e-4)


def assert_same_kernel(given_as, circuit, atol=1e-10):
    x = rows(3, circuit.num_parameters)
    np.testing.assert_allclose(
        qhw.ideal_kernel(given_as, x), textbook.kernel(map(circuit.assign_parameters, x)), atol=atol, rtol=0
    )


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_any_circuit_agrees_with_qiskit(seed, qubits):
    circuit = textbook.random_map(np.random.default_rng(seed), qubits, 3)
    assert_same_kernel(circuit, circuit)


@given(st.integers(0, 10**6))
def test_any_network_of_cx_and_rz_agrees_with_qiskit(seed):
    rng, x, circuit = np.random.default_rng(seed), ParameterVector("x", 12), QuantumCircuit(3)
    circuit.h(range(3))
    for parameter in x:
        for _ in range(rng.integers(3)):
            circuit.cx(*rng.permutation(3)[:2].tolist())
        circuit.rz(parameter, int(rng.integers(3)))
    assert_same_kernel(circuit, circuit)


def test_higher_pauli_terms():
    circuit = pauli_feature_map(7, reps=1, paulis=["Y", "ZX", "ZZZ"])
    assert_same_kernel(circuit, circuit)


def test_files_bind_eleven_features_in_their_order():
    circuit = zz_feature_map(11, reps=1, entanglement="linear")
    Path("map.qasm").write_text(qasm3.dumps(circuit))
    with Path("map.qpy").open("wb") as file:
        qpy.dump(circuit.measure_all(inplace=False), file)
    for name in ("map.qasm", "map.qpy"):
        assert_same_kernel(qhw.Circuit(source=name), circuit)


def test_a_map_that_was_laid_out_on_a_chip_works():
    circuit = zz_feature_map(4, entanglement="circular")
    laid_out = transpile(
        circuit, coupling_map=CouplingMap.from_line(133), basis_gates=["cz", "rz", "sx", "x"], seed_transpiler=1
    )
    assert_same_kernel(laid_out, circuit, 1e-9)


def test_unusable_circuits_are_refused():
    circuit = zz_feature_map(2)
    with pytest.raises(qhw.InputError, match="2 parameters but the data have 3"):
        qhw.ideal_kernel(circuit, rows(2, 3))
    circuit.reset(0)
    with pytest.raises(qhw.InputError, match="'reset'"):
        qhw.ideal_kernel(circuit, rows(2, 2))
    logarithm = QuantumCircuit(1)
    logarithm.rx(ParameterVector("x", 1)[0].log(), 0)
    with pytest.raises(qhw.InputError, match=r"Row 1.*not finite"):
        qhw.ideal_kernel(logarithm, [[1.0], [-1.0]])
    Path("bad.qasm").write_text("OPENQASM 3;\nqubit[2] q\nh q[0];")
    with pytest.raises(qhw.InputError, match=r"bad\.qasm.*line 3"):
        qhw.ideal_kernel(qhw.Circuit(source="bad.qasm"), rows(2, 2))


def test_qasm_in_which_qiskit_defines_a_gate_called_unitary():
    circuit = zz_feature_map(2)
    circuit.unitary(random_unitary(4, seed=0), [0, 1])
    circuit.rx(circuit.parameters[0], 1)
    Path("map.qasm").write_text(qasm3.dumps(circuit))
    expected = textbook.kernel(map(circuit.assign_parameters, rows(4, 2)))
    np.testing.assert_allclose(qhw.ideal_kernel(qhw.Circuit(source="map.qasm"), rows(4, 2)), expected, atol=1e-10)
