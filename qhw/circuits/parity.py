"""Parity networks: a layer of Z and ZZ turns on a line of qubits, at about two CX gates a pair.

Line the qubits up with one extra token that stands for zero, and let each wire hold the sum mod 2 of two
neighbouring tokens. A wire that controls a CX onto both neighbours then swaps its two tokens, and
odd-even rounds of swaps bring every pair together. An RZ on a wire that holds x_j + x_k is their ZZ term.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from qhw.circuits.gates import Gate, ZRotation, cx

Link = tuple[int, int]

# On a Heron, one more twirled layer costs each qubit about this share of a two-qubit gate's error.
LAYER_COST = 0.3


@dataclass(frozen=True)
class Network:
    gates: list[Gate]
    """On wires, that is, places in the line."""
    order: list[int]
    """The qubit that each wire holds afterwards."""


def two_qubit_depth(pairs: Iterable[Sequence[int]]) -> int:
    level: dict[int, int] = {}
    for a, b in pairs:
        level[a] = level[b] = 1 + max(level.get(a, 0), level.get(b, 0))
    return max(level.values(), default=0)


def error_weight(pairs: Sequence[Sequence[int]], width: int, layer_cost: float = LAYER_COST) -> float:
    """Estimate the error of a circuit with these two-qubit gates, layers included, in units of one gate's."""
    return len(pairs) + layer_cost * width * two_qubit_depth(pairs)


def gate_weight(gates: Iterable[Gate], width: int) -> float:
    return error_weight([gate.qubits for gate in gates if len(gate.qubits) == 2], width)


def _decoding(n: int, left: int, right: int) -> list[Link]:
    """Return the two CX ladders that restore single qubits, outwards from wires `left` and `right`."""
    return [(wire + 1, wire) for wire in range(left - 1, -1, -1)] + [(wire - 1, wire) for wire in range(right + 1, n)]


def _swap_plan(order: list[int], wanted: set[int], zero: int, parity: int) -> tuple[list[Link], list[Link]]:
    """Plan token swaps until every wanted pair has met. Return the encoding ladder, and the CX gates after it.

    The zero token starts at place `zero`, and `parity` says whether even or odd wires swap first.
    """
    n = len(order)
    tokens = [1 << qubit for qubit in order]
    tokens.insert(zero, 0)
    missing = wanted - {a ^ b for a, b in itertools.pairwise(tokens)}
    body: list[Link] = []
    for step in itertools.count(parity):
        if not missing:
            break
        # A zero token at the end stays there: singles are at hand before or after the network anyway.
        wires = [w for w in range(step % 2, n, 2) if zero not in (0, n) or (tokens[w] and tokens[w + 1])]
        for wire in list(wires):  # in the last round, skip swaps that expose nothing needed
            if missing <= _swapped(tokens, [w for w in wires if w != wire])[1]:
                wires.remove(wire)
        tokens, exposed = _swapped(tokens, wires)
        missing -= exposed
        for side in (-1, 1):
            body += [(wire, wire + side) for wire in wires if 0 <= wire + side < n]
    end = tokens.index(0)
    return _decoding(n, zero - 1, zero)[::-1], body + _decoding(n, end - 1, end)


def _swapped(tokens: list[int], wires: list[int]) -> tuple[list[int], set[int]]:
    tokens = list(tokens)
    for wire in wires:
        tokens[wire], tokens[wire + 1] = tokens[wire + 1], tokens[wire]
    return tokens, {a ^ b for a, b in itertools.pairwise(tokens)}


def _plans(order: list[int], wanted: set[int]) -> Iterator[tuple[list[Link], list[Link]]]:
    n = len(order)
    near = [wire for wire in range(n - 1) if (1 << order[wire] | 1 << order[wire + 1]) in wanted]
    if len(near) == len(wanted):
        even, odd = ([(wire, wire + 1) for wire in near if wire % 2 == side] for side in (0, 1))
        yield even, even + odd + odd
        yield odd, odd + even + even
        ladder = _decoding(n, n // 2, n // 2)
        yield ladder[::-1], ladder
        return
    for zero, parity in itertools.product(range(n + 1) if n <= 16 else (0, n), (0, 1)):
        yield _swap_plan(order, wanted, zero, parity)


def _realise(
    order: list[int], turns: Sequence[ZRotation], plan: tuple[list[Link], list[Link]], free_start: bool, free_end: bool
) -> Network:
    waiting: dict[int, list[int]] = {}
    for turn in turns:
        waiting.setdefault(sum(1 << qubit for qubit in turn.qubits), []).append(turn.column)
    wires = [1 << qubit for qubit in order]
    gates: list[Gate] = []

    def place(wire: int) -> None:
        gates.extend(ZRotation((wire,), column) for column in waiting.pop(wires[wire], ()))

    encoding, rest = plan
    if free_start:  # CX leaves |+...+> as it is
        for control, target in encoding:
            wires[target] ^= wires[control]
    for wire in range(len(order)):
        place(wire)
    for control, target in rest if free_start else encoding + rest:
        if free_end and not waiting:  # and so leaves the overlap with it, too
            return Network(gates, order)
        wires[target] ^= wires[control]
        gates.append(cx(control, target))
        place(target)
    assert not waiting
    return Network(gates, order if free_end else [wire.bit_length() - 1 for wire in wires])


def parity_networks(order: list[int], turns: Sequence[ZRotation], free_start: bool, free_end: bool) -> list[Network]:
    """Return networks for Z and ZZ rotations on a line that holds qubits in `order`, least `error_weight` first.

    `free_start` says that the state is |+...+>, and `free_end` that only its overlap with |+...+> is read.
    """
    wanted = {sum(1 << qubit for qubit in turn.qubits) for turn in turns if len(turn.qubits) == 2}
    networks = (_realise(order, turns, plan, free_start, free_end) for plan in _plans(order, wanted))
    return sorted(networks, key=lambda network: gate_weight(network.gates, len(order)))
