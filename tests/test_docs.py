"""Every example in the README and the manual runs, in the order of its page."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import qhw
from qhw.spec import yamlfile
from tests.support import ROOT, reference, spec_tables

PAGES = [ROOT / "README.md", ROOT / "calibrations" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BASE = {"data": {"source": "iris"}, "feature_map": {"kind": "iqp"}}
# The stand-in simulates every twirl of every circuit, so its example is cut down.
TINY = ["--set", "data.train=6", "--set", "data.test=2", "--set", "shots.qpu_seconds=4"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def background():
    processes = []
    yield processes
    for process in reversed(processes):
        process.terminate()
        process.wait()


def _anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in _anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert not [page.name for page in (ROOT / "docs").glob("*.md") if f"](docs/{page.name}) |" not in readme]


@each_page
def test_examples_run(page, cli, service, background):
    text, names = page.read_text(encoding="utf-8"), {}
    shutil.copytree(ROOT / "calibrations", "calibrations")
    blocks = re.findall(r"```(\w+)\n(.*?)```", text.replace("scheduler-host", "127.0.0.1"), re.DOTALL)
    for name, content in (body.split("\n", 1) for language, body in blocks if language in ("csv", "qasm")):
        Path(name.split()[-1]).write_text(content)
    for language, body in blocks:
        if language == "python":
            exec(body, names)
        elif language == "yaml":
            assert qhw.run({**BASE, **yamlfile.parse(body, page.name).value}, small=True).complete
        for program, *arguments in (shlex.split(line, comments=True) for line in body.splitlines() if language == "sh"):
            if program == "dask":
                on_loopback = ["--host", "127.0.0.1"] * (arguments[0] == "worker") + [
                    "--dashboard-address",
                    "127.0.0.1:0",
                ]
                background.append(subprocess.Popen([sys.executable, "-m", "dask", *arguments[:-1], *on_loopback]))
            elif program == "qhw":
                tiny = [*TINY, *["--set", "backend.device=small"] * ("backend.kind=aer" not in arguments)]
                status, _, err = cli(*arguments, *tiny * ("hardware.yaml" in arguments))
                assert status == 0, err
            else:
                assert program == "make" and f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()


def test_the_reference_is_current_and_every_public_name_has_a_docstring():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page()


def test_the_spec_page_lists_every_key_of_the_models():
    assert spec_tables.PAGE.read_text(encoding="utf-8") == spec_tables.page()
    for model in spec_tables.SECTIONS.values():
        assert {name for name, field in model.model_fields.items() if not field.description} <= {"kind"}, model
