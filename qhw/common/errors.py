"""Errors that are shown to the user as they are, without a traceback."""

import difflib
from collections.abc import Iterable


class QhwError(Exception):
    """The work could not be done. The command line exits with status 1."""


class InputError(QhwError, ValueError):
    """The spec, data or arguments are wrong. The command line exits with status 2."""


class QhwWarning(UserWarning):
    """A warning about measured data, issued where there is no report to show it in."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest of `choices` to a wrong name, or else lists them.

    >>> suggest("bandwith", ["kind", "bandwidth"])
    "Did you mean 'bandwidth'?"
    """
    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(str(word).lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    names = list(by_lower.values())
    return f"Choose from: {', '.join(names[:24])}{', ...' if len(names) > 24 else ''}."


def shorten(value: object, width: int = 60) -> str:
    """Return a value's repr, cut to `width` characters for a message."""
    text = repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."
