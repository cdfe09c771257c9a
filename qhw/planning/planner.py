"""What a study will cost and how good its kernel will be, before anything is sent."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from qhw.common import Array, Json
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.execution.apparatus import Apparatus
from qhw.execution.budget import MIN_SHOTS, Workload
from qhw.execution.plan import HEADROOM, Plan, machine_forecast, with_account
from qhw.mitigation.bias import BIAS_A_LOSS, ExpectedBias, rms
from qhw.mitigation.stages import Shape
from qhw.mitigation.tolerance import FAINT, MIN_BITS
from qhw.planning.forecast import Bias, Forecast
from qhw.planning.resources import local_resources
from qhw.planning.rounds import Allotment, Folding
from qhw.planning.trial import Trial, run_trial, trial_points, typical_copies
from qhw.simulation.choice import ConesTooWide, Demand
from qhw.simulation.model import NoisyModel
from qhw.simulation.quadrature import BeyondQuadrature
from qhw.spec.measuring import BUDGETS, Profile
from qhw.spec.models import Experiment, Kernel, Mitigation
from qhw.store.manifest import Cost, Manifest, PlannedRound, total
from qhw.study.fitting import training_cost
from qhw.study.head import HeadMeasurement, head_name
from qhw.study.study import Study

FORECAST_POINTS = 300
LIBRARY_BYTES = 2.5e8
SECONDS_A_GATE = 0.02  # to compile the circuit, attach its noise and forecast its error
MAX_ENTRIES = 20_000_000
ANCHORS_LEAVE = 0.55  # of the bias, where no trial has shown it
COHERENT_LEFT = 0.8  # of the bias of untwirled coherent errors, after extrapolation
ASSUMED_PREPARATION = (
    "The preparation error that a shorter backend.rep_delay_us adds is an assumption of qhw's noise model. "
    "`qhw probe` measures it."
)


def forecast_key(spec: Experiment) -> str:
    """Digest every section of `spec` but those that a run's identity and rounds fix, or that no forecast reads."""
    fixed_sections = {"data", "feature_map", "backend", "shots", "training", "fold"}
    unused_sections = {"name", "compare", "analysis", "sweep", "repeats", "plots"}
    return digest(spec.model_dump_json(exclude=fixed_sections | unused_sections, exclude_defaults=True))[:16]


@dataclass(frozen=True)
class Planner:
    study: Study
    apparatus: Apparatus
    working: list[int] | None = None
    """The regions that still get shots, if not all."""
    overrun: float = 0.0
    """The QPU seconds that were charged beyond the forecast."""
    profile: Profile | None = None
    """The noise profile of the forecast, if not the provider's."""
    ranking: list[Json] = field(default_factory=list)
    """Of the devices among which this one was chosen."""
    seen_survival: list[float] | None = None
    """Of each working region's gates, as measured."""
    simulates: bool = True
    """Whether to find the bias by a trial, and not by a rule of thumb."""

    def at_bandwidth(self, bandwidth: float) -> Planner:
        return replace(self, study=replace(self.study, fixed_embedding=replace(self.study.start, bandwidth=bandwidth)))

    @cached_property
    def workload(self) -> Workload:
        study = self.study
        if (entries := study.scheme.circuits(study.shape, study.encoding.qubits)) > MAX_ENTRIES:
            raise InputError(
                f"{entries:,} entries pass the limit of {MAX_ENTRIES:,}. Use kernel.circuit: tomography, "
                "shots.landmarks or fewer rows."
            )
        anchored = study.scheme.anchors(study.encoding, study.angles) is not None
        least_survival = study.data.train if study.scheme.unit == "pair" else 1
        return self.apparatus.only(self.working).workload(entries, least_survival, anchored)

    def _folded_workload(self) -> Workload:
        return self.apparatus.only(self.working).folded.workload(self.workload.entries, self.workload.diagonal)

    @cached_property
    def model(self) -> NoisyModel:
        return self.apparatus.model_under(self.profile or self.apparatus.traits.profile)

    @cached_property
    def _modelled_survival(self) -> Array:
        """[copy, (survival of the gates, chance of reading all zeros right)], from the sum of the model's errors."""
        own = self.model is self.apparatus.model
        whole = self.apparatus.survival if own else np.array(self.model.survival(self.apparatus.observable.floor))
        return np.asarray(whole ** self.study.scheme.share_of_loss(self.study.encoding.qubits))

    @property
    def _inner_kernel(self) -> Kernel:
        return self.study.kernel.model_copy(update={"outer": "none"})

    @cached_property
    def forecast_rows(self) -> Array:
        """The training points whose ideal kernel the forecast looks at."""
        study = self.study
        rows = study.sample_rows(FORECAST_POINTS if study.encoding.qubits <= 16 else 30)
        return rows if study.landmarks is None else np.union1d(rows, study.landmarks)

    @cached_property
    def _ideal(self) -> Array | None:
        study = self.study
        with suppress(BeyondQuadrature):
            return (
                study.training_kernel(study.embedding, self.forecast_rows, self._inner_kernel)
                if study.has_ideal
                else None
            )
        return None

    @cached_property
    def trial(self) -> Trial | None:
        study, count = self.study, min(trial_points(self.apparatus), self.study.data.train)
        if not (self.simulates and count > 1) or self._ideal is None:
            return None
        regions = np.array(self.working or range(len(self._modelled_survival)))
        copies = regions[typical_copies(self._modelled_survival[regions, 0])].tolist()
        angles, ideal = study.angles[self.forecast_rows[:count]], self._ideal[:count, :count]
        with suppress(ConesTooWide):
            return run_trial(self.apparatus, self.model, study.encoding, angles, ideal, self._inner_kernel, copies)
        return None

    @cached_property
    def survival(self) -> Array:
        """[working copy, (survival of the gates, chance of reading all zeros right)]."""
        gates, reading = self._modelled_survival[self.working or slice(None)].T
        if self.seen_survival is not None:
            gates = np.array(self.seen_survival)
        elif self.model.errors_add_up and self.trial and self.study.scheme.unit == "pair":
            summed = np.log(self._modelled_survival[self.trial.copies, 0]).sum()
            gates = gates ** (np.log(np.minimum(self.trial.survival, 1)).sum() / min(summed, -1e-9))
        return np.column_stack([gates, reading])

    @cached_property
    def _bias(self) -> Bias:
        gate_survival: Array = np.maximum(self.survival[:, 0], 1e-9)
        loss, coherent = rms(np.log(gate_survival)), COHERENT_LEFT * self.model.errors_add_up
        anchors = ANCHORS_LEAVE if self.workload.shapes(MIN_SHOTS)[0].anchors else 1.0
        if (trial := self.trial) is None:
            spread = 0.25 if self._ideal is None else float(self._ideal[np.triu_indices(len(self._ideal), 1)].std())
            return Bias(1, anchors, coherent).times(BIAS_A_LOSS * loss * spread)
        anchored = trial.anchored_bias if anchors < 1 and trial.anchored_bias is not None else anchors * trial.bias
        tried = (
            trial.survival
            if self.model.errors_add_up and self.study.scheme.unit == "pair"
            else self._modelled_survival[trial.copies, 0]
        )
        return Bias(trial.bias, anchored, coherent).times((loss + 0.01) / (rms(np.log(np.maximum(tried, 1e-9))) + 0.01))

    @cached_property
    def forecast(self) -> Forecast:
        study, spec = self.study, self.study.spec
        landmarks = None if study.landmarks is None else np.searchsorted(self.forecast_rows, study.landmarks)
        gates, reading = self.survival.T
        measuring = study.scheme, self.apparatus.observable, study.kernel, spec.mitigation
        return Forecast(self._ideal, study.data.train, gates, reading, *measuring, self._bias, landmarks)

    def expected_bias(self, rounds: list[PlannedRound]) -> ExpectedBias | None:
        """Return what the trial showed, for mitigation to scale to the loss that it measures."""
        if (trial := self.trial) is None:
            return None
        anchored = self.study.spec.mitigation.anchors and not any(planned.folded for planned in rounds)
        share = self._bias.anchored / max(self._bias.plain, 1e-12) if anchored else 1
        return ExpectedBias(trial.bias * share, trial.loss, self._bias.despite_folds)

    @cached_property
    def training(self) -> Cost:
        return training_cost(self.study, self.apparatus)

    @cached_property
    def heads(self) -> list[HeadMeasurement]:
        specs = {head_name(spec): spec for spec in (*self.study.specs_sharing_counts, self.study.spec)}
        return [HeadMeasurement(self.study, spec, self.apparatus) for name, spec in specs.items() if name]

    @property
    def budget(self) -> tuple[str, float]:
        shots = self.study.spec.shots
        name = next(name for name in BUDGETS if getattr(shots, name))
        amount = float(getattr(shots, name))
        if name == "qpu_seconds" and self.apparatus.traits.charges and amount <= shots.max_qpu_seconds:
            amount = min(amount, shots.max_qpu_seconds / HEADROOM)
        return name, amount

    @property
    def tolerance_warning(self) -> str | None:
        """What to say if bit-flip tolerance is expected to be applied."""
        tolerance, faint = self.study.spec.mitigation.tolerance, self.survival.prod(axis=1).mean() < FAINT
        if tolerance == "auto" and not (faint and self.study.keeps_outcomes and self.study.encoding.qubits >= MIN_BITS):
            return None
        return (
            "Bit-flip tolerance will count near misses as hits, which gives a broader kernel than the ideal one; "
            "mitigation.tolerance: 0 turns that off."
            if tolerance
            else None
        )

    def _least_shots(self) -> int:
        study = self.study
        least = max(MIN_SHOTS, study.scheme.least_shots(self.forecast.signal, study.encoding.qubits))
        if study.keeps_outcomes or study.spec.mitigation.rescale == "none" or not study.scheme.folds:
            return least
        needed = self.forecast.least_shots(self.workload.shapes(MIN_SHOTS)[0].survival)
        # A circuit that no budget can save is run as asked, and its report says that survival was lost.
        return max(least, needed) if needed <= 1000 else least

    @property
    def _folding(self) -> Folding | None:
        study, shots = self.study, self.study.spec.shots
        wide = self.apparatus.observable.bits >= MIN_BITS and study.scheme.tolerates_flips
        if not (study.scheme.folds and shots.folded) or (shots.folded == "auto" and (shots.pilot or wide)):
            return None
        if shots.folded == "auto" and not study.spec.backend.twirling:  # coherent errors do not triple with the gates
            return None
        return Folding(self._folded_workload, replace(self.forecast, mitigation=Mitigation()))

    @cached_property
    def allotment(self) -> Allotment:
        shots = self.study.spec.shots
        if shots.target_error and self.tolerance_warning:
            raise InputError(f"shots.target_error cannot be met. {self.tolerance_warning}")
        heads = [head.cost for head in self.heads if head.spec is self.study.spec]
        beside = total([self.training, *heads, Cost(qpu_seconds=self.overrun)])
        named = " after training" * bool(self.training.jobs) + " beside the head and its task.shots" * bool(self.heads)
        least = 0 if shots.exact else self._least_shots()
        return Allotment(
            shots, self.budget, self.workload, self.forecast, least, beside, named, self.working, self._folding
        )

    def rounds(self, manifest: Manifest | None) -> list[PlannedRound]:
        """Return the stored rounds, and after them those that the spec's budget adds."""
        if manifest and manifest.rounds and manifest.budget == self.budget:
            return list(manifest.rounds)
        return self.allotment.rounds(list(manifest.rounds) if manifest else [], self.apparatus.traits)

    @property
    def lasting_notes(self) -> list[str]:
        wide = "The circuit is too wide and entangled to simulate, so there is no ideal kernel to compare with."
        compiled = self.apparatus.compiled
        notes = self.study.data.notes + self.apparatus.provider.notes(compiled) + [wide] * (not self.study.has_ideal)
        if self.apparatus.traits.modelled and self.study.spec.backend.noise.model is None:
            notes += compiled.device.notes(qubit for region in compiled.regions for qubit in region)
        if (delay := self.study.spec.backend.delay_us) and delay < compiled.device.rep_delay_us:
            measured = compiled.device.observed and compiled.device.observed.short_delay_us
            notes += [] if measured else [ASSUMED_PREPARATION]
        return notes

    def _simulation(self, rounds: list[PlannedRound]) -> tuple[str, float, float]:
        """Return the noisy engine, and rough core-seconds and bytes for these rounds, training and heads."""
        study, count = self.study, min(len(self.study.angles), 4)
        request = study.scheme.request_kernel(study.encoding, study.angles[:count], Shape(count, count))
        others = total([self.training, *(head.cost for head in self.heads)])
        parts = [(planned.folded, planned.shots, planned.cost) for planned in rounds]
        parts += [(False, others.shots // others.circuits, others)] if others.circuits else []
        engine, seconds, memory = "", 0.0, 0.0
        for folded, shots, cost in parts:
            apparatus = self.apparatus.folded if folded else self.apparatus
            choice = Demand(apparatus.model, request.angles, *request.pairs, shots, apparatus.subsystems).choose()
            own = choice.resources(cost.circuits * self.workload.copies)
            engine, seconds, memory = engine or choice.engine, seconds + own[0], max(memory, own[1])
        return engine, seconds, memory

    def plan(self, rounds: list[PlannedRound], record: Json) -> Plan:
        """Return the plan of these rounds, with training and heads. `record` is their `forecast_record`."""
        spec, apparatus = self.study.spec, self.apparatus
        warnings = list(dict.fromkeys(self.study.notes + self.lasting_notes + record["forecast_notes"]))
        cost = total([*(planned.cost for planned in rounds), self.training, *(head.cost for head in self.heads)])
        name, amount = self.budget
        if self.heads and {"total": cost.shots, "qpu_seconds": cost.qpu_seconds}.get(name, 0) > amount + 1e-3:
            warnings.append(f"The kernel was planned without this head, which takes the cost past shots.{name}.")
        if self.study.trainer:
            warnings.append("The forecast is for the untrained kernel.")
        seconds, memory = local_resources(self.study, 40 if self.study.scheme.unit == "pair" else 24)
        engine, noisy_seconds, noisy_memory = self._simulation(rounds) if apparatus.traits.modelled else (None, 0, 0)
        compiling = SECONDS_A_GATE * len(apparatus.compiled.template.pairs)
        parts = {
            "entries": self.workload.entries,
            "first_job_qpu_seconds": sum(planned.cost.qpu_seconds for planned in rounds if planned.first),
            "training_qpu_seconds": self.training.json()["qpu_seconds"],
        }
        plan = Plan(
            spec.backend.kind,
            apparatus.compiled.device.name,
            {**cost.json(), **parts},
            apparatus.compiled.summary(),
            record["forecast"],
            machine_forecast(seconds + noisy_seconds + compiling, memory + noisy_memory + LIBRARY_BYTES)
            | {"engine": engine},
            warnings=warnings,
            to_send=cost,
            ranking=self.ranking,
        )
        return with_account(plan, apparatus.provider)
