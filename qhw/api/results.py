"""Runs and sweeps, as Python sees them. Each holds the values that its directory had when it was returned."""

import os
from pathlib import Path
from typing import Any, Self

lazy from matplotlib import pyplot

from qhw.common import Array, Json
from qhw.common.errors import InputError, suggest
from qhw.report import pages, run, tables
from qhw.report.study import Figure, SweepStudy
from qhw.store.folder import SWEEP_MANIFEST, Folder

PathLike = str | os.PathLike[str]
MAX_SWEEP_KERNEL_BYTES = 2**28
"""The size of all kernels of a sweep up to which they are loaded with it. Above it, each is read on first use."""


class _Stored:
    """What a run and a sweep have in common: a folder with a report."""

    _complete: bool
    _answer: str

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._folder = Folder(self.path.absolute())

    @property
    def report(self) -> Path:
        """The path of report.html. Raises InputError if a later call has replaced the results in the folder."""
        return get_current_path(self) / "report.html"

    @property
    def complete(self) -> bool:
        """Whether all jobs had been collected and analysed, as `status` reports it."""
        return self._complete

    @property
    def answer(self) -> str:
        """The result in one sentence."""
        return self._answer

    @property
    def table(self) -> tables.Table:
        raise NotImplementedError

    @property
    def charts(self) -> dict[str, Figure]:
        raise NotImplementedError

    def _is_current(self) -> bool:
        """Return whether the folder still holds the results of this object."""
        raise NotImplementedError

    def plot(self, name: str | None = None, ax: Any = None) -> Any:
        """Draw the chart of that name, by default the first, on matplotlib axes, and return the axes."""
        charts = self.charts
        if (name := name or next(iter(charts), "")) not in charts:
            raise InputError(f"There is no chart called {name!r}. {suggest(name, charts)}")
        if ax is None:
            ax = pyplot.gca()
        return charts[name].draw(ax)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path}: {self.answer}>"

    def _repr_html_(self) -> str:
        return pages.summary_html(self.answer, self.table if self.complete else None)


class Result(_Stored):
    """A run, as `run` and `load` return it. `path` is its folder, and it can stand wherever a path can.

    It keeps its values when a later call changes the folder.
    """

    def __init__(self, path: PathLike) -> None:
        self._read_results(path)
        self._load_kernels()

    @classmethod
    def _load_without_kernels(cls, path: Path) -> Self:
        result = cls.__new__(cls)
        result._read_results(path)
        return result

    def _read_results(self, path: PathLike) -> None:
        super().__init__(path)
        directory = self._folder
        self._results = directory.results() if directory.has("results.json") else None
        self._results_digest = directory.compute_results_digest()
        self._kernels: dict[str, Array] | None = None
        self._complete = directory.finished
        sentences = [self._results["answer"]] if self._results else []
        if not self._complete:
            sentences += ["The jobs have not all been collected yet.", directory.awaited()]
        self._answer = " ".join(sentences).strip()

    def _load_kernels(self) -> None:
        if self._results is not None and self._folder.has("kernels.npz"):
            self._kernels = self._folder.read_arrays("kernels.npz")

    def _is_current(self) -> bool:
        return self._results_digest in (None, self._folder.compute_results_digest())

    @property
    def results(self) -> Json:
        """The content of results.json: scores, errors, cost and verdict."""
        if self._results is None:
            raise InputError(
                f"{self.path} had no results yet when this Result was returned. Repeat `qhw.run`, or see "
                "`qhw.status`; `qhw.load` reads the folder again."
            )
        return self._results

    @property
    def kernels(self) -> dict[str, Array]:
        """The arrays of kernels.npz by name, such as "final_train", "ideal_test" and "y_train"."""
        if self.results and self._kernels is None:
            get_current_path(self)
            self._kernels = self._folder.read_arrays("kernels.npz")
        assert self._kernels is not None
        return self._kernels

    @property
    def table(self) -> tables.Table:
        """The report's table of stages and baselines."""
        return tables.stage_table(self.results)

    @property
    def charts(self) -> dict[str, Figure]:
        """The report's charts by the names that `plot` takes, such as "entries" and "scores"."""
        return dict(run.charts(self.results, self.kernels))


class SweepResult(_Stored):
    """A sweep, as `run` and `load` return it. `path` is its folder, which holds a run for each point.

    It keeps its values when a later call changes the folder.
    """

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        study = SweepStudy(self._folder)
        self._rows, self._results, self._answer = study.rows, study.results, study.answer
        self._warnings = pages.sweep_warnings(study)
        self._table = next(iter(study.tables), None) or study.view.tables()[-1]
        self._charts = {chart.title: chart for charts in study.charts for chart in charts}
        self._listing = self._folder.listing()
        self._runs = [Result._load_without_kernels(self.path / row["folder"]) for row in study.view.rows]
        self._complete = len(self._runs) == len(self._rows) and all(result.complete for result in self._runs)
        kernel_files = (file for result in self._runs for file in result.path.glob("kernels.npz"))
        if sum(file.stat().st_size for file in kernel_files) <= MAX_SWEEP_KERNEL_BYTES:
            for result in self._runs:
                result._load_kernels()

    def _is_current(self) -> bool:
        return self._listing == self._folder.listing() and all(result._is_current() for result in self._runs)

    @property
    def results(self) -> Json:
        """The content of results.json: the finding, each setting's scores and verdict over folds, and mean ranks."""
        return self._results

    @property
    def rows(self) -> list[Json]:
        """The rows of summary.csv: a dict for each point, ready for pandas.DataFrame."""
        return self._rows

    @property
    def warnings(self) -> list[str]:
        """The notes that the sweep's report shows."""
        return self._warnings

    @property
    def runs(self) -> list[Result]:
        """The Result of each point that has finished."""
        return list(self._runs)

    @property
    def table(self) -> tables.Table:
        """The report's main table: of ranks, of scores over folds, or of points."""
        return self._table

    @property
    def charts(self) -> dict[str, Figure]:
        """The report's charts by their titles, which `plot` takes."""
        return dict(self._charts)


def get_current_path(path: PathLike) -> Path:
    """Return `path` as a Path. Raise InputError if it is a result whose folder a later call has changed."""
    if isinstance(path, _Stored) and not path._is_current():
        raise InputError(
            f"{path.path} now holds the results of a later call, not those of this {type(path).__name__}. Repeat its "
            "`qhw.run`, which reuses the counts; or pass its `path` to use the later results."
        )
    return Path(path)


def load(path: PathLike) -> Result | SweepResult:
    """Open a stored run or sweep from its folder. Nothing is measured or analysed again."""
    folder = Folder(Path(path))
    if folder.has(SWEEP_MANIFEST):
        return SweepResult(path)
    folder.manifest()
    return Result(path)
