"""From the circuits of a saved result to the entries of one kernel."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.importing.concentration import MIN_PEAK_FREQUENCY, compute_shot_noise
from qhw.importing.entries import Lines, PairValues
from qhw.importing.histograms import CircuitCounts
from qhw.importing.kernel_selection import KernelSelector
from qhw.importing.layout_selection import select_layout
from qhw.importing.layouts import list_test_pairs
from qhw.importing.saved_results import list_row_orders, read_circuits
from qhw.spec.imports import TEST_ORDERS, ImportOptions

MAX_REPEAT_DEVIATION = 1.5  # rms, in units of shot noise
SUMMED_KERNEL_NAME = "sum"


def _get_shot_counts(circuits: list[CircuitCounts]) -> Array | None:
    counts = [circuit.shot_count if circuit.has_probabilities else circuit.counts.sum() for circuit in circuits]
    return np.array(counts) if all(counts) else None


def _compute_frequencies(circuits: list[CircuitCounts], max_flip_count: int = 0) -> Array:
    """Return the fraction of each circuit's shots with at most `max_flip_count` ones."""
    hits = np.array([circuit.counts @ (circuit.bits.sum(axis=1) <= max_flip_count) for circuit in circuits])
    return hits / np.array([1 if circuit.has_probabilities else circuit.counts.sum() for circuit in circuits])


def _compute_similarities(circuits: list[CircuitCounts]) -> Array:
    """Return the all-zeros frequencies; on wide circuits, which hardly read all zeros, tolerate a few flips."""
    max_flip_count = 0
    while (frequencies := _compute_frequencies(circuits, max_flip_count)).max() < MIN_PEAK_FREQUENCY:
        max_flip_count += 1 + max_flip_count // 2
    return frequencies


def _create_entries(circuits: list[CircuitCounts], first: Array, second: Array) -> Lines | PairValues:
    if circuits[0].has_probabilities:
        qubit_count = circuits[0].bits.shape[1]
        return PairValues(first, second, _compute_frequencies(circuits), _get_shot_counts(circuits), qubit_count)
    sizes = [len(circuit.counts) for circuit in circuits]
    bits, counts = (np.concatenate([getattr(circuit, name) for circuit in circuits]) for name in ("bits", "counts"))
    return Lines(np.repeat(first, sizes), np.repeat(second, sizes), bits, counts)


def _read_named_pairs(path: Path, circuits: list[CircuitCounts], selector: KernelSelector) -> Lines | PairValues:
    """Read circuits whose metadata names their pairs. The k-th circuit of each pair may belong to the k-th kernel."""
    pairs = np.array([circuit.pair for circuit in circuits]).T
    pairs -= min(pairs.min(), 1)
    repeat_counts, repeat_indices = Counter[Any](), np.zeros(len(circuits), int)
    for index, circuit in enumerate(circuits):
        repeat_indices[index] = repeat_counts[circuit.pair]
        repeat_counts[circuit.pair] += 1
    if (kernel_count := min(count for (i, j), count in repeat_counts.items() if i != j or len(repeat_counts) == 1)) > 1:
        frequencies, entries = _compute_frequencies(circuits), _create_entries(circuits, *pairs).sum_by_pair()
        means = entries.frequencies[np.unique(pairs, axis=1, return_inverse=True)[1]]
        deviation = np.sqrt(np.mean((frequencies - means) ** 2) * kernel_count / (kernel_count - 1))
        is_one_kernel = deviation < MAX_REPEAT_DEVIATION * compute_shot_noise(means, _get_shot_counts(circuits))
        if is_one_kernel and selector.requested_name is None:
            selector.notes.append(
                f"{path.name} has {kernel_count} circuits for each pair. They agree within shot noise, and were added "
                "up; --kernel N selects the N-th of each pair."
            )
        else:
            names = [*(str(index + 1) for index in range(kernel_count)), SUMMED_KERNEL_NAME]
            name = selector.select_name(path, names, f"with {kernel_count} circuits for each pair")
            if name != SUMMED_KERNEL_NAME:
                is_selected = repeat_indices == int(name) - 1
                circuits, pairs = [circuits[index] for index in np.flatnonzero(is_selected)], pairs[:, is_selected]
    return _create_entries(circuits, *pairs)


def read_saved_kernel(
    path: Path, content: Any, options: ImportOptions, selector: KernelSelector, notes: list[str]
) -> tuple[Lines | PairValues, int | None]:
    """Return the entries of one kernel, and its number of training points if it follows from a layout."""
    circuits = read_circuits(path, content, options.qubits, options.shots)
    if all(circuit.pair for circuit in circuits):
        return _read_named_pairs(path, circuits, selector), None
    similarities, shot_counts = _compute_similarities(circuits), _get_shot_counts(circuits)
    layout = select_layout(path, similarities, shot_counts, options, notes, list_row_orders(content))
    kernel_index = selector.select_index(path, layout.kernel_count, f"in the layout {layout.format_options()}")
    kernel_size = len(circuits) // layout.kernel_count
    circuits = circuits[kernel_index * kernel_size : (kernel_index + 1) * kernel_size]
    return _create_entries(circuits, *layout.list_pairs()), layout.train_count


def read_saved_test_block(
    path: Path, content: Any, train_count: int, options: ImportOptions, selector: KernelSelector
) -> Lines | PairValues | dict[str, Lines | PairValues]:
    """Return the entries of a test block whose file names its pairs, or else its entries in each of TEST_ORDERS."""
    circuits = read_circuits(path, content, options.qubits, options.shots)
    if all(circuit.pair for circuit in circuits):
        return _read_named_pairs(path, circuits, selector)
    test_count, remainder = divmod(len(circuits), train_count)
    if remainder:
        raise InputError(
            f"{path}: its {len(circuits):,} circuits are no whole rows of {train_count} training points. Give each "
            "test point against every training point, in order."
        )
    return {name: _create_entries(circuits, *list_test_pairs(name, test_count, train_count)) for name in TEST_ORDERS}
