"""From the counts of state tomography to each point's state, its purity, and the kernel between the states."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from qhw.common import Array, Json
from qhw.common.errors import QhwError
from qhw.mitigation.bias import ExpectedBias, expected_size, overlap_shape, rms, spread_over
from qhw.mitigation.outer import apply_outer, outer_error
from qhw.mitigation.record import MitigationStep, record_step
from qhw.mitigation.signal import readout_matrices
from qhw.mitigation.stages import Stages, off_diagonal, repaired
from qhw.mitigation.state_fit import WALSH, Observed, Product, expected_means, fit_states, refit_on_resample
from qhw.spec.models import Kernel, Mitigation
from qhw.store.counts import Counts, Kind, all_outcomes

RESAMPLED_CIRCUITS = 10_000
EXACT_SHOTS = 1e9  # what a circuit at infinite shots weighs
DEAD = 0.25  # of the best region's damping factor
LEAST_PURITY = 0.15  # above that of random bits; below, the leading eigenvector need no longer be the ideal state
MOST_UNEXPLAINED = 0.1  # of the purity


@dataclass(frozen=True)
class States:
    vectors: Array
    """[point, amplitude]."""
    shortfall: Array
    """The infidelity that shot noise gives each fit."""
    anisotropy: float
    """The variance of an entry, over what that shortfall would cause if it had no preferred direction."""
    purity: dict[str, Array]
    """Of each measured state: `raw`, and corrected for `readout`."""
    loss: float
    applied: Json
    notes: list[str]


def _observed(jobs: list[Counts], points: int, bases: Array, corrected: bool) -> tuple[Observed, Array]:
    """Pool the circuits of each point and basis, and return them with each region's readout error.

    If `corrected`, misreading is made the same for 0 and 1. It then only damps, by a known factor.
    """
    count, qubits, _ = bases.shape
    size, regions = 1 << qubits, 1 + max(int(job.region.max()) for job in jobs)
    means, shots = np.zeros((points * count, size), np.float32), np.zeros(points * count)
    shares, rates, weights = [], np.zeros((regions, qubits)), np.zeros(regions)
    for job in jobs:
        numbers = job.outcomes @ (1 << np.arange(qubits))
        for region in np.unique(job.region).tolist():
            rows = np.flatnonzero((job.region == region) & (job.circuits.kind == Kind.ENTRY))
            if (matrices := readout_matrices(job, region)) is None or not len(rows):
                continue
            turns = np.tile(WALSH, (1, qubits, 1, 1))
            turns[0, :, 1] -= corrected * (matrices[:, 0, 1] - matrices[:, 1, 0])[:, None]
            counts = np.zeros((size, len(rows)), np.float32)
            counts[numbers] = job.table[rows].toarray().T * np.float32(EXACT_SHOTS if job.exact else 1)
            places = job.circuits.first[rows] * count + job.circuits.second[rows] - points - 1
            means[places] += Product.of(turns)(counts[None])[0].T  # a job has each circuit once
            shots[places] += (taken := counts.sum(axis=0))
            rates[region] += taken.sum() * (matrices[:, 0, 1] + matrices[:, 1, 0]) / 2
            weights[region] += taken.sum()
            shares.append((taken, places, np.full(len(rows), region)))
    if not shares:
        raise QhwError("No region could be read, so no state can be fitted. Measure again on other qubits.")
    taken, places, region_of = map(np.concatenate, zip(*shares))
    means /= np.maximum(shots, 1)[:, None].astype(np.float32)
    by_region = csr_array((taken / shots[places], (places, region_of)), shape=(points * count, regions))
    means = np.ascontiguousarray(means.reshape(points, count, size).transpose(1, 2, 0))
    rates /= np.maximum(weights, 1)[:, None]
    reading = np.prod((1 - 2 * corrected * rates)[:, None] ** all_outcomes(qubits), axis=2)
    return Observed(bases, means, shots.reshape(points, count).T, by_region, reading), rates.mean(axis=1)


def _purities(seen: Observed, states: Array, damping: Array) -> tuple[dict[str, Array], float]:
    """Return each state's purity, and the share of their sum that the damped pure states do not explain.

    A purity is the sum of the squared Pauli means. Only some Paulis are measured, so it is taken relative to the
    fitted pure state's sum over the same ones.
    """
    weight, used = (3.0**seen.order).astype(np.float32), seen.regions.sum(axis=0)
    reading = np.average(seen.reading**2, axis=0, weights=used).astype(np.float32)[:, None]
    parts = []
    for points in seen.batches:
        means, shots = seen.means[:, :, points], seen.shots[:, None, points]
        noise = (1 - means**2) / np.maximum(shots - 1, 1) * (seen.order > 0)[:, None]
        misses = (means - expected_means(seen, states, damping, points)) ** 2 - noise * (1 - 2 / len(seen.bases))
        terms = (means**2 - noise, (means**2 - noise) / reading, seen.pure_means(states[:, points]) ** 2, misses)
        parts.append([weight @ (term * (shots > 1)).sum(axis=0) for term in terms])
    raw, corrected, pure, unexplained = np.concatenate(parts, axis=1)
    pure = np.maximum(pure, 1e-9)
    return {"raw": raw / pure, "readout": corrected / pure}, float(unexplained.sum() / max(raw.sum(), 1e-9))


def overlaps(rows: Array, row_shortfall: Array, columns: Array, column_shortfall: Array) -> Array:
    """Return the squared overlaps of fitted states, without the pull towards 1 / size that their errors cause."""
    size = rows.shape[1]
    kept = np.outer(*(1 - np.minimum(one, 0.4) * size / (size - 1) for one in (row_shortfall, column_shortfall)))
    return np.asarray(1 / size + (np.abs(rows.conj() @ columns.T) ** 2 - 1 / size) / kept)


def overlap_variance(entries: Array, shortfalls: Array, size: int) -> Array:
    """Return the variance of overlaps whose two states' shortfalls add up to these, if their errors go anywhere."""
    kernel, each = np.clip(entries, 0, 1), shortfalls / (size - 1)
    first_order = 2 * each * kernel * (1 - kernel) + each**2 * (1 - kernel) ** 2
    return np.asarray((first_order + each * shortfalls * kernel**2 / 2) / np.maximum(1 - shortfalls, 0.2))


def _shot_noise(seen: Observed, states: Array, damping: Array) -> tuple[Array, float]:
    """Return each fit's shortfall, and the anisotropy of their errors, by refitting resamples of some points."""
    count, rng = min(states.shape[1], max(RESAMPLED_CIRCUITS // len(seen.bases), 8)), np.random.default_rng(0)
    own, totals = states[:, :count].T, np.maximum(seen.shots.sum(axis=0), 1)
    refit_count = 256 if seen.size == 2 else 32  # a one-qubit state has too few parameters for its error to average
    draws = [refit_on_resample(seen, states, damping, count, rng).T for _ in range(min(-(-refit_count // count), 8))]
    lost = np.mean([1 - np.abs((own.conj() * drawn).sum(axis=1)) ** 2 for drawn in draws], axis=0)
    shortfall = np.maximum(float(np.mean(lost * totals[:count])), 0) / totals
    # Bases have unequal leverage, so the bootstrap's HC1 variance is too low where they are few. This makes it HC3.
    leverage_factor = 1 / (1 - 2 / len(seen.bases))
    if count < 4:
        return shortfall, leverage_factor
    some, pairs = shortfall[:count], np.triu_indices(count, 1)
    before = overlaps(own, 0 * some, own, 0 * some)
    moved = np.mean([(overlaps(drawn, some, drawn, some) - before)[pairs] ** 2 for drawn in draws])
    expected = overlap_variance(before, some[:, None] + some, seen.size)[pairs].mean()
    return shortfall, leverage_factor * float(np.clip(moved / max(expected, 1e-30), 0.25, 4))


def _checks(purity: Array, unexplained: float, size: int, shortfall: Array) -> list[str]:
    mean, remedy = float(purity.mean()), "Use twirling, fewer qubits, or kernel.circuit: inversion."
    failed = "The check on tomography's pure-state model failed"
    if mean - 1 / size < LEAST_PURITY:
        return [f"{failed}: the states' purity is only {mean:.2f}, so the kernel may be far off. {remedy}"]
    if unexplained > MOST_UNEXPLAINED + 6 * float(np.mean(shortfall)) / math.sqrt(len(purity)):
        return [f"{failed}: damped pure states leave {unexplained:.0%} of the purity unexplained. {remedy}"]
    return []


def read_states(jobs: list[Counts], points: int, bases: Array, settings: Mitigation, regions: int = 0) -> States:
    """Fit every point's state. A region that shows next to no signal is set aside."""
    corrected, notes = settings.readout != "none", []
    seen, misread = _observed(jobs, points, bases, corrected)
    states, damping = fit_states(seen)
    ran = np.asarray(seen.regions.sum(axis=0) > 0)
    signal = damping[:, 1:].mean(axis=1)
    used = ran & (signal > DEAD * signal[ran].max(initial=0))
    dead = np.flatnonzero(np.isin(range(len(ran)), np.concatenate([job.region for job in jobs])) & ~used)
    if (ran & ~used).any():
        seen = _observed([job.rows(~np.isin(job.region, dead)) for job in jobs], points, bases, corrected)[0]
        states, damping = fit_states(seen)
        notes.append(f"Region {', '.join(map(str, dead))} showed next to no signal, and its counts were set aside.")
    shortfall, anisotropy = (np.zeros(points), 1.0) if jobs[0].exact else _shot_noise(seen, states, damping)
    purity, unexplained = _purities(seen, states, damping)
    notes += _checks(purity["readout"], unexplained, seen.size, shortfall)
    summary = [
        {
            "survival": float(signal[at]) if at < len(ran) and ran[at] else None,
            "forecast": None,
            "readout_error": float(misread[at]) if at < len(ran) and ran[at] else None,
            **dict.fromkeys(("used", "rescaled"), bool(at < len(ran) and used[at])),
        }
        for at in range(max(regions, len(ran)))
    ]
    applied: Json = {"readout": "inverse" if corrected else "none", "rescale": settings.rescale, "tolerance": 0}
    record_step(applied, MitigationStep.REGION_EXCLUSION, len(dead))
    record_step(applied, MitigationStep.READOUT_MODEL, corrected)
    record_step(applied, MitigationStep.PURE_STATE_FIT)
    record_step(applied, MitigationStep.PURIFICATION, settings.rescale == "survival")
    check = {"mean": float(purity["readout"].mean()), "unexplained": unexplained}
    loss = -math.log(min(max(check["mean"], 1e-3), 1)) / 2
    return States(
        states.T, shortfall, anisotropy, purity, loss, {**applied, "regions": summary, "purity": check}, notes
    )


def bloch_vectors(vectors: Array, shortfall: Array) -> tuple[Array, Array]:
    """Return each fitted state's [point, qubit, (X, Y, Z)], and their variance."""
    size, parts = vectors.shape[1], []
    for qubit in range(size.bit_length() - 1):
        zero, one = vectors.reshape(len(vectors), -1, 2, 1 << qubit).transpose(2, 0, 1, 3)
        coherence = 2 * (zero.conj() * one).sum(axis=(1, 2))
        parts.append([coherence.real, coherence.imag, (np.abs(zero) ** 2 - np.abs(one) ** 2).sum(axis=(1, 2))])
    lost = np.minimum(shortfall, 0.4)[:, None, None]
    bloch = np.array(parts, float).transpose(2, 0, 1) / (1 - lost * size / (size - 1))
    return bloch, lost / (size - 1) * (2 * np.maximum(1 - bloch**2, 0) + lost) / (1 - lost)


def state_stages(
    found: States, train: int, kernel: Kernel, settings: Mitigation, expected: ExpectedBias | None
) -> Stages:
    """Return the fidelity kernel's stages. Before rescaling, they are overlaps of the states as noise left them."""
    vectors, shortfall, size = found.vectors, found.shortfall, found.vectors.shape[1]

    def between(states: Array, lost: Array) -> Array:
        matrix = overlaps(states, lost, states[:train], lost[:train]).astype(float)
        np.fill_diagonal(matrix, 1.0)
        return matrix

    def damped(purity: Array) -> Array:
        kept = np.sqrt(np.maximum(purity - 1 / size, 0) / (1 - 1 / size))
        return np.asarray(1 / size + (pure - 1 / size) * np.outer(kept, kept[:train]))

    pure, counted = between(vectors, shortfall), off_diagonal(np.empty((len(vectors), train)))
    inner = {name: damped(purity) for name, purity in found.purity.items()}
    inner["rescaled"] = pure if settings.rescale == "survival" else inner["readout"]
    error = np.sqrt(found.anisotropy * overlap_variance(pure, shortfall[:, None] + shortfall[:train], size))
    bias = spread_over(overlap_shape(pure), expected_size(expected, pure[counted], found.loss), counted)
    if settings.rescale == "none":
        bias = np.abs(pure - inner["rescaled"])
    np.fill_diagonal(error, 0.0)
    stderr, bias = (outer_error(inner["rescaled"], part, kernel) for part in (error, bias))
    kernels = {name: apply_outer(matrix, kernel) for name, matrix in inner.items()}
    kernels["final"], repair = repaired(kernels["rescaled"], settings.psd, 0.0)  # noise shared along rows has no edge

    def resample(rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((*vectors.shape, 2)).astype(np.float32).view(np.complex64)[..., 0]
        noise -= vectors * (vectors.conj() * noise).sum(axis=1, keepdims=True)
        added = np.minimum(found.anisotropy * shortfall, 0.4)
        noise *= (np.sqrt(added) / np.linalg.norm(noise, axis=1))[:, None]
        drawn = vectors * np.sqrt(1 - added)[:, None] + noise
        return apply_outer(inner["rescaled"] + between(drawn, shortfall + added * (1 - shortfall)) - pure, kernel)

    def repair_resampled(matrix: Array) -> Array:
        return repaired(matrix, settings.psd, 0.0)[0]

    applied = dict(found.applied)
    record_step(applied, MitigationStep.SHOT_NOISE_DEBIASING, shortfall.any())
    record_step(applied, MitigationStep.OUTER_FUNCTION, kernel.outer != "none")
    repair.record_in(applied)
    return Stages(
        kernels, stderr, rms(stderr[counted]), resample, repair_resampled, applied, found.notes, bias, found.loss
    ).apply_shrinkage(settings.psd)
