"""The ways to measure a kernel, by name."""

from qhw.circuits.compiler import INVERSION
from qhw.mitigation.observables import ALL_ZEROS, BELL_PARITY, PARITY
from qhw.schemes.base import Scheme
from qhw.schemes.overlaps import OverlapScheme
from qhw.schemes.projected import ProjectedScheme
from qhw.schemes.tomography import TomographyScheme
from qhw.schemes.two_registers import ANCILLA, BELL, SWAP
from qhw.spec.models import Kernel

SCHEMES: dict[str, Scheme] = {
    "inversion": OverlapScheme(INVERSION, ALL_ZEROS, tolerates_flips=True, anchored=True),
    "swap": OverlapScheme(SWAP, PARITY),
    "ancilla": OverlapScheme(ANCILLA, PARITY),
    "bell": OverlapScheme(BELL, BELL_PARITY),
    "tomography": TomographyScheme(),
    "projected": ProjectedScheme(),
}


def scheme_of(kernel: Kernel) -> Scheme:
    return SCHEMES[kernel.scheme].for_kernel(kernel)
