"""Data that are drawn or computed rather than read."""

import itertools

import numpy as np
lazy from scipy.special import gammainccinv

from qhw.common import Array
from qhw.common.content import stream
from qhw.common.errors import InputError
from qhw.spec.effects import DRAWN
from qhw.spec.models import Data

Edges = list[list[int]]
IN_FIXED_ORDER = ("amplitude_damping", "phase_damping")
GENERATED = (*DRAWN, *IN_FIXED_ORDER)
MARGIN_A_FEATURE = 0.02
CURVE_NOISE = 0.01
COSET_NOISE = 0.1
DAMPING_POINTS = 200


def generalised_normal(count: int, features: int, beta: float, correlation: float, seed: int) -> Array:
    """Draw rows whose density falls as exp(-|x|^beta), with this correlation between neighbouring features.

    They are drawn as Slattery et al. draw them, so that their seeds give their samples.
    """
    uniform = np.random.RandomState(seed).uniform(size=(count, features + bool(correlation)))
    x = np.sign(uniform - 0.5) * gammainccinv(1 / beta, 2 * np.minimum(uniform, 1 - uniform)) ** (1 / beta)
    for column in range(1, x.shape[1]):
        x[:, column] = correlation * x[:, column - 1] + np.sqrt(1 - correlation**2) * x[:, column]
    return np.asarray(x[:, -features:])


def cosets(
    count: int,
    qubits: int,
    edges: Edges,
    noise: float,
    rng: np.random.Generator,
    draws: np.random.Generator | None = None,
) -> tuple[Array, Array]:
    """Return rows and labels for labelling cosets with error (Glick et al.).

    Each class is one coset of the graph state's stabiliser. `rng` chooses the two cosets, and also their members
    unless `draws` is given for that.
    """
    adjacency = np.zeros((qubits, qubits), int)
    for a, b in edges:
        adjacency[a, b] = adjacency[b, a] = 1
    y = np.arange(count) % 2
    x = rng.uniform(-np.pi / 2, np.pi / 2, (2, 2 * qubits))[y]
    rng = draws or rng
    bits = rng.integers(2, size=(count, qubits))
    x[:, 0::2] -= np.pi / 2 * bits
    x[:, 1::2] = (1 - 2 * bits) * x[:, 1::2] - np.pi / 2 * (bits @ adjacency % 2)
    return x + noise * rng.standard_normal(x.shape), 2 * y - 1


def linearly_separable(count: int, spec: Data, features: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw points of the cube [-1, 1]^d, labelled by the sign of their sum and none within 0.02 d of its zero."""
    kept = np.empty((0, features))
    while len(kept) < count:
        drawn = rng.uniform(-1, 1, (count, features))
        kept = np.vstack([kept, drawn[np.abs(drawn.sum(axis=1)) > MARGIN_A_FEATURE * features]])
    return kept[:count], np.where(kept[:count].sum(axis=1) > 0, -1, 1)


def hidden_manifold(count: int, spec: Data, features: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw normal points on a manifold, label them by a random network at its median, and embed them through tanh."""
    m = spec.manifold
    embedding, bias = rng.standard_normal((m, features)), rng.uniform(-1, 1, features)
    hidden, readout, points = (rng.standard_normal(shape) for shape in ((m, m), m, (count, m)))
    output = np.tanh(points @ hidden) @ readout
    return np.tanh(points @ embedding / np.sqrt(m) - bias), np.where(output < np.median(output), -1, 1)


def two_curves(count: int, spec: Data, features: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw noisy points on a random Fourier curve, and for the other class on a shifted copy of it."""
    amplitudes = rng.random((2, spec.degree + 1, features))
    cosines, sines = amplitudes / np.linalg.norm(amplitudes)
    phases, y = np.pi * np.outer(rng.random(count), range(spec.degree + 1)), 2 * (np.arange(count) % 2) - 1
    x = np.cos(phases) @ cosines + np.sin(phases) @ sines + sines[0] + (y > 0)[:, None] / (2 * spec.degree)
    return x + CURVE_NOISE * rng.standard_normal(x.shape), y


# The three families of Bowles, Ahmed and Schuld (arXiv:2403.07059), with the paper's margin, offset and noise.
_FAMILIES = {family.__name__: family for family in (linearly_separable, hidden_manifold, two_curves)}


def damping(channel: str, parameter: Array) -> tuple[Array, Array]:
    """Return the factor f on the qubit's coherence, and the channel's non-Markovianity.

    `parameter` is the bath's width for amplitude damping, and its correlation time for phase damping.
    """
    rate, coupling, time = (
        (parameter / 2, parameter / 2, 2.0) if channel == "amplitude" else (0.5 / parameter, 4.0, 1.0)
    )
    frequency = np.sqrt(coupling - rate**2 + 0j)
    f = np.exp(-rate * time) * (np.cos(frequency * time) + rate * time * np.sinc(frequency * time / np.pi)).real
    ratio = np.exp(-np.pi * rate / np.maximum(frequency.real, 1e-9))  # of successive revivals
    return f, ratio / (1 - ratio)


def _damping_rows(channel: str, form: str) -> tuple[Array, Array]:
    f, y = damping(channel, np.linspace(0.1, 3 if channel == "amplitude" else 0.75, DAMPING_POINTS))
    bloch = [f, 1 - f**2] if channel == "amplitude" else [f]
    # Every fourth is a test row. Each part is mixed, so that a smaller split still covers the range.
    mixed = stream("damping").permutation(DAMPING_POINTS)
    order = mixed[np.argsort(mixed % 4 == 2, kind="stable")]
    return np.column_stack([np.arccos(f)] if form == "state" else bloch)[order], y[order]


def generate(spec: Data, seed: int, edges: Edges | None) -> tuple[Array, Array | None]:
    if spec.source in IN_FIXED_ORDER:
        return _damping_rows(spec.source.removesuffix("_damping"), spec.form)
    if spec.features is None:
        raise InputError(f"data.source {spec.source!r} is generated, so data.features must say how many to draw.")
    train = spec.train or 100
    count = train + (train // 3 if spec.test is None else spec.test)
    if spec.source == "normal":
        return stream(seed, "normal").standard_normal((count, spec.features)), None
    if spec.source in _FAMILIES:
        return _FAMILIES[spec.source](count, spec, spec.features, stream(seed, spec.source))
    if spec.source == "gennorm":
        return generalised_normal(count, spec.features, spec.beta, spec.correlation, seed), None
    qubits, odd = divmod(spec.features, 2)
    edges = [list(pair) for pair in itertools.pairwise(range(qubits))] if edges is None else edges
    if odd or any(max(edge) >= qubits for edge in edges):
        raise InputError(f"data.features is {spec.features}; cosets have two for each qubit of feature_map.edges.")
    if spec.test_rows == "next":
        return cosets(count, qubits, edges, COSET_NOISE, stream(seed, "cosets"))
    parts = (
        cosets(size, qubits, edges, COSET_NOISE, stream(seed, "cosets"), draws)
        for size, draws in ((train, None), (count - train, stream(seed, "test cosets")))
    )
    x, y = map(np.concatenate, zip(*parts))
    return x, y
