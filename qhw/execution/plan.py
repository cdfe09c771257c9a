"""A plan: what a command would spend, as the user is shown it before agreeing."""

import math
import os
from dataclasses import dataclass, field, replace

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.providers.base import Provider
from qhw.store.manifest import Cost

# A job that reaches its limit is stopped and loses its shots, so time budgets stay this far below the cap.
HEADROOM = 1.15
LONG_SECONDS = 3600  # a simulation that is forecast to take more core time needs consent


@dataclass(frozen=True)
class Plan:
    """The cost, circuit and forecast error of a spec. `qhw plan --json` prints `json()`."""

    backend: str
    device: str | None
    cost: Json
    circuit: Json
    forecast: Json = field(default_factory=dict)
    simulation: Json = field(default_factory=dict)
    """Rough core-seconds and bytes on this machine."""
    account: Json = field(default_factory=dict)
    """The cap and the allowance; empty unless the jobs are charged."""
    warnings: list[str] = field(default_factory=list)
    to_send: Cost = field(default_factory=Cost)
    """The part of the cost that has not been submitted yet."""
    points: int = 1
    agreed: bool = False
    """Whether an earlier command's consent covers what is left to send."""
    ranking: list[Json] = field(default_factory=list)
    """The forecast on each device that was considered, best first."""
    by_point: list[Json] = field(default_factory=list)
    """Of a sweep: the swept `values` and the `headline` of each point. Points that share their counts show the same."""

    @property
    def headline(self) -> Json:
        """The main figures of the cost and the forecast."""
        keys = ("shots_per_entry", "survival", "rmse", "spread", "gamma_max", "cv_score", "cv_score_ideal")
        return {"qpu_seconds": self.cost["qpu_seconds"], **{key: self.forecast.get(key) for key in keys}}

    @property
    def long_simulation(self) -> str | None:
        """What to tell a user who would wait for more than an hour."""
        seconds = self.simulation.get("core_seconds", 0)
        return (
            f"The simulation is forecast to take {seconds / 3600:,.1f} core-hours." if seconds > LONG_SECONDS else None
        )

    def with_time_noted(self) -> Plan:
        return replace(self, warnings=[*self.warnings, *filter(None, [self.long_simulation])])

    def json(self) -> Json:
        return {**vars(self), "to_send": self.to_send.json()}


def check_cap(spent: float, to_send: Cost, cap: float) -> None:
    """Refuse a plan that would pass the cap, in QPU seconds."""
    # A job's limit is in whole seconds, and the last job must not be stranded by that rounding.
    if to_send.jobs and spent + (needed := to_send.qpu_seconds + (to_send.jobs > 1)) > cap:
        before = f" on top of {spent:.0f} already committed" if spent else ""
        raise InputError(
            f"The plan needs {needed:,.1f} QPU seconds{before} ({to_send.circuits:,} circuits, "
            f"{to_send.shots:,} shots, {to_send.jobs} jobs), past shots.max_qpu_seconds of {cap:g}. Nothing was sent. "
            "Give a budget that fits, such as shots.qpu_seconds, or raise the cap."
        )


def machine_forecast(seconds: float, memory: float) -> Json:
    """Return a plan's `simulation`, or refuse a job that this machine's memory cannot hold."""
    available = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    if memory > available:
        raise InputError(
            f"This run would need about {memory / 2**30:,.0f} GiB, and the machine has {available / 2**30:.0f}. "
            "Use fewer rows or qubits, or shots.landmarks."
        )
    return {"core_seconds": round(seconds, 2), "bytes": round(memory)}


def with_account(plan: Plan, provider: Provider) -> Plan:
    """Add the cap and the allowance to a plan, and its cost in money if the user gave a price."""
    shots, seconds = provider.settings.shots, plan.cost["qpu_seconds"]
    money = {} if shots.price_per_minute is None else {"money": round(seconds / 60 * shots.price_per_minute, 2)}
    if not provider.traits.charges:
        return replace(plan, cost={**plan.cost, **money})
    cap, remaining = shots.max_qpu_seconds, provider.allowance()
    warnings = list(plan.warnings)
    if seconds > cap:
        warnings.append(f"The plan is past shots.max_qpu_seconds ({cap:g}), so `qhw run` would send nothing.")
    elif seconds * HEADROOM > cap + 1e-3 and provider.traits.reports_usage:
        warnings.append(
            "The plan comes close to the cap. A job that overruns its forecast is stopped, and loses its shots."
        )
    if remaining is not None and seconds > remaining:
        warnings.append(f"The plan is past the {remaining:.0f} QPU seconds that the instance has left.")
    instance = {key: value for key, value in (provider.instance or {}).items() if key != "key"}
    account = {**instance, "remaining_seconds": remaining, "max_qpu_seconds": cap}
    return replace(plan, cost={**plan.cost, **money}, account=account, warnings=warnings)
