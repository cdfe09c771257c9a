"""The splits of the ridge loss."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, cross_val_predict

from qhw.spec.models import Kernel, Task, Training
from qhw.training.losses import Loss


def test_ridge_loss_uses_contiguous_halves_without_shuffle():
    series = np.random.default_rng(0).normal(size=(20, 3)).cumsum(axis=0)
    x, y, kernel = series[:, :2], series[:, 2], rbf_kernel(series[:, :2])
    y = (y - y.mean()) / y.std()
    predictions = cross_val_predict(KernelRidge(1e-3, kernel="precomputed"), kernel, y, cv=KFold(2))
    loss = Loss(Training(loss="ridge"), x, y, Task(), Kernel(), 0, shuffle=False)
    assert loss(kernel, np.arange(20))[0] == pytest.approx(((predictions - y) ** 2).sum() / 2)
