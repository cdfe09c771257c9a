"""Training against Qiskit Machine Learning's trainer. Takes the path of IBM's dataset_graph7.csv."""

import sys

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit_machine_learning.kernels import TrainableFidelityStatevectorKernel
from qiskit_machine_learning.kernels.algorithms import QuantumKernelTrainer
from qiskit_machine_learning.optimizers import SPSA

import qhw
from benchmarks.common import best_time, header, row, run
from qhw.circuits.maps import encode
from qhw.spec.models import Kernel, Task, Training
from qhw.training.gradients import Gradients
from qhw.training.losses import Loss
from qhw.training.model import Model

GRAPH = [[0, 2], [3, 4], [2, 5], [1, 4], [2, 3], [4, 6]]


def their_training(x, y):
    theta, features, circuit = Parameter("theta"), ParameterVector("x", 14), QuantumCircuit(7)
    circuit.ry(theta, range(7))
    for edge in GRAPH:
        circuit.cz(*edge)
    for qubit in range(7):
        circuit.rz(-2 * features[2 * qubit + 1], qubit)
        circuit.rx(-2 * features[2 * qubit], qubit)
    kernel = TrainableFidelityStatevectorKernel(feature_map=circuit, training_parameters=[theta])
    optimizer = SPSA(maxiter=5, learning_rate=0.1, perturbation=0.1)
    return QuantumKernelTrainer(kernel, "svc_loss", optimizer, [0.1]).fit(x, y).optimal_value


def against_their_trainer(path):
    table = np.loadtxt(path, delimiter=",")
    x, y, feature_map = table[:20, :-1], table[:20, -1], qhw.Covariant(edges=GRAPH)
    theirs, their_loss = best_time(lambda: their_training(x, y))
    whole, found = best_time(lambda: qhw.train(feature_map, x, y), 5)
    steps = next(steps for steps in range(1, 20) if qhw.train(feature_map, x, y, steps=steps).loss <= their_loss)
    ours = best_time(lambda: qhw.train(feature_map, x, y, steps=steps), 5)[0]
    header("their loss", "their time (ms)", "qhw to that loss (ms)", "ratio", "qhw's final loss", "after (ms)")
    row(f"{their_loss:.4f}", 1e3 * theirs, 1e3 * ours, theirs / ours, f"{found.loss:.4f}", 1e3 * whole)


def gradient_cost():
    header("qubits", "parameters", "points", "kernel (ms)", "loss and gradient (ms)", "ratio")
    for qubits, reps, points in ((5, 5, 40), (5, 5, 200), (9, 3, 100), (13, 2, 60)):
        x, feature_map, settings = (
            np.random.default_rng(0).normal(size=(points, qubits)),
            qhw.QAOA(reps=reps),
            Training(loss="alignment"),
        )
        model = Model(encode(feature_map, qubits), 1.0, x, settings)
        gradients = Gradients(model, Loss(settings, x, x[:, 0] > 0, Task(), Kernel(), 0), None)
        kernel = best_time(lambda m=feature_map, x=x: qhw.ideal_kernel(m, x), 15)[0]
        gradient = best_time(lambda g=gradients, n=points: g.exact(g.model.start, np.arange(n)), 15)[0]
        row(qubits, len(model.start), points, 1e3 * kernel, 1e3 * gradient, gradient / kernel)


def on_a_noisy_device(path):
    spec = {
        "data": {"source": path, "label": -1, "train": 20, "test": 20, "shuffle": False},
        "feature_map": qhw.Covariant(edges=GRAPH),
        "backend": {"kind": "aer", "device": "kingston", "pack": 1},
        "training": {},
        "shots": {"qpu_seconds": 150},
        "compare": [],
    }
    runs = [run(spec, {"seed": seed})[0] for seed in range(8)]
    a_shot = (runs[0]["cost"]["qpu_seconds"] - 2 * runs[0]["cost"]["jobs"]) / runs[0]["cost"]["shots"]
    header("seeds at accuracy 1.0", "training (QPU s)", "with the final kernel", "3040 circuits x 1024 shots")
    perfect = sum(results["kernels"]["final"]["test_score"] == 1 for results in runs)
    row(
        f"{perfect} of 8",
        runs[0]["training"]["cost"]["qpu_seconds"],
        runs[0]["cost"]["qpu_seconds"],
        3040 * 1024 * a_shot,
    )


if __name__ == "__main__":
    against_their_trainer(sys.argv[1])
    gradient_cost()
    on_a_noisy_device(sys.argv[1])
