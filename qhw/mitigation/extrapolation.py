"""Zero-noise extrapolation of rescaled values, from circuits that were also run with their gates folded.

The difference of the two, over the extra noise, is the bias. Taken value by value it would double the shot noise. But
most of it is smooth, so each part of it is taken off only as far as it stands above its own noise.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from qhw.common import Array
from qhw.mitigation.bias import CAUTION, overlap_shape, rms, spread_over
from qhw.mitigation.estimates import Estimates
from qhw.mitigation.noise_ratio import FOLDING, NoiseRatio, estimate_noise_ratio
from qhw.mitigation.record import MitigationStep, record_step
from qhw.mitigation.stages import Shape
from qhw.store.counts import pair_codes

CURVATURE = 0.3  # the bias that a straight line leaves, over loss x bias; from infinite-shot runs of four maps
UNUSED_FOLDS = (
    "The folded circuits were not used: their survival is lost in noise, or is too close to that of the plain "
    "circuits, because the folds did not run or the device drifted between the rounds."
)
MIN_SMOOTH_POINTS, MAX_RANK = 16, 128


@dataclass(frozen=True)
class Extrapolated:
    values: Array
    variance: Array
    bias: float
    """The rms of what is left."""
    removed: float
    """The rms of what was taken off."""


@dataclass(frozen=True)
class Levels:
    """The same values at two levels of noise. `folded` is NaN where it was not measured."""

    plain: Array
    plain_variance: Array
    folded: Array
    folded_variance: Array
    ratio: NoiseRatio
    shared_variance: float = 0.0
    """The part of the difference's variance that all values of a region share."""

    @property
    def extra(self) -> float:
        """The noise that folding adds, over the plain circuit's."""
        return self.ratio.value - 1

    @property
    def seen(self) -> Array:
        return np.asarray(np.isfinite(self.folded) & np.isfinite(self.plain))

    @property
    def difference(self) -> Array:
        return np.asarray((self.folded - self.plain) / self.extra)

    @property
    def noise(self) -> float:
        """The mean variance of the difference."""
        return float((self.plain_variance + self.folded_variance)[self.seen].mean()) / self.extra**2

    @property
    def blend(self) -> Array:
        """The mean of the two whose noise is independent of the difference's, to regress that on."""
        total = (self.plain_variance + self.folded_variance)[self.seen].mean()
        share = self.plain_variance[self.seen].mean() / total if total else 0.0
        return np.where(self.seen, self.plain + share * (self.folded - self.plain), self.plain)

    def part(self, index: tuple[slice | int, ...]) -> Levels:
        plain, folded = (
            (self.plain[index], self.plain_variance[index]),
            (self.folded[index], self.folded_variance[index]),
        )
        return Levels(*plain, *folded, self.ratio)

    def trust(self, power: Array | float, noise: float) -> Array:
        """Return the share to take off of a part of the difference with this mean square, `noise` included.

        It is Wiener's, less a term for the plain value's own noise, which the difference holds with the opposite sign.
        """
        shared = float(self.plain_variance[self.seen].mean()) / self.extra
        return np.asarray(np.clip(1 - (noise + shared) / np.maximum(power, 1e-30), 0, 1))

    def finish(self, smooth: Array, kept: float, left: float, loss: float) -> Extrapolated:
        """Take off a smooth estimate of the bias, and then as much of each value's own remainder as pays.

        `kept` is the share of the difference's noise that `smooth` holds, and `left` the smooth bias² that it missed.
        """
        seen, noise = self.seen, self.noise
        rest = np.where(seen, self.difference - smooth, 0)
        power = float(np.mean(rest[seen] ** 2)) / max(1 - kept, 0.2)
        own = float(self.trust(power, noise))
        share, taken = kept + own * (1 - kept) * seen, smooth + own * rest
        squared = kept + own**2 * (1 - kept) * seen
        variance = self.plain_variance * (1 + 2 * share / self.extra) + noise * squared
        missed = (1 - own * seen.mean()) ** 2 * (max(power - noise, 0) + left)
        whole = math.sqrt(max(rms(self.difference) ** 2 - noise, 0))
        curvature = CURVATURE * loss * self.ratio.value / FOLDING * whole
        ratio_variance = self.ratio.variance * (rms(taken) / self.extra) ** 2
        bias = CAUTION * math.sqrt(missed + curvature**2 + ratio_variance)
        return Extrapolated(self.plain - taken, variance, bias, rms(taken))


def fitted(features: Array, levels: Levels) -> tuple[Array, float]:
    """Regress the difference on features [value, feature]; return the fit, and the share of noise that it holds."""
    seen, target = levels.seen, levels.difference[levels.seen]
    left, sizes, right = np.linalg.svd(features[seen], full_matrices=False)
    usable = sizes > 1e-4 * sizes[0]
    parts = (left.T @ target)[usable]
    scatter = max(levels.noise, float(target @ target - parts @ parts) / max(len(target) - len(parts), 1))
    trust = levels.trust(np.maximum(parts**2, 1e-30) / 1.5, scatter)  # a single part's square is a noisy power
    return features @ (right[usable].T @ (trust * parts / sizes[usable])), float(trust.sum()) / len(target)


def _smooth_part(kernel: Array, residual: Array, levels: Levels) -> tuple[Array, float, float]:
    """Filter a residual [point, training point] in the kernel's own eigenvectors, band by band.

    Return what passes, the share of noise in it, and the mean square of the smooth part that was held back.
    """
    (points, train), seen = kernel.shape, np.isfinite(residual)
    rank, filled = min(train // 2, MAX_RANK), np.where(seen, residual, 0) / seen.mean()
    right = np.linalg.eigh(kernel[:train])[1][:, ::-1][:, :rank]
    left = np.linalg.qr(kernel @ right)[0]
    parts = left.T @ filled @ right
    white = float((filled**2).sum() - (parts**2).sum()) / (points * train - rank**2)
    band = np.floor(1.5 * np.log2(np.arange(rank) + 2)).astype(int)
    cell = (np.maximum(band[:, None], band) * 32 + np.minimum(band[:, None], band)).ravel()
    power = (np.bincount(cell, parts.ravel() ** 2)[cell] / np.bincount(cell)[cell]).reshape(parts.shape)
    trust = levels.trust(power, white)
    held_back = float(((1 - trust) ** 2 * np.maximum(power - white, 0)).sum())
    smooth = left @ (trust * parts) @ right.T
    smooth[:train] = (smooth[:train] + smooth[:train].T) / 2
    return smooth, float(trust.sum()) / kernel.size, held_back / kernel.size


def _by_region(group: Array, shape: Array, smooth: Array, levels: Levels) -> tuple[Array, float]:
    """Fit what `smooth` leaves with a multiple of `shape` for each group; return that, and its share of the noise."""
    seen = levels.seen
    rest, lever = np.where(seen, levels.difference - smooth, 0), np.where(seen, shape, 0)
    sizes = np.sqrt(np.bincount(group, lever**2))
    parts = np.bincount(group, lever * rest) / np.maximum(sizes, 1e-9)
    # A region's survival errors are shared by all its entries, and so weigh more in its sum than their variance says.
    noise = float(np.mean(rest[seen] ** 2)) + levels.shared_variance * seen.sum() / np.count_nonzero(sizes)
    trust = float(levels.trust(float(np.mean(parts[sizes > 0] ** 2)), noise))
    return trust * (parts / np.maximum(sizes, 1e-9))[group] * shape, trust * np.count_nonzero(sizes) / seen.sum()


def extrapolate(plain: Estimates, folded: Estimates, shape: Shape | None) -> Estimates:
    """Return the overlaps at zero noise. With the `shape` of a whole kernel, its smoothness is used too."""
    codes, own = pair_codes(folded.first, folded.second), pair_codes(plain.first, plain.second)
    places, pairs = np.searchsorted(codes, own).clip(max=len(codes) - 1), plain.first != plain.second
    values, usable = plain.stages["rescaled"], (codes[places] == own) & folded.was_rescaled[places] & plain.was_rescaled
    if plain.was_unfolded is not None and folded.was_unfolded is not None:  # the two rescalings differ in their bias
        usable &= plain.was_unfolded == folded.was_unfolded[places]
    amplified = np.where(usable, folded.stages["rescaled"][places], np.nan)[pairs]
    seen = np.isfinite(amplified) & np.isfinite(values[pairs])
    loss = rms(plain.loss[pairs][seen])
    ratio = estimate_noise_ratio(plain.gate_signals, folded.gate_signals)
    if ratio is None or seen.sum() < 3:
        return replace(plain, notes=[*plain.notes, UNUSED_FOLDS])
    shared = (rms(plain.scale_error[pairs]) ** 2 + rms(folded.scale_error[places][pairs]) ** 2) / (ratio.value - 1) ** 2
    levels = Levels(values[pairs], plain.error[pairs] ** 2, amplified, folded.error[places][pairs] ** 2, ratio, shared)
    blend, lever = np.nan_to_num(levels.blend, nan=0.5), plain.loss[pairs] / loss
    smooth, kept = fitted(((1 - blend) * lever)[:, None] * blend[:, None] ** np.arange(3), levels)
    held_back = 0.0
    if shape and shape.train >= MIN_SMOOTH_POINTS:

        def matrix(of_pairs: Array, diagonal: float) -> Array:
            whole = np.full(len(values), diagonal)
            whole[pairs] = of_pairs
            return shape.matrix(plain, whole)

        kernel = shape.whole(matrix(levels.blend, 1.0), rms(plain.error))
        residual = matrix((levels.difference - smooth) / np.maximum(lever, 0.1), 0.0)
        part, more, held_back = _smooth_part(kernel, residual, levels)
        inside = plain.second[pairs].clip(max=shape.train - 1)
        smooth, kept = smooth + lever * part[plain.first[pairs], inside], kept + more
    part, more = _by_region(plain.group[pairs], np.sqrt(np.clip(blend, 0.1, 1)) * (1 - blend), smooth, levels)
    found = levels.finish(smooth + part, kept + more, held_back, loss)
    rescaled, own_error, bias = values.copy(), plain.own_error.copy(), np.zeros(len(values))
    rescaled[pairs] = found.values
    own_error[pairs] = np.sqrt(own_error[pairs] ** 2 + found.variance - levels.plain_variance)
    bias[pairs] = spread_over(overlap_shape(blend) * lever, found.bias, seen)
    applied = {**plain.applied, "extrapolation": {"noise_factor": ratio.value, "removed": found.removed}}
    record_step(applied, MitigationStep.ZERO_NOISE_EXTRAPOLATION)
    return replace(
        plain, stages={**plain.stages, "rescaled": rescaled}, own_error=own_error, bias=bias, applied=applied
    )


def extrapolate_vectors(levels: Levels, loss: float) -> Extrapolated:
    """Return Bloch vectors [point, qubit, axis] at zero noise.

    Each component's common damping is undone as an exponential. The rest is regressed on the qubit's own vector.
    """
    seen, plain = levels.seen, levels.plain
    product, square = (
        np.where(seen, a, 0).sum(axis=0) for a in (plain * levels.folded, plain**2 - levels.plain_variance)
    )
    noise = np.where(seen, plain**2 * (levels.folded_variance + levels.plain_variance), 0).sum(axis=0)
    # Where the points hardly use a component, its damping is unknown and taken to be none.
    prior_variance = (loss + 0.01) ** 2  # of the logarithm of the gain
    prior = noise / (prior_variance * levels.extra**2) / np.maximum(square, 1e-12) + 1e-9
    gain_variance = prior_variance * prior / (np.maximum(square, 0) + prior)
    gain = np.clip((product + prior) / (np.maximum(square, 0) + prior), 0.1, 3) ** (-1 / levels.extra)
    folded_gain = gain ** (1 + levels.extra)
    levels = Levels(
        plain * gain,
        levels.plain_variance * gain**2,
        levels.folded * folded_gain,
        levels.folded_variance * folded_gain**2,
        levels.ratio,
    )
    smooth, shares, blend = np.zeros(plain.shape), [], np.nan_to_num(levels.blend)
    for qubit, axis in np.ndindex(plain.shape[1:]):
        one = levels.part((slice(None), qubit, axis))
        if one.seen.sum() >= 8:
            smooth[:, qubit, axis], share = fitted(np.column_stack([np.ones(len(plain)), blend[:, qubit]]), one)
            shares.append(share)
    found = levels.finish(smooth, float(np.mean(shares or [0])), 0.0, loss)
    bias = math.hypot(found.bias, rms(np.sqrt(gain_variance) * found.values))
    return replace(found, bias=bias, removed=rms(found.values - plain))
