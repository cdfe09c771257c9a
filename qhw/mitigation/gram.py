"""The stages of a Gram matrix that has no counts behind it."""

from dataclasses import replace

import numpy as np

from qhw.common import Array
from qhw.mitigation.estimates import Estimates
from qhw.mitigation.record import MitigationStep, record_step
from qhw.mitigation.stages import Shape, Stages, build_stages
from qhw.spec.models import Kernel, Mitigation

LOW_SURVIVAL = 0.5  # below it, rescaling more than doubles the shot noise and the uniform background


def gram_stages(
    gram: Array, shots: Array | None, qubits: int | None, survival: float | None, settings: Mitigation
) -> Stages:
    """Rescale [point, training point] by `survival`, or else by its mean diagonal, and repair it.

    `shots` has each entry's, and gives the error bars.
    """
    first, second = np.nonzero(np.tri(*gram.shape))
    raw, same = gram[first, second], first == second
    level, floor = survival or float(np.nan_to_num(raw[same], nan=1).mean()), 0.5**qubits if qubits else 0.0
    variance, variance_factor = np.zeros(len(raw)), 1.0
    if shots is not None:  # one made-up hit and one miss keep the error honest where every shot fell the same way
        taken = np.maximum(shots[first, second], 1)
        share = np.clip((raw * taken + 1) / (taken + 2), 0, 1)
        variance = share * (1 - share) / taken
        if stated_variance := np.nansum(variance[~same]):
            unbiased_variance = np.maximum(raw * (1 - raw), 0) / np.maximum(taken - 1, 1)
            variance_factor = float(np.nansum(unbiased_variance[~same]) / stated_variance)
    rescaled, own, shared = raw, np.sqrt(variance), np.zeros(len(raw))
    if rescale := settings.rescale == "survival" and floor < level != 1:
        factor = (1 - floor) / (level - floor)
        rescaled, own = np.where(same, 1, floor + (raw - floor) * factor), own * factor * ~same
        if not survival:
            shared = (
                np.abs(rescaled - floor) * ~same * np.sqrt(np.nansum(variance[same])) / same.sum() / (level - floor)
            )
    notes = []
    if rescale and np.mean((rescaled > 1.05 + 3 * np.maximum(own, 0.02))[~same]) > 0.02:
        notes.append(f"Dividing by {level:.2f} put entries up to {rescaled.max():.2f}, so that survival is too low.")
    missing_options = [option for option, value in (("--shots", shots), ("--qubits", qubits)) if value is None]
    if rescale and level < LOW_SURVIVAL and missing_options:
        notes.append(
            f"Dividing by a survival of {level:.2f} amplifies the noise, so the final kernel may be worse than the raw "
            f"one. To correct for that, import again with {' and '.join(missing_options)}."
        )
    stages = {"raw": raw, "readout": raw, "rescaled": rescaled}
    applied = {"readout": "none", "rescale": "survival" if rescale else "none", "tolerance_curve": None}
    step = MitigationStep.GIVEN_SURVIVAL_RESCALING if survival else MitigationStep.DIAGONAL_RESCALING
    record_step(applied, step, rescale)
    zeros = np.zeros(len(raw), int)
    loss = np.full(len(raw), -np.log(np.clip(level, 1e-9, 1)))
    estimates = Estimates(
        first, second, stages, own, shared, zeros * 0.0, zeros, applied, notes, loss, zeros + rescale > 0
    )
    return build_stages(replace(estimates, variance_factor=variance_factor), Shape(*gram.shape), settings.psd, Kernel())
