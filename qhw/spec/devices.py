"""The section of a spec that describes a device by a few numbers."""

from typing import Annotated, Literal

from pydantic import Field

from qhw.spec.base import NonNegative, Positive, Section, Width

NativeGate = Literal["cz", "cx", "ecr", "rxx", "ms", "rzz", "iswap"]


class MadeUpDevice(Section):
    """A device described by a few numbers, alike for all its qubits. The default times are an IBM Heron's."""

    qubits: Width
    """How many."""
    coupling: Literal["line", "grid", "heavy_hex", "full"] = "line"
    """Which pairs have a two-qubit gate."""
    gate: NativeGate = "cz"
    """The native two-qubit gate. rxx and rzz take any angle; ms is RXX(pi/2)."""
    two_qubit_error: Annotated[float, Field(ge=0, lt=0.25)] = 0.003
    """Average gate infidelity of the two-qubit gate."""
    one_qubit_error: Annotated[float, Field(ge=0, lt=0.25)] = 0.0003
    """Average gate infidelity of SX and X."""
    readout_error: Annotated[float, Field(ge=0, lt=0.4)] = 0.01
    """The chance that a bit is read wrongly."""
    t1_us: Positive | None = 200.0
    """Relaxation time, in microseconds; null for qubits that do not relax."""
    t2_us: Positive | None = 150.0
    """Coherence time, in microseconds; null for no dephasing beyond what T1 causes."""
    one_qubit_ns: NonNegative = 32.0
    """The length of SX and X, in nanoseconds."""
    two_qubit_ns: NonNegative = 68.0
    """The length of the two-qubit gate, in nanoseconds."""
    readout_ns: NonNegative = 2000.0
    """The length of a measurement, in nanoseconds."""
    reset_ns: NonNegative = 2000.0
    """The length of a reset, in nanoseconds."""
    rep_delay_us: NonNegative = 250.0
    """The delay between shots, in microseconds."""
