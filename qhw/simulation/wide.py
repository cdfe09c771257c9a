"""Pieces of simulation for circuits whose outcomes are too many to list. Any worker can do one."""

from dataclasses import dataclass

import numpy as np

from qhw.common import Array
from qhw.common.content import stream
from qhw.mitigation.subsystems import Subsystems
from qhw.simulation.model import Task, cone_engine, engine_for
from qhw.simulation.noisy_mps import tolerance_for
from qhw.simulation.tree_sampling import sample


@dataclass(frozen=True)
class Strings:
    """Draws whole outcomes [row, shot, bit]."""

    shots: int
    seed: tuple[object, ...]

    def __call__(self, task: Task) -> tuple[Array, float]:
        engine, rng = engine_for(task.circuit, task.engine, task.early), stream(*self.seed, task.table)
        if task.engine == "aer":
            return np.array([engine.sample(row, self.shots, rng) for row in task.table]), 0.0
        state = engine.evolve(task.table, tolerance_for(self.shots))
        return np.moveaxis(sample(state, self.shots, rng)[task.circuit.measured], 0, 2), engine.truncation(state)


@dataclass(frozen=True)
class Means:
    """Computes [row, observable] for products of one weight a bit, given as [bit, outcome, observable]."""

    weights: Array

    def __call__(self, task: Task) -> tuple[Array, float]:
        engine = engine_for(task.circuit, task.engine, task.early)
        state = engine.evolve(task.table, tolerance_for(0))
        return engine.means(state, self.weights), engine.truncation(state)


@dataclass(frozen=True)
class Parities:
    """Computes the mean sign [row, support]."""

    subsystems: Subsystems

    def __call__(self, task: Task) -> tuple[Array, float]:
        if task.engine == "cones":
            return cone_engine(task.circuit, task.early, self.subsystems).parities(task.table, task.first), 0.0
        inside = self.subsystems.membership.T
        return Means(np.stack([np.ones(inside.shape), 1.0 - 2 * inside], axis=1))(task)
