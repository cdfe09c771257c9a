"""A run folder's files. docs/run-folders.md describes the format."""

import json
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from qhw.common import Array, Json
from qhw.common.content import digest
from qhw.common.errors import InputError, QhwError
from qhw.common.files import copy, read_arrays, read_bytes, share, write_arrays, write_bytes, write_json
from qhw.store.ledger import TO_DO, Ledger, State
from qhw.store.manifest import Manifest, PlannedRound, Record, SweepListing, counts_file
lazy from qhw.store.counts import Counts

FORMAT = 1
MANIFEST = "run.json"
SWEEP_MANIFEST = "sweep.json"
PROBE = "probe.json"
DERIVED = ("report.html", "results.json", "kernels.npz")
AFTER_MANIFEST = ("ledger.sqlite", "rounds", "heads", "predictions", "ideal", "results.json")
_CANCELLED, _INTERIM = ".cancelled", ".interim"
_ANY_SIZE = 2**40


def safe_name(text: str) -> str:
    """Users' text as one harmless part of a path.

    >>> safe_name("../my run: 1/2")
    'my-run-1-2'
    """
    return re.sub(r"[^\w.=+-]+", "-", text).strip(".-")[:60] or "run"


class Folder:
    def __init__(self, path: Path, home: Path | None = None) -> None:
        """`home` is where the folder will be kept, if it is written elsewhere first."""
        self.path, self.home = path, home or path
        self.ledger = Ledger(path / "ledger.sqlite")

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    @contextmanager
    def writing(self, marker: str = MANIFEST) -> Iterator[None]:
        """Be the folder's one writer. A folder that holds someone else's files is left alone."""
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            created = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            rival = {MANIFEST: SWEEP_MANIFEST, SWEEP_MANIFEST: MANIFEST}.get(marker, marker)
            ours = self.has(marker) or (self.has(".qhw") and not self.has(rival))
            if not ours and any(not file.name.startswith(".") for file in self.path.iterdir()):
                raise InputError(f"{self.path} holds other files. Give --out a new or empty folder.")
            lock.acquire()
            (self.path / ".qhw").touch()
        except Timeout:
            raise QhwError(f"Another qhw process is writing {self.path}. Wait for it, or see `qhw status`.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.") from None
        try:
            yield
        finally:
            unused = {file.name for file in self.path.iterdir()} <= {".lock", ".qhw"}
            lock.release()
            if unused and created:  # a refused run leaves nothing behind
                shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def _decoding(self, name: str) -> Iterator[None]:
        """Report errors as damage to this file. Wrap nothing but its decoding, so that a bug keeps its traceback."""
        try:
            yield
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
            remedy = "`qhw analyze` makes it again." if name in DERIVED else "Restore it from a copy."
            raise InputError(f"{self.path / name} is damaged ({error!r}). {remedy}") from None

    def read_json(self, name: str) -> Json:
        with self._decoding(name):
            content: Json = json.loads(read_bytes(self.path / name, _ANY_SIZE))
            if (version := content["format"]) > FORMAT:
                raise InputError(f"{self.path / name} has format {version}, newer than {FORMAT}. Upgrade qhw.")
            if content.pop("checksum") != digest(content)[:16]:
                raise ValueError("its checksum does not match")
            return content

    def write_json(self, name: str, content: Json) -> None:
        content = {"format": FORMAT, **content}
        write_json(self.path / name, {**content, "checksum": digest(content)[:16]})

    def read_record[R: Record](self, name: str, model: type[R]) -> R:
        content = self.read_json(name)
        with self._decoding(name):
            return model.model_validate(content)

    def write_record(self, name: str, record: Record) -> None:
        self.write_json(name, record.model_dump(mode="json", exclude_unset=True))

    def write_manifest(self, manifest: Manifest) -> Manifest:
        self.write_record(MANIFEST, manifest)
        return manifest

    def listing(self) -> SweepListing:
        return self.read_record(SWEEP_MANIFEST, SweepListing)

    def manifest(self) -> Manifest:
        if self.has(SWEEP_MANIFEST):
            raise InputError(f"{self.path} holds a sweep. Give the folder of one of its points.")
        if self.has(PROBE):
            raise InputError(f"{self.path} holds a probe, not a run. `qhw probe` shows it again.")
        if not self.has(MANIFEST):
            raise InputError(f"{self.path} is not a run folder: it has no {MANIFEST}. Check the path.")
        return self.read_record(MANIFEST, Manifest)

    def is_new(self) -> bool:
        """Whether no run has begun here. Refuses a folder whose run has lost its manifest, which says what it is."""
        if self.has(MANIFEST):
            return False
        if self.has(PROBE):
            raise InputError(f"{self.path} holds a probe, and was left as it is. Give a new --out.")
        if left := [name for name in AFTER_MANIFEST if self.has(name)]:
            raise InputError(
                f"{self.path} holds a run's {left[0]} but has lost its {MANIFEST}, so nothing says what was measured. "
                "It was left as it is. Restore that file from a copy, or give a new --out."
            )
        return True

    def require_ledger(self) -> None:
        """The ledger is made before the first round. Without it, nothing says which jobs have been paid for."""
        if any(self.path.glob("rounds/*.npz")) and not self.ledger.exists():
            raise InputError(
                f"{self.path} has lost its {self.ledger.path.name}, which lists the jobs that were sent and what they "
                "cost. Nothing was sent. Restore it from a copy, or give a new --out."
            )

    def results(self) -> Json:
        if not self.has("results.json"):
            self.manifest()
            raise InputError(f"{self.path} has no results yet. Repeat `qhw run`, or see `qhw status`.")
        return self.read_json("results.json")

    def compute_results_digest(self) -> str | None:
        """Return a digest of results.json, or None if there is none."""
        return digest(read_bytes(self.path / "results.json", _ANY_SIZE)) if self.has("results.json") else None

    @property
    def finished(self) -> bool:
        """Whether it has the counts of all its rounds, and results that were made from them."""
        if not (self.has("results.json") and self.has(MANIFEST)) or self.has(_INTERIM):
            return False
        return all(self.has(counts_file(name)) for planned in self.manifest().rounds for name in planned.job_names)

    def mark_interim(self, interim: bool) -> None:
        """Record whether the results that follow do without some of the counts."""
        (self.path / _INTERIM).touch() if interim else (self.path / _INTERIM).unlink(missing_ok=True)

    def clear_derived(self) -> None:
        for name in DERIVED:
            (self.path / name).unlink(missing_ok=True)

    def points(self) -> list[Folder]:
        """The run folders within a sweep's."""
        marks = (file for name in (MANIFEST, "ledger.sqlite") for file in self.path.glob(f"*/{name}"))
        return list(map(Folder, sorted({file.parent for file in marks})))

    @property
    def is_copy(self) -> bool:
        """Whether this point of a sweep took its counts, and their ledger, from another."""
        return self.has(MANIFEST) and self.manifest().copied_from is not None

    def own_ledgers(self) -> list[Ledger]:
        """Of a run: those of its own jobs, of its heads and of its predictions."""
        heads, predictions = (
            [Folder(path).ledger for path in sorted(self.path.glob(f"{kind}/*/"))] for kind in ("heads", "predictions")
        )
        return [*([] if self.is_copy else [self.ledger, *heads]), *predictions]

    def ledgers(self) -> list[Ledger]:
        """All that count towards the same cap as this folder: a sweep has one cap for all its points."""
        if not self.has(MANIFEST):
            return [ledger for point in self.points() for ledger in point.own_ledgers()]
        sweep = Folder(self.path.resolve().parent)
        return sweep.ledgers() if sweep.has(SWEEP_MANIFEST) and not sweep.has(MANIFEST) else self.own_ledgers()

    def ledgers_beside(self, own: Folder) -> list[Ledger]:
        return [ledger for ledger in self.ledgers() if ledger.path.resolve() != own.ledger.path.resolve()]

    def list_job_directories(self) -> list[Path]:
        """Return the directories that hold a run's jobs: its own, and those of its variational heads."""
        return [self.path, *sorted(self.path.glob("heads/*/"))]

    def awaited(self) -> str:
        """Return what the user must do before the jobs of this run or sweep can be collected; often nothing."""
        runs = self.points() if self.has(SWEEP_MANIFEST) else [self]
        paths = [path for run in runs for path in run.list_job_directories()]
        ledgers = [Folder(path).ledger for path in paths]
        notes = [
            f"In {ledger.path.parent}: {attempt.note}"
            for ledger in ledgers
            for attempt in ledger.attempts()
            if attempt.state == State.SENT and attempt.note.startswith(TO_DO)
        ]
        return " ".join(notes[:1] + [f"Do the same for the other {len(notes) - 1} job(s)."] * (len(notes) > 1))

    def mark_cancelled(self) -> None:
        write_bytes(self.path / _CANCELLED, repr(time.time()).encode())

    def cancelled_since(self, moment: float) -> bool:
        """Whether `qhw cancel` has been called since then on this folder, or on the run or sweep that holds it."""
        marks = (folder / _CANCELLED for folder in (self.path, *self.path.resolve().parents[:3]))
        return any(mark.exists() and float(mark.read_bytes()) >= moment for mark in marks)

    def read_arrays(self, name: str) -> dict[str, Array]:
        return read_arrays(self.path / name, _ANY_SIZE)

    def read[T](self, name: str, build: Callable[[dict[str, Array]], T]) -> T:
        """Decode a file of arrays. `build` must only arrange them, since its errors are reported as damage."""
        with self._decoding(name):
            return build(self.read_arrays(name))

    def inputs(self) -> dict[str, Array]:
        """Return the run's rows `x`, labels `y` and imported matrices, as far as it has them."""
        return self.read_arrays("inputs.npz")

    def counts(self, job: str) -> Counts:
        return self.read(counts_file(job), Counts.from_arrays)

    def counts_of(self, rounds: list[PlannedRound]) -> tuple[list[Counts], list[str]]:
        """Return the counts of the rounds' jobs, and the names of the jobs that have none yet."""
        names = [name for planned in rounds for name in planned.job_names]
        missing = [name for name in names if not self.has(counts_file(name))]
        return [self.counts(name) for name in names if name not in missing], missing

    def read_checked(self, name: str, checksums: dict[str, str]) -> bytes:
        content = read_bytes(self.path / name, _ANY_SIZE)
        if digest(content)[:16] != checksums.get(name):
            raise InputError(f"{self.path / name} is not the file that the run began with. Restore it from a copy.")
        return content

    def copy_record_to(self, target: Folder, copied_from: str | None) -> None:
        """Give another folder this run's inputs, counts and ledger, but not its results or predictions."""
        manifest = self.manifest()
        with target.writing():
            target.clear_derived()
            # First, since it says whether the ledger is the folder's own.
            target.write_manifest(manifest.replace(copied_from=copied_from))
            for file in self.path.rglob("*"):
                name = file.relative_to(self.path)
                if (
                    file.is_file()
                    and name.parts[0] not in (*DERIVED, MANIFEST, "predictions", "paper")
                    and file.name[0] != "."
                ):
                    (share if file.suffix == ".npz" else copy)(file, target.path / name)

    def write_arrays(self, name: str, arrays: dict[str, Array]) -> None:
        write_arrays(self.path / name, arrays)
