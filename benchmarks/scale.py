"""Whole runs through the command line, at the largest sizes and at ten times the usual points."""

from benchmarks.common import cli_run, header, row


def spec(kind, points, features, **feature_map):
    data = {"source": "normal", "train": points, "test": 0, "features": features}
    return {"data": data, "feature_map": {"kind": "iqp", **feature_map}, "backend": {"kind": kind}}


if __name__ == "__main__":
    header("run", "seconds", "peak GB")
    line = {"kind": "zz", "entanglement": "linear", "bandwidth": 0.01}
    row("exact, 100 points, 100 qubits, zz on a line", *cli_run({**spec("exact", 100, 100), "feature_map": line}))
    for kind, qubits, sizes in (("aer", 5, (100, 1000)), ("exact", 10, (500, 5000))):
        for points in sizes:
            row(f"{kind}, {points} points, {qubits} qubits", *cli_run(spec(kind, points, qubits)))
    row("exact, 900 points, 20 qubits", *cli_run(spec("exact", 900, 20, bandwidth=0.15)))
