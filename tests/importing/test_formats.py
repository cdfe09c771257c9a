"""Named matrices, tables of pair values, vendors' results, and the limits on each."""

import base64
import io
import tracemalloc
import uuid
import zlib
from pathlib import Path

import numpy as np
import pytest

import qhw
from qhw.importing import saved_results
from qhw.importing.kernels import read_ideal
from tests.support.importing import SHOT_COUNT, create_counts, create_kernel, read_kernel, write_json

KERNEL, OTHER_KERNEL = create_kernel(9)[:, :6], create_kernel(9, seed=1)[:, :6]
PAIRS = [(int(i), int(j)) for i, j in zip(*np.triu_indices(6))]


def write_matrices(suffix, **matrices):
    np.savez("result.npz", **matrices)
    write_json({"backend": "a", **{name: matrix.tolist() for name, matrix in matrices.items()}})
    return f"result.{suffix}"


def write_table(header, format_lines, pairs=PAIRS):
    Path("pairs.csv").write_text("\n".join([header, *(format_lines(*pair) for pair in pairs)]))
    return "pairs.csv"


@pytest.mark.parametrize("suffix", ["json", "npz"])
@pytest.mark.parametrize("names", [("K_train", "K_test"), ("Ktrain", "Ktest"), ("gram", "test_matrix")])
def test_read_measured_pairs_named_matrices(suffix, names):
    features = {"X_train": np.full((6, 2), 0.5), "X_test": np.full((3, 2), 0.5), "y_train": np.arange(6)}
    source = write_matrices(suffix, **features, **dict(zip(names, (KERNEL[:6], KERNEL[6:].T))))
    np.testing.assert_allclose(read_kernel(source).gram.shares, KERNEL)


def test_read_measured_selects_one_of_several_named_kernels():
    blocks = {"hardware": KERNEL, "ideal": OTHER_KERNEL}
    source = write_json({name: {"train": k[:6].tolist(), "test": k[6:].tolist()} for name, k in blocks.items()})
    with pytest.raises(qhw.InputError, match=r"--kernel one of 'hardware\.train', 'ideal\.train'"):
        read_kernel(source)
    np.testing.assert_allclose(read_kernel(source, kernel="hardware.train").gram.shares, KERNEL)
    np.testing.assert_allclose(read_ideal(Path(source), (9, 6), None), OTHER_KERNEL)


def test_read_measured_reads_unnamed_json_matrices():
    source, test = write_json(KERNEL[:6].tolist()), write_json(KERNEL[6:].tolist(), "test.json")
    np.testing.assert_allclose(read_kernel(source, test=test).gram.shares, KERNEL)


@pytest.mark.parametrize("first_row", [[None] * 6, ["n/a"] + [0.5] * 5, [0.5]])
def test_read_measured_rejects_damaged_named_test_block(first_row):
    source = write_json({"K_train": KERNEL[:6].tolist(), "K_test": [first_row, *KERNEL[7:].tolist()]})
    with pytest.raises(qhw.InputError, match=r"\[K_test\]:1.*missing value"):
        read_kernel(source)


def test_read_measured_rejects_test_block_among_test_points():
    with pytest.raises(qhw.InputError, match="3 rows and 3 columns"):
        read_kernel(write_matrices("npz", K_train=KERNEL[:6], K_test=KERNEL[:3, :3]))


@pytest.mark.parametrize(
    ("header", "format_lines"),
    [
        ("i,j,hardware", lambda i, j: f"{i},{j},{KERNEL[i, j]}"),
        ("", lambda i, j: f"{j + 1},{i + 1},{KERNEL[i, j]}"),
        ("row;col;job;value", lambda i, j: f"{i};{j};job {i};{KERNEL[i, j]}".replace(".", ",")),
        ("i,j,bitstring,probability", lambda i, j: f"{i},{j},00,{KERNEL[i, j]}\n{i},{j},01,{1 - KERNEL[i, j]}"),
    ],
    ids=["named", "no header", "decimal commas", "outcomes"],
)
def test_read_measured_reads_pair_values(header, format_lines):
    np.testing.assert_allclose(read_kernel(write_table(header, format_lines)).gram.shares, KERNEL[:6])


def test_read_measured_takes_shots_from_pair_value_table():
    gram = read_kernel(write_table("i,j,shots,k", lambda i, j: f"{i},{j},{100 + i},{KERNEL[i, j]}")).gram
    assert gram.shots[2, 4] == 102


@pytest.mark.parametrize(
    ("header", "format_lines"),
    [
        ("i,j,other,fez", lambda i, j: f"{i},{j},{OTHER_KERNEL[i, j]},{KERNEL[i, j]}"),
        ("i,j,device,k", lambda i, j: f"{i},{j},other,{OTHER_KERNEL[i, j]}\n{i},{j},fez,{KERNEL[i, j]}"),
        (
            "device,i,j,bitstring,count",
            lambda i, j: "\n".join(
                f"{name},{i},{j},{bits},{count}"
                for name, kernel in (("other", OTHER_KERNEL), ("fez", KERNEL))
                for bits, count in create_counts(kernel[i, j]).items()
            ),
        ),
    ],
    ids=["columns", "values", "counts"],
)
def test_read_measured_selects_one_of_several_kernels_in_table(header, format_lines):
    with pytest.raises(qhw.InputError, match="--kernel one of 'other', 'fez'"):
        read_kernel(write_table(header, format_lines))
    np.testing.assert_allclose(read_kernel("pairs.csv", kernel="fez").gram.shares, KERNEL[:6])


@pytest.mark.parametrize(
    ("pairs", "scale", "expected"),
    [
        (PAIRS, 100, r"pairs\.csv:2.*no overlap"),
        ([*PAIRS, (0, 1)], 1, r"pairs\.csv:23.*each pair once"),
        (PAIRS[:1] + PAIRS[2:], 1, "1 of its 15 pairs"),
    ],
)
def test_read_measured_rejects_invalid_pair_values(pairs, scale, expected):
    with pytest.raises(qhw.InputError, match=expected):
        read_kernel(write_table("i,j,k", lambda i, j: f"{i},{j},{scale * KERNEL[i, j]}", pairs))


def create_braket_result(schema_name, **fields):
    return {"braketSchemaHeader": {"name": f"braket.task_result.{schema_name}", "version": "1"}, **fields}


def list_braket_shots(frequency):
    counts = create_counts(frequency)
    return [[0, 0, 0]] * counts["000"] + [[1, 1, 0]] * counts["011"]


def create_braket_program_set(frequencies):
    executables = [
        create_braket_result("program_set_executable_result", inputsIndex=index, measurements=list_braket_shots(value))
        for index, value in enumerate(frequencies)
    ]
    program = create_braket_result("program_result", executableResults=executables[::-1])
    return create_braket_result("program_set_task_result", programResults=[program])


# The outcome other than all zeros has the first two of three qubits set.
VENDOR_FORMATS = {
    "ionq probabilities": lambda values: [{"0": p, "3": 1 - p} for p in values],
    "ionq histograms": lambda values: [dict(zip("03", create_counts(p).values())) for p in values],
    "ionq child jobs": lambda values: {str(uuid.UUID(int=99 - i)): {"0": p, "3": 1 - p} for i, p in enumerate(values)},
    "ionq registers": lambda values: [
        {"probabilities": {"registers": {"output_all": {"000": p, "011": 1 - p}}}} for p in values
    ],
    "braket measurements": lambda values: [
        create_braket_result("gate_model_task_result", measurements=list_braket_shots(p)) for p in values
    ],
    "braket probabilities": lambda values: [
        create_braket_result("gate_model_task_result", measurementProbabilities={"000": p, "110": 1 - p})
        for p in values
    ],
    "braket program set": create_braket_program_set,
}


@pytest.mark.parametrize("name", VENDOR_FORMATS)
def test_read_measured_reads_vendor_result_as_counts(name):
    source = write_json(VENDOR_FORMATS[name]([KERNEL[pair] for pair in PAIRS]))
    measured = read_kernel(source, order="upper", qubits=3, shots=SHOT_COUNT)
    np.testing.assert_allclose(measured.gram.shares, KERNEL[:6])
    assert measured.counts.outcomes.tolist() == [[0, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize("shot_count", [None, 7])
def test_read_measured_keeps_probabilities_when_counts_are_fractional(shot_count):
    source = write_json(VENDOR_FORMATS["ionq probabilities"]([KERNEL[pair] for pair in PAIRS]))
    np.testing.assert_allclose(read_kernel(source, order="upper", qubits=3, shots=shot_count).gram.shares, KERNEL[:6])


def test_read_circuits_reads_all_keys_as_decimal_when_one_is():
    circuits = saved_results.read_circuits(Path(), [{"10": 5}, {"2": 5}], 4, None)
    assert circuits[0].bits.tolist() == [[0, 1, 0, 1]]


def write_repeated_pairs(kernels):
    def create_result(kernel, pair):
        samples = ["0x0"] * (hit_count := round(SHOT_COUNT * kernel[pair])) + ["0x3"] * (SHOT_COUNT - hit_count)
        return {"data": {"c": {"samples": samples, "num_bits": 3}}, "metadata": {"pair": pair}}

    return write_json({"results": [create_result(kernel, pair) for pair in PAIRS for kernel in kernels]})


def test_read_measured_separates_repeated_pairs_when_they_disagree():
    with pytest.raises(qhw.InputError, match="--kernel one of '1', '2', 'sum'"):
        read_kernel(write_repeated_pairs([OTHER_KERNEL, KERNEL]))
    np.testing.assert_allclose(read_kernel("result.json", kernel="2").gram.shares, KERNEL[:6])


def test_read_measured_adds_repeated_pairs_when_they_agree():
    assert read_kernel(write_repeated_pairs([KERNEL, KERNEL])).gram.shots[0, 1] == 2 * SHOT_COUNT


def create_executor_reply(shape):
    return {"schema_version": "v0.1", "data": [{"results": {"c": {"data": "AA==", "dtype": "bool", "shape": shape}}}]}


def create_encoded_result(packed):
    np.save(buffer := io.BytesIO(), packed)
    array = {"__value__": base64.b64encode(zlib.compress(buffer.getvalue())).decode()}
    fields = {"c": {"__value__": {"array": array, "num_bits": 8}}}
    return {"__type__": "SamplerPubResult", "__value__": {"data": {"__value__": {"fields": fields}}}}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([{"0": 0.5, "9": 0.5}], "outcome '9' has over 3 bits"),
        ([create_braket_result("x", failureMetadata={"failureReason": "offline"})], "offline"),
        (create_braket_result("x", programResults=["programs/0/results.json"]), "only refers to files"),
        ({"results": [{"data": {"c": {"samples": ["0x0"], "num_bits": 10**10}}}]}, "1 to 1000 bits"),
        (create_executor_reply([10**9, 0, 1]), "at least one shot"),
        (create_executor_reply([10**6, 10**6, 1]), "past the limit"),
        (create_encoded_result(np.zeros((20_000, 1), np.uint8)), "past the limit"),
        (create_encoded_result(np.zeros((200_000, 1), np.uint8)), "unpacks to more than the limit"),
        ([{"0": 5}] * 101, "limit of 100 circuits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_measured_rejects_invalid_or_oversized_result(content, expected, monkeypatch):
    monkeypatch.setattr(saved_results, "MAX_BYTES", 100_000)
    monkeypatch.setattr(saved_results, "MAX_CIRCUIT_COUNT", 100)
    with pytest.raises(qhw.InputError, match=rf"^result\.json: .*{expected}"):
        read_kernel(write_json(content), qubits=3)


@pytest.mark.parametrize("header", ["i,j,bitstring,count", "i,j,shots,k"])
def test_read_measured_rejects_large_index_before_allocating(header):
    source = write_table(header, lambda i, j: f"{i},{j},1,1", [(0, 1), (19_998, 19_999)])
    tracemalloc.start()
    try:
        with pytest.raises(qhw.InputError, match="Give every pair"):
            read_kernel(source)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 100_000_000
