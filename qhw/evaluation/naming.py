"""The names of a run's origin, metric and verdict as they are printed."""

from enum import Enum, auto

from qhw.common import Json


class Origin(Enum):
    """What is on record about the source of a run's counts."""

    SIMULATOR = auto()
    QPU = auto()
    UNKNOWN_BACKEND = auto()
    """qhw sent the circuits to a backend that may be a device or an emulator."""
    SUPPLIED_COUNTS = auto()


def get_origin(results: Json) -> Origin | None:
    """Return the origin of the counts behind `results`, or None if they name no device."""
    if not results["device"]:
        return None
    if results["simulated"] is None:
        return Origin.UNKNOWN_BACKEND if results["backend"] == "qiskit" else Origin.SUPPLIED_COUNTS
    return Origin.SIMULATOR if results["simulated"] else Origin.QPU


def describe_metric(results: Json) -> str:
    """Return the name of the metric in `results`, with the positive class if the metric is a binary one.

    >>> describe_metric({"score": "f1", "positive_label": "fraud"}), describe_metric({"score": "accuracy"})
    ('f1 of class fraud', 'accuracy')
    """
    label = results.get("positive_label")
    return str(results["score"]) if label is None else f"{results['score']} of class {label}"


def describe_verdict(verdict: Json | None) -> str:
    """Return the short form of `verdict` for a table or a heading. "classically matched" would read as a tie."""
    if not verdict:
        return "-"
    return "quantum lead excluded" if verdict["answer"] == "classically matched" else str(verdict["answer"])
