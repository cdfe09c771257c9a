"""A job as bound circuits that qhw has twirled itself, and their counts as the job's record.

Each row of a job becomes one circuit for each twirl. Copy k is read into bits k n to k n + n - 1 of one register.
"""

import hashlib
import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from scipy.sparse import csr_array

from qhw.circuits.compiler import Compiled
from qhw.circuits.template import Op, Template
from qhw.common import Array
from qhw.common.content import digest, stream
from qhw.providers.base import Job, Variation, twirl_scatter
from qhw.providers.bit_order import is_bit_order_reversed
from qhw.store.counts import CircuitIndex, Counts, Kind, tally

TWIRLS = 4  # in two pairs, whose readout flips are each other's opposites
MAX_CIRCUITS = 2000  # in a job, so that its bound circuits fit in memory
MAX_COUNT = 2**31 - 1  # of one outcome of one circuit
PERTURBATION_NORM = 0.01  # radians, over all angles of a circuit; it lowers a survival probability by the order of 1e-4
_GATES = get_standard_gate_name_mapping()
_PAULIS = np.array([_GATES[name].to_matrix() for name in ("id", "x", "y", "z")])

type BoundGate = tuple[str, tuple[int, ...], list[Array | float]]
"""A gate's name, its qubits and its angles. An array has one angle for each circuit."""


class BadCounts(ValueError):
    """Counts that cannot be those of this job."""


def _is_valid_count(count: Any) -> bool:
    return isinstance(count, int | float | np.integer | np.floating) and bool(
        0 <= count <= MAX_COUNT and count % 1 == 0
    )


def _matrix(name: str, angle: float) -> Array:
    gate = _GATES[name]
    return np.asarray((gate.base_class(angle) if gate.params else gate).to_matrix())


@cache
def _twirls_of(name: str, angle: float) -> Array:
    """List the Paulis [choice, (before, after), qubit] that leave a two-qubit gate as it is."""
    gate, pairs = _matrix(name, angle), list(itertools.product(range(4), repeat=2))
    both = np.array([np.kron(_PAULIS[second], _PAULIS[first]) for first, second in pairs])
    overlaps = np.abs(np.einsum("aij,bji->ab", gate @ both @ gate.conj().T, both))
    return np.array(pairs)[np.argwhere(overlaps > 4 - 1e-9)]


def _as_u_gate(qubit: int, unitaries: Array) -> BoundGate:
    special = unitaries / np.sqrt(np.linalg.det(unitaries))[:, None, None]
    plus, minus = np.angle(special[:, 1, 1]), np.angle(special[:, 1, 0])
    return "u", (qubit,), [2 * np.arctan2(abs(special[:, 1, 0]), abs(special[:, 0, 0])), plus + minus, plus - minus]


def _plain(op: Op, table: Array) -> BoundGate:
    angle = (table[:, op.column] + math.pi) % math.tau - math.pi if op.column >= 0 else op.angle
    return op.name, op.qubits, [angle] if _GATES[op.name].params else []


def _twirled(template: Template, table: Array, flips: Array, rng: np.random.Generator) -> list[BoundGate]:
    """Put random Paulis round each two-qubit gate and X gates before readout, merged into one-qubit gates."""
    pending = [np.tile(_PAULIS[0], (len(table), 1, 1)) for _ in range(template.width)]
    gates = []
    for op in template.ops:
        if len(op.qubits) == 2:
            choices = _twirls_of(op.name, op.angle if op.column < 0 else 0.7)  # an angle with no symmetry of its own
            chosen = choices[rng.integers(len(choices), size=len(table))]
            for place, qubit in enumerate(op.qubits):
                gates.append(_as_u_gate(qubit, _PAULIS[chosen[:, 0, place]] @ pending[qubit]))
                pending[qubit] = _PAULIS[chosen[:, 1, place]]
            gates.append(_plain(op, table))
        elif op.column >= 0:
            phases = np.exp(0.5j * table[:, op.column, None] * [-1, 1])
            pending[op.qubits[0]] = phases[:, :, None] * pending[op.qubits[0]]
        else:
            pending[op.qubits[0]] = _matrix(op.name, op.angle) @ pending[op.qubits[0]]
    return gates + [_as_u_gate(q, _PAULIS[flips[:, bit]] @ pending[q]) for bit, q in enumerate(template.measured)]


def build_sample_circuit(compiled: Compiled, is_twirled: bool) -> Any:
    """Return a parametrised circuit that has the kinds of instruction of a job's circuits, on the same qubits."""
    circuit = QuantumCircuit(1 + max(map(max, compiled.regions)), 1)
    angles = list(ParameterVector("t", 3))
    for region in compiled.regions:
        template = compiled.template.on(region, compiled.device)
        circuit.u(*angles, list(region))
        for name, qubits in dict.fromkeys((op.name, op.qubits) for op in template.ops):
            if len(qubits) == 2 or not is_twirled:  # twirling merges the one-qubit gates into U gates
                circuit.barrier(*region)
                getattr(circuit, name)(*angles[: len(_GATES[name].params)], *(region[qubit] for qubit in qubits))
        for qubit in template.measured:
            circuit.measure(region[qubit], 0)
    return circuit


@dataclass(frozen=True)
class Outcomes:
    """Every distinct outcome of every circuit of a job, with its readout flips undone."""

    circuit: Array
    """Its row times the number of twirls, plus its twirl."""
    bits: Array
    counts: Array


@dataclass(frozen=True)
class TwirledJob:
    job: Job

    @property
    def size(self) -> int:
        """The number of circuits."""
        return len(self.job.circuits) * self.job.twirls

    @property
    def shots(self) -> int:
        """For each circuit."""
        return self.job.shots // self.job.twirls

    @property
    def width(self) -> int:
        """The number of measured bits."""
        return len(self.job.compiled.regions) * len(self.job.compiled.template.measured)

    @cached_property
    def _name(self) -> str:
        return digest(self.job.name, self.job.circuits.arrays(), self.job.angles, self.job.shots)

    def _random_bytes(self, purpose: str, count: int) -> Array:
        """Return bytes that any later process gets again. NumPy does not promise that of its generators."""
        return np.frombuffer(hashlib.shake_256(f"{self._name}{purpose}".encode()).digest(count), np.uint8)

    @cached_property
    def order(self) -> Array:
        """The circuit at each place of the list. It is the job's own, so that another job's counts do not fit."""
        return np.argsort(self._random_bytes("order", 8 * self.size).view("<u8"), kind="stable")

    @cached_property
    def flips(self) -> Array:
        """[circuit, bit]: 1 where the qubit is flipped before it is read."""
        flips: Array = np.zeros((self.size, self.width), np.uint8)
        if self.job.twirls > 1:
            half = self._random_bytes("flips", self.size // 2 * self.width).reshape(-1, 1, self.width) & 1
            flips = np.hstack([half, half ^ 1]).reshape(self.size, self.width)
        is_marked = np.repeat(self.job.circuits.kind[:, 0] == Kind.BIT_ORDER, self.job.twirls)
        is_odd_twirl = np.flatnonzero(is_marked)[:, None] % self.job.twirls % 2
        flips[is_marked] = is_odd_twirl ^ (np.arange(self.width) < self.width // 2)
        return flips

    @cached_property
    def prepared_bits(self) -> Array:
        """[circuit, bit]: the state in which a calibration circuit reads each qubit. Other rows are meaningless."""
        return np.asarray(np.repeat(self.job.circuits.first[:, :1] == 1, self.job.twirls, axis=0) ^ self.flips)

    @cached_property
    def calibrates(self) -> Array:
        """Marks the circuits that only prepare all zeros or all ones."""
        return np.repeat(self.job.circuits.is_calibration[:, 0], self.job.twirls)

    def _compute_perturbed_angles(self, index: CircuitIndex, circuit_numbers: Array, replica_index: int) -> Array:
        """Return the angles [(first, second), circuit, angle], slightly perturbed in survival and anchor circuits.

        Their gates cancel exactly, so a compiler that optimises bound circuits would delete them along with their
        noise. After the perturbation it treats them as it treats entries. The two twirls of a pair get opposite
        perturbations, whose first-order effects cancel.
        """
        angles = self.job.angles[np.stack([index.first, index.second])]
        _, pair_indices = np.unique(circuit_numbers // min(self.job.twirls, 2), return_inverse=True)
        rng = stream(self._name, replica_index, "perturbation")
        offsets = (rng.uniform(0.5, 1.5, angles.shape) * rng.choice([-1, 1], angles.shape))[:, pair_indices]
        scales = (index.kind != Kind.ENTRY) * (-1) ** (circuit_numbers % 2) / math.sqrt(2 * angles.shape[2])
        return np.asarray(angles + PERTURBATION_NORM * scales[:, None] * offsets)

    def _gates(self, copy: int, template: Template, chosen: Array, calibrating: bool) -> list[BoundGate]:
        job, bits = self.job, len(template.measured)
        index, columns = job.circuits[chosen // job.twirls, copy], slice(copy * bits, (copy + 1) * bits)
        if calibrating:
            turns = math.pi * self.prepared_bits[chosen, columns]
            return [("u", (qubit,), [turns[:, bit], 0.0, 0.0]) for bit, qubit in enumerate(template.measured)]
        table = template.turn_angles(*self._compute_perturbed_angles(index, chosen, copy))
        if job.twirls == 1:
            return [_plain(op, table) for op in template.ops]
        return _twirled(template, table, self.flips[chosen, columns], stream(self._name, copy))

    def _bound(
        self, chosen: Array, variation: Variation | None, translate: Callable[[Any], Any], is_verbatim: bool
    ) -> list[Any]:
        """Return the circuits of these numbers, which share a variation; None stands for readout calibration."""
        compiled = self.job.compiled
        circuit = QuantumCircuit(1 + max(map(max, compiled.regions)), self.width)
        parameters, measured = ParameterVector("t", 0), []
        values: list[Array] = []

        def parameter(angles: Array) -> Any:
            values.append(angles)
            parameters.resize(len(values))
            return parameters[-1]

        for copy, region in enumerate(compiled.regions):
            template = compiled.template.on(region, compiled.device)
            resting = variation is not None and variation.alone not in (None, copy)
            for name, qubits, angles in [] if resting else self._gates(copy, template, chosen, variation is None):
                arguments = [parameter(angle) if isinstance(angle, np.ndarray) else angle for angle in angles]
                getattr(circuit, name)(*arguments, *(region[qubit] for qubit in qubits))
                if self.job.folded and len(qubits) == 2:  # or a transpiler would cancel the folds
                    circuit.barrier(*(region[qubit] for qubit in qubits))
            measured += [region[qubit] for qubit in template.measured]
        circuit.measure(measured, range(self.width))
        circuit = translate(circuit)
        if is_verbatim:
            circuit.data = [instruction for instruction in circuit.data if instruction.name != "barrier"]
        circuit.global_phase = 0  # a sum over all parameters, which would take most of the time of binding
        table = np.column_stack(values)[:, [used.index for used in circuit.parameters]]
        return [circuit.assign_parameters(row) for row in table]

    def get_circuit_name(self, index: int) -> str:
        """Return the name of the circuit at this index of the submitted list."""
        return f"{self.job.name}.{index:04d}"

    def circuits(self, translate: Callable[[Any], Any], is_verbatim: bool = False) -> list[Any]:
        """Return the bound circuits, in `order`. `translate` turns a parametrised circuit into the backend's gates.

        Only folded circuits contain barriers, which some devices reject; with `is_verbatim`, none do.
        """
        made: dict[int, Any] = {}
        twirls = self.job.twirls
        gated = [(way, (rows[:, None] * twirls + np.arange(twirls)).ravel()) for way, rows in self.job.gated_rows()]
        for variation, chosen in (*gated, (None, np.flatnonzero(self.calibrates))):
            made.update(zip(chosen.tolist(), self._bound(chosen, variation, translate, is_verbatim)))
        for place, number in enumerate(self.order):
            made[number].name, made[number].metadata = self.get_circuit_name(place), {"shots": self.shots}
        return [made[number] for number in self.order]

    def _bit_string(self, key: object, place: int) -> str:
        text = str(key).replace(" ", "")
        if re.fullmatch("0x[0-9a-fA-F]+", text):
            text = format(int(text, 16), f"0{self.width}b")
        if len(text) != self.width or text.strip("01"):
            raise BadCounts(f"circuit {place} has the outcome {str(key)[:60]!r}, where {self.width} bits were measured")
        return text

    def outcomes(self, results: object, any_shots: bool = False) -> Outcomes:
        """Read one `get_counts()` dictionary for each circuit. Raises BadCounts unless their sizes fit the job.

        Keys with bit 0 leftmost are recognised by the calibration circuits, and reversed.
        With `any_shots`, a circuit may have other shots than were asked for, as on a device that discards some.
        """
        if not isinstance(results, list) or not all(isinstance(counts, dict) for counts in results):
            raise BadCounts("it should be a list with one dictionary of counts for each circuit")
        if len(results) != self.size:
            raise BadCounts(f"it has counts for {len(results):,} circuits, where the job has {self.size:,}")
        for place, counts in enumerate(results):
            if not all(map(_is_valid_count, counts.values())):
                raise BadCounts(f"circuit {place} has a count that is no whole number of shots from 0 to {MAX_COUNT:,}")
            if (shots := sum(counts.values())) != self.shots and not (shots and any_shots):
                raise BadCounts(f"circuit {place} has {shots:,.0f} shots, where {self.shots:,} were asked for")
        text = "".join(self._bit_string(key, place) for place, counts in enumerate(results) for key in counts)
        bits = np.frombuffer(text.encode(), np.uint8).reshape(-1, self.width)[:, ::-1] & 1
        circuit = np.repeat(self.order, list(map(len, results)))
        shots = np.array([count for counts in results for count in counts.values()], np.int64)
        is_calibration = self.calibrates[circuit]
        prepared_bits = self.prepared_bits[circuit[is_calibration]]
        if is_bit_order_reversed(bits[is_calibration], prepared_bits, shots[is_calibration]):
            bits = bits[:, ::-1]
        return Outcomes(circuit, bits ^ self.flips[circuit], shots)

    def counts(self, found: Outcomes) -> Counts:
        """Add up the twirls of each row, and part the copies."""
        job, rows, copies = self.job, len(self.job.circuits), len(self.job.compiled.regions)
        pieces, scatter = [], np.empty((rows, copies), np.float32)
        for copy, bits in enumerate(np.hsplit(found.bits, copies)):
            if job.twirls > 1:  # opposite flips differ by design, so each pair counts as one twirl
                hits = np.bincount(found.circuit // 2, found.counts * ~bits.any(axis=1), self.size // 2)
                scatter[:, copy] = twirl_scatter(hits.reshape(rows, -1), 2 * self.shots)
            outcomes, table = tally(found.circuit // job.twirls * copies + copy, bits, rows * copies, found.counts)
            entries = csr_array(table).tocoo()
            pieces.append((entries.row, outcomes[entries.col], entries.data))
        row, bits, counts = map(np.concatenate, zip(*pieces))
        if job.twirls > 1:  # its complementary flips then make a BIT_ORDER row a valid readout calibration
            kinds = np.where(job.circuits.is_calibration, np.uint8(Kind.READOUT), job.circuits.kind)
            job = replace(job, circuits=replace(job.circuits, kind=kinds))
        return job.counts(*tally(row, bits, rows * copies, counts), scatter.ravel() if job.twirls > 1 else None)
