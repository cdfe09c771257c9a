"""Which points of a sweep need no new counts, and which point measures for the others."""

from collections import Counter
from contextlib import suppress

from qhw.common.cache import compute_key
from qhw.common.errors import InputError
from qhw.execution.options import Options
from qhw.experiment import records
from qhw.experiment.matching import StoredRun, find_matching_runs, read_stored_runs
from qhw.experiment.measuring import open_planner
from qhw.planning.planner import Planner
from qhw.store.folder import MANIFEST, Folder
from qhw.store.manifest import shots_an_entry
from qhw.study.head import head_name
from qhw.study.identity import compute_settings_digest
from qhw.study.spec_files import holds_spec, read_spec
from qhw.study.study import Study
from qhw.sweep.points import Point


def is_up_to_date(directory: Folder, study: Study) -> bool:
    """Return whether `directory` holds the finished run of `study`, with its current spec and data."""
    with suppress(InputError):  # running the point reports the error
        if directory.has("report.html") and directory.finished and holds_spec(directory, study.spec):
            study, manifest = records.reopen(directory, study)
            return manifest is not None and records.has_current_inputs(directory, manifest, study)
    return False


def _create_planner(study: Study) -> Planner:
    return open_planner(study, Folder(records.RUNS), None, Options(), offline=True)


def select_leader(points: list[Point]) -> Point:
    """Return the point that measures for all `points`: with `shots.target_error`, the one that needs most shots."""
    if len(points) == 1 or not (points[0].study.spec.shots.target_error and points[0].study.traits.external):
        return points[0]

    def count_shots(point: Point) -> tuple[int, str]:
        with suppress(InputError):  # the target is out of this point's reach
            return shots_an_entry(_create_planner(point.study).rounds(None)), point.name
        return 0, point.name

    return max(points, key=count_shots)


def get_measurement_key(point_directory: Folder) -> str:
    """Return the `Point.measurement` of the point that created `point_directory`."""
    return point_directory.path.name.rpartition("-")[2]


def _find_paid_leader(point: Point, leaders: list[StoredRun], listed_points: list[Point]) -> str | None:
    """Return the name of a stored leader with another identity that pays for the circuits of `point`."""
    study, is_budget_swept = point.study, bool(point.swept_shot_keys)
    other_budget_keys = {other.measurement for other in listed_points if other.study.spec.shots != study.spec.shots}
    for directory, manifest in find_matching_runs(leaders, study):
        has_outcomes = manifest.keeps_outcomes or not study.keeps_outcomes
        has_budget = not is_budget_swept or getattr(read_spec(directory), "shots", None) == study.spec.shots
        if has_outcomes and has_budget and get_measurement_key(directory) not in other_budget_keys:
            return directory.path.name
    return None


def _compute_sharing_key(point: Point, includes_labels: bool) -> str:
    """Digest all that two new paid points need in common to share counts, except their gates and angles."""
    study = point.study
    if not (study.traits.external and (settings_digest := compute_settings_digest(study.identity))):
        return point.measurement
    labels = study.data.y if includes_labels else None
    return compute_key(settings_digest, study.spec.shots, study.keeps_outcomes, study.data.x, labels)


def _plan_circuit_digest(point: Point) -> str:
    with suppress(InputError):  # running the point reports the error
        return _create_planner(point.study).study.circuit_digest
    return point.measurement


def group_by_counts(points: list[Point], sweep_directory: Folder | None) -> list[tuple[str | None, list[Point]]]:
    """Group the points that share counts, each group with the name of the stored directory that measures them, if any.

    Paid points share counts whenever their circuits are equal, as when they select the same bandwidth from a list.
    """
    directories = [run for run in (sweep_directory.points() if sweep_directory else []) if not run.is_copy]
    leader_names = {
        get_measurement_key(run): run.path.name for run in sorted(directories, key=lambda run: run.has(MANIFEST))
    }
    stored_leaders = list(read_stored_runs(directories))
    first_points = {point.measurement: point for point in reversed(points)}
    for key, point in first_points.items():
        if key not in leader_names and point.study.traits.external:
            leader_names |= {key: name} if (name := _find_paid_leader(point, stored_leaders, points)) else {}

    has_heads = any(head_name(point.study.spec) for point in points)  # whose circuits are trained on the labels
    sharing_keys = {
        key: _compute_sharing_key(point, has_heads) for key, point in first_points.items() if key not in leader_names
    }
    key_counts = Counter(sharing_keys.values())
    group_keys = leader_names | {
        key: sharing_key + (_plan_circuit_digest(first_points[key]) if key_counts[sharing_key] > 1 else "")
        for key, sharing_key in sharing_keys.items()
    }
    groups: dict[str, list[Point]] = {}
    for point in points:
        groups.setdefault(group_keys[point.measurement], []).append(point)
    return [(leader_names.get(group[0].measurement), group) for group in groups.values()]
