"""The simulators: one table for ideal kernels, and one for noisy circuits."""

import math
from collections.abc import Callable
from typing import Protocol

from qhw.analysis.classical import gaussian_kernel
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.mitigation.subsystems import Groups
from qhw.simulation import gram, ideal_cones, mps, quadrature, statevector
from qhw.simulation.noisy import NoisyCircuit
lazy from qhw.simulation.noisy_mps import MpsEngine
lazy from qhw.simulation.pauli import PauliEngine
lazy from qhw.simulation.reference import AerEngine

ALWAYS_DENSE_QUBITS = 16
MAX_MPS_STEPS = 20_000
MAX_MPS_BITS = 24  # a cut that may hold more is seldom approximated by 6


class IdealEngine(Protocol):
    """Computes a feature map's states without noise. A truncation is the most weight that any state lost.

    `groups` are the qubits whose reduced states are wanted; none are given for fidelities.
    """

    def fits(self, encoding: Encoding, groups: Groups) -> bool:
        """Whether to use this engine, given that those before it in the table have declined."""

    def resources(self, encoding: Encoding, points: int, groups: Groups) -> tuple[float, float]:
        """Return rough core-seconds and bytes for the kernel of this many points."""

    def kernel(self, encoding: Encoding, rows: Array, columns: Array | None) -> tuple[Array, float]:
        """Return the fidelities between two tables of angles, or of one with itself, and the truncation."""

    def reduced_states(self, encoding: Encoding, angles: Array, groups: Groups) -> tuple[list[Array], float]:
        """Return each group's density matrices [point, i, j], its first qubit the highest bit, and the truncation."""


class StateVectors:
    def fits(self, encoding: Encoding, groups: Groups) -> bool:
        if encoding.qubits <= ALWAYS_DENSE_QUBITS:
            return True
        return encoding.qubits <= gram.MAX_QUBITS and mps.entangling_load(encoding)[0] > 4

    def resources(self, encoding: Encoding, points: int, groups: Groups) -> tuple[float, float]:
        size = 2.0**encoding.qubits
        if groups:
            return points * size * (2e-8 + 4e-9 * len(groups)), 128 * size
        return points * size * (2e-8 + 3e-11 * points), min(16 * points * size, gram.STATE_BYTES) + 128 * size

    def kernel(self, encoding: Encoding, rows: Array, columns: Array | None) -> tuple[Array, float]:
        return gram.state_kernel(encoding, rows, columns), 0.0

    def reduced_states(self, encoding: Encoding, angles: Array, groups: Groups) -> tuple[list[Array], float]:
        return statevector.reduced_states(encoding, angles, groups), 0.0


class ClosedForm(StateVectors):
    """For the Gaussian map, which has no qubits."""

    def fits(self, encoding: Encoding, groups: Groups) -> bool:
        return not encoding.qubits

    def kernel(self, encoding: Encoding, rows: Array, columns: Array | None) -> tuple[Array, float]:
        return gaussian_kernel(rows, rows if columns is None else columns), 0.0


def create_iqp_states(encoding: Encoding, angles: Array, max_terms: float = math.inf) -> quadrature.IqpStates:
    """Return the states of an IQP map for rows of `angles`, with at most `max_terms` terms for each row."""
    fields = angles[:, : encoding.qubits] / 2
    return quadrature.IqpStates(fields, encoding.coupling(angles), encoding.iqp_layers, max_terms)


class Quadrature(StateVectors):
    """For IQP maps. It raises BeyondQuadrature where it does not converge, or where state vectors are cheaper."""

    def fits(self, encoding: Encoding, groups: Groups) -> bool:
        return bool(encoding.iqp_layers) and not groups and encoding.qubits > ALWAYS_DENSE_QUBITS

    def _dense(self, encoding: Encoding, points: int) -> tuple[float, float]:
        return super().resources(encoding, points, ()) if encoding.qubits <= gram.MAX_QUBITS else (math.inf, 0)

    def resources(self, encoding: Encoding, points: int, groups: Groups) -> tuple[float, float]:
        terms, n = points * 8.0 ** min(encoding.iqp_layers, 4), encoding.qubits
        own = (
            quadrature.seconds_for(terms, terms / 2 + 8 * terms / points, n),
            min(43 * terms * n, quadrature.HELD_BYTES),
        )
        return min(own, self._dense(encoding, points))

    def kernel(self, encoding: Encoding, rows: Array, columns: Array | None) -> tuple[Array, float]:
        n, tables = encoding.qubits, [rows] if columns is None else [rows, columns]
        pairs = len(rows) * (len(rows) / 2 if columns is None else len(columns))
        affordable = self._dense(encoding, sum(map(len, tables)))[0] / quadrature.seconds_for(pairs, 1, n)
        most_terms = 2 * math.sqrt(affordable)  # few points need the most
        states = [create_iqp_states(encoding, table, most_terms) for table in tables]
        if states[0].terms * states[-1].terms > affordable * len(rows) * len(tables[-1]):
            raise quadrature.BeyondQuadrature("State vectors are cheaper.")
        return quadrature.fidelities(*states), 0.0


class LightCones(StateVectors):
    def fits(self, encoding: Encoding, groups: Groups) -> bool:
        return encoding.qubits > ideal_cones.MAX_QUBITS and bool(groups and ideal_cones.cones_of(encoding, groups))

    def resources(self, encoding: Encoding, points: int, groups: Groups) -> tuple[float, float]:
        sizes = [2**cone.qubits for cone, _ in ideal_cones.cones_of(encoding, groups)]
        return sum(2e-3 + 4e-8 * points * size for size in sizes), 256.0 * points * len(groups)

    def reduced_states(self, encoding: Encoding, angles: Array, groups: Groups) -> tuple[list[Array], float]:
        return ideal_cones.reduced_states(encoding, angles, groups), 0.0


class MatrixProductStates:
    def fits(self, encoding: Encoding, groups: Groups) -> bool:
        bits, steps = mps.entangling_load(encoding)
        return bool(encoding.gates) and steps <= MAX_MPS_STEPS and bits <= MAX_MPS_BITS

    def resources(self, encoding: Encoding, points: int, groups: Groups) -> tuple[float, float]:
        bits, steps = mps.entangling_load(encoding)
        bond, overlaps = min(2**bits, mps.MAX_BOND), 0 if groups else points**2 * encoding.qubits
        seconds = points * steps * (2e-5 + 3e-8 * bond**3) + overlaps * (1e-7 + 1e-9 * bond**3)
        return seconds, 32.0 * points * encoding.qubits * bond**2

    def kernel(self, encoding: Encoding, rows: Array, columns: Array | None) -> tuple[Array, float]:
        return mps.mps_kernel(encoding, rows, columns)

    def reduced_states(self, encoding: Encoding, angles: Array, groups: Groups) -> tuple[list[Array], float]:
        return mps.mps_reduced_states(encoding, angles, groups)


IDEAL_ENGINES: dict[str, IdealEngine] = {
    "closed form": ClosedForm(),
    "quadrature": Quadrature(),
    "light cones": LightCones(),
    "statevector": StateVectors(),
    "mps": MatrixProductStates(),
}


class NoisyEngine(Protocol):
    """One noisy circuit, made ready to run for many rows of angles."""

    def probabilities(self, table: Array, first_point: Array) -> Array:
        """Return [row, outcome] for a table of angles. Rows with the same `first_point` share its angles."""


NOISY_ENGINES: dict[str, Callable[[NoisyCircuit, Array], NoisyEngine]] = {
    "batched": lambda circuit, early_columns: PauliEngine(circuit, early_columns),
    "mps": lambda circuit, _: MpsEngine(circuit),
    "aer": lambda circuit, _: AerEngine(circuit),
}
"""Each is given a circuit, and marks for the columns of angles that depend on the first point alone."""
