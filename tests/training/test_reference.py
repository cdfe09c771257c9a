"""Values that were published, or worked out independently of qhw."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from sklearn.decomposition import KernelPCA
from sklearn.metrics import adjusted_rand_score
from sklearn.svm import SVC

import qhw
from qhw.analysis import helstrom
from qhw.analysis.unsupervised import kernel_clusters, kernel_pca
from qhw.circuits.maps import encode
from qhw.data.generators import cosets, damping
from qhw.simulation.exact import reduced_vectors
from qhw.simulation.statevector import program
from qhw.spec.models import Kernel, Task, Training
from qhw.training.gradients import Gradients
from qhw.training.losses import Loss
from qhw.training.model import Model
from tests.support import outside_data
from tests.support.textbook import bandwidth_of

GRAPH = [[0, 2], [3, 4], [2, 5], [1, 4], [2, 3], [4, 6]]


def table(name):
    rows = np.loadtxt(outside_data(name), delimiter=",")
    return rows[:, :-1], rows[:, -1]


def loss_at(feature_map, x, y, task=None, **settings):
    training = Training(**settings)
    model = Model(encode(feature_map, x.shape[1]), bandwidth_of(feature_map), x, training)
    return Gradients(model, Loss(training, x, y, task or Task(), Kernel(), 0), None).exact(
        model.start, np.arange(len(x))
    )


@pytest.mark.parametrize(
    ("theta", "loss", "next_20", "rest"),
    [(0.1, 11.9959, 0.55, 0.472), (1.0, 5.0555, 1, 0.963), (np.pi / 2, 3.3588, 1, 1)],
)
def test_graph_7(theta, loss, next_20, rest):
    (x, y), feature_map = table("dataset_graph7.csv"), qhw.Covariant(edges=GRAPH, theta=theta)
    value, gradient = loss_at(feature_map, x[:20], y[:20])
    kernel = qhw.ideal_kernel(feature_map, x, x[:20])
    right = SVC(kernel="precomputed").fit(kernel[:20], y[:20]).predict(kernel[20:]) == y[20:]
    assert value == pytest.approx(loss, abs=1e-4) and (right[:20].mean(), right.mean()) == pytest.approx(
        (next_20, rest), abs=1e-3
    )
    assert theta != 1 or gradient == pytest.approx([-5.847518], abs=1e-4)
    assert theta != np.pi / 2 or kernel[0, 1:3] == pytest.approx([0.624572, 0.954075], abs=1e-6)


def graph_spec(**more):
    data = {"source": str(outside_data("dataset_graph7.csv")), "label": -1, "train": 20, "test": 20, "shuffle": False}
    return {"data": data, "feature_map": {"kind": "covariant", "edges": GRAPH}, "training": {}, "compare": [], **more}


def test_default_training_on_graph_7():
    results = qhw.run(graph_spec()).results
    assert results["training"]["loss"] == pytest.approx(3.2666, abs=1e-4) and results["training"][
        "parameters"
    ] == pytest.approx([1.7783], abs=2e-3)
    assert (results["untrained"]["test_score"], results["kernels"]["final"]["test_score"]) == (0.55, 1)


def test_noisy_training_on_graph_7_in_a_fifth_of_the_reference_time():
    results = qhw.run(graph_spec(backend={"kind": "aer", "pack": 1}, shots={"qpu_seconds": 150})).results
    assert (
        results["kernels"]["final"]["test_score"] == 1
        and results["cost"]["qpu_seconds"] <= 150 < 3040 * 1024 * 250e-6 / 5
    )


def test_clustering_and_pca_losses_on_graph_7():
    x, y = (part[:40] for part in table("dataset_graph7.csv"))
    start, ideal = (qhw.Covariant(edges=GRAPH, theta=theta) for theta in (0.1, np.pi / 2))
    assert [loss_at(m, x, None, loss="cluster", eta=0)[0] for m in (start, ideal)] == pytest.approx(
        [0.9106, 0.5559], abs=1e-4
    )
    found = qhw.train(start, x, loss="cluster", eta=0)
    assert found.loss == pytest.approx(0.5516, abs=1e-4)
    assert qhw.train(start, x, loss="pca", eta=0, task={"components": 1}).loss == pytest.approx(0.3304, abs=1e-4)
    kernel = qhw.ideal_kernel(qhw.Covariant(edges=GRAPH, theta=float(found.weights[0])), x)
    assert adjusted_rand_score(y, kernel_clusters(kernel, 2, 0)) == 1


def test_the_tutorial_of_qiskit_machine_learning():
    x, y = (part[:40] for part in table("ad_hoc_seed12345.csv"))
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("theta"), [0, 1])
    circuit.compose(zz_feature_map(2), inplace=True)
    losses = [
        loss_at(qhw.Circuit(source=circuit, trainable=["theta"], weights=theta), x, y)[0]
        for theta in (0, np.pi / 2, np.pi)
    ]
    assert losses == pytest.approx([9.0998, 14.4306, 13.6855], abs=1e-4)
    found = qhw.train(qhw.Circuit(source=circuit, trainable=["theta"], weights=np.pi / 2), x, y, restarts=5)
    assert found.loss == pytest.approx(8.89, abs=0.005)


def test_cosets_without_noise_have_unit_overlap_within_a_class():
    x, y = cosets(12, 7, GRAPH, 0, np.random.default_rng(0))
    kernel = qhw.ideal_kernel(qhw.Covariant(edges=GRAPH, theta=np.pi / 2), x)
    assert kernel[y[:, None] == y] == pytest.approx(1) and kernel[y[:, None] != y].max() < 0.5


def test_the_qaoa_embedding_of_pennylane():
    feature_map = qhw.QAOA(weights=[0.1, -0.3, 1.5, 3.1, 0.2, -2.8])
    encoding = encode(feature_map, 2)
    assert reduced_vectors(encoding, encoding.angles(np.array([[1.0, 2.0]]), 1))[0][0, 0, 2] == pytest.approx(
        0.496286, abs=1e-6
    )
    assert qhw.ideal_kernel(feature_map, [[1, 2]], [[0.5, -1]])[0, 0] == pytest.approx(0.150295, abs=1e-6)


def test_fidelities_do_not_determine_the_trace_distance():
    distances = [
        helstrom.sign_operator((1 - overlap) * np.eye(3) + overlap, np.array([0.5, 0.5, -1]))[0]
        for overlap in (0.5, -0.5)
    ]
    assert distances == pytest.approx([0.843070, 0.75], abs=1e-6)


def test_metric_learning_of_lloyd_et_al():
    x = np.r_[np.linspace(-0.8, 0.8, 20), np.linspace(-2, -1.2, 10), np.linspace(1.2, 2, 10)][:, None]
    y, encoding = np.arange(40) < 20, encode(qhw.QAOA(reps=4), 1)
    found = qhw.train(qhw.QAOA(reps=4), x, y, loss="hilbert_schmidt", steps=300)
    states = program(encoding).states(encoding.angles(x, 1, found.weights))
    gram, weights = states.conj() @ states.T, helstrom.class_weights(y)
    assert (found.loss, helstrom.sign_operator(gram, weights)[0]) == pytest.approx((0.2056, 0.8913), abs=2e-4)
    assert ((helstrom.helstrom_scores(gram, y) > 0) == y).all() and ((np.abs(gram) ** 2 @ weights > 0) == y).all()


def test_non_markovianity():
    assert damping("amplitude", np.array([0.1, 0.5, 1, 2, 3]))[1] == pytest.approx(
        [0.947028, 0.194791, 0.045166, 0, 0], abs=1e-6
    )
    assert damping("phase", np.array([0.25, 0.4, 0.5, 0.75]))[1] == pytest.approx(
        [0, 0.087950, 0.194791, 0.491027], abs=1e-6
    )
    for channel, power in (("amplitude", 4), ("phase", 2)):
        assert qhw.ideal_kernel(qhw.Damping(channel=channel), [[0.3], [1.2]])[0, 1] == pytest.approx(
            np.cos(0.45) ** power
        )


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ({"outer": "linear"}, [8.8e-5, 5.0e-5, 6.4e-4, 6.3e-4]),
        ({"outer": "polynomial", "offset": 0.1}, [5.1e-5, 3.1e-5, 1.2e-4, 5.6e-5]),
        ({"outer": "exponential", "sigma": 3}, [1.1e-4, 1.3e-7, 9.1e-5, 7.9e-9]),
    ],
)
def test_outer_functions_of_tancara_et_al(kernel, expected):
    errors = []
    for channel in ("amplitude", "phase"):
        for task in ({"kind": "svr", "C": 10, "epsilon": 0.01}, {"kind": "ridge", "ridge": 1e-3, "intercept": False}):
            spec = {
                "data": {"source": f"{channel}_damping"},
                "feature_map": qhw.Damping(channel=channel),
                "compare": [],
            }
            result = qhw.run({**spec, "kernel": kernel, "task": task})
            errors.append((1 - result.results["kernels"]["final"]["test_score"]) * result.kernels["y_test"].var())
    assert errors[1::2] == pytest.approx(expected[1::2], rel=0.04)
    assert errors[::2] == pytest.approx(expected[::2], rel=0.1)  # SVR's solver stops at a tenth of epsilon


@pytest.mark.parametrize(
    ("feature_map", "before", "after"),
    [(qhw.Gaussian(), 0.38, 0.03), (qhw.Product(reps=1, bandwidth=0.5), 0.59, 0.015)],
)
def test_mlkrr_finds_the_planted_direction(feature_map, before, after):
    x = np.random.default_rng(0).uniform(-1, 1, (280, 4))
    np.savez("rows.npz", x=x, y=np.sin(3 * (x[:, 0] + x[:, 1])))
    data = {"source": "rows.npz", "train": 80, "test": 200, "scale": "none"}
    spec = {"data": data, "feature_map": feature_map, "task": {"kind": "ridge", "ridge": 1e-3}, "compare": []}
    result = qhw.run({**spec, "training": {"loss": "ridge", "parameters": ["matrix"]}})
    scores = np.array(
        [found["test_score"] for found in (result.results["untrained"], result.results["kernels"]["final"])]
    )
    errors = np.sqrt((1 - scores) * result.kernels["y_test"].var())
    assert errors[0] == pytest.approx(before, rel=0.35) and errors[1] < after
    assert {feature["name"] for feature in result.results["training"]["features"][:2]} == {"column 0", "column 1"}


def test_kernel_pca_is_scikit_learns():
    x = np.random.default_rng(0).normal(size=(30, 3))
    kernel = qhw.ideal_kernel(qhw.IQP(), x, x[:20])
    expected = KernelPCA(3, kernel="precomputed").fit(kernel[:20]).transform(kernel)
    np.testing.assert_allclose(np.abs(kernel_pca(kernel, 3)[0]), np.abs(expected), atol=1e-9)
