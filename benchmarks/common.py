"""Timing, tables, and the baselines that several benchmarks share."""

import copy
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

import qhw

PROFILES = ("calibration", "field")


def best_time(function, repeats=3):
    """The shortest time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def normal_spec(points, qubits, bandwidth, device="kingston", **more):
    return {
        "data": {"source": "normal", "train": points, "test": 0, "features": qubits},
        "feature_map": {"kind": "iqp", "bandwidth": bandwidth},
        "backend": {"kind": "aer", "device": device},
        "compare": [],
        "analysis": {"bootstrap": 0},
        **more,
    }


def run(spec, overrides=(), **options):
    """results.json and kernels.npz of a run, or the rows of a sweep, from a folder that is then removed."""
    with tempfile.TemporaryDirectory() as folder:
        result = qhw.run(spec, folder, overrides=overrides, **options)
        return result.rows if hasattr(result, "rows") else (result.results, result.kernels)


def command(*arguments, cwd=None, **environment):
    """Seconds and peak GB of a new Python process."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=cwd, env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def cli_run(spec, *options, **environment):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.yaml").write_text(json.dumps(spec))
        return command("-m", "qhw", "run", "spec.yaml", *options, cwd=folder, **environment)


def rmse(kernel, ideal):
    return float(np.sqrt(np.mean((kernel - ideal)[np.triu_indices(len(kernel), 1)] ** 2)))


@cache
def fake_backend(name):
    from qiskit_ibm_runtime import fake_provider

    return getattr(fake_provider, f"Fake{name.title()}")()


def level_3(circuit, device):
    """The best of three seeds."""
    from qiskit import transpile

    tries = (transpile(circuit, fake_backend(device), optimization_level=3, seed_transpiler=seed) for seed in range(3))
    return min(tries, key=lambda done: done.num_nonlocal_gates())


def cut_down_noise_model(device, region):
    """Aer's own model of just these qubits, numbered from 0."""
    from qiskit.transpiler import Target
    from qiskit_aer.noise import NoiseModel

    backend = copy.copy(fake_backend(device))
    full, local = backend.target, {qubit: at for at, qubit in enumerate(region)}
    backend._target = Target(
        num_qubits=len(region), dt=full.dt, qubit_properties=[full.qubit_properties[q] for q in region]
    )
    for name in ("rz", "sx", "x", "cz", "measure"):
        kept = {tuple(local[q] for q in on): p for on, p in full[name].items() if local.keys() >= set(on)}
        backend._target.add_instruction(full.operation_from_name(name), kept)
    return NoiseModel.from_backend(backend)


def compiled_iqp(qubits, points, device="fez"):
    """One untwirled copy, and the angles of standard normal points."""
    from qhw.circuits.compiler import compile_overlap
    from qhw.circuits.maps import encode
    from qhw.devices.snapshots import load_device
    from qhw.spec.measuring import Backend

    settings, encoding = Backend(kind="aer", pack=1, twirling=False), encode(qhw.IQP(), qubits)
    angles = encoding.angles(np.random.default_rng(0).normal(size=(points, qubits)), 0.2)
    return compile_overlap(encoding, load_device(device), settings), settings, angles


def tuned_aer_seconds(qubits, sample, shots=4000, device="fez"):
    """Seconds an entry for Aer on qhw's own circuit, with the fastest of its ways to bind and to use the cores.

    The first figure has Aer take the shots. The second has it only save probabilities, and so leaves out
    readout errors and sampling, which a user would then have to add.
    """
    from qiskit_aer import AerSimulator
    from qiskit_aer.primitives import SamplerV2

    compiled, _, angles = compiled_iqp(qubits, 2 * sample, device)
    circuit, rows = compiled.template.circuit, compiled.template.parameter_values(angles[:sample], angles[sample:])
    options = {"noise_model": cut_down_noise_model(device, compiled.regions[0]), "method": "density_matrix"}
    sampler = SamplerV2(default_shots=shots, options={"backend_options": options})
    times = [best_time(lambda: sampler.run([(circuit, rows)]).result(), 1)[0]]
    binds, unmeasured, bare = (
        [dict(zip(circuit.parameters, rows.T))],
        circuit.remove_final_measurements(inplace=False),
        [],
    )
    unmeasured.save_probabilities()
    for late, parallel in itertools.product((False, True), (1, 0)):
        simulator = AerSimulator(**options, runtime_parameter_bind_enable=late, max_parallel_experiments=parallel)
        for found, program, count in ((times, circuit, shots), (bare, unmeasured, 1)):
            found.append(best_time(lambda: simulator.run(program, parameter_binds=binds, shots=count).result(), 1)[0])  # noqa: B023
    return np.array([min(times), min(bare)]) / sample
