"""The learner that a spec's task stands for."""

from qhw.analysis.tasks import SUPERVISED, Learner, Splitting
from qhw.common import Array
from qhw.data.labels import holds_classes
from qhw.spec.models import Experiment, Imported


def learner_for(
    spec: Experiment | Imported, y: Array | None, train: int, seen: Array | None = None, groups: Array | None = None
) -> Learner | None:
    """Return the task's learner; for a task that is no kernel method, that of its classical baselines."""
    task = spec.task
    if y is not None and task.kind in ("helstrom", "variational"):
        task = task.model_copy(update={"kind": "svc" if holds_classes(y) else "svr"})
    splitting = Splitting(groups, bool(spec.folds), spec.data.shuffle) if isinstance(spec, Experiment) else None
    return Learner(task, y, train, spec.seed, seen, splitting) if y is not None and task.kind in SUPERVISED else None
