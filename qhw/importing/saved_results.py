"""Reading results that were saved as JSON: Runtime's three shapes, IonQ's, Braket's, and lists of histograms.

Only json, base64, zlib and NumPy touch the file, so nothing in it is ever run.
"""

import base64
import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from qhw.common import Array, Json
from qhw.common.errors import InputError, shorten
from qhw.common.files import decode, read_bytes
from qhw.data.cells import gunzip
from qhw.importing.histograms import (
    OUTCOME,
    CircuitCounts,
    has_decimal_keys,
    parse_histogram,
    parse_outcomes,
    resolve_probabilities,
)
from qhw.spec.base import MAX_POINTS, MAX_QUBITS
from qhw.store.counts import tally

MAX_BYTES = 1_000_000_000  # of the file, and of each array in it once unpacked
MAX_CIRCUIT_COUNT = 1_000_000
_JOB_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
PAIR_KEYS = (("row", "column"), ("row", "col"), ("i", "j"))


def is_saved_result(path: Path) -> bool:
    return bool({".json", ".zip"} & {suffix.lower() for suffix in path.suffixes[-2:]})


def _unpacked(text: str, max_bytes: int) -> bytes:
    content = (inflater := zlib.decompressobj()).decompress(base64.b64decode(text), max_bytes)
    if not inflater.eof and len(content) == max_bytes:
        raise InputError(f"an array unpacks to more than the limit of {max_bytes:,} bytes. Save fewer shots in it.")
    return content


def _check_register_shape(shape: Sequence[int], max_bit_count: int) -> None:
    """Refuse a register of `shape` [..., shot, bit] before its bits are unpacked."""
    if not 0 < shape[-1] <= MAX_QUBITS or min(shape) < 1:
        raise InputError(
            f"a register has the shape {list(shape)}. Expected at least one shot of 1 to {MAX_QUBITS} bits."
        )
    if (bit_count := math.prod(shape)) > max_bit_count:
        raise InputError(
            f"a register has {bit_count:,} bits, past the limit of {max_bit_count:,}. Save fewer shots in it."
        )


def _pair(metadata: Any) -> tuple[int, int] | None:
    """Return the pair that a circuit's metadata names, as `pair: [i, j]` or by one of PAIR_KEYS."""
    if not isinstance(metadata, dict):
        return None
    named = [[metadata[a], metadata[b]] for a, b in PAIR_KEYS if a in metadata and b in metadata]
    for pair in (metadata.get("pair"), *named):
        if isinstance(pair, list) and len(pair) == 2 and all(type(at) is int and 0 <= at <= MAX_POINTS for at in pair):
            return pair[0], pair[1]
    return _pair(metadata.get("circuit_metadata"))


def _check_circuit_count(circuit_count: int) -> None:
    if circuit_count > MAX_CIRCUIT_COUNT:
        raise InputError(f"it has more than the limit of {MAX_CIRCUIT_COUNT:,} circuits. Give a Gram matrix instead.")


def _from_shots(registers: list[Array], metadata: Any = None) -> Iterator[CircuitCounts]:
    """Count the registers' [row, shot, bit], side by side."""
    rows = np.concatenate(registers, axis=-1)
    _check_circuit_count(len(rows))
    for shots in rows:
        outcomes, table = tally(np.zeros(len(shots), int), shots, 1)
        yield CircuitCounts(outcomes, table.toarray()[0], _pair(metadata) if len(rows) == 1 else None)


def _bit_array(encoded: Json, max_bit_count: int) -> Array:
    array, bits = encoded["__value__"]["array"]["__value__"], encoded["__value__"]["num_bits"]
    is_compressed = isinstance(array, str)
    packed = (
        np.load(io.BytesIO(_unpacked(array, max_bit_count)), allow_pickle=False) if is_compressed else np.uint8(array)
    )
    if not 0 < bits <= 8 * packed.shape[-1]:
        raise ValueError(f"a register claims {bits} bits")
    _check_register_shape((*packed.shape[:-1], bits), max_bit_count)
    packed = packed.reshape(-1, *packed.shape[-2:])
    return np.unpackbits(packed[..., ::-1], axis=-1, count=bits, bitorder="little")


def _encoded_pub(pub: Json) -> Iterator[CircuitCounts]:
    """Read a PUB result that RuntimeEncoder wrote."""
    fields = pub["__value__"]["data"]["__value__"]["fields"].values()
    yield from _from_shots(
        [_bit_array(field, MAX_BYTES // len(fields)) for field in fields], pub["__value__"].get("metadata")
    )


def _tensor(encoded: Json, zipped: bool, max_bit_count: int) -> Array:
    _check_register_shape(encoded["shape"], max_bit_count)
    content = _unpacked(encoded["data"], max_bit_count) if zipped else base64.b64decode(encoded["data"])
    if encoded["dtype"] != "bool" or (size := math.prod(encoded["shape"])) > 8 * len(content):
        raise ValueError("a register does not hold the bits that its shape says")
    return np.unpackbits(np.frombuffer(content, np.uint8), count=size, bitorder="little").reshape(encoded["shape"])


def _executor_items(reply: Json) -> Iterator[CircuitCounts]:
    """Read the reply of an executor job. A twirled item has a leading axis of twirls, and its flips to undo."""
    zipped = not re.match(r"v[01]\.", str(reply["schema_version"]))
    passed = (reply.get("passthrough_data") or {}).get("post_processor") or {}
    named = passed.get("circuits_metadata") or [None] * len(reply["data"])
    for item, metadata in zip(reply["data"], named):
        results, registers = item["results"], []
        names = [name for name in results if not name.startswith(("measurement_flips.", "pauli_signs"))]
        for name in names:
            max_bit_count = MAX_BYTES // len(names)
            bits, flips = _tensor(results[name], zipped, max_bit_count), results.get(f"measurement_flips.{name}")
            bits = bits ^ _tensor(flips, zipped, max_bit_count) if flips else bits
            if flips or passed.get("twirling"):
                bits = np.moveaxis(bits, 0, -3)
                bits = bits.reshape(*bits.shape[:-3], -1, bits.shape[-1])
            registers.append(bits.reshape(-1, *bits.shape[-2:]))
        yield from _from_shots(registers, metadata)


def _rest_result(result: Json, qubits: int | None) -> Iterator[CircuitCounts]:
    """Read one result of the REST API, which has a hexadecimal sample for each shot."""
    registers = []
    for register in result["data"].values():
        samples = np.array(register["samples"], dtype=str)
        bit_count = register.get("num_bits") or qubits
        _check_register_shape((*samples.shape, bit_count or 1), MAX_BYTES // len(result["data"]))
        bits = parse_outcomes(samples.ravel().tolist(), bit_count)
        registers.append(bits.reshape(-1, samples.shape[-1], bits.shape[-1]))
    yield from _from_shots(registers, result.get("metadata"))


def _read_braket_result(result: Json) -> Iterator[CircuitCounts]:
    """Read the result of a task, of a program set, or of one of its programs or executables."""
    if (parts := result.get("programResults") or result.get("executableResults")) is not None:
        if isinstance(parts[0], str):
            raise InputError(
                f"it only refers to files such as {shorten(parts[0])}. Save a JSON list of their contents."
            )
        for part in sorted(parts, key=lambda part: part.get("inputsIndex", 0)):
            yield from _read_braket_result(part)
    elif result.get("measurements"):
        if not np.isin(shots := np.array(result["measurements"]), (0, 1)).all() or shots.ndim != 2:
            raise InputError(
                f"the measurements {shorten(result['measurements'])} are not a list of bits for each shot."
            )
        _check_register_shape(shots.shape, MAX_BYTES)
        yield from _from_shots([shots.astype(np.uint8)[None]])
    elif probabilities := result.get("measurementProbabilities"):
        metadata = result.get("taskMetadata") or {}
        # Braket writes the first qubit leftmost.
        yield parse_histogram({key[::-1]: value for key, value in probabilities.items()}, None, metadata.get("shots"))
    else:
        reason = shorten(result.get("failureMetadata", {}).get("failureReason", "none given"))
        raise InputError(f"a Braket result has no measurements (failure reason: {reason}). Run that circuit again.")


def _circuits(content: Any, qubits: int | None) -> Iterator[CircuitCounts | Json]:
    """Yield each circuit's counts, or its histogram if the base of the keys depends on the other circuits."""
    match content:
        case {"__type__": "PrimitiveResult", "__value__": {"pub_results": list(pubs)}}:
            for pub in pubs:
                yield from _encoded_pub(pub)
        case {"__type__": "SamplerPubResult" | "PubResult"}:
            yield from _encoded_pub(content)
        case {"schema_version": _, "data": list()}:
            yield from _executor_items(content)
        case {"results": list(results)}:
            for result in results:
                yield from _rest_result(result, qubits)
        case {"braketSchemaHeader": _}:
            yield from _read_braket_result(content)
        case {"probabilities": {"registers": dict(registers)}} | {"histogram": {"registers": dict(registers)}}:  # IonQ
            if len(registers) != 1 and "output_all" not in registers:
                raise InputError(f"a result has the registers {shorten(list(registers))}. Keep the one with all bits.")
            yield parse_histogram(registers.get("output_all") or next(iter(registers.values())), None)
        case list():  # of circuits, or of the results of several jobs
            for item in content:
                yield from _circuits(item, qubits)
        case dict() if content and all(map(_JOB_ID.fullmatch, content)):  # IonQ's child jobs
            yield from _circuits(list(content.values()), qubits)
        case dict() if content and all(map(OUTCOME.fullmatch, content)):
            yield content
        case _:
            raise InputError(
                f"{shorten(content)} is neither a Sampler's result, a dictionary of counts nor a matrix. Save the "
                "job's result, or a list with `get_counts()` of each circuit."
            )


def _content(path: Path) -> bytes:
    content = read_bytes(path, MAX_BYTES)
    if path.suffix.lower() == ".gz":
        return gunzip(content, path)
    if path.suffix.lower() != ".zip":
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:  # the platform's download, which also has the request
        members = [
            member for member in archive.infolist() if re.search(r"(^|/)[^./][^/]*result\.json$", member.filename)
        ]
        if len(members) != 1 or members[0].file_size > MAX_BYTES:
            raise InputError("it should hold one file named *result.json, of at most 1 GB. Unpack it, and give that.")
        return archive.read(members[0])


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error if str(error).startswith(str(path)) else InputError(f"{path}: {error}") from None
    except (
        ValueError,
        KeyError,
        TypeError,
        IndexError,
        AttributeError,
        EOFError,
        RecursionError,
        OverflowError,
        MemoryError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{path}: not a whole saved result ({shorten(error, 200)}). Save it again.") from None


def load_saved(path: Path) -> Any:
    """Return the JSON content of a .json, .json.gz or .zip file."""
    with _translate_errors(path):
        return json.loads(decode(_content(path), path))


def list_row_orders(content: Any) -> tuple[str, ...]:
    """Return the training orders that fit `content`, if it is a list of the rows of a triangle."""
    if not (isinstance(content, list) and len(content) > 2 and all(isinstance(row, list) for row in content)):
        return ()
    lengths = [len(row) for row in content]
    triangle, lengths = ("lower", lengths) if lengths[0] < lengths[-1] else ("upper", lengths[::-1])
    if lengths == list(range(len(lengths))):
        return (f"strict-{triangle}",)
    return (f"strict-{triangle}", triangle) if lengths == list(range(1, len(lengths) + 1)) else ()


def read_circuits(path: Path, content: Any, qubit_count: int | None, shot_count: int | None) -> list[CircuitCounts]:
    """Return the counts of each circuit in `content`, in the file's order.

    `qubit_count` is the width of hexadecimal and decimal outcomes, and `shot_count` turns probabilities into counts.
    """
    with _translate_errors(path):
        items = list(islice(_circuits(content, qubit_count), MAX_CIRCUIT_COUNT + 1))
        _check_circuit_count(len(items))
        is_decimal = has_decimal_keys(item for item in items if isinstance(item, dict))
        circuits = [
            parse_histogram(item, qubit_count, is_decimal=is_decimal) if isinstance(item, dict) else item
            for item in items
        ]
        if len(widths := {circuit.bits.shape[1] for circuit in circuits}) != 1:
            found = f"circuits of {' and '.join(map(str, sorted(widths)))} bits" if widths else "no circuits"
            raise InputError(f"it holds {found}. Give those of one kernel.")
        return resolve_probabilities(circuits, shot_count)
