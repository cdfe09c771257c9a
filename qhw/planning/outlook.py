"""The forecast as a user sees it: the error, what limits it, and whether the kernel can still learn."""

import math
from dataclasses import replace

import numpy as np

from qhw.analysis.sampling import slice_kernel
from qhw.analysis.spectrum import leading_share
from qhw.common import Json
from qhw.common.content import stream
from qhw.common.errors import InputError
from qhw.devices.profiles import PROFILES
from qhw.execution.budget import MIN_SHOTS
from qhw.mitigation.outer import apply_outer
from qhw.planning.forecast import Forecast
from qhw.planning.planner import Planner, forecast_key
from qhw.planning.trial import typical_copies
from qhw.spec.models import Mitigation
from qhw.store.manifest import PlannedRound, split_shots

DRAWS = 3
SCORED_POINTS = 150
CLEAR_GAIN = 0.02  # in forecast score

type Split = tuple[int, int | None]
"""An entry's plain shots, and its folded ones or None."""


def scores(planner: Planner, split: Split, forecast: Forecast | None = None) -> tuple[float, float] | None:
    """Return the cross-validated score of the ideal kernel, and that of kernels drawn with these shots' noise."""
    study, forecast = planner.study, forecast or planner.forecast
    learner = study.learner
    if learner is None or forecast.kernel is None or study.embedding.training:  # training has seen the labels
        return None
    rows = np.intersect1d(planner.forecast_rows, study.sample_rows(SCORED_POINTS))
    kernel = slice_kernel(forecast.kernel, np.searchsorted(planner.forecast_rows, rows))
    forecast, learner = replace(forecast, kernel=kernel), learner.select_rows(rows)
    drawn = (forecast.drawn(*split, stream(study.spec.seed, "forecast", draw)) for draw in range(DRAWS))
    found = [learner.cross_validate(each)[0] for each in (apply_outer(kernel, forecast.settings), *drawn)]
    known = [score for score in found if score is not None]
    return (known[0], float(np.mean(known[1:]))) if len(known) == len(found) else None


def _resolution(forecast: Forecast, split: Split) -> float:
    return forecast.spread / max(forecast.final(*split), 1e-12)


def with_best_bandwidth(planner: Planner) -> Planner:
    """Choose from a list of bandwidths by the score that each is forecast to reach within the budget."""
    study = planner.study
    wanted = study.start.feature_map.bandwidth
    if not isinstance(wanted, list) or len(wanted) < 2 or study.fixed_embedding or not study.has_ideal:
        return planner
    merits = {}
    for bandwidth in wanted:
        candidate = replace(planner.at_bandwidth(bandwidth), simulates=False)
        try:
            split = split_shots(candidate.rounds(None))
        except InputError:
            continue
        # Under the default mitigation, so that what is measured does not depend on what is done with it.
        forecast = replace(candidate.forecast, mitigation=Mitigation())
        if found := scores(candidate, split, forecast):
            merits[bandwidth] = found[1], _resolution(forecast, split)
    return planner.at_bandwidth(max(merits, key=lambda bandwidth: merits[bandwidth])) if merits else planner


def _better_bandwidth(planner: Planner, split: Split) -> float | None:
    """Return the nearest bandwidth whose entries these shots tell apart, and that is forecast to score no worse."""
    own, before = planner.study.embedding.bandwidth, scores(planner, split)
    data, rows = planner.study.data, planner.study.sample_rows(60)
    order = np.r_[rows, np.delete(np.arange(len(data.x)), rows)]
    y, groups = (None if column is None else column[order] for column in (data.y, data.groups))
    few = replace(planner.study, data=replace(data, x=data.x[order], y=y, groups=groups, train=len(rows)))
    for bandwidth in sorted(own * np.logspace(-2.5, 2, 19), key=lambda b: abs(math.log(b / own))):
        other = replace(planner, study=few, simulates=False).at_bandwidth(bandwidth)
        if _resolution(replace(other.forecast, points=planner.study.data.train), split) < 2.5:
            continue
        whole = replace(planner, simulates=False).at_bandwidth(bandwidth)
        if before is None or ((after := scores(whole, split)) and after[1] >= before[1] + CLEAR_GAIN):
            return float(bandwidth)
    return None


def _concentration(planner: Planner, split: Split) -> str | None:
    forecast, workload = planner.forecast, planner.workload
    if forecast.kernel is None or len(forecast.kernel) < 4 or _resolution(forecast, split) >= 2:
        return None
    if forecast.survival.max() < 2 * forecast.observable.floor + 0.01:
        return "Hardly a shot is forecast to survive the noise. Use fewer qubits, a shallower map or a better device."
    biased = forecast.bias(*split) > forecast.spread / 2
    if forecast.mitigation.rescale == "none" and biased:
        return (
            f"The entries are damped by a forecast {forecast.bias():.2g}, and spread by only {forecast.spread:.2g}. "
            "mitigation.rescale: survival undoes the damping."
        )
    remedies = ["more landmarks"] * (forecast.landmarks is not None and biased)
    if needed := forecast.shots_for(forecast.spread / 2, MIN_SHOTS):
        seconds = workload.seconds_a_shot * needed * workload.entries / workload.copies
        remedies.append(f"{needed:,} shots an entry ({seconds:,.0f} QPU seconds)")
    if not planner.study.embedding.training and (bandwidth := _better_bandwidth(planner, split)):
        remedies.append(f"a bandwidth of {bandwidth:.2g}")
    return (
        f"The entries are concentrated: they spread by {forecast.spread:.2g}, and the forecast error is "
        f"{forecast.final(*split):.2g}. "
        + (f"To tell them apart, use {' or '.join(remedies)}." if remedies else "Use fewer qubits.")
    )


def _noise_budget(planner: Planner, split: Split) -> dict[str, float]:
    """Return the final RMSE that would be left without each source of noise. Bias is taken to follow the loss."""
    forecast = planner.forecast
    typical = typical_copies(planner.apparatus.survival[:, 0])
    losses = planner.model.losses_by_cause(typical[len(typical) // 2])
    left = {"shots": forecast.final(0, None if split[1] is None else 0)} if split[0] else {}
    for cause, loss in losses.items():
        if loss > 1e-6:
            rest = 1 - loss / sum(losses.values())
            cleaner = replace(forecast.with_loss_times(rest), noise_bias=forecast.noise_bias.times(rest))
            left[cause] = cleaner.final(*split)
    if forecast.reading.min() < 1:
        left["readout"] = replace(forecast, reading=np.ones_like(forecast.reading)).final(*split)
    return dict(sorted(left.items(), key=lambda item: item[1]))


def figures(forecast: Forecast, split: Split) -> Json:
    return {
        "survival": float(forecast.survival.mean()),
        "stderr": forecast.sampling(split[0]),
        "bias": forecast.bias(*split),
        "rmse": forecast.final(*split),
    }


def _by_profile(planner: Planner, split: Split) -> Json:
    """Return the forecast under each noise profile, where the device is a real one."""
    if (own := planner.apparatus.traits.profile) is None:
        return {}
    each = {name: figures(replace(planner, profile=name, seen_survival=None).forecast, split) for name in PROFILES}
    return {"profile": own if planner.seen_survival is None else "measured", "profiles": each}


def _curve(forecast: Forecast, split: Split) -> Json:
    """Return the error at other numbers of shots, with the same share of them folded."""
    whole = split[0] + (split[1] or 0)
    ladder = np.unique(np.maximum(np.rint((whole or 4000) * np.logspace(-1.5, 1.5, 13)), 1))
    share = 0 if split[1] is None else split[1] / whole if whole else 0.2
    splits = [(count * (1 - share), count * share or None) for count in ladder]
    return {
        "shots": ladder.tolist(),
        "rescaled": [forecast.before_repair(*one) for one in splits],
        "final": [forecast.final(*one) for one in splits],
    }


def forecast_record(planner: Planner, rounds: list[PlannedRound]) -> Json:
    """Return the forecast of these rounds and its warnings, as the manifest keeps them."""
    forecast, split, expected = planner.forecast, split_shots(rounds), planner.expected_bias(rounds)
    known = forecast.kernel is not None
    outlook = {
        "shots_per_entry": split[0] + (split[1] or 0) or None,
        "folded_shots": split[1],
        **figures(forecast, split),
        **_by_profile(planner, split),
        "gamma_max": None
        if forecast.kernel is None
        else leading_share(apply_outer(forecast.kernel, forecast.settings)),
        "spread": forecast.spread if known else None,
        "concentration": _concentration(planner, split),
        "resolving_shots": forecast.resolving_shots if known else None,
        "without": _noise_budget(planner, split),
        "trial": expected and vars(expected),
        "curve": _curve(forecast, split),
    }
    notes = [outlook["concentration"]]
    if planner.tolerance_warning:
        notes.append(f"{planner.tolerance_warning} The forecast is for the fidelity, and so does not hold.")
    if planner.study.spec.shots.folded not in ("auto", 0) and split[1] is None:
        notes.append("shots.folded is ignored: the budget is too small to split, or this scheme folds no circuits.")
    return {
        "forecast": outlook,
        "forecast_notes": list(filter(None, notes)),
        "forecast_for": forecast_key(planner.study.spec),
    }
