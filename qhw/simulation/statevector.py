"""Simulate state vectors for many points at once. A diagonal layer is one array of phases; the rest is BLAS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from qhw.circuits.gates import Fixed, Gate, ZRotation, layers, up_to_last_turns
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.common.cache import memoize
from qhw.common.threads import spans, thread_map

WINDOW = 4  # neighbouring qubits whose gates are multiplied into one matrix
BATCH_AMPLITUDES = 2**15  # keeps a batch and its phases in the second-level cache


def _signs(masks: Sequence[int] | Array, bits: int) -> Array:
    """Return [mask, string]: the parity, as +1 or -1, of each mask's bits in every string of `bits` bits."""
    return np.where(np.bitwise_count(np.asarray(masks, dtype=np.int64)[:, None] & np.arange(1 << bits)) & 1, -1.0, 1.0)


def _unit(angles: Array) -> Array:
    out = np.empty(angles.shape, complex)
    out.real, out.imag = np.cos(angles), np.sin(angles)
    return out


class Phases:
    """A layer of diagonal gates.

    Sines cost far more than products. So the qubits are split into a low and a high half, sines are taken
    on each half alone, and terms across the halves are multiplied out by doubling, one high qubit at a time.
    """

    def __init__(self, gates: Sequence[Gate], n: int) -> None:
        terms = [term for gate in gates for term in self._terms(gate)]
        self.masks = np.array([mask for mask, _, _ in terms], dtype=np.int64)
        self.columns = np.array([column for _, column, _ in terms])
        self.constants = np.array([angle for _, _, angle in terms])
        self.key = (self.masks.tobytes(), self.columns.tobytes(), self.constants.tobytes())
        self.low = n if n <= 4 else max((n + 1) // 2 - 1, 3)
        self.high = n - self.low
        low_part, high_part = self.masks & ((1 << self.low) - 1), self.masks >> self.low
        self._low_signs, self._high_signs = _signs(low_part, self.low), _signs(high_part, self.high)
        crossing = (low_part > 0) & (high_part > 0)
        self._only_low, self._only_high = high_part == 0, (low_part == 0) & (high_part > 0)
        self._by_high_qubit = [np.flatnonzero(crossing & (high_part == 1 << bit)) for bit in range(self.high)]
        self._others = np.flatnonzero(crossing & (np.bitwise_count(high_part) > 1))

    @staticmethod
    def _terms(gate: Gate) -> list[tuple[int, int, float]]:
        """Expand a diagonal gate into Z products, as (mask, column, constant angle). Column -1 marks a constant."""
        if isinstance(gate, ZRotation):
            return [(sum(1 << qubit for qubit in gate.qubits), gate.column, 0.0)]
        size = len(gate.matrix)
        angles = -2 / size * _signs(range(size), len(gate.qubits)) @ np.angle(gate.matrix.diagonal())
        return [
            (sum(1 << qubit for at, qubit in enumerate(gate.qubits) if subset >> at & 1), -1, angles[subset])
            for subset in range(1, size)
        ]

    def __call__(self, angles: Array) -> Array:
        half = -0.5 * np.where(self.columns >= 0, angles[:, self.columns], self.constants)
        low = half[:, self._only_low] @ self._low_signs[self._only_low]
        if not self.high:
            return _unit(low)
        fields = np.stack([half[:, terms] @ self._low_signs[terms] for terms in self._by_high_qubit])
        flips = _unit(-2 * fields)
        out = np.empty((len(angles), 1 << self.high, 1 << self.low), complex)
        out[:, 0] = _unit(low + fields.sum(axis=0))
        for bit, flip in enumerate(flips):
            np.multiply(out[:, : 1 << bit], flip[:, None], out=out[:, 1 << bit : 2 << bit])
        out *= _unit(half[:, self._only_high] @ self._high_signs[self._only_high])[:, :, None]
        if len(others := self._others):
            out *= _unit((half[:, None, others] * self._high_signs[others].T) @ self._low_signs[others])
        return out.reshape(len(angles), -1)

    def parities(self, weights: Array) -> Array:
        """Return [row, term]: the sum of `weights` [row, basis state], each signed by the term's parity."""
        by_half = weights.reshape(len(weights), 1 << self.high, 1 << self.low) @ self._low_signs.T
        return np.asarray(np.einsum("bht,th->bt", by_half, self._high_signs))


def _apply_anywhere(states: Array, matrix: Array, qubits: Sequence[int]) -> Array:
    n = states.shape[1].bit_length() - 1
    axes, ends = [n - qubit for qubit in reversed(qubits)], range(-len(qubits), 0)
    moved = np.moveaxis(states.reshape(len(states), *[2] * n), axes, ends)
    applied = (moved.reshape(-1, len(matrix)) @ matrix.T).reshape(moved.shape)
    return np.asarray(np.moveaxis(applied, ends, axes).reshape(states.shape))


@dataclass(frozen=True)
class Block:
    """A constant matrix on a few qubits."""

    qubits: tuple[int, ...]
    matrix: Array

    @classmethod
    def of(cls, gates: Sequence[Fixed], qubits: Sequence[int]) -> Block:
        columns = reduce(
            lambda states, gate: _apply_anywhere(states, gate.matrix, [qubits.index(q) for q in gate.qubits]),
            gates,
            np.eye(1 << len(qubits), dtype=complex),
        )
        return cls(tuple(qubits), np.ascontiguousarray(columns.T if columns.imag.any() else columns.T.real))

    def __call__(self, states: Array) -> Array:
        low, size = self.qubits[0], len(self.matrix)
        if self.qubits != tuple(range(low, low + len(self.qubits))):
            return _apply_anywhere(states, self.matrix, self.qubits)
        if low == 0:
            return np.asarray(states.reshape(-1, size) @ self.matrix.T.astype(complex)).reshape(states.shape)
        if self.matrix.dtype == float:  # half the work: real and imaginary parts side by side
            halves = self.matrix @ states.view(float).reshape(-1, size, 2 << low)
            return np.asarray(halves.view(complex).reshape(states.shape))
        return np.asarray(self.matrix @ states.reshape(-1, size, 1 << low)).reshape(states.shape)

    @cached_property
    def inverse(self) -> Block:
        return Block(self.qubits, np.ascontiguousarray(self.matrix.conj().T))


def _blocks(layer: Sequence[Gate]) -> list[Block]:
    gates = [gate for gate in layer if isinstance(gate, Fixed)]
    blocks = []
    while gates:
        # The lowest window in which a gate is ready takes every gate that it can.
        seen: set[int] = set()
        ready = []
        for gate in gates:
            if seen.isdisjoint(gate.qubits):
                ready.append(gate)
            seen.update(gate.qubits)
        first = min(ready, key=lambda gate: min(gate.qubits))
        low = min(first.qubits)
        near = max(first.qubits) < low + WINDOW
        window = set(range(low, low + WINDOW) if near else first.qubits)
        taken: list[Fixed] = []
        left: list[Fixed] = []
        for gate in gates:
            fits = window.issuperset(gate.qubits)
            (taken if fits else left).append(gate)
            if not fits:
                window.difference_update(gate.qubits)
        top = max(max(gate.qubits) for gate in taken)
        blocks.append(Block.of(taken, range(0 if top < WINDOW else low, top + 1) if near else first.qubits))
        gates = left
    return blocks


class Program:
    """A feature map as steps on state vectors.

    Unless `whole`, it lacks the constant gates at the map's end, which cancel in every overlap.
    """

    def __init__(self, encoding: Encoding, whole: bool) -> None:
        n = encoding.qubits
        first, *rest = layers(encoding.gates if whole else up_to_last_turns(encoding.gates))
        self.start = reduce(lambda states, block: block(states), _blocks(first), np.eye(1, 1 << n, dtype=complex))
        self.steps: list[Phases | Block] = []
        for at, layer in enumerate(rest):
            self.steps += _blocks(layer) if at % 2 else [Phases(layer, n)]
        self.batch = max(1, BATCH_AMPLITUDES >> n)

    def _batch(self, angles: Array) -> Array:
        states, key, phases = self.start, None, self.start
        for step in self.steps:
            if isinstance(step, Block):
                states = step(states)
                continue
            if step.key != key:  # maps repeat their layer
                key, phases = step.key, step(angles)
            states = states * phases
        return states

    def over_states[T](self, angles: Array, use: Callable[[slice, Array], T]) -> list[T]:
        """Compute the states in cache-sized batches, and return `use(rows, states)` for each batch."""
        return thread_map(lambda rows: use(rows, self._batch(angles[rows])), spans(len(angles), self.batch))

    def states(self, angles: Array) -> Array:
        return np.concatenate(self.over_states(angles, lambda _, states: states))

    def gradient(self, angles: Array, states: Array, covectors: Array) -> Array:
        """Return the derivative of 2 Re <covector|state> by each angle, in one pass backwards (adjoint method)."""

        def backwards(rows: slice) -> Array:
            count = rows.stop - rows.start
            both = np.concatenate([states[rows], covectors[rows]])
            found = np.zeros((angles.shape[1] + 1, count))  # constant terms go to the last row
            undoing: dict[tuple[bytes, ...], Array] = {}
            for step in reversed(self.steps):
                if isinstance(step, Block):
                    both = step.inverse(both)
                    continue
                np.add.at(found, step.columns, step.parities((both[count:].conj() * both[:count]).imag).T)
                if step is not self.steps[0]:
                    if step.key not in undoing:
                        undoing[step.key] = step(angles[rows]).conj()
                    both.reshape(2, count, -1)[...] *= undoing[step.key]
            return found[:-1].T

        return np.concatenate(thread_map(backwards, spans(len(angles), self.batch)))


@memoize(16)
def _build_program(encoding: Encoding, whole: bool) -> Program:
    return Program(encoding, whole)


def program(encoding: Encoding, whole: bool = False) -> Program:
    return _build_program(encoding.without_formula, whole)


def reduced_states(encoding: Encoding, angles: Array, groups: Sequence[tuple[int, ...]]) -> list[Array]:
    """Return each group's density matrices [point, i, j], with its first qubit as the highest bit."""
    n = encoding.qubits

    def of_group(states: Array, group: tuple[int, ...]) -> Array:
        moved = np.moveaxis(states.reshape(-1, *[2] * n), [n - qubit for qubit in group], range(1, len(group) + 1))
        rows = moved.reshape(len(states), 1 << len(group), -1)
        return np.asarray(np.vecdot(rows[:, None], rows[:, :, None]))

    parts = program(encoding, whole=True).over_states(angles, lambda _, states: [of_group(states, g) for g in groups])
    return [np.concatenate(batches) for batches in zip(*parts)]
