"""Hardware-first quantum-kernel experiments. Names load on first use, so importing qhw is instant."""

from qhw.common import __version__ as __version__
lazy from qhw import analysis, estimators
lazy from qhw.api.commands import analyze, cancel, compare, import_counts, paper, plan, predict, probe, run, status
lazy from qhw.api.kernels import ideal_kernel, train
lazy from qhw.api.results import Result, SweepResult, load
lazy from qhw.common.errors import InputError, QhwError
lazy from qhw.spec.maps import (
    IQP,
    QAOA,
    ZZ,
    Amplitude,
    Circuit,
    ClassicalIQP,
    Covariant,
    Damping,
    Gaussian,
    Heisenberg,
    Pauli,
    Product,
    Reuploading,
)
lazy from qhw.spec.models import Experiment

__all__ = [
    "IQP",
    "QAOA",
    "ZZ",
    "Amplitude",
    "Circuit",
    "ClassicalIQP",
    "Covariant",
    "Damping",
    "Experiment",
    "Gaussian",
    "Heisenberg",
    "InputError",
    "Pauli",
    "Product",
    "QhwError",
    "Result",
    "Reuploading",
    "SweepResult",
    "analysis",
    "analyze",
    "cancel",
    "compare",
    "estimators",
    "ideal_kernel",
    "import_counts",
    "load",
    "paper",
    "plan",
    "predict",
    "probe",
    "run",
    "status",
    "train",
]
