"""Planning a sweep, and handing its batches out."""

from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.common.files import write_bytes
from qhw.common.progress import Event, silent
from qhw.execution.collector import Invocation
from qhw.execution.options import Options
from qhw.execution.plan import LONG_SECONDS, Plan, check_cap
from qhw.experiment import records
from qhw.experiment.pipeline import plan_study
from qhw.experiment.reuse import FinishedRuns
from qhw.planning.resources import rough_seconds
from qhw.spec.given_rows import is_given
from qhw.spec.loading import plain
from qhw.spec.models import Experiment
from qhw.store.folder import AFTER_MANIFEST, MANIFEST, SWEEP_MANIFEST, Folder, safe_name
from qhw.store.inbox import has_replaced_inbox
from qhw.store.manifest import Cost, ListedPoint, SweepListing, total
from qhw.study.earlier import begun_earlier
from qhw.study.head import head_name
from qhw.study.spec_files import write_sweep_spec
from qhw.study.study import Study
from qhw.sweep.batches import Batch, Finish, Outcome, run_and_forget, run_batch
from qhw.sweep.points import Point, check_objects_are_distinguishable, point_studies, settings_shown
from qhw.sweep.sharing import get_measurement_key, group_by_counts, is_up_to_date, select_leader
from qhw.sweep.workers import Workers


@dataclass
class Sweep:
    spec: Experiment
    points: list[Point] = field(default_factory=list)
    listing: list[ListedPoint] = field(default_factory=list)
    """What sweep.json holds of each point."""
    in_runs: bool = True
    """Whether its folder is the default one, and so may take counts from the runs beside it."""

    @classmethod
    def of(cls, spec: Experiment, out: Path | None = None) -> Sweep:
        sweep = cls(spec, in_runs=out is None)
        stored = Folder(out or sweep._own_folder).points()
        studies, measured = point_studies(spec, begun_earlier(stored)), set(map(get_measurement_key, stored))
        # Paid counts that support a bit-flip tolerance serve the points without one, too.
        whole = {digest(study.identity) for *_, study in studies if isinstance(study, Study) and study.keeps_outcomes}
        keys = list(dict.fromkeys(key for values, *_ in studies for key in values))
        for values, written, study in studies:
            # The map as it was written, since `auto` is one setting whatever it comes to.
            own = None if isinstance(study, str) else study.spec.model_copy(update={"feature_map": written.feature_map})
            shown = settings_shown(keys, values, own)
            if isinstance(study, str):
                sweep.listing.append(ListedPoint(values=shown, folder=None, error=study))
                continue
            point, wider = Point(values, study), Point(values, replace(study, whole_outcomes=True))
            is_stored_wider = point.measurement not in measured and wider.measurement in measured
            if study.traits.external and (digest(study.identity) in whole or is_stored_wider):
                point = wider
            sweep.points.append(point)
            sweep.listing.append(ListedPoint(values=shown, folder=point.name, error=None))
        if not sweep.points:
            raise InputError(sweep.listing[0].error)
        check_objects_are_distinguishable(sweep.points)
        return sweep

    @property
    def _own_folder(self) -> Path:
        """Points are keyed on their own content, so the folder stays the same while the sweep grows."""
        data = {
            key: Path(value).name
            if key in ("source", "path", "label_source", "test_label_source") or is_given(value)
            else value
            for key, value in plain(self.spec.data, only_set=True).items()
            if value is not None
        }
        return records.RUNS / f"{safe_name(self.spec.name or 'sweep')}-{digest(data, self.spec.feature_map.kind)[:8]}"

    def default_folder(self) -> Path:
        own = self._own_folder
        # Under a new name they are still the same measurements, and must not be paid for again.
        paid = (point.measurement for point in self.points if point.study.traits.external and not own.exists())
        return next((path.parent for key in paid for path in sorted(records.RUNS.glob(f"*/*-{key}"))), own)

    def batches(self, folder: Folder | None, finish: Finish) -> list[Batch]:
        batches, finished_runs = [], FinishedRuns([records.RUNS] * self.in_runs)
        for stored_leader, points in group_by_counts(self.points, folder):
            left = points
            # A replaced inbox file outdates all points that share the leader's counts.
            if folder and not (stored_leader and has_replaced_inbox(folder.path / stored_leader)):
                left = [point for point in points if not is_up_to_date(Folder(folder.path / point.name), point.study)]
            if not left:
                continue
            leader = stored_leader or select_leader(left).name
            heads = any(head_name(point.study.spec) for point in left)
            # The leader measures all heads, so for those it runs again even if it is finished.
            first = [point for point in (points if heads else left) if point.name == leader]
            left = first + [point for point in left if point.name != leader]
            readers = tuple(point.study.spec for point in left)
            left = [replace(point, study=replace(point.study, specs_sharing_counts=readers)) for point in left]
            source = None if stored_leader else finished_runs.serving(left[0].study)
            batches.append(
                Batch(left, leader, folder.path if folder else None, finish, source=source.path if source else None)
            )
        return batches

    def plans(self, batches: list[Batch], options: Options, advises: bool = False) -> list[Plan]:
        quiet = replace(options, progress=silent)
        plans = [
            plan_study(
                batch.points[0].study, batch.source or (batch.root and batch.root / batch.leader), quiet, advises
            )
            for batch in batches
        ]
        plans = [
            replace(plan, by_point=[{"values": point.values, **plan.headline} for point in batch.points])
            for plan, batch in zip(plans, batches)
        ]
        return plans or [replace(plan_study(self.points[0].study, None, quiet), to_send=Cost())]

    def total(self, plans: list[Plan]) -> Plan:
        """Add up the plans that are charged, or else all. The circuit and forecast are the first one's."""
        by_point = [row for plan in plans for row in plan.by_point]
        plans = [plan for plan in plans if plan.account] or plans
        cost = {key: sum(plan.cost.get(key, 0) for plan in plans) for key in plans[0].cost}
        warnings = [warning for plan in plans for warning in plan.warnings]
        warnings += [f"{point.values}: {point.error}" for point in self.listing if point.error]
        seconds = sum(plan.simulation["core_seconds"] for plan in plans)
        return replace(
            plans[0],
            cost=cost,
            simulation={"core_seconds": seconds, "bytes": max(plan.simulation["bytes"] for plan in plans)},
            warnings=list(dict.fromkeys(warnings)),
            to_send=total(plan.to_send for plan in plans),
            points=len(self.listing),
            by_point=by_point,
        )


def _writing_order(name: str) -> int:
    """Rank a file as a run writes it: the manifest marks its inputs as whole, and the report marks it as finished."""
    first = name.split("/")[1]
    return 1 if first == MANIFEST else 3 if first == "report.html" else 2 * (first in AFTER_MANIFEST)


class Runner:
    def __init__(self, sweep: Sweep, folder: Folder, options: Options) -> None:
        self.sweep, self.folder, self.options = sweep, folder, options
        self.errors: dict[str, str] = {}
        self.done = 0

    def _record(self, outcome: Outcome, batch: Batch | None) -> None:
        for name in sorted(outcome.files, key=_writing_order):
            write_bytes(self.folder.path / name, outcome.files[name])
        self.errors |= outcome.errors
        self.done += len(batch.points) if batch else 0
        self.options.progress(
            Event("Sweep", self.done, len(self.sweep.points), f"{len(self.errors)} failed" * bool(self.errors))
        )

    def _write_listing(self) -> None:
        listing = [
            point.replace(error=point.error or self.errors.get(point.folder or "")) for point in self.sweep.listing
        ]
        write_sweep_spec(self.folder, self.sweep.spec)
        plots = [plot.model_dump() for plot in self.sweep.spec.plots]
        self.folder.write_record(
            SWEEP_MANIFEST, SweepListing(name=self.sweep.spec.name or "sweep", points=listing, plots=plots)
        )

    def _external(self, batches: list[Batch]) -> None:
        """Run batches on a QPU, from this process alone. Every job joins the queue before any is waited for."""
        plans = self.sweep.plans(batches, self.options)
        plan = self.sweep.total(plans)
        if plan.to_send.jobs and plan.account:
            spent = sum(ledger.committed() for ledger in self.folder.ledgers())
            check_cap(spent, plan.to_send, self.sweep.spec.shots.max_qpu_seconds)
            if not all(one.agreed for one in plans if one.to_send.jobs):
                self.options.require_consent(plan)
        self._write_listing()
        # The first pass sends first jobs, the second what those held back, and the third waits for it.
        for number in range(3 if self.options.wait else 1):
            waiting, last = number == 2, number == 2 or not self.options.wait
            for at, batch in enumerate(batches):
                if number and batch.points[0].name in self.errors:
                    continue
                options = replace(
                    self.options.having_agreed_to(plans[at].to_send.qpu_seconds),
                    wait=waiting,
                    waits_for_first_job=number == 1,
                    resend_cancelled=self.options.resend_cancelled and not number,
                    shared_ledgers=self.folder.ledgers_beside(Folder(self.folder.path / batch.leader)),
                    seconds_ahead=0
                    if waiting
                    else sum(later.to_send.qpu_seconds + later.to_send.jobs for later in plans[at + 1 :]),
                )
                self._record(run_batch(batch, options), batch if last else None)

    def _simulated(self, batches: list[Batch], pool: Workers) -> None:
        by_simulation: dict[str, list[Batch]] = {}
        for batch in batches:
            by_simulation.setdefault(batch.points[0].simulation, []).append(batch)
        groups = list(by_simulation.values())
        local = Options(spread=pool.spread, invocation=Invocation(agreed_to_wait=True))
        # The first batch of a group simulates, and the others get its probabilities.
        out: dict[Future[Outcome], tuple[Batch, list[Batch]]] = {}

        def send(batch: Batch, followers: list[Batch]) -> None:
            away = (
                batch
                if pool.shares_disk
                else replace(
                    batch, root=None, source=None, home=self.folder.path.absolute(), leader=batch.points[0].name
                )
            )
            out[pool.submit(run_batch if followers else run_and_forget, away)] = batch, followers

        for first, *followers in groups:
            first = replace(first, known={} if followers else None)
            if len(groups) >= pool.count and pool.executor:
                send(first, followers)
                continue
            # With fewer simulations than workers, each is itself spread over them.
            self._record(run_batch(first, local), first)
            for batch in (replace(follower, known=first.known) for follower in followers):
                send(batch, []) if pool.executor else self._record(run_batch(batch, local), batch)
        while out:
            for future in wait(out, return_when=FIRST_COMPLETED).done:
                (batch, followers), outcome = out.pop(future), future.result()
                self._record(outcome, batch)
                for follower in followers:
                    send(replace(follower, known=outcome.known), [])

    def _ask_if_long(self, batches: list[Batch]) -> None:
        """Ask before more than an hour of simulation. Planning takes time too, so a rough figure is tried first."""
        distinct = list({batch.points[0].simulation: batch for batch in batches}.values())
        if sum(rough_seconds(batch.points[0].study) for batch in distinct) < LONG_SECONDS / 4:
            return
        plans = []
        for batch in distinct:
            with suppress(InputError):  # that point fails by itself
                plans += self.sweep.plans([batch], self.options)
        if plans:
            self.options.require_patience(self.sweep.total(plans))

    def run(self, batches: list[Batch], pool: Workers) -> None:
        self.done = len(self.sweep.points) - sum(len(batch.points) for batch in batches)
        external = [batch for batch in batches if batch.points[0].study.traits.external]
        simulated = [batch for batch in batches if not batch.points[0].study.traits.external]
        self._ask_if_long(simulated)
        if external:
            self._external(external)
        self._write_listing()
        self._simulated(simulated, pool)
        self._write_listing()
