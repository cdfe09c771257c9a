"""The classical side of a run: tuned baselines, and how a quantum kernel fares against them on the test rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qhw.analysis.tasks import Fit, Learner
from qhw.analysis.verdict import LEVEL, BlockContest, Evidence, contest_on_test_rows
from qhw.common import Array, Json
from qhw.common.threads import thread_map
from qhw.evaluation.rivals import ClassicalFamily
lazy from qhw.evaluation.models import tuned_model


def scores_of(fit: Fit | None, learner: Learner | None, with_strength: bool = True) -> Json:
    scores: Json = {"test_score": fit and fit.test_score, "cv_score": fit and fit.cv_score, "train_score": None}
    if fit is None or learner is None:
        return scores
    if fit.test_score is not None and not learner.splitting.nested:  # folds have intervals of their own
        scores["test_interval"] = BlockContest(learner, fit.outputs).interval()
    return scores | ({"ridge" if learner.task.kind == "ridge" else "C": fit.strength} if with_strength else {})


@dataclass(frozen=True)
class Baselines:
    learner: Learner
    """The quantum kernel's."""
    families: dict[str, ClassicalFamily]
    """On the quantum map's inputs."""
    original: dict[str, ClassicalFamily]
    """On the features as they were, where a linear map was learned; training may have harmed them."""
    own: dict[str, float | None]
    """For each of `families`, the bandwidth at which it is the ideal quantum kernel, if it ever is."""
    model_names: list[str]
    features: Array | None
    """What those models are given."""

    @cached_property
    def models(self) -> dict[str, tuple[Json, Fit]]:
        features = self.features
        return {} if features is None else {name: tuned_model(name, features, self.rival) for name in self.model_names}

    @cached_property
    def rival(self) -> Learner:
        return self.learner.for_rivals()

    @property
    def inputs_saw_labels(self) -> bool:
        """Whether cross-validation on the map's inputs would be flattered by training."""
        return bool(self.original) and bool(self.learner.seen.any())

    def _tunable(self, name: str) -> list[ClassicalFamily]:
        return [
            *([self.original[name]] if self.original else []),
            *[self.families[name]] * (not self.inputs_saw_labels),
        ]

    def _own(self, rival: ClassicalFamily) -> float | None:
        return self.own[rival.name] if rival is self.families[rival.name] else None

    def tuned(self, rival: ClassicalFamily) -> tuple[float, Fit]:
        return rival.tuned(self.rival, self._own(rival))

    def prepare(self) -> None:
        """Tune every family, on all cores."""
        rivals = [rival for name in self.families for rival in self._tunable(name)]
        for rival in rivals:
            rival.choice(self.rival, self._own(rival))
        thread_map(self.tuned, rivals)

    def _best(self, name: str) -> ClassicalFamily:
        return min(self._tunable(name), key=lambda rival: rival.choice(self.rival, self._own(rival))[1].loss)

    def summary(self) -> Json:
        found = {}
        for name in self.families:
            rival = self._best(name)
            bandwidth, fit = self.tuned(rival)
            found[name] = {"bandwidth": bandwidth, "gamma_max": rival.gamma_at(bandwidth), **scores_of(fit, self.rival)}
            if self.original:
                found[name]["inputs"] = "original" if rival is self.original[name] else "learned"
        for name, (settings, fit) in {**self.models, "constant": (None, self.rival.constant)}.items():
            scores = scores_of(fit, self.rival, with_strength=False)
            found[name] = {
                "bandwidth": None,
                "gamma_max": None,
                **scores,
                **({"settings": settings} if settings else {}),
            }
        return found

    def _further_fits(self, name: str, geometry: Json, kernel: Array) -> list[Fit]:
        """Return further fits of a family: from a finer search, and at bandwidths that mimic the quantum kernel.

        The latter use the quantum kernel's own learner.
        """
        family, both = self.families[name], [rivals[name] for rivals in (self.original, self.families) if rivals]
        alike = {geometry["bandwidth"], geometry["matched_bandwidth"], family.resembling(kernel)}
        members = [family.fit_at(bandwidth, self.learner) for bandwidth in alike if bandwidth is not None]
        return [*(rival.thorough_fit(self.rival) for rival in both), *members]

    def _tuned_fits(self) -> dict[str, list[Fit]]:
        fits = {name: [self.tuned(rival)[1] for rival in self._tunable(name)] for name in self.families}
        return fits | {name: [fit] for name, (_, fit) in self.models.items()}

    def strongest_scores(self, own: float | None, geometry: Json, kernel: Array) -> dict[str, float | None]:
        """Return each rival's best test score, for the verdict over folds. Where the quantum kernel's `own` leads
        them all, further members of each family count too."""

        def best(fits: list[Fit]) -> float | None:
            return max((fit.test_score for fit in fits if fit.test_score is not None), default=None)

        fits = self._tuned_fits()
        if own is not None and all((best(tried) or -math.inf) < own for tried in fits.values()):
            for name in self.families:
                fits[name] += self._further_fits(name, geometry[name], kernel)
        return {name: best(tried) for name, tried in fits.items()}

    def evidence(self, outputs: Array, geometry: Json, kernel: Array) -> Evidence | None:
        """Test the outputs of the quantum `kernel`, whose `geometry` is by family. None without test rows.

        Tuning on few rows can go astray, and beating its result would prove little. So a lead must also hold
        against a constant guess, and then against further members of each family.
        """
        if not len(outputs) or not (self.families or self.models):
            return None
        contest, known = contest_on_test_rows(self.learner, outputs), self.rival.y[: self.rival.train]
        constants = [self.rival.constant.outputs]
        if self.rival.classes is None:  # an outlier spoils the mean
            constants.append(np.full(len(outputs), np.median(known)))
        p_values = {"constant": max(map(contest.p_ahead, constants))}
        p_values |= {
            name: max(contest.p_ahead(fit.outputs) for fit in fits) for name, fits in self._tuned_fits().items()
        }
        for name in self.families:
            if max(p_values.values()) < LEVEL:
                further = (contest.p_ahead(fit.outputs) for fit in self._further_fits(name, geometry[name], kernel))
                p_values[name] = max(p_values[name], *further)
        tuned = {name: self.tuned(self._best(name))[1].outputs for name in self.families}
        return Evidence.of(contest, tuned | {name: fit.outputs for name, (_, fit) in self.models.items()}, p_values)
