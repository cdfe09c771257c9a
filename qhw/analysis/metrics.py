"""scikit-learn's scorers, applied to outputs that are already known."""

import math
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from qhw.common import Array
from qhw.common.errors import InputError, suggest
from qhw.common.threads import quietly

type Response = Literal["predict", "decision_function", "predict_proba"]

_FOR_QUANTITIES = ("r2", "explained_variance", "d2_absolute", "neg_mean", "neg_median", "neg_root", "neg_max")


class _Echo(BaseEstimator):  # type: ignore[misc]
    """Stands for a fitted model. It is given its own outputs in place of rows."""

    def predict(self, outputs: Array) -> Array:
        return outputs

    decision_function = predict_proba = predict


class _EchoClassifier(ClassifierMixin, _Echo):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count, self.classes_ = count, np.arange(count)


def response_for(metric: str | None) -> Response:
    """Return the method of a model whose outputs this metric reads."""
    if metric and any(part in metric for part in ("log_loss", "brier", "roc_auc_ov")):
        return "predict_proba"
    return "decision_function" if metric in ("roc_auc", "average_precision", "top_k_accuracy") else "predict"


def outputs_of(model: Any, rows: Array, response: Response, classes: int) -> Array:
    """Return a scikit-learn model's outputs. Probabilities have a column for every class, seen in training or not."""
    if response == "predict" or (response == "decision_function" and classes == 2 and hasattr(model, response)):
        return np.asarray(getattr(model, response)(rows))
    found = np.zeros((len(rows), classes))
    found[:, model.classes_] = model.predict_proba(rows)
    return found[:, 1] if response == "decision_function" and classes == 2 else found


def _score(metric: str, outputs: Array, truth: Array, classes: int) -> float:
    with quietly():
        return float(get_scorer(metric)(_EchoClassifier(classes) if classes else _Echo(), outputs, truth))


def score(metric: str, outputs: Array, truth: Array, classes: int) -> float | None:
    """Return the metric, or None where these rows do not define it. `classes` is their number, or 0 for a quantity."""
    try:
        found = _score(metric, outputs, truth, classes)
    except ValueError:
        return None
    return found if math.isfinite(found) else None


def _perfect_outputs(metric: str, truth: Array, classes: int) -> Array:
    response = response_for(metric)
    by_class = response != "predict" and (response, classes) != ("decision_function", 2)
    return np.eye(classes)[truth] if by_class else truth


def can_score(metric: str, truth: Array, classes: int) -> bool:
    return score(metric, _perfect_outputs(metric, truth, classes), truth, classes) is not None


def check_metric(metric: str, kind: str | None, truth: Array, classes: int) -> None:
    """Refuse a metric that is unknown, or that cannot score these labels."""
    if metric not in get_scorer_names():
        raise InputError(
            f"task.metric {metric!r} is none of scikit-learn's scorers. {suggest(metric, get_scorer_names())}"
        )
    if metric.startswith(_FOR_QUANTITIES) == bool(classes):
        raise InputError(
            f"task.metric {metric!r} scores {'a quantity' if classes else 'classes'}, and task.kind is {kind}. "
            "Change one of the two."
        )
    try:
        _score(metric, _perfect_outputs(metric, truth, classes), truth, classes)
    except ValueError as error:
        others = [name for name in get_scorer_names() if name.startswith(f"{metric}_") and "samples" not in name]
        remedy = f"Use one of {', '.join(others)}." if others and classes > 2 else "Use another."
        raise InputError(
            f"task.metric {metric!r} cannot score these labels ({str(error).rstrip('.')}). {remedy}"
        ) from None
