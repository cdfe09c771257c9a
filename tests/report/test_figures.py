"""The figures of a run with folds agree with its tables."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import qhw
from tests.support import small


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    data = {"classes": ["versicolor", "virginica"], "train": 24, "test": None}
    task = {"metric": "f1", "positive_label": "versicolor", "C": 1}
    spec = small("exact", data=data, task=task, folds=3, compare=[], analysis={"bootstrap": 0})
    return qhw.run(spec, tmp_path_factory.mktemp("figures") / "run", jobs=1)


def test_roc_caption_names_positive_class(result):
    assert "The positive class is versicolor." in result.charts["ROC curve"].caption


def test_scores_chart_draws_asymmetric_interval(result):
    (segment,) = result.charts["Scores"].draw(Figure().add_subplot()).collections[0].get_segments()
    np.testing.assert_allclose(segment[:, 1], result.results["kernels"]["final"]["interval"])
