import copy

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.transpiler import InstructionProperties, PassManager, Target
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, depolarizing_error
from qiskit_ibm_runtime import fake_provider

import qhw
from qhw.circuits.compiler import compile_overlap
from qhw.circuits.maps import encode
from qhw.devices.snapshots import load_device
from qhw.simulation.model import NoisyModel
from qhw.simulation.pauli import PauliEngine
from qhw.spec.devices import MadeUpDevice
from qhw.spec.measuring import Backend
from tests.support import textbook
from tests.support.textbook import bandwidth_of

FIRST, SECOND = np.array([0, 0, 1, 2]), np.array([1, 2, 2, 2])


def simulated(spec, features, seed=0, **settings):
    settings = Backend(**{"pack": 1, "device": "fez", **settings})
    encoding = encode(spec, features)
    compiled = compile_overlap(encoding, load_device(settings.device), settings)
    angles = encoding.angles(np.random.default_rng(seed).normal(size=(3, features)), bandwidth_of(spec))
    model = NoisyModel(compiled, settings, 0)
    return model.probabilities(angles, [(FIRST, SECOND)], 1.0)[0], model, angles


def aers_own_model(backend, region):
    """NoiseModel.from_backend on a Target that holds only these qubits."""
    full, local = backend.target, {qubit: at for at, qubit in enumerate(region)}
    target = Target(num_qubits=len(region), dt=full.dt, qubit_properties=[full.qubit_properties[q] for q in region])
    for name in {"rz", "sx", "x", "cz", "ecr", "delay", "measure"} & set(full.operation_names):
        kept = {tuple(local[q] for q in on): p for on, p in full[name].items() if local.keys() >= set(on)}
        target.add_instruction(
            full.operation_from_name(name), {on: p or InstructionProperties() for on, p in kept.items()}
        )
    cut = copy.copy(backend)
    cut._target = target
    return NoiseModel.from_backend(cut, readout_error=False), target


@pytest.mark.parametrize("seed", range(6))
def test_random_circuits_and_layouts_agree_with_aers_own_device_model(seed):
    rng, name = np.random.default_rng(seed), ("fez", "sherbrooke")[seed % 2]
    backend, device = getattr(fake_provider, f"Fake{name.title()}")(), load_device(name)
    layout = [int(rng.choice([qubit for qubit, others in device.neighbours.items() if len(others) == 3]))]
    while len(layout) < 4:
        layout += {int(rng.choice(device.neighbours[rng.choice(layout)]))} - set(layout)
    spec = qhw.Circuit(source=textbook.random_map(rng, 4, 3, gates=6))
    found, model, angles = simulated(spec, 3, seed, device=name, layout=layout, twirling=False)

    template, region = model.compiled.template, model.compiled.regions[0]
    noise, target = aers_own_model(backend, region)
    for row, first, second in zip(found, FIRST, SECOND):
        circuit = QuantumCircuit(template.width)
        values = template.parameter_values(angles[first], angles[second])
        circuit.compose(
            template.circuit.assign_parameters(values).remove_final_measurements(inplace=False), inplace=True
        )
        circuit = PassManager([ALAPScheduleAnalysis(target=target), PadDelay(target=target)]).run(circuit)
        circuit.save_probabilities(template.measured)
        expected = (
            AerSimulator(method="density_matrix", noise_model=noise).run(circuit).result().data()["probabilities"]
        )
        misreading = np.eye(1)
        for qubit in template.measured:
            read = backend.properties().qubit_property(region[qubit])
            up, down = read["prob_meas1_prep0"][0], read["prob_meas0_prep1"][0]
            misreading = np.kron([[1 - up, down], [up, 1 - down]], misreading)
        np.testing.assert_allclose(row, misreading @ expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("twirling", [False, True])
@pytest.mark.parametrize(
    "spec", [qhw.IQP(), qhw.ZZ(entanglement="circular"), qhw.Heisenberg(reps=2), qhw.Product()], ids=str
)
def test_the_two_engines_agree(spec, twirling):
    noise = {"gates": 2.0, "relaxation": 3.0, "readout": 0.5, "coherent": 0.05, "zz_khz": 80.0}
    batched, aer = (
        simulated(spec, 5, twirling=twirling, noise=noise, engine=engine)[0] for engine in ("batched", "aer")
    )
    np.testing.assert_allclose(batched, aer, atol=1e-5, rtol=0)


def test_without_noise_all_zeros_is_the_kernel():
    found, _, _ = simulated(qhw.IQP(), 4, noise={"gates": 0, "relaxation": 0, "readout": 0})
    ideal = qhw.ideal_kernel(qhw.IQP(), np.random.default_rng(0).normal(size=(3, 4)))
    np.testing.assert_allclose(found[:, 0], ideal[FIRST, SECOND], atol=1e-5)


@pytest.mark.parametrize("source", ["gates", "relaxation", "readout", "coherent", "zz_khz"])
def test_each_source_lowers_survival_as_it_grows(source):
    quiet, unit = {"gates": 0, "relaxation": 0, "readout": 0}, {"coherent": 0.03, "zz_khz": 50}.get(source, 1)
    survival = [simulated(qhw.IQP(), 3, noise={**quiet, source: unit * times})[0][3, 0] for times in (1, 2)]
    assert 0.9999 > survival[0] > survival[1]


def test_sampled_twirls_average_to_the_twirled_model():
    averaged, model, angles = simulated(qhw.IQP(), 3, noise={"coherent": 0.15})
    circuit, rng = model.circuit(0, "sampled"), np.random.default_rng(0)
    table = np.repeat(model.table(0, angles, FIRST[:1], SECOND[:1]), 4000, axis=0)
    table = np.hstack([table, np.pi * rng.integers(2, size=(4000, circuit.flips))])
    each = PauliEngine(circuit, np.zeros(table.shape[1], bool)).probabilities(table, np.zeros(4000, int))[:, 0]
    assert each.std() > 0.01 and abs(each.mean() - averaged[0, 0]) < 4 * each.std() / np.sqrt(4000)


def test_trajectories_agree_with_density_matrices():
    from qhw.simulation.reference import AerEngine

    expected, model, angles = simulated(qhw.IQP(), 3, noise={"gates": 5})
    bits = AerEngine(model.circuit(0, True)).sample(
        model.table(0, angles, FIRST, SECOND)[0], 4000, np.random.default_rng(1)
    )
    np.testing.assert_allclose(np.bincount(bits @ [1, 2, 4], minlength=8) / 4000, expected[0], atol=0.03)


def test_a_users_noise_model():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cz")
    found, noisy, _ = simulated(qhw.IQP(), 2, device=MadeUpDevice(qubits=2), noise={"model": model})
    kept = 0.9 ** len(noisy.compiled.template.pairs)
    assert found[3, 0] == pytest.approx(kept + (1 - kept) / 4, abs=1e-6)
    foreign = NoiseModel()
    foreign.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cx")
    with pytest.raises(qhw.InputError, match="touches no gate"):
        simulated(qhw.IQP(), 2, noise={"model": foreign})


@pytest.mark.parametrize(
    ("feature_map", "more"),
    [
        (qhw.Heisenberg(reps=2), {}),
        (qhw.Heisenberg(reps=2), {"backend.twirling": False, "backend.device": "sherbrooke"}),
        (qhw.Covariant(theta=1.0), {"backend.noise.zz_khz": 50}),
        (qhw.Product(), {"backend.twirling": False}),
        (qhw.Covariant(theta=1.0), {"kernel.circuit": "bell"}),
    ],
)
def test_a_template_that_splits_takes_simulations_linear_in_the_points(feature_map, more, monkeypatch):
    from qhw.providers import aer
    from qhw.simulation import halves, pauli
    from tests.support import small

    spec, counted, run_batches = (
        small(data={"train": 60, "features": 4}, feature_map=feature_map, shots={"exact": True, "folded": 0}),
        [],
        pauli.run_batches,
    )
    qhw.plan(spec, overrides=more)  # its trial run is kept, and so is not counted below
    for module in (pauli, halves):
        monkeypatch.setattr(
            module, "run_batches", lambda *inputs: counted.append(len(inputs[3])) or run_batches(*inputs)
        )
    qhw.run(spec, "split", overrides=more)
    assert sum(counted) <= 2 * 7 * 66  # two copies; all pairs would be 2130
    monkeypatch.setattr(aer, "by_halves", lambda *_: None)
    qhw.run(spec, "pairs", overrides=more)
    for readout in ("auto", "none"):
        split, pairs = (
            qhw.analyze(name, overrides={"mitigation.readout": readout}).kernels for name in ("split", "pairs")
        )
        for name in ("raw_train", "readout_test", "rescaled_train"):
            np.testing.assert_allclose(split[name], pairs[name], atol=2e-5, rtol=0)


def test_noise_model_measure_error_matches_aer():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.3, excited_state_population=0.2), "measure")
    model.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.25, 0.75]]))
    device = MadeUpDevice(qubits=2)
    probabilities, noisy, angles = simulated(qhw.IQP(), 2, device=device, noise={"model": model}, twirling=False)
    template, shot_count = noisy.compiled.template, 40_000
    circuit = template.circuit.assign_parameters(template.parameter_values(angles[FIRST[0]], angles[SECOND[0]]))
    simulator = AerSimulator(noise_model=model, seed_simulator=1)
    counts = simulator.run(circuit, shots=shot_count).result().get_counts().int_outcomes()
    np.testing.assert_allclose(probabilities[0], [counts[outcome] / shot_count for outcome in range(4)], atol=0.01)


@pytest.mark.parametrize("twirling", [True, False])
@pytest.mark.parametrize("name", ["rz", "x", "id", "reset", "measure", "cx", "cz"])
def test_noise_model_error_is_either_applied_or_named(name, twirling):
    def simulate_with(errors):
        model = NoiseModel()
        for instruction, error in {"sx": depolarizing_error(0.001, 1), **errors}.items():
            model.add_all_qubit_quantum_error(error, instruction)
        return simulated(qhw.IQP(), 2, device=MadeUpDevice(qubits=2), noise={"model": model}, twirling=twirling)

    probabilities, noisy, _ = simulate_with({name: depolarizing_error(0.05, 2 if name in ("cx", "cz") else 1)})
    is_applied = not np.allclose(probabilities, simulate_with({})[0], atol=1e-4)
    assert noisy.find_unapplied_errors() == ([] if is_applied else [name])


def test_noise_model_errors_outside_layout_or_on_joint_readout_are_named():
    model = NoiseModel()
    for qubit in (0, 3):
        model.add_quantum_error(depolarizing_error(0.01, 1), "sx", [qubit])
    model.add_readout_error(ReadoutError(np.eye(4)[::-1]), [0, 1])
    _, noisy, _ = simulated(qhw.IQP(), 2, device=MadeUpDevice(qubits=4), layout=[0, 1], noise={"model": model})
    assert noisy.find_unapplied_errors() == ["measure (ReadoutError) on qubits [0, 1]", "sx on qubits [3]"]
