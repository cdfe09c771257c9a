"""The training losses. Each takes a kernel, and returns its value and its derivative by the kernel's entries."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.spatial.distance import cdist

from qhw.analysis.helstrom import class_weights
from qhw.analysis.kernel_models import EPSILON, fit_model, target_unit
from qhw.analysis.tasks import class_columns, with_metric
from qhw.analysis.unsupervised import centred
from qhw.common import Array
from qhw.common.content import stream
from qhw.common.errors import InputError
from qhw.data.labels import holds_classes
from qhw.mitigation.outer import apply_outer, outer_slope
from qhw.spec.models import Kernel, Task, Training

SPLITS = 5
NEIGHBOURS = 5
RESOLUTION = 0.01
SOLVER_TOLERANCE = 1e-8  # the envelope theorem needs the true optimum


def cluster_count(task: Task, y: Array | None) -> int:
    return task.clusters or (max(len(np.unique(y)), 2) if y is not None and holds_classes(y) else 2)


@dataclass(frozen=True)
class Loss:
    settings: Training
    x: Array
    y: Array | None
    task: Task
    kernel: Kernel
    seed: int
    groups: Array | None = None
    shuffle: bool = True
    """Whether the splits of the ridge loss are random. Otherwise they are contiguous."""

    def __post_init__(self) -> None:
        name, y = self.settings.loss, self.y
        if name in ("cluster", "pca"):
            return
        if y is None:
            raise InputError(f"training.loss {name!r} needs labels. Set data.label, or use the cluster or pca loss.")
        if name in ("svr", "ridge") and y.dtype.kind not in "iuf":
            raise InputError(f"training.loss {name!r} needs numeric labels. For classes, use svc.")
        classes = len(np.unique(y))
        if name == "svc" and not (classes > 1 and holds_classes(y)):
            raise InputError("training.loss 'svc' needs at least two classes. For a numeric target, use svr or ridge.")
        if name in ("hilbert_schmidt", "trace_distance") and classes != 2:
            raise InputError(f"training.loss {name!r} needs two classes, and there are {classes}. Set data.classes.")

    def __call__(self, overlaps: Array, rows: Array) -> tuple[float, Array]:
        """Return the loss and its derivative by `overlaps`, the fidelities among these training rows."""
        value, slope = getattr(self, f"_{self.settings.loss}")(apply_outer(overlaps, self.kernel), rows)
        return float(value), (slope + slope.T) / 2 * outer_slope(overlaps, self.kernel)

    def labels(self, rows: Array) -> Array:
        assert self.y is not None
        return np.asarray(self.y[rows])

    @cached_property
    def _standardised(self) -> tuple[Array, float]:
        """The numeric targets divided by their spread, and that spread. C and the tolerances are set for this scale."""
        y = np.asarray(self.y, dtype=float)
        unit = target_unit(y)
        return (y - y.mean() * self.task.intercept) / unit, unit

    @cached_property
    def _task(self) -> Task:
        return with_metric(self.task, self.y) if self.y is not None and self.settings.loss == "svc" else self.task

    def _dual(self, kind: str, kernel: Array, y: Array, epsilon: float | None = None) -> Array:
        """Fit an SVM, and return its signed dual coefficient for every row."""
        weights = None if isinstance(self.task.class_weight, dict) else self.task.class_weight  # y holds no labels
        task = self._task.model_copy(update={"kind": kind, "epsilon": epsilon, "class_weight": weights})
        model, dual = fit_model(task, kernel, y, self.settings.C, SOLVER_TOLERANCE, 1.0), np.zeros(len(y))
        dual[model.support_] = model.dual_coef_[0]
        return dual

    def _svc(self, kernel: Array, rows: Array) -> tuple[float, Array]:
        """The SVM's dual optimum (Glick et al.), summed over one-against-the-rest problems."""
        duals = np.array([self._dual("svc", kernel, signs) for signs in class_columns(self.labels(rows)).T])
        slope = -0.5 * duals.T @ duals
        return np.abs(duals).sum() + (slope * kernel).sum(), slope

    def _svr(self, kernel: Array, rows: Array) -> tuple[float, Array]:
        (targets, unit), given = self._standardised, self.settings.epsilon
        y, epsilon = targets[rows], EPSILON if given is None else given / unit
        dual = self._dual("svr", kernel, y, epsilon)
        slope = -0.5 * np.outer(dual, dual)
        return y @ dual - epsilon * np.abs(dual).sum() + (slope * kernel).sum(), slope

    def _alignment(self, kernel: Array, rows: Array) -> tuple[float, Array]:
        """One minus the cosine between the kernel and the ideal kernel of the labels."""
        y = self.labels(rows)
        if self.y is not None and holds_classes(self.y):
            target = np.where(y[:, None] == y, 1.0, -1 / max(len(np.unique(y)) - 1, 1))
        else:
            target = np.outer(y - y.mean(), y - y.mean())
        floor = 0.0
        if self.settings.centred:  # a centred cosine has no scale, so the floor keeps entries apart enough to measure
            kernel, target, floor = centred(kernel), centred(target), RESOLUTION * len(kernel)
        target, size = target / max(np.linalg.norm(target), 1e-300), math.hypot(np.linalg.norm(kernel), floor)
        cosine = (kernel * target).sum() / size
        return 1 - cosine, (cosine * kernel / size - target) / size

    def _split_in_halves(self, rows: Array) -> list[tuple[Array, Array]]:
        """Return the indices into `rows` to fit and to hold out in each split. A group stays on one side."""
        groups = np.arange(len(rows)) if self.groups is None else self.groups[rows]
        names, first_indices = np.unique(groups, return_index=True)
        if self.shuffle:
            orders = [stream(self.seed, "halves", split).permutation(names) for split in range(SPLITS)]
        else:
            orders = [names[np.argsort(first_indices)], names[np.argsort(-first_indices)]]
        masks = (np.isin(groups, np.array_split(order, 2)[0]) for order in orders)
        return [(np.flatnonzero(is_fitted), np.flatnonzero(~is_fitted)) for is_fitted in masks]

    def _ridge(self, kernel: Array, rows: Array) -> tuple[float, Array]:
        """MLKRR: fit on one half, and take the squared error on the other; the mean over a few fixed splits."""
        y, value, slope = self._standardised[0][rows], 0.0, np.zeros_like(kernel)
        splits = self._split_in_halves(rows)
        for fit, held in splits:
            shifted, across = (
                kernel[np.ix_(fit, fit)] + self.settings.ridge * np.eye(len(fit)),
                kernel[np.ix_(held, fit)],
            )
            alpha = np.linalg.solve(shifted, y[fit])
            error = across @ alpha - y[held]
            value += error @ error
            slope[np.ix_(held, fit)] += 2 * np.outer(error, alpha)
            slope[np.ix_(fit, fit)] -= 2 * np.outer(np.linalg.solve(shifted, across.T @ error), alpha)
        return value / len(splits), slope / len(splits)

    def _hilbert_schmidt(self, kernel: Array, rows: Array) -> tuple[float, Array]:
        weights = class_weights(self.labels(rows))
        slope = -0.5 * np.outer(weights, weights)
        return 1 + (slope * kernel).sum(), slope

    def _leading(self, kernel: Array, count: int) -> tuple[Array, Array]:
        """Return the `count` largest eigenvalues of the centred K / N, and their vectors over sqrt(N)."""
        values, vectors = np.linalg.eigh(centred(kernel))
        return values[-count:] / len(kernel), (vectors[:, -count:] - vectors[:, -count:].mean(axis=0)) / math.sqrt(
            len(kernel)
        )

    def _with_neighbours(self, value: float, slope: Array, kernel: Array, rows: Array) -> tuple[float, Array]:
        """Add the penalty that keeps each point close to its nearest neighbours to a loss and its derivative.

        Without it, a flexible embedding could invent any partition.
        """
        distances = cdist(self.x[rows], self.x[rows]) + np.diag(np.full(len(rows), np.inf))
        nearest = np.argsort(distances, axis=1, kind="stable")[:, : min(NEIGHBOURS, len(rows) - 1)]
        pull = np.zeros_like(kernel)
        np.put_along_axis(pull, nearest, self.settings.eta / nearest.size, axis=1)
        return value + (pull * (1 - kernel)).sum(), slope - pull

    def _cluster(self, kernel: Array, rows: Array) -> tuple[float, Array]:
        count = cluster_count(self.task, self.y)
        values, vectors = self._leading(kernel, count - 1)
        factor = count / (count - 1)
        return self._with_neighbours(1 - factor * values.sum(), -factor * vectors @ vectors.T, kernel, rows)

    def _pca(self, kernel: Array, rows: Array) -> tuple[float, Array]:
        values, vectors = self._leading(kernel, self.task.components)
        roots, factor = np.sqrt(np.maximum(values, 1e-12)), math.sqrt(self.task.components + 1) / self.task.components
        return self._with_neighbours(
            1 - factor * roots.sum(), -factor * vectors / (2 * roots) @ vectors.T, kernel, rows
        )
