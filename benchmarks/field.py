"""Fit `noise.profile: field` to public runs on real devices, and give its error on devices that the fit did not see.

The argument is a folder with fez-zz4/ and metriq-survival.csv; docs/real-devices.md has their sources.
"""

import csv
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import least_squares

import qhw
from benchmarks.common import header, row
from qhw.circuits.layout import placements
from qhw.circuits.maps import encode
from qhw.circuits.overlap import plain_circuits
from qhw.circuits.template import ONE_QUBIT_BASIS, Template
from qhw.devices.noise import DeviceNoise
from qhw.devices.profiles import PROFILES, Excess
from qhw.devices.snapshots import load_device
from qhw.simulation.noisy import noisy_circuit
from qhw.simulation.pauli import PauliEngine
from qhw.spec.measuring import Noise

DEVICES = ("fez", "boston", "brisbane", "kingston", "marrakesh", "miami", "pittsburgh", "torino")
GRID = ([0.0, 0.5, 1.0, 1.5], [0.0, 0.7, 1.4])  # the two parameters; losses are nearly linear between these values
WINDOW, DRAWS = 4, 16
WAYS = {"twirled": (True, False), "plain": (False, False), "decoupled": (False, True)}


def all_zeros(template, region, device, profile, table, twirled=False, decoupled=False):
    source = DeviceNoise(device, Noise(profile=profile))
    circuit = noisy_circuit(template, region, device, source, twirled, decoupled=decoupled)
    return PauliEngine(circuit, np.zeros(table.shape[1], bool)).probabilities(table, np.zeros(len(table)))[:, 0]


@cache
def metriq_template(width, first_pair, gate):
    """Metriq's circuit on a stretch of the line: U, a barrier and U inverted. Each gate has an angle of its own."""
    half, angles = QuantumCircuit(width), ParameterVector("a", 2 * width - 1)
    for qubit in range(width):
        half.h(qubit)
        half.rz(angles[qubit], qubit)
    for low in [*range(first_pair, width - 1, 2), *range(1 - first_pair, width - 1, 2)]:
        half.cx(low, low + 1)
        half.rz(angles[width + low], low + 1)
        half.cx(low, low + 1)
    circuit = half.copy()
    circuit.barrier()
    circuit.compose(half.inverse(), inplace=True)
    circuit.measure_all()
    done = transpile(circuit, basis_gates=[*ONE_QUBIT_BASIS, gate], optimization_level=1)
    return Template.from_physical(done, range(width), True)


@cache
def best_line(name, width):
    device = load_device(name)
    return placements(metriq_template(width, 0, device.gate), device, False)[0].region


def metriq_loss(name, width, profile):
    """Minus the log of survival. Errors act locally, so a line's is that of its windows less their overlaps."""
    device, line = load_device(name), best_line(name, width)
    x = np.random.default_rng(0).uniform(0, 2 * np.pi, (DRAWS, width))

    def loss(start, size):
        region, own = line[start : start + size], x[:, start : start + size]
        template = metriq_template(size, start % 2, device.gate).on(region, device)
        angles = np.hstack([own, (np.pi - own[:, 1:]) * (np.pi - own[:, :-1])])
        return -np.log(all_zeros(template, region, device, profile, template.turn_angles(angles, angles))).mean()

    size = min(WINDOW, width)
    return loss(0, size) + sum(loss(at, size) - loss(at, size - 1) for at in range(1, width - size + 1))


def metriq_runs(folder):
    """Each run's device, width and loss. A survival of 0 counts as half a shot."""
    with (folder / "metriq-survival.csv").open() as file:
        runs = [(r["device"][4:], int(r["qubits"]), float(r["survival"])) for r in csv.DictReader(file)]
    names, widths, survivals = map(np.array, zip(*runs))
    return names, widths.tolist(), -np.log(np.maximum(survivals, 5e-4))


def model_losses(folder, profile):
    """The loss per CZ of the Fez kernel, twirled and plain, and then the loss of each Metriq run."""
    names, widths, _ = metriq_runs(folder)
    loss = cache(lambda name, width: metriq_loss(name, width, profile))
    return [
        *(fez_figures(folder, way, profile)[0] for way in ("twirled", "plain")),
        *map(loss, names, widths, strict=True),
    ]


@cache
def stock_zz():
    """The textbook circuit of the Fez run, with its 22 CZ."""
    encoding = encode(qhw.ZZ(entanglement="linear"), 4)
    circuit = list(plain_circuits(encoding))[-1]
    done = transpile(circuit, basis_gates=[*ONE_QUBIT_BASIS, "cz"], optimization_level=2, seed_transpiler=0)
    return encoding, Template.from_physical(done, range(4), True)


def line_figures(entries, ideal, reading, gates):
    """The loss per CZ that the best line's slope shows beyond readout, and the scatter about that line."""
    slope, offset = np.polyfit(ideal, entries, 1)
    return float(-np.log(slope / reading) / gates), float(np.std(entries - slope * ideal - offset))


def fez_figures(folder, way, profile=None):
    """As measured, or as a profile has them. The model's scatter includes the run's shot noise."""
    (encoding, template), pairs = stock_zz(), np.triu_indices(24, 1)
    ideal, measured, x = (np.loadtxt(folder / f"fez-zz4/{n}.csv", delimiter=",") for n in ("ideal", way, "points"))
    if profile is None:
        return line_figures(measured[pairs], ideal[pairs], measured.diagonal().mean(), len(template.pairs))
    device, angles = load_device("fez"), encoding.angles(x, 1.0)
    table = template.turn_angles(angles[pairs[0]], angles[pairs[1]])
    entries = all_zeros(template, (0, 1, 2, 3), device, profile, table, *WAYS[way])
    source = DeviceNoise(device, Noise(profile=profile))
    reading = noisy_circuit(template, (0, 1, 2, 3), device, source, WAYS[way][0]).readout[:, 0, 0].prod()
    loss, scatter = line_figures(entries, ideal[pairs], reading, len(template.pairs))
    return loss, float(np.sqrt(scatter**2 + np.mean(entries * (1 - entries)) / 1024))


def tabulated(folder):
    """`model_losses` as a function of the two parameters."""

    def at(*parameters):
        with patch.dict(PROFILES, field=Excess(*parameters)):
            return model_losses(folder, "field")

    return RegularGridInterpolator(GRID, [[at(random, coherent) for coherent in GRID[1]] for random in GRID[0]])


def fit(model, measured, names, left_out=None):
    """Least squares on the logarithms of measured over modelled loss. The kernel and Metriq weigh the same."""

    def misses(parameters):
        logs = np.log(measured / model(parameters)[0])
        by_device = [np.median(logs[2:][names == name]) for name in DEVICES if name != left_out]
        return np.r_[logs[:2] / np.sqrt(2), by_device / np.sqrt(len(by_device))]

    return least_squares(misses, [1, 0.5], bounds=([0, 0], [values[-1] for values in GRID])).x


if __name__ == "__main__":
    data = Path(sys.argv[1])
    names, _, survival_losses = metriq_runs(data)
    measured = np.r_[[fez_figures(data, way)[0] for way in ("twirled", "plain")], survival_losses]
    model = tabulated(data)
    print(f"Fitted on all: {Excess(*fit(model, measured, names).round(2).tolist())}\nIn use: {PROFILES['field']}")
    header("ibm_fez, 4 qubits: loss per CZ / scatter", "measured", *PROFILES)
    for way in WAYS:
        row(way, *("{:.4f} / {:.3f}".format(*fez_figures(data, way, profile)) for profile in (None, *PROFILES)))

    stated, held_out = (measured / model_losses(data, "calibration"))[2:], np.empty(len(names))
    for name in DEVICES:
        ratios = (measured / model(fit(model, measured, names, name))[0])[2:]
        held_out[names == name] = ratios[names == name]
    header(
        "measured over modelled loss: median (10 to 90 %)", "runs", "calibration", "field, fitted without the device"
    )
    for title, runs in {**{name: names == name for name in DEVICES}, "all but Fez": names != "fez"}.items():
        quantiles = (np.quantile(ratios[runs], [0.5, 0.1, 0.9]) for ratios in (stated, held_out))
        row(title, runs.sum(), *("{:.2f} ({:.2f} to {:.2f})".format(*found) for found in quantiles))
