"""From a folder's counts to the kernel of every stage, with no backend."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from qhw.analysis.tasks import Learner
from qhw.common import Array, Json
from qhw.common.errors import QhwError
from qhw.mitigation.bias import ExpectedBias
from qhw.mitigation.health import expected_survival
from qhw.mitigation.record import MitigationStep, record_step
from qhw.mitigation.stages import Shape, Stages, choose_tolerance
from qhw.mitigation.tolerance import tolerance_curve
from qhw.schemes.base import Measurement
from qhw.schemes.table import scheme_of
from qhw.spec.models import Kernel, Mitigation
from qhw.store.counts import Counts
from qhw.store.folder import Folder
from qhw.store.manifest import Manifest
from qhw.study.embedding import Embedding


@dataclass(frozen=True)
class Mitigator:
    manifest: Manifest
    jobs: list[Counts]
    missing: list[str]
    settings: Mitigation
    kernel: Kernel
    points: int
    learner: Learner | None
    folded: list[Counts]
    expected_bias: ExpectedBias | None = None
    fold_targets: Array | None = None
    """In place of a learner, where a fold slices the kernel: every point's targets, the test rows' at the mean."""

    @classmethod
    def of(
        cls,
        folder: Folder,
        manifest: Manifest,
        settings: Mitigation,
        kernel: Kernel,
        points: int,
        learner: Learner | None,
    ) -> Mitigator:
        plain = [planned for planned in manifest.rounds if not planned.folded]
        jobs, missing = folder.counts_of(plain)
        folded, more = folder.counts_of([planned for planned in manifest.rounds if planned.folded])
        whole = next((planned for planned in plain if planned.entries is None), None)
        if not jobs or whole is None or set(missing) & set(whole.job_names):
            raise QhwError(f"{folder.path} still lacks the counts of some jobs. Repeat `qhw run` to collect them.")
        if settings.tolerance == "auto" and "training" in manifest.identity:
            # The parameters were trained for the kernel at one threshold, so that kernel is the one to report.
            training = Embedding.load(folder.path).training or {}
            settings = settings.model_copy(update={"tolerance": training.get("tolerance", "auto")})
        if manifest.dropped:
            jobs = [job.rows(~np.isin(job.region, list(manifest.dropped))) for job in jobs]
        return cls(manifest, jobs, missing + more, settings, kernel, points, learner, folded)

    @cached_property
    def _tolerance(self) -> tuple[int, Json | None]:
        keeps = bool(self.manifest.keeps_outcomes) and scheme_of(self.kernel).tolerates_flips
        return choose_tolerance(
            self.jobs,
            self.manifest.train,
            self.settings,
            keeps,
            self.learner.targets if self.learner else self.fold_targets,
        )

    def _stages(self, tolerance: int, settings: Mitigation) -> Stages:
        manifest, survival = self.manifest, self.manifest.survival
        forecast = expected_survival(settings, survival.gates, survival.reading) if survival else None
        reference, regions = np.array(manifest.reference), manifest.circuit.copies or 0
        measured = Measurement(self.jobs, settings, self.kernel, tolerance, forecast, reference, regions)
        measured = replace(
            measured, survival=manifest.given_survival, folded=self.folded, expected_bias=self.expected_bias
        )
        return scheme_of(self.kernel).stages(measured, Shape(self.points, manifest.train, manifest.landmark_rows))

    def stages(self) -> Stages:
        tolerance, curve = self._tolerance
        stages = self._stages(tolerance, self.settings)
        stages.applied["tolerance_curve"] = curve
        copies = set(range(self.manifest.circuit.copies or 0)) - self.manifest.dropped.keys()
        if dropped := self.manifest.dropped:
            later_steps = stages.applied.pop("steps")  # `Mitigator.of` excluded these regions before any other step
            for step in (MitigationStep.REGION_EXCLUSION, *map(MitigationStep, later_steps)):
                record_step(stages.applied, step)
            stages.notes.append(
                f"The first job found too little signal on region {', '.join(f'{k} ({v})' for k, v in dropped.items())}"
                ", so the remaining shots went to the others."
            )
        if absent := sorted({region for job in self.jobs for region in copies - set(np.unique(job.region).tolist())}):
            stages.notes.append(
                f"Region {', '.join(map(str, absent))} was out of order and left out of some jobs. Entries that "
                "only it would have measured were estimated from the others."
            )
        if self.missing:
            stages.notes.append(
                f"{len(self.missing)} job(s) of later rounds have no counts yet; these results do without them."
            )
        if tolerance:
            stages.notes.append(
                f"Shots with up to {tolerance} flipped bits count as hits, so this is a broader kernel than the "
                "fidelity."
            )
            if curve and self.learner:
                curve |= self._scores_by_tolerance(tolerance, self.learner)
        return stages

    def at_infinite_shots(self, stages: Stages) -> Array | None:
        """Return `rescaled` as `shots: exact` would give it, where a simulation kept its probabilities."""
        limits, folded = (
            [at for job in jobs if (at := job.at_limit()) is not None] for jobs in (self.jobs, self.folded)
        )
        if len(limits) + len(folded) < len(self.jobs) + len(self.folded):
            return stages.kernels["rescaled"] if self.jobs[0].exact else None
        # On narrow circuits the inverse is M3, without its set-up.
        same = self.settings.readout in ("auto", "m3") and self.jobs[0].outcomes.shape[1] <= 8
        settings = self.settings.model_copy(update={"psd": "none", **({"readout": "inverse"} if same else {})})
        return replace(self, jobs=limits, folded=folded)._stages(self._tolerance[0], settings).kernels["rescaled"]

    def _scores_by_tolerance(self, chosen: int, learner: Learner) -> Json:
        """Cross-validate the score at each threshold. The curve plays no part in choosing.

        An automatic threshold has seen the training labels, so its own score chooses it anew within each fold.
        """
        bits = self.jobs[0].outcomes.shape[1]
        thresholds = sorted({chosen, *range(0, bits // 2 + 1, max(bits // 25, 1))})

        @cache
        def kernel_at(tolerance: int) -> Array:
            return self._stages(tolerance, self.settings.model_copy(update={"readout": "none"})).kernels["final"]

        scores: Json = {
            "thresholds": thresholds,
            "cv_score": [learner.cross_validate(kernel_at(t))[0] for t in thresholds],
        }
        if self.settings.tolerance == "auto":
            curve = tolerance_curve(self.jobs, learner.train)
            by_fold = [kernel_at(curve.threshold(learner.targets, fit)) for fit, _ in learner.folds]
            scores["nested_cv_score"], scores["nested_strength"], _ = learner.cross_validate(by_fold)
        return scores
