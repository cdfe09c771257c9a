"""The optimisers. Every random choice is seeded, so a run that is replayed from its checkpoints takes the same path."""

from collections.abc import Callable, MutableMapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.optimize import minimize

from qhw.common import Array, Json
from qhw.common.content import digest, stream
from qhw.common.errors import InputError
from qhw.common.progress import Event, Progress, silent
from qhw.common.threads import single_blas
from qhw.data.labels import holds_classes
from qhw.simulation.exact import exact_kernel
from qhw.simulation.gram import STATE_BYTES
from qhw.training.gradients import Gradients, Measure
from qhw.training.losses import Loss
from qhw.training.model import Model

SAMPLED_BATCH = 8
REACH = 1.0
_MANY_MINIMA = ("ridge", "hilbert_schmidt", "trace_distance", "cluster", "pca")
Evaluate = Callable[[Array, Array, str], tuple[float, Array]]


@dataclass(frozen=True)
class Trained:
    """The best parameters that training found, with their loss."""

    parameters: Array
    """All that was trained, as one vector."""
    weights: Array
    """The feature map's own parameters, to give back to it as `theta` or `weights`."""
    matrix: Array | None
    """The learned linear map, if any, as [input, feature]: the feature map's inputs are `x @ matrix.T`."""
    loss: float
    """The loss at these parameters."""
    history: list[float]
    """The loss at each evaluation, through all restarts."""
    optimizer: str
    """The name of the optimiser that ran."""

    def json(self) -> Json:
        """Return the parameters, loss, history and optimiser as plain data."""
        return {
            "parameters": self.parameters.tolist(),
            "loss": self.loss,
            "history": self.history,
            "optimizer": self.optimizer,
        }


@dataclass(frozen=True)
class Trainer:
    model: Model
    loss: Loss
    sampled: bool = False

    @cached_property
    def optimizer(self) -> str:
        settings, encoding = self.loss.settings, self.model.encoding
        fits = 64 * self.batch * 2.0**encoding.qubits <= STATE_BYTES
        name: str = settings.optimizer
        if name == "auto":
            name = "spsa" if self.sampled or not fits else "lbfgs" if self.batch == len(self.model.x) else "adam"
        if settings.loss == "trace_distance" and (name in ("spsa", "shift") or not encoding.qubits):
            raise InputError(
                "training.loss 'trace_distance' needs the complex overlaps of states, and measured fidelities do not "
                "determine them. Use hilbert_schmidt, or training.simulate: true with lbfgs or adam."
            )
        if name in ("lbfgs", "adam") and self.sampled:
            raise InputError(
                f"training.optimizer {name!r} needs true gradients. Use spsa or shift, or training.simulate: true."
            )
        if name in ("lbfgs", "adam") and not fits:
            raise InputError(f"The states of {self.batch} rows do not fit in memory. Set training.batch, or use spsa.")
        if name == "lbfgs" and self.batch < len(self.model.x):
            raise InputError(
                "training.optimizer 'lbfgs' needs the same rows at every step. Remove training.batch, or use adam."
            )
        if name == "shift" and not encoding.qubits:
            raise InputError("training.optimizer 'shift' needs gates to shift. Use lbfgs for the Gaussian kernel.")
        return name

    @cached_property
    def _strata(self) -> Array:
        y = self.loss.y
        labelled = y is not None and holds_classes(y) and self.loss.settings.loss not in ("cluster", "pca")
        return np.unique(y, return_inverse=True)[1] if y is not None and labelled else np.zeros(len(self.model.x), int)

    @property
    def batch(self) -> int:
        default = max(SAMPLED_BATCH, 2 * int(self._strata.max() + 1)) if self.sampled else len(self.model.x)
        return min(self.loss.settings.batch or default, len(self.model.x))

    @property
    def steps(self) -> int:
        return self.loss.settings.steps or (100 if self.optimizer in ("lbfgs", "adam") else 15)

    @property
    def starts(self) -> int:
        restarts = self.loss.settings.restarts
        return 1 + (
            3 * (not self.sampled and self.loss.settings.loss in _MANY_MINIMA) if restarts is None else restarts
        )

    def entries_a_step(self) -> list[int]:
        """Return how many entries one step measures, in each of its rounds of jobs.

        For parameter shift it is an upper bound: pairs without a support vector are skipped.
        """
        pairs = self.batch * (self.batch - 1) // 2
        return [2 * pairs] if self.optimizer == "spsa" else [pairs, 4 * pairs * len(self.model.moving_columns)]

    def points_a_step(self) -> list[int]:
        """Return the same for a way to measure that takes each point by itself."""
        moved = 2 * self.batch * len(self.model.moving_columns)
        return [2 * self.batch] if self.optimizer == "spsa" else [self.batch, self.batch + moved]

    def _rows(self, step: str) -> Array:
        """Return the rows of this step's batch, drawn from the classes in turn so that each is present."""
        shuffled = stream(self.loss.seed, "batch", step).permutation(len(self.model.x))
        turn = np.zeros(len(shuffled))
        for stratum in range(self._strata.max() + 1):
            members = self._strata[shuffled] == stratum
            turn[members] = np.arange(members.sum())
        return np.sort(shuffled[np.argsort(turn, kind="stable")[: self.batch]])

    def _lbfgs(self, evaluate: Evaluate, vector: Array, start: int) -> list[tuple[float, Array]]:
        """Descend from `vector` by L-BFGS, and return the loss and the parameters at every evaluation."""
        visited, rows = [], np.arange(len(self.model.x))

        def objective(point: Array) -> tuple[float, Array]:
            value, gradient = evaluate(point, rows, "")
            visited.append((value, point.copy()))
            return value, gradient

        # Losses are periodic, and a free line search from a plateau leaps into another valley. So each
        # descent stays in a box, and the next begins where that one touched the wall.
        left = self.steps
        while left > 0:
            box, options = np.column_stack([vector - REACH, vector + REACH]), {"maxiter": left, "ftol": 1e-8}
            found = minimize(objective, vector, jac=True, method="L-BFGS-B", bounds=box, options=options)
            if np.abs(found.x - vector).max() < 0.999 * REACH:
                break
            vector, left = found.x, left - max(found.nit, 1)
        return visited

    def _adam(self, evaluate: Evaluate, vector: Array, start: int) -> list[tuple[float, Array]]:
        """Take Adam steps from `vector`, and return the loss and the parameters at each.

        The steps do not depend on the loss's scale, so no circuits are spent on calibrating a rate.
        """
        rate = self.loss.settings.rate or (0.1 if self.optimizer == "adam" else 0.25)
        visited, mean, square = [], np.zeros_like(vector), np.zeros_like(vector)
        for step in range(self.steps):
            name = f"step{start * self.steps + step:04d}"
            value, gradient = evaluate(vector, self._rows(name), name)
            visited.append((value, vector))
            mean, square = 0.6 * mean + 0.4 * gradient, 0.9 * square + 0.1 * gradient**2
            direction = mean / (1 - 0.6 ** (step + 1)) / (np.sqrt(square / (1 - 0.9 ** (step + 1))) + 1e-12)
            vector = vector - rate * (1 - 0.9 * step / self.steps) * direction
        return visited

    def _best(self, visited: list[tuple[float, Array]]) -> tuple[float, Array]:
        """Return the least loss visited, and its parameters.

        So that lucky batches do not win, a noisy loss is averaged over three steps, in the later half only.
        """
        values = np.array([value for value, _ in visited])
        if self.sampled or self.batch < len(self.model.x):
            values = np.convolve(np.pad(values, 1, "edge"), np.ones(3) / 3, "valid")
            values[: len(values) // 2] = np.inf
        return float(values.min()), visited[int(values.argmin())][1]

    def _exactly(self, step: str, angles: Array, pairs: tuple[Array, Array]) -> Array:
        seconds, column_of = np.unique(pairs[1], return_inverse=True)
        return np.asarray(exact_kernel(self.model.encoding, angles, angles[seconds]).kernel[pairs[0], column_of])

    @single_blas()  # NumPy's and SciPy's thread pools would otherwise fight over every small product
    def run(
        self,
        measure: Measure | None = None,
        checkpoints: MutableMapping[str, Array] | None = None,
        progress: Progress = silent,
    ) -> Trained:
        """Train from every start, and return the best result.

        `measure` gives overlaps, by default exact ones. `checkpoints` holds the loss and gradient of every
        evaluation so far, and gets the new ones.
        """
        gradients = Gradients(self.model, self.loss, measure or self._exactly)
        estimate = getattr(gradients, self.optimizer, gradients.exact)
        known = {} if checkpoints is None else checkpoints
        history: list[float] = []

        def evaluate(vector: Array, rows: Array, step: str) -> tuple[float, Array]:
            if (key := step or digest(vector)[:16]) not in known:
                known[key] = np.r_[estimate(vector, rows, step)]
            history.append(float(known[key][0]))
            total = None if self.optimizer == "lbfgs" else self.starts * self.steps
            progress(Event("Training", len(history) if total else 0, total, f"loss {history[-1]:.4g}" * bool(total)))
            return history[-1], known[key][1:]

        descend = self._lbfgs if self.optimizer == "lbfgs" else self._adam
        starts = [
            self.model.random_start(stream(self.loss.seed, "start", at)) if at else self.model.start
            for at in range(self.starts)
        ]
        value, vector = min(
            (self._best(descend(evaluate, start, at)) for at, start in enumerate(starts)), key=lambda best: best[0]
        )
        if not self.sampled and self.optimizer != "lbfgs":  # on all rows, and at the very point
            rows = np.arange(len(self.model.x))
            if self.loss.settings.loss == "trace_distance":
                value = gradients.exact(vector, rows)[0]
            else:
                value = self.loss(exact_kernel(self.model.encoding, self.model.angles(vector, rows)).kernel, rows)[0]
        return Trained(vector, *self.model.split(vector), value, history, self.optimizer)
