"""The files of --labels, --data and --ideal, which may be the file of the kernel."""

import numpy as np
import pandas as pd
import pytest

import qhw

FEATURES = np.random.default_rng(0).uniform(0, 1.5, size=(12, 2))
LABELS = np.arange(12) % 2
KERNEL = np.prod(np.cos(FEATURES[:, None] - FEATURES) ** 2, axis=-1)
TABLE = pd.DataFrame({"diagnosis": LABELS, "id": range(12), "a": FEATURES[:, 0]})


def import_kernel(source="kernel.npy", **options):
    np.save("kernel.npy", KERNEL)
    return qhw.import_counts(source, "run", overrides={"analysis.bootstrap": 0}, **options)


def test_import_selects_label_column_before_identifier():
    TABLE[["diagnosis", "id"]].to_csv("y.csv", index=False)
    result = import_kernel(labels="y.csv")
    np.testing.assert_array_equal(result.kernels["y_train"], LABELS)
    assert "The labels are column 'diagnosis' of y.csv." in result.results["warnings"]


def test_import_takes_last_label_column_that_is_no_identifier():
    TABLE[[*TABLE.columns.drop(["diagnosis", "id"]), "diagnosis", "id"]].to_csv("y.csv", index=False)
    np.testing.assert_array_equal(import_kernel(labels="y.csv").kernels["y_train"], LABELS)


def test_import_rejects_labels_in_other_order_than_data():
    TABLE[["id", "a"]].to_csv("x.csv", index=False)
    TABLE[["id", "diagnosis"]][::-1].to_csv("y.csv", index=False)
    with pytest.raises(qhw.InputError, match="same values in another order"):
        import_kernel(labels="y.csv", data="x.csv")


@pytest.mark.parametrize("has_test_block", [True, False])
def test_import_reads_all_inputs_from_one_file(has_test_block):
    arrays = {"K_hardware": 0.8 * KERNEL[:, :8], "K_ideal": KERNEL[:, :8], "X": FEATURES, "y": LABELS}
    splits = {"train": slice(8), "test": slice(8, None)} if has_test_block else {"train": slice(8)}
    np.savez("all.npz", **{f"{name}_{split}": arrays[name][splits[split]] for name in arrays for split in splits})
    result = import_kernel("all.npz", ideal="all.npz", labels="all.npz", data="all.npz")
    for split, rows in splits.items():
        for name, expected in zip(("raw", "ideal", "x", "y"), arrays.values()):
            np.testing.assert_allclose(result.kernels[f"{name}_{split}"], expected[rows])
    assert not [note for note in result.results["warnings"] if "not used" in note]
