"""The output shown in docs/tutorial.md, and the pictures made from its runs. Run this module to rewrite both."""

import re
import shlex
import subprocess
import sys
import textwrap
from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import qhw
from qhw.analysis import gamma_max
from qhw.devices.snapshots import read_calibration
from qhw.report.pictures import _positions
from tests.support import ROOT

PAGE = ROOT / "docs" / "tutorial.md"
ON_KINGSTON = "Simulated on a noise model of ibm_kingston"


def _with_output(block):
    """Run a block of commands. A text block after it gets the last one's output, in as many paragraphs as it had."""
    for _, *arguments in map(shlex.split, block["commands"].splitlines()):
        output = subprocess.check_output([sys.executable, "-m", "qhw", *arguments], text=True)
    if block["shown"] is None:
        return block[0]
    kept = "\n\n".join(output.split("\n\n")[: block["shown"].count("\n\n") + 1])
    lines = (textwrap.fill(line, 116) for line in kept.splitlines())
    return f"```sh\n{block['commands']}```\n\n```text\n{'\n'.join(lines)}\n```"


def _figure(title, width, height=2.9):
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, color="#555")
    return figure


def _heat_maps(axes, kernels, labels):
    order = np.argsort(labels, kind="stable")
    for ax, (title, kernel) in zip(axes, kernels.items()):
        image = ax.imshow(kernel[np.ix_(order, order)], vmin=0, vmax=1, cmap="Blues")
        ax.set(title=title, xticks=[], yticks=[], xlabel="training rows, by class")
    ax.figure.colorbar(image, ax=axes, shrink=0.8)


def overview(run):
    figure, stages = _figure(f"A 6-qubit kernel. {ON_KINGSTON}", 11), run.results["kernels"]
    *maps, cloud = figure.subplots(1, 4)
    titles = {
        "ideal": "ideal",
        "raw": f"raw: RMSE {stages['raw']['rmse']:.3f}",
        "final": f"final, mitigated: RMSE {stages['final']['rmse']:.3f}",
    }
    _heat_maps(maps, {title: run.kernels[f"{name}_train"] for name, title in titles.items()}, run.kernels["y_train"])
    run.plot("entries", cloud)
    return figure


def error(run):
    figure = _figure(ON_KINGSTON, 8, 3.2)
    for name, ax in zip(("steps", "shots"), figure.subplots(1, 2)):
        run.plot(name, ax)
    ax.set_title("Error against shots (dots: this run)")
    ax.set_yticks(ticks := [0.01, 0.02, 0.04, 0.06], map(str, ticks))
    ax.tick_params("y", which="minor", labelleft=False)
    return figure


def scores(run):
    figure = _figure(f"{run.results['data']['test']} test rows. {ON_KINGSTON}", 6.5)
    ax = run.plot("scores", figure.subplots())
    ax.set(title="", ylim=(0, 1.08))
    for bars in ax.containers:
        ax.bar_label(bars, fmt="%.2f")
    return figure


def regions(run):
    device, used = read_calibration(run.path / "calibration.json"), run.results["circuit"]["regions"]
    figure = _figure(f"{len(used)} regions of {len(used[0])} qubits. {ON_KINGSTON}", 5.6, 4.4)
    ax, places = figure.subplots(), _positions(device) * [1, -1]
    for coupler in device.couplers:
        inside = any(set(coupler.qubits) <= set(region) for region in used)
        ax.plot(*places[list(coupler.qubits)].T, color="#333" if inside else "#ddd", lw=2.5 if inside else 1, zorder=0)
    ax.scatter(*places.T, s=14, color="#ccc")
    survival = np.repeat([region["survival"] for region in run.results["mitigation"]["regions"]], len(used[0]))
    figure.colorbar(ax.scatter(*places[np.ravel(used)].T, s=80, c=survival), shrink=0.8, label="survival")
    ax.set_axis_off()
    return figure


def bandwidth(run):
    figure, kernels = _figure("The tutorial's IQP kernel, simulated without noise", 8, 3.3), {}
    for value in (0.03, 0.25, 2):
        kernel = qhw.ideal_kernel(qhw.IQP(bandwidth=value), run.kernels["x_train"])
        kernels[f"bandwidth {value}\ngamma_max {gamma_max(kernel):.2f}"] = kernel
    _heat_maps(figure.subplots(1, 3), kernels, run.kernels["y_train"])
    return figure


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch), rc_context({"font.size": 8.5}):
        blocks = r"```sh\n(?P<commands>[^`]*)```(\n\n```text\n(?P<shown>[^`]*)```)?"
        PAGE.write_text(re.sub(blocks, _with_output, PAGE.read_text(encoding="utf-8")), encoding="utf-8")
        first = qhw.run("demo.yaml", "runs/first")  # the tutorial has since changed its mitigation
        for name, figure in {
            "overview": overview(first),
            "tutorial-error": error(first),
            "tutorial-scores": scores(qhw.load("runs/more")),
            "regions": regions(first),
            "bandwidth": bandwidth(first),
        }.items():
            figure.savefig(PAGE.parent / "figures" / f"{name}.png", dpi=110, metadata={"Software": None})
