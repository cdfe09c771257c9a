"""The critical-difference diagram (Demšar 2006), for pages and for matplotlib."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markupsafe import Markup

from qhw.analysis.ranks import Ranking

WIDTH, LEFT, RIGHT, AXIS = 760, 230, 530, 52

type Line = tuple[list[float], list[float], float]
"""Its x and y, downwards, and its relative width."""
type Label = tuple[float, float, str, str]
"""Its x and y, the side by which it is anchored, and its text."""


@dataclass(frozen=True)
class RankChart:
    ranking: Ranking
    title: str = "Mean ranks"
    legend: tuple[()] = ()

    @property
    def caption(self) -> str:
        return (
            f"Over {self.ranking.data_sets} data sets; 1 is best. A bar joins methods that cannot be told apart at the "
            "5 % level, by Friedman's test and Nemenyi's correction for all pairs. CD is the critical difference."
        )

    @cached_property
    def _drawing(self) -> tuple[list[Line], list[Label], float]:
        ranking, count = self.ranking, len(self.ranking.names)

        def x(rank: float) -> float:
            return LEFT + (RIGHT - LEFT) * (rank - 1) / (count - 1)

        reach = min(x(1 + ranking.critical_difference), RIGHT)
        lines: list[Line] = [([LEFT, RIGHT], [AXIS, AXIS], 1), ([LEFT, LEFT, reach, reach], [18, 13, 13, 18], 1)]
        labels: list[Label] = [(LEFT - 8, 15, "right", f"CD = {ranking.critical_difference:.2f}")]
        for tick in range(1, count + 1, 1 + count // 16):
            lines.append(([x(tick)] * 2, [AXIS - 5, AXIS], 1))
            labels.append((x(tick), AXIS - 14, "center", str(tick)))
        for at, (first, last) in enumerate(ranking.cliques):
            lines.append(
                ([x(ranking.mean_ranks[first]) - 3, x(ranking.mean_ranks[last]) + 3], [AXIS + 10 + 8 * at] * 2, 3.5)
            )
        top = AXIS + 22 + 8 * len(ranking.cliques)
        for at, (name, rank) in enumerate(zip(ranking.names, ranking.mean_ranks)):
            better = 2 * at < count
            y, end = top + 18 * (at if better else count - 1 - at), LEFT - 10 if better else RIGHT + 10
            lines.append(([x(rank), x(rank), end], [AXIS, y, y], 0.8))
            text = name if len(name) <= 32 else name[:31] + "…"
            labels.append((end + (-4 if better else 4), y, "right" if better else "left", f"{text} ({rank:.2f})"))
        return lines, labels, top + 9 * (count + 1)

    def draw(self, ax: Any) -> Any:
        """Draw the diagram on matplotlib axes, and return them."""
        lines, labels, height = self._drawing
        for x, y, width in lines:
            ax.plot(
                x, y, color="C0" if width > 1 else ax.xaxis.label.get_color(), linewidth=width, linestyle="-", marker=""
            )
        for at_x, at_y, side, text in labels:
            ax.text(at_x, at_y, text, ha=side, va="center", size="small", parse_math=False)
        ax.set(xlim=(LEFT / 2, WIDTH - LEFT / 2), ylim=(height, 0), title=self.title)
        ax.set_axis_off()
        return ax

    def svg(self) -> Markup:
        (lines, labels, height), anchors = self._drawing, {"left": "start", "center": "middle", "right": "end"}
        parts = [
            Markup('<path class="axis" stroke-width="{}" d="M{}"/>').format(
                width, " ".join(f"{a:.1f} {b:.1f}" for a, b in zip(x, y))
            )
            for x, y, width in lines
        ]
        parts += [
            Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>').format(x, y + 4, anchors[side], text)
            for x, y, side, text in labels
        ]
        return Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>').format(
            WIDTH, height, self.title, Markup().join(parts)
        )
