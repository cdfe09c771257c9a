"""A variational circuit on top of a frozen embedding, trained in exact simulation. Its output is a <Z_0> + b."""

import itertools

import numpy as np
lazy from scipy.optimize import minimize

from qhw.circuits.gates import cz, rotation
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.common.cache import memoize
from qhw.common.content import stream
from qhw.common.spread import spread
from qhw.simulation.statevector import program

STARTS = 2
MAX_STEPS = 300


class Head:
    """The embedding followed by trainable layers: RZ and RY on every qubit, between CZ chains.

    The RZs let it reach a readout basis that RY alone cannot.
    """

    def __init__(self, encoding: Encoding, layers: int) -> None:
        n, gates, column = encoding.qubits, list(encoding.gates), itertools.count(encoding.columns)
        for layer in range(layers):
            gates += [cz(a, b) for a, b in itertools.pairwise(range(n)) if layer]
            gates += [gate for qubit in range(n) for axis in "zy" for gate in rotation(axis, qubit, next(column))]
        self._definition = encoding.without_formula, layers
        self.size = 2 * n * layers
        self.encoding = Encoding(n, gates, encoding.formula)
        self._circuit = program(self.encoding, whole=True)
        self._z = 1 - 2 * (np.arange(1 << n) & 1)

    def _table(self, vector: Array, angles: Array) -> Array:
        return np.hstack([angles, np.tile(vector[:-2], (len(angles), 1))])

    def expectations(self, table: Array) -> Array:
        """Return <Z_0> for each row of the whole circuit's angles."""
        return np.asarray(np.abs(self._circuit.states(table)) ** 2 @ self._z)

    def loss(self, vector: Array, angles: Array, targets: Array) -> tuple[float, Array]:
        """Return the mean squared error and its gradient. `vector` holds the head's angles, and then a and b."""
        states = self._circuit.states(table := self._table(vector, angles))
        z = np.abs(states) ** 2 @ self._z
        error = vector[-2] * z + vector[-1] - targets
        slope = 2 * error / len(error)
        by_angle = self._circuit.gradient(table, states, vector[-2] * slope[:, None] * self._z * states)
        return float(np.mean(error**2)), np.r_[by_angle[:, -self.size :].sum(axis=0), slope @ z, slope.sum()]

    def trained(self, angles: Array, targets: Array, seed: int) -> Array:
        """Train on the first rows, one for each target, and return the whole circuit's angles for all."""
        standardized_targets = (targets - targets.mean()) / (float(spread(targets)) or 1)
        # The output's factor absorbs the sign, so the circuit need not depend on which class is the positive one.
        standardized_targets *= np.copysign(1, standardized_targets[0])
        vector = _fit_parameters(*self._definition, angles[: len(targets)], standardized_targets, seed)
        return self._table(vector, angles)


@memoize(64)  # a run needs its head for measuring, and again for the ideal stage
def _fit_parameters(encoding: Encoding, layer_count: int, angles: Array, targets: Array, seed: int) -> Array:
    """Return the parameters of the head with the least loss over STARTS random starts."""
    head = Head(encoding, layer_count)
    starts = (np.r_[0.3 * stream(seed, "head", index).standard_normal(head.size), 1, 0] for index in range(STARTS))
    options = {"maxiter": MAX_STEPS}
    fits = (minimize(head.loss, start, (angles, targets), "L-BFGS-B", jac=True, options=options) for start in starts)
    return np.asarray(min(fits, key=lambda fit: fit.fun).x)


def head_outputs(expectations: Array, targets: Array) -> Array:
    """Return a <Z_0> + b for every point, with a and b fitted to the `targets` of the first rows.

    On measured values, that fit also absorbs any damping that mitigation left.
    """
    centred = expectations - expectations[: len(targets)].mean()
    known = centred[: len(targets)]
    return np.asarray(targets.mean() + centred * (known @ targets) / max(known @ known, 1e-20))
