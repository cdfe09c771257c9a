"""Which noisy engine runs a job, and what that takes of this machine.

The choice follows counted operations and never a clock, so that a seed gives the same counts on any machine.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.mitigation.subsystems import Subsystems
from qhw.simulation import pauli
from qhw.simulation.model import NoisyModel, cone_engine, dense_seconds, engine_for
from qhw.simulation.noisy import NoisyCircuit
from qhw.simulation.noisy_mps import TooEntangled, cut_seconds, tolerance_for

ALWAYS_DENSE_QUBITS = 9
TRIED_ROWS = 4
WHOLE_TABLE_BITS = 12
SECONDS_A_COEFFICIENT = 5e-10  # for one step of the batched engine
SECONDS_A_BIT, BYTES_A_BIT = 2.5e-8, 3.5  # to draw, store and mitigate one bit of one shot


class ConesTooWide(InputError):
    pass


@dataclass(frozen=True)
class Choice:
    engine: str
    seconds: float
    """Core-seconds for each circuit."""
    bytes: float
    """For each circuit."""
    working_bytes: float = 0.0
    truncation: float | None = None
    """Measured on the rows that were tried."""

    def resources(self, circuits: int) -> tuple[float, float]:
        return circuits * self.seconds, self.working_bytes + circuits * self.bytes


@dataclass(frozen=True)
class Demand:
    """What is asked of a noisy model: some circuits like those to come, and how they are read."""

    model: NoisyModel
    angles: Array
    first: Array
    second: Array
    shots: int
    subsystems: Subsystems | None = None

    @property
    def _circuit(self) -> NoisyCircuit:
        return self.model.circuit(0, bool(self.model.settings.twirling))

    @property
    def _early(self) -> Array:
        return self.model.early_columns(0, self._circuit, self.angles.shape[1])

    @property
    def _twirls(self) -> int:
        return 100 if self.model.settings.twirling == "sampled" else 1

    def _strings(self) -> tuple[float, float]:
        """Return the seconds and bytes for one circuit's outcomes."""
        if (bits := len(self._circuit.measured)) <= WHOLE_TABLE_BITS:
            return 1e-7 * 2**bits, 24.0 * 2**bits
        return SECONDS_A_BIT * bits * self.shots, BYTES_A_BIT * bits * self.shots + 100 * bits

    def batched(self) -> Choice:
        template, settings = self.model.compiled.template, self.model.settings
        if (width := template.width) > pauli.MAX_QUBITS:
            raise InputError(
                f"The batched engine holds whole noisy states, so it ends at {pauli.MAX_QUBITS} qubits, and this "
                f"circuit has {width}. Use backend.engine: auto."
            )
        seconds = dense_seconds(1, width, len(template.pairs) + sum(op.column >= 0 for op in template.ops), settings)
        if width > ALWAYS_DENSE_QUBITS and settings.engine != "aer":
            stages = engine_for(self._circuit, "batched", self._early).stages
            seconds = self._twirls * SECONDS_A_COEFFICIENT * (2 * stages.rest.work + stages.shared.work / 3)
        return Choice("batched", seconds, 24.0 * 2**width, 64 * 4.0**width)

    def aer(self) -> Choice:
        if (width := self._circuit.width) <= pauli.MAX_QUBITS:
            return Choice(**{**vars(self.batched()), "engine": "aer"})
        if not self.shots:
            raise InputError(
                f"shots: exact needs probabilities, which Aer's trajectories on {width} qubits do not give. Use a shot "
                "budget, or a shallower map with backend.engine: auto."
            )
        per_shot = len(self._circuit.ops) * (2e-6 + 1e-9 * 2.0 ** min(width, 16) * (width <= 16))
        return Choice("aer", self.shots * per_shot, self._strings()[1])

    def cones(self) -> Choice:
        if self.subsystems is None:
            raise InputError("backend.engine: cones serves projected and local kernels only. Use auto.")
        if not (engine := cone_engine(self._circuit, self._early, self.subsystems)).fits:
            raise ConesTooWide("This circuit's light cones are too wide for backend.engine: cones. Use auto.")
        bases, stages = len(self.subsystems.bases), [cone.stages for cone in engine.cones]
        work = sum(own.rest.work + own.shared.work / bases for own in stages)
        supports = len(self.subsystems.supports)
        return Choice("cones", SECONDS_A_COEFFICIENT * 6 * work + 4e-6 * supports, 200.0 * supports, 2**25)

    def mps(self, most_seconds: float = math.inf) -> Choice:
        engine, (seconds, size) = engine_for(self._circuit, "mps", self._early), self._strings()
        whole = len(self._circuit.measured) <= WHOLE_TABLE_BITS
        rows = np.argsort(self.first == self.second, kind="stable")[:TRIED_ROWS]  # x = x' entangles least
        table = self.model.table(0, self.angles, self.first[rows], self.second[rows])
        for tried in (table[:1], table):  # one row is enough for most refusals
            state = engine.evolve(tried, tolerance_for(0 if whole else self.shots), most_seconds)
        values = sum(site[0].size for site in state.sites)
        passes = 0 if whole else self.shots or 4 * self._circuit.width
        seconds += sum(map(cut_seconds, state.cuts)) + passes * (
            5e-11 * values + 1e-9 * sum(map(np.size, state.spectra)) / len(table)
        )
        batch_bytes = 8.0 * engine.batch * (2 * values + 8 * max(map(math.prod, state.cuts), default=0))
        return Choice("mps", seconds * (self._twirls if whole else 1), size, batch_bytes, engine.truncation(state))

    def choose(self) -> Choice:
        """Return the engine that the spec names, or the cheapest that is accurate. Raises if there is none."""
        if (named := self.model.settings.engine) != "auto":
            return {"batched": self.batched, "aer": self.aer, "cones": self.cones, "mps": self.mps}[named]()
        if (width := self._circuit.width) <= ALWAYS_DENSE_QUBITS:
            return self.batched()
        found = []
        for engine in (self.cones, self.batched if width <= pauli.MAX_QUBITS else self.aer):
            with suppress(InputError):
                found.append(engine())
        cheapest = min((one.seconds for one in found), default=math.inf)
        if cheapest > self._strings()[0]:
            with suppress(*[TooEntangled] * bool(found)):
                found.append(self.mps(cheapest))
        return min(found, key=lambda one: one.seconds)
