"""Selection of one kernel, by `--kernel`, from a file that holds several."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from qhw.common.errors import InputError
from qhw.data.tables import fold

MAX_LISTED_NAMES = 24


@dataclass
class KernelSelector:
    requested_name: str | None
    notes: list[str]
    is_matched: bool = False
    """Whether some file has a kernel called `requested_name`."""

    def select_name(self, path: Path | str, names: Collection[str], description: str) -> str:
        """Return the requested one of `names`, or the only one. `description` says how the file separates them."""
        requested_name = self.requested_name
        matches = [name for name in names if name == requested_name]
        matches = matches or [name for name in names if requested_name and fold(name) == fold(requested_name)]
        self.is_matched |= len(matches) == 1
        if len(names) == 1:
            return next(iter(names))
        if len(matches) == 1:
            self.notes.append(f"{Path(path).name} holds {len(names)} kernels, and kernel {matches[0]} was imported.")
            return matches[0]
        mismatch = "" if requested_name is None else f", and none is called {requested_name!r}"
        listing = ", ".join(map(repr, islice(names, MAX_LISTED_NAMES))) + ", ..." * (len(names) > MAX_LISTED_NAMES)
        raise InputError(f"{path}: it holds several kernels, {description}{mismatch}. Give --kernel one of {listing}.")

    def select_index(self, path: Path, kernel_count: int, description: str) -> int:
        """Return the index of the requested one of `kernel_count` kernels that are numbered from 1."""
        return int(self.select_name(path, [str(index + 1) for index in range(kernel_count)], description)) - 1

    def check_matched(self, path: Path) -> None:
        if self.requested_name not in (None, "1") and not self.is_matched:
            raise InputError(f"{path}: --kernel is {self.requested_name!r}, but it holds one kernel. Remove --kernel.")
