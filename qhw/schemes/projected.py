"""Tomography of single qubits or small groups: each point in each basis, and one reference state for survival."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from qhw.circuits.compiler import Design
from qhw.circuits.gates import Gate, layers, rotation
from qhw.circuits.maps import Encoding
from qhw.circuits.overlap import on_line, to_circuit
from qhw.circuits.unrouted import unrouted_network
from qhw.common import Array
from qhw.mitigation.bias import projected_shape
from qhw.mitigation.bloch import Tomography, tomography
from qhw.mitigation.observables import PARITY, ShotValues
from qhw.mitigation.projected import extrapolated, projected_stages, reduced_kernel
from qhw.mitigation.stages import Shape, Stages
from qhw.mitigation.subsystems import Groups, Subsystems
from qhw.schemes.base import Measurement, Pairs, Readings, Request, Scheme
from qhw.simulation import exact
from qhw.spec.models import Kernel
from qhw.store.counts import Counts


def _circuit(gates: list[Gate], order: list[int], encoding: Encoding) -> Any:
    """Prepare a point, and turn each qubit to the direction that the second row of angles holds after the map's own."""
    n, columns = encoding.qubits, encoding.columns + 2 * encoding.qubits
    undo = 2 * columns + encoding.columns
    for wire, qubit in enumerate(order):
        gates = gates + rotation("z", wire, undo + qubit) + rotation("y", wire, undo + n + qubit)
    return to_circuit(gates, n, 3 * columns, [order.index(qubit) for qubit in range(n)])


def _circuits(encoding: Encoding, keep_outcomes: bool) -> tuple[Any | None, list[Any]]:
    network = on_line(layers(encoding.gates), encoding.qubits)
    textbook = _circuit(encoding.gates, list(range(encoding.qubits)), encoding)
    return network and _circuit(network.gates, network.order, encoding), [textbook]


def _unrouted(encoding: Encoding, keep_outcomes: bool) -> list[Any]:
    network = unrouted_network(layers(encoding.gates), encoding.qubits)
    return [_circuit(network.gates, network.order, encoding)] if network else []


WHOLE_CONE_QUBITS = 10  # up to here, about every error can reach every qubit
CONE_QUBITS = 6  # in wider circuits, a reading meets the errors of about this many qubits


def forecast_gamma(kernel: Kernel, qubits: int) -> float:
    """Return the kernel's gamma, or a typical one where only the counts can settle it."""
    return kernel.gamma if isinstance(kernel.gamma, int | float) else 4 / qubits


TOMOGRAPHY = Design("projected", lambda qubits: qubits, _circuits, _unrouted)


def reference_vectors(encoding: Encoding) -> Array:
    """Return the Bloch vectors with every angle zero, which owe nothing to the data; zeros if no engine fits."""
    if exact.choose_method(encoding, Kernel(kind="projected")) is None:
        return np.zeros((encoding.qubits, 3))
    return np.asarray(exact.reduced_vectors(encoding, np.zeros((1, encoding.columns)))[0][0])


def _table(angles: Array, reference_vectors: Array, bases: Array) -> Array:
    """Return rows for the points; for the reference, measured along its own Bloch vectors; and for the bases."""
    n = len(reference_vectors)
    x, y, z = np.moveaxis(np.array([reference_vectors, *bases]), 2, 0)
    spherical = np.hstack([np.arctan2(y, x), np.arctan2(np.hypot(x, y), z)])
    states = np.vstack([angles, np.zeros((1 + len(bases), angles.shape[1]))])
    return np.hstack([states, np.vstack([np.zeros((len(angles), 2 * n)), spherical])])


def request_bases(angles: Array, vectors: Array, bases: Array) -> Request:
    """Ask for every point in every basis. `bases` is [basis, qubit, axis], and `vectors` are the reference's."""
    count = len(angles)
    points, places = np.divmod(np.arange(len(bases) * count), len(bases))
    table, lengths = _table(angles, vectors, bases), np.linalg.norm(vectors, axis=1)
    return Request(table, (points, count + 1 + places), np.array([count]), reference=lengths)


@dataclass
class ProjectedScheme(Scheme):
    listed: Groups = ()
    """The subsystems, if not each qubit."""
    along_z: bool = False
    """Whether to measure in the Z basis alone."""
    design: Design = TOMOGRAPHY
    shot_values: ShotValues = PARITY
    unit: Literal["pair", "point"] = "point"
    stored: str = "bloch"

    def for_kernel(self, kernel: Kernel) -> Scheme:
        return replace(self, listed=Subsystems.of(kernel, 0).groups) if kernel.subsystems else self

    def subsystems(self, qubits: int) -> Subsystems:
        return Subsystems(self.listed, qubits) if self.listed else Subsystems.each_of(qubits)

    def _bases(self, qubits: int) -> Array:
        return np.full((1, qubits), 2) if self.along_z else self.subsystems(qubits).bases

    def share_of_loss(self, qubits: int) -> float:
        return 1.0 if qubits <= WHOLE_CONE_QUBITS else CONE_QUBITS / qubits

    def circuits(self, shape: Shape, qubits: int) -> int:
        return len(self._bases(qubits)) * shape.points

    def request(self, encoding: Encoding, angles: Array, pairs: Pairs | None = None) -> Request:
        return request_bases(angles, reference_vectors(encoding), np.eye(3)[self._bases(encoding.qubits)])

    def request_kernel(self, encoding: Encoding, angles: Array, shape: Shape) -> Request:
        return self.request(encoding, angles)

    def tomography(self, measured: Measurement, points: int) -> Tomography:
        """Return every point's Bloch vectors at each stage of mitigation."""

        def read(jobs: list[Counts]) -> Tomography:
            n = len(lengths := measured.reference)
            return tomography(
                jobs, points, lengths, measured.mitigation, self.subsystems(n), self._bases(n), measured.regions
            )

        plain = read(measured.jobs)
        return (
            extrapolated(plain, read(measured.folded))
            if measured.folded and measured.mitigation.extrapolates
            else plain
        )

    def stages(self, measured: Measurement, shape: Shape) -> Stages:
        found = self.tomography(measured, shape.points)
        return projected_stages(found, shape.train, measured.kernel, measured.mitigation, measured.expected_bias)

    def read(self, measured: Measurement, request: Request) -> Readings:
        found = self.tomography(measured, int(request.survival_rows[0]))  # the reference follows the points
        return Readings(found.vectors["rescaled"], found.variance, found.notes)

    def compare(self, rows: Readings, columns: Readings, kernel: Kernel) -> Array:
        return reduced_kernel(rows.values, columns.values, kernel, rows.variance, columns.variance)

    def bias_shape(self, entries: Array, kernel: Kernel) -> Array:
        return projected_shape(entries)

    def variance(self, entries: Array, signal: Array, gain: Array, bits: int, kernel: Kernel, shots: float) -> Array:
        k, subsystems = np.maximum(entries, 1e-300), self.subsystems(bits)
        sizes = np.array([len(support) for support in subsystems.supports])
        repeats = np.repeat(len(subsystems.bases) / 3.0**sizes, 3**sizes)
        noise = subsystems.scales**2 / repeats * np.mean(1 / signal) / shots  # of each component of a vector
        if kernel.kind == "local":
            return np.asarray(np.maximum(1 - k**2, 0) * noise.mean() / len(subsystems.groups))
        # Each of the two vectors moves the squared distance, which is -2 ln k / gamma; so do their noises together.
        gamma = forecast_gamma(kernel, bits)
        return np.asarray(gamma * k**2 * (-3 * np.log(k) * noise.mean() + gamma * (noise**2).sum()))
