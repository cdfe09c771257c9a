"""What one of the probe's jobs measured, as figures with their errors."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qhw.common import Array
from qhw.execution.apparatus import Apparatus
from qhw.execution.pace import Timing
from qhw.execution.rounds import Round
from qhw.mitigation.estimates import estimate
from qhw.mitigation.signal import Figure, Gauge, mean_of, pooled, readout_matrices
from qhw.providers.base import ORDINARY
from qhw.simulation.model import NoisyModel
from qhw.spec.models import Mitigation
from qhw.store.counts import Counts, Kind, all_outcomes

MAX_SIMULATED_QUBITS = 10


@dataclass(frozen=True)
class Evidence:
    apparatus: Apparatus
    round: Round
    counts: Counts
    gauge: Gauge
    timing: Timing | None
    ideal: Array | None
    """The ideal kernel of the round's points, if its entries are overlaps and can be computed."""

    @cached_property
    def regions(self) -> list[int]:
        """Those that ran."""
        return [int(region) for region in np.unique(self.counts.region)]

    @property
    def shots(self) -> int:
        return len(self.round.circuits) * self.round.shots

    def of(self, variation: int) -> Counts | None:
        """Return the counts of one variation, with the readout calibration; None if it was not run."""
        assert self.round.variations is not None
        own = np.repeat(self.round.variations == variation, len(self.regions))
        return self.counts.rows(own | (self.counts.circuits.kind == Kind.READOUT)) if own.any() else None

    def signals(self, variation: int = ORDINARY, corrected: bool = True) -> dict[int, Figure]:
        """Return the signal that each region keeps; if `corrected`, without what misreading takes."""
        counts = self.of(variation)
        if counts is None or self.gauge.blind:
            return {}
        return {region: found for region in self.regions if (found := self.gauge.read([counts], region, corrected))}

    def expected(self, model: NoisyModel) -> list[float]:
        """Return the corrected signal that a noise model gives each region, on the same survival circuits."""
        circuits = self.round.circuits[(self.round.circuits.kind[:, 0] == Kind.SURVIVAL) & (self.round.variations == 0)]
        floor, bits = self.gauge.observable.floor, self.gauge.observable.bits
        if model.compiled.template.width > MAX_SIMULATED_QUBITS:
            each_bit = 1.0 if self.gauge.lengths is None else 2 / bits  # an error flips about one bit
            return [((gates - floor) / (1 - floor)) ** each_bit for gates, _ in model.survival(floor)]
        outcomes, signals = all_outcomes(bits), []
        for copy in range(len(model.compiled.regions)):
            weights = self.gauge.weights(outcomes, model.circuit(copy, bool(model.settings.twirling)).calibration)
            signals.append(float((model.of_copy(copy, self.round.angles, circuits[:, copy]) @ weights).mean()))
        return signals

    def misreading(self, regions: list[int]) -> Figure:
        """Return how often a bit of these regions' calibration circuits is read wrongly."""
        rates = []
        for region in regions:
            for state in (0, 1):
                counts, wrong = pooled(self.counts, region, Kind.READOUT, state), self.counts.outcomes != state
                rate, trials = float(counts @ wrong.mean(axis=1) / counts.sum()), counts.sum() * wrong.shape[1]
                rates.append(Figure(rate, math.sqrt((rate * (1 - rate) + 1 / trials) / trials)))
        return mean_of(rates)

    def matrices(self, region: int) -> Array | None:
        return readout_matrices(self.counts, region)

    def squared_bias(self, regions: list[int], variation: int = ORDINARY) -> Figure | None:
        """Return the mean squared distance of mitigated entries from the ideal ones, less what shots explain."""
        if self.ideal is None or (counts := self.of(variation)) is None:
            return None
        counts = counts.rows(np.isin(counts.region, regions))
        found = estimate([counts], Mitigation(readout="inverse"), shot_values=self.gauge.observable.values)
        kept = (found.first != found.second) & np.isfinite(found.stages["rescaled"])
        if kept.sum() < 4 or found.applied["rescale"] == "none":
            return None
        misses = found.stages["rescaled"][kept] - self.ideal[found.first[kept], found.second[kept]]
        excess, noise = misses**2 - found.error[kept] ** 2, 2 * np.mean(found.error[kept] ** 4)
        return Figure(float(excess.mean()), math.sqrt(max(excess.var(ddof=1), noise) / kept.sum()))
