"""Lists of values as English phrases in LaTeX."""

from collections.abc import Iterable
from typing import Any

from qhw.report.paper.latex import escape
from qhw.report.tables import number
from qhw.spec.loading import as_text


def series(parts: list[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def in_some(count: int, runs: int) -> str:
    return f" in {count} of {runs} runs" * (count < runs)


def listed(values: Iterable[Any], word: str = "or") -> str:
    """Return the distinct values as LaTeX; many numbers as their range."""
    found = list({repr(value): value for value in values if value is not None}.values())
    if found and all(isinstance(value, int | float) for value in found):
        found = sorted(found)
        if len(found) > 4:
            return f"{number(found[0])} to {number(found[-1])}"
    return series([escape(number(v) if isinstance(v, int | float) else as_text(v)) for v in found], word)
