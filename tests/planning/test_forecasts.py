"""What a plan says, against the runs that it describes."""

import numpy as np
import pytest

import qhw
from tests.support import normal, small, write_spec

WINE = {"source": "wine", "train": 40, "test": 30, "features": 4}


def final(spec, **overrides):
    return qhw.run(spec, overrides=overrides).results["kernels"]["final"]


@pytest.mark.parametrize(
    ("kernel", "target"),
    [
        ({}, 0.005),
        ({"outer": "polynomial", "offset": 1}, 0.05),
        ({"outer": "exponential"}, 0.006),
        ({"kind": "projected"}, 0.004),
    ],
)
def test_a_target_error_is_met(kernel, target):
    assert 0.6 < final(normal(30, 4, 0.5, kernel=kernel, shots={"target_error": target}))["rmse"] / target < 1.25


def test_a_flat_kernel_has_a_small_error_and_no_score():
    flat, useful = (small(data=WINE, feature_map={"kind": "iqp", "bandwidth": b}, compare=[]) for b in (0.005, 0.15))
    plans = [qhw.plan(spec).forecast for spec in (flat, useful)]
    assert plans[0]["rmse"] < plans[1]["rmse"] and plans[0]["cv_score"] < 0.6 < 0.85 < plans[1]["cv_score"]
    for spec, forecast in zip((flat, useful), plans):
        kernels = qhw.run(spec).results["kernels"]
        assert forecast["cv_score"] == pytest.approx(kernels["final"]["cv_score"], abs=0.15)
        assert (forecast["cv_score_ideal"], forecast["gamma_max"]) == pytest.approx(
            (kernels["ideal"]["cv_score"], kernels["ideal"]["gamma_max"])
        )
    advised = float(plans[0]["concentration"].rpartition("bandwidth of ")[2].rstrip("."))
    assert final(flat, **{"feature_map.bandwidth": advised})["test_score"] > final(flat)["test_score"] + 0.2


def test_a_list_of_bandwidths_is_chosen_from_by_what_the_shots_resolve():
    spec = small(data=WINE, feature_map={"kind": "iqp", "bandwidth": [0.01, 0.1]}, compare=[])
    chosen = [
        qhw.run(spec, overrides={"backend.kind": kind}).results["feature_map"]["bandwidth"] for kind in ("exact", "aer")
    ]
    assert chosen == [0.01, 0.1]


def test_the_noise_budget_is_what_removing_each_source_leaves():
    spec = normal(30, 5, 0.4, backend={"noise": {"relaxation": 3}, "pack": 3}, shots={"per_entry": 3000, "folded": 0})
    without, whole = qhw.plan(spec).forecast["without"], final(spec)["rmse"]
    removed = {
        "readout": {"backend.noise.readout": 0},
        "relaxation": {"backend.noise.relaxation": 0},
        "shots": {"shots": {"exact": True, "folded": 0}},
    }
    for source, overrides in removed.items():
        assert without[source] == pytest.approx(final(spec, **overrides)["rmse"], rel=0.35), source
    assert without["relaxation"] < 0.8 * whole < without["readout"]


def test_a_sweeps_plan_has_every_point(cli):
    spec = small(sweep={"feature_map.bandwidth": [0.1, 0.6], "shots.per_entry": [100, 10_000]})
    points = qhw.plan(spec).by_point
    alone = [qhw.plan({**spec, "sweep": None}, overrides=point["values"]).headline for point in points]
    assert len(points) == 4 and [{**point, "values": 0} for point in points] == [{**one, "values": 0} for one in alone]
    assert cli("plan", write_spec(spec))[1].count("10000") == 2


@pytest.mark.parametrize("uneven", [{"landmarks": 8}, {"pilot": 0.3}])
def test_the_plan_says_when_uneven_shots_lose(uneven):
    spec = small(data={"train": 40}, feature_map={"kind": "iqp", "bandwidth": 0.6}, shots={"qpu_seconds": 60})
    assert "forecast to lose" in str(qhw.plan({**spec, "shots": {"qpu_seconds": 60, **uneven}}).warnings)
    lost, even = (
        np.mean([final({**spec, "shots": {"qpu_seconds": 60, "seed": seed, **keys}})["rmse"] for seed in range(4)])
        for keys in (uneven, {})
    )
    assert lost > even
