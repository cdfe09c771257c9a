import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qhw
from qhw import InputError
from qhw.data.prepare import prepare
from qhw.spec.loading import load_spec


def prepared(seed=0, kind="iqp", **data):
    return prepare(load_spec({"seed": seed, "data": data, "feature_map": {"kind": kind}}))


def test_scaling_and_pca_are_scikit_learns_on_training_rows_only():
    x = np.random.default_rng(1).normal(size=(30, 6)) * [1, 5, 2, 9, 1, 3]
    x[20:] += 50
    np.save("x.npy", x)
    data, _ = prepared(source="x.npy", train=20, test=10, features=3, shuffle=False)
    expected = make_pipeline(StandardScaler(), PCA(3, svd_solver="full"), StandardScaler()).fit(x[:20]).transform(x)
    np.testing.assert_allclose(data.x, expected, atol=1e-9)
    data, spec = prepared(source="x.npy", shuffle=False, kind="covariant")
    assert (data.x == x).all() and (spec.data.train, spec.data.test, spec.task.kind) == (23, 7, "none")


def test_splits_are_seeded_stratified_and_disjoint():
    data, again, other = (prepared(seed, source="wine", train=60, test=30)[0] for seed in (1, 1, 2))
    assert (data.x == again.x).all() and data.content != other.content
    assert np.unique(data.y[:60], return_counts=True)[1].tolist() == [20, 24, 16]  # of 59, 71 and 48
    assert np.unique(data.y[60:], return_counts=True)[1].tolist() == [10, 12, 8]
    assert len(np.unique(data.x, axis=0)) == 90


def test_the_task_follows_the_labels():
    assert [prepared(source=name)[1].task.kind for name in ("digits", "diabetes")] == ["svc", "svr"]


def test_constant_columns_and_leaked_rows_are_noted():
    np.save("x.npy", np.c_[np.tile(np.arange(4.0), 2), np.full(8, 0.1)])
    data, _ = prepared(source="x.npy", train=4, test=4, shuffle=False)
    assert np.abs(data.x[:, 1]).max() < 1e-9 and "constant" in data.notes[0] and "4 test row(s) repeat" in data.notes[1]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"source": "iris", "train": 140, "test": 20}, "150 rows are too few"),
        ({"source": "iris", "train": 20, "shuffle": False}, "every training row has the label 'setosa'"),
        ({"source": "iris", "features": 5}, "only 4 dimensions"),
        ({"source": "irsi"}, "Did you mean 'iris'"),
        ({"source": "normal"}, "data.features"),
        ({"source": "none.csv"}, "No such file"),
    ],
)
def test_impossible_requests(data, expected):
    with pytest.raises(InputError, match=expected):
        prepared(**data)


def test_data_that_flatter_the_scores_get_a_note():
    np.savez("rows.npz", x=np.repeat(np.arange(30.0), 4), y=np.arange(120) < 2)
    spec = load_spec({"data": {"source": "rows.npz", "train": 90, "test": 30}, "feature_map": {"kind": "iqp"}})
    notes = " ".join(qhw.plan(spec).warnings)
    assert "training row(s) repeat another" in notes and "Every test row has the label 'False'" in notes
