import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, small, write_spec


def test_from_init_to_a_report(cli):
    assert cli("init")[0] == 0 and cli("init")[0] == 2
    planned = json.loads(cli("plan", "demo.yaml", "--json")[1])
    status, out, err = cli("run", "demo.yaml", "--out", "a")
    assert status == 0 and "simulated ibm_kingston" in out and "Simulating" in err and Path("a/report.html").exists()
    results = json.loads(cli("analyze", "a", "--json")[1])
    assert results["cost"].items() <= planned["cost"].items() and results["circuit"] == planned["circuit"]
    assert results["kernels"]["final"]["rmse"] < 0.1 * results["kernels"]["raw"]["rmse"]
    cli("run", "demo.yaml", "--out", "b", "--set", "backend.kind=exact")
    rows = json.loads(cli("compare", "b", "a", "--json")[1])
    assert rows[1]["rmse_from_first"] == pytest.approx(rows[1]["rmse"]) and "gamma_max" in cli("compare", "a", "b")[1]
    assert "collected" in cli("status", "a")[1] and "Cancelled 0" in cli("cancel", "a")[1]


@pytest.mark.parametrize(
    "arguments",
    [
        "run none.yaml",
        "run spec.yaml --set seed",
        "rnu",
        "analyze none",
        "status .",
        "init nonesuch",
        "calibrations show fezz",
        "predict . spec.yaml",
        "run spec.yaml --out spec.yaml",
    ],
)
def test_wrong_arguments_exit_with_2(cli, arguments):
    write_spec(small())
    status, out, err = cli(*arguments.split())
    assert status == 2 and not out and "Error" in err


@pytest.mark.parametrize(("arguments", "status"), [("--help", 0), ("schema", 0), ("run bad.yaml", 2)])
def test_help_and_spec_errors_need_no_heavy_library(arguments, status):
    write_spec(small(sede=1), "bad.yaml")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "qhw", *arguments.split()], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status and "click" in loaded and not loaded & {"qiskit", "sklearn", "scipy"}


def test_calibrations(cli):
    assert "kingston" in cli("calibrations", "list")[1] and "cz error" in cli("calibrations", "show", "FakeFez")[1]
    assert cli("calibrations", "save", "fez")[0] == 2  # no account
    assert cli("calibrations", "save", "fez", "--snapshot", "--out", "day.json")[0] == 0
    assert cli("calibrations", "show", "day.json", "--json")[1] == cli("calibrations", "show", "fez", "--json")[1]
    assert cli("calibrations", "save", "torino", "--snapshot", "--out", "day.json")[0] == 2
    Path("day.json").write_text(Path("day.json").read_text().replace("t1_us", "T1_us", 1))
    assert "Did you mean 't1_us'" in cli("calibrations", "show", "day.json")[2]
    example = ROOT / "calibrations" / "example-line.json"
    assert cli("run", write_spec(small(backend={"device": str(example), "pack": "auto"})))[0] == 0
