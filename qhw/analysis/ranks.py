"""Several methods on several data sets: mean ranks, Friedman's test and Nemenyi's critical difference (Demšar 2006)."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.stats import binomtest, friedmanchisquare, rankdata, studentized_range

from qhw.common import Array

LEVEL = 0.05


@dataclass(frozen=True)
class Ranking:
    names: list[str]
    """Best first."""
    mean_ranks: list[float]
    mean_scores: list[float]
    data_sets: int
    p_value: float
    """That all methods are alike."""
    critical_difference: float
    """Mean ranks this far apart differ at the 5 % level, with all pairs compared at once."""

    @classmethod
    def of(cls, names: list[str], scores: Array) -> Ranking:
        """Rank the scores [data set, method]; the highest gets rank 1, and ties share theirs."""
        (sets, count), ranks = scores.shape, rankdata(-np.round(scores, 9), axis=1)
        decided = np.ptp(ranks, axis=1) > 0
        if not decided.any():
            p_value = 1.0
        elif count == 2:  # Friedman's test is then the sign test
            p_value = binomtest(int((ranks[:, 0] == 1).sum()), int(decided.sum())).pvalue
        else:
            p_value = friedmanchisquare(*ranks.T).pvalue
        critical = studentized_range.ppf(1 - LEVEL, count, np.inf) * math.sqrt(count * (count + 1) / (12 * sets))
        order = np.argsort(means := ranks.mean(axis=0), kind="stable")
        listed = [names[at] for at in order], means[order].tolist(), scores.mean(axis=0)[order].tolist()
        return cls(*listed, sets, float(p_value), float(critical))

    @property
    def cliques(self) -> list[tuple[int, int]]:
        """The first and the last place of each longest run of methods that cannot be told apart."""
        ranks = np.array(self.mean_ranks)
        reach = self.critical_difference if self.p_value < LEVEL else math.inf
        ends = (np.searchsorted(ranks, ranks + reach) - 1).tolist()
        return [(at, end) for at, end in enumerate(ends) if end > at and (not at or end > ends[at - 1])]

    @property
    def behind_the_best(self) -> list[str]:
        first = self.cliques[:1]
        return self.names[1 + (first[0][1] if first and first[0][0] == 0 else 0) :]
