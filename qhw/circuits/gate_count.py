"""Estimate how many standard gates a Qiskit circuit expands to, without expanding it."""

from typing import Any

import numpy as np
from qiskit.circuit import (
    AnnotatedOperation,
    ControlFlowOp,
    ControlledGate,
    ControlModifier,
    ForLoopOp,
    Gate,
    Instruction,
    PowerModifier,
)
from qiskit.circuit.library import PauliEvolutionGate, QFTGate

from qhw.circuits.limits import GATES, NESTING, OPERATIONS


def estimate_modified_gate_count(gate_count: int, qubit_count: int, modifier: Any) -> int:
    """Return the size of `gate_count` gates on `qubit_count` qubits under a Qiskit modifier.

    A fractional power is synthesised from the gates' matrix; LimitError is raised if that is too costly to compute.
    """
    gate_count = max(gate_count, 1)
    if isinstance(modifier, ControlModifier):
        return gate_count * (int(modifier.num_ctrl_qubits) + 1) ** 2  # Qiskit's synthesis is about quadratic
    if not isinstance(modifier, PowerModifier):
        return gate_count
    if float(modifier.power).is_integer():
        return gate_count * abs(int(modifier.power))
    element_count: int = 4**qubit_count
    GATES.check(element_count, f"A fractional power on {qubit_count} qubits is a dense matrix. Use an integer power.")
    OPERATIONS.check(gate_count * element_count)
    return element_count


class _GateCounter:
    def __init__(self) -> None:
        self._counts: dict[int, tuple[Any, int]] = {}
        """By `id`, since definitions share operations. Holding each operation keeps its `id` unique."""

    def count_circuit(self, circuit: Any, depth: int) -> int:
        GATES.check(len(circuit.data))
        gate_count = 0
        for instruction in circuit.data:
            gate_count += 1 if instruction.is_standard_gate() else self._count_operation(instruction.operation, depth)
            GATES.check(gate_count)
        return gate_count

    def _count_operation(self, operation: Any, depth: int) -> int:
        NESTING.check(depth)
        if id(operation) not in self._counts:
            self._counts[id(operation)] = operation, max(self._estimate_operation(operation, depth + 1), 1)
        return self._counts[id(operation)][1]

    def _estimate_operation(self, operation: Any, depth: int) -> int:
        match operation:
            case ForLoopOp(params=[indices, _, body]):
                return len(indices) * max(self.count_circuit(body, depth), 1)
            case ControlFlowOp():
                return sum(self.count_circuit(block, depth) for block in operation.blocks)
            case AnnotatedOperation():
                gate_count = self._count_operation(operation.base_op, depth)
                qubit_count = operation.base_op.num_qubits
                for modifier in operation.modifiers:
                    GATES.check(gate_count := estimate_modified_gate_count(gate_count, qubit_count, modifier))
                    qubit_count += modifier.num_ctrl_qubits if isinstance(modifier, ControlModifier) else 0
                return gate_count
            case _ if type(operation) in (Gate, Instruction, ControlledGate) and operation.definition is not None:
                return self.count_circuit(operation.definition, depth)
            # Reading the definition of a library gate would synthesise it.
            case ControlledGate():
                gate_count = self._count_operation(operation.base_gate, depth)
                modifier = ControlModifier(operation.num_ctrl_qubits)
                return estimate_modified_gate_count(gate_count, operation.base_gate.num_qubits, modifier)
            case QFTGate():
                return int(operation.num_qubits) ** 2 // 2
            case PauliEvolutionGate():
                operators = operation.operator if isinstance(operation.operator, list) else [operation.operator]
                reps, order = (int(getattr(operation.synthesis, name, 1)) for name in ("reps", "order"))
                suzuki_step_count: int = 5 ** max(order // 2 - 1, 0)
                return sum(map(len, operators)) * reps * suzuki_step_count
            case _ if operation.num_qubits <= 2:
                return 1
        # A gate that is defined by a matrix or by amplitudes takes about one gate for each element.
        return sum(value.size if isinstance(value, np.ndarray) else 1 for value in getattr(operation, "params", ()))


def check_gate_count(circuit: Any) -> None:
    """Raise LimitError if the loops, definitions and modifiers of `circuit` expand past GATES or NESTING."""
    _GateCounter().count_circuit(circuit, 0)
