"""`shots.target_error`: the shots that reach it, and the warning for a run that missed it."""

import math
from collections.abc import Sequence

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.planning.forecast import MAX_SHOTS, WORTHWHILE, Forecast
from qhw.spec.models import Experiment, Imported

# A target is a forecast mean, so a single run exceeds it by chance. These are the ratios to it that count as a miss.
MAX_MEASURED_RATIO = 1.25
MAX_ESTIMATED_RATIO = 1.5  # error bars overstate the RMSE by about a fifth


def choose_shots(
    forecast: Forecast, target_error: float, min_shots: int, folded_shares: Sequence[float]
) -> tuple[int, float]:
    """Return the fewest shots per entry that reach `target_error`, and which of `folded_shares` to fold."""
    candidates = [(forecast.shots_for(target_error, min_shots, share), share) for share in folded_shares]
    if feasible := [(shot_count, share) for shot_count, share in candidates if shot_count]:
        return min(feasible, key=lambda candidate: candidate[0] / (WORTHWHILE**2 if candidate[1] else 1))
    min_rmse, share = min((forecast.shared(MAX_SHOTS, share), share) for share in folded_shares)
    bias = forecast.bias(0, 0 if share else None)
    cause = f"the forecast bias alone is {bias:.2g}"
    suggestion = "a better device or fewer qubits" if forecast.landmarks is None else "more landmarks"
    if bias <= target_error:
        cause = f"{MAX_SHOTS:,} shots an entry are forecast to leave an RMSE of {min_rmse:.2g}"
    raise InputError(
        f"shots.target_error is {target_error}, but {cause}. Aim at {1.1 * min_rmse:.2g} or more, or use {suggestion}."
    )


def _estimate_final_rmse(errors: Json, forecast: Json) -> float:
    """Return the RMSE of `final` from the error bars of `rescaled`, less the shot noise that repair should remove."""
    retained_variance = max(forecast["rmse"] ** 2 - forecast["bias"] ** 2, 0)
    removed_fraction = max(1 - retained_variance / forecast["stderr"] ** 2, 0) if forecast["stderr"] else 0
    return math.sqrt(max(errors["total"] ** 2 - removed_fraction * errors["sampling"] ** 2, 0))


def check_target_error(spec: Experiment | Imported, results: Json) -> list[str]:
    """Return a warning if the `final` kernel in `results` clearly missed `shots.target_error`."""
    target_error = spec.shots.target_error if isinstance(spec, Experiment) else None
    if not (target_error and results["errors"] and results["forecast"]):
        return []
    rmse, max_ratio, source = results["kernels"]["final"].get("rmse"), MAX_MEASURED_RATIO, "against the ideal kernel"
    if rmse is None:
        rmse = _estimate_final_rmse(results["errors"], results["forecast"])
        max_ratio, source = MAX_ESTIMATED_RATIO, "by its error bars"
    if rmse <= max_ratio * target_error:
        return []
    return [
        f"shots.target_error is {target_error:g}, but the RMSE of the final kernel is {rmse:.2g} {source}. The noise "
        "differed from the forecast. Lower shots.target_error and repeat the command to add shots, or use other qubits."
    ]
