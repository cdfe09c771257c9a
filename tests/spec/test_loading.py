import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qhw
from qhw.spec.loading import json_schema, load_spec
from tests.support import ROOT

BASE = "data:\n  source: iris\nfeature_map:\n  kind: iqp\n"


def load(text, *overrides, encoding="utf-8"):
    Path("s.yaml").write_bytes(text.encode(encoding))
    return load_spec("s.yaml", overrides)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("  bandwith: 0.2", ["s.yaml:5", "Did you mean 'bandwidth'"]),
        ("  bandwidth: -1", ["s.yaml:5", "is -1", "greater than 0"]),
        ("  bandwidth: 0,2", ["s.yaml:5", "decimal point"]),
        ("  bandwidth: {gama_max: 0.3}", ["s.yaml:5", "Did you mean 'gamma_max'"]),
        ("  bandwidth: .nan", ["s.yaml:5", "finite"]),
        ("  entanglement: full", ["unknown key 'feature_map.entanglement'"]),
        ("mitigation:\n  raedout: m3", ["s.yaml:6", "Did you mean 'readout'"]),
        ("mitigation: {psd: clpi}", ["s.yaml:5", "'clpi'", "Did you mean 'clip'"]),
        ("backend: {twirling: no}", ["s.yaml:5", "'no'", "boolean"]),
        ("backend: aer", ["s.yaml:5", "mapping"]),
        ("device: fez", ["It belongs under 'backend'"]),
        ("shots: {per_entry: 10, total: 100}", ["s.yaml:5", "rival budgets"]),
        ("backend: {kind: ibm}\nshots: exact", ["s.yaml:6", "infinitely many"]),
        ("seed: 1\nseed: 2", ["s.yaml:6", "duplicate"]),
        ("\tseed: 1", ["s.yaml:5", "tabs"]),
        ("name: !!python/object/apply:os.getcwd []", ["s.yaml:5", "not valid YAML"]),
        ("name: " + "[" * 5000, ["nested deeper"]),
        ("name: &a [*a]", ["aliases"]),
        (
            "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)),
            ["aliases"],
        ),
        ("#" * 300_000, ["limit"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_give_place_value_and_remedy(extra, expected):
    with pytest.raises(qhw.InputError) as error:
        load(BASE + extra)
    assert all(part in str(error.value) for part in expected), str(error.value)


def test_a_misspelt_kind_and_a_missing_section():
    with pytest.raises(qhw.InputError, match=r"s\.yaml:3.*Did you mean 'iqp'"):
        load(BASE.replace("iqp", "IQP"))
    with pytest.raises(qhw.InputError, match="lacks 'feature_map'"):
        load("data: {source: iris}")


def test_yaml_is_version_1_2():
    spec = load(BASE + "  bandwidth: 1e-3\nname: no\nshots: {total: 1e6}")
    assert (spec.feature_map.bandwidth, spec.name, spec.shots.total) == (0.001, "no", 1_000_000)
    assert load(BASE + "name: 2027-01-02").name == "2027-01-02"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_text(encoding):
    assert load((BASE + "name: Größe").replace("\n", "\r\n"), encoding=encoding).name == "Größe"


def test_overrides_replace_a_budget_and_are_named_in_errors():
    spec = load(BASE + "shots: {per_entry: 9, max_qpu_seconds: 5}", "shots.qpu_seconds=3", "backend.noise.gates=2")
    assert (spec.shots.per_entry, spec.shots.qpu_seconds, spec.shots.max_qpu_seconds) == (None, 3, 5)
    assert spec.backend.noise.gates == 2
    with pytest.raises(qhw.InputError, match=r"override backend\.devise.*'device'"):
        load(BASE, "backend.devise=fez")


def test_paths_are_relative_to_the_spec(tmp_path):
    Path("in").mkdir()
    Path("in/s.yaml").write_text(BASE.replace("iris", "rows.csv") + "sweep: {backend.device: [fez, ../day.json]}")
    spec = load_spec("in/s.yaml")
    assert spec.data.source == str(tmp_path / "in" / "rows.csv")
    assert spec.sweep["backend.device"] == ["fez", str(tmp_path / "day.json")]


def test_dicts_and_models_take_numpy_values():
    spec = load_spec({"data": {"source": "iris", "train": np.int64(9)}, "feature_map": qhw.ZZ(reps=1)})
    assert load_spec(spec) == spec and spec.data.train == 9 and spec.feature_map.kind == "zz"


def test_the_schema_names_every_section():
    assert set(json.loads(json.dumps(json_schema()))["properties"]) == set(qhw.Experiment.model_fields)


@given(st.data())
def test_no_mangled_spec_ends_in_a_traceback(data):
    text = (ROOT / "experiments" / "noise-study.yaml").read_text()
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        text = (
            text[:at]
            + data.draw(st.text(" \n\t:-[]{}&*!?,'\"#%@0é\x00", max_size=3))
            + text[at + data.draw(st.integers(0, 9)) :]
        )
    try:
        assert isinstance(load(text), qhw.Experiment)
    except qhw.InputError as error:
        assert "s.yaml" in str(error)
