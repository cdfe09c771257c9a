"""What a way to measure a kernel must say: which circuits to run, and how to read their counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from qhw.circuits.compiler import Design
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.mitigation.bias import ExpectedBias, overlap_shape
from qhw.mitigation.observables import ShotValues
from qhw.mitigation.stages import Shape, Stages
from qhw.mitigation.subsystems import Subsystems
from qhw.schemes.anchors import Anchors
from qhw.spec.models import Kernel, Mitigation
from qhw.store.counts import Counts

type Pairs = tuple[Array, Array]


@dataclass(frozen=True)
class Request:
    """What to measure. It becomes one round of jobs."""

    angles: Array
    """[row, angle]."""
    pairs: Pairs
    """For each circuit, two rows of `angles`: two points, or a point and a basis."""
    survival_rows: Array
    """The rows that survival circuits may use."""
    least_survival: int = 1
    """How many survival circuits must run; a job's own share of them may be more."""
    anchors: Anchors | None = None
    reference: Array = field(default_factory=lambda: np.empty(0))
    """What the survival circuits would read without noise, if not all zeros."""
    only: int | None = None
    """Measure only this many of the pairs, drawn at random."""


@dataclass(frozen=True)
class Measurement:
    """The counts of a request, with what it takes to read them."""

    jobs: list[Counts]
    mitigation: Mitigation
    kernel: Kernel
    tolerance: int = 0
    forecast: Sequence[float] | None = None
    """The survival that the calibration predicts for each region."""
    reference: Array = field(default_factory=lambda: np.empty(0))
    regions: int = 0
    survival: float | None = None
    """What to rescale by, where the survival circuits cannot be trusted."""
    folded: list[Counts] = field(default_factory=list)
    """The same circuits with their gates folded."""
    expected_bias: ExpectedBias | None = None


@dataclass(frozen=True)
class Readings:
    """A mitigated value for each pair or point that was asked for, and its variance.

    A point's value is what the scheme compares points by, such as its Bloch vectors.
    """

    values: Array
    variance: Array
    notes: list[str] = field(default_factory=list)
    diagonal: float = 1.0
    """The kernel of a point with itself, under the same mitigation."""


class Scheme(Protocol):
    design: Design
    """Its name, and the circuits among which the compiler chooses."""
    unit: Literal["pair", "point"]
    """What one reading belongs to. Cost grows with their number, and estimators keep them one by one."""
    shot_values: ShotValues
    tolerates_flips: bool = False
    """Whether near misses can be counted as hits."""
    folds: bool = True
    """Whether it can use folded circuits."""
    most_qubits: int | None = None
    """The width past which no budget would do."""
    stored: str = ""
    """If the unit is a point: the name in kernels.npz of each point's value, beside NAME_variance."""

    def for_kernel(self, kernel: Kernel) -> Scheme:
        """Return the scheme with the kernel's own settings."""
        return self

    def subsystems(self, qubits: int) -> Subsystems | None:
        """Return the groups of bits that are read together, unless whole outcomes are."""
        return None

    def share_of_loss(self, qubits: int) -> float:
        """Return the share of the whole circuit's errors that can reach one reading."""
        return 1.0

    def circuits(self, shape: Shape, qubits: int) -> int:
        """Return how many circuits a whole kernel takes, without calibration."""

    def anchors(self, encoding: Encoding, angles: Array) -> Anchors | None:
        return None

    def request_kernel(self, encoding: Encoding, angles: Array, shape: Shape) -> Request:
        """Ask for a whole kernel [point, training point]."""

    def stages(self, measured: Measurement, shape: Shape) -> Stages:
        """Read the counts of `request_kernel` as the kernel at every stage of mitigation."""

    def request(self, encoding: Encoding, angles: Array, pairs: Pairs | None = None) -> Request:
        """Ask for these pairs of rows; or, if the unit is a point, for every row."""

    def read(self, measured: Measurement, request: Request) -> Readings:
        """Read the counts of `request`, in its order."""

    def compare(self, rows: Readings, columns: Readings, kernel: Kernel) -> Array:
        """If the unit is a point: return the kernel between two sets of points, before any outer function."""
        raise TypeError("this scheme measures pairs, not points")

    def least_shots(self, signal: Array, qubits: int) -> int:
        """Return the shots a circuit below which its counts cannot be read, whatever their survival shows."""
        return 1

    def bias_shape(self, entries: Array, kernel: Kernel) -> Array:
        """Return how the size of the bias varies with the entry, up to a factor."""
        return overlap_shape(entries)

    def variance(self, entries: Array, signal: Array, gain: Array, bits: int, kernel: Kernel, shots: float) -> Array:
        """Forecast the variance of each mitigated entry, with so many shots for each circuit.

        `entries` are ideal ones. For each copy, `signal` is the share of it that noise leaves, and `gain` the share
        that mitigation gives back.
        """
