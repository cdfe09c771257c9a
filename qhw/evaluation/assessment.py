"""For every stage: how far is it from ideal, does it learn, and could a classical kernel do the same?"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from qhw.analysis import geometry
from qhw.analysis.geometry import Reference, Spectrum
from qhw.analysis.sampling import sample_tuning_rows, slice_kernel
from qhw.analysis.spectrum import off_diagonal_rmse
from qhw.analysis.tasks import Choice, Fit, Learner
from qhw.analysis.verdict import ON_TEST_ROWS, Closest, verdict_record
from qhw.common import Array, Json
from qhw.common.cache import compute_key
from qhw.common.content import digest, stream
from qhw.common.threads import thread_map
from qhw.evaluation.baselines import Baselines
from qhw.evaluation.rivals import ClassicalFamily, finite, get_family
from qhw.evaluation.stage import SHOWN_EIGENVALUES, Assessed, StageContext, assess_stage
from qhw.mitigation.stages import Stages
from qhw.spec.maps import ClassicalIQP
from qhw.spec.models import MODELS, Experiment, Imported
from qhw.study.learning import learner_for


def _sort_columns(x: Array) -> Array:
    """Return `x` with its columns in lexicographic order of their values.

    Forests, boosting and the sampled IQP kernel depend on the column index, and must not depend on the file's order.
    """
    return np.ascontiguousarray(x[:, np.lexsort(np.round(x, 9)[::-1])])


def by_half(arrays: dict[str, Array], train: int) -> dict[str, Array]:
    """Split arrays with a row for each point into NAME_train and NAME_test."""
    halves = {"train": slice(train), "test": slice(train, None)}
    return {f"{name}_{half}": array[part] for name, array in arrays.items() for half, part in halves.items()}


def _interval(
    estimate: float | None, resampled: list[float | None], low: float = 0, high: float = math.inf
) -> list[float] | None:
    """Return a 95 % interval from the resamples' scatter, or None with fewer than two.

    It is centred on the estimate: resamples carry the noise twice, which shifts them but hardly widens them.
    """
    values = [value for value in resampled if finite(value) is not None]
    if estimate is None or len(values) < 2:
        return None
    half = float(stdtrit(len(values) - 1, 0.975) * np.std(np.array(values), ddof=1))
    return [max(estimate - half, low), min(estimate + half, high)]


@dataclass(frozen=True)
class Assessment:
    spec: Experiment | Imported
    x: Array | None
    y: Array | None
    train: int
    alpha: float = 2.0
    """For the classical IQP kernel."""
    own_fits: dict[str, Fit] = field(default_factory=dict)
    """By stage, of a task that works on the states rather than the kernel."""
    original: Array | None = None
    """The features, where `x` is what a learned linear map made of them."""
    seen: Array | None = None
    """Marks the training rows whose labels shaped the kernel."""
    classical: bool = False
    """Whether the feature map is a classical one by its construction."""
    ideal: Array | None = None
    simulable: bool = False
    """Whether an entry of `ideal` took seconds at most."""
    groups: Array | None = None

    @cached_property
    def tuning_rows(self) -> Array:
        """The training rows that spectra, g and tuning use. Their number N is capped because these cost N³."""
        return sample_tuning_rows(self.y, self.train, self.spec.seed)

    @cached_property
    def _features(self) -> Array | None:
        """The inputs of the baselines that are no kernels."""
        features = self.x if self.original is None else self.original
        return None if features is None else _sort_columns(features)

    @cached_property
    def learner(self) -> Learner | None:
        return learner_for(self.spec, self.y, self.train, self.seen, self.groups)

    @cached_property
    def baselines(self) -> Baselines | None:
        if self.learner is None:
            return None
        models: list[str] = [name for name in self.spec.compare if name in MODELS]
        original = self._families_on(self.original)
        return Baselines(self.learner, self.families, original, self._own_bandwidths, models, self._features)

    @property
    def _selected_by_labels(self) -> bool:
        return isinstance(self.spec, Experiment) and bool(self.spec.data.select and self.learner)

    @cached_property
    def _own_bandwidths(self) -> dict[str, float | None]:
        """For each family, the bandwidth at which it is the ideal kernel, if it ever is."""
        return {
            name: None if self.ideal is None else rival.bandwidth_of(self.ideal)
            for name, rival in self.families.items()
        }

    @property
    def score_name(self) -> str | None:
        if self.learner:
            return self.learner.score_name
        return {"cluster": "adjusted Rand index", "pca": "share of variance"}.get(str(self.spec.task.kind))

    @property
    def notes(self) -> list[str]:
        notes = []
        if (sample_size := len(self.tuning_rows)) < self.train:
            notes.append(f"Spectra, g and cross-validation use a random sample of {sample_size} training rows.")
        if self._selected_by_labels:
            notes.append(
                "data.select saw every training label, so cross-validated scores would flatter, and are left out."
            )
        if (learner := self.learner) and learner.balanced and not self.spec.task.metric:
            notes.append(
                "The classes are skewed, so they are weighed equally and scores are balanced accuracy. "
                "task.metric: accuracy turns that off."
            )
        if learner and learner.seen.any() and not self.own_fits:
            effect = "holds out only the other rows" if learner.folds else "would flatter it, and is left out"
            notes.append(
                f"The embedding was trained on the labels of {learner.seen.sum()} training rows, so "
                f"cross-validation {effect}."
            )
        return notes

    def notes_on(self, findings: Json) -> list[str]:
        """Return the notes, with one if a reported figure rests on a sampled kernel."""
        if (iqp := self.families.get("classical_iqp")) is None:
            return self.notes
        used = {
            (stage["geometry"][iqp.name][key], False)
            for stage in findings["kernels"].values()
            for key in ("bandwidth", "matched_bandwidth")
        }
        used.add((findings["baselines"].get(iqp.name, {}).get("bandwidth"), True))
        if sampled := [bandwidth for bandwidth, whole in used if bandwidth and iqp.is_sampled(bandwidth, whole)]:
            return [
                f"At a bandwidth of {min(sampled):.2g}, the classical IQP kernel of this width is sampled, with a "
                "standard error below 0.009.",
                *self.notes,
            ]
        return self.notes

    @cached_property
    def families(self) -> dict[str, ClassicalFamily]:
        return self._families_on(self.x)

    def _families_on(self, x: Array | None) -> dict[str, ClassicalFamily]:
        if x is None:
            return {}
        iqp = ClassicalIQP(alpha=self.alpha, reps=self.spec.analysis.classical_iqp_reps)
        names = [name for name in self.spec.compare if name not in MODELS]
        x, ridge = _sort_columns(x), self.spec.analysis.ridge
        return {name: get_family(name, x, self.train, self.tuning_rows, ridge, iqp) for name in names}

    @cached_property
    def _stage_context(self) -> StageContext:
        return StageContext(
            self.spec.task,
            self.spec.seed,
            self.y,
            self.train,
            self.tuning_rows,
            self.learner,
            self.families,
            self._own_bandwidths,
            self.baselines,
            self.spec.analysis.authors,
        )

    def _ready_rivals(self) -> None:
        """Fill the classical families' caches on all cores, so that the stages' threads do not each do it."""
        for rival in self.families.values():
            rival.gammas  # noqa: B018 (fills its cache)
        self._own_bandwidths  # noqa: B018
        if self.baselines:
            self.baselines.prepare()

    def _assess_stages(self, kernels: dict[str, Array], choices: dict[str, Choice]) -> dict[str, Assessed]:
        """Assess each stage's kernel. Equal stages are assessed once, and not concurrently by several threads."""
        self._ready_rivals()
        arguments = {name: (kernel, self.own_fits.get(name), choices.get(name)) for name, kernel in kernels.items()}
        keys = {name: compute_key(stage_arguments) for name, stage_arguments in arguments.items()}
        distinct, context = {key: arguments[name] for name, key in keys.items()}, self._stage_context
        assessed = dict(zip(distinct, thread_map(lambda key: assess_stage(context, *distinct[key]), distinct)))
        return {name: assessed[key] for name, key in keys.items()}

    def _get_nested_choices(self, stages: Stages | None) -> dict[str, Choice]:
        """Return each stage's choice by nested cross-validation, if the labels chose the bit-flip tolerance.

        Folds that did not choose the tolerance anew would flatter the score.
        """
        curve = (stages.applied["tolerance_curve"] if stages else None) or {}
        if stages is None or "nested_strength" not in curve:
            return {}
        scores = dict.fromkeys(stages.kernels) | {"final": curve["nested_cv_score"]}
        return {name: Choice(score, curve["nested_strength"]) for name, score in scores.items()}

    def _closest(self, stage: Assessed) -> tuple[str, Reference] | None:
        found = {name: g for name, g in stage.summary["geometry"].items() if g["g_min"] is not None}
        name = min(found, key=lambda name: found[name]["g_min"], default=None)
        return None if name is None else (name, self.families[name].reference_at(found[name]["bandwidth"]))

    def intervals(self, stages: Stages, assessed: dict[str, Assessed]) -> Json:
        """Return 95 % intervals by a parametric bootstrap of the error from shots, twirls, calibration and bias."""
        count = self.spec.analysis.bootstrap
        count = int(np.clip(3e3 / self.train, 10, 50)) if count is None else count
        if not count or not stages.typical_error:
            return {}
        headline, fit, learner = assessed["rescaled"].summary, assessed["final"].fit, self.learner
        closest = {
            name: rival.reference_at(headline["geometry"][name]["bandwidth"]) for name, rival in self.families.items()
        }

        def resample(number: int) -> list[float | None]:
            kernel = stages.resample_with_bias(stream(self.spec.seed, "bootstrap", number))
            spectrum = Spectrum.of(slice_kernel(kernel, self.tuning_rows)) if closest else None
            score = None
            if learner and fit and fit.strength and fit.test_score is not None:
                score = learner.fit(stages.repair_resampled(kernel), Choice(None, fit.strength)).test_score
            # The eigenvalue's error is far below this tolerance, and that far below the scatter of resamples.
            gs = (reference.solve(spectrum, 1e-3)[0] for reference in closest.values() if spectrum)
            return [self._stage_context.compute_gamma_max(kernel, spectrum), score, *gs]

        gammas, scores, *gs = map(list, zip(*thread_map(resample, range(count))))
        return {
            "resamples": count,
            "gamma_max": _interval(headline["gamma_max"], gammas),
            "test_score": _interval(fit.test_score if fit else None, scores, -math.inf, 1),
            "g_min": {
                name: _interval(headline["geometry"][name]["g_min"], values) for name, values in zip(closest, gs)
            },
        }

    def advantage(self, headline: Assessed, final: Assessed, stages: Stages | None, intervals: Json) -> Json | None:
        closest, by_family, fit = self._closest(headline), headline.summary["geometry"], final.fit
        if closest is None and not (self.baselines and self.baselines.models):
            return None
        kernel = stages.kernels["final"] if stages and self.ideal is None else self.ideal
        evidence, found, nearest = None, dict[str, Any](), None
        if self.baselines and fit and kernel is not None:
            evidence = self.baselines.evidence(fit.outputs, by_family, kernel)
            if self.baselines.learner.splitting.nested:
                found["strongest_scores"] = self.baselines.strongest_scores(fit.test_score, by_family, kernel)
        if closest:
            g = by_family[name := closest[0]]["g_min"]
            nearest = Closest(name, g, (intervals.get("g_min", {}).get(name) or [g, g])[1])
            found |= self._beside_closest(closest[1], headline.spectrum, stages)
        is_classical = self.classical or any(self._own_bandwidths.values())
        margin = self.spec.analysis.margin
        return verdict_record(evidence, nearest, margin, is_classical, self.simulable, ON_TEST_ROWS) | found

    def _beside_closest(self, reference: Reference, quantum: Spectrum, stages: Stages | None) -> Json:
        """Return further figures of the quantum kernel against the closest classical one."""
        ridge, classical = self.spec.analysis.ridge, Spectrum.of(reference.kernel)
        g_gen, g_tra = geometry.huang_bounds(classical, quantum, ridge)
        rows = self.tuning_rows
        found: Json = {"g_identity": math.sqrt(quantum.scaled[-1] / (1 + ridge)), "ridge": ridge, "points": len(rows)}
        found |= {"g_gen": finite(g_gen), "g_tra": g_tra, "g_noise_floor": None}
        if stages is not None and stages.typical_error:
            # What g reads when the quantum kernel is the classical one, measured with this run's noise.
            noise = stages.resample(stream(self.spec.seed, "floor")) - stages.kernels["rescaled"]
            noisy = Spectrum.of(reference.kernel + slice_kernel(noise, rows))
            found["g_noise_floor"] = finite(reference.solve(noisy)[0])
        if self.learner:
            y, pair = self.learner.targets[rows], {"quantum": quantum, "classical": classical}.items()
            found["s_K"] = {key: finite(geometry.model_complexity(kernel, y, ridge)) for key, kernel in pair}
            found["task_alignment"] = {
                key: geometry.task_alignment(k, y)[:SHOWN_EIGENVALUES].tolist() for key, k in pair
            }
        return found

    def results(self, kernels: dict[str, Array], stages: Stages | None) -> tuple[Json, dict[str, Array]]:
        """Return the findings for all stages, and what the task made of each row, by its name in kernels.npz."""
        assessed = self._assess_stages(kernels, self._get_nested_choices(stages))
        ideal = kernels.get("ideal")
        summaries = {
            name: {
                "rmse": None if ideal is None else off_diagonal_rmse(kernels[name][: self.train], ideal[: self.train]),
                **stage.summary,
            }
            for name, stage in assessed.items()
        }
        intervals = self.intervals(stages, assessed) if stages else {}
        # Repair biases gamma_max and g, so the headline figures come from the stage before it.
        headline = assessed.get("rescaled", assessed["final"])
        baselines = self.baselines.summary() if self.baselines else {}
        verdict = self.advantage(headline, assessed["final"], stages, intervals)
        for scores in (*summaries.values(), *baselines.values()) if self._selected_by_labels else ():
            scores["cv_score"] = None
        findings: Json = {"kernels": summaries, "baselines": baselines, "intervals": intervals, "verdict": verdict}
        findings["tuning_sample_size"] = len(self.tuning_rows) if len(self.tuning_rows) < self.train else None
        findings["positive_label"] = self.learner.positive_label if self.learner else None
        if self.learner and self.learner.splitting.nested and self._features is not None:
            findings["test_rows_digest"] = digest(np.round(self._features[self.train :], 9) + 0.0)[:16]
        arrays = by_half(assessed["final"].arrays, self.train)
        return findings, arrays | self._test_outputs(kernels["final"], assessed["final"].fit)

    def _test_outputs(self, kernel: Array, fit: Fit | None) -> dict[str, Array]:
        if (learner := self.learner) is None or fit is None or not len(fit.predictions):
            return {}
        if learner.classes is None:
            return {"predicted_test": fit.predictions}
        found, square, rows = (
            {"predicted_test": learner.classes[fit.predictions]},
            kernel[: self.train],
            kernel[self.train :],
        )
        if fit.model is not None and len(fit.model.classes_) == learner.class_count:
            found["decision_test"] = learner.compute_decision_values(fit.model, rows)
        if self.spec.task.probabilities and self.spec.task.kind == "svc":
            found["probability_test"] = learner.predict_probabilities(fit.model, square, rows)
        return found
