"""The calibration table that IBM's platform offers for download, with one row for each qubit."""

import re
from pathlib import Path

from qhw.common import Json
from qhw.common.errors import InputError, shorten
from qhw.data.cells import read_grid
from qhw.spec.base import MAX_QUBITS

QUBIT_COLUMNS = {
    "T1": ("t1us", "us"),
    "T2": ("t2us", "us"),
    "readout_error": ("readoutassignmenterror", ""),
    "prob_meas0_prep1": ("probmeas0prep1", ""),
    "prob_meas1_prep0": ("probmeas1prep0", ""),
    "readout_length": ("readoutlengthns", "ns"),
}
"""IBM's name for each property of a qubit, with its column and its unit."""
GATE_COLUMNS = {"czerror": "cz", "ecrerror": "ecr", "cnoterror": "cx", "cxerror": "cx"}
PULSE_NS = 35.6  # older tables give no length for one-qubit gates; this is that of their devices


def _key(title: str) -> str:
    """Reduce a column's title to letters and digits.

    >>> _key("T1 (µs) "), _key("√x (sx) error ")
    ('t1us', 'sxerror')
    """
    return re.sub(r"[^a-z0-9]", "", re.sub("[µμ]", "u", re.sub(r"^.*\((sx)\)", r"\1", title.lower())))


class _Row:
    def __init__(self, path: Path, line: int, titles: list[str], cells: list[str]) -> None:
        self.place = f"{path}, line {line}"
        self.titles = {_key(title): title.strip() for title in titles}
        self.cells = {_key(title): cell.strip() for title, cell in zip(titles, cells) if cell.strip()}

    def _refuse(self, key: str, wanted: str) -> InputError:
        return InputError(
            f"{self.place}, column {self.titles[key]!r}: {shorten(self.cells.get(key, ''))} is not {wanted}. "
            "Download the table again."
        )

    def _parse(self, key: str, text: str) -> float:
        if key.endswith("ns") and re.fullmatch(r"[1-9]\d?[.,]\d{3}", text.strip()) and key.startswith("readout"):
            text = re.sub("[.,]", "", text)  # no readout takes under 100 ns, so that mark groups thousands
        if not re.fullmatch(r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text.strip()):
            raise self._refuse(key, "a number of 0 or more")
        if (value := float(text.replace(",", "."))) > 1 and ("error" in key or key.startswith("prob")):
            raise self._refuse(key, "a probability")
        return value

    def number(self, key: str) -> float | None:
        return self._parse(key, self.cells[key]) if key in self.cells else None

    @property
    def qubit(self) -> int:
        if not (found := re.fullmatch(r"[qQ]?(\d{1,4})(\.0*)?", self.cells.get("qubit", ""))):
            raise self._refuse("qubit", "a qubit's number")
        return int(found[1])

    def by_pair(self, key: str) -> dict[tuple[int, int], float]:
        """Read a cell such as `1:0.003;5:0.004`, or in older tables `0_1:0.003;0_5:0.004`."""
        values = {}
        for item in filter(str.strip, self.cells.get(key, "").split(";")):
            if not (found := re.fullmatch(r"\s*(?:[a-z]*(\d+)_)?(\d+)\s*:(.+)", item)):
                raise self._refuse(key, "a list of neighbour:value")
            values[int(found[1] or self.qubit), int(found[2])] = self._parse(key, found[3])
        return values


def _records(**values: tuple[float | None, str]) -> list[Json]:
    return [{"name": name, "value": value, "unit": unit} for name, (value, unit) in values.items() if value is not None]


def _gate(name: str, qubits: tuple[int, ...], error: float | None, nanoseconds: float | None) -> Json:
    """A gate without an error has failed its benchmark."""
    parameters = _records(gate_error=(1.0 if error is None else error, ""), gate_length=(nanoseconds, "ns"))
    return {"gate": name, "qubits": list(qubits), "parameters": parameters}


def _rows(path: Path) -> list[_Row]:
    grid = read_grid(path)
    start = next((at for at, cells in enumerate(grid.rows) if "qubit" in map(_key, cells)), 0)
    titles = grid.rows[start]
    rows = [_Row(path, line, titles, cells) for line, cells in zip(grid.lines[start + 1 :], grid.rows[start + 1 :])]
    keys = set(map(_key, titles))
    readable = keys & {"readoutassignmenterror"} or keys >= {"probmeas0prep1", "probmeas1prep0"}
    timed = "readoutlengthns" in keys and keys & {"gatelengthns", "gatetimens"}
    if not (
        rows and readable and timed and keys >= {"qubit", "t1us", "t2us", "sxerror"} and keys & GATE_COLUMNS.keys()
    ):
        raise InputError(
            f"{path}: this is not IBM's calibration table, which has a row for each qubit with T1, T2, the errors of "
            f"readout, sx and a two-qubit gate, and their lengths. Its columns are {shorten(titles, 200)}."
        )
    rows.sort(key=lambda row: row.qubit)
    if len(rows) > 10 * MAX_QUBITS or [row.qubit for row in rows] != list(range(len(rows))):
        at = next(at for at, row in enumerate(rows) if row.qubit != at)
        raise InputError(f"{rows[at].place}: found qubit {rows[at].qubit} for qubit {at}. Give each once, from 0.")
    return rows


def table_as_properties(path: Path) -> Json:
    """Read the table into the form of `backend.properties().to_dict()`.

    The table names no device and no date, but the name of a downloaded file has both.
    """
    rows, qubits, gates = _rows(path), [], []
    columns = [key for key in GATE_COLUMNS if key in rows[0].titles]
    column = max(columns, key=lambda key: sum(key in row.cells for row in rows))
    for row in rows:
        works = row.cells.get("operational", "yes").lower() not in ("no", "false", "0")
        figures = {name: (row.number(key), unit) for name, (key, unit) in QUBIT_COLUMNS.items()}
        qubits.append(_records(**figures, operational=(works, "")))
        gates.append(
            _gate("sx", (row.qubit,), row.number("sxerror"), row.number("singlequbitgatelengthns") or PULSE_NS)
        )
        errors, lengths = row.by_pair(column), row.by_pair("gatelengthns") or row.by_pair("gatetimens")
        if strange := [pair for pair in lengths | errors if max(pair) >= len(rows) or pair[0] == pair[1]]:
            raise InputError(f"{row.place}: {strange[0]} is no pair of the table's {len(rows)} qubits. Give every row.")
        gates += [_gate(GATE_COLUMNS[column], pair, errors.get(pair), lengths.get(pair)) for pair in lengths | errors]
    name, date = re.search(r"ibmq?_[a-z]+", path.name.lower()), re.search(r"\d{4}-\d\d-\d\d", path.name)
    return {
        "backend_name": name and name[0],
        "last_update_date": date[0] if date else "",
        "qubits": qubits,
        "gates": gates,
    }
