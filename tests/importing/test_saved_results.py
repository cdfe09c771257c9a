"""Results as Qiskit's and IBM's own code save them, against the counts that the same code reports."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit_ibm_runtime import RuntimeEncoder

import qhw
from tests.support.planted_layouts import list_test_pairs, list_training_pairs

X = np.random.default_rng(1).uniform(0, 1, (7, 2))
MAP = zz_feature_map(2, reps=1)


def overlap(i, j, /, **metadata):
    circuit = MAP.assign_parameters(X[i]).compose(MAP.assign_parameters(X[j]).inverse())
    circuit.measure_all()
    circuit.metadata = metadata
    return circuit


def sampled(pairs, named=False):
    circuits = [overlap(i, j, **({"i": int(i), "j": int(j)} if named else {})) for i, j in zip(*pairs)]
    result = StatevectorSampler(seed=np.random.default_rng(0)).run(circuits, shots=400).result()
    return result, np.array([pub.data.meas.get_counts().get("00", 0) / 400 for pub in result])


def saved(content, name="result.json"):
    Path(name).write_text(json.dumps(content, cls=RuntimeEncoder))
    return name


def raw(result):
    return np.vstack([result.kernels["raw_train"], result.kernels["raw_test"]])


def as_rest(result):
    registers = ({"samples": [hex(shot) for shot in pub.data.meas.array[:, 0]], "num_bits": 2} for pub in result)
    return {"results": [{"data": {"meas": register}} for register in registers]}


@pytest.mark.parametrize("shape", [lambda r: r, as_rest, lambda r: [pub.data.meas.get_counts() for pub in r]])
@pytest.mark.parametrize(("order", "point_count"), [("strict-upper", 5), ("upper", 5), ("square", 4)])
def test_each_shape_and_order_is_recognised(shape, order, point_count):
    pairs = tuple(np.transpose(list_training_pairs(point_count)[order]))
    result, hits = sampled(pairs)
    found = raw(qhw.import_counts(saved(shape(result)), "run", order=order))
    np.testing.assert_allclose(found[pairs], hits, atol=0.06 if order == "square" else 1e-12)


@pytest.mark.parametrize("twirling", [False, True])
def test_an_executors_reply_gives_the_clients_counts(service, twirling):
    from qiskit import transpile
    from qiskit_ibm_runtime import QiskitRuntimeService
    from qiskit_ibm_runtime.executor_sampler import Sampler

    from tests.support.standin import FREE

    backend, pairs = QiskitRuntimeService(instance=FREE).backend("ibm_small"), np.triu_indices(4, 1)
    circuits = transpile([overlap(i, j) for i, j in zip(*pairs)], backend, seed_transpiler=0)
    options = {"twirling": {"enable_gates": twirling, "enable_measure": twirling}, "max_execution_time": 100}
    options["environment"] = {"job_tags": ["own"]}
    counts = [pub.data.meas.get_counts() for pub in Sampler(backend, options).run(circuits, shots=256).result()]
    with zipfile.ZipFile("job.zip", "w") as download:
        download.writestr("job-abc-result.json", service.jobs["job000"].reply)
        download.writestr("job-abc-info.json", "{}")
    found = raw(qhw.import_counts("job.zip", "run", order="strict-upper"))
    np.testing.assert_allclose(found[pairs], [one.get("00", 0) / 256 for one in counts])


def test_pairs_in_the_metadata_need_no_order():
    pairs = np.array(np.triu_indices(5))[:, np.random.default_rng(0).permutation(15)]
    result, hits = sampled(pairs, named=True)
    np.testing.assert_allclose(raw(qhw.import_counts(saved(result), "run"))[*pairs], hits)


def test_import_counts_lists_candidates_when_layout_is_ambiguous():
    flat = saved([{"00": 96, "01": 4}] * 6)
    for expected in ("--order strict-upper --points 4", "--order upper --points 3"):
        with pytest.raises(qhw.InputError, match=expected):
            qhw.import_counts(flat, "run")
    assert raw(qhw.import_counts(flat, "run", order="upper")).shape == (3, 3)
    with pytest.raises(qhw.InputError, match="with --points 5"):
        qhw.import_counts(flat, "other", points=5)


@pytest.mark.parametrize("seed", range(5))
def test_a_lower_triangle_is_read_as_one(seed):
    ideal = qhw.ideal_kernel(qhw.IQP(bandwidth=0.3), np.random.default_rng(seed).normal(size=(12, 3)))
    rows = [[{"000": (hits := round(3000 * ideal[i, j])), "010": 4000 - hits} for j in range(i)] for i in range(12)]
    for name, content in (("nested", rows), ("flat", [counts for row in rows for counts in row])):
        found = raw(qhw.import_counts(saved(content), name))
        np.testing.assert_allclose(np.tril(found, -1), np.tril(0.75 * ideal, -1), atol=1e-3)


def test_a_test_block_may_run_either_way():
    ideal = qhw.ideal_kernel(qhw.IQP(bandwidth=0.3), np.random.default_rng(0).normal(size=(14, 3)))[:, :10]
    np.savetxt("train.csv", ideal[:10], delimiter=",")
    for name, entries in (("rows", ideal[10:]), ("columns", ideal[10:].T)):
        test = saved([{"000": (hits := round(4000 * entry)), "010": 4000 - hits} for entry in entries.ravel()])
        np.testing.assert_allclose(raw(qhw.import_counts("train.csv", name, test=test)), ideal, atol=1e-3)


def test_a_test_block_comes_after_beside_or_below():
    pairs = tuple(np.transpose(list_training_pairs(4)["upper"] + list_test_pairs(4, 3)["test-rows"]))
    result, hits = sampled(pairs)
    counts = [pub.data.meas.get_counts() for pub in result]
    Path("y.txt").write_text("a\nb\na\nb\na\nb\na\n")
    after = qhw.import_counts(saved(counts), "after", points=4, order="upper,test-rows", labels="y.txt")
    np.testing.assert_allclose(raw(after)[pairs], hits)
    assert (
        after.results["data"] == {"train": 4, "test": 3} and after.results["kernels"]["final"]["test_score"] is not None
    )
    for name, block in (("train", raw(after)[:4]), ("test", raw(after)[4:]), ("tall", raw(after))):
        np.savetxt(f"{name}.csv", block, delimiter=",")
    lines = [f"{i},{j},{round(400 * hit)},400" for i, j, hit in zip(*pairs, hits)]
    Path("hits.csv").write_text("\n".join(["i,j,hits,shots", *lines]))
    Path("test-hits.csv").write_text("\n".join(["i,j,hits,shots", *lines[10:]]))
    train, test = saved(counts[:10], "train.json"), saved(counts[10:], "test.json")
    ways = [
        (train, test),
        (train, "test.csv"),
        ("train.csv", test),
        ("train.csv", "test.csv"),
        ("train.csv", "test-hits.csv"),
    ]
    for at, (source, block) in enumerate([*ways, ("tall.csv", None), ("hits.csv", None)]):
        result = qhw.import_counts(source, f"run{at}", test=block, order="upper,test-rows")
        np.testing.assert_allclose(raw(result), raw(after), err_msg=str(at))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"00": 0.5, "11": 0.2}]', "no probabilities that add up to 1"),
        ('[{"0x0": 5}, {"0x3": 5}, {"0x0": 1}]', "--qubits"),
        ('[{"00": 5}, {"000": 5}]', "2 and 3 bits"),
        ('{"backend": "ibm_fez"}', "neither a Sampler's result"),
        ('{"__type__": "PrimitiveResult", "__value__": {"pub_results": [{}]}}', "not a whole saved result"),
        ('[{"00": NaN}]', "no counts of shots"),
        ("[" * 100_000, "not a whole saved result"),
        ("[]", "no circuits"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_result_is_refused_with_the_cause(content, message):
    Path("result.json").write_text(content)
    with pytest.raises(qhw.InputError, match=rf"^result\.json: .*{message}"):
        qhw.import_counts("result.json", "run")
