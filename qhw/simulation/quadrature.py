"""IQP kernels at any width, as Gaussian integrals of product states.

With s = sum_j y_j Z_j, a layer is exp(-i (s + k s²)), and exp(-i k s²) is the mean of exp(c t s) over a standard
normal t, where c² = -2ik. So a state is a weighted sum of product states, its terms, one for each node of a rule.
Gauss-Hermite rules need the fewest nodes, but do not converge for a row of large norm, which gets a Fourier rule.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, reduce

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError
from qhw.common.threads import alone, single_blas, spans, thread_map
from qhw.simulation.fourier_rule import MAX_PHASE, count_fourier_nodes, fit_fourier_rule

NODES = (3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 29, 35, 42, 50, 58)
MAX_HERMITE_TERMS = 2500  # for each row
MAX_FOURIER_TERMS = 100_000  # for all rows together, which bounds the time that outliers add
MAX_FOURIER_FACTORS = 2**22  # terms times qubits of one row, which bounds its memory
FOURIER_LEVEL = -1  # the level of a row that uses a Fourier rule; the others index NODES
CHECKED_ROW_COUNT = 32
WIDENING = 0.3  # a power that spreads the nodes over the integrand's tails; it only affects how many are needed
ACCURACY = 2e-8  # of a state's overlap with itself under the next rule
NEGLIGIBLE = 2e-8  # the summed norms of the terms that are left out
GROUP = 3  # qubits whose factors are multiplied out, so that one matrix product serves them all
TILE = 160  # terms on each side of a matrix product, which then stays in cache
HELD_BYTES = 2**28
FEW_BATCHES = 8
_HADAMARD = np.array([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2)


class BeyondQuadrature(InputError):
    """The integrals do not converge, or would cost more than the caller allows."""


def _each[T, R](function: Callable[[T], R], items: list[T]) -> list[R]:
    """Map over threads; but not for a few small items, where they would mostly wait for the interpreter."""
    with single_blas(with_scipy=False), alone() if len(items) <= FEW_BATCHES else nullcontext():
        return thread_map(function, items)


@cache
def _hermite(nodes: int) -> tuple[Array, Array]:
    """Return Gauss-Hermite nodes, and weights that leave the Gaussian to the integrand."""
    places, weights = np.polynomial.hermite_e.hermegauss(nodes)
    return places, weights * np.exp(places**2 / 2) / math.sqrt(2 * math.pi)


def _nodes_by_layer(level: int, layers: int) -> list[int]:
    return [NODES[level] - layer % 2 for layer in range(layers)]


def _iterate_hermite_rules(fields: Array, coupling: float, counts: list[int]) -> Iterator[tuple[Array, Array]]:
    """Yield each layer's exponents c t and weights, both [point, node].

    Each point's contour goes through the saddle of its own integrand. That takes half the nodes in each layer, and
    avoids most of the cancellation.
    """
    c = np.sqrt(-2j * coupling)
    squares = fields**2
    # The qubits are near |+> before the first layer, near |0> before the second, and so on.
    near_zero = np.cos(2 * fields) * np.exp(-8 * coupling**2 * squares.sum(axis=1, keepdims=True) * squares)
    for layer, count in enumerate(counts):
        z = near_zero * (layer % 2)
        mean, variance = (part.sum(axis=1, keepdims=True) for part in (fields * z, squares * (1 - z**2)))
        squeeze = 1 - variance * c**2
        centre, width = c * (mean - 1j * variance) / squeeze, np.abs(squeeze) ** (2 * WIDENING) / np.sqrt(squeeze)
        places, own = _hermite(count)
        t = centre + width * places
        yield c * t, own * width * np.exp(-(t**2) / 2)


def _expand_terms(fields: Array, rules: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return weights [point, term] and one-qubit factors [point, qubit, amplitude, term], from each layer's rule."""
    weights, factors = np.ones((len(fields), 1), complex), np.eye(2, 1)
    for exponents, node_weights in rules:
        weights = (weights[:, :, None] * node_weights[:, None]).reshape(len(fields), -1)
        shifted_exponents: Array = exponents - 1j
        phases: Array = fields[:, :, None, None] * shifted_exponents[:, None, None]
        turn = np.exp(phases)
        factors = (_HADAMARD @ factors)[..., None] * np.stack([turn, 1 / turn], axis=2)
        factors = factors.reshape(*fields.shape, 2, -1)
    return weights, factors


def _grouped(factors: Array) -> Array:
    """Multiply [..., qubit, 2, term] out to [..., group, 2^GROUP, term]."""
    return reduce(
        lambda so_far, more: (so_far[..., None, :] * more[..., None, :, :]).reshape(
            *more.shape[:-2], -1, more.shape[-1]
        ),
        (factors[..., at::GROUP, :, :] for at in range(GROUP)),
    )


def _products(left: Array, right: Array) -> Array:
    """Return the overlaps of all terms, from factors [group, ..., amplitude, term] of which `left` is conjugated."""
    product = left[0].mT @ right[0]
    one = np.empty_like(product)
    for mine, theirs in zip(left[1:], right[1:]):
        product *= np.matmul(mine.mT, theirs, out=one)
    return np.asarray(product)


@dataclass(frozen=True)
class _Tile:
    points: Array
    weights: Array
    """[point, term]; zero where the term is another point's."""
    factors: Array
    """[group, amplitude, term]."""


def _compute_overlaps(left: _Tile, right: _Tile) -> Array:
    """Return the complex overlaps [left point, right point], in blocks of terms that stay in cache."""
    overlaps = np.zeros((len(left.points), len(right.points)), complex)
    for left_terms in spans(left.weights.shape[1], TILE):
        weights, factors = left.weights[:, left_terms].conj(), left.factors[..., left_terms].conj()
        for right_terms in spans(right.weights.shape[1], TILE):
            overlaps += weights @ _products(factors, right.factors[..., right_terms]) @ right.weights[:, right_terms].T
    return overlaps


def _split_by_level(rows: Array, levels: Array) -> list[Array]:
    return [rows[levels[rows] == level] for level in np.unique(levels[rows])]


class IqpStates:
    """The states of some points, each under the cheapest Gauss-Hermite rule that converges, or else a Fourier rule."""

    def __init__(self, fields: Array, coupling: float, layers: int, most_terms: float = math.inf) -> None:
        self.fields = np.pad(fields, ((0, 0), (0, -fields.shape[1] % GROUP)))
        self.coupling, self.layers = coupling, layers
        self._max_hermite_terms, self._qubits = min(most_terms, MAX_HERMITE_TERMS), fields.shape[1]
        self._squared_norms = (fields**2).sum(axis=1)
        self._rows_by_norm = np.argsort(-self._squared_norms, kind="stable")
        self._phases = np.ceil(abs(coupling) * np.abs(fields).sum(axis=1) ** 2).clip(1, MAX_PHASE + 1)
        self._fourier_term_counts = count_fourier_nodes(self._phases) ** layers
        max_row_terms = min(most_terms, MAX_FOURIER_TERMS, MAX_FOURIER_FACTORS / self._qubits)
        # The rows of largest norm have the first claim on MAX_FOURIER_TERMS.
        is_eligible = (self._phases <= MAX_PHASE) & (self._fourier_term_counts <= max_row_terms)
        cumulative_terms = np.cumsum(np.where(is_eligible, self._fourier_term_counts, 0)[self._rows_by_norm])
        is_eligible[self._rows_by_norm[cumulative_terms > MAX_FOURIER_TERMS]] = False
        self._has_fourier_rule = is_eligible

    def check_convergence(self) -> None:
        """Raise BeyondQuadrature if `levels` would, at a fixed cost: only the rows that converge last are checked."""
        self._select_levels(self._rows_by_norm[~self._has_fourier_rule[self._rows_by_norm]][:CHECKED_ROW_COUNT])

    @cached_property
    def levels(self) -> Array:
        """For each row, an index into NODES, or FOURIER_LEVEL. Raises BeyondQuadrature if a row has no rule."""
        return self._select_levels(np.arange(len(self.fields)))

    def _select_levels(self, rows: Array) -> Array:
        min_node_counts = 3 + 14 * abs(self.coupling) * self._squared_norms  # fewer are seldom enough
        levels = np.asarray(np.searchsorted(NODES, min_node_counts))
        # The points that are likely to need most nodes go first, so that a refusal comes at once.
        batches = [
            level_rows[span]
            for level_rows in _split_by_level(rows, levels)[::-1]
            for span in spans(len(level_rows), self._checked_at_once(levels[level_rows[0]]))
        ]
        for batch_group in (batches[:1], batches[1:]):
            _each(lambda batch: self._refine(batch, levels), batch_group)
        return levels

    def _checked_at_once(self, level: int) -> int:
        terms = self.terms_at(min(level + 2, len(NODES) - 1))
        return max(min(2**14 // terms**2, 2**14 // (terms * self._qubits)), 1)

    def _refine(self, rows: Array, levels: Array) -> None:
        """Raise these points' common level until each state's overlap with itself under the next rule is 1."""
        own = None
        with np.errstate(all="ignore"):  # an overflow fails the check
            for level in range(levels[rows[0]], len(NODES) - 1):
                if self.terms_at(level) > self._max_hermite_terms:
                    break
                levels[rows] = level
                (weights, factors), finer = own or self._whole(rows, level), self._whole(rows, level + 1)
                overlaps = weights.conj()[:, None] @ _products(factors.conj(), finer[1]) @ finer[0][:, :, None]
                if not (failed := ~(np.abs(overlaps.ravel() - 1) < ACCURACY)).any():
                    return
                rows, own = rows[failed], finer if failed.all() else (finer[0][failed], finer[1][:, failed])
        if len(failed_rows := rows[~self._has_fourier_rule[rows]]):
            raise BeyondQuadrature(
                f"The bandwidth is too large for the ideal IQP kernel on {self._qubits} qubits: the integrals behind "
                f"row {failed_rows[0]} do not converge within {self._max_hermite_terms:,.0f} terms. Lower "
                "feature_map.bandwidth or feature_map.reps, raise feature_map.alpha, or set data.features."
            )
        levels[rows] = FOURIER_LEVEL

    def terms_at(self, level: int) -> int:
        return math.prod(_nodes_by_layer(level, self.layers))

    def count_terms(self, rows: Array) -> int:
        """Return the number of terms of `rows` together, before negligible ones are dropped."""
        return sum(
            int(self._fourier_term_counts[row]) if level == FOURIER_LEVEL else self.terms_at(level)
            for row, level in zip(rows, self.levels[rows])
        )

    @property
    def terms(self) -> int:
        return self.count_terms(np.arange(len(self.fields)))

    def _at(self, rows: Array, level: int) -> tuple[Array, Array]:
        fields = self.fields[rows]
        if level != FOURIER_LEVEL:
            node_counts = _nodes_by_layer(level, self.layers)
            return _expand_terms(fields, _iterate_hermite_rules(fields, self.coupling, node_counts))
        phase = int(self._phases[rows].max())
        frequencies, weights = fit_fourier_rule(phase)
        weights = weights if self.coupling > 0 else weights.conj()  # the chirp is even in u
        max_field_sum = math.sqrt(phase / abs(self.coupling))  # at least |s|, so u = s / max_field_sum lies in [-1, 1]
        return _expand_terms(fields, [(1j * frequencies[None] / max_field_sum, weights[None])] * self.layers)

    def _whole(self, rows: Array, level: int) -> tuple[Array, Array]:
        """Return weights [point, term] and factors [group, point, amplitude, term]."""
        weights, factors = self._at(rows, level)
        return weights, _grouped(factors).swapaxes(0, 1)

    @property
    def batches(self) -> list[Array]:
        """The points of each tile, which share a rule."""
        batches = []
        for rows in _split_by_level(np.arange(len(self.fields)), self.levels):
            level = self.levels[rows[0]]
            batch_size = 1 if level == FOURIER_LEVEL else max(TILE // self.terms_at(level), 1)
            batches += [rows[span] for span in spans(len(rows), batch_size)]
        return batches

    def tile(self, rows: Array) -> _Tile:
        weights, factors = self._at(rows, self.levels[rows[0]])
        norms = np.abs(weights) * np.sqrt((np.abs(factors) ** 2).sum(axis=2)).prod(axis=1)
        rising = np.sort(norms, axis=1)
        largest_dropped = np.where(rising.cumsum(axis=1) < NEGLIGIBLE, rising, 0).max(axis=1, keepdims=True)
        point, term = np.nonzero(norms > largest_dropped)
        by_point = np.zeros((len(rows), len(point)), complex)
        by_point[point, np.arange(len(point))] = weights[point, term]
        kept = np.ascontiguousarray(np.moveaxis(factors[point, :, :, term], 0, -1))
        tile = _Tile(rows, by_point, _grouped(kept))
        if self.levels[rows[0]] == FOURIER_LEVEL:  # its norm is 1 to within the rule's error, and costly to compute
            return tile
        # At unit norm, equal rows have an entry of 1 to rounding.
        squares = _compute_overlaps(tile, tile).diagonal().real
        return _Tile(rows, by_point / np.sqrt(squares)[:, None], tile.factors)


def seconds_for(terms: float, other_terms: float, qubits: int) -> float:
    """Return rough core-seconds for the overlaps between two sets of terms."""
    return 8e-10 * terms * other_terms * qubits


def fidelities(rows: IqpStates, columns: IqpStates | None = None) -> Array:
    """Return the kernel between two sets of states, or of one with itself."""
    others = columns or rows
    kernel, down, across = np.empty((len(rows.levels), len(others.levels))), rows.batches, others.batches
    term_bytes = 16 * 2**GROUP * rows.fields.shape[1] // GROUP
    cumulative_bytes = term_bytes * np.cumsum([rows.count_terms(batch) for batch in down])
    starts = np.unique(cumulative_bytes // HELD_BYTES, return_index=True)[1].tolist()

    def fill(held: list[_Tile], batch: Array) -> None:
        passing = held[-1] if held[-1].points is batch else others.tile(batch)
        for tile in held:
            block = np.abs(_compute_overlaps(passing, tile)) ** 2
            kernel[np.ix_(tile.points, batch)] = block.T
            if columns is None:
                kernel[np.ix_(batch, tile.points)] = (block + block.T) / 2 if tile.points is batch else block

    for start, stop in itertools.pairwise([*starts, len(down)]):
        held = _each(rows.tile, down[start:stop])
        if columns is None:  # the kernel is symmetric, so each pair of tiles meets once
            work = [(held[: at + 1], batch) for at, batch in enumerate(down[start:])][::-1]
        else:
            work = list(zip(itertools.repeat(held), across))
        _each(lambda pair: fill(*pair), work)
    if columns is None:
        np.fill_diagonal(kernel, 1.0)
    return kernel
