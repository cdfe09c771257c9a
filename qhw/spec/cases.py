"""The specs that a sweep stands for."""

import itertools
import json
import math
from typing import Any

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.spec.loading import as_text, load_spec, plain
from qhw.spec.models import Experiment

MAX_POINTS = 10_000
SMALL = {"data.train": 40, "data.test": 12, "training.steps": 3}


def cases(spec: Experiment) -> list[Json]:
    """A case's `grid` key, if it has one, is multiplied out."""
    listed = spec.sweep if isinstance(spec.sweep, list) else [{"grid": spec.sweep or {}}]
    grids = [case.get("grid", {}) for case in listed]
    for grid in grids:
        if not isinstance(grid, dict) or not all(isinstance(values, list) and values for values in grid.values()):
            raise InputError(f"sweep: grid is {grid!r}. It should map dotted keys to lists of values.")
    folds = range(1, spec.folds + 1) if spec.folds and not spec.fold else ()
    count = spec.repeats * max(len(folds), 1) * sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MAX_POINTS:
        raise InputError(f"The sweep has {count:,} points, past the limit of {MAX_POINTS:,}. Split it up.")
    found = [
        {**{key: value for key, value in case.items() if key != "grid"}, **dict(zip(grid, values))}
        for case, grid in zip(listed, grids)
        for values in itertools.product(*grid.values())
    ]
    if forbidden := {
        key for case in found for key in case if key.split(".")[0] in ("sweep", "repeats", "folds", "plots")
    }:
        raise InputError(f"sweep: {', '.join(sorted(forbidden))} holds for the whole sweep, and cannot be swept.")
    if spec.repeats > 1:
        if any("seed" in case for case in found):
            raise InputError("sweep: `repeats` already varies the seed. Remove one of the two.")
        found = [{**case, "seed": spec.seed + repeat} for case in found for repeat in range(spec.repeats)]
    found = [{**case, "fold": fold} for case in found for fold in folds] or found
    return list({_serialize_value(case): case for case in found}.values())


def _serialize_value(value: Any) -> str:
    """Return a text that is equal for equal swept values. An object from Python equals only itself."""
    return json.dumps(value, default=lambda item: [type(item).__name__, id(item)])


def label_cases(swept_cases: list[Json]) -> list[Json]:
    """Return `swept_cases` as plain data in which distinct values of a key have distinct labels under `as_text`.

    An object from Python becomes the name of its type and its number in the sweep, such as "NoiseModel 2".
    """
    object_numbers: dict[str, dict[int, int]] = {}

    def replace_objects(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: replace_objects(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(replace_objects, value))
        if isinstance(value, str | int | float | None):
            return value
        numbers = object_numbers.setdefault(type(value).__name__, {})
        return f"{type(value).__name__} {numbers.setdefault(id(value), len(numbers) + 1)}"

    labeled_cases = replace_objects(swept_cases)
    values_by_label: dict[tuple[str, str], set[str]] = {}
    for case in labeled_cases:
        for key, value in case.items():
            values_by_label.setdefault((key, as_text(value)), set()).add(_serialize_value(value))
    ambiguous_keys = {key for (key, _), values in values_by_label.items() if len(values) > 1}
    return [
        {key: json.dumps(value) if key in ambiguous_keys else value for key, value in case.items()}
        for case in labeled_cases
    ]


def point_specs(spec: Experiment) -> list[tuple[Json, Experiment]]:
    """Return each point's labeled values and its spec. Every point is validated before any runs."""
    base = {key: value for key, value in plain(spec, only_set=True).items() if key not in ("sweep", "repeats", "plots")}
    try:
        swept_cases = cases(spec)
        points = [(labels, load_spec(base, case)) for labels, case in zip(label_cases(swept_cases), swept_cases)]
    except InputError as error:
        raise InputError(str(error).replace("override ", "sweep key ")) from None
    if any(point.shots.max_qpu_seconds != spec.shots.max_qpu_seconds for _, point in points):
        raise InputError("sweep: shots.max_qpu_seconds holds for the whole sweep, and cannot be swept.")
    noisy_keys = [key for case, _ in points for key in case if key.startswith(("backend.noise", "backend.device"))]
    if noisy_keys and all(point.backend.kind == "exact" for _, point in points):
        raise InputError(f"sweep: {noisy_keys[0]} changes nothing on the exact backend. Set backend.kind: aer.")
    return points


def _limit_size(key: str, value: Any, has_few_rows: bool) -> Any:
    """Return a key's value in a reduced run. A value of the wrong type is left to validation."""
    if key == "data" and isinstance(value, dict):
        return {name: _limit_size(f"data.{name}", item, has_few_rows) for name, item in value.items()}
    if value is None and key in ("data.train", "training.steps") and not (has_few_rows and key == "data.train"):
        return SMALL[key]
    return min(value, SMALL[key]) if key in SMALL and isinstance(value, int) else value


def shrunk(spec: Experiment, rows: int | None = None) -> Experiment:
    """Cut a spec down to a trial: few rows and steps, no repeats, and the first two values of each swept key.

    `rows` is how many the data have, if that is known.
    """

    has_few_rows = rows is not None and rows < SMALL["data.train"] + SMALL["data.test"]

    def capped(values: Json) -> Json:
        grid = {
            key: [capped({key: value})[key] for value in listed[:2]] for key, listed in values.get("grid", {}).items()
        }
        return {key: grid if key == "grid" else _limit_size(key, value, has_few_rows) for key, value in values.items()}

    cases(spec)  # refuses a malformed sweep
    sizes = {
        "data.train": spec.data.train or SMALL["data.train"],
        "data.test": SMALL["data.test"] if spec.data.test is None else spec.data.test,
    }
    if rows is not None and rows < sum(capped(sizes).values()):  # the usual split is small enough
        sizes = {key: size for key, size in sizes.items() if getattr(spec.data, key.removeprefix("data.")) is not None}
    if spec.folds or spec.data.test_source:  # their test rows are not drawn from the source
        sizes.pop("data.test", None)
    if spec.training:
        sizes["training.steps"] = spec.training.steps or SMALL["training.steps"]
    changes = {**capped(sizes), "repeats": 1, "name": f"{spec.name or 'run'}, small"[-200:]}
    if spec.folds:
        changes |= {"folds": 2, "fold": spec.fold and min(spec.fold, 2)}
    if spec.sweep:
        changes["sweep"] = list(map(capped, spec.sweep if isinstance(spec.sweep, list) else [{"grid": spec.sweep}]))
    return load_spec(spec, changes)
