"""Nystrom landmarks and the pilot round against even shots, at an equal budget of QPU seconds."""

import numpy as np

from benchmarks.common import header, row, run
from qhw.analysis.tasks import Choice, Learner
from qhw.common.errors import InputError
from qhw.spec.models import Task

SEEDS = range(10, 18)
WAYS = {"even": {}, "30 landmarks": {"shots.landmarks": 30}, "pilot 0.3": {"shots.pilot": 0.3}}


def one(train, bandwidth, seconds, way, seed):
    """The kernel's RMSE, and the rms error of the SVM's decision value on the test rows inside its margin."""
    spec = {
        "seed": seed,
        "data": {"source": "breast_cancer", "train": train, "test": 100, "features": 4},
        "feature_map": {"kind": "iqp", "bandwidth": bandwidth},
        "backend": {"kind": "aer"},
        "shots": {"qpu_seconds": seconds},
        "task": {"C": 3},
        "compare": [],
        "analysis": {"bootstrap": 0},
    }
    results, arrays = run(spec, way)
    learner = Learner(Task(kind="svc", C=3), arrays["y_train"], train, 0)
    ideal, final = (
        learner.fit(arrays[f"{s}_train"], Choice(None, 3)).model.decision_function(arrays[f"{s}_test"])
        for s in ("ideal", "final")
    )
    return results["kernels"]["final"]["rmse"], np.sqrt(np.mean((ideal - final)[np.abs(ideal) < 1] ** 2))


def cell(*case):
    try:
        return "{:.4f} / {:.2f}".format(*np.mean([one(*case, seed) for seed in SEEDS], axis=0))
    except InputError as refusal:
        assert "too little" in str(refusal)
        return "too few seconds"


def tiny_accuracy(shots, way, seed):
    """Test accuracy with 20 training rows and very few shots, where a pilot round should have its best chance."""
    spec = {
        "seed": seed,
        "data": {"source": "breast_cancer", "train": 20, "test": 40, "features": 4},
        "feature_map": {"kind": "iqp", "bandwidth": 0.2},
        "backend": {"kind": "aer", "pack": 1},
        "shots": {"per_entry": shots},
        "task": {"C": 3},
        "compare": [],
        "analysis": {"bootstrap": 0},
    }
    return run(spec, way)[0]["kernels"]["final"]["test_score"]


if __name__ == "__main__":
    header("20 training rows: shots an entry", "accuracy, even", "gain of pilot 0.3")
    for shots in (24, 48, 96):
        even, pilot = (
            np.array([tiny_accuracy(shots, WAYS[way], s) for s in range(40)]) for way in ("even", "pilot 0.3")
        )
        row(shots, float(even.mean()), f"{np.mean(pilot - even):+.3f} ± {np.std(pilot - even) / 40**0.5:.3f}")
    header("training rows", "bandwidth", "QPU s", *WAYS)
    for train, bandwidth, seconds in (
        (150, 0.1, 20),
        (150, 0.2, 20),
        (150, 0.2, 200),
        (150, 0.5, 200),
        (450, 0.1, 6),
        (450, 0.1, 20),
        (450, 0.1, 60),
        (450, 0.2, 200),
    ):
        row(train, bandwidth, seconds, *(cell(train, bandwidth, seconds, way) for way in WAYS.values()))
