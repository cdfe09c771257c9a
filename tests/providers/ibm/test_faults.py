"""Seeded schedules of faults and deaths. QHW_FAULT_SCHEDULES=200 runs the full set."""

import errno
import os
import random
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qhw
from qhw.store.counts import Counts
from qhw.store.ledger import Ledger
from tests.support import write_spec

FAULTS = {
    "submit": [
        "accept_then_502",
        "accept_then_drop",
        "late",
        "drop",
        "twice",
        "closed",
        "Failed",
        "Timeout",
        "Cancelled",
        429,
        401,
        500,
    ],
    "job": [401, 502, 429],
    "listing": [401, 502],
    "metrics": [502],
    "results": ["truncated", "empty", 401, 502],
    "cancel": [502],
    "open_batch": [502],
}


class Death(BaseException):
    pass


class Fuse:
    """Counts the steps that touch the disk or the network. After the fatal one, all fail, as in a dead process."""

    def __init__(self, monkeypatch):
        import requests

        self.left, self.kind, self.steps = None, "death", 0
        for owner, name, full_disk in (
            (os, "fsync", OSError(errno.ENOSPC, "No space left on device")),
            (sqlite3, "connect", sqlite3.OperationalError("database or disk is full")),
            (requests.Session, "send", None),
        ):
            monkeypatch.setattr(owner, name, self.guard(getattr(owner, name), full_disk))

    def guard(self, function, full_disk):
        def guarded(*arguments, **options):
            self.step(full_disk)
            result = function(*arguments, **options)
            if full_disk is None:
                self.step(None)  # the reply has come, and has not been read
            return result

        return guarded

    def step(self, full_disk):
        self.steps += 1
        if self.left is not None:
            self.left -= 1
            if self.left < 0 and (self.kind == "death" or full_disk):
                raise Death if self.kind == "death" else full_disk


def stored_counts():
    return {path: path.read_bytes() for path in Path("run").glob("**/counts/*.npz")}


def check_books(service, cap):
    """Every shot in the folder is one that the service took, and the ledger knows every job."""
    assert not service.double_submissions and service.charged <= cap
    found = [
        (path.parent, attempt) for path in Path("run").rglob("ledger.sqlite") for attempt in Ledger(path).attempts()
    ]
    attempts = [attempt for _, attempt in found]
    for folder, attempt in ((folder, attempt) for folder, attempt in found if attempt.state == "collected"):
        counts = Counts.from_arrays(dict(np.load(folder / f"counts/{attempt.job}.npz")))
        job = service.jobs[attempt.remote]
        assert counts.table.sum() == 2 * job.executions
        if not job.body["params"]["quantum_program"]["passthrough_data"]["post_processor"]["twirling"]:
            ones = sum(int(bits.sum()) for item in job.bits for bits in item.values())
            assert (counts.table @ counts.outcomes.sum(axis=1, dtype=int)).sum() == ones
    assert {job.body["tags"][1] for job in service.jobs.values()} <= {attempt.tag for attempt in attempts}


def plant_faults(service, spec, rng, cap):
    spec["backend"]["mode"] = rng.choice(["job", "batch"])
    service.queue_seconds, service.tag_lag = rng.choice([0, 40, 400]), rng.choice([0, 100])
    service.accounting_lag, service.page = rng.choice([0, 30]), rng.choice([1, 100])
    for route, kinds in FAULTS.items():
        # Copies that the service itself makes are cancelled in the queue; with no queue, nothing could stop them.
        kinds = [kind for kind in kinds if kind != "twice" or (service.queue_seconds == 400 and cap == 600)]
        service.faults[route].extend(rng.choice(kinds) if rng.random() < 0.4 else None for _ in range(6))


def struggle(service, spec, command, rng, fuse, cap):
    """Repeat the command through deaths and faults until it is complete; return the files of counts."""
    kept, complete = {}, False
    for attempt in range(14):
        fuse.left, fuse.kind = (
            (rng.randrange(260), rng.choice(["death", "death", "disk"])) if attempt < 4 else (None, "")
        )
        try:
            complete = command(spec, "run", yes=True, wait=rng.random() < 0.8, resend_cancelled=attempt > 1).complete
        except qhw.InputError as error:
            if command is qhw.probe and "used up" in str(error):
                break
            if "Raise shots.qpu_seconds" in str(error):  # the first job hung until its limit
                spec["shots"]["qpu_seconds"] += 25
                continue
            assert "max_qpu_seconds" in str(error)
            if attempt >= 4:
                assert service.charged <= cap
                cap = spec["shots"]["max_qpu_seconds"] = cap + 50
        except Death, qhw.QhwError:
            pass
        fuse.left = None
        service.clock.sleep(rng.choice([0, 10, 1000]))
        before, kept = kept, stored_counts()
        assert before.items() <= kept.items()
        check_books(service, cap)
        if complete:
            break
    else:
        pytest.fail("it never came to an end")
    return kept


SCHEDULES = int(os.environ.get("QHW_FAULT_SCHEDULES", 8))


@pytest.mark.parametrize("seed", range(SCHEDULES))
def test_fault_schedule(service, spec, three_jobs, monkeypatch, seed):
    rng = random.Random(seed)
    spec["shots"]["max_qpu_seconds"] = cap = rng.choice([12, 20, 600])
    plant_faults(service, spec, rng, cap)
    assert len(struggle(service, spec, qhw.run, rng, Fuse(monkeypatch), cap)) == 3


@pytest.mark.parametrize("seed", sorted({*range(SCHEDULES // 2), 34}))  # 34 dies before the ledger has the counts
def test_fault_schedule_with_a_first_job(service, spec, monkeypatch, seed):
    rng = random.Random(seed)
    service.shot_slowness, cap = rng.choice([0.5, 1, 3]), rng.choice([100, 600])
    spec["shots"] = {"qpu_seconds": 20, "max_qpu_seconds": cap}
    plant_faults(service, spec, rng, cap)
    kept = struggle(service, spec, qhw.run, rng, Fuse(monkeypatch), cap)
    finished = [job for job in service.jobs.values() if job.reply]
    assert 1 <= len(kept) <= 3
    assert service.charged >= 15 or len(service.jobs) > len(
        kept
    )  # a lost job counts as spent until its charge is known
    assert sum(map(service.charge, finished)) <= 1.05 * spec["shots"]["qpu_seconds"]


@pytest.mark.parametrize("seed", range(SCHEDULES // 2))
def test_fault_schedule_of_a_probe(service, spec, monkeypatch, seed):
    rng = random.Random(seed)
    plant_faults(service, spec, rng, 10)
    struggle(service, spec, qhw.probe, rng, Fuse(monkeypatch), 10)
    assert service.charged <= 10


@pytest.mark.parametrize("part", range(4))
def test_death_at_every_step_of_one_job(service, spec, monkeypatch, part):
    import shutil

    fuse = Fuse(monkeypatch)
    qhw.run(spec, "run", yes=True)
    every = 1 if "QHW_FAULT_SCHEDULES" in os.environ else 7
    for step in range(part * every, fuse.steps, 4 * every):
        shutil.rmtree("run")
        service.jobs.clear()
        fuse.left = step
        with pytest.raises(Death):
            qhw.run(spec, "run", yes=True)
            raise Death  # caches made this run shorter than the first
        fuse.left = None
        assert qhw.run(spec, "run", yes=True).complete and len(service.jobs) == 1
        check_books(service, 600)


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "qhw", *arguments],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    )


@pytest.mark.parametrize(
    ("route", "after", "how"),
    [
        ("submit", False, signal.SIGKILL),
        ("submit", True, signal.SIGKILL),
        ("results", True, signal.SIGKILL),
        ("job", False, signal.SIGINT),
    ],
)
def test_a_real_process_is_killed_and_resumed(service, spec, route, after, how):
    def strike(seen, seen_after):
        if (seen, seen_after) == (route, after) and process.poll() is None:
            process.send_signal(how)
            process.wait()
            return True
        return False

    service.on_request = strike
    process = start("run", write_spec(spec), "--out", "run", "--yes")
    said = process.communicate()[1]
    assert process.returncode and "Traceback" not in said and (how == signal.SIGKILL or "resume" in said)
    assert qhw.run("spec.yaml", "run", yes=True).complete and len(service.jobs) == 1
    check_books(service, 600)


def test_a_second_process_can_look_and_cancel_but_not_drive(service, spec):
    import time

    service.queue_seconds = 10_000
    process = start("run", write_spec(spec), "--out", "run", "--yes")
    while "job" not in service.requests and process.poll() is None:
        time.sleep(0.05)
    with pytest.raises(qhw.QhwError, match="Another qhw process"):
        qhw.run("spec.yaml", "run", yes=True)
    assert qhw.status("run")["jobs"][0]["state"] == "queued" and qhw.cancel("run") == 1
    assert "cancelled" in process.communicate()[1] and len(service.jobs) == 1
