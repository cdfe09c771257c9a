import os
import runpy
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

SITE = Path(__file__).parent / "support" / "site"
runpy.run_path(str(SITE / "sitecustomize.py"))

# No test may find the developer's account or IBM's hosts, so this is set before the client is imported.
_home = tempfile.TemporaryDirectory()
Path(_home.name, "empty.env").touch()
for name in list(os.environ):
    if name.startswith("QISKIT_IBM") or name.lower().endswith("_proxy"):
        del os.environ[name]
os.environ.update(
    HOME=_home.name,
    USERPROFILE=_home.name,
    PYTHONPATH=os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")])),
    IBM_CREDENTIALS_FILE=str(Path(_home.name, "empty.env")),
    USAGE_DATA_OPT_OUT="True",
    **dict.fromkeys(("IAM_URL", "GLOBAL_SEARCH_URL", "GLOBAL_CATALOG_URL"), "http://127.0.0.1:9"),
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command; returns its exit status, stdout and stderr."""
    from qhw.cli import main

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def service(monkeypatch):
    """The stand-in for IBM's service, with the client and the collector's clock pointed at it."""
    from qhw.execution import tracker
    from tests.support.standin import StandIn

    with StandIn() as standin:
        for name, value in standin.environment().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(tracker, "clock", standin.clock)
        yield standin
