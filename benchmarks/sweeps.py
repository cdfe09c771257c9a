"""experiments/noise-study.yaml against a loop over hand-tuned Aer, and on one worker against two."""

import tempfile
from pathlib import Path

from benchmarks.common import command, header, row, tuned_aer_seconds

SPEC = Path(__file__).parents[1] / "experiments" / "noise-study.yaml"


def seconds(*options, **environment):
    with tempfile.TemporaryDirectory() as folder:
        points = ("--set", "data.train=100", "--set", "data.test=0")
        return command("-m", "qhw", "run", SPEC, *points, *options, cwd=folder, **environment)[0]


if __name__ == "__main__":
    loop = sum(5 * 3 * 4950 * tuned_aer_seconds(6, 40, shots, "kingston") for shots in (250, 1000, 4000, 16000))
    two, one = map(min, zip(*((seconds("--jobs", 2), seconds("--jobs", 1, OMP_NUM_THREADS="1")) for _ in range(3))))
    header("Aer loop (s)", "probabilities only", "two workers", "ratios", "one single-threaded worker", "ratio")
    row(*loop.astype(int), two, "{:.0f}, {:.0f}".format(*loop / two), one, one / two)
