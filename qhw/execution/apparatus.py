"""A compiled circuit with the provider that will run it, and its record in a folder."""

import io
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from qiskit import qpy

from qhw.circuits.binding import to_qpy
from qhw.circuits.compiler import Compiled, compile_overlap
from qhw.circuits.maps import Encoding
from qhw.circuits.template import Template
from qhw.common import Array, Json
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.common.files import write_bytes
from qhw.common.progress import Event, Progress
from qhw.devices.device import Device
from qhw.devices.snapshots import read_calibration, write_calibration
from qhw.execution.budget import Workload, control_instructions, seconds_a_shot
from qhw.execution.options import Options
from qhw.execution.rounds import Round
from qhw.mitigation.observables import Observable
from qhw.mitigation.signal import Gauge
from qhw.mitigation.subsystems import Subsystems
from qhw.mitigation.tolerance import MIN_BITS
from qhw.providers import limits
from qhw.providers.base import Job, Offer, Provider, Traits
from qhw.providers.table import provider_for
from qhw.schemes.base import Scheme
from qhw.schemes.table import scheme_of
from qhw.simulation.model import NoisyModel
from qhw.spec.measuring import Profile
from qhw.spec.settings import Settings
from qhw.store.folder import Folder
from qhw.store.manifest import Pace, Survival

_FILES = ("circuit.qpy", "calibration.json")


def _compile(provider: Provider, scheme: Scheme, encoding: Encoding, device: Device, keep_outcomes: bool) -> Compiled:
    backend = provider.settings.backend
    if backend.pack == "auto" and not provider.traits.packs:
        backend = backend.model_copy(update={"pack": 1})
    return compile_overlap(encoding, device, backend, keep_outcomes, scheme.design)


@dataclass(frozen=True)
class Apparatus:
    provider: Provider
    scheme: Scheme
    compiled: Compiled
    recorded_survival: Survival | None = None
    """The forecast with which a stored run began."""
    pace: Pace | None = None
    """What charges have shown of the device's speed."""
    queue: int | None = None

    @classmethod
    def for_offer(
        cls, provider: Provider, encoding: Encoding, offer: Offer, keep_outcomes: bool, progress: Progress
    ) -> Apparatus:
        """Compile a feature map for one device. Raises InputError if it could never run there."""
        progress(Event("Compiling", detail=offer.device.name * (offer.queue is not None)))
        scheme = scheme_of(provider.settings.kernel)
        offer.device.check_delay(provider.settings.backend.delay_us)
        compiled = _compile(provider, scheme, encoding, offer.device, keep_outcomes)
        provider.notes(compiled)
        return cls(provider, scheme, compiled, queue=offer.queue)

    @classmethod
    def compile(
        cls, settings: Settings, encoding: Encoding, device: Device | None, keep_outcomes: bool, options: Options
    ) -> Apparatus:
        """Compile a feature map for `device`, or else for the provider's device with the most signal a QPU second."""
        provider = provider_for(settings, options.context())
        offers = [Offer(device)] if device else provider.devices(offline=False)
        found, refusals = [], []
        for offer in offers:
            try:
                found.append(cls.for_offer(provider, encoding, offer, keep_outcomes, options.progress))
            except InputError as error:
                refusals.append(error)
        if not found:
            raise refusals[0]
        return found[0] if len(found) == 1 else max(found, key=lambda one: (one.signal_rate, -(one.queue or 0)))

    @property
    def signal_rate(self) -> float:
        """Undamped shots a second, over all copies."""
        return float((self.survival.prod(axis=1) ** 2).sum() / self.workload(0).seconds_a_shot)

    @cached_property
    def folded(self) -> Apparatus:
        return replace(self, compiled=self.compiled.folded, recorded_survival=None)

    def only(self, copies: list[int] | None) -> Apparatus:
        """Return the apparatus on these of its regions; with None, on all."""
        if copies is None:
            return self
        gates, reading = self.survival[copies].T.tolist()
        return replace(
            self, compiled=self.compiled.only(copies), recorded_survival=Survival(gates=gates, reading=reading)
        )

    def for_other_circuit(self, scheme: Scheme, encoding: Encoding) -> Apparatus:
        """Compile another circuit for the same provider and calibration."""
        compiled = _compile(self.provider, scheme, encoding, self.compiled.device, False)
        return Apparatus(self.provider, scheme, compiled, pace=self.pace)

    @classmethod
    def restore(cls, settings: Settings, folder: Folder, options: Options) -> Apparatus:
        """Read the circuit, qubits and calibration with which the folder's run began."""
        provider = provider_for(settings, options.context(folder.manifest().instance))
        return cls.restore_on(provider, scheme_of(settings.kernel), folder)

    @classmethod
    def restore_on(cls, provider: Provider, scheme: Scheme, folder: Folder) -> Apparatus:
        manifest = folder.manifest()
        regions = manifest.circuit.regions
        circuit, _ = (folder.read_checked(name, manifest.checksums) for name in _FILES)
        template = Template.from_physical(qpy.load(io.BytesIO(circuit))[0], regions[0], bool(manifest.keeps_outcomes))
        compiled = Compiled(read_calibration(folder.path / "calibration.json"), template, regions, scheme.design.name)
        return cls(provider, scheme, compiled, manifest.survival, manifest.pace)

    def store(self, folder: Folder) -> Json:
        """Write the circuit and the calibration; return the manifest's keys that `restore` needs."""
        compiled, device = self.compiled, self.compiled.device
        write_bytes(folder.path / "circuit.qpy", to_qpy(compiled.template.physical(compiled.regions[0], device)))
        write_calibration(folder.path / "calibration.json", device)
        return {
            "device": {"name": device.name, "date": device.date},
            "checksums": {name: digest((folder.path / name).read_bytes())[:16] for name in _FILES},
            "instance": self.provider.instance,
            "external": self.traits.external,
            "simulated": self.traits.simulated,
            "circuit": compiled.summary(),
            "keeps_outcomes": compiled.template.keeps_outcomes,
            "survival": Survival(gates=self.survival[:, 0].tolist(), reading=self.survival[:, 1].tolist()),
            "losses": self.model.losses(),
        }

    @property
    def settings(self) -> Settings:
        return self.provider.settings

    @property
    def traits(self) -> Traits:
        return self.provider.traits

    @property
    def observable(self) -> Observable:
        return Observable(self.scheme.shot_values, len(self.compiled.template.measured))

    @property
    def subsystems(self) -> Subsystems | None:
        return (own := self.scheme.subsystems(self.observable.bits)) and own.with_every_qubit()

    def jobs(self, built: Round) -> list[Job]:
        return built.jobs(self.compiled, self.observable if self.scheme.unit == "pair" else None, self.subsystems)

    def simulation(self, rounds: list[Round]) -> tuple[float, float]:
        """Return rough core-seconds and bytes to simulate these rounds."""
        firsts = [(self.jobs(one)[0], one.passes * one.circuits.kind.size) for one in rounds]
        each = [job.demand(self.provider.model(job.compiled)).choose().resources(count) for job, count in firsts]
        return sum(seconds for seconds, _ in each), sum(size for _, size in each)

    def gauge(self, reference: Array) -> Gauge:
        """Return what reads the signal from survival circuits. `reference` is that of their request."""
        if len(reference):
            return Gauge(self.observable, reference)
        wide = self.scheme.tolerates_flips and self.observable.bits >= MIN_BITS  # all zeros may never be seen
        return Gauge(self.observable, np.ones(self.observable.bits) if wide else None)

    @cached_property
    def model(self) -> NoisyModel:
        return self.provider.model(self.compiled)

    def model_under(self, profile: Profile | None) -> NoisyModel:
        """Return the noise model with this profile in place of its own."""
        settings = self.model.settings
        if profile in (None, settings.noise.profile):
            return self.model
        noise = settings.noise.model_copy(update={"profile": profile})
        return replace(self.model, settings=settings.model_copy(update={"noise": noise}))

    @cached_property
    def survival(self) -> Array:
        """[copy, (survival of the gates, chance of reading all zeros right)], as forecast."""
        if recorded := self.recorded_survival:
            return np.column_stack([recorded.gates, recorded.reading])
        return np.array(self.model.survival(self.observable.floor))

    @cached_property
    def _empty_workload(self) -> Workload:
        backend, template, copies = self.settings.backend, self.compiled.template, len(self.compiled.regions)
        twirled, pace = bool(backend.twirling), self.pace or Pace()
        return Workload(
            entries=0,
            diagonal=0,
            anchored=False,
            copies=copies,
            parameters=copies * (1 + max(op.column for op in template.ops)),
            seconds_a_shot=pace.shot * seconds_a_shot(self.compiled, twirled, backend.delay_us),
            twirled=twirled,
            bits=copies * len(template.measured),
            instructions=control_instructions(template, twirled, backend.decoupled),
            own_limits=self.provider.limits,
            overhead=limits.JOB_OVERHEAD_SECONDS if pace.job is None else pace.job,
        )

    def workload(self, circuits: int, least_survival: int = 1, anchored: bool = False) -> Workload:
        return replace(self._empty_workload, entries=circuits, diagonal=least_survival, anchored=anchored)
