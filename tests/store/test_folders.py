import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qhw
from qhw.common.errors import QhwWarning
from tests.support import small

RELEASED = sorted(path for path in Path(__file__).parent.glob("format-*/*") if path.is_dir())
MEASURED = [path for path in RELEASED if (path / "rounds").exists()]
FIXED = Path(__file__).parent / "format-1" / "fixed"


def get_equivalent_name(name, run):
    """Return the name under which `run` has a stored stage or array. Stored `raw` stages include the tolerance."""
    return name.replace("raw", "readout") if (run.results["mitigation"] or {}).get("tolerance") else name


@pytest.mark.parametrize("folder", RELEASED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_folders_of_released_formats_open_whole(folder):
    """These were written by a release, and must never be written again."""
    shutil.copytree(folder, "run")
    stored = qhw.load("run")
    assert stored.charts and stored.table.rows and qhw.compare(["run"]) and not qhw.status("run")["warnings"]
    before = [(run.kernels, run.results) for run in getattr(stored, "runs", [stored])]
    # When they were written, `shrink` clipped kernels this small, and left their entries as they were.
    uses_shrink = isinstance(stored, qhw.Result) and "psd: shrink" in Path("run/spec.yaml").read_text()
    again = qhw.analyze("run", overrides={"mitigation.psd": "clip"} if uses_shrink else {})
    for (arrays, results), run in zip(before, getattr(again, "runs", [again]), strict=True):
        assert run.kernels.keys() >= arrays.keys() and run.results.keys() >= results.keys()
        for name, array in arrays.items():  # every stage, and stderr
            if name[:2] == "y_":
                assert (run.kernels[name] == array).all()
            else:
                np.testing.assert_allclose(run.kernels[get_equivalent_name(name, run)], array, atol=1e-6, err_msg=name)
        assert run.results["cost"] == results["cost"] and run.results["circuit"] == results["circuit"]
        for name, stage in results["kernels"].items():
            for key in ("rmse", "gamma_max"):
                assert run.results["kernels"][get_equivalent_name(name, run)][key] == pytest.approx(
                    stage[key], abs=1e-6
                )
        verdict, old = run.results["verdict"], results["verdict"]
        for key in ("g", "g_identity") if old else ():
            # The bandwidth that matches gamma_max is solved only to a tolerance.
            assert verdict[key] == (old[key] and pytest.approx(old[key], rel=0.01)), key
        for key in ("g_upper", "g_noise_floor") if old else ():  # these now include the bias
            assert verdict[key] == old[key] or 0.8 < verdict[key] / old[key] < 1.6, key
        if old:  # on so few test rows, only a g near 1 is evidence of a match
            assert verdict["answer"] == (
                "classically matched" if verdict["g_upper"] < 2**0.5 or verdict["classical_kernel"] else "unresolved"
            )


@pytest.mark.parametrize("folder", MEASURED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_released_runs_are_found_again_and_can_be_raised(folder, service):
    shutil.copytree(folder, "run")
    before, jobs = qhw.load("run").kernels, qhw.load("run").results["cost"]["jobs"]
    with warnings.catch_warnings(action="ignore", category=QhwWarning):
        run = qhw.run("run/spec.yaml", "run")
    np.testing.assert_allclose(run.kernels[get_equivalent_name("raw_train", run)], before["raw_train"], atol=1e-9)
    assert len(qhw.status("run")["jobs"]) == jobs
    if folder.name != "infinite-shots":
        raised = qhw.run(
            "run/spec.yaml", "run", overrides={"shots.per_entry": 8000 if folder.name == "anchored" else 200}, yes=True
        )
        assert raised.results["cost"]["jobs"] == jobs + 1
    if folder.name != "head":
        assert len(qhw.predict("run", np.ones((2, 10 if folder.name == "regression" else 4)), yes=True)) == 2


def test_a_released_sweep_measures_nothing_again():
    shutil.copytree(FIXED.with_name("sweep"), "run")
    data = {"train": 10, "test": 4, "features": 2, "classes": ["versicolor", "virginica"]}
    spec = small(data=data, backend={"device": {"qubits": 5}}, shots=100, sweep={"mitigation.psd": ["clip", "flip"]})
    assert qhw.run(spec, "run").complete and len(qhw.status("run")["jobs"]) == 1


def test_a_newer_format_is_refused():
    shutil.copytree(FIXED, "run")
    Path("run/run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(qhw.InputError, match="Upgrade qhw"):
        qhw.analyze("run")


def without_a_key(value, data):
    """One value somewhere in a JSON document is removed, or replaced by one of another type."""
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if isinstance(value[key], dict | list) and value[key] and data.draw(st.booleans()):
        without_a_key(value[key], data)
    elif data.draw(st.booleans()):
        del value[key]
    else:
        value[key] = data.draw(st.sampled_from([None, "text", [], {}, -1]))
    return value


@settings(max_examples=120)
@given(st.data())
def test_no_mangled_folder_ends_in_a_traceback_or_a_wrong_kernel(data):
    shutil.rmtree("run", ignore_errors=True)
    shutil.copytree(FIXED, "run")
    expected = qhw.load("run").kernels
    file = data.draw(st.sampled_from(sorted(path for path in Path("run").rglob("*.*") if path.name[0] != ".")))
    content = file.read_bytes()
    at = data.draw(st.integers(0, len(content) - 1))
    mangled = [b"", content[:at], content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :]]
    if file.suffix == ".json":
        mangled.append(json.dumps(without_a_key(json.loads(content), data)).encode())
    file.write_bytes(data.draw(st.sampled_from(mangled)))
    if data.draw(st.integers(0, 9)) == 9:
        file.unlink()
    for command in (
        lambda: qhw.compare(["run"]),
        lambda: qhw.status("run"),
        lambda: qhw.predict("run", np.ones((1, 4))),
    ):
        try:
            command()
        except qhw.QhwError as error:
            assert "run" in str(error)
    try:
        found = qhw.analyze("run").kernels
    except qhw.QhwError as error:
        assert "run" in str(error)
    else:
        assert all(np.allclose(found[name], expected[name]) for name in ("ideal_train", "raw_train", "raw_test"))
