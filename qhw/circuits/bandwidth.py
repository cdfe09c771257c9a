"""What `bandwidth: auto` stands for. It depends on the map and its width alone, and never on the data."""

import bisect

import numpy as np

from qhw.circuits.gates import ZRotation
from qhw.circuits.maps import Encoding
from qhw.common.content import stream
from qhw.common.errors import InputError
from qhw.spec.maps import FeatureMap
from qhw.spec.models import Kernel

QUBITS_A_READING = 4  # about as many decide a reduced state
_ROUND_NUMBERS = [float(f"{digits}e{power}") for power in range(-9, -1) for digits in range(10, 100)]


def _bandwidth_costing(wanted: float, encoding: Encoding, inputs: int) -> float:
    """Return the bandwidth at which typical rows of z-scores have a fidelity of about exp(-wanted), or more.

    Turning a Pauli rotation by a small d costs a fidelity of at most d² / 4, and these costs about add up.
    """
    first, second = stream("bandwidth").standard_normal((2, 32, inputs))
    second -= first * (first * second).sum() / (first**2).sum()
    first, second = first / first.std(), second / second.std()
    uses = np.bincount([gate.column for gate in encoding.gates if isinstance(gate, ZRotation)])

    def cost(bandwidth: float) -> float:
        squares = ((encoding.angles(first, bandwidth) - encoding.angles(second, bandwidth)) ** 2).mean(axis=0)
        return float(squares[: len(uses)] @ uses if len(uses) else squares.sum() * encoding.iqp_layers) / 4

    return _ROUND_NUMBERS[min(bisect.bisect(_ROUND_NUMBERS, wanted, key=cost), len(_ROUND_NUMBERS) - 1)]


def with_default_bandwidth(spec: FeatureMap, encoding: Encoding, inputs: int, kernel: Kernel) -> FeatureMap:
    """Return the map with a number in place of `auto`. Kernels of reduced states do not concentrate with width."""
    if spec.bandwidth != "auto":
        return spec
    found, wanted = (
        spec.narrow_bandwidth,
        1 if kernel.kind == "fidelity" else max(encoding.qubits / QUBITS_A_READING, 1),
    )
    if inputs > spec.narrow_features:
        found = min(found, _bandwidth_costing(wanted, encoding, inputs))
    return spec.model_copy(update={"bandwidth": found})


def one_bandwidth(spec: FeatureMap, encoding: Encoding, inputs: int, kernel: Kernel) -> float:
    bandwidth = with_default_bandwidth(spec, encoding, inputs, kernel).bandwidth
    if not isinstance(bandwidth, int | float):
        raise InputError("Here a feature map takes one bandwidth. To choose one, use qhw.run or GridSearchCV.")
    return bandwidth
