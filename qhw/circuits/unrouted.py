"""Parity networks for devices on which every pair of qubits is joined, at about one CX gate a pair.

A wire holds one qubit or the sum mod 2 of two, written as a bit mask, and an RZ on it is their Z or ZZ term.
The aim is that every CX puts a new term on its target. Sums that are left at the end of a layer need not be
undone if Hadamards follow, because a CX passes through them with its control and target exchanged.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal, NamedTuple

from qhw.circuits.gates import Fixed, Gate, ZRotation, all_hadamards, cx
from qhw.circuits.parity import Link, Network, two_qubit_depth

MAX_SEARCHED_QUBITS = 6  # a search saves fewer gates than there are qubits, and its cost grows quickly
BEAM = 500

Wires = tuple[int, ...]
Ending = Literal["singles", "disjoint", "any"]
"""What the wires may hold after a layer: single qubits, also sums that share no qubit, or anything."""


class _Partial(NamedTuple):
    """The first gates of a layer, with what the wires then hold, the terms still to come, and each wire's depth."""

    wires: Wires
    missing: frozenset[int]
    levels: tuple[int, ...]
    links: list[Link]


def _after(wires: Wires, links: Sequence[Link]) -> Wires:
    held = list(wires)
    for control, target in links:
        held[target] ^= held[control]
    return tuple(held)


def _untangle(wires: Wires, ending: Ending) -> list[Link]:
    """Return CX gates that turn sums back into single qubits until the wires suit `ending`."""
    links: list[Link] = []
    while ending != "any" and (sums := {wire: mask for wire, mask in enumerate(wires) if mask.bit_count() == 2}):
        overlaps = {wire: sum(bool(mask & other) for other in sums.values()) for wire, mask in sums.items()}
        if ending == "disjoint" and max(overlaps.values()) == 1:
            break
        moves = [(c, t) for c, mask in enumerate(wires) if c not in sums for t in sums if mask & sums[t]]
        links.append(max(moves, key=lambda move: overlaps[move[1]]))
        wires = _after(wires, links[-1:])
    return links


def _searched(start: Wires, wanted: frozenset[int], ending: Ending) -> list[list[Link]]:
    """Return sequences in which every CX exposes a new term, found by a beam search. There may be none."""
    n = len(start)
    needed = {"singles": n, "disjoint": (n + 1) // 2, "any": 0}[ending]

    def cost(walk: _Partial) -> tuple[int, int, int]:
        # A single qubit that was exposed and then overwritten takes a wasted gate to bring back for the ending.
        singles = sum(mask.bit_count() == 1 for mask in (*walk.wires, *walk.missing))
        return max(needed - singles, 0), max(walk.levels), sum(walk.levels)

    beam = [_Partial(start, wanted - set(start), (0,) * n, [])]
    while beam and beam[0].missing:
        grown = []
        for walk, move in itertools.product(beam, itertools.permutations(range(n), 2)):
            if (term := walk.wires[move[0]] ^ walk.wires[move[1]]) in walk.missing:
                level = 1 + max(walk.levels[wire] for wire in move)
                levels = tuple(level if wire in move else old for wire, old in enumerate(walk.levels))
                grown.append(_Partial(_after(walk.wires, [move]), walk.missing - {term}, levels, [*walk.links, move]))
        distinct: dict[tuple[Wires, frozenset[int]], _Partial] = {}
        for walk in sorted(grown, key=cost):
            distinct.setdefault((walk.wires, walk.missing), walk)
        beam = list(distinct.values())[:BEAM]
    return [walk.links for walk in beam]


@lru_cache(maxsize=64)
def _walk(start: Wires, wanted: frozenset[int], ending: Ending) -> list[Link]:
    """Return the fewest CX gates found that expose every wanted term and leave the wires as `ending` asks."""
    # From single qubits, adding each wire to all later ones exposes every pair once.
    walks = [_untangle(start, "singles") + list(itertools.combinations(range(len(start)), 2))]
    if len(start) <= MAX_SEARCHED_QUBITS:
        walks += _searched(start, wanted, ending)
    finished = (walk + _untangle(_after(start, walk), ending) for walk in walks)
    return min(finished, key=lambda walk: (len(walk), two_qubit_depth(walk)))


def _through_hadamards(wires: Wires) -> Wires:
    """Return what the wires hold after Hadamards on all of them, given sums that share no qubit."""
    held = list(wires)
    for control, target in _untangle(wires, "singles"):
        held[control], held[target] = wires[target], wires[target] ^ wires[control]
    return tuple(held)


def _with_turns(wires: Wires, links: list[Link], terms: dict[int, list[int]]) -> list[Gate]:
    """Return the CX gates, with each term's rotations at the first place where a wire holds it."""
    held, waiting = list(wires), dict(terms)
    gates: list[Gate] = [ZRotation((at,), column) for at, mask in enumerate(held) for column in waiting.pop(mask, ())]
    for control, target in links:
        held[target] ^= held[control]
        gates += [cx(control, target), *(ZRotation((target,), column) for column in waiting.pop(held[target], ()))]
    assert not waiting
    return gates


def _terms(layer: list[Gate]) -> dict[int, list[int]]:
    """Return the columns of a layer's rotations, by the mask of their qubits."""
    terms: dict[int, list[int]] = {}
    for gate in layer:
        if isinstance(gate, ZRotation):
            terms.setdefault(sum(1 << qubit for qubit in gate.qubits), []).append(gate.column)
    return terms


def _network(layered: list[list[Gate]], n: int, free_end: bool, carry_sums: bool) -> Network:
    def only_pair_terms(at: int) -> bool:
        layer = layered[at] if at < len(layered) else []
        return all(isinstance(g, ZRotation) for g in layer) and any(len(g.qubits) == 2 for g in layer)

    wires: Wires = tuple(1 << qubit for qubit in range(n))
    gates: list[Gate] = []
    for at, layer in enumerate(layered):
        if all_hadamards(layer, n):
            gates, wires = gates + layer, _through_hadamards(wires)
            continue
        wire = {mask.bit_length() - 1: place for place, mask in enumerate(wires)}
        gates += [replace(g, qubits=tuple(wire[q] for q in g.qubits)) for g in layer if isinstance(g, Fixed)]
        terms, links = _terms(layer), []
        if any(mask.bit_count() == 2 for mask in terms):
            ending: Ending = "singles"
            if at + 1 < len(layered) and all_hadamards(layered[at + 1], n):
                if free_end and at + 2 == len(layered):  # a CX does not change the overlap with |+...+>
                    ending = "any"
                elif carry_sums and only_pair_terms(at + 2):
                    ending = "disjoint"
            if at == 1 and all_hadamards(layered[0], n) and only_pair_terms(1):
                # A CX leaves |+...+> as it is, so the wires may start with any sums: plan from the end backwards.
                end = _after(wires, [(q, q + 1) for q in range(0, n - 1, 2) if ending == "disjoint"])
                backwards = _walk(end, frozenset(terms), "any")
                wires, links = _after(end, backwards), backwards[::-1]
            else:
                links = _walk(wires, frozenset(terms), ending)
        gates += _with_turns(wires, links, terms)
        wires = _after(wires, links)
        if free_end and at + 2 == len(layered) and all_hadamards(layered[-1], n):
            return Network(gates + layered[-1], list(range(n)))
    return Network(gates, [mask.bit_length() - 1 for mask in wires])


def unrouted_network(layered: list[list[Gate]], n: int, free_end: bool = False) -> Network | None:
    """Return the layers with an all-to-all parity network for each diagonal one.

    Return None if a rotation acts on more than two qubits, or if no layer has a ZZ term on half of all pairs,
    below which two CX gates a term are fewer. `free_end` says that only the chance of all zeros is read.
    """
    sizes = [[mask.bit_count() for mask in _terms(layer)] for layer in layered]
    if max(itertools.chain(*sizes), default=0) != 2 or 4 * max(layer.count(2) for layer in sizes) < n * (n - 1):
        return None
    networks = (_network(layered, n, free_end, carry_sums) for carry_sums in {False, n <= MAX_SEARCHED_QUBITS})
    return min(networks, key=lambda network: sum(len(gate.qubits) == 2 for gate in network.gates))


def round_robin(layer: list[Gate], n: int) -> list[Gate]:
    """Order commuting gates as the rounds of a tournament, in which all pairs of n qubits meet in the least depth."""
    rounds = n - 1 + n % 2

    def round_of(gate: Gate) -> int:
        low, high = min(gate.qubits), max(gate.qubits)
        return -1 if low == high else (low + (low if high == rounds else high)) % rounds

    return sorted(layer, key=round_of)
