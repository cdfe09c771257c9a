"""The ledger: every submission is written down, with a unique tag, before it is made."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from qhw.common.errors import QhwError

_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    name TEXT PRIMARY KEY, seconds REAL NOT NULL, withdrawn INTEGER NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS attempts (
    id INTEGER PRIMARY KEY, job TEXT NOT NULL, tag TEXT NOT NULL, remote TEXT, state TEXT NOT NULL,
    reserved REAL NOT NULL, used REAL, time REAL NOT NULL, quiet_since REAL, note TEXT NOT NULL DEFAULT '');
"""


class State(StrEnum):
    SENDING = "sending"
    """The service may or may not have the job."""
    SENT = "sent"
    COLLECTED = "collected"
    REFUSED = "refused"
    ABSENT = "absent"
    """The job never showed up under its tag."""
    FAILED = "failed"
    CANCELLED = "cancelled"
    DUPLICATE = "duplicate"


LIVE = (State.SENDING, State.SENT)
TO_DO = "run the circuits"  # how the note of a job begins that waits for the user


@dataclass(frozen=True)
class Attempt:
    id: int
    job: str
    tag: str
    remote: str | None
    state: str
    reserved: float
    """The job's own limit, in QPU seconds."""
    used: float | None
    """What the service charged, once it has said."""
    time: float
    quiet_since: float | None
    """From when on the submission cannot have been under way."""
    note: str

    @property
    def liability(self) -> float:
        """The most that this attempt has cost or may yet cost."""
        return self.reserved if self.used is None else self.used


@dataclass(frozen=True)
class PlannedJob:
    name: str
    seconds: float
    withdrawn: bool


class Ledger:
    """Each call is a transaction of its own, so `qhw cancel` can write while a run is waiting."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as connection, connection:
                yield connection
        except (sqlite3.Error, TypeError, UnicodeError) as error:
            raise QhwError(
                f"Could not use the ledger {self.path}: {error}. Check the disk, then repeat the command."
            ) from None

    def register(self, jobs: dict[str, float]) -> None:
        with self._transaction() as connection:
            connection.executescript(f"BEGIN; {_SCHEMA}")
            connection.executemany("INSERT OR IGNORE INTO jobs (name, seconds) VALUES (?, ?)", jobs.items())

    def exists(self) -> bool:
        """An empty file, as a kill before the first commit leaves it, is no ledger."""
        if not self.path.exists():
            return False
        with self._transaction() as connection:
            return bool(connection.execute("SELECT 1 FROM sqlite_master").fetchone())

    def _rows[T](self, table: str, kind: type[T]) -> list[T]:
        if not self.path.exists():
            return []
        with self._transaction() as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                return []
            return [kind(*row) for row in connection.execute(f"SELECT * FROM {table} ORDER BY rowid")]

    def jobs(self) -> list[PlannedJob]:
        return self._rows("jobs", PlannedJob)

    def attempts(self) -> list[Attempt]:
        return self._rows("attempts", Attempt)

    def committed(self) -> float:
        """Return the QPU seconds that were charged, plus the forecast of the jobs that are out."""
        forecast = {job.name: job.seconds for job in self.jobs()}
        return sum(forecast[a.job] if a.used is None else a.used for a in self.attempts())

    def overrun(self) -> float:
        """Return the QPU seconds by which the charges so far, failed jobs included, exceed their forecast."""
        sent = {attempt.job for attempt in self.attempts() if attempt.state in (*LIVE, State.COLLECTED)}
        return self.committed() - sum(job.seconds for job in self.jobs() if job.name in sent)

    def forget(self, names: list[str]) -> None:
        """Remove jobs that were never submitted."""
        with self._transaction() as connection:
            connection.executemany("DELETE FROM jobs WHERE name = ?", [(name,) for name in names])

    def withdraw(self, names: list[str], withdrawn: bool = True) -> None:
        with self._transaction() as connection:
            connection.executemany("UPDATE jobs SET withdrawn = ? WHERE name = ?", [(withdrawn, n) for n in names])

    def intend(self, job: str, reserved: float, now: float) -> Attempt | None:
        """Record that a job is about to be sent; None if it was withdrawn meanwhile."""
        with self._transaction() as connection:
            row = connection.execute(
                "INSERT INTO attempts (job, tag, state, reserved, time) "
                "SELECT name, ?, ?, ?, ? FROM jobs WHERE name = ? AND NOT withdrawn RETURNING *",
                (f"qhw-{uuid.uuid4().hex}", State.SENDING, reserved, now, job),
            ).fetchone()
        return None if row is None else Attempt(*row)

    def add_copy(self, of: Attempt, remote: str, state: State) -> None:
        """Record a further job that the service holds under an attempt's tag."""
        with self._transaction() as connection:
            connection.execute(
                "INSERT INTO attempts (job, tag, remote, state, reserved, time) SELECT ?, ?, ?, ?, ?, ? "
                "WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE remote = ?)",
                (of.job, of.tag, remote, state, of.reserved, of.time, remote),
            )

    def update(self, attempt: Attempt, **changes: str | float | None) -> None:
        with self._transaction() as connection:
            columns = ", ".join(f"{column} = ?" for column in changes)
            connection.execute(f"UPDATE attempts SET {columns} WHERE id = ?", (*changes.values(), attempt.id))
