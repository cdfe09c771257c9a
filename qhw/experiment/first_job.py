"""Fitting the rest of a run to what its first job showed: the device's pace, and the regions that work."""

import math
from dataclasses import dataclass, replace

import numpy as np

from qhw.common.errors import InputError, QhwError
from qhw.execution.measurer import Measurer, Waiting
from qhw.execution.pace import DRY_RUN, SLOWEST, dry_run, pace_of
from qhw.execution.plan import Plan
from qhw.execution.rounds import Round
from qhw.mitigation.signal import Figure, worth_shots
from qhw.planning.outlook import forecast_record
from qhw.planning.planner import Planner
from qhw.planning.rounds import BEARABLE_LOSS_SECONDS, MAX_SHOT_TIME_RATIO, compute_single_job_limit
from qhw.providers.limits import JOB_OVERHEAD_SECONDS
from qhw.store.counts import Counts
from qhw.store.folder import Folder
from qhw.store.ledger import State
from qhw.store.manifest import Cost, Manifest, Pace, PlannedRound, shots_an_entry
from qhw.study.fitting import cost_of_steps
from qhw.study.spec_files import holds_spec
from qhw.study.study import Study

ENOUGH_SPENT = 0.8  # of a time budget; below it, a last round is worth another wait in the queue
ROUNDING_PACE = 2.0  # a first job of a second can seem this slow on a device that keeps to its forecast
CONSENT_MARGIN = 1.1
OVERRUN = 1.05  # of a time budget, at most


def _get_time_bound(planner: Planner) -> tuple[str, float]:
    """Return the key of `shots` that bounds the run's QPU time most tightly, and that bound in seconds."""
    (name, amount), max_seconds = planner.budget, planner.study.spec.shots.max_qpu_seconds
    if name == "qpu_seconds" and OVERRUN * amount < max_seconds:
        return name, OVERRUN * amount
    return "max_qpu_seconds", max_seconds


def _compute_first_job_limit(forecast_seconds: float, bound_seconds: float) -> float:
    """Return the first job's time limit: SLOWEST times its forecast, if `bound_seconds` covers that.

    Otherwise a timeout could consume the whole budget. The limit is then half of the bound, or the time of twice the
    job overhead and the slowest supported shots if that is longer.
    """
    if SLOWEST * forecast_seconds <= bound_seconds:
        return SLOWEST * forecast_seconds
    slow_seconds = 2 * JOB_OVERHEAD_SECONDS + MAX_SHOT_TIME_RATIO * (forecast_seconds - JOB_OVERHEAD_SECONDS)
    return min(max(slow_seconds, bound_seconds / 2), bound_seconds)


def _reject_if_timed_out(folder: Folder, time_limit: float, planner: Planner) -> None:
    """Raise if the first job has already exceeded `time_limit`, so that the time is not lost again."""
    failed_charges = [a.liability for a in folder.ledger.attempts() if a.state == State.FAILED and a.used]
    if (lost_seconds := max(failed_charges, default=0)) >= max(int(time_limit), 1):
        forecast_seconds = folder.manifest().rounds[0].cost.qpu_seconds
        required_seconds = math.ceil(sum(failed_charges) + SLOWEST * forecast_seconds)
        fix = f"Raise shots.{_get_time_bound(planner)[0]} to {required_seconds} or more, or use"
        raise InputError(
            f"The first job had not ended after {lost_seconds:g} QPU seconds, so "
            f"{planner.apparatus.compiled.device.name} is over {lost_seconds / forecast_seconds:.0f} times slower than "
            f"forecast. Nothing more was sent. {fix if time_limit < SLOWEST * forecast_seconds - 1 else 'Use'} "
            "another device."
        ) from None


def collect_first(planner: Planner, measurer: Measurer, built: list[Round]) -> bool:
    """Run the first job, with ample time for a slow device, but within the run's time budget and its cap."""
    time_limit = _compute_first_job_limit(float(built[0].seconds.sum()), _get_time_bound(planner)[1])
    _reject_if_timed_out(measurer.folder, time_limit, planner)
    try:
        return measurer.collect(built, room=time_limit)
    except QhwError:
        _reject_if_timed_out(measurer.folder, time_limit, planner)
        raise


def room_if_unwatched(planner: Planner, manifest: Manifest) -> float | None:
    """Return the limit of a job that spends a small time budget with no first job before it."""
    name, amount = planner.budget
    unwatched = name == "qpu_seconds" and amount <= BEARABLE_LOSS_SECONDS and manifest.pace is None
    return compute_single_job_limit(amount) if unwatched else None


def _no_signal(planner: Planner, folder: Folder, signals: dict[int, Figure]) -> QhwError:
    best = max(signals.values(), key=lambda signal: signal.value)
    return QhwError(
        f"The first job found no signal on {planner.apparatus.compiled.device.name}: the best region kept {best}, "
        f"where {planner.survival.prod(axis=1).max():.2f} was forecast. It cost {folder.ledger.committed():g} QPU "
        "seconds, and the rest of the budget was not spent. Use fewer qubits, a shallower map, or another device "
        "in a new folder. To measure all the same, set shots.first_job: false."
    )


@dataclass
class TrainingWatch:
    """Looks at each measured training step as a run looks at its first job. It raises to stop the training."""

    planner: Planner
    measurer: Measurer
    plan: Plan
    """As the user agreed to it."""

    def __call__(self, step: str) -> None:
        planner, folder, shots = self.planner, self.measurer.folder, self.planner.study.spec.shots
        if not planner.apparatus.traits.charges or shots.first_job is False:
            return
        sent = cost_of_steps(folder, only_sent=True)
        if sent.jobs == len(jobs := sorted(folder.path.glob(f"counts/{step}-*.npz"))):  # the first step
            signals = _signals(planner, folder.manifest(), [folder.counts(job.stem) for job in jobs], False)
            if signals and not worth_shots(signals):
                raise _no_signal(planner, folder, signals)
        spent = folder.ledger.committed()
        needed = spent * planner.training.qpu_seconds / sent.qpu_seconds
        if shots.qpu_seconds and needed > OVERRUN * shots.qpu_seconds:
            raise InputError(
                f"Training has cost {spent:g} QPU seconds where {sent.qpu_seconds:.1f} were forecast, so all its steps "
                f"would take {needed:.0f}, past shots.qpu_seconds. Nothing more was sent. Raise the budget and repeat "
                "the command, or use fewer training.steps in a new folder."
            )
        whole = self.plan.cost["qpu_seconds"] + needed - planner.training.qpu_seconds
        if not shots.qpu_seconds and whole > self.plan.cost["qpu_seconds"] * CONSENT_MARGIN + self.plan.cost["jobs"]:
            rest = replace(self.plan.to_send - sent, qpu_seconds=whole - spent)
            self.measurer.options.require_consent(replace(self.plan, to_send=rest))
            self.plan = replace(self.plan, cost={**self.plan.cost, "qpu_seconds": 2 * whole})  # so as to ask once


def is_agreed(study: Study, folder: Folder, manifest: Manifest, to_send: Cost) -> bool:
    """Whether the consent given before the first job covers what is left, as long as nothing has gone wrong."""
    if manifest.agreed_seconds is None or folder.cancelled_since(0) or not holds_spec(folder, study.spec):
        return False
    attempts = [attempt for ledger in folder.own_ledgers() for attempt in ledger.attempts()]
    if not attempts or any(a.state == State.CANCELLED or (a.state == State.FAILED and a.liability) for a in attempts):
        return False
    spent = sum(ledger.committed() for ledger in folder.own_ledgers())
    return spent + to_send.qpu_seconds <= CONSENT_MARGIN * manifest.agreed_seconds


def pace_by_dry_run(measurer: Measurer, whole: Round) -> Pace | None:
    job = measurer.jobs([whole])[0]
    return dry_run(measurer.apparatus.provider, job, measurer.shot_seconds(job))


def _signals(planner: Planner, manifest: Manifest, jobs: list[Counts], corrected: bool) -> dict[int, Figure]:
    gauge = planner.apparatus.gauge(np.array(manifest.reference))
    regions = () if gauge.blind else manifest.working or range(len(manifest.circuit.regions))
    return {region: signal for region in regions if (signal := gauge.read(jobs, region, corrected))}


def _with_regions_judged(planner: Planner, folder: Folder, manifest: Manifest, jobs: list[Counts]) -> Manifest:
    """Drop the regions that are not worth more shots. Raise if no region shows any signal."""
    if not (signals := _signals(planner, manifest, jobs, False)) or planner.study.spec.shots.first_job is False:
        return manifest
    if not (kept := worth_shots(signals)):
        raise _no_signal(planner, folder, signals)
    ran = range(len(manifest.circuit.regions))
    dropped = {region: str(signals.get(region, "out of order")) for region in ran if region not in kept}
    return manifest.replace(dropped=dropped | manifest.dropped)


def _pace(measurer: Measurer, manifest: Manifest, built: list[Round]) -> Pace | None:
    if (timings := measurer.timings(built)) is None:
        if measurer.options.wait:
            raise QhwError(
                "The service has not yet said what the jobs so far cost, so the rest was not sent. Nothing is lost: "
                "repeat the command later."
            )
        raise Waiting
    if not timings:
        return manifest.pace
    # The rounding of a charge to whole seconds would dominate a small budget, so there it counts as no slowdown.
    budget_seconds = measurer.apparatus.settings.shots.qpu_seconds or 0
    matches_forecast = all(timing.charged <= math.ceil(timing.forecast + JOB_OVERHEAD_SECONDS) for timing in timings)
    learned = pace_of(timings, cautious=budget_seconds > (BEARABLE_LOSS_SECONDS if matches_forecast else 0))
    # A dry run of the whole job is finer than a few seconds' charge, unless that charge contradicts it.
    if (dry := manifest.pace) and dry.learned_from == [DRY_RUN] and all(planned.first for planned in manifest.rounds):
        expected = sum((dry.job or 0) + dry.shot * timing.forecast + 3 for timing in timings)
        if sum(timing.charged for timing in timings) <= expected:
            return dry.replace(learned_from=learned.learned_from)
    return learned


def _least_round(planner: Planner, done: list[PlannedRound]) -> PlannedRound:
    """Return the smallest round that gives a kernel, if only a small charge's rounding makes it seem too dear."""
    pace, allotment = planner.apparatus.pace, planner.allotment
    if pace is None or pace.shot > ROUNDING_PACE:
        raise allotment.too_small(done)
    as_stated = replace(planner, apparatus=replace(planner.apparatus, pace=None)).allotment
    if as_stated.shots_left(done) < allotment.least:
        raise allotment.too_small(done)
    return allotment.round(len(done), allotment.least)


def fit_rest(planner: Planner, measurer: Measurer, built: list[Round]) -> Manifest:
    """Replace the provisional rounds by those that the budget holds at the true pace, on the regions that work.

    `built` are the other rounds, whose counts are all in.
    """
    folder, stored = measurer.folder, measurer.folder.manifest()
    done = [planned for planned in stored.rounds if not planned.provisional]
    manifest, after_first = stored.replace(rounds=done), all(planned.first for planned in done)
    jobs = folder.counts_of(done)[0]
    if after_first:
        manifest = _with_regions_judged(planner, folder, manifest, jobs)
    manifest = manifest.replace(pace=_pace(measurer, manifest, built))
    apparatus = replace(planner.apparatus, pace=manifest.pace)
    planner = Planner(planner.study, apparatus, manifest.working, folder.ledger.overrun())
    if apparatus.gauge(np.array(manifest.reference)).lengths is None:  # the signal is then the survival
        floor, signals = apparatus.observable.floor, _signals(planner, manifest, jobs, True).values()
        if len(signals) == len(planner.survival):
            seen = [floor + (1 - floor) * float(np.clip(signal.value, 1e-3, 1)) for signal in signals]
            planner = replace(planner, seen_survival=seen)

    seconds, only_a_top_up = planner.study.spec.shots.qpu_seconds, not stored.rounds[-1].shots
    enough = only_a_top_up and folder.ledger.committed() >= ENOUGH_SPENT * (seconds or 0)
    try:
        added = [] if enough else planner.allotment.added(done)
        if not shots_an_entry(done + added):
            added = [_least_round(planner, done)]
    except InputError as error:
        raise InputError(
            f"By what the first job showed, {error} Its counts are kept, and nothing more was sent."
        ) from None
    heads = sum(head.cost.qpu_seconds for head in planner.heads)
    if after_first and seconds and heads and folder.ledger.committed() + heads > OVERRUN * seconds:
        raise InputError(
            f"At the pace of the first job, the variational head takes {heads:.0f} QPU seconds, past what is left "
            "of shots.qpu_seconds. Nothing more was sent. Raise the budget or lower task.shots, and repeat the command."
        )
    record = forecast_record(planner, done + added)
    if added and seconds and not only_a_top_up and apparatus.traits.reports_usage:  # in case the pace was overstated
        added.append(PlannedRound(name=f"round{len(done) + len(added)}", cost=Cost(), provisional=True))
    return folder.write_manifest(manifest.replace(rounds=done + added, **record))
