"""Finding kernels among the matrices of a JSON or NumPy file, such as K_train and K_test."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qhw.common import Array
from qhw.common.errors import InputError, shorten
from qhw.data.tables import Table, from_arrays
from qhw.importing.entries import MAX_OVERLAP, MIN_OVERLAP
from qhw.importing.kernel_selection import KernelSelector
from qhw.spec.imports import ImportOptions
from qhw.spec.table_limits import check_cell_count

MAX_NESTING_DEPTH = 4
_SPLIT_WORDS = {"train", "training", "test", "testing"}
_RESULT_KEYS = {"__type__", "schema_version", "braketSchemaHeader"}  # their matrices hold bits
_DATA_WORDS = {"x", "y", "features", "labels"}
_IDEAL_WORDS = {"ideal", "exact"}


def _split_words(name: str) -> list[str]:
    """Split the name of a matrix into lower-case words.

    >>> _split_words("raw.KTest_2"), _split_words("Ktrain")
    (['raw', 'k', 'test', '2'], ['k', 'train'])
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=^[KXxYy])(?=[Tt](rain|est))|(?=[A-Z][a-z])", " ", name).lower())


def _is_finite_number(cell: Any) -> bool:
    return type(cell) in (int, float) and abs(cell) < 1e300


def find_json_matrices(content: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Array]]:
    """Yield each list of lists that has a number, named by its keys joined with dots.

    An absent or non-numeric cell is NaN, so that a damaged matrix is reported and not overlooked.
    """
    match content:
        case [list(), *_] if all(isinstance(row, list) for row in content):
            if any(type(cell) in (int, float) for row in content for cell in row):
                check_cell_count(name or "matrix", len(content), column_count := max(map(len, content)))
                matrix = np.full((len(content), column_count), np.nan)
                for index, row in enumerate(content):
                    matrix[index, : len(row)] = [cell if _is_finite_number(cell) else np.nan for cell in row]
                yield name, matrix
        case dict() if depth < MAX_NESTING_DEPTH and not _RESULT_KEYS & content.keys():
            for key, value in content.items():
                yield from find_json_matrices(value, f"{name}.{key}" if name else key, depth + 1)


@dataclass(frozen=True)
class NamedMatrices:
    path: Path
    arrays: dict[str, Array]

    def _list_names(self, is_test: bool) -> list[str]:
        """Return the names of the matrices that could be test blocks, or else training blocks."""
        names = [
            name
            for name, array in self.arrays.items()
            if array.ndim == 2
            and array.dtype.kind in "biuf"
            and bool({"test", "testing"} & set(_split_words(name))) == is_test
            and (is_test or _is_gram_candidate(array))
        ]
        kernel_names = [name for name in names if not _DATA_WORDS & set(_split_words(name))]
        return kernel_names if is_test or kernel_names else names

    def _create_table(self, name: str) -> Table:
        return from_arrays(f"{self.path}[{name}]" if len(self.arrays) > 1 else self.path, self.arrays[name])

    def _list_training_names(self) -> list[str]:
        """Return the candidates for the training block. A file's only array is one, so that its own fault is named."""
        if names := list(self.arrays) if len(self.arrays) == 1 else self._list_names(is_test=False):
            return names
        shapes = {name: array.shape for name, array in self.arrays.items()}
        raise InputError(
            f"{self.path}: none of the arrays {shorten(shapes, 200)} is a square matrix of overlaps. Save the training "
            "kernel as K_train, and any test block as K_test."
        )

    def _find_test_name(self, training_name: str) -> str | None:
        """Return the test block whose name is `training_name` with test for train, or else the only one."""
        test_names = self._list_names(is_test=True)
        stem = set(_split_words(training_name)) - _SPLIT_WORDS
        matches = [name for name in test_names if set(_split_words(name)) - _SPLIT_WORDS == stem]
        matches = matches or (test_names if len(self._list_training_names()) == 1 else [])
        if len(matches) > 1:
            raise InputError(f"{self.path}: any of {matches} could be the test block of {training_name!r}. Keep one.")
        return matches[0] if matches else None

    def exclude_other_inputs(self, options: ImportOptions) -> NamedMatrices:
        """Return the matrices without those that `--ideal`, `--labels` or `--data` reads from this same file.

        The matrix that `--kernel` names stays, and all stay if no training block would be left.
        """
        inputs = (options.ideal, _IDEAL_WORDS), (options.labels, {"y", "labels"}), (options.data, {"x", "features"})
        excluded_words = {
            word for path, words in inputs if path and Path(path).resolve() == self.path.resolve() for word in words
        }
        if options.kernel:
            excluded_words -= set(_split_words(options.kernel))
        arrays = {name: array for name, array in self.arrays.items() if excluded_words.isdisjoint(_split_words(name))}
        remaining = NamedMatrices(self.path, arrays)
        return remaining if remaining._list_names(is_test=False) else self

    def select_kernel(self, selector: KernelSelector, notes: list[str]) -> tuple[Table, Table | None]:
        """Return the training block of the selected kernel, and its test block if the file has one."""
        training_name = selector.select_name(self.path, self._list_training_names(), "as named matrices")
        test_name = self._find_test_name(training_name) if len(self.arrays) > 1 else None
        if unused_names := [name for name in self.arrays if name not in (training_name, test_name)]:
            notes.append(f"The arrays {shorten(unused_names, 200)} of {self.path.name} were not used.")
        return self._create_table(training_name), None if test_name is None else self._create_table(test_name)

    def select_ideal_kernel(self) -> tuple[Table, Table | None]:
        """Return the blocks of the only kernel, or of the one that is named ideal or exact."""
        names = self._list_training_names()
        ideal_names = [name for name in names if _IDEAL_WORDS & set(_split_words(name))] or names
        if len(ideal_names) > 1:
            raise InputError(
                f"{self.path}: any of {ideal_names} could be the ideal kernel. Name only that one 'ideal'."
            )
        return self.select_kernel(KernelSelector(ideal_names[0], []), [])

    def select_test_block(self, selector: KernelSelector) -> Table:
        """Return the test block of a file that was given as `--test`."""
        names = list(self.arrays) if len(self.arrays) == 1 else self._list_names(is_test=True)
        if not names:
            raise InputError(f"{self.path}: none of the arrays {shorten(list(self.arrays), 200)} is named like K_test.")
        return self._create_table(selector.select_name(self.path, names, "as named matrices"))


def _is_gram_candidate(matrix: Array) -> bool:
    return len(matrix) >= matrix.shape[1] > 1 and not ((matrix < MIN_OVERLAP) | (matrix > MAX_OVERLAP)).any()
