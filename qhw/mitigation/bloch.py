"""From counts in a few product bases to each point's mitigated reduced states: Bloch vectors, for single qubits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qhw.common import Array, Json
from qhw.mitigation import readout
from qhw.mitigation.estimates import MEASURED_STAGES
from qhw.mitigation.noise_ratio import GateSignal
from qhw.mitigation.record import MitigationStep, record_step
from qhw.mitigation.steps import LOST_WITHIN, twirl_inflation
from qhw.mitigation.subsystems import Subsystems
from qhw.spec.models import Mitigation
from qhw.store.counts import Counts, Kind

MIN_REFERENCE = 0.3  # a shorter Bloch vector tells too little of the damping


@dataclass(frozen=True)
class Tomography:
    vectors: dict[str, Array]
    """For each stage, [point, qubit, axis]."""
    variance: Array
    """Of `rescaled`; NaN where a value was estimated rather than measured."""
    applied: Json
    notes: list[str]
    loss: float
    """Minus the log of a typical qubit's damping."""
    bias: float | None = None
    """The rms bias that is left in a component of `rescaled`, where the counts show it."""
    gate_signals: tuple[GateSignal, ...] = ()


@dataclass
class _Group:
    """The circuits that one job ran on one region."""

    region: int
    places: tuple[Array, Array]
    """The point and the basis of each circuit."""
    shots: Array
    stages: dict[str, Array]
    """[circuit, support]."""
    variance: Array
    damping: Array
    gate_signal: GateSignal | None
    rescaled: Array
    """Marks the qubits whose damping was undone."""
    misread: float | None
    """None if a qubit cannot be read."""
    dead: bool
    usable: bool = True


def _parities(table: Any, outcomes: Array, supports: list[tuple[int, ...]]) -> Array:
    """Return each circuit's summed signs [circuit, support]. One support at a time keeps the memory small."""
    used, columns = np.unique(table.indices, return_inverse=True)
    counts = csr_array((table.data.astype(float), columns, table.indptr), shape=(table.shape[0], len(used)))
    bits = np.ascontiguousarray(outcomes[used].T)
    return np.column_stack([counts @ (1.0 - 2.0 * np.bitwise_xor.reduce(bits[list(own)])) for own in supports])


def _corrected(raw: Array, supports: list[tuple[int, ...]], matrices: Array) -> tuple[Array, Array]:
    """Undo misreading, one qubit at a time. Return the parities, and the factor by which each one's error grew."""
    up, down = matrices[:, 1, 0], matrices[:, 0, 1]
    place = {support: at for at, support in enumerate([*supports, ()])}
    found, gain = np.column_stack([raw, np.ones(len(raw))]), np.ones(len(supports))
    for qubit, support in sorted((member, own) for own in supports for member in own):
        at, rest = place[support], place[tuple(other for other in support if other != qubit)]
        found[:, at] = (found[:, at] + (up[qubit] - down[qubit]) * found[:, rest]) / (1 - up[qubit] - down[qubit])
        gain[at] /= 1 - up[qubit] - down[qubit]
    return found[:, :-1], gain


def _group(
    job: Counts,
    region: int,
    points: int,
    supports: list[tuple[int, ...]],
    reference: Array,
    settings: Mitigation,
    inflation: float,
) -> _Group:
    """`reference` holds the ideal parity of each support in the survival circuit, or 0 where it is unknown."""
    here = np.flatnonzero(job.region == region)
    table, circuits = job.table[here], job.circuits[here]
    shots = table.sum(axis=1, dtype=float)[:, None]
    raw = _parities(table, job.outcomes, supports) / shots
    noise = np.zeros_like(raw) if job.exact else inflation * (1 - (raw * shots / (shots + 2)) ** 2) / shots
    prepared = [((circuits.kind == Kind.READOUT) & (circuits.first == state)) * 1.0 @ table for state in (0, 1)]
    matrices = readout.calibrate(job.outcomes, *prepared)
    corrected, variance = raw, noise
    if matrices is not None and settings.readout != "none":
        corrected, gain = _corrected(raw, supports, matrices)
        variance = noise * gain**2

    same, entry = circuits.kind == Kind.SURVIVAL, circuits.kind == Kind.ENTRY
    level, error = corrected[same].mean(axis=0), np.sqrt(variance[same].mean(axis=0) / same.sum())
    telling = reference >= MIN_REFERENCE
    clear = telling & (level > LOST_WITHIN * error + 1e-3)
    damping = np.where(telling, level / np.maximum(reference, MIN_REFERENCE), 1)
    undone = clear & (settings.rescale == "survival")
    scale = np.where(undone, damping, 1)
    rescaled = corrected[entry] / scale
    gate_signal, zeros = None, (circuits.kind == Kind.READOUT) & (circuits.first == 0)
    if undone.any() and matrices is not None:
        signals = (damping / corrected[zeros].mean(axis=0))[undone]  # the divisor is 1 if readout is corrected
        variances = (error**2 + variance[zeros].mean(axis=0) / zeros.sum())[undone] / reference[undone] ** 2
        gate_signal = GateSignal(region, signals.mean(), variances.mean() / len(signals), shots.sum())
    return _Group(
        region,
        (circuits.first[entry], circuits.second[entry] - points - 1),
        shots[entry],
        dict(zip(MEASURED_STAGES, (raw[entry], corrected[entry], rescaled))),
        variance[entry] / scale**2 + (rescaled * error / np.where(undone, level, np.inf)) ** 2,
        damping,
        gate_signal,
        undone,
        None if matrices is None else float(matrices[:, [0, 1], [1, 0]].mean()),
        matrices is None or bool((telling & ~clear).any()),
    )


def _completed(values: Array) -> Array:
    """Fill the gaps of [point, ...] by regression on each point's other values."""
    flat = values.reshape(len(values), -1).copy()
    gaps = np.isnan(flat)
    whole = flat[~gaps.any(axis=1)]
    if len(whole) < 3 or not gaps.any():
        return np.nan_to_num(values)
    mean, covariance = whole.mean(axis=0), np.atleast_2d(np.cov(whole.T))
    ridge = covariance.diagonal().mean() * len(mean) / len(whole) / 10 + 1e-12
    for pattern in np.unique(gaps[gaps.any(axis=1)], axis=0):
        rows, known = (gaps == pattern).all(axis=1), ~pattern
        among = covariance[np.ix_(known, known)] + ridge * np.eye(known.sum())
        slopes = np.linalg.solve(among, covariance[np.ix_(known, pattern)])
        flat[np.ix_(rows, pattern)] = mean[pattern] + (flat[np.ix_(rows, known)] - mean[known]) @ slopes
    return flat.reshape(values.shape)


def _pooled(groups: list[_Group], shape: tuple[int, ...], values: list[Array], power: int = 1) -> Array:
    """Return the groups' mean weighted by shots, or with `power` 2 its variance. It is NaN where none measured."""
    total, shots = np.zeros(shape), np.zeros(shape)
    for group, own in zip(groups, values):
        np.add.at(total, group.places, group.shots**power * own)
        np.add.at(shots, group.places, group.shots)
    return np.asarray(total / np.where(shots > 0, shots, np.nan) ** power)


def _region_summary(groups: list[_Group], region: int) -> Json:
    own = [group for group in groups if group.region == region]
    misread = [group.misread for group in own if group.misread is not None]
    return {
        "survival": float(np.mean([group.damping for group in own])) if own else None,
        "forecast": None,
        "readout_error": float(np.mean(misread)) if misread else None,
        "used": bool(own) and all(group.usable for group in own),
        "rescaled": bool(own) and all(group.rescaled.all() for group in own),
    }


def tomography(
    jobs: list[Counts],
    points: int,
    lengths: Array,
    settings: Mitigation,
    subsystems: Subsystems,
    bases: Array,
    regions: int,
) -> Tomography:
    """Estimate each point's vector at every stage of mitigation.

    `lengths` are those of the qubits' Bloch vectors in the survival circuit, and `bases` is [basis, qubit].
    """
    inflation, notes, supports = twirl_inflation(jobs), [], subsystems.supports
    # A parity is the product of its qubits' lengths unless two of them are entangled with something.
    reference = np.array([np.prod(own := lengths[list(s)]) * ((own < 1 - 1e-6).sum() < 2) for s in supports])
    groups = [
        _group(job, region, points, supports, reference, settings, inflation)
        for job in jobs
        for region in np.unique(job.region).tolist()
    ]
    dead = [group for group in groups if group.dead]
    if settings.rescale == "survival" and 0 < 2 * len(dead) < len(groups):
        for group in dead:
            group.usable = False
        notes.append(
            f"Survival on region {', '.join(map(str, sorted({group.region for group in dead})))} was lost in its own "
            "noise. Those values were set aside and estimated from the others."
        )
    usable, shape = [group for group in groups if group.usable], (points, len(bases), len(supports))
    averaging, vectors = subsystems.averaging(bases), {}

    def averaged(parities: Array, matrix: Any) -> Array:
        return np.asarray(parities.reshape(points, -1) @ matrix).reshape(points, -1, min(len(bases), 3))

    for name in MEASURED_STAGES:
        counted = usable if name == "rescaled" else groups
        vectors[name] = _completed(averaged(_pooled(counted, shape, [g.stages[name] for g in counted]), averaging))
    if settings.rescale == "survival" and not all(group.rescaled.all() for group in usable):
        notes.append(
            "Some qubits' reference states are too mixed or too noisy to show their damping; they were not rescaled."
        )
    corrected = settings.readout != "none" and any(group.misread is not None for group in groups)
    applied: Json = {
        "readout": "inverse" if corrected else "none",  # for one qubit at a time, M3 is the same
        "rescale": "survival" if any(group.rescaled.any() for group in usable) else "none",
        "tolerance": 0,
        "regions": [_region_summary(groups, at) for at in range(max(regions, *(g.region + 1 for g in groups)))],
    }
    variance = averaged(_pooled(usable, shape, [group.variance for group in usable], 2), averaging.power(2))
    record_step(applied, MitigationStep.READOUT_INVERSION, corrected)
    record_step(applied, MitigationStep.TWIRL_VARIANCE_INFLATION, inflation > 1)
    record_step(applied, MitigationStep.REGION_EXCLUSION, len(usable) < len(groups))
    record_step(applied, MitigationStep.REFERENCE_RESCALING, applied["rescale"] == "survival")
    record_step(applied, MitigationStep.REGRESSION_COMPLETION, np.isnan(variance).any())
    damping = np.array([group.damping[reference >= MIN_REFERENCE] for group in usable])
    loss = -float(np.log(np.clip(damping.mean(), 1e-3, 1))) if damping.size else 0.0
    gate_signals = tuple(group.gate_signal for group in usable if group.gate_signal)
    return Tomography(vectors, variance, applied, notes, loss, gate_signals=gate_signals)
