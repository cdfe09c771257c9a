"""Small groups of qubits: the bases in which to measure them, and their reduced states as vectors."""

import itertools
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.spec.models import MAX_SUBSYSTEM_QUBITS, Kernel

type Groups = tuple[tuple[int, ...], ...]

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_PAIRWISE_CODE = np.array([[1, 0, 1, 1], [0, 1, 1, 2]])  # any two of its columns take all nine pairs of values


def subsets(group: tuple[int, ...]) -> list[tuple[int, ...]]:
    """List a group's subsets without the empty one, the smallest first."""
    return [part for size in range(len(group)) for part in itertools.combinations(group, size + 1)]


@dataclass(frozen=True)
class Subsystems:
    """A point's vector holds the mean of every Pauli string that lies within a group, shaped [row, 3].

    The means are scaled so that half a squared distance between vectors is the summed squared Frobenius distance
    between reduced states. For single qubits they are the Bloch vectors.
    """

    groups: Groups
    """Each in rising order."""
    qubits: int

    @classmethod
    def each_of(cls, qubits: int) -> Subsystems:
        return cls(tuple((qubit,) for qubit in range(qubits)), qubits)

    @classmethod
    def of(cls, kernel: Kernel, qubits: int) -> Subsystems:
        """Return those of a kernel whose `subsystems` are listed, or are single qubits."""
        listed = kernel.subsystems
        return cls(tuple(map(tuple, listed)), qubits) if isinstance(listed, list) else cls.each_of(qubits)

    def with_every_qubit(self) -> Subsystems:
        """Add the qubits that lie in no group, since readout is calibrated for all."""
        rest = sorted(set(range(self.qubits)).difference(*self.groups))
        return Subsystems((*self.groups, *((qubit,) for qubit in rest)), self.qubits)

    @cached_property
    def _weights(self) -> Counter[tuple[int, ...]]:
        weights: Any = Counter()
        for group in self.groups:
            weights.update(dict.fromkeys(subsets(group), 2.0 ** (1 - len(group))))
        return Counter(weights)

    @cached_property
    def supports(self) -> list[tuple[int, ...]]:
        """The sets of qubits whose parities are read, the smallest first."""
        return sorted(self._weights, key=lambda support: (len(support), support))

    @cached_property
    def membership(self) -> Array:
        """[support, qubit]."""
        return np.array([np.bincount(support, minlength=self.qubits) for support in self.supports], np.uint8)

    @cached_property
    def scales(self) -> Array:
        sizes = [3 ** len(support) for support in self.supports]
        return np.repeat(np.sqrt([self._weights[support] for support in self.supports]), sizes)

    @cached_property
    def bases(self) -> Array:
        """[basis, qubit], with 0 to 2 for X to Z. Every group meets every Pauli string equally often."""
        partners: list[set[int]] = [set() for _ in range(self.qubits)]
        for group in self.groups:
            for qubit in group:
                partners[qubit].update(group)
        colours: dict[int, int] = {}
        for qubit, others in enumerate(partners):
            colours[qubit] = min(set(range(len(others) + 1)) - {colours[q] for q in others if q in colours})
        if (count := 1 + max(colours.values())) > MAX_SUBSYSTEM_QUBITS:
            raise InputError("kernel.subsystems overlap too much to be measured side by side. List fewer of them.")
        pairwise = max(map(len, self.groups)) == 2
        words = np.array(list(itertools.product(range(3), repeat=2 if pairwise else count)))
        return np.asarray((words @ _PAIRWISE_CODE % 3 if pairwise else words)[:, list(colours.values())])

    def averaging(self, bases: Array) -> Any:
        """Return the sparse matrix [basis and support, Pauli string] that turns parities into vectors.

        Strings that these bases never measure are left out.
        """
        starts = np.cumsum([0, *(3 ** len(support) for support in self.supports)])
        strings = [np.ravel_multi_index(tuple(bases[:, own].T), (3,) * len(own)) for own in self.supports]
        met, places, times = np.unique(
            (np.column_stack(strings) + starts[:-1]).ravel(), return_inverse=True, return_counts=True
        )
        return csr_array(((self.scales[met] / times)[places], (np.arange(len(places)), places)))

    def vectors(self, reduced: list[Array]) -> Array:
        """Return [point, row, 3] from each group's density matrices [point, i, j], its first qubit the highest bit."""
        means = {}
        for group, matrices in zip(self.groups, reduced):
            size = len(group)
            table = matrices.reshape(len(matrices), *[2] * 2 * size)
            for left in range(size, 0, -1):
                table = np.tensordot(table, _PAULIS, ((1, 1 + left), (2, 1)))
            for support in subsets(group):
                chosen = (slice(1, None) if qubit in support else 0 for qubit in group)
                means[support] = table[:, *chosen].real.reshape(len(table), -1)
        flat = np.hstack([means[support] for support in self.supports]) * self.scales
        return np.asarray(flat.reshape(len(flat), -1, 3))
