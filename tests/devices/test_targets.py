"""Any Qiskit backend as a Device. Nothing here opens a connection."""

import pytest
from qiskit.circuit.library import RXXGate
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import InstructionProperties
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeFez

from qhw.common.errors import InputError
from qhw.devices.device import INFINITE, Device
from qhw.devices.snapshots import load_device
from qhw.devices.targets import MAX_UNCOUPLED_QUBITS, describe

LINE = [[0, 1], [2, 1], [2, 3]]


def is_ideal_and_all_to_all(device):
    count = len(device.qubits)
    joined = [len(device.neighbours[qubit]) for qubit in range(count)] == [count - 1] * count
    return joined and all(q.error == 0 and q.t1_us == INFINITE for q in device.qubits)


@pytest.mark.parametrize(
    ("basis", "gate"),
    [
        (["cx", "rz", "sx", "x"], "cx"),
        (["ecr", "rz", "sx", "x"], "ecr"),
        (["cz", "r"], "cz"),
        (["iswap", "u"], "iswap"),
        (["rxx", "rx", "ry", "rz"], "rxx"),
        (["ryy", "u"], "rzz"),
        (["cy", "u"], "cz"),
    ],
)
def test_figures_and_directions_are_the_targets(basis, gate):
    backend = GenericBackendV2(4, basis, coupling_map=LINE, seed=1)
    for at, pair in enumerate(LINE):  # for less usual gates, Qiskit draws errors of up to 1
        backend.target.update_instruction_properties(basis[0], tuple(pair), InstructionProperties(2e-7, 0.01 + at / 99))
    device, target = describe(backend), backend.target
    assert device.gate == gate and device.key == describe(backend).key
    assert device.neighbours == {0: [1], 1: [0, 2], 2: [1, 3], 3: [2]}
    assert ((1, 2) in device.live_couplers) == (gate not in ("cx", "ecr"))
    assert device.coupler(2, 1).error == target[basis[0]][2, 1].error
    assert device.coupler(2, 1).gate_ns == pytest.approx(1e9 * target[basis[0]][2, 1].duration)
    assert device.qubits[3].t1_us == pytest.approx(1e6 * target.qubit_properties[3].t1)
    assert device.qubits[3].read_1_given_0 == target["measure"][3,].error
    assert device.qubits[3].error > 0


def test_missing_figures_kill_no_qubit():
    device = describe(GenericBackendV2(4, noise_info=False))
    assert is_ideal_and_all_to_all(device)
    assert Device.model_validate_json(device.model_dump_json()).key == device.key


def test_broken_parts_are_left_out_and_unknown_ones_are_typical():
    backend = GenericBackendV2(4, ["cz", "rz", "sx"], seed=1)
    for pair in ((0, 1), (1, 0)):
        backend.target.update_instruction_properties("cz", pair, InstructionProperties(error=1.0))
    backend.target.update_instruction_properties("sx", (3,), InstructionProperties(error=1.0))
    backend.target.update_instruction_properties("sx", (2,), None)
    device = describe(backend)
    assert device.neighbours == {0: [2], 1: [2], 2: [0, 1]}
    assert device.qubits[2].error == max(device.qubits[0].error, device.qubits[1].error)


def test_an_rxx_of_one_angle_is_ms():
    backend = GenericBackendV2(2, ["rz", "sx"], seed=1)
    backend.target.add_instruction(RXXGate(1.5707963267948966), {(0, 1): None})
    assert describe(backend).gate == "ms"


@pytest.mark.parametrize("backend", [AerSimulator, BasicSimulator, lambda: AerSimulator(method="matrix_product_state")])
def test_simulators_join_all_pairs(backend):
    device = describe(backend())
    assert is_ideal_and_all_to_all(device) and 20 <= len(device.qubits) <= MAX_UNCOUPLED_QUBITS


@pytest.mark.parametrize("gate", ["cx", "cz", "rxx"])
def test_the_gate_is_the_one_that_a_noise_model_touches(gate):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), gate)
    assert describe(AerSimulator(noise_model=model)).gate == gate


@pytest.mark.parametrize("wrap", [lambda backend: backend, AerSimulator.from_backend])
def test_fez_agrees_with_its_snapshot(wrap):
    device, snapshot = describe(wrap(FakeFez())), load_device("fez")
    assert (device.gate, device.rep_delay_us) == ("cz", snapshot.rep_delay_us)
    assert device.neighbours == snapshot.neighbours
    assert device.coupler(0, 1).error == pytest.approx(snapshot.coupler(0, 1).error)


def test_ddsim():
    ddsim = pytest.importorskip("mqt.ddsim")
    assert is_ideal_and_all_to_all(describe(ddsim.DDSIMProvider().get_backend("qasm_simulator")))


@pytest.mark.filterwarnings("ignore:.*optimization_level")
@pytest.mark.parametrize(
    ("name", "gateset", "gate"),
    [("ionq_qpu.aria-1", "native", "ms"), ("ionq_qpu.forte-1", "native", "rzz"), ("ionq_qpu.aria-1", "qis", "cz")],
)
def test_ionq(name, gateset, gate):
    # The provider's own constructors ask IonQ for the number of qubits; the base class does not.
    backend = pytest.importorskip("qiskit_ionq.ionq_backend").IonQBackend(
        provider=None, name=name, description="", gateset=gateset, num_qubits=25, simulator=False
    )
    device = describe(backend)
    assert is_ideal_and_all_to_all(device) and (device.gate, len(device.qubits)) == (gate, 25)


def test_other_objects_are_refused():
    with pytest.raises(InputError, match="a str has no Target"):
        describe("fez")
