"""Reading users' files, and writing ours so that a crash leaves the old file or the new one."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
lazy from charset_normalizer import from_bytes

from qhw.common import Array
from qhw.common.errors import InputError, QhwError


@contextmanager
def _opened(path: Path, limit: int) -> Iterator[IO[bytes]]:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path}: {size:,} bytes is past the limit of {limit:,} for this kind of file.")
        with path.open("rb") as file:
            yield file
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}. Check the path.") from None


def read_bytes(path: Path, limit: int) -> bytes:
    with _opened(path, limit) as file:
        return file.read()


def decode(content: bytes, path: Path) -> str:
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=0.9).best()
    if match is None:
        raise InputError(f"{path}: this is not a text file. Save it as UTF-8 text.")
    return str(match)


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for writing that appears under `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        if os.name == "posix":
            directory = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)
    except OSError as error:
        if partial.is_file():
            partial.unlink()
        raise QhwError(
            f"Could not write {path}: {error.strerror}. Nothing is lost: fix that and repeat the command."
        ) from None


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as file:
        file.write(content)


def copy(source: Path, path: Path) -> None:
    write_bytes(path, source.read_bytes())


def share(source: Path, path: Path) -> None:
    """Hard-link a file, or copy it where that fails. This is safe only for files that are replaced whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(source)
    except OSError:  # it exists, or the file system has no links
        copy(source, path)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, (json.dumps(value, indent=1, allow_nan=False) + "\n").encode())


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, limit: int) -> dict[str, Array]:
    """Read the arrays of an .npz file, or the one array of an .npy file under the name "x"."""
    with _opened(path, limit) as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"x": loaded}
            if sum(member.file_size for member in loaded.zip.infolist()) > 4 * limit:
                raise ValueError(f"it unpacks to more than {4 * limit:,} bytes")
            return {name.removesuffix(".npy"): _member(loaded.zip, name) for name in loaded.zip.namelist()}
        except Exception as error:  # damaged files raise anything from zlib's errors to the tokenizer's
            raise InputError(
                f"{path}: not a readable NumPy file ({error}). It must hold plain arrays; pickles are never opened."
            ) from None


def _member(archive: Any, name: str) -> Array:
    with archive.open(name) as member:
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # only at a member's end does zipfile verify its checksum
    return array
