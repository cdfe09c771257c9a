"""Deciding whether a stored run measured the circuits that a study needs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from qhw.common.errors import InputError
from qhw.execution.apparatus import Apparatus
from qhw.execution.options import Options
from qhw.planning.outlook import with_best_bandwidth
from qhw.planning.planner import Planner
from qhw.spec.models import Experiment
from qhw.store.folder import Folder
from qhw.store.manifest import RELEASES_BEFORE_0_4, Manifest
from qhw.study.embedding import Embedding
from qhw.study.identity import compute_circuit_digest, compute_settings_digest, get_newer_key_inputs, remove_newer_keys
from qhw.study.spec_files import read_spec
from qhw.study.study import Study

type StoredRun = tuple[Folder, Manifest]


def read_stored_runs(directories: Iterable[Folder]) -> Iterator[StoredRun]:
    """Yield each of `directories` with its manifest, skipping sweeps and damaged runs."""
    for directory in directories:
        with suppress(InputError):
            yield directory, directory.manifest()


def has_same_identity(directory: Folder, manifest: Manifest, study: Study) -> bool:
    """Return whether the run has the identity of `study`. Its spec supplies what an earlier release left out of it."""
    if manifest.identity == study.identity or manifest.versions.get("qhw") not in RELEASES_BEFORE_0_4:
        return manifest.identity == study.identity
    if remove_newer_keys(manifest.identity) != remove_newer_keys(study.identity):
        return False
    stored_spec = read_spec(directory)
    return isinstance(stored_spec, Experiment) and get_newer_key_inputs(stored_spec) == get_newer_key_inputs(study.spec)


def has_same_labels(directory: Folder, study: Study) -> bool:
    return np.array_equal(directory.inputs().get("y", ()), () if study.data.y is None else study.data.y)


def match_circuits(directory: Folder, manifest: Manifest, study: Study) -> Study | None:
    """Return `study` with its bandwidth selected, if it then needs exactly the circuits that `directory` measures.

    This finds counts across a change of identity that changes no circuit, such as renamed classes, or another
    `task.C` under which the same bandwidth is selected from a list.
    """
    settings_digest = compute_settings_digest(study.identity)
    if settings_digest is None or settings_digest != compute_settings_digest(manifest.identity):
        return None
    inputs, embedding = directory.inputs(), Embedding.load(directory.path)
    if inputs["x"].shape != study.data.x.shape or not np.allclose(inputs["x"], study.data.x, rtol=0, atol=1e-9):
        return None
    if directory.has("heads") and not has_same_labels(directory, study):
        return None  # a variational classifier's circuits are trained on the labels
    if embedding.encoding.structure != study.encoding.structure or embedding.training != study.start.training:
        return None
    study = with_best_bandwidth(Planner(study, Apparatus.restore(study.settings, directory, Options()))).study
    stored_digest = compute_circuit_digest(embedding.encoding, embedding.angles(inputs["x"]), manifest.train)
    return replace(study, fixed_embedding=study.embedding) if study.circuit_digest == stored_digest else None


def find_matching_runs(stored_runs: Iterable[StoredRun], study: Study) -> Iterator[StoredRun]:
    """Yield the runs with the identity of `study`; then, if its shots are paid for, those with its circuits."""
    stored_runs = list(stored_runs)
    yield from (run for run in stored_runs if has_same_identity(*run, study))
    for directory, manifest in stored_runs if study.traits.external else ():
        with suppress(InputError):  # a damaged run
            if not has_same_identity(directory, manifest, study) and match_circuits(directory, manifest, study):
                yield directory, manifest
