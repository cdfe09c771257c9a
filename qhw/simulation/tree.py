"""A batch of states as tensor networks on a tree of qubits. On a line, that is a matrix product."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from qhw.common import Array


@dataclass(frozen=True)
class Tree:
    order: list[int]
    """The root first, and every qubit after its parent."""
    parent: list[int]
    """Negative for the root."""

    @classmethod
    def spanning(cls, width: int, pairs: Iterable[tuple[int, ...]]) -> Tree:
        """Return the tree that holds most of these pairs, rooted at a leaf."""
        lengths = 2.0 * np.eye(width, k=1)  # joins the parts that no gate does
        for (low, high), count in Counter(tuple(sorted(pair)) for pair in pairs).items():
            lengths[low, high] = 1 / count
        edges = minimum_spanning_tree(lengths)
        far_end = breadth_first_order(edges, 0, directed=False)[0][-1]
        order, parent = breadth_first_order(edges, far_end, directed=False)
        return cls(order.tolist(), parent.tolist())

    @cached_property
    def children(self) -> list[list[int]]:
        """Of each qubit, the one with the most descendants last."""
        sizes, found = [1] * len(self.order), [list[int]() for _ in self.order]
        for qubit in self.order[:0:-1]:
            sizes[self.parent[qubit]] += sizes[qubit]
            found[self.parent[qubit]].append(qubit)
        return [sorted(own, key=sizes.__getitem__) for own in found]

    def path(self, start: int, end: int) -> list[int]:
        place = {qubit: at for at, qubit in enumerate(self.order)}
        up, down = [start], [end]
        while up[-1] != down[-1]:
            deeper = max(up, down, key=lambda side: place[side[-1]])
            deeper.append(self.parent[deeper[-1]])
        return up + down[-2::-1]


class TreeState:
    """Each qubit has a tensor [entry, bond to its parent, own index, bonds to its children...].

    It is nearly orthonormal over all but the first bond, whose weights are in `spectra`. Noise is too weak to spoil
    that, so a gate's bond is cut without a sweep over the other qubits.
    """

    def __init__(self, tree: Tree, entries: int) -> None:
        self.tree = tree
        self.sites = [np.ones((entries, 1, 1, *[1] * len(children))) for children in tree.children]
        self.spectra = [np.ones((entries, 1))] * len(self.sites)
        self.discarded = np.zeros(entries)
        """The share of its squared norm that each state has lost."""
        self.cuts: list[tuple[int, int]] = []
        """The shape of every matrix that was factorised, smaller side first."""

    def on_qubit(self, qubit: int, matrix: Array) -> None:
        site = self.sites[qubit]
        self.sites[qubit] = (matrix[:, None] @ site.reshape(*site.shape[:3], -1)).reshape(
            *site.shape[:2], -1, *site.shape[3:]
        )

    def shape_of_cut(self, child: int) -> tuple[int, int]:
        """Return a bound on the sides of the matrix that a gate between a qubit and its parent would factorise."""
        upper, lower = self.sites[self.tree.parent[child]], self.sites[child]
        sides = (4 * math.prod(site.shape[1:]) // site.shape[2] // lower.shape[1] for site in (upper, lower))
        small, large = sorted(sides)
        return small, large

    def on_edge(self, child: int, gate: Array | None, allowance: float) -> None:
        """Apply a gate [entry, parent out, child out, parent in, child in]; with None, exchange the two qubits.

        The bond keeps as few directions as lose at most `allowance` of the squared norm.
        """
        parent = self.tree.parent[child]
        axis = 3 + self.tree.children[parent].index(child)
        upper, lower = np.moveaxis(self.sites[parent], (2, axis), (-2, -1)), self.sites[child]
        entries, bond, outer = len(lower), lower.shape[1], upper.shape[1:-2]
        joint = upper.reshape(entries, -1, bond) @ lower.reshape(entries, bond, -1)
        joint = joint.reshape(entries, math.prod(outer), upper.shape[-2], lower.shape[2], -1)
        if gate is None:
            joint = joint.swapaxes(2, 3)
        else:
            matrix = gate.reshape(len(gate), 1, gate.shape[1] * gate.shape[2], -1)
            joint = matrix @ joint.reshape(*joint.shape[:2], matrix.shape[-1], -1)
            joint = joint.reshape(*joint.shape[:2], *gate.shape[1:3], -1)
        own, columns = joint.shape[2:4], joint.shape[3] * joint.shape[4]
        joint = joint.reshape(entries, outer[0], -1, columns)
        weighted = (joint * self.spectra[parent][:, :, None, None]).reshape(entries, -1, columns)
        directions, self.spectra[child], norm = self._leading(weighted, allowance)
        upper = (joint.reshape(entries, -1, columns) @ directions.mT) / norm[:, None, None]
        self.sites[parent] = np.moveaxis(upper.reshape(entries, *outer, own[0], -1), (-2, -1), (2, axis))
        self.sites[child] = directions.reshape(entries, -1, own[1], *lower.shape[3:])

    def _leading(self, matrix: Array, allowance: float) -> tuple[Array, Array, Array]:
        """Return the leading right singular vectors as rows, their values at unit norm, and the norm."""
        wide = matrix.shape[1] < matrix.shape[2]
        self.cuts.append((min(matrix.shape[1:]), max(matrix.shape[1:])))
        # Several times faster than an SVD, and the squares that matter are far above rounding.
        squares, vectors = np.linalg.eigh(matrix @ matrix.mT if wide else matrix.mT @ matrix)
        total = squares.sum(axis=1)
        shares = np.maximum(squares, 0) / total[:, None]
        kept = shares.cumsum(axis=1) > allowance
        self.discarded += (shares * ~kept).sum(axis=1)
        bond = slice(-int(kept.sum(axis=1).max()), None)
        values = np.sqrt(shares[:, bond]) * kept[:, bond]
        directions = vectors[:, :, bond].mT * kept[:, bond, None]
        if wide:
            directions = directions @ matrix / np.sqrt(np.where(kept, squares, 1))[:, bond, None]
        return directions, values, np.sqrt(total)

    def messages(self, weights: Array) -> list[Array]:
        """Contract each qubit's subtree with `weights` [qubit, outcome, observable], as [entry, bond, observable].

        Each is scaled by a factor of its entry, so only ratios between observables have a meaning.
        """
        found = [np.empty(0)] * len(self.sites)
        for qubit in reversed(self.tree.order):
            site = self.sites[qubit]
            below = outer_product(
                [weights[None, qubit, : site.shape[2]], *(found[c] for c in self.tree.children[qubit])]
            )
            message = site.reshape(*site.shape[:2], -1) @ below
            found[qubit] = message / np.abs(message).max(axis=(1, 2), keepdims=True)
        return found

    def means(self, weights: Array) -> Array:
        """Return [entry, observable] for products of one weight a qubit, given as [qubit, outcome, observable]."""
        with_total = np.concatenate([np.ones((len(weights), 2, 1)), weights], axis=2)
        root = self.messages(with_total)[self.tree.order[0]][:, 0]
        return np.asarray(root[:, 1:] / root[:, :1])

    def distribution(self) -> Array:
        """Return [entry, outcome of qubit 0, outcome of qubit 1, ...]."""
        found: dict[int, tuple[Array, list[int]]] = {}
        for qubit in reversed(self.tree.order):
            table, qubits = self.sites[qubit], [qubit]
            for child in self.tree.children[qubit]:
                below, theirs = found.pop(child)
                table = np.moveaxis(table, 3, -1)
                table = (table.reshape(len(table), -1, table.shape[-1]) @ below).reshape(*table.shape[:-1], -1)
                qubits += theirs
            found[qubit] = table.reshape(*table.shape[:2], -1), qubits
        table, qubits = found[self.tree.order[0]]
        table = (table / table.sum(axis=2, keepdims=True)).reshape(-1, *(self.sites[q].shape[2] for q in qubits))
        return np.asarray(table.transpose(0, *(1 + np.argsort(qubits))))


def outer_product(factors: list[Array]) -> Array:
    """Multiply arrays [entry, index, column] out over their middle axes, the first one slowest."""
    product = factors[0]
    for factor in factors[1:]:
        product = product[:, :, None] * factor[:, None]
        product = product.reshape(len(product), -1, product.shape[-1])
    return product
