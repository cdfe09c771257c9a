"""The probe's two jobs: what each one runs.

Twirling and the delay between shots are options of a whole job, and a job costs three seconds before its first shot.
So one job is twirled at the device's own delay, the other is plain at a short delay, and all else varies by row.
"""

from dataclasses import dataclass

import numpy as np

from qhw.common import Array
from qhw.common.content import stream
from qhw.execution.budget import Workload
from qhw.execution.rounds import Round, build_readout_circuits
from qhw.providers.base import DECOUPLED, FIRST_ALONE, ORDINARY, SECOND_ALONE
from qhw.schemes.base import Request
from qhw.store.counts import CircuitIndex, Kind

ROUND = "probe"
MAX_SHOTS_A_ROW = 1000


@dataclass(frozen=True)
class Rows:
    kind: Kind
    count: int
    variation: int = ORDINARY


def twirled_rows(copies: int, pairs: bool) -> list[Rows]:
    alone = [Rows(Kind.SURVIVAL, 3, variation) for variation in (FIRST_ALONE, SECOND_ALONE)] * (copies > 1)
    return [Rows(Kind.READOUT, 4), Rows(Kind.SURVIVAL, 6), *alone, *[Rows(Kind.ENTRY, 4)] * pairs]


def plain_rows(decouples: bool, pairs: bool, checks_bit_order: bool) -> list[Rows]:
    ways = (ORDINARY, DECOUPLED)[: 1 + decouples]
    kinds = (Kind.SURVIVAL, Kind.ENTRY)[: 1 + pairs]
    return [Rows(Kind.READOUT, 4 + checks_bit_order), *(Rows(kind, 6, way) for way in ways for kind in kinds)]


def _circuits(rows: Rows, request: Request, workload: Workload) -> CircuitIndex:
    """Return [row, copy]. Every variation of a kind gets the same points on the same copy, so that they compare."""
    shape, rng = (rows.count, workload.copies), stream("probe", int(rows.kind))
    if rows.kind == Kind.READOUT:
        return build_readout_circuits(rows.count, workload)
    if rows.kind == Kind.SURVIVAL:
        points = rng.choice(request.survival_rows, shape)
        return CircuitIndex.of(rows.kind, points, points)
    chosen: Array = rng.integers(len(request.pairs[0]), size=shape)
    return CircuitIndex.of(rows.kind, request.pairs[0][chosen], request.pairs[1][chosen])


def probe_round(rows: list[Rows], request: Request, workload: Workload, seconds: float) -> Round | None:
    """Lay the rows out as one job of at most this many QPU seconds; None if that leaves too few shots."""
    count = sum(some.count for some in rows)
    a_shot = workload.job_seconds(count) - workload.overhead
    shots = min(int((seconds - workload.overhead) / a_shot), MAX_SHOTS_A_ROW, workload.most_shots_a_pass)
    if shots < 8:
        return None
    twirls = workload.rounded(shots)[1]
    shots -= shots % twirls
    circuits = CircuitIndex.join([_circuits(some, request, workload) for some in rows])
    variations = np.repeat([some.variation for some in rows], [some.count for some in rows])
    cost = np.array([workload.job_seconds(count * shots)])
    return Round(ROUND, request.angles, circuits, np.array([count]), cost, 1, twirls, shots, None, variations)
