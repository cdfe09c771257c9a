"""Error against QPU seconds for 100 points on 6 qubits, at the bandwidth that gives a gamma_max of 0.5.

Name tables (minute, peers, ablations) to print only those. Devices, maps and profiles restrict `peers`, as in
`python -m benchmarks.qpu_time peers kingston iqp calibration`.

The baseline is the script in expert.py. At each budget it gets the layout, the twirling and the denoising that turn out
to give the least error, which a real user could not know.
"""

import itertools
import sys
from functools import cache
from unittest.mock import patch

import numpy as np

import qhw
from benchmarks.common import PROFILES, header, normal_spec, rmse, row, run
from benchmarks.expert import SimulatedExperiment, denoise_kernel, list_layouts
from qhw.circuits.maps import encode
from qhw.common.cache import clear_caches

POINTS, SEEDS = 100, [1, 2, 3]
BUDGETS = [3, 4, 6, 20, 60, 200, 600]
COMPARED_BUDGETS = (60, 600)
DEVICES = ("kingston", "fez", "pittsburgh")
MAPS = {
    "iqp": (qhw.IQP, {}, 6),
    "zz, linear": (qhw.ZZ, {"entanglement": "linear"}, 6),
    "heisenberg": (qhw.Heisenberg, {}, 6),
}


def our_errors(spec, budgets):
    rows = run({**spec, "sweep": {"shots.qpu_seconds": budgets, "shots.seed": SEEDS}}, jobs=1)
    return np.array([found.get("rmse", np.nan) for found in rows]).reshape(len(budgets), -1).mean(axis=1)


@cache
def prepare_map(map_name):
    """Return the feature map at its bandwidth, the points and their ideal kernel."""
    kind, options, feature_count = MAPS[map_name]
    spec = normal_spec(POINTS, feature_count, 1, feature_map=kind(bandwidth={"gamma_max": 0.5}, **options))
    results, arrays = run(spec, {"backend.kind": "exact"})
    return kind(bandwidth=results["feature_map"]["bandwidth"], **options), arrays["x_train"], arrays["ideal_train"]


def compute_expert_error(experiment, qpu_seconds, ideal):
    """Return the mean RMSE over SEEDS, under the better way to denoise."""
    samples = (experiment.sample_kernel(experiment.compute_shot_count(qpu_seconds), seed) for seed in SEEDS)
    errors = [[rmse(kernel, ideal) for kernel in denoise_kernel(*sample)] for sample in samples]
    return float(np.mean(errors, axis=0).min())


def format_time_ratio(expert_seconds, expert_error, qhw_errors):
    """Return `expert_seconds` over the QPU time at which qhw reaches `expert_error`, or a bound on that ratio.

    `qhw_errors` has the RMSE at each of BUDGETS. It is interpolated on logarithmic axes, and never extrapolated.
    """
    budgets, errors = (np.array(values)[np.isfinite(qhw_errors)] for values in (BUDGETS, qhw_errors))
    qhw_seconds = np.exp(np.interp(-np.log(expert_error), -np.log(errors), np.log(budgets)))
    bound = "> " if expert_error > errors[0] else "< " if expert_error < errors[-1] else ""
    return f"{bound}{expert_seconds / qhw_seconds:.1f}"


def compare_with_expert(device, map_name, profiles):
    feature_map, x, ideal = prepare_map(map_name)
    encoding = encode(feature_map, x.shape[1])
    layouts, angles = list_layouts(encoding, device), encoding.angles(x, feature_map.bandwidth)
    for profile in profiles:
        twirlings = (False, True) if profile == "field" else (False,)  # without coherent errors, twirling only costs
        experiments = [
            SimulatedExperiment(layout, angles, profile, twirling) for layout in layouts for twirling in twirlings
        ]
        spec = normal_spec(POINTS, x.shape[1], 1, device, feature_map=feature_map)
        spec["backend"]["noise"] = {"profile": profile}
        qhw_errors, cells = our_errors(spec, BUDGETS), []
        for seconds in COMPARED_BUDGETS:
            expert_error, copy_count = min(
                (compute_expert_error(experiment, seconds, ideal), len(experiment.copies)) for experiment in experiments
            )
            cells += [
                f"{expert_error:.4f} ({copy_count}) / {qhw_errors[BUDGETS.index(seconds)]:.4f}",
                format_time_ratio(seconds, expert_error, qhw_errors),
            ]
        row(device, map_name, profile, *cells)


ABLATIONS = {
    "all defaults": {},
    "pack: 1": {"backend.pack": 1},
    "no parity network": ("qhw.circuits.compiler.line_circuit", None),
    "rescale: none": {"mitigation.rescale": "none"},
    "no unfolding": ("qhw.mitigation.survival.unfolding_weights", None),
    "folded: 0": {"shots.folded": 0},
    "readout: none": {"mitigation.readout": "none"},
    "psd: clip": {"mitigation.psd": "clip"},
    "psd: none": {"mitigation.psd": "none"},
    "twirling: false": {"backend.twirling": False},
    "profile: field": {"backend.noise.profile": "field"},
    "profile: field, twirling: false": {"backend.noise.profile": "field", "backend.twirling": False},
}


def ablate(change):
    from qhw.spec.loading import load_spec, plain

    clear_caches()
    spec = normal_spec(POINTS, 6, {"gamma_max": 0.5})
    if isinstance(change, dict):
        return our_errors(plain(load_spec(spec, change), only_set=True), [60, 600, 6000])
    with patch(change[0], return_value=change[1]):
        return our_errors(spec, [60, 600, 6000])


def minute():
    header("60 QPU seconds, IQP: RMSE (forecast), worst of 5 seeds", *PROFILES)
    for device, qubits, bandwidth in (("kingston", 4, 0.25), ("kingston", 6, 0.2), ("pittsburgh", 5, 0.22)):
        spec, cells = normal_spec(POINTS, qubits, bandwidth, device, shots={"qpu_seconds": 60}), []
        for profile in PROFILES:
            runs = [run(spec, {"seed": seed, "backend.noise.profile": profile})[0] for seed in range(5)]
            worst = max(runs, key=lambda results: results["kernels"]["final"]["rmse"])
            cells.append(f"{worst['kernels']['final']['rmse']:.4f} ({worst['forecast']['rmse']:.4f})")
        row(f"{device}, {qubits} qubits", *cells)


def filter_by_arguments(names):
    """Return those of `names` that the command line lists, or all if it lists none."""
    return [name for name in names if name in sys.argv] or list(names)


def peers():
    titles = ("RMSE at {} s: expert (copies) / qhw", "expert's {} s over qhw's time")
    header("device", "map", "profile", *(title.format(seconds) for seconds in COMPARED_BUDGETS for title in titles))
    for device, map_name in itertools.product(filter_by_arguments(DEVICES), filter_by_arguments(MAPS)):
        compare_with_expert(device, map_name, filter_by_arguments(PROFILES))


def ablations():
    header("IQP on Kingston", "60 s", "600 s", "6000 s")
    for name, change in ABLATIONS.items():
        row(name, *ablate(change).tolist())


if __name__ == "__main__":
    tables = {table.__name__: table for table in (minute, peers, ablations)}
    for table_name in filter_by_arguments(tables):
        tables[table_name]()
