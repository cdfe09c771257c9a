"""What the terminal shows. Progress and questions go to stderr; results go to stdout."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
lazy from rich import progress
lazy from rich.console import Console

from qhw.common import Json
from qhw.common.progress import Event
lazy from qhw.api.results import Result, SweepResult
lazy from qhw.execution.plan import Plan
lazy from qhw.report.summary import setting_of
lazy from qhw.report.tables import Table, cost_line, number, without_empty_columns
lazy from qhw.spec.loading import as_text
lazy from qhw.store.folder import Folder

MAX_SWEEP_ROWS = 30


class Display:
    """A bar on a terminal, and elsewhere a line for each change."""

    def __init__(self) -> None:
        self._bars: Any = None
        self._last = ""

    def __call__(self, event: Event) -> None:
        if not sys.stderr.isatty():
            count = f" {event.done:g}/{event.total:g}" if event.total else ""
            if (line := f"{event.stage}{count}{': ' * bool(event.detail)}{event.detail}") != self._last:
                click.echo(line, err=True)
                self._last = line
            return
        if self._bars is None:
            text, detail = (
                progress.TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[detail]}")
            )
            columns = (
                progress.SpinnerColumn(),
                text,
                progress.BarColumn(24),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                detail,
            )
            self._bars = progress.Progress(*columns, console=Console(stderr=True), transient=True)
            self._bars.start()
        if event.stage != self._last or not self._bars.task_ids:
            for task in self._bars.task_ids:
                self._bars.remove_task(task)
            self._bars.add_task(event.stage, total=event.total, detail="")
            self._last = event.stage
        self._bars.update(self._bars.task_ids[0], completed=event.done, total=event.total, detail=event.detail)

    def clear(self) -> None:
        if self._bars is not None:
            self._bars.stop()
            self._bars = None

    def confirm(self, plan: Plan, yes: bool) -> bool:
        self.clear()
        show_plan(plan, err=True)
        question = (
            f"Send {plan.to_send.jobs} job(s) to {plan.device}, for about {plan.to_send.qpu_seconds:.0f} QPU seconds?"
        )
        if not plan.account:
            question = f"{plan.long_simulation} Start it?"
        return yes or (sys.stdin.isatty() and click.confirm(question, err=True))


@contextmanager
def display() -> Iterator[Display]:
    shown = Display()
    try:
        yield shown
    finally:
        shown.clear()


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=1))


def show_table(table: Table, err: bool = False) -> None:
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows)]
    for at, row in enumerate([table.header, *table.rows]):
        cells = [
            cell.rjust(width) if place else cell.ljust(width) for place, (cell, width) in enumerate(zip(row, widths))
        ]
        click.secho("  ".join(cells).rstrip(), bold=not at, err=err)


def show_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        click.secho(f"Note: {warning}", fg="yellow", err=True)


def show_ranking(ranking: list[Json]) -> None:
    columns = {"device": "Device", "rmse": "RMSE", "survival": "Survival", "copies": "Copies"}
    columns |= {"shots_per_entry": "Shots an entry", "qpu_seconds": "QPU s", "queue": "Queue"}
    rows = [[number(row.get(key)) for key in columns] for row in ranking]
    show_table(without_empty_columns("", list(columns.values()), rows))
    show_warnings([f"{row['device']}: {row['error']}" for row in ranking if "error" in row])
    click.echo()


def _forecast_line(figures: Json) -> str:
    return (
        f"survival {figures['survival']:.2f}, RMSE {number(figures['rmse'], 2)} after repair "
        f"(shot noise {number(figures['stderr'], 2)}, bias {number(figures['bias'], 2)})"
    )


def _points_table(points: list[Json]) -> Table:
    keys = list(dict.fromkeys(key for point in points for key in point["values"]))
    columns = {"qpu_seconds": "QPU s", "shots_per_entry": "Shots", "survival": "Survival", "rmse": "RMSE"}
    columns |= {"spread": "Spread", "gamma_max": "gamma_max", "cv_score": "CV score", "cv_score_ideal": "ideal"}
    rows = [
        [*(as_text(point["values"].get(key, "-")) for key in keys), *(number(point[key], 2) for key in columns)]
        for point in points
    ]
    return without_empty_columns("", [*keys, *columns.values()], rows)


def show_plan(plan: Plan, err: bool = False) -> None:
    forecast, account, simulation = plan.forecast, plan.account, plan.simulation
    lines = {
        "Backend": " ".join(
            filter(None, [plan.backend, plan.device, f"({plan.points} sweep points)" * (plan.points > 1)])
        ),
        "Cost": cost_line(plan.json()),
    }
    if len(plan.ranking) > 1:
        lines["Backend"] += f", the best of {len(plan.ranking)} devices"
    if "money" in plan.cost:
        lines["Money"] = f"{plan.cost['money']:,.2f} at your price"
    if forecast and not plan.by_point:
        shots = f"{forecast['shots_per_entry']:,} shots an entry, " if forecast["shots_per_entry"] else ""
        lines["Forecast"] = shots + _forecast_line(forecast)
        if folded := forecast.get("folded_shots"):
            lines["Folds"] = f"{folded:,} of those shots have their noise amplified, to extrapolate the bias away"
        if profiles := forecast.get("profiles"):
            lines["Forecast"] += f", by the {forecast['profile']} noise"
            lines["At best"] = f"{_forecast_line(profiles['calibration'])}, if the calibration is the whole truth"
        if forecast.get("spread") is not None:
            lines["Kernel"] = (
                f"gamma_max {forecast['gamma_max']:.2f}, entries spread by {number(forecast['spread'], 2)}"
            )
        if forecast.get("cv_score") is not None:
            lines["Score"] = (
                f"{forecast['cv_score']:.2f} in cross-validation, and {forecast['cv_score_ideal']:.2f} without noise"
            )
        if without := forecast.get("without"):
            lines["Without"] = (
                ", ".join(f"{source} {number(left, 2)}" for source, left in without.items()) + " (RMSE left)"
            )
    if first := plan.cost.get("first_job_qpu_seconds"):
        lines["First"] = f"{number(first, 2)} QPU seconds of these, to fit the rest to the device's pace and regions"
    if forecast.get("resolving_shots") and plan.points == 1:
        lines["Spread"] = (
            f"entries differ by {number(forecast['spread'], 2)}; telling them apart takes about "
            f"{number(forecast['resolving_shots'], 2)} shots each"
        )
    if account:
        instance = f"{account['name']} ({account['plan']} plan), " if "name" in account else ""
        left = "" if account["remaining_seconds"] is None else f"{account['remaining_seconds']:,.0f} QPU seconds left, "
        lines["Account"] = f"{instance}{left}cap {account['max_qpu_seconds']:g} s"
    if simulation:
        lines["Locally"] = (
            f"roughly {number(max(simulation['core_seconds'], 1.0), 2)} core-seconds and "
            f"{max(simulation['bytes'] / 2**30, 0.1):.1f} GiB"
        )
        if engine := simulation.get("engine") or simulation.get("method"):
            lines["Locally"] += f" ({engine})"
    for label, line in lines.items():
        click.echo(f"{label:9}{line}", err=err)
    if forecast and plan.by_point:
        show_table(_points_table(plan.by_point), err)
    show_warnings(plan.warnings)


def show_result(result: Result | SweepResult, as_json: bool) -> int:
    """Returns the exit status."""
    single = isinstance(result, Result)
    failed = [] if isinstance(result, Result) else [row for row in result.rows if row["status"] == "failed"]
    if as_json:
        content = (
            {**result.results, "points": result.rows}
            if not isinstance(result, Result)
            else result.results
            if result.complete
            else {}
        )
        show_json({"path": str(result.path), "complete": result.complete, **content})
    elif result.complete or failed:
        click.echo(result.answer + "\n")
        if 0 < len(result.table.rows) <= MAX_SWEEP_ROWS or single:
            show_table(result.table)
        if isinstance(result, Result):
            click.echo(f"\n{cost_line(result.results)}".rstrip())
            show_warnings(result.results["warnings"])
        else:
            show_warnings(result.warnings)
        click.echo(f"Report: {result.report}")
    else:
        awaited = Folder(result.path).awaited() or "The jobs are in the queue."
        click.echo(f"{awaited} See `qhw status {result.path}`, and repeat the command to collect them.")
    for row in failed[:10]:
        click.echo(f"Error at {setting_of(row)}: {row['error']}", err=True)
    return 1 if failed else 0
