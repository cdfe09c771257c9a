"""Layout inference of `qhw import` on simulated files with planted layouts: right, ambiguous, or silently wrong.

Arguments: the number of files in each cell (default 30), and the first seed (default 1000).
"""

import sys
from collections import Counter

from benchmarks.common import header, row
from tests.support.planted_layouts import OUTCOMES, UNLISTED_ORDERS, infer_planted_layout, infer_planted_test_order

POINT_RANGES = ((4, 7), (8, 11), (12, 19), (20, 40))
SHOT_COUNTS = (100, 1000, 10_000)


def main(file_count: int = 30, first_seed: int = 1000) -> None:
    header("Files", "Training points", "Shots", *OUTCOMES)
    groups = {
        "A listed layout": infer_planted_layout,
        "A test block in a second file": infer_planted_test_order,
        "An unlisted order": lambda seed, *cell: infer_planted_layout(
            seed, *cell, UNLISTED_ORDERS[seed % len(UNLISTED_ORDERS)]
        ),
    }
    for name, infer in groups.items():
        for point_range in POINT_RANGES:
            for shot_count in SHOT_COUNTS:
                seeds = range(first_seed, first_seed := first_seed + file_count)
                outcomes = Counter(infer(seed, point_range, shot_count) for seed in seeds)
                row(name, "{} to {}".format(*point_range), shot_count, *(outcomes[outcome] for outcome in OUTCOMES))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
