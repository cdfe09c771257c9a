"""Functions that judge and repair kernel matrices. They take plain arrays, and need no circuit."""

from qhw.analysis.geometry import geometric_difference
from qhw.analysis.spectrum import gamma_max
from qhw.mitigation.repair import repair_psd

__all__ = ["gamma_max", "geometric_difference", "repair_psd"]
