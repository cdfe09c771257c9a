"""State tomography: each point in many product bases. The kernel is computed from the fitted states."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from qhw.circuits.compiler import Design
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.mitigation.bias import overlap_shape, projected_shape
from qhw.mitigation.bloch import Tomography
from qhw.mitigation.estimates import MEASURED_STAGES
from qhw.mitigation.observables import PARITY, ShotValues
from qhw.mitigation.projected import projected_stages, reduced_kernel
from qhw.mitigation.stages import Shape, Stages
from qhw.mitigation.state_fit import shortfall_of
from qhw.mitigation.states import States, bloch_vectors, overlap_variance, overlaps, read_states, state_stages
from qhw.schemes.base import Measurement, Pairs, Readings, Request, Scheme
from qhw.schemes.projected import TOMOGRAPHY, forecast_gamma, reference_vectors, request_bases
from qhw.spec.models import Kernel

MAX_QUBITS = 12
MOST_SHORTFALL = 0.2  # a fit that falls shorter of its state is no longer corrected reliably
# Stored counts name their bases by position, so these two must never change.
_CODE = ["1000", "0100", "0010", "0001", "1111", "0112", "1021", "1122", "1202", "1210", "0011", "0102", "0120"]
_TILTS = np.arccos([0.0, 0.5, 0.8])


def bases_of(qubits: int) -> Array:
    """Return [basis, qubit, (polar angle, azimuth)], in the frame whose Z is the reference state's Bloch vector.

    A basis has one of three tilts, and on each qubit one of three azimuths. They are the words of a linear code, so
    any two choices meet equally often. Bases without tilt give a state near the reference even outcomes, and so show
    its smallest amplitudes, which noise would hide in the rare outcomes of the others.
    """
    digits = min(qubits + 1, 4)
    code = np.array([list(map(int, column[:digits])) for column in _CODE[: qubits + 1]])
    words = np.array(list(itertools.product(range(3), repeat=digits))) @ code.T % 3
    return np.stack(np.broadcast_arrays(_TILTS[words[:, -1:]], 2 * np.pi / 3 * words[:, :-1]), axis=-1)


def _axes(reference: Array) -> Array:
    """Return the bases as [basis, qubit, (X, Y, Z)]."""
    (x, y, z), (polar, azimuth) = np.round(reference, 9).T + 0.0, np.moveaxis(bases_of(len(reference)), 2, 0)
    frames = Rotation.from_euler("yz", np.column_stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)])).as_matrix()
    own = np.array([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])
    return np.asarray(np.einsum("qij,jbq->bqi", frames, own))


def _shortfall_a_shot(signal: Array, qubits: int) -> float:
    """Forecast a fit's infidelity after one shot in every basis."""
    return float(shortfall_of(len(bases_of(qubits)), np.mean(signal**1.5), 2**qubits))


@dataclass
class TomographyScheme(Scheme):
    design: Design = TOMOGRAPHY
    shot_values: ShotValues = PARITY
    unit: Literal["pair", "point"] = "point"
    folds: bool = False
    stored: str = "state"
    most_qubits: int | None = MAX_QUBITS

    def circuits(self, shape: Shape, qubits: int) -> int:
        return len(bases_of(qubits)) * shape.points

    def request(self, encoding: Encoding, angles: Array, pairs: Pairs | None = None) -> Request:
        vectors = reference_vectors(encoding)
        return request_bases(angles, vectors, _axes(vectors))

    def request_kernel(self, encoding: Encoding, angles: Array, shape: Shape) -> Request:
        return self.request(encoding, angles)

    def _states(self, measured: Measurement, points: int) -> States:
        bases = bases_of(len(measured.reference))
        return read_states(measured.jobs, points, bases, measured.mitigation, measured.regions)

    def stages(self, measured: Measurement, shape: Shape) -> Stages:
        found, kernel, settings = self._states(measured, shape.points), measured.kernel, measured.mitigation
        bloch, variance = bloch_vectors(found.vectors, found.shortfall)
        more = {"state": found.vectors, "state_variance": found.shortfall, "purity": found.purity["readout"]}
        if kernel.kind == "fidelity":
            stages = state_stages(found, shape.train, kernel, settings, measured.expected_bias)
            projected = reduced_kernel(bloch, bloch[: shape.train], kernel)
            return replace(stages, more={**more, "projected": projected})
        damped = {name: bloch * np.sqrt(np.clip(purity, 0, 1))[:, None, None] for name, purity in found.purity.items()}
        vectors = dict(
            zip(MEASURED_STAGES, (*damped.values(), bloch if settings.rescale == "survival" else damped["readout"]))
        )
        marginals = Tomography(vectors, found.anisotropy * variance, found.applied, found.notes, found.loss)
        stages = projected_stages(marginals, shape.train, kernel, settings, measured.expected_bias)
        return replace(stages, more=more)  # its Bloch vectors are in the reference's frame, and would mislead

    def read(self, measured: Measurement, request: Request) -> Readings:
        found = self._states(measured, int(request.survival_rows[0]))  # the reference follows the points
        return Readings(found.vectors, found.shortfall, found.notes)

    def compare(self, rows: Readings, columns: Readings, kernel: Kernel) -> Array:
        if kernel.kind == "fidelity":
            return overlaps(rows.values, rows.variance.real, columns.values, columns.variance.real).astype(float)
        first, second = (bloch_vectors(side.values, side.variance.real) for side in (rows, columns))
        return reduced_kernel(first[0], second[0], kernel, first[1], second[1])

    def least_shots(self, signal: Array, qubits: int) -> int:
        return math.ceil(_shortfall_a_shot(np.maximum(signal, 1e-4), qubits) / MOST_SHORTFALL)

    def bias_shape(self, entries: Array, kernel: Kernel) -> Array:
        return overlap_shape(entries) if kernel.kind == "fidelity" else projected_shape(entries)

    def variance(self, entries: Array, signal: Array, gain: Array, bits: int, kernel: Kernel, shots: float) -> Array:
        shortfall = min(_shortfall_a_shot(signal, bits) / shots, 0.4)
        if kernel.kind == "fidelity":
            return overlap_variance(entries, np.asarray(2 * shortfall), 2**bits)
        k = np.maximum(entries, 1e-300)
        return np.asarray(-8 * forecast_gamma(kernel, bits) * k**2 * np.log(k) * shortfall / (2**bits - 1))
