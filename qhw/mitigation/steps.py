"""The corrections that turn raw frequencies into overlaps, in the order in which they apply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.mitigation import readout, survival
from qhw.mitigation.groups import Group, Sample
from qhw.mitigation.health import review
from qhw.mitigation.noise_ratio import GateSignal
from qhw.mitigation.observables import Observable
from qhw.mitigation.record import MitigationStep, record_step
from qhw.spec.models import Mitigation
from qhw.store.counts import Counts, Kind

LOST_WITHIN = 4  # standard errors
MAX_LEAN = 0.2
MAX_SLOPE_ERROR = 0.3  # true slopes are about 0.1, so one this uncertain is noise


@dataclass
class Correction:
    """What the steps are given, and what they find."""

    jobs: list[Counts]
    settings: Mitigation
    observable: Observable
    forecast: Sequence[float] | None
    """The survival that the calibration predicts for each region."""
    given_survival: float | None = None
    applied: Json = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    slope_variance: float = 0.0
    """Of the anchors' slope; its error is shared by all entries."""


class Step(Protocol):
    """One correction. All steps see each group alone first, and then all groups together."""

    def within(self, group: Group, sample: Sample, correction: Correction) -> None:
        """Correct one group's stages and variance from its own counts."""
        return

    def across(self, groups: list[Group], correction: Correction) -> None:
        """Correct what needs all groups, and record under `correction.applied` what was done."""


def readout_method(settings: Mitigation, observable: Observable) -> str:
    if observable.tolerance:
        return "none"  # tolerance already forgives misread bits
    if settings.readout == "auto" or (settings.readout == "m3" and not observable.is_all_zeros):
        return "m3" if observable.bits <= readout.M3_MATRIX_BITS else "inverse"
    return settings.readout


def needs_every_outcome(settings: Mitigation, bits: int) -> bool:
    """Whether these settings read more of a circuit's outcomes than a few fixed means."""
    return settings.tolerance not in ("auto", 0) or (settings.readout == "m3" and bits > readout.M3_MATRIX_BITS)


class Readout(Step):
    """Undoes misread bits, by the group's own calibration circuits."""

    def within(self, group: Group, sample: Sample, correction: Correction) -> None:
        observable, outcomes = correction.observable, sample.outcomes
        zeros, ones = (group.rows(Kind.READOUT) & (group.circuits.first == state) for state in (0, 1))
        measured = readout.calibrate(outcomes, sample.pooled(zeros), sample.pooled(ones)) if ones.any() else None
        if ones.any():
            group.misread = 0.5 if measured is None else float(measured[:, 0, 1].mean() + measured[:, 1, 0].mean()) / 2
        method = readout_method(correction.settings, observable)
        wide = observable.bits > readout.M3_MATRIX_BITS
        # With every outcome present M3 is the inverse, and past this width only that one's mean is simulated.
        sample.by_row = method == "m3" and wide and not (sample.exact and observable.bits > survival.MAX_UNFOLDED_BITS)
        if sample.job.basis is not None and (sample.by_row or observable.tolerance):
            raise InputError(
                "This infinite-shot run computed only the means that its own mitigation could need, which leaves out "
                "bit-flip tolerance and M3 above 8 qubits. Run it again in a new folder, with that setting in the spec."
            )
        if method != "none" and measured is not None:
            weigh = readout.m3_weights if method == "m3" and not wide else readout.inverse_weights
            sample.readout, sample.weights = measured, weigh(measured, outcomes, observable)
            group.stages["readout"] = group.stages["rescaled"] = (
                readout.m3_by_row(measured, sample.job.outcomes, sample.job.table[sample.rows])
                if sample.by_row
                else sample.mean(sample.weights)
            )
            group.scale_variance = sample.pooled_variance(sample.weights, zeros)
        group.variance = group.readout_variance = sample.variance(sample.weights)

    def across(self, groups: list[Group], correction: Correction) -> None:
        asked, calibrated = correction.settings.readout, any(group.misread is not None for group in groups)
        method = readout_method(correction.settings, correction.observable) if calibrated else "none"
        if asked not in ("auto", method):
            reason = (
                f"{'bit-flip tolerance' if correction.observable.tolerance else 'the inverse'} takes its place"
                if calibrated
                else "the counts hold no readout calibration"
            )
            correction.notes.append(f"mitigation.readout: {asked} was not applied, because {reason}.")
        if method != "none" and (unread := sorted({group.region for group in groups if group.misread == 0.5})):
            correction.notes.append(
                f"A qubit of region {', '.join(map(str, unread))} cannot be read; its readout was not corrected."
            )
        correction.applied["readout"] = "none" if all(group.misread == 0.5 for group in groups) else method
        step = MitigationStep.READOUT_M3 if method == "m3" else MitigationStep.READOUT_INVERSION
        record_step(correction.applied, step, correction.applied["readout"] != "none")


def twirl_inflation(jobs: list[Counts]) -> float:
    """Return the variance that the scatter between twirls shows, over the binomial one."""
    seen = binomial = 0.0
    for job in jobs:
        if job.scatter is not None:
            rows = (job.circuits.kind != Kind.READOUT) & np.isfinite(job.scatter)
            shots = job.table.sum(axis=1, dtype=float)[rows]
            hits = (job.table @ (~job.outcomes.any(axis=1)).astype(float))[rows] / shots
            seen += float(job.scatter[rows] @ shots)
            binomial += float(hits @ (1 - hits))
    return max(seen / binomial, 1.0) if binomial else 1.0


class TwirlScatter(Step):
    """Widens the errors where twirls disagree by more than shot noise."""

    def across(self, groups: list[Group], correction: Correction) -> None:
        correction.applied["twirl_inflation"] = inflation = twirl_inflation(correction.jobs)
        record_step(correction.applied, MitigationStep.TWIRL_VARIANCE_INFLATION, inflation > 1)
        for group in groups:
            group.variance, group.readout_variance = inflation * group.variance, inflation * group.readout_variance
            group.scale_variance *= inflation


def _divide(group: Group, sample: Sample, survival: float, floor: float) -> None:
    factor = (1 - floor) / (survival - floor)
    group.stages["rescaled"], sample.weights = (
        floor + factor * (group.stages["readout"] - floor),
        factor * sample.weights,
    )


class Rescaling(Step):
    """Undoes the damping that the group's survival circuits show, where the data bear that out."""

    def within(self, group: Group, sample: Sample, correction: Correction) -> None:
        survival_rows, observable = group.rows(Kind.SURVIVAL), correction.observable
        if correction.given_survival and correction.settings.rescale == "survival":
            group.survival = correction.given_survival
            _divide(group, sample, group.survival, observable.floor)
            group.variance, group.rescaled = sample.variance(sample.weights), True
            return
        if not survival_rows.any():
            return
        values, shots_each = group.stages["readout"], sample.shots[survival_rows]
        level, floor = float(np.average(values[survival_rows], weights=shots_each)), observable.floor
        shots = math.inf if sample.exact else float(shots_each.sum())
        group.survival = level
        group.survival_error = math.sqrt(sample.pooled_variance(sample.weights, survival_rows) + shots**-2)
        zeros = group.rows(Kind.READOUT) & (group.circuits.first == 0)
        readout_fidelity = max(float(values[zeros].mean()), 1e-3) if zeros.any() else 1.0  # 1 if readout is corrected
        signal = (level / readout_fidelity - floor) / (1 - floor)
        signal_variance = group.survival_error**2 + level**2 * group.scale_variance
        group.gate_signal = GateSignal(group.region, signal, signal_variance, float(sample.shots.sum()))
        group.lost = level - floor <= max(LOST_WITHIN * group.survival_error, 1e-5)
        if correction.settings.rescale == "none" or group.lost:
            return
        unfolded = None
        if observable.is_all_zeros and not sample.by_row:
            unfolded = survival.unfolding_weights(sample.pooled(survival_rows), sample.outcomes, sample.readout, shots)
        if unfolded is None:
            _divide(group, sample, level, floor)
        else:
            group.stages["rescaled"], sample.weights, group.unfolded = sample.mean(unfolded), unfolded, True
        group.variance = sample.variance(sample.weights)
        group.scale_variance, group.rescaled = sample.pooled_variance(sample.weights, survival_rows), True

    def across(self, groups: list[Group], correction: Correction) -> None:
        forecast = None if correction.observable.tolerance else correction.forecast
        correction.notes += review(groups, forecast, correction.settings.rescale == "survival")
        correction.applied["rescale"] = "survival" if any(group.rescaled for group in groups) else "none"
        record_step(correction.applied, MitigationStep.REGION_EXCLUSION, not all(group.usable for group in groups))
        for group in groups:
            step = MitigationStep.SURVIVAL_UNFOLDING if group.unfolded else MitigationStep.SURVIVAL_RESCALING
            step = MitigationStep.GIVEN_SURVIVAL_RESCALING if correction.given_survival else step
            record_step(correction.applied, step, group.rescaled and group.usable)


def loss_of(group: Group) -> float:
    """Return minus the log of the group's survival."""
    return -math.log(min(group.survival or 1, 0.999))


class AnchorBias(Step):
    """Removes the lean towards 1 that rescaling leaves, as measured on circuits of known overlap."""

    def across(self, groups: list[Group], correction: Correction) -> None:
        correction.applied["anchor_slope"] = None
        working = [group for group in groups if group.rescaled and group.usable]
        anchors = [(group, group.rows(Kind.ANCHOR)) for group in working]
        wanted = correction.settings.anchors and not correction.observable.tolerance
        if not wanted or not any(rows.any() for _, rows in anchors):
            return
        columns = (
            (
                group.stages["rescaled"][rows],
                group.circuits.known[rows],
                np.full(rows.sum(), loss_of(group)),
                group.variance[rows] + group.scale_variance * rows.sum() * group.circuits.known[rows] ** 2,
            )
            for group, rows in anchors
        )
        measured, known, loss, variance = map(np.concatenate, zip(*columns))
        slope, per_shot = survival.anchor_slope(measured, known, loss, np.ones(len(known)))
        if per_shot * variance.mean() > MAX_SLOPE_ERROR**2:  # anchors near 1 have no lever, and the fit would be noise
            return
        for group in working:
            lean = float(np.clip(slope * loss_of(group), -MAX_LEAN, MAX_LEAN))
            group.stages["rescaled"] = (group.stages["rescaled"] - lean) / (1 - lean)
            group.variance = group.variance / (1 - lean) ** 2
        correction.applied["anchor_slope"], correction.slope_variance = slope, per_shot * float(variance.mean())
        record_step(correction.applied, MitigationStep.ANCHOR_CORRECTION)


STEPS: list[Step] = [Readout(), TwirlScatter(), Rescaling(), AnchorBias()]
