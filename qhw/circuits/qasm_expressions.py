"""Evaluate OpenQASM 3 expressions to numbers, Qiskit parameter expressions, qubits, or lists of those."""

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

import openqasm3
from openqasm3 import ast
from qiskit.circuit import ParameterExpression

from qhw.circuits.limits import EXPRESSION_LENGTH, OPERATIONS, Budget
from qhw.common.errors import suggest

CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau, "euler": math.e, "ℇ": math.e}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": operator.pow}
_OPERATIONS_PER_NODE = 20  # the time to visit a syntax node, over the time to print one character of an expression


def _create_function(method: str, of_number: Callable[[float], float]) -> Callable[[Any], Any]:
    return lambda value: getattr(value, method)() if isinstance(value, ParameterExpression) else of_number(value)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _create_function(name, getattr(math, name)) for name in ("sin", "cos", "tan", "exp", "log")},
    **{
        prefix + name: _create_function("arc" + name, getattr(math, "a" + name))
        for name in ("sin", "cos", "tan")
        for prefix in ("arc", "a")  # the language's spelling, and that of Qiskit's exporter
    },
    "sign": _create_function("sign", lambda value: (value > 0) - (value < 0)),
    "abs": abs,
    "conj": lambda value: value,
    "sqrt": lambda value: value**0.5,
    "pow": operator.pow,
}

type Scope = ChainMap[str, Any]
"""Names to numbers, expressions, qubits, or lists of those."""


class UnsupportedStatementError(Exception):
    """A statement that cannot be read. The message says what is wrong, and the remedy."""


def to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _compute_length(value: Any) -> int:
    """Return the characters of a parameter expression, the total length of a list's elements, or else 1."""
    if isinstance(value, list):
        return max(sum(map(_compute_length, value)), 1)
    return len(str(value)) if isinstance(value, ParameterExpression) else 1


class Evaluator:
    """Evaluates expressions within a budget.

    Every computed value is checked against EXPRESSION_LENGTH, so values that double at each line stop after a few.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget

    def _consume_length(self, value: Any) -> None:
        """Count the work of building or copying `value`."""
        EXPRESSION_LENGTH.check(length := _compute_length(value))
        self._budget.consume(OPERATIONS, length)

    def evaluate_integer(self, node: Any, scope: Scope) -> int:
        value = self.evaluate(node, scope)
        if not isinstance(value, float) or not value.is_integer():
            raise UnsupportedStatementError(f"{openqasm3.dumps(node)} must be a whole number")
        return int(value)

    def evaluate_indices(self, node: Any, scope: Scope, last_index: int | None = None) -> Sequence[int]:
        """Return the integers of a set, or of a range with both its ends included."""
        if isinstance(node, ast.DiscreteSet):
            return [self.evaluate_integer(value, scope) for value in node.values]
        start, step, end = (
            default if part is None else self.evaluate_integer(part, scope)
            for part, default in ((node.start, 0), (node.step, 1), (node.end, last_index))
        )
        if start is None or end is None or not step:
            raise UnsupportedStatementError("a range needs an end, and a step other than 0")
        if last_index is not None:
            start, end = (index + last_index + 1 if index < 0 else index for index in (start, end))
        return range(start, end + (1 if step > 0 else -1), step)

    def _select_items(self, items: Any, selector: Any, scope: Scope) -> Any:
        (selector,) = to_list(selector)
        if isinstance(selector, ast.DiscreteSet | ast.RangeDefinition):
            return [items[index] for index in self.evaluate_indices(selector, scope, len(items) - 1)]
        return items[self.evaluate_integer(selector, scope)]

    def evaluate(self, node: Any, scope: Scope) -> Any:
        self._budget.consume(OPERATIONS, _OPERATIONS_PER_NODE)
        if not isinstance(node, ast.Identifier):
            self._consume_length(value := self._compute_value(node, scope))
            return value
        if node.name not in scope:
            raise UnsupportedStatementError(f"{node.name!r} is not declared. {suggest(node.name, scope)}")
        return scope[node.name]

    def _compute_value(self, node: Any, scope: Scope) -> Any:
        match node:
            case ast.IntegerLiteral() | ast.FloatLiteral():
                return float(node.value)
            case ast.IndexedIdentifier(indices=[selector]):
                return self._select_items(self.evaluate(node.name, scope), selector, scope)
            case ast.IndexExpression():
                return self._select_items(self.evaluate(node.collection, scope), node.index, scope)
            case ast.Concatenation():
                return [*to_list(self.evaluate(node.lhs, scope)), *to_list(self.evaluate(node.rhs, scope))]
            case ast.ArrayLiteral():
                return [self.evaluate_argument(item, scope) for item in node.values]
            case ast.Cast(type=ast.FloatType()):
                return self.evaluate(node.argument, scope)
            case ast.UnaryExpression() if node.op.name == "-":
                return -self.evaluate(node.expression, scope)
            case ast.BinaryExpression() if node.op.name in _OPERATORS:
                return _OPERATORS[node.op.name](self.evaluate(node.lhs, scope), self.evaluate(node.rhs, scope))
            case ast.FunctionCall() if node.name.name in _FUNCTIONS:
                value = _FUNCTIONS[node.name.name](*(self.evaluate(argument, scope) for argument in node.arguments))
                return float(value) if isinstance(value, int) else value
        raise UnsupportedStatementError(
            f"{openqasm3.dumps(node)} is beyond + - * / ** and the functions {', '.join(_FUNCTIONS)}"
        )

    def evaluate_argument(self, node: Any, scope: Scope) -> Any:
        """Evaluate a value that will be copied, and count its length even if `node` is only a name."""
        self._consume_length(value := self.evaluate(node, scope))
        return value
