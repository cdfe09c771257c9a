"""Compute noisy means with a number of simulations linear in the points, for circuits that split in two.

If the gates of the first point all come before those of the second, a mean is Tr(E_j rho_i): each first
point runs forwards once, each second point backwards once for each observable, and a product does the rest.
"""

from dataclasses import replace

import numpy as np

from qhw.common import Array
from qhw.common.threads import spans
from qhw.simulation.noisy import NoisyCircuit
from qhw.simulation.pauli import Fusion, Stage, Step, run_batches, split_steps

MAX_BYTES = 2**31


def _backwards(step: Step) -> Step:
    if step.column >= 0:
        return step
    count = len(step.qubits)
    return replace(step, tensor=step.tensor.transpose(*range(count, 2 * count), *range(count)))


class Halves:
    def __init__(self, circuit: NoisyCircuit, of_first: Array, of_second: Array) -> None:
        """Split the circuit into a half for each point, if it can be; `splits` says whether it could.

        The masks mark the columns that depend on each point. A rotation that depends on both becomes two.
        """
        self.circuit, columns = circuit, len(of_first)
        steps = []
        for step in Fusion(circuit).steps:
            steps += [step] * bool(step.column < 0 or of_first[step.column])
            steps += [replace(step, column=columns + step.column)] * bool(step.column >= 0 and of_second[step.column])
        first, second = split_steps(steps, np.arange(2 * columns) < columns)
        self.splits = not any(0 <= step.column < columns for step in second)
        self._forwards = Stage(first, [1] * circuit.width)
        ends = [2 if qubit in circuit.measured else 1 for qubit in range(circuit.width)]
        self._backwards = Stage([_backwards(step) for step in reversed(second)], ends)

    def fits(self, points: int) -> bool:
        return self.splits and 4 * points * self._forwards.peak <= MAX_BYTES

    def means(self, firsts: Array, seconds: Array, weights: Array) -> Array:
        """Return the means [first point, second point, observable].

        `firsts` and `seconds` hold each point's angles, and `weights` is [observable, outcome].
        """
        measured, count = self.circuit.measured, len(weights)
        by_qubit = weights.reshape(count, *[2] * len(measured)).transpose(0, *(1 + np.argsort(measured[::-1])))
        starts = by_qubit.reshape(count, -1).astype(np.float32)
        states = run_batches(self._forwards, np.ones((1, 1), np.float32), np.zeros(len(firsts), int), firsts)
        parts = []
        for rows in spans(len(seconds), max(MAX_BYTES // (16 * count * self._backwards.peak), 1)):
            table = np.repeat(np.hstack([seconds[rows], -seconds[rows]]), count, axis=0)
            parts.append(states @ run_batches(self._backwards, starts, np.arange(len(table)) % count, table).T)
        return np.hstack(parts).reshape(len(firsts), len(seconds), count)
