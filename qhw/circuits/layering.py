"""Reorder commuting gates into fewer layers. Twirling puts two pulses on every qubit in each, so layers are dear."""

from qhw.circuits.gates import Fixed, Gate

MAX_GATES = 4000  # the search is quadratic, and a circuit this long keeps no signal anyway


def _axes(gate: Gate) -> dict[int, str | None]:
    """Return the Pauli with which the gate commutes on each of its qubits, or None."""
    if gate.diagonal:
        return dict.fromkeys(gate.qubits, "z")
    if isinstance(gate, Fixed) and gate.name == "cx":
        return dict(zip(gate.qubits, "zx"))
    return dict.fromkeys(gate.qubits)


def _predecessors(gates: list[Gate]) -> list[set[int]]:
    """List what must come before each gate: on each of its qubits, the last run of gates with another axis."""
    before: list[set[int]] = []
    runs: dict[int, tuple[str | None, list[int], list[int]]] = {}
    for at, gate in enumerate(gates):
        before.append(set())
        for qubit, axis in _axes(gate).items():
            own_axis, own, earlier = runs.get(qubit, (None, [], []))
            if axis is None or axis != own_axis:
                own, earlier = [], own
            runs[qubit] = axis, [*own, at], earlier
            before[at].update(earlier)
    return before


def in_fewer_layers(gates: list[Gate]) -> list[Gate]:
    """Fill one layer after another, first with the gates that have the longest chain of layers after them."""
    if len(gates) > MAX_GATES:
        return gates
    before, wide = _predecessors(gates), [len(gate.qubits) > 1 for gate in gates]
    chain = [0] * len(gates)
    for at in reversed(range(len(gates))):
        chain[at] += wide[at]
        for earlier in before[at]:
            chain[earlier] = max(chain[earlier], chain[at])
    placed: dict[int, Gate] = {}
    while left := [at for at in range(len(gates)) if at not in placed]:
        for at in left:
            if not wide[at] and before[at] <= placed.keys():
                placed[at] = gates[at]
        busy: set[int] = set()
        for at in sorted((at for at in left if wide[at] and before[at] <= placed.keys()), key=lambda at: -chain[at]):
            if busy.isdisjoint(gates[at].qubits):
                busy.update(gates[at].qubits)
                placed[at] = gates[at]
    return list(placed.values())
