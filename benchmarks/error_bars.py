"""How often 95 % intervals hold the ideal entry, how wide they are, and how well `target_error` is met."""

import itertools
import sys

import numpy as np

from benchmarks.common import header, normal_spec, row, run

MAPS = {
    "iqp": ({"kind": "iqp", "bandwidth": 0.23}, 6),
    "zz, linear": ({"kind": "zz", "entanglement": "linear", "bandwidth": 0.06}, 6),
    "heisenberg": ({"kind": "heisenberg", "bandwidth": 0.15}, 5),
    "covariant": ({"kind": "covariant", "bandwidth": 0.4}, 10),
}
KERNELS = {"inversion": {}, "projected": {"kind": "projected"}, "tomography": {"circuit": "tomography"}}
NOISES = {"once": {}, "twice": {"gates": 2, "relaxation": 2, "readout": 2}, "field": {"profile": "field"}}
BUDGETS, SEEDS, POINTS = [60, 600, 6000], [1, 2, 3], 60
PAIRS = np.triu_indices(POINTS, 1)


def spec_of(name, kernel, noise):
    feature_map, features = MAPS[name]
    spec = normal_spec(POINTS, features, 1, feature_map=feature_map, kernel=KERNELS[kernel], seed=1)
    return {**spec, "backend": {**spec["backend"], "noise": NOISES[noise]}}


def coverage(spec, seconds):
    """The share of entries held, the stated over the true rms error, gamma_max's intervals that hold, and the
    forecast over the true RMSE."""
    misses, errors, gammas, ratios = [], [], 0, []
    for seed in SEEDS:
        overrides = {"shots.qpu_seconds": seconds, "shots.seed": seed, "analysis.bootstrap": 12}
        results, arrays = run(spec, overrides)
        misses.append((arrays["rescaled_train"] - arrays["ideal_train"])[PAIRS])
        errors.append(arrays["error_train"][PAIRS])
        low, high = results["intervals"]["gamma_max"]
        gammas += low <= results["kernels"]["ideal"]["gamma_max"] <= high
        ratios.append(results["forecast"]["rmse"] / results["kernels"]["final"]["rmse"])
    held, width = np.mean(np.abs(misses) <= 1.96 * np.array(errors)), np.linalg.norm(errors) / np.linalg.norm(misses)
    return held, width, gammas / len(SEEDS), np.mean(ratios)


def intervals(kernels):
    header("kernel", "noise", "entries held", "stated / true error", "gamma_max held", "forecast / true RMSE")
    for kernel, noise in itertools.product(kernels, NOISES):
        found = np.array([coverage(spec_of(name, kernel, noise), seconds) for name in MAPS for seconds in BUDGETS]).T
        if "--each" in sys.argv:
            print(found.round(2))
        ranges = (f"{values.min():.2f} to {values.max():.2f}" for values in found[[1, 3]])
        row(
            kernel,
            noise,
            f"{found[0].min():.1%} to {found[0].max():.1%}",
            next(ranges),
            f"{found[2].mean():.0%}",
            *ranges,
        )


TARGETS = {
    "iqp, bandwidth 0.23": ({}, [0.02, 0.01, 0.005]),
    "iqp, bandwidth 0.5": ({"feature_map.bandwidth": 0.5}, [0.02, 0.01, 0.005]),
    "the same, field": ({"feature_map.bandwidth": 0.5, "backend.noise.profile": "field"}, [0.02, 0.01, 0.005]),
    "polynomial outer function": ({"kernel.outer": "polynomial", "kernel.offset": 1}, [0.1, 0.05, 0.03]),
    "exponential outer function": ({"kernel.outer": "exponential"}, [0.02, 0.01, 0.005]),
    "projected": ({"kernel.kind": "projected"}, [0.02, 0.01, 0.005]),
    "tomography": ({"kernel.circuit": "tomography"}, [0.03, 0.02, 0.015]),
}


def targets():
    header("target_error", "asked", "reached / asked, worst of 3 seeds")
    for name, (overrides, asked) in TARGETS.items():

        def reached(target, seed, overrides=overrides):
            keys = {**overrides, "shots.target_error": target, "seed": seed}
            return run(normal_spec(POINTS, 5, 0.23), keys)[0]["kernels"]["final"]["rmse"] / target

        row(name, ", ".join(map(str, asked)), ", ".join(f"{max(reached(t, s) for s in (1, 2, 3)):.2f}" for t in asked))


if __name__ == "__main__":
    chosen = [name for name in sys.argv[1:] if not name.startswith("-")] or [*KERNELS, "targets"]
    intervals([name for name in chosen if name in KERNELS])
    if "targets" in chosen:
        targets()
