"""The bias that mitigation will leave, found by running a few of the points at infinite shots on the noise model."""

from dataclasses import dataclass, replace

import numpy as np

from qhw.circuits.compiler import Compiled
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.common.cache import memoize
from qhw.execution.apparatus import Apparatus
from qhw.execution.rounds import build_round
from qhw.mitigation.bias import rms
from qhw.mitigation.stages import Shape, Stages
from qhw.providers.aer import AerProvider
from qhw.providers.base import Context, Limits
from qhw.schemes.base import Measurement
from qhw.schemes.table import scheme_of
from qhw.simulation.model import NoisyModel
from qhw.simulation.noise_inputs import UserNoiseModel
from qhw.spec.measuring import Backend, Shots
from qhw.spec.models import Kernel, Mitigation
from qhw.spec.settings import Settings

REGIONS = 3
MOST_DENSE_QUBITS = 10


@dataclass(frozen=True)
class Trial:
    bias: float
    """The RMSE of `rescaled`, without anchors."""
    anchored_bias: float | None
    """None if the trial had no anchors."""
    loss: float
    """As mitigation measured it."""
    survival: Array
    """Of the regions that were tried, as measured."""
    copies: list[int]


def trial_points(apparatus: Apparatus) -> int:
    """Return how many points a trial can afford at this width; 0 if none. 18 points have pairs enough for anchors."""
    width = apparatus.compiled.template.width
    if apparatus.scheme.unit == "pair":
        return 18 if width <= 8 else 7 if width <= MOST_DENSE_QUBITS else 0
    return (24 if apparatus.scheme.folds else 12) if width <= 8 else 8 if apparatus.subsystems else 0


def typical_copies(survival: Array) -> list[int]:
    """Pick regions from the middle of each third, by survival."""
    places = (np.arange(REGIONS) + 0.5) * len(survival) / REGIONS
    return sorted(set(np.argsort(survival, kind="stable")[places.astype(int)].tolist()))


def run_trial(
    apparatus: Apparatus,
    model: NoisyModel,
    encoding: Encoding,
    angles: Array,
    ideal: Array,
    kernel: Kernel,
    copies: list[int],
) -> Trial:
    """Try these points on these regions. `kernel` has no outer function, and `ideal` is the points' own."""
    backend = model.settings
    noise = model.inputs.noise.model_copy(update={"drift": 0.0})
    engine = "auto" if apparatus.compiled.template.width <= MOST_DENSE_QUBITS else "cones"
    # The device is that of the compiled circuit, and objects from Python have no content to derive a key from.
    backend = backend.model_copy(update={"engine": engine, "noise": noise, "device": None, "sampler": None})
    return _simulate_bias(
        apparatus.compiled.only(copies),
        backend,
        model.inputs.user_model,
        model.inputs.seed,
        encoding.without_formula,
        angles,
        ideal,
        kernel,
        copies,
    )


@memoize(64)
def _simulate_bias(
    compiled: Compiled,
    backend: Backend,
    user_model: UserNoiseModel | None,
    seed: int,
    encoding: Encoding,
    angles: Array,
    ideal: Array,
    kernel: Kernel,
    region_indices: list[int],
) -> Trial:
    noise = backend.noise.model_copy(update={"model": user_model and user_model.model})
    settings = Settings(backend.model_copy(update={"noise": noise}), Shots(exact=True), seed=seed)
    provider, scheme, shape = AerProvider(settings, Context()), scheme_of(kernel), Shape(len(angles), len(angles))
    apparatus, request = Apparatus(provider, scheme, compiled), scheme.request_kernel(encoding, angles, shape)
    workload = apparatus.workload(len(request.pairs[0]), request.least_survival, request.anchors is not None)
    layout = build_round("trial", request, replace(workload, own_limits=Limits()), 0, 0)
    jobs = [provider.fetch("", job) for job in layout.jobs(compiled, None, apparatus.subsystems)]
    pairs = np.triu_indices(len(angles), 1)

    def mitigate_jobs(anchors: bool) -> tuple[float, Stages]:
        mitigation = Mitigation(readout="inverse", anchors=anchors, psd="none")
        stages = scheme.stages(Measurement(jobs, mitigation, kernel, reference=request.reference), shape)
        return rms((stages.kernels["rescaled"] - ideal)[pairs]), stages

    bias, stages = mitigate_jobs(False)
    anchored_bias = mitigate_jobs(True)[0] if workload.shapes(0)[0].anchors else None
    survival = np.array([region["survival"] or 1e-3 for region in stages.applied["regions"]])[region_indices]
    return Trial(bias, anchored_bias, stages.loss, survival, region_indices)
