"""The models that learn from a kernel: support vector machines, ridge regression and the nearest mean state."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from sklearn import config_context
lazy from sklearn.calibration import CalibratedClassifierCV
lazy from sklearn.svm import SVC

from qhw.common import Array
from qhw.common.spread import bulk_spread
from qhw.common.threads import quietly
from qhw.spec.models import Task
lazy from qhw.analysis.svm import QuietSVR, TrustingSVC

EPSILON = 0.01
MAX_ITERATIONS = 200_000  # libsvm may never converge on an indefinite kernel

type Folds = list[tuple[Array, Array]]


@dataclass(frozen=True)
class _Weights:
    """A linear model on kernel rows with the interface of an SVM: one row of weights, or one for each class."""

    dual_coef_: Array
    classes_: Array | None = None
    intercept_: float = 0.0

    @property
    def support_(self) -> Array:
        return np.arange(self.dual_coef_.shape[1])

    def decision_function(self, rows: Array) -> Array:
        scores = rows @ self.dual_coef_.T + self.intercept_
        return np.asarray(scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)

    def predict(self, rows: Array) -> Array:
        scores = rows @ self.dual_coef_.T + self.intercept_
        return np.asarray(scores[:, 0] if self.classes_ is None else self.classes_[scores.argmax(axis=1)])


def class_weights(task: Task) -> Any:
    """Return the task's weights as scikit-learn takes them."""
    if task.class_weight is None:
        return "balanced" if task.metric == "balanced_accuracy" else None
    return None if task.class_weight == "none" else task.class_weight


def target_unit(y: Array) -> float:
    """Return the targets' robust spread, or 1 if they have none.

    SVR's C, tube and tolerance are set in this unit, so that the targets' own units do not matter.
    """
    return float(bulk_spread(y)) or 1.0


def fit_model(
    task: Task,
    kernel: Array,
    y: Array,
    strength: float,
    tolerance: float = 1e-3,
    unit: float | None = None,
    row_weights: Array | None = None,
) -> Any:
    """Fit the task's model to a training kernel, and return it with `predict`, `support_` and `dual_coef_`.

    `strength` is C or the ridge, and `unit` replaces the `target_unit` of `y`. `row_weights` must be positive.
    """
    if task.kind == "ridge":
        ridges = strength / (np.ones(len(y)) if row_weights is None else row_weights)
        intercept = float(y.mean()) * task.intercept
        return _Weights(np.linalg.solve(kernel + np.diag(ridges), y - intercept)[None], None, intercept)
    if task.kind == "fidelity":  # the class whose mean state the point overlaps most
        members = y == np.unique(y)[:, None]
        return _Weights(members / members.sum(axis=1, keepdims=True), np.unique(y))
    options = {"kernel": "precomputed", "C": strength, "max_iter": MAX_ITERATIONS, "cache_size": 50}
    if task.kind == "svc":
        model = TrustingSVC(**options, tol=tolerance, class_weight=class_weights(task))
    else:
        unit = unit or target_unit(y)
        model = QuietSVR(
            **options, tol=tolerance * unit, epsilon=EPSILON * unit if task.epsilon is None else task.epsilon
        )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return model.fit(kernel, y, row_weights)


def decision_values(model: Any, rows: Array) -> Array:
    """Return a value a row for two classes, high for the second; otherwise one for each class."""
    if isinstance(model, _Weights) or len(getattr(model, "classes_", ())) > 2:
        return np.asarray(model.decision_function(rows))
    # Evaluated here, since scikit-learn's checks cost more than the product.
    return np.asarray(rows[:, model.support_] @ model.dual_coef_[0] + model.intercept_)


def predictions_of(model: Any, rows: Array) -> Array:
    classes = getattr(model, "classes_", None)
    if isinstance(model, _Weights) or (classes is not None and len(classes) > 2):
        return np.asarray(model.predict(rows))
    return decision_values(model, rows) if classes is None else classes[(decision_values(model, rows) > 0).astype(int)]


def calibrated(model: Any, kernel: Array, y: Array, folds: Folds, row_weights: Array | None = None) -> Any:
    """Return a classifier like this one that also gives probabilities.

    A temperature is fitted to held-out decision values, so the most probable class stays the predicted one. Where a
    fold would lack a class, it is fitted to the training rows' own values.
    """
    classes = np.unique(y)
    if sum(len(held) for _, held in folds) < len(y) or any(len(np.unique(y[fit])) < len(classes) for fit, _ in folds):
        folds = [(np.arange(len(y)),) * 2]
    with quietly():
        return CalibratedClassifierCV(
            SVC(**model.get_params()), method="temperature", cv=folds, ensemble=len(folds) == 1
        ).fit(kernel, y, row_weights)
