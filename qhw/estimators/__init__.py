"""scikit-learn faces on the pipeline that specs use."""

from qhw.estimators.kernel import QuantumKernel
from qhw.estimators.learners import QuantumKernelRidge, QuantumSVC, QuantumSVR

__all__ = ["QuantumKernel", "QuantumKernelRidge", "QuantumSVC", "QuantumSVR"]
