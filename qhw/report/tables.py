"""The tables that the terminal and the page share."""

from dataclasses import dataclass

from qhw.common import Json
from qhw.evaluation.naming import describe_metric

STAGE_ORDER = ("ideal", "raw", "readout", "rescaled", "final")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""


def number(value: object, digits: int = 3) -> str:
    """
    >>> number(0.012345), number(12345), number(None), number(2.5e-7), number(1234.56)
    ('0.0123', '12,345', '-', '2.5e-07', '1,235')
    """
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "-" if value is None else str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 10**digits else f"{value:.{digits}g}"


def fixed(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def interval_text(bounds: list[float] | None) -> str:
    return "-" if not bounds else f"{bounds[0]:.3f} to {bounds[1]:.3f}"


def g_text(geometry: Json, key: str = "g_min") -> str:
    unsolved = geometry["singular"] if key == "g_min" else geometry["matched_bandwidth"] is not None
    return "singular" if geometry[key] is None and unsolved else number(geometry[key])


def without_empty_columns(title: str, header: list[str], rows: list[list[str]], caption: str = "") -> Table:
    kept = [at for at in range(len(header)) if any(row[at] != "-" for row in rows)]
    return Table(title, [header[at] for at in kept], [[row[at] for at in kept] for row in rows], caption)


def shown_stages(results: Json) -> list[str]:
    return (
        ["ideal"]
        if results["feature_map"] and not results["device"] and results["kernels"]["final"]["rmse"] == 0
        else [s for s in STAGE_ORDER if s in results["kernels"]]
    )


def stage_table(results: Json) -> Table:
    rivals = list(results["kernels"]["final"]["geometry"])
    kernels = {"untrained, ideal": results["untrained"]} if results["untrained"] else {}
    kernels |= {name: results["kernels"][name] for name in shown_stages(results)}
    kernels |= {
        "constant guess"
        if name == "constant"
        else f"tuned {name}{', learned inputs' * (fit.get('inputs') == 'learned')}": fit
        for name, fit in results["baselines"].items()
    }
    rows = [
        [
            name,
            fixed(None if name == "ideal" else kernel.get("rmse"), 4),
            *(fixed(kernel[key]) for key in ("gamma_max", "train_score", "cv_score", "test_score")),
            number(kernel.get("C") or kernel.get("ridge") or (kernel.get("settings") or {}).get("C")),
            *(g_text(kernel["geometry"][rival]) if "geometry" in kernel else "-" for rival in rivals),
        ]
        for name, kernel in kernels.items()
    ]
    header = [
        "Kernel",
        "RMSE",
        "gamma_max",
        "Train score",
        "CV score",
        "Test score",
        "Ridge" if results["task"] == "ridge" else "C",
        *(f"g {rival}" for rival in rivals),
    ]
    notes = ["RMSE is off-diagonal, against the ideal kernel."] * ("raw" in kernels and "ideal" in kernels)
    notes += [f"Scores are {describe_metric(results)}."] * bool(results["score"])
    notes += ["g is the least over each family's bandwidths."] * bool(rivals)
    return without_empty_columns("Stages", header, rows, " ".join(notes))


def cost_line(results: Json) -> str:
    cost, circuit = results["cost"], results["circuit"]
    if circuit["two_qubit_gates"] is None:
        return f"{circuit['qubits']} qubits" if circuit["qubits"] else ""
    gates = (
        f"{circuit['qubits']} qubits, {circuit['two_qubit_gates']} two-qubit gates at depth "
        f"{circuit['two_qubit_depth']}, {circuit['copies']} side by side"
    )
    if not cost["shots"]:
        return f"{gates}; the infinite-shot limit"
    charged = results.get("charged", results.get("simulated") is False)
    jobs = f"{cost['jobs']} job{'s' * (cost['jobs'] != 1)}"
    return (
        f"{gates}; {cost['circuits']:,} circuits, {cost['shots']:,} shots, {jobs}, {number(cost['qpu_seconds'])} QPU "
        f"seconds {'charged' if charged else 'forecast'}"
    )
