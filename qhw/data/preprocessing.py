"""From a table's columns to a feature map's inputs. Every step is fitted on the training rows, and stored."""

from dataclasses import dataclass, field, replace

import numpy as np
lazy from sklearn.feature_selection import f_classif, f_regression
lazy from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler

from qhw.common import Array
from qhw.common.errors import InputError, shorten
from qhw.common.spread import spread
from qhw.common.threads import quietly
from qhw.data.features import gaps_in
from qhw.spec.models import Data
from qhw.spec.table_limits import check_cell_count


@dataclass(frozen=True)
class Preprocessing:
    """Gaps are filled and categories encoded. Scaling, selection and PCA are then (row - centre) @ weights + offset."""

    centre: Array
    weights: Array
    """A matrix after PCA or selection, and otherwise one factor a column."""
    names: list[str]
    """Of the table's columns."""
    offset: float = 0.0
    categories: dict[int, list[str]] = field(default_factory=dict)
    """By column. Two become one column of 0 and 1, and more become a column each."""
    fill: list[float | str] = field(default_factory=list)
    """What a missing cell of each column stands for; empty if gaps are refused."""
    selected: list[int] = field(default_factory=list)
    """The encoded columns that were kept, if only some were."""

    def filled(self, rows: Array) -> Array:
        return np.where(gaps_in(rows), np.array(self.fill, rows.dtype), rows) if self.fill else rows

    def encoded(self, rows: Array) -> Array:
        """Return the rows as floats. A category that training never saw sets none of its columns."""
        rows = self.filled(rows)
        if not self.categories:
            return rows
        columns = [rows[:, [at]] for at in range(rows.shape[1])]
        for at, known in self.categories.items():
            encoder = OneHotEncoder(categories=[known], handle_unknown="ignore", sparse_output=False)
            flags = encoder.fit_transform(columns[at])
            columns[at] = flags[:, 1:] if len(known) == 2 else flags
        return np.hstack(columns).astype(float)

    @property
    def encoded_names(self) -> list[str]:
        names = []
        for at, name in enumerate(self.names):
            known = self.categories.get(at, [])
            names += [f"{name or at} = {value}" for value in known[len(known) == 2 :]] or [name]
        return names

    @property
    def input_names(self) -> list[str]:
        """Of the columns that come out."""
        names = [name or f"column {at}" for at, name in enumerate(self.encoded_names)]
        if self.selected or self.weights.ndim == 1:
            return [names[at] for at in self.selected] or names
        return [f"component {at + 1}" for at in range(self.weights.shape[1])]

    def unseen(self, rows: Array) -> list[str]:
        """Return a note for each column that holds a category which the training rows lack."""
        new = {at: sorted(set(rows[:, at]) - {"", *known}) for at, known in self.categories.items()}
        return [
            f"Column {self.names[at] or at!r} holds {shorten(values)}, which no training row has. It counts as "
            + (f"not {self.categories[at][1]!r}." if len(self.categories[at]) == 2 else "none of the known categories.")
            for at, values in new.items()
            if values
        ]

    def __call__(self, rows: Array) -> Array:
        centred = self.encoded(rows) - self.centre
        scaled = centred @ self.weights if self.weights.ndim == 2 else centred * self.weights
        return np.asarray(scaled + self.offset if self.offset else scaled)


def _scaling(x: Array, scale: str) -> tuple[Array, Array]:
    """Return each column's centre and factor. A constant column's is 0, since its other values would mean nothing."""
    if scale == "none":
        return np.zeros(x.shape[1]), np.ones(x.shape[1])
    centre, width = x.mean(axis=0), spread(x)
    varies = width > 0
    if scale == "minmax":
        fitted = MinMaxScaler().fit(x)
        centre, width = fitted.data_min_, fitted.data_range_
    elif scale == "robust":
        fitted = RobustScaler().fit(x)
        centre, width = fitted.center_, fitted.scale_
    return centre, 1 / np.where(varies, width, np.inf)


def _principal_axes(x: Array, features: int) -> Array:
    _, singular, axes = np.linalg.svd(x, full_matrices=False)
    if features > (rank := int((singular > 1e-10 * singular[0]).sum())):
        raise InputError(
            f"data.features is {features}, but {len(x)} training rows of {x.shape[1]} columns span only "
            f"{rank} dimensions. Lower data.features."
        )
    axes = axes[:features]
    return np.asarray(axes.T * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]))  # as scikit-learn does


def _best_columns(x: Array, y: Array | None, count: int, classes: bool) -> list[int]:
    if count > x.shape[1]:
        raise InputError(f"data.select is {count}, but there are only {x.shape[1]} columns. Lower it.")
    with quietly():  # constant columns, which score last
        merit = spread(x) if y is None else (f_classif if classes else f_regression)(x, y)[0]
    return sorted(np.argsort(np.where(spread(x) > 0, np.nan_to_num(merit), -1), kind="stable")[-count:].tolist())


def _cleaning(x: Array, names: list[str], fills: bool) -> Preprocessing:
    known, gaps = Preprocessing(np.empty(0), np.empty(0), names), gaps_in(x)
    for at in range(x.shape[1]) if fills or x.dtype == object else ():
        if not len(present := x[~gaps[:, at], at]):
            raise InputError(f"Column {names[at] or at!r} is empty on every training row. Name it in data.drop.")
        if isinstance(present[0], str):
            values, counts = np.unique(present, return_counts=True)
            known.categories[at] = values.tolist()
        if fills:
            known.fill.append(
                values[counts.argmax()] if at in known.categories else float(np.median(present.astype(float)))
            )
    return known


def fit_preprocessing(x: Array, y: Array | None, names: list[str], spec: Data, classes: bool = True) -> Preprocessing:
    """Fit the spec's steps to the training rows. `classes` says whether their labels are classes."""
    steps, scale = _cleaning(x, names, spec.missing == "median"), spec.scale or "standard"
    check_cell_count(f"{spec.source}, with a column for each category", len(x), len(steps.encoded_names))
    x = steps.encoded(x)
    centre, weights = _scaling(x, scale)
    if spec.select:
        kept = _best_columns(x, y, spec.select, classes)
        chosen = np.zeros((len(weights), len(kept)))
        chosen[kept, range(len(kept))] = weights[kept]
        steps, weights = replace(steps, selected=kept), chosen
    elif spec.features is not None and spec.features != x.shape[1]:
        centre = x.mean(axis=0)
        matrix = weights[:, None] * _principal_axes((x - centre) * weights, spec.features)
        shift, factors = _scaling((x - centre) @ matrix, scale)
        if scale in ("minmax", "robust"):  # their centres are not the components' mean of 0
            centre = centre + np.linalg.lstsq(matrix.T, shift)[0]
        weights = matrix * factors
    low, high = spec.range or (0.0, 1.0)
    return replace(steps, centre=centre, weights=weights * (high - low), offset=low)
