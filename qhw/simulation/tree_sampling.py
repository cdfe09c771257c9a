"""Draw whole bit strings from a tree of tensors: one qubit after another, each given those before it."""

import numpy as np

from qhw.common import Array
from qhw.common.threads import spans
from qhw.simulation.tree import TreeState, outer_product

SHOTS_AT_ONCE = 4096  # over all entries of a batch, which keeps its vectors in cache


class _Walk:
    """Shots of a few entries. Vectors on a bond are [entry, bond, shot]."""

    def __init__(self, state: TreeState, totals: list[Array], entries: slice, bits: Array, uniform: Array) -> None:
        self.children, self.bits, self.uniform = state.tree.children, bits, uniform
        self.sites = [site[entries].astype(np.float32) for site in state.sites]
        self.totals = [total[entries] for total in totals]

    def _summed(self, qubits: list[int]) -> Array:
        """Return the vector [entry, bonds, 1] that sums over all outcomes below these qubits."""
        return outer_product([np.ones((len(self.totals[0]), 1, 1), np.float32), *(self.totals[q] for q in qubits)])

    def _draw(self, qubit: int, above: Array) -> Array:
        """Draw a qubit's bit, and return what is then known on the bonds to its children."""
        site = self.sites[qubit].reshape(*self.sites[qubit].shape[:3], -1)
        if site.shape[2] == 1:  # not measured
            return np.asarray(site[:, :, 0].mT @ above)
        chances = (site @ self._summed(self.children[qubit])[:, None])[..., 0].mT @ above
        total = chances[:, 0] + chances[:, 1]
        # The sign of a vector is arbitrary, so only this ratio is a probability.
        self.bits[qubit] = one = self.uniform[qubit] < chances[:, 1] / total
        scale = 1 / np.where(one, chances[:, 1], chances[:, 0])
        chosen = np.stack([scale * ~one, scale * one], axis=1)
        return np.asarray(site.reshape(len(site), -1, site.shape[3]).mT @ outer_product([above, chosen]))

    def descend(self, qubit: int, above: Array) -> list[tuple[int, list[Array]]]:
        """Draw a subtree. Return its longest branch: each qubit, with the drawn vectors of its other children."""
        branch = []
        while True:
            below, children, sides = self._draw(qubit, above), self.children[qubit], list[Array]()
            for at, child in enumerate(children[:-1]):
                below = below.reshape(len(below), self.sites[child].shape[1], -1, below.shape[-1])
                own = (self._summed(children[at + 1 :]).mT[:, None] @ below)[:, :, 0]
                sides.append(self._drawn(self.descend(child, own)))
                below = np.einsum("ebrs,ebs->ers", below, sides[-1])
            branch.append((qubit, sides))
            if not children:
                return branch
            qubit, above = children[-1], below

    def _drawn(self, branch: list[tuple[int, list[Array]]]) -> Array:
        """Contract a subtree with the bits that were drawn in it."""
        vector = np.ones((len(self.totals[0]), 1, 1), np.float32)
        for qubit, sides in reversed(branch):
            site, one = self.sites[qubit], self.bits[qubit]
            chosen = np.stack([~one, one], axis=1)[:, : site.shape[2]]
            vector = site.reshape(*site.shape[:2], -1) @ outer_product([chosen, *sides, vector])
            vector /= np.abs(vector).max(axis=1, keepdims=True)
        return vector


def sample(state: TreeState, shots: int, rng: np.random.Generator) -> Array:
    """Return bits [qubit, entry, shot]; those of qubits that are not measured are 0."""
    width, entries = len(state.sites), len(state.discarded)
    totals = [total.astype(np.float32) for total in state.messages(np.ones((width, 2, 1)))]
    bits = np.zeros((width, entries, shots), bool)
    for rows in spans(entries, max(SHOTS_AT_ONCE // shots, 1)):
        for some in spans(shots, SHOTS_AT_ONCE):
            own = bits[:, rows, some]
            walk = _Walk(state, totals, rows, own, np.asarray(rng.random(own.shape, np.float32)))
            walk.descend(state.tree.order[0], np.ones((own.shape[1], 1, own.shape[2]), np.float32))
    return bits
