"""Learning from its charges how fast a device really is."""

import math
from contextlib import suppress
from dataclasses import dataclass

from qhw.execution import tracker
from qhw.providers import limits
from qhw.providers.base import Job, Provider, Refused, Status, Unreachable
from qhw.store.ledger import Ledger, State
from qhw.store.manifest import Pace

SLOWEST = 12  # times its forecast, that a job is given while the pace is unknown
LEAST_OVERHEAD_SECONDS = 2.5  # no published job had less, so all the rest of a charge may be shots
DRY_RUN = "dry run"
PATIENCE_SECONDS = 600.0  # for a charge to be settled, or a dry run to end


@dataclass(frozen=True)
class Timing:
    job: str
    forecast: float
    """The seconds that its shots would take, by the device's configuration."""
    charged: float
    shot_seconds: float | None = None
    """What they took, if the service says."""


def pace_of(timings: list[Timing], cautious: bool = True) -> Pace:
    """Return the slowest pace that explains these charges, so that what is planned by it stays within its budget.

    Unless `cautious`, charges that only rounding sets apart from their forecast confirm it.
    """
    jobs, names = len(timings), [timing.job for timing in timings]
    forecast, charged = sum(t.forecast for t in timings), sum(t.charged for t in timings)
    if all(timing.shot_seconds for timing in timings):
        executing = min(sum(timing.shot_seconds or 0 for timing in timings), charged)
        overhead = max((charged - executing) / jobs, limits.JOB_OVERHEAD_SECONDS)
        return Pace(shot=executing / forecast, job=overhead, learned_from=names)
    if not cautious and abs(charged - forecast - jobs * (limits.JOB_OVERHEAD_SECONDS + 0.5)) <= jobs:
        return Pace(learned_from=names)
    # Either the whole job is slower by one factor, or only its shots are.
    whole = charged / (forecast + jobs * limits.JOB_OVERHEAD_SECONDS)
    shots = (charged - jobs * LEAST_OVERHEAD_SECONDS) / forecast
    return Pace(shot=max(whole, shots), job=limits.JOB_OVERHEAD_SECONDS * max(whole, 1), learned_from=names)


def _settled(provider: Provider, remote: str, patience: float) -> Status | None:
    """Ask about a job until its charge is known, or return None after so many seconds."""
    deadline, pause = tracker.clock.now() + patience, 1.0
    while True:
        with suppress(Unreachable, Refused):
            if (status := provider.status(remote)).seconds is not None:
                return status
        if tracker.clock.now() >= deadline:
            return None
        tracker.clock.sleep(pause := min(1.5 * pause, 30))


def timings(provider: Provider, ledger: Ledger, forecasts: dict[str, float], wait: bool) -> list[Timing] | None:
    """Return what the collected ones of these jobs were charged; None if that of one is still pending.

    `forecasts` has the seconds of each job's shots.
    """
    found, attempts = [], [attempt for attempt in ledger.attempts() if attempt.job in forecasts]
    collected = {attempt.job for attempt in attempts if attempt.state == State.COLLECTED}
    for attempt in attempts:
        # After a crash, a job's counts can be stored while the ledger still has it as sent.
        if attempt.state != (State.COLLECTED if attempt.job in collected else State.SENT):
            continue
        pending = attempt.used is None
        status = _settled(provider, str(attempt.remote), PATIENCE_SECONDS * (wait and pending))
        if (charged := status.seconds if status else attempt.used) is None:
            return None
        if pending:
            ledger.update(attempt, used=charged)
        if charged:  # a job that cost nothing says nothing of the pace
            found.append(Timing(attempt.job, forecasts[attempt.job], charged, status.shot_seconds if status else None))
    return found


def dry_run(provider: Provider, job: Job, forecast: float) -> Pace | None:
    """Return the pace that a free dry run of this job shows; None if there is none to be had."""
    try:
        remote = provider.dry_run(job)
    except Unreachable, Refused:
        return None
    status = _settled(provider, remote, PATIENCE_SECONDS) if remote else None
    if not (status and status.state == "done" and status.seconds and math.isfinite(status.seconds)):
        return None
    shots = pace_of([Timing(DRY_RUN, forecast, status.seconds)])
    return shots.replace(job=limits.JOB_OVERHEAD_SECONDS)  # a large job's charge says nothing of its overhead
