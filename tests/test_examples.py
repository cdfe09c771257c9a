"""Every spec in experiments/ runs, at a small size."""

from pathlib import Path

import pytest

import qhw
from tests.support import ROOT
from tests.support.public_data import write_lookalikes


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "experiments").glob("*.yaml")))
def test_example(name, cli):
    options = ["--set", "backend.kind=aer"] * (name == "hardware")  # the stand-in runs it in test_docs.py
    if name in ("slattery-1", "slattery-2"):
        options = ["--set", f"data.path={write_lookalikes(Path('copies'))}"]
    if name == "transfer":
        assert cli("init", "pretraining")[0] == cli("run", "pretraining.yaml", "--small", "--out", "pretrained")[0] == 0
    assert cli("init", name)[0] == 0
    status, _, err = cli("run", f"{name}.yaml", "--small", "--out", "run", "--jobs", 1, *options)
    assert status == 0, err
    charts = qhw.load("run").charts.values()
    plotted = [chart for chart in charts if hasattr(chart, "series")]
    assert plotted and all(any(len(chart.points(series)[0]) for series in chart.series) for chart in plotted)
    assert not any("No point has" in chart.caption for chart in charts)
