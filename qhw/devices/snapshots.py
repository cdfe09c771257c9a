"""Build devices from IBM's calibration data, from calibration files and from a few numbers."""

import importlib.util
import itertools
import json
import math
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from qhw.common import Json
from qhw.common.cache import memoize
from qhw.common.errors import InputError, shorten, suggest
from qhw.common.files import decode, read_bytes, write_bytes
from qhw.devices.device import DIRECTED_GATES, INFINITE, Coupler, Device, QubitCalibration
from qhw.spec.devices import MadeUpDevice
from qhw.spec.loading import is_path
from qhw.spec.messages import explain
lazy from qhw.devices.ibm_table import table_as_properties

DEFAULT_SNAPSHOT = "kingston"
CURRENT_SNAPSHOTS = ("aachen", "berlin", "boston", "fez", "kingston", "marrakesh", "miami", "pittsburgh")
HERON_DELAYS_US = [20.0, 2000.0]  # by IBM's changelog; the devices' own configurations say that the range starts at 0
MAX_CALIBRATION_BYTES = 100_000_000
MAX_SYNTHETIC_PAIRS = 50_000  # reached only by `coupling: full`
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".gz")
_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "µs": 1e3, "ns": 1.0}


def _values(records: list[Json]) -> dict[str, float]:
    """Return IBM's records of name, value and unit as a dictionary, with times in nanoseconds."""
    return {item["name"]: item["value"] * _NANOSECONDS.get(item["unit"], 1) for item in records}


def _error(values: dict[str, float]) -> float:
    error = values.get("gate_error", 0.0)
    return min(error, 1.0) if values.get("operational", 1) and math.isfinite(error) else 1.0


def _delay_range(configuration: Json) -> list[float] | None:
    if (configuration.get("processor_type") or {}).get("family") == "Heron":
        return HERON_DELAYS_US
    return [float(end) for end in configuration.get("rep_delay_range") or ()] or None


def from_ibm(configuration: Json, properties: Json) -> Device:
    """Build a device from IBM's configuration and properties, as its service sends them."""
    gates = {(gate["gate"], *gate["qubits"]): _values(gate["parameters"]) for gate in properties["gates"]}
    natives = Counter(key[0] for key in gates if key[0] in ("cz", "ecr", "cx"))
    native: Any = natives.most_common(1)[0][0] if natives else "cz"
    qubits = []
    for at, records in enumerate(properties["qubits"]):
        values, sx = _values(records), gates.get(("sx", at)) or gates.get(("u2", at), {"gate_error": 1.0})
        misread = values.get("readout_error", 0.0)
        qubits.append(
            QubitCalibration(
                t1_us=values.get("T1", 0) / 1e3 or None,
                t2_us=values.get("T2", 0) / 1e3 or None,
                error=_error(sx) if values.get("operational", 1) else 1.0,
                gate_ns=sx.get("gate_length", 0),
                read_1_given_0=values.get("prob_meas1_prep0", misread),
                read_0_given_1=values.get("prob_meas0_prep1", misread),
                readout_ns=values.get("readout_length", 0),
                reset_ns=gates.get(("reset", at), {}).get("gate_length", values.get("readout_length", 0)),
            )
        )
    couplers = [
        Coupler(qubits=pair, error=_error(values), gate_ns=values.get("gate_length", 0))
        for (name, *pair), values in gates.items()
        if name == native and not (name == "cz" and pair[0] > pair[1] and (name, *pair[::-1]) in gates)
    ]
    return Device(
        name=configuration["backend_name"],
        date=str(properties["last_update_date"]).replace(" ", "T"),
        gate=native,
        rep_delay_us=configuration.get("default_rep_delay") or 250.0,
        rep_delay_range_us=_delay_range(configuration),
        qubits=qubits,
        couplers=couplers,
    )


def bundled() -> dict[str, Path]:
    """Return the files of the snapshots that qiskit-ibm-runtime ships, by name, without its slow import."""
    package = importlib.util.find_spec("qiskit_ibm_runtime")
    assert package is not None and package.origin is not None
    root = Path(package.origin).parent / "fake_provider" / "backends"
    return {path.parent.name: path for path in sorted(root.glob("*/props_*.json")) if "_alt" not in path.name}


def short_name(name: str) -> str:
    """Return a device's name without its prefix, as the bundled snapshots have it.

    >>> [short_name(name) for name in ("ibm_fez", "FakeFez", "Fez")]
    ['fez', 'fez', 'fez']
    """
    return name.lower().removeprefix("ibmq").removeprefix("ibm").removeprefix("fake").strip("_ ")


@lru_cache(maxsize=16)
def _snapshot(name: str) -> Device:
    known = bundled()
    if name not in known:
        raise InputError(f"backend.device: there is no snapshot called {name!r}. {suggest(name, known)}")
    return from_ibm(_bundled_configuration(name), json.loads(known[name].read_bytes()))


def _bundled_configuration(name: str) -> Json:
    """Return the configuration of the snapshot of this name; nothing if there is none."""
    path = bundled().get(short_name(name))
    return json.loads(path.with_name(path.name.replace("props_", "conf_")).read_bytes()) if path else {}


def read_calibration(path: Path) -> Device:
    """Read qhw's own calibration file, the JSON of `backend.properties()`, or IBM's calibration table."""
    return _parse_calibration(read_bytes(path, MAX_CALIBRATION_BYTES), path)


def _from_properties(properties: Json, path: Path) -> Device:
    """Build a device from IBM's properties alone. The delay between shots is that of the snapshot of the same name."""
    name = str(properties.get("backend_name") or path.stem)
    try:
        return from_ibm({**_bundled_configuration(name), "backend_name": name}, {"last_update_date": "", **properties})
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{path}: these are not the whole properties of an IBM device ({shorten(error, 200)}). Save them with "
            "json.dump(backend.properties().to_dict(), file, default=str)."
        ) from None


@memoize(16)
def _validate_device(text: str) -> Device:
    """Return one shared Device for all copies of a calibration file; every point of a sweep has one."""
    return Device.model_validate(json.loads(text))


@memoize(16)
def _parse_calibration(content: bytes, path: Path) -> Device:
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _from_properties(table_as_properties(path), path)
    try:
        raw = json.loads(text := decode(content, path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}). `qhw calibrations save` writes such files.") from None
    if isinstance(raw, dict) and "gates" in raw and "couplers" not in raw:
        return _from_properties(raw, path)
    try:
        return _validate_device(text)
    except ValidationError as error:
        raise explain(error, Device, raw, lambda _: str(path)) from None


def write_calibration(path: Path, device: Device) -> None:
    """Write a device as JSON, with one line for each qubit and coupler."""
    fields = [
        f' "{key}": [\n  ' + ",\n  ".join(map(json.dumps, value)) + "\n ]"
        if key in ("qubits", "couplers")
        else f' "{key}": {json.dumps(value)}'
        for key, value in device.model_dump().items()
    ]
    write_bytes(path, ("{\n" + ",\n".join(fields) + "\n}\n").encode())


def _edges(coupling: str, count: int) -> list[tuple[int, int]]:
    if coupling == "full":
        if (pair_count := math.comb(count, 2)) > MAX_SYNTHETIC_PAIRS:
            max_qubit_count = (1 + math.isqrt(1 + 8 * MAX_SYNTHETIC_PAIRS)) // 2
            raise InputError(
                f"backend.device: {count} qubits with coupling: full make {pair_count:,} coupled pairs, and the limit "
                f"is {MAX_SYNTHETIC_PAIRS:,}. Set backend.device.qubits to at most {max_qubit_count}."
            )
        return list(itertools.combinations(range(count), 2))
    if coupling == "line":
        return list(itertools.pairwise(range(count)))
    if coupling == "grid":
        side = math.isqrt(count - 1) + 1
        return [(q - 1, q) for q in range(count) if q % side] + [(q - side, q) for q in range(side, count)]
    # Heavy hex as on Heron: rows of 16, each followed by the 4 bridges to the next row.
    edges: list[tuple[int, int]] = []
    for row, start in enumerate(range(0, count + 20, 20)):
        edges += itertools.pairwise(range(start, start + 16))
        for bridge in range(4):
            above = start + 4 * bridge + (1 if row % 2 else 3)
            edges += [(above, start + 16 + bridge), (start + 16 + bridge, above + 20)]
    return [edge for edge in edges if max(edge) < count]


def made_up(spec: MadeUpDevice) -> Device:
    """Build the uniform device that a spec describes. A cx or ecr gate runs in both directions."""
    qubit = QubitCalibration(
        t1_us=spec.t1_us or INFINITE,
        t2_us=spec.t2_us or INFINITE,
        error=spec.one_qubit_error,
        gate_ns=spec.one_qubit_ns,
        read_1_given_0=spec.readout_error,
        read_0_given_1=spec.readout_error,
        readout_ns=spec.readout_ns,
        reset_ns=spec.reset_ns,
    )
    edges = _edges(spec.coupling, spec.qubits)
    if spec.gate in DIRECTED_GATES:
        edges += [(b, a) for a, b in edges]
    return Device(
        name=f"{spec.coupling}-{spec.qubits}",
        date="",
        gate=spec.gate,
        rep_delay_us=spec.rep_delay_us,
        qubits=[qubit] * spec.qubits,
        couplers=[Coupler(qubits=list(edge), error=spec.two_qubit_error, gate_ns=spec.two_qubit_ns) for edge in edges],
    )


def load_device(device: str | MadeUpDevice | None) -> Device:
    if isinstance(device, MadeUpDevice):
        return made_up(device)
    name = device or DEFAULT_SNAPSHOT
    return read_calibration(Path(name)) if is_path(name) else _snapshot(short_name(name))
