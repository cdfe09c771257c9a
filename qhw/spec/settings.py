"""The part of a spec that says how to measure."""

from dataclasses import dataclass, field

from qhw.spec.measuring import Backend, Shots
from qhw.spec.models import Experiment, Kernel, Mitigation


@dataclass(frozen=True)
class Settings:
    """All that measuring needs. Estimators have these without the rest of a spec."""

    backend: Backend
    shots: Shots = field(default_factory=Shots)
    mitigation: Mitigation = field(default_factory=Mitigation)
    kernel: Kernel = field(default_factory=Kernel)
    seed: int = 0
    other_mitigations: tuple[Mitigation, ...] = ()
    """Those of other specs that will read the same counts."""

    @classmethod
    def of(cls, spec: Experiment, sharing_counts: tuple[Experiment, ...] = ()) -> Settings:
        others = tuple(other.mitigation for other in sharing_counts)
        return cls(spec.backend, spec.shots, spec.mitigation, spec.kernel, spec.seed, others)

    @property
    def shot_seed(self) -> int:
        return self.seed if self.shots.seed is None else self.shots.seed
