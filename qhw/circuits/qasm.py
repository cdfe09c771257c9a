"""Read OpenQASM 3 into a Qiskit circuit of standard gates.

Qiskit's own importer binds a gate's arguments in alphabetical order, and refuses much that its exporter writes.
"""

import contextlib
import io
import re
from collections import ChainMap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import openqasm3
from openqasm3 import ast
from qiskit import QuantumCircuit
from qiskit.circuit import Clbit, ControlModifier, InverseModifier, Parameter, ParameterVector, PowerModifier, Qubit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.exceptions import QiskitError

from qhw.circuits.gate_count import estimate_modified_gate_count
from qhw.circuits.limits import EXPRESSION_LENGTH, GATES, NESTING, STEPS, Budget, LimitError
from qhw.circuits.lowering import in_standard_gates
from qhw.circuits.qasm_expressions import CONSTANTS, Evaluator, Scope, UnsupportedStatementError, to_list
from qhw.common.errors import InputError, suggest
from qhw.spec.base import MAX_QUBITS

MAX_REGISTER = 10 * MAX_QUBITS  # a circuit that was laid out on a chip declares all its qubits
_GATE_ALIASES = {"U": "u", "CX": "cx", "phase": "p", "cphase": "cp"}
_COMMENT_OR_STRING = re.compile(r'''//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"''', re.DOTALL)


class _Reader:
    def __init__(self) -> None:
        self.circuit = QuantumCircuit()
        self.inputs: list[str] = []
        self.globals: Scope = ChainMap({}, CONSTANTS)
        self.line = 0
        self._budget = Budget()
        self._evaluator = Evaluator(self._budget)
        self._call_counts: dict[str, int] = {}
        """For each defined gate, the number of gate calls that one call of it leads to."""
        self._defined: dict[str, ast.QuantumGateDefinition] = {}
        known = get_standard_gate_name_mapping()
        self._standard = {name: gate for name, gate in known.items() if hasattr(gate, "control")}
        self._standard |= {alias: known[name] for alias, name in _GATE_ALIASES.items()}

    def _size(self, node: Any, scope: Scope, taken: int) -> int:
        if not 0 < (size := self._evaluator.evaluate_integer(node, scope)) <= MAX_REGISTER - taken:
            raise UnsupportedStatementError(f"a size of {size:,} passes the limit of {MAX_REGISTER:,} in all")
        return size

    def _new_qubits(self, count: int) -> list[Any]:
        self.circuit.add_bits(qubits := [Qubit() for _ in range(count)])
        return qubits

    def _operand(self, node: Any, scope: Scope) -> Any:
        """Return the qubit or qubits that a node names. Physical qubits, such as $3, need no declaration."""
        if isinstance(node, ast.Identifier) and node.name.startswith("$"):
            if (number := int(node.name[1:])) >= MAX_REGISTER:
                raise UnsupportedStatementError(f"{node.name} passes the limit of {MAX_REGISTER:,} qubits")
            self._new_qubits(number + 1 - self.circuit.num_qubits)
            return self.circuit.qubits[number]
        return self._evaluator.evaluate(node, scope)

    def _declare_input(self, node: ast.IODeclaration, scope: Scope) -> None:
        name = node.identifier.name
        if isinstance(node.type, ast.ArrayType):
            sizes = node.type.dimensions
            if len(sizes) > 1:
                raise UnsupportedStatementError("an array of inputs must have one dimension")
            scope[name] = list(ParameterVector(name, self._size(sizes[0], scope, len(self.inputs))))
        else:
            scope[name] = Parameter(name)
        self.inputs += [parameter.name for parameter in to_list(scope[name])]

    def _count_calls(self, statements: Iterable[Any]) -> int:
        """Return a lower bound on the statements that running `statements` executes, capped just above the limit."""
        names = (node.name.name for node in statements if isinstance(node, ast.QuantumGate))
        return min(sum(1 + self._call_counts.get(name, 0) for name in names), STEPS.maximum + 1)

    def run(self, statements: Iterable[Any], into: Any, scope: Scope, depth: int = 0) -> None:
        for node in statements:
            self.line = node.span.start_line if node.span else self.line
            NESTING.check(depth)
            self._budget.consume(STEPS)
            match node:
                case ast.QuantumGate() | ast.QuantumPhase():
                    self._call(node, into, scope, depth)
                case ast.QuantumGateDefinition():
                    self._defined[node.name.name] = node
                    self._call_counts[node.name.name] = self._count_calls(node.body)
                case ast.IODeclaration(io_identifier=ast.IOKeyword.input):
                    self._declare_input(node, scope)
                case ast.QubitDeclaration():
                    size = self._size(node.size or ast.IntegerLiteral(1), scope, into.num_qubits)
                    qubits = self._new_qubits(size)
                    scope[node.qubit.name] = qubits if node.size else qubits[0]
                case (
                    ast.QuantumMeasurementStatement(measure=ast.QuantumMeasurement(qubit=operand))
                    | ast.ClassicalDeclaration(init_expression=ast.QuantumMeasurement(qubit=operand))
                ):
                    qubits = to_list(self._operand(operand, scope))
                    self._budget.consume(GATES, len(qubits))
                    into.add_bits(bits := [Clbit() for _ in qubits])
                    into.measure(qubits, bits)
                case (
                    ast.ConstantDeclaration()
                    | ast.ClassicalDeclaration(
                        type=ast.FloatType() | ast.AngleType() | ast.IntType() | ast.UintType() | ast.ArrayType()
                    )
                ) if node.init_expression:
                    scope[node.identifier.name] = self._evaluator.evaluate(node.init_expression, scope)
                case ast.AliasStatement():
                    with contextlib.suppress(UnsupportedStatementError):  # an alias of classical bits
                        scope[node.target.name] = self._evaluator.evaluate(node.value, scope)
                case ast.QuantumReset():
                    qubits = to_list(self._operand(node.qubits, scope))
                    self._budget.consume(GATES, len(qubits))
                    into.reset(qubits)
                case ast.ForInLoop(set_declaration=ast.RangeDefinition() | ast.DiscreteSet()):
                    indices = self._evaluator.evaluate_indices(node.set_declaration, scope)
                    # `len` overflows on a huge range, and a slice of it suffices to exceed the limit.
                    self._budget.consume(STEPS, iteration_count := len(indices[: STEPS.maximum + 1]))
                    self._budget.check(STEPS, iteration_count * self._count_calls(node.block))
                    for value in indices:
                        self.run(node.block, into, scope.new_child({node.identifier.name: float(value)}), depth + 1)
                case ast.Box():
                    self.run(node.body, into, scope.new_child(), depth + 1)
                case (
                    ast.Include()
                    | ast.Pragma()
                    | ast.IODeclaration()
                    | ast.ClassicalDeclaration()
                    | ast.QuantumBarrier()
                    | ast.DelayInstruction()
                ):
                    pass
                case _:
                    raise UnsupportedStatementError(
                        f"a feature map holds gates, loops over ranges and final measurements, and this is a "
                        f"{type(node).__name__}. Remove it"
                    )

    def _call(self, node: ast.QuantumGate | ast.QuantumPhase, into: Any, scope: Scope, depth: int) -> None:
        is_gate = isinstance(node, ast.QuantumGate)
        name, arguments = (
            (node.name.name, node.arguments) if isinstance(node, ast.QuantumGate) else ("global_phase", [node.argument])
        )
        angles = [self._evaluator.evaluate_argument(argument, scope) for argument in arguments]
        modifiers = [(item.modifier.name, self._evaluate_modifier(item, scope)) for item in node.modifiers]
        controls = sum(count for kind, count in modifiers if kind.endswith("ctrl"))
        if controls > len(node.qubits):
            raise UnsupportedStatementError(
                f"{name!r} has {controls:,} controls but only {len(node.qubits)} qubit operand(s)"
            )
        operands = [self._operand(qubit, scope) for qubit in (node.qubits if is_gate else node.qubits[:controls])]
        lengths = {len(operand) for operand in operands if isinstance(operand, list)} or {1}
        if len(lengths) > 1:
            raise UnsupportedStatementError(f"the registers of {name!r} differ in size")
        for at in range(lengths.pop()):
            self._budget.consume(STEPS, at > 0)  # `run` has counted the first
            qubits = [operand[at] if isinstance(operand, list) else operand for operand in operands]
            if not modifiers:
                self._apply(name, angles, qubits, into, depth)
                continue
            body = QuantumCircuit(len(qubits[controls:]))
            self._apply(name, angles, list(body.qubits), body, depth)
            for kind, amount in reversed(modifiers):
                body = self._apply_modifier(body, kind, amount)
            into.compose(body, qubits, inplace=True)

    def _evaluate_modifier(self, modifier: ast.QuantumGateModifier, scope: Scope) -> Any:
        """Return the exponent of a `pow` modifier, or the control count of another."""
        argument = modifier.argument or ast.IntegerLiteral(1)
        if modifier.modifier.name == "pow":
            return self._evaluator.evaluate(argument, scope)
        if (control_count := self._evaluator.evaluate_integer(argument, scope)) < 1:
            raise UnsupportedStatementError(f"{modifier.modifier.name}({control_count}) must have at least 1 control")
        return control_count

    def _apply(self, name: str, angles: list[Any], qubits: list[Any], into: Any, depth: int) -> None:
        defined, standard = self._defined.get(name), self._standard.get(name)
        if defined:
            takes = len(defined.arguments), len(defined.qubits)
        elif standard:
            takes = len(standard.params), standard.num_qubits
        else:
            raise UnsupportedStatementError(
                f"there is no gate {name!r}. {suggest(name, [*self._defined, *self._standard])}"
            )
        if takes != (len(angles), len(qubits)):
            raise UnsupportedStatementError(
                f"{name!r} takes {takes[0]} angle(s) and {takes[1]} qubit(s), not {len(angles)} and {len(qubits)}"
            )
        if defined:
            self._budget.check(STEPS, self._call_counts[name])
            names = (identifier.name for identifier in (*defined.arguments, *defined.qubits))
            self.run(defined.body, into, self.globals.new_child(dict(zip(names, (*angles, *qubits)))), depth + 1)
        elif name == "global_phase":
            into.global_phase += angles[0]
        else:
            self._budget.consume(GATES)
            into.append(self._standard[name].base_class(*angles), qubits)

    def _apply_modifier(self, body: Any, kind: str, amount: Any) -> Any:
        """Return `body` under one modifier. The estimated size of the result is checked before it is built."""
        if kind.endswith("ctrl"):
            modifier = ControlModifier(amount)
        elif kind == "pow":  # an exponent that is a parameter is no integer
            modifier = PowerModifier(amount if isinstance(amount, float) else 0.5)
        else:
            modifier = InverseModifier()
        self._budget.check(GATES, estimate_modified_gate_count(len(body), body.num_qubits, modifier) - len(body))
        modified = body.inverse() if kind == "inv" else self._modified(body, kind, amount)
        self._budget.consume(GATES, max(len(modified) - len(body), 0))
        self._budget.consume(STEPS, len(modified))
        return modified

    def _modified(self, body: Any, kind: str, amount: Any) -> Any:
        out = QuantumCircuit(body.num_qubits + (0 if kind == "pow" else int(amount)))
        if kind != "pow":
            controls = out.qubits[: int(amount)]
            flipped = controls if kind == "negctrl" else []
            for qubit in flipped:
                out.x(qubit)
            # A global phase is a relative one once it is controlled.
            if body.global_phase:
                out.mcp(body.global_phase, controls[1:], controls[0]) if controls[1:] else out.p(body.global_phase, 0)
            for item in body.data:
                targets = [out.qubits[len(controls) + body.find_bit(qubit).index] for qubit in item.qubits]
                out.append(item.operation.control(len(controls), annotated=True), [*controls, *targets])
            for qubit in flipped:
                out.x(qubit)
        elif isinstance(amount, float) and amount.is_integer():
            factor = body if amount > 0 else body.inverse()
            self._budget.consume(STEPS, abs(int(amount)))
            for _ in range(abs(int(amount))):
                out.compose(factor, inplace=True)
        elif len(body) == 1 and not body.global_phase:
            out.append(body[0].operation.power(amount), body[0].qubits)
        else:
            out.append(body.to_gate().power(amount), out.qubits)
        return in_standard_gates(out)


def _check_source_size(text: str) -> None:
    """Check the limits that need no syntax tree, since the parser takes milliseconds for each statement.

    Every statement counts as a gate.
    """
    code = _COMMENT_OR_STRING.sub("", text)
    GATES.check(code.count(";"))
    EXPRESSION_LENGTH.check(max(map(len, code.split(";"))))


def _syntax_tree(text: str, path: Path) -> Any:
    complaints = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaints):  # the parser prints the line instead of raising it
            return openqasm3.parse(text, ignore_version=True)
    except Exception as error:  # the parser raises many unrelated types
        token = getattr(next(iter(getattr(error.__cause__, "args", ())), None), "offendingToken", None)
        detail = f"line {token.line}, at {token.text!r}" if token else complaints.getvalue().strip() or str(error)
        raise InputError(f"{path}: not valid OpenQASM 3: {detail[:200]}. Correct it, or save as QPY.") from None


def read_qasm(text: str, path: Path) -> tuple[Any, list[str]]:
    """Return the circuit, and the names of its inputs in the order of their declarations."""
    if not text.strip():
        raise InputError(f"{path}: the file is empty.")
    try:
        _check_source_size(text)
    except LimitError as error:
        raise LimitError(f"{path}: {error}") from None
    reader, statements = _Reader(), _syntax_tree(text, path).statements
    try:
        reader.run(statements, reader.circuit, reader.globals)
    except LimitError as error:
        raise LimitError(f"{path}:{reader.line}: {error}") from None
    except UnsupportedStatementError as error:
        raise InputError(f"{path}:{reader.line}: {str(error).rstrip('.')}{'.' * (str(error)[-1] != '?')}") from None
    except (QiskitError, ArithmeticError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path}:{reader.line}: this line cannot be applied ({str(error)[:200]}). Correct it."
        ) from None
    return reader.circuit, reader.inputs
