"""Tomography beside compute-uncompute, and what folding buys. IQP at bandwidth 0.23 on the Kingston snapshot.

With a path as its argument, it also draws the chart of which scheme wins where.
"""

import sys

import numpy as np

import qhw
from benchmarks.common import PROFILES, cli_run, header, normal_spec, row, run

TOMOGRAPHY, SEEDS = {"kernel.circuit": "tomography"}, [1, 2, 3]
CASES = {
    "500 points, 6 qubits, 180 s, inversion": (500, 6, 180, {}),
    "500 points, 6 qubits, 30 s, tomography": (500, 6, 30, TOMOGRAPHY),
    "500 points, 6 qubits, 35 s, tomography": (500, 6, 35, TOMOGRAPHY),
    "2000 points, 5 qubits, 600 s, tomography": (2000, 5, 600, TOMOGRAPHY),
    "100 points, 6 qubits, 60 s": (100, 6, 60, {}),
    "100 points, 6 qubits, 6000 s": (100, 6, 6000, {}),
    "the same without folds": (100, 6, 6000, {"shots.folded": 0}),
    "100 points, 6 qubits, infinite shots": (100, 6, None, {}),
    "the same, without folds": (100, 6, None, {"shots.folded": 0}),
}
WIDTHS, SIZES, SECONDS = [2, 4, 6, 8], [10, 30, 100, 300, 1000], 120


def spec_of(points, qubits, seconds, bandwidth=0.23):
    return normal_spec(points, qubits, bandwidth, shots={"qpu_seconds": seconds} if seconds else "exact")


def mean_error(points, qubits, seconds, overrides):
    seeds = SEEDS[:1] if points > 1000 else SEEDS
    runs = (run(spec_of(points, qubits, seconds), {**overrides, "seed": seed})[0] for seed in seeds)
    return f"{np.mean([results['kernels']['final']['rmse'] for results in runs]):.4f}"


def forecast_error(points, qubits, overrides):
    try:
        return qhw.plan(spec_of(points, qubits, SECONDS, {"gamma_max": 0.5}), overrides=overrides).forecast["rmse"]
    except qhw.InputError:
        return np.nan  # the budget is too small


def chart(path):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, len(WIDTHS), figsize=(10, 3), sharey=True, layout="constrained")
    for ax, qubits in zip(axes, WIDTHS):
        for name, overrides in (("inversion", {}), ("tomography", TOMOGRAPHY)):
            ax.loglog(SIZES, [forecast_error(points, qubits, overrides) for points in SIZES], "o-", label=name)
        ax.set(title=f"{qubits} qubits", xlabel="points")
    axes[0].set_ylabel("forecast RMSE")
    axes[0].legend()
    figure.suptitle(f"{SECONDS} QPU seconds on a simulated ibm_kingston; IQP at a gamma_max of 0.5", fontsize=10)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    header("RMSE, mean of 3 seeds (one at 2000 points)", "calibration", "field")
    for name, (*size, overrides) in CASES.items():
        row(name, *(mean_error(*size, {**overrides, "backend.noise.profile": p}) for p in PROFILES))
    header("qhw run", "seconds", "peak GB")
    row("2000 points, 5 qubits, tomography", *cli_run({**spec_of(2000, 5, 600), "kernel": {"circuit": "tomography"}}))
    if sys.argv[1:]:
        chart(sys.argv[1])
