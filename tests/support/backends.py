"""Qiskit backends for the tests, and a user who runs the circuits of an outbox."""

import json
import uuid
from pathlib import Path

from qiskit import qpy
from qiskit.providers import BackendV2, JobStatus, JobV1, Options
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

SPEC = {
    "data": {"source": "iris", "train": 9, "test": 3, "features": 3},
    "feature_map": {"kind": "iqp", "bandwidth": 0.3},
    "compare": [],
}


def noisy_generic(**settings):
    return GenericBackendV2(3, seed=1, **settings)


def answer_outbox(folder, noise_of=None):
    """Simulate every job that has no result yet, and return the files written."""
    simulator = AerSimulator(noise_model=noise_of and NoiseModel.from_backend(noise_of), seed_simulator=1)
    written = []
    for outbox in sorted(Path(folder).glob("**/outbox/*.qpy")):
        if not (inbox := outbox.parent.parent / "inbox" / f"{outbox.stem}.json").exists():
            with outbox.open("rb") as file:
                circuits = [circuit.decompose("iswap") for circuit in qpy.load(file)]
            inbox.write_text(
                json.dumps(simulator.run(circuits, shots=circuits[0].metadata["shots"]).result().get_counts())
            )
            written.append(inbox)
    return written


class LabJob(JobV1):
    def __init__(self, lab, result):
        super().__init__(lab, uuid.uuid4().hex)
        self._result, self.state = result, lab.new_state

    def submit(self):
        pass

    def result(self):
        return self._result

    def status(self):
        return self.state

    def cancel(self):
        self.state = JobStatus.CANCELLED


class Lab(BackendV2):
    """A device of a lab's own. It refuses what its Target and limits do not allow, and keeps every job."""

    def __init__(self, max_circuits=100, max_shots=1000, noisy=False):
        super().__init__(name="lab")
        self._device, self._max_circuits, self.max_shots = (
            noisy_generic(coupling_map=[[0, 1], [2, 1]]),
            max_circuits,
            max_shots,
        )
        self._noise = NoiseModel.from_backend(self._device) if noisy else None
        self.jobs, self.new_state, self.drops_reply = {}, JobStatus.DONE, False

    target = property(lambda self: self._device.target)
    max_circuits = property(lambda self: self._max_circuits)

    @classmethod
    def _default_options(cls):
        return Options(shots=100)

    def run(self, circuits, shots):
        assert len(circuits) <= self.max_circuits and shots <= self.max_shots
        for circuit in circuits:
            for item in circuit.data:
                assert self.target.instruction_supported(
                    item.name, tuple(circuit.find_bit(q).index for q in item.qubits)
                )
        job = LabJob(
            self,
            AerSimulator(seed_simulator=len(self.jobs), noise_model=self._noise).run(circuits, shots=shots).result(),
        )
        self.jobs[job.job_id()] = job
        if self.drops_reply:
            raise ConnectionError("the reply was lost")
        return job


class LabWithArchive(Lab):
    def retrieve_job(self, job_id):
        return self.jobs[job_id]
