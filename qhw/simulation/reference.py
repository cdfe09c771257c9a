"""Simulate with Qiskit Aer: the reference for the batched engine, and the engine for circuits too wide for it."""

import itertools
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import PTM, Kraus
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, QuantumError, pauli_error

from qhw.common import Array
from qhw.common.errors import QhwError
from qhw.common.threads import cores, spans
from qhw.simulation.noisy import NoisyCircuit, misread

MAX_STATEVECTOR_QUBITS = 16  # above, Aer's matrix product states are faster on the circuits that survive
MAX_SHALLOW_GATES = 8  # across any cut; then they are faster at any width
_COMMUTES = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])


def _error(channel: Array) -> Any:
    if np.count_nonzero(channel) > np.count_nonzero(channel.diagonal()):
        return QuantumError(Kraus(PTM(channel)))
    # Trajectories sample a Pauli error far faster than Kraus operators.
    signs = _COMMUTES if len(channel) == 4 else np.kron(_COMMUTES, _COMMUTES)
    chances = np.maximum(signs @ channel.diagonal(), 0)
    names = map("".join, itertools.product("IXYZ", repeat=len(channel) // 8 or 1))
    return pauli_error(list(zip(names, chances / chances.sum())))


def noise_model(circuit: NoisyCircuit) -> Any:
    """Build the Aer NoiseModel of the qubits in use, keyed on the labels of `aer_circuit`."""
    model = NoiseModel()
    for (label, qubits), channel in circuit.channels.items():
        model.add_quantum_error(_error(channel), f"noisy_{label}", qubits, warnings=False)
    return model


def aer_circuit(circuit: NoisyCircuit) -> Any:
    gates = get_standard_gate_name_mapping()
    columns = ParameterVector("t", 1 + max(op.column for op in circuit.ops))
    out = QuantumCircuit(circuit.width, len(circuit.measured))
    for op in circuit.ops:
        label = f"noisy_{op.label}" if op.label else None
        if op.name == "id" and len(op.qubits) == 2:
            out.append(UnitaryGate(np.eye(4), label=label), op.qubits)
        elif op.name == "iswap":  # Aer has no such instruction
            out.append(UnitaryGate(gates[op.name].to_matrix(), label=label), op.qubits)
        else:
            angles = [columns[op.column] if op.column >= 0 else op.angle] if gates[op.name].params else []
            out.append(gates[op.name].base_class(*angles, label=label), op.qubits)
    return out


def _run(simulator: Any, circuit: Any, table: Array, **options: Any) -> Any:
    binds = {parameter: table[:, parameter.index] for parameter in circuit.parameters}
    result = simulator.run(circuit, parameter_binds=[binds], **options).result()
    if not result.success:
        raise QhwError(f"Aer could not run the circuit: {result.status}. Use fewer qubits or a shallower map.")
    return result


class AerEngine:
    def __init__(self, circuit: NoisyCircuit) -> None:
        self.circuit = circuit
        self._gates = aer_circuit(circuit)
        self._options = {"noise_model": noise_model(circuit), "max_parallel_threads": cores()}

    def probabilities(self, table: Array, first_point: Array) -> Array:
        """Return probabilities [entry, outcome] from density matrices, readout errors included."""
        gates = self._gates.copy()
        gates.save_probabilities(self.circuit.measured)
        simulator = AerSimulator(method="density_matrix", max_parallel_experiments=0, **self._options)
        results = [_run(simulator, gates, table[rows], shots=1).results for rows in spans(len(table), 500)]
        out = np.array([result.data.probabilities for result in itertools.chain(*results)])
        for bit, matrix in enumerate(self.circuit.readout):
            out = (matrix @ out.reshape(-1, 2, 1 << bit)).reshape(len(table), -1)
        return np.asarray(np.maximum(out, 0))

    def sample(self, row: Array, shots: int, rng: np.random.Generator) -> Array:
        """Return bits [shot, bit] from one noisy trajectory a shot, readout errors included."""
        gates = self._gates.copy()
        gates.measure(self.circuit.measured, range(len(self.circuit.measured)))
        pairs = [sorted(op.qubits) for op in self.circuit.ops if len(op.qubits) == 2 and op.name != "id"]
        busiest = max(sum(low <= cut < high for low, high in pairs) for cut in range(self.circuit.width))
        dense = self.circuit.width <= MAX_STATEVECTOR_QUBITS and busiest > MAX_SHALLOW_GATES
        method = "statevector" if dense else "matrix_product_state"
        # Aer seeds shot j of row k with seed + 2113 k + j, so rows in one call would share their shots.
        simulator = AerSimulator(method=method, seed_simulator=int(rng.integers(2**62)), **self._options)
        memory = _run(simulator, gates, row[None], shots=shots, memory=True).get_memory(0)
        bits = np.array(memory, dtype=bytes).view(np.uint8).reshape(shots, -1)[:, ::-1] - ord("0")
        return misread(bits, self.circuit.readout, rng)
