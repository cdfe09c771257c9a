"""The library reports progress as events; only the command line draws them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    stage: str
    done: float = 0
    total: float | None = None
    detail: str = ""


Progress = Callable[[Event], None]


def silent(event: Event) -> None:
    """Drop the event."""
