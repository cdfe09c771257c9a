"""Layout inference against planted layouts, and against real kernels with their pairs removed."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import qhw
from qhw.importing.layouts import enumerate_layouts
from qhw.spec.imports import TEST_ORDERS, TRAINING_ORDERS, CircuitOrder, parse_order
from tests.support import outside_data
from tests.support.importing import create_counts, create_kernel, read_kernel, write_json
from tests.support.planted_layouts import (
    RIGHT,
    UNLISTED_ORDERS,
    WRONG,
    infer_planted_layout,
    infer_planted_test_order,
    list_test_pairs,
    list_training_pairs,
)

KERNEL = create_kernel(32)
IS_ENTRY = ~np.eye(16, dtype=bool)


def write_circuits(pairs, kernels=(KERNEL,), name="result.json"):
    return write_json([create_counts(kernel[pair]) for kernel in kernels for pair in pairs], name)


@pytest.mark.parametrize("order", TRAINING_ORDERS)
def test_read_measured_infers_training_order(order):
    actual = read_kernel(write_circuits(list_training_pairs(16)[order])).gram.shares
    np.testing.assert_allclose(actual[IS_ENTRY], KERNEL[:16, :16][IS_ENTRY])


@pytest.mark.parametrize("test_order", TEST_ORDERS)
def test_read_measured_infers_test_block_without_points(test_order):
    pairs = list_training_pairs(16)["upper"] + list_test_pairs(16, 6)[test_order]
    np.testing.assert_allclose(read_kernel(write_circuits(pairs)).gram.shares, KERNEL[:22, :16])


@pytest.mark.parametrize("test_count", [6, 16])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("suffix", ["npy", "csv", "json"])
def test_read_measured_orients_test_file(test_count, is_transposed, suffix):
    np.save("train.npy", KERNEL[:16, :16])
    block = KERNEL[16 : 16 + test_count, :16].T if is_transposed else KERNEL[16 : 16 + test_count, :16]
    np.save("test.npy", block)
    Path("test.csv").write_text("i,j,k\n" + "".join(f"{i},{j},{value}\n" for (i, j), value in np.ndenumerate(block)))
    write_json([create_counts(value) for value in block.ravel()], "test.json")
    actual = read_kernel("train.npy", test=f"test.{suffix}").gram.shares
    np.testing.assert_allclose(actual, KERNEL[: 16 + test_count, :16])


def test_read_measured_requires_order_when_square_test_block_is_noise():
    np.save("train.npy", KERNEL[:16, :16])
    np.save("test.npy", block := np.random.default_rng(0).uniform(0, 0.1, (16, 16)))
    with pytest.raises(qhw.InputError, match=r"(?s)--order test-rows.*--order test-columns"):
        read_kernel("train.npy", test="test.npy")
    np.testing.assert_allclose(
        read_kernel("train.npy", test="test.npy", order="test-columns").gram.shares[16:], block.T
    )


def test_import_selects_each_of_several_kernels(cli):
    kernels = [create_kernel(12, seed) for seed in range(3)]
    source = write_circuits(list_training_pairs(12)["upper"], kernels)
    with pytest.raises(qhw.InputError, match=r"upper,3-kernels --points 12.*--kernel one of '1', '2', '3'"):
        read_kernel(source, points=12)
    for index, expected in enumerate(kernels):
        np.testing.assert_allclose(read_kernel(source, kernel=str(index + 1)).gram.shares, expected)
    assert cli("import", source, "--out", "run", "--order", "upper,3-kernels", "--kernel", 2)[0] == 0
    np.testing.assert_allclose(qhw.load("run").kernels["raw_train"], kernels[1])


def test_read_measured_rejects_kernel_option_when_file_has_one_kernel():
    with pytest.raises(qhw.InputError, match="holds one kernel"):
        read_kernel(write_circuits(list_training_pairs(12)["upper"]), kernel="2")


def test_read_measured_lists_candidates_when_kernel_is_concentrated():
    hit_counts = np.random.default_rng(0).binomial(1000, 0.125, 66)
    source = write_json([create_counts(hit_count / 1000) for hit_count in hit_counts])
    with pytest.raises(qhw.InputError, match=r"(?s)is concentrated.*--order strict-upper --points 12"):
        read_kernel(source)


def test_read_measured_warns_when_counts_contradict_order():
    notes = read_kernel(write_circuits(list_training_pairs(16)["strict-lower"]), order="strict-upper").notes
    assert "clearly suit 16 points, i>j" in " ".join(notes)


@pytest.mark.parametrize("order", ["strict-upper", "strict-lower"])
def test_read_measured_uses_nested_rows_when_counts_are_too_few(order):
    pairs = list_training_pairs(4)[order]
    rows = [[create_counts(KERNEL[pair]) for pair in pairs if pair[0] == index] for index in range(4)]
    actual = read_kernel(write_json(rows)).gram.shares
    np.testing.assert_allclose(np.tril(actual, -1), np.tril(KERNEL[:4, :4], -1))


@pytest.mark.parametrize("circuit_count", [6, 36, 120, 630])
def test_format_options_selects_exactly_its_layout(circuit_count):
    for layout in enumerate_layouts(circuit_count, None, CircuitOrder()):
        order_text, train_count = re.fullmatch(r"--order (\S+) --points (\d+)", layout.format_options()).groups()
        order = parse_order(order_text)
        candidates = enumerate_layouts(circuit_count, int(train_count), order)
        assert [candidate for candidate in candidates if candidate.order == order] == [layout]


@pytest.mark.parametrize(("order", "expected"), [("uper", "strict-upper, upper"), ("upper,lower", "exclusive")])
def test_import_counts_rejects_invalid_order(order, expected):
    with pytest.raises(qhw.InputError, match=expected):
        qhw.import_counts("result.json", "run", order=order)


def test_select_layout_is_never_wrong_on_planted_layouts():
    outcomes = Counter(infer_planted_layout(seed, (5, 14), (100, 1000, 10_000)[seed % 3]) for seed in range(24))
    assert outcomes[WRONG] == 0
    assert outcomes[RIGHT] >= 6


def test_select_layout_is_never_wrong_on_unlisted_orders():
    outcomes = [infer_planted_layout(seed, (8, 14), 1000, name) for name in UNLISTED_ORDERS for seed in range(2)]
    assert WRONG not in outcomes


def test_select_test_order_is_never_wrong_on_planted_blocks():
    outcomes = Counter(infer_planted_test_order(seed, (8, 24), (100, 10_000)[seed % 2]) for seed in range(150))
    assert outcomes[WRONG] == 0
    assert outcomes[RIGHT] >= 60


@pytest.mark.parametrize("order", ["upper", "strict-lower", "upper-then-diagonal"])
def test_read_measured_infers_layout_of_real_kernel(order):
    expected = np.loadtxt(outside_data("fez-zz4") / "twirled.csv", delimiter=",")
    actual = read_kernel(write_circuits(list_training_pairs(24)[order], [expected])).gram.shares
    np.testing.assert_allclose(np.tril(actual, -1), np.tril(expected, -1), atol=1e-3)


def test_read_measured_infers_layout_of_real_wide_circuits():
    import pandas as pd

    table, counts = (
        pd.read_csv(outside_data("covariant-100q-counts.csv.gz"), dtype={"bitstring": str}),
        defaultdict(dict),
    )
    for row, column, bitstring, count in table.itertuples(index=False):
        counts[row, column][bitstring] = count
    notes = read_kernel(write_json([counts[pair] for pair in sorted(counts)])).notes
    assert "--order upper --points 30" in notes[0]
