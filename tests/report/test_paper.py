"""The parts of a paper, and what a sweep's report leads with."""

import re
import shutil
import subprocess

import matplotlib
import pytest
from matplotlib.figure import Figure

import qhw
from tests.support import small

HOSTILE = r"50% & \input{/x} _#$^~ [中]"


def read(folder, name):
    return (folder / name).read_text(encoding="utf-8")


def test_a_simulated_run_is_called_so_and_cites_just_what_it_used():
    folder = qhw.paper(run := qhw.run(small(name=HOSTILE, compare=["rbf", "forest"])))
    methods = read(folder, "methods.tex")
    assert (
        r"\textbf{simulated}" in methods
        and run.results["device"]["date"][:10] in methods
        and qhw.__version__ in methods
    )
    cited = {key for keys in re.findall(r"\\cite\{(.*?)\}", methods) for key in keys.split(",")}
    assert set(re.findall(r"@article\{(\w+)", read(folder, "references.bib"))) == cited
    assert {"mthree", "breiman", "huang"} <= cited and not {"nadeau", "demsar", "friedman", "agliardi"} & cited
    assert all(
        "Simulated" in caption
        for caption in re.findall(r"\\caption.*", read(folder, "tables.tex") + read(folder, "figures.tex"))
    )
    assert re.search(r"final & 0\.\d+ & 0\.\d+ to", read(folder, "tables.tex").replace("1.000", "0.999"))
    assert r"\input{/x}" not in read(folder, "paper.tex") + read(folder, "record.tex")
    assert all(file.read_bytes().startswith(b"%PDF") for file in (folder / "figures").iterdir())
    if shutil.which("pdflatex"):
        subprocess.run(
            ["pdflatex", "-halt-on-error", "-draftmode", "paper"], cwd=folder, check=True, capture_output=True
        )


def test_an_edited_paper_is_not_overwritten(cli):
    run = qhw.run(small("exact"))
    assert cli("paper", run.path)[0] == cli("paper", run.path)[0] == 0
    assert "mthree," not in read(run.path / "paper", "references.bib")
    (run.path / "paper" / "methods.tex").write_text("mine")
    assert cli("paper", run.path)[0] == 2 and read(run.path / "paper", "methods.tex") == "mine"


def test_a_study_leads_with_ranks_and_a_critical_difference_diagram():
    grid = {"data.source": ["iris", "wine", "breast_cancer"], "feature_map.bandwidth": [0.2, 30]}
    sweep = qhw.run(small("exact", data={"train": 45, "test": None}, folds=3, sweep=grid))
    ranks = sweep.results["ranks"]
    assert (ranks["names"][-1], ranks["mean_ranks"][-1], ranks["data_sets"]) == ("bandwidth 30", 3, 3)
    assert (
        len(sweep.results["settings"]) == 6
        and "best mean rank" in sweep.answer
        and next(iter(sweep.charts)) == "Mean ranks"
    )
    assert {"nadeau", "demsar"} <= set(re.findall(r"@article\{(\w+)", read(qhw.paper(sweep), "references.bib")))


def test_a_grid_leads_with_the_key_that_matters_in_at_most_three_charts():
    sweep = qhw.run(small(sweep={"task.C": [1, 2], "shots.per_entry": [50, 5000]}))
    page = sweep.report.read_text()
    assert "shots.per_entry moves it most" in sweep.answer and page.partition("<details")[0].count("<svg") == 3
    assert next(iter(sweep.charts)) == "rmse against shots.per_entry"


@pytest.mark.parametrize("chart", ["entries", "roc"])
def test_plots_follow_the_users_style(chart):
    run = qhw.run(small())
    with matplotlib.rc_context({"axes.prop_cycle": "cycler(color=['#ff0000'])", "lines.markersize": 11}):
        line = run.plot(chart, Figure().add_subplot()).lines[0]
        assert (matplotlib.colors.to_hex(line.get_color()), line.get_markersize()) == ("#ff0000", 11)


def test_the_methods_name_the_subsystems_and_a_pretrained_map():
    first = qhw.run(small("exact"), "first")
    frozen = {"feature_map": {"kind": "pretrained", "source": str(first.path)}, "folds": 2}
    spec = small("exact", data={"train": 30, "test": None}, kernel={"kind": "local"}) | frozen
    methods = read(qhw.paper(qhw.run(spec)), "methods.tex")
    assert "unchanged from an earlier run" in methods and "anew" not in methods and "fitted on" not in methods
    assert "qubits in the table of settings" in methods
