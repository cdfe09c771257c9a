"""Counts that exist are never bought again, whoever asks for them, and a bug is not reported as damage."""

from pathlib import Path

import numpy as np
import pytest
from qiskit_aer.noise import NoiseModel, depolarizing_error

import qhw
from qhw.estimators import QuantumKernel
from qhw.experiment import analysing
from qhw.report import tables
from tests.support import small

ROWS = {"train": 6, "test": 2, "features": 2}
PLAIN = {"device": "small", "twirling": False}
X = np.random.default_rng(0).normal(size=(5, 2))


@pytest.fixture
def on_ibm(service):
    return small("ibm", data=ROWS, backend=PLAIN, shots=100)


def test_an_estimators_counts_serve_every_mitigation(service):
    kernels = [
        QuantumKernel(backend={"kind": "ibm", **PLAIN}, shots=200, max_qpu_seconds=60, mitigation=mitigation).evaluate(
            X
        )
        for mitigation in ({}, {"readout": "none", "rescale": "none"}, {"rescale": "none"})
    ]
    assert len(service.jobs) == 1 and kernels[1].mean() < kernels[2].mean() < kernels[0].mean()


def test_an_unrescaled_estimator_has_the_runs_diagonal():
    backend = {"kind": "aer", "device": {"qubits": 3, "two_qubit_error": 0.02}}
    settings = {"backend": backend, "shots": "exact", "mitigation": {"rescale": "none", "psd": "none"}}
    data = {"source": "normal", "train": 8, "test": 0, "features": 3}
    arrays = qhw.run({"data": data, "feature_map": qhw.IQP(), **settings}).kernels
    own = QuantumKernel(qhw.IQP(), **settings).evaluate(arrays["x_train"])
    np.testing.assert_allclose(own, arrays["final_train"], atol=0.02)
    assert own.diagonal().max() < 0.9


@pytest.mark.parametrize("sweep_first", [False, True])
def test_a_run_and_a_sweep_share_their_counts(service, on_ibm, sweep_first):
    specs = [on_ibm, {**on_ibm, "sweep": {"mitigation.psd": ["clip", "shift"]}}][:: -1 if sweep_first else 1]
    first, second = qhw.run(specs[0], yes=True), qhw.run(specs[1])
    assert first.complete and second.complete and len(service.jobs) == 1
    # A larger budget adds to those counts, and what it spends shows in that folder.
    more = qhw.run({**specs[1], "shots": 300}, yes=True)
    assert len(service.jobs) == 2 and [job["state"] for job in qhw.status(more)["jobs"]] == ["collected"] * 2


def test_counts_taken_for_a_tolerance_serve_a_later_sweep(service, on_ibm):
    for sweep in ({"mitigation.tolerance": [0, 1]}, {"mitigation.psd": ["clip", "shift"]}):
        assert qhw.run({**on_ibm, "sweep": sweep}, "sweep", yes=True).complete
    assert len(service.jobs) == 1


def test_the_order_of_a_sweeps_points_changes_no_result():
    spec = small("aer", data={**ROWS, "train": 20, "features": 3}, feature_map=qhw.Product(), shots="exact")
    forwards, backwards = (
        [row["rmse"] for row in qhw.run({**spec, "sweep": {"mitigation.tolerance": order}}, str(order[0])).rows]
        for order in ([0, 1], [1, 0])
    )
    assert forwards == backwards[::-1]


def test_predicting_asks_for_a_noise_model_from_python_again():
    noise, row = NoiseModel(), [[5.1, 3.5, 1.4, 0.2]]
    noise.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), "cz")
    backend = {"kind": "aer", "device": {"qubits": 2}, "noise": {"model": noise}}
    data = {"source": "iris", "train": 30, "test": 3, "features": 2}
    result = qhw.run({"data": data, "feature_map": qhw.IQP(bandwidth=0.3), "backend": backend, "compare": []})
    with pytest.raises(qhw.InputError, match="Give it again"):
        qhw.predict(result, row)
    assert list(qhw.predict(result, row, overrides={"backend.noise.model": noise})) in ([0], ["setosa"])


def test_a_bug_shows_its_traceback(monkeypatch):
    result = qhw.run(small("aer"))
    for module, name in ((analysing, "check_classes"), (tables, "stage_table")):
        monkeypatch.setattr(module, name, lambda *_: {}["a bug"])
    for call in (lambda: qhw.analyze(result), lambda: result.table):
        with pytest.raises(KeyError, match="a bug"):
            call()


def test_a_trial_on_a_tiny_file_keeps_its_usual_split():
    Path("tiny.csv").write_text("a,b,label\n" + "".join(f"{i / 3},{i * i % 5},{'xy'[i % 2]}\n" for i in range(8)))
    sizes = qhw.run({"data": {"source": "tiny.csv", "label": "label"}, "feature_map": qhw.IQP()}, small=True).results[
        "data"
    ]
    assert sizes["train"] + sizes["test"] == 8
