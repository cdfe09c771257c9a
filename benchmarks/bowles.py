"""The IQP-kernel protocol of Bowles et al. on hidden-manifold data, beside PennyLane and scikit-learn.

Argument: a Python that has both.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import qhw
from benchmarks.common import best_time, cli_run, header, row
from qhw.data.generators import generate
from qhw.spec.models import Data

WIDTHS = range(2, 11)


def spec_in(folder):
    files = [
        {f"data.{key}": str(folder / f"{half}-{n}.csv") for key, half in (("source", "train"), ("test_source", "test"))}
        for n in WIDTHS
    ]
    return {
        "data": {
            "source": files[0]["data.source"],
            "label": -1,
            "scale": "minmax",
            "range": [-np.pi / 2, np.pi / 2],
            "shuffle": False,
        },
        "feature_map": {"kind": "iqp", "bandwidth": 0.5, "alpha": 1, "reps": [1, 5, 10]},
        "task": {"C": [0.1, 1, 10, 100]},
        "compare": [],
        "sweep": files,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for n in WIDTHS:
            table = np.column_stack(generate(Data(source="hidden_manifold", train=240, test=60, features=n), n, None))
            np.savetxt(folder / f"train-{n}.csv", table[:240], delimiter=",")
            np.savetxt(folder / f"test-{n}.csv", table[240:], delimiter=",")
        qhw.run({"data": {"source": "iris"}, "feature_map": {"kind": "iqp"}}, folder / "imports")
        ours, sweep = best_time(lambda: qhw.run(spec_in(folder), folder / "run"), 1)
        predictions = np.array([run.kernels["predicted_test"] for run in sweep.runs])
        subprocess.run([sys.argv[1], Path(__file__).with_name("bowles_peer.py"), folder], check=True)
        header("route", "seconds", "over qhw's", "predictions that differ")
        row("qhw, from Python", ours, 1, "")
        row("qhw run, with its imports", cli_run(spec_in(folder))[0], "", "")
        for route, found in json.loads((folder / "peer.json").read_text()).items():
            differing = int((predictions != found["predictions"]).sum()) if "predictions" in found else ""
            row(route, found["seconds"], found["seconds"] / ours, differing)
