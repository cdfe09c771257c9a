"""Paired tests of two models on the same test rows: p-values of a lead, and upper bounds on it.

A gain is the rival's loss on a row less the quantum kernel's. Gains on classes take a few discrete values.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import bdtrc, ndtri, stdtr, stdtrit
lazy from scipy.stats import wilcoxon

from qhw.common import Array
from qhw.common.content import stream

DRAWS = 20_000
ROUNDING = 1e-10


def p_value(gains: Array, discrete: bool) -> float:
    """Return the one-sided p-value that the gains are positive.

    For classes (`discrete`) it is McNemar's exact test, or with class weights the sign-flip test that generalises
    it. Otherwise it is Wilcoxon's signed-rank test.
    """
    gains = gains[np.abs(gains) > ROUNDING]
    if not len(gains):
        return 1.0
    if not discrete:
        return float(wilcoxon(gains, alternative="greater").pvalue) if gains.mean() > 0 else 1.0
    weights, rows = np.unique(np.abs(gains), return_counts=True)
    if len(weights) == 1:
        return float(bdtrc(int((gains > 0).sum()) - 1, len(gains), 0.5))
    flipped = (2 * stream("signs").binomial(rows, 0.5, (DRAWS, len(rows))) - rows) @ weights
    return float(1 + (flipped >= gains.sum() - ROUNDING).sum()) / (1 + DRAWS)


@dataclass(frozen=True)
class Lead:
    """An estimate of a lead in score, with its standard error under Student's t."""

    value: float
    error: float
    freedom: float

    @property
    def p_ahead(self) -> float:
        return float(stdtr(self.freedom, -self.value / self.error))

    @property
    def p_behind(self) -> float:
        return float(stdtr(self.freedom, self.value / self.error))

    def most(self, level: float) -> float:
        """Return an upper bound with confidence 1 - `level`."""
        return self.value + float(stdtrit(self.freedom, 1 - level)) * self.error


def least_error(units: int, scale: float = 1.0) -> float:
    """Return the error of one win and one loss among so many rows or groups. Agreement on a few proves no more."""
    return scale * math.sqrt(2) / (units + 2)


def jackknife_lead(whole: float, without_each: Array, least: float) -> Lead:
    """Return a lead from its value on all rows, and on all but each of several blocks of them."""
    count = len(without_each)
    return Lead(whole, max(math.sqrt((count - 1) * without_each.var()), least), count - 1)


def estimate_error_over_folds(repeats: Iterable[Array], fold_count: int) -> float:
    """Return the standard error of a cross-validated mean, from the fold scores of each of its `repeats`.

    The folds share most training rows, so their variance is too small. Nadeau and Bengio (2003) add the ratio of test
    to training rows to the usual 1 / `fold_count`. All repeats use the same rows, so more of them refine the estimate
    of this error, but do not divide it. NaN scores are excluded; the result is NaN if no repeat has two others.
    """
    finite_repeats = (scores[np.isfinite(scores)] for scores in repeats)
    variances = [scores.var(ddof=1) for scores in finite_repeats if len(scores) > 1]
    return math.sqrt((1 / fold_count + 1 / (fold_count - 1)) * np.mean(variances)) if variances else math.nan


def lead_over_folds(leads: Array, folds: int, min_error: float, distinct_fold_count: int | None = None) -> Lead | None:
    """Return the mean of `leads`, which lists the `folds` of each repeat in turn; None if it has no standard error.

    Only folds with distinct test rows add degrees of freedom. By default, all repeats are assumed to have the same.
    """
    if math.isnan(error := estimate_error_over_folds(leads.reshape(-1, folds), folds)):
        return None
    finite_values = leads[np.isfinite(leads)]
    freedom = (distinct_fold_count or folds) * (folds - 1) / folds
    return Lead(float(finite_values.mean()), max(error, min_error), min(freedom, len(finite_values) - 1))


def most_lead_in_accuracy(wins: Array, strata: Array, level: float) -> float:
    """Return an upper bound on the lead in accuracy, averaged over `strata`, with confidence 1 - `level`.

    `wins` holds 1, 0 or -1 for each row. One win and one loss are added (Bonett and Price 2012), so that a few rows
    of agreement prove little.
    """
    groups = [wins[strata == stratum] for stratum in np.unique(strata)]
    leads = np.array([group.sum() / (len(group) + 2) for group in groups])
    differing, rows = np.array([(np.count_nonzero(group) + 2, len(group) + 2) for group in groups]).T
    error = math.sqrt(((differing / rows - leads**2) / rows).sum()) / len(groups)
    return float(leads.mean() + ndtri(1 - level) * error)


def most_lead_in_r2(gains: Array, total: float, level: float) -> float:
    """Return an upper bound on the lead in R², with confidence 1 - `level`, by Student's t.

    `total` is the mean loss of a constant guess.
    """
    if len(gains) < 3 or total <= 0:
        return math.inf
    return float(gains.mean() + stdtrit(len(gains) - 1, 1 - level) * gains.std(ddof=1) / math.sqrt(len(gains))) / float(
        total
    )
