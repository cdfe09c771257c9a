"""Qiskit parameter expressions, evaluated for a whole table of values at once."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError, shorten

Formula = Callable[[Array], Any]

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
# abs, sign and conj are written so that a small imaginary step still gives the derivative.
_FUNCTIONS: dict[str, Formula] = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "exp": np.exp,
    "log": np.log,
    "abs": lambda value: value * np.sign(value.real),
    "sign": lambda value: np.sign(value.real),
    "conj": lambda value: value,
}


def _formula(node: ast.expr) -> Formula:
    match node:
        case ast.Constant(value=int() | float() as number):
            return lambda _: np.float64(number)
        case ast.Subscript(slice=ast.Constant(value=int() as index)):
            return lambda values: values[index]
        case ast.UnaryOp(op=ast.USub()):
            negated = _formula(node.operand)
            return lambda values: -negated(values)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            combine, left, right = _OPERATORS[type(node.op)], _formula(node.left), _formula(node.right)
            return lambda values: combine(left(values), right(values))
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _FUNCTIONS:
            inner = _formula(argument)
            return lambda values: _FUNCTIONS[name](inner(values))
    raise SyntaxError


class Formulas:
    """Expressions in the elements of one ParameterVector, as Qiskit prints them. Nothing is executed.

    >>> Formulas(["2*v[0]*v[1]", "cos(v[0])"])(np.array([[0.0, 3.0]]))
    array([[0., 1.]])
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self._formulas = []
        for text in texts:
            try:
                self._formulas.append(_formula(ast.parse(text, mode="eval").body))
            except SyntaxError, RecursionError, MemoryError:
                raise InputError(f"The gate angle {shorten(text)} is not a real expression of modest depth.") from None

    def __call__(self, values: Array) -> Array:
        """Evaluate the expressions: from values [row, parameter] to [row, expression]."""
        by_parameter = np.ascontiguousarray(values.T)
        out = np.empty((len(self._formulas), len(values)), np.result_type(values, float))
        with np.errstate(all="ignore"):  # the caller names the row that is not finite
            for row, formula in zip(out, self._formulas):
                row[:] = formula(by_parameter)
        return out.T
