"""Error at equal shots against Qiskit Machine Learning's kernel, with M3 added by hand. All on Aer's Fez.

Aer's model of a backend has no field profile, so there the library's circuit runs on qhw's engine.
"""

import mthree
import numpy as np
from qiskit.circuit import ParameterVector
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute

import qhw
from benchmarks.common import PROFILES, fake_backend, header, normal_spec, rmse, row, run
from benchmarks.expert import SimulatedExperiment, transpile_overlap
from benchmarks.qpu_time import SEEDS
from qhw.analysis import repair_psd
from qhw.circuits.maps import encode
from tests.support import textbook

POINTS, QUBITS, BANDWIDTH, SHOTS = 30, 6, 0.18, 4000


class Recording(SamplerV2):
    """Their kernel throws its counts away, and M3 needs them."""

    def run(self, pubs, **options):
        self.pubs = list(pubs)
        self.job = super().run(self.pubs, **options)
        return self.job


def theirs(x):
    backend = fake_backend("fez")
    model = AerSimulator.from_backend(backend).options.noise_model
    sampler = Recording(
        default_shots=SHOTS, seed=1, options={"backend_options": {"noise_model": model, "method": "density_matrix"}}
    )
    fidelity = ComputeUncompute(sampler, pass_manager=generate_preset_pass_manager(3, backend, seed_transpiler=0))
    feature_map = textbook.circuit(qhw.IQP(bandwidth=BANDWIDTH), ParameterVector("p", QUBITS))
    plain = FidelityQuantumKernel(feature_map=feature_map, fidelity=fidelity).evaluate(x)

    circuit = sampler.pubs[0][0]
    measured = sorted(
        (circuit.find_bit(i.clbits[0]).index, circuit.find_bit(i.qubits[0]).index)
        for i in circuit.data
        if i.name == "measure"
    )
    errors = [backend.target["measure"][qubit,].error for _, qubit in measured]  # the very rates of the model
    mitigator = mthree.M3Mitigation()
    mitigator.cals_from_matrices([np.array([[1 - error, error], [error, 1 - error]]) for error in errors])
    counts = [pub.join_data().get_counts() for pub in sampler.job.result()]
    corrected = np.eye(POINTS)
    corrected[np.triu_indices(POINTS, 1)] = [
        mitigator.apply_correction(c, list(range(QUBITS))).get("0" * QUBITS, 0) for c in counts
    ]
    return plain, corrected


def simulate_library_error(x, ideal, profile, twirling):
    """Return the mean RMSE of the library's method with M3, on qhw's engine."""
    encoding = encode(qhw.IQP(), QUBITS)
    experiment = SimulatedExperiment(
        transpile_overlap(encoding, "fez"), encoding.angles(x, BANDWIDTH), profile, twirling
    )
    kernels = (experiment.sample_kernel(SHOTS, seed, rescale=False)[0] for seed in SEEDS)
    return float(np.mean([rmse(repair_psd(kernel).matrix, ideal) for kernel in kernels]))


if __name__ == "__main__":
    header("profile", "the library", "with M3", "its method with M3, on qhw's engine", "qhw", "ratio")
    for profile in PROFILES:
        spec = normal_spec(POINTS, QUBITS, BANDWIDTH, "fez", shots=SHOTS)
        results, arrays = run(spec, {"backend.noise.profile": profile})
        x, ideal, ours = arrays["x_train"], arrays["ideal_train"], results["kernels"]["final"]["rmse"]
        plain, corrected = (rmse(kernel, ideal) for kernel in theirs(x)) if profile == "calibration" else ("", "")
        method = min(simulate_library_error(x, ideal, profile, twirling) for twirling in (False, True))
        row(profile, plain, corrected, method, ours, min(corrected or 1, method) / ours)
