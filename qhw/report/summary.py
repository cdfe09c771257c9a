"""Runs as rows of figures: a sweep's summary.csv, and runs side by side."""

import csv
import io
import math
import re
from pathlib import Path

from qhw.common import Json
from qhw.common.files import write_bytes
from qhw.report.tables import STAGE_ORDER, Table, number
from qhw.store.folder import Folder


def figures(results: Json) -> Json:
    """Return a run's main numbers as one flat row."""
    kernels, verdict, errors = results["kernels"], results["verdict"] or {}, results["errors"] or {}
    headline, final = kernels.get("rescaled", kernels["final"]), kernels["final"]
    row = {
        "backend": results["backend"],
        "simulated": results["simulated"],
        "device": (results["device"] or {}).get("name"),
        "bandwidth": (results["feature_map"] or {}).get("bandwidth"),
        **{key: results["circuit"][key] for key in ("qubits", "two_qubit_gates", "copies")},
        **{key: results["cost"][key] for key in ("circuits", "jobs", "qpu_seconds")},
        "executions": results["cost"]["shots"],
        "rmse": final["rmse"],
        **{f"rmse_{name}": kernels[name]["rmse"] for name in STAGE_ORDER[1:-1] if name in kernels},
        "bias": errors.get("bias"),
        "stderr": errors.get("sampling"),
        "error_estimate": errors.get("total"),
        "gamma_max": headline["gamma_max"],
        "score": results["score"],
        "positive_label": results.get("positive_label"),
        "cv_score": final["cv_score"],
        "test_score": final["test_score"],
        "C": final.get("C"),
        **{f"test_score_{name}": kernels[name]["test_score"] for name in ("ideal", "raw") if name in kernels},
        **{f"test_score_{name}": fit["test_score"] for name, fit in results["baselines"].items()},
        **{
            f"{key}_{name}": fit[key]
            for name, fit in results["baselines"].items()
            for key in ("bandwidth", "gamma_max")
        },
        "test_score_untrained": (results["untrained"] or {}).get("test_score"),
        "train_score": final["train_score"],
        "training_loss": (results["training"] or {}).get("loss"),
        "g_min": verdict.get("g"),
        "g_identity": verdict.get("g_identity"),
        "g_noise_floor": verdict.get("g_noise_floor"),
        "sqrt_n": math.sqrt(results["data"]["train"]),
        **{
            f"g_min_{name}": kernel_g
            for name in ("ideal", "raw")
            if name in kernels and (kernel_g := _least_g(kernels[name]))
        },
        **{
            f"{key}_{name}": g.get(key)
            for name, g in headline["geometry"].items()
            for key in ("g_min", "g_matched", "g_tuned", "g_authors")
        },
        "verdict": verdict.get("answer"),
        **{
            f"loss_{source.replace(' ', '_').replace('-', '_')}": loss
            for source, loss in (errors.get("losses") or {}).items()
        },
        **{f"without_{re.sub('[ -]', '_', source)}": left for source, left in (errors.get("without") or {}).items()},
        "warnings": " ".join(results["warnings"]) or None,
    }
    return {key: value for key, value in row.items() if value is not None}


def _least_g(stage: Json) -> float | None:
    return min((g["g_min"] for g in stage["geometry"].values() if g["g_min"] is not None), default=None)


def sweep_rows(folder: Folder) -> list[Json]:
    rows = []
    for point in folder.listing().points:
        run = Folder(folder.path / Path(point.folder or "-").name)
        done = run.has("report.html") and not point.error
        status = "done" if done else "failed" if point.error else "waiting"
        row = {**point.values, "folder": point.folder, "status": status}
        found = figures(run.results()) if done else {}
        rows.append({**row, **found, **row, "warnings": found.get("warnings"), "error": point.error})
    return rows


def setting_of(row: Json) -> str:
    """Return a sweep row's swept values as text. They are the columns before `folder`."""
    return ", ".join(f"{key} = {row[key]}" for key in list(row)[: list(row).index("folder")])


def columns_of(rows: list[Json]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def csv_text(rows: list[Json]) -> str:
    def inert(cell: object) -> object:
        """Put an apostrophe before text that a spreadsheet would run as a formula. Signs and numbers need none."""
        runs = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if runs and not re.fullmatch(r"[-+/]+|[-+]\d+([.,]\d+)?", str(cell)) else cell

    text, columns = io.StringIO(), columns_of(rows)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(inert, columns), *([inert(row.get(column)) for column in columns] for row in rows)])
    return text.getvalue()


def write_csv(path: Path, rows: list[Json]) -> None:
    write_bytes(path, csv_text(rows).encode())


def side_by_side(rows: list[Json]) -> Table:
    """Return a table with a column for each run."""
    keys = [
        key
        for key in columns_of(rows)
        if key not in ("run", "warnings") and not key.startswith(("loss_", "without_", "g_matched", "sqrt"))
    ]
    return Table(
        "Runs", ["", *(row["run"] for row in rows)], [[key, *(number(row.get(key)) for row in rows)] for key in keys]
    )
