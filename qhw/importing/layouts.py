"""The layouts that a list of circuits can have: which pair of points each circuit measured."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from qhw.common import Array
from qhw.spec.imports import TEST_COLUMNS, TEST_ORDERS, TRAINING_ORDERS, CircuitOrder

# Bounds on the layouts that are enumerated unless --points or --order states otherwise.
MAX_KERNEL_COUNT = 8
MIN_TRAIN_COUNT = 4
MAX_TEST_RATIO = 3
# For each pass of TRAINING_ORDERS, the signs of i - j that it includes.
_PASS_SIGNS = {
    "i<j": (-1,),
    "i<=j": (-1, 0),
    "i>j": (1,),
    "i>=j": (0, 1),
    "i=j": (0,),
    "i!=j": (-1, 1),
    "all i, j": (-1, 0, 1),
}


def count_training_circuits(training_order: str, train_count: int) -> int:
    signs = (sign for condition in TRAINING_ORDERS[training_order] for sign in _PASS_SIGNS[condition])
    return sum(math.comb(train_count, 2) if sign else train_count for sign in signs)


def list_test_pairs(test_order: str, test_count: int, train_count: int) -> tuple[Array, Array]:
    """Return the test index and the training index of each circuit of a test block."""
    circuit_indices = np.arange(test_count * train_count)
    if test_order == TEST_COLUMNS:
        return circuit_indices % test_count, circuit_indices // test_count
    return circuit_indices // train_count, circuit_indices % train_count


@dataclass(frozen=True)
class Layout:
    """`kernel_count` consecutive kernels. Each has its training pairs, followed by its test block."""

    training_order: str
    train_count: int
    test_count: int = 0
    test_order: str | None = None
    kernel_count: int = 1

    @property
    def order(self) -> CircuitOrder:
        return CircuitOrder(self.training_order, self.test_order, self.kernel_count if self.kernel_count > 1 else None)

    def list_pairs(self) -> tuple[Array, Array]:
        """Return the two point indices of each circuit of one kernel. Test points follow the training points."""
        indices = np.arange(self.train_count, dtype=np.int16)
        signs = np.sign(indices[:, None] - indices)
        passes = [np.nonzero(np.isin(signs, _PASS_SIGNS[name])) for name in TRAINING_ORDERS[self.training_order]]
        if self.test_order:
            test_indices, training_indices = list_test_pairs(self.test_order, self.test_count, self.train_count)
            passes.append((test_indices + self.train_count, training_indices))
        row_indices, column_indices = np.concatenate(passes, axis=1)
        return row_indices, column_indices

    def format_options(self) -> str:
        """Return the command-line options that select this layout."""
        parts = [self.training_order, self.test_order, self.kernel_count > 1 and f"{self.kernel_count}-kernels"]
        return f"--order {','.join(part for part in parts if part)} --points {self.train_count}"

    def __str__(self) -> str:
        kernels = f"{self.kernel_count} kernels of " * (self.kernel_count > 1)
        test_points = f", then {self.test_count} test points" * bool(self.test_count)
        return f"{kernels}{self.train_count} points, {' then '.join(TRAINING_ORDERS[self.training_order])}{test_points}"


def enumerate_layouts(circuit_count: int, train_count: int | None, order: CircuitOrder) -> Iterator[Layout]:
    """Yield the layouts of `circuit_count` circuits that agree with `train_count` and the stated parts of `order`."""
    for kernel_count in [order.kernel_count] if order.kernel_count else range(1, MAX_KERNEL_COUNT + 1):
        kernel_size, remainder = divmod(circuit_count, kernel_count)
        if remainder:
            continue
        # Twice the size of any layout is a multiple of its number of training points.
        divisors = [size for size in range(2, math.isqrt(2 * kernel_size) + 2) if 2 * kernel_size % size == 0]
        training_orders = [order.training_order] if order.training_order else TRAINING_ORDERS
        for training_order, size in product(training_orders, [train_count] if train_count else divisors):
            test_count, remainder = divmod(kernel_size - count_training_circuits(training_order, size), size)
            if remainder or test_count < 0 or (order.test_order and not test_count):
                continue
            is_compound = test_count > 0 or kernel_count > (order.kernel_count or 1)
            # One test row after a strict lower triangle is the same sequence as one more training point.
            is_unusual = size < MIN_TRAIN_COUNT or test_count == 1 or test_count > MAX_TEST_RATIO * size
            if is_compound and is_unusual and not train_count:
                continue
            test_orders = [order.test_order] if order.test_order else TEST_ORDERS[: min(test_count, 2)] or [None]
            yield from (Layout(training_order, size, test_count, name, kernel_count) for name in test_orders)
