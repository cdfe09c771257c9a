"""The baseline of qpu_time.py: an expert's own script for a fidelity kernel, simulated by qhw's noisy engine.

The script transpiles at level 3, packs copies of the circuit with an idle qubit between them, inverts the readout
errors, divides each copy by its survival, and denoises the spectrum. It gets exact readout calibration for free, and
pays no job overhead.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from benchmarks.common import level_3
from qhw.analysis import repair_psd
from qhw.circuits.compiler import Compiled, compact
from qhw.circuits.layout import placements
from qhw.circuits.overlap import plain_circuits
from qhw.devices.snapshots import load_device
from qhw.execution.budget import seconds_a_shot
from qhw.simulation.model import NoisyModel
from qhw.spec.measuring import Backend, Noise

MAX_COPY_COUNT = 10
SURVIVAL_CIRCUIT_COUNT = 16  # on each packed copy; a single copy runs the whole diagonal
OPTIMAL_THRESHOLD = 4 / math.sqrt(3)  # times sqrt(N) sigma: Gavish and Donoho (2014)


def transpile_overlap(encoding, device_name):
    """Return the textbook overlap circuit at level 3, on the transpiler's own qubits."""
    template, region = compact(level_3(list(plain_circuits(encoding))[-1], device_name), True)
    return Compiled(load_device(device_name), template, [tuple(region)])


def select_regions(template, device):
    """Return up to MAX_COPY_COUNT non-adjacent regions, each the best that the earlier ones leave."""
    available_qubits, regions = set(device.neighbours), []
    while len(regions) < MAX_COPY_COUNT and (candidates := placements(template, device, False, available_qubits)):
        regions.append(region := candidates[0].region)
        available_qubits -= {*region, *(neighbor for qubit in region for neighbor in device.neighbours[qubit])}
    return regions


def list_layouts(encoding, device_name):
    """Return the circuits among which the expert chooses: packed, alone on the best region, and as transpiled."""
    transpiled = transpile_overlap(encoding, device_name)
    regions = select_regions(transpiled.template, transpiled.device)
    layouts = dict.fromkeys(map(tuple, (regions, regions[:1], transpiled.regions)))
    return [Compiled(transpiled.device, transpiled.template, list(layout)) for layout in layouts]


@dataclass(frozen=True)
class SimulatedCopy:
    """One copy's circuits: first the survival circuits, then the entries at `row_indices` and `column_indices`."""

    row_indices: np.ndarray
    column_indices: np.ndarray
    probabilities: np.ndarray
    """[circuit, outcome]."""
    readout_weights: np.ndarray
    """For each outcome, its weight in the readout-corrected probability of all zeros."""


class SimulatedExperiment:
    """The outcome probabilities of a whole kernel, simulated once and then sampled at any budget."""

    def __init__(self, compiled, angles, profile, twirling):
        self.point_count, copy_count = len(angles), len(compiled.regions)
        self.shot_seconds = seconds_a_shot(compiled, twirling)
        model = NoisyModel(compiled, Backend(kind="aer", twirling=twirling, noise=Noise(profile=profile)), 0)
        rows, columns = np.triu_indices(self.point_count, 1)
        entry_groups = np.array_split(np.random.default_rng(0).permutation(len(rows)), copy_count)
        diagonal = np.arange(self.point_count if copy_count == 1 else SURVIVAL_CIRCUIT_COUNT)
        pairs = [(np.r_[diagonal, rows[entries]], np.r_[diagonal, columns[entries]]) for entries in entry_groups]
        self.copies = []
        for index, (entries, table) in enumerate(zip(entry_groups, model.probabilities(angles, pairs, 1.0))):
            probabilities = table.astype(float)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            readout_weights = np.linalg.inv(reduce(np.kron, model.circuit(index, twirling).readout[::-1]))[0]
            self.copies.append(SimulatedCopy(rows[entries], columns[entries], probabilities, readout_weights))

    def compute_shot_count(self, qpu_seconds):
        """Return the shots for each circuit that `qpu_seconds` buy."""
        circuit_count = max(len(copy.probabilities) for copy in self.copies)
        return max(int(qpu_seconds / self.shot_seconds / circuit_count), 1)

    def sample_kernel(self, shot_count, seed, rescale=True):
        """Return the readout-corrected kernel and its entries' mean variance; with `rescale`, divided by survival."""
        rng, kernel, variances = np.random.default_rng(seed), np.eye(self.point_count), []
        for copy in self.copies:
            frequencies = rng.multinomial(shot_count, copy.probabilities) / shot_count
            corrected = frequencies @ copy.readout_weights
            diagonal, entries = np.split(corrected, [len(corrected) - len(copy.row_indices)])
            floor = 1 / len(copy.readout_weights)
            survival = (diagonal.mean() - floor) / (1 - floor) if rescale else 1.0
            kernel[copy.row_indices, copy.column_indices] = (entries - (1 - survival) * floor) / survival
            variances.append(np.mean(frequencies @ copy.readout_weights**2 - corrected**2) / shot_count / survival**2)
        return kernel + np.triu(kernel, 1).T, float(np.mean(variances))


def denoise_kernel(kernel, variance):
    """Return the expert's estimates: `kernel` with negative eigenvalues clipped, and with small ones thresholded."""
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    is_signal = eigenvalues > OPTIMAL_THRESHOLD * math.sqrt(len(kernel) * variance)
    return repair_psd(kernel).matrix, (eigenvectors * eigenvalues * is_signal) @ eigenvectors.T
