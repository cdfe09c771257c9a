import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC, SVR

from qhw.analysis.tasks import Learner
from qhw.spec.models import Task

RNG = np.random.default_rng(0)
X = RNG.normal(size=(70, 3))
KERNEL = rbf_kernel(X, X[:50], gamma=0.3)
VALUES = X[:, 0] * X[:, 1] + 0.3 * RNG.normal(size=70)


@pytest.mark.parametrize(
    ("kind", "y", "model"),
    [
        ("svc", np.where(VALUES > 0, "yes", "no"), lambda c: SVC(kernel="precomputed", C=c)),
        ("svc", np.digitize(VALUES, [-0.3, 0.3]) * 5, lambda c: SVC(kernel="precomputed", C=c)),
        ("svr", VALUES, lambda c: SVR(kernel="precomputed", C=c, epsilon=0.01 * VALUES[:50].std())),
        ("svc", (VALUES > 0.9).astype(int), lambda c: SVC(kernel="precomputed", C=c, class_weight="balanced")),
        ("ridge", VALUES, lambda r: KernelRidge(kernel="precomputed", alpha=r)),
    ],
)
def test_choices_and_scores_are_scikit_learns(kind, y, model):
    metric = "balanced_accuracy" if model(1).get_params().get("class_weight") else "accuracy"
    learner = Learner(Task(kind=kind, intercept=False, metric=metric), y, 50, 0)
    fit = learner.fit(KERNEL)
    predicted = model(fit.strength).fit(KERNEL[:50], y[:50]).predict(KERNEL[50:])
    metric = {"R²": r2_score, "accuracy": accuracy_score, "balanced accuracy": balanced_accuracy_score}
    assert fit.test_score == pytest.approx(metric[learner.score_name](y[50:], predicted), abs=1e-3)
    each = [
        cross_val_predict(model(value), KERNEL[:50], learner.y[:50], cv=learner.folds) for value in learner.strengths
    ]
    assert fit.cv_score == pytest.approx(max(learner.score(found, learner.y[:50]) for found in each), abs=2e-3)


def test_test_labels_play_no_part_in_any_choice():
    y = (VALUES > 0).astype(int)
    first, second = (Learner(Task(kind="svc"), labels, 50, 0).fit(KERNEL) for labels in (y, np.r_[y[:50], 1 - y[50:]]))
    assert first.strength == second.strength and (first.predictions == second.predictions).all()


def test_ridge_does_not_depend_on_the_targets_offset():
    near, far = (Learner(Task(kind="ridge"), VALUES + offset, 50, 0).fit(KERNEL) for offset in (0, 7000))
    np.testing.assert_allclose(far.predictions - 7000, near.predictions, atol=1e-6)
