"""The verdict of the advantage test, from paired tests on the test rows and from g."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from qhw.analysis import paired
from qhw.analysis.tasks import Learner
from qhw.common import Array, Json
from qhw.spec.models import MODELS

LEVEL = 0.05
MOST_BLOCKS = 30
ON_TEST_ROWS = "On the test rows"
SIMULABLE = (
    "qhw computed this kernel's ideal entries classically, in seconds or less, so a lead over the classical families "
    "is no quantum advantage."
)
CLOSE_G = math.sqrt(2)  # a classical kernel then needs at most twice the rows, by the bound of Huang et al.


class Contest(Protocol):
    """Paired tests of the quantum kernel against a rival."""

    def p_ahead(self, rival: Array) -> float:
        """Return the one-sided p-value that the quantum kernel is better than the rival."""

    def p_behind(self, rival: Array) -> float:
        """Return the one-sided p-value that the rival is better than the quantum kernel."""

    def most_lead(self, rival: Array, level: float) -> float:
        """Return an upper bound on the quantum kernel's lead in test score, with confidence 1 - `level`."""


def score_unit(metric: str | None, constant: float | None) -> float:
    """Return what a lead is measured against: 1, or for an error in the data's units that of a constant guess."""
    return abs(constant) if metric and metric.startswith("neg_") and constant else 1.0


def score_interval(estimate: paired.Lead, score: str) -> list[float]:
    """Return a 95 % interval of a score, within the values that a score of this name can take."""
    least = -1.0 if score.startswith(("matthews", "adjusted")) else 0.0
    least = -math.inf if score.startswith(("R²", "explained", "d2_", "neg_")) else least
    most = 0.0 if score.startswith("neg_") else math.inf if score.endswith("likelihood_ratio") else 1.0
    half = estimate.most(LEVEL / 2) - estimate.value
    return [max(estimate.value - half, least), min(estimate.value + half, most)]


class _ByLead(Contest, Protocol):
    unit: float

    def lead(self, rival: Array) -> paired.Lead | None: ...

    def p_ahead(self, rival: Array) -> float:
        return lead.p_ahead if (lead := self.lead(rival)) else 1.0

    def p_behind(self, rival: Array) -> float:
        return lead.p_behind if (lead := self.lead(rival)) else 1.0

    def most_lead(self, rival: Array, level: float) -> float:
        return lead.most(level) / self.unit if (lead := self.lead(rival)) else math.inf


@dataclass
class FoldContest(_ByLead):
    """Compares scores, one for each outer fold."""

    scores: Array
    folds: int
    rows: int
    unit: float
    distinct_fold_count: int | None = None

    def estimate_mean(self, values: Array) -> paired.Lead | None:
        min_error = paired.least_error(self.rows, self.unit)
        return paired.lead_over_folds(values, self.folds, min_error, self.distinct_fold_count)

    def lead(self, rival: Array) -> paired.Lead | None:
        return self.estimate_mean(self.scores - rival)


class BlockContest(_ByLead):
    """Compares outputs under any metric, by a jackknife over blocks of test rows. A group lies within one block."""

    def __init__(self, learner: Learner, outputs: Array) -> None:
        self.learner, self.truth = learner, learner.y[learner.train :]
        self.unit, groups = score_unit(learner.task.metric, learner.constant.test_score), learner.splitting.groups
        units = np.arange(len(self.truth)) if groups is None else groups[learner.train :]
        _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
        self.units = len(first)
        self.blocks = np.argsort(np.argsort(self.truth[first], kind="stable"))[unit_of] % MOST_BLOCKS
        self.own = self._scores(outputs)

    def _scores(self, outputs: Array) -> Array:
        """Return the score of all rows, and then that without each block."""
        kept = (self.blocks != block for block in range(-1, self.blocks.max() + 1))
        return np.array([self.learner.score(outputs[rows], self.truth[rows]) for rows in kept], dtype=float)

    def interval(self) -> list[float] | None:
        """Return a 95 % interval of the model's own score, for another draw of test rows."""
        found = self._estimate(self.own)
        return score_interval(found, self.learner.score_name) if found else None

    def lead(self, rival: Array) -> paired.Lead | None:
        return self._estimate(self.own - self._scores(rival))

    def _estimate(self, leads: Array) -> paired.Lead | None:
        if len(leads) < 3 or not np.isfinite(leads).all():
            return None
        return paired.jackknife_lead(float(leads[0]), leads[1:], paired.least_error(self.units, self.unit))


def contest_on_test_rows(learner: Learner, outputs: Array) -> Contest:
    by_row = not learner.by_scorer and learner.splitting.groups is None
    return RowContest(learner, outputs) if by_row else BlockContest(learner, outputs)


@dataclass
class RowContest(Contest):
    """Compares predictions for independent test rows, by each row's loss."""

    learner: Learner
    predictions: Array

    @property
    def truth(self) -> Array:
        return self.learner.y[self.learner.train :]

    def _gains(self, rival: Array) -> Array:
        """Return the rival's loss less the quantum kernel's, for each test row."""
        return np.asarray(self.learner.losses(rival, self.truth) - self.learner.losses(self.predictions, self.truth))

    def p_ahead(self, rival: Array) -> float:
        return paired.p_value(self._gains(rival), self.learner.classes is not None)

    def p_behind(self, rival: Array) -> float:
        return paired.p_value(-self._gains(rival), self.learner.classes is not None)

    def most_lead(self, rival: Array, level: float) -> float:
        learner, truth = self.learner, self.truth
        if learner.classes is not None:
            return paired.most_lead_in_accuracy(np.sign(self._gains(rival)), truth * learner.balanced, level)
        constant = min(learner.losses(np.full(len(truth), c), truth).mean() for c in (truth.mean(), np.median(truth)))
        return paired.most_lead_in_r2(self._gains(rival), constant, level)


@dataclass(frozen=True)
class Evidence:
    """The outcome of the paired tests against all rivals."""

    p_values: dict[str, float]
    """P-values that the quantum kernel is ahead: of a constant guess, and of each family's strongest member."""
    p_classical: float
    """The p-value that the tuned rival `leader` is ahead, corrected for the number of rivals."""
    leader: str
    lead_upper: float
    """The quantum kernel leads the best tuned rival by at most this, with 95 % confidence."""

    @classmethod
    def of(cls, contest: Contest, tuned: Mapping[str, Array], p_values: dict[str, float]) -> Evidence:
        """Add the tests against the tuned rivals, whose predictions are in `tuned`, to the given `p_values`.

        Only the test rows show which rival is best, so these tests are corrected by Bonferroni's rule.
        """
        behind = {name: contest.p_behind(predictions) for name, predictions in tuned.items()}
        leader = min(behind, key=behind.__getitem__)
        upper = min(contest.most_lead(predictions, LEVEL / len(tuned)) for predictions in tuned.values())
        return cls(p_values, min(1.0, len(tuned) * behind[leader]), leader, upper)

    @property
    def p_value(self) -> float:
        """The p-value that the quantum kernel is ahead of every rival: the largest of `p_values`."""
        return max(self.p_values.values())


def rival_name(name: str) -> str:
    return f"{name} model" if name in MODELS else f"{name} kernel"


@dataclass(frozen=True)
class Closest:
    """The classical family with the least g."""

    name: str
    g: float
    upper: float
    """The upper end of g's interval."""


def verdict_record(
    evidence: Evidence | None, closest: Closest | None, margin: float, classical: bool, simulable: bool, where: str
) -> Json:
    """Return the verdict with its evidence. `where` names the rows that were tested; the rest is as for `decide`."""
    answer, reason = decide(evidence, closest, margin, classical, where)
    return {
        "answer": answer,
        "reason": f"{reason} {SIMULABLE}" if simulable and answer in ("quantum ahead", "unresolved") else reason,
        "p_value": evidence and evidence.p_value,
        "p_values": evidence.p_values if evidence else {},
        "p_classical": evidence and evidence.p_classical,
        "lead_upper": evidence.lead_upper if evidence and math.isfinite(evidence.lead_upper) else None,
        "margin": margin,
        "classical_kernel": classical,
        "simulable": simulable,
        "g": closest and closest.g,
        "g_upper": closest and closest.upper,
        "closest": closest and closest.name,
    }


def answer_phrase(verdict: Json) -> str:
    """Return the verdict as it is printed. A match is no tie: it shows only that the quantum kernel is not ahead."""
    if verdict["answer"] == "quantum ahead" and verdict.get("simulable"):
        return "quantum ahead, but classically simulable, so no quantum advantage"
    if verdict["answer"] != "classically matched":
        return str(verdict["answer"])
    if verdict.get("classical_kernel"):
        return "a quantum lead is excluded, since the kernel is a classical one"
    if verdict.get("lead_upper") is not None and verdict["lead_upper"] < verdict["margin"]:
        return f"a quantum lead is excluded, up to a margin of {verdict['margin']:g}"
    return "a quantum lead is excluded, by the geometric difference"


def decide(
    evidence: Evidence | None, closest: Closest | None, margin: float, classical: bool, where: str = ON_TEST_ROWS
) -> tuple[str, str]:
    """Return the verdict, and a sentence that gives its reason.

    `evidence` is None without labelled test rows, and `closest` without classical kernels. A lead in test score below
    `margin` counts as a match. `classical` says that the kernel is itself a classical one.
    """
    if evidence and evidence.p_classical < LEVEL:
        return (
            "classical ahead",
            f"{where} the tuned {rival_name(evidence.leader)} is better (p = {evidence.p_classical:.2g}).",
        )
    if classical:
        return (
            "classically matched",
            "The kernel is a classical one: a classical computer can estimate it at any width.",
        )
    if evidence and evidence.p_value < LEVEL:
        return (
            "quantum ahead",
            f"{where} it beats every tuned classical rival (paired test, p = {evidence.p_value:.2g}).",
        )
    if evidence and evidence.lead_upper < margin:
        return "classically matched", (
            f"With 95 % confidence, any lead in test score over the best tuned classical rival is below {margin:g}."
        )
    if closest and closest.upper < CLOSE_G:
        return "classically matched", (
            f"The {closest.name} kernel comes within g = {closest.g:.2f}, so for any labels it needs at most twice "
            f"the rows."
        )
    geometry = (
        f"The least g is {closest.g:.2f} (at most {closest.upper:.2f}), which does not rule a lead out. "
        if closest
        else ""
    )
    if evidence is None:
        return "unresolved", f"{geometry}What would resolve it: labelled test rows."
    bound = f", nor one of {margin:g} excluded (it may be {min(evidence.lead_upper, 1):.2f})" * (
        evidence.lead_upper < math.inf
    )
    return "unresolved", f"No lead in test score is shown{bound}. {geometry}What would resolve it: more test rows."
