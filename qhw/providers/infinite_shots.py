"""The infinite-shot limit of a template that splits into a half for each point.

Mitigation asks only for a few means of each entry's outcomes. So only those are computed, and the entry is
recorded as the shortest vector over outcomes that has them.
"""

import numpy as np

from qhw.common import Array
from qhw.mitigation.observables import Observable
from qhw.mitigation.survival import unfolding_weights
from qhw.providers.base import Job
from qhw.simulation.halves import Halves
from qhw.simulation.model import NoisyModel
from qhw.store.counts import Kind, all_outcomes

MAX_MEANS = 5


def _basis(observable: Observable, readout: Array, survived: Array) -> Array:
    """Return orthonormal rows that span the weights of every mitigation setting. The first is constant."""
    outcomes = all_outcomes(observable.bits)
    wanted = [observable.weights(outcomes), observable.weights(outcomes, np.linalg.pinv(readout))]
    if observable.is_all_zeros and np.abs(np.linalg.det(readout)).min() > 1e-6:
        unfolded = (unfolding_weights(survived, outcomes, matrices, np.inf) for matrices in (None, readout))
        wanted += [weights for weights in unfolded if weights is not None]
    centred = np.array(wanted) - np.mean(wanted, axis=1, keepdims=True)
    _, sizes, directions = np.linalg.svd(centred, full_matrices=False)
    return np.vstack([np.full(len(outcomes), len(outcomes) ** -0.5), directions[sizes > 1e-7 * sizes[0]]])


def by_halves(model: NoisyModel, job: Job) -> tuple[list[Array], Array] | None:
    """Simulate a job's means by halves; return None unless the template splits and that saves work.

    The result has, for each copy, rows over outcomes for its circuits with gates; and the weights
    [copy, mean, outcome] for which those rows are right.
    """
    circuits, angles, drift = job.circuits[job.circuits.kind[:, 0] != Kind.READOUT], job.angles, model.drift(job.name)
    copies, bits = circuits.kind.shape[1], len(model.compiled.template.measured)
    if job.observable is None or model.engine != "batched" or len(circuits) < 4 * len(angles):
        return None
    zero, plans = np.zeros_like(angles), []
    for copy in range(copies):
        template = model.compiled.template.on(model.compiled.regions[copy], model.compiled.device)
        offset = template.turn_angles(zero[:1], zero[:1])
        firsts, seconds = template.turn_angles(angles, zero), template.turn_angles(zero, angles) - offset
        of_second = np.asarray(seconds.any(axis=0))
        of_first = (firsts != offset).any(axis=0) | ~of_second
        halves = Halves(model.circuit(copy, bool(model.settings.twirling), drift), of_first, of_second)
        if not halves.fits(len(angles)):
            return None
        plans.append((halves, firsts, seconds + offset * ~of_first))
    same = circuits.kind == Kind.SURVIVAL
    survived = model.probabilities(
        angles, [(circuits.first[same[:, copy], copy],) * 2 for copy in range(copies)], drift
    )
    rows, bases = [], np.zeros((copies, MAX_MEANS, 1 << bits))
    for copy, (halves, firsts, seconds) in enumerate(plans):
        basis = _basis(job.observable, halves.circuit.calibration, survived[copy].sum(axis=0, dtype=float))
        means = halves.means(firsts, seconds, basis[1:])[circuits.first[:, copy], circuits.second[:, copy]]
        rows.append(0.5**bits + means @ basis[1:])
        rows[-1][same[:, copy]], bases[copy, : len(basis)] = survived[copy], basis
    return rows, bases
