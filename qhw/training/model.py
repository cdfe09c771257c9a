"""A feature map as a function from one vector of parameters to angles, and the chain rule back to that vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.common.errors import InputError
from qhw.spec.models import Training

_STEP = 1e-30  # an imaginary step gives a derivative with no cancellation


def input_count(settings: Training | None, features: int) -> int:
    """Return how many inputs the map gets: the features, or the outputs of a trained matrix."""
    if settings is None or settings.dimensions is None:
        return features
    if "matrix" not in (settings.parameters or ()):
        raise InputError("training.dimensions belongs to a full linear map. Add `matrix` to training.parameters.")
    return settings.dimensions


@dataclass(frozen=True)
class Model:
    """A feature map on the training rows `x`, with all that is trained laid out in one vector.

    The vector holds the map's weights, if they are trained, and then the linear map in front, if there is one.
    """

    encoding: Encoding
    bandwidth: float
    x: Array
    settings: Training

    @cached_property
    def trained(self) -> list[str]:
        names: list[str] = list(
            self.settings.parameters or (["weights"] if len(self.encoding.weights) else ["bandwidths"])
        )
        if "weights" in names and not len(self.encoding.weights):
            raise InputError("training.parameters: this map has no weights. Train `bandwidths` or `matrix`.")
        if {"bandwidths", "matrix"} <= set(names):
            raise InputError("training.parameters: a matrix already holds the bandwidths. Keep one of the two.")
        return names

    @property
    def _weights(self) -> int:
        return len(self.encoding.weights) * ("weights" in self.trained)

    @cached_property
    def start(self) -> Array:
        features = self.x.shape[1]
        front = np.ones(features * ("bandwidths" in self.trained))
        if "matrix" in self.trained:
            front = np.eye(input_count(self.settings, features), features).ravel()
        return np.concatenate([self.encoding.weights[: self._weights], front])

    def random_start(self, rng: np.random.Generator) -> Array:
        front = self.start[self._weights :]
        # Mostly below the first start, since descents from large factors get caught between oscillations.
        scaled = front * np.exp(rng.standard_normal() - 1) + 0.1 * rng.standard_normal(len(front))
        return np.concatenate([rng.uniform(-np.pi, np.pi, self._weights), scaled])

    def split(self, vector: Array) -> tuple[Array, Array | None]:
        """Return the map's weights, and the linear map [input, feature] or None, that this vector holds."""
        weights, front = vector[: self._weights] if self._weights else self.encoding.weights, vector[self._weights :]
        if not len(front):
            return weights, None
        return weights, front.reshape(-1, self.x.shape[1]) if "matrix" in self.trained else np.diag(front)

    def _inputs(self, vector: Array, rows: Array) -> tuple[Array, Array]:
        weights, matrix = self.split(vector)
        return self.x[rows] if matrix is None else self.x[rows] @ matrix.T, weights

    def angles(self, vector: Array, rows: Array) -> Array:
        inputs, weights = self._inputs(vector, rows)
        return self.encoding.angles(inputs, self.bandwidth, weights)

    def pull_back(self, vector: Array, rows: Array, by_angle: Array) -> Array:
        """Turn a derivative by every row's angles into the derivative by the vector, by the chain rule."""
        (inputs, weights), formula = self._inputs(vector, rows), self.encoding.formula

        def change(nudged_inputs: Array, nudged_weights: Array) -> Array:
            return np.asarray(
                (formula(nudged_inputs, self.bandwidth, nudged_weights).imag * by_angle).sum(axis=1) / _STEP
            )

        if self.encoding.ends_in_weights:
            by_weight = by_angle[:, by_angle.shape[1] - self._weights :].sum(axis=0)
        else:
            by_weight = np.array(
                [change(inputs, weights + nudge).sum() for nudge in 1j * _STEP * np.eye(self._weights)]
            )
        if len(vector) == self._weights:
            return np.asarray(by_weight)
        by_matrix = (
            np.array([change(inputs + nudge, weights) for nudge in 1j * _STEP * np.eye(inputs.shape[1])]) @ self.x[rows]
        )
        return np.concatenate([by_weight, by_matrix.ravel() if "matrix" in self.trained else by_matrix.diagonal()])

    @cached_property
    def moving_columns(self) -> Array:
        """The indices of the angles that depend on the vector."""
        rng, rows = np.random.default_rng(0), np.arange(min(len(self.x), 8))
        one, other = (self.angles(self.start + 0.01 * rng.standard_normal(len(self.start)), rows) for _ in range(2))
        return np.flatnonzero((one != other).any(axis=0))
