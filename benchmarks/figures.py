"""A sweep's charts as one picture, for the manual: python -m benchmarks.figures FOLDER PICTURE."""

import sys

from matplotlib import rc_context
from matplotlib.figure import Figure

import qhw

if __name__ == "__main__":
    sweep = qhw.load(sys.argv[1])
    names = list(sweep.charts)
    with rc_context({"font.size": 8}):
        figure = Figure(figsize=(3.4 * len(names), 3), layout="constrained")
        for name, ax in zip(names, figure.subplots(1, len(names), squeeze=False)[0]):
            sweep.plot(name, ax)
        figure.savefig(sys.argv[2], dpi=100, metadata={"Software": None})
