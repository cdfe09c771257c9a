"""The feature maps: for each, its gates and a vectorised function from data to their angles."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
lazy from qiskit.circuit.library import pauli_feature_map, z_feature_map, zz_feature_map
lazy from qiskit.exceptions import QiskitError

from qhw.circuits.amplitudes import amplitude_angles, amplitude_gates
from qhw.circuits.gates import Fixed, Gate, ZRotation, cx, cz, hadamards, rotation, up_to_last_turns
from qhw.circuits.limits import GATES
from qhw.common import Array
from qhw.common.cache import ContentKeyed, memoize
from qhw.common.content import digest, stream
from qhw.common.errors import InputError
from qhw.spec.base import MAX_QUBITS
from qhw.spec.maps import (
    IQP,
    QAOA,
    ZZ,
    Amplitude,
    Circuit,
    ClassicalIQP,
    Covariant,
    Damping,
    FeatureMap,
    Gaussian,
    Heisenberg,
    Pauli,
    Product,
    Reuploading,
    layers_of,
)
lazy from qhw.circuits.binding import named, qiskit_order, resolved
lazy from qhw.circuits.lowering import lower

MAX_DENSE_QUBITS = 200  # all-to-all maps have a gate for every pair
REUPLOADING_QUBITS = 4


def _reject_angles(x: Array, bandwidth: Any, weights: Array) -> Array:
    raise TypeError("Encoding.without_formula has gates only; compute angles with the original Encoding")


@dataclass(frozen=True, eq=False)
class Encoding(ContentKeyed):
    qubits: int
    gates: list[Gate]
    formula: Callable[[Array, Any, Array], Array]
    """Rows of data, the bandwidth and the weights to rows of angles."""
    weights: Array = field(default_factory=lambda: np.empty(0))
    """The map's own parameters."""
    text: Sequence[str] = ()
    """What else, beyond the gates and the spec, defines the formula."""
    ends_in_weights: bool = False
    """Whether the last angles are simply the weights, which makes their gradient a sum."""
    iqp_layers: int = 0
    """Of an IQP map. Above MAX_DENSE_QUBITS it has no gates, and its angles are each qubit's and the `coupling`."""

    def coupling(self, angles: Array) -> float:
        """For an IQP map: the angle of a pair of qubits, over the product of their own."""
        n = self.qubits
        if not self.gates:
            return float(angles[0, n])
        first, second = np.triu_indices(n, 1)
        row = angles[np.argmax(np.abs(angles[:, n:]).max(axis=1))]
        products = row[first] * row[second]
        return float(products @ row[n:] / (products @ products or 1))

    def unshared(self) -> Encoding:
        """Return the map with a column of its own for every rotation, so that each angle can be shifted alone."""
        columns, number = [gate.column for gate in self.gates if isinstance(gate, ZRotation)], itertools.count()
        gates = [ZRotation(gate.qubits, next(number)) if isinstance(gate, ZRotation) else gate for gate in self.gates]
        return Encoding(self.qubits, gates, lambda *inputs: self.formula(*inputs)[:, columns], self.weights, self.text)

    def angles(self, x: Array, bandwidth: float, weights: Array | None = None) -> Array:
        with np.errstate(all="ignore"):
            table = self.formula(x, bandwidth, self.weights if weights is None else weights)
        if not (finite := np.isfinite(table).all(axis=1)).all():
            raise InputError(
                f"Row {np.argmin(finite)} of the data gives a gate angle that is not finite. "
                "Check the data's range against the circuit's expressions, and data.scale."
            )
        return table

    @cached_property
    def without_formula(self) -> Encoding:
        """The gates alone, as the argument of a memoized function. Maps that differ only in angles share its result."""
        return Encoding(self.qubits, self.gates, _reject_angles, iqp_layers=self.iqp_layers)

    @cached_property
    def columns(self) -> int:
        return 1 + max((gate.column for gate in self.gates if isinstance(gate, ZRotation)), default=-1)

    def is_classical(self, overlap_only: bool) -> bool:
        """Return whether a classical computer can estimate the kernel at any width.

        That holds if the map entangles nothing, or only by commuting diagonal gates on a product state.
        For an overlap, the constant gates at the end do not count, since they cancel.
        """
        if not self.gates:
            return self.iqp_layers < 2
        gates = up_to_last_turns(self.gates) if overlap_only else self.gates
        entangled: set[int] = set()
        for gate in gates:
            if not gate.diagonal and (len(gate.qubits) > 1 or gate.qubits[0] in entangled):
                return False
            if len(gate.qubits) > 1:
                entangled.update(gate.qubits)
        return True

    @cached_property
    def structure(self) -> str:
        """A digest of the gates. It is equal for maps that differ only in their angles, which can share a template."""
        if self.qubits and not self.gates:
            return digest(self.qubits, self.iqp_layers)
        return digest(
            [
                (g.qubits, g.column if isinstance(g, ZRotation) else repr(np.round(g.matrix, 12).tolist()))
                for g in self.gates
            ]
        )


def _check_gate_count(gate_count: int) -> None:
    """Reject a built-in map before its `gate_count` gates are built. A rotation about any axis counts as one."""
    GATES.check(gate_count, "Lower feature_map.reps, or set data.features to fewer features.")


def _count_pauli_gates(spec: ZZ | Pauli, paulis: Sequence[str], qubit_count: int) -> int:
    """Return a lower bound on the gates in Qiskit's pauli_feature_map, which is exact for `full` and listed pairs."""
    gate_count = qubit_count
    for pauli in paulis:
        if len(pauli) == 1 or spec.entanglement == "full":
            term_count = math.comb(qubit_count, len(pauli))
        elif isinstance(spec.entanglement, list):
            term_count = len(spec.entanglement)
        else:
            term_count = qubit_count - len(pauli) + 1
        cx_count, basis_change_count = 2 * (len(pauli) - pauli.count("I") - 1), 2 * sum(map(pauli.count, "XY"))
        gate_count += term_count * (1 + cx_count + basis_change_count)
    return layers_of(spec) * gate_count


def _singles(n: int, first: int = 0) -> list[Gate]:
    return [ZRotation((qubit,), first + qubit) for qubit in range(n)]


def _iqp(spec: IQP | ClassicalIQP, n: int) -> Encoding:
    # Without Hadamards between them, layers add up.
    layers, factor = (layers_of(spec), 2) if spec.kind == "iqp" else (1, 2 * layers_of(spec))
    if n > MAX_DENSE_QUBITS:

        def without_pairs(x: Array, bandwidth: Any, _: Array) -> Array:
            return np.column_stack([factor * bandwidth * x, np.full(len(x), bandwidth ** (spec.alpha - 2) / factor)])

        return Encoding(n, [], without_pairs, iqp_layers=layers)
    _check_gate_count(layers * (2 * n + math.comb(n, 2)))
    first, second = np.triu_indices(n, 1)
    layer = hadamards(range(n)) + _singles(n)
    layer += [ZRotation(pair, n + at) for at, pair in enumerate(itertools.combinations(range(n), 2))]

    def formula(x: Array, bandwidth: Any, _: Array) -> Array:
        return np.hstack([factor * bandwidth * x, factor * bandwidth**spec.alpha * x[:, first] * x[:, second]])

    return Encoding(n, layer * layers, formula, iqp_layers=layers)


def _product(spec: Product, n: int) -> Encoding:
    _check_gate_count(2 * n)
    return Encoding(n, hadamards(range(n)) + _singles(n), lambda x, bandwidth, _: 2 * layers_of(spec) * bandwidth * x)


def _heisenberg(spec: Heisenberg, n: int) -> Encoding:
    _check_gate_count(n + layers_of(spec) * (2 * n - 1))
    # XX + YY + ZZ = 2 SWAP - 1, so its exponential is a partial swap.
    swap, half_angle = np.eye(4)[[0, 2, 1, 3]], 0.5 if spec.bond == "textbook" else 1.0
    bond = np.cos(half_angle) * np.eye(4) - 1j * np.sin(half_angle) * swap
    if spec.bond == "authors":
        bond = bond[::-1]  # then XX
    layer = _singles(n) + [Fixed("unitary", pair, bond) for pair in itertools.pairwise(range(n))]
    return Encoding(n, hadamards(range(n)) + layer * layers_of(spec), lambda x, bandwidth, _: 2 * bandwidth * x)


def _pairs(edges: list[list[int]], n: int, key: str) -> list[tuple[int, int]]:
    for edge in edges:
        if max(edge) >= n or edge[0] == edge[1]:
            raise InputError(f"feature_map.{key}: {edge} must join two different qubits from 0 to {n - 1}.")
    return [(a, b) for a, b in edges]


def _covariant(spec: Covariant, features: int) -> Encoding:
    n, odd = divmod(features, 2)
    if odd:
        fix = f"Set data.features: {features - 1}." if n else "Use another map, such as feature_map.kind: iqp."
        raise InputError(f"The covariant map takes two features a qubit, but there are {features}. {fix}")
    theta = np.atleast_1d(np.array(spec.theta, dtype=float))
    if len(theta) not in (1, n):
        raise InputError(f"feature_map.theta has {len(theta)} values. Give one, or one for each of {n} qubits.")
    if spec.edges in ("device", "tree"):
        raise InputError(f"feature_map.edges: `{spec.edges}` needs a spec with a backend. Here, list the pairs.")
    edges = _pairs(spec.edges, n, "edges") if isinstance(spec.edges, list) else list(itertools.pairwise(range(n)))
    _check_gate_count(3 * n + len(edges))
    gates = [gate for qubit in range(n) for gate in rotation("y", qubit, features + qubit % len(theta))]
    gates += [cz(a, b) for a, b in edges]
    for qubit in range(n):
        gates += rotation("z", qubit, 2 * qubit + 1) + rotation("x", qubit, 2 * qubit)

    return _with_weights(n, gates, -2, theta)


def _with_weights(n: int, gates: list[Gate], factor: float, start: Array) -> Encoding:
    def formula(x: Array, bandwidth: Any, weights: Array) -> Array:
        return np.hstack([factor * bandwidth * x, np.tile(weights, (len(x), 1))])

    return Encoding(n, gates, formula, start, ends_in_weights=True)


def _qaoa(spec: QAOA, features: int) -> Encoding:
    n = spec.qubits or max(features, 2)
    if n < features:
        raise InputError(f"feature_map.qubits is {n}, too few for {features} features. Raise it, or set data.features.")
    ring = [tuple(sorted((q, (q + 1) % n))) for q in range(n if n > 2 else n - 1)]
    _check_gate_count(n + layers_of(spec) * (len(ring) + 2 * n))
    data = [gate for q in range(features) for gate in rotation("x", q, q)] + hadamards(range(features, n))
    gates, column = list(data), itertools.count(features)
    for _ in range(layers_of(spec)):
        gates += [ZRotation(pair, next(column)) for pair in ring]
        gates += [gate for q in range(n) for gate in rotation("y", q, next(column))] + data
    count = layers_of(spec) * (len(ring) + n)
    if spec.weights is not None and len(spec.weights) != count:
        raise InputError(f"feature_map.weights has {len(spec.weights)} values. These layers take {count}.")
    return _with_weights(
        n, gates, 1, np.array(spec.weights or 0.1 * stream("qaoa").standard_normal(count), dtype=float)
    )


def _damping(spec: Damping, features: int) -> Encoding:
    if features != 1:
        raise InputError(
            f"The damping map takes one feature, arccos f, but there are {features}. Set data.features: 1, or for "
            "damping data use data.form: state."
        )
    gates = hadamards([0]) + rotation("y", 1, 0)
    # A controlled RY(2x) is RY(x), CX, RY(-x), CX.
    gates += [cx(0, 1), *rotation("y", 1, 1), cx(0, 1), cx(1, 0)] if spec.channel == "amplitude" else [cz(1, 0)]
    signs = [1, -1] if spec.channel == "amplitude" else [1]
    return Encoding(2, gates, lambda x, bandwidth, _: bandwidth * x * signs)


def _gaussian(spec: Gaussian, features: int) -> Encoding:
    """Return the classical Gaussian kernel as a map of no qubits, whose "angles" are the scaled points."""
    return Encoding(0, [], lambda x, bandwidth, _: bandwidth * x)


def _from_circuit(
    circuit: Any,
    features: int,
    names: Sequence[str] = (),
    trainable: Sequence[str] = (),
    start: float | list[float] = 0,
) -> Encoding:
    """Build a map from a Qiskit circuit. Features and weights each bind in the order of `names`, or Qiskit's."""
    names = names or qiskit_order(circuit)
    lowered, weights = lower(circuit, names), set(named(names, trainable, "trainable"))
    trains = np.array([name in weights for name in names])
    if (inputs := int((~trains).sum())) != features:
        raise InputError(
            f"The feature map's circuit has {inputs} parameters but the data have {features} "
            f"features. Set data.features: {inputs}, or name the others in feature_map.trainable."
        )
    if isinstance(start, list) and len(start) != trains.sum():
        raise InputError(f"feature_map.weights has {len(start)} values for {trains.sum()} trainable parameters.")
    order = np.argsort(np.argsort(trains, kind="stable"))

    def formula(x: Array, bandwidth: Any, weights: Array) -> Array:
        return lowered.formulas(np.hstack([bandwidth * x, np.tile(weights, (len(x), 1))])[:, order])

    return Encoding(
        lowered.qubits, lowered.gates, formula, np.full(trains.sum(), start, dtype=float), lowered.expressions
    )


def _pauli(spec: Pauli, n: int) -> Encoding:
    if (longest := max(map(len, spec.paulis))) > n:
        raise InputError(
            f"feature_map.paulis has a string on {longest} qubits, and there are {n} features. Use shorter strings, "
            "such as feature_map.paulis: [Z]."
        )
    pairs: Any = spec.entanglement
    if isinstance(pairs, list):
        if longest > 2 or not pairs:
            raise InputError("feature_map.entanglement: list at least one pair, for strings of one or two letters.")
        pairs = {1: [(qubit,) for qubit in range(n)], 2: _pairs(pairs, n, "entanglement")}
    elif pairs == "full" and math.comb(n, longest) > math.comb(MAX_DENSE_QUBITS, 2):
        raise InputError(f"entanglement: full has too many terms on {n} qubits. Use linear, or set data.features.")
    _check_gate_count(_count_pauli_gates(spec, spec.paulis, n))
    try:
        return _from_circuit(pauli_feature_map(n, layers_of(spec), pairs, paulis=spec.paulis), n)
    except QiskitError as error:
        raise InputError(f"feature_map: {error.message} Use another entanglement.") from None


def _reuploading(spec: Reuploading, features: int) -> Encoding:
    n = spec.qubits or min(features, REUPLOADING_QUBITS)
    blocks, ring = math.ceil(layers_of(spec) * features / n), [(q, (q + 1) % n) for q in range(n * (n > 1))]
    if (count := (blocks - 1) * (n + len(ring))) != len(spec.weights or range(count)):
        raise InputError(f"feature_map.weights has {len(spec.weights or ())} values. These blocks take {count}.")
    _check_gate_count(2 * n * blocks + count)
    gates: list[Gate] = []
    sources: list[tuple[int, float]] = []  # for each further column, its weight and the factor on it
    weight = itertools.count()

    def column(number: int, factor: float) -> int:
        sources.append((number, factor))
        return features + len(sources) - 1

    for block in range(blocks):
        if block:  # trainable gates after the last features would cancel in every overlap
            gates += [gate for q in range(n) for gate in rotation("y", q, column(next(weight), 1))]
            for (control, target), own in zip(ring, weight):
                gates += [
                    ZRotation((target,), column(own, 0.5)),
                    ZRotation(tuple(sorted((control, target))), column(own, -0.5)),
                ]
        gates += [*hadamards(range(n)), *(ZRotation((q,), (block * n + q) % features) for q in range(n))]
    places, factors = [number for number, _ in sources], np.array([factor for _, factor in sources])

    def formula(x: Array, bandwidth: Any, weights: Array) -> Array:
        return np.hstack([bandwidth * x, np.tile(factors * weights[places], (len(x), 1))])

    return Encoding(
        n, gates, formula, np.array(spec.weights or stream("reuploading").uniform(0, 2 * np.pi, count), dtype=float)
    )


def _amplitude(spec: Amplitude, features: int) -> Encoding:
    n = max((features - 1).bit_length(), 1)
    return Encoding(n, amplitude_gates(range(n)), lambda x, *_: amplitude_angles(x, n))


def _zz(spec: ZZ, n: int) -> Encoding:
    pairs = spec.entanglement if isinstance(spec.entanglement, str) else _pairs(spec.entanglement, n, "entanglement")
    _check_gate_count(_count_pauli_gates(spec, ["Z", "ZZ"], n))
    if n == 1 or not pairs:
        return _from_circuit(z_feature_map(n, reps=layers_of(spec)), n)
    if not isinstance(pairs, str):
        return _from_circuit(zz_feature_map(n, layers_of(spec), {1: [(qubit,) for qubit in range(n)], 2: pairs}), n)
    return _from_circuit(zz_feature_map(n, layers_of(spec), pairs), n)


_BUILDERS: dict[str, Callable[[Any, int], Encoding]] = {
    "iqp": _iqp,
    "classical_iqp": _iqp,
    "product": _product,
    "heisenberg": _heisenberg,
    "zz": _zz,
    "pauli": _pauli,
    "reuploading": _reuploading,
    "amplitude": _amplitude,
    "covariant": _covariant,
    "qaoa": _qaoa,
    "damping": _damping,
    "gaussian": _gaussian,
}


@memoize(32)
def _build_encoding(spec: FeatureMap, feature_count: int) -> Encoding:
    return _BUILDERS[spec.kind](spec, feature_count)


def encode(spec: FeatureMap, features: int) -> Encoding:
    """Build the map that a spec describes, for data with this many features."""
    if isinstance(spec, Circuit):
        own = resolved(spec)
        return _from_circuit(own.source, features, own.order or (), own.trainable, own.weights)
    dense = isinstance(spec, ZZ) and spec.entanglement == "full"
    limit = MAX_DENSE_QUBITS if dense else 2 * MAX_QUBITS if isinstance(spec, Covariant | Amplitude) else MAX_QUBITS
    if features > limit:
        raise InputError(f"{features} features pass the {spec.kind} map's limit of {limit}. Set data.features.")
    return _build_encoding(spec.model_copy(update={"bandwidth": 1.0}), features)  # the formula takes the bandwidth
