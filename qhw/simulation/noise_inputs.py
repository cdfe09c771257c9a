"""Everything that determines a noisy circuit, as data from which its cache key is derived."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qhw.circuits.schedule import Lockstep
from qhw.circuits.template import Region, Template
from qhw.common.cache import ContentKeyed, memoize
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.devices.device import Device
from qhw.devices.noise import DeviceNoise, ModelNoise, NoiseSource
from qhw.simulation.noisy import NoisyCircuit, noisy_circuit
from qhw.spec.measuring import Noise


def compute_noise_model_digest(model: Any) -> str | None:
    """Return a digest of a user's NoiseModel, without the random ids that it gives its errors."""
    if model is None:
        return None
    errors = model.to_dict(serializable=True)["errors"]
    return digest(repr([{key: value for key, value in error.items() if key != "id"} for error in errors]))


@dataclass(frozen=True)
class UserNoiseModel:
    """An Aer NoiseModel as an argument of a memoized function."""

    model: Any

    @cached_property
    def content_key(self) -> str:
        return str(compute_noise_model_digest(self.model))


@dataclass(frozen=True)
class NoiseInputs(ContentKeyed):
    noise: Noise
    """The spec's section, without its `model`."""
    user_model: UserNoiseModel | None
    seed: int
    """Of the coherent errors."""
    is_decoupled: bool
    delay_us: float | None


@dataclass(frozen=True)
class PlacedCircuit:
    """One replica of a compiled circuit on its qubit region."""

    template: Template
    region: Region
    device: Device
    lockstep: Lockstep


def attach_noise(placed: PlacedCircuit, inputs: NoiseInputs, source: NoiseSource, twirling: bool | str) -> NoisyCircuit:
    """Return the circuit with the errors of `source` after its operations."""
    region, device = placed.region, placed.device
    template, zz_khz = placed.template.on(region, device), inputs.noise.zz_khz
    return noisy_circuit(template, region, device, source, twirling, zz_khz, placed.lockstep, inputs.is_decoupled)


@memoize(1024)
def build_noisy_circuit(
    placed: PlacedCircuit, inputs: NoiseInputs, twirling: bool | str, error_scale: float
) -> NoisyCircuit:
    """Return the circuit with the user's noise model, or else with the device's errors times `error_scale`."""
    if inputs.user_model is None:
        source = DeviceNoise(placed.device, inputs.noise, inputs.seed, error_scale, inputs.delay_us)
        return attach_noise(placed, inputs, source, twirling)
    model = inputs.user_model.model
    circuit = attach_noise(placed, inputs, ModelNoise(model), twirling)
    if not circuit.channels and (circuit.readout == np.eye(2)).all():
        gates = ", ".join(sorted({op.name for op in placed.template.ops}))
        raise InputError(
            f"backend.noise.model touches no gate of the circuit, which has {gates} on the "
            f"qubits {list(placed.region)}. The model has errors on {model.noise_instructions}."
        )
    return circuit
