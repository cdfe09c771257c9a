"""Running a probe into its folder, and reading it back."""

import math
import textwrap
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import cast

import numpy as np

from qhw.common import Json
from qhw.common.content import digest
from qhw.common.errors import InputError, QhwError
from qhw.devices.device import Device
from qhw.devices.snapshots import write_calibration
from qhw.execution.apparatus import Apparatus
from qhw.execution.measurer import Measurer, Waiting, consent_to
from qhw.execution.options import Options
from qhw.execution.pace import pace_of
from qhw.execution.plan import Plan, machine_forecast, with_account
from qhw.execution.rounds import Round
from qhw.execution.tracker import Tracker
from qhw.experiment import records
from qhw.experiment.measuring import open_planner
from qhw.mitigation.stages import Shape
from qhw.probing.calibration import probed_device
from qhw.probing.evidence import Evidence
from qhw.probing.findings import Findings
from qhw.probing.jobs import ROUND, Rows, plain_rows, probe_round, twirled_rows
from qhw.providers.base import Refused, Unreachable
from qhw.providers.table import provider_for
from qhw.schemes.base import Request
from qhw.spec import yamlfile
from qhw.spec.measuring import Shots
from qhw.spec.settings import Settings
from qhw.store.folder import MANIFEST, PROBE, Folder, safe_name
from qhw.store.ledger import LIVE, State
from qhw.store.manifest import Cost, Manifest, counts_file, job_name, total
from qhw.study.fitting import train_in_simulation
from qhw.study.study import Study

MAX_SECONDS = 10.0
TWIRLED_SECONDS = 4.8  # a charge is rounded up, and the other job needs as much
SHORT_DELAY_US = 50.0
POINTS = 40
MARKER, CALIBRATION = "twirled", "calibration.json"
TITLES = {
    "pace": "Pace",
    "survival": "Survival",
    "crosstalk": "Crosstalk between copies",
    "twirling": "Twirling helps",
    "decoupling": "Decoupling helps",
    "delay": "A shorter delay helps",
}


@dataclass(frozen=True)
class Probe:
    """What `probe` found. Printing it gives the answers, and the spec keys to use."""

    path: Path

    @property
    def complete(self) -> bool:
        """Whether it has its answers. False while a job is still in the queue."""
        return (self.path / PROBE).exists()

    @cached_property
    def results(self) -> Json:
        """The content of probe.json: `findings` by question, each with its `answer` and figures, and `backend`."""
        return Folder(self.path).read_json(PROBE)

    @property
    def calibration(self) -> Path:
        """The calibration file on which `aer` rehearses what the probe saw."""
        return self.path / CALIBRATION

    def __str__(self) -> str:
        if not self.complete:
            awaited = " ".join(filter(None, (point.awaited() for point in Folder(self.path).points())))
            return f"{awaited or 'A job of the probe is in the queue.'} Repeat the command to go on."
        found = self.results
        device = f"{'a simulated ' * bool(found['simulated'])}{found['device']['name']}"
        day = f", on its calibration of {found['device']['date'][:10]}" * bool(found["device"]["date"])
        lines = [f"Probe of {device}{day}: {found['qpu_seconds']:.2g} QPU seconds.", ""]
        lines += [
            textwrap.fill(f"{TITLES[name]}: {finding['text']}", 100, subsequent_indent="  ")
            for name, finding in found["findings"].items()
        ]
        lines += ["", "Put into the spec:", textwrap.indent(yamlfile.dump({"backend": found["backend"]}).strip(), "  ")]
        rehearsal = f"--set backend.kind=aer --set backend.device={self.calibration}"
        return "\n".join([*lines, f"To rehearse what it saw: {rehearsal}", "To probe again, give a new --out."])


def _short_delay(settings: Settings, device: Device) -> float | None:
    """Return the delay to try: the spec's, or else one that would at least double the shots."""
    if not settings.backend.uses("rep_delay_us"):
        return None
    usual = max(SHORT_DELAY_US, (device.rep_delay_range_us or [0])[0])
    if (asked := settings.backend.delay_us) and asked < device.rep_delay_us:
        return asked
    return usual if usual <= device.rep_delay_us / 2 else None


@dataclass(frozen=True)
class _Prober:
    study: Study
    folder: Folder
    options: Options

    @property
    def cap(self) -> float:
        return min(MAX_SECONDS, self.study.spec.shots.max_qpu_seconds)

    def settings(self, twirling: bool, delay_us: float | None = None) -> Settings:
        settings, changes = self.study.settings, {"twirling": twirling, "decoupling": False, "rep_delay_us": delay_us}
        shots = Shots(max_qpu_seconds=self.cap, seed=settings.shots.seed)
        return replace(settings, backend=settings.backend.model_copy(update=changes), shots=shots)

    @cached_property
    def identity(self) -> Json:
        return {key: value for key, value in self.study.identity.items() if key != "shots"}

    @cached_property
    def request(self) -> Request:
        study, count = self.study, min(self.study.data.train, POINTS)
        return study.scheme.request_kernel(study.encoding, study.angles[:count], Shape(count, count))

    def part(self, name: str) -> Folder:
        return Folder(self.folder.path / name)

    def on(self, apparatus: Apparatus, settings: Settings) -> Apparatus:
        """Return the same circuit and regions under other settings."""
        provider = provider_for(settings, self.options.context(apparatus.provider.instance))
        return Apparatus(provider, apparatus.scheme, apparatus.compiled)

    def twirled_apparatus(self) -> Apparatus:
        if not (own := self.part(MARKER)).has(MANIFEST):
            planner = open_planner(self.study, self.folder, None, self.options)
            return self.on(planner.apparatus, self.settings(True))
        if own.manifest().identity != self.identity:
            raise InputError(f"{self.folder.path} holds the probe of another spec. Give a new --out.")
        return Apparatus.restore(self.settings(True), own, self.options)

    def _plan(self, apparatus: Apparatus, cost: Cost) -> Plan:
        """Return the plan of the whole probe, from the cost of its next job."""
        spent, device = self._spent(), apparatus.compiled.device
        whole = cost if spent else Cost(2 * cost.circuits, 2 * cost.shots, 2, max(self.cap - 1, cost.qpu_seconds))
        plan = Plan(apparatus.settings.backend.kind, device.name, whole.json(), apparatus.compiled.summary())
        plan = with_account(plan, apparatus.provider)
        return replace(plan, to_send=whole, warnings=[f"A probe spends at most {self.cap:g} QPU seconds."])

    def measure(self, name: str, apparatus: Apparatus, rows: list[Rows], seconds: float) -> Evidence | None:
        """Run one of the two jobs, unless its counts are stored; None if it does not fit into these seconds."""
        own, stored = self.part(name), self.part(name).has(f"rounds/{ROUND}.npz")
        fresh = probe_round(rows, self.request, apparatus.workload(0), seconds)
        if fresh is None and not stored:
            return None
        options = replace(self.options, shared_ledgers=self.folder.ledgers_beside(own))
        if name != MARKER and not self.folder.cancelled_since(0) and not own.ledger.attempts():
            options = replace(options, confirm=lambda _: True)  # the user agreed to the whole probe
        cost = total(fresh.costs().values()) if fresh else Cost()
        if own.has(MANIFEST) and not own.has(counts_file(job_name(ROUND, 0))):  # a cancelled job may have been free
            for attempt in (a for a in own.ledger.attempts() if a.state not in LIVE and a.used is None):
                with suppress(Unreachable, Refused):
                    Tracker(own.ledger, apparatus.provider).settle(attempt)
        consent = consent_to(cache(lambda: self._plan(apparatus, cost)), own, apparatus, options)
        if not own.has(MANIFEST):
            if apparatus.traits.modelled:
                local = apparatus.simulation([cast(Round, fresh)])
                options.require_patience(replace(self._plan(apparatus, cost), simulation=machine_forecast(*local)))
            consent()
            account = apparatus.settings.backend.account
            own.write_manifest(Manifest(identity=self.identity, account=account, **apparatus.store(own)))
        measurer = Measurer(own, apparatus, options, consent)
        built = measurer.stored(ROUND, lambda: cast(Round, fresh))
        if not measurer.collect([built], room=self.cap) or (timings := measurer.timings([built])) is None:
            raise Waiting
        pairs, study = apparatus.scheme.unit == "pair", self.study
        inner = study.spec.kernel.model_copy(update={"outer": "none"})
        rows_used = np.arange(min(study.data.train, POINTS))
        ideal = study.training_kernel(study.embedding, rows_used, inner) if pairs and study.has_ideal else None
        counts, gauge = own.counts(job_name(ROUND, 0)), apparatus.gauge(self.request.reference)
        return Evidence(apparatus, built, counts, gauge, next(iter(timings), None), ideal)

    def _spent(self) -> float:
        return sum(ledger.committed() for ledger in self.folder.ledgers())

    def _unless_used_up(self, name: str, apparatus: Apparatus, rows: list[Rows], seconds: float) -> Evidence | None:
        """Measure; but return None if the job has failed, and too few seconds are left to send it again."""
        try:
            return self.measure(name, apparatus, rows, seconds)
        except Waiting:
            raise
        except QhwError:
            ledger = self.part(name).ledger
            if any(job.withdrawn for job in ledger.jobs()) and not self.options.resend_cancelled:
                raise
            ended = ledger.attempts() and all(
                a.state != State.COLLECTED and a.state not in LIVE for a in ledger.attempts()
            )
            if ended and self._spent() + math.ceil(ledger.jobs()[0].seconds) > self.cap:
                if any(attempt.used is None and attempt.remote for attempt in ledger.attempts()):
                    raise QhwError(
                        "What the probe's last job was charged is not known yet, so sending it again could pass the "
                        f"{self.cap:g} QPU seconds. Nothing was sent. Repeat the command in a few minutes."
                    ) from None
                return None
            if ended and any(a.state == State.FAILED and a.used for a in ledger.attempts()):
                return None  # it would be sent again with more room than is left
            raise

    def findings(self) -> Findings:
        apparatus, pairs = self.twirled_apparatus(), self.study.scheme.unit == "pair"
        device, rows = apparatus.compiled.device, twirled_rows(len(apparatus.compiled.regions), pairs)
        twirled = self._unless_used_up(MARKER, apparatus, rows, min(TWIRLED_SECONDS, self.cap))
        if twirled is None and self._spent():
            raise InputError(
                f"The probe's {self.cap:g} QPU seconds are used up by a job that gave no counts; see `qhw status "
                f"{self.folder.path}`. If it ran out of time, {device.name} is far slower than its configuration says. "
                "`qhw run` gives its first job more room. To probe again, give a new --out."
            )
        if twirled is None:
            raise InputError(
                f"A probe of {self.cap:g} QPU seconds holds too few shots on {device.name} to tell anything. "
                "Nothing was sent. A run's first job checks the pace and the regions too."
            )
        plain = self.on(apparatus, self.settings(False, _short_delay(self.study.settings, device)))
        paced = replace(plain, pace=pace_of([twirled.timing])) if twirled.timing else plain
        left = self.cap - max(self.part(MARKER).ledger.committed(), float(twirled.round.seconds.sum()))
        rows = plain_rows(plain.settings.backend.uses("decoupling"), pairs, plain.workload(0).checks_bit_order)
        second = self._unless_used_up("plain", paced, rows, min(math.floor(left) - 0.3, TWIRLED_SECONDS))
        return Findings(twirled, second and replace(second, apparatus=plain))

    def conclude(self, findings: Findings) -> None:
        apparatus, device = findings.twirled.apparatus, findings.twirled.apparatus.compiled.device
        keys: Json = {"device": device.name} if apparatus.traits.profile else {}
        for finding in findings.all.values():
            keys |= finding.keys
        forecast = sum(float(job.round.seconds.sum()) for job in (findings.twirled, findings.plain) if job)
        write_calibration(self.folder.path / CALIBRATION, probed_device(findings))
        results = {
            "device": {"name": device.name, "date": device.date},
            "simulated": apparatus.traits.simulated,
            "qpu_seconds": self._spent() if apparatus.traits.charges else forecast,
            "findings": {name: finding.json() for name, finding in findings.all.items()},
            "backend": keys,
        }
        self.folder.write_json(PROBE, results)


def run_probe(study: Study, out: Path | None, options: Options) -> Probe:
    if not study.spec.backend.runs_circuits:
        raise InputError("There is no device to probe: backend.kind is exact. Set it to ibm, or to aer for a trial.")
    study = train_in_simulation(study, None, options.progress)
    key = digest(_Prober(study, Folder(Path()), options).identity)[:8]
    folder = Folder(
        out
        or next(
            records.RUNS.glob(f"*-probe.{key}"), records.RUNS / f"{safe_name(study.spec.name or 'run')}-probe.{key}"
        )
    )
    if folder.has(MANIFEST):
        raise InputError(f"{folder.path} holds a run. Give the probe a new --out.")
    prober = _Prober(study, folder, options)
    with folder.writing(MARKER), suppress(Waiting):
        if folder.has(PROBE):
            prober.twirled_apparatus()  # which refuses another spec
        else:
            prober.conclude(prober.findings())
    return Probe(folder.path)
