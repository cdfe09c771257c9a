"""Checks that run before `qhw analyze` overwrites any stored result."""

from qhw.common.errors import InputError
from qhw.data.targets import check_classes, task_kind
from qhw.spec.loading import Overrides
from qhw.store.folder import SWEEP_MANIFEST, Folder
from qhw.study.checks import check_task
from qhw.study.spec_files import read_spec


def check_not_single_fold(directory: Folder) -> None:
    """Reject the directory of one fold of a stored cross-validation, whose folds must share all settings."""
    path = directory.path.resolve()
    parent = Folder(path.parent)
    points = parent.listing().points if parent.has(SWEEP_MANIFEST) else []
    if any(point.folder == path.name and "fold" in point.values for point in points):
        raise InputError(
            f"{directory.path} is one fold of a cross-validation, and all folds must be scored alike. "
            f"Run `qhw analyze {parent.path}`, which analyses every fold."
        )


def check_stored_task(directory: Folder, overrides: Overrides) -> None:
    """Reject `overrides` whose task cannot score the rows of the run in `directory`."""
    spec, train_count, inputs = read_spec(directory, overrides), directory.manifest().train, directory.inputs()
    y = inputs.get("y")
    spec = spec.replace("task", kind=task_kind(spec.task, y))
    check_classes(spec.task.kind, y, train_count, str(directory.path))
    check_task(spec, y, train_count, inputs.get("groups"))
