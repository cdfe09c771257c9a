"""From the counts of many jobs and regions to one estimate, with its error, for each measured pair."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qhw.common import Array, Json
from qhw.mitigation.groups import Group, Sample, raw_group
from qhw.mitigation.noise_ratio import GateSignal
from qhw.mitigation.observables import ALL_ZEROS, Observable, ShotValues
from qhw.mitigation.record import MitigationStep, record_step
from qhw.mitigation.steps import STEPS, Correction, loss_of
from qhw.spec.models import Mitigation
from qhw.store.counts import Counts, Kind, pair_codes

MEASURED_STAGES = ("raw", "readout", "rescaled")


@dataclass(frozen=True)
class Estimates:
    """Pairs of points with first >= second, the diagonal included."""

    first: Array
    second: Array
    stages: dict[str, Array]
    """NaN where only groups that were set aside measured the pair."""
    own_error: Array
    """The part of the standard error of `rescaled` that is independent between pairs."""
    scale_error: Array
    """The part that is shared with the other pairs of the same `group`."""
    anchor_error: Array
    """The part that all pairs share, from the anchors."""
    group: Array
    applied: Json
    notes: list[str]
    loss: Array
    """Minus the log of the survival by which each pair was rescaled."""
    was_rescaled: Array
    was_unfolded: Array | None = None
    bias: Array | None = None
    """The rms bias that is left in `rescaled`, where the counts show it."""
    gate_signals: tuple[GateSignal, ...] = ()
    """Of the groups that were rescaled."""
    variance_factor: float = 1.0
    """The unbiased estimate of the entries' mean variance, over the mean of `error` squared."""

    @property
    def error(self) -> Array:
        return np.asarray(np.sqrt(self.own_error**2 + self.scale_error**2 + self.anchor_error**2))

    def noise(self, rng: np.random.Generator) -> Array:
        """One draw of the sampling error of `rescaled`."""
        shared = rng.standard_normal(self.group.max() + 2)
        own = rng.standard_normal(len(self.group))
        return np.asarray(own * self.own_error + shared[self.group] * self.scale_error + shared[-1] * self.anchor_error)


def _corrected_groups(correction: Correction) -> list[Group]:
    groups = []
    for number, job in enumerate(correction.jobs):
        for region in np.unique(job.region).tolist():
            sample = Sample(job, np.flatnonzero(job.region == region), correction.observable)
            groups.append(raw_group(sample, number, region))
            for step in STEPS:
                step.within(groups[-1], sample, correction)
            entries = groups[-1].rows(Kind.ENTRY)
            if stated_variance := groups[-1].variance[entries].sum():
                unbiased_variance = sample.get_unbiased_variance(sample.weights)[entries].sum()
                groups[-1].variance_factor = float(unbiased_variance / stated_variance)
    for step in STEPS:
        step.across(groups, correction)
    return groups


def _region_summary(groups: list[Group], forecast: Sequence[float] | None) -> list[Json]:
    summary = []
    for region in range(max(len(forecast or ()), *(group.region + 1 for group in groups))):
        own = [group for group in groups if group.region == region]
        survivals = [group.survival for group in own if group.survival is not None]
        misread = [group.misread for group in own if group.misread is not None]
        summary.append(
            {
                "survival": float(np.mean(survivals)) if survivals else None,
                "forecast": forecast[region] if forecast else None,
                "readout_error": float(np.mean(misread)) if misread else None,
                "used": bool(own) and all(group.usable for group in own),
                "rescaled": bool(own) and all(group.rescaled for group in own),
            }
        )
    return summary


def estimate(
    jobs: list[Counts],
    settings: Mitigation,
    tolerance: int = 0,
    forecast: Sequence[float] | None = None,
    shot_values: ShotValues = ALL_ZEROS,
    survival: float | None = None,
) -> Estimates:
    """Apply every step to the jobs' counts, and pool the repeats of each pair.

    `forecast` is the survival that the calibration predicts for each region, and `survival` replaces the measured one.
    """
    observable = Observable(shot_values, jobs[0].outcomes.shape[1], tolerance)
    correction = Correction(jobs, settings, observable, forecast, None if tolerance else survival)
    record_step(correction.applied, MitigationStep.BIT_FLIP_TOLERANCE, tolerance)
    groups = _corrected_groups(correction)

    kept = [group.rows(Kind.ENTRY) | group.rows(Kind.SURVIVAL) for group in groups]

    def gather(per_group: Sequence[Array | float]) -> Array:
        return np.concatenate([np.broadcast_to(values, rows.shape)[rows] for values, rows in zip(per_group, kept)])

    first, second = gather([g.circuits.first for g in groups]), gather([g.circuits.second for g in groups])
    pairs, examples, pair_of = np.unique(pair_codes(first, second), return_index=True, return_inverse=True)

    def total(values: Array) -> Array:
        return np.bincount(pair_of, values, len(pairs))

    # Repeats of a pair are weighted by shots and survival, not by their observed variance, which would bias.
    shots = gather([group.shots for group in groups])
    worth = shots * gather([group.usable * ((group.survival or 1) if group.rescaled else 1) ** 2 for group in groups])
    seen = total(worth) > 0
    share = worth / np.where(seen, total(worth), 1)[pair_of]
    stages = {
        name: total(shots * gather([g.stages[name] for g in groups])) / total(shots) for name in ("raw", "readout")
    }
    rescaled = total(share * gather([group.stages["rescaled"] for group in groups]))
    own = np.sqrt(total(share**2 * gather([group.variance for group in groups])))
    scale = np.abs(rescaled) * np.sqrt(total(share**2 * gather([group.scale_variance for group in groups])))
    loss = total(share * gather([loss_of(group) for group in groups]))
    lean = (1 - rescaled) * loss * math.sqrt(correction.slope_variance)
    any_rescaled = any(group.rescaled for group in groups)
    stages["rescaled"] = np.where(seen, rescaled if any_rescaled else stages["readout"], np.nan)
    if any_rescaled:  # rescaling defines the diagonal to be 1
        diagonal = first[examples] == second[examples]
        stages["rescaled"][diagonal], own[diagonal], scale[diagonal], lean[diagonal] = 1, 0, 0, 0

    applied = {**correction.applied, "tolerance": tolerance, "regions": _region_summary(groups, forecast)}
    group_of = gather([float(at) for at in range(len(groups))])[examples].astype(int)
    whole = total(share * gather([float(group.rescaled) for group in groups])) > 0.999
    unfolded = total(share * gather([float(group.unfolded) for group in groups])) > 0.5
    factors, variances = gather([g.variance_factor for g in groups]), share**2 * gather([g.variance for g in groups])
    variances *= first != second
    errors, notes = (own, scale, lean, group_of), correction.notes
    return Estimates(
        pairs >> 32,
        pairs & 0xFFFFFFFF,
        stages,
        *errors,
        applied,
        notes,
        loss,
        whole,
        unfolded,
        variance_factor=float(np.average(factors, weights=variances)) if variances.any() else 1.0,
        gate_signals=tuple(g.gate_signal for g in groups if g.gate_signal and g.rescaled and g.usable),
    )
