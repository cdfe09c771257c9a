"""Jobs on an IBM QPU."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property, partial

import numpy as np

from qhw.circuits.compiler import Compiled
from qhw.circuits.template import ONE_QUBIT_BASIS
from qhw.common import Json
from qhw.common.errors import InputError
from qhw.devices.device import Device
from qhw.devices.snapshots import CURRENT_SNAPSHOTS, bundled, load_device, short_name
from qhw.providers import limits
from qhw.providers.base import Job, Limits, Offer, Provider, Refused, Status, Traits, Unreachable
from qhw.providers.ibm.pubs import Packed
from qhw.spec.loading import is_path
from qhw.store.counts import Counts
lazy from qhw.providers.ibm.client import Client, NoAccount


def working_copies(compiled: Compiled, today: Device, supports: Callable[[str, tuple[int, ...]], bool]) -> list[int]:
    """List the copies whose instructions the device still offers.

    The Sampler checks none of this, and the service charges for what it starts.
    """
    working, broken = [], 0
    for copy, region in enumerate(compiled.regions):
        template = compiled.template.on(region, compiled.device)
        if foreign := {op.name for op in template.ops} - {*ONE_QUBIT_BASIS, today.gate}:
            raise InputError(f"{today.name} has no gate {', '.join(sorted(foreign))}. Start the run in a new folder.")
        used = {(op.name, op.qubits) for op in template.ops} | {("measure", (qubit,)) for qubit in template.measured}
        offered = all(supports(name, tuple(region[qubit] for qubit in qubits)) for name, qubits in used)
        working += [copy] * offered
        # A coupler that only failed its benchmark may work, so it runs, and its region is judged by its own data.
        broken += not offered or any((region[a], region[b]) not in today.live_couplers for a, b in set(template.pairs))
    if 2 * broken > len(compiled.regions):
        raise InputError(
            f"Qubits or couplers of the run's layout are out of order on {today.name} today. Nothing more was sent: "
            "wait for its next calibration, or start the run in a new folder."
        )
    return working


def check_job(job: Job, parameters: int) -> None:
    rows = len(job.circuits)
    if not np.isfinite(job.angles).all():
        raise InputError(f"Job {job.name} holds an angle that is not finite. Check the data.")
    for size, limit, what in (
        (rows * job.shots, limits.MAX_EXECUTIONS, "executions"),
        (rows * parameters * limits.BYTES_A_VALUE, limits.MAX_PAYLOAD_BYTES, "bytes"),
        (job.seconds, limits.MAX_JOB_SECONDS, "seconds"),
    ):
        if not 0 < size <= limit:
            raise InputError(f"Job {job.name} would have {size:,.0f} {what}; IBM takes from 1 to {limit:,}.")


class IbmProvider(Provider):
    traits = Traits(external=True, charges=True, simulated=False, modelled=False, profile="field")
    limits = Limits(jobs_a_minute=limits.JOBS_A_MINUTE)
    _batching = False
    _batch_failed = False

    @cached_property
    def client(self) -> Client:
        backend = self.settings.backend
        return Client(backend.account, backend.instance, (self.instance or {}).get("key"))

    @cached_property
    def _packed(self) -> dict[str, Packed]:
        """For each compiled circuit, its copies that work today."""
        return {}

    def known_device(self) -> None:
        return None

    def _signed_in(self, may_be_offline: bool) -> bool:
        try:
            self.instance = asdict(self.client.instance)
        except NoAccount:
            if not may_be_offline:
                raise
        return self.instance is not None

    def devices(self, offline: bool) -> list[Offer]:
        name = self.settings.backend.device
        if not isinstance(name, str | None) or is_path(name):
            raise InputError("backend.device: on ibm, give a device's name such as kingston, or none for the best.")
        if not self._signed_in(offline and (name is None or short_name(name) in bundled())):
            return [Offer(load_device(name))]
        return [Offer(self.client.calibration(self.client.full_name(name)))] if name else self.within_reach()

    def within_reach(self) -> list[Offer]:
        if not self._signed_in(may_be_offline=True):
            return [Offer(load_device(name)) for name in CURRENT_SNAPSHOTS]
        if not (queues := self.client.queues()):
            raise InputError(f"No device of the instance {self.client.instance.name!r} is online. Try again later.")
        return [Offer(self.client.calibration(name), queue) for name, queue in queues.items()]

    def identity(self, device: Device | None) -> Json:
        return super().identity(device) | ({} if self.settings.backend.decoupled else {"decoupling": False})

    def notes(self, compiled: Compiled) -> list[str]:
        offline = f"No IBM account was found, so this plan stands on the snapshot of {compiled.device.date[:10]}."
        return [offline] * (self.instance is None)

    def allowance(self) -> float | None:
        if self.instance is not None:
            with suppress(InputError):
                return self.client.remaining_seconds()
        return None

    def check(self, compiled: Compiled, seconds: float) -> None:
        if not self.client.may_submit:
            raise InputError(
                f"This folder's jobs go to the instance {self.client.instance.name!r}, which is not the one named now. "
                "Nothing was sent. Name it in backend.instance, or use a new folder."
            )
        target, today = self.client.refresh(compiled.device.name), self.client.calibration(compiled.device.name)
        today.check_delay(self.settings.backend.delay_us)
        copies = working_copies(compiled, today, target.instruction_supported)
        if compiled.key not in self._packed or self._packed[compiled.key].copies != copies:
            self._packed[compiled.key] = Packed(compiled, copies, target)
        if (remaining := self.client.remaining_seconds()) is not None and seconds > remaining:
            raise InputError(
                f"The jobs need about {seconds:.0f} QPU seconds, but the instance {self.client.instance.name!r} has "
                f"{remaining:.0f} left. Nothing more was sent. Lower the budget, for example with shots.qpu_seconds."
            )

    def prepare(self, jobs: list[Job]) -> None:
        for compiled in {job.compiled.key: job.compiled for job in jobs}.values():
            self.check(compiled, sum(job.seconds for job in jobs))
        for job in jobs:
            check_job(job, self._packed[job.compiled.key].circuit.num_parameters)
        # A free plan's Batch lasts ten minutes, and then fails the jobs that still wait in it.
        pays_off = len(jobs) > 1 and not self.client.instance.free
        self._batching = {"batch": True, "job": False, "auto": pays_off}[self.settings.backend.mode]

    def _options(self, job: Job) -> Json:
        backend, twirled = self.settings.backend, bool(self.settings.backend.twirling)
        counts = {"num_randomizations": job.twirls, "shots_per_randomization": job.shots // job.twirls}
        return {
            "twirling": {"enable_gates": twirled, "enable_measure": twirled, **(counts if twirled else {})},
            "dynamical_decoupling": {"enable": backend.decoupled, "skip_reset_qubits": True},
            **({} if backend.delay_us is None else {"execution": {"rep_delay": backend.delay_us / 1e6}}),
        }

    def dry_run(self, job: Job) -> str | None:
        if self.client.instance.free:
            return None
        self.check(job.compiled, 0)
        pubs = partial(self._packed[job.compiled.key].pubs, job)
        options = {**self._options(job), "environment": {"job_tags": ["qhw", "dry run"]}}
        return self.client.dry_run(job.compiled.device.name, options, pubs, job.shots)

    def submit(self, job: Job, tag: str, limit_seconds: float) -> str:
        device = job.compiled.device.name
        options = {
            "max_execution_time": min(int(limit_seconds), limits.MAX_JOB_SECONDS),
            "environment": {"job_tags": ["qhw", tag[: limits.MAX_TAG_LENGTH]]},
            **self._options(job),
        }
        try:
            if self._batching and not self._batch_failed:
                self.client.open_batch(device)
            sampler = self.client.sampler(device, options)
        except (Unreachable, Refused) as error:
            self._batch_failed = self._batching
            raise Refused(str(error), retry_after=5.0) from None  # the job itself never left
        try:
            return self.client.run(sampler, lambda: self._packed[job.compiled.key].pubs(job), job.shots)
        except Refused as error:
            if self.client.in_batch and error.retry_after is None:
                self._leave_batch()
                error.retry_after = 0.0
            raise

    def _leave_batch(self) -> None:
        self._batch_failed = True
        self.finish()

    def find(self, tag: str) -> list[str]:
        return self.client.find(tag)

    def status(self, remote: str) -> Status:
        status = self.client.status(remote)
        if status.state == "failed" and self._batching:
            self._leave_batch()  # it may have run out of time
        return status

    def fetch(self, remote: str, job: Job) -> Counts:
        return Packed(job.compiled).counts(job, self.client.result(remote))

    def cancel(self, remote: str) -> None:
        self.client.cancel(remote)

    def finish(self) -> None:
        if "client" in vars(self):
            with suppress(Unreachable, Refused):  # an idle Batch ends by itself
                self.client.close_batch()
