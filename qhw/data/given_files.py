"""The copy that an output directory keeps of rows from Python. It has the values of the used columns only."""

import csv
import io
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from qhw.common.errors import InputError
from qhw.common.files import read_arrays, write_arrays, write_bytes
from qhw.data import numpy_files
from qhw.data.selecting import merge_used_columns
from qhw.data.sources import load_rows
from qhw.spec.models import Data
from qhw.spec.table_limits import MAX_FILE_BYTES

_MISSING_CELL = "NA"


def _copy_tsv_columns(path: Path, target_path: Path, column_indices: set[int]) -> None:
    names, *rows = csv.reader(io.StringIO(path.read_bytes().decode()), delimiter="\t")
    writer = csv.writer(text := io.StringIO(), delimiter="\t")
    writer.writerow(names)
    for row in filter(any, rows):
        writer.writerow(cell if index in column_indices else _MISSING_CELL for index, cell in enumerate(row))
    write_bytes(target_path, text.getvalue().encode())


def _copy_npz_columns(path: Path, target_path: Path, column_indices: set[int]) -> None:
    arrays = read_arrays(path, MAX_FILE_BYTES)
    feature_keys, label_keys = numpy_files.find_array_keys(path, arrays)
    stored_arrays = {key: arrays[key] for key in label_keys}
    for key in feature_keys:
        is_used = np.isin(np.arange(arrays[key].shape[1] if arrays[key].ndim > 1 else 1), list(column_indices))
        stored_arrays[key] = arrays[key] if is_used.all() else np.where(is_used, arrays[key], np.nan)
    write_arrays(target_path, stored_arrays)


def copy_used_columns(paths: Iterable[Path], specs: Iterable[Data], directory: Path) -> None:
    """Copy each file of `paths` into `directory`, with missing values in every column that none of `specs` reads.

    Such a column keeps its name and index, so that `specs` read the same rows from the copy. A file that none of them
    can read is not copied.
    """
    usages = []
    for spec in specs:
        with suppress(InputError):  # a sweep reports such a point, and runs the others
            usages.append(load_rows(spec, seed=0).used_columns)
    used_columns = merge_used_columns(*usages)
    for path in paths:
        if path not in used_columns:
            continue
        if not used_columns[path]:  # an array of labels
            write_bytes(directory / path.name, path.read_bytes())
        else:
            copy_columns = _copy_npz_columns if path.suffix == ".npz" else _copy_tsv_columns
            copy_columns(path, directory / path.name, used_columns[path])
