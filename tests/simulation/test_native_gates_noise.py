"""The noise of gates other than IBM's, against circuits that Aer simulates without qhw's help."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import RXXGate, RZZGate, XXPlusYYGate
from qiskit.quantum_info import PTM, Operator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error

import qhw
from qhw.circuits.schedule import schedule
from qhw.devices.noise import over_rotation
from qhw.simulation.pauli import PauliEngine
from qhw.simulation.reference import AerEngine
from qhw.spec.devices import MadeUpDevice
from tests.simulation.test_noisy import FIRST, SECOND, simulated

GATES = ["rxx", "ms", "rzz", "iswap"]


def ions(gate, **keys):
    return MadeUpDevice(**{"qubits": 4, "coupling": "full", "gate": gate, "two_qubit_error": 0.02, **keys})


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize("spec", [qhw.IQP(), qhw.Heisenberg(reps=2)], ids=lambda spec: spec.kind)
def test_without_relaxation_each_gate_depolarises_by_its_stated_error(spec, gate):
    device = ions(gate, t1_us=None, t2_us=None, one_qubit_error=0.001, readout_error=0, two_qubit_ns=2e5)
    found, model, angles = simulated(spec, 4, device=device, twirling=False)
    template = model.compiled.template
    for row, first, second in zip(found, FIRST, SECOND):
        bound = template.circuit.assign_parameters(template.parameter_values(angles[first], angles[second]))
        circuit = QuantumCircuit(4)
        for item in bound.remove_final_measurements(inplace=False).data:
            qubits = [bound.find_bit(qubit).index for qubit in item.qubits]
            circuit.unitary(Operator(item.operation), qubits)
            if item.name != "rz":
                circuit.append(depolarizing_error(0.002 if len(qubits) == 1 else 0.08 / 3, len(qubits)), qubits)
        circuit.save_probabilities(template.measured)
        expected = AerSimulator(method="density_matrix").run(circuit).result().data()["probabilities"]
        np.testing.assert_allclose(row, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("twirling", [False, True])
@pytest.mark.parametrize("coupling", ["line", "full"])
@pytest.mark.parametrize("gate", GATES)
def test_the_two_engines_agree(gate, coupling, twirling):
    settings = {"device": ions(gate, coupling=coupling, t1_us=20.0), "noise": {"coherent": 0.1, "zz_khz": 80.0}}
    batched, aer = (simulated(qhw.IQP(), 4, twirling=twirling, engine=e, **settings)[0] for e in ("batched", "aer"))
    np.testing.assert_allclose(batched, aer, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("gate", "further"), [("rxx", RXXGate(0.3)), ("rzz", RZZGate(0.3)), ("iswap", XXPlusYYGate(0.3))]
)
def test_a_gate_over_rotates_about_its_own_axis(gate, further):
    np.testing.assert_allclose(over_rotation(gate, 0.3), PTM(Operator(further)).data, atol=1e-12)


@pytest.mark.parametrize("gate", GATES)
def test_sampled_twirls_and_trajectories_average_to_the_twirled_model(gate):
    averaged, model, angles = simulated(qhw.IQP(), 3, device=ions(gate), noise={"coherent": 0.2})
    circuit, rng, row = model.circuit(0, "sampled"), np.random.default_rng(0), model.table(0, angles, FIRST, SECOND)[:1]
    table = np.hstack([np.repeat(row, 4000, axis=0), np.pi * rng.integers(2, size=(4000, circuit.flips))])
    each = PauliEngine(circuit, np.zeros(table.shape[1], bool)).probabilities(table, np.zeros(4000, int))[:, 0]
    assert each.std() > 1e-3 and abs(each.mean() - averaged[0, 0]) < 4 * each.std() / np.sqrt(4000)
    bits = AerEngine(model.circuit(0, True)).sample(row[0], 4000, rng)
    np.testing.assert_allclose(np.bincount(bits @ [1, 2, 4], minlength=8) / 4000, averaged[0], atol=0.03)


@pytest.mark.parametrize("gate", GATES)
def test_duration_and_survival_follow_the_keys(gate):
    device = ions(gate, t1_us=None, t2_us=None, two_qubit_ns=2e5, one_qubit_ns=1e4, two_qubit_error=0.005)
    found, model, _ = simulated(qhw.IQP(), 4, device=device)
    compiled = model.compiled
    depth = compiled.template.depth
    timed = schedule(compiled.template, compiled.regions[0], compiled.device, compiled.lockstep)
    assert timed.duration == pytest.approx(2e5 * depth + 2e4 * (depth + 1))
    assert np.prod(model.survival()[0]) == pytest.approx(found[3, 0], abs=0.02)
    assert model.losses()["idling"] == 0


def test_a_users_noise_model_on_rxx():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "rxx")
    found, noisy, _ = simulated(qhw.IQP(), 2, device=ions("rxx", qubits=2), noise={"model": model})
    kept = 0.9 ** len(noisy.compiled.template.pairs)
    assert found[3, 0] == pytest.approx(kept + (1 - kept) / 4, abs=1e-6)
