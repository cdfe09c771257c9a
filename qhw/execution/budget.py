"""How a round of measurements splits into jobs, what it costs, and how many shots a budget buys."""

import bisect
import math
from collections import Counter
from dataclasses import dataclass, field

from qhw.circuits.compiler import Compiled
from qhw.circuits.schedule import schedule
from qhw.circuits.template import Template
from qhw.common.cache import memoize
from qhw.common.errors import InputError
from qhw.providers import limits
from qhw.providers.base import Limits
from qhw.store.manifest import Cost

MIN_SHOTS = 8
MAX_SHOTS_A_JOB = 50_000  # more are taken in several passes, so that a job keeps room for its calibration
MAX_JOBS = 10_000
MAX_TWIRLS = 32
MIN_SHOTS_A_TWIRL = 64  # IBM's own choice: loading a twirl's angles takes time too
MIN_ANCHORED_ENTRIES = 150


@dataclass(frozen=True)
class JobShape:
    """Rows of each kind."""

    entries: int
    survival: int
    anchors: int
    readout: int

    @property
    def rows(self) -> int:
        return self.entries + self.survival + self.anchors + self.readout


@memoize(256)
def _compute_max_duration(compiled: Compiled) -> float:
    """Return the duration of the untwirled circuit on its slowest region, in nanoseconds."""
    return max(schedule(compiled.template, region, compiled.device).duration for region in compiled.regions)


def seconds_a_shot(compiled: Compiled, twirled: bool, delay_us: float | None = None) -> float:
    """Add up the delay between shots, the reset, the slowest copy, its readout, and the control system's overhead."""
    device = compiled.device
    circuit = compiled.lockstep.duration if twirled else _compute_max_duration(compiled)
    ends = max(device.qubits[q].readout_ns + device.qubits[q].reset_ns for region in compiled.regions for q in region)
    stated = 1e-6 * (delay_us or device.rep_delay_us) + 1e-9 * (circuit + ends) + limits.SHOT_OVERHEAD_SECONDS
    return stated * (device.observed.pace if device.observed else 1)


def control_instructions(template: Template, twirled: bool, decoupled: bool) -> int:
    """Bound the control instructions that one circuit loads on its busiest qubit, by IBM's weights."""
    start_and_end, depth = 50 + 17 + 10, template.depth  # initialisation, reset and measurement
    if twirled:  # each layer has 3 rz and 2 sx, and then a two-qubit gate, or 2 x and 3 delays
        return start_and_end + 7 * (depth + 1) + (7 if decoupled else 5) * depth
    load: Counter[int] = Counter()
    for op in template.ops:
        load.update(dict.fromkeys(op.qubits, 5 if len(op.qubits) == 2 else 1 if op.name == "rz" else 2))
    return start_and_end + max(load.values()) + 7 * depth * decoupled


def _most_twirls(shots: int) -> int:
    return min(MAX_TWIRLS, math.ceil(shots / MIN_SHOTS_A_TWIRL))


def split_twirls(shots: int) -> tuple[int, int]:
    """Return the number of twirls that rounds the shots up least, and the shots that it gives.

    >>> split_twirls(4000), split_twirls(1000), split_twirls(1001), split_twirls(997)
    ((32, 4000), (10, 1000), (13, 1001), (9, 999))
    """
    most = _most_twirls(shots)
    twirls = min(range(most, most // 2, -1), key=lambda count: -shots % count)
    return twirls, shots + -shots % twirls


@dataclass(frozen=True)
class Workload:
    """A round's size, and what the device makes of it."""

    entries: int
    diagonal: int
    """Points whose survival circuit must be run at least once."""
    anchored: bool
    copies: int
    parameters: int
    """Angles in one row."""
    seconds_a_shot: float
    twirled: bool
    bits: int = 1
    """Measured in one shot, on all copies."""
    instructions: int = 1
    """The control instructions of one row and twirl."""
    own_limits: Limits = field(default_factory=Limits)
    overhead: float = limits.JOB_OVERHEAD_SECONDS
    """The seconds that a job takes beside its shots."""

    @property
    def most_shots_a_pass(self) -> int:
        return min(MAX_SHOTS_A_JOB, self.own_limits.shots or MAX_SHOTS_A_JOB)

    @property
    def checks_bit_order(self) -> bool:
        """Whether jobs need a circuit that reveals the bit order: where counts arrive as a backend's bit strings."""
        return self.own_limits.twirls is not None and self.bits > 1

    def rounded(self, shots: int) -> tuple[int, int, int]:
        """Split an entry's shots into passes; return their number, the twirls, and the shots in each pass."""
        passes = max(math.ceil(shots / self.most_shots_a_pass), 1)
        each = math.ceil(shots / passes)
        if not (self.twirled and each):
            return passes, 1, each
        if twirls := self.own_limits.twirls:
            return passes, twirls, each + -each % twirls
        return passes, *split_twirls(each)

    def _shape(self, rows: int, jobs: int) -> JobShape:
        # A region's survival error is shared by its E entries, which makes sqrt(E) rows the best share.
        # Rescaling absorbs most of an error in the readout calibration, so that needs fewer.
        survival = max(math.isqrt(max(rows - 1, 0)) + 1, math.ceil(self.diagonal / self.copies / jobs))
        wanted = max(24, 2 * math.sqrt(self.entries)) if self.anchored and self.entries >= MIN_ANCHORED_ENTRIES else 0
        readout = 2 * max(round(math.sqrt(rows) / 8), 1) + (self.checks_bit_order and not self.twirled)
        return JobShape(rows, survival, math.ceil(wanted / self.copies / jobs), readout)

    def shapes(self, shots: int) -> list[JobShape]:
        """Split one pass into the fewest jobs that hold it."""
        rows, each = math.ceil(self.entries / self.copies), max(self.rounded(shots)[2], 1)
        # Half the time limit, since each job is given room to overrun its forecast.
        executions = min(limits.MAX_EXECUTIONS, limits.MAX_JOB_SECONDS / 2 / self.seconds_a_shot)
        room = min(
            min(executions, limits.MAX_RESULT_BITS // self.bits) // each,
            limits.MAX_PAYLOAD_BYTES // (limits.BYTES_A_VALUE * self.parameters),
            # The twirls that `each` could have, so that the number of jobs never falls as shots rise.
            limits.MAX_INSTRUCTIONS_A_QUBIT // (self.instructions * (_most_twirls(each) if self.twirled else 1)),
            self.own_limits.rows or math.inf,
        )
        for jobs in range(math.ceil(rows / max(room, 1)), min(rows, MAX_JOBS) + 1):
            if self._shape(math.ceil(rows / jobs), jobs).rows <= room:
                return [self._shape(rows // jobs + (job < rows % jobs), jobs) for job in range(jobs)]
        raise InputError(f"{self.entries:,} entries at {shots:,} shots need over {MAX_JOBS:,} jobs. Ask for less.")

    def job_seconds(self, executions: int) -> float:
        return self.overhead + (1 + limits.LONG_JOB_OVERHEAD) * executions * self.seconds_a_shot if executions else 0.0

    def cost(self, shots: int) -> Cost:
        passes, _, each = self.rounded(shots)
        shapes = self.shapes(shots)
        rows, seconds = (
            sum(shape.rows for shape in shapes),
            sum(self.job_seconds(shape.rows * each) for shape in shapes),
        )
        return Cost(passes * rows, passes * rows * each, passes * len(shapes), passes * seconds)

    def affordable(self, measure: str, allowance: float) -> int:
        """Return the most shots an entry for which the cost's `shots` or `qpu_seconds` stay within the allowance."""
        each_costs = self.entries / self.copies * (1 if measure == "shots" else self.seconds_a_shot)
        candidates = range(1, int(min(max(allowance, 0) / each_costs, 1e9)) + 1)
        shots = bisect.bisect(candidates, allowance, key=lambda count: getattr(self.cost(count), measure))
        while shots and getattr(self.cost(shots), measure) > allowance:  # rounding makes the cost uneven
            shots -= 1
        return shots
