"""What a study will take of this machine."""

import math
from dataclasses import replace

from qhw.analysis.classical import GRID
from qhw.analysis.sampling import MAX_TUNING_POINTS
from qhw.execution.plan import Plan, machine_forecast
from qhw.simulation import exact, pauli
from qhw.simulation.model import dense_seconds
from qhw.simulation.quadrature import seconds_for
from qhw.store.manifest import CircuitSummary, Cost
from qhw.study.study import Study


def local_resources(study: Study, matrices: int, with_training: bool = True) -> tuple[float, float]:
    """Estimate core-seconds and bytes for the ideal kernel, training in simulation and the analysis."""
    spec, entries = study.spec, len(study.data.x) * study.data.train
    seconds, memory = exact.resources(study.encoding, len(study.data.x), spec.kernel) if study.has_ideal else (0, 0)
    if with_training and (trainer := study.trainer) and not trainer.sampled:
        seconds += trainer.starts * trainer.steps * (seconds + 5e-8 * trainer.batch**2)
    tuned = min(study.data.train, MAX_TUNING_POINTS)
    seconds += 2e-7 * entries + 2.5e-6 * tuned**2 * len(spec.compare) * (1 + bool(spec.training))
    if "classical_iqp" in spec.compare and (inputs := study.start.inputs) > 13:  # some twenty kernels by quadrature
        seconds += 20 * seconds_for(10 * tuned, 5 * tuned, inputs)
    seconds += 3.0 * len(set(spec.compare) & {"forest", "boosting"}) * (1 + study.data.train / 1000)
    return seconds, memory + 8.0 * (matrices * entries + 2 * len(GRID) * len(spec.compare) * tuned**2)


def rough_seconds(study: Study) -> float:
    """Guess a simulated study's core-seconds generously, without compiling."""
    spec, seconds = study.spec, local_resources(study, 0, with_training=False)[0]
    steps = spec.training and (spec.training.steps or 100) * (1 + (spec.training.restarts or 3))
    if spec.backend.runs_circuits:
        width, entries = study.scheme.design.width(study.encoding.qubits), len(study.data.x) * study.data.train
        seconds += (
            dense_seconds(entries, width, 3 * len(study.encoding.gates), spec.backend)
            if width <= pauli.MAX_QUBITS
            else math.inf
        )
    return seconds * (1 + (steps or 0))


def _check_ideal_kernel(study: Study) -> None:
    """Reject a bandwidth at which the `exact` backend would fail on the rows of `study`.

    Each bandwidth of a list is checked on the training rows. One that is solved for or trained is not known yet.
    """
    embedding, rows = study.fixed_embedding or study.start, study.data.x
    bandwidths = embedding.bandwidth if study.fixed_embedding else embedding.feature_map.bandwidth
    if study.spec.backend.runs_circuits or study.spec.training or not isinstance(bandwidths, int | float | list):
        return
    if isinstance(bandwidths, list):
        rows = rows[: study.data.train]
    for bandwidth in bandwidths if isinstance(bandwidths, list) else [bandwidths]:
        exact.check_convergence(study.encoding, replace(embedding, bandwidth=bandwidth).angles(rows), study.spec.kernel)


def exact_plan(study: Study) -> Plan:
    simulation = {
        **machine_forecast(*local_resources(study, 6)),
        "method": exact.require_method(study.encoding, study.spec.kernel),
    }
    _check_ideal_kernel(study)
    circuit = CircuitSummary.bare(study.encoding.qubits).json_form()
    return Plan(study.spec.backend.kind, None, Cost().json(), circuit, simulation=simulation, warnings=study.notes)
