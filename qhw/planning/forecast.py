"""The error that a budget will leave, from the calibration and the ideal kernel of some of the points."""

import bisect
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qhw.analysis.spectrum import off_diagonal_rmse
from qhw.common import Array
from qhw.mitigation.bias import rms
from qhw.mitigation.completion import nystrom
from qhw.mitigation.extrapolation import CURVATURE
from qhw.mitigation.noise_ratio import FOLDING
from qhw.mitigation.observables import Observable
from qhw.mitigation.outer import apply_outer, outer_error
from qhw.mitigation.repair import MIN_SHRINK_POINTS, repair_psd
from qhw.mitigation.shrinkage import MAX_WEIGHT, fit_shrinkage
from qhw.schemes.base import Scheme
from qhw.spec.models import Kernel, Mitigation

NEGLIGIBLE = 2e-4
MAX_SHOTS = 10**9
SAMPLED_ENTRIES = 200
FOLDED_SHARES = (0.1, 0.15, 0.22, 0.3, 0.4)
WORTHWHILE = 0.95  # folds must lower the forecast error to this share, since the forecast is no finer


@dataclass(frozen=True)
class Bias:
    """The rms bias of rescaled entries, before any outer function."""

    plain: float
    anchored: float
    despite_folds: float = 0.0
    """The share of `plain` that extrapolation cannot remove."""

    def times(self, factor: float) -> Bias:
        return replace(self, plain=factor * self.plain, anchored=factor * self.anchored)


@dataclass(frozen=True)
class Forecast:
    """Its errors are those of the kernel after any outer function. 0 shots are infinitely many.

    `folded` is the number of folded shots an entry beside the plain `shots`, and None without folds.
    """

    kernel: Array | None
    """Ideal and before any outer function, for some of the training points."""
    points: int
    survival: Array
    """For each copy."""
    reading: Array
    """For each copy, the chance that all zeros is read as such."""
    scheme: Scheme
    observable: Observable
    settings: Kernel
    mitigation: Mitigation
    noise_bias: Bias
    landmarks: Array | None = None
    """Places in `kernel`."""

    @cached_property
    def entries(self) -> Array:
        """Evenly spaced quantiles of the ideal entries."""
        if self.kernel is None or len(self.kernel) < 2:
            return np.array([0.25, 0.75])
        ordered = np.sort(self.kernel[np.triu_indices(len(self.kernel), 1)])
        count = min(len(ordered), SAMPLED_ENTRIES)
        return np.asarray(ordered[((np.arange(count) + 0.5) * len(ordered) / count).astype(int)])

    @property
    def spread(self) -> float:
        return float(apply_outer(self.entries, self.settings).std())

    @property
    def resolving_shots(self) -> float | None:
        """The shots an entry at which shot noise is half the entries' spread; None if they do not differ."""
        reference = 1e6  # errors fall as the root of the shots
        return (
            float(np.ceil(reference * (2 * self.sampling(reference) / self.spread) ** 2))
            if self.spread > 1e-100
            else None
        )

    @property
    def loss(self) -> float:
        return rms(np.log(np.maximum(self.survival, 1e-9)))

    @cached_property
    def _gain(self) -> Array:
        """For each copy, what is left of the signal after mitigation."""
        corrected = self.survival if self.mitigation.readout != "none" else self.survival * self.reading
        return np.ones_like(corrected) if self.mitigation.rescale == "survival" else corrected

    @cached_property
    def signal(self) -> Array:
        floor = self.observable.floor
        return np.asarray(np.maximum((self.survival * self.reading - floor) / (1 - floor), 1e-9))

    def with_loss_times(self, factor: float) -> Forecast:
        """Return the forecast for gates that lose this many times as much."""
        floor = self.observable.floor
        signal = np.maximum(self.survival - floor, 0) / (1 - floor)
        return replace(self, survival=floor + (1 - floor) * signal**factor)

    @cached_property
    def _folded(self) -> Forecast:
        return self.with_loss_times(FOLDING)

    def _errors(self, entries: Array, shots: float) -> Array:
        """Return the standard errors of these entries, calibration's twentieth included."""
        if not shots:
            return np.zeros_like(entries)
        variance = self.scheme.variance(entries, self.signal, self._gain, self.observable.bits, self.settings, shots)
        return np.asarray(1.05 * np.sqrt(variance))

    def _after_outer(self, errors: Array) -> float:
        return rms(outer_error(self.entries, errors, self.settings))

    def sampling(self, shots: float) -> float:
        """Return the rms standard error of the plain circuits' entries."""
        return self._after_outer(self._errors(self.entries, shots))

    def _left_by_folds(self, shots: float, folded: float) -> float:
        """Return what extrapolation leaves of the bias, with the noise that it adds."""
        bias, entries = self.noise_bias.plain, max(self.points * (self.points - 1) / 2, 1)
        plain, amplified = (
            rms(own._errors(self.entries, n)) ** 2 for own, n in ((self, shots), (self._folded, folded))
        )
        # Each part of the bias: its share of the square, and its share of all degrees of freedom.
        if self.scheme.unit == "pair":
            shared = 3 + math.sqrt(entries / len(self.survival))  # a curve, and each region's survival
            parts = [(0.5, shared / entries), (0.475, min(self.points, 25) ** 2 / 2 / entries), (0.025, 1)]
        else:
            parts = [(0.5, 4 / self.points), (0.5, 1)]
        left = (bias * math.hypot(CURVATURE * self.loss, self.noise_bias.despite_folds)) ** 2
        for share, freedom in parts:
            signal, noise = share * bias**2, (plain + amplified) / (FOLDING - 1) ** 2 * min(freedom, 1)
            left += signal * min((noise + plain * min(freedom, 1)) / max(signal + noise, 1e-30), 1.1)
        return math.sqrt(left)

    def inner_bias(self, shots: float = 0, folded: float | None = None) -> float:
        if self.mitigation.rescale == "none":
            return math.sqrt(np.mean((1 - self._gain) ** 2) * np.mean((self.entries - self.observable.floor) ** 2))
        if folded is not None and self.mitigation.extrapolate:
            return self._left_by_folds(shots, folded)
        return self.noise_bias.anchored if self.mitigation.anchors and folded is None else self.noise_bias.plain

    def _outer_bias(self, shots: float, folded: float | None) -> float:
        shape = self.scheme.bias_shape(self.entries, self.settings)
        return self._after_outer(shape * self.inner_bias(shots, folded) / (rms(shape) or 1))

    def _completed(self, shots: float) -> float:
        """Return the RMSE of Nystrom's formula, tried on the ideal kernel with the noise of these shots."""
        assert self.kernel is not None and self.landmarks is not None
        marked = np.isin(range(len(self.kernel)), self.landmarks)
        measured = marked[:, None] | marked | np.eye(len(marked), dtype=bool)
        noisy = np.where(measured, self._with_noise(self._errors(self.kernel, shots), np.random.default_rng(0)), np.nan)
        whole = nystrom(noisy, self.landmarks, rms(self._errors(self.entries, shots)))
        return off_diagonal_rmse(*(apply_outer(matrix, self.settings) for matrix in (whole, self.kernel)))

    def _unrepaired(self, shots: float) -> float:
        return self.sampling(shots) if self.kernel is None or self.landmarks is None else self._completed(shots)

    @cached_property
    def _completion_floor(self) -> float:
        return self._unrepaired(0)

    def bias(self, shots: float = 0, folded: float | None = None) -> float:
        return math.hypot(self._outer_bias(shots, folded), self._completion_floor)

    def before_repair(self, shots: float, folded: float | None = None) -> float:
        """Return the RMSE of `rescaled`. No entry can be further off than the kernel's range."""
        most = float(np.ptp(apply_outer(np.array([0.0, 1.0]), self.settings)))
        return min(math.hypot(self._unrepaired(shots), self._outer_bias(shots, folded)), most)

    @cached_property
    def _eigenvalues(self) -> Array | None:
        if self.kernel is None:
            return None
        values = np.linalg.eigvalsh(apply_outer(self.kernel, self.settings))
        return np.asarray(np.maximum(values, 1e-12) * self.points / len(self.kernel))

    @property
    def _has_independent_errors(self) -> bool:
        return self.landmarks is None and self.scheme.unit == "pair"

    def final(self, shots: float, folded: float | None = None) -> float:
        """Return the RMSE of `final`: that after repair, or after shrinkage towards the mean if that is lower.

        Where entries share their errors, the gain from shrinkage varies too much to be forecast, and none is assumed.
        """
        rmse = self._forecast_repaired_rmse(shots, folded)
        if self.mitigation.psd != "shrink" or self.kernel is None or not self._has_independent_errors:
            return rmse
        noise_variance = self.sampling(shots) ** 2
        if not noise_variance or (weight := self.spread**2 / (self.spread**2 + noise_variance)) > MAX_WEIGHT:
            return rmse
        # Shrinkage keeps the errors of its two fitted parameters, and the error of the survival, which entries share.
        retained = 4 / max(self.points * (self.points - 1), 1) + float(self.entries.mean()) ** 2 / self.points
        squared_error = noise_variance * (weight + (1 - weight) * retained)
        return min(rmse, math.hypot(math.sqrt(squared_error), self.bias(shots, folded)))

    def _forecast_repaired_rmse(self, shots: float, folded: float | None) -> float:
        """Return the RMSE after repair. In the spiked-matrix model, noise hides eigenvalues below sigma sqrt(N)."""
        if (
            not self._has_independent_errors
            or self.mitigation.psd in ("none", "shift", "flip")
            or self._eigenvalues is None
        ):
            return self.before_repair(shots, folded)
        sigma, values, n, bias = self.sampling(shots), self._eigenvalues, self.points, self.bias(shots, folded)
        if not 0 < rms(self._errors(self.entries, shots)) < 1:
            return self.before_repair(shots, folded)
        level = sigma * math.sqrt(n)
        seen, hidden = values[values > level], values[values <= level]
        if self.mitigation.psd != "shrink" or n < MIN_SHRINK_POINTS:
            return math.hypot(sigma * math.sqrt(1 - 0.6 * (1 - min(len(seen) / n, 1)) ** 2), bias)
        drained = hidden.sum() + (level**2 / seen).sum()  # falls on the diagonal, which is restored
        squares = (hidden**2).sum() + (2 * level**2 - level**4 / seen**2).sum() - drained**2 / n
        return math.hypot(min(math.sqrt(max(squares, 0) / (n * (n - 1))), sigma), bias)

    def shared(self, shots: float, share: float) -> float:
        """Return the final RMSE when this share of the shots is folded."""
        return self.final((1 - share) * shots, share * shots) if share else self.final(shots)

    @property
    def folds_pay(self) -> bool:
        """Whether folds lower the error at infinite shots."""
        return self.final(0, 0) < WORTHWHILE * self.final(0) and self.final(0) > NEGLIGIBLE

    def best_share(self, shots: float) -> float:
        """Return the share of these shots to fold: 0 unless that clearly lowers the error."""
        if self.bias() < self.sampling(shots) / 10:
            return 0.0
        errors = {share: self.shared(shots, share) for share in FOLDED_SHARES}
        best = min(errors, key=lambda share: errors[share])
        return best if errors[best] < WORTHWHILE * self.final(shots) else 0.0

    def shots_for(self, error: float, least: int, share: float = 0.0) -> int | None:
        """Return the fewest shots an entry that reach this final error; None if the bias alone exceeds it."""
        candidates = range(least, MAX_SHOTS + 1)
        at = bisect.bisect_left(candidates, True, key=lambda shots: self.shared(shots, share) <= error)
        return candidates[at] if at < len(candidates) else None

    def least_shots(self, survival_circuits: int, folded: bool = False) -> int:
        """Return the shots below which a region's survival would be lost in its own noise."""
        own = self._folded if folded else self
        mean = float(np.median(own.survival * own.reading))
        variance = float(self.observable.variance(mean))
        return math.ceil(25 * variance / max(mean - self.observable.floor, 1e-9) ** 2 / survival_circuits)

    def _with_noise(self, errors: Array, rng: np.random.Generator) -> Array:
        assert self.kernel is not None
        noise = np.triu(errors * rng.standard_normal(errors.shape), 1)
        return np.asarray(self.kernel + noise + noise.T)

    def drawn(self, shots: float, folded: float | None, rng: np.random.Generator) -> Array:
        """Return a final kernel of the forecast's points, as these shots might give it."""
        assert self.kernel is not None
        errors = np.hypot(self._errors(self.kernel, shots), self.inner_bias(shots, folded) / 2)  # most bias is smooth
        if self.scheme.unit == "point":  # each point moves as a whole
            values, vectors = np.linalg.eigh(self.kernel)
            clipped_values: Array = np.maximum(values, 0)
            features = vectors * np.sqrt(clipped_values)
            features += min(rms(errors), 0.3) / math.sqrt(2) * rng.standard_normal(features.shape) * (values > 1e-4)
            return apply_outer(features @ features.T, self.settings)
        noisy, floor = self._with_noise(errors, rng), self.observable.floor
        damped = floor + np.mean(self.signal / self._gain) * (noisy - floor)
        raw, rescaled = apply_outer(damped, self.settings), apply_outer(noisy, self.settings)
        repair = repair_psd(
            rescaled, self.mitigation.psd, stderr=(stderr := outer_error(self.kernel, errors, self.settings))
        )
        if self.mitigation.psd != "shrink":
            return repair.matrix
        raw, rescaled, repaired, stderr = (
            matrix[np.triu_indices(len(noisy), 1)] for matrix in (raw, rescaled, repair.matrix, stderr)
        )
        diagonal = float(apply_outer(np.ones(1), self.settings)[0])
        shrinkage = fit_shrinkage(raw, rescaled, repaired, stderr, repair.get_divergence(), len(raw), diagonal)
        return shrinkage.shrink_kernel(repair.matrix) if shrinkage else repair.matrix
