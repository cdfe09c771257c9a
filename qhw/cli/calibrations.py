"""`qhw calibrations`: device snapshots."""

from pathlib import Path

import click
lazy import numpy as np

from qhw.cli.display import show_json, show_table
from qhw.common.errors import InputError
from qhw.spec.loading import is_path
lazy from qhw.devices.device import Device
lazy from qhw.devices.snapshots import bundled, load_device, short_name, write_calibration
lazy from qhw.providers.ibm.client import Client, NoAccount
lazy from qhw.report.tables import Table, number
lazy from qhw.store.folder import safe_name

FOLDER = Path("calibrations")


def _is_run_directory(name: str) -> bool:
    """Return whether `name` is a directory with a calibration. A bundled device's name never means a directory."""
    return (is_path(name) or short_name(name) not in bundled()) and Path(name, "calibration.json").exists()


def _stored(name: str) -> Device:
    """Load the device that a snapshot's name, a calibration file or a run folder stands for."""
    return load_device(str(Path(name, "calibration.json")) if _is_run_directory(name) else name)


@click.group()
def calibrations() -> None:
    """List, show and save device snapshots."""


@calibrations.command("list")
def list_() -> None:
    """List the bundled snapshots, and the files in calibrations/."""
    rows = []
    for name in [*map(str, sorted(FOLDER.glob("*.json"))), *bundled()]:
        try:
            device = _stored(name)
            rows.append([name, str(len(device.qubits)), device.gate, device.date[:10]])
        except InputError:
            rows.append([name, "-", "-", "unreadable"])
    show_table(Table("", ["backend.device", "qubits", "gate", "date"], rows))


@calibrations.command()
@click.argument("device")
@click.option("--json", "as_json", is_flag=True, help="Print the whole calibration.")
def show(device: str, as_json: bool) -> None:
    """Summarise a snapshot, a calibration file or a run folder's calibration."""
    found = _stored(device)
    if as_json:
        show_json(found.model_dump())
        return
    qubits = [qubit for qubit in found.qubits if qubit.alive]
    couplers = [coupler for coupler in found.couplers if tuple(coupler.qubits) in found.live_couplers]
    title = f"{found.name}, {found.date[:10]}" if found.date else found.name
    click.echo(
        f"{title}: {len(qubits)} of {len(found.qubits)} qubits and {len(couplers)} of "
        f"{len(found.couplers)} couplers work; {found.rep_delay_us:g} µs between shots.\n"
    )
    figures = {
        f"{found.gate} error": [coupler.error for coupler in couplers],
        "sx error": [qubit.error for qubit in qubits],
        "0 read as 1": [qubit.read_1_given_0 for qubit in qubits],
        "1 read as 0": [qubit.read_0_given_1 for qubit in qubits],
        "T1 (µs)": [qubit.t1_us for qubit in qubits if isinstance(qubit.t1_us, float)],
        "T2 (µs)": [qubit.t2_us for qubit in qubits if isinstance(qubit.t2_us, float)],
    }
    rows = [
        [name, *map(number, np.quantile(values, [0, 0.5, 1]).tolist())] for name, values in figures.items() if values
    ]
    show_table(Table("", ["", "least", "median", "most"], rows))
    for note in found.notes():
        click.echo(f"\n{note}")


@calibrations.command()
@click.argument("device")
@click.option("--out", type=click.Path(path_type=Path), help="By default calibrations/NAME-DATE.json.")
@click.option("--snapshot", is_flag=True, help="Take the bundled snapshot, and need no account.")
@click.option("--account", help="The name of a saved IBM account.")
@click.option("--instance", help="An instance's name or CRN.")
def save(device: str, out: Path | None, snapshot: bool, account: str | None, instance: str | None) -> None:
    """Save today's calibration of an IBM device, or the one in a run folder. Uses no QPU time."""
    if snapshot or is_path(device) or _is_run_directory(device):
        found = _stored(device)
    else:
        try:
            client = Client(account, instance)
        except NoAccount as error:
            raise InputError(f"{error} Or pass --snapshot for the bundled one.") from None
        found = client.calibration(client.full_name(device))
    path = out or FOLDER / f"{safe_name(found.name + '-' + found.date[:16].replace(':', ''))}.json"
    if path.exists() and _stored(str(path.absolute())).key != found.key:
        raise InputError(f"{path} holds another calibration, and was left as it is. Give a new --out.")
    write_calibration(path, found)
    click.echo(f"Wrote {path}. Use it with: backend: {{kind: aer, device: {path}}}")
