"""A variational head on a sampled backend: trained in simulation, then measured with one circuit a point.

It is another circuit than the kernel's, so it has a folder of its own within the run's.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.execution.apparatus import Apparatus
from qhw.execution.measurer import Measurer
from qhw.schemes.base import Measurement
from qhw.schemes.projected import ProjectedScheme
from qhw.spec.models import Experiment
from qhw.store.counts import Counts
from qhw.store.folder import MANIFEST, Folder
from qhw.store.manifest import Cost, Manifest, PlannedRound
from qhw.study.learning import learner_for
from qhw.study.study import Study
from qhw.training.head import Head

ROUND = "head"
SCHEME = ProjectedScheme(along_z=True)


def head_name(spec: Experiment) -> str | None:
    """Return the name of the head that the spec measures, or None if it measures none."""
    measured = spec.task.kind == "variational" and spec.backend.runs_circuits
    return f"{spec.task.layers}-layers-{_shots(spec)}-shots" if measured else None


def _shots(spec: Experiment) -> int:
    return 0 if spec.shots.exact else spec.task.shots


def head_folder(run: Folder, spec: Experiment) -> Folder:
    return Folder(run.path / "heads" / str(head_name(spec)))


def holds_head(run: Folder, spec: Experiment) -> bool:
    """Whether the spec needs no head that the run lacks."""
    return head_name(spec) is None or not _counts(head_folder(run, spec))[1]


def _counts(own: Folder) -> tuple[list[Counts], list[str]]:
    return own.counts_of(own.manifest().rounds) if own.has(MANIFEST) else ([], [ROUND])


@dataclass(frozen=True)
class HeadMeasurement:
    study: Study
    spec: Experiment
    """The study's own, or that of another point of its sweep."""
    kernel_apparatus: Apparatus

    @cached_property
    def _head(self) -> Head:
        return Head(self.study.encoding, self.spec.task.layers)

    @cached_property
    def _apparatus(self) -> Apparatus:
        return self.kernel_apparatus.for_other_circuit(SCHEME, self._head.encoding)

    @cached_property
    def cost(self) -> Cost:
        return self._apparatus.workload(len(self.study.data.x)).cost(_shots(self.spec))

    @property
    def rounds(self) -> list[PlannedRound]:
        return [PlannedRound(name=ROUND, cost=self.cost.rounded())]

    def measure(self, kernels: Measurer, seconds_ahead: float) -> bool:
        """Run the head's jobs, and return whether all counts are stored.

        `kernels` measures the run's kernel, and `seconds_ahead` is the QPU time to keep for later heads.
        """
        spec, data, run = self.spec, self.study.data, kernels.folder
        own, learner = head_folder(run, spec), learner_for(spec, data.y, data.train)
        assert learner is not None
        angles = self._head.trained(self.study.angles, learner.targets[:, 0], spec.seed)
        request = SCHEME.request(self._head.encoding, angles)
        if not own.has(MANIFEST):
            stored = self._apparatus.store(own)
            own.write_manifest(Manifest(**stored, rounds=self.rounds, reference=request.reference.tolist()))
        apparatus = Apparatus.restore_on(kernels.apparatus.provider, SCHEME, own)
        options = replace(kernels.options, shared_ledgers=run.ledgers_beside(own) if apparatus.traits.charges else ())
        measurer = Measurer(own, apparatus, options, kernels.consent)
        return measurer.collect([measurer.round(ROUND, _shots(spec), lambda: request)], seconds_ahead)


def measured_head(run: Folder, spec: Experiment, points: int) -> tuple[dict[str, Array], list[Counts]]:
    """Return every point's <Z_0> at each stage, and the counts behind them."""
    own = head_folder(run, spec)
    jobs, missing = _counts(own)
    if missing:
        raise InputError(f"{run.path} lacks the counts of this variational head. `qhw run` measures it.")
    measured = Measurement(jobs, spec.mitigation, spec.kernel, reference=np.array(own.manifest().reference))
    found = SCHEME.tomography(measured, points).vectors
    return {name: vectors[:, 0, 0] for name, vectors in {**found, "final": found["rescaled"]}.items()}, jobs
