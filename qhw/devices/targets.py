"""Describe any Qiskit backend as a Device, from its Target."""

import itertools
import math
import statistics
from collections.abc import Iterable
from typing import Any

from qhw.common.errors import InputError
from qhw.devices.device import DIRECTED_GATES, INFINITE, Coupler, Device, QubitCalibration
from qhw.spec.devices import NativeGate

MAX_UNCOUPLED_QUBITS = 128  # without a coupling map, every pair gets a coupler
UNSTATED_QUBITS = 32
DEFAULT_REP_DELAY_US = 250.0
# Fixed gates come first: a device that also offers RZZ often limits its angle.
_NATIVE: tuple[NativeGate, ...] = ("cz", "ecr", "cx", "rzz", "rxx", "ms", "iswap")
_STAND_INS: dict[str, NativeGate] = {
    **{name: name for name in _NATIVE},
    **dict.fromkeys(("zz", "ryy", "rzx", "cp", "crz"), "rzz"),
    **dict.fromkeys(("xx_plus_yy", "dcx"), "iswap"),
}
_PULSES = ("sx", "r", "gpi2", "rx", "ry", "u2", "u", "u3", "x", "h")


def _stated(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) and value >= 0 else None


def _filled(values: Iterable[Any], default: float = 0.0) -> list[float]:
    """Replace each missing figure by the median of the others, or by `default` if all are missing."""
    found = [_stated(value) for value in values]
    typical = statistics.median([value for value in found if value is not None] or [default])
    return [typical if value is None else value for value in found]


def _figures(target: Any, name: str | None, places: list[tuple[int, ...]]) -> list[tuple[float, float]]:
    """Return an instruction's error and its length in nanoseconds at each place."""
    listed = target[name] if name in target.operation_names else {}
    found = [listed.get(place) or listed.get(None) for place in places]
    errors = _filled(getattr(properties, "error", None) for properties in found)
    seconds = _filled(getattr(properties, "duration", None) for properties in found)
    # An instruction that is listed for some qubits does not run on the others.
    runs = [not listed or None in listed or place in listed for place in places]
    return [(min(error, 1.0) if ok else 1.0, round(1e9 * time, 6)) for error, time, ok in zip(errors, seconds, runs)]


def _two_qubit_gate(backend: Any, target: Any) -> str | None:
    """Name the Target's main two-qubit instruction: the one on most pairs, and among those the best supported."""
    order = list(_STAND_INS)
    # Aer keeps a noise model's errors out of its Target. Choosing another gate would dodge them.
    noisy = getattr(getattr(backend.options, "noise_model", None), "noise_instructions", ())

    def rank(name: str) -> tuple[bool, float, bool, int, str]:
        pairs = math.inf if None in target[name] else len({frozenset(pair) for pair in target[name]})
        return name == "swap", -pairs, name not in noisy, order.index(name) if name in order else len(order), name

    operations = {name: target.operation_from_name(name) for name in target.operation_names}
    names = [name for name, gate in operations.items() if not isinstance(gate, type) and gate.num_qubits == 2]
    return min(names, key=rank, default=None)


def _native(target: Any, name: str | None) -> NativeGate:
    gate = _STAND_INS.get(name or "", "cz")
    if gate in ("rxx", "rzz") and not target.operation_from_name(name).is_parameterized():
        return "ms" if gate == "rxx" else "cz"
    return gate


def _qubits(target: Any, count: int) -> list[QubitCalibration]:
    places: list[tuple[int, ...]] = [(qubit,) for qubit in range(count)]
    pulse = next((name for name in _PULSES if name in target), None)
    pulses, readouts, resets = (_figures(target, name, places) for name in (pulse, "measure", "reset"))
    properties = [*(target.qubit_properties or []), *[None] * count][:count]
    t1, t2 = (_filled(getattr(qubit, time, None) or None for qubit in properties) for time in ("t1", "t2"))
    return [
        QubitCalibration(
            t1_us=1e6 * t1[at] or INFINITE,
            t2_us=1e6 * t2[at] or INFINITE,
            error=pulses[at][0],
            gate_ns=pulses[at][1],
            read_1_given_0=readouts[at][0],
            read_0_given_1=readouts[at][0],
            readout_ns=readouts[at][1],
            reset_ns=resets[at][1],
        )
        for at in range(count)
    ]


def _couplers(target: Any, name: str, count: int, directed: bool) -> list[Coupler]:
    pairs = list(itertools.permutations(range(count), 2)) if None in target[name] else sorted(target[name])
    couplers: dict[tuple[int, ...], Coupler] = {}
    for pair, (error, length) in zip(pairs, _figures(target, name, pairs)):
        key = pair if directed else tuple(sorted(pair))
        if key not in couplers or error < couplers[key].error:
            couplers[key] = Coupler(qubits=list(key), error=error, gate_ns=length)
    return list(couplers.values())


def describe(backend: Any) -> Device:
    """Return the Device that a Qiskit BackendV2's Target describes.

    A figure that the Target lacks is the median of the other qubits' or couplers'. Where none has it,
    errors and lengths are zero and the qubits do not relax. Without a coupling map all pairs are joined.
    """
    target: Any = getattr(backend, "target", None)
    if not hasattr(target, "operation_names"):
        raise InputError(f"backend.device: a {type(backend).__name__} has no Target. Give a Qiskit BackendV2 object.")
    name = _two_qubit_gate(backend, target)
    gate, count = _native(target, name), target.num_qubits or UNSTATED_QUBITS
    if name is not None and None in target[name]:
        count = min(count, MAX_UNCOUPLED_QUBITS)
    delay = _stated(getattr(backend, "default_rep_delay", None))
    return Device(
        name=str(backend.name or type(backend).__name__),
        date="",
        gate=gate,
        rep_delay_us=DEFAULT_REP_DELAY_US if delay is None else round(1e6 * delay, 6),
        qubits=_qubits(target, count),
        couplers=[] if name is None else _couplers(target, name, count, gate in DIRECTED_GATES),
    )
