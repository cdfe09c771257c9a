"""A round: every circuit of every job, with its place on the chip. It is stored before any job is sent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qhw.circuits.compiler import Compiled
from qhw.common import Array
from qhw.common.content import stream
from qhw.execution.budget import Workload
from qhw.mitigation.observables import Observable
from qhw.mitigation.subsystems import Subsystems
from qhw.providers.base import Job
from qhw.schemes.base import Request
from qhw.store.counts import CircuitIndex, Kind
from qhw.store.manifest import Cost, job_name


@dataclass(frozen=True)
class Round:
    name: str
    angles: Array
    circuits: CircuitIndex
    """[row, copy], for one pass."""
    ends: Array
    """The row at which each job of a pass ends."""
    seconds: Array
    passes: int
    twirls: int
    shots: int
    copies: Array | None = None
    """The regions that it runs on, if not all."""
    variations: Array | None = None
    """For a probe: how each row is run."""
    folded: bool = False

    def _parts(self) -> dict[str, tuple[slice, float]]:
        spans = list(zip([0, *self.ends], self.ends, self.seconds)) * self.passes
        return {
            job_name(self.name, at): (slice(int(start), int(stop)), float(seconds))
            for at, (start, stop, seconds) in enumerate(spans)
        }

    def jobs(
        self, compiled: Compiled, observable: Observable | None, subsystems: Subsystems | None = None
    ) -> list[Job]:
        compiled = compiled if self.copies is None else compiled.only(self.copies.tolist())
        compiled = compiled.folded if self.folded else compiled
        return [
            Job(
                name,
                compiled,
                observable,
                self.angles,
                self.circuits[rows],
                self.shots,
                self.twirls,
                seconds,
                None if self.variations is None else self.variations[rows],
                self.folded,
                subsystems if self.variations is None else None,  # a probe reads whole outcomes
            )
            for name, (rows, seconds) in self._parts().items()
        ]

    def costs(self) -> dict[str, Cost]:
        """Return the forecast cost of each job, by its name."""
        sizes = {name: (rows.stop - rows.start, seconds) for name, (rows, seconds) in self._parts().items()}
        return {name: Cost(rows, rows * self.shots, 1, seconds) for name, (rows, seconds) in sizes.items()}

    def arrays(self) -> dict[str, Array]:
        names = ("angles", "ends", "seconds", "passes", "twirls", "shots", "copies", "variations")
        numbers = {name: np.asarray(value) for name in names if (value := getattr(self, name)) is not None}
        return {**numbers, **self.circuits.arrays(), **({"folded": np.array(True)} if self.folded else {})}

    @classmethod
    def from_arrays(cls, name: str, arrays: dict[str, Array]) -> Self:
        passes, twirls, shots = (int(arrays[key]) for key in ("passes", "twirls", "shots"))
        layout = arrays["angles"], CircuitIndex.from_arrays(arrays), arrays["ends"], arrays["seconds"]
        return cls(
            name, *layout, passes, twirls, shots, arrays.get("copies"), arrays.get("variations"), "folded" in arrays
        )


def build_readout_circuits(row_count: int, workload: Workload) -> CircuitIndex:
    """Return readout calibration circuits [row, copy] that alternate between all zeros and all ones.

    If `workload.checks_bit_order`, the last row is of the kind BIT_ORDER.
    """
    states = np.tile(np.arange(row_count)[:, None] % 2, workload.copies)
    circuits = CircuitIndex.of(Kind.READOUT, states, states)
    if workload.checks_bit_order:
        circuits.kind[-1] = Kind.BIT_ORDER
    return circuits


def build_round(name: str, request: Request, workload: Workload, shots: int, seed: int) -> Round:
    """Deal the pairs out to the copies at random, and give every job its own calibration.

    The deal depends on the seed and the pairs alone, so that a pair meets the same region at any budget, folded
    or not. A workload of fewer entries takes the first of the deal.
    """
    copies, shapes = workload.copies, workload.shapes(shots)
    angles, pairs, anchors = request.angles, request.pairs, request.anchors
    order = stream(seed, "deal").permutation(len(pairs[0]))[: workload.entries]
    entries = CircuitIndex.of(Kind.ENTRY, pairs[0][order], pairs[1][order])
    spare = -len(entries) % copies
    needed = spare + copies * sum(shape.survival for shape in shapes)
    points = np.resize(stream(seed, "survival").permutation(request.survival_rows), needed)
    survival = CircuitIndex.of(Kind.SURVIVAL, points, points)
    pools = {"entries": CircuitIndex.join([entries, survival[:spare]]), "survival": survival[spare:]}
    if count := copies * sum(shape.anchors for shape in shapes):
        assert anchors is not None
        picked = np.resize(stream(seed, "anchors").permutation(len(entries)), count)
        first, second = entries.first[picked], entries.second[picked]
        pools["anchors"] = CircuitIndex.of(
            Kind.ANCHOR, first + len(angles), second + len(angles), anchors.overlaps(first, second)
        )
        angles = np.vstack([angles, anchors.angles])

    jobs = []
    for at, shape in enumerate(shapes):
        parts = [build_readout_circuits(shape.readout, workload).reshape(-1)]
        for kind, pool in pools.items():
            size = copies * getattr(shape, kind)
            parts.append(pool[:size])
            pools[kind] = pool[size:]
        # Shuffled rows spread the calibration over the job's time, as the device drifts.
        jobs.append(CircuitIndex.join(parts).reshape(-1, copies)[stream(seed, "rows", at).permutation(shape.rows)])
    passes, twirls, each = workload.rounded(shots)
    seconds = np.array([workload.job_seconds(shape.rows * each) for shape in shapes])
    return Round(
        name, angles, CircuitIndex.join(jobs), np.cumsum([len(job) for job in jobs]), seconds, passes, twirls, each
    )
