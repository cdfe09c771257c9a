"""Read a user's circuit, and decide which of its parameters takes which feature or weight."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qiskit import qpy
from qiskit.circuit import Instruction

from qhw.circuits.amplitudes import AMPLITUDES
from qhw.circuits.composite import without_free_annotations
from qhw.circuits.gate_count import check_gate_count
from qhw.circuits.limits import LimitError
from qhw.common.errors import InputError, shorten, suggest
from qhw.common.files import decode, read_bytes
from qhw.spec.maps import Circuit
lazy from qhw.circuits.qasm import read_qasm

MAX_CIRCUIT_BYTES = 20_000_000


def _storable(circuit: Any) -> Any:
    """Replace each amplitude encoding by a bare instruction of its name. QPY asks for a definition, which it lacks."""
    if AMPLITUDES not in circuit.count_ops():
        return circuit
    out = circuit.copy_empty_like()
    for item in circuit.data:
        out.append(
            item.replace(Instruction(AMPLITUDES, len(item.qubits), 0, item.params)) if item.name == AMPLITUDES else item
        )
    return out


def to_qpy(circuit: Any) -> bytes:
    content = io.BytesIO()
    qpy.dump(_storable(circuit), content)
    return content.getvalue()


def qiskit_order(circuit: Any) -> list[str]:
    return [parameter.name for parameter in circuit.parameters]


def parse_qpy(content: bytes, path: Path) -> list[Any]:
    try:
        return list(qpy.load(io.BytesIO(content)))
    except Exception as error:
        raise InputError(f"{path}: not a QPY file that this Qiskit reads ({shorten(str(error), 200)}).") from None


def read_circuit(source: Any) -> tuple[Any, list[str]]:
    """Return the circuit, and its parameters' names: as a QASM file declares them, or else as Qiskit sorts them."""
    if not isinstance(source, str):
        check_gate_count(source)
        return (circuit := without_free_annotations(source)), qiskit_order(circuit)
    path = Path(source)
    content = read_bytes(path, MAX_CIRCUIT_BYTES)
    if path.suffix.lower() != ".qpy":
        circuit, declared = read_qasm(decode(content, path), path)
        used = set(qiskit_order(circuit))
        return circuit, [name for name in dict.fromkeys(declared) if name in used]
    circuits = parse_qpy(content, path)
    if len(circuits) != 1:
        raise InputError(f"{path}: the file holds {len(circuits)} circuits. Save the feature map alone.")
    try:
        return read_circuit(circuits[0])
    except LimitError as error:
        raise LimitError(f"{path}: {error}") from None


def _by_number(names: Sequence[str]) -> list[str]:
    """Sort the names that differ only in their numbers among themselves, and leave the others in place.

    >>> _by_number(["x10", "b", "x2", "a"])
    ['x2', 'b', 'x10', 'a']
    """
    stems = [re.sub(r"\d+", "", name) for name in names]
    families: dict[str, list[str]] = {}
    for stem, name in zip(stems, names):
        families.setdefault(stem, []).append(name)
    queues = {stem: iter(sorted(family, key=_natural)) for stem, family in families.items()}
    return [next(queues[stem]) for stem in stems]


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def named(names: Sequence[str], wanted: Sequence[str], key: str) -> list[str]:
    """Return the parameters that the spec's `key` lists, in its order. A vector's name stands for all its elements."""
    # These are called theta[0], or after a trip through QASM _theta_0_.
    vectors: dict[str, list[str]] = {}
    for name in names:
        vectors.setdefault(re.sub(r"^_?(.*?)(\[\d+\]|_\d+_)$", r"\1", name), []).append(name)
    known = vectors | {name: [name] for name in names}
    for name in wanted:
        if name not in known:
            raise InputError(f"feature_map.{key}: the circuit has no parameter {name!r}. {suggest(name, vectors)}")
    return list(dict.fromkeys(element for name in wanted for element in known[name]))


def resolved(spec: Circuit) -> Circuit:
    """Return the same map with its file read, and with `order` naming every parameter."""
    circuit, names = read_circuit(spec.source)
    names = _by_number(names)
    if spec.order is not None:
        order = named(names, spec.order, "order")
        if missing := set(names) - set(order):
            raise InputError(f"feature_map.order leaves out {shorten(sorted(missing))}. List every parameter.")
    else:
        weights = named(names, spec.trainable, "trainable")
        trains = set(weights)
        # How features and weights interleave binds nothing, so it follows the names and not the file's layout.
        queues = iter([name for name in names if name not in trains]), iter(weights)
        order = [next(queues[name in trains]) for name in sorted(names, key=_natural)]
    return spec.model_copy(update={"source": circuit, "order": order})
