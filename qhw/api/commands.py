"""One function for each command. Each imports what it needs only after the spec has been validated."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike
lazy import numpy as np

from qhw.common import Array, Json
from qhw.common.errors import InputError
from qhw.common.progress import Progress, silent
from qhw.common.threads import cores
from qhw.spec.cases import cases, shrunk
from qhw.spec.imports import ImportOptions
from qhw.spec.loading import Overrides, SpecLike, is_path, load_as, load_spec, parse_overrides
from qhw.spec.models import Experiment, Imported
from qhw.store.folder import SWEEP_MANIFEST, Folder
lazy from qhw.analysis.spectrum import off_diagonal_rmse
lazy from qhw.api.results import Result, SweepResult, get_current_path, load
lazy from qhw.data.sources import load_rows
lazy from qhw.execution.collector import Invocation
lazy from qhw.execution.options import Options
lazy from qhw.execution.plan import Plan
lazy from qhw.experiment import queue
lazy from qhw.experiment.analysing import analyse
lazy from qhw.experiment.pipeline import plan_study, rank_devices, run_experiment, study_for
lazy from qhw.experiment.predicting import predict_rows
lazy from qhw.importing.folder import import_measured
lazy from qhw.probing.running import Probe, run_probe
lazy from qhw.report.pages import write_report, write_sweep_report
lazy from qhw.report.paper.writing import write_paper
lazy from qhw.report.summary import figures
lazy from qhw.store.inbox import reject_replaced_inbox
lazy from qhw.study.reanalysis import check_not_single_fold, check_stored_task
lazy from qhw.study.spec_files import read_spec
lazy from qhw.study.study import Study
lazy from qhw.sweep.running import Runner, Sweep
lazy from qhw.sweep.workers import Workers, workers

PathLike = str | os.PathLike[str]
type Consent = bool | Callable[[Plan], bool]
MIN_POINTS_FOR_PROCESSES = 24  # below, starting them costs more than they save
MAX_AUTOMATIC_JOBS = 8  # each takes its own memory


def _options(yes: Consent, progress: Progress, wait: bool = True, resend_cancelled: bool = False) -> Options:
    confirm = yes if callable(yes) else lambda _: yes is True
    invocation = Invocation(leaves_jobs_out=not wait)
    return Options(confirm, wait, resend_cancelled=resend_cancelled, progress=progress, invocation=invocation)


def _one_study(spec: Experiment) -> Study:
    """Return the study of a spec, or that of a sweep's first point."""
    return Sweep.of(spec).points[0].study if spec.is_sweep else Study.of(spec)


def _run_sweep(spec: Experiment, out: Path | None, options: Options, pool: Workers) -> Path:
    sweep = pool.nearby(partial(Sweep.of, out=out), spec)  # which spares this process the import of scikit-learn
    folder = Folder(out or sweep.default_folder())
    with folder.writing(SWEEP_MANIFEST):
        Runner(sweep, folder, options).run(sweep.batches(folder, write_report), pool)
        write_sweep_report(folder)
    return folder.path


def run(
    spec: SpecLike,
    out: PathLike | None = None,
    *,
    overrides: Overrides = (),
    small: bool = False,
    yes: Consent = False,
    wait: bool = True,
    resend_cancelled: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Result | SweepResult:
    """Run an experiment or a sweep, or resume it.

    `spec` is a YAML file, a dict or an Experiment, and `overrides` maps dotted keys to values. On a QPU
    nothing is sent, and elsewhere no simulation of over an hour begins, unless `yes` is True or a function that
    returns True for the plan. `small` runs a quick trial, `wait=False` returns once the jobs are submitted,
    `jobs` is the number of local processes, and `cluster` is the address of a Dask scheduler.
    """
    experiment, path = load_spec(spec, overrides), None if out is None else Path(out)
    if small:
        own_file = is_path(experiment.data.source) and Path(experiment.data.source).is_file()
        experiment = shrunk(experiment, len(load_rows(experiment.data, experiment.seed).x) if own_file else None)
    if jobs is None:
        many = experiment.backend.simulated_by_qhw and len(cases(experiment)) >= MIN_POINTS_FOR_PROCESSES
        jobs = min(cores(), MAX_AUTOMATIC_JOBS) if many else 1
    with workers(jobs, cluster) as pool:
        options = _options(yes, progress, wait, resend_cancelled)
        if experiment.is_sweep:
            return SweepResult(_run_sweep(experiment, path, options, pool))
        return Result(run_experiment(experiment, path, replace(options, spread=pool.spread), write_report).path)


def plan(
    spec: SpecLike,
    out: PathLike | None = None,
    *,
    overrides: Overrides = (),
    rank: bool = False,
    progress: Progress = silent,
) -> Plan:
    """Validate, compile, and forecast cost and error. No job is sent.

    With `out`, plan to resume the run there. With `rank`, plan on the best device within reach, and list the forecast
    on each in the plan's `ranking`.
    """
    experiment = load_spec(spec, overrides)
    options, path = _options(False, progress), None if out is None else Path(out)
    if rank:
        return rank_devices(_one_study(experiment), options).with_time_noted()
    if not experiment.is_sweep:
        return plan_study(study_for(experiment, path), path, options).with_time_noted()
    sweep = Sweep.of(experiment, path)
    return sweep.total(
        sweep.plans(sweep.batches(Folder(path) if path else None, lambda _: None), options, advises=True)
    ).with_time_noted()


def probe(
    spec: SpecLike,
    out: PathLike | None = None,
    *,
    overrides: Overrides = (),
    yes: Consent = False,
    wait: bool = True,
    resend_cancelled: bool = False,
    progress: Progress = silent,
) -> Probe:
    """Measure the device with this spec's own circuit, in at most 10 QPU seconds, or resume doing so.

    The result says how fast the device is, which regions work, whether packed copies disturb each other, and whether
    twirling, decoupling and a shorter delay help. `yes` and `wait` are as for `run`.
    """
    study, options = _one_study(load_spec(spec, overrides)), _options(yes, progress, wait, resend_cancelled)
    return run_probe(study, None if out is None else Path(out), options)


def analyze(path: PathLike, *, overrides: Overrides = (), progress: Progress = silent) -> Result | SweepResult:
    """Mitigate, analyse and report again from stored counts, with no backend."""
    check_not_single_fold(directory := Folder(Path(path)))
    _analyze_directory(directory, overrides, progress)
    return load(path)


def _analyze_directory(folder: Folder, overrides: Overrides, progress: Progress) -> None:
    if folder.has(SWEEP_MANIFEST):
        swept = {key for point in folder.listing().points for key in point.values}
        overrides = parse_overrides(overrides)
        for key in overrides:
            if any(f"{a}.".startswith(f"{b}.") for other in swept for a, b in ((key, other), (other, key))):
                raise InputError(f"--set {key}: the sweep varies this key. Change the sweep, and repeat `qhw run`.")
        with folder.writing(SWEEP_MANIFEST):
            names = [Path(point.folder or "-").name for point in folder.listing().points if not point.error]
            runs = [run for name in names if (run := Folder(folder.path / name)).has("report.html")]
            for run in runs:  # so that a task that one point cannot score overwrites no other point
                check_stored_task(run, overrides)
            for run in runs:
                _analyze_directory(run, overrides, progress)
            write_sweep_report(folder)
    else:
        folder.manifest()
        for directory in folder.list_job_directories():
            reject_replaced_inbox(directory, "To read it, repeat `qhw run`.")
        with folder.writing():
            analyse(folder, read_spec(folder, overrides), progress)
            write_report(folder)


def predict(
    path: PathLike,
    data: PathLike | ArrayLike,
    *,
    yes: Consent = False,
    resend_cancelled: bool = False,
    as_text: bool = False,
    probabilities: bool = False,
    overrides: Overrides = (),
    progress: Progress = silent,
) -> Array:
    """Predict labels or values for new rows: a file, an array or a data frame with the columns of the run's data.

    With `probabilities`, each row gets one for every class, in the sorted order of their labels.
    With `as_text`, classes that are numbers come back as the run's file spelt them, such as "+1". A folder
    cannot keep a backend, sampler or noise model that was given from Python, so give it again in `overrides`,
    such as `{"backend.device": backend}`.
    """
    rows = Path(data) if isinstance(data, str | os.PathLike) else data
    options = _options(yes, progress, resend_cancelled=resend_cancelled)
    directory = Folder(get_current_path(path))
    return predict_rows(directory, rows, options, as_text, parse_overrides(overrides), probabilities)


def import_counts(
    source: PathLike,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    ideal: PathLike | None = None,
    data: PathLike | None = None,
    qubits: int | None = None,
    points: int | None = None,
    order: str | None = None,
    kernel: str | int | None = None,
    test: PathLike | None = None,
    shots: int | None = None,
    survival: float | None = None,
    circuit: PathLike | None = None,
    device: PathLike | None = None,
    overrides: Overrides = (),
    progress: Progress = silent,
) -> Result:
    """Make a run folder from counts, a saved Runtime result or a Gram matrix that was measured elsewhere.

    `labels`, `ideal` and `data` are files in the order of the points, and `test` holds the test points against the
    training points. `points` is the number of training points, where the file does not show it, and `order` is the
    order of the circuits in a file that names no pairs. `kernel` selects one of several kernels in a file, by name or
    by number from 1. `qubits` and `shots` give a Gram matrix its noise floor and its error bars. `survival` replaces
    the diagonal as the measure of damping; or it is forecast from a `circuit` file and a `device`.
    """
    spec = load_as(Imported, {"name": Path(source).name.partition(".")[0] or "import"}, overrides)
    files = {"labels": labels, "ideal": ideal, "data": data, "test": test, "circuit": circuit, "device": device}
    given = {"qubits": qubits, "points": points, "order": order, "shots": shots, "survival": survival}
    given["kernel"] = None if kernel is None else str(kernel)
    options = load_as(ImportOptions, {"source": source, **files, **given})
    folder = Folder(Path(out))
    with folder.writing():
        import_measured(options, folder, spec)
        analyse(folder, spec, progress)
        write_report(folder)
    return Result(out)


def paper(path: PathLike) -> Path:
    """Write the methods, tables, figures and references of a run or a sweep as LaTeX, and return their folder.

    That is `paper` within `path`. Its paper.tex joins the parts, and compiles as it is.
    """
    stored = load(get_current_path(path))
    if not stored.complete:
        raise InputError(f"{path} is not complete, so there is nothing to publish yet. Repeat `qhw run`.")
    return write_paper(Folder(stored.path))


def status(path: PathLike) -> Json:
    """Return the jobs of a run or a sweep, the QPU seconds charged and reserved, and whether it is complete."""
    return queue.status(Path(path))


def cancel(path: PathLike) -> int:
    """Cancel the jobs that have not finished, and return how many. They are not sent again unasked."""
    return queue.cancel(Path(path))


def compare(*paths: PathLike | Iterable[PathLike]) -> list[Json]:
    """Return a dict of figures for each run. Runs on the same points also get their RMSE from the first."""
    listed = [path for given in paths for path in ([given] if isinstance(given, str | os.PathLike) else given)]
    loaded = (path if isinstance(path, Result | SweepResult) else load(path) for path in listed)
    runs = [run for stored in loaded for run in ([stored] if isinstance(stored, Result) else stored.runs)]
    if not runs:
        raise InputError("There is no finished run to compare.")
    rows = []
    for run in runs:
        rows.append({"run": str(run.path), **figures(run.results)})
        mine, first = run.kernels, runs[0].kernels
        same_points = mine["x_train"].shape == first["x_train"].shape and np.allclose(mine["x_train"], first["x_train"])
        if run is not runs[0] and same_points:
            rows[-1]["rmse_from_first"] = off_diagonal_rmse(mine["final_train"], first["final_train"])
    return rows
