"""Two-qubit gates in the template, against Qiskit's level 3 on Fez, and on all-to-all devices."""

from qiskit.circuit import ParameterVector

import qhw
from benchmarks.common import header, level_3, row
from tests.support import textbook


def counts(feature_map, features):
    first, second = (textbook.circuit(feature_map, ParameterVector(name, features)) for name in "xy")
    theirs = level_3(first.compose(second.inverse()).measure_all(inplace=False), "fez").count_ops().get("cz", 0)
    spec = {"data": {"source": "normal", "features": features, "train": 4}, "feature_map": feature_map}
    return theirs, qhw.plan({**spec, "backend": {"kind": "aer", "device": "fez", "pack": 1}}).circuit["two_qubit_gates"]


def on_made_up(qubits, gate, coupling="full"):
    device = {"qubits": qubits, "coupling": coupling, "gate": gate}
    spec = {"data": {"source": "normal", "features": qubits, "train": 4}, "feature_map": qhw.IQP()}
    circuit = qhw.plan({**spec, "backend": {"kind": "aer", "device": device}}).circuit
    return f"{circuit['two_qubit_gates']} ({circuit['two_qubit_depth']})"


if __name__ == "__main__":
    header("IQP qubits", "level 3", "qhw", "ratio")
    for qubits in range(4, 13):
        theirs, ours = counts(qhw.IQP(), qubits)
        row(qubits, theirs, ours, theirs / ours)
    header("map: level 3 / qhw", "4 features", "6", "8", "12")
    for feature_map in textbook.MAPS[2:]:
        name = (
            f"{feature_map.kind} {feature_map.model_dump(exclude_defaults=True, exclude={'bandwidth', 'theta'}) or ''}"
        )
        row(name, *("{} / {}".format(*counts(feature_map, features)) for features in (4, 6, 8, 12)))
    gates = ("cz", "ms", "iswap", "rxx", "rzz")
    header("IQP qubits: gates (depth)", "line, cz", *(f"full, {gate}" for gate in gates))
    for qubits in (4, 5, 6, 8, 12):
        row(qubits, on_made_up(qubits, "cz", "line"), *(on_made_up(qubits, gate) for gate in gates))
