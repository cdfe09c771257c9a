"""Reduced states without noise at any width: a few qubits depend only on the gates in their light cone."""

from dataclasses import replace

from qhw.circuits.gates import Gate, ZRotation, layers
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.common.cache import memoize
from qhw.common.threads import thread_map
from qhw.mitigation.subsystems import Groups
from qhw.simulation import statevector

MAX_QUBITS = 14

type Cone = tuple[Encoding, tuple[int, ...]]
"""A map on a few qubits, and the places of the group in it."""


def _cone(layered: list[dict[int, list[tuple[int, Gate]]]], encoding: Encoding, group: tuple[int, ...]) -> Cone | None:
    """`layered` has each layer's gates by qubit, with their places in the layer."""
    reached, kept = set(group), list[Gate]()
    for number in reversed(range(len(layered))):
        found: dict[int, Gate] = {}
        pending = [(qubit, float("inf")) for qubit in reached]
        while pending and len(reached) <= MAX_QUBITS:
            qubit, before = pending.pop()
            for place, gate in layered[number].get(qubit, ()):
                if place < before and place not in found:
                    found[place] = gate
                    reached.update(gate.qubits)
                    # Diagonal gates commute, so those that only touch a neighbour cancel.
                    pending += [] if number % 2 else [(other, place) for other in gate.qubits]
        if len(reached) > MAX_QUBITS:
            return None
        kept[:0] = (found[place] for place in sorted(found))
    wire = {qubit: at for at, qubit in enumerate(sorted(reached))}
    gates: list[Gate] = [replace(gate, qubits=tuple(wire[qubit] for qubit in gate.qubits)) for gate in kept]
    return Encoding(len(wire), gates, encoding.formula), tuple(wire[qubit] for qubit in group)


@memoize(16)
def _find_cones(encoding: Encoding, groups: Groups) -> list[Cone]:
    layered = []
    for layer in layers(encoding.gates):
        by_qubit: dict[int, list[tuple[int, Gate]]] = {}
        for index, gate in enumerate(layer):
            for qubit in gate.qubits:
                by_qubit.setdefault(qubit, []).append((index, gate))
        layered.append(by_qubit)
    cones = [_cone(layered, encoding, group) for group in groups]
    return [cone for cone in cones if cone] if all(cones) and encoding.gates else []


def cones_of(encoding: Encoding, groups: Groups) -> list[Cone]:
    """Return each group's cone; none if one is too wide."""
    return _find_cones(encoding.without_formula, groups)


def reduced_states(encoding: Encoding, angles: Array, groups: Groups) -> list[Array]:
    def of_cone(cone: Cone) -> Array:
        own, places = cone
        turns = any(isinstance(gate, ZRotation) for gate in own.gates)
        found = statevector.reduced_states(own, angles if turns else angles[:1], (places,))[0]
        return found if turns else found.repeat(len(angles), axis=0)

    return thread_map(of_cone, cones_of(encoding, groups))
