"""Every command and public function, on a small and a large input, beside a peer or a floor."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.algorithms import QSVC, QSVR
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from scipy.linalg import sqrtm
from sklearn.kernel_ridge import KernelRidge

import qhw
from benchmarks.common import best_time, command, header, row
from qhw.analysis import gamma_max, geometric_difference, repair_psd
from qhw.estimators import QuantumKernel, QuantumKernelRidge, QuantumSVC, QuantumSVR

SIZES = {"small": (24, 3), "large": (360, 6)}
SPEC_FLOOR, RUN_FLOOR = "import click, pydantic, ruamel.yaml", "import qiskit, sklearn.svm, mthree"


def write_inputs(name, points, features):
    rng = np.random.default_rng(points)
    x = rng.normal(size=(points + points // 3, 2 * features))
    lines = [";".join([*map(str, values), "abc"[int(values[0] > 0) + int(values[1] > 1)]]) for values in x.round(4)]
    Path(f"{name}.csv").write_text("\n".join([";".join([*(f"f{at}" for at in range(2 * features)), "kind"]), *lines]))
    Path(f"{name}-new.csv").write_text("\n".join(line.rpartition(";")[0] for line in lines[:20]))
    spec = {
        "data": {"source": f"{name}.csv", "label": "kind", "train": points, "features": features},
        "feature_map": {"kind": "zz", "entanglement": "linear", "bandwidth": 0.08},
        "backend": {"kind": "aer", "device": "boston"},
    }
    Path(f"{name}.yaml").write_text(json.dumps(spec))
    first, second = np.triu_indices(points)
    counts = (
        f"{i},{j},{bits},{count}"
        for i, j in zip(first, second)
        for bits, count in (("000", 90 - 40 * (i != j)), ("010", 10 + i % 7))
    )
    Path(f"{name}-counts.csv").write_text("\n".join(["row,column,bitstring,count", *counts]))


def commands():
    floors = {floor: min(command("-c", floor)[0] for _ in range(2)) for floor in (SPEC_FLOOR, RUN_FLOOR)}
    print(f"\nFloors: `{SPEC_FLOOR}` takes {floors[SPEC_FLOOR]:.2f} s, and `{RUN_FLOOR}` {floors[RUN_FLOOR]:.2f} s.")
    header("command (s)", "small", "large", "small, from Python", "large, from Python")
    for line in ("--help", "schema", "init", "calibrations list", "calibrations show boston"):
        row(f"qhw {line}", command("-m", "qhw", *line.split())[0], "", "", "")
    calls = {
        "plan {}.yaml": lambda n: qhw.plan(f"{n}.yaml"),
        "run {0}.yaml --set backend.kind=exact": lambda n: qhw.run(
            f"{n}.yaml", f"py-exact-{n}", overrides=["backend.kind=exact"]
        ),
        "run {0}.yaml --out {0}": lambda n: qhw.run(f"{n}.yaml", f"py-{n}"),
        "analyze {} --set mitigation.psd=clip": lambda n: qhw.analyze(f"py-{n}", overrides=["mitigation.psd=clip"]),
        "predict {0} {0}-new.csv": lambda n: qhw.predict(f"py-{n}", f"{n}-new.csv"),
        "import {0}-counts.csv --out {0}-in": lambda n: qhw.import_counts(f"{n}-counts.csv", f"py-in-{n}"),
        "compare {0} {0}": lambda n: qhw.compare([f"py-{n}"] * 2),
        "status {}": lambda n: qhw.status(f"py-{n}"),
        "cancel {}": lambda n: qhw.cancel(f"py-{n}"),
    }
    qhw.run(
        {"data": {"source": "iris", "train": 9, "features": 2}, "feature_map": qhw.IQP(), "backend": {"kind": "aer"}}
    )  # imports
    for line, call in calls.items():
        shell = [command("-m", "qhw", *line.format(name).split())[0] for name in SIZES]
        label = "run, exact" if "exact" in line else line.split()[0]
        row(f"qhw {label}", *shell, *(best_time(lambda n=name, call=call: call(n), 1)[0] for name in SIZES))


def pairs(points, qubits):
    """Name, qhw's way, the peer's name and its way."""
    x = 0.2 * np.random.default_rng(points).normal(size=(points, qubits))
    y, circuit = (x[:, 0] > 0) * 1.0, zz_feature_map(qubits, entanglement="circular")
    quantum, classical = qhw.ideal_kernel(circuit, x), qhw.ideal_kernel(qhw.Product(bandwidth=1), x)
    noisy = quantum + 0.02 * np.sin(np.arange(points) * np.arange(points)[:, None])

    def theirs():
        return FidelityStatevectorKernel(feature_map=circuit, enforce_psd=False)

    def textbook_g():
        root = sqrtm(quantum).real
        return np.linalg.norm(root @ np.linalg.inv(classical + 0.01 * np.eye(points)) @ root, 2)

    def their_ridge(kernel):
        return KernelRidge(kernel="precomputed").fit(kernel.evaluate(x), y).predict(kernel.evaluate(x[::2], x))

    library = "Qiskit Machine Learning"
    return [
        ("ideal_kernel", lambda: qhw.ideal_kernel(circuit, x), library, lambda: theirs().evaluate(x)),
        ("QuantumKernel.evaluate", lambda: QuantumKernel(circuit).evaluate(x), library, lambda: theirs().evaluate(x)),
        (
            "QuantumSVC",
            lambda: QuantumSVC(circuit).fit(x, y).predict(x[::2]),
            library,
            lambda: QSVC(quantum_kernel=theirs()).fit(x, y).predict(x[::2]),
        ),
        (
            "QuantumSVR",
            lambda: QuantumSVR(circuit).fit(x, y).predict(x[::2]),
            library,
            lambda: QSVR(quantum_kernel=theirs()).fit(x, y).predict(x[::2]),
        ),
        (
            "QuantumKernelRidge",
            lambda: QuantumKernelRidge(circuit).fit(x, y).predict(x[::2]),
            library,
            lambda: their_ridge(theirs()),
        ),
        ("gamma_max", lambda: gamma_max(quantum), "eigvalsh", lambda: np.linalg.eigvalsh(quantum)),
        (
            "geometric_difference",
            lambda: geometric_difference(classical, quantum, 0.01),
            "sqrtm and inverse",
            textbook_g,
        ),
        ("repair_psd", lambda: repair_psd(noisy), "eigh alone, its floor", lambda: np.linalg.eigh(noisy)),
    ]


def functions():
    header("function", "beside", "30 points, 3 qubits: ms / theirs", "600 points, 9 qubits")
    for small, large in zip(pairs(30, 3), pairs(600, 9)):
        cells = (
            f"{1e3 * best_time(ours, 5)[0]:.3g} / {1e3 * best_time(peer, repeats)[0]:.4g}"
            for (_, ours, _, peer), repeats in ((small, 3), (large, 1))
        )
        row(small[0], small[2], *cells)


if __name__ == "__main__":
    functions()
    os.chdir(folder := tempfile.mkdtemp())
    for size, shape in SIZES.items():
        write_inputs(size, *shape)
    commands()
    shutil.rmtree(folder)
