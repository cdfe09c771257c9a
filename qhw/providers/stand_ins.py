"""Tables over a few made-up outcomes that have the means of a wide circuit, whose own outcomes are too many to list.

Mitigation is linear in the counts, so it reads them as it would the real table. Their entries may be negative.
"""

import numpy as np

from qhw.common import Array
from qhw.mitigation.observables import ALL_ZEROS, Observable
from qhw.mitigation.subsystems import Subsystems


def from_parities(subsystems: Subsystems, parities: Array, shots: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return outcomes and a table with these mean signs [row, support]: exactly, or as so many shots might read them.

    Each sign gets its own shot noise, independent of the others.
    """
    outcomes = np.vstack([np.zeros(subsystems.qubits, np.uint8), subsystems.membership])
    common = outcomes.astype(np.float32) @ outcomes.T.astype(np.float32)
    if shots:
        parities = shots - 2.0 * rng.binomial(shots, np.clip((1 - parities) / 2, 0, 1))
    sums = np.column_stack([np.full(len(parities), shots or 1), parities])
    table = np.linalg.solve(1 - 2 * (common % 2), sums.T).T
    if not shots:
        return outcomes, table
    # Round the numbers of shots in which all bits of a support are 1, so that the total stays as it is.
    contains = (common == outcomes.sum(axis=1)).astype(float)
    all_ones = np.floor(np.round(table @ contains, 3) + rng.random(table.shape))
    return outcomes, np.rint(np.linalg.solve(contains.T, all_ones.T).T).astype(np.int64)


def flip_weights(readout: Array) -> Array:
    """Return weights [bit, outcome, observable] whose means tell the chance of each number of flips, and last the
    chance of all zeros with `readout` undone."""
    bits = len(readout)
    weights = np.ones((bits, 2, bits + 2), complex)
    weights[:, 1, :-1] = np.exp(-2j * np.pi * np.arange(bits + 1) / (bits + 1))
    weights[:, :, -1] = np.linalg.pinv(readout)[:, 0]
    return weights


def flip_outcomes(bits: int) -> Array:
    """Return all zeros, each single flip, and one outcome for each greater number of flips."""
    return np.vstack([np.zeros(bits), np.eye(bits), np.tri(bits)[1:]]).astype(np.uint8)


def from_flips(means: Array, readout: Array) -> Array:
    """Return a table over `flip_outcomes` that has these means of `flip_weights`."""
    bits = len(readout)
    outcomes, chances = flip_outcomes(bits), np.fft.ifft(means[:, :-1], axis=1).real
    flips = outcomes.sum(axis=1, dtype=int)
    table = chances[:, flips] / np.bincount(flips)[flips]
    undone = Observable(ALL_ZEROS, bits).weights(outcomes, np.linalg.pinv(readout))
    # Weight moves among the single flips until the corrected mean is right too.
    lever = (undone - undone[flips == 1].mean()) * (flips == 1)
    shift = (means[:, -1].real - table @ undone) / (lever @ lever + 1e-20)
    return np.asarray(table + shift[:, None] * lever)
