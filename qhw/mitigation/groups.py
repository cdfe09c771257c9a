"""A group: the circuits that one job ran on one region, with their own calibration."""

from dataclasses import dataclass, field, replace

import numpy as np

from qhw.common import Array
from qhw.mitigation.noise_ratio import GateSignal
from qhw.mitigation.observables import Observable
from qhw.store.counts import CircuitIndex, Counts, Kind


@dataclass
class Group:
    job: int
    region: int
    circuits: CircuitIndex
    shots: Array
    stages: dict[str, Array]
    """raw, readout and rescaled: a value for each circuit."""
    variance: Array
    """Of `rescaled`, from the circuit's own shots."""
    scale_variance: float
    """Relative, and common to the whole group: from its calibration."""
    survival: float | None = None
    """With x = x', after readout correction; None if it was not measured."""
    survival_error: float = 0.0
    gate_signal: GateSignal | None = None
    variance_factor: float = 1.0
    """The unbiased estimate of the entries' mean variance, over the mean of `variance`."""
    misread: float | None = None
    """The mean readout error of the region's qubits."""
    rescaled: bool = False
    unfolded: bool = False
    """Whether it was rescaled by the whole pattern of flips, and not by the survival alone."""
    lost: bool = False
    usable: bool = True
    readout_variance: Array = field(default_factory=lambda: np.empty(0))

    def rows(self, kind: Kind) -> Array:
        return np.asarray(self.circuits.kind == kind)

    def undo_rescaling(self) -> None:
        if self.rescaled:
            self.stages["rescaled"], self.variance, self.rescaled = (
                self.stages["readout"],
                self.readout_variance,
                False,
            )


class Sample:
    """A group's counts, and the mean and variance that any weights over outcomes give."""

    def __init__(self, job: Counts, rows: Array, observable: Observable) -> None:
        self.job, self.rows, self.observable = job, rows, observable
        self.table = job.table[rows].astype(float)
        used = np.flatnonzero(np.bincount(self.table.indices, minlength=len(job.outcomes)))
        self.outcomes = job.outcomes
        if 2 * len(used) < len(job.outcomes):
            self.table, self.outcomes = self.table[:, used], job.outcomes[used]
        self.shots: Array = self.table.sum(axis=1)
        self.exact = job.exact
        self.weights = observable.weights(self.outcomes)
        """For each outcome, under the corrections made so far."""
        self.readout: Array | None = None
        """The matrices [bit, read, prepared] by which misreading was undone."""
        self.by_row = False
        """Whether M3 solved each circuit alone, so that `weights` give only the variance."""

    def pooled(self, chosen: Array) -> Array:
        return np.asarray(chosen.astype(float) @ self.table)

    def mean(self, weights: Array) -> Array:
        return np.asarray(self.table @ weights / self.shots)

    def variance(self, weights: Array) -> Array:
        if self.exact:
            return np.zeros(len(self.shots))
        # One made-up hit and one miss keep the error honest where every shot fell the same way.
        hit, miss, shots = max(weights.max(), 1.0), min(weights.min(), 0.0), self.shots + 2
        mean, square = (self.table @ weights + hit + miss) / shots, (self.table @ weights**2 + hit**2 + miss**2) / shots
        return np.asarray((square - mean**2) / self.shots)

    def get_unbiased_variance(self, weights: Array) -> Array:
        """Return `variance` without its pseudo-counts, which inflate it where hits or misses are rare."""
        if self.exact:
            return np.zeros(len(self.shots))
        return np.asarray(
            np.maximum(self.mean(weights**2) - self.mean(weights) ** 2, 0) / np.maximum(self.shots - 1, 1)
        )

    def pooled_variance(self, weights: Array, chosen: Array) -> float:
        counts = self.pooled(chosen)
        total = counts.sum()
        return (
            0.0 if self.exact else max(float(counts @ weights**2 / total - (counts @ weights / total) ** 2), 0) / total
        )


def raw_group(sample: Sample, job: int, region: int) -> Group:
    """Return the group before any correction. Bit-flip tolerance applies from `readout` on, and not to `raw`."""
    stages = dict.fromkeys(("raw", "readout", "rescaled"), sample.mean(sample.weights))
    if sample.observable.tolerance:
        stages["raw"] = sample.mean(replace(sample.observable, tolerance=0).weights(sample.outcomes))
    return Group(job, region, sample.job.circuits[sample.rows], sample.shots, stages, np.zeros(len(sample.shots)), 0.0)
