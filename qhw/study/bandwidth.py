"""Choosing a bandwidth or a gamma on the ideal kernel of the training rows, so that it costs no QPU time."""

from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from qhw.analysis.sampling import MAX_TUNING_POINTS
from qhw.analysis.spectrum import leading_share, solve_bandwidth
from qhw.analysis.tasks import Learner
from qhw.circuits.maps import Encoding
from qhw.common import Array
from qhw.common.errors import InputError
from qhw.common.spread import spread
from qhw.mitigation.projected import gamma_of, reduced_kernel
from qhw.simulation import exact
from qhw.spec.maps import Bandwidth, GammaTarget
from qhw.spec.models import Kernel


def _for_gamma(target: float, kernel_at: Callable[[float], Array], x: Array) -> float:
    seen = []

    def gamma_at(bandwidth: float) -> float:
        seen.append(leading_share(kernel_at(bandwidth)))
        return seen[-1]

    start = 0.8 / (float(np.linalg.norm(spread(x))) or 1)
    found = solve_bandwidth(gamma_at, target, start, 1e-5) if target > 1 / len(x) else None
    if found is None:
        reach = f"above 1/N = {1 / len(x):.3g}"
        if seen:
            reach = f"above {min(seen):.3g}" if target < seen[0] else f"below {max(seen):.3g}"
        raise InputError(
            f"feature_map.bandwidth: no bandwidth gives gamma_max {target}. For these {len(x)} points it stays "
            f"{reach}. Choose a target in that range, or add points or qubits."
        )
    return found


def choose_bandwidth(
    wanted: Bandwidth, kernel_at: Callable[[float], Array], x: Array, learner: Learner | None
) -> float:
    """Return the bandwidth: the one given, one that meets a gamma_max target, or a list's best by cross-validation.

    `kernel_at` gives the kernel among the rows `x` at a bandwidth, and `learner` is restricted to those rows.
    """
    if isinstance(wanted, GammaTarget):
        return _for_gamma(wanted.gamma_max, kernel_at, x)
    if not isinstance(wanted, list):
        return float(wanted)
    if len(wanted) == 1:
        return wanted[0]
    learner = _require_learner(learner, "feature_map.bandwidth")
    # One after another, since the states behind each may take much of the memory.
    return wanted[learner.tune([kernel_at(value) for value in wanted])[0]]


def _require_learner(learner: Learner | None, spec_key: str) -> Learner:
    if learner is None:
        raise InputError(
            f"{spec_key}: choosing from a list needs labels and a task that predicts them. Give one value, or sweep it."
        )
    return learner


def is_gamma_target(bandwidth: object, kernel: Kernel) -> TypeGuard[GammaTarget]:
    """Whether `bandwidth` is a gamma_max target that `kernel.gamma` must meet, at the default bandwidth.

    `gamma: auto` normalises the distances between points, so the bandwidth then hardly changes gamma_max.
    """
    return isinstance(bandwidth, GammaTarget) and kernel.kind == "projected" and kernel.gamma == "auto"


def _solve_gamma(target: float, kernel: Kernel, vectors: Array) -> Kernel:
    """Return `kernel` with the gamma, to three digits, at which the reduced states `vectors` have this gamma_max."""

    def compute_gamma_max(gamma: float) -> float:
        return leading_share(reduced_kernel(vectors, vectors, kernel.model_copy(update={"gamma": gamma})))

    if (gamma := solve_bandwidth(compute_gamma_max, target, gamma_of(kernel, vectors), 1e-3)) is None:
        raise InputError(
            f"feature_map.bandwidth: no kernel.gamma gives gamma_max {target} on these {len(vectors)} points. "
            f"Choose a target well above 1/N = {1 / len(vectors):.3g}, or add points."
        )
    return kernel.model_copy(update={"gamma": float(f"{gamma:.3g}")})


def choose_gamma(
    kernel: Kernel, encoding: Encoding, training: Array, learner: Learner | None, bandwidth: object
) -> Kernel:
    """Return a projected kernel with one number as its gamma, chosen on these angles.

    `auto` stays where there are no ideal states, and is then taken from the measured ones. `bandwidth` is the
    feature map's, as the spec gives it.
    """
    if is_gamma_target(bandwidth, kernel):
        sample = training[learner.sample_rows()] if learner else training[:MAX_TUNING_POINTS]
        return _solve_gamma(bandwidth.gamma_max, kernel, exact.reduced_vectors(encoding, sample, kernel)[0])
    if kernel.kind != "projected" or not isinstance(kernel.gamma, list):
        sample = training[learner.sample_rows(exact.GAMMA_POINTS)] if learner else training
        return exact.with_gamma(kernel, encoding, sample)
    if len(kernel.gamma) == 1:
        return kernel.model_copy(update={"gamma": kernel.gamma[0]})
    learner = _require_learner(learner, "kernel.gamma")
    rows = learner.sample_rows()
    vectors = exact.reduced_vectors(encoding, training[rows], kernel)[0]
    candidates = [kernel.model_copy(update={"gamma": gamma}) for gamma in kernel.gamma]
    index, _ = learner.select_rows(rows).tune([reduced_kernel(vectors, vectors, candidate) for candidate in candidates])
    return candidates[index]
