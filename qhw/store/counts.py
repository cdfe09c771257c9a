"""Raw counts, the record from which all else is derived."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from qhw.common import Array


class Kind(IntEnum):
    ENTRY = 0
    SURVIVAL = 1
    """The same point twice."""
    ANCHOR = 2
    """Angles whose overlap is known in closed form."""
    READOUT = 3
    """All qubits prepared in the state `first`."""
    BIT_ORDER = 4
    """As READOUT, but with asymmetric readout flips, which reveal a reversed bit order."""


@dataclass(frozen=True)
class CircuitIndex:
    """The kind and the two points of each circuit, in arrays of one shape."""

    kind: Array
    first: Array
    second: Array
    known: Array
    """The overlap of an anchor, and otherwise 0."""

    @classmethod
    def of(cls, kind: Kind, first: Array, second: Array, known: Array | None = None) -> Self:
        known = np.zeros(first.shape) if known is None else known
        return cls(np.full(first.shape, kind, np.uint8), first.astype(np.int32), second.astype(np.int32), known)

    @property
    def is_calibration(self) -> Array:
        """The mask of the circuits that only prepare a basis state."""
        return np.isin(self.kind, (Kind.READOUT, Kind.BIT_ORDER))

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(*(arrays[field.name] for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in self.arrays().values()))

    def reshape(self, *shape: int) -> Self:
        return type(self)(*(array.reshape(shape) for array in self.arrays().values()))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(part.arrays().values() for part in parts))))


def pair_codes(first: Array, second: Array) -> Array:
    """Encode each unordered pair of points as one number: the greater in the upper 32 bits, the lesser below."""
    return np.asarray(np.maximum(first, second).astype(np.int64) << 32 | np.minimum(first, second))


def all_outcomes(bits: int) -> Array:
    """Return every bit string as [outcome, bit], with bit 0 the lowest of the outcome's number."""
    return ((np.arange(1 << bits)[:, None] >> np.arange(bits)) & 1).astype(np.uint8)


def sparse_table(dense: Array) -> Any:
    """Return csr_array(dense), built without SciPy's slower detour through coordinates."""
    kept = dense != 0
    columns = np.broadcast_to(np.arange(dense.shape[1], dtype=np.int32), dense.shape)[kept]
    starts = np.r_[0, np.count_nonzero(kept, axis=1).cumsum()].astype(np.int32 if dense.size < 2**31 else np.int64)
    return csr_array((dense[kept], columns, starts), shape=dense.shape)


def tally(rows: Array, bits: Array, count: int, weights: Array | None = None) -> tuple[Array, Any]:
    """Count shots [shot, bit], and return their distinct outcomes and a sparse table [row, outcome].

    `rows` gives each shot's row among `count`, and `weights` how often it occurred.
    """
    packed = np.ascontiguousarray(np.packbits(bits, axis=1, bitorder="little"))
    keys = packed[:, 0] if packed.shape[1] == 1 else packed.view(f"V{packed.shape[1]}")[:, 0]
    _, examples, columns = np.unique(keys, return_index=True, return_inverse=True)
    values = np.ones(len(rows), np.int64) if weights is None else weights
    return bits[examples].astype(np.uint8), csr_array((values, (rows, columns)), shape=(count, len(examples)))


def _smallest(values: Array) -> Array:
    whole = values.dtype.kind in "iu" and values.min(initial=0) == 0
    return values.astype(np.min_scalar_type(values.max(initial=0))) if whole else values


@dataclass(frozen=True)
class Counts:
    """One job's results: a row for each circuit on each region."""

    circuits: CircuitIndex
    region: Array
    outcomes: Array
    """[outcome, bit], for the columns of `table`."""
    table: Any
    """Sparse [row, outcome]: counts, or in the infinite-shot limit probabilities."""
    scatter: Array | None = None
    """For each row, the variance of its all-zeros frequency as the scatter between twirls shows it."""
    chances: Array | None = None
    """In simulation, the probabilities [row, outcome] from which the counts were drawn."""
    basis: Array | None = None
    """If given, entries are right only for weights in the span of their region's rows of [region, mean, outcome]."""
    engine: str | None = None
    """The simulator that gave them, if it was one of qhw's."""
    truncation: float = 0.0
    source_digest: str | None = None
    """The digest of the inbox file from which they were read, if any."""

    @property
    def exact(self) -> bool:
        return bool(self.table.dtype.kind == "f")

    def rows(self, chosen: Array) -> Self:
        """Return the counts of the rows that this mask marks."""
        scatter, chances = (None if array is None else array[chosen] for array in (self.scatter, self.chances))
        table, region = self.table[np.flatnonzero(chosen)], self.region[chosen]
        return replace(
            self, circuits=self.circuits[chosen], region=region, table=table, scatter=scatter, chances=chances
        )

    def at_limit(self) -> Self | None:
        return None if self.chances is None else replace(self, table=sparse_table(self.chances), scatter=None)

    def arrays(self) -> dict[str, Array]:
        optional = {"scatter": self.scatter, "chances": self.chances, "basis": self.basis}
        if self.engine:
            optional |= {"engine": np.array(self.engine), "truncation": np.array(self.truncation)}
        if self.source_digest:
            optional["source_digest"] = np.array(self.source_digest)
        return {
            **self.circuits.arrays(),
            "region": _smallest(self.region),
            "outcomes": self.outcomes,
            "starts": self.table.indptr,
            "columns": _smallest(self.table.indices),
            "counts": _smallest(self.table.data),
            **{name: array for name, array in optional.items() if array is not None},
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        shape = (len(arrays["region"]), len(arrays["outcomes"]))
        table = csr_array((arrays["counts"], arrays["columns"].astype(np.int32), arrays["starts"]), shape=shape)
        table.check_format()
        circuits = CircuitIndex.from_arrays(arrays)
        scatter, chances, basis = map(arrays.get, ("scatter", "chances", "basis"))
        engine, truncation = str(arrays.get("engine", "")) or None, float(arrays.get("truncation", 0))
        counts = cls(circuits, arrays["region"], arrays["outcomes"], table, scatter, chances, basis, engine, truncation)
        return replace(counts, source_digest=str(arrays.get("source_digest", "")) or None)
