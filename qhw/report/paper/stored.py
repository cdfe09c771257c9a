"""A finished run as a paper reads it: each of its files once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qhw.common import Json
from qhw.store.folder import Folder
from qhw.store.manifest import Manifest
from qhw.study.spec_files import read_spec


@dataclass(frozen=True)
class StoredRun:
    folder: Folder

    @cached_property
    def results(self) -> Json:
        return self.folder.results()

    @cached_property
    def manifest(self) -> Manifest:
        return self.folder.manifest()

    @cached_property
    def spec(self) -> Any:
        """An Experiment, or for imported counts what is left of one."""
        return read_spec(self.folder)
