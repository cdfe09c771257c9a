"""The one route from a request to stored counts, for runs, training, heads, predictions and estimators."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from qhw.common.errors import InputError, QhwError
from qhw.execution.apparatus import Apparatus
from qhw.execution.collector import Collector, Spending
from qhw.execution.options import Options
from qhw.execution.pace import SLOWEST, Timing, timings
from qhw.execution.plan import Plan, check_cap, machine_forecast, with_account
from qhw.execution.rounds import Round, build_round
from qhw.mitigation.health import expected_survival
from qhw.providers.base import Job
from qhw.schemes.base import Measurement, Readings, Request
from qhw.store.folder import Folder
from qhw.store.ledger import LIVE
from qhw.store.manifest import Cost, PlannedRound, counts_file, total

type Consent = Callable[[], None]
"""Called before the first charged submission. It raises unless the cap allows the plan and the user agrees."""


class Waiting(QhwError):
    """The jobs are in the queue, and their results are not waited for."""


def unsent(folder: Folder, rounds: list[PlannedRound]) -> Cost:
    """Return the cost of the rounds' jobs that have no counts and are not in the queue."""
    out = {attempt.job for attempt in folder.ledger.attempts() if attempt.state in LIVE}
    costs = []
    for planned in rounds:
        count = sum(name not in out and not folder.has(counts_file(name)) for name in planned.job_names)
        cost, share = planned.cost, count / max(planned.cost.jobs, 1)
        costs.append(Cost(round(share * cost.circuits), round(share * cost.shots), count, share * cost.qpu_seconds))
    return total(costs)


def consent_to(plan: Callable[[], Plan], folder: Folder, apparatus: Apparatus, options: Options) -> Consent:
    """Return a consent that holds the plan against the cap and asks the user, once."""

    @cache
    def ask() -> None:
        if not apparatus.traits.charges:
            return
        if options.invocation.leaves_jobs_out and not apparatus.traits.finds_by_id:
            raise InputError(
                f"Nothing was sent: {apparatus.compiled.device.name} cannot look a job up again, so its counts would "
                "be lost when this process ends. Leave out wait=False."
            )
        ledgers = (folder.ledger, *options.shared_ledgers)
        for ledger in ledgers:
            Folder(ledger.path.parent).require_ledger()
        shown = plan()
        check_cap(
            sum(ledger.committed() for ledger in ledgers), shown.to_send, apparatus.settings.shots.max_qpu_seconds
        )
        apparatus.provider.check(apparatus.compiled, shown.to_send.qpu_seconds)
        options.require_consent(shown)

    return ask


@dataclass(frozen=True)
class Measurer:
    folder: Folder
    apparatus: Apparatus
    options: Options
    consent: Consent | None = None
    """For a larger plan that covers these rounds. Without it, the user is asked for each by itself."""

    def build(
        self, name: str, shots: int, request: Request, copies: list[int] | None = None, folded: bool = False
    ) -> Round:
        """Lay a request out on these regions, or on all."""
        apparatus = self.apparatus.only(copies)
        sizes = request.only or len(request.pairs[0]), request.least_survival, request.anchors is not None
        workload = (apparatus.folded if folded else apparatus).workload(*sizes)
        built = build_round(name, request, workload, shots, apparatus.settings.seed)
        return replace(built, copies=None if copies is None else np.array(copies), folded=folded)

    def stored(self, name: str, build: Callable[[], Round]) -> Round:
        """Return the folder's round of this name, or build and store it.

        It is built only once, so that a resumed run sends the very circuits that it planned.
        """
        folder, file = self.folder, f"rounds/{name}.npz"
        if folder.has(file):
            return folder.read(file, partial(Round.from_arrays, name))
        built = build()
        if not any(folder.path.glob("rounds/*.npz")):
            folder.ledger.register({})  # so that rounds without a ledger prove that it was lost
        folder.write_arrays(file, built.arrays())
        return built

    def round(
        self,
        name: str,
        shots: int,
        request: Callable[[], Request],
        copies: list[int] | None = None,
        folded: bool = False,
    ) -> Round:
        return self.stored(name, lambda: self.build(name, shots, request(), copies, folded))

    def jobs(self, rounds: list[Round]) -> list[Job]:
        return [job for one in rounds for job in self.apparatus.jobs(one)]

    def shot_seconds(self, job: Job) -> float:
        """Return the time of a job's shots by the device's configuration, whatever pace has been learned."""
        stated = replace(self.apparatus, compiled=job.compiled, pace=None).workload(0)
        return stated.job_seconds(len(job.circuits) * job.shots) - stated.overhead

    def timings(self, rounds: list[Round]) -> list[Timing] | None:
        """Return what the rounds' jobs were charged; None while that is pending."""
        if not (self.apparatus.traits.charges and self.apparatus.traits.reports_usage):
            return []
        forecasts = {job.name: self.shot_seconds(job) for job in self.jobs(rounds)}
        return timings(self.apparatus.provider, self.folder.ledger, forecasts, self.options.wait)

    def collect(self, rounds: list[Round], seconds_ahead: float = 0.0, room: float | None = None) -> bool:
        """Run the jobs that have no counts yet, and return whether all counts are now stored.

        `seconds_ahead` is the QPU time to keep for later rounds. `room` is each job's limit, in place of about twice
        its forecast.
        """
        apparatus, options, jobs = self.apparatus, self.options, self.jobs(rounds)
        if apparatus.traits.charges:  # a stored forecast may be too low, and the jobs' limits follow the forecast
            seconds = apparatus.workload(0).job_seconds
            jobs = [replace(j, seconds=max(j.seconds, seconds(len(j.circuits) * j.shots))) for j in jobs]
        if options.cap_is_consent and jobs:
            room = SLOWEST * max(job.seconds for job in jobs)
        cap, ahead = apparatus.settings.shots.max_qpu_seconds, seconds_ahead + options.seconds_ahead
        consent = self.consent or partial(self._consent_to_rounds, rounds)
        collector = Collector(
            self.folder,
            jobs,
            Spending(cap, options.shared_ledgers, ahead, room, apparatus.pace.learned_from if apparatus.pace else ()),
            consent,
            options.progress,
            options.invocation,
        )
        provider = apparatus.provider.within(self.folder.path)
        provider.synchronize_files(jobs)
        if collector.settled():
            return True  # with no need for an account or a network
        if apparatus.traits.charges:
            self.folder.require_ledger()
        try:
            return collector.run(provider, options.wait, options.resend_cancelled)
        finally:
            provider.finish()

    def _consent_to_rounds(self, rounds: list[Round]) -> None:
        apparatus, compiled = self.apparatus, self.apparatus.compiled
        planned = [PlannedRound(name=one.name, cost=total(one.costs().values())) for one in rounds]
        cost, kind = total(one.cost for one in planned), apparatus.settings.backend.kind
        plan = Plan(kind, compiled.device.name, cost.json(), compiled.summary(), to_send=unsent(self.folder, planned))
        if apparatus.traits.modelled:
            self.options.require_patience(replace(plan, simulation=machine_forecast(*apparatus.simulation(rounds))))
        consent_to(partial(with_account, plan, apparatus.provider), self.folder, apparatus, self.options)()

    def read(
        self,
        name: str,
        request: Request,
        shots: int,
        tolerance: int = 0,
        copies: list[int] | None = None,
        folded_shots: int | None = None,
    ) -> Readings:
        """Measure a request, unless its counts are stored, and mitigate it. Raises Waiting if jobs are left out."""
        request = request if folded_shots is None else replace(request, anchors=None)
        rounds = [self.round(name, shots, lambda: request, copies)]
        if folded_shots is not None:
            rounds.append(self.round(f"{name}-folded", folded_shots, lambda: request, copies, folded=True))
        if not self.collect(rounds):
            awaited = self.folder.awaited() or "The jobs are in the queue."
            raise Waiting(f"{awaited} Repeat the command to collect them.")
        settings = self.apparatus.settings
        forecast = expected_survival(settings.mitigation, *self.apparatus.survival.T)
        plain, *folded = ([self.folder.counts(job) for job in one.costs()] for one in rounds)
        measured = Measurement(plain, settings.mitigation, settings.kernel, tolerance, forecast, request.reference)
        return self.apparatus.scheme.read(replace(measured, folded=next(iter(folded), [])), request)
