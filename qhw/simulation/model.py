"""A compiled template under a noise model: its noisy circuits, and their outcome probabilities."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qhw.circuits.compiler import Compiled
from qhw.circuits.template import Region
from qhw.common import Array
from qhw.common.cache import compute_key, memoize
from qhw.common.content import stream
from qhw.common.threads import spans, thread_map
from qhw.devices.noise import ModelNoise
from qhw.devices.profiles import excess_of
from qhw.mitigation.subsystems import Subsystems
from qhw.simulation.cones import ConeEngine
from qhw.simulation.engines import NOISY_ENGINES
from qhw.simulation.noise_inputs import NoiseInputs, PlacedCircuit, UserNoiseModel, attach_noise, build_noisy_circuit
from qhw.simulation.noisy import NoisyCircuit
from qhw.simulation.pauli import MAX_QUBITS as MAX_DENSE_QUBITS
from qhw.spec.measuring import Backend
from qhw.store.counts import CircuitIndex

ParallelMap = Callable[[Callable[[Any], Any], list[Any]], list[Any]]
"""Maps a function over items: on threads, or on a cluster's workers."""

ProbabilityCache = dict[str, tuple[Array, Array]]
"""Probabilities that the points of a sweep share: for each noisy circuit, pairs and their rows."""

ROWS_A_TASK = 4096
# Some errors leave the state as it was. This power of the chance of no error gave survival to a few
# per cent on the Heron snapshots.
HARMFUL_SHARE = 0.75


@dataclass(frozen=True)
class Task:
    """A piece of simulation that any worker can do."""

    circuit: NoisyCircuit
    early: Array
    engine: str
    table: Array
    first: Array


@memoize(256)
def engine_for(circuit: NoisyCircuit, name: str, early: Array) -> Any:
    return NOISY_ENGINES[name](circuit, early)


@memoize(256)
def cone_engine(circuit: NoisyCircuit, early: Array, subsystems: Subsystems) -> ConeEngine:
    return ConeEngine(circuit, early, subsystems)


def simulate(task: Task) -> Array:
    engine = engine_for(task.circuit, task.engine, task.early)
    return np.asarray(engine.probabilities(task.table, task.first), dtype=np.float32)


@dataclass(frozen=True)
class NoisyModel:
    compiled: Compiled
    settings: Backend
    seed: int
    spread: ParallelMap = thread_map
    known: ProbabilityCache | None = None

    @property
    def engine(self) -> str:
        return "batched" if self.settings.engine == "auto" else self.settings.engine

    def on_engine(self, engine: str) -> NoisyModel:
        return (
            self
            if engine == self.engine
            else replace(self, settings=self.settings.model_copy(update={"engine": engine}))
        )

    @cached_property
    def inputs(self) -> NoiseInputs:
        settings, noise = self.settings, self.settings.noise
        return NoiseInputs(
            noise.model_copy(update={"model": None}),
            None if noise.model is None else UserNoiseModel(noise.model),
            self.seed if noise.coherent else 0,  # so that repeats share their noisy circuits
            settings.decoupled,
            settings.delay_us,
        )

    @property
    def _crowding(self) -> float:
        """The factor on all errors of a copy that runs alone, where a probe saw copies disturb each other."""
        seen = self.compiled.device.observed
        return 1 / seen.crowding if seen and len(self.compiled.regions) == 1 else 1.0

    def drift(self, job: str) -> float:
        return math.exp(self.settings.noise.drift * stream(self.seed, "drift", job).standard_normal())

    def _get_placement(self, region: Region) -> PlacedCircuit:
        return PlacedCircuit(self.compiled.template, region, self.compiled.device, self.compiled.lockstep)

    def find_unapplied_errors(self) -> list[str]:
        """Describe the errors of `backend.noise.model` that act on no region's circuit."""
        if self.settings.noise.model is None:
            return []
        source = ModelNoise(self.settings.noise.model)
        for region in self.compiled.regions:
            attach_noise(self._get_placement(region), self.inputs, source, bool(self.settings.twirling))
        return source.describe_unapplied_errors()

    def circuit(self, copy: int, twirling: bool | str, drift: float = 1.0) -> NoisyCircuit:
        placement = self._get_placement(self.compiled.regions[copy])
        return build_noisy_circuit(placement, self.inputs, twirling, drift * self._crowding)

    def survival(self, floor: float = 0.0) -> list[tuple[float, float]]:
        """Forecast, for each copy, the survival of its gates and the chance that all zeros is read right.

        `floor` is the value that wholly random outcomes would give.
        """
        circuits = [self.circuit(copy, bool(self.settings.twirling)) for copy in range(len(self.compiled.regions))]
        return [
            (floor + (1 - floor) * c.fidelity() ** HARMFUL_SHARE, float(c.readout[:, 0, 0].prod())) for c in circuits
        ]

    @property
    def errors_add_up(self) -> bool:
        """Whether it has coherent errors that no twirling turns into random ones."""
        noise = self.settings.noise
        coherent = noise.coherent or noise.zz_khz or excess_of(self.compiled.device, noise.profile).coherent
        return bool(coherent) and not self.settings.twirling

    def losses_by_cause(self, copy: int) -> dict[str, float]:
        """Return a copy's loss before readout, with relaxation apart from the gates in which it acts."""
        twirled, noise = bool(self.settings.twirling), self.settings.noise.model_copy(update={"relaxation": 0.0})
        apart = replace(self, settings=self.settings.model_copy(update={"noise": noise})).circuit(copy, twirled).losses
        return {**apart, "relaxation": sum(self.circuit(copy, twirled).losses.values()) - sum(apart.values())}

    def losses(self) -> dict[str, float]:
        """The error budget: minus the log of the chance of no error, by source, for the mean copy."""
        circuits = [self.circuit(copy, bool(self.settings.twirling)) for copy in range(len(self.compiled.regions))]
        budget = {source: float(np.mean([c.losses.get(source, 0) for c in circuits])) for source in circuits[0].losses}
        return {**budget, "readout": float(np.mean([-math.log(max(right, 1e-300)) for _, right in self.survival()]))}

    def table(self, copy: int, angles: Array, first: Array, second: Array) -> Array:
        template = self.compiled.template.on(self.compiled.regions[copy], self.compiled.device)
        return template.turn_angles(angles[first], angles[second])

    def early_columns(self, copy: int, circuit: NoisyCircuit, columns: int) -> Array:
        early = self.compiled.template.on(self.compiled.regions[copy], self.compiled.device).early_columns(columns)
        return np.asarray(np.r_[early, np.zeros(circuit.flips, dtype=bool)])

    def tasks(self, copy: int, circuit: NoisyCircuit, columns: int, table: Array, first: Array) -> list[Task]:
        early, size = self.early_columns(copy, circuit, columns), max(ROWS_A_TASK >> 2 * max(circuit.width - 6, 0), 64)
        if self.engine == "mps":
            size = engine_for(circuit, self.engine, early).batch
        elif self.engine == "cones":
            size = ROWS_A_TASK // 4
        elif circuit.width > MAX_DENSE_QUBITS:  # Aer's trajectories take long for each
            size = 1
        return [Task(circuit, early, self.engine, table[rows], first[rows]) for rows in spans(len(table), size)]

    def probabilities(self, angles: Array, pairs: list[tuple[Array, Array]], drift: float) -> list[Array]:
        """Simulate each copy's pairs, and return their [pair, outcome].

        A pair that was simulated before is looked up.
        """
        lookups, tasks = [], []
        call_key = compute_key(self.compiled.template, angles, self.engine)
        for copy, (first, second) in enumerate(pairs):
            circuit = self.circuit(copy, bool(self.settings.twirling), drift)
            key, codes = compute_key(circuit, call_key), first.astype(np.int64) << 32 | second
            held = (self.known or {}).get(key) or (codes[:0], np.empty((0, 1 << len(circuit.measured)), np.float32))
            new = np.setdiff1d(codes, held[0])
            table = self.table(copy, angles, new >> 32, new & 0xFFFFFFFF)
            mine = self.tasks(copy, circuit, angles.shape[1], table, new >> 32)
            lookups.append((key, codes, held, new, len(mine)))
            tasks += mine
        results = iter(self.spread(simulate, tasks))
        out = []
        for key, codes, (known, values), new, count in lookups:
            if count:
                order = np.argsort(known := np.concatenate([known, new]))
                known, values = (known[order], np.concatenate([values, *(next(results) for _ in range(count))])[order])
                if self.known is not None:
                    self.known[key] = known, values
            out.append(values[np.searchsorted(known, codes)])
        return out

    def of_copy(self, copy: int, angles: Array, circuits: CircuitIndex, drift: float = 1.0) -> Array:
        """Simulate some circuits on one copy, and return their [circuit, outcome]."""
        circuit = self.circuit(copy, bool(self.settings.twirling), drift)
        table = self.table(copy, angles, circuits.first, circuits.second)
        return np.concatenate(list(map(simulate, self.tasks(copy, circuit, angles.shape[1], table, circuits.first))))


def dense_seconds(circuits: int, width: int, steps: int, settings: Backend) -> float:
    """Rough core-seconds for circuits whose whole noisy state is held."""
    slowdown = (25 if settings.engine == "aer" else 1) * (100 if settings.twirling == "sampled" else 1)
    return circuits * (1e-5 + 3e-10 * steps * 4.0**width * slowdown)
