"""An estimator's output for a row depends on no other row or call, on a sampled backend too."""

from typing import get_args

import numpy as np
import pytest
from sklearn.utils import estimator_checks

import qhw
from qhw import estimators
from qhw.execution.collector import Collector
from qhw.spec.models import Kernel, PsdMethod
from tests.support.backends import LabWithArchive

SAMPLED_PARAMETERS = {"backend": {"kind": "aer", "device": {"qubits": 7}, "pack": 1}, "shots": 200, "folder": "entries"}
KERNEL_SECTIONS = [
    {key: value} for key in ("kind", "circuit") for value in get_args(Kernel.model_fields[key].annotation)[1:]
]
ROWS = np.random.default_rng(0).normal(size=(48, 2))


@pytest.mark.parametrize(
    "check", [estimator_checks.check_methods_sample_order_invariance, estimator_checks.check_methods_subset_invariance]
)
@pytest.mark.parametrize("name", estimators.__all__)
def test_estimator_passes_invariance_check_on_sampled_backend(name, check):
    check(name, getattr(estimators, name)(**SAMPLED_PARAMETERS))


@pytest.mark.parametrize(
    "parameters",
    [
        *({"kernel": kernel} for kernel in KERNEL_SECTIONS),
        *({"mitigation": {"psd": method}} for method in get_args(PsdMethod)),
        {"mitigation": {"rescale": "none"}},
    ],
    ids=str,
)
def test_transform_gives_same_row_in_every_batch(parameters):
    transformer = estimators.QuantumKernel(qhw.IQP(), **SAMPLED_PARAMETERS, **parameters).fit(ROWS[:44])
    fitted_rows = transformer.transform(ROWS[:44])
    first_new_row = transformer.transform(ROWS[44:45])
    mixed_batch = transformer.transform(ROWS[[47, 3, 44, 0]])
    np.testing.assert_allclose(mixed_batch[1:], np.vstack([fitted_rows[3], first_new_row, fitted_rows[0]]), atol=1e-6)


@pytest.fixture
def interrupted_kernel(monkeypatch):
    """A kernel on a paid backend whose request for ROWS[:12] was interrupted after its first job."""
    backend = LabWithArchive(max_circuits=40)
    parameters = {"kind": "qiskit", "device": backend, "twirling": False}
    kernel = estimators.QuantumKernel(qhw.IQP(), backend=parameters, shots=50, max_qpu_seconds=600, folder="entries")
    submit_job = Collector._send

    def submit_first_job(*arguments, **keywords):
        if backend.jobs:
            raise KeyboardInterrupt
        return submit_job(*arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Collector, "_send", submit_first_job)
        kernel.evaluate(ROWS[:12])
    return kernel


def count_measured_entries(directory):
    return sum(int((np.load(file)["kind"] == 0).sum()) for file in directory.rglob("counts/*.npz"))


def test_evaluate_measures_only_requested_entry_after_interrupted_request(interrupted_kernel, tmp_path):
    kernel = interrupted_kernel
    entry_count = count_measured_entries(tmp_path)
    kernel.evaluate(ROWS[20:22])
    assert count_measured_entries(tmp_path) == entry_count + 1


def test_evaluate_resumes_interrupted_request_when_repeated(interrupted_kernel, tmp_path):
    kernel = interrupted_kernel
    kernel.evaluate(ROWS[:13])
    assert count_measured_entries(tmp_path) == 13 * 12 // 2
