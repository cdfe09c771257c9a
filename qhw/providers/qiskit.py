"""Jobs on any Qiskit BackendV2, through its own `run` or through a Sampler V2."""

import inspect
import itertools
import json
from contextlib import suppress
from functools import cached_property
from typing import Any

from qiskit import transpile
from qiskit.exceptions import QiskitError
from qiskit.providers import JobStatus

from qhw.circuits.compiler import Compiled
from qhw.common import Json
from qhw.common.content import digest, stream
from qhw.common.errors import InputError
from qhw.devices.device import Device
from qhw.devices.noise import ModelNoise
from qhw.devices.targets import describe
from qhw.providers.base import (
    Context,
    InterruptedUnsent,
    Job,
    Limits,
    LocalProvider,
    Provider,
    Refused,
    Status,
    Traits,
    Unreachable,
    describe_unapplied_noise,
)
from qhw.providers.twirling import MAX_CIRCUITS, TWIRLS, BadCounts, TwirledJob, build_sample_circuit
from qhw.simulation.noise_inputs import compute_noise_model_digest
from qhw.spec.settings import Settings
from qhw.store.counts import Counts

_LOCAL_MODULES = (
    "qiskit_aer.",
    "qiskit.primitives.",
    "qiskit.providers.basic_provider.",
    "qiskit.providers.fake_provider.",
    "qiskit_ibm_runtime.fake_provider.",
    "mqt.ddsim.",
)
MIN_ROWS = 16  # with fewer, calibration would take most of a job, so a job is sent in several parts
_handles: dict[str, Any] = {}  # this process's jobs by id, since not every backend can look one up


def _runs_here(runner: Any) -> bool:
    """Whether a backend or Sampler is known to simulate on this machine. A subclass with its own `run` is not."""
    module = getattr(getattr(type(runner), "run", None), "__module__", "")
    if (inner := getattr(runner, "_backend", None)) is not None and hasattr(type(inner), "target"):  # a Sampler
        return module.startswith((*_LOCAL_MODULES, "qiskit_ibm_runtime.")) and _runs_here(inner)
    return module.startswith(_LOCAL_MODULES)


def _max_shots(backend: Any) -> int | None:
    """Return the most shots for a circuit, from any of the places where backends state it."""
    allowed = getattr(getattr(backend, "options", None), "validator", {}).get("shots")
    configuration = backend.configuration() if hasattr(type(backend), "configuration") else None
    stated = (getattr(backend, "max_shots", None), getattr(configuration, "max_shots", None))
    return min(filter(None, (*stated, allowed[1] if isinstance(allowed, tuple) else None)), default=None)


class _OnBackend(Provider):
    """What simulators and devices share: the description, the translation, and the call that runs circuits."""

    @property
    def backend(self) -> Any:
        return self.settings.backend.device

    @property
    def sampler(self) -> Any:
        return self.settings.backend.sampler

    @cached_property
    def limits(self) -> Limits:
        twirls, shots = TWIRLS if self.settings.backend.twirling else 1, _max_shots(self.backend)
        rows = self._circuits_a_part // twirls
        return Limits(rows if rows >= MIN_ROWS else MAX_CIRCUITS // twirls // 10, shots and shots * twirls, twirls)

    @property
    def _circuits_a_part(self) -> int:
        return min(getattr(self.backend, "max_circuits", None) or MAX_CIRCUITS, MAX_CIRCUITS)

    @property
    def _runner(self) -> Any:
        """The object whose `run` method executes circuits."""
        return self.backend if self.sampler is None else self.sampler

    @property
    def _is_verbatim(self) -> bool:
        """Whether `run` has a `verbatim` parameter, which disables the vendor's compiler."""
        return "verbatim" in inspect.signature(self._runner.run).parameters

    def known_device(self) -> Device:
        return describe(self.backend)

    def identity(self, device: Device | None) -> Json:
        assert device is not None
        return super().identity(device) | {"device": device.name}

    def _translated(self, circuit: Any) -> Any:
        layout = list(range(circuit.num_qubits)) if self.backend.coupling_map else None
        routing = {"initial_layout": layout, "routing_method": "none"} if layout else {}
        return transpile(circuit, self.backend, optimization_level=1, seed_transpiler=0, **routing)

    def _parts(self, job: Job) -> list[tuple[Any, ...]]:
        try:
            circuits = TwirledJob(job).circuits(self._translated, is_verbatim=self._is_verbatim)
        except QiskitError as error:
            raise InputError(
                f"The circuit does not fit {job.compiled.device.name} as it is today: {error}. Nothing more was sent. "
                "Wait for its next calibration, or start the run in a new folder."
            ) from None
        return list(itertools.batched(circuits, self._circuits_a_part, strict=False))

    def _run(self, circuits: tuple[Any, ...], shots: int, **options: Any) -> Any:
        options = options if self.sampler is None else {}  # a Sampler's `run` takes no backend options
        if self._is_verbatim:
            options["verbatim"] = True
        return self._runner.run(list(circuits), shots=shots, **options)

    def _read(self, job: Job, results: list[Any]) -> Counts:
        """Turn the results of a job's parts into its counts, or raise BadCounts."""
        counts: list[Json] = []
        for result in results:
            try:
                found = result.get_counts() if self.sampler is None else [p.join_data().get_counts() for p in result]
            except QiskitError as error:
                raise BadCounts(str(error)) from None
            counts += found if isinstance(found, list) else [found]
        twirled = TwirledJob(job)
        return twirled.counts(twirled.outcomes(counts, any_shots=True))


class _Simulator(LocalProvider, _OnBackend):
    traits = Traits(modelled=False, packs=False)

    def _get_noise_models(self) -> list[Any]:
        """Return the NoiseModel, or None, of the backend and of the Sampler's backend, where those are Aer's."""
        runners = (self.backend, getattr(self.sampler, "_backend", None))
        # Aer keeps its noise out of the Target. Others make theirs from it, on their first run.
        on_aer = [runner for runner in runners if type(runner).__module__.startswith("qiskit_aer.")]
        return [getattr(getattr(runner, "options", None), "noise_model", None) for runner in on_aer]

    def notes(self, compiled: Compiled) -> list[str]:
        """Name the errors of an Aer simulator's NoiseModel that act on no instruction of the translated circuits."""
        if not (models := [model for model in self._get_noise_models() if model is not None]):
            return []
        circuit = self._translated(build_sample_circuit(compiled, bool(self.settings.backend.twirling)))
        source = ModelNoise(models[-1])
        for instruction in circuit.data:
            source.mark_applied(instruction.name, tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits))
        unapplied, gates = source.describe_unapplied_errors(), set(circuit.count_ops()) - {"measure", "barrier"}
        return [describe_unapplied_noise("the backend's noise_model", unapplied, gates, compiled)] if unapplied else []

    def identity(self, device: Device | None) -> Json:
        assert device is not None
        models = list(map(compute_noise_model_digest, self._get_noise_models()))
        noise = digest(device.key, models, type(self.sampler).__name__)[:16]
        return super().identity(device) | {"noise": noise}

    def fetch(self, remote: str, job: Job) -> Counts:
        seeds, shots = stream(self.settings.shot_seed, job.name), TwirledJob(job).shots
        try:
            handles = (self._run(part, shots, seed_simulator=int(seeds.integers(2**31))) for part in self._parts(job))
            return self._read(job, [handle.result() for handle in handles])
        except (QiskitError, BadCounts) as error:
            raise InputError(f"{job.compiled.device.name} could not simulate job {job.name}: {error}") from None


def _part_ids(remote: str) -> list[str]:
    return list(json.loads(remote)) if remote.startswith("[") else [remote]


class _Remote(_OnBackend):
    """A job's id lists those of its parts. The backend's own errors are of any type, so all are caught."""

    @cached_property
    def traits(self) -> Traits:
        is_simulator = "simulator" in str(getattr(self.backend, "name", "")).lower()
        is_ibm_device = type(self.backend).__module__ == "qiskit_ibm_runtime.ibm_backend"
        return Traits(
            external=True,
            charges=True,
            simulated=True if is_simulator else False if is_ibm_device else None,
            modelled=False,
            finds_by_tag=False,
            finds_by_id=self._retrieve is not None,
            reports_usage=False,
            packs=not is_simulator,
        )

    @cached_property
    def _spoilt(self) -> dict[str, str]:
        """Why the results of some jobs could not be read, by their ids."""
        return {}

    @property
    def _retrieve(self) -> Any:
        """The backend's function from an id to its job, if it has one."""
        service, vendor = (getattr(self.backend, name, None) for name in ("service", "provider"))
        found = (
            getattr(owner, name, None)
            for owner, name in ((self.backend, "retrieve_job"), (service, "job"), (vendor, "retrieve_job"))
        )
        return next(filter(None, found), None)

    def notes(self, compiled: Compiled) -> list[str]:
        if self.sampler is None and type(self.backend).__module__.startswith("qiskit_ibm_runtime."):
            raise InputError("An IBM backend runs only through a Sampler. Give backend.sampler, or use kind: ibm.")
        notes = [f"{compiled.device.name} reports no QPU time to qhw, so costs and the cap count forecast seconds."]
        if self.settings.backend.twirling:
            notes.append(f"Twirling sends every circuit {TWIRLS} times, each with its share of the shots.")
        if self._retrieve is None:
            notes.append("This backend cannot look a job up again, so only the process that sent a job can collect it.")
        return notes

    def submit(self, job: Job, tag: str, limit_seconds: float) -> str:
        try:
            parts = self._parts(job)
        except InputError as error:
            raise Refused(str(error)) from None
        except KeyboardInterrupt:
            raise InterruptedUnsent from None
        ids: list[str] = []
        try:
            for part in parts:
                handle = self._run(part, TwirledJob(job).shots)
                ids.append(handle.job_id())
                _handles[ids[-1]] = handle
        except Exception as error:
            accepted = f" It had accepted {', '.join(ids)}." * bool(ids)
            if job.folded and not self._is_verbatim:
                accepted += " Folded circuits contain barriers. If the backend rejects those, set shots.folded: 0."
            raise Unreachable(f"The backend said: {error!r}.{accepted}") from None
        return ids[0] if len(ids) == 1 else json.dumps(ids)

    def _ask(self, remote: str, method: str) -> list[Any] | None:
        """Call a method of each part of a job. Return None if there is no way to find them."""
        ids = _part_ids(remote)
        if lost := [one for one in ids if one not in _handles]:
            self.settings.backend.require_objects()
        if lost and self._retrieve is None:
            return None
        try:
            _handles.update({one: self._retrieve(one) for one in lost})
            return [getattr(_handles[one], method)() for one in ids]
        except Exception as error:
            raise Unreachable(f"The backend's {method} request for job {remote} failed: {error!r}.") from None

    def status(self, remote: str) -> Status:
        if remote in self._spoilt:
            return Status("failed", reason=self._spoilt[remote])
        if (found := self._ask(remote, "status")) is None:
            reason = (
                f"an earlier process sent it as {remote}, and this backend cannot look it up. It may have been charged"
            )
            return Status("cancelled", reason=reason)
        states = {state.name if isinstance(state, JobStatus) else str(state).upper() for state in found}
        if "CANCELLED" in states:
            return Status("cancelled")
        if "ERROR" in states:
            return Status("failed", reason=f"the backend reports an error for {remote}")
        return Status("done" if states == {"DONE"} else "running" if states & {"RUNNING", "DONE"} else "queued")

    def fetch(self, remote: str, job: Job) -> Counts:
        try:
            return self._read(job, self._ask(remote, "result") or [])
        except BadCounts as error:
            self._spoilt[remote] = f"the result of {remote} cannot be used: {error}"
            raise Unreachable(self._spoilt[remote]) from None

    def cancel(self, remote: str) -> None:
        errors = []
        for part in _part_ids(remote):
            with suppress(Unreachable):  # a backend may reject the cancellation of a finished job
                if self.status(part).state not in ("queued", "running"):
                    continue
            try:
                self._ask(part, "cancel")
            except Unreachable as error:
                errors.append(str(error))
        if errors:
            raise Unreachable(" ".join(errors))


def qiskit_provider(settings: Settings, context: Context) -> Provider:
    """Return the provider for the spec's backend object. All but known local simulators count as paid."""
    runners = [runner for runner in (settings.backend.device, settings.backend.sampler) if runner is not None]
    return (_Simulator if runners and all(map(_runs_here, runners)) else _Remote)(settings, context)
