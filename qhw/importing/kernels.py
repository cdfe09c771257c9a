"""A kernel that was measured elsewhere, from whichever kind of file holds it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.common.files import read_arrays
from qhw.data.numpy_files import SUFFIXES as NUMPY_SUFFIXES
from qhw.data.sources import open_table
from qhw.data.tables import Table
from qhw.importing.circuit_lists import read_saved_kernel, read_saved_test_block
from qhw.importing.entries import (
    Gram,
    Lines,
    PairValues,
    build_gram,
    build_matrix,
    check_symmetry,
    count_missing_pairs,
    training_points,
)
from qhw.importing.kernel_selection import KernelSelector
from qhw.importing.layout_selection import TEST_ORDER_DESCRIPTIONS, select_test_order
from qhw.importing.matrices import read_block, read_matrix
from qhw.importing.named_matrices import NamedMatrices, find_json_matrices
from qhw.importing.saved_results import is_saved_result, load_saved
from qhw.importing.tables import is_pair_table, read_pairs
from qhw.spec.imports import TEST_COLUMNS, TEST_ROWS, CircuitOrder, ImportOptions, parse_order
from qhw.spec.table_limits import MAX_FILE_BYTES
from qhw.store.counts import CircuitIndex, Counts, Kind, pair_codes, tally

MAX_MISSING = 0.25
type Entries = Lines | PairValues


@dataclass(frozen=True)
class Measured:
    gram: Gram
    """The share of all zeros, [point, training point]; NaN where `counts` lack the pair."""
    counts: Counts | None
    """Where the file has every outcome."""
    notes: list[str]


def _open_file(path: Path) -> Table | NamedMatrices | Any:
    """Return a table, the matrices of a NumPy or JSON file, or else the JSON content of a saved result."""
    if path.suffix.lower() in NUMPY_SUFFIXES:
        return NamedMatrices(path, read_arrays(path, MAX_FILE_BYTES))
    if not is_saved_result(path):
        return open_table(path)[0]
    content = load_saved(path)
    return NamedMatrices(path, matrices) if (matrices := dict(find_json_matrices(content))) else content


def _check_coverage(path: Path, entries: Entries, train_count: int) -> int:
    """Refuse `entries` if too many pairs are missing; otherwise return how many are."""
    missing_count, expected_count = count_missing_pairs(entries.first, entries.second, train_count)
    if missing_count > MAX_MISSING * expected_count or not expected_count:
        point_count = max(entries.first.max() + 1, entries.second.max() + 1, train_count)
        raise InputError(
            f"{path}: {missing_count:,} of the {expected_count:,} pairs among {point_count} points have no counts. "
            "Give every pair."
        )
    return missing_count


def _shares(lines: Lines, train: int) -> Gram:
    pairs = replace(lines, first=np.maximum(lines.first, lines.second), second=np.minimum(lines.first, lines.second))
    values = pairs.sum_by_pair()
    assert values.shot_counts is not None
    shares, shots = (
        build_matrix(values.first, values.second, array, train) for array in (values.frequencies, values.shot_counts)
    )
    return Gram(shares, values.qubit_count, np.nan_to_num(shots))


def _as_counts(lines: Lines, train: int) -> Counts:
    inside = np.minimum(lines.first, lines.second) < train
    pairs, row_of = np.unique(pair_codes(lines.first, lines.second)[inside], return_inverse=True)
    circuits = CircuitIndex.of(Kind.ENTRY, pairs >> 32, pairs & 0xFFFFFFFF)
    circuits.kind[circuits.first == circuits.second] = Kind.SURVIVAL
    table = tally(row_of, lines.bits[inside], len(pairs), lines.counts[inside])
    return Counts(circuits, np.zeros(len(pairs), np.uint8), *table)


def _list_orientations(path: Path, block: Entries, train_count: int) -> dict[str, Entries]:
    """Return the orientations of `block` that fit `train_count`, with the test indices as `first`."""
    orientations = {TEST_ROWS: block, TEST_COLUMNS: replace(block, first=block.second, second=block.first)}
    if not (
        orientations := {name: item for name, item in orientations.items() if item.second.max() == train_count - 1}
    ):
        raise InputError(
            f"{path}: found {np.ptp(block.first) + 1} rows and {block.second.max() + 1} columns. Give a row for each "
            f"test point, with a column for each of the {train_count} training points."
        )
    return orientations


def _resolve_test_orientation(
    path: Path, block: Entries | dict[str, Entries], training_block: Array, test_order: str | None, notes: list[str]
) -> Entries:
    """Return `block` in the orientation that suits `training_block`, with its points after the training points."""
    train_count = len(training_block)
    orientations = block if isinstance(block, dict) else _list_orientations(path, block, train_count)
    if test_order and test_order not in orientations:
        raise InputError(f"{path}: --order has {test_order}, but only {next(iter(orientations))} fits its shape.")
    candidates, matrices = {}, {}
    for name in [test_order] if test_order else orientations:
        test_indices = orientations[name].first - orientations[name].first.min()  # however the points are numbered
        candidates[name] = replace(orientations[name], first=test_indices + train_count)
        values, entry_count = candidates[name].sum_by_pair(), (int(test_indices.max()) + 1) * train_count
        if (missing_count := entry_count - len(values.first)) > MAX_MISSING * entry_count:
            raise InputError(f"{path}: {missing_count:,} of its {entry_count:,} pairs are missing. Give every pair.")
        matrices[name] = build_matrix(values.first, values.second, values.frequencies, train_count)[train_count:]
    name = select_test_order(path, training_block, matrices)
    if not test_order and (name == TEST_COLUMNS or isinstance(block, dict)):
        notes.append(
            f"{path.name} was read as {TEST_ORDER_DESCRIPTIONS[name]}, with {len(matrices[name])} test points "
            f"(--order {name})."
        )
    return candidates[name]


def _append_test_block(path: Path, training: Lines | Gram, block: Entries, train_count: int) -> Lines | Gram:
    if isinstance(training, Lines) and isinstance(block, Lines):
        if (bit_count := block.bits.shape[1]) != training.bits.shape[1]:
            raise InputError(f"{path}: it has {bit_count} bits, and the training file {training.bits.shape[1]}.")
        return Lines(*map(np.concatenate, zip(vars(training).values(), vars(block).values())))
    gram, values = _shares(training, train_count) if isinstance(training, Lines) else training, block.sum_by_pair()

    def append_rows(matrix: Array, array: Array) -> Array:
        return np.vstack([matrix, build_matrix(values.first, values.second, array, train_count)[train_count:]])

    shares = append_rows(gram.shares, values.frequencies)
    if np.isnan(shares.diagonal()).all():
        np.fill_diagonal(shares, 1)
    if np.isnan(shares).any():
        pair = np.argwhere(np.isnan(shares))[0].tolist()
        raise InputError(f"{path}: the pair {pair} has no value. Give every pair, or counts in both files.")
    shots = None if gram.shots is None or values.shot_counts is None else append_rows(gram.shots, values.shot_counts)
    return Gram(shares, gram.qubits or values.qubit_count, shots)


def _read_test_table(table: Table, train_count: int, selector: KernelSelector, notes: list[str]) -> Entries:
    block = read_pairs(table, selector) if is_pair_table(table, train_count) else read_block(table, train_count)
    notes += table.notes
    return block


def _read_test_file(
    path: Path, train_count: int, options: ImportOptions, selector: KernelSelector, notes: list[str]
) -> Entries | dict[str, Entries]:
    if isinstance(content := _open_file(path), NamedMatrices):
        content = content.select_test_block(selector)
    if isinstance(content, Table):
        return _read_test_table(content, train_count, selector, notes)
    return read_saved_test_block(path, content, train_count, options, selector)


def _read_source(
    path: Path, content: Any, options: ImportOptions, selector: KernelSelector, notes: list[str]
) -> tuple[Lines | Gram, int]:
    """Return the kernel in `content`, which is a table or a saved result, and its number of training points."""
    entries: Entries | Gram
    if isinstance(content, Table):
        entries = read_pairs(content, selector) if is_pair_table(content) else Gram(read_matrix(content, tall=True))
        notes += content.notes
        train_count = None
    else:
        entries, train_count = read_saved_kernel(path, content, options, selector, notes)
    if train_count is None and replace(parse_order(options.order), test_order=None) != CircuitOrder():
        notes.append(f"--order is ignored for {path.name}: the file shows each entry's pair.")
    if isinstance(entries, Gram):
        gram = entries.with_training(options.points, path)
        return gram, gram.shares.shape[1]
    train_count = train_count or options.points or training_points(entries.first, entries.second)
    if train_count > (point_count := max(entries.first.max(), entries.second.max()) + 1):
        raise InputError(f"--points is {train_count}, but {path} has only {point_count} points.")
    if isinstance(entries, PairValues):
        return build_gram(path, entries, train_count, notes), train_count
    _check_coverage(path, entries, train_count)
    values = entries.sum_by_pair()
    check_symmetry(path, values.first, values.second, values.frequencies)
    return entries, train_count


def read_measured(options: ImportOptions) -> Measured:
    path, notes, test_table = Path(options.source), list[str](), None
    selector, content = KernelSelector(options.kernel, notes), _open_file(path)
    if isinstance(content, NamedMatrices):
        content, test_table = content.exclude_other_inputs(options).select_kernel(selector, notes)
    kernel, train_count = _read_source(path, content, options, selector, notes)
    selector.check_matched(path)
    test_order = parse_order(options.order).test_order
    if options.test or test_table:
        test_path = Path(options.test or path)
        training_block = (_shares(kernel, train_count) if isinstance(kernel, Lines) else kernel).shares
        if len(training_block) > train_count:
            raise InputError(f"{path} already has test points. Leave out --test, or give the training points alone.")
        block = (
            _read_test_table(test_table, train_count, selector, notes)
            if test_table and not options.test
            else _read_test_file(test_path, train_count, options, selector, notes)
        )
        block = _resolve_test_orientation(test_path, block, training_block, test_order, notes)
        kernel = _append_test_block(test_path, kernel, block, train_count)
    elif test_order and isinstance(content, Table):
        notes.append(f"--order {test_order} is ignored: there is no separate test block.")
    if isinstance(kernel, Lines) and (missing_count := _check_coverage(path, kernel, train_count)):
        notes.append(f"{missing_count} pair(s) have no counts, and are estimated from the others.")
    gram = _shares(kernel, train_count) if isinstance(kernel, Lines) else kernel
    if gram.qubits and options.qubits not in (None, gram.qubits):
        notes.append(f"--qubits is ignored: the counts have {gram.qubits} bits.")
    if options.shots and gram.shots is None:
        gram = replace(gram, shots=np.full(gram.shares.shape, options.shots))
    elif options.shots and gram.shots is not None and not np.isin(gram.shots, (0, options.shots)).all():
        notes.append("--shots is ignored: the file has each entry's shots.")
    counts = _as_counts(kernel, train_count) if isinstance(kernel, Lines) else None
    return Measured(replace(gram, qubits=gram.qubits or options.qubits), counts, notes)


def read_ideal(path: Path, shape: tuple[int, ...], test_order: str | None) -> Array:
    """Read the ideal kernel, and cut it to `shape` [point, training point]."""
    content, test_table = _open_file(path), None
    if isinstance(content, NamedMatrices):
        content, test_table = content.select_ideal_kernel()
    if not isinstance(content, Table):
        raise InputError(f"{path}: --ideal takes a matrix, and this file has none.")
    if test_table is None or shape[0] == shape[1]:
        return read_matrix(content, shape)
    training = Gram(read_matrix(content, (shape[1], shape[1])))
    block = _resolve_test_orientation(path, read_block(test_table, shape[1]), training.shares, test_order, [])
    ideal = _append_test_block(path, training, block, shape[1])
    assert isinstance(ideal, Gram)
    if ideal.shares.shape != shape:
        raise InputError(f"{path}: it has {len(ideal.shares)} points, and the measured kernel {shape[0]}.")
    return ideal.shares
