"""Exact kernels from state vectors: one state a point, and matrix products for all pairs."""

import numpy as np

from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.common.threads import spans
from qhw.simulation.statevector import Program, program

MAX_QUBITS = 26
STATE_BYTES = 5 * 2**30  # past this, states are made again rather than held
_SLAB = 2**12  # amplitudes of each state that meet in one matrix product


def _planes(circuit: Program, angles: Array) -> Array:
    """Return the real and imaginary parts of the states, as [part, point, amplitude]."""
    planes = np.empty((2, len(angles), circuit.start.size))

    def fill(rows: slice, states: Array) -> None:
        planes[0, rows], planes[1, rows] = states.real, states.imag

    circuit.over_states(angles, fill)
    return planes


def _with_itself(planes: Array) -> Array:
    # With overlaps R + iI, R is symmetric and I antisymmetric. So T = R + I holds both, R² + I² is the
    # mean of T² and its transpose, and T takes three quarters of the work of a Hermitian product.
    total = None
    for slab in spans(planes.shape[2], _SLAB):
        real, imaginary = planes[:, :, slab]
        both = real + imaginary
        part = (-2 * real) @ imaginary.T
        part += both @ both.T
        total = part if total is None else np.add(total, part, out=total)
    assert total is not None
    total *= total
    total *= 0.5
    kernel: Array = total + total.T
    np.fill_diagonal(kernel, 1.0)
    return kernel


def _between(left: Array, right: Array) -> Array:
    shape = (left.shape[1], right.shape[1])
    real, imaginary = np.zeros(shape), np.zeros(shape)
    for slab in spans(left.shape[2], _SLAB):
        (a, b), (c, d) = left[:, :, slab], right[:, :, slab]
        ac, bd = a @ c.T, b @ d.T
        real += ac + bd
        imaginary += (a - b) @ (c + d).T - ac + bd
    return np.asarray(real**2 + imaginary**2)


def state_kernel(encoding: Encoding, rows: Array, columns: Array | None = None) -> Array:
    """Return the kernel |<row|column>|² between two tables of angles, or of `rows` with itself."""
    circuit = program(encoding)
    room = max(STATE_BYTES // (16 * circuit.start.size), 2)
    if columns is None and len(rows) <= room:
        return _with_itself(_planes(circuit, rows))
    held = rows if columns is None else columns
    kernel = np.empty((len(rows), len(held)))
    for block in spans(len(held), max(3 * room // 4, 1)):
        planes = _planes(circuit, held[block])
        start = 0 if columns is not None else block.stop
        if columns is None:
            kernel[block, block] = _with_itself(planes)
        for piece in spans(len(rows) - start, max(room // 4, 1)):
            passing = slice(start + piece.start, start + piece.stop)
            kernel[passing, block] = _between(_planes(circuit, rows[passing]), planes)
            if columns is None:
                kernel[block, passing] = kernel[passing, block].T
        del planes  # before the next block is made
    return kernel
