"""Add a device's noise to a template: every gate and wait, each with the channel that follows it."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from qhw.circuits.schedule import DRESSING, Lockstep, schedule
from qhw.circuits.template import Op, Region, Template
from qhw.common import Array
from qhw.common.cache import ContentKeyed
from qhw.devices.device import Device
from qhw.devices.noise import NoiseSource, pair_rotation

Site = tuple[str, tuple[int, ...]]
_SHORTEST_WAIT = 1e-6


@dataclass
class NoisyCircuit(ContentKeyed):
    width: int
    measured: list[int]
    readout: Array
    """For each classical bit, probabilities indexed [read, prepared]."""
    ops: list[Op] = field(default_factory=list)
    channels: dict[Site, Array] = field(default_factory=dict)
    """Pauli transfer matrices, by an op's label and qubits."""
    flips: int = 0
    """With sampled twirls: how many more columns the table has, each 0 or pi at random."""
    wrong_starts: dict[int, float] = field(default_factory=dict)
    """For each qubit that may start in 1, the chance that it does."""

    @property
    def calibration(self) -> Array:
        """For each classical bit, what its calibration circuits read: probabilities indexed [read, prepared]."""
        wrong = np.array([self.wrong_starts.get(qubit, 0.0) for qubit in self.measured])[:, None, None]
        return np.asarray((1 - wrong) * self.readout + wrong * self.readout[:, :, ::-1])

    def in_bit_order(self, outcomes: Array) -> Array:
        """Turn [entry, qubit 0, qubit 1, ...] into [entry, outcome], with classical bit 0 lowest."""
        unread = [qubit for qubit in range(self.width) if qubit not in self.measured]
        return outcomes.transpose(0, *(1 + qubit for qubit in unread + self.measured[::-1])).reshape(len(outcomes), -1)

    def channel(self, op: Op) -> Array | None:
        return self.channels.get((op.label, op.qubits))

    @cached_property
    def losses(self) -> dict[str, float]:
        """Minus the log of the chance that nothing goes wrong, by source."""
        losses = dict.fromkeys(("two-qubit gates", "one-qubit gates", "idling", "crosstalk"), 0.0)
        for (label, qubits), count in Counter((op.label, op.qubits) for op in self.ops if op.label).items():
            channel = self.channels[label, qubits]
            gates = "two-qubit gates" if len(qubits) == 2 else "one-qubit gates"
            source = {"idle": "idling", "zz": "crosstalk", "start": "preparation"}.get(label.partition("_")[0], gates)
            losses[source] = losses.get(source, 0.0) - count * math.log(max(np.trace(channel) / len(channel), 1e-300))
        return losses

    def fidelity(self) -> float:
        return math.exp(-sum(self.losses.values()))


class _Builder:
    def __init__(self, circuit: NoisyCircuit, twirling: bool | str, columns: int) -> None:
        self.circuit, self.twirling, self.columns = circuit, twirling, columns

    def add(self, op: Op, noise: Callable[[], Array]) -> None:
        circuit, site = self.circuit, (op.label, op.qubits)
        sampled = self.twirling == "sampled" and len(op.qubits) == 2
        if op.label and site not in circuit.channels:
            channel = noise()
            if not np.array_equal(channel, np.eye(len(channel))):
                # The average over Pauli twirls keeps the diagonal.
                circuit.channels[site] = np.diag(channel.diagonal()) if self.twirling and not sampled else channel
        if site not in circuit.channels:
            circuit.ops += [op._replace(label="")] if op.name != "id" else []
        elif sampled:
            flips = [flip for qubit in op.qubits for flip in self._random_pauli(qubit)]
            gate = [op._replace(label="")] if op.name != "id" else []
            circuit.ops += [*gate, *flips, op._replace(name="id"), *flips]
        else:
            circuit.ops.append(op)

    def _random_pauli(self, qubit: int) -> list[Op]:
        z, x = (Op("rz", (qubit,), column=self.columns + self.circuit.flips + at) for at in (0, 1))
        self.circuit.flips += 2
        return [z, Op("h", (qubit,)), x, Op("h", (qubit,))]


def _dressing(sx_channel: Array, rz_channel: Array) -> Array:
    """Return the channel of twirling's two SX and three RZ gates. Their random angles make it depolarising."""
    return np.diag([1.0, *[((np.trace(sx_channel) - 1) / 3) ** 2 * ((np.trace(rz_channel) - 1) / 3) ** 3] * 3])


def readout_matrices(qubits: list[int], source: NoiseSource, twirled: bool) -> Array:
    matrices = np.array([source.readout(qubit) for qubit in qubits])
    return (matrices + matrices[:, ::-1, ::-1]) / 2 if twirled else matrices


def noisy_circuit(
    template: Template,
    region: Region,
    device: Device,
    source: NoiseSource,
    twirling: bool | str,
    zz_khz: float = 0,
    lockstep: Lockstep | None = None,
    decoupled: bool = False,
) -> NoisyCircuit:
    """Schedule a template on a region, and attach the noise of each gate, wait and measurement.

    Pass `template.on(region, device)`: the result's columns refer to that template's table of angles.
    `lockstep` is that of all copies that are twirled together; by default this one runs alone.
    """
    lockstep = (lockstep or Lockstep.of(template, [region], device)) if twirling else None
    timed = schedule(template, region, device, lockstep, decoupled)
    readout = readout_matrices([region[qubit] for qubit in template.measured], source, bool(twirling))
    circuit = NoisyCircuit(template.width, template.measured, readout)
    builder = _Builder(circuit, twirling, 1 + max(op.column for op in template.ops))
    local = {qubit: at for at, qubit in enumerate(region)}
    neighbours = {tuple(sorted(c.qubits)) for c in device.couplers if zz_khz and local.keys() >= set(c.qubits)}
    coupled_until = {(local[a], local[b]): 0.0 for a, b in sorted(neighbours)}
    busy_until: dict[int, float] = {}

    def catch_up(qubit: int, now: float, moves: bool) -> None:
        # A qubit still in |0> has nothing to lose by waiting.
        if (wait := now - busy_until.get(qubit, now)) > _SHORTEST_WAIT:
            builder.add(Op("id", (qubit,), label=f"idle_{wait:.6f}"), lambda: source.idle(region[qubit], wait))
        for pair, since in coupled_until.items():
            # ZZ commutes with Z rotations, so it gathers until a pulse moves one of its qubits.
            if moves and qubit in pair and now - since > _SHORTEST_WAIT:
                angle = math.pi * zz_khz * 1e-6 * (now - since)
                builder.add(Op("id", pair, label=f"zz_{now - since:.6f}"), lambda a=angle: pair_rotation(a))  # type: ignore[misc]
                coupled_until[pair] = now

    def noise_of(op: Op) -> Callable[[], Array]:
        physical = tuple(region[qubit] for qubit in op.qubits)
        if op.label == DRESSING:
            return lambda: _dressing(source.gate("sx", physical), source.gate("rz", physical))
        return lambda: source.gate(op.name, physical)

    circuit.wrong_starts = {at: chance for at, qubit in enumerate(region) if (chance := source.preparation(qubit))}
    for qubit, chance in circuit.wrong_starts.items():
        builder.add(Op("id", (qubit,), label="start"), partial(np.diag, [1, 1, 1 - 2 * chance, 1 - 2 * chance]))
    for start, stop, op in timed.slots:
        for qubit in op.qubits:
            catch_up(qubit, start, op.name not in ("rz", "cz", "rzz"))
            busy_until[qubit] = stop
        builder.add(op, noise_of(op))
    for qubit in busy_until:
        catch_up(qubit, timed.duration, False)
    return circuit


def misread(bits: Array, readout: Array, rng: np.random.Generator) -> Array:
    """Apply random readout errors to bits [shot, bit]."""
    return np.asarray(rng.random(bits.shape) < readout[np.arange(len(readout)), 1, bits])
