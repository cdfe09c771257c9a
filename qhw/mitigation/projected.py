"""Kernels of reduced states: the projected kernel (Huang et al. 2021) and the local fidelity.

Both take each point as its vector of `Subsystems`, which for single qubits holds their Bloch vectors.
"""

import math
from dataclasses import replace

import numpy as np
lazy from scipy.spatial.distance import cdist

from qhw.common import Array
from qhw.mitigation.bias import ExpectedBias, expected_size, projected_shape, spread_over
from qhw.mitigation.bloch import Tomography
from qhw.mitigation.extrapolation import UNUSED_FOLDS, Levels, extrapolate_vectors
from qhw.mitigation.noise_ratio import estimate_noise_ratio
from qhw.mitigation.record import MitigationStep, record_step
from qhw.mitigation.repair import Repair
from qhw.mitigation.stages import Stages, off_diagonal, repaired
from qhw.spec.models import Kernel, Mitigation

SLIGHT_NOISE = 0.02  # so much is undone by a factor alone, which leaves entries about 2 % high at most
MOST_WIDENING = 0.5  # past it, undoing the noise would mostly amplify it
MOST_EXCESS = 3  # in the exponent
LEFT_OF_BIAS = 0.08  # after extrapolation, at most, in infinite-shot runs of three maps
SHARED_NOISE = 0.65  # over stderr: calibration errors that many points share, and that add up along a distance
Z_95 = 1.96  # the half-width of a 95 % interval, in standard errors


def _flat(vectors: Array) -> Array:
    return vectors.reshape(len(vectors), -1)


def gamma_of(kernel: Kernel, training: Array) -> float:
    """Return the kernel's gamma if it is a number, and otherwise 1 over these points' mean squared distance."""
    if isinstance(kernel.gamma, int | float):
        return kernel.gamma
    distance = float(_flat(training).var(axis=0, ddof=1).sum()) if len(training) > 1 else 0.0
    return float(f"{1 / distance:.3g}") if distance > 1e-12 else 1.0


def with_gamma_of(training: Array, kernel: Kernel) -> Kernel:
    return kernel.model_copy(update={"gamma": gamma_of(kernel, training)})


def _local_purity(vectors: Array, excess: Array | float, kernel: Kernel) -> tuple[Array, float]:
    """Return each point's summed purities, and the part of them that wholly mixed states have too."""
    assert isinstance(kernel.subsystems, list)
    mixed = sum(0.5 ** len(group) for group in kernel.subsystems)
    return mixed + np.maximum((_flat(vectors) ** 2).sum(axis=1) - excess, 0) / 2, mixed


def _noisy_components(variance: Array | None) -> float:
    """Return how many components the noise is spread over, in effect. Those near ±1 have hardly any."""
    typical = np.zeros(1) if variance is None else np.nansum(variance, axis=0)
    return float(typical.sum() ** 2 / (typical**2).sum()) if typical.any() else 1.0


def reduced_kernel(
    rows: Array, columns: Array, kernel: Kernel, variance: Array | None = None, column_variance: Array | None = None
) -> Array:
    """Return the kernel between two sets of vectors. With their variances, it allows for shot noise, which
    lengthens every vector and every distance."""
    excess, column_excess = (0.0 if own is None else np.nansum(own, axis=(1, 2)) for own in (variance, column_variance))
    if kernel.kind == "local":
        (mine, mixed), (theirs, _) = _local_purity(rows, excess, kernel), _local_purity(columns, column_excess, kernel)
        return np.asarray((mixed + _flat(rows) @ _flat(columns).T / 2) / np.sqrt(np.outer(mine, theirs)))
    gamma, distances = gamma_of(kernel, columns), cdist(_flat(rows), _flat(columns), "sqeuclidean")
    components = _noisy_components(column_variance)
    # Normal noise makes a Gaussian wider and lower, so a narrower and higher one has the right mean.
    noise = gamma * np.add.outer(excess, column_excess) / components
    slight = np.minimum(noise, SLIGHT_NOISE)
    left = 1 - np.minimum(noise - slight, MOST_WIDENING)
    exponent = -gamma / 2 * distances / left + components / 2 * (slight - np.log(left))
    bounded_exponent: Array = np.minimum(exponent, MOST_EXCESS)
    return np.exp(bounded_exponent)


def _standard_errors(vectors: Array, variance: Array, entries: Array, kernel: Kernel) -> Array:
    """Return the errors of `entries` [point, training point], to first order in the vectors' noise."""
    r, v, train = _flat(vectors), _flat(variance), entries.shape[1]
    own, weighted = (r**2 * v).sum(axis=1), r * v
    # An entry moves with a component of one point as `across` times the other's less `along` times its own.
    across = along = other_along = gamma_of(kernel, vectors[:train]) * entries
    if kernel.kind == "local":
        purity = _local_purity(vectors, v.sum(axis=1), kernel)[0]
        across = 0.5 / np.sqrt(np.outer(purity, purity[:train]))
        along, other_along = entries / purity[:, None] / 2, entries / purity[:train] / 2
    squares = along**2 * own[:, None] + other_along**2 * own[:train]
    squares += across**2 * (v @ (r[:train] ** 2).T + r**2 @ v[:train].T)
    squares -= 2 * across * (along * (weighted @ r[:train].T) + other_along * (r @ weighted[:train].T))
    entry_variance: Array = np.maximum(squares, 0)
    return np.sqrt(entry_variance)


def _compute_interval_errors(vectors: Array, variance: Array, entries: Array, gamma: float) -> Array:
    """Return the errors at which `entries` ± Z_95 errors contain the 95 % intervals of a projected kernel.

    First-order errors are proportional to the measured entry, which large shot noise reduces to 0. These come from the
    score interval of the ideal squared distance d, whose unbiased estimate has the variance 4 v d + 2 sum(v²), for the
    variances v of the components of the difference of two vectors.
    """
    r, v, train_count = _flat(vectors), _flat(variance), entries.shape[1]
    distances, weighted_distances, noise_sum, noise_squares = np.zeros((4, *entries.shape))
    for component, component_variance in zip(r.T, v.T):
        squares = (component[:, None] - component[:train_count]) ** 2
        pair_variance = component_variance[:, None] + component_variance[:train_count]
        distances += squares
        weighted_distances += squares * pair_variance
        noise_sum += pair_variance
        noise_squares += pair_variance**2
    estimate: Array = np.maximum(distances - noise_sum, 0)
    offset: Array = 2 * Z_95**2 * weighted_distances / np.maximum(distances, 1e-300)
    half_width: Array = np.sqrt(offset * (2 * estimate + offset) + 2 * Z_95**2 * noise_squares)
    min_distance: Array = np.maximum(estimate + offset - half_width, 0)
    upper: Array = np.exp(-gamma / 2 * min_distance)
    lower: Array = np.exp(-gamma / 2 * (estimate + offset + half_width))
    return np.asarray(np.maximum(upper - entries, entries - lower) / Z_95)


def extrapolated(plain: Tomography, folded: Tomography) -> Tomography:
    """Return the Bloch vectors at zero noise. Values that either level did not measure stay as they are."""
    unseen = np.isnan(plain.variance) | np.isnan(folded.variance)
    amplified = np.where(unseen, np.nan, folded.vectors["rescaled"])
    ratio = estimate_noise_ratio(plain.gate_signals, folded.gate_signals)
    if ratio is None or unseen.mean() > 0.9 or folded.applied["rescale"] != plain.applied["rescale"]:
        return replace(plain, notes=[*plain.notes, UNUSED_FOLDS])
    variances = np.nan_to_num(plain.variance), np.nan_to_num(folded.variance)
    levels = Levels(plain.vectors["rescaled"], variances[0], amplified, variances[1], ratio)
    found = extrapolate_vectors(levels, plain.loss)
    applied = {**plain.applied, "extrapolation": {"noise_factor": ratio.value, "removed": found.removed}}
    record_step(applied, MitigationStep.ZERO_NOISE_EXTRAPOLATION)
    variance = np.where(np.isnan(plain.variance), np.nan, found.variance)
    vectors = {**plain.vectors, "rescaled": found.values}
    return replace(plain, vectors=vectors, variance=variance, applied=applied, bias=found.bias)


def projected_stages(
    found: Tomography, train: int, kind: Kernel, settings: Mitigation, expected: ExpectedBias | None = None
) -> Stages:
    vectors, variance = found.vectors["rescaled"], found.variance
    kind = with_gamma_of(vectors[:train], kind)
    kernels = {name: reduced_kernel(own, own[:train], kind) for name, own in found.vectors.items()}

    def rescaled(drawn: Array, noise: Array) -> Array:
        kernel = reduced_kernel(drawn, drawn[:train], kind, noise, noise[:train])
        np.fill_diagonal(kernel, 1.0)
        return kernel

    kernels["rescaled"] = rescaled(vectors, variance)
    measured_variance = np.nan_to_num(variance)
    applied = {**found.applied, **({"gamma": kind.gamma} if kind.kind == "projected" else {})}
    record_step(applied, MitigationStep.SHOT_NOISE_DEBIASING, measured_variance.any())
    stderr = _standard_errors(vectors, measured_variance, kernels["rescaled"], kind)
    np.fill_diagonal(stderr, 0.0)
    typical = float(np.sqrt((stderr[:train] ** 2).sum() / (train * (train - 1))))
    estimated = np.isnan(variance).any(axis=(1, 2))
    stderr[estimated[:, None] | estimated[:train]] = np.nan
    np.fill_diagonal(stderr, 0.0)

    def repair_of(kernel: Array) -> tuple[Array, Repair]:
        return repaired(kernel, settings.psd, 0.0)  # the noise is shared along rows, so it has no edge to shrink by

    kernels["final"], repair = repair_of(kernels["rescaled"])
    repair.record_in(applied)
    entries, counted = kernels["rescaled"], off_diagonal(kernels["rescaled"])
    size = expected_size(expected, entries[counted], found.loss)
    if found.bias is not None:
        size = math.hypot(LEFT_OF_BIAS, expected.despite_folds if expected else 0) * size
    bias = np.hypot(spread_over(projected_shape(entries), size, counted), SHARED_NOISE * np.nan_to_num(stderr))
    if found.bias is not None:  # as for shot noise, with the same variance in every component
        bias = np.hypot(bias, _standard_errors(vectors, np.full_like(vectors, found.bias**2), entries, kind))
    if kind.kind == "projected":  # the error in excess of `stderr` is that of the nonlinear estimate, so it is bias
        interval_errors = _compute_interval_errors(vectors, measured_variance, entries, gamma_of(kind, vectors[:train]))
        np.fill_diagonal(interval_errors, 0.0)
        bias = np.fmax(bias**2, interval_errors**2 - stderr**2) ** 0.5
    bias = np.where(np.isnan(stderr), np.hypot(bias, 3 * typical), bias)
    return Stages(
        kernels,
        stderr,
        typical,
        lambda rng: rescaled(vectors + np.sqrt(measured_variance) * rng.standard_normal(vectors.shape), 2 * variance),
        lambda kernel: repair_of(kernel)[0],
        applied,
        found.notes,
        bias,
        found.loss,
        {"bloch": vectors, "bloch_variance": variance},
    ).apply_shrinkage(settings.psd)
