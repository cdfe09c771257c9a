"""Beginning a run folder, and finding one again by what it measures."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

from qhw.common import Array, Json, __version__
from qhw.common.cache import compute_key
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.experiment.matching import (
    find_matching_runs,
    has_same_identity,
    has_same_labels,
    match_circuits,
    read_stored_runs,
)
from qhw.mitigation.tolerance import NEEDS_WHOLE_OUTCOMES
from qhw.spec.loading import plain
from qhw.store.folder import Folder, safe_name
from qhw.store.manifest import CircuitSummary, Manifest
from qhw.study.embedding import Embedding
from qhw.study.identity import remove_newer_keys
from qhw.study.spec_files import write_spec
from qhw.study.study import Study

RUNS = Path("runs")
LIBRARIES = ("qiskit", "qiskit-aer", "qiskit-ibm-runtime", "mthree", "numpy", "scipy", "scikit-learn")


@cache
def versions() -> Json:
    return {"qhw": __version__, **{name: version(name) for name in LIBRARIES}}


def _get_named_path(study: Study, identity: Json) -> Path:
    return RUNS / f"{safe_name(study.spec.name or 'run')}-{digest(identity, study.keeps_outcomes)[:8]}"


def default_folder(study: Study) -> Path:
    """Return the study's folder under runs/.

    It is named by content, so that a changed spec or data file gets a folder of its own. Circuits that ran on an
    external backend are found under any name, so that they are never paid for twice.
    """
    path = _get_named_path(study, study.identity)
    if not Folder(path).is_new():
        return path
    if not study.traits.external:
        earlier_path = _get_named_path(study, remove_newer_keys(study.identity))
        earlier_runs = find_matching_runs(read_stored_runs([Folder(earlier_path)]), study)
        return next((run.path for run, _ in earlier_runs), path)
    for renamed_path in RUNS.glob(f"*-{path.name.rpartition('-')[2]}"):
        if not Folder(renamed_path).is_new():  # by name first, so that a damaged manifest is reported
            return renamed_path
    paid_run = find_paid_run(study)
    # A finished run with other labels is another experiment. It keeps its folder, and its counts are copied.
    return paid_run.path if paid_run and (has_same_labels(paid_run, study) or not paid_run.finished) else path


def find_paid_run(study: Study) -> Folder | None:
    """Return a run under runs/ that pays for the circuits of `study`, whatever its name and budget."""
    matching_runs = find_matching_runs(read_stored_runs(Folder(RUNS).points()), study) if study.traits.external else ()
    # Counts that support a bit-flip tolerance serve a spec without one, too.
    return next((run for run, manifest in matching_runs if manifest.keeps_outcomes or not study.keeps_outcomes), None)


def _differences(stored: object, wanted: object, path: str = "") -> Iterator[str]:
    if isinstance(stored, dict | None) and isinstance(wanted, dict | None):
        for key in {**(stored or {}), **(wanted or {})}:
            yield from _differences((stored or {}).get(key), (wanted or {}).get(key), f"{path}.{key}".lstrip("."))
    elif stored != wanted:
        before, now = ("the default" if value is None else repr(value) for value in (stored, wanted))
        yield "the data's rows" if path == "data.rows" else f"{path} (there {before}, here {now})"


def _restore_parameters(folder: Folder, manifest: Manifest, study: Study) -> Study:
    """Return `study` with the numbers that its run began with, whatever another machine's rounding would give.

    All else comes from the current spec and files, such as column names and the values for missing cells.
    """
    embedding = Embedding.load(folder.path)
    stored = embedding.preprocessing
    preprocessing = replace(
        study.data.preprocessing,
        centre=stored.centre,
        weights=stored.weights,
        offset=stored.offset,
        selected=stored.selected,
    )
    return replace(
        study,
        data=replace(study.data, x=folder.inputs()["x"]),
        fixed_embedding=replace(embedding, preprocessing=preprocessing),
        stored_identity=manifest.identity,
    )


def reopen(folder: Folder, study: Study) -> tuple[Study, Manifest | None]:
    """Return the study as the folder holds it, and its manifest, which is None if the folder is new."""
    if folder.is_new():
        return study, None
    manifest = folder.manifest()
    if has_same_identity(folder, manifest, study):
        study = _restore_parameters(folder, manifest, study)
    elif matched_study := match_circuits(folder, manifest, study):
        study = matched_study
    else:
        changed = list(_differences(manifest.identity, study.identity))
        raise InputError(
            f"{folder.path} holds another experiment, which differs in {'; '.join(changed[:5])}. It was left as it "
            "is. Give a new --out, or none to have the folder named by its content."
        )
    if study.spec.mitigation.tolerance not in ("auto", 0) and manifest.keeps_outcomes is False:
        raise InputError(NEEDS_WHOLE_OUTCOMES)
    return study, manifest


def _get_input_arrays(study: Study) -> dict[str, Array]:
    arrays = {"x": study.data.x, "y": study.data.y, "groups": study.data.groups}
    return {name: array for name, array in arrays.items() if array is not None}


def _get_input_fields(study: Study) -> Json:
    """Return the manifest's fields that are derived from the spec and the data, not from measuring."""
    data = study.data
    # A stored spec has the selected values in place of the lists, so running it again must not erase these two.
    selection = {"layers_tried": study.layers_tried, "chosen_by": study.chosen_by}
    return {
        "identity": study.identity,
        "train": data.train,
        "data_notes": data.notes,
        "reading": data.reading and plain(vars(data.reading)),
        "serves_folds": bool(study.spec.folds) and not data.is_fold,
        **{name: value for name, value in selection.items() if value},
    }


def _write_inputs(folder: Folder, study: Study) -> None:
    folder.write_arrays("inputs.npz", _get_input_arrays(study))
    study.embedding.save(folder)
    write_spec(folder, study.spec)


def begin(folder: Folder, study: Study, **more: object) -> Manifest:
    """Store the inputs. The manifest goes last, so a folder that has one is whole."""
    _write_inputs(folder, study)
    manifest = {
        "backend": study.spec.backend.kind,
        "circuit": CircuitSummary.bare(study.encoding.qubits),
        "rounds": [],
        "notes": study.data.notes,
        "versions": versions(),
        **_get_input_fields(study),
        **more,
    }
    return folder.write_manifest(Manifest.model_validate(manifest))


def has_current_inputs(folder: Folder, manifest: Manifest, study: Study) -> bool:
    """Return whether `folder` stores all that `begin` would store for `study`, which `reopen` has returned."""
    return (
        all(getattr(manifest, name) == value for name, value in _get_input_fields(study).items())
        and compute_key(folder.inputs()) == compute_key(_get_input_arrays(study))
        and Embedding.load(folder.path).json() == study.embedding.json()
    )


def update_inputs(folder: Folder, manifest: Manifest, study: Study) -> Manifest:
    """Store the inputs of `study` that have changed without changing a circuit, such as column names or labels."""
    if has_current_inputs(folder, manifest, study):
        return manifest
    folder.clear_derived()
    _write_inputs(folder, study)
    device_notes = [note for note in manifest.notes if note not in (*(manifest.data_notes or ()), *study.data.notes)]
    notes = study.data.notes + device_notes
    # The forecast's scores depend on the labels, so the analysis computes it again.
    return folder.write_manifest(manifest.replace(**_get_input_fields(study), notes=notes, forecast_for=None))
