"""Writing the folder `paper`."""

import io
from dataclasses import replace
from pathlib import Path

lazy from matplotlib import rc_context
lazy from matplotlib.figure import Figure as Canvas

from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.common.files import write_bytes
from qhw.common.threads import quietly
from qhw.report import findings, run, tables
from qhw.report.classes import confusion_table
from qhw.report.paper import record
from qhw.report.paper.latex import escape, tabular
from qhw.report.paper.methods import Methods
from qhw.report.paper.references import Citations
from qhw.report.paper.stored import StoredRun
from qhw.report.rank_chart import RankChart
from qhw.report.study import Figure, SweepStudy
from qhw.report.tables import Table
from qhw.store.folder import SWEEP_MANIFEST, Folder

WRITTEN = ".written.json"
"""The digests of the files as qhw wrote them."""

_DOCUMENT = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage[margin=2.2cm]{geometry}
\usepackage{booktabs,graphicx,longtable}
\setlength{\LTcapwidth}{0.9\textwidth}
\setlength{\emergencystretch}{3em}
%% A character outside the Latin script: itself under XeLaTeX or LuaLaTeX, and otherwise its code.
\providecommand{\qhwchar}[1]{\ifdefined\Umathchar\symbol{"#1}\else[U+#1]\fi}
\title{%s}
\author{}
\date{}
\begin{document}
\maketitle
%s

\input{methods}
\section{Results}
\input{tables}
\input{figures}
\clearpage
\section{Record}
\input{record}
\bibliographystyle{unsrt}
\bibliography{references}
\end{document}
"""
_FIGURE = r"""\begin{figure}[htbp]
\centering
\includegraphics[width=%s\linewidth]{figures/%s}
\caption{%s}
\end{figure}
"""


def _pdf(chart: Figure, simulated: bool) -> bytes:
    content, wide = io.BytesIO(), isinstance(chart, RankChart)
    with rc_context({"pdf.fonttype": 42, "text.usetex": False}), quietly():  # a glyph that the font lacks is a box
        canvas = Canvas((8, 3) if wide else (6, 3.8), layout="constrained")
        chart.draw(ax := canvas.add_subplot())
        ax.set_title("")
        ax.set_title("simulated" * simulated, loc="right", size="small")
        canvas.savefig(content, format="pdf", metadata={"CreationDate": None})
    return content.getvalue()


def _of_run(stored: StoredRun) -> tuple[list[Table | None], list[Figure]]:
    results, arrays = stored.results, stored.folder.read_arrays("kernels.npz")
    found = [
        record.score_table(results),
        tables.stage_table(results),
        findings.error_table(results) if results["errors"] else None,
        findings.geometry_table(results) if (results["verdict"] or {}).get("closest") else None,
        confusion_table([arrays], results["task"]),
        *findings.training_tables(results),
    ]
    return found, list(run.charts(results, arrays).values())


def _store(folder: Folder, files: dict[str, bytes]) -> None:
    """Write the files, and remove those of an earlier call. One that the user has edited is never overwritten."""
    before = folder.read_json(WRITTEN)["files"] if folder.has(WRITTEN) else {}
    present = {name: digest((folder.path / name).read_bytes()) for name in {*files, *before} if folder.has(name)}
    if edited := sorted(
        name for name, now in present.items() if now not in (before.get(name), digest(files.get(name)))
    ):
        raise InputError(
            f"{folder.path / edited[0]} has been edited, so nothing was written. Move or delete {folder.path}."
        )
    for name in present.keys() - files.keys():
        if (folder.path / name).parent == folder.path / "figures":
            (folder.path / name).unlink()
    for name, content in files.items():
        write_bytes(folder.path / name, content)
    folder.write_json(WRITTEN, {"files": {name: digest(content) for name, content in files.items()}})


def write_paper(folder: Folder) -> Path:
    cite, ranked = Citations(), False
    if folder.has(SWEEP_MANIFEST):
        study = SweepStudy(folder)
        if "fold" in study.view.swept and (problems := study.view.metric_warnings):
            raise InputError(f"{folder.path}: {problems[0]}")
        runs, ranked = [StoredRun(study.run_of(row)) for row in study.view.rows], study.ranking is not None
        title, answer, charts = folder.listing().name, study.finding, study.charts[0]
        shown: list[Table | None] = [*study.tables, None if study.folded else record.points_table(study)]
    else:
        runs = [StoredRun(folder)]
        title, answer, (shown, charts) = runs[0].results["name"], runs[0].results["answer"], _of_run(runs[0])
    origins = {own.results["simulated"] for own in runs}
    label = "Simulated. " if origins == {True} else "Partly simulated. " * (True in origins)
    figures = {f"figure-{number}.pdf": chart for number, chart in enumerate(charts, 1)}
    texts = {
        "paper.tex": _DOCUMENT % (escape(title), escape(label + answer)),
        "methods.tex": Methods(runs, cite, ranked).latex(),
        "tables.tex": "\n".join(tabular(replace(own, caption=label + own.caption)) for own in shown if own),
        "figures.tex": "\n".join(
            _FIGURE
            % (
                0.95 if isinstance(chart, RankChart) else 0.62,
                name,
                escape(f"{chart.title}. {label}{chart.caption}".strip()),
            )
            for name, chart in figures.items()
        ),
        "record.tex": "\n".join(tabular(own) for own in (record.settings_table(runs), record.jobs_table(runs)) if own),
    }
    files = {name: text.encode() for name, text in (texts | {"references.bib": cite.bibtex()}).items()}
    files |= {f"figures/{name}": _pdf(chart, origins == {True}) for name, chart in figures.items()}
    _store(target := Folder(folder.path / "paper"), files)
    return target.path
