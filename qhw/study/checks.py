"""Refusing a spec whose keys do not suit each other, its labels or its counts."""

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.data.folds import outer_fold
from qhw.schemes.table import scheme_of
from qhw.spec.maps import Pretrained
from qhw.spec.models import Experiment, Imported
from qhw.study.learning import learner_for


def check_task(spec: Experiment | Imported, y: Array | None, train: int, groups: Array | None) -> None:
    """Refuse a metric or class weights that do not suit the labels."""
    if isinstance(spec, Experiment) and spec.folds and spec.task.kind in ("none", "cluster", "pca"):
        raise InputError(
            f"folds={spec.folds} needs a task that predicts labels, but task.kind={spec.task.kind!r}. "
            "Choose a supervised task.kind, or run the spec without `folds`."
        )
    if learner := learner_for(spec, y, train):
        tested = np.arange(train, len(learner.y))
        if isinstance(spec, Experiment) and spec.fold and not len(tested):  # the fold slices the kernel of all rows
            tested = outer_fold(spec, y, groups)[1]
        learner.check(tested)
        if learner.response == "predict_proba" and spec.task.kind != "svc":
            raise InputError(f"task.metric {spec.task.metric!r} needs probabilities, which only task.kind: svc gives.")


def check_combination(spec: Experiment, qubits: int) -> None:
    """Refuse keys that are each valid, but not together."""
    scheme, shots, sampled = scheme_of(spec.kernel), spec.shots, spec.backend.runs_circuits
    by_point = scheme.unit == "point"
    by_states = spec.task.kind in ("helstrom", "variational")
    for wrong, message in (
        (
            not qubits and (sampled or by_states or spec.kernel.kind != "fidelity"),
            "The gaussian map is classical and has no states. Use it on backend.kind: exact, with a kernel method.",
        ),
        (
            spec.task.kind == "helstrom" and sampled,
            "task.kind 'helstrom' needs complex overlaps, which fidelities do not determine. Use backend.kind: exact, "
            "or another task.",
        ),
        (by_states and qubits > 20, f"task.kind {spec.task.kind!r} holds every state, so it ends at 20 qubits."),
        (
            sampled and qubits > (scheme.most_qubits or qubits),
            f"kernel.circuit: tomography needs shots in proportion to 2^qubits, so it ends at {scheme.most_qubits} "
            f"qubits, and this map has {qubits}. Use inversion, or fewer features.",
        ),
        (
            spec.kernel.kind != "fidelity" and spec.training,
            "training works on fidelity kernels. Train one, then use it as a pretrained map.",
        ),
        (
            by_point and (shots.landmarks or shots.pilot),
            "This kernel's cost is already linear in the points. Remove shots.landmarks and shots.pilot.",
        ),
        (
            not scheme.tolerates_flips and spec.mitigation.tolerance not in ("auto", 0),
            "mitigation.tolerance belongs to the inversion test. Remove it.",
        ),
        (
            sampled and spec.mitigation.tolerance != "auto" and spec.mitigation.tolerance >= qubits,
            f"mitigation.tolerance is {spec.mitigation.tolerance}; it must be below the {qubits} measured bits.",
        ),
        (
            sampled and shots.pilot and spec.task.kind != "svc",
            "shots.pilot looks for the SVM's margin, so it needs class labels and task.kind: svc.",
        ),
        (isinstance(spec.feature_map, Pretrained) and spec.training, "A pretrained map is frozen. Remove `training`."),
    ):
        if wrong:
            raise InputError(message)


def check_importable(spec: Imported, bits: int | None) -> None:
    """Refuse what cannot be done with imported counts of this many bits, or with None a matrix."""
    if spec.task.kind in ("helstrom", "variational"):
        raise InputError(f"task.kind {spec.task.kind!r} needs the states themselves, which imported counts lack.")
    if bits and spec.mitigation.tolerance != "auto" and spec.mitigation.tolerance >= bits:
        raise InputError(
            f"mitigation.tolerance is {spec.mitigation.tolerance}; it must be below the {bits} measured bits."
        )
