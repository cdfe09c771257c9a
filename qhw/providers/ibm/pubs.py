"""A job as PUBs for the Sampler, and the Sampler's result as counts. Copy k is read into register ck."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import XGate
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDynamicalDecoupling
from scipy.sparse import csr_array

from qhw.circuits.compiler import Compiled
from qhw.providers.base import Job, Unreachable, Variation, twirl_scatter
from qhw.store.counts import Counts, Kind, tally


class Packed:
    def __init__(self, compiled: Compiled, copies: list[int] | None = None, target: Any = None) -> None:
        """Place the circuit on the region of each of `copies`, or by default on all. `target` times any decoupling."""
        self.compiled, self.target = compiled, target
        self.copies = list(range(len(compiled.regions))) if copies is None else copies
        self.regions = [compiled.regions[copy] for copy in self.copies]
        self.templates = [compiled.template.on(region, compiled.device) for region in self.regions]
        self.bits = len(compiled.template.measured)

    def _empty(self) -> Any:
        registers = [ClassicalRegister(self.bits, f"c{copy}") for copy in self.copies]
        return QuantumCircuit(QuantumRegister(len(self.compiled.device.qubits), "q"), *registers)

    def _measured(self, circuit: Any) -> Any:
        for register, template, region in zip(circuit.cregs, self.templates, self.regions):
            circuit.measure([region[qubit] for qubit in template.measured], register)
        return circuit

    def _running(self, variation: Variation) -> list[int]:
        """List the places, among `copies`, of those that run their gates."""
        alone = [at for at, copy in enumerate(self.copies) if copy == variation.alone]
        return alone or list(range(len(self.copies)))

    def _varied(self, variation: Variation) -> Any:
        running = self._running(variation)
        counts = [1 + max(op.column for op in self.templates[at].ops) for at in running]
        parameters, circuit = ParameterVector("t", sum(counts)), self._empty()
        for at, offset in zip(running, np.cumsum([0, *counts])):
            for op in self.templates[at].ops:
                angles = [parameters[offset + op.column] if op.column >= 0 else op.angle] if op.name == "rz" else []
                getattr(circuit, op.name)(*angles, *(self.regions[at][qubit] for qubit in op.qubits))
        if not variation.decoupled:
            return self._measured(circuit)
        # The Sampler's own option would decouple every row of the job.
        padding = PadDynamicalDecoupling(target=self.target, dd_sequence=[XGate(), XGate()])
        return PassManager([ALAPScheduleAnalysis(target=self.target), padding]).run(self._measured(circuit))

    @cached_property
    def circuit(self) -> Any:
        """The circuit of all copies side by side, with one bare parameter for each distinct angle of each copy."""
        return self._varied(Variation())

    @cached_property
    def calibration(self) -> Any:
        """The readout calibration circuit, which prepares all ones at angle 0 and all zeros at pi."""
        angle, circuit = Parameter("flip"), self._empty()
        qubits = [region[q] for template, region in zip(self.templates, self.regions) for q in template.measured]
        circuit.sx(qubits)
        circuit.rz(angle, qubits)
        circuit.sx(qubits)
        return self._measured(circuit)

    def pubs(self, job: Job) -> list[Any]:
        pubs, calibrating = [], job.circuits.kind[:, 0] == Kind.READOUT
        for variation, rows in job.gated_rows():
            first, second = job.circuits.first[rows][:, self.copies], job.circuits.second[rows][:, self.copies]
            values = [
                self.templates[at].turn_angles(job.angles[first[:, at]], job.angles[second[:, at]])
                for at in self._running(variation)
            ]
            circuit = self.circuit if variation == Variation() else self._varied(variation)
            pubs.append((circuit, (np.hstack(values) + math.pi) % math.tau - math.pi))
        return [*pubs, (self.calibration, math.pi * (1.0 - job.circuits.first[calibrating, :1]))]

    def counts(self, job: Job, result: Any) -> Counts:
        # A copy that was out of order when the job was sent has no register.
        ran = [
            copy for copy in range(len(self.compiled.regions)) if any(f"c{copy}" in pub.data for pub in result or ())
        ]
        if not ran:
            raise Unreachable(f"The result of job {job.name} came back incomplete.")
        rows, copies = len(job.circuits), len(ran)
        calibrating = np.flatnonzero(job.circuits.kind[:, 0] == Kind.READOUT)
        order = np.concatenate([*(numbers for _, numbers in job.gated_rows()), calibrating])
        scatter = np.empty((rows, copies), np.float32)
        pieces = []
        for copy, number in enumerate(ran):
            try:
                packed = np.concatenate([pub.data[f"c{number}"].array for pub in result])
            except TypeError, KeyError, AttributeError, ValueError:
                packed = np.empty(0)
            if packed.shape != (rows, job.shots, (self.bits + 7) // 8):
                raise Unreachable(f"The result of job {job.name} came back incomplete.")
            if job.twirls > 1:
                hits = (~packed.any(axis=2)).reshape(rows, job.twirls, -1).sum(axis=2)
                scatter[order, copy] = twirl_scatter(hits, job.shots // job.twirls)
            bits = np.unpackbits(
                packed[:, :, ::-1].reshape(rows * job.shots, -1), axis=1, count=self.bits, bitorder="little"
            )
            outcomes, table = tally(np.repeat(order * copies + copy, job.shots), bits, rows * copies)
            entries = csr_array(table).tocoo()
            pieces.append((entries.row, outcomes[entries.col], entries.data))
        row, bits, weights = map(np.concatenate, zip(*pieces))
        return job.counts(
            *tally(row, bits, rows * copies, weights), scatter.ravel() if job.twirls > 1 else None, copies=np.array(ran)
        )
