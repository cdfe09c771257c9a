"""PennyLane's IQP kernel, timed in a process of its own: its compiled device has no build for Python 3.15.

Arguments: an .npy file of rows, the bandwidth, and an .npz file to write the kernel and the best time to.
"""

import itertools
import sys
import timeit

import numpy as np
import pennylane as qml


def iqp(x, bandwidth):
    wires = range(x.shape[1])
    for _ in range(2):
        for j in wires:
            qml.Hadamard(j)
            qml.RZ(2 * bandwidth * x[:, j], j)
        for j, k in itertools.combinations(wires, 2):
            qml.IsingZZ(2 * bandwidth**2 * x[:, j] * x[:, k], [j, k])
    return qml.state()


def kernel(device, x, bandwidth):
    states = qml.QNode(iqp, qml.device(device, wires=x.shape[1]), diff_method=None)(x, bandwidth)
    return abs(states.conj() @ states.T) ** 2


if __name__ == "__main__":
    x, bandwidth = np.load(sys.argv[1]), float(sys.argv[2])
    found, qubits = kernel("lightning.qubit", x, bandwidth), x.shape[1]
    seconds = min(
        min(timeit.repeat(lambda name=name: kernel(name, x, bandwidth), number=1, repeat=5 if qubits < 9 else 1))
        for name in ["lightning.qubit", "default.qubit"][: 2 if qubits <= 12 else 1]
    )
    np.savez(sys.argv[3], kernel=found, seconds=seconds)
