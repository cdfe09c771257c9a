"""The round after a pilot round, which spends more where the SVM is sensitive."""

import itertools

import numpy as np

from qhw.common.content import stream
from qhw.experiment.mitigating import Mitigator
from qhw.schemes.base import Pairs
from qhw.store.folder import Folder
from qhw.store.manifest import Manifest
from qhw.study.study import Study


def sensitive_pairs(study: Study, folder: Folder, manifest: Manifest, pairs: Pairs) -> Pairs:
    """Resample the pairs. One is drawn more often if, by the pilot's kernel, both its points lie near the margin."""
    learner = study.learner
    assert learner is not None
    pilot = manifest.replace(rounds=list(itertools.takewhile(lambda planned: not planned.focus, manifest.rounds)))
    mitigator = Mitigator.of(folder, pilot, study.spec.mitigation, study.spec.kernel, len(study.data.x), learner)
    kernel = mitigator.stages().kernels["final"]
    model = learner.fit(kernel).model
    decision = np.abs(model.decision_function(kernel))
    if decision.ndim > 1:  # the two leading classes decide
        model.decision_function_shape = "ovo"
        decision = np.abs(model.decision_function(kernel)).min(axis=1)
    nearness = np.exp(-2 * np.maximum(decision - 1, 0))
    nearness[model.support_] = 1
    nearness[study.data.train :] = np.exp(-2 * np.maximum(decision[study.data.train :] - 0.5, 0))
    weights = (nearness[pairs[0]] * nearness[pairs[1]]).cumsum()
    # Systematic resampling: each pair gets its share of the slots, to within one.
    marks = (np.arange(len(weights)) + stream(study.spec.seed, "focus").random()) / len(weights)
    chosen = np.searchsorted(weights, marks * weights[-1])
    return pairs[0][chosen], pairs[1][chosen]
