"""Single-key changes to a spec, generated from the JSON Schema of the spec models.

A new key, or a new value of a choice such as a map, task or scheme, appears here without an edit. A key whose values
cannot be derived from its type needs an entry in EXAMPLE_VALUES, and a test fails until it has one.
"""

from functools import cache, reduce

import numpy as np

import qhw
from qhw.spec.loading import load_spec, plain
from qhw.spec.models import Experiment

SWEEP_KEYS = {"sweep", "repeats", "folds", "fold", "plots", "name"}
"""These arrange runs; they are no inputs of one run."""
OBJECT_KEYS = {"backend.sampler", "backend.noise.model"}
"""These take objects from Python, which tests/invariance/test_state.py covers."""
EXAMPLE_VALUES = {
    "data.source": ["other.csv"],
    "data.test_source": ["other.csv"],
    "data.label": ["site"],
    "data.label_source": ["labels.csv"],
    "data.test_label_source": ["labels.csv"],
    "data.groups": ["site"],
    "data.columns": [["height"]],
    "data.features": [1],
    "data.drop": [["site", "width"]],
    "data.sheet": ["Sheet1"],
    "data.classes": [["oak"]],
    "data.range": [[-1.0, 1.0]],
    "data.path": ["other.csv"],
    "feature_map.source": ["other.qasm"],
    "feature_map.bandwidth": [0.45, [0.05, 0.6]],
    "feature_map.paulis": [["Y", "ZZ"]],
    "feature_map.weights": [[0.3], 0.3],
    "feature_map.trainable": [["c"]],
    "feature_map.order": [["b", "a", "c"]],
    "backend.kind": ["exact", "aer"],
    "backend.device": [{"qubits": 7, "two_qubit_error": 0.02}],
    "backend.layout": [[1, 2, 3]],
    "backend.account": ["other"],
    "backend.instance": ["other"],
    "backend.rep_delay_us": [100.0],
    "backend.pack": [1],
    "shots.total": [40_000],
    "shots.qpu_seconds": [20.0],
    "shots.target_error": [0.03],
    "shots.landmarks": [5],
    "task.metric": ["roc_auc", "neg_mean_absolute_error"],
    "task.positive_label": ["oak", "pine"],
    "task.C": [[0.01, 0.02]],
    "training": [{"loss": "alignment", "steps": 1}],
}
QASM_TEMPLATE = """OPENQASM 3.0; include "stdgates.inc"; input float a; input float b; input float c; qubit[2] q;
h q; rz(a) q[0]; {gate}(b) q[1]; cx q[0], q[1]; rx(c) q[0];
"""


def write_input_files(directory):
    """Write the tables and circuits that the base specs and EXAMPLE_VALUES name."""
    rng = np.random.default_rng(0)
    for name in ("table.csv", "other.csv"):
        features = rng.normal(size=(30, 3)).round(3)
        labels = np.where(features[:, 0] + 0.5 * rng.normal(size=30) > 0.45, "oak", "pine")
        lines = [f"{','.join(map(str, row))},{label},{rng.integers(6)}" for row, label in zip(features, labels)]
        (directory / name).write_text("\n".join(["width,height,depth,species,site", *lines]))
    (directory / "labels.csv").write_text("\n".join(["species", *labels[::-1]]))
    for name, gate in (("map.qasm", "rz"), ("other.qasm", "ry")):
        (directory / name).write_text(QASM_TEMPLATE.format(gate=gate))


@cache
def _get_schema():
    return Experiment.model_json_schema()


def _list_alternatives(schema):
    """Return the leaves of a schema's unions, with references resolved."""
    if "$ref" in schema:
        return _list_alternatives(_get_schema()["$defs"][schema["$ref"].rpartition("/")[2]])
    options = schema.get("anyOf") or schema.get("oneOf")
    return [leaf for option in options for leaf in _list_alternatives(option)] if options else [schema]


def _derive_values(schema, current_value):
    """Return values of the type that `schema` describes, near `current_value`."""
    values = []
    for leaf in _list_alternatives(schema):
        number = current_value if isinstance(current_value, int | float) else None
        if "const" in leaf or "enum" in leaf:
            values += leaf.get("enum") or [leaf["const"]]
        elif leaf.get("type") == "boolean":
            values += [False, True]
        elif leaf.get("type") == "integer":
            values.append(max(leaf.get("minimum", 0), 2) if number is None else int(number) + 1)
        elif leaf.get("type") == "number":
            values.append(3.0 * number if number and number < 1000 else 0.3)
        elif leaf.get("type") == "array":
            values += [[item] for item in leaf["items"].get("enum", [])]
    return values


def list_map_kinds():
    return list(_get_schema()["properties"]["feature_map"]["discriminator"]["mapping"])


def _walk_keys(model, prefix=""):
    """Yield each dotted key of `model` and its subsections, with its schema and its value."""
    definition = _get_schema()["$defs"].get(type(model).__name__) or _get_schema()
    for name, value in model:
        if hasattr(type(value), "model_fields"):
            yield from _walk_keys(value, f"{prefix}{name}.")
        elif prefix + name not in SWEEP_KEYS | OBJECT_KEYS | {"feature_map.kind"}:
            yield prefix + name, definition["properties"][name], value


def list_changes(spec):
    """Return, for each key of `spec`, the values that differ from its own."""
    changes = {}
    for key, schema, value in _walk_keys(load_spec(spec)):
        values = EXAMPLE_VALUES.get(key) or _derive_values(schema, value)
        changes[key] = [candidate for candidate in values if repr(candidate) != repr(value)]
    return changes


def is_valid_change(spec, key, value):
    """Return whether the spec models accept the change, and it gives another spec."""
    try:
        changed_spec = load_spec(spec, {key: value})
    except qhw.InputError:
        return False
    return plain(reduce(getattr, key.split("."), changed_spec)) != plain(
        reduce(getattr, key.split("."), load_spec(spec))
    )
