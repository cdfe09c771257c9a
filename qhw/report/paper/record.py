"""The tables that only a paper needs: scores with intervals, every setting, and every job."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
lazy from scipy.special import stdtrit

from qhw.common import Json
from qhw.evaluation.naming import describe_metric
from qhw.report.paper.stored import StoredRun
from qhw.report.study import SweepStudy
from qhw.report.sweep import mean_and_error
from qhw.report.tables import Table, fixed, interval_text, number, shown_stages, without_empty_columns
from qhw.spec.effects import keys_without_effect
from qhw.spec.loading import PATH_KEYS, as_text, is_path, plain

PRIVATE = ("backend.account", "backend.instance")


def score_table(results: Json) -> Table | None:
    stages = {name: results["kernels"][name] for name in shown_stages(results)}
    rivals = {name if name == "constant" else f"tuned {name}": own for name, own in results["baselines"].items()}
    rows = [
        [name, fixed(own["test_score"]), interval_text(own.get("test_interval"))]
        for name, own in (stages | rivals).items()
        if own["test_score"] is not None
    ]
    caption = (
        f"Test {describe_metric(results)}. The intervals cover the choice of test rows, by a jackknife. "
        "The standard error is at least that of one win and one loss."
    )
    return without_empty_columns("Test scores", ["Method", "Score", "95 % interval"], rows, caption) if rows else None


def points_table(study: SweepStudy) -> Table:
    """Return each setting's main figures, with 95 % intervals over its seeds."""
    figures, rows = study.view.main_figures, []
    for values, own in study.cases:
        cells = []
        for figure in figures:
            mean, error = mean_and_error(own, figure)
            half = f" ± {number(float(stdtrit(len(own) - 1, 0.975)) * error, 2)}" if error else ""
            cells.append("-" if np.isnan(mean) else number(mean) + half)
        rows.append([", ".join(number(study.brief(value)) for value in values.values()) or "all", *cells])
    caption = (
        "Means over seeds, with 95 % intervals by Student's t."
        if study.view.repeated
        else "One seed each, so no intervals."
    )
    return Table("Points", [", ".join(study.view.keys) or "Points", *figures], rows, caption)


def _flat(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flat(item, (*path, str(key)))
    elif value not in (None, []) and ".".join(path) not in PRIVATE:
        yield ".".join(path), Path(str(value)).name if path in PATH_KEYS and is_path(value) else as_text(value)


def settings_table(runs: list[StoredRun]) -> Table:
    """List every key that bears on the runs, defaults included, with all the values that it took."""
    values: dict[str, dict[str, None]] = {}
    for run in runs:
        content = plain(run.spec)
        unused = [key for key in ("shots", "mitigation") if content.get("backend", {}).get("kind") == "exact"]
        idle = keys_without_effect(run.spec)
        for key, value in _flat({key: own for key, own in content.items() if key not in (*unused, "repeats")}):
            if key not in idle and key.rpartition(".")[0] not in idle:
                values.setdefault(key, {})[value] = None
    rows = [[key, "; ".join(own)] for key, own in values.items()]
    return Table("Settings", ["Key", "Value"], rows, "Every key of the spec that had an effect, defaults included.")


def jobs_table(runs: list[StoredRun]) -> Table | None:
    """List the jobs that ran outside qhw, with their ids and dates."""
    rows = []
    for run in (
        run for run in runs if run.results["device"] and (run.manifest.external or run.results["simulated"] is not True)
    ):
        for ledger in run.folder.own_ledgers():
            for attempt in ledger.attempts() if ledger.path.parent.parent.name != "predictions" else ():
                sent = datetime.fromtimestamp(attempt.time, UTC).strftime("%Y-%m-%d %H:%M")
                rows.append(
                    [
                        attempt.remote or "-",
                        run.results["device"]["name"],
                        sent,
                        str(attempt.state),
                        number(attempt.used),
                    ]
                )
    return Table("Jobs", ["Id", "Device", "Sent (UTC)", "State", "QPU seconds"], rows) if rows else None
