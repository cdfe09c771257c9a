"""Choose the qubits on which a template runs, alone or as many copies side by side."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import Bounds, LinearConstraint, milp

from qhw.circuits.parity import LAYER_COST
from qhw.circuits.template import Region, Template
from qhw.common.errors import InputError
from qhw.devices.device import Coupler, Device

BEAM = 24  # partial placements kept for each first qubit
PACKED_SHARE = 0.5  # of a chip's qubits, about, that packed copies use
MAX_EXTRA_LOSS = 0.35  # a copy may lose this much more, in log survival, than the best one


@dataclass(frozen=True)
class Placement:
    region: Region
    loss: float
    """Minus the logarithm of the chance that no error occurs, by the calibration."""


def _idle_rate(device: Device, qubit: int) -> float:
    """Return the loss of a qubit in each nanosecond that it waits."""
    t1, t2 = device.qubits[qubit].lifetimes_ns
    return 1 / (4 * t1) + 1 / (2 * t2)


def _usual_gate_ns(device: Device) -> float:
    return float(np.median([coupler.gate_ns for coupler in device.live_couplers.values()] or [0]))


def layer_cost(device: Device, twirled: bool) -> float:
    """Return what one more layer costs a typical qubit, as a share of a typical two-qubit gate's loss."""
    pulse = float(np.median([device.qubits[qubit].error for qubit in device.neighbours]))
    gate = float(np.median([coupler.error for coupler in device.live_couplers.values()] or [0]))
    waiting = _usual_gate_ns(device) * float(np.median([_idle_rate(device, qubit) for qubit in device.neighbours]))
    return (2 * 1.5 * pulse * twirled + waiting) / (1.25 * gate) if gate else LAYER_COST


def _qubit_losses(template: Template, device: Device, twirled: bool) -> dict[int, list[float]]:
    """Return, for each working qubit, the loss it would add as each of the template's qubits.

    A loss is minus the log of the chance of no error, here from one-qubit gates, idling and readout.
    """
    gate_ns = _usual_gate_ns(device)
    pulses = np.full(template.width, 2 * template.depth + 2) if twirled else template.one_qubit_pulses()
    busy = np.bincount(np.array(template.pairs, dtype=int).ravel(), minlength=template.width)
    read = np.isin(range(template.width), template.measured)
    losses = {}
    for at in device.neighbours:
        qubit = device.qubits[at]
        idle = (template.depth - busy) * gate_ns * _idle_rate(device, at)
        misread = (qubit.read_1_given_0 + qubit.read_0_given_1) / 2
        # Average infidelity times (d + 1) / d is the chance of a Pauli error.
        losses[at] = (1.5 * qubit.error * pulses + idle - math.log1p(-misread) * read).tolist()
    return losses


def _all_alike(device: Device, qubits: list[int]) -> bool:
    """Return whether these qubits are equal and all joined by equal couplers, so that no place beats another."""
    return (
        len({device.qubits[qubit] for qubit in qubits}) == 1
        and device.joins_all(qubits)
        and len({device.coupler(a, b).error for a, b in itertools.combinations(qubits, 2)}) <= 1
    )


def _link_losses(device: Device, usable: list[int], waiting: float) -> dict[int, dict[int, float]]:
    """Return the loss of one gate on each coupler. A slow one also keeps `waiting` other qubits idle."""
    usual, allowed = _usual_gate_ns(device), set(usable)
    a_nanosecond = waiting * float(np.median([_idle_rate(device, qubit) for qubit in usable]))

    def loss(coupler: Coupler) -> float:
        return 1.25 * coupler.error + a_nanosecond * max(coupler.gate_ns - usual, 0)

    return {
        qubit: {other: loss(device.coupler(qubit, other)) for other in others if other in allowed}
        for qubit, others in device.neighbours.items()
    }


def placements(
    template: Template, device: Device, twirled: bool, within: set[int] | None = None, alone: bool = True
) -> list[Placement]:
    """Return regions all over the chip that fit the template, least loss first, by a beam search from every qubit.

    Unless the copy runs `alone`, twirling makes the other copies wait for its couplers too.
    """
    losses = _qubit_losses(template, device, twirled)
    usable = [qubit for qubit in device.neighbours if within is None or qubit in within]
    if device.nearly_all_to_all and len(usable) >= template.width and _all_alike(device, usable):
        first = tuple(usable[: template.width])
        gates = sum(1.25 * n * device.coupler(first[a], first[b]).error for (a, b), n in template.links.items())
        return [Placement(first, sum(losses[usable[0]]) + gates)]
    in_step = template.width if alone or not twirled else max(template.width, PACKED_SHARE * len(usable))
    link_loss = _link_losses(device, usable, max(in_step - 2, 0))
    earlier = [[(a, n) for (a, b), n in template.links.items() if b == role] for role in range(template.width)]
    best: dict[int, Placement] = {}
    for root in usable:
        beam: list[tuple[float, Region, int]] = [(losses[root][0], (root,), 1 << root)]
        for role in range(1, template.width):
            grown: dict[tuple[int, int], tuple[float, Region, int]] = {}
            for loss, region, taken in beam:
                for qubit in _next_qubits(region, taken, earlier[role], link_loss, usable):
                    if all(qubit in link_loss[region[a]] for a, _ in earlier[role]):
                        total = (
                            loss + losses[qubit][role] + sum(n * link_loss[region[a]][qubit] for a, n in earlier[role])
                        )
                        state = (taken | 1 << qubit, qubit)
                        if state not in grown or total < grown[state][0]:
                            grown[state] = (total, (*region, qubit), state[0])
            beam = sorted(grown.values())[:BEAM]
        for loss, region, taken in beam:
            if taken not in best or loss < best[taken].loss:
                best[taken] = Placement(region, loss)
    return sorted(best.values(), key=lambda placement: (placement.loss, placement.region))


def _next_qubits(
    region: Region, taken: int, links: list[tuple[int, int]], joined: dict[int, dict[int, float]], usable: list[int]
) -> list[int]:
    if links:
        return [qubit for qubit in joined[region[links[0][0]]] if not taken >> qubit & 1]
    # A qubit with no gate to earlier ones stays close, which leaves room for other copies.
    close = [qubit for placed in region for qubit in joined[placed] if not taken >> qubit & 1]
    return close or [qubit for qubit in usable if not taken >> qubit & 1]


def _disjoint(candidates: list[Placement], device: Device, weights: list[float], most: int) -> list[Placement]:
    """Choose at most `most` placements of the greatest total weight, with an idle qubit between any two."""
    inside = np.zeros((len(device.qubits), len(candidates)), dtype=bool)
    for at, placement in enumerate(candidates):
        inside[list(placement.region), at] = True
    # Two regions overlap or touch exactly when some coupler has an end in each; a dead one still couples.
    ends = np.array([coupler.qubits for coupler in device.couplers], dtype=int).reshape(-1, 2)
    rows = np.vstack([inside[ends[:, 0]] | inside[ends[:, 1]], inside, np.ones(len(candidates))])
    solution = milp(
        -np.array(weights),
        constraints=LinearConstraint(rows, ub=np.r_[np.ones(len(rows) - 1), most]),
        integrality=np.ones(len(candidates)),
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0.02, "node_limit": 1},  # branching past the root takes seconds and gains 0.1 %
    )
    return candidates[:1] if solution.x is None else [p for p, used in zip(candidates, solution.x) if used > 0.5]


def pack(candidates: list[Placement], device: Device, copies: int | None) -> list[Placement]:
    """Choose placements for `copies` copies, or with None for as many as give the least error for a QPU second."""
    dense = len(device.couplers) > 4 * len(device.qubits)
    if copies == 1 or (copies is None and (dense or 2 * len(candidates[0].region) >= len(device.qubits))):
        return candidates[:1]
    least = candidates[0].loss
    if copies is None:
        candidates = [placement for placement in candidates if placement.loss <= least + MAX_EXTRA_LOSS]
    # A region's information a shot goes as its survival squared; a given count comes before that.
    weights = [math.exp(2 * (least - p.loss)) + (0 if copies is None else 2) for p in candidates]
    chosen = _disjoint(candidates, device, weights, copies or len(device.qubits))
    if copies is not None and len(chosen) < copies:
        raise InputError(
            f"backend.pack is {copies}, but {device.name} holds only {len(chosen)} copies of this circuit "
            f"with idle qubits between them. Use pack: auto, or at most {len(chosen)}."
        )
    return chosen


def connected_part(device: Device, count: int, layout: list[int] | None) -> list[list[int]]:
    """Return the couplers among `layout`, or else among `count` qubits grown along the best couplers.

    Qubits are renumbered from 0.
    """
    grown: list[tuple[float, list[int]]] = []
    for root in () if layout else device.neighbours:
        part, error = [root], 0.0
        while len(part) < count:
            rim = [(device.coupler(a, b).error, b) for a in part for b in device.neighbours[a] if b not in part]
            if not rim:
                break
            error, part = error + min(rim)[0], [*part, min(rim)[1]]
        grown += [(error, part)] * (len(part) >= count)
    if not (qubits := layout or min(grown, default=(0, []))[1]):
        raise InputError(f"feature_map.edges: working couplers do not join {count} qubits of {device.name}.")
    return [
        [a, b]
        for a, b in itertools.combinations(range(len(qubits)), 2)
        if qubits[b] in device.neighbours.get(qubits[a], ())
    ]
