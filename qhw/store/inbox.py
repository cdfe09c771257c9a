"""The inbox of a run on `backend.kind: files`, and whether its files still match the stored counts."""

from collections.abc import Collection
from pathlib import Path

from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.common.files import read_bytes
from qhw.store.folder import Folder
from qhw.store.manifest import counts_file

MAX_INBOX_BYTES = 2_000_000_000


def get_inbox_path(directory: Path, job_name: str) -> Path:
    return directory / "inbox" / f"{job_name}.json"


def find_replaced_jobs(directory: Path, includes_unverified: bool = False) -> list[str]:
    """Return the jobs whose stored counts were read from other content than their inbox file has now.

    With `includes_unverified`, also return those whose counts were stored without a digest of their source.
    """
    store, job_names = Folder(directory), []
    for path in sorted(directory.glob("inbox/*.json")):
        if store.has(counts_file(path.stem)):
            stored_digest = store.counts(path.stem).source_digest
            if stored_digest != digest(read_bytes(path, MAX_INBOX_BYTES)) if stored_digest else includes_unverified:
                job_names.append(path.stem)
    return job_names


def has_replaced_inbox(run_directory: Path) -> bool:
    """Return whether an inbox file of a run, or of one of its variational heads, differs from the stored counts."""
    return any(map(find_replaced_jobs, Folder(run_directory).list_job_directories()))


def reject_replaced_inbox(directory: Path, fix: str, allowed_jobs: Collection[str] = ()) -> None:
    """Raise InputError, ending in `fix`, if the inbox file of a job outside `allowed_jobs` was replaced."""
    if job_names := [name for name in find_replaced_jobs(directory) if name not in allowed_jobs]:
        raise InputError(
            f"{get_inbox_path(directory, job_names[0])} was replaced after its counts were stored. {fix} To keep the "
            "stored counts, restore or delete that file."
        )
