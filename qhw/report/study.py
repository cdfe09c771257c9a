"""What a sweep found, as opposed to its points: results over folds, ranks over data sets, and the one to lead with."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from qhw.analysis.ranks import LEVEL, Ranking
from qhw.common import Array, Json
from qhw.evaluation.naming import describe_metric, describe_verdict
from qhw.report.charts import COLOURS, Chart, Series
from qhw.report.classes import confusion_table, roc_chart
from qhw.report.rank_chart import RankChart
from qhw.report.summary import columns_of, sweep_rows
from qhw.report.sweep import METRIC_KEYS, REPEAT_KEYS, SweepView, grouped, mean_and_error
from qhw.report.tables import Table, fixed, interval_text, number, without_empty_columns
from qhw.spec.models import Plot
from qhw.store.folder import Folder
lazy from qhw.analysis.over_folds import over_folds
lazy from qhw.analysis.verdict import answer_phrase

type Figure = Chart | RankChart

LEADING_CHARTS = 3
_PREPROCESSING = ("data.scale", "data.range", "data.missing", "data.select")


def _best_baseline(found: Json) -> tuple[str, float | None]:
    scores = {name: own["test_score"] for name, own in found["baselines"].items()}
    return max(scores.items(), key=lambda item: -np.inf if item[1] is None else item[1])


@dataclass(frozen=True)
class SweepStudy:
    folder: Folder

    @cached_property
    def rows(self) -> list[Json]:
        return sweep_rows(self.folder)

    @cached_property
    def view(self) -> SweepView:
        swept = columns_of([point.values for point in self.folder.listing().points])
        return SweepView([row for row in self.rows if row["status"] == "done"], swept)

    @cached_property
    def _common_folder(self) -> str:
        values = (value for point in self.folder.listing().points for value in point.values.values())
        folders = [Path(value).parent for value in values if isinstance(value, str) and Path(value).is_absolute()]
        return os.path.commonpath(folders) + os.sep if folders else ""

    def brief(self, value: object) -> object:
        """Return a swept value; a file's path without the folder that all swept files share."""
        return value.removeprefix(self._common_folder) if isinstance(value, str) else value

    def _label(self, values: Json) -> str:
        """Name a setting briefly: words stand alone, and numbers after their key."""
        shown = ((key, self.brief(value)) for key, value in values.items() if value is not None)
        parts = (
            value
            if isinstance(value, str) and value[:1].isalpha() and value != "auto"
            else f"{key.rpartition('.')[2]} {number(value)}"
            for key, value in shown
        )
        return ", ".join(parts) or "quantum"

    def run_of(self, row: Json) -> Folder:
        return Folder(self.folder.path / row["folder"])

    @cached_property
    def cases(self) -> list[tuple[Json, list[Json]]]:
        """Each setting's swept values, and the rows of its seeds and folds."""
        keys = self.view.keys
        return [(dict(zip(keys, values)), rows) for values, rows in grouped(self.view.rows, keys).items()]

    @cached_property
    def folded(self) -> list[Json]:
        """The result over folds of each setting whose folds are all done."""
        found = []
        for values, rows in self.cases if "fold" in self.view.swept else ():
            repeats = grouped(rows, REPEAT_KEYS).values()
            each = [self.run_of(row).results() for repeat in repeats for row in repeat]
            folds = each[0]["spec"].get("folds")
            if folds and all(len(repeat) == folds for repeat in repeats):
                found.append({"values": values, **over_folds(each, folds)})
        return found

    @cached_property
    def _data_keys(self) -> list[str]:
        return [key for key in self.view.keys if key.startswith("data.") and key not in _PREPROCESSING]

    def _rival_score(self, rival: str, settings: list[list[Json]]) -> float:
        """Return a baseline's mean test score. If settings give it other inputs, cross-validation picks among them."""
        scores = np.array([mean_and_error(rows, f"test_score_{rival}")[0] for rows in settings])
        if not len(ran := np.flatnonzero(np.isfinite(scores))) or not np.ptp(scores[ran]):
            return float(scores[ran[0] if len(ran) else 0])

        def cv_score(at: int) -> float:
            each = (self.run_of(row).results()["baselines"].get(rival, {}).get("cv_score") for row in settings[at])
            return float(np.mean([-np.inf if score is None else score for score in each]))

        return float(scores[max(ran.tolist(), key=cv_score)])

    @cached_property
    def scores(self) -> tuple[list[str], dict[str, Array]]:
        """The data sets' names, and the mean test score on each of every method that ran on all."""
        own = [key for key in self.view.keys if key not in (*self._data_keys, "name")]
        sets, table = grouped(self.view.rows, self._data_keys), dict[str, list[float]]()
        for rows in sets.values():
            for values, same in (settings := grouped(rows, own)).items():
                table.setdefault(self._label(dict(zip(own, values))), []).append(mean_and_error(same, "test_score")[0])
            for key in columns_of(rows):
                rival = key.removeprefix("test_score_")
                if rival != key and rival not in ("ideal", "raw", "untrained", "constant"):
                    table.setdefault(f"tuned {rival}", []).append(self._rival_score(rival, list(settings.values())))
        whole = {name: np.array(found) for name, found in table.items() if np.isfinite(found).sum() == len(sets)}
        return [self._label(dict(zip(self._data_keys, values))) for values in sets], whole

    @cached_property
    def ranking(self) -> Ranking | None:
        """None unless the sweep sets methods against each other on several data sets."""
        keys, (sets, scores) = self.view.keys, self.scores
        contest = "data.source" in keys or any(key.startswith(("feature_map", "kernel")) for key in keys)
        if not contest or self._data_keys == ["data.train"] or len(sets) < 2 or len(scores) < 2:
            return None
        return Ranking.of(list(scores), np.column_stack(list(scores.values())))

    @property
    def _only_result(self) -> Json | None:
        return self.folded[0] if len(self.cases) == 1 and self.folded else None

    @property
    def finding(self) -> str:
        if ranking := self.ranking:
            behind = ranking.behind_the_best
            outcome = f"it is clearly ahead of {'; '.join(behind)}" if behind else "no method is clearly behind it"
            test = f"Friedman's test gives p = {ranking.p_value:.2g}" + " only" * (ranking.p_value >= LEVEL)
            best = f"{ranking.names[0]} has the best mean rank, {ranking.mean_ranks[0]:.2f} of {len(ranking.names)}"
            return f"Over {ranking.data_sets} data sets, {best}. {test}, and {outcome}."
        if (found := self._only_result) and (final := found["kernels"]["final"])["interval"]:
            sentence = (
                f"Over {found['folds']} folds, the kernel's {describe_metric(found)} is {final['test_score']:.3f} (95 "
                f"%: {interval_text(final['interval'])})"
            )
            best, score = _best_baseline(found)
            sentence += "" if score is None else f", against {score:.3f} for the best baseline, {best}"
            return f"{sentence}: {answer_phrase(found['verdict'])}." if found["verdict"] else f"{sentence}."
        return self.view.finding()

    @property
    def answer(self) -> str:
        done = len(self.view.rows)
        return f"{self.finding} {done} of {len(self.rows)} points are done.".strip()

    @property
    def results(self) -> Json:
        """The content of the sweep's results.json."""
        ranks = self.ranking and vars(self.ranking)
        return {"answer": self.answer, **(self._only_result or {}), "settings": self.folded, "ranks": ranks}

    @cached_property
    def _fold_arrays(self) -> list[dict[str, Array]]:
        """Of the only setting's folds under its first seed, in which every row is tested once."""
        rows = self.view.rows[: self._only_result["folds"]] if self._only_result else []
        wanted = ("y_train", "y_test", "predicted_test", "decision_test")
        each = (self.run_of(row).read_arrays("kernels.npz") for row in rows)
        return [{name: arrays[name] for name in wanted if name in arrays} for arrays in each]

    def _methods(self, found: Json) -> Json:
        stages = ("ideal", "raw", "final") if "raw" in found["kernels"] else ("final",)
        kernels = {
            f"quantum, {name}" if len(stages) > 1 else "quantum": own
            for name, own in found["kernels"].items()
            if name in stages
        }
        return {name: own for name, own in (kernels | found["baselines"]).items() if own["interval"]}

    def _scores_chart(self, found: Json) -> Chart:
        methods = self._methods(found)
        series = [
            Series(
                "",
                [at],
                [own["test_score"]],
                "dots",
                [[abs(end - own["test_score"])] for end in own["interval"]],
                COLOURS[3 * (name in found["baselines"])],
            )
            for at, (name, own) in enumerate(methods.items())
        ]
        names = [name.replace("_", " ").removeprefix("quantum, ") for name in methods]
        caption = "Means over the folds, with 95 % intervals that allow for their overlap."
        return Chart("Scores", "", f"test {describe_metric(found)}", series, categories=names, caption=caption)

    def _by_data_set(self) -> Chart:
        sets, scores = self.scores
        best = self.ranking.names[: len(COLOURS)] if self.ranking else []
        numbered = len(sets) > 6
        series = [Series(name, np.arange(len(sets)) + numbered, scores[name], "dots") for name in best]
        caption = "Data sets are numbered as in the table of test scores." * numbered
        return Chart(
            "Test scores", "data set", "test score", series, categories=() if numbered else sets, caption=caption
        )

    @cached_property
    def charts(self) -> tuple[list[Figure], list[Figure]]:
        """The charts that carry the finding, and the rest. Those that the spec asks for all lead."""
        if not self.view.rows:
            return [], []
        asked: list[Figure] = [self.view.chart(Plot(**plot)) for plot in self.folder.listing().plots]
        if self.ranking:
            return [*asked, RankChart(self.ranking), *([] if asked else [self._by_data_set()])], []
        if found := self._only_result:
            return [
                *asked,
                self._scores_chart(found),
                *filter(None, [roc_chart(self._fold_arrays, found["positive_label"])]),
            ], []
        usual: list[Figure] = [] if asked else list(self.view.default_charts())
        return asked or usual[:LEADING_CHARTS], usual[LEADING_CHARTS:]

    def _folds_table(self) -> Table:
        metrics = list(dict.fromkeys(map(describe_metric, self.folded)))
        caption = (
            f"Mean test {' or '.join(metrics)} over the folds. Intervals and verdicts allow for the folds' overlap "
            "(Nadeau and Bengio 2003)"
        )
        if found := self._only_result:
            rows = [
                [name, fixed(own["test_score"]), interval_text(own["interval"])]
                for name, own in self._methods(found).items()
            ]
            reason = f" {found['verdict']['reason']}" if found["verdict"] else ""
            return Table("Scores over folds", ["Method", "Test score", "95 % interval"], rows, f"{caption}.{reason}")
        rows = []
        for found in self.folded:
            final, (best, score) = found["kernels"]["final"], _best_baseline(found)
            scores = fixed(final["test_score"]), interval_text(final["interval"]), f"{best} {fixed(score)}"
            metric = describe_metric(found) if len(metrics) > 1 else "-"
            rows.append([self._label(found["values"]), metric, *scores, describe_verdict(found["verdict"])])
        header = ["Setting", "Metric", "Test score", "95 % interval", "Best baseline", "Verdict"]
        return without_empty_columns("Scores over folds", header, rows, f"{caption}; each setting is tested by itself.")

    @property
    def tables(self) -> list[Table]:
        """Those of the finding, the main one first."""
        tables = []
        if ranking := self.ranking:
            sets, scores = self.scores
            has_one_metric = len(grouped(self.view.rows, list(METRIC_KEYS))) == 1
            ranks = [
                [name, fixed(rank, 2), fixed(score if has_one_metric else None)]
                for name, rank, score in zip(ranking.names, ranking.mean_ranks, ranking.mean_scores)
            ]
            caption = (
                f"Over {len(sets)} data sets, taken as independent. The critical difference "
                f"is {ranking.critical_difference:.2f}."
            )
            header = ["Method", "Mean rank", "Mean test score"]
            tables.append(without_empty_columns("Mean ranks", header, ranks, caption))
            rows = [
                [f"{at + 1}. {name}", *(fixed(scores[own][at]) for own in ranking.names)]
                for at, name in enumerate(sets)
            ]
            tables.append(Table("Test scores", ["Data set", *ranking.names], rows))
        tables += [self._folds_table()] if self.folded else []
        if self._only_result:
            task = self.run_of(self.view.rows[0]).results()["task"]
            tables += filter(None, [confusion_table(self._fold_arrays, task)])
        return tables
