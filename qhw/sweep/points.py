"""The points of a sweep, and the names of their folders."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

from qhw.common import Json
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.experiment.reuse import get_target_error_keys
from qhw.spec.cases import point_specs
from qhw.spec.loading import as_text, plain
from qhw.spec.models import Experiment
from qhw.store.folder import safe_name
from qhw.study.earlier import Begun, as_begun
from qhw.study.head import head_name
from qhw.study.study import Study

KEY_LENGTH = 8


def settings_shown(keys: list[str], values: Json, spec: Experiment | None) -> Json:
    """Return a point's value of every swept key. Where its case leaves a key alone, that is the spec's own."""
    shown = {}
    for key in keys:
        own = reduce(lambda section, name: getattr(section, name, None), key.split("."), spec)
        value = values[key] if key in values else plain(own, only_set=True)
        if key in values or value not in (None, {}):
            shown[key] = value if isinstance(value, int | float) else as_text(value)
    return shown


def point_studies(spec: Experiment, begun: Begun) -> list[tuple[Json, Experiment, Study | str]]:
    """List each point's swept values, its spec as it was written, and its study or what is wrong with it.

    The points of a learning curve, which differ only in data.train, all get the test rows of the largest.
    """
    points = point_specs(spec)
    is_curve = len({own.data.train for _, own in points}) > 1
    test_sizes: dict[str, int] = {}
    found: dict[int, Study | str] = {}
    for at, (_, own) in sorted(enumerate(points), key=lambda item: -(item[1][1].data.train or math.inf)):
        curve, data = repr(own.data.model_copy(update={"train": None})), own.data
        same_rows = {"test_rows": data.test_rows or "last", "test": test_sizes.get(curve, data.test)}
        try:
            study = Study.of(own.replace("data", **same_rows) if is_curve and not own.folds else own)
            test_sizes.setdefault(curve, study.data.test)
            found[at] = as_begun(study, own, begun)
        except InputError as error:
            found[at] = str(error)
    # Folds give a result only together, so none is paid for if another is refused.
    cases = [repr({key: value for key, value in values.items() if key != "fold"}) for values, _ in points]
    refused = {cases[at]: study for at, study in found.items() if isinstance(study, str) and points[at][1].folds}
    return [(values, own, refused.get(cases[at], found[at])) for at, (values, own) in enumerate(points)]


@dataclass(frozen=True)
class Point:
    values: Json
    """The swept keys."""
    study: Study

    @property
    def swept_shot_keys(self) -> Json:
        return {key: value for key, value in self.values.items() if key.split(".")[0] == "shots"}

    @cached_property
    def measurement(self) -> str:
        """Equal for points that can use the same counts."""
        spec = self.study.spec
        if self.study.traits.external:  # a raised budget must find its folder again, and add to it
            budget: object = self.swept_shot_keys
        elif spec.backend.runs_circuits:
            budget = spec.shots.model_dump(exclude_defaults=True) | get_target_error_keys(spec), head_name(spec)
        else:
            budget = None
        return digest(self.study.identity, self.study.keeps_outcomes, budget)[:KEY_LENGTH]

    @cached_property
    def simulation(self) -> str:
        """Equal for points that differ only in how outcomes are drawn from the same probabilities."""
        return digest({key: value for key, value in self.study.identity.items() if key != "shots"})

    @cached_property
    def name(self) -> str:
        texts = {key: as_text(value) for key, value in self.values.items()}
        label = safe_name("_".join(f"{key.rpartition('.')[2]}={text}" for key, text in texts.items()))
        return f"{label}-{digest(texts)[:4]}-{self.measurement}"


def check_objects_are_distinguishable(points: list[Point]) -> None:
    """Raise InputError if points with different backend or Sampler objects would share their counts."""
    first_points: dict[str, Point] = {}
    for point in (point for point in points if point.study.spec.backend.kind == "qiskit"):
        first_point = first_points.setdefault(point.measurement, point)
        for key in ("device", "sampler"):
            if getattr(point.study.spec.backend, key) is not getattr(first_point.study.spec.backend, key):
                raise InputError(
                    f"sweep: the points {first_point.values} and {point.values} have different objects as "
                    f"backend.{key}, but with the same name and settings, so their counts cannot be told apart. "
                    "Give the backends different names, or run each object with its own `out`."
                )
