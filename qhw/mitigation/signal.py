"""How much of its signal a region keeps, as its survival circuits show. It decides where shots go, not the kernel."""

import math
from dataclasses import dataclass

import numpy as np

from qhw.common import Array
from qhw.mitigation import readout
from qhw.mitigation.bloch import MIN_REFERENCE
from qhw.mitigation.observables import Observable
from qhw.store.counts import Counts, Kind


@dataclass(frozen=True)
class Figure:
    """A measured number and its standard error."""

    value: float
    error: float

    def __sub__(self, other: Figure) -> Figure:
        return Figure(self.value - other.value, math.hypot(self.error, other.error))

    def above(self, level: float, errors: float = 3) -> bool:
        return self.value - errors * self.error > level

    def below(self, level: float, errors: float = 3) -> bool:
        return self.value + errors * self.error < level

    def __str__(self) -> str:
        return f"{self.value:.3f} ± {self.error:.3f}"


def mean_of(figures: list[Figure]) -> Figure:
    count = len(figures)
    return Figure(sum(one.value for one in figures) / count, math.hypot(*(one.error for one in figures)) / count)


@dataclass(frozen=True)
class Gauge:
    """Gives each outcome of a survival circuit a value, whose mean is 1 without noise and 0 for random bits."""

    observable: Observable
    lengths: Array | None = None
    """Where bits are read one by one: the ideal mean of each, taken as +1 or -1."""

    @property
    def blind(self) -> bool:
        return self.lengths is not None and not (self.lengths >= MIN_REFERENCE).any()

    def weights(self, outcomes: Array, matrices: Array | None = None) -> Array:
        """Return each outcome's value; with readout matrices, corrected for misreading."""
        inverses = None if matrices is None else np.linalg.inv(matrices)
        if self.lengths is None:
            floor = self.observable.floor
            return np.asarray((self.observable.weights(outcomes, inverses) - floor) / (1 - floor))
        signs = np.tile([1.0, -1.0], (len(self.lengths), 1)) if inverses is None else inverses[:, 0] - inverses[:, 1]
        bits = np.flatnonzero(self.lengths >= MIN_REFERENCE)
        return np.asarray((signs[bits, outcomes[:, bits]] / self.lengths[bits]).mean(axis=1))

    def read(self, jobs: list[Counts], region: int, corrected: bool = False) -> Figure | None:
        """Return a region's signal over all its survival circuits, or None if it ran none."""
        shots = total = squares = shared = 0.0
        for job in jobs:
            counts = pooled(job, region, Kind.SURVIVAL)
            matrices = readout_matrices(job, region) if corrected and counts.any() else None
            weights = self.weights(job.outcomes, matrices)
            shots, total, squares = shots + counts.sum(), total + counts @ weights, squares + counts @ weights**2
            if matrices is not None:  # the calibration's own error
                zeros = pooled(job, region, Kind.READOUT, 0)
                spread = zeros @ weights**2 / zeros.sum() - (zeros @ weights / zeros.sum()) ** 2
                shared += (counts @ weights) ** 2 * max(spread, 0) / zeros.sum()
        if not shots:
            return None
        variance = max(squares / shots - (total / shots) ** 2, 0) / shots + (shared + 1) / shots**2
        return Figure(float(total / shots), math.sqrt(variance))


def pooled(job: Counts, region: int, kind: Kind, state: int | None = None) -> Array:
    """Add up the counts of a region's circuits of one kind; with `state`, of those that prepare it."""
    rows = (job.region == region) & (job.circuits.kind == kind) & (state is None or job.circuits.first == state)
    return np.asarray(rows.astype(float) @ job.table)


def readout_matrices(job: Counts, region: int) -> Array | None:
    """Return a region's [bit, read, prepared], or None if a qubit cannot be read."""
    return readout.calibrate(job.outcomes, *(pooled(job, region, Kind.READOUT, state) for state in (0, 1)))


def worth_shots(signals: dict[int, Figure]) -> list[int]:
    """List the regions that together give the least error for a QPU second; none if no signal can be seen.

    An entry's variance goes as 1 / signal², and a further copy shares the work. A doubt counts for the region.
    """
    if not any(signal.above(0) for signal in signals.values()):
        return []
    hoped = {region: s.value + 2 * s.error for region, s in signals.items() if s.above(0, errors=1)}
    order = sorted(hoped, key=lambda region: -hoped[region])
    variances = np.cumsum([hoped[region] ** -2 for region in order]) / np.arange(1, len(order) + 1) ** 2
    return sorted(order[: int(np.argmin(variances)) + 1])
