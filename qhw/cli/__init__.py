"""The command line. It starts without NumPy, Qiskit or scikit-learn; each command imports its own needs."""

import io
import sys
import warnings
from collections.abc import Sequence

import click

from qhw.cli.commands import qhw
from qhw.common.errors import InputError, QhwError
from qhw.common.process import spare_the_collector


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 when done, 2 if the spec, data or arguments are wrong, and 1 otherwise."""
    spare_the_collector()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # users' names may not fit the terminal's encoding
    warnings.formatwarning = lambda message, *_, **__: f"Note: {message}\n"
    try:
        status = qhw.main(arguments, prog_name="qhw", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        click.echo(
            "Stopped. Finished jobs are kept, and submitted ones stay in the queue: repeat the command to resume.",
            err=True,
        )
        status = 1
    except (QhwError, OSError, MemoryError) as error:
        click.echo(f"Error: {str(error) or 'out of memory. Use fewer rows or qubits.'}", err=True)
        status = 2 if isinstance(error, InputError) else 1
    sys.exit(status or 0)
