"""Kernel methods that measure the training kernel once, and new rows against support vectors only."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qhw.analysis.kernel_models import calibrated, fit_model
from qhw.common import Array
from qhw.common.errors import InputError
from qhw.data.folds import inner_folds
from qhw.estimators.kernel import KernelParameters, checked_number
from qhw.mitigation.completion import extend_rows
from qhw.spec.models import Task


def _weighed(X: Array, y: Array, sample_weight: ArrayLike | None) -> tuple[Array, Array, Array | None]:
    """Return the rows, labels and weights, without the rows of weight 0, which need not be measured."""
    if sample_weight is None:
        return X, y, None
    weights = np.asarray(sample_weight, dtype=float)
    weights = np.full(len(y), weights) if weights.ndim == 0 else weights
    if weights.shape != y.shape or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError(
            f"sample_weight must hold one weight for each of {len(y)} rows, none negative and not all zero."
        )
    return X[weights > 0], y[weights > 0], weights[weights > 0]


class _KernelMethod(KernelParameters):
    _kind: ClassVar[str]

    def _fit(
        self,
        X: Array,
        y: Array,
        weights: Array | None,
        strength: float,
        epsilon: float = 0.0,
        class_weight: object = None,
    ) -> Self:
        strength = checked_number("alpha" if self._kind == "ridge" else "C", strength)
        epsilon = checked_number("epsilon", epsilon, zero_is_fine=True)
        self.kernel_, self.stderr_, _ = self._training_kernel(X)
        task = Task.model_construct(kind=self._kind, epsilon=epsilon, intercept=False, class_weight=class_weight)
        self.model_ = fit_model(task, self.kernel_, y, strength, row_weights=weights)
        self.support_ = np.sort(self.model_.support_)
        self.X_fit_, self.support_vectors_ = X.copy(), X[self.support_]
        return self

    def _rows(self, X: ArrayLike) -> Array:
        """Return the kernel of new rows against the training rows, measuring only against support vectors."""
        check_is_fitted(self)
        new = validate_data(self, X, dtype=float, reset=False)
        rows = np.zeros((len(new), len(self.kernel_)))
        if len(self.support_):
            rows[:, self.support_] = self._entries(new, self.support_vectors_, self.X_fit_)[0]
        return extend_rows(rows[:, self.support_], self.support_, self.kernel_, self.stderr_) if self.stderr_ else rows

    def predict(self, X: ArrayLike) -> Array:
        """Predict a label or value for each row of X. Measures against the support vectors only."""
        rows = self._rows(X)
        return np.asarray(self.model_.predict(rows))


@dataclass(repr=False, eq=False)
class QuantumSVC(ClassifierMixin, _KernelMethod):  # type: ignore[misc]
    """A support vector classifier on a quantum kernel.

    C is the penalty on margin violations, and class_weight is None, "balanced" or a dict of factors on C by label,
    both as in scikit-learn's SVC.
    The other parameters are those of QuantumKernel.
    After `fit`, `kernel_` is the repaired training kernel, `stderr_` the rms standard error of its entries, and
    `support_` the indices of the support vectors.
    """

    _kind = "svc"
    _: KW_ONLY
    C: float = 1.0
    class_weight: str | dict[Any, float] | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Measure the kernel among the rows X, fit the classes y, and return self. Rows of weight 0 are left out."""
        rows, labels = validate_data(self, X, y, dtype=float)
        check_classification_targets(labels)
        rows, labels, self.row_weights_ = _weighed(rows, labels, sample_weight)
        self.classes_, self.y_fit_ = np.unique(labels), labels.copy()
        if len(self.classes_) < 2:  # before anything is spent
            raise InputError("The labels hold only one class; a classifier needs at least two.")
        self.class_weight_ = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
        return self._fit(rows, labels, self.row_weights_, self.C, class_weight=self.class_weight)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each row's probability of each of `classes_`, by CalibratedClassifierCV's temperature scaling.

        That uses the training kernel, so only the entries that `predict` needs are measured.
        """
        rows, y = self._rows(X), self.y_fit_
        folds = inner_folds(y, True, None, None)
        return np.asarray(calibrated(self.model_, self.kernel_, y, folds, self.row_weights_).predict_proba(rows))

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the SVM's decision values for the rows X, shaped as scikit-learn's SVC gives them."""
        rows = self._rows(X)
        return np.asarray(self.model_.decision_function(rows))


@dataclass(repr=False, eq=False)
class QuantumSVR(RegressorMixin, _KernelMethod):  # type: ignore[misc]
    """Support vector regression on a quantum kernel.

    Errors within epsilon cost nothing, and C is the penalty on larger ones, as in scikit-learn's SVR. The other
    parameters are those of QuantumKernel, and the fitted attributes those of QuantumSVC.
    """

    _kind = "svr"
    _: KW_ONLY
    C: float = 1.0
    epsilon: float = 0.01

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Measure the kernel among the rows X, fit the targets y, and return self."""
        rows, targets = validate_data(self, X, y, dtype=float, y_numeric=True)
        return self._fit(*_weighed(rows, targets, sample_weight), self.C, self.epsilon)


@dataclass(repr=False, eq=False)
class QuantumKernelRidge(RegressorMixin, _KernelMethod):  # type: ignore[misc]
    """Kernel ridge regression on a quantum kernel, with no intercept, like scikit-learn's KernelRidge.

    alpha is the ridge. The other parameters are those of QuantumKernel, and the fitted attributes those of
    QuantumSVC. Every training row counts as a support vector.
    """

    _kind = "ridge"
    _: KW_ONLY
    alpha: float = 0.1

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Measure the kernel among the rows X, fit the targets y, and return self."""
        rows, targets = validate_data(self, X, y, dtype=float, y_numeric=True)
        return self._fit(*_weighed(rows, targets, sample_weight), self.alpha)
