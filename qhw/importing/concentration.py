"""Whether the entries of an imported kernel differ by enough to tell its points apart."""

import math

import numpy as np

from qhw.common import Array
from qhw.importing.entries import Gram

MIN_ENTRY_COUNT = 6
MIN_PEAK_FREQUENCY = 0.1  # below it, circuits are compared by their outcomes with a few flips
MIN_SIGNAL_TO_NOISE = 2  # as in the forecast of a planned run
MIN_RELATIVE_STD = 0.02  # of the entries, as a fraction of the largest frequency


def compute_shot_noise(frequencies: Array, shot_counts: Array | None) -> float:
    """Return the rms binomial error of `frequencies`, or 0 if `shot_counts` is unknown."""
    if shot_counts is None:
        return 0.0
    probabilities = frequencies.clip(0, 1)
    return math.sqrt(np.mean((probabilities * (1 - probabilities) + 1 / shot_counts) / shot_counts))


def describe_concentration(entries: Array, shot_counts: Array | None, peak_frequency: float) -> str | None:
    """Return a sentence if the off-diagonal `entries` are concentrated. `peak_frequency` includes the diagonal."""
    if len(entries) < MIN_ENTRY_COUNT:
        return None
    entry_std, shot_noise = float(entries.std()), compute_shot_noise(entries, shot_counts)
    if entry_std < MIN_SIGNAL_TO_NOISE * shot_noise:
        comparison = f"shot noise alone gives {shot_noise:.2g}"
    elif entry_std < MIN_RELATIVE_STD * peak_frequency:
        comparison = f"the largest frequency is {peak_frequency:.2g}"
    else:
        return None
    return (
        f"The kernel is concentrated: its off-diagonal all-zeros frequencies have a mean of {entries.mean():.2g} and a "
        f"standard deviation of {entry_std:.2g}, and {comparison}."
    )


def list_concentration_warnings(gram: Gram, has_outcomes: bool) -> list[str]:
    """Return a warning if `gram` is concentrated. With `has_outcomes`, bit-flip tolerance may still find a signal."""
    is_entry = np.tril(np.isfinite(gram.shares), -1)
    peak_frequency = float(np.nanmax(gram.shares))
    if has_outcomes and peak_frequency < MIN_PEAK_FREQUENCY:
        return []
    shot_counts = None if gram.shots is None else np.maximum(gram.shots[is_entry], 1)
    if (description := describe_concentration(gram.shares[is_entry], shot_counts, peak_frequency)) is None:
        return []
    return [f"{description} It hardly tells the points apart; measure with another bandwidth or more shots."]
