"""scikit-learn's support vector machines, for the hundreds of small fits of a grid search or a training run."""

import numpy as np
from sklearn.svm import SVC, SVR

from qhw.common import Array


class QuietSVR(SVR):  # type: ignore[misc]
    """An SVR that does not warn of slow convergence.

    A search meets that often, and the warning's advice does not apply to precomputed kernels.
    """

    def _warn_from_fit_status(self) -> None:
        pass


class TrustingSVC(SVC):  # type: ignore[misc]
    """An SVC that neither warns of slow convergence nor validates its labels.

    Callers have validated them, and doing it again costs more than a small fit.
    """

    _warn_from_fit_status = QuietSVR._warn_from_fit_status

    def _validate_targets(self, y: Array) -> Array:
        self.classes_, numbers, sizes = np.unique(y, return_inverse=True, return_counts=True)
        given = self.class_weight if isinstance(self.class_weight, dict) else {}
        factors = np.array([given.get(label, 1.0) for label in self.classes_.tolist()], dtype=float)
        self.class_weight_ = sizes.mean() / sizes if self.class_weight == "balanced" else factors
        return numbers.astype(float)
