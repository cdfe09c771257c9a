"""Everything between a raw row and a circuit's angles. Every run stores it, so any can be reused, frozen."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from qhw.circuits.maps import Encoding, encode
from qhw.common import Array, Json
from qhw.common.errors import InputError
from qhw.common.files import write_bytes
from qhw.data.prepare import seen_before
from qhw.data.preprocessing import Preprocessing
from qhw.spec.loading import plain
from qhw.spec.maps import Circuit, FeatureMap
from qhw.store.folder import Folder
from qhw.store.manifest import Record
from qhw.training.trainer import Trained
lazy from qhw.circuits.binding import qiskit_order, resolved, to_qpy

FILE = "embedding.json"
CIRCUIT_FILE = "feature_map.qpy"


def with_circuit_read(feature_map: FeatureMap) -> FeatureMap:
    return resolved(feature_map) if isinstance(feature_map, Circuit) else feature_map


def in_qiskit_order(feature_map: FeatureMap) -> FeatureMap:
    """Return the map with its circuit read, and bound in the order of `circuit.parameters` unless it names another."""
    if not isinstance(feature_map, Circuit) or feature_map.order:
        return with_circuit_read(feature_map)
    read = resolved(feature_map)
    return read.model_copy(update={"order": qiskit_order(read.source)})


class _StoredPreprocessing(Record):
    centre: list[float]
    weights: list[float] | list[list[float]]
    names: list[str]
    offset: float = 0.0
    categories: list[tuple[int, list[str]]] = []
    fill: list[float | str] = []
    selected: list[int] = []


class _Stored(Record):
    feature_map: FeatureMap
    preprocessing: _StoredPreprocessing
    bandwidth: float
    inputs: int
    weights: list[float] | None
    matrix: list[list[float]] | None
    training: Json | None
    seen: list[list[float]]
    unshared: bool


@dataclass(frozen=True, eq=False)
class Embedding:
    feature_map: FeatureMap
    """As it was before any training."""
    bandwidth: float
    preprocessing: Preprocessing
    inputs: int
    weights: Array | None = None
    matrix: Array | None = None
    training: Json | None = None
    seen: Array = field(default_factory=lambda: np.empty((0, 3)))
    """Fingerprints of the rows that shaped it."""
    unshared: bool = False

    @cached_property
    def encoding(self) -> Encoding:
        encoding = encode(self.feature_map, self.inputs)
        return encoding.unshared() if self.unshared else encoding

    def map_inputs(self, x: Array) -> Array:
        """Turn preprocessed rows into the map's inputs.

        A linear map that is yet to be trained keeps the first features.
        """
        if self.matrix is None and x.shape[1] == self.inputs:
            return x
        return np.asarray(x @ (np.eye(self.inputs, x.shape[1]) if self.matrix is None else self.matrix).T)

    def angles(self, x: Array) -> Array:
        return self.encoding.angles(self.map_inputs(x), self.bandwidth, self.weights)

    def trained(self, found: Trained, **more: object) -> Embedding:
        return replace(self, weights=found.weights, matrix=found.matrix, training={**found.json(), **more})

    def saw_labels(self, x: Array, loss: str | None) -> Array:
        """Marks the preprocessed rows on whose labels it was trained. `loss` is the run's own, if it has one."""
        if not self.training or self.training.get("objective", loss) in ("cluster", "pca"):
            return np.zeros(len(x), bool)
        return np.ones(len(x), bool) if loss else seen_before(x, self.seen)

    @property
    def untrained(self) -> Embedding | None:
        """The control; None if nothing was trained."""
        return replace(self, weights=None, matrix=None, training=None) if self.training else None

    def json(self) -> Json:
        feature_map = plain(self.feature_map)
        if isinstance(self.feature_map, Circuit):
            feature_map["source"] = CIRCUIT_FILE
            if feature_map["order"] == qiskit_order(self.feature_map.source):
                del feature_map["order"]  # which is what its absence means in this file
        fields = {
            name: getattr(self, name)
            for name in ("bandwidth", "inputs", "weights", "matrix", "training", "seen", "unshared")
        }
        steps = plain({**vars(self.preprocessing), "categories": list(self.preprocessing.categories.items())})
        steps = {name: value for name, value in steps.items() if value or name in ("centre", "weights", "names")}
        return {"feature_map": feature_map, "preprocessing": steps, **plain(fields)}

    def save(self, folder: Folder) -> None:
        if isinstance(self.feature_map, Circuit):
            write_bytes(folder.path / CIRCUIT_FILE, to_qpy(self.feature_map.source))
        folder.write_json(FILE, self.json())

    @classmethod
    def load(cls, path: Path) -> Embedding:
        """Read the embedding of a run folder, or such a file."""
        folder, name = (Folder(path.parent), path.name) if path.is_file() else (Folder(path), FILE)
        if not folder.has(name):
            raise InputError(f"{path} holds no {FILE}. Give the folder of a finished run.")
        stored = folder.read_record(name, _Stored)
        feature_map, steps = stored.feature_map, stored.preprocessing
        if isinstance(feature_map, Circuit):
            feature_map = feature_map.model_copy(update={"source": str(folder.path / CIRCUIT_FILE)})
        weights, matrix = (None if values is None else np.array(values) for values in (stored.weights, stored.matrix))
        return cls(
            in_qiskit_order(feature_map),
            stored.bandwidth,
            Preprocessing(
                np.array(steps.centre),
                np.array(steps.weights),
                steps.names,
                steps.offset,
                dict(steps.categories),
                steps.fill,
                steps.selected,
            ),
            stored.inputs,
            weights,
            matrix,
            stored.training,
            np.array(stored.seen).reshape(-1, 3),
            stored.unshared,
        )
