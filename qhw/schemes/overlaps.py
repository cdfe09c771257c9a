"""Schemes with one circuit for each pair of points, whose mean shot value is their overlap."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from qhw.circuits.compiler import Design
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.mitigation.estimates import Estimates, estimate
from qhw.mitigation.extrapolation import extrapolate
from qhw.mitigation.observables import Observable, ShotValues
from qhw.mitigation.stages import Shape, Stages, build_stages
from qhw.schemes.anchors import Anchors
from qhw.schemes.base import Measurement, Pairs, Readings, Request, Scheme
from qhw.spec.models import Kernel, Mitigation
from qhw.store.counts import pair_codes


def kernel_pairs(points: int, train: int, landmarks: Array | None = None) -> Pairs:
    """List each distinct off-diagonal pair of [point, training point] once, the later point first."""
    wanted = np.tri(points, train, -1, dtype=bool)
    if landmarks is not None:
        marked = np.isin(range(points), landmarks)
        wanted &= marked[:, None] | marked[:train]
    first, second = np.nonzero(wanted)
    return first, second


@dataclass
class OverlapScheme(Scheme):
    design: Design
    shot_values: ShotValues
    tolerates_flips: bool = False
    anchored: bool = False
    unit: Literal["pair", "point"] = "pair"

    def circuits(self, shape: Shape, qubits: int) -> int:
        columns = shape.train if shape.landmarks is None else len(shape.landmarks)
        return columns * (columns - 1) // 2 + (shape.points - columns) * columns

    def anchors(self, encoding: Encoding, angles: Array) -> Anchors | None:
        return Anchors.of(encoding, angles) if self.anchored else None

    def request_kernel(self, encoding: Encoding, angles: Array, shape: Shape) -> Request:
        pairs = kernel_pairs(shape.points, shape.train, shape.landmarks)
        return Request(angles, pairs, np.arange(shape.train), shape.train, self.anchors(encoding, angles))

    def request(self, encoding: Encoding, angles: Array, pairs: Pairs | None = None) -> Request:
        assert pairs is not None
        return Request(angles, pairs, np.unique(np.concatenate(pairs)), anchors=self.anchors(encoding, angles))

    def _estimates(self, measured: Measurement, shape: Shape | None = None) -> Estimates:
        settings, tolerance = measured.mitigation, measured.tolerance

        def plain(settings: Mitigation) -> Estimates:
            return estimate(measured.jobs, settings, tolerance, measured.forecast, self.shot_values, measured.survival)

        if not (measured.folded and settings.extrapolates) or tolerance:
            return plain(settings)
        # Folds remove the bias that anchors would.
        without_anchors, folded = settings.model_copy(update={"anchors": False}), measured.folded
        found = extrapolate(plain(without_anchors), estimate(folded, without_anchors, 0, None, self.shot_values), shape)
        return found if found.bias is not None else replace(plain(settings), notes=found.notes)

    def stages(self, measured: Measurement, shape: Shape) -> Stages:
        found = self._estimates(measured, shape)
        return build_stages(found, shape, measured.mitigation.psd, measured.kernel, measured.expected_bias)

    def read(self, measured: Measurement, request: Request) -> Readings:
        found = self._estimates(measured)
        rescaled, codes, wanted = (
            found.stages["rescaled"],
            pair_codes(found.first, found.second),
            pair_codes(*request.pairs),
        )
        places = np.searchsorted(codes, wanted).clip(max=len(codes) - 1)
        values, errors = np.where(codes[places] == wanted, rescaled[places], np.nan), found.error[places]
        if (lost := np.isnan(values)).any():  # from a region that was set aside or out of order
            values[lost], errors[lost] = np.nanmean(values), np.nanstd(values)
        notes = [
            note.replace("estimated from the others", "replaced by the mean of the others") for note in found.notes
        ]
        return Readings(values, errors**2, notes, float(np.nanmean(rescaled[found.first == found.second])))

    def variance(self, entries: Array, signal: Array, gain: Array, bits: int, kernel: Kernel, shots: float) -> Array:
        observable, factors = Observable(self.shot_values, bits), (gain / signal) ** 2
        # A shot's variance is quadratic in its mean, so three values of the entry give it for all.
        knots = np.array([0, 0.5, 1])
        read = signal * knots[:, None] + (1 - signal) * observable.floor
        curve = np.polyfit(knots, (observable.variance(read) * factors).mean(axis=1), 2)
        return np.asarray(np.maximum(np.polyval(curve, entries), 0) / shots)
