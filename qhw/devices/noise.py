"""Noise channels as Pauli transfer matrices, in Qiskit's order: I, X, Y, Z, with the first qubit lowest.

A device's channels are those of Aer's NoiseModel.from_backend (depolarising, then thermal relaxation),
with asymmetric readout. Aer takes seconds to build them for a chip; the closed forms take microseconds.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np
lazy from qiskit.quantum_info import PTM

from qhw.common import Array
from qhw.common.content import stream
from qhw.devices.device import DIRECTED_GATES, Device
from qhw.devices.profiles import Excess, excess_of, preparation_error
from qhw.spec.measuring import Noise

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_BASES = {2: PAULIS, 4: np.array([np.kron(high, low) for high in PAULIS for low in PAULIS])}


def transfer_matrix(unitary: Array) -> Array:
    """Return the Pauli transfer matrix of a one- or two-qubit unitary."""
    basis = _BASES[len(unitary)]
    images = unitary @ basis @ unitary.conj().T
    return np.asarray(np.einsum("iab,jba->ij", basis, images).real / len(unitary))


def pair_rotation(angle: float, second: int = 3, first: int = 3) -> Array:
    """Return the transfer matrix of exp(-i angle P Q / 2), for the Paulis numbered `first` and `second`."""
    generator = np.kron(PAULIS[second], PAULIS[first])
    return transfer_matrix(math.cos(angle / 2) * np.eye(4) - 1j * math.sin(angle / 2) * generator)


def over_rotation(gate: str, angle: float) -> Array:
    """Return the transfer matrix of a further turn by `angle` about the interaction that drives a two-qubit gate."""
    if gate == "rxx":
        return pair_rotation(angle, 1, 1)
    if gate == "iswap":
        return np.asarray(pair_rotation(angle / 2, 1, 1) @ pair_rotation(angle / 2, 2, 2))
    return pair_rotation(angle, 3 if gate in ("cz", "rzz") else 1)


class NoiseSource(Protocol):
    """Gives the noise channels of gates, waits and measurements on physical qubits."""

    def gate(self, name: str, qubits: tuple[int, ...]) -> Array:
        """Return the transfer matrix of the noise that follows a gate."""

    def idle(self, qubit: int, nanoseconds: float) -> Array: ...

    def readout(self, qubit: int) -> Array:
        """Return probabilities indexed [read, prepared]."""

    def preparation(self, qubit: int) -> float:
        """Return the chance that the qubit starts in 1, beyond what the readout errors include."""


@dataclass(frozen=True)
class DeviceNoise:
    device: Device
    noise: Noise
    seed: int = 0
    factor: float = 1.0
    """Multiplies every error rate, to model drift."""
    delay_us: float | None = None

    @property
    def _excess(self) -> Excess:
        return excess_of(self.device, self.noise.profile)

    def preparation(self, qubit: int) -> float:
        return preparation_error(self.device, qubit, self.delay_us)

    def _relaxation(self, qubits: tuple[int, ...], nanoseconds: float) -> Array:
        def single(qubit: int) -> Array:
            t1, t2 = self.device.qubits[qubit].lifetimes_ns
            kept, coherence = math.exp(-nanoseconds / t1), math.exp(-nanoseconds / t2)
            matrix = np.diag([1, coherence, coherence, kept])
            matrix[3, 0] = 1 - kept
            return matrix

        return reduce(np.kron, map(single, reversed(qubits)))

    def idle(self, qubit: int, nanoseconds: float) -> Array:
        return self._relaxation((qubit,), nanoseconds * self.noise.relaxation * self.factor)

    def gate(self, name: str, qubits: tuple[int, ...]) -> Array:
        if name == "rz":
            return np.eye(4)
        gate = self.device.coupler(*qubits) if len(qubits) == 2 else self.device.qubits[qubits[0]]
        size = 2 ** len(qubits)
        # Depolarising makes up what relaxation leaves of the calibrated average infidelity.
        fidelity = (np.trace(self._relaxation(qubits, gate.gate_ns)) / size + 1) / (size + 1)
        error = gate.error * (self._excess.random if len(qubits) == 2 else 1)
        strength = size * max(error - (1 - fidelity), 0) / max(size * fidelity - 1, 1e-12)
        keep = np.full(size**2, 1 - min(strength * self.noise.gates * self.factor, 1))
        keep[0] = 1
        channel = self._relaxation(qubits, gate.gate_ns * self.noise.relaxation * self.factor) * keep
        if len(qubits) == 2 and (angle := self._over_rotation(qubits, gate.error)):
            channel = channel @ over_rotation(name, angle)
        return np.asarray(channel)

    def _over_rotation(self, qubits: tuple[int, ...], error: float) -> float:
        """Return a coupler's angle: the profile's, whose infidelity is a fifth of its square, plus the spec's."""
        angle = math.sqrt(5 * error * self._excess.coherent * self.noise.gates * self.factor)
        if self.noise.coherent:
            angle += self.noise.coherent * stream(self.seed, "coherent", sorted(qubits)).standard_normal()
        return angle

    def readout(self, qubit: int) -> Array:
        calibration, factor = self.device.qubits[qubit], self.noise.readout * self.factor
        up, down = (
            min(rate * factor, max(rate, 0.5)) for rate in (calibration.read_1_given_0, calibration.read_0_given_1)
        )
        return np.array([[1 - up, down], [up, 1 - down]])


type ErrorKey = tuple[str, tuple[int, ...] | None]
"""An instruction's name and the qubits of its error; None for an error on all qubits."""

_READOUT_ERROR = "measure (ReadoutError)"
_MAX_LISTED_LOCATIONS = 3


def _list_errors(model: Any) -> dict[ErrorKey, Any]:
    """Return all errors of an Aer NoiseModel, which has no public way to look one up."""
    errors: dict[ErrorKey, Any] = {(name, None): error for name, error in model._default_quantum_errors.items()}
    for name, local_errors in {**model._local_quantum_errors, _READOUT_ERROR: model._local_readout_errors}.items():
        errors |= {(name, tuple(qubits)): error for qubits, error in local_errors.items()}
    if model._default_readout_error is not None:
        errors[_READOUT_ERROR, None] = model._default_readout_error
    return errors


def _describe_error_locations(name: str, locations: list[tuple[int, ...] | None]) -> str:
    if None in locations:
        return name
    listed = ", ".join(str(list(qubits or ())) for qubits in locations[:_MAX_LISTED_LOCATIONS])
    omitted_count = len(locations) - _MAX_LISTED_LOCATIONS
    return f"{name} on qubits {listed}" + f" and {omitted_count} more" * (omitted_count > 0)


class ModelNoise:
    """The errors of a user's Aer NoiseModel. It records which of them have been applied."""

    def __init__(self, model: Any) -> None:
        self._model, self._errors = model, _list_errors(model)
        self._applied_keys: set[ErrorKey] = set()
        self._has_coherent_measure_error = False

    def _select_error(self, name: str, *locations: tuple[int, ...]) -> ErrorKey | None:
        """Return the key of the error at the first of `locations` that has one, or else on all qubits."""
        key = next((key for qubits in (*locations, None) if (key := (name, qubits)) in self._errors), None)
        self._applied_keys.update([key] if key else [])
        return key

    def gate(self, name: str, qubits: tuple[int, ...]) -> Array:
        if (key := self._select_error(name, qubits, qubits if name in DIRECTED_GATES else qubits[::-1])) is None:
            return np.eye(4 ** len(qubits))
        matrix: Array = PTM(self._errors[key].to_quantumchannel()).data.real
        is_swapped = key[1] not in (None, qubits)
        return matrix.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16) if is_swapped else matrix

    def idle(self, qubit: int, nanoseconds: float) -> Array:
        return np.eye(4)

    def preparation(self, qubit: int) -> float:
        return 0.0

    def readout(self, qubit: int) -> Array:
        """As in Aer, a quantum error on `measure` acts before the measurement, and a ReadoutError after it."""
        shift, from_x, from_y, contrast = self.gate("measure", (qubit,))[3]
        self._has_coherent_measure_error |= math.hypot(from_x, from_y) > 1e-12
        z_means = np.array([shift + contrast, shift - contrast])
        transitions = np.clip([1 + z_means, 1 - z_means], 0, 2) / 2
        key = self._select_error(_READOUT_ERROR, (qubit,))
        return np.asarray(transitions if key is None else np.asarray(self._errors[key].probabilities).T @ transitions)

    def mark_applied(self, name: str, qubits: tuple[int, ...]) -> None:
        """Record the errors that Aer itself applies to this instruction."""
        self._select_error(name, qubits)
        if name == "measure":
            self._select_error(_READOUT_ERROR, qubits)

    def describe_unapplied_errors(self) -> list[str]:
        """Return a phrase for each instruction that has errors which no call so far has applied."""
        locations: dict[str, list[tuple[int, ...] | None]] = {}
        for name, qubits in (key for key in self._errors if key not in self._applied_keys):
            locations.setdefault(name, []).append(qubits)
        phrases = [_describe_error_locations(name, unapplied) for name, unapplied in sorted(locations.items())]
        phrases += ["measure (its coherent part)"] * self._has_coherent_measure_error
        return phrases + ["delay (noise passes)"] * bool(self._model._custom_noise_passes)
