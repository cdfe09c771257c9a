"""Choosing a device by the error that the budget would leave on it."""

import math
from dataclasses import dataclass, replace

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.common.progress import Progress
from qhw.execution.apparatus import Apparatus
from qhw.planning.planner import Planner
from qhw.providers.base import Offer, Provider
from qhw.store.manifest import shots_an_entry, split_shots, total
from qhw.study.study import Study

TIE = 1.05  # forecasts this close cannot tell two devices apart, so the queue decides


@dataclass(frozen=True)
class _Candidate:
    row: Json
    planner: Planner | None = None
    refusal: InputError | None = None
    past_cap: bool = True
    merit: float = math.inf
    """The forecast error; or the QPU seconds, where the budget fixes the error."""


def _candidate(study: Study, provider: Provider, offer: Offer, progress: Progress) -> _Candidate:
    row: Json = {"device": offer.device.name, "queue": offer.queue}
    try:
        planner = Planner(study, Apparatus.for_offer(provider, study.encoding, offer, study.keeps_outcomes, progress))
        rounds = planner.rounds(None)
    except InputError as refusal:
        return _Candidate({**row, "error": str(refusal)}, refusal=refusal)
    shots, seconds = shots_an_entry(rounds), total(planned.cost for planned in rounds).rounded().qpu_seconds
    row |= {"copies": planner.workload.copies, "shots_per_entry": shots or None, "qpu_seconds": seconds}
    row |= {"survival": float(planner.forecast.survival.mean()), "rmse": planner.forecast.final(*split_shots(rounds))}
    past_cap = provider.traits.charges and seconds > study.spec.shots.max_qpu_seconds
    merit = seconds if past_cap or study.spec.shots.target_error else row["rmse"]
    return _Candidate(row, planner, None, past_cap, merit)


def best_planner(study: Study, provider: Provider, offers: list[Offer], progress: Progress) -> Planner:
    """Return the planner on the best of these devices, with the ranking of all."""
    left, ranked = [_candidate(study, provider, offer, progress) for offer in offers], []
    while left:
        best = min(left, key=lambda one: (one.past_cap, one.merit))
        tied = (at for at, one in enumerate(left) if one.past_cap == best.past_cap and one.merit <= TIE * best.merit)
        ranked.append(left.pop(min(tied, key=lambda at: (left[at].row["queue"] or 0, left[at].merit))))
    if (planner := ranked[0].planner) is None:
        raise InputError(f"No device can run this. On {ranked[0].row['device']}: {ranked[0].refusal}")
    return replace(planner, ranking=[one.row for one in ranked])
