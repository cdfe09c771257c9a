"""Convert any parametrised Qiskit circuit to constant gates and Z rotations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, BoxOp, ForLoopOp, ParameterExpression, ParameterVector
from qiskit.circuit import Gate as QiskitGate
from qiskit.circuit.equivalence_library import SessionEquivalenceLibrary
from qiskit.circuit.library import HamiltonianGate, UnitaryGate, get_standard_gate_name_mapping
from qiskit.exceptions import QiskitError
from qiskit.transpiler.passes import HighLevelSynthesis

from qhw.circuits.amplitudes import AMPLITUDES, amplitude_angles, amplitude_gates
from qhw.circuits.composite import annotated_body, hamiltonian_body, has_free_parameters
from qhw.circuits.expressions import Formulas
from qhw.circuits.gates import Fixed, Gate, ZRotation, fold_parities, rotation
from qhw.circuits.limits import FORMULA_LENGTH, GATES, NESTING, OPERATIONS, Budget
from qhw.common import Array
from qhw.common.cache import memoize
from qhw.common.errors import InputError
from qhw.spec.base import MAX_QUBITS

_AXES = {"rx": "x", "ry": "y", "rz": "z", "p": "z", "u1": "z"}
_SELF_INVERSE = ("h", "cx", "cz", "swap")


@dataclass(frozen=True)
class Lowered:
    qubits: int
    gates: list[Gate]
    expressions: list[str]
    formulas: Callable[[Array], Array]
    """The expressions' `v[k]` is the k-th parameter of the order that was asked for."""


def in_standard_gates(circuit: Any) -> Any:
    """Return the circuit with Qiskit's abstract operations (controls, powers, Cliffords) as standard gates."""
    basis = list(get_standard_gate_name_mapping())
    return HighLevelSynthesis(
        basis_gates=basis, equivalence_library=SessionEquivalenceLibrary, qubits_initially_zero=False
    )(circuit)


class _Walk:
    def __init__(self) -> None:
        self.columns: dict[str, int] = {}
        self._budget = Budget()
        self.used: set[int] = set()
        self.measured: set[int] = set()
        self.amplitudes: list[tuple[int, int, list[str]]] = []
        """For each amplitude encoding: its first column, its qubits, and the expressions of its amplitudes."""

    def column(self, angle: Any) -> int:
        text = str(angle)
        self._budget.consume(OPERATIONS, len(text))
        if text not in self.columns:
            self._budget.consume(FORMULA_LENGTH, len(text))
        return self.columns.setdefault(text, len(self.columns))

    def gates(self, circuit: Any, wires: list[int], depth: int = 0) -> Iterator[Gate]:
        wire_of = dict(zip(circuit.qubits, wires))
        NESTING.check(depth)
        self._budget.consume(GATES, max(len(circuit.data), 1))
        for instruction in circuit.data:
            for gate in self.lower(instruction, tuple(wire_of[qubit] for qubit in instruction.qubits), depth):
                if early := self.measured.intersection(gate.qubits):
                    raise InputError(
                        f"The feature map has a 'measure' on qubit {min(early)} before its last gate, so it makes no "
                        "pure state. Remove it."
                    )
                self.used.update(gate.qubits)
                yield gate

    def lower(self, instruction: Any, qubits: tuple[int, ...], depth: int) -> Iterator[Gate]:
        name, angles, standard = instruction.name, instruction.params, instruction.is_standard_gate()
        free = any(isinstance(angle, ParameterExpression) and angle.parameters for angle in angles)
        if name in ("barrier", "delay", "id", "global_phase"):
            return
        if name == "reset" and qubits[0] not in self.used:  # a fresh qubit is in |0> already
            return
        if name == "measure":
            self.measured.update(qubits)
        elif name == AMPLITUDES and self.used.isdisjoint(qubits):
            self.amplitudes.append((first := len(self.columns), len(qubits), list(map(str, angles))))
            gates = amplitude_gates(qubits, first)
            for at in range(2 ** len(qubits) - 1):
                self.column(first + at)  # a placeholder, which no angle of a gate equals
            yield from gates
        elif standard and free and name in _AXES:
            yield from rotation(_AXES[name], qubits[0], self.column(angles[0]))
        elif standard and free and name == "rzz":
            yield ZRotation(tuple(sorted(qubits)), self.column(angles[0]))
        elif standard and free and name == "u":
            for axis, at in (("z", 2), ("y", 0), ("z", 1)):
                yield from rotation(axis, qubits[0], self.column(angles[at]))
        elif not free and len(qubits) <= 2 and (standard or isinstance(instruction.operation, UnitaryGate)):
            yield Fixed(name if name in _SELF_INVERSE else "unitary", qubits, instruction.operation.to_matrix())
        else:
            for body in _bodies(instruction.operation, qubits):
                yield from self.gates(body, list(qubits), depth + 1)


def _bodies(operation: Any, qubits: tuple[int, ...]) -> Iterator[Any]:
    """Yield the circuits that a loop, a box or a composite gate stands for, in order."""
    if isinstance(operation, ForLoopOp):
        values, variable, body = operation.params
        for value in values:
            yield body.assign_parameters({variable: value}) if variable in body.parameters else body
        return
    if isinstance(operation, HamiltonianGate | AnnotatedOperation) and has_free_parameters(operation):
        yield (hamiltonian_body if isinstance(operation, HamiltonianGate) else annotated_body)(operation)
        return
    try:
        body = operation.body if isinstance(operation, BoxOp) else getattr(operation, "definition", None)
        if body is None and not operation.num_clbits:
            alone = QuantumCircuit(len(qubits))
            alone.append(operation, alone.qubits)
            body = in_standard_gates(alone)
    except QiskitError, TypeError:
        body = None
    if body is None or (len(body) == 1 and body[0].operation == operation):
        reason = "has no definition" if isinstance(operation, QiskitGate) else "is not a unitary gate"
        raise InputError(
            f"The feature map's {operation.name!r} on qubits {list(qubits)} {reason}. Remove or replace it."
        )
    yield body


def _lower(circuit: Any, order: Sequence[str]) -> Lowered:
    if not circuit.num_parameters:
        raise InputError("The feature map's circuit has no parameters. In QASM 3, declare them as `input float`.")
    numbered = dict(zip(order, ParameterVector("v", len(order))))
    renamed = circuit.assign_parameters([numbered[parameter.name] for parameter in circuit.parameters])
    walk = _Walk()
    gates = fold_parities(walk.gates(renamed, list(range(circuit.num_qubits))))
    # Idle wires go, so a circuit that was laid out on a whole chip is as cheap as the original.
    wire = {qubit: at for at, qubit in enumerate(sorted({qubit for gate in gates for qubit in gate.qubits}))}
    if not walk.columns or len(wire) > MAX_QUBITS:
        raise InputError(f"The feature map must turn at least one qubit by a parameter, and use at most {MAX_QUBITS}.")
    if len(wire) < circuit.num_qubits:
        gates = [replace(gate, qubits=tuple(wire[qubit] for qubit in gate.qubits)) for gate in gates]
    plain = Formulas(list(walk.columns))
    encodings = [(first, count, Formulas(texts)) for first, count, texts in walk.amplitudes]

    def formulas(values: Array) -> Array:
        table = plain(values)
        for first, count, amplitudes in encodings:
            table[:, first : first + 2**count - 1] = amplitude_angles(amplitudes(values), count)
        return table

    return Lowered(
        len(wire), gates, [*walk.columns, *(text for *_, texts in walk.amplitudes for text in texts)], formulas
    )


@dataclass(frozen=True)
class _StandardCircuit:
    """A circuit of standard gates only, which their names, qubits and angles define."""

    circuit: Any

    @property
    def content_key(self) -> str:
        wire = {qubit: index for index, qubit in enumerate(self.circuit.qubits)}
        return repr(
            [
                (item.name, [wire[qubit] for qubit in item.qubits], list(map(str, item.params)))
                for item in self.circuit.data
            ]
        )


@memoize(16)
def _lower_standard_circuit(standard_circuit: _StandardCircuit, order: Sequence[str]) -> Lowered:
    return _lower(standard_circuit.circuit, order)


def lower(circuit: Any, order: Sequence[str]) -> Lowered:
    """Convert a circuit to constant gates and Z rotations. `order` names all its parameters, and numbers them."""
    if all(instruction.is_standard_gate() or instruction.name == "barrier" for instruction in circuit.data):
        return _lower_standard_circuit(_StandardCircuit(circuit), order)
    return _lower(circuit, order)  # a custom gate's name does not say what it does
