"""Classical baselines that are no kernels: scikit-learn's linear models, random forests and gradient boosting."""

from typing import Any

from sklearn import ensemble, linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from qhw.analysis.kernel_models import class_weights
from qhw.analysis.metrics import outputs_of
from qhw.analysis.tasks import Choice, Fit, Learner
from qhw.common import Array, Json
from qhw.common.cache import memoize
from qhw.common.threads import quietly

TREES, TUNING_TREES = 200, 30
GRIDS: dict[str, list[Json]] = {
    "linear": [{"C": c} for c in (1.0, 10.0, 0.1, 100.0, 0.01, 1e4)],
    "forest": [{"max_features": share, "min_samples_leaf": leaf} for share in ("sqrt", 1.0) for leaf in (1, 5)],
    "boosting": [{"max_depth": depth, "learning_rate": rate} for depth, rate in ((3, 0.1), (1, 0.3), (6, 0.1))],
}


def _model(name: str, settings: Json, learner: Learner, trees: int) -> Any:
    classes = learner.classes is not None
    weights = {"class_weight": class_weights(learner.task)} if classes else {}
    if name == "linear":
        linear = (
            linear_model.LogisticRegression(**settings, **weights, max_iter=1000)
            if classes
            else linear_model.Ridge(1 / settings["C"])
        )
        return make_pipeline(StandardScaler(), linear)
    if name == "forest":
        forest = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
        return forest(trees, **settings, **weights, random_state=learner.seed)
    boosting = ensemble.HistGradientBoostingClassifier if classes else ensemble.HistGradientBoostingRegressor
    return boosting(**settings, **weights, min_samples_leaf=5, early_stopping=False, random_state=learner.seed)


@memoize(256)
def _tune_model(name: str, x: Array, learner: Learner) -> tuple[Json, Fit]:
    y, count, tuning_rows = learner.y, learner.class_count, learner.sample_rows()
    tuning_x, tuner = x[tuning_rows], learner.select_rows(tuning_rows)

    def judged(settings: Json) -> Choice:
        fitted = (
            (_model(name, settings, learner, TUNING_TREES).fit(tuning_x[fit], tuner.y[fit]), held_out)
            for fit, held_out in tuner.folds
        )
        outputs = [outputs_of(model, tuning_x[held_out], learner.response, count) for model, held_out in fitted]
        return tuner.judge(outputs, 1) if outputs else Choice(None, 1)

    settings, choice = min(((settings, judged(settings)) for settings in GRIDS[name]), key=lambda tried: tried[1].loss)
    if len(y) == learner.train:
        return settings, learner.fit_of(y[:0], y[:0], choice)
    model, rows = _model(name, settings, learner, TREES).fit(x[: learner.train], y[: learner.train]), x[learner.train :]
    return settings, learner.fit_of(model.predict(rows), outputs_of(model, rows, learner.response, count), choice)


def tuned_model(name: str, x: Array, learner: Learner) -> tuple[Json, Fit]:
    """Return the settings that cross-validate best on the training rows, and their fit."""
    # On tables this small, OpenMP's threads cost more than they save.
    with quietly(), threadpool_limits(1, "openmp"):
        return _tune_model(name, x, learner)
