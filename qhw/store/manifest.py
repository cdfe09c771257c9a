"""The typed content of run.json and sweep.json. docs/run-folders.md describes their keys."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from qhw.common import Array, Json

IMPORTED = "import"  # stands for the backend of counts that were measured elsewhere
RELEASES_BEFORE_0_4 = ("0.1.0", "0.2.0", "0.3.0")


@dataclass(frozen=True)
class Cost:
    circuits: int = 0
    """Rows of angles; with packing, each carries several entries."""
    shots: int = 0
    jobs: int = 0
    qpu_seconds: float = 0.0

    def __add__(self, other: Cost) -> Cost:
        return Cost(*(mine + theirs for mine, theirs in zip(asdict(self).values(), asdict(other).values())))

    def __sub__(self, other: Cost) -> Cost:
        return self + Cost(*(-value for value in asdict(other).values()))

    def rounded(self) -> Cost:
        """Return the cost as it is stored and shown, with whole milliseconds."""
        return replace(self, qpu_seconds=round(self.qpu_seconds, 3))

    def json(self) -> Json:
        return asdict(self.rounded())


def total(costs: Iterable[Cost]) -> Cost:
    return sum(costs, Cost())


def job_name(round_name: str, index: int) -> str:
    return f"{round_name}-{index:04d}"


def counts_file(job: str) -> str:
    return f"counts/{job}.npz"


class Record(BaseModel):
    """Stored data. Only the keys that were given are written."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with these keys changed."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)


class PlannedRound(Record):
    name: str
    cost: Cost
    shots: int = 0
    """For each entry; 0 is the infinite-shot limit."""
    focus: bool = False
    """Whether it follows a pilot round, and favours the entries that matter to the SVM."""
    folded: bool = False
    """Whether its gates are folded, for three times the noise."""
    first: bool = False
    """Whether it is the small first job, which shows the device's pace and each region's survival."""
    provisional: bool = False
    """Whether it is only a forecast, to be fitted to the budget once the rounds before it are in."""
    entries: int | None = None
    """How many of the entries it measures, if not all."""
    survival: int | None = None
    """The least number of its survival circuits, if not the scheme's own."""
    copies: list[int] | None = None
    """The regions that it runs on, if not all."""

    @property
    def job_names(self) -> list[str]:
        return [job_name(self.name, at) for at in range(self.cost.jobs)]


class CircuitSummary(Record):
    qubits: int | None
    two_qubit_gates: int | None
    two_qubit_depth: int | None
    copies: int | None
    regions: list[tuple[int, ...]] = []

    @classmethod
    def bare(cls, qubits: int | None) -> Self:
        """Return the summary of a run for which nothing was compiled."""
        return cls(qubits=qubits, two_qubit_gates=None, two_qubit_depth=None, copies=None)

    def json_form(self) -> Json:
        return self.model_dump(mode="json", exclude_unset=True)


class Survival(Record):
    """The forecast for each copy."""

    gates: list[float]
    reading: list[float]
    """The chance that all zeros is read as such."""


class Pace(Record):
    """How long a device really takes."""

    shot: float = 1.0
    """Over the forecast."""
    job: float | None = None
    """The seconds that a job takes beside its shots; None is the forecast."""
    learned_from: list[str] = []
    """The jobs whose charges showed it."""


def shots_an_entry(rounds: Iterable[PlannedRound], folded: bool | None = None) -> int:
    """Add up the shots of the rounds that measure every entry: of all, or of only the folded or the plain ones."""
    return sum(one.shots for one in rounds if one.entries is None and folded in (None, one.folded))


def split_shots(rounds: list[PlannedRound]) -> tuple[int, int | None]:
    """Return an entry's plain shots, and its folded ones, which are None if no round is folded."""
    return shots_an_entry(rounds, False), shots_an_entry(rounds, True) if any(one.folded for one in rounds) else None


class Manifest(Record):
    """What was measured in a folder. Those of heads and estimators have only the keys of their circuit."""

    backend: str | None = None
    """The backend's kind, or "import"."""
    identity: Json = {}
    train: int = 0
    points: int | None = None
    """Of an import, test points included; it may have no rows to count."""
    given_survival: float | None = None
    """Of an import: what to rescale by, in place of its diagonal."""
    survival_notes: list[str] | None = None
    """Of an import: how far its rescaling can be trusted. None if that was never judged."""
    circuit: CircuitSummary
    rounds: list[PlannedRound] = []
    budget: tuple[str, float] | None = None
    """The key of `shots` for which the rounds were planned, and its value."""
    notes: list[str] = []
    data_notes: list[str] | None = None
    """Those of the `notes` that are about the data. None if the release that began the run did not record them."""
    reading: Json | None = None
    """How the data file was read."""
    versions: Json = {}
    device: Json | None = None
    checksums: dict[str, str] = {}
    instance: Json | None = None
    """The provider's record of where the jobs go."""
    account: str | None = None
    external: bool | None = None
    """Whether the jobs ran outside qhw's process. Where the key is absent, the backend's kind says."""
    simulated: bool | None = None
    """None if qhw cannot know. Where the key is absent, the backend's kind says."""
    keeps_outcomes: bool | None = None
    survival: Survival | None = None
    losses: dict[str, float] | None = None
    landmarks: list[int] | None = None
    reference: list[float] = []
    """For tomography: the length of each qubit's ideal Bloch vector in the reference circuit."""
    forecast: Json | None = None
    forecast_notes: list[str] = []
    forecast_for: str | None = None
    serves_folds: bool = False
    """Whether all rows train, so that each outer fold can slice their kernel."""
    chosen_by: str | None = None
    """The score by which the bandwidth or the layers were chosen from a list."""
    layers_tried: list[int] | None = None
    """The list from which `feature_map.reps` was chosen."""
    copied_from: str | None = None
    """The folder that paid for these counts, if not this one."""
    pace: Pace | None = None
    dropped: dict[int, str] = {}
    """The regions that the first job found not worth more shots, each with what it read."""
    agreed_seconds: float | None = None
    """The QPU seconds in all that the user agreed to, which cover the rounds that wait for a first job."""

    @property
    def working(self) -> list[int] | None:
        """The regions that still get shots, if not all."""
        return [at for at in range(len(self.circuit.regions)) if at not in self.dropped] if self.dropped else None

    @property
    def landmark_rows(self) -> Array | None:
        return np.array(self.landmarks) if self.landmarks else None


class ListedPoint(Record):
    values: Json
    """The swept keys."""
    folder: str | None
    error: str | None


class SweepListing(Record):
    name: str
    points: list[ListedPoint]
    plots: list[Json]
