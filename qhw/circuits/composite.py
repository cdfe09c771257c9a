"""Circuits for the gates that Qiskit can define only once their parameters have values."""

import itertools
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ControlModifier, InverseModifier, ParameterExpression
from qiskit.exceptions import QiskitError
lazy from scipy.linalg import hadamard

from qhw.circuits.limits import GATES
from qhw.common import Array
from qhw.common.errors import InputError

MAX_QUBITS = 8  # such a gate becomes a rotation for every subset of its qubits


def _add_diagonal(circuit: Any, qubits: list[int], energies: Array, time: Any) -> None:
    """Append exp(-i time diag(energies)), as a rotation about each product of Zs."""
    weights = hadamard(len(energies)) @ energies / len(energies)
    circuit.global_phase -= float(weights[0]) * time
    for mask in np.flatnonzero(np.abs(weights[1:]) > 1e-14) + 1:
        own = [qubit for at, qubit in enumerate(qubits) if mask >> at & 1]
        for link in itertools.pairwise(own):
            circuit.cx(*link)
        circuit.rz(2 * float(weights[mask]) * time, own[-1])
        for link in reversed(list(itertools.pairwise(own))):
            circuit.cx(*link)


def _check_size(name: str, qubits: int) -> None:
    if qubits > MAX_QUBITS:
        raise InputError(f"The feature map's {name} gate acts on {qubits} qubits, past the limit of {MAX_QUBITS}.")


def hamiltonian_body(gate: Any) -> Any:
    """Return exp(-i H t) exactly, in the eigenbasis of H."""
    _check_size("Hamiltonian", gate.num_qubits)
    (matrix, time), body = gate.params, QuantumCircuit(gate.num_qubits)
    energies, basis = np.linalg.eigh(matrix)
    body.unitary(basis.conj().T, body.qubits)
    _add_diagonal(body, list(range(gate.num_qubits)), energies, time)
    body.unitary(basis, body.qubits)
    return body


def _controlled(body: Any, count: int, state: int) -> Any:
    """Return a circuit under `count` further controls, which come first."""
    _check_size("controlled", count + 1)
    flat = transpile(body, basis_gates=["rz", "h", "cx"], optimization_level=0)
    GATES.check(flat.count_ops().get("rz", 0) * 2**count)
    out, controls = QuantumCircuit(count + body.num_qubits), list(range(count))
    active = np.arange(1 << count) == state
    _add_diagonal(out, controls, -1.0 * active, flat.global_phase)
    for item in flat.data:
        qubits = [count + flat.find_bit(qubit).index for qubit in item.qubits]
        if item.name == "rz":
            _add_diagonal(out, controls + qubits, np.kron([0.5, -0.5], active), item.params[0])
        else:
            out.append(item.operation.control(count, ctrl_state=state, annotated=False), controls + qubits)
    return out


def has_free_parameters(operation: Any) -> bool:
    return any(isinstance(value, ParameterExpression) and value.parameters for value in operation.params)


def without_free_annotations(circuit: Any) -> Any:
    """Return the circuit with its parametrised annotated gates written out. After a QPY file, Qiskit no longer
    counts their parameters."""

    def is_free(item: Any) -> bool:
        return item.name == "annotated" and has_free_parameters(item.operation)

    if not any(map(is_free, circuit.data)):
        return circuit
    out = circuit.copy_empty_like()
    for item in circuit.data:
        out.compose(annotated_body(item.operation), item.qubits, inplace=True) if is_free(item) else out.append(item)
    return out


def annotated_body(operation: Any) -> Any:
    """Return the circuit of a gate with its inverses, powers and controls."""
    gate, body = operation.base_op, QuantumCircuit(operation.base_op.num_qubits)
    body.append(gate, body.qubits)
    try:
        for modifier in operation.modifiers:
            if isinstance(modifier, ControlModifier):
                body = _controlled(body, modifier.num_ctrl_qubits, modifier.ctrl_state)
            elif isinstance(modifier, InverseModifier):
                body = body.inverse()
            elif float(modifier.power).is_integer() and abs(modifier.power) <= 1000:
                body = (body if modifier.power > 0 else body.inverse()).repeat(abs(int(modifier.power)))
            else:
                root = (body[0].operation if len(body) == 1 else body.to_gate()).power(modifier.power)
                (body := body.copy_empty_like()).append(root, body.qubits)
    except (QiskitError, TypeError) as error:
        raise InputError(
            f"The feature map's annotated {gate.name!r} has no circuit while its parameters are free "
            f"({error}). Write it out in standard gates."
        ) from None
    return body
