"""The grid search of Bowles et al. with PennyLane and scikit-learn, in a process of its own.

Arguments: a folder with train-WIDTH.csv and test-WIDTH.csv, in which it writes peer.json.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pennylane as qml
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

LAYERS, C, WIDTHS = [1, 5, 10], [0.1, 1.0, 10.0, 100.0], range(2, 11)
TIMED_PAIRS = 500


def scaler_for(x):
    return MinMaxScaler((-np.pi / 2, np.pi / 2)).fit(x)


def states(x, layers):
    @qml.qnode(qml.device("default.qubit", wires=x.shape[1]), diff_method=None)
    def circuit():
        qml.IQPEmbedding(x, range(x.shape[1]), layers)
        return qml.state()

    return circuit()


def kernel(rows, columns):
    return abs(rows.conj() @ columns.T) ** 2


class Classifier(ClassifierMixin, BaseEstimator):
    """As the authors', but with one state a point, where they run one circuit a pair."""

    def __init__(self, layers=1, C=1.0):
        self.layers, self.C = layers, C

    def fit(self, x, y):
        self.scaler_ = scaler_for(x)
        self.states_ = states(self.scaler_.transform(x), self.layers)
        self.svm_ = SVC(kernel="precomputed", C=self.C).fit(kernel(self.states_, self.states_), y)
        return self

    def predict(self, x):
        return self.svm_.predict(kernel(states(self.scaler_.transform(x), self.layers), self.states_))


def by_estimator(x, y, new):
    return GridSearchCV(Classifier(), {"layers": LAYERS, "C": C}, n_jobs=2).fit(x, y).predict(new)


def by_hand(x, y, new):
    """One kernel for each number of layers, sliced by the search."""
    scaler, searches = scaler_for(x), []
    for layers in LAYERS:
        own = states(scaler.transform(x), layers)
        searches.append((GridSearchCV(SVC(kernel="precomputed"), {"C": C}).fit(kernel(own, own), y), layers, own))
    best, layers, own = max(searches, key=lambda found: round(found[0].best_score_, 12))
    return best.predict(kernel(states(scaler.transform(new), layers), own))


def seconds_by_pairs(x):
    """Scale the time of a batch of compute-uncompute circuits up to all that the authors' search runs."""
    first, second = np.random.default_rng(0).choice(x, (2, TIMED_PAIRS))
    wires, start = range(x.shape[1]), time.perf_counter()

    @qml.qnode(qml.device("default.qubit", wires=len(wires)), diff_method=None)
    def overlap(layers):
        qml.IQPEmbedding(first, wires, layers)
        qml.adjoint(qml.IQPEmbedding(second, wires, layers))
        return qml.probs()

    for layers in LAYERS:
        overlap(layers)
    return (time.perf_counter() - start) / TIMED_PAIRS * len(C) * 5 * 0.8 * len(x) ** 2


if __name__ == "__main__":
    folder, found = Path(sys.argv[1]), {}
    tables = [[np.loadtxt(folder / f"{half}-{n}.csv", delimiter=",") for half in ("train", "test")] for n in WIDTHS]
    for method in (by_hand, by_estimator):
        start = time.perf_counter()
        predictions = [method(train[:, :-1], train[:, -1], test[:, :-1]).tolist() for train, test in tables]
        found[method.__name__] = {"seconds": time.perf_counter() - start, "predictions": predictions}
    found["by_pairs"] = {"seconds": sum(seconds_by_pairs(train[:, :-1]) for train, _ in tables)}
    (folder / "peer.json").write_text(json.dumps(found))
