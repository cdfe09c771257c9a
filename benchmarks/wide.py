"""Wide circuits: whole noisy runs beside Aer's trajectories, the two one-minute targets, and real flips.

Arguments: any of aer, minutes, iqp and flips; by default all.
"""

import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error

import qhw
from benchmarks.common import best_time, cli_run, header, row
from qhw.execution.apparatus import Apparatus
from qhw.execution.options import Options
from qhw.simulation.reference import AerEngine
from qhw.spec.loading import load_spec
from qhw.study.study import Study

SHARED = Path(__file__).parents[2] / "shared"
EXAMPLES = Path(__file__).parents[1] / "experiments"
SHOTS, AER_SHOTS = 1000, 200
ZZ = {"kind": "zz", "entanglement": "linear"}
COVARIANT = {"kind": "covariant", "theta": 1.5708}


def spec_of(feature_map, qubits, points, **more):
    source, features = ("cosets", 2 * qubits) if feature_map is COVARIANT else ("normal", qubits)
    data = {"source": source, "train": points, "test": 0, "features": features}
    return {"data": data, "feature_map": feature_map, "backend": {"kind": "aer", "pack": 1}, "shots": SHOTS, **more}


def aer_seconds_a_shot(spec):
    """On both cores, with the qubits in the order of their line: under the same noise, and with CZ errors alone."""
    study = Study.of(load_spec(spec))
    apparatus = Apparatus.compile(study.settings, study.encoding, study.device, True, Options())
    template, model, first, second = apparatus.compiled.template, apparatus.model, np.array([0]), np.array([1])
    engine, angles = AerEngine(model.circuit(0, True)), model.table(0, study.angles, first, second)[0]
    same = best_time(lambda: engine.sample(angles, AER_SHOTS, np.random.default_rng(0)), 1)[0]
    (light := NoiseModel()).add_all_qubit_quantum_error(depolarizing_error(0.003, 2), "cz")
    bound = template.circuit.assign_parameters(template.parameter_values(study.angles[0], study.angles[1]))
    simulator = AerSimulator(method="matrix_product_state", noise_model=light)
    return same / AER_SHOTS, best_time(lambda: simulator.run(bound, shots=AER_SHOTS).result(), 1)[0] / AER_SHOTS


def aer():
    header(
        "map", "qubits", "circuits", "qhw run (s)", "Aer, ms a shot", "with CZ errors alone", "ratio", "ratio to that"
    )
    for feature_map, qubits in ((ZZ, 40), (ZZ, 60), (ZZ, 100), (COVARIANT, 40), (COVARIANT, 60), (COVARIANT, 100)):
        spec = spec_of(feature_map, qubits, 30)
        ours, circuits, theirs = cli_run(spec)[0], qhw.plan(spec).cost["circuits"], aer_seconds_a_shot(spec)
        ratios = (round(each * SHOTS * circuits / ours) for each in theirs)
        row(feature_map["kind"], qubits, circuits, ours, *(1e3 * each for each in theirs), *ratios)


def minutes():
    header("run", "seconds", "GB", "plan: core-seconds", "GB")
    for name, spec in {
        "covariant, 100 qubits, 30 points": spec_of(COVARIANT, 100, 30),
        "ZZ, 60 qubits, 30 points": spec_of(ZZ, 60, 30),
        "projected ZZ, 100 qubits, 500 points": spec_of(ZZ, 100, 500, kernel={"kind": "projected"}, shots=4000),
    }.items():
        forecast = qhw.plan(spec).simulation
        row(name, *cli_run(spec), forecast["core_seconds"], forecast["bytes"] / 1e9)
        row("  on one core", *cli_run(spec, OMP_NUM_THREADS="1"))


def iqp():
    found = importlib.util.spec_from_file_location("prototype", SHARED / "prototypes" / "iqp_quadrature.py")
    found.loader.exec_module(prototype := importlib.util.module_from_spec(found))
    header("qubits", "bandwidth", "points", "qhw (s)", "12 nodes (s)", "ratio", "qhw's error", "that of 12 nodes")
    for qubits, bandwidth, points in ((100, 0.07, 6), (100, 0.07, 40), (1000, 0.02, 12)):
        x = np.random.default_rng(0).normal(size=(points, qubits))
        ours, kernel = best_time(lambda x=x, b=bandwidth: qhw.ideal_kernel(qhw.IQP(bandwidth=b), x))
        theirs, plain = best_time(lambda x=x, b=bandwidth: prototype.kernel(x, b), 1)
        truth = prototype.kernel(x[:6], bandwidth, nodes=22)
        row(
            qubits,
            bandwidth,
            points,
            ours,
            theirs,
            theirs / ours,
            *(abs(k[:6, :6] - truth).max() for k in (kernel, plain)),
        )


def flips():
    header("share of shots with x = x' within", *(f"{count} flips" for count in (0, 2, 4, 8, 16)), "mean flips")
    with tempfile.TemporaryDirectory() as folder:
        runs = {"real": qhw.import_counts(SHARED / "data" / "covariant-100q-counts.csv.gz", Path(folder, "real"))}
        for device in ("kingston", "fez", "sherbrooke"):
            for profile in ("calibration", "field"):
                changes = {"backend.device": device, "backend.noise.profile": profile, "data.train": 12, "compare": []}
                runs[f"{device}, {profile}"] = qhw.run(
                    EXAMPLES / "wide-covariant.yaml", Path(folder, device + profile), overrides=changes
                )
        for name, run in runs.items():
            within = np.array(run.results["mitigation"]["tolerance_curve"]["diagonal"])
            row(name, *(f"{share:.4f}" for share in within[[0, 2, 4, 8, 16]]), float((1 - within).sum()))


if __name__ == "__main__":
    for name in sys.argv[1:] or ("aer", "minutes", "iqp", "flips"):
        {"aer": aer, "minutes": minutes, "iqp": iqp, "flips": flips}[name]()
