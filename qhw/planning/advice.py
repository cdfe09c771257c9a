"""What a plan adds for a reader: the forecast score, and where another choice would do better for the same QPU time."""

from contextlib import suppress
from dataclasses import replace

from qhw.common.errors import InputError
from qhw.common.progress import silent
from qhw.execution.apparatus import Apparatus
from qhw.execution.plan import Plan
from qhw.planning.outlook import scores
from qhw.planning.planner import Planner
from qhw.providers.base import Offer
from qhw.providers.table import provider_for
from qhw.spec.measuring import BUDGETS
from qhw.spec.models import Experiment
from qhw.store.manifest import PlannedRound, split_shots, total

NOTABLE_SAVING = 1.5
NOTABLE_LOSS = 1.03
MOST_QUBITS_TO_TRY = 8


def _budgeted(spec: Experiment, **keys: object) -> Experiment:
    return spec.replace("shots", **{**dict.fromkeys(BUDGETS), "exact": False, "landmarks": None, "pilot": None, **keys})


def _seconds(rounds: list[PlannedRound]) -> float:
    return total(planned.cost for planned in rounds).qpu_seconds


def tomography_seconds(planner: Planner, error: float) -> float | None:
    """Return the QPU seconds in which tomography is forecast to reach this error; None if it cannot."""
    study, apparatus = planner.study, planner.apparatus
    spec = _budgeted(study.spec, target_error=error, folded="auto").replace("kernel", circuit="tomography")
    other = replace(study, spec=spec, fixed_embedding=study.embedding, specs_sharing_counts=())
    with suppress(InputError):
        provider = provider_for(
            other.settings, replace(apparatus.provider.context, instance=apparatus.provider.instance)
        )
        compiled = Apparatus.for_offer(provider, study.encoding, Offer(apparatus.compiled.device), False, silent)
        return _seconds(Planner(other, replace(compiled, pace=apparatus.pace)).rounds(None))
    return None


def _uneven_shots(planner: Planner, rounds: list[PlannedRound], error: float) -> str | None:
    """Compare landmarks or a pilot round with even shots, for the same QPU seconds."""
    study, shots = planner.study, planner.study.spec.shots
    if shots.exact or (study.landmarks is None and not shots.pilot):
        return None
    spec = _budgeted(study.spec, qpu_seconds=_seconds(rounds) + planner.allotment.beside.qpu_seconds)
    even = replace(planner, study=replace(study, spec=spec, fixed_embedding=study.embedding))
    try:
        better = even.forecast.final(*split_shots(even.rounds(None)))
    except InputError:
        return None  # even shots do not fit into this budget
    if shots.pilot:  # the entries far from the margin keep the pilot's shots alone
        plain = split_shots(rounds)[0]
        error = (
            (planner.forecast.final(shots.pilot * plain) ** 2 + planner.forecast.final(1.5 * plain) ** 2) / 2
        ) ** 0.5
    if error < NOTABLE_LOSS * better:
        return None
    key = "pilot" if shots.pilot else "landmarks"
    return f"shots.{key} is forecast to lose: an RMSE of {error:.2g}, where even shots give {better:.2g} as cheaply."


def with_advice(plan: Plan, planner: Planner, rounds: list[PlannedRound]) -> Plan:
    study, error, seconds = planner.study, plan.forecast["rmse"], _seconds(rounds)
    ideal, expected = (not study.spec.data.select and scores(planner, split_shots(rounds))) or (None, None)
    notes, other = [_uneven_shots(planner, rounds, error)], None
    comparable = study.scheme.unit == "pair" and seconds and not planner.tolerance_warning and 0 < error < 1
    if comparable and study.encoding.qubits <= MOST_QUBITS_TO_TRY:
        other = tomography_seconds(planner, error)
    if other and seconds > NOTABLE_SAVING * other:
        notes.append(
            f"kernel.circuit: tomography is forecast to reach this RMSE in {other:,.0f} QPU seconds, "
            f"{seconds / other:.1f} times less."
        )
    forecast = {**plan.forecast, "cv_score": expected, "cv_score_ideal": ideal, "tomography_qpu_seconds": other}
    return replace(plan, forecast=forecast, warnings=[*plan.warnings, *filter(None, notes)])
