"""The feature maps written out in Qiskit from their formulas, sharing nothing with qhw."""

import itertools

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping, zz_feature_map
from qiskit.quantum_info import Statevector

import qhw

MAPS = [
    qhw.IQP(bandwidth=0.4),
    qhw.IQP(bandwidth=0.7, alpha=0.5, reps=3),
    qhw.ClassicalIQP(bandwidth=0.3),
    qhw.ClassicalIQP(bandwidth=0.3, reps=2, alpha=1),
    qhw.Product(bandwidth=0.2),
    qhw.Heisenberg(bandwidth=0.2),
    qhw.Heisenberg(bandwidth=0.2, bond="authors", reps=3),
    *(
        qhw.ZZ(bandwidth=0.2, entanglement=name)
        for name in ("full", "linear", "reverse_linear", "circular", "pairwise", "sca")
    ),
    qhw.ZZ(bandwidth=0.2, entanglement=[[0, 3], [2, 1]], reps=3),
    qhw.Covariant(theta=0.9),
    qhw.Covariant(edges=[[1, 0]]),
]


def circuit(spec, x):
    """For a row of numbers, or of Parameters."""
    b, n = bandwidth_of(spec), len(x) // 2 if spec.kind == "covariant" else len(x)
    out = QuantumCircuit(n)
    if spec.kind == "zz":
        pairs = spec.entanglement
        pairs = pairs if isinstance(pairs, str) else {1: [(q,) for q in range(n)], 2: list(map(tuple, pairs))}
        return zz_feature_map(n, spec.reps, pairs, parameter_prefix="zz").assign_parameters([b * value for value in x])
    if spec.kind == "covariant":
        for qubit, theta in enumerate(np.broadcast_to(spec.theta, n)):
            out.ry(theta, qubit)
        for edge in itertools.pairwise(range(n)) if spec.edges == "line" else spec.edges:
            out.cz(*edge)
        for qubit in range(n):
            out.rz(-2 * b * x[2 * qubit + 1], qubit)
            out.rx(-2 * b * x[2 * qubit], qubit)
        return out
    for layer in range(spec.reps):
        if layer == 0 or spec.kind == "iqp":
            out.h(range(n))
        for qubit in range(n):
            out.rz(2 * b * x[qubit], qubit)
        for j, k in itertools.combinations(range(n), 2) if "iqp" in spec.kind else ():
            out.rzz(2 * b**spec.alpha * x[j] * x[k], j, k)
        for j in range(n - 1) if spec.kind == "heisenberg" else ():
            for gate in (out.rxx, out.ryy, out.rzz):
                gate(0.5 if spec.bond == "textbook" else 1.0, j, j + 1)
            if spec.bond == "authors":
                out.x([j, j + 1])
    return out


def kernel(circuits):
    states = np.array([Statevector(bound).data for bound in circuits])
    return np.abs(states.conj() @ states.T) ** 2


def slattery_data(seed, points, features, beta=1.0):
    """The samples of Slattery et al.: inverse CDF of row-major uniforms, then z-scores."""
    from scipy.stats import gennorm

    x = gennorm.ppf(np.random.RandomState(seed).uniform(size=(points, features)), beta)
    return (x - x.mean(axis=0)) / x.std(axis=0)


def random_map(rng, qubits, features, gates=25):
    """Any standard gates, with angles that are numbers or expressions."""
    x, circuit = ParameterVector("x", features), QuantumCircuit(qubits)
    choices = [
        g
        for g in get_standard_gate_name_mapping().values()
        if hasattr(g, "inverse") and hasattr(g, "control") and 0 < g.num_qubits <= min(qubits, 3)
    ]
    for at, parameter in enumerate(x):
        circuit.ry(parameter, at % qubits)
    for _ in range(gates):
        gate = choices[rng.integers(len(choices))]
        a, b = (x[int(at)] for at in rng.integers(features, size=2))
        forms = [rng.normal(), a, 2 * a * b - 1, (a - 0.5).sin() / 3, abs(b) ** 2]
        angles = [forms[rng.integers(len(forms))] for _ in gate.params]
        circuit.append(gate.base_class(*angles), rng.permutation(qubits)[: gate.num_qubits].tolist())
    return circuit


def engineered_rows(seed, points=450):
    """Labels along the direction in which an IQP kernel differs most from a classical one (Huang et al. 2021)."""
    x = np.random.default_rng(seed).uniform(-np.pi / 2, np.pi / 2, (points, 3))
    values, vectors = np.linalg.eigh(qhw.ideal_kernel(qhw.IQP(bandwidth=1.0), x))
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    classical = np.exp(-((x[:, None] - x) ** 2).sum(axis=2))
    scores = root @ np.linalg.eigh(root @ np.linalg.solve(classical + 1.1 * np.eye(points), root))[1][:, -1]
    return {"x": x, "y": (scores > np.median(scores)).astype(int)}


def hard_problem(seed):
    """Rows and a spec whose map is classical, varied in scale, outliers, skew and bandwidth."""
    rng = np.random.default_rng(seed)
    features, train, bandwidth = int(rng.integers(1, 5)), int(rng.choice([40, 80, 160])), 10 ** rng.uniform(-1.3, 1.2)
    x = rng.normal(size=(train + 100, features)) if seed % 2 else rng.uniform(-2, 2, (train + 100, features))
    kind = ("gaussian", "product", "classical_iqp")[seed % 3]
    # The labels are a function that this very kernel learns best.
    own = {"gaussian": qhw.Gaussian, "product": qhw.Product, "classical_iqp": qhw.ClassicalIQP}[kind]
    signal = qhw.ideal_kernel(own(bandwidth=bandwidth), x, x[:12]) @ rng.normal(size=12)
    signal = signal / signal.std() + rng.choice([0.01, 0.3]) * rng.normal(size=len(x))
    if rng.random() < 0.4:
        y = signal * 10.0 ** rng.integers(-6, 7)
        y[rng.integers(train)] *= 1e4 if rng.random() < 0.5 else 1
    else:
        y = (signal > np.quantile(signal, rng.choice([0.5, 0.85]))).astype(int)
    x[rng.integers(train), 0] *= 1e3 if rng.random() < 0.3 else 1
    unit = 10.0 ** rng.integers(-3, 4)
    data = {"train": train, "test": 100, "scale": "none"}
    return {"x": x * unit, "y": y}, {"data": data, "feature_map": {"kind": kind, "bandwidth": float(bandwidth / unit)}}


def bandwidth_of(spec):
    return spec.narrow_bandwidth if spec.bandwidth == "auto" else spec.bandwidth
