"""A sweep's points as charts and tables. Those that differ only in a seed or a fold give the error bars."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qhw.common import Json
from qhw.common.errors import suggest
from qhw.evaluation.naming import describe_metric
from qhw.report.charts import Chart, Series
from qhw.report.findings import BUDGET_CAPTION
from qhw.report.pictures import shade
from qhw.report.summary import columns_of
from qhw.report.tables import Table, number, without_empty_columns
from qhw.spec.loading import as_text
from qhw.spec.models import Plot
lazy from qhw.analysis.paired import estimate_error_over_folds

REPEAT_KEYS = ["seed", "shots.seed"]
SEEDS = (*REPEAT_KEYS, "fold")
METRIC_KEYS = ("score", "positive_label")
MAIN_FIGURES = ("rmse", "test_score", "gamma_max", "g_min")
MAX_ROWS = 200


def _numeric(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _distinct(rows: list[Json], key: str) -> list[Any]:
    values = list(dict.fromkeys(row[key] for row in rows if key in row))
    return sorted(values) if all(map(_numeric, values)) else values


def mean_and_error(rows: list[Json], figure: str) -> tuple[float, float]:
    """Return the mean of `figure` and its standard error. Outer folds and their repeats are no independent samples."""
    rows = [row for row in rows if _numeric(row.get(figure))]
    if not (values := [row[figure] for row in rows]):
        return math.nan, 0.0
    if (fold_count := len(_distinct(rows, "fold"))) > 1:
        repeats = (np.array([row[figure] for row in repeat]) for repeat in grouped(rows, REPEAT_KEYS).values())
        return float(np.mean(values)), float(np.nan_to_num(estimate_error_over_folds(repeats, fold_count)))
    return float(np.mean(values)), float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0


def _where(rows: list[Json], wanted: Json) -> list[Json]:
    return [row for row in rows if all(row.get(key) in (value, as_text(value)) for key, value in wanted.items())]


def grouped(rows: list[Json], keys: list[str]) -> dict[tuple[Any, ...], list[Json]]:
    groups: dict[tuple[Any, ...], list[Json]] = {}
    for row in rows:
        groups.setdefault(tuple(row.get(key) for key in keys), []).append(row)
    return groups


def _held_text(held: Json) -> str:
    return f"At {', '.join(f'{key} = {as_text(value)}' for key, value in held.items())}." if held else ""


@dataclass(frozen=True)
class SweepView:
    rows: list[Json]
    """Finished points."""
    swept: list[str]

    @cached_property
    def _setting_keys(self) -> list[str]:
        return [key for key in self.swept if key not in SEEDS and len({row.get(key) for row in self.rows}) > 1]

    @cached_property
    def mixed_metric_keys(self) -> list[str]:
        """The METRIC_KEYS whose values differ between the seeds or folds of one setting."""
        settings = grouped(self.rows, self._setting_keys).values()
        return [key for key in METRIC_KEYS if any(len(grouped(rows, [key])) > 1 for rows in settings)]

    @property
    def keys(self) -> list[str]:
        """The columns that distinguish settings. Rows with different metrics are never one setting."""
        return self._setting_keys + self.mixed_metric_keys

    @property
    def metric_warnings(self) -> list[str]:
        if not self.mixed_metric_keys:
            return []
        metrics = ", ".join(dict.fromkeys(describe_metric(row) for row in self.rows if "score" in row))
        return [
            f"The seeds or folds of one setting have different metrics ({metrics}), so their scores are not averaged. "
            "Run `qhw analyze` on the whole directory, and set task.metric and task.positive_label with --set."
        ]

    @property
    def main_figures(self) -> list[str]:
        return [figure for figure in MAIN_FIGURES if any(row.get(figure) for row in self.rows)]

    @cached_property
    def _cases(self) -> dict[tuple[Any, ...], list[Json]]:
        return grouped(self.rows, self.keys)

    @property
    def _is_grid(self) -> bool:
        """Whether most combinations of the keys' values are there."""
        whole = all(None not in setting for setting in self._cases)
        return whole and 2 * len(self._cases) > math.prod(len(_distinct(self.rows, key)) for key in self.keys)

    def _held(self, free: list[str]) -> Json:
        """Return the first value of each key that is not `free`, since a mean over settings would mean nothing."""
        return {key: self.rows[0].get(key) for key in self.keys if key not in free}

    def default_charts(self) -> list[Chart]:
        if self._is_grid:
            return [self.chart(plot) for plot in self._grid_plots()]
        numbered = [{**row, "case": at} for at, rows in enumerate(self._cases.values(), 1) for row in rows]
        return [
            replace(
                SweepView(numbered, []).chart(Plot(x="case", y=figure), "dots"),
                caption="Cases are the rows of the table of points, in order.",
            )
            for figure in self.main_figures
        ]

    def _grid_plots(self) -> list[Plot]:
        """List the plots by weight: the first main figure against the key that moves it most comes first."""
        plots = []
        for x in self._keys_by_effect[:4] or self.swept[:1]:
            by = next((key for key in self.keys if key != x and len(_distinct(self.rows, key)) <= 10), None)
            values = _distinct(self.rows, x)
            log_x = (
                all(_numeric(value) and value > 0 for value in values) and bool(values) and values[-1] >= 10 * values[0]
            )
            for figure in self.main_figures:
                log: Any = ("both" if figure == "rmse" else "x") if log_x else "none"
                plots.append(Plot(x=x, y=figure, by=by, where=self._held([x, by or x]), log=log))
        # Up to two keys of the first figure lead, and then the other figures against the strongest key.
        return sorted(
            plots, key=lambda plot: not (plot.y == self.main_figures[0] and plot.x in self._keys_by_effect[:2])
        )

    @cached_property
    def _keys_by_effect(self) -> list[str]:
        def effect(key: str) -> float:
            means = [mean_and_error(rows, self.main_figures[0])[0] for rows in grouped(self.rows, [key]).values()]
            return float(np.ptp([mean for mean in means if not math.isnan(mean)]))

        return sorted(self.keys, key=effect, reverse=True) if self.main_figures else self.keys

    @property
    def repeated(self) -> bool:
        return any(len(_distinct(self.rows, key)) > 1 for key in SEEDS)

    def unknown_names(self, plot: Plot) -> str:
        known = columns_of(self.rows)
        names = (plot.x, plot.by, *([plot.y] if isinstance(plot.y, str) else plot.y), *plot.where)
        return " ".join(
            f"No point has {name!r} to plot. {suggest(name, known)}" for name in names if name and name not in known
        )

    def chart(self, plot: Plot, marks: str = "both") -> Chart:
        figures, rows = [plot.y] if isinstance(plot.y, str) else plot.y, _where(self.rows, plot.where)
        title = plot.title or f"{', '.join(figures)} against {plot.x}"
        values = _distinct(rows, plot.x)
        categories = [] if all(map(_numeric, values)) else [as_text(value) for value in values]
        series = []
        for figure in figures:
            for group in _distinct(rows, plot.by) if plot.by and figure != "sqrt_n" else [None]:
                own = rows if group is None else _where(rows, {str(plot.by): group})
                means, errors = (
                    np.array([mean_and_error(_where(own, {plot.x: value}), figure) for value in values])
                    .reshape(-1, 2)
                    .T
                )
                names = [figure] * (len(figures) > 1) + (
                    [] if group is None else [f"{str(plot.by).rpartition('.')[2]} {number(group)}"]
                )
                style: Any = "dashed" if figure in ("sqrt_n", "g_identity") else "dots" if categories else marks
                series.append(
                    Series(", ".join(names), range(len(values)) if categories else values, means, style, errors)
                )
        log_x = plot.log in ("x", "both") and not categories and all(value > 0 for value in values)
        caption = self.unknown_names(plot) or ("" if plot.title else _held_text(plot.where))
        marked = grouped(rows, [plot.x, plot.by or plot.x]).values()
        if mixed := [key for key in self.keys if any(len(grouped(same, [key])) > 1 for same in marked)]:
            caption += f" Each mark is a mean over {' and '.join(mixed)}; `where` would pick one value."
        return Chart(
            title,
            plot.x,
            figures[0] if len(figures) == 1 else "",
            series,
            log_x,
            plot.log in ("y", "both"),
            categories,
            caption,
        )

    def grids(self) -> list[Json]:
        """Return heat maps over the first two keys, as shaded tables."""
        if len(self.keys) < 2 or not self._is_grid:
            return []
        down, across = self.keys[:2]
        held, grids = self._held([down, across]), []
        heights, widths = _distinct(self.rows, down)[:30], _distinct(self.rows, across)[:30]
        for figure in self.main_figures:
            means = np.array(
                [
                    [mean_and_error(_where(self.rows, {**held, down: a, across: b}), figure)[0] for b in widths]
                    for a in heights
                ]
            )
            if np.isfinite(means).mean() > 0.5:
                low, high = float(np.nanmin(means)), float(np.nanmax(means))
                cells = [
                    [
                        ("-", "#fff", "#111") if math.isnan(mean) else (number(float(mean)), *shade(mean, low, high))
                        for mean in line
                    ]
                    for line in means
                ]
                rows = list(zip(map(number, heights), cells))
                grids.append(
                    {
                        "title": figure,
                        "note": f"Rows: {down}. Columns: {across}. {_held_text(held)}",
                        "header": list(map(number, widths)),
                        "rows": rows,
                    }
                )
        return grids

    def _by_setting(self, title: str, keys: list[str], figures: list[str], caption: str) -> Table:
        lines = []
        for setting, rows in list(grouped(self.rows, keys).items())[:MAX_ROWS]:
            means = [mean_and_error(rows, figure)[0] for figure in figures]
            lines.append([*map(number, setting), *("-" if math.isnan(mean) else number(mean) for mean in means)])
        return without_empty_columns(title, [name.removeprefix("backend.") for name in keys + figures], lines, caption)

    def tables(self) -> list[Table]:
        tables = []
        if sources := [key for key in columns_of(self.rows) if key.startswith("without_")]:
            keys = [key for key in self.keys if key.split(".")[0] not in ("task", "analysis")]
            tables.append(self._by_setting("What limits the kernel", keys, sources, BUDGET_CAPTION))
        figures = ["qpu_seconds", "rmse_raw", "rmse", "bias", "stderr", "gamma_max", "test_score", "g_min"]
        caption = (
            "Means over seeds and folds. The bias is the error at infinite shots, and stderr the shot noise. "
            "summary.csv has every point."
        )
        return [
            *tables,
            self._by_setting(
                "Points", self.keys, [f for f in figures if any(row.get(f) for row in self.rows)], caption
            ),
        ]

    def finding(self) -> str:
        """Say where the first main figure is best and worst, and which key moves it most."""
        if not self.main_figures:
            return ""
        figure = self.main_figures[0]
        means = {setting: mean_and_error(rows, figure) for setting, rows in self._cases.items()}
        ordered = sorted((setting for setting in means if not math.isnan(means[setting][0])), key=means.__getitem__)
        if len(ordered) == 1:
            mean, error = means[ordered[0]]
            return f"{figure} is {number(mean)}" + (f" ± {number(error, 2)} (standard error)." if error else ".")

        def at(setting: tuple[Any, ...]) -> str:
            named = (f"{key} = {number(value)}" for key, value in zip(self.keys, setting) if value is not None)
            return f"{number(means[setting][0])} at {', '.join(named)}"

        strongest = f" {self._keys_by_effect[0]} moves it most." if len(self.keys) > 1 and self._is_grid else ""
        return f"{figure} runs from {at(ordered[0])} to {at(ordered[-1])}.{strongest}"
