"""Measuring a study into its folder: its training, its kernel's rounds and its heads."""

from dataclasses import replace
from functools import cache, partial

from qhw.common import Json
from qhw.common.progress import silent
from qhw.execution.apparatus import Apparatus
from qhw.execution.measurer import Measurer, Waiting, consent_to, unsent
from qhw.execution.options import Options
from qhw.execution.plan import Plan
from qhw.execution.rounds import Round
from qhw.experiment import records
from qhw.experiment.first_job import (
    TrainingWatch,
    collect_first,
    fit_rest,
    is_agreed,
    pace_by_dry_run,
    room_if_unwatched,
)
from qhw.experiment.pilot import sensitive_pairs
from qhw.planning.advice import with_advice
from qhw.planning.outlook import forecast_record, with_best_bandwidth
from qhw.planning.planner import Planner
from qhw.planning.ranking import best_planner
from qhw.providers.base import Offer
from qhw.providers.table import provider_for
from qhw.schemes.base import Request
from qhw.store.folder import Folder
from qhw.store.inbox import reject_replaced_inbox
from qhw.store.manifest import Cost, Manifest, PlannedRound, counts_file, total
from qhw.study.fitting import cost_of_steps, train_by_measuring
from qhw.study.head import head_folder
from qhw.study.spec_files import holds_spec, write_spec
from qhw.study.study import Study


def open_planner(
    study: Study, folder: Folder, manifest: Manifest | None, options: Options, offline: bool = False
) -> Planner:
    """Return a planner on the folder's own circuit if its run has begun, and otherwise on the best device."""
    if manifest:
        overrun = folder.ledger.overrun() if study.traits.charges and (manifest.pace or study.spec.training) else 0.0
        return Planner(study, Apparatus.restore(study.settings, folder, options), manifest.working, overrun)
    provider = provider_for(study.settings, options.context())
    offers = [Offer(study.device)] if study.device else provider.devices(offline)
    offers = [offer for offer in offers if offer.device.name == options.invocation.device] or offers
    if len(offers) == 1:
        apparatus = Apparatus.for_offer(provider, study.encoding, offers[0], study.keeps_outcomes, options.progress)
        return with_best_bandwidth(Planner(study, apparatus))
    planner = best_planner(study, provider, offers, options.progress)
    options.invocation.device = planner.apparatus.compiled.device.name
    return with_best_bandwidth(planner)


def replannable(planner: Planner, folder: Folder, manifest: Manifest) -> Manifest:
    """Return the manifest with its last rounds provisional again, if the budget changed before they were sent."""
    if manifest.budget == planner.budget or not manifest.rounds or not planner.apparatus.traits.charges:
        return manifest
    tried, rounds = {attempt.job for attempt in folder.ledger.attempts()}, list(manifest.rounds)
    for at in reversed(range(1, len(rounds))):
        if any(name in tried or folder.has(counts_file(name)) for name in rounds[at].job_names):
            break
        rounds[at] = rounds[at].replace(provisional=True)
    return manifest.replace(rounds=rounds)


def _discard_provisional(folder: Folder, manifest: Manifest) -> None:
    for planned in (planned for planned in manifest.rounds if planned.provisional):
        if (file := folder.path / f"rounds/{planned.name}.npz").exists():
            folder.ledger.forget(planned.job_names)
            file.unlink()


def _heads_unsent(planner: Planner, folder: Folder) -> Cost:
    return total(unsent(head_folder(folder, head.spec), head.rounds) for head in planner.heads)


def remaining(planner: Planner, folder: Folder, rounds: list[PlannedRound]) -> Cost:
    """Return the cost of what has yet to be sent, of training, the kernel and heads."""
    steps = planner.training - cost_of_steps(folder, only_sent=True) if planner.study.trainer else Cost()
    return steps + unsent(folder, rounds) + _heads_unsent(planner, folder)


def _begin(folder: Folder, planner: Planner, planned: Json) -> Manifest:
    study = planner.study
    more: Json = {"landmarks": None if study.landmarks is None else study.landmarks.tolist()}
    if study.scheme.unit == "point":
        more["reference"] = study.scheme.request_kernel(study.encoding, study.angles, study.shape).reference.tolist()
    return records.begin(folder, study, **planner.apparatus.store(folder), **planned, **more)


def _request(study: Study, folder: Folder, manifest: Manifest, planned: PlannedRound) -> Request:
    shape = replace(study.shape, landmarks=manifest.landmark_rows)
    request = study.scheme.request_kernel(study.encoding, study.angles, shape)
    if planned.focus:
        return replace(request, pairs=sensitive_pairs(study, folder, manifest, request.pairs))
    if planned.first or any(one.folded for one in manifest.rounds):
        request = replace(request, anchors=None)
    return replace(request, only=planned.entries, least_survival=planned.survival or request.least_survival)


def _built(planner: Planner, measurer: Measurer, rounds: list[PlannedRound]) -> list[Round]:
    request = partial(_request, planner.study, measurer.folder, measurer.folder.manifest())
    return [measurer.round(one.name, one.shots, partial(request, one), one.copies, one.folded) for one in rounds]


def _collect(planner: Planner, measurer: Measurer) -> bool:
    """Run the manifest's rounds and the heads; return whether all counts are in.

    A focused round is built from the counts of the even ones, so it waits for them. Provisional rounds are left
    out, and the heads wait with them for the first job.
    """
    folder, done = measurer.folder, True
    for focus in (False, True):
        manifest = folder.manifest()
        if not (done and (stage := [one for one in manifest.rounds if one.focus == focus and not one.provisional])):
            continue
        built = _built(planner, measurer, stage)
        if stage[-1].first and manifest.rounds[-1].provisional:
            return collect_first(planner, measurer, built)
        jobs = {one.name: len(one.ends) * one.passes for one in built}
        rounds = [
            one.replace(cost=replace(one.cost, jobs=jobs.get(one.name, one.cost.jobs))) for one in manifest.rounds
        ]
        if rounds != manifest.rounds:  # they were planned under other job limits
            folder.write_manifest(manifest.replace(rounds=rounds))
        later = total(one.cost for one in rounds if one.focus and not focus) + _heads_unsent(planner, folder)
        done = measurer.collect(built, later.qpu_seconds, room_if_unwatched(planner, manifest))
    for at, head in enumerate(planner.heads, 1):
        done &= head.measure(measurer, sum(later.cost.qpu_seconds for later in planner.heads[at:]))
    return done


def _after_dry_run(planner: Planner, measurer: Measurer, manifest: Manifest) -> Manifest | None:
    """Plan a run's rounds again at the pace of a free dry run; None unless one is due and on offer."""
    folder, rounds = measurer.folder, manifest.rounds
    if manifest.pace or not rounds[0].first or folder.has(f"rounds/{rounds[0].name}.npz"):
        return None
    whole = measurer.build("dry-run", rounds[1].shots, _request(planner.study, folder, manifest, rounds[1]))
    if (pace := pace_by_dry_run(measurer, whole)) is None:
        return None
    paced = Planner(planner.study, replace(planner.apparatus, pace=pace))
    rounds = paced.rounds(None)
    return folder.write_manifest(manifest.replace(pace=pace, rounds=rounds, **forecast_record(paced, rounds)))


def measure(study: Study, folder: Folder, manifest: Manifest | None, options: Options) -> None:
    """Get all the study's counts into the folder, or raise Waiting if jobs are left in the queue.

    A new folder stays empty unless the user agrees to the plan.
    """
    if manifest:  # the inbox files of the kernel's rounds are read again, but those of training steps cannot be
        reject_replaced_inbox(
            folder.path,
            "Training has already used them: to train on other counts, give a new --out.",
            {name for planned in manifest.rounds for name in planned.job_names},
        )
    planner = open_planner(study, folder, manifest, options)
    study, manifest = planner.study, manifest and replannable(planner, folder, manifest)
    apparatus, rounds = planner.apparatus, planner.rounds(manifest)
    to_send = remaining(planner, folder, rounds)
    agreed = (
        manifest is not None
        and manifest.rounds == rounds
        and manifest.budget == planner.budget
        and is_agreed(study, folder, manifest, to_send)
    )
    forecast = cache(partial(forecast_record, planner, rounds))
    plan = cache(lambda: planner.plan(rounds, forecast()))
    asking = replace(options, confirm=lambda _: True) if agreed else options

    def shown() -> Plan:
        whole = plan() if agreed else with_advice(plan(), planner, rounds)
        return replace(whole, to_send=remaining(planner, folder, rounds))

    consent = consent_to(shown, folder, apparatus, asking)
    measurer = Measurer(folder, apparatus, options, consent)
    if not apparatus.traits.external and to_send.jobs:
        left = plan().simulation["core_seconds"] * to_send.circuits / plan().cost["circuits"]
        options.require_patience(replace(plan(), simulation={**plan().simulation, "core_seconds": left}))
    if manifest is None or manifest.rounds != rounds or (rounds[-1].provisional and manifest.budget != planner.budget):
        plan()  # it refuses what cannot fit
        if manifest is None or study.trainer is None:
            consent()
        if study.trainer:
            # The kernel's rounds depend on where training ends, so they are fixed only after it.
            manifest = manifest or _begin(folder, planner, {})
            quiet = options if apparatus.traits.external else replace(options, progress=silent)
            trained = train_by_measuring(
                study, replace(measurer, options=quiet), options.progress, TrainingWatch(planner, measurer, plan())
            )
            consent()
            seconds = remaining(planner, folder, rounds).qpu_seconds
            return measure(trained, folder, manifest, options.having_agreed_to(seconds))
        planned = {"rounds": rounds, "budget": planner.budget, "notes": planner.lasting_notes, **forecast()}
        if manifest:
            _discard_provisional(folder, manifest)
        if rounds[-1].provisional:
            planned["agreed_seconds"] = sum(ledger.committed() for ledger in folder.own_ledgers()) + to_send.qpu_seconds
        manifest = folder.write_manifest(manifest.replace(**planned)) if manifest else _begin(folder, planner, planned)
        write_spec(folder, study.spec)
        if paced := _after_dry_run(planner, measurer, manifest):
            return measure(study, folder, paced, options.having_agreed_to(to_send.qpu_seconds))
    elif apparatus.traits.charges and not holds_spec(folder, study.spec) and to_send.jobs:
        consent()  # before the results of the earlier spec make way
    if to_send.jobs or not folder.has("results.json"):  # otherwise the analysis may yet refuse this spec
        write_spec(folder, study.spec)
    held_back = any(one.provisional and one.shots for one in rounds)
    if held_back and options.waits_for_first_job:
        measurer = replace(measurer, options=replace(options, wait=True))
    elif apparatus.traits.charges and planner.heads and options.wait:  # heads join the queue before any waiting
        _collect(planner, replace(measurer, options=replace(options, wait=False)))
        again = replace(options, resend_cancelled=False, shared_ledgers=folder.ledgers_beside(folder))
        measurer = replace(measurer, options=again)
    if not _collect(planner, measurer):
        raise Waiting
    if rounds[-1].provisional:
        built = _built(planner, measurer, [one for one in rounds if not one.provisional])
        return measure(study, folder, fit_rest(planner, measurer, built), replace(options, resend_cancelled=False))
    return None
