"""Simulated jobs whose circuits have too many outcomes to list."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from qhw.common import Array
from qhw.common.content import stream
from qhw.common.errors import InputError
from qhw.mitigation.observables import ALL_ZEROS
from qhw.providers import stand_ins
from qhw.providers.base import Job, Variation
from qhw.simulation.model import NoisyModel, Task
from qhw.simulation.noisy import misread
from qhw.simulation.wide import Means, Parities, Strings
from qhw.store.counts import Counts, Kind, sparse_table, tally


def varied(model: NoisyModel, variation: Variation, copy: int) -> tuple[NoisyModel, int]:
    """Return the model on which a copy runs a probe's variation, and the copy's place in it."""
    if variation.alone == copy:
        return replace(model, compiled=model.compiled.only([copy])), 0
    if variation.decoupled:
        return replace(model, settings=model.settings.model_copy(update={"decoupling": True})), copy
    return model, copy


@dataclass
class WideJob:
    """Twirls are always averaged here."""

    model: NoisyModel
    job: Job
    seed: int
    truncation: float = 0.0

    def _calibration(self, copy: int) -> Array:
        return self.model.circuit(copy, bool(self.model.settings.twirling), self.model.drift(self.job.name)).calibration

    def _fill(self, out: Array, copy: int, read: Callable[[Task], tuple[Array, float]]) -> None:
        """Simulate a copy's circuits with gates into their rows of `out`."""
        job = self.job
        for variation, rows in job.gated_rows():
            model, place = varied(self.model, variation, copy)
            rows = rows[np.argsort(job.circuits.first[rows, copy], kind="stable")]  # a point's rows share their start
            own, circuit = (
                job.circuits[rows, copy],
                model.circuit(place, bool(model.settings.twirling), model.drift(job.name)),
            )
            table = model.table(place, job.angles, own.first, own.second)
            for values, truncation in model.spread(
                read, model.tasks(place, circuit, job.angles.shape[1], table, own.first)
            ):
                out[rows[: len(values)]], rows = values, rows[len(values) :]
                self.truncation = max(self.truncation, truncation)

    def counts(self) -> Counts:
        job, (rows, copies) = self.job, self.job.circuits.kind.shape
        bits, rng = len(job.compiled.template.measured), stream(self.seed, job.name, "wide")
        calibrating = job.circuits.kind[:, 0] == Kind.READOUT
        states = job.circuits.first[calibrating]

        if job.subsystems and (self.model.engine == "cones" or not job.shots):
            parities, inside = np.empty((rows, copies, len(job.subsystems.supports))), job.subsystems.membership
            for copy in range(copies):
                self._fill(parities[:, copy], copy, Parities(job.subsystems))
                signs = 1 - 2 * self._calibration(copy)[:, 1].T
                parities[calibrating, copy] = np.where(inside, signs[:, None], 1).prod(axis=2)[states[:, copy]]
            outcomes, table = stand_ins.from_parities(
                job.subsystems, parities.reshape(rows * copies, -1), job.shots, rng
            )
            return job.counts(outcomes, sparse_table(table), None)

        if job.shots:
            shots = np.empty((rows, copies, job.shots, bits), bool)
            for copy in range(copies):
                self._fill(shots[:, copy], copy, Strings(job.shots, (self.seed, job.name, copy)))
                for row, state in zip(np.flatnonzero(calibrating), states[:, copy]):
                    shots[row, copy] = misread(np.full((job.shots, bits), state), self._calibration(copy), rng)
            row_of = np.repeat(range(rows * copies), job.shots)
            return job.counts(*tally(row_of, shots.reshape(-1, bits), rows * copies), None)

        if job.observable and job.observable.values != ALL_ZEROS:
            raise InputError(f"shots: exact on {bits} measured bits needs kernel.circuit: inversion, or a shot budget.")
        outcomes = stand_ins.flip_outcomes(bits)
        table, means = np.zeros((rows, copies, len(outcomes))), np.zeros((rows, bits + 2), complex)
        for copy in range(copies):
            self._fill(means, copy, Means(stand_ins.flip_weights(readout := self._calibration(copy))))
            table[:, copy] = stand_ins.from_flips(means, readout)
            ones = readout[:, 1].T[states[:, copy]]  # calibration is read bit by bit
            table[calibrating, copy] = np.column_stack([1 - ones.sum(axis=1), ones, np.zeros((len(ones), bits - 1))])
        return job.counts(outcomes, sparse_table(table.reshape(rows * copies, -1)), None)
