"""Overlap circuits that prepare both states side by side (Cincio et al. 2018).

Their parameters are numbered as in circuits/overlap.py.
"""

from collections.abc import Callable
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qhw.circuits.compiler import Design
from qhw.circuits.gates import Gate, layers, up_to_last_turns
from qhw.circuits.maps import Encoding
from qhw.circuits.overlap import append_gates, on_line
from qhw.circuits.unrouted import unrouted_network


def _swap_test(n: int) -> Any:
    circuit, ancilla = QuantumCircuit(2 * n + 1, 1), 2 * n
    circuit.h(ancilla)
    for a in range(n):
        circuit.cswap(ancilla, a, n + a)
    circuit.h(ancilla)
    circuit.measure(ancilla, 0)
    return circuit


def _ancilla_test(n: int) -> Any:
    circuit, ancilla, w = QuantumCircuit(2 * n + 1, 1), 2 * n, QuantumCircuit(1)
    w.h(0)
    w.tdg(0)
    circuit.compose(w, [ancilla], inplace=True)
    for a in range(n):
        circuit.cx(a, n + a)
        circuit.cx(n + a, ancilla)
        circuit.compose(w.inverse(), [ancilla], inplace=True)
        circuit.cx(ancilla, a)
        circuit.compose(w, [ancilla], inplace=True)
        circuit.cx(n + a, ancilla)
    circuit.compose(w.inverse(), [ancilla], inplace=True)
    circuit.measure(ancilla, 0)
    return circuit


def _bell_test(n: int) -> Any:
    circuit = QuantumCircuit(2 * n, 2 * n)
    for a in range(n):
        circuit.cx(a, n + a)
        circuit.h(a)
        circuit.measure([a, n + a], [2 * a, 2 * a + 1])
    return circuit


def two_register_design(name: str, ancillas: int, test: Callable[[int], Any]) -> Design:
    """Return the design that prepares both states, and then runs `test(qubits of one state)` on them."""

    def circuit(gates: list[Gate], encoding: Encoding) -> Any:
        comparison, angles = test(encoding.qubits), ParameterVector("a", 3 * encoding.columns)
        states = comparison.copy_empty_like()
        append_gates(states, gates, angles)
        append_gates(states, gates, [-angle for angle in angles[2 * encoding.columns :]], encoding.qubits)
        return states.compose(comparison)

    def circuits(encoding: Encoding, keep_outcomes: bool) -> tuple[Any | None, list[Any]]:
        gates = up_to_last_turns(encoding.gates)
        network = on_line(layers(gates), encoding.qubits)
        return network and circuit(network.gates, encoding), [circuit(gates, encoding)]

    def unrouted(encoding: Encoding, keep_outcomes: bool) -> list[Any]:
        network = unrouted_network(layers(up_to_last_turns(encoding.gates)), encoding.qubits)
        return [circuit(network.gates, encoding)] if network else []

    return Design(name, lambda qubits: 2 * qubits + ancillas, circuits, unrouted)


SWAP = two_register_design("swap", 1, _swap_test)
ANCILLA = two_register_design("ancilla", 1, _ancilla_test)
BELL = two_register_design("bell", 0, _bell_test)
