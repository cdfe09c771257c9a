"""Simulate wide circuits as matrix product states, one for each point, in batches of points."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from qhw.circuits.gates import Fixed, Gate, ZRotation, cx, up_to_last_turns
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.common.threads import spans, thread_map

MAX_BOND = 64
NEGLIGIBLE = 1e-24  # of a state's weight
_POINTS = 32
_SWAP = np.eye(4)[[0, 2, 1, 3]]


def _on_neighbours(gate: Gate) -> Iterator[Gate]:
    """Yield an equivalent sequence of gates, each on one qubit or on two neighbours."""
    low, high = min(gate.qubits), max(gate.qubits)
    if len(gate.qubits) > 2 and isinstance(gate, ZRotation):
        ladder = [cx(a, b) for a, b in itertools.pairwise(gate.qubits)]
        parts: list[Gate] = [*ladder, ZRotation(gate.qubits[-1:], gate.column), *reversed(ladder)]
        for part in parts:
            yield from _on_neighbours(part)
        return
    swaps = [Fixed("swap", (at, at + 1), _SWAP) for at in range(low, high - 1)]
    moved = tuple(high - 1 if qubit == low and swaps else qubit for qubit in gate.qubits)
    yield from swaps
    yield ZRotation(moved, gate.column) if isinstance(gate, ZRotation) else Fixed(gate.name, moved, gate.matrix)
    yield from reversed(swaps)


def entangling_load(encoding: Encoding) -> tuple[int, int]:
    """Return a bound on the bits of entanglement across any cut, and the number of gates between neighbours."""
    bits = np.zeros(encoding.qubits + 1, dtype=int)
    steps = 0
    for gate in up_to_last_turns(encoding.gates):
        low, high = min(gate.qubits), max(gate.qubits)
        bits[low:high] += 1 if gate.diagonal or getattr(gate, "name", "") == "cx" else 2
        steps += max(2 * (high - low) - 1, 0)
    return int(bits.max()), steps


class States:
    """The matrix product states of a batch of points.

    Each site is a tensor [point, left bond, bit, right bond], orthonormal on both sides of a moving centre.
    """

    def __init__(self, encoding: Encoding, angles: Array, whole: bool = False) -> None:
        zero = np.zeros((len(angles), 1, 2, 1), complex)
        zero[:, :, 0] = 1
        self.sites = [zero] * encoding.qubits
        self.centre = 0
        self.discarded = np.zeros(len(angles))
        gates = encoding.gates if whole else up_to_last_turns(encoding.gates)
        for gate in itertools.chain.from_iterable(map(_on_neighbours, gates)):
            if isinstance(gate, ZRotation):
                signs = [1, -1] if len(gate.qubits) == 1 else [1, -1, -1, 1]
                matrix = np.exp(-0.5j * angles[:, gate.column, None] * signs)[:, :, None] * np.eye(len(signs))
            else:  # the left site's bit must be the high one
                matrix = (_SWAP @ gate.matrix @ _SWAP if gate.qubits[0] < gate.qubits[-1] else gate.matrix)[None]
            if len(gate.qubits) == 1:
                self.sites[gate.qubits[0]] = matrix[:, None] @ self.sites[gate.qubits[0]]
            else:
                self._on_pair(min(gate.qubits), matrix)

    def _move_centre(self, to: int) -> None:
        while self.centre != to:
            at, site = self.centre, self.sites[self.centre]
            points, left, _, right = site.shape
            if at < to:
                q, r = np.linalg.qr(site.reshape(points, 2 * left, right))
                following = r @ self.sites[at + 1].reshape(points, right, -1)
                self.sites[at : at + 2] = (q.reshape(points, left, 2, -1), following.reshape(points, r.shape[1], 2, -1))
            else:
                q, r = np.linalg.qr(site.reshape(points, left, 2 * right).mT)
                self.sites[at - 1 : at + 1] = (self.sites[at - 1] @ r.mT[:, None], q.mT.reshape(points, -1, 2, right))
            self.centre += 1 if at < to else -1

    def _on_pair(self, at: int, matrix: Array) -> None:
        self._move_centre(min(max(self.centre, at), at + 1))
        first, second = self.sites[at : at + 2]
        points, left, right = len(first), first.shape[1], second.shape[3]
        joint = first.reshape(points, 2 * left, -1) @ second.reshape(points, -1, 2 * right)
        joint = matrix[:, None] @ joint.reshape(points, left, 4, right)
        u, values, v = np.linalg.svd(joint.reshape(points, 2 * left, 2 * right), full_matrices=False)
        bond = min(MAX_BOND, int((values**2 > NEGLIGIBLE).sum(axis=1).max()))
        self.discarded += (values[:, bond:] ** 2).sum(axis=1)
        values = values[:, :bond] / np.linalg.norm(values[:, :bond], axis=1, keepdims=True)
        self.sites[at] = u[:, :, :bond].reshape(points, left, 2, bond)
        self.sites[at + 1] = (values[:, :, None] * v[:, :bond]).reshape(points, bond, 2, right)
        self.centre = at + 1

    def reduced(self, group: tuple[int, ...]) -> Array:
        """Return the density matrices [point, i, j] of these qubits, which are in rising order."""
        self._move_centre(group[0])
        points, bond = self.sites[group[0]].shape[:2]
        edge = np.broadcast_to(np.eye(bond), (points, 1, 1, bond, bond))
        for qubit in range(group[0], group[-1] + 1):
            site = self.sites[qubit]
            half = np.einsum("pijab,pasc->pisjbc", edge, site, optimize=True)
            pattern = "pisjbc,pbtd->pisjtcd" if qubit in group else "pisjbc,pbsd->pijcd"
            edge, size = np.einsum(pattern, half, site.conj(), optimize=True), edge.shape[1] << (qubit in group)
            edge = edge.reshape(points, size, size, *edge.shape[-2:])
        return np.asarray(np.trace(edge, axis1=3, axis2=4))

    def overlaps(self, other: States) -> Array:
        """Return |<self|other>|² for all pairs of points. Each site takes two batches of matrix products."""
        rows, columns = len(self.discarded), len(other.discarded)
        edge = np.ones((rows, 1, columns, 1), complex)
        for mine, theirs in zip(self.sites, other.sites):
            bond = mine.shape[3]
            half = mine.conj().reshape(rows, -1, 2 * bond).mT @ edge.reshape(rows, mine.shape[1], -1)
            half = half.reshape(rows, 2, bond, columns, -1).transpose(3, 0, 2, 4, 1).reshape(columns, rows * bond, -1)
            edge = half @ theirs.reshape(columns, -1, theirs.shape[3])
            edge = edge.reshape(columns, rows, bond, -1).transpose(1, 2, 0, 3)
        return np.asarray(np.abs(edge[:, 0, :, 0]) ** 2)


def mps_kernel(encoding: Encoding, rows: Array, columns: Array | None = None) -> tuple[Array, float]:
    """Return the kernel, and the most weight that truncation took from any state."""

    def evolve(angles: Array) -> list[tuple[slice, States]]:
        return thread_map(lambda part: (part, States(encoding, angles[part])), spans(len(angles), _POINTS))

    left = evolve(rows)
    right = left if columns is None else evolve(columns)
    kernel = np.empty((len(rows), len(rows if columns is None else columns)))

    def fill(pair: tuple[tuple[slice, States], tuple[slice, States]]) -> None:
        (down, mine), (across, theirs) = pair
        kernel[down, across] = mine.overlaps(theirs)
        if columns is None:
            kernel[across, down] = kernel[down, across].T

    thread_map(
        fill, itertools.combinations_with_replacement(left, 2) if columns is None else itertools.product(left, right)
    )
    return kernel, max(float(states.discarded.max()) for _, states in left + right)


def mps_reduced_states(
    encoding: Encoding, angles: Array, groups: Sequence[tuple[int, ...]]
) -> tuple[list[Array], float]:
    def of_batch(rows: slice) -> tuple[list[Array], float]:
        states = States(encoding, angles[rows], whole=True)
        return [states.reduced(group) for group in groups], float(states.discarded.max())

    parts, lost = zip(*thread_map(of_batch, spans(len(angles), _POINTS)))
    return [np.concatenate(batches) for batches in zip(*parts)], max(lost)
