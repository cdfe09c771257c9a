"""The minimal spec, for every bundled data set and built-in map: it runs, or the plan rejects it with a fix."""

import re
from functools import cache

import pytest

import qhw
from qhw.circuits.maps import _BUILDERS
from qhw.data.generators import IN_FIXED_ORDER
from qhw.data.sources import BUNDLED
from qhw.simulation.engines import IDEAL_ENGINES

SUGGESTED_SETTING = re.compile(r"\b((?:data|feature_map)\.\w+): (\d+|\[\w+\]|[a-z]+)")


def make_minimal_spec(source, kind):
    return {"data": {"source": source}, "feature_map": {"kind": kind}}


@cache
def plan_minimal_spec(source, kind):
    """Return the plan and the overrides that it took: none, or the setting that its rejection suggests."""
    spec = make_minimal_spec(source, kind)
    try:
        return qhw.plan(spec), []
    except qhw.InputError as error:
        overrides = ["=".join(SUGGESTED_SETTING.search(str(error)).groups())]
    return qhw.plan(spec, overrides=overrides), overrides


@pytest.mark.parametrize("kind", _BUILDERS)
@pytest.mark.parametrize("source", [*BUNDLED, *IN_FIXED_ORDER])
def test_plan_accepts_minimal_spec_with_its_suggested_fix(source, kind):
    plan, _ = plan_minimal_spec(source, kind)
    assert plan.simulation["method"] in IDEAL_ENGINES


@pytest.mark.parametrize("kind", _BUILDERS)
def test_run_completes_minimal_spec_that_plan_accepts(kind):
    _, overrides = plan_minimal_spec("iris", kind)
    assert qhw.run(make_minimal_spec("iris", kind), "run", overrides=overrides).complete


@pytest.mark.parametrize("kind", ["iqp", "classical_iqp"])
@pytest.mark.parametrize("source", ["breast_cancer", "digits"])
def test_plan_accepts_default_iqp_map_despite_outlier_rows(source, kind):
    _, overrides = plan_minimal_spec(source, kind)
    assert overrides == []
