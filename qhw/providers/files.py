"""Jobs as files: qhw writes circuits to an outbox, and reads the counts that the user puts in an inbox."""

import copy
import io
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from qiskit import QuantumCircuit, qpy, transpile
lazy from qiskit import qasm2, qasm3

from qhw.circuits.compiler import Compiled
from qhw.circuits.template import ONE_QUBIT_BASIS
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.common.files import decode, read_bytes, write_bytes
from qhw.providers.base import Job, Limits, Provider, Status, Traits
from qhw.providers.twirling import MAX_CIRCUITS, TWIRLS, BadCounts, Outcomes, TwirledJob
from qhw.store.counts import Counts
from qhw.store.folder import Folder
from qhw.store.inbox import MAX_INBOX_BYTES, find_replaced_jobs, get_inbox_path
from qhw.store.ledger import TO_DO
from qhw.store.manifest import counts_file

MAX_SHOTS_A_CIRCUIT = 10_000  # which most services take
READABLE = 0.75  # a bit that agrees with its calibration less often says nothing about the order


def _on_whole_device(circuit: Any, compiled: Compiled) -> Any:
    """Translate to the device's gates, with wire k as its qubit k."""
    wide = QuantumCircuit(len(compiled.device.qubits), circuit.num_clbits).compose(circuit)
    basis = {*ONE_QUBIT_BASIS, *(op.name for op in compiled.template.ops)}
    return transpile(wide, basis_gates=sorted(basis), optimization_level=0)


def check_order(twirled: TwirledJob, found: Outcomes) -> None:
    """Raise BadCounts if the counts contradict what is known of their circuits.

    Calibration circuits prepare known bits, and the twirls of one row agree once their flips are undone.
    """
    job, calibrates = twirled.job, twirled.calibrates
    ones = [np.bincount(found.circuit, found.counts * bit, twirled.size) for bit in found.bits.T]
    means = np.column_stack(ones) / twirled.shots
    by_row = means.reshape(len(job.circuits), job.twirls, -1)
    # The median of an even number lies halfway between two equal groups, and would hide two swapped twirls of four.
    reference_twirls = by_row[:, :-1] if job.twirls > 2 and job.twirls % 2 == 0 else by_row
    expected = np.repeat(np.median(reference_twirls, axis=1), job.twirls, axis=0)
    expected[calibrates] = (twirled.prepared_bits ^ twirled.flips)[calibrates]
    off = np.abs(means - expected)
    readable = 1 - off[calibrates].mean(axis=0) > READABLE
    if readable.mean() < 2 / 3:
        raise BadCounts(
            "its calibration circuits do not read the bits that they prepare. These are another job's counts, or the "
            "circuits or their bits are in another order; bit 0 is the rightmost"
        )
    strays = (off[:, readable] > 0.4 + 2 / math.sqrt(twirled.shots)).mean(axis=1) >= 0.25
    if places := np.flatnonzero(strays[twirled.order]).tolist():
        raise BadCounts(
            f"the counts at place {', '.join(map(str, places[:6]))} (from 0) do not fit their circuits, so they seem "
            "to be out of order"
        )


class FilesProvider(Provider):
    traits = Traits(external=True, simulated=None, modelled=False, finds_by_tag=False, answers_itself=False)
    _folder = Path()

    @property
    def limits(self) -> Limits:
        twirls = TWIRLS if self.settings.backend.twirling else 1
        return Limits(MAX_CIRCUITS // twirls, MAX_SHOTS_A_CIRCUIT * twirls, twirls)

    def within(self, folder: Path) -> Self:
        bound = copy.copy(self)
        bound._folder = folder
        return bound

    def _get_outbox_path(self, file_name: str) -> Path:
        return self._folder / "outbox" / file_name

    def _write_outbox(self, job: Job) -> None:
        twirled = TwirledJob(job)
        circuits = twirled.circuits(lambda circuit: _on_whole_device(circuit, job.compiled))
        if (language := self.settings.backend.format) != "qpy":
            for circuit in circuits:
                text = qasm2.dumps(circuit) if language == "qasm2" else qasm3.dumps(circuit)
                text = f"{text.rstrip()}\n// shots: {twirled.shots}\n"
                write_bytes(self._get_outbox_path(f"{circuit.name}.qasm"), text.encode())
        qpy.dump(circuits, content := io.BytesIO())
        write_bytes(self._get_outbox_path(f"{job.name}.qpy"), content.getvalue())  # last: it marks the job as written

    def _has_requested_format(self, job: Job) -> bool:
        """Return whether the outbox holds the job in `backend.format`."""
        if (language := self.settings.backend.format) == "qpy":
            return True
        header = f"OPENQASM {language.removeprefix('qasm')}".encode()
        twirled = TwirledJob(job)
        # The first and the last file, since an interrupted rewrite leaves both formats.
        paths = [self._get_outbox_path(f"{twirled.get_circuit_name(index)}.qasm") for index in (0, twirled.size - 1)]
        return all(path.exists() and read_bytes(path, MAX_INBOX_BYTES).startswith(header) for path in paths)

    def _reload_counts(self, job: Job) -> None:
        """Read the job's inbox file again. Stored counts that differ from it are kept in counts/replaced/."""
        store, file_name = Folder(self._folder), counts_file(job.name)
        counts, stored_counts = self.fetch(job.name, job), store.counts(job.name)
        has_same_outcomes = np.array_equal(counts.outcomes, stored_counts.outcomes)
        if not has_same_outcomes or (counts.table != stored_counts.table).nnz:
            stored_arrays = stored_counts.arrays()
            store.write_arrays(f"counts/replaced/{job.name}-{digest(stored_arrays)[:8]}.npz", stored_arrays)
            store.clear_derived()
        store.write_arrays(file_name, counts.arrays())

    def synchronize_files(self, jobs: list[Job]) -> None:
        replaced_jobs = find_replaced_jobs(self._folder, includes_unverified=True)
        for job in jobs:
            if self._get_outbox_path(f"{job.name}.qpy").exists() and not self._has_requested_format(job):
                self._write_outbox(job)
            if job.name in replaced_jobs:
                self._reload_counts(job)

    def submit(self, job: Job, tag: str, limit_seconds: float) -> str:
        self._write_outbox(job)
        get_inbox_path(self._folder, job.name).parent.mkdir(exist_ok=True)
        return job.name

    def status(self, remote: str) -> Status:
        if get_inbox_path(self._folder, remote).exists():
            return Status("done", 0.0)
        if not self._get_outbox_path(f"{remote}.qpy").exists():  # the same circuits are then written again
            return Status("failed", 0.0, "its file was gone")
        return Status("queued", reason=f"{TO_DO} of outbox/{remote}.qpy, and save their counts as inbox/{remote}.json.")

    def fetch(self, remote: str, job: Job) -> Counts:
        path, twirled = get_inbox_path(self._folder, remote), TwirledJob(job)
        content = read_bytes(path, MAX_INBOX_BYTES)
        text = decode(content, path)
        try:
            results = json.loads(text, parse_int=float)  # an integer of any length is then a count out of range
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON ({error}). Save the list of counts with json.dump.") from None
        try:
            check_order(twirled, found := twirled.outcomes(results))
        except BadCounts as error:
            raise InputError(
                f"{path}: {error}. Nothing was changed. Put there the counts of every circuit of outbox/{remote}.qpy, "
                "in that order, and repeat the command."
            ) from None
        return replace(twirled.counts(found), source_digest=digest(content))
