"""Exact Gram matrices against PennyLane's broadcast devices, and a user's circuit against the built-in map.

The argument is a Python that has PennyLane; `make .venv-pennylane` sets up the default.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from qiskit.circuit.library import zz_feature_map

import qhw
from benchmarks.common import best_time, header, row

BANDWIDTH = 0.2
PEER_PYTHON = sys.argv[1] if sys.argv[1:] else ".venv-pennylane/bin/python"


def pennylane(x):
    """Its best time in seconds, and its kernel."""
    with TemporaryDirectory() as folder:
        np.save(rows := Path(folder, "x.npy"), x)
        script, out = Path(__file__).with_name("pennylane_peer.py"), Path(folder, "found.npz")
        subprocess.run([PEER_PYTHON, "-P", script, rows, str(BANDWIDTH), out], check=True)
        with np.load(out) as found:
            return float(found["seconds"]), found["kernel"]


def compare(qubits, points):
    x = np.random.default_rng(qubits).normal(size=(points, qubits))
    fastest, theirs = pennylane(x)
    ours, kernel = best_time(lambda: qhw.ideal_kernel(qhw.IQP(bandwidth=BANDWIDTH), x), 5)
    assert np.abs(kernel - theirs).max() < 1e-10
    circuit = zz_feature_map(qubits)
    built_in, own = (best_time(lambda m=m: qhw.ideal_kernel(m, x), 5)[0] for m in (qhw.ZZ(bandwidth=1), circuit))
    row(qubits, points, 1e3 * fastest, 1e3 * ours, fastest / ours, own / built_in)


if __name__ == "__main__":
    header("qubits", "points", "PennyLane (ms)", "qhw (ms)", "ratio", "own ZZ circuit / built-in")
    for qubits in (4, 7, 8, 9, 10, 11, 12):
        compare(qubits, 500)
    compare(16, 200)
