"""Bit-flip tolerance (Agliardi et al., arXiv:2412.07915): count shots near all zeros as hits."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import eye_array

from qhw.common import Array
from qhw.store.counts import CircuitIndex, Counts, Kind

MIN_BITS = 16  # narrower circuits are compiled without the gates that tolerance needs, unless it is asked for
FAINT = 0.2
NEEDS_WHOLE_OUTCOMES = (
    "mitigation.tolerance cannot be applied to these counts: their circuit saves gates by keeping only the all-zeros "
    "outcome meaningful. Measure again in a new folder, with the tolerance in the spec."
)


@dataclass(frozen=True)
class Curve:
    """The share of shots with at most t ones, for t from 0 to the number of bits."""

    diagonal: Array
    entries: Array
    """[circuit, t], for pairs of training points."""
    first: Array
    second: Array

    @property
    def off_diagonal(self) -> Array:
        return np.asarray(self.entries.mean(axis=0))

    def threshold(self, targets: Array | None = None, among: Array | None = None) -> int:
        """Choose how many flipped bits still count as a hit: 0 if the circuit is narrow or all zeros is common.

        Only thresholds that catch half of the diagonal's shots compete. The winner's entries agree best with the
        training labels `targets`, of the points `among`. Without labels, it best tells x = x' from other pairs.
        """
        if len(self.diagonal) <= MIN_BITS or self.diagonal[0] >= FAINT:
            return 0
        merit = self.diagonal - self.off_diagonal
        if targets is not None:
            kept = slice(None) if among is None else np.isin(self.first, among) & np.isin(self.second, among)
            reference_targets: Array = targets if among is None else targets[among]
            centred = targets - reference_targets.mean(axis=0)
            alike = (centred[self.first[kept]] * centred[self.second[kept]]).sum(axis=1)
            entries = self.entries[kept] - self.entries[kept].mean(axis=0)
            merit = alike @ entries / np.maximum(np.linalg.norm(entries, axis=0), 1e-12)
        return int(np.argmax(np.where(self.diagonal >= 0.5, merit, -np.inf)[:-1]))


def tolerance_curve(jobs: list[Counts], train: int) -> Curve:
    """Return the share of shots within each number of bit flips, for survival circuits and training pairs only."""
    circuits, size = CircuitIndex.join([job.circuits for job in jobs]), jobs[0].outcomes.shape[1] + 1
    by_flips = [
        job.table.astype(float) @ eye_array(size, format="csr")[job.outcomes.sum(axis=1, dtype=int)] for job in jobs
    ]
    within = np.vstack([counts.toarray() for counts in by_flips]).cumsum(axis=1)
    same = within[circuits.kind == Kind.SURVIVAL].sum(axis=0)
    pairs = (circuits.kind == Kind.ENTRY) & (np.maximum(circuits.first, circuits.second) < train)
    diagonal = same / same[-1] if same[-1] else np.ones(size)
    return Curve(diagonal, within[pairs] / within[pairs, -1:], circuits.first[pairs], circuits.second[pairs])
