"""One circuit's outcomes, from a dictionary of counts or probabilities with binary, hexadecimal or decimal keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qhw.common import Array, Json
from qhw.common.errors import InputError, shorten
from qhw.spec.base import MAX_QUBITS

OUTCOME = re.compile(r"[01 ]+|0[xX][0-9a-fA-F]+|[1-9][0-9]*")
PROBABILITY_SUM_TOLERANCE = 0.05  # vendors round probabilities and omit the smallest


@dataclass(frozen=True)
class CircuitCounts:
    bits: Array
    """[outcome, bit], with bit 0 first."""
    counts: Array
    """Integers; or floats, if they are probabilities."""
    pair: tuple[int, int] | None = None
    """Its two points, if the file names them."""
    shot_count: int | None = None
    """The number of shots behind probabilities, if it is known."""

    @property
    def has_probabilities(self) -> bool:
        return self.counts.dtype.kind == "f"


def has_decimal_keys(histograms: Iterable[Json]) -> bool:
    """Return whether any key of `histograms` can only be decimal. A key such as "10" could be binary too."""
    return any(key.isdigit() and key.strip("01") for histogram in histograms for key in histogram)


def parse_outcomes(outcomes: list[Any], bit_count: int | None, is_decimal: bool = False) -> Array:
    """Return `outcomes` as [outcome, bit]. Hexadecimal and decimal outcomes need `bit_count`."""
    texts = [str(outcome).replace(" ", "") for outcome in outcomes]
    if is_decimal or any(text.lower().startswith("0x") for text in texts):
        base, base_name = (10, "decimal") if is_decimal else (16, "hexadecimal")
        if bit_count is None:
            raise InputError(f"its outcomes are {base_name}, which hides how many bits there are. Give --qubits.")
        if too_large := [text for text in texts if len(text) > MAX_QUBITS or int(text, base) >> bit_count]:
            raise InputError(
                f"the {base_name} outcome {shorten(too_large[0])} has over {bit_count} bits. Check --qubits."
            )
        texts = [format(int(text, base), f"0{bit_count}b") for text in texts]
    width = len(texts[0])
    if invalid := [text for text in texts if len(text) != width or text.strip("01") or not 0 < width <= MAX_QUBITS]:
        raise InputError(
            f"the outcome {shorten(invalid[0])} is not {min(width, MAX_QUBITS)} bits like the first. "
            "Save the counts again."
        )
    return np.frombuffer("".join(texts).encode(), np.uint8).reshape(-1, width)[:, ::-1] & 1


def parse_histogram(
    histogram: Json, bit_count: int | None, shot_count: int | None = None, is_decimal: bool = False
) -> CircuitCounts:
    """Parse a dictionary of counts or of probabilities."""
    is_numeric = all(type(value) in (int, float) and 0 <= value < 1e12 for value in histogram.values())
    values = np.array(list(histogram.values()) if is_numeric else [], float)
    are_probabilities = abs(values.sum() - 1) <= PROBABILITY_SUM_TOLERANCE
    if not (are_probabilities or (values.any() and not (values % 1).any())):
        raise InputError(
            f"{shorten(histogram)} are no counts of shots, and no probabilities that add up to 1. Save `get_counts()`."
        )
    bits = parse_outcomes(list(histogram), bit_count, is_decimal)
    return CircuitCounts(bits, values if are_probabilities else values.astype(np.int64), None, shot_count or None)


def resolve_probabilities(circuits: list[CircuitCounts], shot_count: int | None) -> list[CircuitCounts]:
    """Return `circuits` with counts throughout if that changes no frequency, and else with probabilities throughout.

    `shot_count` applies to the probabilities whose file does not state it.
    """
    if not any(circuit.has_probabilities for circuit in circuits):
        return circuits
    circuits = [
        replace(circuit, shot_count=circuit.shot_count or shot_count)
        if circuit.has_probabilities
        else replace(circuit, counts=circuit.counts / circuit.counts.sum(), shot_count=int(circuit.counts.sum()))
        for circuit in circuits
    ]
    counted_circuits = []
    for circuit in circuits:
        counts = circuit.counts * (circuit.shot_count or 0)
        if counts.round().sum() != circuit.shot_count or np.abs(counts - counts.round()).max() > 0.01:
            return circuits
        counted_circuits.append(replace(circuit, counts=counts.round().astype(np.int64)))
    return counted_circuits
