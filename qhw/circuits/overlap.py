"""Build the compute-uncompute circuits of a feature map, before transpiling.

With C angles a point, parameter k is: angle k of the first point for k < C; the difference of the two
points' angles k - C for k < 2C; and minus the second point's angle k - 2C above that.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import UnitaryGate

from qhw.circuits.gates import Fixed, Gate, ZRotation, all_hadamards, layers, split_tail
from qhw.circuits.layering import in_fewer_layers
from qhw.circuits.maps import Encoding
from qhw.circuits.parity import Network, gate_weight, parity_networks
from qhw.circuits.unrouted import round_robin, unrouted_network
from qhw.common import Array

BEAM, MAX_BEAM_QUBITS = 8, 12


def parameter_table(first: Array, second: Array) -> Array:
    """Return the values of all 3C parameters, from rows of the two points' C angles."""
    return np.concatenate([first, first - second, -second], axis=-1)


def _undo(gates: Sequence[Gate], columns: int) -> list[Gate]:
    return [
        g.inverse() if isinstance(g, Fixed) else ZRotation(g.qubits, g.column + 2 * columns) for g in reversed(gates)
    ]


def _in_rounds(layer: list[Gate]) -> list[Gate]:
    """Order commuting gates into rounds on distinct qubits, to lower the depth."""
    busy: dict[int, set[int]] = {}
    rounds = []
    for gate in layer:
        taken = set().union(*(busy.get(qubit, set()) for qubit in gate.qubits))
        rounds.append(-1 if len(gate.qubits) == 1 else min(set(range(len(taken) + 1)) - taken))
        for qubit in gate.qubits:
            busy.setdefault(qubit, set()).add(rounds[-1])
    return [layer[at] for at in np.argsort(rounds, kind="stable")]


def append_gates(circuit: Any, gates: Sequence[Gate], angles: Any, offset: int = 0) -> None:
    for gate in gates:
        qubits = [offset + qubit for qubit in gate.qubits]
        if isinstance(gate, ZRotation):
            ladder = list(itertools.pairwise(qubits))
            for link in ladder:
                circuit.cx(*link)
            circuit.rz(angles[gate.column], qubits[-1])
            for link in reversed(ladder):
                circuit.cx(*link)
        elif gate.name == "unitary":
            circuit.append(UnitaryGate(gate.matrix, check_input=False), qubits)
        else:
            getattr(circuit, gate.name)(*qubits)


def to_circuit(gates: Sequence[Gate], width: int, columns: int, measured: Sequence[int]) -> Any:
    circuit = QuantumCircuit(width, len(measured))
    append_gates(circuit, gates, ParameterVector("a", columns))
    circuit.measure(measured, range(len(measured)))
    return circuit


def _merged_layers(encoding: Encoding) -> list[list[Gate]]:
    head, tail = split_tail(encoding.gates)
    middle: list[Gate] = [ZRotation(turn.qubits, turn.column + encoding.columns) for turn in tail]
    before = layers(head)
    if len(before) % 2 == 0:
        before.append([])
    return [*before, middle, *(_undo(layer, encoding.columns) for layer in reversed(before))]


def plain_circuits(encoding: Encoding) -> Iterator[Any]:
    """Yield three forms of the overlap circuit for the transpiler to route.

    The first two merge the last rotations of both points, with and without reordering into rounds. The third is the
    textbook's.
    """
    n, merged = encoding.qubits, _merged_layers(encoding)
    for gates in (
        [gate for at, layer in enumerate(merged) for gate in (_in_rounds(layer) if at % 2 else layer)],
        [gate for layer in merged for gate in layer],
        encoding.gates + _undo(encoding.gates, encoding.columns),
    ):
        yield to_circuit(gates, n, 3 * encoding.columns, range(n))


def on_line(layered: list[list[Gate]], n: int, free_end: bool = False) -> Network | None:
    """Return the layers with each diagonal one as a parity network on a line.

    Return None unless the widest rotation is a ZZ. `free_end` says that only the chance of all zeros is read.
    """
    if max(len(gate.qubits) for layer in layered for gate in layer if isinstance(gate, ZRotation)) != 2:
        return None
    on_plus = all_hadamards(layered[0], n) and all(isinstance(gate, ZRotation) for gate in layered[1])
    # One layer's last gates can share their time with the next one's first, so several beginnings are kept.
    beam, kept = [Network([], list(range(n)))], BEAM if n <= MAX_BEAM_QUBITS else 1
    for at, layer in enumerate(layered):
        turns, grown = [gate for gate in layer if isinstance(gate, ZRotation)], []
        ends = on_plus and at == 1, on_plus and free_end and at == len(layered) - 2
        for begun in beam:
            wire = {qubit: place for place, qubit in enumerate(begun.order)}
            fixed = [replace(g, qubits=tuple(wire[q] for q in g.qubits)) for g in layer if isinstance(g, Fixed)]
            networks = (
                parity_networks(begun.order, turns, *ends)[: 2 * kept - 1] if turns else [Network([], begun.order)]
            )
            grown += [Network([*begun.gates, *fixed, *network.gates], network.order) for network in networks]
        beam = sorted(grown, key=lambda network: gate_weight(network.gates, n))[:kept]
    reordered = (Network(in_fewer_layers(network.gates), network.order) for network in beam)
    return min((beam[0], *reordered), key=lambda network: gate_weight(network.gates, n))


def _measured(network: Network | None, encoding: Encoding) -> Any | None:
    if network is None:
        return None
    wires = [network.order.index(qubit) for qubit in range(encoding.qubits)]
    return to_circuit(network.gates, encoding.qubits, 3 * encoding.columns, wires)


def line_circuit(encoding: Encoding, keep_outcomes: bool) -> Any | None:
    """Return the overlap circuit built from parity networks on a line, or None if the map does not suit them.

    Unless `keep_outcomes`, only all zeros keeps its meaning, which saves a ladder of CX gates.
    """
    return _measured(on_line(_merged_layers(encoding), encoding.qubits, not keep_outcomes), encoding)


def unrouted_circuits(encoding: Encoding, keep_outcomes: bool) -> list[Any]:
    """Return merged circuits for a device on which all pairs are joined.

    One has its ZZ terms in the least depth, for gates of any angle. A dense map also gets a parity network.
    """
    n, merged = encoding.qubits, _merged_layers(encoding)
    gates = [gate for at, layer in enumerate(merged) for gate in (round_robin(layer, n) if at % 2 else layer)]
    networks = [Network(gates, list(range(n))), unrouted_network(merged, n, not keep_outcomes)]
    return [_measured(network, encoding) for network in networks if network is not None]
