"""Measured entries, or Bloch vectors, by the content of their rows, in a folder that every clone and process shares.

So no entry is measured twice, whatever folds and values of C ask for it.
"""

import hashlib
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from qhw.circuits.maps import Encoding
from qhw.common import Array, Json, __version__
from qhw.common.content import digest
from qhw.common.errors import QhwWarning
from qhw.devices.device import Device
from qhw.execution.apparatus import Apparatus
from qhw.execution.measurer import Measurer
from qhw.execution.options import Options
from qhw.schemes.base import Readings
from qhw.schemes.table import scheme_of
from qhw.spec.settings import Settings
from qhw.store.folder import MANIFEST, Folder
from qhw.store.ledger import LIVE, PlannedJob
from qhw.store.manifest import Manifest, counts_file


@cache
def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a folder that keeps simulated entries for the life of the process."""
    return tempfile.TemporaryDirectory(prefix="qhw-")


def _row_keys(angles: Array) -> Array:
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in np.round(angles, 12) + 0.0)
    return np.frombuffer(b"".join(digests), np.uint64)


def _pair_keys(keys: Array, first: Array, second: Array) -> Array:
    low, high = np.minimum(keys[first], keys[second]), np.maximum(keys[first], keys[second])
    return np.asarray(low * np.uint64(0x9E3779B97F4A7C15) + high)


@dataclass(frozen=True)
class EntryCache:
    root: Path
    """All that is measured under this folder shares one cap."""
    identity: Json
    settings: Settings
    encoding: Encoding
    device: Device | None
    resend_cancelled: bool

    @property
    def _folder(self) -> Folder:
        return Folder(self.root / digest(self.identity)[:12])

    @property
    def _derived(self) -> str:
        """The subfolder of the entries that this mitigation makes of the counts."""
        return f"entries/{digest(self.settings.mitigation, __version__)[:12]}"

    def _measurer(self) -> Measurer:
        folder, settings = self._folder, self.settings
        others = Folder(self.root).ledgers_beside(folder)
        options = Options(
            lambda plan: True, resend_cancelled=self.resend_cancelled, cap_is_consent=True, shared_ledgers=others
        )
        if folder.has(MANIFEST):
            return Measurer(folder, Apparatus.restore(settings, folder, options), options)
        apparatus = Apparatus.compile(settings, self.encoding, self.device, False, options)
        for note in apparatus.provider.notes(apparatus.compiled):
            warnings.warn(note, QhwWarning, stacklevel=2)
        folder.write_manifest(
            Manifest(identity=self.identity, account=settings.backend.account, **apparatus.store(folder))
        )
        return Measurer(folder, apparatus, options)

    def _read_request(self, name: str) -> tuple[Array, tuple[Array, Array] | None, Array]:
        """Return a stored request's angles, its pairs of row indices if it has any, and the keys of its entries."""
        arrays = self._folder.read_arrays(f"requests/{name}.npz")
        row_keys = _row_keys(arrays["angles"])
        pairs = (arrays["first"], arrays["second"]) if "first" in arrays else None
        return arrays["angles"], pairs, _pair_keys(row_keys, *pairs) if pairs else row_keys

    def _answer(self, name: str) -> None:
        """Mitigate the counts of a stored request, and measure them first if they are missing."""
        angles, pairs, keys = self._read_request(name)
        request = scheme_of(self.settings.kernel).request(self.encoding, angles, pairs)
        found = self._measurer().read(name, request, self.settings.shots.per_entry or 0)
        for note in found.notes:
            warnings.warn(note, QhwWarning, stacklevel=2)
        arrays = {"keys": keys, "values": found.values, "errors": np.sqrt(found.variance)}
        # An entry keeps the value that it had first, even if an overlapping request completes later.
        arrays |= {"diagonal": np.array([found.diagonal]), "sequence": np.array(len(self._list_answered_files()))}
        self._folder.write_arrays(f"{self._derived}/{name}.npz", arrays)

    def _list_answered_files(self) -> list[Path]:
        return list(self._folder.path.glob(f"{self._derived}/*.npz"))

    def _complete_requests(self, required_keys: Array) -> None:
        """Answer the requests that an interrupted call, or one with another mitigation, began for `required_keys`.

        A request with unsubmitted jobs is resumed only if all of its entries are required.
        """
        directory, job_groups = self._folder, dict[str, list[PlannedJob]]()
        for job in directory.ledger.jobs():
            job_groups.setdefault(job.name.rpartition("-")[0], []).append(job)
        queued_jobs = {attempt.job for attempt in directory.ledger.attempts() if attempt.state in LIVE}
        for name, jobs in job_groups.items():
            if directory.has(f"{self._derived}/{name}.npz") or any(job.withdrawn for job in jobs):
                continue
            is_required = np.isin(self._read_request(name)[2], required_keys)
            is_submitted = [job.name in queued_jobs or directory.has(counts_file(job.name)) for job in jobs]
            if (is_required.any() and all(is_submitted)) or (is_required.all() and any(is_submitted)):
                self._answer(name)

    def _known(self) -> dict[str, Array]:
        """Return the arrays of all answered requests, joined in the order in which they were answered."""
        parts = [self._folder.read_arrays(f"{self._derived}/{file.name}") for file in self._list_answered_files()]
        parts.sort(key=lambda part: int(part["sequence"]))
        return {
            name: np.concatenate([part[name] for part in parts] or [np.empty(0, np.uint64)])
            for name in ("keys", "values", "errors", "diagonal")
        }

    def _recall(self, keys: Array, request: Callable[[Array], dict[str, Array]]) -> tuple[Array, Array, float]:
        """Return values and errors by key, and the value of a point with itself.

        `request` is given the places of those that have yet to be measured.
        """
        wanted, examples, place_of = np.unique(keys, return_index=True, return_inverse=True)
        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / ".lock"):
            known = self._known()
            if len(missing_keys := np.setdiff1d(wanted, known["keys"])):
                self._complete_requests(missing_keys)
                known = self._known()
            if (new := ~np.isin(wanted, known["keys"])).any():
                name = "ask" + digest(wanted[new])[:12]
                if not self._folder.has(file := f"requests/{name}.npz"):
                    self._folder.write_arrays(file, request(examples[new]))
                self._answer(name)
                known = self._known()
        order = np.argsort(known["keys"], kind="stable")
        places = order[np.searchsorted(known["keys"][order], wanted)[place_of]]
        diagonal = float(known["diagonal"][0]) if len(known["diagonal"]) else 1.0
        return known["values"][places], known["errors"][places], diagonal

    def entries(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return the mitigated entries [row, column] of two tables of angles, and their independent errors.

        Equal rows give 1, or without rescaling the mean survival of the first request.
        """
        angles, count = np.vstack([rows, columns]), len(rows)
        keys = _row_keys(angles)
        differ = keys[:count, None] != keys[count:]
        kernel, stderr = np.ones(differ.shape), np.zeros(differ.shape)
        if (scheme := scheme_of(self.settings.kernel)).unit == "point":  # its noise is shared along rows
            values, errors, _ = self._recall(keys, lambda new: {"angles": angles[new]})
            left, right = (Readings(values[part], errors[part] ** 2) for part in (slice(count), slice(count, None)))
            return np.where(differ, scheme.compare(left, right, self.settings.kernel), kernel), stderr
        first, second = np.nonzero(differ)
        kernel[differ], stderr[differ], kernel[~differ] = self._recall(
            _pair_keys(keys, first, second + count),
            lambda new: {"angles": angles, "first": first[new], "second": second[new] + count},
        )
        return kernel, stderr
