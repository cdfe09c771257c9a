"""How well each map learns the bundled data sets at its default bandwidth, beside the best of a grid."""

import numpy as np

from benchmarks.common import header, row, run

MAPS = ("iqp", "product", "heisenberg", "zz", "pauli", "qaoa", "reuploading")
SOURCES, FEATURES, GRID = ("breast_cancer", "wine", "digits"), (2, 4, 8), (0.03, 0.1, 0.3, 1.0)


def mean_score(features, **feature_map):
    """Cross-validated on training rows; no test row is read."""
    specs = (
        {"data": {"source": source, "train": 110, "test": 0, "features": features}, "feature_map": feature_map}
        for source in SOURCES
    )
    return np.mean([run(spec | {"compare": []})[0]["kernels"]["final"]["cv_score"] for spec in specs])


if __name__ == "__main__":
    header("default / best of the grid", *(f"{count} features" for count in FEATURES))
    for kind in MAPS:
        best = [max(mean_score(count, kind=kind, bandwidth=value) for value in GRID) for count in FEATURES]
        row(kind, *(f"{mean_score(count, kind=kind):.2f} / {top:.2f}" for count, top in zip(FEATURES, best)))
