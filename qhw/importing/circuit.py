"""The survival that a device's calibration forecasts for a circuit that ran elsewhere."""

import math
from pathlib import Path
from typing import Any

from qiskit import ClassicalRegister
from qiskit.circuit.library import SXGate

from qhw.circuits.binding import parse_qpy, read_circuit
from qhw.circuits.compiler import Compiled, compact, transpiled_on
from qhw.circuits.template import ONE_QUBIT_BASIS
from qhw.common.content import stream
from qhw.common.errors import InputError
from qhw.common.files import read_bytes
from qhw.devices.snapshots import load_device
from qhw.simulation.model import NoisyModel
from qhw.spec.measuring import Backend, Noise

MAX_JOB_BYTES = 200_000_000


def _select_typical_circuit(source: str) -> Any:
    """Return the circuit of a QPY file with the median number of multi-qubit gates, and any other `source` as it is.

    A job's file also has circuits whose gates cancelled, such as those of x = x'. They do not count.
    """
    if Path(source).suffix.lower() != ".qpy":
        return source
    if not (circuits := parse_qpy(read_bytes(Path(source), MAX_JOB_BYTES), Path(source))):
        raise InputError(f"{source}: the file holds no circuits. Save the job's circuits, or the feature map.")
    if len(widths := {circuit.count_ops().get("measure", 0) for circuit in circuits}) > 1:
        raise InputError(f"{source}: its circuits measure {sorted(widths)} qubits. Save those of one kernel.")
    circuits = [circuit for circuit in circuits if circuit.num_nonlocal_gates()] or circuits
    return sorted(circuits, key=lambda circuit: (circuit.num_nonlocal_gates(), circuit.size()))[len(circuits) // 2]


def _entry(source: str) -> Any:
    """Return the file's circuit with random angles; for a feature map, that of two points' overlap."""
    circuit, rng = read_circuit(_select_typical_circuit(source))[0], stream("imported circuit")

    def bound(unbound: Any) -> Any:
        return unbound.assign_parameters(rng.uniform(0.3, math.pi, unbound.num_parameters))

    if "measure" in circuit.count_ops():
        return bound(circuit)
    if not circuit.num_parameters:
        raise InputError(f"{source}: it has neither parameters nor measurements. Give the feature map, or one entry.")
    entry = bound(circuit).compose(bound(circuit).inverse())
    for at, item in enumerate(entry.data):
        if item.name == "sxdg":  # the same pulse, so a transpiled map stays on its qubits
            entry.data[at] = item.replace(operation=SXGate())
    used = list(dict.fromkeys(qubit for item in entry.data if item.name != "barrier" for qubit in item.qubits))
    entry.add_register(bits := ClassicalRegister(len(used), "overlap"))
    entry.measure(used, bits)
    return entry


def forecast_survival(source: str, device_name: str, qubits: int | None) -> tuple[float, float, int]:
    """Return the survival of the gates, the chance that all zeros is read right, and the number of measured bits.

    The circuit is an entry's, transpiled or not, alone or among its job's; or, if it measures nothing, the feature map.
    """
    device, entry = load_device(device_name), _entry(source)
    if qubits not in (None, bits := entry.count_ops()["measure"]):
        raise InputError(
            f"{source}: it measures {bits} qubits, and the kernel has {qubits}. Give the kernel's circuit."
        )
    template, wires = compact(entry, True)
    native = entry.count_ops().keys() <= {*ONE_QUBIT_BASIS, device.gate, "measure", "barrier"}
    if (
        native
        and max(wires) < len(device.qubits)
        and all((wires[a], wires[b]) in device.live_couplers for a, b in template.pairs)
    ):
        region = tuple(wires)
    else:
        template, region = transpiled_on(template.circuit, device)
        if not template.pairs and entry.num_nonlocal_gates():
            raise InputError(
                f"{source}: its gates cancel. Give the circuit of two different points, or the feature map."
            )
    model = NoisyModel(Compiled(device, template, [region]), Backend(kind="aer", noise=Noise(profile="field")), 0)
    return *model.survival(0.5**bits)[0], bits
