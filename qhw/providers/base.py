"""What qhw needs of a place where jobs run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, Self

import numpy as np

from qhw.circuits.compiler import Compiled
from qhw.common import Array, Json
from qhw.common.errors import QhwError
from qhw.common.threads import thread_map
from qhw.devices.device import Device
from qhw.devices.snapshots import CURRENT_SNAPSHOTS, load_device, short_name
from qhw.mitigation.observables import Observable
from qhw.mitigation.subsystems import Subsystems
from qhw.simulation.choice import Demand
from qhw.simulation.model import NoisyModel, ParallelMap, ProbabilityCache
from qhw.spec.loading import is_path
from qhw.spec.measuring import Noise, Profile
from qhw.spec.settings import Settings
from qhw.store.counts import CircuitIndex, Counts


@dataclass(frozen=True)
class Traits:
    """All that the rest of qhw knows of a provider. The defaults are those of qhw's own simulation."""

    external: bool = False
    """Jobs run outside this process, so their counts cannot be made again for free."""
    charges: bool = False
    """Submitting spends QPU time: it needs consent, and counts against the cap."""
    simulated: bool | None = True
    """None if qhw cannot know."""
    modelled: bool = True
    """qhw's own engines run the jobs."""
    finds_by_tag: bool = True
    """After a submission that got no answer, `find` tells whether the job was made."""
    reports_usage: bool = True
    """`status` gives the QPU seconds charged, and a job stops at the limit that it was sent with."""
    finds_by_id: bool = True
    """A later process can collect a job that this one sent."""
    answers_itself: bool = True
    """Results arrive without the user's help, so waiting for them makes sense."""
    packs: bool = True
    """Copies side by side save time. On a simulator that holds the whole state, they cost it."""
    profile: Profile | None = None
    """The noise profile of its forecasts, if not that of its `model`."""


@dataclass(frozen=True)
class Limits:
    """A provider's own limits, beside those in limits.py."""

    rows: int | None = None
    """In one job."""
    shots: int | None = None
    """For one row in one job."""
    twirls: int | None = None
    """A fixed number of twirls, where qhw twirls the circuits itself."""
    jobs_a_minute: int | None = None


@dataclass(frozen=True)
class Context:
    """What a command gives a provider beside the spec."""

    instance: Json | None = None
    """Where the jobs of a run that has already begun went."""
    spread: ParallelMap = thread_map
    known: ProbabilityCache | None = None


@dataclass(frozen=True)
class Variation:
    """A way in which a probe runs some rows of a job, beside the ordinary one."""

    alone: int | None = None
    """Only this copy runs its gates. The others are read as they start."""
    decoupled: bool = False


ORDINARY, DECOUPLED, FIRST_ALONE, SECOND_ALONE = range(4)
VARIATIONS = (Variation(), Variation(decoupled=True), Variation(alone=0), Variation(alone=1))


@dataclass(frozen=True)
class Job:
    name: str
    compiled: Compiled
    observable: Observable | None
    """What mitigation will ask of each circuit's outcomes; None if it reads each bit by itself."""
    angles: Array
    """[point, angle]; the circuits' `first` and `second` are rows of it."""
    circuits: CircuitIndex
    """[row, copy]: each row is one execution of all copies side by side."""
    shots: int
    """For each row; 0 is the infinite-shot limit."""
    twirls: int
    seconds: float
    """Forecast QPU time."""
    variations: Array | None = None
    """For each row, its place in VARIATIONS; None if all are ordinary."""
    folded: bool = False
    """Whether `compiled` has its gates folded."""
    subsystems: Subsystems | None = None
    """The groups of bits that will be read together, unless whole outcomes are."""

    def demand(self, model: NoisyModel) -> Demand:
        """Return what simulating the job asks of a noise model."""
        gated = self.circuits[~self.circuits.is_calibration[:, 0], 0]
        return Demand(model, self.angles, gated.first, gated.second, self.shots, self.subsystems)

    def gated_rows(self) -> list[tuple[Variation, Array]]:
        """Return each variation in use, with the numbers of its rows. Readout calibration is left out."""
        gated = ~self.circuits.is_calibration[:, 0]
        places = np.zeros(len(gated), int) if self.variations is None else self.variations
        return [(VARIATIONS[at], np.flatnonzero(gated & (places == at))) for at in np.unique(places[gated])]

    def counts(
        self,
        outcomes: Array,
        table: object,
        scatter: Array | None,
        chances: Array | None = None,
        copies: Array | None = None,
    ) -> Counts:
        """Return the job's record, from a table whose rows run through the copies of each row in turn.

        `copies` lists those that ran, if not all did.
        """
        copies = np.arange(self.circuits.kind.shape[1]) if copies is None else copies
        ran = self.circuits[:, copies].reshape(-1)
        regions = np.take(self.compiled.numbers, copies) if self.compiled.numbers else copies
        return Counts(ran, np.tile(regions, len(self.circuits)), outcomes, table, scatter, chances)


@dataclass(frozen=True)
class Status:
    state: Literal["done", "running", "queued", "failed", "cancelled"]
    seconds: float | None = None
    """The QPU time charged, once the service has settled it."""
    reason: str = ""
    shot_seconds: float | None = None
    """The part of that time that the shots took, if the service says."""


@dataclass(frozen=True)
class Offer:
    device: Device
    queue: int | None = None
    """The jobs that wait for it, if known."""


class Unreachable(QhwError):
    """No answer that can be relied on. A submission that ends so may have been accepted."""


class Gone(Unreachable):
    """The service says that it knows no such job."""


class Refused(QhwError):
    """The service said no, so no job was made."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class InterruptedUnsent(KeyboardInterrupt):
    """The user interrupted a submission before its request had left."""


class Provider(Protocol):
    """A place where jobs run. Making one contacts nothing, so that a finished run opens without an account.

    A provider subclasses this, and must define `submit`, `status` and `fetch`. The rest have defaults.
    """

    settings: Settings
    context: Context
    instance: Json | None = None
    """Where the jobs go, as the manifest records it."""

    def __init__(self, settings: Settings, context: Context) -> None:
        self.settings, self.context, self.instance = settings, context, context.instance

    @property
    def traits(self) -> Traits:
        return Traits()

    @property
    def limits(self) -> Limits:
        return Limits()

    def known_device(self) -> Device | None:
        """Return the device, or None if only its service can describe it."""
        return load_device(self.settings.backend.device)

    def devices(self, offline: bool) -> list[Offer]:
        """Return today's device, or those to choose from. With `offline`, a stored description may stand in."""
        device = self.known_device()
        assert device is not None
        return [Offer(device)]

    def within_reach(self) -> list[Offer]:
        """Return every device that `backend.device` could name."""
        if not self.settings.backend.reads_calibration:
            return self.devices(offline=True)
        offers = [Offer(load_device(name)) for name in CURRENT_SNAPSHOTS]
        return [own for own in self.devices(offline=True) if own not in offers] + offers

    def identity(self, device: Device | None) -> Json:
        """Return the keys of `backend` that decide what is measured. `device` is the `known_device`."""
        backend = self.settings.backend
        keys = backend.model_dump(include={"kind", "layout", "pack", "twirling"}, exclude_defaults=True)
        keys |= {} if backend.delay_us is None else {"rep_delay_us": backend.delay_us}
        if isinstance(backend.device, str):
            return keys | {
                "device": device.key[:16] if device and is_path(backend.device) else short_name(backend.device)
            }
        return keys | backend.model_dump(
            include={"device"} if backend.reads_calibration else set(), exclude_defaults=True
        )

    def model(self, compiled: Compiled) -> NoisyModel:
        """Return the noise model on which forecasts stand."""
        return NoisyModel(compiled, self.settings.backend.model_copy(update={"noise": Noise()}), self.settings.seed)

    def notes(self, compiled: Compiled) -> list[str]:
        """Return what a plan should tell the user. Raise if this circuit could never run here."""
        return []

    def allowance(self) -> float | None:
        """Return the QPU seconds that the account has left, if that is known."""
        return None

    def within(self, folder: Path) -> Self:
        """Return the provider for the jobs of this folder."""
        return self

    def synchronize_files(self, jobs: list[Job]) -> None:
        """Apply changes that the user made since these jobs were submitted or collected. It contacts nothing."""
        return

    def check(self, compiled: Compiled, seconds: float) -> None:
        """Raise if jobs of this many QPU seconds could not run today."""
        return

    def prepare(self, jobs: list[Job]) -> None:
        """Check jobs that are about to be submitted; raise if one could not run."""
        return

    def dry_run(self, job: Job) -> str | None:
        """Send a job for free, only to learn its charge; return its id, or None if that is not on offer."""
        return None

    def submit(self, job: Job, tag: str, limit_seconds: float) -> str:
        """Send a job, and return its id. Raise `Refused` only if no job was made."""

    def find(self, tag: str) -> list[str]:
        """Return the ids of the jobs that were made under this tag."""
        return []

    def status(self, remote: str) -> Status: ...

    def fetch(self, remote: str, job: Job) -> Counts: ...

    def cancel(self, remote: str) -> None:
        return

    def finish(self) -> None:
        """Release what was held for submitting: no more jobs follow for now."""
        return


class LocalProvider(Provider, Protocol):
    """Runs a job when its counts are fetched, so one that an earlier process submitted is simply gone."""

    _tags: frozenset[str] = frozenset()

    def submit(self, job: Job, tag: str, limit_seconds: float) -> str:
        self._tags |= {tag}
        return tag

    def find(self, tag: str) -> list[str]:
        return [tag] if tag in self._tags else []

    def status(self, remote: str) -> Status:
        return Status("done" if remote in self._tags else "failed", 0.0, "the simulation was interrupted")

    def cancel(self, remote: str) -> None:
        self._tags -= {remote}


def describe_unapplied_noise(model_name: str, errors: list[str], gates: set[str], compiled: Compiled) -> str:
    """Return the warning for the `errors` of a user's NoiseModel that act on none of the `gates` that run."""
    qubits = sorted(qubit for region in compiled.regions for qubit in region)
    return (
        f"These errors of {model_name} have no effect: {'; '.join(errors)}. The circuits run "
        f"{', '.join(sorted(gates))} on qubits {qubits}: attach the errors to those."
    )


def twirl_scatter(hits: Array, shots_each: int) -> Array:
    """Return the variance of the mean frequency of all-zeros counts [..., twirl]."""
    return np.asarray((hits / shots_each).var(axis=-1, ddof=1) / hits.shape[-1], dtype=np.float32)
