"""Getting every job's counts onto the disk: never paying twice, never past the cap."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from qhw.common.errors import InputError, QhwError
from qhw.common.progress import Event, Progress
from qhw.execution import tracker
from qhw.execution.tracker import UNTRACEABLE, Tracker
from qhw.providers.base import InterruptedUnsent, Job, Provider, Refused, Unreachable
from qhw.store.folder import Folder
from qhw.store.ledger import LIVE, Attempt, Ledger, State
from qhw.store.manifest import counts_file

MAX_TRIES = 6  # of a job that costs nothing when it fails
MAX_SILENT_POLLS = 12
PREFLIGHT = "preflight"
MAX_POLL_SECONDS = 60.0


@dataclass(frozen=True)
class Spending:
    cap: float
    shared_with: Sequence[Ledger] = ()
    """Other ledgers under the same cap: a sweep's other points, or a run's predictions."""
    ahead: float = 0.0
    """Seconds that later rounds will need."""
    room: float | None = None
    """A job's limit in seconds, where the device's pace is unknown and twice the forecast might not do."""
    paced_by: Collection[str] = ()
    """The jobs whose charges the forecasts already allow for."""

    def elsewhere(self) -> list[Attempt]:
        return [attempt for ledger in self.shared_with for attempt in ledger.attempts()]


@dataclass
class Invocation:
    """One command, through all its rounds and passes."""

    started: float = field(default_factory=time.time)
    tags: set[str] = field(default_factory=set)
    """Of the submissions that it made."""
    agreed_to_wait: bool = False
    device: str | None = None
    """The device that it chose first, which all points of a sweep then use."""
    leaves_jobs_out: bool = False
    """The user asked it to end once the jobs are submitted."""


class Collector:
    def __init__(
        self,
        folder: Folder,
        jobs: list[Job],
        spending: Spending,
        consent: Callable[[], None],
        progress: Progress,
        invocation: Invocation,
    ) -> None:
        """`consent` is called before the first submission, and raises if the user declines."""
        self.folder, self.ledger, self.spending = folder, folder.ledger, spending
        self.jobs = {job.name: job for job in jobs}
        self.consent, self.progress = consent, progress
        self._prepared = self._fetched = False
        self._ours, self._started = invocation.tags, invocation.started
        self._searched: set[str] = set()
        self._silences: Counter[str] = Counter()
        self._given_up: dict[str, str] = {}
        self._queue: dict[str, str] = {}

    def _has(self, name: str) -> bool:
        return self.folder.has(counts_file(name))

    def _withdrawn(self) -> set[str]:
        return {job.name for job in self.ledger.jobs() if job.withdrawn}

    def _by_job(self) -> dict[str, list[Attempt]]:
        grouped: dict[str, list[Attempt]] = {name: [] for name in self.jobs}
        for attempt in self.ledger.attempts():
            grouped.get(attempt.job, []).append(attempt)
        return grouped

    def settled(self) -> bool:
        """Whether there is nothing left to ask the backend."""
        attempts = [attempt for of_job in self._by_job().values() for attempt in of_job]
        return all(map(self._has, self.jobs)) and not any(attempt.state in LIVE for attempt in attempts)

    def run(self, provider: Provider, wait: bool = True, resend_cancelled: bool = False) -> bool:
        """Send, follow and fetch the jobs; return whether all counts are on disk.

        Without `wait`, return as soon as every job is in the queue.
        """
        self.ledger.register({name: job.seconds for name, job in self.jobs.items()})
        self.provider, self.traits, self.tracker = provider, provider.traits, Tracker(self.ledger, provider)
        pause = 0.5
        while True:
            for name, attempts in self._by_job().items():
                with self._counting_failures(name):
                    self._follow(name, attempts)
            if resend_cancelled:  # those found cancelled by now, and not those cancelled while we wait
                self.ledger.withdraw(list(self.jobs), withdrawn=False)
                resend_cancelled = False
            sent_any, held_back = self._send_ready()
            self._report()
            open_ = [
                a
                for name, of_job in self._by_job().items()
                if name not in self._given_up
                for a in of_job
                if self._is_open(a)
            ]
            if sent_any:  # what was refused for now is then sent again
                pause = 0.5
                continue
            if not open_ and not held_back:
                return self._conclude()
            if not self.traits.answers_itself:
                return self._await_user(open_)
            if not wait and not held_back and all(a.state != State.SENDING for a in open_):
                return self._conclude() if self._given_up else all(map(self._has, self.jobs))
            tracker.clock.sleep(pause)
            pause = min(1.5 * pause, MAX_POLL_SECONDS)

    def _await_user(self, open_: list[Attempt]) -> bool:
        """Return False while the user has yet to bring results; raise if only some of them were brought."""
        if self._fetched and (overdue := [attempt for attempt in open_ if attempt.tag not in self._ours]):
            missing = "\n".join(f"  {attempt.note}" for attempt in overdue[:8])
            raise QhwError(
                f"{self.folder.path}: the results of {len(overdue)} of {len(self.jobs)} jobs are missing.\n{missing}\n"
                "The others were read and are safe. Then repeat the command."
            )
        return self._conclude() if self._given_up else False

    def _is_open(self, attempt: Attempt) -> bool:
        """Whether more is to be heard of an attempt. A failed one of ours is open until its charge is known."""
        unsettled = attempt.state == State.FAILED and attempt.used is None and attempt.tag in self._ours
        return attempt.state in LIVE or (unsettled and self._silences[attempt.tag] < MAX_SILENT_POLLS)

    @contextmanager
    def _counting_failures(self, name: str) -> Iterator[None]:
        """Swallow a call that gets no answer, and give the job up after too many in a row."""
        try:
            yield
            self._silences[name] = 0
        except (Unreachable, Refused) as error:
            self._silences[name] += 1
            if self._silences[name] >= MAX_SILENT_POLLS:
                self._given_up[name] = str(error)

    def _follow(self, name: str, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            if attempt.state not in LIVE and attempt.used is None:
                self._silences[attempt.tag] += 1
                self.tracker.settle(attempt)
        if name in self._given_up or (self._has(name) and not any(a.state in LIVE for a in attempts)):
            return
        for attempt in {a.tag: a for a in reversed(attempts) if a.state != State.REFUSED}.values():
            if attempt.state in (State.SENDING, State.ABSENT) or attempt.tag not in self._searched:
                self.tracker.reconcile(attempt)
                self._searched.add(attempt.tag)
        attempts = self._by_job()[name]
        already = any(attempt.state == State.COLLECTED for attempt in attempts) and self._has(name)
        # If a counts file has gone missing, the service may still have the job.
        sent = [a for a in attempts if a.state == State.SENT or (a.state == State.COLLECTED and not already)]
        if (found := self.tracker.follow(sent, already)) is None:
            return
        attempt, status = found
        self._queue[name] = status.state
        if status.state in ("queued", "running") and name in self._withdrawn():
            self.provider.cancel(str(attempt.remote))  # it was on its way when `qhw cancel` looked
        if status.state == "queued" and not self.traits.answers_itself:
            self.ledger.update(attempt, note=status.reason)
        if status.state == "done":
            self._report(f"fetching {name}" if self.traits.external else "")
            if not self._has(name):
                counts = self.provider.fetch(str(attempt.remote), self.jobs[name])
                self.folder.write_arrays(counts_file(name), counts.arrays())
                self._fetched = True
            self.tracker.reconcile(attempt)  # a copy that the search had not shown yet
            self.ledger.update(attempt, state=State.COLLECTED, used=self.tracker.charge(attempt, status))
            if not self.traits.answers_itself:
                self.ledger.update(attempt, note="")

    def _ready(self) -> list[Job]:
        withdrawn = self._withdrawn()
        ready = []
        for name, attempts in self._by_job().items():
            unsearched = any(a.state != State.REFUSED and a.tag not in self._searched for a in attempts)
            if self._has(name) or name in withdrawn or name in self._given_up or any(map(self._is_open, attempts)):
                continue
            ours = [attempt for attempt in attempts if attempt.tag in self._ours]
            # The user agreed to pay for each job once.
            if any(attempt.liability for attempt in ours) or len(ours) >= MAX_TRIES:
                self._given_up[name] = ours[-1].note or ours[-1].state
            elif not (unsearched or self._silences[name]) and not any(a.state == State.COLLECTED for a in attempts):
                ready.append(self.jobs[name])
        return ready

    def _send_ready(self) -> tuple[bool, bool]:
        """Submit the jobs that are ready; return whether any was submitted, and whether any has to wait."""
        ready = self._ready()
        unheard = any(self._silences[name] and name not in self._given_up and not self._has(name) for name in self.jobs)
        if ready and not self._prepared:
            with self._counting_failures(PREFLIGHT):
                self.provider.prepare(ready)
            if PREFLIGHT in self._given_up:
                raise QhwError(f"{self._given_up[PREFLIGHT]} Nothing is lost: repeat the command to go on.")
            if self._silences[PREFLIGHT]:
                return False, True
            self.consent()
            self._prepared = True
            if self.traits.charges:  # the plan left out the jobs that are out, so those are not bought again either
                self._ours.update(attempt.tag for attempt in self.ledger.attempts() if attempt.state in LIVE)
        for at, job in enumerate(ready):
            limit = self._limit(job, ready[at:]) if self.traits.charges else 0
            if limit is None:
                return at > 0, True
            self._keep_to_rate()
            self._send(job, limit)
        return bool(ready), unheard

    def _limit(self, job: Job, unsent: list[Job]) -> float | None:
        """Return the job's limit in QPU seconds: its share of what the cap has left.

        Return None while the reservations of other jobs may yet free enough.
        """
        attempts = self.ledger.attempts() + self.spending.elsewhere()
        available = self.spending.cap - sum(attempt.liability for attempt in attempts)
        forecast = {planned.name: planned.seconds for planned in self.ledger.jobs()}
        ours = [a for a in self.ledger.attempts() if a.used and a.state in (State.COLLECTED, State.FAILED)]
        ours = [attempt for attempt in ours if attempt.job not in self.spending.paced_by]
        # Where the device has proved slower than forecast, later jobs get more room.
        slowness = max([1.0] + [a.liability / forecast[a.job] * (1.5 if a.state == State.FAILED else 1) for a in ours])
        own, all_unsent = (math.ceil(job.seconds * slowness), sum(math.ceil(j.seconds * slowness) for j in unsent))
        if not self.traits.reports_usage and job.seconds <= available:
            return job.seconds  # nothing stops such a job at a limit, and the forecast is all there is to count
        if own <= available and self.spending.room:
            return max(own, math.floor(min(self.spending.room, own * available / all_unsent)))
        if own <= available:
            ample = max(2 * own + 10, min(10 * own, 60))  # a small job may go out before any pace is known
            return max(own, min(ample, math.floor(own * available / (all_unsent + self.spending.ahead))))
        followed = self.jobs.keys() - self._given_up.keys()
        if any(self._is_open(attempt) for attempt in self.ledger.attempts() if attempt.job in followed):
            return None
        raise InputError(
            f"Job {job.name} needs about {own} QPU seconds, but only {max(available, 0):.1f} of shots.max_qpu_seconds "
            f"({self.spending.cap:g}) are left. It was not sent and nothing is lost: raise the cap and repeat the "
            "command."
        )

    def _keep_to_rate(self) -> None:
        if rate := self.provider.limits.jobs_a_minute:
            times = sorted({a.tag: a.time for a in self.ledger.attempts() + self.spending.elsewhere()}.values())
            if len(times) >= rate and (wait := times[-rate] + 62 - tracker.clock.now()) > 0:
                self._report("keeping to the service's submission rate")
                tracker.clock.sleep(min(wait, 62))

    def _send(self, job: Job, limit: float) -> None:
        if self.traits.external and self.folder.cancelled_since(self._started):
            self.ledger.withdraw([job.name])
        attempt = self.ledger.intend(job.name, limit, tracker.clock.now())
        if attempt is None:
            return
        self._ours.add(attempt.tag)
        self._report(f"submitting {job.name}" if self.traits.external else "")
        try:
            remote = self.provider.submit(job, attempt.tag, limit)
        except Refused as error:
            self.ledger.update(attempt, state=State.REFUSED, used=0.0, note=str(error))
            if error.retry_after is None:
                self._given_up[job.name] = str(error)
            tracker.clock.sleep(error.retry_after or 0)
            return
        except InterruptedUnsent:
            self.ledger.update(attempt, state=State.REFUSED, used=0.0, note="interrupted before it was sent")
            raise
        except Unreachable as error:
            if self.traits.charges and not self.traits.finds_by_tag:  # the next job might go the same way
                self.tracker.write_off(attempt, f"{UNTRACEABLE}. {error}")
                self._conclude()
            self.ledger.update(attempt, quiet_since=tracker.clock.now(), note=str(error))
            return
        self.ledger.update(attempt, state=State.SENT, remote=remote, time=tracker.clock.now())
        with self._counting_failures(job.name):
            self.tracker.reconcile(replace(attempt, state=State.SENT, remote=remote))
            self._searched.add(attempt.tag)

    def _report(self, doing: str = "") -> None:
        missing = [name for name in self.jobs if not self._has(name)]
        details = [doing] if doing else []
        if self.traits.charges:
            attempts = self.ledger.attempts()
            states = Counter(self._queue[name] for name in missing if name in self._queue)
            details += [f"{count} {state}" for state, count in states.items()]
            if not doing and any(attempt.state == State.SENDING for attempt in attempts):
                details.append("a submission went unanswered, so looking for it before sending again")
            spent = sum(attempt.used or 0 for attempt in attempts + self.spending.elsewhere())
            details.append(f"{spent:.0f} of {self.spending.cap:g} QPU s spent")
        stage = "Measuring" if self.traits.external else "Simulating"
        self.progress(Event(stage, len(self.jobs) - len(missing), len(self.jobs), ", ".join(details)))

    def _conclude(self) -> bool:
        missing = [name for name in self.jobs if not self._has(name)]
        if not missing:
            return True
        withdrawn = self._withdrawn()
        why = self._given_up | dict.fromkeys(withdrawn, "cancelled")
        if not self.traits.finds_by_tag:
            why |= {a.job: a.note for a in self.ledger.attempts() if a.job in withdrawn and a.note}
        reasons = [f"  {name}: {why.get(name, 'not collected yet')}" for name in missing[:8]]
        flag = " with --resend-cancelled" if withdrawn & set(missing) else ""
        raise QhwError(
            f"{len(missing)} of {len(self.jobs)} jobs have no counts:\n" + "\n".join(reasons) + "\n"
            f"All other counts are safe in {self.folder.path}. Repeat the command{flag} to go on."
        )
