"""What a user can say about counts that were measured elsewhere."""

import re
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from qhw.common.errors import shorten
from qhw.spec.base import MAX_POINTS, Count, Section, Width

TRAINING_ORDERS = {
    "strict-upper": ("i<j",),
    "upper": ("i<=j",),
    "strict-lower": ("i>j",),
    "lower": ("i>=j",),
    "square": ("all i, j",),
    "off-diagonal": ("i!=j",),
    "upper-then-diagonal": ("i<j", "i=j"),
    "lower-then-diagonal": ("i>j", "i=j"),
    "diagonal-then-upper": ("i=j", "i<j"),
    "diagonal-then-lower": ("i=j", "i>j"),
}
"""For each order, its consecutive passes over the pairs (i, j) of training points. Each pass goes row by row."""
TEST_ROWS, TEST_COLUMNS = TEST_ORDERS = ("test-rows", "test-columns")


@dataclass(frozen=True)
class CircuitOrder:
    """The parts of `--order`, with None for each part that is not stated."""

    training_order: str | None = None
    test_order: str | None = None
    kernel_count: int | None = None


def parse_order(text: str | None) -> CircuitOrder:
    """Parse the comma-separated value of `--order`.

    >>> parse_order("upper, 3-kernels")
    CircuitOrder(training_order='upper', test_order=None, kernel_count=3)
    """
    parts = [] if text is None else [part.strip() for part in text.lower().split(",")]
    training_orders = [part for part in parts if part in TRAINING_ORDERS]
    test_orders = [part for part in parts if part in TEST_ORDERS]
    repetitions = [part for part in parts if re.fullmatch(r"[1-9]\d{0,5}-kernels?", part)]
    if unknown := [part for part in parts if part not in training_orders + test_orders + repetitions]:
        choices = ", ".join([*TRAINING_ORDERS, *TEST_ORDERS, "N-kernels"])
        raise ValueError(f"replace {shorten(unknown[0])} by one of {choices}")
    for group in (training_orders, test_orders, repetitions):
        if len(group) > 1:
            raise ValueError(f"{group[0]!r} and {group[1]!r} are mutually exclusive; give one")
    return CircuitOrder(
        next(iter(training_orders), None),
        next(iter(test_orders), None),
        int(repetitions[0].partition("-")[0]) if repetitions else None,
    )


class ImportOptions(Section):
    source: str
    test: str | None = None
    labels: str | None = None
    ideal: str | None = None
    data: str | None = None
    circuit: str | None = None
    device: str | None = None
    order: str | None = None
    kernel: str | None = None
    qubits: Width | None = None
    points: Annotated[int, Field(ge=2, le=MAX_POINTS)] | None = None
    shots: Count | None = None
    survival: Annotated[float, Field(gt=0, le=1)] | None = None

    @field_validator("order")
    @classmethod
    def _validate_order(cls, text: str | None) -> str | None:
        parse_order(text)
        return text

    @model_validator(mode="after")
    def _circuit_needs_its_device(self) -> Self:
        if (self.circuit is None) != (self.device is None):
            raise ValueError("--circuit and --device forecast the survival together; give both")
        return self
