"""Points that can use the same counts form a batch, which is measured once, in the driver or on a worker."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from qhw.common.errors import QhwError
from qhw.execution.collector import Invocation
from qhw.execution.options import Options
from qhw.experiment.pipeline import run_study
from qhw.simulation.model import ProbabilityCache
from qhw.store.folder import Folder
from qhw.store.manifest import counts_file
from qhw.study.head import holds_head
from qhw.study.spec_files import read_spec
from qhw.sweep.points import Point

Finish = Callable[[Folder], None]


@dataclass(frozen=True)
class Batch:
    points: list[Point]
    """Those that are not finished, the leader first."""
    leader: str
    """The folder that measures."""
    root: Path | None
    """None on a worker that does not share the disk."""
    finish: Finish
    known: ProbabilityCache | None = None
    home: Path | None = None
    """Where the driver keeps the sweep, if that is not `root`."""
    source: Path | None = None
    """A finished run that already holds the counts, so that no point measures."""

    def folder(self, name: str) -> Folder:
        assert self.root is not None
        return Folder(self.root / name, self.home and self.home / name)


@dataclass
class Outcome:
    errors: dict[str, str] = field(default_factory=dict)
    known: ProbabilityCache | None = None
    files: dict[str, bytes] = field(default_factory=dict)


def run_batch(batch: Batch, options: Options | None = None) -> Outcome:
    if batch.root is None:
        with tempfile.TemporaryDirectory() as scratch:
            outcome = run_batch(replace(batch, root=Path(scratch)))
            files = (file for file in Path(scratch).rglob("*") if file.is_file())
            return replace(outcome, files={file.relative_to(scratch).as_posix(): file.read_bytes() for file in files})
    # The driver has asked for the whole sweep.
    options = replace(options or Options(invocation=Invocation(agreed_to_wait=True)), known=batch.known)
    outcome, leader = Outcome(known=batch.known), Folder(batch.source) if batch.source else batch.folder(batch.leader)
    for point in batch.points:  # no result of an earlier budget may pass for this one's
        batch.folder(point.name).clear_derived()
    measured = batch.source is not None
    for point in batch.points:
        try:
            if not measured and (point.name == batch.leader or not _holds_counts_for(leader, point)):
                if leader.is_copy:  # what it sends from now on must count as its own
                    leader.write_manifest(leader.manifest().replace(copied_from=None))
                if not run_study(leader, point.study, options, batch.finish):
                    break
                measured = True
            if batch.source or point.name != batch.leader:
                leader.copy_record_to(folder := batch.folder(point.name), leader.path.name)
                run_study(folder, point.study, options, batch.finish)
        except Exception as error:  # one failed point must not stop the rest
            outcome.errors[point.name] = str(error) if isinstance(error, QhwError) else repr(error)
            if not measured and point.study.traits.external and not _is_collected(leader):  # a retry could pay again
                return replace(outcome, errors=dict.fromkeys((p.name for p in batch.points), str(error)))
    return outcome


def _is_collected(leader: Folder) -> bool:
    """Whether the folder has jobs, and all of them have their counts."""
    folders = [Folder(ledger.path.parent) for ledger in leader.own_ledgers()]
    stored = [folder.has(counts_file(job.name)) for folder in folders for job in folder.ledger.jobs()]
    return bool(stored) and all(stored)


def _holds_counts_for(leader: Folder, point: Point) -> bool:
    """Whether the leader's counts serve this point.

    On a QPU, a folder that the sweep no longer lists may have been measured with a smaller budget or other heads.
    """
    if leader.is_new():
        return False
    if not leader.has("report.html") or not point.study.traits.external:
        return leader.has("report.html")
    heads = all(holds_head(leader, spec) for spec in point.study.specs_sharing_counts)
    return heads and getattr(read_spec(leader), "shots", None) == point.study.spec.shots


def run_and_forget(batch: Batch) -> Outcome:
    return replace(run_batch(batch), known=None)
