"""How far a device's true errors lie from those that its calibration states."""

import math
from dataclasses import dataclass

from qhw.devices.device import Device
from qhw.spec.measuring import Profile


@dataclass(frozen=True)
class Excess:
    """A two-qubit gate's true error, in two parts, each as a multiple of its stated error."""

    random: float = 1.0
    """Depolarising and relaxation. It is never less than what relaxation alone causes."""
    coherent: float = 0.0
    """A fixed over-rotation, which adds up over a circuit unless the gates are twirled."""


PROFILES: dict[Profile, Excess] = {
    "calibration": Excess(),
    "field": Excess(0.5, 1.0),  # as `python -m benchmarks.field` fits it
}


def excess_of(device: Device, profile: Profile) -> Excess:
    """Return the profile's excess. A probed calibration already states the true errors, so it takes no profile."""
    if device.observed:
        return Excess(1 - device.observed.coherent, device.observed.coherent)
    return PROFILES[profile]


def preparation_error(device: Device, qubit: int, delay_us: float | None) -> float:
    """Return the chance that a qubit starts in 1 because the delay between shots was cut.

    This is an assumption, since no figures are published for Heron: half of all shots end in 1, a reset fails as often
    as a 1 is misread, and what it leaves decays with T1. A probe's measurement replaces the size.
    """
    if delay_us is None or delay_us >= device.rep_delay_us:
        return 0.0
    calibration, seen = device.qubits[qubit], device.observed

    def left_after(delay: float) -> float:
        t1_us = calibration.lifetimes_ns[0] / 1e3
        return math.exp(-delay / t1_us) - math.exp(-device.rep_delay_us / t1_us)

    if seen and seen.short_delay_us and (at_probe := left_after(seen.short_delay_us)) > 0:
        return min(seen.preparation_error * left_after(delay_us) / at_probe, 0.5)
    return calibration.read_0_given_1 / 2 * left_after(delay_us)
