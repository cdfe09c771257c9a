"""Looking at a run's jobs, and cancelling them, while another process may be driving it."""

from pathlib import Path

from qhw.common import Json
from qhw.common.errors import InputError, QhwError
from qhw.execution.tracker import Cancellation, Tracker
from qhw.providers.base import Context, Provider, Refused, Unreachable
from qhw.providers.table import provider_for
from qhw.spec.measuring import FROM_PYTHON, Backend
from qhw.spec.models import Experiment
from qhw.spec.settings import Settings
from qhw.store.folder import MANIFEST, SWEEP_MANIFEST, Folder
from qhw.store.ledger import State
from qhw.store.manifest import counts_file
from qhw.study.spec_files import read_spec


def _runs_in(folder: Folder) -> list[Folder]:
    """Return the run at this path, or the points of a sweep, or what estimators have measured there."""
    if folder.has(SWEEP_MANIFEST) or (not folder.has(MANIFEST) and folder.points()):
        return folder.points()
    folder.manifest()
    return [folder]


def _external_provider(folder: Folder) -> Provider | None:
    """Return the provider that holds the run's jobs, or None if they ran here."""
    manifest = folder.manifest()
    if folder.has("spec.yaml"):
        spec = read_spec(folder)
        settings = Settings.of(spec) if isinstance(spec, Experiment) else Settings(Backend())
    else:  # an estimator's folder
        kind = manifest.identity["backend"]["kind"]
        settings = Settings(Backend.model_construct(kind=kind, account=manifest.account, device=FROM_PYTHON))
    if not settings.backend.runs_circuits or manifest.external is False:
        return None
    provider = provider_for(settings, Context(manifest.instance))
    return provider if provider.traits.external else None


def _jobs(own: Folder, provider: Provider | None, warnings: list[str]) -> list[Json]:
    attempts, rows = own.ledger.attempts(), []
    for job in own.ledger.jobs():
        mine = [attempt for attempt in attempts if attempt.job == job.name]
        last = next((attempt for attempt in reversed(mine) if attempt.state != State.DUPLICATE), None)
        is_submitted = last is not None and last.state == State.SENT  # withdrawn or not: cancelling may have failed
        is_cancelled = job.withdrawn and not (is_submitted and provider and provider.traits.charges)
        state = "cancelled" if is_cancelled else last.state if last else "unsent"
        if own.has(counts_file(job.name)):
            state = "collected"
        elif state == State.SENT and provider and last and not warnings:
            try:
                state = provider.within(own.path).status(str(last.remote)).state
            except (InputError, Refused, Unreachable) as error:
                warnings.append(f"The queue could not be asked, so this is the ledger's last word. {error}")
        rows.append(
            {
                "job": job.name,
                "state": str(state),
                "id": last.remote if last and provider else None,
                "forecast_seconds": round(job.seconds, 1),
                "charged_seconds": sum(attempt.used or 0 for attempt in mine),
                "reserved_seconds": sum(attempt.reserved for attempt in mine if attempt.used is None),
                "note": last.note if last else "",
            }
        )
    return rows


def status(path: Path) -> Json:
    folder, cap = Folder(path), None
    jobs: list[Json] = []
    warnings: list[str] = []
    for run in _runs_in(folder):
        provider = _external_provider(run)
        if provider and provider.traits.charges and run.has("spec.yaml"):
            cap = provider.settings.shots.max_qpu_seconds
        for ledger in run.own_ledgers():
            jobs += [{"run": run.path.name, **row} for row in _jobs(Folder(ledger.path.parent), provider, warnings)]
    if folder.has(SWEEP_MANIFEST):
        complete = all(point.folder and Folder(path / point.folder).finished for point in folder.listing().points)
    else:
        complete = folder.finished if folder.has(MANIFEST) else all(job["state"] == "collected" for job in jobs)
    totals = {key: sum(job[key] for job in jobs) for key in ("charged_seconds", "reserved_seconds")}
    return {"complete": complete, "jobs": jobs, **totals, "max_qpu_seconds": cap, "warnings": warnings}


def cancel(path: Path) -> int:
    """Cancel the unfinished jobs of a run or a sweep, and return how many were stopped or withdrawn.

    Raises QhwError, after every job has been tried, if any could not be cancelled.
    """
    runs, cancellation = _runs_in(Folder(path)), Cancellation()
    Folder(path).mark_cancelled()  # first, so that a driver sends no further round or point
    for run in runs:
        with cancellation.record_failure(f"the jobs in {run.path}"):
            if (provider := _external_provider(run)) is None:
                continue
            for ledger in run.own_ledgers():
                with cancellation.record_failure(f"the jobs in {ledger.path.parent}"):
                    Tracker(ledger, provider.within(ledger.path.parent)).cancel_all(cancellation)
    if cancellation.failures:
        details = "".join(f"  {failure}\n" for failure in cancellation.failures)
        raise QhwError(
            f"Cancelled {cancellation.cancelled_count} job(s). These could not be cancelled, and may still run and be "
            f"charged:\n{details}Repeat the command, or cancel them in the provider's own list of jobs."
        )
    return cancellation.cancelled_count
