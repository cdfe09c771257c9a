"""The transpiled circuit that every entry shares, on qubits of its own numbered from 0."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterExpression
from qiskit.transpiler import CouplingMap

from qhw.circuits.expressions import Formulas
from qhw.circuits.overlap import parameter_table
from qhw.circuits.parity import two_qubit_depth
from qhw.common import Array
from qhw.common.cache import compute_key, memoize
from qhw.common.content import digest
from qhw.devices.device import Device

ONE_QUBIT_BASIS = ["rz", "sx", "x"]
Region = tuple[int, ...]


class Op(NamedTuple):
    """One native gate. A rotation's angle is that `column` of the table of angles, or `angle` if the column is -1."""

    name: str
    qubits: tuple[int, ...]
    angle: float = 0.0
    column: int = -1
    label: str = ""
    """Names the noise that follows the gate, if any."""


def relabel(circuit: Any, wires: dict[int, int], width: int) -> Any:
    out = QuantumCircuit(width, circuit.num_clbits)
    qubit = {circuit.qubits[old]: out.qubits[new] for old, new in wires.items()}
    clbit = dict(zip(circuit.clbits, out.clbits))
    for item in circuit.data:
        if item.name != "barrier":
            out._append(item.replace(qubits=[qubit[q] for q in item.qubits], clbits=[clbit[c] for c in item.clbits]))
    return out


@dataclass(frozen=True, eq=False)
class Template:
    circuit: Any
    keeps_outcomes: bool
    """Whether outcomes other than all zeros mean what they do in the textbook circuit."""

    @property
    def width(self) -> int:
        return int(self.circuit.num_qubits)

    @cached_property
    def _listing(self) -> tuple[list[Op], list[int], list[str]]:
        wire = {qubit: at for at, qubit in enumerate(self.circuit.qubits)}
        ops, measured = [], {}
        columns: dict[str, int] = {}
        for item in self.circuit.data:
            qubits = tuple(wire[qubit] for qubit in item.qubits)
            angle = item.params[0] if item.params else 0.0
            if item.name == "measure":
                measured[self.circuit.find_bit(item.clbits[0]).index] = qubits[0]
            elif isinstance(angle, ParameterExpression) and angle.parameters:
                ops.append(Op(item.name, qubits, column=columns.setdefault(str(angle), len(columns))))
            else:
                ops.append(Op(item.name, qubits, float(angle)))
        return ops, [measured[bit] for bit in range(len(measured))], list(columns)

    @property
    def ops(self) -> list[Op]:
        return self._listing[0]

    @property
    def measured(self) -> list[int]:
        """The qubit behind each classical bit."""
        return self._listing[1]

    @cached_property
    def _formulas(self) -> Formulas:
        return Formulas(self._listing[2])

    @cached_property
    def key(self) -> str:
        return digest(self._listing)

    @cached_property
    def content_key(self) -> str:
        return compute_key(self._listing, self.width, self.keeps_outcomes)

    @cached_property
    def pairs(self) -> list[tuple[int, ...]]:
        return [op.qubits for op in self.ops if len(op.qubits) == 2]

    @cached_property
    def links(self) -> Counter[tuple[int, ...]]:
        """How many gates each pair of qubits has."""
        return Counter(tuple(sorted(pair)) for pair in self.pairs)

    @property
    def depth(self) -> int:
        return two_qubit_depth(self.pairs)

    @cached_property
    def folded(self) -> Template:
        """The same circuit with each two-qubit gate run as itself, its inverse and itself: three times the noise."""
        circuit = self.circuit.copy_empty_like()
        for item in self.circuit.data:
            circuit._append(item)
            for _ in range(2 * (len(item.qubits) == 2)):
                if item.name == "rzz":  # these two Paulis turn a rotation round
                    circuit.x(item.qubits[0])
                elif item.name in ("rxx", "iswap"):
                    circuit.rz(np.pi, item.qubits[0])
                circuit._append(item)
        return Template(circuit, self.keeps_outcomes)

    def parameter_values(self, first: Array, second: Array) -> Array:
        """Return values for `circuit.parameters`, from rows of the two points' angles."""
        return parameter_table(first, second)[..., [parameter.index for parameter in self.circuit.parameters]]

    def turn_angles(self, first: Array, second: Array) -> Array:
        """Return the table [row, column] of the rotation angles in `ops`, from rows of the two points' angles."""
        return self._formulas(parameter_table(first, second))

    def early_columns(self, columns: int) -> Array:
        """Return a mask of the columns of `turn_angles` that depend on the first point alone.

        `columns` is the number of angles that the map has for one point.
        """
        used = [[int(index) for index in re.findall(r"\[(\d+)\]", text)] for text in self._listing[2]]
        return np.array([max(indices) < columns for indices in used])

    def on(self, region: Sequence[int], device: Device) -> Template:
        """Return this template with its two-qubit gates reversed where the region's couplers run the other way."""
        if all((region[a], region[b]) in device.live_couplers for a, b in set(self.pairs)):
            return self
        allowed = [
            (a, b)
            for link in self.links
            for a, b in (link, link[::-1])
            if (region[a], region[b]) in device.live_couplers
        ]
        return _orient_gates(self, allowed, device.gate)

    def physical(self, region: Sequence[int], device: Device) -> Any:
        """Return the circuit on the region's physical qubits, as wide as the device."""
        return relabel(self.on(region, device).circuit, dict(enumerate(region)), len(device.qubits))

    @classmethod
    def from_physical(cls, circuit: Any, region: Sequence[int], keeps_outcomes: bool) -> Template:
        return cls(relabel(circuit, {qubit: at for at, qubit in enumerate(region)}, len(region)), keeps_outcomes)

    def one_qubit_pulses(self) -> Array:
        pulsed = [op.qubits[0] for op in self.ops if op.name in ("sx", "x")]
        return np.bincount(pulsed, minlength=self.width)


@memoize(256)
def _orient_gates(template: Template, directed_links: list[tuple[int, int]], gate: str) -> Template:
    """Return `template` with each two-qubit `gate` in one of the directions of `directed_links`."""
    coupling = CouplingMap()
    for qubit in range(template.width):
        coupling.add_physical_qubit(qubit)
    for link in directed_links:
        coupling.add_edge(*link)
    qubits = list(range(template.width))
    circuit = transpile(
        template.circuit,
        basis_gates=[*ONE_QUBIT_BASIS, gate],
        coupling_map=coupling,
        initial_layout=qubits,
        optimization_level=1,
    )
    return Template(relabel(circuit, dict(enumerate(qubits)), template.width), template.keeps_outcomes)
