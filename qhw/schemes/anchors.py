"""Anchors: circuits as deep as the real ones, whose overlaps are known in closed form."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qhw.circuits.gates import Fixed, ZRotation, split_tail
from qhw.circuits.maps import Encoding
from qhw.common import Array


@dataclass(frozen=True)
class Anchors:
    """The points with their entangling angles set to zero. Their overlaps are products of one-qubit ones."""

    encoding: Encoding
    angles: Array

    @classmethod
    def of(cls, encoding: Encoding, angles: Array) -> Self | None:
        """Return the anchors, or None if circuits without entangling angles would not show the same noise bias."""
        turns = [gate for gate in encoding.gates if isinstance(gate, ZRotation)]
        single, joint = ({turn.column for turn in turns if (len(turn.qubits) > 1) == wide} for wide in (False, True))
        entangles = any(isinstance(gate, Fixed) and len(gate.qubits) > 1 for gate in encoding.gates)
        merges_whole = not any(isinstance(gate, ZRotation) for gate in split_tail(encoding.gates)[0])
        if entangles or merges_whole or not joint or single & joint:
            return None
        if np.square(angles[:, sorted(joint)]).sum() > 0.5 * np.square(angles[:, sorted(single)]).sum():
            return None
        return cls(encoding, angles * ~np.isin(range(angles.shape[1]), sorted(joint)))

    def overlaps(self, first: Array, second: Array) -> Array:
        states = np.zeros((self.encoding.qubits, len(self.angles), 2), complex)
        states[..., 0] = 1
        for gate in self.encoding.gates:
            if isinstance(gate, Fixed):
                states[gate.qubits[0]] = states[gate.qubits[0]] @ gate.matrix.T
            elif len(gate.qubits) == 1:
                states[gate.qubits[0]] *= np.exp(0.5j * self.angles[:, gate.column, None] * [-1, 1])
        return np.asarray((np.abs((states[:, first].conj() * states[:, second]).sum(axis=2)) ** 2).prod(axis=0))
