"""Offline HTML pages. Every value is escaped, and the pages run no script."""

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from qhw.common import Json
from qhw.common.files import write_bytes
from qhw.devices.snapshots import read_calibration
from qhw.evaluation.naming import describe_verdict
from qhw.report import findings, run, tables
from qhw.report.classes import confusion_table
from qhw.report.pictures import chip_map
from qhw.report.study import SweepStudy
from qhw.report.summary import setting_of, write_csv
from qhw.spec import yamlfile
from qhw.spec.effects import keys_named_in
from qhw.spec.models import Plot
from qhw.store.folder import Folder


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("qhw.report"), autoescape=True, undefined=StrictUndefined, auto_reload=False
    )


def write_page(path: Path, template: str, **context: object) -> None:
    write_bytes(path, _environment().get_template(template).render(context).strip().encode())


def write_report(folder: Folder) -> None:
    results, arrays = folder.read_json("results.json"), folder.read_arrays("kernels.npz")
    chip = None
    if regions := results["circuit"].get("regions"):
        chip = chip_map(read_calibration(folder.path / "calibration.json"), regions, results["mitigation"]["regions"])
    write_page(
        folder.path / "report.html",
        "run.html",
        title=results["name"],
        results=results,
        cost=tables.cost_line(results),
        stages=tables.stage_table(results),
        applied=results["mitigation"] and findings.applied_line(results["mitigation"]),
        engine=findings.simulation_line(results),
        heat_maps=run.heat_maps(results, arrays),
        sorted_by_label=len(arrays["y_train"]) > 0,
        charts=run.charts(results, arrays).values(),
        tables=[
            *filter(None, [confusion_table([arrays], results["task"])]),
            *findings.training_tables(results),
            *([findings.error_table(results)] if results["errors"] else []),
            *([findings.budget_table(results)] if results["forecast"] else []),
        ],
        verdict_heading=describe_verdict(results["verdict"]),
        geometry=(results["verdict"] or {}).get("closest") and findings.geometry_table(results),
        regions=regions and findings.region_table(results),
        chip=chip,
        spec=yamlfile.dump(results["spec"]),
    )


def sweep_warnings(study: SweepStudy) -> list[str]:
    """List the points' warnings, with like ones grouped, and the names in plots that no point has.

    They matter because one curve may join points that were treated differently.
    """
    noted: dict[str, list[Json]] = {}
    view, folder = study.view, study.folder
    notes: list[list[str]] = [
        Folder(folder.path / row["folder"]).results()["warnings"] if row["warnings"] else [] for row in view.rows
    ]
    ignored = [{key for note in own for key in keys_named_in(note)} for own in notes]
    # A key that the cases share need only serve some of them.
    unused = set.intersection(*ignored or [set()]) | set(view.swept)
    for row, own in zip(view.rows, notes):
        if text := " ".join(note for note in own if not (keys := keys_named_in(note)) or unused.intersection(keys)):
            noted.setdefault(re.sub(r"[\d.,e+-]*\d[\d., ]*", "", text), []).append({**row, "warnings": text})
    warnings = [
        f"{len(same)} point(s), such as {setting_of(same[0])}: {same[0]['warnings']}" for same in noted.values()
    ]
    plots = folder.listing().plots if view.rows else []
    return (
        view.metric_warnings
        + warnings[:8]
        + [problem for plot in plots if (problem := view.unknown_names(Plot(**plot)))]
    )


def write_sweep_report(folder: Folder) -> None:
    study = SweepStudy(folder)
    rows, view = study.rows, study.view
    folder.write_json("results.json", study.results)
    write_csv(folder.path / "summary.csv", [dict.fromkeys(view.swept) | row for row in rows])
    write_page(
        folder.path / "report.html",
        "sweep.html",
        title=folder.listing().name,
        answer=study.answer,
        simulated=all(row.get("simulated") for row in view.rows),
        failed=[(setting_of(row), row["error"]) for row in rows if row["status"] == "failed"][:20],
        warnings=sweep_warnings(study),
        repeated=view.repeated,
        charts=study.charts[0],
        more_charts=study.charts[1],
        findings=study.tables,
        grids=view.grids(),
        tables=view.tables() if view.rows else [],
        runs=[row["folder"] for row in view.rows],
    )


def summary_html(answer: str, table: tables.Table | None) -> str:
    """Return the answer and its table as HTML for a notebook."""
    return _environment().get_template("summary.html").render(answer=answer, table=table)
