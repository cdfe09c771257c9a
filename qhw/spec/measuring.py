"""The sections of a spec that say where circuits run, and how many shots they get."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, field_validator, model_validator
from pydantic.json_schema import WithJsonSchema

from qhw.common.errors import InputError
from qhw.spec.base import MAX_POINTS, Count, NonNegative, Positive, Probability, Qubit, Section, Seed, Width
from qhw.spec.devices import MadeUpDevice

BUDGETS = ("per_entry", "total", "qpu_seconds", "target_error", "exact")
MAX_FOLDED = 0.9
KINDS_USING = {
    "backend.noise": ("aer",),
    "backend.engine": ("aer",),
    "backend.decoupling": ("aer", "ibm"),
    "backend.rep_delay_us": ("aer", "ibm"),
    "backend.account": ("ibm",),
    "backend.instance": ("ibm",),
    "backend.mode": ("ibm",),
    "backend.sampler": ("qiskit",),
    "backend.format": ("files",),
    "shots.max_qpu_seconds": ("ibm", "qiskit"),
    "shots.first_job": ("ibm", "qiskit"),
}
"""The keys that only some kinds of backend use."""
KINDS_SIMULATING = ("aer", "qiskit")


FROM_PYTHON = "an object given from Python"
"""What a stored spec has in place of a backend or a Sampler."""


def is_qiskit_backend(value: object) -> bool:
    return hasattr(type(value), "target") and hasattr(value, "run")


def _noise_model(value: Any) -> Any:
    if value is None or isinstance(value, str) or hasattr(value, "noise_instructions"):
        return value
    raise ValueError("give a qiskit_aer.noise.NoiseModel, from Python")


type Profile = Literal["calibration", "field"]


class Noise(Section):
    profile: Literal["calibration", "field"] = "calibration"
    """The errors that the calibration states, or the larger ones that public runs on real devices suggest."""
    gates: NonNegative = 1.0
    """Multiplies the depolarising part of every gate's error."""
    relaxation: NonNegative = 1.0
    """Multiplies the rates 1/T1 and 1/T2, in gates and while idle."""
    readout: NonNegative = 1.0
    """Multiplies both readout error rates."""
    coherent: Annotated[float, Field(ge=0, le=3.2)] = 0.0
    """The rms over-rotation of two-qubit gates in radians, fixed for each coupler."""
    zz_khz: NonNegative = 0.0
    """Static ZZ crosstalk between neighbours within a copy, in kHz."""
    drift: Probability = 0.0
    """The relative scatter of all error rates from job to job."""
    model: Annotated[Any, AfterValidator(_noise_model), WithJsonSchema({"type": "null"})] = None
    """From Python: an Aer NoiseModel that replaces the device's gate, idle and readout errors."""


class Backend(Section):
    kind: Literal["exact", "aer", "ibm", "qiskit", "files"] = "exact"
    """State vectors, a noisy model of a device, an IBM QPU, any Qiskit backend, or circuits written to files."""
    device: Annotated[str, Field(min_length=1)] | MadeUpDevice | None = None
    """A bundled snapshot, a calibration file, a made-up device or an IBM device name.
    By default kingston, and on ibm the one with the least forecast error. On qiskit, a BackendV2 object from Python."""
    layout: Literal["auto"] | Annotated[list[Qubit], Field(min_length=1)] = "auto"
    """The physical qubits of a single copy, or auto. If there are more than it needs, the best are taken."""
    pack: Literal["auto"] | Width = "auto"
    """Copies of the circuit that run side by side; 1 turns packing off."""
    twirling: bool | Literal["sampled"] = True
    """Pauli twirling of gates and measurements. On aer, true is the average over all twirls."""
    decoupling: bool | Literal["auto"] = "auto"
    """ibm and aer: dynamical decoupling on the qubits in use. auto uses it only without twirling, and on aer only
    under the field profile."""
    rep_delay_us: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """ibm and aer: the delay between shots, in microseconds. By default the device's own."""
    noise: Noise = Noise()
    """aer: changes to the device's noise."""
    engine: Literal["auto", "batched", "mps", "cones", "aer"] = "auto"
    """aer: whole noisy states, matrix products, light cones or Aer itself. auto is the cheapest that is accurate."""
    account: str | None = None
    """ibm: the name of a saved account."""
    instance: str | None = None
    """ibm: an instance's name or CRN. Unless one is named, only free instances are used."""
    mode: Literal["auto", "job", "batch"] = "auto"
    """ibm: auto is a Batch for several jobs on a paid plan, and single jobs otherwise."""
    sampler: Annotated[Any, WithJsonSchema({"type": "null"})] = None
    """qiskit: a Sampler V2 for the backend, from Python. Without one, the backend's own `run` is used."""
    format: Literal["qpy", "qasm2", "qasm3"] = "qpy"
    """files: qasm2 and qasm3 write a file for each circuit, beside the QPY file of each job."""

    @field_validator("device", mode="wrap")
    @classmethod
    def _device_may_be_a_backend(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        return value if is_qiskit_backend(value) else validate(value)

    @model_validator(mode="after")
    def _objects_belong_to_qiskit(self) -> Self:
        if self.kind != "qiskit" and is_qiskit_backend(self.device):
            raise ValueError("`device` is a Qiskit backend, so set kind: qiskit")
        if self.kind == "qiskit" and not (is_qiskit_backend(self.device) or self.device == FROM_PYTHON):
            raise ValueError("kind: qiskit needs a BackendV2 object as its `device`, so it works from Python only")
        if self.sampler not in (None, FROM_PYTHON) and not hasattr(self.sampler, "run"):
            raise ValueError("`sampler` must be a Sampler V2 object, from Python")
        return self

    @property
    def runs_circuits(self) -> bool:
        """Whether the kernel is measured, and not computed from state vectors."""
        return self.kind != "exact"

    @property
    def simulated_by_qhw(self) -> bool:
        return self.kind in ("exact", "aer")

    @property
    def reads_calibration(self) -> bool:
        """Whether `device` describes a device, as opposed to naming a live one."""
        return self.kind in ("aer", "files")

    def uses(self, key: str) -> bool:
        """Whether this key of the section has an effect on this kind of backend."""
        return self.kind in KINDS_USING.get(f"backend.{key}", (self.kind,))

    def require_objects(self) -> None:
        """Refuse the text that a stored spec has in place of an object from Python."""
        if isinstance(self.noise.model, str):
            raise InputError("backend.noise.model stands for a NoiseModel from Python. Give it again, or remove it.")
        for key in ("device", "sampler"):
            if isinstance(value := getattr(self, key), str) and value == FROM_PYTHON:
                raise InputError(f"backend.{key} stands for an object from Python, which no file keeps. Give it again.")

    @property
    def decoupled(self) -> bool:
        """Whether to decouple. Twirling already keeps phase errors from adding up, so auto then adds no pulses."""
        if self.decoupling != "auto":
            return self.decoupling and self.uses("decoupling")
        return not self.twirling and (self.kind == "ibm" or (self.kind == "aer" and self.noise.profile == "field"))

    @property
    def delay_us(self) -> float | None:
        """The delay between shots, if the spec sets one and this kind of backend takes it."""
        return self.rep_delay_us if self.uses("rep_delay_us") else None


class Shots(Section):
    per_entry: Count | None = None
    """Shots for each kernel entry. With no budget given, 4000."""
    total: Count | None = None
    """Device executions in all, calibration included."""
    qpu_seconds: Positive | None = None
    """QPU time in all, calibration and job overhead included."""
    target_error: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The RMSE that the final kernel is forecast to reach."""
    exact: bool = False
    """The infinite-shot limit, in simulation. Also written `shots: exact`."""
    landmarks: Annotated[int, Field(ge=2, le=MAX_POINTS)] | None = None
    """Measure only against this many training points, and complete the kernel by Nystrom's formula."""
    pilot: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Spend this share evenly, and the rest on the entries to which the SVM is sensitive."""
    folded: Literal["auto"] | Annotated[float, Field(ge=0, le=1)] = "auto"
    """The share of the budget for circuits with amplified noise, from which the bias is extrapolated away.
    auto spends only where the forecast error falls. With `exact`, the share of pairs."""
    seed: Seed | None = None
    """The seed of simulated shots alone. By default the spec's seed."""
    max_qpu_seconds: Positive = 600.0
    """On a QPU: a hard cap on all that the run folder spends."""
    first_job: bool | Literal["auto"] = "auto"
    """On a QPU: send a small job first, and fit the rest to its pace and to the regions that work.
    auto skips it where a run of a few seconds would also end within its time limit on a slow device."""
    price_per_minute: NonNegative | None = None
    """Your price for a QPU minute, to show money in the plan."""

    @model_validator(mode="before")
    @classmethod
    def _one_budget(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() == "exact":
            return {"exact": True}
        if isinstance(value, int | float) and not isinstance(value, bool):
            return {"per_entry": value}
        if isinstance(value, Shots):
            return value
        if not isinstance(value, dict):
            raise ValueError("write `exact`, a number of shots per entry, or a budget such as {qpu_seconds: 60}")
        given = [name for name in BUDGETS if value.get(name) is not None and value[name] is not False]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are rival budgets; keep one")
        return value if given else {**value, "per_entry": 4000}

    @model_validator(mode="after")
    def _pilot_has_shots_to_move(self) -> Self:
        if self.pilot and (self.exact or self.landmarks):
            raise ValueError("a pilot round does not go with `exact` or `landmarks`; remove one")
        if self.folded not in ("auto", 0) and self.pilot:
            raise ValueError("a pilot round does not go with `folded`; remove one")
        if self.folded != "auto" and self.folded > MAX_FOLDED and not self.exact:
            raise ValueError(f"`folded` is at most {MAX_FOLDED} of a budget, since the plain circuits need the rest")
        return self
