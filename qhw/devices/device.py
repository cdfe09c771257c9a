"""The calibration of one device on one day. The model is also the format of calibration files."""

import itertools
import math
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Annotated, Any, Final, Literal, Self

from pydantic import Field, model_validator

from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.spec.base import Edge, NonNegative, Positive, Probability, Section
from qhw.spec.devices import NativeGate

BROKEN_GATE = 0.25
BROKEN_READOUT = 0.8  # both error rates together; at 1 the reading says nothing
NEARLY_ALL_PAIRS = 0.8
NOTABLE_EXCESS = 0.5  # on real chips a few gates always lie a little below the limit, as T2 is measured at another time
DIRECTED_GATES = ("cx", "ecr")
INFINITE: Final = "infinite"
"""The T1 or T2 of a qubit that does not decay. None says that the time is unknown, and the qubit out of order."""


class QubitCalibration(Section):
    t1_us: Positive | Literal["infinite"] | None
    t2_us: Positive | Literal["infinite"] | None
    error: Probability
    """Average gate infidelity of SX and X."""
    gate_ns: NonNegative
    read_1_given_0: Probability
    read_0_given_1: Probability
    readout_ns: NonNegative
    reset_ns: NonNegative

    @property
    def alive(self) -> bool:
        readable = self.read_1_given_0 + self.read_0_given_1 < BROKEN_READOUT
        return readable and self.error < BROKEN_GATE and self.t1_us is not None and self.t2_us is not None

    @property
    def lifetimes_ns(self) -> tuple[float, float]:
        """T1 and T2 in nanoseconds, infinite where there is none. T2 is cut to its physical limit, 2 T1."""
        t1, t2 = (math.inf if time is None or time == INFINITE else 1e3 * time for time in (self.t1_us, self.t2_us))
        return t1, min(t2, 2 * t1)


class Coupler(Section):
    qubits: Edge
    """In the gate's direction, which matters only for cx and ecr."""
    error: Probability
    gate_ns: NonNegative


class Observed(Section):
    """What a probe saw of a device that its error rates cannot say."""

    pace: Positive = 1.0
    """The time of a shot, over its forecast."""
    crowding: Positive = 1.0
    """The errors of copies side by side, which are those stated, over the errors of a copy that runs alone."""
    coherent: Probability = 0.0
    """The share of each two-qubit gate's error that is a fixed over-rotation."""
    short_delay_us: Positive | None = None
    preparation_error: Probability = 0.0
    """The chance that a qubit starts in 1 after the short delay, beyond that after the device's own."""


def _absent(value: object) -> bool:
    return value is None


class Device(Section):
    format: Literal[1] = 1
    name: str
    date: str
    gate: NativeGate
    rep_delay_us: NonNegative
    qubits: Annotated[list[QubitCalibration], Field(min_length=1)]
    couplers: list[Coupler]
    # Left out where absent, so that a file without them keeps its key.
    rep_delay_range_us: Annotated[list[NonNegative], Field(min_length=2, max_length=2)] | None = Field(
        default=None, exclude_if=_absent
    )
    observed: Observed | None = Field(default=None, exclude_if=_absent)

    @model_validator(mode="after")
    def _couplers_join_qubits(self) -> Self:
        for coupler in self.couplers:
            if max(coupler.qubits) >= len(self.qubits) or len(set(coupler.qubits)) < 2:
                raise ValueError(f"coupler {coupler.qubits} must join two of the {len(self.qubits)} qubits")
        return self

    def replace(self, **changes: Any) -> Device:
        """Return a copy with these keys changed. `model_copy` would keep the cached properties of the original."""
        return Device(**{name: getattr(self, name) for name in Device.model_fields} | changes)

    @cached_property
    def key(self) -> str:
        return digest(self.model_dump_json())

    @property
    def content_key(self) -> str:
        """What `memoize` identifies the device by: the digest of all its fields, which is computed once."""
        return self.key

    @cached_property
    def live_couplers(self) -> dict[tuple[int, int], Coupler]:
        """Working couplers between working qubits, in each direction in which the gate runs."""
        live = {}
        for coupler in self.couplers:
            a, b = coupler.qubits
            if coupler.error < BROKEN_GATE and self.qubits[a].alive and self.qubits[b].alive:
                live[a, b] = coupler
                if self.gate not in DIRECTED_GATES:
                    live[b, a] = coupler
        return live

    @cached_property
    def neighbours(self) -> dict[int, list[int]]:
        """For each working qubit, those that a working coupler joins it to."""
        joined: dict[int, set[int]] = {at: set() for at, qubit in enumerate(self.qubits) if qubit.alive}
        for a, b in self.live_couplers:
            joined[a].add(b)
            joined[b].add(a)
        return {qubit: sorted(others) for qubit, others in joined.items()}

    @cached_property
    def nearly_all_to_all(self) -> bool:
        """Whether most pairs of working qubits are joined, as in an ion trap, so that circuits may need no routing."""
        count = len(self.neighbours)
        return count > 2 and sum(map(len, self.neighbours.values())) >= NEARLY_ALL_PAIRS * count * (count - 1)

    def joins_all(self, qubits: Collection[int]) -> bool:
        """Return whether a working coupler joins every pair of these qubits."""
        live = self.live_couplers
        return all((a, b) in live or (b, a) in live for a, b in itertools.combinations(qubits, 2))

    def check_delay(self, delay_us: float | None) -> None:
        """Refuse a delay between shots outside the device's range. IBM accepts such a job, and fails it later."""
        low, high = self.rep_delay_range_us or (0, math.inf)
        if delay_us is not None and not low <= delay_us <= high:
            raise InputError(
                f"backend.rep_delay_us is {delay_us:g}, but {self.name} takes {low:g} to {high:g} µs. Choose a value "
                f"in that range, or remove the key for its own {self.rep_delay_us:g}."
            )

    def coupler(self, a: int, b: int) -> Coupler:
        return self.live_couplers.get((a, b)) or self.live_couplers[b, a]

    def relaxation_error(self, qubits: Collection[int], nanoseconds: float) -> float:
        """Return the average infidelity that T1 and T2 alone cause in a gate of this length on these qubits."""
        lifetimes = (self.qubits[qubit].lifetimes_ns for qubit in qubits)
        kept = math.prod(
            (1 + math.exp(-nanoseconds / t1) + 2 * math.exp(-nanoseconds / t2)) / 4 for t1, t2 in lifetimes
        )
        return (1 - kept) / (1 + 0.5 ** len(qubits))

    def notes(self, qubits: Iterable[int] | None = None) -> list[str]:
        """Return a sentence for each kind of gate whose stated error lies below what relaxation alone causes.

        Given the qubits in use, look only at their gates, and report a kind only if all its gates lie below the
        limit, or if the limit adds half to their mean error.
        """
        used = self.neighbours.keys() if qubits is None else self.neighbours.keys() & set(qubits)
        couplers = {tuple(sorted(pair)): gate for pair, gate in self.live_couplers.items() if used >= set(pair)}
        kinds: dict[str, Iterable[tuple[tuple[int, ...], QubitCalibration | Coupler]]] = {
            "one-qubit": [((at,), self.qubits[at]) for at in sorted(used)],
            self.gate: couplers.items(),
        }
        notes = []
        for kind, gates in kinds.items():
            errors = [(gate.error, self.relaxation_error(on, gate.gate_ns)) for on, gate in gates]
            low = [(stated, limit) for stated, limit in errors if stated < limit - 1e-12]
            excess = sum(limit - stated for stated, limit in low)
            notable = len(low) == len(errors) or excess > NOTABLE_EXCESS * sum(stated for stated, _ in errors)
            if low and (qubits is None or notable):
                stated, limit = max(low, key=lambda pair: pair[1] - pair[0])
                parts = "qubits" if kind == "one-qubit" else "couplers"
                where = "" if len(low) == len(errors) else f" on {len(low)} of {len(errors)} {parts}"
                notes.append(
                    f"The stated {kind} gate error of {self.name} lies below what relaxation alone causes{where}: "
                    f"{'at worst ' * (len(set(low)) > 1)}{stated:.3g} is stated, and T1 and T2 cause {limit:.3g} "
                    "during the gate. The larger error is simulated. Check T1, T2 and the gate's length."
                )
        return notes
