"""The one place that touches qiskit-ibm-runtime. It raises qhw's own errors, with the token removed."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from qiskit_ibm_runtime import Batch, QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.exceptions import RuntimeInvalidStateError, RuntimeJobNotFound
from qiskit_ibm_runtime.executor_sampler import Sampler

from qhw.common import Json
from qhw.common.content import digest
from qhw.common.errors import InputError, QhwError, suggest
from qhw.devices.device import Device
from qhw.devices.snapshots import from_ibm, short_name
from qhw.providers.base import Gone, InterruptedUnsent, Refused, Status, Unreachable

READ_TIMEOUT = 300.0  # the client would wait for ever
RECENT_JOBS = 20
SECONDS_A_UNIT = 60.0  # of IBM's resource units, as in its example; used only where a reply gives no seconds
_FREE = ("free", "trial")
_STATES: dict[str, Any] = {"DONE": "done", "RUNNING": "running", "ERROR": "failed", "CANCELLED": "cancelled"}


class NoAccount(InputError):
    pass


@dataclass(frozen=True)
class Instance:
    name: str
    plan: str
    free: bool
    key: str
    """Stands for the CRN, which names the user's account and so stays out of run folders."""


class Client:
    """A connection to one instance."""

    def __init__(self, account: str | None, instance: str | None, recorded: str | None = None) -> None:
        """Sign in and choose an instance. `recorded` is the key of the one that a run's earlier jobs went to."""
        self._account = account
        self._secrets = {os.environ.get("QISKIT_IBM_TOKEN", "")}
        self._batch: Any = None
        self._watched = self._posted = False
        with self._calling("sign in"):
            try:
                self._service = QiskitRuntimeService(name=account)
            except AccountNotFoundError:
                raise NoAccount(
                    f"No IBM Quantum account{f' called {account!r}' if account else ''} was found. Save one with "
                    "QiskitRuntimeService.save_account(token=...), or set QISKIT_IBM_TOKEN."
                ) from None
            active = self._service.active_account()
            self._secrets.add(active["token"])
            named = instance or active.get("instance")
            chosen = _choose_instance(self._service.instances(), named, recorded)
            # Earlier jobs are followed wherever they went, but new ones go only where the user now allows.
            self.may_submit = named in (chosen["crn"], chosen["name"]) if named else chosen["pricing_type"] in _FREE
            self._crn = chosen["crn"]
            if active.get("instance") != self._crn:
                self.reconnect()
        self.instance = Instance(
            chosen["name"], chosen["plan"], chosen["pricing_type"] in _FREE, digest(self._crn)[:16]
        )
        self._limit_http_retries()

    def reconnect(self) -> None:
        with self._calling("sign in"):
            self._service = QiskitRuntimeService(name=self._account, instance=self._crn)
            # An account from the environment ignores the argument, and would then pick an instance itself.
            self._service.backends(name="-", instance=self._crn)
            self._limit_http_retries()
            self._service.jobs(limit=1, instance=self._crn)
        self._batch = None
        self._limit_http_retries()

    def _limit_http_retries(self) -> None:
        """Patch three faults of IBM's client, for which it has no public switch.

        It repeats a submission that is answered 5xx, which can make two paid jobs of one. It does not say whether
        a failed submission had left. And 0.52 asks for empty pages of jobs for ever if their count is too high.
        Should these names change, every failed submission is looked for, and copies are cancelled.
        """
        for api in getattr(self._service, "_api_clients", {}).values():
            if hasattr(api, "program_run") and "program_run" not in vars(api):
                api.program_run, self._watched = partial(self._post, api.program_run), True
            if hasattr(api, "jobs_get") and "jobs_get" not in vars(api):
                api.jobs_get = partial(_ending_page, api.jobs_get)
            if (http := getattr(api, "_session", None)) is not None:
                http._timeout = (10.0, READ_TIMEOUT)
                for adapter in http.adapters.values():
                    adapter.max_retries = adapter.max_retries.new(status_forcelist=(), total=1)

    def _post(self, program_run: Callable[..., Json], **request: Any) -> Json:
        self._posted = True
        try:
            return program_run(**request)
        except Exception as error:
            self._posted = not re.search(
                "Failed to establish a new connection|Failed to resolve|ConnectTimeoutError", str(error)
            )
            raise

    def _clean(self, text: object) -> str:
        cleaned = re.sub(r"(Bearer|apikey) \S+|eyJ[\w.-]{20,}", "[token]", str(text))
        for secret in filter(None, self._secrets):
            cleaned = cleaned.replace(secret, "[token]")
        return cleaned.strip("'\" ")[:400]

    @contextmanager
    def _calling(self, what: str) -> Iterator[None]:
        # The client's own logs and warnings quote the service's replies, which may quote the token.
        loggers = [logging.getLogger(name) for name in ("qiskit_ibm_runtime", "ibm-cloud-sdk-core", "urllib3")]
        levels = [logger.level for logger in loggers]
        failure: QhwError | None = None
        try:
            for logger in loggers:
                logger.setLevel(logging.CRITICAL)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        except QhwError:
            raise
        except Exception as error:
            message = f"Could not {what} at IBM Quantum: {self._clean(error)}"
            unanswered = Gone if isinstance(error, RuntimeJobNotFound) else Unreachable
            # The HTTP status survives only in the message. A 4xx other than a time-out made no job.
            status = re.search(r"\b(4\d\d) Client Error", str(error))
            code = int(status[1]) if status else 0
            failure = (
                Refused(message, {429: 60.0, 401: 1.0}.get(code)) if code not in (0, 408, 499) else unanswered(message)
            )
        finally:
            for logger, level in zip(loggers, levels):
                logger.setLevel(level)
        if failure:
            raise failure from None

    def queues(self) -> dict[str, int]:
        """Return the number of waiting jobs of each device that is online."""
        with self._calling("list the devices"):
            statuses = {backend.name: backend.status() for backend in self._service.backends(instance=self._crn)}
            online = {name: s for name, s in statuses.items() if s.operational and s.status_msg == "active"}
            return {name: int(status.pending_jobs) for name, status in online.items()}

    def full_name(self, name: str) -> str:
        with self._calling("list the devices"):
            for full in (name, f"ibm_{short_name(name)}"):
                if self._service.backends(name=full, instance=self._crn):
                    return full
            known = [backend.name for backend in self._service.backends(instance=self._crn)]
        raise InputError(
            f"backend.device: the instance {self.instance.name!r} has no {name!r}. {suggest(f'ibm_{name}', known)}"
        )

    def _backend(self, name: str) -> Any:
        return self._service.backend(name, instance=self._crn)

    def calibration(self, name: str) -> Device:
        with self._calling(f"read the calibration of {name}"):
            backend = self._backend(name)
            stated = backend.configuration()
            # The client turns the configuration's microseconds into seconds.
            configuration = {
                "backend_name": name,
                "default_rep_delay": round(1e6 * getattr(stated, "default_rep_delay", 0), 6),
                "rep_delay_range": [round(1e6 * end, 6) for end in getattr(stated, "rep_delay_range", ())],
                "processor_type": getattr(stated, "processor_type", None),
            }
            return from_ibm(configuration, backend.properties().to_dict())

    def refresh(self, name: str) -> Any:
        """Read the device's state again, and return its Target."""
        with self._calling(f"read the calibration of {name}"):
            (backend := self._backend(name)).refresh()
            return backend.target

    def remaining_seconds(self) -> float | None:
        """Return the QPU seconds left under the instance's limit, or None if it has no limit.

        An allocation only sets priority, so it is ignored.
        """
        with self._calling("read the allowance"):
            usage = self._service.usage()
        if usage.get("usage_limit_reached"):
            return 0.0
        for unit, seconds in (("seconds", 1), ("ru", SECONDS_A_UNIT)):
            if (limit := usage.get(f"usage_limit_{unit}")) is not None:
                return float(max(limit - (usage.get(f"usage_consumed_{unit}") or 0), 0) * seconds)
        return None

    def open_batch(self, device: str) -> None:
        with self._calling("open a Batch"):
            self._batch = self._batch or Batch(self._backend(device))

    @property
    def in_batch(self) -> bool:
        return self._batch is not None

    def close_batch(self) -> None:
        batch, self._batch = self._batch, None
        if batch is not None:
            with self._calling("close the Batch"):
                batch.close()

    def sampler(self, device: str, options: Json) -> Any:
        with self._calling("prepare the job"):
            return Sampler(mode=self._batch or self._backend(device), options=options)

    def run(self, sampler: Any, pubs: Callable[[], list[Any]], shots: int) -> str:
        """Submit a job. An error before its request has left is a refusal, since no job can have been made."""
        self._posted = not self._watched
        try:
            with self._calling("submit the job"):
                return str(sampler.run(pubs(), shots=shots).job_id())
        except Unreachable as error:
            raise (error if self._posted else Refused(str(error), retry_after=2.0)) from None
        except KeyboardInterrupt:
            if self._posted:
                raise
            raise InterruptedUnsent from None

    def dry_run(self, device: str, options: Json, pubs: Callable[[], list[Any]], shots: int) -> str | None:
        """Submit a job to the device's free mock, and return its id; None if the instance's plan has no mock."""
        with self._calling("make a dry run"):
            mock = re.sub(r"^[^_]+", "mock", device)
            if not self._service.backends(name=mock, instance=self._crn, include_mocks=True):
                return None
            sampler = Sampler(mode=self._backend(device), options=options)
            return str(sampler.run(pubs(), shots=shots, dry_run=True).job_id())

    def find(self, tag: str) -> list[str]:
        with self._calling("look the job up"):
            # The search by tag may lag behind the plain listing.
            jobs = self._service.jobs(job_tags=[tag], limit=10, instance=self._crn)
            jobs = jobs or self._service.jobs(limit=RECENT_JOBS, instance=self._crn)
            return [job.job_id() for job in reversed(jobs) if tag in (job.tags or ())]

    def status(self, remote: str) -> Status:
        with self._calling(f"ask about job {remote}"):
            job = self._service.job(remote)
            state = _STATES.get(job.status(), "queued")
            if state in ("queued", "running"):
                return Status(state)
            metrics, reason = job.metrics(), self._clean(job.error_message() or "") if state == "failed" else ""
            executing = (metrics.get("circuits_execution_time_ns") or 0) / 1e9
            return Status(state, _charged_seconds(metrics.get("usage") or {}), reason, executing or None)

    def result(self, remote: str) -> Any:
        with self._calling(f"fetch job {remote}"):
            return self._service.job(remote).result()

    def cancel(self, remote: str) -> None:
        with self._calling(f"cancel job {remote}"):
            try:
                self._service.job(remote).cancel()
            except RuntimeInvalidStateError:
                return  # it has already ended


def _ending_page(jobs_get: Callable[..., Json], **query: Any) -> Json:
    """Fetch a page of jobs. If it is empty, correct its count so that the client stops asking for more."""
    page = jobs_get(**query)
    return page if page["jobs"] else {**page, "count": query["skip"]}


def _charged_seconds(usage: Json) -> float | None:
    """Return the QPU seconds charged for a job, or None while its accounting is pending."""
    if usage.get("status", "pending") == "pending":
        return None
    if (seconds := usage.get("qpu_charge_time_seconds")) is not None:
        return float(seconds)
    metrics = [detail.get("metric") or {} for detail in usage.get("details") or ()]
    timed = [m["value"] for m in metrics if "value" in m and (len(metrics) == 1 or "second" in str(m).lower())]
    if timed:
        return float(sum(timed))
    return None if usage.get("value") is None else float(usage["value"] * SECONDS_A_UNIT)


def _choose_instance(instances: list[Json], named: str | None, recorded: str | None) -> Json:
    names = [instance["name"] for instance in instances]
    if recorded is not None:
        found = [instance for instance in instances if digest(instance["crn"])[:16] == recorded]
        problem = "This account cannot see the instance that the run's jobs went to. Use the account that began it."
    elif named:
        found = [instance for instance in instances if named in (instance["crn"], instance["name"])]
        problem = f"backend.instance: the account has no instance {named!r}. {suggest(named, names)}"
        if len(found) > 1:
            raise InputError(f"backend.instance: several instances are called {named!r}. Give the CRN.")
    else:
        found = [instance for instance in instances if instance["pricing_type"] in _FREE]
        problem = (
            "The account has no free instance. To spend on a paid one, name it in backend.instance: "
            f"{', '.join(names)}."
        )
    if not found:
        raise InputError(problem)
    return found[0]
