"""The two kinds of gate in which every feature map is held.

All that depends on data is a rotation about a product of Zs; any other axis is a change of basis around
one. So merging, synthesis and simulation each have one case to know. Qubit order is Qiskit's.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qhw.common import Array


@dataclass(frozen=True, eq=False)
class Fixed:
    """A constant gate on one or two qubits."""

    name: str
    qubits: tuple[int, ...]
    matrix: Array

    @cached_property
    def diagonal(self) -> bool:
        return bool(np.count_nonzero(self.matrix) == np.count_nonzero(self.matrix.diagonal()))

    def inverse(self) -> Fixed:
        return Fixed(self.name, self.qubits, self.matrix.conj().T)


@dataclass(frozen=True)
class ZRotation:
    """exp(-i angle Z...Z / 2), whose angle is a column of the table of angles."""

    qubits: tuple[int, ...]
    column: int

    @property
    def diagonal(self) -> bool:
        return True


Gate = Fixed | ZRotation

_HADAMARD = np.array([[1.0, 1.0], [1.0, -1.0]]) / np.sqrt(2)
_Y_TO_Z = np.array([[1, -1j], [-1j, 1]]) / np.sqrt(2)
_CX = np.eye(4)[[0, 3, 2, 1]]
_CZ = np.diag([1.0, 1.0, 1.0, -1.0])


def hadamards(qubits: Iterable[int]) -> list[Gate]:
    return [Fixed("h", (qubit,), _HADAMARD) for qubit in qubits]


def all_hadamards(layer: Sequence[Gate], n: int) -> bool:
    """Return whether the layer is one Hadamard on each of n qubits."""
    return len({gate.qubits for gate in layer}) == len(layer) == n and all(
        isinstance(gate, Fixed) and gate.name == "h" for gate in layer
    )


def cx(control: int, target: int) -> Fixed:
    return Fixed("cx", (control, target), _CX)


def cz(a: int, b: int) -> Fixed:
    return Fixed("cz", (a, b), _CZ)


def rotation(axis: str, qubit: int, column: int) -> list[Gate]:
    """Return RX, RY or RZ by the angle in `column`, as a Z rotation between changes of basis."""
    turn = ZRotation((qubit,), column)
    if axis == "z":
        return [turn]
    basis = Fixed("h", (qubit,), _HADAMARD) if axis == "x" else Fixed("unitary", (qubit,), _Y_TO_Z)
    return [basis, turn, basis.inverse()]


def fold_parities(gates: Iterable[Gate]) -> list[Gate]:
    """Rewrite each CX, Z rotations, same CX as rotations on parities, so that a ZZ term becomes one gate."""
    out: list[Gate | None] = []
    on: dict[int, list[int]] = {}
    for gate in gates:
        if isinstance(gate, Fixed) and gate.name == "cx" and _close_sandwich(gate, out, on):
            continue
        for qubit in gate.qubits:
            on.setdefault(qubit, []).append(len(out))
        out.append(gate)
    return [gate for gate in out if gate is not None]


def _close_sandwich(closing: Fixed, out: list[Gate | None], on: dict[int, list[int]]) -> bool:
    control, target = closing.qubits
    opened = [
        next((at for at in reversed(on.get(qubit, [])) if isinstance(out[at], Fixed)), -1) for qubit in closing.qubits
    ]
    opening = out[opened[0]] if opened[0] == opened[1] >= 0 else None
    if not isinstance(opening, Fixed) or (opening.name, opening.qubits) != ("cx", closing.qubits):
        return False
    out[opened[0]] = None
    for at in on[target][on[target].index(opened[0]) :]:
        if isinstance(turn := out[at], ZRotation):
            out[at] = ZRotation(tuple(sorted(set(turn.qubits) ^ {control})), turn.column)
            on[control] = sorted(set(on[control]) ^ {at})
    return True


def layers(gates: Iterable[Gate]) -> list[list[Gate]]:
    """Sort gates into alternating layers: even ones hold constant gates, odd ones diagonal gates, which commute."""
    out: list[list[Gate]] = [[]]
    level: dict[int, int] = {}
    for gate in gates:
        at = max(level.get(qubit, 0) for qubit in gate.qubits)
        fits_either = isinstance(gate, Fixed) and gate.diagonal and len(gate.qubits) == 1
        if not fits_either and at % 2 != gate.diagonal:
            at += 1
        if at == len(out):
            out.append([])
        out[at].append(gate)
        level.update(dict.fromkeys(gate.qubits, at))
    return out


def split_tail(gates: Sequence[Gate]) -> tuple[list[Gate], list[ZRotation]]:
    """Split a map into its head and the Z rotations that can be moved to its end.

    In an overlap those rotations of both points merge into one set, by the difference of their angles.
    The constant gates after them cancel, and are dropped.
    """
    head: list[Gate] = []
    tail: list[ZRotation] = []
    closed: set[int] = set()
    turned: set[int] = set()
    for gate in reversed(gates):
        if not closed.isdisjoint(gate.qubits) or not (gate.diagonal or turned.isdisjoint(gate.qubits)):
            head.append(gate)
            closed.update(gate.qubits)
        elif isinstance(gate, ZRotation):
            tail.append(gate)
            turned.update(gate.qubits)
    return head[::-1], tail[::-1]


def up_to_last_turns(gates: Sequence[Gate]) -> list[Gate]:
    """Return the gates without the constant ones at the end, which cancel in every overlap."""
    head, tail = split_tail(gates)
    return [*head, *tail]
