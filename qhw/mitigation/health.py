"""Checks on each group's own data, so that nothing is rescaled blindly."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from qhw.common import Array
from qhw.mitigation.groups import Group
from qhw.spec.models import Mitigation
from qhw.store.counts import Kind

MIN_DETECTABLE_ATTENUATION = 1e-4  # the rounding error of probabilities in the infinite-shot limit is below this


def expected_survival(settings: Mitigation, gates: ArrayLike, reading: ArrayLike) -> list[float]:
    """Return each region's forecast survival. Readout errors count only if they are not corrected."""
    survival: Array = np.array(gates, dtype=float)
    if settings.readout == "none":
        survival *= np.asarray(reading)
    return list(map(float, survival))


def _loss(survival: float) -> float:
    return -math.log(min(max(survival, 1e-12), 1))


def _named(groups: list[Group], regions: int) -> str:
    numbers = sorted({group.region for group in groups})
    return "" if regions == 1 else f" on region{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _overshoots(group: Group) -> bool:
    """Return whether over 5 % of the rescaled entries clearly exceed 1, which shows that survival was too low."""
    entries = group.rows(Kind.ENTRY)
    error = np.sqrt(group.variance[entries] + group.scale_variance)
    return bool(entries.any() and (group.stages["rescaled"][entries] > 1.05 + 3 * error).mean() > 0.05)


def _has_cancelled_gates(group: Group, expected_survival: float) -> bool:
    """Return whether the survival circuits show significantly less than 15 % of the forecast attenuation."""
    is_zero_state = group.rows(Kind.READOUT) & (group.circuits.first == 0)
    calibration_variance = (
        group.readout_variance[is_zero_state].mean() / is_zero_state.sum() if is_zero_state.any() else 0
    )
    lower_bound = (group.survival or 0) - 3 * math.sqrt(group.survival_error**2 + calibration_variance)
    return _loss(lower_bound) + MIN_DETECTABLE_ATTENUATION < 0.15 * _loss(expected_survival)


def _strays(groups: list[Group]) -> list[Group]:
    """Return the groups whose mean entry is far from that of the others.

    Entries are dealt to regions at random, so the means should agree.
    """
    values = [group.stages["rescaled"][group.rows(Kind.ENTRY)] for group in groups]
    if len({group.region for group in groups}) < 3 or min(map(len, values)) < 8:
        return []
    centre, spread = (np.median([part.mean() for part in values]), np.median([part.var(ddof=1) for part in values]))
    return [
        group
        for group, part in zip(groups, values)
        if abs(part.mean() - centre)
        > 0.03 + 5 * math.sqrt(max(spread, part.var()) / len(part) + group.scale_variance * centre**2)
    ]


def review(groups: list[Group], forecast: Sequence[float] | None, rescale: bool) -> list[str]:
    """Undo rescaling or set groups aside where their data call for it. Return notes on what was found and done."""
    regions = len({group.region for group in groups})
    notes = []

    def expected(group: Group) -> float:
        return forecast[group.region] if forecast else math.nan

    def report(found: list[Group], finding: str, action: str, act: Callable[[Group], None] | None = None) -> None:
        if found:
            measured = f"Survival{_named(found, regions)} was {np.mean([g.survival or 0 for g in found]):.3f}"
            beside = f" (forecast {np.mean([expected(g) for g in found]):.3f})" if forecast else ""
            notes.append(f"{measured}{beside}: {finding}. {action}")
        for group in found if act else []:
            act(group)  # type: ignore[misc]

    def set_aside(found: list[Group], finding: str, remedy: str) -> None:
        if 2 * (len(found) + sum(not group.usable for group in groups)) < len(groups):
            action = "Those entries were set aside and estimated from the others."
            report(found, finding, action, lambda group: setattr(group, "usable", False))
        else:
            report(found, finding, f"Those entries were not rescaled. {remedy}", Group.undo_rescaling)

    if not rescale:
        return []
    if unmeasured := [group for group in groups if group.survival is None]:
        notes.append(f"No circuit with x = x' was measured{_named(unmeasured, regions)}, so nothing was rescaled.")
    set_aside(
        [group for group in groups if group.lost],
        "it is lost in its own noise",
        "Use fewer qubits, a shallower map, more shots or mitigation.tolerance.",
    )
    set_aside(
        [group for group in groups if group.rescaled and _overshoots(group)],
        "dividing by it put entries well above 1",
        "Twirling makes survival representative.",
    )
    report(
        [group for group in groups if group.rescaled and _has_cancelled_gates(group, expected(group))],
        "that is too good to be true, as if the gates of x = x' had cancelled",
        "Those entries were not rescaled and may still be damped. If the backend optimises circuits, disable that.",
        Group.undo_rescaling,
    )
    by_job = itertools.groupby((group for group in groups if group.rescaled and group.usable), lambda g: g.job)
    strays = [stray for _, of_job in by_job for stray in _strays(list(of_job))]
    set_aside(strays, "its entries disagree with those of the other regions", "Try another layout.")

    working = [group for group in groups if group.rescaled and group.usable]
    # Without a forecast, a region is held against its fellows.
    typical = float(np.median([group.survival or 0 for group in working] or [1]))
    report(
        [
            group
            for group in working
            if _loss((group.survival or 0) + 3 * group.survival_error)
            > 0.15 + 2 * _loss(expected(group) if forecast else typical)
        ],
        "far more noise than expected",
        "The entries passed their checks and were rescaled by the measured value; expect a larger error.",
    )
    return notes
