"""Amplitude encoding of real rows, by uniformly controlled rotations (Möttönen et al., quant-ph/0407010)."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.linalg import hadamard

from qhw.circuits.gates import Gate, ZRotation, cx, rotation
from qhw.common import Array
from qhw.common.errors import InputError

AMPLITUDES = "ParameterizedInitialize"
"""The instruction of Qiskit Machine Learning's raw_feature_vector."""
MAX_QUBITS = 10  # the circuit has a gate for every amplitude


def amplitude_gates(qubits: Sequence[int], first_column: int = 0) -> list[Gate]:
    """Return gates that prepare any real state of these fresh qubits, with 2^n - 1 columns of angles."""
    if len(qubits) > MAX_QUBITS:
        raise InputError(f"Amplitude encoding takes at most {2**MAX_QUBITS} features. Set data.features.")
    gates: list[Gate] = []
    for level, target in enumerate(reversed(qubits)):
        controls, (into, _, back) = qubits[len(qubits) - level :], rotation("y", target, 0)
        gates.append(into)
        for step in range(1 << level):  # in Gray-code order, one CX leads from each parity to the next
            gates.append(ZRotation((target,), first_column + (1 << level) - 1 + (step ^ step >> 1)))
            if level:
                gates.append(cx(controls[min((~step & (step + 1)).bit_length(), level) - 1], target))
        gates.append(back)
    return gates


def _angle(sine: Array, cosine: Array) -> Array:
    """Return arctan2, in a form that a small imaginary step still differentiates."""
    angle = np.arctan2(sine.real, cosine.real)
    if not np.iscomplexobj(sine):
        return np.asarray(angle)
    size = sine.real**2 + cosine.real**2
    return np.asarray(
        angle + 1j * (cosine.real * sine.imag - sine.real * cosine.imag) / np.where(size > 0, size, np.inf)
    )


def amplitude_angles(rows: Array, qubits: int) -> Array:
    """Return the angles for rows of up to 2^qubits amplitudes, of any length but zero."""
    if not (sizes := np.abs(rows.real).max(axis=1, keepdims=True)).all():
        raise InputError(
            f"Row {np.argmin(sizes)} is all zeros, so it has no amplitudes. Remove it, or change data.scale."
        )
    values, levels = np.pad(rows / sizes, ((0, 0), (0, (1 << qubits) - rows.shape[1]))), []
    while values.shape[1] > 1:
        low, high = values[:, 0::2], values[:, 1::2]
        levels.append(2 * _angle(high, low) @ hadamard(count := low.shape[1]) / count)
        squares = low**2 + high**2
        values = np.sqrt(np.where(squares.real > 0, squares, 0))
    return np.hstack(levels[::-1])
