"""Slattery et al. under the authors' own protocol, beside reference values that were worked out independently."""

import tempfile
from functools import partial

import numpy as np
from scipy.linalg import sqrtm
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.svm import SVC

import qhw
from benchmarks.common import best_time, header, row
from qhw.analysis.classical import GRID
from qhw.analysis.geometry import Reference, Spectrum, authors_difference, least_difference
from qhw.common.threads import single_blas
from qhw.data.downloads import fashion_mnist
from qhw.data.generators import generalised_normal
from qhw.data.preprocessing import fit_preprocessing
from qhw.spec import yamlfile
from qhw.spec.models import Data

SEEDS = [10, 1200, 33, 4, 210]
RBF_GAMMAS = 10 ** np.arange(-2, 1.1, 0.25)
THEIR_IQP = {4: 0.5971, 6: 0.4398, 8: 0.3540, 10: 0.2992, 12: 0.2607, 14: 0.2321}
THEIR_HEISENBERG = {4: 0.4697, 6: 0.3146, 8: 0.2368, 10: 0.1899, 12: 0.1586, 14: 0.1362}
HEISENBERG = {"feature_map": {"kind": "heisenberg", "bond": "authors"}, "compare": ["product"]}
TARGET = {"feature_map.bandwidth": {"gamma_max": 0.3}}
# Name: changes to the spec, bandwidths by qubits (which go with five seeds), and reference values by figure and qubits.
ROWS = {
    "3a, 10^-0.5": (
        {"feature_map.bandwidth": 10**-0.5, "compare": []},
        None,
        {"gamma_max": {4: 0.588, 6: 0.447, 8: 0.344, 10: 0.272, 12: 0.219}},
    ),
    "3a, 10^0.5": (
        {"feature_map.bandwidth": 10**0.5, "compare": []},
        None,
        {"gamma_max": {4: 0.0716, 6: 0.0186, 8: 0.00623, 10: 0.00315, 12: 0.00237}},
    ),
    "3b, target 0.3": (
        TARGET,
        None,
        {
            "bandwidth": {4: 0.618, 6: 0.431, 8: 0.347, 10: 0.297, 12: 0.264},
            "g_matched_classical_iqp": {6: 137, 8: 26, 10: 11.7, 12: 7.7},
            "g_rbf": {4: 4.43, 6: 3.65, 8: 3.45, 10: 3.14, 12: 3.55},
        },
    ),
    "3c, target 0.5": (
        {"feature_map.bandwidth": {"gamma_max": 0.5}},
        None,
        {
            "bandwidth": {4: 0.384, 6: 0.285, 8: 0.235, 10: 0.204, 12: 0.183},
            "g_min": {6: 5.46, 8: 4.50, 10: 3.82, 12: 3.40},
        },
    ),
    "3c": (
        {},
        THEIR_IQP,
        {
            "gamma_max": {4: 0.309, 6: 0.289, 8: 0.289, 10: 0.296, 12: 0.306, 14: 0.315},
            "g_min": {6: 4.95, 8: 4.19, 10: 3.65, 12: 3.44, 14: 3.21},
            "g_authors": {6: 10.5, 8: 7.2, 10: 6.8, 12: 6.5, 14: 6.6},
        },
    ),
    "4a, alpha 1": ({**TARGET, "feature_map.alpha": 1}, None, {"g_min": {6: 4.70, 8: 3.26, 10: 2.87, 12: 2.63}}),
    "4b, beta 2": (
        {"data.beta": 2},
        {6: 0.3953, 8: 0.3286, 10: 0.2846, 12: 0.2531},
        {"g_min": {6: 4.70, 8: 3.67, 10: 3.30, 12: 3.01}, "g_authors": {6: 7.73, 8: 6.18, 10: 6.03, 12: 6.05}},
    ),
    "5": (
        HEISENBERG,
        THEIR_HEISENBERG,
        {
            "gamma_max": {4: 0.335, 6: 0.294, 8: 0.276, 10: 0.273, 12: 0.284, 14: 0.296},
            "g_min": {6: 18.7, 8: 8.6, 10: 5.2, 12: 4.44, 14: 3.78},
            "g_authors": {6: 7.69, 8: 5.16, 10: 6.42, 12: 5.67, 14: 6.49},
        },
    ),
    "5, textbook bond": (
        {**HEISENBERG, "feature_map.bond": "textbook", **TARGET},
        None,
        {"g_min": {6: 17.4, 8: 8.3, 10: 5.0}},
    ),
}
BASE = {
    "data": {"source": "gennorm", "train": 500, "test": 0},
    "feature_map": {"kind": "iqp"},
    "compare": ["classical_iqp"],
    "analysis": {"ridge": 0, "classical_iqp_reps": 2},
}


def candidates(figure, run, found):
    """A run's values of a figure. The authors average g over seeds and then take the least over the grid."""
    x, kernel = run.kernels["x_train"], run.kernels["ideal_train"]
    if figure not in ("g_min", "g_authors", "g_rbf"):
        return [found[figure]]
    quantum = Spectrum.of(kernel)
    if figure == "g_rbf":
        return [least_difference([Reference(rbf_kernel(x, gamma=gamma), 0) for gamma in RBF_GAMMAS], quantum)[0]]
    alpha = yamlfile.parse((run.path / "spec.yaml").read_text(), "spec").value["feature_map"].get("alpha")
    family = qhw.Product if alpha is None else partial(qhw.ClassicalIQP, reps=2, alpha=alpha)
    rivals = (qhw.ideal_kernel(family(bandwidth=b), x) for b in GRID[: 14 if x.shape[1] > 10 else 20])
    return [
        authors_difference(r, kernel) if figure == "g_authors" else Reference(r, 0).solve(quantum)[0] for r in rivals
    ]


def synthetic():
    header("row: qhw / reference", *THEIR_IQP)
    for name, (changes, bandwidths, figures) in ROWS.items():
        cells = {figure: {} for figure in figures}
        for n in sorted({n for values in figures.values() for n in values}):
            case = {**changes, "data.features": n, **({"feature_map.bandwidth": bandwidths[n]} if bandwidths else {})}
            with tempfile.TemporaryDirectory() as folder:
                sweep = qhw.run({**BASE, "sweep": {"seed": SEEDS[: 5 if bandwidths else 3]}}, folder, overrides=case)
                for figure in (figure for figure, expected in figures.items() if n in expected):
                    each = [candidates(figure, run, found) for run, found in zip(sweep.runs, sweep.rows)]
                    cells[figure][n] = f"{np.mean(each, axis=0).min():.3g} / {figures[figure][n]}"
        for figure, found in cells.items():
            row(f"{name}: {figure}", *(found.get(n, "") for n in THEIR_IQP))


def _best_test_score(feature_map, x, y):
    """The authors pick the bandwidth by its test score, which qhw itself never does."""
    scores = []
    for bandwidth in (0.01, 0.0181, 0.0326, 0.0507, 0.0723, 0.103, 0.1468, 0.2092):
        kernel = qhw.ideal_kernel(feature_map.model_copy(update={"bandwidth": bandwidth}), x, x[:700])
        grid, splits = {"C": [0.1, 1, 4, 16, 64, 256, 1024]}, ShuffleSplit(5, test_size=0.2, random_state=0)
        model = GridSearchCV(SVC(kernel="precomputed"), grid, cv=splits, scoring="balanced_accuracy").fit(
            kernel[:700], y[:700]
        )
        scores.append(balanced_accuracy_score(y[700:], model.predict(kernel[700:])))
    return max(scores)


def fashion():
    x, y = fashion_mnist(None)
    kept = np.flatnonzero((y == 0) | (y == 3))
    quarters = list(zip(np.split(kept[kept < 60_000], 4), np.split(kept[kept >= 60_000], 4)))
    steps = [
        fit_preprocessing(x[train], None, [], Data(source="fashion_mnist", features=12, scale="none"))
        for train, _ in quarters
    ]
    header("Fashion-MNIST: qhw / the authors", "4 qubits", "8", "12")
    for feature_map, theirs in ((qhw.IQP(), (0.900, 0.928, 0.931)), (qhw.ClassicalIQP(reps=2), (0.904, 0.929, 0.935))):
        cells = []
        for n, expected in zip((4, 8, 12), theirs):
            parts = (np.r_[train[:700], test] for train, test in quarters)
            scores = [_best_test_score(feature_map, step(x[rows])[:, :n], y[rows]) for step, rows in zip(steps, parts)]
            cells.append(f"{np.mean(scores):.3f} / {expected}")
        row(feature_map.kind, *cells)


def grid_search():
    x = generalised_normal(500, 10, 1, 0, 10) / np.sqrt(2)
    quantum = qhw.ideal_kernel(qhw.IQP(bandwidth=0.3), x)
    rivals = [qhw.ideal_kernel(qhw.ClassicalIQP(bandwidth=bandwidth, reps=2), x) for bandwidth in GRID]

    def textbook():
        root = sqrtm(quantum).real
        return min(np.sqrt(np.linalg.norm(root @ np.linalg.inv(rival) @ root, 2)) for rival in rivals)

    theirs, expected = best_time(textbook)
    ours, found = best_time(
        lambda: least_difference([Reference(rival, 0) for rival in rivals], Spectrum.of(quantum))[0]
    )
    assert abs(found / expected - 1) < 1e-6
    header("one search for the least g: textbook (s)", "qhw (s)", "ratio")
    row(theirs, ours, theirs / ours)


if __name__ == "__main__":
    grid_search()
    with single_blas():
        synthetic()
    fashion()
