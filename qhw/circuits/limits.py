"""Limits on what a feature map may expand to, and the budget that enforces them before the work is done."""

from collections import Counter
from dataclasses import dataclass

from qhw.common.errors import InputError


@dataclass(frozen=True)
class Limit:
    """The largest supported amount of one resource, and the advice for a map that needs more."""

    maximum: int
    unit: str
    suggested_fix: str

    def check(self, amount: float, suggested_fix: str | None = None) -> None:
        """Raise LimitError if `amount` is above `maximum`."""
        if amount > self.maximum:
            raise LimitError(
                f"The feature map exceeds qhw's limits: it needs at least {min(amount, 10**18):,.0f} {self.unit}, and "
                f"the limit is {self.maximum:,}. {suggested_fix or self.suggested_fix}"
            )


class LimitError(InputError):
    """A feature map needs more than a `Limit` allows."""


GATES = Limit(200_000, "gates", "Use fewer layers, qubits or controls, or a lower power.")
NESTING = Limit(50, "levels of nested gates and loops", "Remove the recursion, or inline some definitions.")
STEPS = Limit(2 * GATES.maximum, "statements and loop iterations", "Use shorter loops or fewer gate modifiers.")
EXPRESSION_LENGTH = Limit(
    100_000, "characters or array elements in one expression", "Simplify it, or compute the angle as a data column."
)
FORMULA_LENGTH = Limit(5_000_000, "characters in its distinct angles", "Use fewer or shorter angle expressions.")
OPERATIONS = Limit(
    100_000_000, "operations to evaluate its expressions", "Use shorter expressions, or fewer fractional powers."
)


class Budget:
    """The amounts that one pass over a circuit has used. Each is checked before the work that it stands for."""

    def __init__(self) -> None:
        self._used = Counter[Limit]()

    def check(self, limit: Limit, amount: int) -> None:
        """Raise LimitError if a further `amount` would exceed `limit`."""
        limit.check(self._used[limit] + amount)

    def consume(self, limit: Limit, amount: int = 1) -> None:
        """Add `amount` to the use of `limit`, or raise LimitError if that exceeds it."""
        self.check(limit, amount)
        self._used[limit] += amount
