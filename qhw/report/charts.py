"""Charts as plain data, drawn as inline SVG for pages or onto matplotlib axes for papers.

Pages do not go through matplotlib because a sweep writes hundreds, and it would take most of the time.
"""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from qhw.common import Array

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#6a3d9a", "#8c564b", "#222222")
GREY = COLOURS[6]
WIDTH, HEIGHT = 440, 274
LEFT, RIGHT, TOP, BOTTOM = 64, 424, 10, 228


@dataclass(frozen=True)
class Series:
    label: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dashed", "dots", "cloud", "both", "bars"] = "line"
    error: ArrayLike | None = None
    """The length of each point's error bar on both sides, or two rows: below and above."""
    colour: str | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False
    log_y: bool = False
    categories: Sequence[str] = ()
    """Names for x = 0, 1, 2, ..."""
    caption: str = ""

    def colour(self, at: int) -> str:
        return self.series[at].colour or COLOURS[at % len(COLOURS)]

    def points(self, series: Series) -> tuple[Array, Array, Array]:
        """Return a series' x, y and errors [below or above, point], without the points that the axes cannot show."""
        x, y = np.array(series.x, dtype=float), np.array(series.y, dtype=float)
        error: Array = np.zeros(len(y)) if series.error is None else np.array(series.error, dtype=float)
        error = np.nan_to_num(error)
        shown = np.isfinite(x) & np.isfinite(y) & ((x > 0) | (not self.log_x)) & ((y > 0) | (not self.log_y))
        return x[shown], y[shown], np.broadcast_to(error, (2, len(y)))[:, shown]

    @property
    def legend(self) -> list[tuple[str, str]]:
        return [(series.label, self.colour(at)) for at, series in enumerate(self.series) if series.label]

    def draw(self, ax: Any) -> Any:
        """Draw the chart on matplotlib axes, in the colours, sizes and fonts of the style in force, and return them."""
        formats = {"line": "-", "dashed": "--", "dots": "o", "cloud": ".", "both": "o-"}
        for at, series in enumerate(self.series):
            (x, y, error), colour = self.points(series), self.colour(at)
            options = {
                "yerr": error if error.any() else None,
                "label": _literal(series.label),
                "color": colour if series.colour == GREY else f"C{COLOURS.index(colour) if series.colour else at}",
            }
            if series.style == "bars":
                ax.bar(x, y, **options)
            else:
                ax.errorbar(x, y, fmt=formats[series.style], **options)
        ax.set(title=_literal(self.title), xlabel=_literal(self.x_label), ylabel=_literal(self.y_label))
        ax.set(xscale="log" if self.log_x else "linear", yscale="log" if self.log_y else "linear")
        if self.categories:
            ax.set_xticks(
                range(len(self.categories)), ["\n".join(textwrap.wrap(_literal(name), 12)) for name in self.categories]
            )
        if self.legend:
            ax.legend()
        return ax

    def svg(self) -> Markup:
        data = [self.points(series) for series in self.series]
        x_parts: list[Array] = [x for x, _, _ in data]
        y_parts: list[Array] = [np.r_[y - error[0], y, y + error[1]] for _, y, error in data]
        xs, ys = np.concatenate([np.empty(0), *x_parts]), np.concatenate([np.empty(0), *y_parts])
        if any(series.style == "bars" for series in self.series):
            ys = np.r_[ys, 0]
        if self.categories:
            xs = np.array([-0.4, len(self.categories) - 0.6])
        to_x, x_ticks = _axis(xs, self.log_x, LEFT, RIGHT)
        to_y, y_ticks = _axis(ys, self.log_y, BOTTOM, TOP)
        parts = [_TEXT.format(x=(LEFT + RIGHT) / 2, y=HEIGHT - 5, anchor="middle", text=self.x_label)]
        parts.append(
            Markup('<text transform="translate(12 {}) rotate(-90)" text-anchor="middle">{}</text>').format(
                (TOP + BOTTOM) / 2, self.y_label
            )
        )
        for value, text in list(enumerate(self.categories)) or x_ticks:
            lines = textwrap.wrap(text, max(63 // max(len(self.categories), 1), 3), max_lines=2, placeholder="…")
            for at, line in enumerate(lines):
                parts.append(_TEXT.format(x=float(to_x(value)), y=BOTTOM + 15 + 11 * at, anchor="middle", text=line))
            parts.append(Markup(f'<path class="grid" d="M{to_x(value):.1f} {BOTTOM}v4"/>'))
        for value, text in y_ticks:
            parts.append(_TEXT.format(x=LEFT - 6, y=float(to_y(value)) + 4, anchor="end", text=text))
            parts.append(Markup(f'<path class="grid" d="M{LEFT} {to_y(value):.1f}H{RIGHT}"/>'))
        parts.append(Markup(f'<path class="axis" d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}"/>'))
        for at, (series, (x, y, error)) in enumerate(zip(self.series, data)):
            spans = zip(to_x(x), to_y(y - error[0]), to_y(y + error[1])) if error.any() else ()
            bar_width = 0.6 * (RIGHT - LEFT) / max(len(self.categories), 3)
            parts.append(
                _marks(
                    series.style, list(zip(to_x(x), to_y(y))), list(spans), self.colour(at), bar_width, float(to_y(0))
                )
            )
        return Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>').format(
            WIDTH, HEIGHT, self.title, Markup().join(parts)
        )


def _literal(text: str) -> str:
    """Keep matplotlib from reading users' text as mathematics."""
    return text.replace("$", r"\$")


_TEXT = Markup('<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>')


def _marks(style: str, points: list[Any], spans: list[Any], colour: str, bar_width: float, base: float) -> Markup:
    paths = []
    if style == "bars":
        paths.append(("".join(f"M{x:.1f} {base:.1f}V{y:.1f}" for x, y in points), f'stroke-width="{bar_width:.1f}"'))
    if style in ("line", "dashed", "both") and points:
        dashes = ' stroke-dasharray="5 4"' * (style == "dashed")
        paths.append(("M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in points), f'stroke-width="1.6"{dashes}'))
    if style in ("dots", "cloud", "both"):
        size = 'stroke-width="3" opacity=".5"' if style == "cloud" else 'stroke-width="7"'
        paths.append(("".join(f"M{x:.1f} {y:.1f}h0" for x, y in points), f'stroke-linecap="round" {size}'))
    paths.append(
        ("".join(f"M{x - 3:.1f} {low:.1f}h6h-3V{high:.1f}h3h-6" for x, low, high in spans), 'stroke-width="1.2"')
    )
    return Markup("".join(f'<path fill="none" stroke="{colour}" {style} d="{path}"/>' for path, style in paths if path))


def _axis(values: Array, log: bool, start: float, stop: float) -> tuple[Callable[[Any], Any], list[tuple[float, str]]]:
    """Return a function from values to pixels, and round ticks with their labels."""

    def scaled(value: Any) -> Any:
        # A range of subnormal numbers would underflow when it is cut into ticks.
        return np.log10(np.maximum(value, 1e-300)) if log else np.where(np.abs(value) < 1e-290, 0, value)[()]

    shown = scaled(values[values > 0] if log else values)
    low, high = (float(shown.min()), float(shown.max())) if len(shown) else (0.0, 1.0)
    size = max(abs(high), 1) if log else abs(high)  # a logarithm near 0 is a value near 1, with its rounding
    margin = 0.05 * (high - low) if high - low > 1e-9 * size else 0.1 * (size or 1)
    low, high = low - margin * (log or low != 0), high + margin
    if log and high - low >= 0.9:
        decades = range(math.floor(low), math.ceil(high) + 1, math.ceil((high - low) / 7))
        ticks = [lead * 10.0**decade for decade in decades for lead in ((1, 2, 5) if high - low < 2.4 else (1,))]
    else:
        first, last = (10**low, 10**high) if log else (low, high)
        unit = 10.0 ** math.floor(math.log10((last - first) / 6))
        step = next(unit * lead for lead in (1, 2, 5, 10) if (last - first) / (unit * lead) <= 6.5)
        ticks = [step * count for count in range(math.ceil(first / step), math.floor(last / step) + 1)]
    return (
        lambda value: start + (stop - start) * np.clip((scaled(value) - low) / (high - low), 0, 1),
        [(tick, f"{tick:.6g}") for tick in ticks if low <= scaled(tick) <= high],
    )
