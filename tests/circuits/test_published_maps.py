"""The pauli, reuploading and amplitude maps, and gates that Qiskit defines only once they are bound."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, ParameterVector
from qiskit.circuit.library import HamiltonianGate, RXXGate, RYGate, UGate, pauli_feature_map
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import random_hermitian

import qhw
from qhw.circuits.maps import encode
from qhw.spec.models import Kernel, Task, Training
from qhw.training.losses import Loss
from qhw.training.model import Model
from qhw.training.trainer import Trainer
from tests.support import normal, textbook

X = np.random.default_rng(0).normal(size=(5, 7))
NOISELESS = {"noise": {"gates": 0, "relaxation": 0, "readout": 0}, "pack": 1}
WEIGHTS = np.random.default_rng(1).uniform(0, 6, 24).tolist()
MAPS = [
    (qhw.Pauli(bandwidth=0.4, paulis=["Y", "XZ", "ZYX"], entanglement="linear"), 4),
    (qhw.Reuploading(bandwidth=0.4, qubits=3, weights=WEIGHTS), 7),
    (qhw.Amplitude(), 7),
]


def cosines(x):
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    return (unit @ unit.T) ** 2


def reuploading(row):
    circuit, weights = QuantumCircuit(3), iter(WEIGHTS)
    for block in range(5):
        for qubit in range(3 * bool(block)):
            circuit.ry(next(weights), qubit)
        for qubit in range(3 * bool(block)):
            circuit.crz(next(weights), qubit, (qubit + 1) % 3)
        for qubit in range(3):
            circuit.h(qubit)
            circuit.rz(0.4 * row[(3 * block + qubit) % 7], qubit)
    return circuit


def truth(spec, x):
    if spec.kind == "pauli":
        return textbook.kernel(
            [pauli_feature_map(4, 2, "linear", paulis=spec.paulis).assign_parameters(0.4 * row) for row in x]
        )
    return cosines(x) if spec.kind == "amplitude" else textbook.kernel(list(map(reuploading, x)))


@pytest.mark.parametrize(("spec", "features"), MAPS, ids=["pauli", "reuploading", "amplitude"])
def test_ideal_and_compiled_kernels_are_the_textbooks(spec, features):
    arrays = qhw.run(normal(4, features, 0, feature_map=spec, backend=NOISELESS, shots="exact")).kernels
    np.testing.assert_allclose(arrays["ideal_train"], truth(spec, arrays["x_train"]), atol=1e-9)
    np.testing.assert_allclose(arrays["raw_train"], arrays["ideal_train"], atol=1e-4)


@pytest.mark.parametrize(("spec", "features"), MAPS, ids=["pauli", "reuploading", "amplitude"])
def test_the_chain_rule_agrees_with_differences(spec, features):
    settings = Training(parameters=["matrix", *["weights"] * (spec.kind == "reuploading")])
    model, rows = Model(encode(spec, features), spec.bandwidth, X[:, :features], settings), np.arange(5)
    slopes = np.random.default_rng(2).normal(size=model.angles(model.start, rows).shape)
    steps = 1e-6 * np.eye(len(model.start))
    expected = [
        ((model.angles(model.start + h, rows) - model.angles(model.start - h, rows)) * slopes).sum() / 2e-6
        for h in steps
    ]
    np.testing.assert_allclose(model.pull_back(model.start, rows, slopes), expected, atol=1e-5)


def test_reuploading_trains():
    x, settings = np.random.default_rng(3).normal(size=(24, 4)), Training(loss="alignment", steps=30)
    model = Model(encode(qhw.Reuploading(qubits=2), 4), 0.7, x, settings)
    found = Trainer(model, Loss(settings, x, x[:, 2] > 0, Task(), Kernel(), 0)).run()
    assert found.loss < found.history[0] - 0.1


@pytest.mark.parametrize("features", [1, 2, 3, 8, 33])
def test_amplitudes_of_any_sign_length_and_sparsity(features):
    x = np.random.default_rng(features).normal(size=(6, features)) * np.array([1e-90, 1, 1e90, 1, 1, 1])[:, None]
    x[3, 1:], x[4, :-1] = 0, 0
    np.testing.assert_allclose(qhw.ideal_kernel(qhw.Amplitude(), x), cosines(x), atol=1e-9)
    with pytest.raises(qhw.InputError, match="Row 0 is all zeros"):
        qhw.ideal_kernel(qhw.Amplitude(), 0 * x)


class RawFeatures(Instruction):
    """As in Qiskit Machine Learning, it has no definition while its parameters are free."""

    def _define(self):
        raise QiskitError("unbound")


def test_a_raw_feature_vector_with_gates_after_it_runs_and_reopens():
    x, circuit = ParameterVector("x", 4), QuantumCircuit(3)
    circuit.append(RawFeatures("ParameterizedInitialize", 2, 0, list(x)), [2, 0])
    circuit.rzz(x[0], 0, 1)

    def bound(row):
        own = QuantumCircuit(3)
        own.prepare_state(row, [2, 0], normalize=True)
        own.rzz(row[0], 0, 1)
        return own

    run = qhw.run(normal(4, 4, 0, feature_map=qhw.Circuit(source=circuit), backend=NOISELESS, shots="exact"))
    arrays = qhw.analyze(run).kernels
    np.testing.assert_allclose(arrays["ideal_train"], textbook.kernel(list(map(bound, arrays["x_train"]))), atol=1e-9)
    np.testing.assert_allclose(arrays["raw_train"], arrays["ideal_train"], atol=1e-4)


@pytest.mark.parametrize(
    "gate",
    [
        lambda a, b, lazily: RYGate(a * b).control(2, ctrl_state=1, annotated=lazily),
        lambda a, b, lazily: UGate(a, b, 0.3).control(2, annotated=lazily).inverse(annotated=lazily),
        lambda a, b, lazily: RXXGate(a + b).power(2, annotated=lazily).control(1, annotated=lazily),
        lambda a, b, lazily: HamiltonianGate(random_hermitian(8, seed=1).data, a - b),
    ],
    ids=["controls", "inverse", "power", "hamiltonian"],
)
def test_annotated_and_hamiltonian_gates_equal_their_bound_forms(gate):
    def circuit(values, lazily):
        own = QuantumCircuit(3)
        own.ry(values[0], range(3))
        own.append(gate(*values, lazily), [2, 0, 1])
        return own

    run = qhw.run(
        {**normal(4, 2, 0, feature_map=qhw.Circuit(source=circuit(ParameterVector("x", 2), True))), "backend": {}}
    )
    arrays = qhw.analyze(run).kernels
    np.testing.assert_allclose(
        arrays["ideal_train"], textbook.kernel([circuit(row, False) for row in arrays["x_train"]]), atol=1e-8
    )


@pytest.mark.parametrize("kind", ["iqp", "product", "heisenberg", "zz", "pauli", "qaoa", "reuploading", "amplitude"])
def test_default_bandwidths_learn(kind):
    spec = {
        "data": {"source": "breast_cancer", "train": 100, "test": 0, "features": 8},
        "feature_map": {"kind": kind},
        "compare": [],
    }
    assert qhw.run(spec).results["kernels"]["final"]["cv_score"] > 0.85
