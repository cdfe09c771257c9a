"""From a budget to the rounds that spend it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from qhw.common.errors import InputError
from qhw.execution.budget import MAX_JOBS, MIN_SHOTS, Workload
from qhw.planning.forecast import FOLDED_SHARES, WORTHWHILE, Forecast
from qhw.planning.target_error import choose_shots
from qhw.providers import limits
from qhw.providers.base import Traits
from qhw.spec.measuring import Shots
from qhw.store.manifest import Cost, PlannedRound, shots_an_entry, split_shots, total

FIRST_JOB_SECONDS = 7.0  # of shots, at most: enough for a charge in whole seconds to give the pace within a tenth
FIRST_JOB_SHARE = 0.08  # of a run, so that even at ten times the forecast it stays within the budget
SURVIVAL_SHOTS = 1000  # for each region in a first job, if half of the job holds them
UNWATCHED_SECONDS = 5.0  # of shots: at ten times the forecast, they still end within their job's limit
BEARABLE_LOSS_SECONDS = 10.0
MAX_SHOT_TIME_RATIO = 10  # actual over forecast shot time, up to which a run's first submission ends within its limit


def compute_single_job_limit(budget_seconds: float) -> float:
    """Return the time limit of a job that spends a budget of up to BEARABLE_LOSS_SECONDS with no first job."""
    return max(budget_seconds + 2, BEARABLE_LOSS_SECONDS)


class LowerBudget(InputError):
    pass


@dataclass(frozen=True)
class Folding:
    workload: Callable[[], Workload]
    """Of the folded circuits. Few runs need it, so it is made on demand."""
    forecast: Forecast
    """Under the default mitigation, so that what is measured does not depend on what is done with it."""


@dataclass(frozen=True)
class Allotment:
    shots: Shots
    budget: tuple[str, float]
    workload: Workload
    forecast: Forecast
    least: int
    """The fewest shots an entry that are worth a round."""
    beside: Cost
    """What the budget must also pay for."""
    beside_named: str
    """The same in words, for messages."""
    working: list[int] | None = None
    """The regions that `workload` is for, if not all."""
    folding: Folding | None = None
    """None if no circuits may be folded."""

    def _for_error(self, error: float) -> tuple[int, float]:
        """Return the fewest shots an entry that reach this error, and the share of them to fold."""
        asked = self.shots.folded
        shares = (0.0,) if self.folding is None else (0.0, *FOLDED_SHARES) if asked == "auto" else (asked,)
        return choose_shots(self.forecast, error, self.least, shares)

    def shots_left(self, rounds: list[PlannedRound]) -> int:
        """Return the shots an entry that the budget holds beyond these rounds; negative if they are past it."""
        (name, amount), taken = self.budget, shots_an_entry(rounds)
        if name == "target_error":
            return max(self._for_error(amount)[0] - taken, 0)
        if name == "per_entry":
            passes, _, each = self.workload.rounded(int(amount))
            return int(amount) - taken if taken < amount else min(passes * each - taken, 0)
        measure = "shots" if name == "total" else name
        left = amount - getattr(total([self.beside, *(planned.cost for planned in rounds)]), measure)
        return self.workload.affordable(measure, left) if left >= -1e-3 else -bool(rounds)

    def round(self, number: int, shots: int, workload: Workload | None = None, **keys: object) -> PlannedRound:
        workload = workload or self.workload
        passes, _, each = workload.rounded(shots)
        cost = workload.cost(shots)
        if cost.jobs > MAX_JOBS:
            raise InputError(f"The budget needs {cost.jobs:,} jobs, past the limit of {MAX_JOBS:,}. Ask for less.")
        keys |= {} if self.working is None else {"copies": self.working}
        return PlannedRound(name=f"round{number}", shots=passes * each, cost=cost.rounded()).replace(**keys)

    def too_small(self, spent: Sequence[PlannedRound] = ()) -> InputError:
        (name, amount), least = self.budget, self.least
        cost = self.workload.cost(least)
        if self.shots.pilot:
            least, cost = 2 * least, cost + cost
        cost += total([self.beside, *(planned.cost for planned in spent)])
        enough = {"total": cost.shots, "qpu_seconds": math.ceil(10 * cost.qpu_seconds) / 10}.get(name, least)
        return InputError(
            f"shots.{name} is {amount:g}, too little for {self.workload.entries:,} entries and their calibration"
            f"{self.beside_named}. The least that gives an answer is {enough}; or use fewer rows, or shots.landmarks."
        )

    def _with_folds(self, rounds: list[PlannedRound], left: int, folding: Folding) -> list[PlannedRound]:
        """Split what is left into a plain and a folded round; return nothing if folds do not fit or do not pay."""
        (name, amount), asked, forecast = self.budget, self.shots.folded, folding.forecast
        whole, number = shots_an_entry(rounds) + left, len(rounds)
        share = (
            self._for_error(amount)[1]
            if name == "target_error"
            else forecast.best_share(whole)
            if asked == "auto"
            else asked
        )
        if (wanted := round(share * whole) - shots_an_entry(rounds, folded=True)) <= 0:
            return []
        workload = folding.workload()
        least = max(self.least, forecast.least_shots(workload.shapes(MIN_SHOTS)[0].survival, folded=True))
        if name == "qpu_seconds":  # a folded shot takes longer
            wanted = round(wanted * self.workload.seconds_a_shot / workload.seconds_a_shot)
        if (wanted := max(wanted, least if asked == "auto" else self.least)) >= left:
            return []
        folded, plain = self.round(number + 1, wanted, workload, folded=True), replace(self.workload, anchored=False)
        if (rest := replace(self, workload=plain).shots_left([*rounds, folded])) < self.least:
            return []
        added = [self.round(number, rest, plain, focus=False), folded]
        without = [*rounds, self.round(number, left)]
        pays = forecast.final(*split_shots(rounds + added)) < WORTHWHILE * forecast.final(*split_shots(without))
        return added if pays or asked != "auto" or name == "target_error" else []

    def _exact_rounds(self) -> list[PlannedRound]:
        share = 1.0 if self.shots.folded == "auto" else self.shots.folded
        if self.folding is None or (self.shots.folded == "auto" and not self.folding.forecast.folds_pay):
            return [self.round(0, 0, focus=False)]
        entries = max(round(share * self.workload.entries), 1)
        folded = replace(self.folding.workload(), entries=entries)
        some = {} if entries == self.workload.entries else {"entries": entries}
        plain = replace(self.workload, anchored=False)
        return [self.round(0, 0, plain, focus=False), self.round(1, 0, folded, folded=True, **some)]

    def added(self, rounds: list[PlannedRound]) -> list[PlannedRound]:
        """Return the rounds that spend what these leave of the budget; none if that is too little."""
        left, number, pilot = self.shots_left(rounds), len(rounds), self.shots.pilot
        if left < self.least:
            return []
        if self.folding and (folded := self._with_folds(rounds, left, self.folding)):
            return folded
        if not pilot or any(not planned.first for planned in rounds):
            return [self.round(number, left, focus=bool(pilot))]
        even = self.round(number, max(self.least, round(pilot * left)), focus=False)
        left = self.shots_left([*rounds, even])
        return [even, self.round(number + 1, left, focus=True)] if left >= self.least else []

    def worth_watching(self, rounds: list[PlannedRound], traits: Traits) -> bool:
        """Whether to hold these rounds back until a charge and each region's survival have been seen."""
        cost = total(planned.cost for planned in rounds)
        if self.shots.first_job != "auto":
            return self.shots.first_job
        if not traits.reports_usage:  # no pace can be learned, so only shots on dead regions are at stake
            return cost.shots * self.workload.seconds_a_shot > BEARABLE_LOSS_SECONDS
        if self.budget[0] == "qpu_seconds":
            return cost.qpu_seconds > BEARABLE_LOSS_SECONDS
        return cost.shots * self.workload.seconds_a_shot > UNWATCHED_SECONDS

    def _risks_timeout(self, rounds: list[PlannedRound], traits: Traits) -> bool:
        """Whether slow shots could make these rounds exceed a small budget or the cap, and so lose all counts."""
        (name, amount), time_limit = self.budget, self.shots.max_qpu_seconds
        if name == "qpu_seconds" and amount <= BEARABLE_LOSS_SECONDS:
            time_limit = min(time_limit, compute_single_job_limit(amount))
        cost = total(planned.cost for planned in rounds)
        slow_seconds = cost.qpu_seconds + (MAX_SHOT_TIME_RATIO - 1) * cost.shots * self.workload.seconds_a_shot
        return traits.reports_usage and self.shots.first_job == "auto" and slow_seconds > time_limit

    def first_job(self, whole: Cost) -> PlannedRound:
        """Return the small job that opens a run of this cost. It measures every entry if it can afford to."""
        workload, each = self.workload, self.workload.seconds_a_shot
        seconds = min(max(FIRST_JOB_SHARE * whole.qpu_seconds - workload.overhead, 1.0), FIRST_JOB_SECONDS)
        executions = min(seconds / each, whole.shots / 10, limits.MAX_EXECUTIONS / 4)
        checking = min(SURVIVAL_SHOTS, executions / 2)
        rows = math.ceil(workload.entries / workload.copies)
        shots = int((executions - checking) / (rows + 4))
        entries = None if shots >= MIN_SHOTS else workload.copies * max(int((executions - checking) / MIN_SHOTS) - 4, 1)
        entries = entries if entries and entries < workload.entries else None
        shots = min(max(shots, MIN_SHOTS), workload.most_shots_a_pass)
        survival = math.ceil(checking / shots) * workload.copies
        own = replace(workload, entries=entries or workload.entries, diagonal=survival, anchored=False)
        return self.round(0, shots, own, first=True, entries=entries, survival=survival)

    def rounds(self, stored: list[PlannedRound], traits: Traits) -> list[PlannedRound]:
        """Return the stored rounds, and after them those that the budget adds.

        Where jobs are charged, those may be provisional, and wait for a first job.
        """
        if self.shots.exact:
            return stored or self._exact_rounds()
        kept = [planned for planned in stored if not planned.provisional]
        if self.shots_left(kept) < 0:
            raise LowerBudget(
                f"The run folder already holds {shots_an_entry(kept)} shots an entry, more than "
                f"shots.{self.budget[0]} allows. Restore the budget to use them, or give a new --out."
            )
        if not (added := self.added(kept)) and not shots_an_entry(kept):
            raise self.too_small(kept)
        if not (traits.charges and added):
            return kept + added
        is_large = self.worth_watching(added, traits)
        if kept or not (is_large or self._risks_timeout(added, traits)):
            return kept + [planned.replace(provisional=True) if is_large else planned for planned in added]
        first = self.first_job(total(planned.cost for planned in added))
        rest = self.added([first])
        cost = total([self.beside, first.cost, *(planned.cost for planned in rest)])
        if not rest or (not is_large and cost.qpu_seconds + 1 > self.shots.max_qpu_seconds):  # no time for two jobs
            return added
        return [first, *(planned.replace(provisional=True) for planned in rest)]
