"""The spec.yaml that a folder keeps, written so that it runs again wherever the folder is taken."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from qhw.common import Json
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.common.files import write_bytes
from qhw.data.given_files import copy_used_columns
from qhw.spec import yamlfile
from qhw.spec.cases import point_specs
from qhw.spec.given_rows import is_given
from qhw.spec.loading import Overrides, is_path, list_paths, load_as, parse_overrides, plain, relative_to
from qhw.spec.maps import MapBase, Pretrained
from qhw.spec.measuring import FROM_PYTHON
from qhw.spec.models import Experiment, Imported, Kernel
from qhw.store.folder import Folder
from qhw.store.manifest import IMPORTED
from qhw.study import embedding
lazy from qhw.circuits.binding import to_qpy

FILE = "spec.yaml"
NOISE_MODEL = "a NoiseModel given from Python"


def _portable(value: Any, folder: Folder) -> Any:
    """Take out what YAML cannot hold or others must not see. A circuit from Python gets a file."""
    if isinstance(value, dict):
        return {key: _portable(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item, folder) for item in value]
    if hasattr(value, "num_parameters"):
        content = to_qpy(value)
        write_bytes(folder.path / (name := f"circuit-{digest(content)[:8]}.qpy"), content)
        return name
    if is_given(value):  # the directory keeps a copy under this name
        return Path(value).name
    if isinstance(value, str) and value.startswith("crn:"):  # it names the user's account
        return None
    if hasattr(value, "run"):  # a backend or a Sampler
        return FROM_PYTHON
    return NOISE_MODEL if hasattr(value, "noise_instructions") else value


def _list_given_files(folder: Folder, spec: Experiment) -> list[Path]:
    """Return the files of the rows that `spec` was given from Python, except those that are in `folder` already."""
    paths = {Path(path) for path in list_paths(plain(spec, only_set=True)) if is_given(path)}
    return sorted(path for path in paths if path.parent.resolve() != folder.path.resolve())


@lru_cache(maxsize=8)
def _as_yaml(content: str) -> bytes:
    return yamlfile.dump(json.loads(content)).encode()


def _without_defaults(value: Any, model: Any) -> Any:
    if not isinstance(model, BaseModel):
        return value
    fields = type(model).model_fields
    kept = {key: _without_defaults(value[key], own) for key, own in model if own != fields[key].default}
    return ({"kind": value["kind"]} if isinstance(model, MapBase | Pretrained) else {}) | kept


def brief_spec(folder: Folder, spec: Experiment | Imported) -> Json:
    """Return the keys of the folder's spec that differ from their defaults."""
    return dict(_without_defaults(_run_content(folder, spec), spec))


def _run_text(folder: Folder, spec: Experiment | Imported) -> bytes:
    return _as_yaml(json.dumps(_run_content(folder, spec)))


def _run_content(folder: Folder, spec: Experiment | Imported) -> Json:
    content = plain(spec)
    if isinstance(spec, Experiment):  # the folder has its own copy of these files
        if "source" in content["feature_map"]:
            content["feature_map"]["source"] = (
                embedding.CIRCUIT_FILE if spec.feature_map.kind == "circuit" else embedding.FILE
            )
        if spec.backend.reads_calibration and is_path(spec.backend.device):
            content["backend"]["device"] = "calibration.json"
        # A run that reads its own directory keeps the record of the original source.
        if is_path(spec.data.source) and Path(spec.data.source).resolve() == folder.path.resolve():
            content["data"] = plain(load_as(Experiment, folder.path / FILE).data)
    return relative_to(_portable(content, folder), folder.home)


def holds_spec(folder: Folder, spec: Experiment | Imported) -> bool:
    return folder.has(FILE) and (folder.path / FILE).read_bytes() == _run_text(folder, spec)


def write_spec(folder: Folder, spec: Experiment | Imported) -> None:
    """Store a run's spec. Results of another spec are deleted first, so that they are never seen beside this one."""
    is_changed = not holds_spec(folder, spec)
    if is_changed:
        folder.clear_derived()
    if isinstance(spec, Experiment):
        paths = [path for path in _list_given_files(folder, spec) if is_changed or not folder.has(path.name)]
        if paths:
            copy_used_columns(paths, [spec.data], folder.path)
    if is_changed:
        write_bytes(folder.path / FILE, _run_text(folder, spec))


def write_sweep_spec(folder: Folder, spec: Experiment) -> None:
    """Store a sweep's spec without defaults, since those that depend on other keys differ from point to point."""
    if paths := _list_given_files(folder, spec):
        distinct_specs = {repr(point.data): point.data for _, point in point_specs(spec)}
        copy_used_columns(paths, distinct_specs.values(), folder.path)
    content = relative_to(_portable(plain(spec, only_set=True), folder), folder.home)
    write_bytes(folder.path / FILE, _as_yaml(json.dumps(content)))


def read_spec(folder: Folder, overrides: Overrides = ()) -> Experiment | Imported:
    """Read the folder's spec, with changes to what comes after measuring."""
    changes = parse_overrides(overrides)
    allowed = [section for section in Imported.model_fields if section != "seed"]
    for key in changes:
        if key.split(".")[0] not in allowed:
            raise InputError(f"--set {key}: stored counts allow changes to {', '.join(allowed)} only. Use `qhw run`.")
    path, manifest = folder.path / FILE, folder.manifest()
    if manifest.backend == IMPORTED:
        return load_as(Imported, path, changes)
    spec, measured = load_as(Experiment, path, changes), Kernel(**manifest.identity["kernel"])
    if (spec.backend.kind, spec.kernel.scheme) != (manifest.backend, measured.scheme):
        raise InputError(f"{path} names another backend or circuit than the run had. Restore it, or repeat `qhw run`.")
    return spec
