"""Exact kernels of arrays, fixed and trained."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qhw.circuits.bandwidth import one_bandwidth
from qhw.circuits.maps import encode
from qhw.common import Array, Json
from qhw.common.errors import InputError
from qhw.data.arrays import as_row_pair, as_rows
from qhw.simulation.exact import exact_kernel
from qhw.spec.loading import load_as
from qhw.spec.maps import as_feature_map
from qhw.spec.models import Kernel, Task, Training
from qhw.training.losses import Loss
from qhw.training.model import Model, input_count
from qhw.training.trainer import Trained, Trainer

MAX_TRUNCATION = 1e-8


def ideal_kernel(feature_map: Any, X: ArrayLike, Y: ArrayLike | None = None, *, kernel: Json | None = None) -> Array:
    """Return the noiseless kernel K[i, j] = |<psi(X[i])|psi(Y[j])>|², of shape (len(X), len(Y)).

    feature_map: a map such as qhw.IQP(bandwidth=0.2), or a parametrised QuantumCircuit.
    X, Y: one row for each point, used without scaling. Y is X unless given.
    kernel: the spec's section of that name, such as {"kind": "projected"}. `gamma: auto` is taken from Y.

    >>> import qhw
    >>> qhw.ideal_kernel(qhw.Product(bandwidth=0.25), [[0.0], [np.pi / 3]]).round(3)
    array([[1.  , 0.25],
           [0.25, 1.  ]])
    """
    spec, (rows, columns) = as_feature_map(feature_map), as_row_pair(X, Y)
    encoding, settings = encode(spec, rows.shape[1]), load_as(Kernel, kernel or {})
    if isinstance(settings.gamma, list):
        raise InputError("Here kernel.gamma takes one value. To choose one, use qhw.run or GridSearchCV.")
    bandwidth = one_bandwidth(spec, encoding, rows.shape[1], settings)
    first, second = (None if x is None else encoding.angles(x, bandwidth) for x in (rows, columns))
    ideal = exact_kernel(encoding, np.asarray(first), second, settings)
    if ideal.truncation > MAX_TRUNCATION:
        warnings.warn(
            f"The kernel is approximate: truncation took up to {ideal.truncation:.1g} of a state.", stacklevel=2
        )
    return ideal.kernel


def train(
    feature_map: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    task: Json | None = None,
    seed: int = 0,
    **training: Any,
) -> Trained:
    """Train a feature map in exact simulation, with no run folder, and return the best parameters found.

    feature_map: a map such as qhw.IQP(), or a parametrised QuantumCircuit.
    X, y: the training rows, used without scaling, and their labels. The cluster and pca losses need no labels.
    task: the spec's section of that name, for losses that use it, such as {"clusters": 3}.
    seed: for batches, splits and random starts.
    training: any keys of the spec's `training`, such as loss="alignment".

    >>> import qhw
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> found = qhw.train(qhw.Product(), X, X[:, 0] > 0, loss="alignment")
    >>> bool(abs(found.matrix[1, 1]) < 0.2 < found.matrix[0, 0])
    True
    """
    spec, rows, settings = as_feature_map(feature_map), as_rows(X, "X"), load_as(Training, training)
    labels = None if y is None else np.ravel(y)
    if labels is not None and len(labels) != len(rows):
        raise InputError(f"X has {len(rows)} rows and y has {len(labels)} labels. They must agree.")
    encoding = encode(spec, inputs := input_count(settings, rows.shape[1]))
    bandwidth = one_bandwidth(spec, encoding, inputs, Kernel())
    model = Model(encoding.unshared() if settings.optimizer == "shift" else encoding, bandwidth, rows, settings)
    return Trainer(model, Loss(settings, rows, labels, load_as(Task, task or {}), Kernel(), seed)).run()
