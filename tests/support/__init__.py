"""Small specs and helpers that many tests share."""

from pathlib import Path

import numpy as np
import pytest

from qhw.spec import yamlfile

ROOT = Path(__file__).parents[2]


def small(kind="aer", **sections):
    """A spec that runs in a fraction of a second. Sections are merged into it."""
    spec = {
        "data": {"source": "iris", "train": 12, "test": 6, "features": 3},
        "feature_map": {"kind": "iqp", "bandwidth": 0.3},
        "backend": {"kind": kind, "device": "fez", "pack": 2},
        "compare": ["rbf"],
        "analysis": {"bootstrap": 4},
    }
    for name, value in sections.items():
        merge = isinstance(value, dict) and name != "feature_map"
        spec[name] = {**spec.get(name, {}), **value} if merge else value
    return spec


def normal(points, qubits, bandwidth, **sections):
    """IQP on unlabelled standard normal points, with nothing to compare."""
    data = {"source": "normal", "train": points, "test": 0, "features": qubits}
    backend = {"device": "kingston", "pack": "auto", **sections.pop("backend", {})}
    defaults = {"feature_map": {"kind": "iqp", "bandwidth": bandwidth}, "compare": [], "analysis": {"bootstrap": 0}}
    return small(data=data, backend=backend, **{**defaults, **sections})


def write_spec(spec, path="spec.yaml"):
    Path(path).write_text(yamlfile.dump(spec))
    return Path(path)


def off_diagonal(matrix):
    return matrix[np.triu_indices(len(matrix), 1)]


def outside_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is outside data, and is not present")
    return path
