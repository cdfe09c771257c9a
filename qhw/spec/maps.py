"""Feature maps as users name them, in a spec or from Python. Their circuits are in qhw.circuits."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, model_validator
from pydantic.json_schema import WithJsonSchema

from qhw.common.errors import InputError
from qhw.spec.base import Edge, Positive, Repeats, Section, Width


class GammaTarget(Section):
    gamma_max: Annotated[float, Field(gt=0, lt=1)]
    """The bandwidth is solved for, so that the ideal training kernel has this gamma_max."""


Choices = Annotated[list[Positive], Field(min_length=1, max_length=200)]
Layers = Repeats | Annotated[list[Repeats], Field(min_length=1, max_length=20)]
Bandwidth = Positive | Literal["auto"] | GammaTarget | Choices


class MapBase(Section):
    kind: str
    bandwidth: Bandwidth = "auto"
    """The factor on the data; a target for gamma_max; or a list to choose from by cross-validation.
    auto is 0.2 for few features, and falls with more, so that entries stay apart from 0."""

    narrow_bandwidth: ClassVar[float] = 0.2
    """What `auto` is at most. Runs' identities leave this value out, so it must never change."""
    narrow_features: ClassVar[int] = 3
    """Up to this many features, `auto` is just that."""

    @model_validator(mode="before")
    @classmethod
    def _numpy_values_count_as_plain(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item.tolist() if hasattr(item, "tolist") else item for key, item in value.items()}


class _IqpBase(MapBase):
    narrow_features: ClassVar[int] = 16


class IQP(_IqpBase):
    """Hadamards, then exp(-i (b sum x_j Z_j + b^alpha sum x_j x_k Z_j Z_k)) with bandwidth b; twice."""

    kind: Literal["iqp"] = "iqp"
    alpha: Annotated[float, Field(ge=-10, le=10)] = 2.0
    """The power of the bandwidth on the two-qubit terms."""
    reps: Layers = 2
    """Layers, or a list to choose from by cross-validation."""


class ClassicalIQP(_IqpBase):
    """The IQP map without the Hadamards between layers, which a classical computer can estimate."""

    kind: Literal["classical_iqp"] = "classical_iqp"
    alpha: Annotated[float, Field(ge=-10, le=10)] = 2.0
    """The power of the bandwidth on the two-qubit terms."""
    reps: Layers = 1
    """Layers, or a list to choose from by cross-validation."""


class Product(MapBase):
    """Z rotations on |+> with no entanglement: k = prod cos^2(reps b (x_j - x'_j))."""

    kind: Literal["product"] = "product"
    reps: Layers = 4
    """Layers, or a list to choose from by cross-validation."""


class Heisenberg(MapBase):
    """Z rotations on |+>, alternating with Heisenberg bonds along a chain."""

    kind: Literal["heisenberg"] = "heisenberg"
    reps: Layers = 4
    """Layers, or a list to choose from by cross-validation."""
    bond: Literal["textbook", "authors"] = "textbook"
    """exp(-i (XX+YY+ZZ)/4), or XX exp(-i (XX+YY+ZZ)/2) as in the code of Slattery et al."""


class _OfQiskit(MapBase):
    reps: Layers = 2
    """Layers, or a list to choose from by cross-validation."""
    entanglement: Literal["full", "linear", "reverse_linear", "circular", "pairwise", "sca"] | list[Edge] = "full"
    """Which pairs interact: one of Qiskit's names, or a list of pairs."""

    narrow_features: ClassVar[int] = 0


class ZZ(_OfQiskit):
    """Qiskit's zz_feature_map, on the data times the bandwidth."""

    kind: Literal["zz"] = "zz"


class Pauli(_OfQiskit):
    """Qiskit's pauli_feature_map, on the data times the bandwidth."""

    kind: Literal["pauli"] = "pauli"
    paulis: Annotated[
        list[Annotated[str, Field(pattern="^[IXYZ]{0,3}[XYZ][IXYZ]{0,3}$")]], Field(min_length=1, max_length=50)
    ] = ["Z", "ZZ"]
    """The Pauli strings of a layer."""


class Reuploading(MapBase):
    """Blocks of Hadamards and RZ by the next features, with trainable RY and a ring of CRZ between them
    (Hubregtsen et al.). It takes more features than it has qubits."""

    kind: Literal["reuploading"] = "reuploading"
    bandwidth: Bandwidth = "auto"
    """As for the other maps, but auto falls with the number of rotations that take a feature."""
    reps: Layers = 2
    """How often every feature is uploaded, or a list to choose from by cross-validation."""
    qubits: Width | None = None
    """By default one a feature, and at most four."""
    weights: list[float] | None = None
    """Block by block, RY first. By default random."""

    narrow_bandwidth: ClassVar[float] = 1.0
    narrow_features: ClassVar[int] = 0


class Amplitude(MapBase):
    """The row, padded with zeros and normalised, as the state's amplitudes: k = (x . x')² / (|x|² |x'|²)."""

    kind: Literal["amplitude"] = "amplitude"
    bandwidth: Bandwidth = 1.0
    """It has no effect here."""

    narrow_bandwidth: ClassVar[float] = 1.0


class _Unscaled(MapBase):
    narrow_bandwidth: ClassVar[float] = 1.0


class Covariant(_Unscaled):
    """RY(theta), CZ on a graph, then RZ and RX by two features a qubit (Glick et al.)."""

    kind: Literal["covariant"] = "covariant"
    bandwidth: Bandwidth = 1.0
    """As for the other maps; the data are angles, so the default is 1."""
    edges: Literal["line", "device", "tree"] | list[Edge] = "line"
    """The graph of CZ gates. device takes a well-calibrated part of the device's own, and tree the same without
    its loops."""
    theta: float | list[float] = 0.1
    """The fiducial angle: one for all qubits, or one for each."""


class QAOA(_Unscaled):
    """RX by the data, alternating with trainable ZZ on a ring and RY (Lloyd et al.)."""

    kind: Literal["qaoa"] = "qaoa"
    bandwidth: Bandwidth = "auto"
    """As for the other maps, but auto is 1 up to three features, which passes the data on unchanged."""
    reps: Layers = 2
    """Trainable layers, or a list to choose from by cross-validation."""
    qubits: Width | None = None
    """By default one a feature, and at least two. Those without a feature get a Hadamard."""
    weights: list[float] | None = None
    """Layer by layer, ZZ first. By default small and random."""


class Damping(_Unscaled):
    """The state of a qubit and its environment after a damping channel; the one feature is arccos f."""

    kind: Literal["damping"] = "damping"
    bandwidth: Bandwidth = 1.0
    """As for the other maps; the data are angles, so the default is 1."""
    channel: Literal["amplitude", "phase"] = "amplitude"
    """Which damping."""


class Gaussian(_Unscaled):
    """The classical kernel exp(-b² |x - x'|²), to be trained like a quantum one. Only on `exact`."""

    kind: Literal["gaussian"] = "gaussian"
    bandwidth: Bandwidth = 1.0
    """b, which is 1 / sigma."""


class Pretrained(Section):
    """The embedding of an earlier run, frozen, with its preprocessing and bandwidth."""

    kind: Literal["pretrained"] = "pretrained"
    source: str
    """That run's folder, or its embedding.json."""


def _file_or_circuit(value: Any) -> Any:
    if isinstance(value, str) or hasattr(value, "num_parameters"):
        return value
    raise ValueError("give the path of a .qasm or .qpy file, or from Python a QuantumCircuit")


class Circuit(_Unscaled):
    """The user's own parametrised circuit."""

    kind: Literal["circuit"] = "circuit"
    bandwidth: Bandwidth = 1.0
    """As for the other maps; the default of 1 passes the data on unchanged."""
    source: Annotated[Any, AfterValidator(_file_or_circuit), WithJsonSchema({"type": "string"})]
    """A QASM 3 or QPY file; from Python, also a QuantumCircuit."""
    trainable: list[str] = []
    """Names of the parameters, or of whole vectors, that are weights and not features."""
    weights: float | list[float] = 0.1
    """Their values: one for all, or one for each, in the order of `trainable`."""
    order: list[str] | None = None
    """All parameters or vectors, in the order in which they take the features and the weights.
    By default a QASM file's order of declaration, or else that of circuit.parameters; x2 always comes before x10."""


FeatureMap = (
    IQP
    | ClassicalIQP
    | Product
    | Heisenberg
    | ZZ
    | Pauli
    | Reuploading
    | Amplitude
    | Covariant
    | QAOA
    | Damping
    | Gaussian
    | Circuit
)


def layers_of(spec: Any) -> int:
    if isinstance(spec.reps, list):
        raise InputError("Here a feature map takes one number as reps. To choose one, use qhw.run or GridSearchCV.")
    return int(spec.reps)


def as_feature_map(feature_map: Any) -> FeatureMap:
    if isinstance(feature_map, FeatureMap):
        return feature_map
    if hasattr(feature_map, "num_parameters"):
        return Circuit(source=feature_map)
    raise InputError(
        f"{feature_map!r} is no feature map. Give one such as qhw.IQP(), or a parametrised QuantumCircuit."
    )
