"""The loss and its gradient: exactly from state vectors, or from measured overlaps by SPSA or parameter shift."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qhw.analysis.classical import gaussian_kernel
from qhw.analysis.helstrom import class_weights, sign_operator
from qhw.common import Array
from qhw.common.content import stream
from qhw.mitigation.repair import repair_psd
from qhw.simulation.statevector import program
from qhw.training.losses import Loss
from qhw.training.model import Model

Measure = Callable[[str, Array, tuple[Array, Array]], Array]
"""Takes a step's name, a table of angles and pairs of its rows, and measures their overlaps in one round of jobs."""


@dataclass(frozen=True)
class Gradients:
    """Each public method returns the loss on a batch of `rows` at the parameters `vector`, and its gradient."""

    model: Model
    loss: Loss
    measure: Measure

    def exact(self, vector: Array, rows: Array, step: str = "") -> tuple[float, Array]:
        """Return the loss and its true gradient, by one adjoint pass through the state vectors.

        A loss's inner optimum, such as the SVM's dual, is held fixed, which the envelope theorem allows.
        """
        angles = self.model.angles(vector, rows)
        if not self.model.encoding.qubits:
            kernel = gaussian_kernel(angles, angles)
            value, slope = self.loss(kernel, rows)
            pull = slope * kernel
            return value, self.model.pull_back(vector, rows, 4 * (pull @ angles - pull.sum(axis=1)[:, None] * angles))
        circuit = program(self.model.encoding)
        states = circuit.states(angles)
        gram = states.conj() @ states.T
        if self.loss.settings.loss == "trace_distance":
            weights = class_weights(self.loss.labels(rows))
            distance, operator = sign_operator(gram, weights)
            value, mixing = 1 - distance, -0.5 * operator @ gram * weights
        else:
            value, slope = self.loss(gram.real**2 + gram.imag**2, rows)
            mixing = 2 * slope * gram
        return value, self.model.pull_back(vector, rows, circuit.gradient(angles, states, mixing.T @ states))

    def _kernels(self, step: str, tables: list[Array]) -> list[Array]:
        """Measure the kernel of each table of angles, all in one round, and return them repaired."""
        size = len(tables[0])
        first, second = np.tril_indices(size, -1)
        offsets = size * np.arange(len(tables))[:, None]
        measured = self.measure(step, np.vstack(tables), ((first + offsets).ravel(), (second + offsets).ravel()))
        kernels = np.tile(np.eye(size), (len(tables), 1, 1))
        kernels[:, first, second] = kernels[:, second, first] = measured.reshape(len(tables), -1)
        return [repair_psd(kernel).matrix for kernel in kernels]

    def spsa(self, vector: Array, rows: Array, step: str) -> tuple[float, Array]:
        """Estimate the loss and its gradient from two opposite random perturbations, measured in one job."""
        nudge = self.loss.settings.perturbation * stream(self.loss.seed, "spsa", step).choice([-1.0, 1.0], len(vector))
        kernels = self._kernels(step, [self.model.angles(vector + sign * nudge, rows) for sign in (1, -1)])
        above, below = (self.loss(kernel, rows)[0] for kernel in kernels)
        return (above + below) / 2, (above - below) / (2 * nudge)

    def shift(self, vector: Array, rows: Array, step: str) -> tuple[float, Array]:
        """Estimate the loss and its gradient by parameter shift, only on the pairs that the loss depends on.

        One gate is shifted at a time, so the encoding must be unshared: no two gates may have the same angle column.
        """
        angles, columns = self.model.angles(vector, rows), self.model.moving_columns
        value, slope = self.loss(self._kernels(step, [angles])[0], rows)
        moved, fixed = np.nonzero((slope != 0) & ~np.eye(len(rows), dtype=bool))
        by_angle = np.zeros_like(angles)
        if len(moved):
            shifts = np.pi / 2 * np.eye(angles.shape[1])[columns]
            shifted = angles + np.stack([shifts, -shifts])[:, :, None]  # [sign, column, point, angle]
            first = len(rows) * (1 + np.arange(2 * len(columns)))[:, None] + moved
            table = np.vstack([angles, shifted.reshape(-1, angles.shape[1])])
            above, below = self.measure(f"{step}s", table, (first.ravel(), np.tile(fixed, len(first)))).reshape(
                2, len(columns), -1
            )
            np.add.at(by_angle, (moved, columns[:, None]), (above - below) * slope[moved, fixed])
        return value, self.model.pull_back(vector, rows, by_angle)
