"""The tables of a run's report."""

from qhw.common import Json
from qhw.evaluation.naming import describe_verdict
from qhw.report.mitigation_steps import STEP_DESCRIPTIONS
from qhw.report.tables import Table, fixed, g_text, interval_text, number, without_empty_columns

BUDGET_CAPTION = "The final RMSE that would be left with only that source removed, as forecast on the noise model."


def error_table(results: Json) -> Table:
    errors, intervals, kernels = results["errors"], results["intervals"], results["kernels"]
    rows = [
        ["Standard error of an entry (rms)", fixed(errors["sampling"], 4), "-"],
        ["Error of an entry, bias included (rms)", fixed(errors.get("total"), 4), "-"],
        ["Bias at infinite shots (rms, simulated)", fixed(errors["bias"], 4), "-"],
        ["Bias forecast from the calibration (rms)", fixed(errors["forecast_bias"], 4), "-"],
        ["gamma_max", fixed(kernels["rescaled"]["gamma_max"]), interval_text(intervals.get("gamma_max"))],
        *(
            [f"g against {name}", g_text(g), interval_text(intervals.get("g_min", {}).get(name))]
            for name, g in kernels["rescaled"]["geometry"].items()
        ),
        ["Test score", fixed(kernels["final"]["test_score"]), interval_text(intervals.get("test_score"))],
    ]
    caption = "Intervals cover shots, twirls, calibration and bias, but not the choice of rows."
    return without_empty_columns(
        "Error bars", ["", "Value", "95 % interval"], [row for row in rows if row[1] != "-"], caption
    )


def geometry_table(results: Json) -> Table:
    kernels, verdict = results["kernels"], results["verdict"]
    rows = [
        [
            name,
            g_text(g),
            number(g["bandwidth"]),
            fixed(g["gamma_max"]),
            g_text(g, "g_matched"),
            number(verdict["p_values"].get(name), 2),
        ]
        for name, g in kernels.get("rescaled", kernels["final"])["geometry"].items()
    ]
    notes = [
        f"Ridge {verdict['ridge']:g}, {verdict['points']} points. The identity matrix reaches g = "
        f"{verdict['g_identity']:.2f}."
    ]
    if verdict["g_noise_floor"]:
        notes.append(
            f"This run's noise alone, on the closest classical kernel, gives g = {verdict['g_noise_floor']:.2f}."
        )
    notes.append(f"Against that kernel g_gen = {number(verdict['g_gen'])} and g_tra = {number(verdict['g_tra'])}.")
    if complexity := verdict.get("s_K"):
        notes.append(
            f"Model complexity s_K is {number(complexity['quantum'])} (quantum) and "
            f"{number(complexity['classical'])} (classical)."
        )
    header = ["Family", "Least g", "at bandwidth", "with gamma_max", "g at matched gamma_max", "p, quantum ahead"]
    return without_empty_columns("Geometric difference", header, rows, " ".join(notes))


def training_tables(results: Json) -> list[Table]:
    before, training, tables = results["untrained"], results["training"] or {}, []
    if before:
        after = {**results["kernels"].get("rescaled", results["kernels"]["final"]), "verdict": results["verdict"]}
        after |= {key: results["kernels"]["final"][key] for key in ("train_score", "test_score")}
        rows = [
            [
                name,
                *(fixed(kernel[key]) for key in ("gamma_max", "train_score", "test_score")),
                number((kernel["verdict"] or {}).get("g")),
                describe_verdict(kernel["verdict"]),
            ]
            for name, kernel in (("untrained, without noise", before), ("trained", after))
        ]
        weights = [f"{value:.4g}" for value in training.get("weights", [])]
        caption = f"The loss on all training rows ends at {training['loss']:.5g}." if training else ""
        caption += f" The map's weights are {', '.join(weights[:12])}{', ...' * (len(weights) > 12)}." * bool(weights)
        header = ["Embedding", "gamma_max", "Train score", "Test score", "Least g", "Verdict"]
        tables.append(without_empty_columns("Before and after training", header, rows, caption))
    if features := training.get("features"):
        rows = [[feature["name"], number(feature["weight"])] for feature in features[:30]]
        tables.append(
            Table(
                "Features that training kept",
                ["Feature", "Weight"],
                rows,
                "The norm of each feature's column in the linear map.",
            )
        )
    return tables


def budget_table(results: Json) -> Table:
    whole, without = results["forecast"]["rmse"], results["forecast"].get("without") or {}
    rows = [[source, fixed(left, 4), f"{1 - left / whole:.0%}" if whole else "-"] for source, left in without.items()]
    header = ["Without", "RMSE", "Lower by"]
    return Table("What limits the kernel", header, [["nothing", fixed(whole, 4), "-"], *rows], BUDGET_CAPTION)


def region_table(results: Json) -> Table:
    rows = [
        [
            str(at),
            " ".join(map(str, qubits)) if len(qubits) <= 12 else f"{len(qubits)} from {qubits[0]}",
            *(fixed(region[key]) for key in ("survival", "forecast", "readout_error")),
            "set aside" if not region["used"] else "rescaled" if region["rescaled"] else "not rescaled",
        ]
        for at, (qubits, region) in enumerate(zip(results["circuit"]["regions"], results["mitigation"]["regions"]))
    ]
    return Table("Regions", ["Region", "Qubits", "Survival", "Forecast", "Readout error", "Entries"], rows)


def simulation_line(results: Json) -> str:
    if not (own := results.get("simulation")):
        return ""
    cut = f", whose truncation changed a probability by about {own['truncation']:.1g} at most" * bool(own["truncation"])
    return f"Noise was simulated by the {own['engine']} engine{cut}."


def applied_line(applied: Json) -> str:
    descriptions = [STEP_DESCRIPTIONS[step] for step in applied.get("steps", [])]
    phrases = [description.template.format(number(description.get_parameter(applied))) for description in descriptions]
    sentences = [f"Applied: {'; '.join(phrases)}."] if phrases else []
    if extrapolation := applied.get("extrapolation"):
        sentences.append(f"Extrapolation moved the values by {extrapolation['removed']:.2g} (rms).")
    if purity := applied.get("purity"):
        sentences.append(f"The measured states have a purity of {purity['mean']:.2f}.")
    psd = applied["psd"]
    sentences.append(
        f"The repair met {psd['negative_eigenvalues']} negative eigenvalues (least {psd['least_eigenvalue']:.3g}) and "
        f"moved the matrix by {psd['distance']:.3g} in the Frobenius norm."
    )
    return " ".join(sentences)
