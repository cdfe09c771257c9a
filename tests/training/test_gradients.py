import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

import qhw
from qhw.circuits.maps import encode
from qhw.spec.models import Kernel, Task, Training
from qhw.training.gradients import Gradients
from qhw.training.head import Head
from qhw.training.losses import Loss
from qhw.training.model import Model, input_count
from qhw.training.trainer import Trainer
from tests.support.textbook import bandwidth_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 4))
LABELS = {"svr": X[:, 0] ** 2, "ridge": X[:, 0] ** 2, "three": np.arange(12) % 3}
ROWS = np.arange(12)


def own_circuit():
    x, w, circuit = ParameterVector("x", 4), ParameterVector("w", 2), QuantumCircuit(2)
    circuit.ry(w[0] * x[0], 0)
    circuit.rx((x[1] + w[1]).sin(), 1)
    circuit.crz(abs(x[2]) * w[1], 0, 1)
    circuit.rxx(x[3] - w[0], 0, 1)
    return qhw.Circuit(source=circuit, trainable=["w"], weights=[0.7, -0.4])


def problem(feature_map, loss="svc", labels=None, kernel=None, **settings):
    training = Training(loss=loss, **settings)
    encoding = encode(feature_map, input_count(training, 4))
    model = Model(
        encoding.unshared() if training.optimizer == "shift" else encoding, bandwidth_of(feature_map), X, training
    )
    return Trainer(model, Loss(training, X, LABELS.get(labels or loss, X[:, 1] > 0), Task(), Kernel(**kernel or {}), 0))


def assert_gradient(function, vector):
    gradient = function(vector)[1]
    differences = [
        (function(vector + step)[0] - function(vector - step)[0]) / 2e-4 for step in 1e-4 * np.eye(len(vector))
    ]
    assert np.abs(gradient).max() > 1e-4
    np.testing.assert_allclose(gradient, differences, atol=2e-3 * np.abs(gradient).max())


def check(trainer, way="exact"):
    gradients = Gradients(trainer.model, trainer.loss, trainer._exactly)
    vector = trainer.model.start + 0.2 * np.random.default_rng(1).normal(size=len(trainer.model.start))
    assert_gradient(lambda point: getattr(gradients, way)(point, ROWS, "step"), vector)


@pytest.mark.parametrize("loss", Training.model_fields["loss"].annotation.__args__)
def test_every_loss(loss):
    check(problem(qhw.QAOA(reps=1), loss, parameters=["weights", "bandwidths"]))


@pytest.mark.parametrize(
    "feature_map",
    [
        qhw.IQP(alpha=1.5),
        qhw.ZZ(),
        qhw.Heisenberg(reps=2),
        qhw.Gaussian(),
        qhw.Covariant(theta=[0.5, 1]),
        own_circuit(),
    ],
    ids=lambda feature_map: feature_map.kind,
)
def test_every_map_behind_a_linear_map(feature_map):
    weights = ["weights"] * (feature_map.kind in ("covariant", "circuit"))
    check(problem(feature_map, "alignment", parameters=[*weights, "matrix"]))


def test_more_classes_wider_circuits_and_outer_functions():
    check(problem(qhw.IQP(), labels="three", parameters=["matrix"], dimensions=7))
    for kernel in ({"outer": "exponential", "sigma": 2}, {"outer": "polynomial", "offset": 0.1}):
        check(problem(qhw.IQP(), "ridge", kernel=kernel))


@pytest.mark.parametrize(
    "feature_map", [qhw.Covariant(theta=1.0), qhw.IQP(bandwidth=0.4), own_circuit()], ids=lambda m: m.kind
)
def test_parameter_shift_moves_one_gate_at_a_time(feature_map):
    check(problem(feature_map, optimizer="shift"), "shift")


def test_the_variational_head():
    encoding = encode(qhw.Heisenberg(reps=1), 3)
    head, angles = Head(encoding, 2), encoding.angles(X[:, :3], 0.3)
    assert_gradient(lambda vector: head.loss(vector, angles, X[:, 0]), RNG.normal(size=head.size + 2))


@pytest.mark.parametrize("optimizer", ["lbfgs", "adam", "spsa", "shift"])
def test_every_optimiser_lowers_the_loss_and_keeps_its_best(optimizer):
    x = np.random.default_rng(0).normal(size=(40, 3))
    found = qhw.train(qhw.Product(bandwidth=0.1), x, x[:, 1] > 0, optimizer=optimizer, steps=20)
    assert found.loss < 0.8 * found.history[0] and np.argmax(np.abs(found.matrix.diagonal())) == 1
    assert optimizer == "spsa" or found.loss == pytest.approx(min(found.history))


@pytest.mark.parametrize("loss", ["ridge", "svr", "alignment"])
@pytest.mark.parametrize(("factor", "offset"), [(1, -7000), (1e-6, 0), (1e6, 0)])
def test_training_finds_the_planted_feature_in_any_units(loss, factor, offset):
    x = np.random.default_rng(1).normal(size=(40, 3))
    found = qhw.train(qhw.Product(bandwidth=0.1), x, factor * np.tanh(2 * x[:, 1]) + offset, loss=loss)
    weights = np.abs(found.matrix.diagonal())
    assert weights[1] > 3 * max(weights[0], weights[2])


def test_alignment_is_the_cosine_of_the_centred_or_the_plain_kernel():
    kernel, signs = qhw.ideal_kernel(qhw.IQP(), X), np.where(ROWS < 4, 1.0, -1.0)
    for centred, frame in ((True, np.eye(12) - 1 / 12), (False, np.eye(12))):
        ours, theirs = (frame @ matrix @ frame for matrix in (kernel, np.outer(signs, signs)))
        cosine = (ours * theirs).sum() / np.hypot(np.linalg.norm(ours), 0.01 * 12 * centred) / np.linalg.norm(theirs)
        loss = Loss(Training(loss="alignment", centred=centred), X, ROWS < 4, Task(), Kernel(), 0)
        assert 1 - loss(kernel, ROWS)[0] == pytest.approx(cosine, rel=1e-12)
