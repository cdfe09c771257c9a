"""Compile a feature map for a device: one template circuit, and the regions of qubits that it runs on."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import rustworkx
from qiskit.transpiler import CouplingMap

from qhw.circuits.layout import Placement, layer_cost, pack, placements
from qhw.circuits.maps import MAX_DENSE_QUBITS, Encoding
from qhw.circuits.native import to_native
from qhw.circuits.overlap import line_circuit, plain_circuits, unrouted_circuits
from qhw.circuits.parity import error_weight
from qhw.circuits.schedule import Lockstep
from qhw.circuits.template import Region, Template, relabel
from qhw.common import Json
from qhw.common.cache import memoize
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.devices.device import Device
from qhw.spec.measuring import Backend

ROUTING_SEEDS = 4


@dataclass(frozen=True)
class Design:
    """The circuits among which the compiler chooses, for one way to measure."""

    name: str
    width: Callable[[int], int]
    """The qubits needed for a feature map of this many qubits."""
    circuits: Callable[[Encoding, bool], tuple[Any | None, list[Any]]]
    """Given a map and `keep_outcomes`: a circuit built from parity networks, or None, and the textbook circuits."""
    unrouted: Callable[[Encoding, bool], list[Any]] | None = None
    """Given the same: further circuits for devices on which all pairs are joined."""

    @cached_property
    def content_key(self) -> str:
        """Unique to this instance, since the fields are closures, which cannot be compared by content."""
        return uuid.uuid4().hex


INVERSION = Design(
    "inversion",
    lambda qubits: qubits,
    lambda encoding, keep_outcomes: (line_circuit(encoding, keep_outcomes), list(plain_circuits(encoding))),
    unrouted_circuits,
)


@dataclass(frozen=True)
class Compiled:
    device: Device
    template: Template
    regions: list[Region]
    """The physical qubits of each copy, best first."""
    scheme: str = INVERSION.name
    """The name of the way to measure that the circuit serves."""
    numbers: tuple[int, ...] | None = None
    """If these are only some of a run's regions, the number that each has in the run."""

    def only(self, copies: Sequence[int] | None) -> Compiled:
        """Return the circuit on these of its regions; with None, on all."""
        if copies is None or len(copies) == len(self.regions):
            return self
        return replace(self, regions=[self.regions[copy] for copy in copies], numbers=tuple(copies))

    @property
    def folded(self) -> Compiled:
        return replace(self, template=self.template.folded)

    @cached_property
    def lockstep(self) -> Lockstep:
        return Lockstep.of(self.template, self.regions, self.device)

    @cached_property
    def key(self) -> str:
        return digest(self.template.key, self.device.key, self.regions)

    def summary(self) -> Json:
        return {
            "qubits": self.template.width,
            "two_qubit_gates": len(self.template.pairs),
            "two_qubit_depth": self.template.depth,
            "copies": len(self.regions),
            "regions": [list(region) for region in self.regions],
        }


def _usable(device: Device, layout: list[int] | None, needed: int) -> list[int]:
    """Return the largest connected set of working qubits, within `layout` if given. Raise if it is too small."""
    if layout and len(set(layout)) < needed:
        raise InputError(f"backend.layout names {len(set(layout))} different qubits, and the circuit needs {needed}.")
    for qubit in layout or []:
        if qubit not in device.neighbours:
            problem = "is out of order" if qubit < len(device.qubits) else "does not exist"
            raise InputError(f"backend.layout: qubit {qubit} of {device.name} {problem}. Choose another, or auto.")
    graph: Any = rustworkx.PyGraph()
    node = {qubit: graph.add_node(qubit) for qubit in sorted(set(layout or device.neighbours))}
    graph.add_edges_from_no_data([(node[a], node[b]) for a, b in device.live_couplers if a in node and b in node])
    largest = sorted(graph[at] for at in max(rustworkx.connected_components(graph), key=len, default=set()))
    if len(largest) < needed:
        place, remedy = ("backend.layout", "Choose others, or auto.") if layout else (device.name, "Set data.features.")
        raise InputError(
            f"The feature map needs {needed} qubits, but working couplers join only {len(largest)} of {place}. {remedy}"
        )
    return largest


def compact(circuit: Any, keeps_outcomes: bool) -> tuple[Template, list[int]]:
    """Return a transpiled circuit as a template without idle wires, and the wire that each of its qubits had.

    Qubits are renumbered so that a line runs 0, 1, 2, ...
    """
    joined: dict[int, set[int]] = {}
    for item in circuit.data:
        wires = {circuit.find_bit(qubit).index for qubit in item.qubits} if item.name != "barrier" else set()
        for wire in wires:
            joined.setdefault(wire, set()).update(wires - {wire})
    order: list[int] = []
    pending = sorted(joined, key=lambda wire: (len(joined[wire]), wire), reverse=True)
    while pending:
        if (wire := pending.pop()) not in order:
            order.append(wire)
            pending += sorted(joined[wire] - set(order), key=lambda other: (len(joined[other]), other), reverse=True)
    return Template(relabel(circuit, {wire: at for at, wire in enumerate(order)}, len(order)), keeps_outcomes), order


def _chip(device: Device, qubits: list[int]) -> Any:
    """Return the coupling map among these qubits, numbered from 0; None for a single one."""
    index = {qubit: at for at, qubit in enumerate(qubits)}
    edges = [(index[a], index[b]) for a in qubits for b in device.neighbours[a] if b in index]
    return CouplingMap(edges) if edges else None


def transpiled_on(circuit: Any, device: Device) -> tuple[Template, Region]:
    """Return a circuit as Qiskit's transpiler routes it, and the best region for it."""
    qubits = _usable(device, None, circuit.num_qubits)
    template, order = compact(to_native(circuit, device.gate, _chip(device, qubits)), True)
    places = placements(template, device, twirled=True)
    return template, places[0].region if places else tuple(qubits[wire] for wire in order)


def _candidates(
    encoding: Encoding, device: Device, qubits: list[int], keep_outcomes: bool, design: Design
) -> list[tuple[Template, Region | None, bool]]:
    """Transpile the design's circuits for these qubits.

    Return each template with a region known to fit it, or None, and whether it is Qiskit's transpilation of a
    textbook circuit. The best of those caps the gates that the chosen template may have.
    """
    found: list[tuple[Template, Region | None, bool]] = []
    line, plain = design.circuits(encoding, keep_outcomes)
    if device.nearly_all_to_all:
        complete = device.joins_all(qubits)
        direct = design.unrouted(encoding, keep_outcomes) if design.unrouted else []
        for circuits, textbook in ((plain, True), (direct, False), ([] if line is None else [line], False)):
            for circuit in circuits:
                template = compact(to_native(circuit, device.gate, all_to_all=True), textbook or keep_outcomes)[0]
                found.append((template, None, textbook and complete))
        if complete:
            return found
    chip = _chip(device, qubits)

    def routed(circuit: Any, seed: int, keeps: bool) -> tuple[Template, Region]:
        done = to_native(circuit, device.gate, chip, seed)
        template, order = compact(done, keeps)
        return template, tuple(qubits[wire] for wire in order)

    if line is not None:
        spans = {abs(line.find_bit(i.qubits[0]).index - line.find_bit(i.qubits[-1]).index) for i in line.data}
        if max(spans) <= 1:
            found.append((compact(to_native(line, device.gate), keep_outcomes)[0], None, False))
        else:
            found.append((*routed(line, 0, keep_outcomes), False))
    for circuit in plain:
        for seed in range(ROUTING_SEEDS):
            template, region = routed(circuit, seed, True)
            found.append((template, region, True))
            needed_no_swap = len(template.pairs) <= circuit.num_nonlocal_gates() or template.links.keys() <= set(
                itertools.pairwise(range(encoding.qubits))
            ) & {tuple(sorted(gate.qubits)) for gate in encoding.gates}
            far_behind = len(template.pairs) > 1.5 * min(len(other.pairs) for other, _, _ in found)
            if needed_no_swap or far_behind:  # other seeds would not change the choice
                break
    return found


@memoize(32)
def _compile(encoding: Encoding, device: Device, backend: Backend, keep_outcomes: bool, design: Design) -> Compiled:
    if not encoding.gates:
        raise InputError(f"An IQP map has circuits up to {MAX_DENSE_QUBITS} qubits. Use backend.kind: exact.")
    layout = None if backend.layout == "auto" else backend.layout
    if layout and backend.pack not in ("auto", 1):
        raise InputError("backend.layout places a single copy, so backend.pack must be 1. Or use layout: auto.")
    candidates = _candidates(
        encoding, device, _usable(device, layout, design.width(encoding.qubits)), keep_outcomes, design
    )
    # Depth counts as well as gates, but the choice never has more gates than the transpiler's best.
    most = min(len(template.pairs) for template, _, qiskits in candidates if qiskits)
    candidates = [candidate for candidate in candidates if len(candidate[0].pairs) <= most]
    cost = layer_cost(device, bool(backend.twirling))
    for template, known, _ in sorted(candidates, key=lambda item: error_weight(item[0].pairs, item[0].width, cost)):
        if layout and len(layout) == template.width and _fits(template, layout, device):
            places = [Placement(tuple(layout), 0.0)]
        else:
            alone = bool(layout) or backend.pack == 1
            places = placements(template, device, bool(backend.twirling), set(layout) if layout else None, alone)
        if places := places or ([Placement(known, 0.0)] if known else []):
            break
    copies = 1 if layout else None if backend.pack == "auto" else backend.pack
    regions = [placement.region for placement in pack(places, device, copies)]
    return Compiled(device, template.on(regions[0], device), regions, design.name)


def _fits(template: Template, region: list[int], device: Device) -> bool:
    return len(set(region)) == len(region) and all(region[b] in device.neighbours[region[a]] for a, b in template.links)


def compile_overlap(
    encoding: Encoding, device: Device, backend: Backend, keep_outcomes: bool = False, design: Design = INVERSION
) -> Compiled:
    """Return the template for a map, and its regions, chosen by the device's calibration. Results are cached.

    Unless `keep_outcomes`, outcomes other than all zeros may lose their meaning, which saves gates.
    """
    placement_settings = Backend(layout=backend.layout, pack=backend.pack, twirling=bool(backend.twirling))
    return _compile(encoding.without_formula, device, placement_settings, keep_outcomes, design)
