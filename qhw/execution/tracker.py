"""Bringing the ledger into line with the service. Nothing here submits a job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from qhw.common.errors import QhwError
from qhw.providers.base import Gone, Provider, Status
from qhw.store.ledger import LIVE, Attempt, Ledger, State

SUBMIT_TIMEOUT = 900.0  # the client's, so no submission is under way for longer
SETTLE_SECONDS = 300.0  # a job that no search has shown for this long after that was never made
_PROGRESS = ("done", "running", "queued", "failed", "cancelled")
UNTRACEABLE = (
    "its submission got no answer, and this backend cannot be asked whether the job was made. It may have been "
    "charged: look in the backend's own list of jobs before you send it again"
)


class Clock:
    """Time as the collector sees it; tests put a faster one in its place."""

    now = staticmethod(time.time)
    sleep = staticmethod(time.sleep)


clock = Clock()


@dataclass
class Cancellation:
    """The outcome of cancelling the jobs of one or more ledgers."""

    cancelled_count: int = 0
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def record_failure(self, subject: str) -> Iterator[None]:
        """Append a QhwError to `failures` instead of raising it, so that the remaining jobs are still cancelled."""
        try:
            yield
        except QhwError as error:
            self.failures.append(f"{subject}: {error}")


class Tracker:
    def __init__(self, ledger: Ledger, provider: Provider) -> None:
        self.ledger, self.provider = ledger, provider

    def charge(self, attempt: Attempt, status: Status) -> float | None:
        """Return what an ended attempt cost; its reservation, if the provider never says."""
        return status.seconds if self.provider.traits.reports_usage or status.seconds == 0 else attempt.reserved

    def write_off(self, attempt: Attempt, note: str) -> None:
        """Give up an attempt whose fate nobody knows. It counts as spent, and is not sent again unasked."""
        self.ledger.withdraw([attempt.job])
        self.ledger.update(attempt, state=State.CANCELLED, used=attempt.reserved, note=note)

    def reconcile(self, attempt: Attempt) -> None:
        """Record every job that the service holds under this attempt's tag."""
        asked, traits = clock.now(), self.provider.traits
        found = self.provider.find(attempt.tag)
        if attempt.remote is None and found:
            self.ledger.update(attempt, remote=found[0], state=State.SENT, used=None)
        elif attempt.state == State.SENDING and traits.charges and not traits.finds_by_tag:
            self.write_off(attempt, UNTRACEABLE)
        elif attempt.state == State.SENDING:
            quiet_since = attempt.quiet_since or min(asked, attempt.time + SUBMIT_TIMEOUT)
            if not traits.charges or asked - quiet_since >= SETTLE_SECONDS:
                self.ledger.update(attempt, state=State.ABSENT, used=0.0)
            elif attempt.quiet_since is None:
                self.ledger.update(attempt, quiet_since=quiet_since)
        for remote in found:
            self.ledger.add_copy(attempt, remote, State.SENT)

    def follow(self, attempts: list[Attempt], collected: bool) -> tuple[Attempt, Status] | None:
        """Keep the attempt of one job that is furthest on, and cancel the others. Return it with its status."""
        ranked = sorted(
            ((a, self.provider.status(str(a.remote))) for a in attempts), key=lambda p: _PROGRESS.index(p[1].state)
        )
        for attempt, status in ranked[0 if collected else 1 :]:
            if status.state in ("queued", "running"):
                self.provider.cancel(str(attempt.remote))
            self.ledger.update(attempt, state=State.DUPLICATE, used=self.charge(attempt, status))
        if collected or not ranked:
            return None
        attempt, status = ranked[0]
        if status.state == "cancelled":
            self.ledger.withdraw([attempt.job])
        if status.state in ("failed", "cancelled"):
            self.ledger.update(
                attempt, state=State(status.state), used=self.charge(attempt, status), note=status.reason
            )
        return attempt, status

    def settle(self, attempt: Attempt) -> None:
        """Replace an ended attempt's reservation by what it was charged, if that is known by now."""
        if attempt.remote and (seconds := self.provider.status(attempt.remote).seconds) is not None:
            self.ledger.update(attempt, used=seconds)

    def _cancel_attempt(self, attempt: Attempt) -> bool:
        """Cancel a submitted job. Return False if it had already finished."""
        with suppress(QhwError):  # a failed status request must not prevent the cancel request
            if self.provider.status(str(attempt.remote)).state == "done":
                return False
        self.ledger.withdraw([attempt.job])
        try:
            self.provider.cancel(str(attempt.remote))
        except Gone as error:
            self.write_off(attempt, str(error))
            return True
        with suppress(QhwError):  # the job is cancelled; a later command records its final state and charge
            self.follow([attempt], collected=False)
        return True

    def cancel_all(self, cancellation: Cancellation) -> None:
        """Withdraw every job that has no result yet, and cancel the submitted ones. Finished jobs are kept."""
        submitted = {a.job for a in self.ledger.attempts() if a.state in (*LIVE, State.COLLECTED)}
        unsent = [job.name for job in self.ledger.jobs() if job.name not in submitted and not job.withdrawn]
        uncertain = [attempt for attempt in self.ledger.attempts() if attempt.state == State.SENDING]
        self.ledger.withdraw(unsent + [attempt.job for attempt in uncertain])
        cancellation.cancelled_count += len(unsent)
        directory = self.ledger.path.parent
        for attempt in uncertain:
            with cancellation.record_failure(f"{attempt.job} (tag {attempt.tag}) in {directory}"):
                self.reconcile(attempt)
        for attempt in (attempt for attempt in self.ledger.attempts() if attempt.state == State.SENT):
            with cancellation.record_failure(f"{attempt.job} (id {attempt.remote}) in {directory}"):
                cancellation.cancelled_count += self._cancel_attempt(attempt)
