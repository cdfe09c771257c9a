"""Translate a circuit to a device's gates: RZ, SX, X and one two-qubit gate."""

import math
from typing import Any

from qiskit import transpile

from qhw.circuits.template import ONE_QUBIT_BASIS
from qhw.spec.devices import NativeGate

ANY_ANGLE_GATES = ("rxx", "rzz")


def _with_rzz(circuit: Any) -> Any:
    """Return the circuit with each run of CX, RZ on its target and the same CX written as one RZZ."""
    out, items, at = circuit.copy_empty_like(), list(circuit.data), 0
    while at < len(items):
        run = items[at : at + 3]
        pair = tuple(run[0].qubits)
        if [(item.name, tuple(item.qubits)) for item in run] == [("cx", pair), ("rz", pair[1:]), ("cx", pair)]:
            out.rzz(run[1].params[0], *pair)
            at += 3
        else:
            out.append(run[0])
            at += 1
    return out


def _replace_cz(circuit: Any, gate: NativeGate) -> Any:
    """Return the circuit with one MS or iSWAP gate for each CZ. An iSWAP also makes its qubits change wires."""
    out, wire = circuit.copy_empty_like(), {qubit: qubit for qubit in circuit.qubits}
    for item in circuit.data:
        wires = [wire[qubit] for qubit in item.qubits]
        if item.name != "cz":
            out.append(item.replace(qubits=wires))
            continue
        out.sdg(wires)
        if gate == "ms":
            out.h(wires)
            out.rxx(math.pi / 2, *wires)
            out.h(wires)
        else:
            out.iswap(*wires)
            wire.update(zip(item.qubits, reversed(wires)))
    # Level 1 merges one-qubit gates and leaves the others as they are.
    return transpile(out, basis_gates=[*ONE_QUBIT_BASIS, "rxx" if gate == "ms" else gate], optimization_level=1)


def to_native(circuit: Any, gate: NativeGate, coupling: Any = None, seed: int = 0, all_to_all: bool = False) -> Any:
    """Transpile at level 3 for a device with this two-qubit gate, routing on `coupling` if it is given.

    An MS gate is written as RXX(pi/2). `all_to_all` allows gates between any wires, so that the swap within an
    iSWAP need not be undone.
    """
    by_cz = gate == "ms" or (gate == "iswap" and all_to_all)
    done = transpile(
        _with_rzz(circuit) if gate in ANY_ANGLE_GATES else circuit,
        basis_gates=[*ONE_QUBIT_BASIS, "cz" if by_cz else gate],
        coupling_map=coupling,
        optimization_level=3,
        seed_transpiler=seed,
    )
    return _replace_cz(done, gate) if by_cz else done
