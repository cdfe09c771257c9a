"""The commands, each a thin face on a function of qhw.api."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import qhw as api
from qhw.cli.calibrations import calibrations
from qhw.cli.display import display, show_json, show_plan, show_ranking, show_result, show_table, show_warnings
from qhw.common.errors import InputError, suggest
lazy from qhw.experiment.predicting import class_names
lazy from qhw.report.summary import csv_text, side_by_side
lazy from qhw.report.tables import number, without_empty_columns
lazy from qhw.spec.loading import json_schema
lazy from qhw.store.folder import Folder

PATH = click.Path(path_type=Path)
overrides = click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a key of the spec.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
resend = click.option("--resend-cancelled", is_flag=True, help="Send jobs again that you cancelled.")
yes = click.option(
    "--yes", "-y", is_flag=True, help="Spend QPU time, or over an hour of simulation, without being asked."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(api.__version__)
def qhw() -> None:
    """Quantum-kernel experiments, from a YAML spec to a mitigated kernel and a report.

    Start with `qhw init`, then `qhw run demo.yaml`.
    """


qhw.add_command(calibrations)


@qhw.command()
@click.argument("spec", type=PATH)
@click.option("--out", type=PATH, help="The run folder. By default one under runs/, named by content.")
@overrides
@click.option("--small", is_flag=True, help="A quick trial: few rows, and two values of each swept key.")
@yes
@click.option("--no-wait", is_flag=True, help="Return once the jobs are in the queue.")
@resend
@click.option("--jobs", type=click.IntRange(1, 1024), help="Local worker processes.")
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to take the simulation.")
@as_json
def run(
    spec: Path,
    out: Path | None,
    overrides: tuple[str, ...],
    small: bool,
    yes: bool,
    no_wait: bool,
    resend_cancelled: bool,
    jobs: int | None,
    cluster: str | None,
    as_json: bool,
) -> int:
    """Run an experiment or a sweep. Repeat the command to resume it."""
    with display() as shown:
        result = api.run(
            spec,
            out,
            overrides=overrides,
            small=small,
            yes=partial(shown.confirm, yes=yes),
            wait=not no_wait,
            resend_cancelled=resend_cancelled,
            jobs=jobs,
            cluster=cluster,
            progress=shown,
        )
    return show_result(result, as_json)


@qhw.command()
@click.argument("spec", type=PATH)
@click.option("--out", type=PATH, help="Plan to resume, or add to, the run in this folder.")
@overrides
@click.option("--rank", is_flag=True, help="Forecast on each device within reach, best first.")
@as_json
def plan(spec: Path, out: Path | None, overrides: tuple[str, ...], rank: bool, as_json: bool) -> None:
    """Validate, compile, and forecast cost and error. Sends no job."""
    with display() as shown:
        planned = api.plan(spec, out, overrides=overrides, rank=rank, progress=shown)
    if as_json:
        show_json(planned.json())
        return
    if rank:
        show_ranking(planned.ranking)
    show_plan(planned)


@qhw.command()
@click.argument("spec", type=PATH)
@click.option("--out", type=PATH, help="The probe's folder. By default one under runs/, named by content.")
@overrides
@yes
@click.option("--no-wait", is_flag=True, help="Return once a job is in the queue.")
@resend
@as_json
def probe(
    spec: Path,
    out: Path | None,
    overrides: tuple[str, ...],
    yes: bool,
    no_wait: bool,
    resend_cancelled: bool,
    as_json: bool,
) -> None:
    """Measure a device with the spec's circuit, in at most 10 QPU seconds."""
    with display() as shown:
        confirm = partial(shown.confirm, yes=yes)
        found = api.probe(
            spec,
            out,
            overrides=overrides,
            yes=confirm,
            wait=not no_wait,
            resend_cancelled=resend_cancelled,
            progress=shown,
        )
    if as_json:
        show_json({"path": str(found.path), "complete": found.complete, **(found.results if found.complete else {})})
    else:
        click.echo(str(found))


@qhw.command()
@click.argument("folder", type=PATH)
@as_json
def status(folder: Path, as_json: bool) -> None:
    """Show the jobs, queue and spending of a run."""
    found = api.status(folder)
    if as_json:
        show_json(found)
        return
    keys = ["run", "job", "state", "id", "forecast_seconds", "charged_seconds", "note"][
        len({j["run"] for j in found["jobs"]}) < 2 :
    ]
    if rows := [[number(job[key] if job[key] != "" else None) for key in keys] for job in found["jobs"]]:
        show_table(without_empty_columns("", keys, rows))
    if (cap := found["max_qpu_seconds"]) is not None:
        click.echo(
            f"QPU seconds: {found['charged_seconds']:g} charged, {found['reserved_seconds']:g} reserved, cap {cap:g}."
        )
    click.echo("The run is complete." if found["complete"] else "The run is not complete: repeat `qhw run` to go on.")
    show_warnings(found["warnings"])


@qhw.command()
@click.argument("folder", type=PATH)
def cancel(folder: Path) -> None:
    """Cancel the jobs of a run that have not finished."""
    click.echo(f"Cancelled {api.cancel(folder)} job(s). --resend-cancelled would send them again.")


@qhw.command()
@click.argument("folder", type=PATH)
@overrides
@as_json
def analyze(folder: Path, overrides: tuple[str, ...], as_json: bool) -> int:
    """Mitigate, analyse and report again from stored counts."""
    with display() as shown:
        result = api.analyze(folder, overrides=overrides, progress=shown)
    return show_result(result, as_json)


@qhw.command()
@click.argument("folders", type=PATH, nargs=-1, required=True)
@as_json
def compare(folders: tuple[Path, ...], as_json: bool) -> None:
    """Show runs side by side."""
    rows = api.compare(folders)
    show_json(rows) if as_json else show_table(side_by_side(rows))


@qhw.command()
@click.argument("folder", type=PATH)
@click.argument("data", type=PATH)
@click.option("--probabilities", is_flag=True, help="Give each class's probability.")
@yes
@resend
@as_json
def predict(folder: Path, data: Path, probabilities: bool, yes: bool, resend_cancelled: bool, as_json: bool) -> None:
    """Predict new rows, as CSV. Measures against support vectors only."""
    with display() as shown:
        predictions = api.predict(
            folder,
            data,
            yes=partial(shown.confirm, yes=yes),
            resend_cancelled=resend_cancelled,
            as_text=not as_json,
            probabilities=probabilities,
            progress=shown,
        ).tolist()
    if probabilities:
        names = class_names(Folder(folder))
        predictions = [dict(zip(names, row)) for row in predictions]
    if as_json:
        show_json(predictions)
    else:
        click.echo(csv_text(predictions if probabilities else [{"prediction": own} for own in predictions]), nl=False)


@qhw.command()
@click.argument("folder", type=PATH)
def paper(folder: Path) -> None:
    """Write methods, tables, figures and references as LaTeX."""
    click.echo(f"Wrote {api.paper(folder)}. Its paper.tex compiles with pdflatex and bibtex.")


@qhw.command("import")
@click.argument("counts", type=PATH)
@click.option("--out", type=PATH, required=True, help="The run folder to make.")
@click.option("--labels", type=PATH, help="A file with one label a point.")
@click.option("--ideal", type=PATH, help="The ideal kernel, to compare with.")
@click.option("--data", type=PATH, help="The points' features, for the classical kernels.")
@click.option("--qubits", type=click.IntRange(1, 1000), help="The circuit's width, where the file does not show it.")
@click.option("--shots", type=int, help="For a matrix or probabilities: the shots an entry, for error bars.")
@click.option("--points", type=int, help="The number of training points, where the file does not show it.")
@click.option(
    "--order",
    metavar="ORDER",
    help="The order of circuits that name no pairs, such as strict-upper, lower,test-rows or upper,3-kernels. "
    "Where the order is ambiguous, the import lists the values that fit.",
)
@click.option("--kernel", metavar="NAME", help="Which of several kernels in the file: its name, or its number from 1.")
@click.option("--test", type=PATH, help="A second file, with the test points against the training points.")
@click.option("--survival", type=float, help="The share of shots that survive the gates, in place of the diagonal.")
@click.option(
    "--circuit", type=PATH, help="With --device: a QPY or QASM circuit or job, to forecast the survival from."
)
@click.option("--device", help="With --circuit: a snapshot's name or a calibration file.")
@overrides
@as_json
def import_(counts: Path, out: Path, as_json: bool, **options: Any) -> int:
    """Make a run folder from counts or a Gram matrix measured elsewhere."""
    with display() as shown:
        result = api.import_counts(counts, out, progress=shown, **options)
    return show_result(result, as_json)


def _examples() -> dict[str, Path]:
    package = Path(api.__file__).parent
    # A wheel carries the specs of experiments/ inside the package.
    home = package / "examples" if (package / "examples").is_dir() else package.parent / "experiments"
    return {path.stem: path for path in sorted(home.glob("*.yaml"))}


@qhw.command()
@click.argument("example", default="demo")
@click.option("--list", "listing", is_flag=True, help="List the examples.")
def init(example: str, listing: bool) -> None:
    """Write an example spec to start from."""
    examples = _examples()
    if listing:
        for name, path in examples.items():
            click.echo(f"{name:22}{path.read_text(encoding='utf-8').splitlines()[0].lstrip('# ')}")
        return
    if (name := example.removesuffix(".yaml")) not in examples:
        raise InputError(f"There is no example called {name!r}. {suggest(name, examples)}")
    target = Path(f"{name}.yaml")
    if target.exists():
        raise InputError(f"{target} already exists, and was left as it is. Rename it first.")
    target.write_bytes(examples[name].read_bytes())
    click.echo(f"Wrote {target}. Next: qhw run {target}")


@qhw.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    show_json(json_schema())
