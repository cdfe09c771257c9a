"""Selection of a layout: score every candidate, and accept one only if it is clearly best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.importing.concentration import compute_shot_noise, describe_concentration
from qhw.importing.layout_scores import BlockScore, score_layouts, score_test_block
from qhw.importing.layouts import Layout, enumerate_layouts
from qhw.spec.imports import TEST_COLUMNS, TEST_ROWS, CircuitOrder, ImportOptions, parse_order

MIN_LEAD = 8.0  # nats
MIN_RELATIVE_LEAD = 0.25  # of the other candidate's structure score, in the blocks in which the two differ
MAX_DIAGONAL_VARIATION = 0.1  # relative, from drift and errors that depend on the angles
MAX_LISTED_LAYOUTS = 8
TEST_ORDER_DESCRIPTIONS = {
    TEST_ROWS: "each test point against all training points",
    TEST_COLUMNS: "each training point against all test points",
}
_TABLE_ALTERNATIVE = "For any other order, give a table with the columns row, column, bitstring and count."


def _sum_scores(blocks: Sequence[BlockScore]) -> float:
    return sum(block.net_structure + block.diagonal for block in blocks)


def _has_clear_lead(blocks: Sequence[BlockScore], other_blocks: Sequence[BlockScore]) -> bool:
    """Return whether `blocks` outscore `other_blocks` by more than chance and an inexact model explain."""
    margin = MIN_LEAD * max(block.extrapolation_factor for block in (*blocks, *other_blocks))
    margin += MIN_RELATIVE_LEAD * max(sum(block.net_structure for block in other_blocks if block not in blocks), 0)
    return _sum_scores(blocks) - _sum_scores(other_blocks) > margin


def _find_clear_best[T](scores: Mapping[T, Sequence[BlockScore]], is_exhaustive: bool = False) -> T | None:
    """Return the candidate that clearly leads all others, if there is one.

    Unless the file is known to follow one of the candidates, each block of the best must also lead a score of 0,
    which stands for every other order.
    """
    best, *others = sorted(scores, key=lambda candidate: -_sum_scores(scores[candidate]))
    is_supported = is_exhaustive or all(_has_clear_lead([block], []) for block in scores[best])
    return best if is_supported and all(_has_clear_lead(scores[best], scores[other]) for other in others) else None


def _has_plausible_diagonal(layout: Layout, frequencies: Array, shot_noise: float) -> bool:
    """Return whether the diagonal of `layout` is above most other entries, or is a constant level not far below."""
    is_diagonal, kernels = np.equal(*layout.list_pairs()), frequencies.reshape(layout.kernel_count, -1)
    if not is_diagonal.any():
        return True
    diagonals, entries = np.sort(kernels[:, is_diagonal]), np.sort(kernels[:, ~is_diagonal])
    deficits = entries[:, entries.shape[1] * 9 // 10] - diagonals[:, diagonals.shape[1] // 4]
    tolerances = MAX_DIAGONAL_VARIATION * diagonals.mean(axis=1) + 2 * shot_noise
    return bool(((deficits <= 0) | ((diagonals.std(axis=1) < tolerances) & (deficits < 2 * tolerances))).all())


def _create_ambiguity_error(
    path: Path, layouts: list[Layout], frequencies: Array, shot_counts: Array | None
) -> InputError:
    """List `layouts`, which are sorted by score."""
    is_entry = np.tile(np.not_equal(*layouts[0].list_pairs()), layouts[0].kernel_count)
    cause = describe_concentration(
        frequencies[is_entry], None if shot_counts is None else shot_counts[is_entry], float(frequencies.max())
    )
    listed_layouts = layouts[:MAX_LISTED_LAYOUTS]
    width = max(len(layout.format_options()) for layout in listed_layouts)
    lines = [f"  {layout.format_options():{width}}  {layout}" for layout in listed_layouts]
    if len(layouts) > len(listed_layouts):
        lines.append(f"  and {len(layouts) - len(listed_layouts)} more; --points N narrows the list")
    return InputError(
        f"{path}: the file names no pairs, and no layout of its {len(frequencies):,} circuits is clearly best. "
        f"{cause + ' ' if cause else ''}Select the one that you ran:\n" + "\n".join([*lines, _TABLE_ALTERNATIVE])
    )


def select_layout(
    path: Path,
    frequencies: Array,
    shot_counts: Array | None,
    options: ImportOptions,
    notes: list[str],
    row_orders: Sequence[str] = (),
) -> Layout:
    """Return the layout of the circuits with these `frequencies`. Raise InputError unless one is clearly best.

    `row_orders` has the training orders that the file's nesting allows, if it shows the rows of a triangle.
    """
    order, shot_noise = parse_order(options.order), compute_shot_noise(frequencies, shot_counts)
    order = replace(order, test_order=None) if options.test else order

    def list_layouts(order: CircuitOrder) -> list[Layout]:
        layouts = enumerate_layouts(len(frequencies), options.points, order)
        return [layout for layout in layouts if not (options.test and layout.test_count)]

    def score_plausible_layouts(layouts: list[Layout]) -> dict[Layout, list[BlockScore]]:
        plausible_layouts = [layout for layout in layouts if _has_plausible_diagonal(layout, frequencies, shot_noise)]
        return score_layouts(plausible_layouts or layouts, frequencies)

    layouts = list_layouts(order)
    layouts = [layout for layout in layouts if layout.order == order] or layouts
    nested_layouts = [layout for layout in layouts if layout.order in map(CircuitOrder, row_orders)]
    if not (layouts := nested_layouts or layouts):
        constraints = {"--points": options.points, "--order": options.order, "--test": options.test}
        stated = " ".join(f"{name} {value}" for name, value in constraints.items() if value)
        raise InputError(
            f"{path}: its {len(frequencies):,} circuits fit no layout{f' with {stated}' * bool(stated)}. Check that it "
            f"has every circuit of the kernel and no others. {_TABLE_ALTERNATIVE}"
        )
    if order.training_order and len(layouts) == 1:
        selected = _find_clear_best(score_plausible_layouts(layouts + list_layouts(CircuitOrder())))
        if selected and selected != layouts[0]:
            notes.append(f"--order was applied, but the counts clearly suit {selected} ({selected.format_options()}).")
        selected = layouts[0]
    else:
        scores = score_plausible_layouts(layouts)
        if (selected := _find_clear_best(scores, is_exhaustive=bool(nested_layouts))) is None:
            ranking = sorted(scores, key=lambda layout: -_sum_scores(scores[layout]))
            raise _create_ambiguity_error(path, ranking, frequencies, shot_counts)
    if (selected.order, selected.train_count) != (order, options.points):
        notes.append(f"The file names no pairs. Its circuits were read as {selected} ({selected.format_options()}).")
    return selected


def select_test_order(path: Path, training_block: Array, test_blocks: Mapping[str, Array]) -> str:
    """Return the key of the one among `test_blocks` [test point, training point] that suits `training_block`."""
    first_block, *other_blocks = test_blocks.values()
    if all(np.array_equal(first_block, block, equal_nan=True) for block in other_blocks):
        return next(iter(test_blocks))
    scores = {name: [score_test_block(training_block, block)] for name, block in test_blocks.items()}
    if (selected := _find_clear_best(scores)) is None:
        lines = [f"  --order {name:12}  {TEST_ORDER_DESCRIPTIONS[name]}" for name in test_blocks]
        raise InputError(
            f"{path}: the test block fits {len(training_block)} training points in both orientations, and neither is "
            "clearly best. Add the one that describes its rows, or its consecutive circuits:\n" + "\n".join(lines)
        )
    return selected
