"""Noisy readings of a few qubits at any width: each group is simulated with only the steps in its light cone."""

from dataclasses import replace

import numpy as np

from qhw.common import Array
from qhw.mitigation.subsystems import Subsystems, subsets
from qhw.simulation.noisy import NoisyCircuit
from qhw.simulation.pauli import Fusion, Step, TwoStages, ending, split_steps

MAX_COEFFICIENTS = 4**10


def _in_cone(steps: list[Step], qubits: list[int]) -> list[Step]:
    reached, kept = set(qubits), []
    for step in reversed(steps):
        if not reached.isdisjoint(step.qubits):
            kept.append(step)
            reached.update(step.qubits)
    return kept[::-1]


def _few_at_a_time(steps: list[Step]) -> list[Step]:
    """Reorder steps so that few qubits are held at once: next finishes whichever needs the fewest new ones."""
    needs: dict[int, tuple[int, int]] = {}  # for each qubit, masks of the qubits and of the steps that it depends on
    for at, step in enumerate(steps):
        qubits, earlier = 0, 1 << at
        for qubit in step.qubits:
            own = needs.get(qubit, (1 << qubit, 0))
            qubits, earlier = qubits | own[0], earlier | own[1]
        needs |= dict.fromkeys(step.qubits, (qubits, earlier))
    started, done, ordered = 0, 0, []
    while needs:
        costs = {
            q: ((own & ~started).bit_count(), (earlier & ~done).bit_count()) for q, (own, earlier) in needs.items()
        }
        qubits, earlier = needs.pop(min(costs, key=costs.__getitem__))
        now, started, done = earlier & ~done, started | qubits, done | earlier
        while now:
            ordered.append(steps[(now & -now).bit_length() - 1])
            now &= now - 1
    return ordered


class _Cone:
    def __init__(self, circuit: NoisyCircuit, steps: list[Step], early: Array, bits: tuple[int, ...]) -> None:
        self.bits, read = bits, [circuit.measured[bit] for bit in bits]
        own = _in_cone(steps, read)
        last = {qubit: at for at, step in enumerate(own) for qubit in step.qubits}
        for qubit, at in last.items():
            matrix = ending(circuit, qubit, qubit in read)
            if own[at].column < 0:
                own[at] = replace(own[at])
                own[at].then(qubit, matrix)
            else:
                own.append(Step((qubit,), matrix))
        wire = {qubit: at for at, qubit in enumerate(sorted(last))}
        own = [replace(step, qubits=tuple(wire[qubit] for qubit in step.qubits)) for step in own]
        shared, rest = split_steps(own, early)
        self.stages = TwoStages(_few_at_a_time(shared), _few_at_a_time(rest), len(wire))
        self.places = np.argsort(np.argsort(read))

    def parities(self, table: Array, first_point: Array) -> dict[tuple[int, ...], Array]:
        """Return the mean sign of every subset of the bits."""
        chances, count = self.stages(table, first_point).astype(float), len(self.bits)
        signs = dict(zip(self.bits, 1 - 2 * (np.arange(1 << count) >> (count - 1 - self.places)[:, None] & 1)))
        chances /= chances.sum(axis=1, keepdims=True)
        return {part: chances @ np.prod([signs[bit] for bit in part], axis=0) for part in subsets(self.bits)}


class ConeEngine:
    def __init__(self, circuit: NoisyCircuit, early: Array, subsystems: Subsystems) -> None:
        """Prepare a cone for each group of bits, and stop at the first that is too large to hold."""
        self.supports, self.cones, steps = subsystems.supports, list[_Cone](), Fusion(circuit, ends=False).steps
        for bits in subsystems.groups:
            self.cones.append(cone := _Cone(circuit, steps, early, bits))
            self.fits = max(cone.stages.shared.peak, cone.stages.rest.peak) <= MAX_COEFFICIENTS
            if not self.fits:
                break

    def parities(self, table: Array, first_point: Array) -> Array:
        """Return the mean sign [entry, support], readout errors included."""
        found = {part: mean for cone in self.cones for part, mean in cone.parities(table, first_point).items()}
        return np.column_stack([found[support] for support in self.supports])
