"""Work out when each gate of a template runs on a region of a device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from qhw.circuits.template import Op, Region, Template
from qhw.devices.device import Device

DRESSING = "dressing"
"""Twirling puts a general one-qubit gate, two SX pulses long, on every qubit in use before each layer."""


class Slot(NamedTuple):
    start: float
    stop: float
    op: Op


@dataclass(frozen=True)
class Schedule:
    slots: list[Slot]
    """In an order in which they can be applied; times are in nanoseconds."""
    duration: float


def _length(op: Op, region: Region, device: Device) -> float:
    if len(op.qubits) == 2:
        return device.coupler(region[op.qubits[0]], region[op.qubits[1]]).gate_ns
    return 0.0 if op.name == "rz" else device.qubits[region[op.qubits[0]]].gate_ns


def _as_late_as_possible(template: Template, region: Region, device: Device) -> Schedule:
    before_end = [0.0] * template.width
    backwards = []
    for op in reversed(template.ops):
        stop = max(before_end[qubit] for qubit in op.qubits)
        start = stop + _length(op, region, device)
        for qubit in op.qubits:
            before_end[qubit] = start
        backwards.append((start, stop, op._replace(label=op.name)))
    total = max(before_end)
    slots = [Slot(total - start, total - stop, op) for start, stop, op in reversed(backwards)]
    return Schedule(sorted(slots, key=lambda slot: slot.start), total)


def _twirled_layers(template: Template) -> Iterator[tuple[list[Op], list[Op]]]:
    """Yield each layer's one-qubit gates and its two-qubit gates. The last layer has only one-qubit gates."""
    level = [0] * template.width
    waiting: list[list[Op]] = [[] for _ in level]
    layers: list[tuple[list[Op], list[Op]]] = [([], []) for _ in range(template.depth)]
    for op in template.ops:
        if len(op.qubits) == 1:
            waiting[op.qubits[0]].append(op)
            continue
        at = max(level[qubit] for qubit in op.qubits)
        layers[at][1].append(op)
        for qubit in op.qubits:
            layers[at][0].extend(waiting[qubit])
            waiting[qubit], level[qubit] = [], at + 1
    yield from layers
    yield [op for ops in waiting for op in ops], []


@dataclass(frozen=True)
class Lockstep:
    """The lengths that twirling's barriers impose on all copies, in nanoseconds."""

    pulse: float
    layers: tuple[float, ...]
    """Each layer's slowest two-qubit gate."""

    @classmethod
    def of(cls, template: Template, regions: list[Region], device: Device) -> Lockstep:
        slowest = {
            link: max(device.coupler(region[link[0]], region[link[1]]).gate_ns for region in regions)
            for link in set(template.pairs)
        }
        layers = (max((slowest[op.qubits] for op in doubles), default=0) for _, doubles in _twirled_layers(template))
        return cls(max(device.qubits[qubit].gate_ns for region in regions for qubit in region), tuple(layers))

    @property
    def duration(self) -> float:
        return 2 * self.pulse * len(self.layers) + sum(self.layers)


def _in_layers(template: Template, region: Region, device: Device, lockstep: Lockstep) -> Schedule:
    pulse = lockstep.pulse
    slots: list[Slot] = []
    in_use: set[int] = set()
    now = 0.0
    for (singles, doubles), slowest in zip(_twirled_layers(template), lockstep.layers):
        in_use.update(qubit for op in singles + doubles for qubit in op.qubits)
        if not doubles:
            in_use.update(template.measured)
        slots += [Slot(now, now, op) for op in singles]  # they are part of the dressing
        slots += [Slot(now, now + 2 * pulse, Op("id", (qubit,), label=DRESSING)) for qubit in sorted(in_use)]
        now += 2 * pulse
        slots += [Slot(now, now + _length(op, region, device), op._replace(label=op.name)) for op in doubles]
        now += slowest
    return Schedule(slots, now)


def _decoupled(timed: Schedule, region: Region, device: Device) -> Schedule:
    """Put two X pulses, a quarter from each end, into every wait of a qubit in use that holds them."""
    busy_until: dict[int, float] = {}
    pulses = []
    for start, stop, op in timed.slots:
        for qubit in op.qubits:
            since, length = busy_until.get(qubit, start), device.qubits[region[qubit]].gate_ns
            if start > since and (slack := start - since - 2 * length) >= 0:
                for begin in (since + slack / 4, since + length + 3 * slack / 4):
                    pulses.append(Slot(begin, begin + length, Op("x", (qubit,), label="x")))
            busy_until[qubit] = stop
    return Schedule(sorted(timed.slots + pulses, key=lambda slot: slot.start), timed.duration)


def schedule(
    template: Template, region: Region, device: Device, lockstep: Lockstep | None = None, decoupled: bool = False
) -> Schedule:
    """Time a template's gates: in twirled layers if `lockstep` is given, and otherwise as late as possible."""
    template = template.on(region, device)
    timed = (
        _in_layers(template, region, device, lockstep) if lockstep else _as_late_as_possible(template, region, device)
    )
    return _decoupled(timed, region, device) if decoupled else timed
