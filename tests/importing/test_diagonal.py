"""An imported diagonal that ran no gates: a planted survival of 0.7 under a diagonal of 0.95, and a real run."""

from pathlib import Path

import numpy as np
import pytest
from qiskit import qpy
from qiskit.circuit.library import zz_feature_map

import qhw
from tests.support import off_diagonal, outside_data

X = np.random.default_rng(0).normal(size=(30, 4))
IDEAL = qhw.ideal_kernel(qhw.IQP(bandwidth=0.3), X)


def planted(diagonal=0.95, ideal=IDEAL, shots=10**6):
    chances = (0.7 - 1 / 16) / (1 - 1 / 16) * (ideal - 1 / 16) + 1 / 16
    np.fill_diagonal(chances, diagonal)
    upper = np.triu(np.random.default_rng(1).binomial(shots, chances)) / shots
    np.savetxt("gram.csv", upper, delimiter=",")
    np.savetxt("ideal.csv", ideal, delimiter=",")
    return "gram.csv"


def warning(result):
    return " ".join(note for note in result.results["warnings"] if "--survival" in note)


def test_the_diagonal_is_never_vouched_for():
    assert "cannot vouch" in warning(qhw.import_counts(planted(0.7), "sound", ideal="ideal.csv", qubits=4))


def test_the_ideal_kernel_raises_the_doubt_and_changes_no_entry():
    with_it, without = (
        qhw.import_counts(planted(), name, ideal=ideal) for name, ideal in (("a", "ideal.csv"), ("b", None))
    )
    assert "an entry of 1 reads 0.70" in warning(with_it)
    assert (with_it.kernels["final_train"] == without.kernels["final_train"]).all()


def test_close_points_raise_the_doubt():
    np.save("x.npy", x := np.vstack([X, X[:2] + 0.002]))
    source = planted(ideal=qhw.ideal_kernel(qhw.IQP(bandwidth=0.3), x), shots=4000)
    assert "all but the same read 0.7" in warning(qhw.import_counts(source, "run", data="x.npy"))


def test_the_survival_and_the_shots_give_the_kernel_and_its_error_bars():
    result = qhw.import_counts(planted(shots=500), "run", survival=0.7, qubits=4, shots=500, ideal="ideal.csv")
    z = off_diagonal(result.kernels["rescaled_train"] - IDEAL) / off_diagonal(result.kernels["stderr_train"])
    assert abs(z.mean()) < 0.2 and z.std() == pytest.approx(1, abs=0.1) and not warning(result)
    assert result.results["intervals"]["gamma_max"]
    assert qhw.analyze("run").results["kernels"] == result.results["kernels"]


def test_a_survival_that_is_too_low_is_named():
    assert "too low" in str(qhw.import_counts(planted(), "run", survival=0.3).results["warnings"])


@pytest.mark.parametrize("suffix", ["qpy", "qasm"])
def test_a_transpiled_circuit_is_forecast_as_it_stands(suffix):
    from qiskit import qasm3, transpile
    from qiskit_ibm_runtime.fake_provider import FakeFez

    from qhw.importing.circuit import forecast_survival

    feature_map = transpile(
        zz_feature_map(4, entanglement="linear"), FakeFez(), initial_layout=range(4), seed_transpiler=0
    )
    with Path(f"map.{suffix}").open("wb") as file:
        qpy.dump(feature_map, file) if suffix == "qpy" else file.write(qasm3.dumps(feature_map).encode())
    gates, _, bits = forecast_survival(f"map.{suffix}", "fez", None)
    assert bits == 4 and -np.log(gates) / 24 == pytest.approx(0.012, rel=0.4)
    with pytest.raises(qhw.InputError, match="measures 4 qubits"):
        forecast_survival(f"map.{suffix}", "fez", 3)


def test_counts_take_the_survival_too(cli):
    lines = ["0,0,0,95", "0,0,1,5", "1,1,0,95", "1,1,1,5", "0,1,0,65", "0,1,1,35"]
    Path("counts.csv").write_text("\n".join(lines))
    assert cli("import", "counts.csv", "--out", "run", "--survival", 0.8)[0] == 0
    assert qhw.load("run").kernels["rescaled_train"][0, 1] == pytest.approx(0.5 + 0.15 * 0.5 / 0.3)
    assert cli("import", "counts.csv", "--out", "run", "--survival", 74)[0] == 2


def test_the_real_run_on_fez(tmp_path):
    folder = outside_data("fez-zz4")
    with (tmp_path / "map.qpy").open("wb") as file:
        qpy.dump(zz_feature_map(4, entanglement="linear"), file)

    def imported(**options):
        result = qhw.import_counts(folder / "twirled.csv", "run", ideal=folder / "ideal.csv", **options)
        return result.results["kernels"]["final"]["rmse"], warning(result)

    assert "too small" in warning(qhw.import_counts(folder / "twirled.csv", "bare"))
    assert imported()[0] > 0.035 and "reads 0.74" in imported()[1]
    assert imported(survival=0.74)[0] < 0.025 and imported(survival=0.74, qubits=4)[0] < 0.025
    error, said = imported(circuit="map.qpy", device="fez")
    assert error < 0.03 and "lost too little" in said
