"""Training a study's embedding, in simulation or by measuring, with checkpoints in its folder."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from qhw.common import Array
from qhw.common.content import digest
from qhw.common.progress import Progress
from qhw.execution.apparatus import Apparatus
from qhw.execution.measurer import Measurer
from qhw.execution.rounds import Round
from qhw.mitigation.stages import Shape, choose_tolerance
from qhw.schemes.base import Request
from qhw.spec.models import Kernel
from qhw.store.folder import Folder
from qhw.store.ledger import LIVE, State
from qhw.store.manifest import Cost, total
from qhw.study.study import Study

CHECKPOINT_SECONDS = 1.0  # simulated steps take milliseconds, and a write would cost more than they do


class Checkpoints(dict[str, Array]):
    """The loss and gradient of every evaluation, kept on disk."""

    def __init__(self, folder: Folder, study: Study, every_step: bool) -> None:
        self._folder, self._file = folder, f"checkpoints/{digest(study.identity)[:12]}.npz"
        self._interval, self._saved = 0 if every_step else CHECKPOINT_SECONDS, time.monotonic()
        super().__init__(folder.read_arrays(self._file) if folder.has(self._file) else {})

    def __setitem__(self, key: str, value: Array) -> None:
        super().__setitem__(key, value)
        if (before := time.monotonic()) - self._saved >= self._interval:
            self._folder.write_arrays(self._file, self)
            self._saved = time.monotonic()
            self._interval = self._interval and max(self._interval, 10 * (self._saved - before))


def train_in_simulation(study: Study, folder: Folder | None, progress: Progress) -> Study:
    if study.trainer is None or study.trainer.sampled:
        return study
    found = study.trainer.run(None, Checkpoints(folder, study, every_step=False) if folder else None, progress)
    return replace(
        study, fixed_embedding=study.embedding.trained(found, sampled=False, objective=study.trainer.loss.settings.loss)
    )


def training_shots(study: Study) -> int:
    return 0 if study.spec.shots.exact or study.spec.training is None else study.spec.training.shots


def training_cost(study: Study, apparatus: Apparatus) -> Cost:
    """Forecast the cost of all measured steps; for parameter shift, the most that they can cost."""
    if study.trainer is None:
        return Cost(**(study.embedding.training or {}).get("cost", {})) if study.spec.training else Cost()
    scheme, counts = study.scheme, study.trainer.entries_a_step()
    if scheme.unit == "point":
        counts = [scheme.circuits(Shape(rows, rows), study.encoding.qubits) for rows in study.trainer.points_a_step()]
    step = total(apparatus.workload(count).cost(training_shots(study)) for count in counts)
    return total([step] * (study.trainer.steps * study.trainer.starts))


def cost_of_steps(folder: Folder, only_sent: bool = False) -> Cost:
    """Add up the cost of the training rounds that are in the folder."""
    sent = {attempt.job for attempt in folder.ledger.attempts() if attempt.state in (*LIVE, State.COLLECTED)}
    return total(
        cost
        for file in sorted(folder.path.glob("rounds/step*.npz"))
        for job, cost in folder.read(f"rounds/{file.name}", partial(Round.from_arrays, file.stem)).costs().items()
        if job in sent or not only_sent
    )


def _choose_training_tolerance(study: Study, measurer: Measurer, step: str, request: Request) -> int:
    """Return `mitigation.tolerance`; for `auto`, the threshold that the counts of this step give without labels."""
    settings, shot_count = study.spec.mitigation, training_shots(study)
    if settings.tolerance != "auto":
        return settings.tolerance
    if not (study.scheme.tolerates_flips and measurer.apparatus.compiled.template.keeps_outcomes):
        return 0
    measurer.read(step, request, shot_count)  # stores the counts, which the step then reads without measuring again
    jobs = [measurer.folder.counts(name) for name in measurer.round(step, shot_count, lambda: request).costs()]
    return choose_tolerance(jobs, len(request.angles), settings, keeps_outcomes=True, targets=None)[0]


def train_by_measuring(study: Study, measurer: Measurer, progress: Progress, watch: Callable[[str], None]) -> Study:
    """Train on measured overlaps. `watch` is given the name of each round once its counts are in."""
    assert study.trainer is not None
    scheme, notes = study.scheme, list[str]()
    checkpoints = Checkpoints(measurer.folder, study, every_step=True)

    def measure(step: str, angles: Array, pairs: tuple[Array, Array]) -> Array:
        rows, places = np.unique(np.concatenate(pairs), return_inverse=True)
        by_point = scheme.unit == "point"
        request = scheme.request(study.encoding, angles[rows] if by_point else angles, pairs)
        request = replace(request, anchors=None)  # too few pairs for them
        if "tolerance" not in checkpoints:  # chosen once, so that the losses of all steps are comparable
            checkpoints["tolerance"] = np.array(_choose_training_tolerance(study, measurer, step, request))
        readings = measurer.read(step, request, training_shots(study), int(checkpoints["tolerance"]))
        notes.extend(readings.notes)
        watch(step)
        if not by_point:
            return readings.values
        return np.asarray(scheme.compare(readings, readings, Kernel())[*places.reshape(2, -1)])

    found = study.trainer.run(measure, checkpoints, progress)
    objective, cost = study.trainer.loss.settings.loss, cost_of_steps(measurer.folder).json()
    tolerance = int(checkpoints.get("tolerance", 0))
    embedding = study.embedding.trained(
        found, sampled=True, objective=objective, notes=notes, cost=cost, tolerance=tolerance
    )
    embedding.save(measurer.folder)
    return replace(study, fixed_embedding=embedding)
