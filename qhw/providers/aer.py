"""Jobs on a noisy model of a device. Each region is simulated alone, with its own noise."""

import itertools
from dataclasses import replace
from functools import reduce

import numpy as np

from qhw.circuits.compiler import Compiled
from qhw.common import Array, Json
from qhw.common.content import stream
from qhw.common.threads import thread_map
from qhw.devices.device import Device
from qhw.mitigation.steps import needs_every_outcome
from qhw.mitigation.survival import MAX_UNFOLDED_BITS
from qhw.providers.base import Job, LocalProvider, describe_unapplied_noise, twirl_scatter
from qhw.providers.infinite_shots import by_halves
from qhw.providers.wide_jobs import WideJob, varied
from qhw.simulation import pauli
from qhw.simulation.choice import WHOLE_TABLE_BITS
from qhw.simulation.model import NoisyModel, simulate
from qhw.simulation.noise_inputs import compute_noise_model_digest
from qhw.store.counts import Counts, Kind, all_outcomes, sparse_table

MAX_KEPT_CHANCES = 2**22  # a job's probabilities are stored with its counts up to this many


def _draw(chances: Array, shots: int, rng: np.random.Generator) -> Array:
    exact = chances.astype(float)
    return rng.multinomial(shots, exact / exact.sum(axis=-1, keepdims=True)).astype(np.int32)


class AerProvider(LocalProvider):
    def identity(self, device: Device | None) -> Json:
        backend = self.settings.backend
        keys = backend.model_dump(include={"noise", "engine"}, exclude={"noise": {"model"}}, exclude_defaults=True)
        own_noise = {} if backend.noise.model is None else {"model": compute_noise_model_digest(backend.noise.model)}
        return super().identity(device) | keys | own_noise | ({"decoupling": True} if backend.decoupled else {})

    def model(self, compiled: Compiled) -> NoisyModel:
        return NoisyModel(compiled, self.settings.backend, self.settings.seed, self.context.spread, self.context.known)

    def notes(self, compiled: Compiled) -> list[str]:
        backend = self.settings.backend
        probed = "backend.noise.profile is ignored: a probed calibration already has the errors that were seen."
        notes = [probed] * bool(compiled.device.observed and backend.noise.profile != "calibration")
        if unapplied := self.model(compiled).find_unapplied_errors():
            gates = {op.name for op in compiled.template.ops}
            gates = gates - {"x"} | {"rz", "sx"} if backend.twirling else gates
            notes.append(describe_unapplied_noise("backend.noise.model", unapplied, gates, compiled))
        wide = compiled.template.width > pauli.MAX_QUBITS or backend.engine == "cones"
        return notes + ["On this circuit twirls are averaged, not sampled."] * (wide and backend.twirling == "sampled")

    def fetch(self, remote: str, job: Job) -> Counts:
        model, template = self.model(job.compiled), job.compiled.template
        if template.width > pauli.MAX_QUBITS:
            model = replace(
                model, settings=model.settings.model_copy(update={"twirling": bool(model.settings.twirling)})
            )
        choice = job.demand(model).choose()
        model, listed = model.on_engine(choice.engine), WHOLE_TABLE_BITS if job.shots else MAX_UNFOLDED_BITS
        by_trajectories = choice.engine == "aer" and template.width > pauli.MAX_QUBITS
        if choice.engine == "cones" or by_trajectories or len(template.measured) > listed:
            counts = (wide := WideJob(model, job, self.settings.shot_seed)).counts()
            return replace(counts, engine=choice.engine, truncation=wide.truncation)
        counts = self._from_probabilities(model, job)
        return replace(counts, engine=choice.engine, truncation=choice.truncation or 0.0)

    def _from_probabilities(self, model: NoisyModel, job: Job) -> Counts:
        circuits, seed = job.circuits, self.settings.shot_seed
        drift, copies, bits = (model.drift(job.name), circuits.kind.shape[1], len(model.compiled.template.measured))
        gated = circuits.kind[:, 0] != Kind.READOUT
        pairs = [(circuits.first[gated, copy], circuits.second[gated, copy]) for copy in range(copies)]
        chances = np.empty((len(circuits), copies, 1 << bits), np.float32)
        readers = (self.settings.mitigation, *self.settings.other_mitigations)
        only_means = not job.shots and not any(needs_every_outcome(reader, bits) for reader in readers)
        shortcut = by_halves(model, job) if only_means else None
        for copy, simulated in enumerate(shortcut[0] if shortcut else model.probabilities(job.angles, pairs, drift)):
            readout = model.circuit(copy, bool(model.settings.twirling), drift).calibration
            prepared = np.array([reduce(np.kron, readout[::-1, :, state]) for state in (0, 1)])
            chances[gated, copy], chances[~gated, copy] = simulated, prepared[circuits.first[~gated, copy]]
        for (variation, rows), copy in itertools.product(job.gated_rows(), range(copies)):
            if (own := varied(model, variation, copy))[0] is not model:
                chances[rows, copy] = own[0].of_copy(own[1], job.angles, circuits[rows, copy], drift)
        flat = chances.reshape(-1, 1 << bits)
        if not job.shots:
            return replace(
                job.counts(all_outcomes(bits), sparse_table(flat), None), basis=shortcut[1] if shortcut else None
            )
        drawn = thread_map(lambda copy: _draw(chances[:, copy], job.shots, stream(seed, job.name, copy)), range(copies))
        scatter = None
        if model.settings.twirling == "sampled":
            scatter = np.full(circuits.kind.shape, np.nan, np.float32)
            for copy in range(copies):
                by_twirl = self._each_twirl(model, job, copy, *pairs[copy])
                drawn[copy][gated] = by_twirl.sum(axis=1)
                if job.twirls > 1:
                    scatter[gated, copy] = twirl_scatter(by_twirl[:, :, 0], job.shots // job.twirls)
        table = sparse_table(np.stack(drawn, axis=1).reshape(flat.shape))
        kept = flat if flat.size <= MAX_KEPT_CHANCES else None
        return job.counts(all_outcomes(bits), table, None if scatter is None else scatter.ravel(), kept)

    def _each_twirl(self, model: NoisyModel, job: Job, copy: int, first: Array, second: Array) -> Array:
        """Draw counts [row, twirl, outcome], with new random Paulis for every row and twirl."""
        rng = stream(self.settings.shot_seed, job.name, copy, "twirls")
        circuit = model.circuit(copy, "sampled", model.drift(job.name))
        parts = []
        for rows in np.array_split(np.arange(len(first)), 1 + len(first) // 512):
            table = np.repeat(model.table(copy, job.angles, first[rows], second[rows]), job.twirls, axis=0)
            table = np.hstack([table, np.pi * rng.integers(2, size=(len(table), circuit.flips))])
            tasks = model.tasks(copy, circuit, job.angles.shape[1], table, np.repeat(first[rows], job.twirls))
            parts += model.spread(simulate, tasks)
        return _draw(np.concatenate(parts), job.shots // job.twirls, rng).reshape(len(first), job.twirls, -1)
