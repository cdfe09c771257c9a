"""The noisy engine for wide, shallow circuits: Pauli coefficients as a matrix product, on a line or a tree."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.common.threads import spans
from qhw.simulation.noisy import NoisyCircuit
from qhw.simulation.pauli import Fusion, Step
from qhw.simulation.tree import Tree, TreeState

MAX_SIDE = 1024  # of a matrix to factorise: on a line, a bond of 256
MAX_VALUES = 2**23  # in that matrix
FINEST, COARSEST = 3e-4, 5e-3
ENTRIES_AT_ONCE = 24


class TooEntangled(InputError):
    def __init__(self, width: int) -> None:
        super().__init__(
            f"This circuit on {width} qubits is too entangled for engine: mps, which would need a bond above "
            f"{MAX_SIDE // 4} to be accurate. Use a shallower map or fewer qubits; or backend.engine: aer, with a "
            "shot budget."
        )


def tolerance_for(shots: int) -> float:
    """Return the truncation error to allow with this many shots an entry, or with 0 infinitely many."""
    return min(max(0.2 / math.sqrt(shots or math.inf), FINEST), COARSEST)


def cut_seconds(sides: tuple[int, int]) -> float:
    """Return rough core-seconds to apply one gate to one entry."""
    small, large = sides
    return 3e-6 + 5e-8 * small**2 + 1.5e-10 * small**3 + small * large * (8e-9 + 4e-11 * small)


@dataclass
class _Block:
    """Steps that follow each other on one pair of qubits, and so need only one cut."""

    qubits: tuple[int, ...]
    steps: list[Step] = field(default_factory=list)

    def matrix(self, cos: Array, sin: Array) -> Array:
        """Return [entry, out of each qubit..., in of each qubit...], from the table's cosines and sines."""
        inputs: dict[int, int] = {}
        for step in reversed(self.steps):
            inputs |= dict(zip(step.qubits, step.tensor.shape[len(step.qubits) :] if step.column < 0 else [4]))
        sizes = [inputs[qubit] for qubit in self.qubits]
        product = np.eye(math.prod(sizes)).reshape(1, *sizes, -1)
        for step in self.steps:
            count, axis = len(step.qubits), 1 + self.qubits.index(step.qubits[0])
            matrix = _rotations(cos[:, step.column], sin[:, step.column]) if step.column >= 0 else step.tensor[None]
            before, outputs = product.shape[1:axis], matrix.shape[1 : 1 + count]
            matrix = matrix.reshape(len(matrix), 1, math.prod(outputs), -1)
            applied = matrix @ product.reshape(len(product), math.prod(before), matrix.shape[-1], -1)
            product = applied.reshape(len(applied), *before, *outputs, *product.shape[axis + count :])
        return product.reshape(*product.shape[:-1], *sizes)


def _rotations(cos: Array, sin: Array) -> Array:
    matrices = np.zeros((len(cos), 16))
    matrices[:, 0] = matrices[:, 15] = 1
    matrices[:, 5] = matrices[:, 10] = cos
    matrices[:, 6], matrices[:, 9] = -sin, sin
    return matrices.reshape(-1, 4, 4)


def _blocks(steps: list[Step]) -> list[_Block]:
    blocks: list[_Block] = []
    last: dict[int, _Block] = {}
    for step in steps:
        block = last.get(step.qubits[0])
        if block is None or block is not last.get(step.qubits[-1]):
            blocks.append(block := _Block(step.qubits))
            last |= dict.fromkeys(step.qubits, block)
        block.steps.append(step)
    return blocks


class MpsEngine:
    def __init__(self, circuit: NoisyCircuit) -> None:
        self.circuit, self.blocks = circuit, _blocks(Fusion(circuit).steps)
        pairs = [block.qubits for block in self.blocks if len(block.qubits) == 2]
        self.tree = Tree.spanning(circuit.width, pairs)
        self.paths: dict[tuple[int, ...], list[int]] = {pair: self.tree.path(*pair) for pair in set(pairs)}
        self.cuts = sum(2 * len(self.paths[pair]) - 3 for pair in pairs)
        self.batch = ENTRIES_AT_ONCE if self.cuts < 4 * circuit.width else 4  # deeper circuits have larger tensors
        # Cuts mostly remove rare errors, so along a wide circuit they add up in the number of flipped bits.
        self._growth = max(circuit.width / 10, 1)

    def truncation(self, state: TreeState) -> float:
        """Return an estimate of the largest error that cuts left in the chance of an outcome or a number of flips."""
        return math.sqrt(self._growth * state.discarded.max())

    def evolve(self, table: Array, tolerance: float, most_seconds: float = math.inf) -> TreeState:
        """Return the outcome probabilities of each row of angles, readout errors included.

        Bonds grow until the `truncation` is within `tolerance`. Raises TooEntangled if they cannot, or if an entry
        would take more than `most_seconds`.
        """
        state, cos, sin = TreeState(self.tree, len(table)), np.cos(table), np.sin(table)

        def on_neighbours(first: int, second: int, gate: Array | None) -> None:
            nonlocal most_seconds
            if self.tree.parent[first] == second:
                second, gate = first, None if gate is None else gate.transpose(0, 2, 1, 4, 3)
            sides = state.shape_of_cut(second)
            most_seconds -= cut_seconds(sides)
            if sides[0] > MAX_SIDE or math.prod(sides) > MAX_VALUES or most_seconds < 0:
                raise TooEntangled(self.circuit.width)
            state.on_edge(second, gate, tolerance**2 / self._growth / self.cuts)

        for block in self.blocks:
            if len(block.qubits) == 1:
                state.on_qubit(block.qubits[0], block.matrix(cos, sin))
                continue
            *detour, last = itertools.pairwise(self.paths[block.qubits])
            for first, second in detour:
                on_neighbours(first, second, None)
            on_neighbours(*last, block.matrix(cos, sin))
            for first, second in reversed(detour):
                on_neighbours(first, second, None)
        return state

    def outcomes(self, state: TreeState) -> Array:
        """Return the probabilities [entry, outcome] of a state."""
        return np.maximum(self.circuit.in_bit_order(state.distribution()), 0)

    def means(self, state: TreeState, weights: Array) -> Array:
        """Return [entry, observable] for products of one weight a bit, given as [bit, outcome, observable]."""
        by_qubit = np.ones((self.circuit.width, *weights.shape[1:]), weights.dtype)
        by_qubit[self.circuit.measured] = weights
        return state.means(by_qubit)

    def probabilities(self, table: Array, first_point: Array) -> Array:
        return np.concatenate(
            [self.outcomes(self.evolve(table[rows], FINEST)) for rows in spans(len(table), self.batch)]
        )
