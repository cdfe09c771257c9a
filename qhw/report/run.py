"""The heat maps and charts of a run's report."""

import numpy as np

from qhw.common import Array, Json
from qhw.common.content import stream
from qhw.evaluation.naming import describe_metric
from qhw.report.charts import COLOURS, Chart, Series
from qhw.report.classes import roc_chart
from qhw.report.pictures import HeatMap
from qhw.report.tables import shown_stages

STAGE_COLOURS = {
    "ideal": "#7f7f7f",
    "raw": COLOURS[1],
    "readout": COLOURS[4],
    "rescaled": COLOURS[2],
    "final": COLOURS[0],
}
MAX_CLOUD = 1000


def heat_maps(results: Json, arrays: dict[str, Array]) -> list[HeatMap]:
    y = arrays["y_train"]
    order = np.argsort(y, kind="stable") if len(y) else np.arange(results["data"]["train"])
    order = order[:: -(-len(order) // 300)]
    shown = {
        name: arrays[f"{name}_train"][np.ix_(order, order)]
        for name in shown_stages(results)
        if name in ("ideal", "raw", "final")
    }
    if "untrained_train" in arrays:
        shown = {"untrained": arrays["untrained_train"][np.ix_(order, order)], **shown}
    top = (
        max(1.0, float(f"{arrays['final_train'].diagonal().mean():.1f}"))
        if results["kernel"]["outer"] != "none"
        else 1.0
    )
    maps = [HeatMap(name, matrix, 0.0, top) for name, matrix in shown.items()]
    if {"ideal", "final"} <= shown.keys():
        error = shown["final"] - shown["ideal"]
        reach = float(f"{max(np.quantile(np.abs(error), 0.99), 1e-6):.1g}")
        maps.append(HeatMap("final − ideal", error, -reach, reach))
    return maps


def _against_ideal(results: Json, arrays: dict[str, Array]) -> Chart:
    count = results["data"]["train"]
    first, second = (
        np.triu_indices(count, 1) if count**2 < 2 * MAX_CLOUD else stream("cloud").integers(count, size=(2, MAX_CLOUD))
    )
    first, second = first[first != second], second[first != second]
    ideal = arrays["ideal_train"][first, second]
    clouds = [
        Series(name, ideal, arrays[f"{name}_train"][first, second], "cloud", colour=STAGE_COLOURS[name])
        for name in ("raw", "final")
    ]
    ends = [ideal.min(), ideal.max()]
    return Chart(
        "Measured against ideal",
        "ideal entry",
        "measured entry",
        [*clouds, Series("", ends, ends, "dashed", colour="#7f7f7f")],
    )


def _steps(results: Json) -> Chart:
    names = [name for name in shown_stages(results) if name != "ideal"]
    bars = [
        Series("", [at], [results["kernels"][name]["rmse"]], "bars", colour=STAGE_COLOURS[name])
        for at, name in enumerate(names)
    ]
    return Chart("What each step bought", "", "RMSE against ideal", bars, categories=names)


def _error_against_shots(results: Json) -> Chart:
    forecast, kernels = results["forecast"], results["kernels"]
    curve, shots = forecast["curve"], [forecast["shots_per_entry"]]
    bias = results["errors"]["bias"]
    # Where a simulation knows the true bias, it replaces the forecast one.
    shift = 0 if bias is None or forecast.get("folded_shots") else bias**2 - forecast["bias"] ** 2
    series = [
        Series(
            f"{name}, expected",
            curve["shots"],
            np.sqrt(np.abs(np.square(curve[name]) + shift)),
            colour=STAGE_COLOURS[name],
        )
        for name in ("rescaled", "final")
    ]
    series += [
        Series("", shots, [kernels[name]["rmse"]], "dots", colour=STAGE_COLOURS[name]) for name in ("rescaled", "final")
    ]
    if bias is not None:
        series.append(
            Series(
                "bias at infinite shots",
                curve["shots"][:: len(curve["shots"]) - 1],
                [bias, bias],
                "dashed",
                colour="#7f7f7f",
            )
        )
    return Chart(
        "Error against shots", "shots an entry", "RMSE", series, log_x=True, log_y=True, caption="Dots are this run."
    )


def _spectra(results: Json) -> Chart:
    series = []
    for name in shown_stages(results):
        values = np.array(results["kernels"][name]["spectrum"])
        if name != "readout":
            series.append(
                Series(
                    name,
                    np.arange(1, len(values) + 1),
                    np.where(values > 1e-7, values, np.nan),
                    colour=STAGE_COLOURS[name],
                )
            )
    return Chart("Spectra", "rank", "eigenvalue of K / N", series, log_x=True, log_y=True)


def _scores(results: Json, key: str) -> Chart:
    stages = [name for name in shown_stages(results) if name in ("ideal", "raw", "final")]
    bars = [
        Series("", [at], [results["kernels"][name][key]], "bars", colour=STAGE_COLOURS[name])
        for at, name in enumerate(stages)
    ]
    rivals = results["baselines"]
    bars.append(
        Series(
            "", len(stages) + np.arange(len(rivals)), [fit[key] for fit in rivals.values()], "bars", colour=COLOURS[3]
        )
    )
    names = [name.replace("_", " ") for name in [*stages, *rivals]]
    return Chart(
        "Scores",
        "",
        f"{'test' if key == 'test_score' else 'cross-validated'} {describe_metric(results)}",
        bars,
        categories=names,
    )


def _tolerance(applied: Json) -> Chart:
    curve = applied["tolerance_curve"]
    series = [
        Series(label, range(len(curve[key])), curve[key])
        for key, label in (("diagonal", "x = x′"), ("off_diagonal", "other training pairs"))
    ]
    series.append(
        Series(
            f"threshold used: {applied['tolerance']}", [applied["tolerance"]] * 2, [0, 1], "dashed", colour="#7f7f7f"
        )
    )
    if scores := curve.get("cv_score"):
        series.append(Series("cross-validated score", curve["thresholds"], scores, "both", colour=COLOURS[2]))
    return Chart(
        "Bit-flip tolerance",
        "flipped bits allowed",
        "share of shots",
        series,
        caption="The threshold rests on training rows alone; the final CV score chooses it anew in each fold.",
    )


def _components(arrays: dict[str, Array]) -> Chart:
    scores, y = arrays["components_train"][:MAX_CLOUD], arrays["y_train"][:MAX_CLOUD]
    classes = np.unique(y).tolist() if 0 < len(np.unique(y)) <= len(COLOURS) else []
    groups = {str(label): scores[y == label] for label in classes} or {"": scores}
    return Chart(
        "Kernel PCA",
        "component 1",
        "component 2",
        [Series(name, rows[:, 0], rows[:, 1], "dots") for name, rows in groups.items()],
    )


def _loss(training: Json) -> Chart:
    history = np.array(training["history"])
    steps = np.arange(len(history))[:: -(-len(history) // 2000)]
    series = [Series("each evaluation", steps + 1, history[steps], "dots" if len(steps) < 60 else "cloud")]
    caption = "Each step measures a batch, whose loss is not on the scale of all rows'." if training["sampled"] else ""
    if not training["sampled"]:
        series.append(Series("best so far, through any restarts", steps + 1, np.minimum.accumulate(history)[steps]))
    log_y = bool(0 < 20 * history.min() < history.max())
    title = f"Training by {training['optimizer']}"
    return Chart(title, "evaluation", f"{training['objective']} loss", series, log_y=log_y, caption=caption)


def charts(results: Json, arrays: dict[str, Array]) -> dict[str, Chart]:
    """Return the charts that apply to this run, by the names that `Result.plot` takes."""
    kernels = results["kernels"]
    found: dict[str, Chart] = {}
    if {"ideal", "raw"} <= kernels.keys():
        found |= {"entries": _against_ideal(results, arrays), "steps": _steps(results)}
    if results["forecast"] and results["forecast"]["shots_per_entry"]:
        found["shots"] = _error_against_shots(results)
    if results["training"]:
        found["loss"] = _loss(results["training"])
    if "components_train" in arrays and arrays["components_train"].shape[1] > 1:
        found["components"] = _components(arrays)
    found["spectra"] = _spectra(results)
    if key := next((key for key in ("test_score", "cv_score") if kernels["final"][key] is not None), None):
        found["scores"] = _scores(results, key)
    if roc := roc_chart([arrays], results.get("positive_label")):
        found["roc"] = roc
    if alignment := (results["verdict"] or {}).get("task_alignment"):
        names = {"quantum": "quantum", "classical": f"closest {results['verdict']['closest']}"}
        series = [Series(names[key], np.arange(1, len(shares) + 1), shares) for key, shares in alignment.items()]
        found["alignment"] = Chart(
            "Task-model alignment", "leading eigenvectors", "share of the labels' power", series, log_x=True
        )
    applied = results["mitigation"] or {}
    if applied.get("tolerance_curve") and (applied["tolerance"] or len(applied["tolerance_curve"]["diagonal"]) > 10):
        found["tolerance"] = _tolerance(applied)
    return found
