"""From a file, a dict or a model, with overrides, to a validated Experiment."""

import copy
import json
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.common.files import decode, read_bytes
from qhw.spec import yamlfile
from qhw.spec.given_rows import as_file, write_label_file
from qhw.spec.measuring import BUDGETS, Shots
from qhw.spec.messages import explain
from qhw.spec.models import Experiment
from qhw.spec.yamlfile import KeyPath

MAX_SPEC_BYTES = 250_000

ROW_KEYS = (("data", "source"), ("data", "test_source"))
LABEL_KEYS = (("data", "label_source"), ("data", "test_label_source"))
ALWAYS_PATHS = (("data", "path"), ("data", "test_source"), *LABEL_KEYS, ("feature_map", "source"))
PATH_KEYS = (*ALWAYS_PATHS, ("data", "source"), ("backend", "device"))

SpecLike = str | os.PathLike[str] | Mapping[str, Any] | Experiment
Overrides = Mapping[str, Any] | Iterable[str]


def is_path(name: object) -> bool:
    """Return whether a name is a file's path. Built-in names have no dot and no slash."""
    return isinstance(name, str) and any(mark in name for mark in "./\\")


def plain(value: Any, *, only_set: bool = False, depth: int = 0) -> Any:
    """Convert models, tuples, paths and NumPy values to dicts, lists, text and numbers."""
    if depth > yamlfile.MAX_DEPTH:
        raise InputError(f"The spec is nested deeper than {yamlfile.MAX_DEPTH} levels.")
    if isinstance(value, BaseModel):
        kept = value.model_fields_set | {"kind"}
        value = {key: item for key, item in value if key in kept or not only_set}
    if isinstance(value, Mapping):
        return {key: plain(item, only_set=only_set, depth=depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item, only_set=only_set, depth=depth + 1) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _with_rows_as_files(value: Any, keys: KeyPath = (), is_grid: bool = False) -> Any:
    """Replace the arrays and data frames within a spec from Python by files. A grid holds lists of them."""
    if keys[-2:] in (*ROW_KEYS, *LABEL_KEYS):
        write_file = partial(
            write_label_file if keys[-2:] in LABEL_KEYS else as_file, key=".".join(map(str, keys[-2:]))
        )
        return list(map(write_file, value)) if is_grid and isinstance(value, list) else write_file(value)
    if len(keys) > yamlfile.MAX_DEPTH or not isinstance(value, Mapping | list):
        return value
    if isinstance(value, list):
        return [_with_rows_as_files(item, (*keys, "")) for item in value] if keys == ("sweep",) else value
    is_grid = is_grid or keys[-1:] in (("sweep",), ("grid",))
    return {
        key: _with_rows_as_files(item, own := (*keys, *str(key).split(".")), is_grid or own[:2] == ("sweep", "data"))
        for key, item in value.items()
    }


def as_text(value: Any) -> str:
    """Format a spec's value as a label."""
    if isinstance(value, dict):
        return " ".join(item if isinstance(item, str) else f"{key}={as_text(item)}" for key, item in value.items())
    return value if isinstance(value, str) else json.dumps(value, default=lambda other: type(other).__name__)


def parse_overrides(overrides: Overrides) -> Json:
    if isinstance(overrides, Mapping):
        return dict(plain(_with_rows_as_files(overrides)))
    parsed = {}
    for text in overrides:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {text}: write KEY=VALUE, for example --set feature_map.bandwidth=0.3")
        parsed[key.strip()] = yamlfile.parse(value, f"--set {key}").value
    return parsed


def _assign(raw: Json, dotted: str, value: Any) -> None:
    *parents, leaf = dotted.split(".")
    if dotted == "shots" and isinstance(before := raw.get("shots"), dict):
        # Only the budget is replaced: the cap, above all, must not fall back to its default.
        given = value if isinstance(value, dict) else {"exact": True} if value == "exact" else {"per_entry": value}
        value = {**{key: item for key, item in before.items() if key not in BUDGETS}, **given}
    if parents == ["shots"]:
        shots = raw.get("shots") or {}
        if not isinstance(shots, dict):
            shots = {"exact": True} if shots == "exact" else {"per_entry": shots}
        # One budget replaces another.
        raw["shots"] = {key: item for key, item in shots.items() if not (leaf in BUDGETS and key in BUDGETS)}
    if parents[:1] == ["sweep"]:
        parents, leaf = ["sweep"], dotted.removeprefix("sweep.")
    for key in parents:
        raw[key] = copy.copy(raw[key]) if isinstance(raw.get(key), dict) else {}
        raw = raw[key]
    raw[leaf] = value


def _with_paths(value: Any, change: Callable[[str], str], keys: KeyPath = ()) -> Any:
    """Change every path within a spec's value, in sweeps too."""
    if isinstance(value, dict):
        return {key: _with_paths(item, change, (*keys, *str(key).split("."))) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_paths(item, change, keys) for item in value]
    names_file = is_path(value) or (isinstance(value, str) and keys[-2:] in ALWAYS_PATHS)
    return change(value) if keys[-2:] in PATH_KEYS and names_file else value


def list_paths(content: Json) -> list[str]:
    """Return every path within a spec's content, in sweeps too."""
    paths: list[str] = []

    def record_path(path: str) -> str:
        paths.append(path)
        return path

    _with_paths(content, record_path)
    return paths


def _anchor(value: Any, base: Path) -> Any:
    # Path.expanduser raises if there is no such user.
    return _with_paths(value, lambda path: os.path.normpath(base / os.path.expanduser(path)))  # noqa: PTH111


def relative_to(content: Json, base: Path) -> Json:
    """Return a spec's content with its absolute paths made relative to the folder `base`."""
    base = base.absolute()

    def relative(text: str) -> str:
        if not Path(text).is_absolute() or Path(text).drive != base.drive:
            return text
        path = Path(os.path.relpath(text, base)).as_posix()
        return path if is_path(path) else f"./{path}"

    return dict(_with_paths(content, relative))


def _read(path: Path) -> yamlfile.Document:
    document = yamlfile.parse(decode(read_bytes(path, MAX_SPEC_BYTES), path), str(path))
    if not isinstance(document.value, dict):
        raise InputError(f"{path}: a spec holds the keys `data` and `feature_map`. `qhw init` writes one.")
    return document


def load_spec(spec: SpecLike, overrides: Overrides = ()) -> Experiment:
    """Validate a spec. Its paths are relative to its file; those of overrides, to the working directory."""
    changes = parse_overrides(overrides)
    experiment = load_as(Experiment, spec, changes)
    if isinstance(spec, str | os.PathLike) and Path(spec).with_name("run.json").is_file():
        return _with_folders_own(experiment, Path(os.path.normpath(Path(spec).absolute().parent)), changes)
    return experiment


def _with_folders_own(spec: Experiment, folder: Path, changes: Json) -> Experiment:
    """Point a run's spec at the folder's own data and calibration, where the original files are missing."""

    def lost(path: object) -> bool:
        return is_path(path) and not Path(str(path)).exists()

    file_keys = [key for section, key in PATH_KEYS if section == "data"]
    if any(lost(getattr(spec.data, key)) for key in file_keys) and not any(key.startswith("data") for key in changes):
        spec = spec.replace("data", **(dict.fromkeys(file_keys) | {"source": str(folder)}))
    if lost(spec.backend.device) and not any(key.startswith("backend.device") for key in changes):
        own = str(folder / "calibration.json") if spec.backend.reads_calibration else None
        spec = spec.replace("backend", device=own)
    return spec


def load_as[Model: BaseModel](model: type[Model], spec: SpecLike | BaseModel, overrides: Overrides = ()) -> Model:
    if isinstance(spec, str | os.PathLike):
        path = Path(spec)
        document, origin = _read(path), str(path)
        raw = {"name": path.stem, **_anchor(document.value, path.absolute().parent)}
    else:
        document, origin = yamlfile.Document(None, {}), "spec"
        raw = _anchor(plain(_with_rows_as_files(spec), only_set=True), Path.cwd())
    raw = {key: value for key, value in raw.items() if value is not None}
    if hasattr(raw.get("feature_map"), "num_parameters"):
        raw["feature_map"] = {"kind": "circuit", "source": raw["feature_map"]}
    changes = _anchor(parse_overrides(overrides), Path.cwd())
    for dotted, value in changes.items():
        _assign(raw, dotted, value)

    def place(keys: KeyPath) -> str:
        name = ".".join(map(str, keys)) + "."
        for dotted in changes:
            if name.startswith(dotted + ".") or ((dotted + ".").startswith(name) and keys not in document.lines):
                return f"override {dotted}"
        while keys and keys not in document.lines:
            keys = keys[:-1]
        return f"{origin}:{document.lines[keys]}" if document.lines else origin

    try:
        return model.model_validate(raw)
    except ValidationError as error:
        raise explain(error, model, raw, place) from None


def json_schema() -> Json:
    schema = Experiment.model_json_schema()
    shorthand = [{"const": "exact"}, {"type": "integer", "minimum": 1}]
    schema["properties"]["shots"] = {"anyOf": [{"$ref": f"#/$defs/{Shots.__name__}"}, *shorthand]}
    return schema
