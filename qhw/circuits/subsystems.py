"""The groups of qubits that a kernel's `subsystems` stands for under a feature map."""

import itertools
from collections import Counter

from qhw.circuits.maps import Encoding
from qhw.common.errors import InputError
from qhw.spec.models import Kernel

MOST_PARTNERS = 4  # of a qubit, on any lattice of couplers
LOCAL_BLOCK = 2


def _couplers(encoding: Encoding) -> list[list[int]]:
    pairs = {tuple(sorted(gate.qubits)) for gate in encoding.gates if len(gate.qubits) == 2}
    if not pairs or max(Counter(itertools.chain(*pairs)).values()) > MOST_PARTNERS:
        pairs = set(itertools.pairwise(range(encoding.qubits)))
    alone = set(range(encoding.qubits)).difference(*pairs)
    return [*map(list, sorted(pairs)), *([qubit] for qubit in sorted(alone))]


def with_subsystems_listed(kernel: Kernel, encoding: Encoding) -> Kernel:
    """Return the kernel with `subsystems` as a list, unless it is a projected one on single qubits."""
    wanted, n = kernel.subsystems, encoding.qubits
    if kernel.kind == "fidelity":
        return kernel
    if kernel.kind == "projected" and wanted in (None, "qubits", 1):
        return kernel.model_copy(update={"subsystems": None})
    if isinstance(wanted, list):
        for group in wanted:
            if max(group) >= n or len(set(group)) < len(group):
                raise InputError(f"kernel.subsystems: {group} must name different qubits from 0 to {n - 1}.")
        groups = [sorted(group) for group in wanted]
    elif wanted == "couplers":
        groups = _couplers(encoding)
    else:
        size = 1 if wanted == "qubits" else wanted or LOCAL_BLOCK
        groups = [list(block) for block in itertools.batched(range(n), size, strict=False)]
    return kernel.model_copy(update={"subsystems": groups})
