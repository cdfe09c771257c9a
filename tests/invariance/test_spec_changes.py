"""Invariances of a run under every single-key change to a few base specs.

By default each key is changed in the first base spec in which it has an effect. With QHW_INVARIANCE=full it is changed
in all of them.
"""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import qhw
from qhw.common.cache import clear_caches, compute_key
from qhw.spec.effects import keys_named_in, keys_without_effect
from qhw.spec.loading import load_spec
from tests.support.spec_changes import is_valid_change, list_changes, list_map_kinds, write_input_files

IS_FULL = os.environ.get("QHW_INVARIANCE") == "full"
EXACT_SPEC = {
    "data": {"source": "table.csv", "label": "species", "drop": ["site"], "train": 14, "test": 6},
    "feature_map": {"kind": "iqp", "bandwidth": 0.3},
    "task": {"kind": "svc"},
    "compare": ["rbf"],
    "analysis": {"bootstrap": 2},
}
NOISY_SPEC = EXACT_SPEC | {"backend": {"kind": "aer", "device": {"qubits": 7}}, "shots": 400, "compare": []}
MAP_KEYS = {"circuit": {"source": "map.qasm"}, "covariant": {"theta": 1.0}}
MAP_DATA = {
    "covariant": {"source": "wine", "features": 8, "train": 9, "test": 3},
    "damping": EXACT_SPEC["data"] | {"drop": [], "columns": ["width"]},
}
BASE_SPECS = {
    "exact": EXACT_SPEC,
    "noisy": NOISY_SPEC,
    "projected": NOISY_SPEC | {"kernel": {"kind": "projected"}},
    "regression": EXACT_SPEC
    | {"data": EXACT_SPEC["data"] | {"label": "depth", "drop": ["site", "species"]}, "task": {"kind": "ridge"}},
    "trained": EXACT_SPEC | {"training": {"steps": 2}, "compare": []},
    "measured_training": NOISY_SPEC | {"training": {"steps": 2, "batch": 6}},
    **{
        kind: EXACT_SPEC
        | {"feature_map": {"kind": kind, **MAP_KEYS.get(kind, {})}, "compare": []}
        | {"data": MAP_DATA.get(kind, EXACT_SPEC["data"])}
        for kind in list_map_kinds()
        if kind != "pretrained"
    },
}
DESCRIPTIVE_RESULT_KEYS = {"name", "spec"}
TOP_UP_KEYS = ("shots.per_entry", "shots.total", "shots.qpu_seconds", "shots.target_error")
"""A run that is topped up keeps its first shots, so it equals a new one only within sampling error."""


def select_changes():
    """Return the changes to test, by base spec and section."""
    selected_changes, covered_keys = {}, set()
    for base_name, spec in BASE_SPECS.items():
        is_map_base = base_name in list_map_kinds()
        ineffective_keys = keys_without_effect(load_spec(spec))
        for key, values in list_changes(spec).items():
            section = key.partition(".")[0]
            is_new = key not in covered_keys and key not in ineffective_keys
            # Keys without effect are changed once too, to see that they are reported.
            is_selected = IS_FULL or is_new or base_name == "exact"
            if section == "feature_map" if is_map_base else is_selected:
                valid_values = [value for value in values if is_valid_change(spec, key, value)]
                selected_changes.setdefault((base_name, section), {})[key] = valid_values
                covered_keys |= {key} if is_new and valid_values else set()
    return selected_changes


@dataclass(frozen=True)
class Outcome:
    """The digests of a run's values, or its error."""

    digests: dict | None
    warnings: tuple = ()

    @classmethod
    def from_result(cls, result):
        values = {key: value for key, value in result.results.items() if key not in DESCRIPTIVE_RESULT_KEYS}
        warnings = tuple(values.pop("warnings"))
        values["embedding"] = (result.path / "embedding.json").read_text()
        return cls({key: compute_key(value) for key, value in (values | result.kernels).items()}, warnings)


def run_spec(spec, output_directory, overrides):
    try:
        return Outcome.from_result(qhw.run(spec, output_directory, overrides=overrides))
    except qhw.InputError:
        return Outcome(None)


def run_on_cold_caches(spec, output_directory, overrides):
    clear_caches()
    return run_spec(spec, output_directory, overrides)


def list_differences(expected, actual):
    if expected.digests is None or actual.digests is None:
        return ["rejected"] * (expected.digests != actual.digests)
    keys = expected.digests.keys() | actual.digests.keys()
    differences = sorted(key for key in keys if expected.digests.get(key) != actual.digests.get(key))
    return differences + ["warnings"] * (expected.warnings != actual.warnings)


@dataclass
class SectionRuns:
    directory: Path
    spec: dict
    base_outcome: Outcome
    outcomes: list
    """A key, its value and the outcome in a new directory, for each change."""


CHANGES = select_changes()


@pytest.fixture(scope="module", params=CHANGES, ids="-".join)
def section_runs(request, tmp_path_factory):
    """Run a base spec on cold caches, and each change to one of its sections."""
    directory, spec = tmp_path_factory.mktemp("invariance"), BASE_SPECS[request.param[0]]
    write_input_files(directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        base_outcome = run_on_cold_caches(spec, "base", {})
        assert base_outcome.digests is not None
        changes = [(key, value) for key, values in CHANGES[request.param].items() for value in values]
        outcomes = [
            (*change, run_on_cold_caches(spec, f"new{index}", dict([change]))) for index, change in enumerate(changes)
        ]
    return SectionRuns(directory, spec, base_outcome, outcomes)


def is_named_in(key, warnings):
    """Return whether one of `warnings` reports `key`, or the subsection that holds it, as having no effect."""
    return any(f"{key}.".startswith(f"{named_key}.") for warning in warnings for named_key in keys_named_in(warning))


def find_silent_keys(runs):
    """Return the keys of which no value changes the result or the plan's cost, is rejected, or is reported."""
    noticed_keys = {
        key
        for key, value, outcome in runs.outcomes
        if set(list_differences(runs.base_outcome, outcome)) - {"warnings"}
        or is_named_in(key, outcome.warnings)
        or qhw.plan(runs.spec, overrides={key: value}).cost != qhw.plan(runs.spec).cost
    }
    return sorted({key for key, *_ in runs.outcomes} - noticed_keys)


def find_history_dependent_changes(runs):
    """Return the changes whose result differs in the base run's directory, on warm caches."""
    run_on_cold_caches(runs.spec, "warm-up", {})
    faults = []
    for index, (key, value, expected) in enumerate(runs.outcomes):
        shutil.copytree("base", f"reused{index}")
        actual = run_spec(runs.spec, f"reused{index}", {key: value})
        if (
            actual.digests is not None
            and key not in TOP_UP_KEYS
            and (differences := list_differences(expected, actual))
        ):
            faults.append((key, value, differences))
    return faults


def find_order_dependent_changes(runs):
    """Return the changes whose result differs as a point of a sweep in reverse order, on warm caches."""
    changes = [
        ({key: value}, outcome)
        for key, value, outcome in reversed(runs.outcomes)
        if outcome.digests is not None and key not in ("data.train", "shots.max_qpu_seconds")
        if not (key.startswith(("backend.noise", "backend.device")) and "backend" not in runs.spec)
    ]
    changes.append(({}, runs.base_outcome))
    sweep = qhw.run(runs.spec | {"sweep": [case for case, _ in changes]}, "sweep", jobs=1)
    outcomes = [
        Outcome.from_result(qhw.load(Path("sweep", row["folder"]))) if row["status"] == "done" else Outcome(None)
        for row in sweep.rows
    ]
    return [
        (case, differences)
        for (case, expected), actual in zip(changes, outcomes, strict=True)
        if (differences := list_differences(expected, actual))
    ]


def test_run_is_invariant_under_history_for_each_change(section_runs, monkeypatch):
    monkeypatch.chdir(section_runs.directory)
    finders = (find_silent_keys, find_history_dependent_changes, find_order_dependent_changes)
    faults = {finder.__name__: faults for finder in finders if (faults := finder(section_runs))}
    assert not faults, repr(faults)


@pytest.mark.parametrize("base_name", BASE_SPECS)
def test_list_changes_has_values_for_every_key(base_name):
    assert [key for key, values in list_changes(BASE_SPECS[base_name]).items() if not values] == []
