"""Everything that is derived from a run folder's record: kernels.npz and results.json."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from qhw.analysis.helstrom import helstrom_scores
from qhw.analysis.kernel_models import class_weights
from qhw.analysis.spectrum import off_diagonal_rmse
from qhw.analysis.tasks import Fit
from qhw.circuits.subsystems import with_subsystems_listed
from qhw.common import Array, Json
from qhw.common.content import digest
from qhw.common.errors import QhwError
from qhw.common.progress import Event, Progress
from qhw.common.threads import alone, single_blas
from qhw.data.folds import outer_fold
from qhw.data.targets import check_classes, task_kind
from qhw.evaluation.answer import answer
from qhw.evaluation.assessment import Assessment, by_half
from qhw.execution.apparatus import Apparatus
from qhw.execution.options import Options
from qhw.experiment import records
from qhw.experiment.mitigating import Mitigator
from qhw.mitigation.bias import ExpectedBias, rms
from qhw.mitigation.gram import gram_stages
from qhw.mitigation.stages import Stages, off_diagonal
from qhw.planning.outlook import forecast_record
from qhw.planning.planner import Planner, forecast_key
from qhw.planning.target_error import check_target_error
from qhw.providers.table import traits_of
from qhw.simulation import exact
from qhw.simulation.quadrature import BeyondQuadrature
from qhw.simulation.statevector import program
from qhw.spec.loading import plain
from qhw.spec.models import Experiment, Imported, Kernel
from qhw.store.counts import Counts
from qhw.store.folder import Folder
from qhw.store.manifest import RELEASES_BEFORE_0_4, Cost, Manifest, counts_file
from qhw.study.bandwidth import choose_gamma
from qhw.study.checks import check_combination, check_importable, check_task
from qhw.study.embedding import Embedding
from qhw.study.head import head_folder, head_name, measured_head
from qhw.study.identity import round_angles
from qhw.study.learning import learner_for
from qhw.study.spec_files import brief_spec, write_spec
from qhw.study.study import Study, ideal_of, lasting_notes, notes_on_spec, stored_data
from qhw.training.head import Head, head_outputs
from qhw.training.losses import Loss

UNJUDGED_DIAGONAL = "An imported diagonal has usually run no gates. To check it, or to give --survival, import again."
CHEAP_SECONDS = 60  # for one entry of the ideal kernel
THREADED_POINTS = 200
CACHED_IDEAL_QUBITS = 15  # from here on, the ideal kernel is too dear to make again for each analysis


@dataclass
class Analysis:
    folder: Folder
    spec: Experiment | Imported
    manifest: Manifest
    inputs: dict[str, Array]
    embedding: Embedding | None
    train: int
    notes: list[str]
    jobs: list[Counts] = field(default_factory=list)
    head_jobs: list[Counts] = field(default_factory=list)
    interim: bool = False
    """Whether more counts are to come."""
    order: Array | None = None
    """Where a fold slices the kernel of all rows: its training and then its test rows, the order of `inputs`."""

    @cached_property
    def kernel(self) -> Kernel:
        if not isinstance(self.spec, Experiment) or self.embedding is None:
            return Kernel()
        if self.spec.kernel.kind != "projected":
            return self.spec.kernel
        learner = learner_for(self.spec, self.inputs.get("y"), self.train, groups=self.inputs.get("groups"))
        angles = self.embedding.angles(self.inputs["x"][: self.train])
        return choose_gamma(
            self.spec.kernel, self.embedding.encoding, angles, learner, self.embedding.feature_map.bandwidth
        )

    @property
    def simulated(self) -> bool | None:
        """None for counts that were measured elsewhere."""
        if not isinstance(self.spec, Experiment):
            return None
        if self.manifest.backend == "qiskit" and self.manifest.versions.get("qhw") in RELEASES_BEFORE_0_4:
            return self.manifest.simulated or None  # they recorded every unknown backend as a quantum processor
        recorded = "simulated" in self.manifest.model_fields_set
        return self.manifest.simulated if recorded else traits_of(self.spec.backend).simulated

    @property
    def charged(self) -> bool:
        """Whether the QPU seconds are those that the service reported."""
        return (
            self.simulated is False and isinstance(self.spec, Experiment) and traits_of(self.spec.backend).reports_usage
        )

    def ideal(self, embedding: Embedding | None) -> exact.Ideal | None:
        found = self._whole_ideal(embedding)
        if found is None or self.order is None:
            return found
        return replace(found, kernel=found.kernel[np.ix_(self.order, self.order[: self.train])])

    def _whole_ideal(self, embedding: Embedding | None) -> exact.Ideal | None:
        if embedding is None:
            return exact.Ideal(self.inputs["ideal"], "given") if "ideal" in self.inputs else None
        if exact.choose_method(embedding.encoding, self.kernel) is None:
            return None
        angles = embedding.angles(self.inputs["x"] if self.order is None else self.inputs["x"][np.argsort(self.order)])
        file = f"ideal/{digest(round_angles(angles), self.kernel)[:12]}.npz"
        if self.folder.has(file):
            return self.folder.read(file, lambda a: exact.Ideal(a["kernel"], str(a["method"]), float(a["truncation"])))
        try:
            ideal = ideal_of(embedding.encoding, angles, self.manifest.train, self.kernel)
        except BeyondQuadrature as error:
            if not self.manifest.rounds:
                raise
            self.notes.append(str(error))
            return None
        if embedding.encoding.qubits >= CACHED_IDEAL_QUBITS:
            self.folder.write_arrays(file, {name: np.asarray(value) for name, value in vars(ideal).items()})
        return ideal

    def _fits_on_states(self, embedding: Embedding) -> dict[str, Fit]:
        spec, learner = self.spec, learner_for(self.spec, self.inputs["y"], self.train)
        assert learner is not None and isinstance(spec, Experiment)
        angles, targets = embedding.angles(self.inputs["x"]), learner.targets[:, 0]

        def fit(outputs: Array) -> Fit:
            boundary, known = 0.0, outputs[: self.train]
            if (
                class_weights(learner.task) == "balanced" and spec.task.kind == "variational"
            ):  # least squares leans to the larger class
                boundary = (known[targets > 0].mean() + known[targets < 0].mean()) / 2
            predictions = (outputs if learner.classes is None else (outputs > boundary).astype(int))[self.train :]
            return learner.fit_of(predictions, predictions if learner.response == "predict" else outputs[self.train :])

        if spec.task.kind == "helstrom":
            states = program(embedding.encoding).states(angles)
            scores = helstrom_scores(states.conj() @ states[: self.train].T, targets)
            return dict.fromkeys(("ideal", "final"), fit(scores))
        head = Head(embedding.encoding, spec.task.layers)
        stages = dict.fromkeys(("ideal", "final"), head.expectations(head.trained(angles, targets, spec.seed)))
        if head_name(spec) and embedding is self.embedding:  # the untrained control is without noise
            measured, self.head_jobs = measured_head(self.folder, spec, len(angles))
            stages |= measured
        return {name: fit(head_outputs(values, targets)) for name, values in stages.items()}

    def assessment(self, embedding: Embedding | None, ideal: Array | None) -> Assessment:
        """Set up the scoring. The classical kernels get the learned linear map too, since that part is classical."""
        x, y = self.inputs.get("x"), self.inputs.get("y")
        if embedding is None:
            return Assessment(self.spec, x, y, self.train, ideal=ideal)
        fits = self._fits_on_states(embedding) if self.spec.task.kind in ("helstrom", "variational") else {}
        alpha = getattr(embedding.feature_map, "alpha", 2.0)
        original = None if embedding.matrix is None else x
        training, rows = getattr(self.spec, "training", None), self.inputs["x"]
        seen = embedding.saw_labels(rows[: self.train], training and training.loss)
        classical = embedding.encoding.is_classical(
            self.kernel.kind == "fidelity" and self.spec.task.kind != "variational"
        )
        cheap = ideal is not None and exact.resources(embedding.encoding, 2, self.kernel)[0] < CHEAP_SECONDS
        inputs = embedding.map_inputs(rows)
        return Assessment(
            self.spec,
            inputs,
            y,
            self.train,
            alpha,
            fits,
            original,
            seen,
            classical,
            ideal,
            cheap,
            self.inputs.get("groups"),
        )

    @cached_property
    def forecast(self) -> Json:
        """The forecast and its notes for the mitigation in force, which may not be the one that was planned."""
        spec, manifest, embedding = self.spec, self.manifest, self.embedding
        if not (isinstance(spec, Experiment) and embedding and manifest.rounds):
            return {"forecast": None, "forecast_notes": []}
        if manifest.forecast_for == forecast_key(spec) and "trial" in (manifest.forecast or {}):
            return manifest.model_dump(include={"forecast", "forecast_notes"})
        data, _ = stored_data(self.folder, spec, embedding)
        study = Study(spec, data, None, embedding, embedding, bool(manifest.keeps_outcomes))
        apparatus = Apparatus.restore(study.settings, self.folder, Options())
        return forecast_record(Planner(study, apparatus, manifest.working), manifest.rounds)

    def measured(self, assessment: Assessment, ideal: Array | None) -> tuple[Stages, Json]:
        """Mitigate the counts; return the stages, and their error split into sampling and bias."""
        points = len(self.inputs["x"]) if "x" in self.inputs else self.manifest.points or self.train
        learner, order = assessment.learner, self.order
        mitigator = Mitigator.of(self.folder, self.manifest, self.spec.mitigation, self.kernel, points, learner)
        if learner and order is not None:
            targets = np.vstack([learner.targets, np.tile(learner.targets.mean(axis=0), (points - self.train, 1))])
            mitigator = replace(mitigator, learner=None, fold_targets=targets[np.argsort(order)])
        forecast = self.forecast["forecast"] or {}
        mitigator = replace(
            mitigator, expected_bias=ExpectedBias(**forecast["trial"]) if forecast.get("trial") else None
        )
        stages, self.jobs = mitigator.stages(), mitigator.jobs + mitigator.folded
        self.interim = bool(mitigator.missing) or any(planned.provisional for planned in self.manifest.rounds)
        limit = None if ideal is None else mitigator.at_infinite_shots(stages)
        if order is not None:
            stages = stages.of_fold(order, self.train, self.spec.mitigation.psd)
            limit = None if limit is None else limit[np.ix_(order, order[: self.train])]
        self.notes += stages.notes
        if not (self.spec.mitigation.extrapolate or mitigator.folded):
            self.notes.append("mitigation.extrapolate is ignored: the run has no folded circuits.")
        return stages, {
            "sampling": stages.typical_error,
            "bias": None
            if limit is None or ideal is None
            else off_diagonal_rmse(limit[: self.train], ideal[: self.train]),
            "total": rms(stages.error[off_diagonal(stages.bias)]),
            "forecast_bias": forecast.get("bias"),
            "without": forecast.get("without"),
            "losses": self.manifest.losses,
        }

    def kernel_choices(self, applied: Json | None) -> Json:
        gamma = {"gamma": (applied or {}).get("gamma", self.kernel.gamma)} if self.kernel.kind == "projected" else {}
        return gamma | ({"subsystems": self.kernel.subsystems} if self.kernel.kind != "fidelity" else {})

    def simulation(self) -> Json | None:
        """Return the noisy engines that gave the counts, and the most that truncation changed a probability."""
        if not (engines := sorted({job.engine for job in self.jobs if job.engine})):
            return None
        return {"engine": ", ".join(engines), "truncation": max(job.truncation for job in self.jobs)}

    def control(self) -> tuple[Json | None, dict[str, Array]]:
        """Return the untrained embedding's figures and kernel, without noise."""
        untrained = self.embedding and self.embedding.untrained
        if untrained is None or (ideal := self.ideal(untrained)) is None:
            return None, {}
        found, _ = self.assessment(untrained, ideal.kernel).results({"final": ideal.kernel}, None)
        return {**found["kernels"]["final"], "verdict": found["verdict"]}, {"untrained": ideal.kernel}

    def training(self, final: Array) -> Json | None:
        spec, embedding = self.spec, self.embedding
        if not (isinstance(spec, Experiment) and spec.training and embedding and embedding.training):
            return None
        found = {
            **embedding.training,
            "objective": spec.training.loss,
            "weights": plain(embedding.weights),
            "features": None,
        }
        if notes := found.pop("notes", []):
            self.notes.append(f"Training steps met {len(notes)} finding(s), first: {notes[0]}")
        if found["sampled"]:  # the steps saw only batches, so the loss is taken on the measured kernel
            x, y = (None if (array := self.inputs.get(name)) is None else array[: self.train] for name in "xy")
            groups = self.inputs.get("groups")
            loss = Loss(spec.training, np.asarray(x), y, spec.task, Kernel(), spec.seed, groups, spec.data.shuffle)
            found["loss"] = loss(final[: self.train], np.arange(self.train))[0]
        if embedding.matrix is not None:
            names, weights = embedding.preprocessing.input_names, np.linalg.norm(embedding.matrix, axis=0)
            found["features"] = [
                {"name": names[at], "weight": float(weights[at])} for at in np.argsort(-weights, kind="stable")
            ]
        return found

    def _cost_in(self, folder: Folder, jobs: list[Counts], steps: Cost) -> Cost:
        cost = Cost(jobs=len(jobs))
        for job in jobs:
            copies, shots = len(np.unique(job.region)), 0 if job.exact else int(job.table.data.sum(dtype=np.int64))
            cost += Cost(len(job.region) // copies, shots // copies)
        forecast = sum(job.seconds for job in folder.ledger.jobs() if folder.has(counts_file(job.name)))
        ended = sum(attempt.used or 0 for attempt in folder.ledger.attempts())
        spent = ended if self.interim else folder.ledger.committed()
        is_paid = isinstance(self.spec, Experiment) and not self.simulated and traits_of(self.spec.backend).charges
        return replace(cost + steps, qpu_seconds=spent if is_paid else forecast)

    def cost(self, training: Json | None) -> Json:
        """Add up what was really run. On a QPU, the seconds are those charged, failed jobs included."""
        if self.jobs and self.embedding and not self.folder.ledger.jobs():
            self.notes.append("The ledger is missing, so the QPU seconds are unknown and shown as 0.")
        cost = self._cost_in(self.folder, self.jobs, Cost(**(training or {}).get("cost", {})))
        if self.head_jobs and isinstance(self.spec, Experiment):
            cost += self._cost_in(head_folder(self.folder, self.spec), self.head_jobs, Cost())
        return cost.json()


def _open(folder: Folder, spec: Experiment | Imported) -> Analysis:
    manifest, inputs = folder.manifest(), folder.inputs()
    spec, embedding = spec.replace("task", kind=task_kind(spec.task, inputs.get("y"))), None
    check_classes(spec.task.kind, inputs.get("y"), manifest.train, str(folder.path))
    if isinstance(spec, Experiment):
        embedding = Embedding.load(folder.path)
        spec = spec.model_copy(update={"kernel": with_subsystems_listed(spec.kernel, embedding.encoding)})
        check_combination(spec.replace("shots", pilot=None), embedding.encoding.qubits)
        if spec.backend.runs_circuits and not manifest.rounds:
            raise QhwError(f"{folder.path} is still being trained. Repeat `qhw run` to go on.")
    else:
        check_importable(spec, manifest.circuit.qubits if manifest.rounds else None)
    train, order = manifest.train, None
    check_task(spec, inputs.get("y"), train, inputs.get("groups"))
    if isinstance(spec, Experiment) and spec.fold and "fold" not in manifest.identity:
        fitted, held = outer_fold(spec, inputs.get("y"), inputs.get("groups"))
        train, order = len(fitted), np.r_[fitted, held]
        inputs = {name: rows[order] for name, rows in inputs.items()}
    notes = lasting_notes(manifest) + notes_on_spec(spec, inputs.get("y"), train)
    return Analysis(folder, spec, manifest, inputs, embedding, train, notes, order=order)


def analyse(folder: Folder, spec: Experiment | Imported, progress: Progress) -> None:
    run = _open(folder, spec)
    spec, manifest, embedding, train = run.spec, run.manifest, run.embedding, run.train
    progress(Event("Ideal kernel"))
    ideal = run.ideal(embedding)
    kernels = {} if ideal is None else {"ideal": ideal.kernel}
    if ideal is not None and ideal.truncation > 1e-8:
        run.notes.append(
            f"The ideal kernel is approximate: truncation took up to {ideal.truncation:.1g} of a state's weight."
        )
    stages, errors, applied, arrays = None, None, None, {}
    # On small kernels the interpreter does most of the work, and threads would only fight over its lock.
    with single_blas(), alone() if train < THREADED_POINTS else nullcontext():
        assessment = run.assessment(embedding, kernels.get("ideal"))
        if manifest.rounds:
            progress(Event("Mitigating"))
            stages, errors = run.measured(assessment, kernels.get("ideal"))
            kernels, applied, arrays = (
                kernels | stages.kernels,
                stages.applied,
                {"stderr": stages.stderr, "error": stages.error, **stages.more},
            )
        elif "gram" in run.inputs:
            gram, shots = run.inputs["gram"], run.inputs.get("shots")
            measured = gram_stages(gram, shots, manifest.circuit.qubits, manifest.given_survival, spec.mitigation)
            kernels, applied = kernels | measured.kernels, measured.applied
            run.notes += measured.notes
            if shots is not None:
                stages, arrays = measured, {"stderr": measured.stderr, "error": measured.error}
                errors = {"sampling": stages.typical_error, "bias": None, "forecast_bias": None, "losses": None}
            if spec.mitigation.readout not in ("auto", "none") or spec.mitigation.tolerance not in ("auto", 0):
                run.notes.append("mitigation.readout and mitigation.tolerance are ignored: they need counts.")
        else:
            kernels["final"] = kernels["ideal"]
        if (
            isinstance(spec, Imported)
            and spec.mitigation.rescale == "survival"
            and not (applied or {}).get("tolerance")
        ):
            run.notes += [UNJUDGED_DIAGONAL] if manifest.survival_notes is None else manifest.survival_notes
        progress(Event("Analysing"))
        findings, learned = assessment.results(kernels, stages)
        untrained, before = run.control()
    if manifest.chosen_by not in (None, assessment.score_name):
        run.notes.append(f"The map was chosen by {manifest.chosen_by}. To choose it by this score, use `qhw run`.")
    points, training = len(kernels["final"]), run.training(kernels["final"])
    groups = {"groups": len(np.unique(run.inputs["groups"]))} if "groups" in run.inputs else {}
    results = {
        "name": spec.name or "run",
        "backend": manifest.backend,
        "simulated": run.simulated,
        "charged": run.charged,
        "device": manifest.device,
        "data": {"train": train, "test": points - train, **groups},
        "feature_map": embedding and {"kind": embedding.feature_map.kind, "bandwidth": embedding.bandwidth},
        "layers": getattr(embedding and embedding.feature_map, "reps", None),
        "kernel": run.kernel.model_dump(include={"kind", "circuit", "outer"}) | run.kernel_choices(applied),
        "task": spec.task.kind,
        "score": assessment.score_name,
        "cost": run.cost(training),
        "circuit": manifest.circuit.json_form(),
        "ideal": ideal and {"method": ideal.method, "truncation": ideal.truncation},
        "simulation": run.simulation(),
        "forecast": run.forecast["forecast"],
        "mitigation": applied,
        "errors": errors,
        **findings,
        "training": training,
        "untrained": untrained,
        "spec": brief_spec(folder, spec),
        "versions": {"measured": manifest.versions, **records.versions()},
        "warnings": list(dict.fromkeys(run.notes + run.forecast["forecast_notes"] + assessment.notes_on(findings))),
    }
    results["warnings"] += [] if run.interim else check_target_error(spec, results)
    rows = {"x": np.empty((points, 0)) if assessment.x is None else assessment.x, "y": run.inputs.get("y", np.empty(0))}
    rows |= {"groups": run.inputs["groups"]} if "groups" in run.inputs else {}
    write_spec(folder, spec)
    folder.mark_interim(run.interim)
    folder.write_arrays("kernels.npz", by_half(rows | kernels | arrays | before, train) | learned)
    folder.write_json("results.json", {"answer": answer(results), **results})
