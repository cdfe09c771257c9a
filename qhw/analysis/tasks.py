"""Learning from a kernel [point, training point]. Every choice is made on training rows alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qhw.analysis.class_order import find_class_index, sort_classes
from qhw.analysis.kernel_models import Folds, calibrated, decision_values, fit_model, predictions_of, target_unit
from qhw.analysis.sampling import MAX_TUNING_POINTS, sample_tuning_rows
from qhw.common import Array
from qhw.common.cache import compute_key
from qhw.common.content import stream
from qhw.common.errors import InputError
from qhw.common.spread import spread
from qhw.common.threads import thread_map
from qhw.data.folds import INNER_FOLDS, inner_folds
from qhw.spec.effects import BINARY_METRICS
from qhw.spec.models import Task
lazy from qhw.analysis import metrics

SUPERVISED = ("svc", "svr", "ridge", "fidelity")
CLASSIFIERS = ("svc", "fidelity")
C_GRID = (1.0, 10.0, 0.1, 100.0, 1000.0)  # ties go to the earlier
RIDGE_GRID = (1.0, 0.1, 10.0, 1e-2, 1e-3, 1e-4, 1e-6)
MANY_ROWS = 200
BY_ROW = (None, "accuracy", "balanced_accuracy")  # the metrics that qhw takes from a loss for each row
SKEWED = 2  # classes are skewed if one has over this many times the rows of another
HUBER_REACH = 3  # in spreads of the targets; past it an error counts in proportion, and not squared
MIN_UNSEEN_ROWS = 10
# Where cross-validation cannot choose, in units of the variance of the states; from trials on made-up problems.
UNTUNED_C = 2.0
UNTUNED_RIDGE = 0.03


class Choice(NamedTuple):
    """The outcome of cross-validation."""

    score: float | None
    strength: float
    """C, or the ridge."""
    loss: float = math.inf
    """What choices are compared by: minus the score, or a mean loss, which unlike R² no outlier can dominate."""


@dataclass(frozen=True)
class Splitting:
    """What the inner folds must respect."""

    groups: Array | None = None
    """Of every row, test rows included."""
    nested: bool = False
    """Whether they lie within an outer fold."""
    shuffled: bool = True


def with_metric(task: Task, y: Array) -> Task:
    """Return the task with its metric filled in: balanced accuracy if the training classes `y` are skewed."""
    sizes = np.unique(y, return_counts=True)[1]
    default = "balanced_accuracy" if sizes.max() > SKEWED * sizes.min() else "accuracy"
    return task.model_copy(update={"metric": task.metric or default})


def _convert_class_weights(task: Task, classes: Array) -> Task:
    """Return `task` with its class weights keyed by index in `classes` instead of by label."""
    if not isinstance(task.class_weight, dict):
        return task
    weights = {
        find_class_index(label, classes, "task.class_weight"): weight for label, weight in task.class_weight.items()
    }
    return task.model_copy(update={"class_weight": weights})


@dataclass(frozen=True)
class Fit:
    """A model fitted to all training rows, with its C or ridge (`strength`) and its scores."""

    strength: float | None
    cv_score: float | None
    model: Any
    predictions: Array
    """For the test rows: class numbers, or values."""
    test_score: float | None
    outputs: Array
    """For the test rows, what the metric reads: predictions, decision values or probabilities."""


def class_columns(y: Array) -> Array:
    """Return a column of ±1 for each class against the rest; a single column for two classes."""
    classes = np.unique(y)
    return np.asarray(2.0 * (y[:, None] == classes[int(len(classes) == 2) :]) - 1)


class Learner:
    """Cross-validates, fits and scores one task on one set of labels, with the same folds for every kernel."""

    def __init__(
        self, task: Task, y: Array, train: int, seed: int, seen: Array | None = None, splitting: Splitting | None = None
    ) -> None:
        """`seen` marks the training rows whose labels shaped the kernel. Those are never held out."""
        self.task, self.train, self.seed, self.splitting = task, train, seed, splitting or Splitting()
        self.classes: Array | None = None
        """The labels by class index, in the order of `sort_classes`; None for a numeric target."""
        if task.kind in CLASSIFIERS:
            # All outer folds must have one metric and one positive class, so they count all rows. In a stratified
            # sample of equally frequent classes, the seed decides which class has the extra row.
            counted_row_count, tie_row_count = (len(y), 1) if self.splitting.nested else (train, 0)
            self.classes = sort_classes(task, y, counted_row_count, tie_row_count)
            self.task = _convert_class_weights(with_metric(task, y[:counted_row_count]), self.classes)
            y = self._sorted_class_indices[np.searchsorted(np.sort(self.classes), y)]
        self.y: Array = y.astype(float) if self.classes is None else y
        self.by_scorer = self.task.metric not in BY_ROW
        self.response: metrics.Response = metrics.response_for(self.task.metric) if self.by_scorer else "predict"
        self.as_grid_search = (
            self.by_scorer or self.splitting.nested or self.splitting.groups is not None or isinstance(task.C, list)
        )
        """Whether to tune just as GridSearchCV does: on scikit-learn's folds, by the mean of their scores."""
        self.seen = np.zeros(train, bool) if seen is None else seen
        self.balanced = self.classes is not None and self.task.metric == "balanced_accuracy"
        self.unit = target_unit(self.y[:train]) if self.classes is None else 1.0

    def _get_state(self) -> dict[str, object]:
        """Return every instance attribute except the values of cached properties, which derive from the others."""
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    @cached_property
    def content_key(self) -> str:
        return compute_key(self._get_state())

    @property
    def _sorted_class_indices(self) -> Array:
        """The class indices in the sorted order of their labels, which is the order of outputs for the user."""
        assert self.classes is not None
        return np.argsort(self.classes)

    @property
    def stored_task(self) -> Task:
        """`task` with its class weights keyed by the rank of each label in sorted order, as run identities store it."""
        if not isinstance(weights := self.task.class_weight, dict):
            return self.task
        ranks = np.argsort(self._sorted_class_indices).tolist()
        return self.task.model_copy(update={"class_weight": {ranks[int(index)]: weights[index] for index in weights}})

    @property
    def positive_label(self) -> object:
        """The label of the class that a binary metric scores; None under any other metric."""
        is_binary = self.task.metric in BINARY_METRICS and self.class_count == 2
        return self.classes[1].item() if is_binary and self.classes is not None else None

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    def check(self, tested: Array) -> None:
        """Refuse a metric that cannot score these labels, or the rows that are to be `tested`."""
        metric, truth = self.task.metric, self.y[tested]
        if metric and (self.by_scorer or self.classes is None):
            metrics.check_metric(metric, self.task.kind, self.y, self.class_count)
        if self.classes is None or not 0 < (present := len(np.unique(truth))) < self.class_count:
            return
        one_sided = self.splitting.nested and present == 1 and metric != "accuracy"
        if one_sided or (self.by_scorer and not metrics.can_score(str(metric), truth, self.class_count)):
            lacking = str(np.delete(self.classes, truth)[0])
            where, remedy = (" of a fold", "Lower `folds`") if self.splitting.nested else ("", "Raise data.test")
            raise InputError(
                f"The test rows{where} have no label {lacking!r}, without which {self.score_name} means nothing. "
                f"{remedy}, list the other labels in data.classes, or set task.metric: accuracy."
            )

    @property
    def score_name(self) -> str:
        if self.task.metric not in (*BY_ROW, "r2"):
            return str(self.task.metric)
        return "R²" if self.classes is None else "balanced accuracy" if self.balanced else "accuracy"

    def sample_rows(self, sample_size: int = MAX_TUNING_POINTS) -> Array:
        """Return `sample_tuning_rows` for this learner's labels and seed."""
        labels = self.y if self.classes is None else self.classes[self.y]
        return sample_tuning_rows(labels, self.train, self.seed, sample_size)

    def select_rows(self, rows: Array) -> Learner:
        """Return a learner for tuning on the training `rows`, which are ascending."""
        if len(rows) == self.train:
            return self
        groups = None if self.splitting.groups is None else self.splitting.groups[rows]
        splitting = replace(self.splitting, groups=groups)
        return self._with(y=self.y[rows], train=len(rows), seen=self.seen[rows], splitting=splitting)

    def _with(self, **changes: object) -> Learner:
        changed = object.__new__(Learner)
        vars(changed).update(self._get_state() | changes)
        return changed

    def for_rivals(self, seen: Array | None = None) -> Learner:
        """Return the learner for classical baselines: an SVM or ridge regression, with no setting fixed by the spec."""
        kept = {"metric": self.task.metric, "class_weight": self.task.class_weight}
        task = Task(kind="svc" if self.classes is not None else self.task.kind).model_copy(update=kept)
        return self._with(task=task, seen=np.zeros(self.train, bool) if seen is None else seen)

    @cached_property
    def folds(self) -> Folds:
        """The rows to fit and to hold out in each fold; no folds if too few rows are unseen."""
        y, unseen = self.y[: self.train], np.flatnonzero(~self.seen)
        if self.splitting.groups is not None:  # a group that shaped the kernel is never held out
            groups = self.splitting.groups[: self.train]
            unseen = np.flatnonzero(~np.isin(groups, groups[self.seen]))
        if len(unseen) < min(MIN_UNSEEN_ROWS, self.train):
            return []
        if self.as_grid_search or not self.splitting.shuffled:
            held_out = [held for _, held in self._k_folds(unseen)]
        else:  # rows are dealt out in the order of their labels, which stratifies the folds for quantities too
            count = min(INNER_FOLDS if self.train <= MANY_ROWS else 3, self.train)
            shuffled = stream(self.seed, "folds").permutation(self.train)
            dealt = shuffled[np.argsort(y[shuffled], kind="stable")]
            unseen, held_out = np.arange(self.train), [dealt[~self.seen[dealt]][at::count] for at in range(count)]
        folds = [(np.setdiff1d(range(self.train), unseen[held]), unseen[held]) for held in held_out if len(held)]
        return [(fit, held) for fit, held in folds if len(np.unique(y[fit])) > 1]

    def _k_folds(self, rows: Array) -> Folds:
        """Split these rows by scikit-learn. The folds hold places among them."""
        groups, seed = self.splitting.groups, self.seed if self.splitting.shuffled else None
        return inner_folds(self.y[rows], self.classes is not None, None if groups is None else groups[rows], seed)

    @property
    def strengths(self) -> Sequence[float]:
        """The values of C, or of the ridge, to choose from."""
        if given := self.task.ridge if self.task.kind == "ridge" else self.task.C:
            return given if isinstance(given, list) else [given]
        if self.task.kind == "fidelity":
            return [1.0]
        if self.task.kind == "svr":
            return [c * self.unit for c in C_GRID[:-1]]
        return RIDGE_GRID if self.task.kind == "ridge" else C_GRID

    @property
    def targets(self) -> Array:
        """Training labels as columns of numbers: ±1 for classes."""
        return self.y[: self.train, None] if self.classes is None else class_columns(self.y[: self.train])

    def losses(self, predictions: Array, truth: Array) -> Array:
        """Return each row's loss: a miss, weighted as the metric does, or Huber's loss of the error in `unit`s."""
        if self.classes is None:
            error = np.abs(predictions - truth) / self.unit
            return np.asarray(np.where(error < HUBER_REACH, error**2, HUBER_REACH * (2 * error - HUBER_REACH)))
        sizes = np.bincount(truth)
        mean_size = float(sizes[sizes > 0].mean())
        row_sizes: Array = sizes[truth]
        is_wrong: Array = predictions != truth
        weights = mean_size / row_sizes if self.balanced else 1.0
        return np.asarray(is_wrong * weights)

    def score(self, predictions: Array, truth: Array) -> float | None:
        """Return the metric of a model's outputs; None where these rows do not define it."""
        if not len(truth):
            return None
        if self.by_scorer:
            return metrics.score(str(self.task.metric), predictions, truth, self.class_count)
        if self.classes is not None:
            return 1 - float(self.losses(predictions, truth).mean())
        return 1 - float(np.mean((predictions - truth) ** 2)) / scale if (scale := float(spread(truth)) ** 2) else None

    def judge(self, outputs: Sequence[Array], strength: float) -> Choice:
        """Return the cross-validated score and loss of a model, from its outputs for each fold's held-out rows."""
        truths = [self.y[held] for _, held in self.folds]
        mean_score = None
        if self.as_grid_search or not self.splitting.shuffled:
            scores = [score for score in map(self.score, outputs, truths) if score is not None]
            mean_score = float(np.mean(scores)) if scores else None
        if self.as_grid_search and mean_score is not None:
            return Choice(mean_score, strength, -round(mean_score, 12))
        if self.response != "predict":
            return Choice(None, strength)
        guesses, truth = np.concatenate(outputs), np.concatenate(truths)
        # Contiguous folds are scored separately, like the test rows: a pooled R² would reward the trend between them.
        score = self.score(guesses, truth) if mean_score is None else mean_score
        return Choice(score, strength, round(float(self.losses(guesses, truth).mean()), 12))

    def fit_of(self, predictions: Array, outputs: Array, choice: Choice | None = None, model: Any = None) -> Fit:
        """Score a model's outputs for the test rows."""
        cv_score, strength = (choice.score, choice.strength) if choice else (None, None)
        return Fit(strength, cv_score, model, predictions, self.score(outputs, self.y[self.train :]), outputs)

    @cached_property
    def constant(self) -> Fit:
        """The fit that always guesses the commonest class of the training rows, or their mean."""

        def guesses(known: Array, count: int, response: str) -> Array:
            if self.classes is None:
                return np.full(count, known.mean())
            shares = np.bincount(known, minlength=self.class_count) / len(known)
            if response == "predict" or (response, self.class_count) == ("decision_function", 2):
                return np.full(count, shares.argmax())
            return np.tile(shares, (count, 1))

        held_out = [guesses(self.y[fit], len(held), self.response) for fit, held in self.folds]
        guessed, outputs = (
            guesses(self.y[: self.train], len(self.y) - self.train, own) for own in ("predict", self.response)
        )
        return replace(self.fit_of(guessed, outputs), cv_score=self.judge(held_out, 1).score if self.folds else None)

    def _untuned(self, kernel: Array) -> float:
        """Return C or the ridge where cross-validation cannot choose, from the variance of the states.

        It does not look at how well the labels are fitted, which training would flatter.
        """
        if len(self.strengths) == 1:
            return self.strengths[0]
        square = kernel[: self.train, : self.train]
        variance = max(float(square.diagonal().mean() - square.mean()), 1e-6)
        return UNTUNED_RIDGE * variance if self.task.kind == "ridge" else UNTUNED_C * self.unit / variance

    def cross_validate(self, kernel: Array | list[Array]) -> Choice:
        """Return the strength with the least cross-validated loss, and its score. A list holds each fold's kernel."""
        if not self.folds:
            return Choice(None, self.strengths[0] if isinstance(kernel, list) else self._untuned(kernel))
        kernels = kernel if isinstance(kernel, list) else [kernel] * len(self.folds)
        paths = [self._held_out(own, *fold) for own, fold in zip(kernels, self.folds)]
        truth = np.concatenate([self.y[held] for _, held in self.folds])
        found: dict[float, Choice] = {}
        losses: list[Array] = []
        may_stop = self.task.kind != "ridge" and self.train > MANY_ROWS and not self.as_grid_search
        for strength, *outputs in zip(sorted(self.strengths), *paths):
            found[strength] = self.judge(outputs, strength)
            if may_stop:  # past a C that clearly overfits, a larger one is no better, and by far the slowest to fit
                losses.append(self.losses(np.concatenate(outputs), truth))
                excess = losses[-1] - min(losses, key=np.sum)
                if excess.mean() > 2 * excess.std() / math.sqrt(len(excess)):
                    break
        return min((found[strength] for strength in self.strengths if strength in found), key=lambda own: own.loss)

    def _held_out(self, kernel: Array, fit: Array, held: Array) -> Iterator[Array]:
        """Yield one fold's outputs for its held-out rows, for each strength from the least up."""
        columns = kernel[: self.train].take(fit, axis=1)
        inner, outer, settled = columns[fit], columns[held], False
        for strength in sorted(self.strengths):
            if not settled:
                model = fit_model(self.task, inner, self.y[fit], strength, unit=self.unit)
                outputs = self._compute_outputs(model, inner, outer, self.response, fit)
                # Once no coefficient is at its bound, a larger C gives the same model.
                bound = strength * np.min(model.class_weight_) if self.task.kind == "svc" else strength
                free = self.task.kind != "ridge" and np.abs(model.dual_coef_).max(initial=0) < bound
                settled = free and self.response != "predict_proba"
            yield outputs

    def _compute_outputs(
        self, model: Any, square: Array, rows: Array, response: str, fitted: Array | None = None
    ) -> Array:
        """Return a model's outputs for kernel `rows`. It was fitted to `square`, the kernel of the rows `fitted`."""
        if response == "predict" or not len(rows):
            return self.predict(model, rows)
        if response == "decision_function" and len(model.classes_) == self.class_count:
            return decision_values(model, rows)
        fitted = np.arange(self.train) if fitted is None else fitted
        with_chances = calibrated(model, square, self.y[fitted], self._k_folds(fitted))
        return metrics.outputs_of(with_chances, rows, "predict_proba", self.class_count)

    def fit(self, kernel: Array, choice: Choice | None = None) -> Fit:
        """Fit all training rows and score the test rows. Cross-validates first unless `choice` is given."""
        choice, square, rows = choice or self.cross_validate(kernel), kernel[: self.train], kernel[self.train :]
        model = fit_model(self.task, square, self.y[: self.train], choice.strength)
        predictions = self.predict(model, rows)
        is_prediction = self.response == "predict"
        outputs = predictions if is_prediction else self._compute_outputs(model, square, rows, self.response)
        return self.fit_of(predictions, outputs, choice, model)

    def predict(self, model: Any, rows: Array) -> Array:
        return predictions_of(model, rows) if len(rows) else self.y[:0]

    def predict_probabilities(self, model: Any, training_kernel: Array, rows: Array) -> Array:
        """Return the class probabilities of kernel `rows`, with columns in the sorted order of the labels."""
        return self._compute_outputs(model, training_kernel, rows, "predict_proba")[:, self._sorted_class_indices]

    def compute_decision_values(self, model: Any, rows: Array) -> Array:
        """Return the decision values of kernel `rows` as scikit-learn does, for the sorted order of the labels."""
        values, order = decision_values(model, rows), self._sorted_class_indices
        return np.asarray(values[:, order] if values.ndim > 1 else values * (order[1] - order[0]))

    def tune(self, kernels: Sequence[Array], stride: int = 1) -> tuple[int, Choice]:
        """Return the index of the kernel that cross-validates best, and its choice of strength.

        Every `stride`-th kernel is tried first, and then the neighbours of the best so far.
        """
        tried: dict[int, Choice] = {}

        def best_of(places: list[int]) -> int:
            new = [at for at in places if at not in tried]
            tried.update(zip(new, thread_map(lambda at: self.cross_validate(kernels[at]), new)))
            return min(places, key=lambda at: tried[at].loss)

        best = best_of(list(range(stride // 2, len(kernels), stride)))
        for step in range(stride // 2, 0, -1):
            best = best_of([at for at in (best, best - step, best + step) if 0 <= at < len(kernels)])
        return best, tried[best]
