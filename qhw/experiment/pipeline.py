"""One experiment from its spec to its results."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.common.progress import Event
from qhw.execution.measurer import Waiting
from qhw.execution.options import Options
from qhw.execution.plan import Plan
from qhw.experiment import records
from qhw.experiment.analysing import analyse
from qhw.experiment.first_job import is_agreed
from qhw.experiment.measuring import measure, open_planner, remaining, replannable
from qhw.experiment.reuse import FinishedRuns
from qhw.planning.advice import with_advice
from qhw.planning.outlook import forecast_record, with_best_bandwidth
from qhw.planning.ranking import best_planner
from qhw.planning.resources import exact_plan
from qhw.planning.rounds import LowerBudget
from qhw.providers.table import provider_for
from qhw.spec.models import Experiment
from qhw.store.folder import Folder
from qhw.study.earlier import as_begun, begun_earlier
from qhw.study.fitting import train_in_simulation
from qhw.study.study import Study


def plan_study(study: Study, out: Path | None, options: Options, advises: bool = True) -> Plan:
    """Plan a study; with `out`, plan to resume or add to the run there. Advice takes longer than the rest."""
    if not study.spec.backend.runs_circuits:
        return exact_plan(study)
    folder = Folder(out or Path())
    study, manifest = records.reopen(folder, study) if out else (study, None)
    trained = train_in_simulation(study, None, options.progress)
    planner = open_planner(trained, folder, manifest, options, offline=True)
    manifest = manifest and replannable(planner, folder, manifest)
    rounds = planner.rounds(manifest)
    plan = planner.plan(rounds, forecast_record(planner, rounds))
    plan = with_advice(plan, planner, rounds) if advises else plan
    if manifest is None:
        return plan
    to_send = remaining(planner, folder, rounds)
    return replace(
        plan, to_send=to_send, agreed=manifest.rounds == rounds and is_agreed(study, folder, manifest, to_send)
    )


def rank_devices(study: Study, options: Options) -> Plan:
    """Plan a study on every device within reach, and return the best plan with the ranking of all."""
    if not study.spec.backend.runs_circuits:
        raise InputError("There is no device to rank: backend.kind is exact. Set it to ibm, or to aer for snapshots.")
    provider, trained = (
        provider_for(study.settings, options.context()),
        train_in_simulation(study, None, options.progress),
    )
    planner = with_best_bandwidth(best_planner(trained, provider, provider.within_reach(), options.progress))
    rounds = planner.rounds(None)
    return with_advice(planner.plan(rounds, forecast_record(planner, rounds)), planner, rounds)


def run_study(folder: Folder, study: Study, options: Options, finish: Callable[[Folder], None]) -> bool:
    """Measure and analyse; return whether the run is complete. `finish` runs on a complete one, under the lock."""
    with folder.writing():
        study, manifest = records.reopen(folder, study)
        manifest = manifest and records.update_inputs(folder, manifest, study)
        measured = study.spec.backend.runs_circuits
        if manifest and study.traits.charges:
            options = replace(options, shared_ledgers=folder.ledgers_beside(folder))
        if manifest is None and (not measured or (study.trainer and not study.trainer.sampled)):
            options.require_patience(exact_plan(study))  # which also refuses what the machine cannot hold
        if measured:
            if not folder.finished:  # results from the middle of a run must not pass for its last
                folder.clear_derived()
            try:
                measure(train_in_simulation(study, folder, options.progress), folder, manifest, options)
            except Waiting:
                return False
        elif manifest is None:
            records.begin(folder, train_in_simulation(study, folder, options.progress))
        analyse(folder, study.spec, options.progress)
        finish(folder)
    return True


def study_for(spec: Experiment, out: Path | None) -> Study:
    """Return the study of a spec that runs in `out`, or else in a folder under runs/."""
    folders = [Folder(out)] if out else Folder(records.RUNS).points()
    return as_begun(Study.of(spec), spec, begun_earlier(folders))


def run_experiment(spec: Experiment, out: Path | None, options: Options, finish: Callable[[Folder], None]) -> Folder:
    options.progress(Event("Reading data"))
    study = study_for(spec, out)
    folder = Folder(out or records.default_folder(study))
    is_new = out is None and not folder.path.exists()
    if is_new and (source := FinishedRuns.of_sweeps().serving(study) or records.find_paid_run(study)):
        # Aside first, so that half a copy is never taken for the run.
        with tempfile.TemporaryDirectory(dir=folder.path.parent, prefix=".") as aside:
            source.copy_record_to(copied := Folder(Path(aside, "run")), None)  # the ledger becomes its own
            copied.path.rename(folder.path)
    try:
        run_study(folder, study, options, finish)
    except LowerBudget:
        if out is not None or study.traits.external:
            raise
        # Simulated shots are free, so a smaller budget gets a folder of its own.
        folder = Folder(folder.path.with_name(f"{folder.path.name}-{digest(spec.shots)[:4]}"))
        run_study(folder, study, options, finish)
    return folder
