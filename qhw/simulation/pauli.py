"""The batched noisy engine: each state is 4^n real Pauli coefficients, with entries on the last axis.

Constant gates fuse with their noise into 16 x 16 matrices, and a parametrised RZ is a plane rotation. A
qubit's axis has length 1 until its first gate and length 2 after its last, and the steps that depend on
the first point alone run once a point.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping

from qhw.circuits.template import Op
from qhw.common import Array
from qhw.common.threads import spans, thread_map
from qhw.devices.noise import transfer_matrix
from qhw.simulation.noisy import NoisyCircuit

MAX_QUBITS = 12
BATCH_VALUES = 2**19
LANES = 16  # batches are padded to whole vector registers, so no result depends on its place in a batch
SHARED_BYTES = 2**29
_ZERO_STATE = np.array([[1.0], [0.0], [0.0], [1.0]])
_MEASURE = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])
_DISCARD = np.array([[1.0, 0, 0, 0]])


@dataclass(eq=False)
class Step:
    """One operation on the state: a constant matrix, or an RZ by the angle in `column` if that is not negative.

    The matrix is indexed [out of each qubit..., in of each qubit...].
    """

    qubits: tuple[int, ...]
    tensor: Array
    column: int = -1

    def then(self, qubit: int, matrix: Array) -> None:
        axis = self.qubits.index(qubit)
        self.tensor = np.moveaxis(np.tensordot(matrix, self.tensor, (1, axis)), 0, axis)


@lru_cache(maxsize=4096)
def _gate_matrix(name: str, angle: float, width: int) -> Array:
    if name == "id":
        return np.eye(4**width)
    if name == "rz":
        return transfer_matrix(np.diag([1, np.exp(1j * angle)]))
    gate = get_standard_gate_name_mapping()[name]
    return transfer_matrix((gate.base_class(angle) if gate.params else gate).to_matrix())


def ending(circuit: NoisyCircuit, qubit: int, read: bool) -> Array:
    """Return the matrix that measures a qubit, with its readout errors, or else discards it."""
    return np.asarray(circuit.readout[circuit.measured.index(qubit)] @ _MEASURE) if read else _DISCARD


class Fusion:
    """Fuses a circuit's gates and channels into few steps, by folding one-qubit matrices into their neighbours."""

    def __init__(self, circuit: NoisyCircuit, ends: bool = True) -> None:
        """Without `ends`, no qubit is measured or discarded."""
        self.steps: list[Step] = []
        self.waiting: list[Array | None] = [_ZERO_STATE] * circuit.width
        self.last: list[Step | None] = [None] * circuit.width
        for op in circuit.ops:
            self._add(op, circuit.channel(op))
        for qubit in range(circuit.width):
            if ends:
                self._single(qubit, ending(circuit, qubit, qubit in circuit.measured))
            self._settle(qubit)

    def _single(self, qubit: int, matrix: Array) -> None:
        waiting = self.waiting[qubit]
        self.waiting[qubit] = matrix if waiting is None else matrix @ waiting

    def _push(self, step: Step) -> None:
        self.steps.append(step)
        for qubit in step.qubits:
            self.last[qubit], self.waiting[qubit] = step, None

    def _settle(self, qubit: int) -> None:
        matrix, last = self.waiting[qubit], self.last[qubit]
        if matrix is not None and last is not None and last.column < 0:
            last.then(qubit, matrix)
            self.waiting[qubit] = None
        elif matrix is not None:
            self._push(Step((qubit,), matrix))

    def _add(self, op: Op, channel: Array | None) -> None:
        if op.column >= 0 and len(op.qubits) == 2:
            # RZZ is an RZ between two ideal CX gates, and RXX is the same between Hadamards.
            before = [*(Op("h", (qubit,)) for qubit in op.qubits if op.name == "rxx"), Op("cx", op.qubits)]
            for ideal in (*before, Op("rz", op.qubits[1:], column=op.column), *reversed(before)):
                self._add(ideal, None)
            self._add(Op("id", op.qubits), channel)
            return
        if op.column >= 0:
            self._settle(op.qubits[0])
            self._push(Step(op.qubits, np.empty(0), op.column))
            if channel is not None:
                self._single(op.qubits[0], channel)
            return
        matrix = _gate_matrix(op.name, op.angle, len(op.qubits))
        matrix = matrix if channel is None else channel @ matrix
        if len(op.qubits) == 1:
            self._single(op.qubits[0], matrix)
            return
        low, high = sorted(op.qubits)
        if op.qubits[0] == low:  # Qiskit's order has the first qubit on the inner axis
            matrix = matrix.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)
        first, second = (np.eye(4) if (held := self.waiting[q]) is None else held for q in (low, high))
        inputs = (first[:, None, :, None] * second[None, :, None, :]).reshape(16, -1)
        tensor = (matrix @ inputs).reshape(4, 4, first.shape[1], second.shape[1])
        last = self.last[low]
        if last is not None and last is self.last[high]:
            last.tensor = np.tensordot(tensor, last.tensor)
            self.waiting[low] = self.waiting[high] = None
        else:
            self._push(Step((low, high), tensor))


def _light_cones(steps: list[Step], width: int) -> Iterator[Step]:
    """Reorder the steps so that one qubit after another is finished, which shrinks the state early."""
    for finishing in range(width):
        cone, now, later = {finishing}, [], []
        for step in reversed(steps):
            if cone.isdisjoint(step.qubits):
                later.append(step)
            else:
                now.append(step)
                cone.update(step.qubits)
        yield from reversed(now)
        steps = later[::-1]


def split_steps(steps: list[Step], early: Array) -> tuple[list[Step], list[Step]]:
    """Split the steps into those that can run first using only the columns marked `early`, and the rest."""
    late: set[int] = set()
    first, rest = [], []
    for step in steps:
        if late.isdisjoint(step.qubits) and (step.column < 0 or early[step.column]):
            first.append(step)
        else:
            rest.append(step)
            late.update(step.qubits)
    return first, rest


class Stage:
    """A sequence of steps, prepared for the shape of the state at each, that runs on batches of entries."""

    def __init__(self, steps: list[Step], shape: list[int]) -> None:
        self.moves = []
        self.peak, self.work = math.prod(shape), 0
        for step in steps:
            low, high = step.qubits[0], step.qubits[-1]
            before = (math.prod(shape[:low]), math.prod(shape[low + 1 : high]), math.prod(shape[high + 1 :]))
            if step.column < 0:
                for qubit, length in zip(step.qubits, step.tensor.shape):
                    shape[qubit] = length
            tensor = step.tensor.astype(np.float32)
            if step.column < 0 and before[1] == 1:
                tensor = np.ascontiguousarray(tensor.reshape(math.prod(tensor.shape[: len(step.qubits)]), -1))
            self.moves.append((*before, tensor, step.column))
            self.peak = max(self.peak, math.prod(shape))
            self.work += math.prod(shape) * (1 if before[1] == 1 else 4)  # distant qubits are moved together first
        self.shape_out = tuple(shape)
        self.columns = sorted({step.column for step in steps} - {-1})
        self.batch = max(BATCH_VALUES // self.peak // LANES * LANES, LANES) if self.peak <= 4**9 else 4

    def __call__(self, states: Array, table: Array) -> Array:
        """Apply the steps to `states` [coefficient, entry], with angles from `table` [entry, column].

        The caller pads the entries to a whole number of lanes.
        """
        count = len(table)
        angles = np.ascontiguousarray(table.T[self.columns])
        angles = (angles - 2 * np.pi * np.rint(angles / (2 * np.pi))).astype(np.float32)
        turn = dict(zip(self.columns, zip(np.cos(angles), np.sin(angles))))
        here, there = np.empty((2, self.peak * count), np.float32)
        size = states.size
        here[:size] = states.ravel()
        for outer, between, inner, tensor, column in self.moves:
            inner *= count
            if column >= 0:
                _rotate(here[:size].reshape(outer, 4, inner), *turn[column], there)
                continue
            if between == 1:
                source = here[:size].reshape(outer, -1, inner)
                size = outer * len(tensor) * inner
                np.matmul(tensor, source, out=there[:size].reshape(outer, -1, inner))
            else:
                source = here[:size].reshape(outer, tensor.shape[2], between, tensor.shape[3], inner)
                result = np.tensordot(tensor, source, ((2, 3), (1, 3))).transpose(2, 0, 3, 1, 4)
                size = result.size
                there[:size].reshape(result.shape)[...] = result
            here, there = there, here
        return here[:size].reshape(-1, count)


def _rotate(states: Array, cos: Array, sin: Array, scratch: Array) -> None:
    """Apply RZ in place, which rotates the X and Y coefficients into each other."""
    outer, _, inner = states.shape
    # NumPy is slow on short rows, so the angles are repeated to make long ones.
    repeats = math.gcd(inner // len(cos), 64) if len(cos) < 512 else 1
    factors = np.empty((2, 2, repeats, len(cos)), np.float32)
    factors[0], factors[1, 0], factors[1, 1] = cos, -sin, sin
    same, crossed = factors.reshape(2, 2, 1, -1)
    plane = states[:, 1:3].reshape(outer, 2, -1, same.shape[-1])
    swapped = np.multiply(plane[:, ::-1], crossed, out=scratch[: plane.size].reshape(plane.shape))
    plane *= same
    plane += swapped


def run_batches(stage: Stage, starts: Array, start_of: Array, table: Array) -> Array:
    """Run a stage on every row of `table`, from the state `starts[start_of[row]]`. Return [entry, coefficient]."""
    out = np.empty((len(table), math.prod(stage.shape_out)), np.float32)

    def run(rows: slice) -> None:
        count = rows.stop - rows.start
        padded = np.minimum(np.arange(rows.start, rows.start + count + -count % min(LANES, stage.batch)), rows.stop - 1)
        out[rows] = stage(starts[start_of[padded]].T, table[padded]).T[:count]

    thread_map(run, spans(len(table), stage.batch))
    return out


class TwoStages:
    """Steps that depend on the first point alone, which run once a point, and then the rest."""

    def __init__(self, shared: list[Step], rest: list[Step], width: int) -> None:
        shape = [1] * width
        self.shared, self.rest = Stage(shared, shape), Stage(rest, shape)

    def __call__(self, table: Array, first_point: Array) -> Array:
        """Return [entry, coefficient] after the last step."""
        _, examples, start_of = np.unique(first_point, return_index=True, return_inverse=True)
        out = np.empty((len(table), math.prod(self.rest.shape_out)), np.float32)
        for points in spans(len(examples), max(SHARED_BYTES // (4 * self.shared.peak), 1)):
            chosen = examples[points]
            starts = run_batches(self.shared, np.ones((1, 1), np.float32), np.zeros_like(chosen), table[chosen])
            rows = np.flatnonzero((start_of >= points.start) & (start_of < points.stop))
            out[rows] = run_batches(self.rest, starts, start_of[rows] - points.start, table[rows])
        return np.maximum(out, 0, out=out)


class PauliEngine:
    def __init__(self, circuit: NoisyCircuit, early: Array) -> None:
        """Fuse the circuit. `early` marks the columns of the table that depend on the first point alone."""
        self.circuit = circuit
        shared, rest = split_steps(Fusion(circuit).steps, early)
        self.stages = TwoStages(shared, list(_light_cones(rest, circuit.width)), circuit.width)

    def probabilities(self, table: Array, first_point: Array) -> Array:
        """Return probabilities [entry, outcome], readout errors included."""
        return self.circuit.in_bit_order(self.stages(table, first_point).reshape(-1, *self.stages.rest.shape_out))
