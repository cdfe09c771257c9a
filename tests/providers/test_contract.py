"""One suite for every provider."""

from pathlib import Path

import numpy as np
import pytest
from qiskit.providers import JobStatus

import qhw
from qhw.devices.snapshots import from_ibm, write_calibration
from qhw.execution.apparatus import Apparatus
from qhw.execution.measurer import Measurer
from qhw.execution.options import Options
from qhw.mitigation.stages import Shape
from qhw.providers.table import PROVIDERS, traits_of
from qhw.spec.loading import load_spec
from qhw.store.counts import Kind
from qhw.store.folder import Folder
from qhw.study.study import Study
from tests.support import off_diagonal, small, textbook
from tests.support.backends import LabWithArchive, answer_outbox, noisy_generic
from tests.support.standin import documents


def backends():
    """For each row of the table, the backends that stand for it."""
    write_calibration(Path("small.json"), from_ibm(*documents("ibm_small")))
    return {
        "exact": {"kind": "exact"},
        "aer": {"kind": "aer", "device": "small.json"},
        "ibm": {"kind": "ibm", "device": "small"},
        "qiskit": {"kind": "qiskit", "device": noisy_generic(), "pack": 1},
        "qiskit, remote": {"kind": "qiskit", "device": LabWithArchive(noisy=True), "pack": 1},
        "files": {"kind": "files", "device": {"qubits": 3, "gate": "cx"}, "pack": 1},
    }


KINDS = [*PROVIDERS, "qiskit, remote"]


def spec_on(name):
    backend = backends()[name]
    return small(
        backend["kind"], data={"train": 8, "test": 3, "features": 2}, backend=backend, shots={"per_entry": 256}
    )


@pytest.mark.parametrize("kind", ["exact", *KINDS])
def test_one_spec_gives_one_kernel_within_shot_noise(service, kind):
    result = qhw.run(spec_on(kind), "run", yes=True)
    if answer_outbox("run", noisy_generic()):
        result = qhw.run(spec_on(kind), "run")
    arrays = result.kernels
    x = np.vstack([arrays["x_train"], arrays["x_test"]])
    truth = textbook.kernel(textbook.circuit(qhw.IQP(bandwidth=0.3), row) for row in x)[:, :8]
    np.testing.assert_allclose(np.vstack([arrays["ideal_train"], arrays["ideal_test"]]), truth, atol=1e-10)
    assert np.linalg.eigvalsh(arrays["final_train"])[0] > -1e-9 and arrays["final_test"].shape == (3, 8)
    assert qhw.plan(spec_on(kind)).cost["shots"] == result.results["cost"]["shots"]
    if kind == "exact":
        assert (arrays["final_train"] == arrays["ideal_train"]).all() and "raw_train" not in arrays
        return
    errors = np.r_[off_diagonal(arrays["rescaled_train"] - truth[:8]), (arrays["rescaled_test"] - truth[8:]).ravel()]
    z = errors / np.r_[off_diagonal(arrays["stderr_train"]), arrays["stderr_test"].ravel()]
    assert np.abs(z).max() < 4 and 0.6 < z.std() < 1.4 and arrays["raw_train"].diagonal().mean() < 0.995


@pytest.mark.parametrize("kind", KINDS)
def test_the_life_of_a_job(service, kind):
    study = Study.of(load_spec(spec_on(kind), {"backend.twirling": False}))
    apparatus = Apparatus.compile(study.settings, study.encoding, study.device, False, Options())
    backend, request = apparatus.provider, study.scheme.request_kernel(study.encoding, study.angles, Shape(4, 4))
    built = Measurer(Folder(Path()), apparatus, Options()).round("r", 200, lambda: request)
    (job,) = built.jobs(apparatus.compiled, apparatus.observable)
    backend.prepare([job])
    assert backend.find("one") == []
    remote = backend.submit(job, "one", 60)
    answer_outbox(".")
    assert backend.find("one") == [remote] * backend.traits.finds_by_tag and backend.status(remote).state == "done"
    counts, again = backend.fetch(remote, job), backend.fetch(remote, job)
    assert (counts.table.sum(axis=1) == 200).all() and (counts.table != again.table).nnz == 0
    ones = counts.table @ counts.outcomes.mean(axis=1) / 200
    calibration = counts.circuits.kind == Kind.READOUT
    np.testing.assert_allclose(ones[calibration], counts.circuits.first[calibration], atol=0.12)
    service.queue_seconds = 100
    if kind == "qiskit, remote":
        backend.backend.new_state = JobStatus.QUEUED
    backend.cancel(second := backend.submit(job, "two", 60))
    assert backend.status(second).state in ("cancelled", "failed") or not backend.traits.answers_itself


@pytest.mark.parametrize("kind", KINDS)
def test_consent_is_needed_exactly_where_jobs_are_charged(service, kind):
    spec, asked = spec_on(kind), []
    qhw.run(spec, "run", yes=lambda plan: not asked.append(plan), wait=False)
    assert len(asked) == traits_of(load_spec(spec).backend).charges == (kind in ("ibm", "qiskit, remote"))


@pytest.mark.parametrize("kind", ["ibm", "qiskit", "files"])
@pytest.mark.parametrize(("name", "features"), [("pauli", 2), ("reuploading", 2), ("amplitude", 4)])
def test_published_maps_run_on_every_provider(service, kind, name, features):
    changes = {"feature_map": {"kind": name}, "data.features": features, "data.scale": "standard", "compare": []}
    result = qhw.run(spec_on(kind), "run", overrides=changes, yes=True)
    if answer_outbox("run", noisy_generic()):
        result = qhw.run(spec_on(kind), "run", overrides=changes)
    ideal, final = (off_diagonal(result.kernels[f"{stage}_train"]) for stage in ("ideal", "final"))
    assert np.sqrt(np.mean((final - ideal) ** 2)) < min(0.06, ideal.std() / 2)


def test_a_paper_lists_the_jobs_of_every_fold(service):
    folded = qhw.run(spec_on("ibm"), overrides={"folds": 2, "data.train": 12, "data.test": None}, yes=True)
    record = (qhw.paper(folded) / "record.tex").read_text().replace(r"\allowbreak{}", "")
    assert len(service.jobs) >= 2 and all(job in record for job in service.jobs)
