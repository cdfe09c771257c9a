"""How a run is driven, as opposed to what it measures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.common.progress import Progress, silent
from qhw.common.threads import thread_map
from qhw.execution.collector import Invocation
from qhw.execution.plan import Plan
from qhw.providers.base import Context
from qhw.simulation.model import ParallelMap, ProbabilityCache
from qhw.store.ledger import Ledger

type Confirm = Callable[[Plan], bool]


@dataclass(frozen=True)
class Options:
    confirm: Confirm = lambda plan: False
    """Shown the plan before any QPU time is spent."""
    wait: bool = True
    waits_for_first_job: bool = False
    """Even without `wait`: go on until every round that a first job holds back is in the queue."""
    resend_cancelled: bool = False
    cap_is_consent: bool = False
    """The user agreed to the cap and saw no forecast, so a job may take what a slow device needs."""
    progress: Progress = silent
    spread: ParallelMap = thread_map
    known: ProbabilityCache | None = None
    shared_ledgers: Sequence[Ledger] = ()
    """Other runs under the same cap."""
    seconds_ahead: float = 0.0
    """What those runs have yet to spend."""

    invocation: Invocation = field(default_factory=Invocation)

    def context(self, instance: Json | None = None) -> Context:
        return Context(instance, self.spread, self.known)

    def having_agreed_to(self, seconds: float) -> Options:
        """Return options that ask the user again only for a plan of noticeably more QPU seconds than these."""
        return replace(self, confirm=lambda plan: plan.to_send.qpu_seconds <= 1.1 * seconds or self.confirm(plan))

    def require_patience(self, plan: Plan) -> None:
        """Ask before a simulation of more than an hour, once in a command."""
        if plan.long_simulation and not self.invocation.agreed_to_wait:
            if not self.confirm(plan):
                raise InputError(
                    f"{plan.long_simulation} Nothing was started. To start it, pass --yes, or yes=True from Python; or "
                    "use fewer rows, qubits or shots."
                )
            self.invocation.agreed_to_wait = True

    def require_consent(self, plan: Plan) -> None:
        if not self.confirm(plan):
            raise InputError(
                f"Nothing was sent: spending about {plan.to_send.qpu_seconds:.0f} QPU seconds on {plan.device} needs "
                "your consent. Pass --yes, or yes=True from Python."
            )
        self.invocation.agreed_to_wait = True  # the plan showed the local time too
