"""One result from the results of all outer folds: mean scores with intervals, and a verdict on every row."""

import numpy as np

from qhw.analysis.verdict import Closest, Evidence, FoldContest, score_interval, score_unit, verdict_record
from qhw.common import Array, Json


def _summary(scores: Array, contest: FoldContest, name: str) -> Json:
    if (mean := contest.estimate_mean(scores)) is None:
        return {"test_score": None, "interval": None, "by_fold": []}
    by_fold = [float(score) if np.isfinite(score) else None for score in scores]
    return {"test_score": mean.value, "interval": score_interval(mean, name), "by_fold": by_fold}


def _verdict(each: list[Json], contest: FoldContest, baselines: dict[str, Array]) -> Json | None:
    if not all(verdicts := [results["verdict"] for results in each]):
        return None
    tuned = {name: scores for name, scores in baselines.items() if name != "constant"}
    p_values = {"constant": contest.p_ahead(baselines["constant"])}
    for name in tuned:
        p_values[name] = contest.p_ahead(np.array([own["strongest_scores"][name] for own in verdicts], dtype=float))
    closest = None
    if all(own["g"] is not None for own in verdicts):  # a match must hold in every fold
        worst = max(verdicts, key=lambda own: own["g_upper"])
        closest = Closest(worst["closest"], worst["g"], worst["g_upper"])
    classical, simulable = (all(own[key] for own in verdicts) for key in ("classical_kernel", "simulable"))
    evidence, where = Evidence.of(contest, tuned, p_values), f"Over {contest.folds} folds"
    return verdict_record(evidence, closest, verdicts[0]["margin"], classical, simulable, where)


def over_folds(each: list[Json], folds: int) -> Json:
    """Join the results of every fold, which are listed repeat by repeat and have one metric."""
    first = each[0]

    def scores(section: str) -> dict[str, Array]:
        names = [name for name in first[section] if all(name in results[section] for results in each)]
        return {name: np.array([own[section][name]["test_score"] for own in each], dtype=float) for name in names}

    kernels, baselines, rows = scores("kernels"), scores("baselines"), first["data"]["train"] + first["data"]["test"]
    constant_scores = baselines["constant"][np.isfinite(baselines["constant"])]
    unit = score_unit(first["score"], float(constant_scores.mean()) if len(constant_scores) else None)
    # Results of earlier releases have no digest, so their repeats count as having identical folds.
    distinct_fold_count = max(len({results.get("test_rows_digest") for results in each} - {None}), folds)
    contest = FoldContest(kernels["final"], folds, first["data"].get("groups") or rows, unit, distinct_fold_count)
    return {
        "folds": folds,
        "rows": rows,
        "score": first["score"],
        "positive_label": first.get("positive_label"),
        "simulated": first["simulated"],
        "kernels": {name: _summary(own, contest, first["score"]) for name, own in kernels.items()},
        "baselines": {name: _summary(own, contest, first["score"]) for name, own in baselines.items()},
        "verdict": _verdict(each, contest, baselines),
    }
