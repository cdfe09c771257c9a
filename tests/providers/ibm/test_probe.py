"""The probe against planted faults, which the stand-in adds on top of Aer's own noise."""

import numpy as np
import pytest

import qhw
from qhw.devices.snapshots import read_calibration
from tests.support import normal, write_spec
from tests.support.backends import Lab


@pytest.fixture
def three(spec):
    return {**spec, "backend": {"kind": "ibm", "device": "small", "pack": 3}}


def answers(probe):
    return {name: finding["answer"] for name, finding in probe.results["findings"].items()}


def busy_qubits(circuit):
    return {circuit.find_bit(qubit).index for item in circuit.data if item.name == "cz" for qubit in item.qubits}


def test_a_sound_device_shows_no_fault(service, three, cli):
    service.times_shots = True
    status, said, _ = cli("probe", write_spec(three), "--out", "probe", "--yes")
    probe = qhw.probe("spec.yaml", "probe")
    found = probe.results["findings"]
    assert status == 0 and len(service.jobs) == 2 and probe.results["qpu_seconds"] == service.charged <= 10
    assert answers(probe) | {"twirling": 0, "decoupling": 0} == {
        "pace": True, "survival": True, "crosstalk": False, "twirling": 0, "decoupling": 0, "delay": True
    }  # fmt: skip
    assert found["pace"]["seconds_a_shot"] == pytest.approx(263e-6, rel=0.01) and not found["delay"]["error_found"]
    assert "rep_delay_us: 50" in said and [job.delay_us for job in service.jobs.values()] == pytest.approx([250, 50])
    assert any(
        "x" in item.circuit.count_ops() and "delay" in item.circuit.count_ops()
        for item in service.jobs["job001"].program.items
    )
    assert qhw.plan(three, overrides={f"backend.{key}": value for key, value in probe.results["backend"].items()})
    assert qhw.status("probe")["charged_seconds"] == service.charged


def test_a_dead_region_is_found_and_rehearsed(service, three):
    dead = qhw.plan(three).circuit["regions"][1]
    service.spoils = lambda job, circuit, qubit: 0.5 * (qubit in dead and qubit in busy_qubits(circuit))
    probe = qhw.probe(three, "probe", yes=True)
    regions = probe.results["findings"]["survival"]["regions"]
    assert [region["qubits"] for region in regions if not region["works"]] == [dead]
    assert answers(probe)["crosstalk"] is not True
    rehearsal = {"backend": {"kind": "aer", "device": str(probe.calibration), "layout": dead}, "shots": 1000}
    assert qhw.run({**three, **rehearsal}).kernels["raw_train"].diagonal().mean() < 0.4


def test_crosstalk_is_found_and_rehearsed(service, three):
    service.spoils = lambda job, circuit, qubit: 0.08 * (len(busy_qubits(circuit)) > 2)
    probe = qhw.probe(three, "probe", yes=True)
    found = probe.results["findings"]
    assert found["crosstalk"]["answer"] and found["crosstalk"]["change"] == pytest.approx(-0.2, abs=0.06)
    assert not found["survival"]["dead"] and not found["delay"]["error_found"]

    def rehearsed(pack):
        backend = {"kind": "aer", "device": str(probe.calibration), "pack": pack}
        return np.mean(
            [
                r["survival"]
                for r in qhw.run({**three, "backend": backend, "shots": "exact"}).results["mitigation"]["regions"]
            ]
        )

    assert rehearsed(3) == pytest.approx(0.92**2 * 0.985, abs=0.025) and rehearsed(1) > 0.93


def test_a_preparation_error_is_found_and_rehearsed(service, three):
    service.spoils = lambda job, circuit, qubit: 0.03 * (job.delay_us < 100)
    probe = qhw.probe(three, "probe", yes=True)
    delay = probe.results["findings"]["delay"]
    assert delay["answer"] is False and delay["preparation_error"] == pytest.approx(0.03, abs=0.006)
    assert "rep_delay_us" not in probe.results["backend"] and answers(probe)["twirling"] is not True
    assert read_calibration(probe.calibration).observed.preparation_error == delay["preparation_error"]


@pytest.mark.parametrize("pace", [2.5, 10])
def test_a_slow_device_costs_a_probe_no_more_than_ten_seconds(service, three, pace):
    service.shot_slowness = pace
    if pace == 10:
        with pytest.raises(qhw.QhwError, match="far slower"):
            qhw.probe(three, "probe", yes=True)
    else:
        probe = qhw.probe(three, "probe", yes=True)
        assert answers(probe)["pace"] is False and "did not fit" in probe.results["findings"]["delay"]["text"]
        assert read_calibration(probe.calibration).observed.pace == pytest.approx(2.5, abs=0.5)
    assert service.charged <= 10


def test_a_probe_needs_consent_and_leaves_nothing_without_it(service, three, tmp_path):
    with pytest.raises(qhw.InputError, match="consent"):
        qhw.probe(three, "probe")
    assert not service.jobs and not (tmp_path / "probe").exists()


def test_it_sees_that_twirling_helps_under_the_field_profile_only():
    spec = normal(20, 5, 0.3, backend={"device": "fez"})
    stated, field = (
        qhw.probe(spec, name, overrides={"backend.noise.profile": name}) for name in ("calibration", "field")
    )
    assert answers(field)["twirling"] and answers(stated)["twirling"] is not True and "simulated" in str(field)
    assert read_calibration(field.calibration).observed.coherent >= 0.4
    on_probed = {"backend.device": str(field.calibration)}
    truth, rehearsed = (
        qhw.plan(spec, overrides=keys).forecast for keys in ({"backend.noise.profile": "field"}, on_probed)
    )
    assert rehearsed["survival"] == pytest.approx(truth["survival"], abs=0.03)


def test_any_qiskit_backend_can_be_probed(spec):
    probe = qhw.probe({**spec, "backend": {"kind": "qiskit", "device": Lab(noisy=True)}}, "probe", yes=True)
    assert answers(probe)["survival"] and answers(probe)["pace"] is None and probe.results["qpu_seconds"] <= 10


def test_a_cancelled_probe_goes_on_when_asked(service, three):
    service.queue_seconds = 400
    for _ in range(2):
        service.clock.sleep(1000)
        assert not qhw.probe(three, "probe", yes=True, wait=False).complete
    qhw.cancel("probe")
    with pytest.raises(qhw.QhwError, match="resend-cancelled"):
        qhw.probe(three, "probe", yes=True)
    with pytest.raises(qhw.QhwError, match="not known yet"):
        qhw.probe(three, "probe", yes=True, resend_cancelled=True)
    service.clock.sleep(1000)
    probe = qhw.probe(three, "probe", yes=True, resend_cancelled=True)
    assert answers(probe)["delay"] and probe.results["qpu_seconds"] == service.charged <= 10
