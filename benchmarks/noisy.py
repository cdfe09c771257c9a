"""Noisy simulation against Aer tuned by hand, on the same circuit and the same cores."""

import numpy as np

from benchmarks.common import best_time, cli_run, compiled_iqp, header, row, run, tuned_aer_seconds
from qhw.simulation.model import NoisyModel


def our_seconds(qubits, points):
    compiled, settings, angles = compiled_iqp(qubits, points)
    pairs, rng = np.tril_indices(points, -1), np.random.default_rng(0)

    def counts():
        chances = NoisyModel(compiled, settings, 0).probabilities(angles, [pairs], 1.0)[0].astype(float)
        return rng.multinomial(4000, chances / chances.sum(axis=1, keepdims=True))

    return best_time(counts)[0] / len(pairs[0])


if __name__ == "__main__":
    header("qubits", "Aer (ms an entry)", "Aer, probabilities only", "qhw", "ratios")
    for qubits, points, sample in ((4, 200, 500), (6, 100, 100), (8, 40, 16)):
        theirs, ours = tuned_aer_seconds(qubits, sample), our_seconds(qubits, points)
        row(qubits, *(1e3 * theirs).tolist(), 1e3 * ours, "{:.0f}, {:.0f}".format(*theirs / ours))

    aer = tuned_aer_seconds(5, 400) * 400 * 399 / 2
    header("400 points, 5 qubits, all defaults", "seconds", "Aer's simulation alone", "probabilities only", "ratios")
    data = {"source": "breast_cancer", "train": 400, "test": 0, "features": 5}
    spec = {"data": data, "feature_map": {"kind": "iqp"}, "backend": {"kind": "aer", "device": "fez"}}
    run(spec, {"data.train": 9, "data.features": 2})  # imports
    for name, seconds in (
        ("qhw.run", best_time(lambda: run(spec), 1)[0]),
        ("qhw run", min(cli_run(spec)[0] for _ in range(3))),
    ):
        row(name, seconds, *aer.tolist(), "{:.0f}, {:.0f}".format(*aer / seconds))
