"""Predictions for new rows from a finished run. Only entries against support vectors are measured."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from qhw.analysis.kernel_models import fit_model
from qhw.analysis.tasks import CLASSIFIERS, SUPERVISED
from qhw.circuits.maps import Encoding
from qhw.common import Array, Json
from qhw.common.content import digest
from qhw.common.errors import InputError, QhwWarning
from qhw.data.new_rows import as_written, read_new_rows
from qhw.data.selecting import Reading
from qhw.execution.apparatus import Apparatus
from qhw.execution.measurer import Measurer
from qhw.execution.options import Options
from qhw.mitigation.completion import extend_rows
from qhw.mitigation.outer import apply_outer
from qhw.mitigation.shrinkage import Shrinkage
from qhw.mitigation.stages import repaired
from qhw.schemes.base import Readings
from qhw.schemes.table import scheme_of
from qhw.simulation.exact import exact_kernel
from qhw.spec.loading import load_as
from qhw.spec.models import Experiment
from qhw.spec.settings import Settings
from qhw.store.folder import Folder
from qhw.store.manifest import split_shots
from qhw.study.embedding import Embedding
from qhw.study.identity import backend_identity, known_device, round_angles
from qhw.study.learning import learner_for
from qhw.study.spec_files import read_spec

OBJECT_KEYS = ("backend.device", "backend.sampler", "backend.noise.model")


def reading_of(folder: Folder) -> Reading | None:
    stored = folder.manifest().reading
    return Reading(**stored) if stored else None


def class_names(folder: Folder) -> list[str]:
    """Return the classes in the order of their probabilities."""
    labels, reading = np.unique(folder.inputs()["y"]), reading_of(folder)
    return [str(label) for label in (as_written(labels, reading) if reading else labels).tolist()]


def _with_objects(folder: Folder, spec: Experiment, given: Json) -> Experiment:
    """Put the run's objects from Python back into its spec, since a folder cannot keep them."""
    if other := [key for key in given if key not in OBJECT_KEYS]:
        raise InputError(f"overrides: {other[0]} cannot change for a prediction; only {', '.join(OBJECT_KEYS)} can.")
    if not given:
        return spec
    settings = Settings.of(spec := load_as(Experiment, spec, given))
    if backend_identity(settings, known_device(settings))["backend"] != folder.manifest().identity["backend"]:
        raise InputError(f"overrides: {folder.path} was measured on another backend or noise. Give the run's own.")
    return spec


def _measure(
    folder: Folder, spec: Experiment, encoding: Encoding, angles: Array, support: Array, options: Options
) -> Array:
    """Measure the kernel rows of new points. `angles` has the support vectors first, and then those points."""
    spec.backend.require_objects()
    count, new, scheme = len(support), len(angles) - len(support), scheme_of(spec.kernel)
    manifest, results, arrays = folder.manifest(), folder.results(), folder.read_arrays("kernels.npz")
    shots, folded = split_shots(manifest.rounds)
    name = "predict" + digest(round_angles(angles), shots)[:12]
    own = Folder(folder.path / "predictions" / name)
    # The user named the run's instance when it began, and the plan shows it.
    spec = spec.replace("backend", instance=(manifest.instance or {}).get("name"))
    options = replace(options, shared_ledgers=folder.ledgers_beside(own))
    measurer = Measurer(own, Apparatus.restore(Settings.of(spec), folder, options), options)
    if scheme.unit == "point":
        request = scheme.request(encoding, angles[count:])
    else:
        first, second = np.divmod(np.arange(new * count), count)
        request = scheme.request(encoding, angles, (first + count, second))
    with own.writing("rounds"):
        applied = results["mitigation"]
        folded = folded if applied.get("extrapolation") else None
        found = measurer.read(name, request, shots, applied.get("tolerance", 0), manifest.working, folded)
    for note in found.notes:
        warnings.warn(note, QhwWarning, stacklevel=2)
    if scheme.unit == "point":
        stored = Readings(arrays[f"{scheme.stored}_train"], arrays[f"{scheme.stored}_variance_train"])
        values = scheme.compare(found, stored, spec.kernel)
    else:
        values = found.values.reshape(new, count)
    entries = apply_outer(values, spec.kernel)
    shrinkage = Shrinkage(**applied["shrinkage"]) if "shrinkage" in applied else None
    if scheme.unit == "point":  # the rows are complete, so they get the same repair and shrinkage as test rows
        kernel = repaired(np.vstack([arrays["rescaled_train"], entries]), applied["psd"]["method"], 0.0)[0]
        return (shrinkage.shrink_kernel(kernel) if shrinkage else kernel)[kernel.shape[1] :]
    stderr = results["errors"]["sampling"] or float(np.sqrt(found.variance).mean())
    if shrinkage:  # it multiplies the noise by `weight`, so the unscaled `stderr` would shrink the rows twice
        entries, stderr = shrinkage.shrink_entries(entries), shrinkage.weight * stderr
    return extend_rows(entries, support, arrays["final_train"], stderr)


def predict_rows(
    folder: Folder, data: Path | ArrayLike, options: Options, as_text: bool, objects: Json, probabilities: bool = False
) -> Array:
    """Predict new rows by the folder's model; with `probabilities`, as [row, class].

    With `as_text`, numbered classes are spelt as in the run's file, such as +1.
    """
    spec = read_spec(folder)
    if not isinstance(spec, Experiment) or spec.task.kind not in SUPERVISED:
        raise InputError(
            f"{folder.path} holds no model to predict with: that needs a feature map, and task.kind "
            f"{', '.join(SUPERVISED)}."
        )
    if spec.folds:
        raise InputError(f"{folder.path} is one fold of a cross-validation. To predict, run the spec without `folds`.")
    if probabilities and spec.task.kind != "svc":
        raise InputError(f"Probabilities need task.kind: svc, and {folder.path} has {spec.task.kind}.")
    spec = _with_objects(folder, spec, objects)
    final, arrays, embedding = (
        folder.results()["kernels"]["final"],
        folder.read_arrays("kernels.npz"),
        Embedding.load(folder.path),
    )
    reading, chosen = reading_of(folder), folder.results()["kernel"]
    spec = spec.replace("kernel", **{key: chosen[key] for key in ("gamma", "subsystems") if key in chosen})
    steps = embedding.preprocessing
    new = read_new_rows(data, spec.data, steps.names, reading, sorted(steps.categories), bool(steps.fill))
    for note in steps.unseen(new):
        warnings.warn(note, QhwWarning, stacklevel=2)
    if spec.task.kind in CLASSIFIERS and spec.task.metric is None:  # as the run had it
        spec = spec.replace("task", metric=folder.results()["score"].replace(" ", "_"))
    x, labels = steps(new), folder.inputs()["y"]
    learner = learner_for(spec, labels, len(arrays["y_train"]), groups=arrays.get("groups_train"))
    assert learner is not None
    model = fit_model(learner.task, arrays["final_train"], learner.y[: learner.train], final.get("C") or final["ridge"])
    support = np.sort(model.support_)
    angles = embedding.angles(np.vstack([folder.inputs()["x"][support], x]))
    rows = np.zeros((len(x), learner.train))
    if len(support) and not spec.backend.runs_circuits:
        rows[:, support] = exact_kernel(
            embedding.encoding, angles[len(support) :], angles[: len(support)], spec.kernel
        ).kernel
    elif len(support):
        rows = _measure(folder, spec, embedding.encoding, angles, support, options)
    if probabilities:
        return learner.predict_probabilities(model, arrays["final_train"], rows)
    predictions = learner.predict(model, rows)
    if learner.classes is None:
        return predictions
    labels = np.asarray(learner.classes[predictions])
    return as_written(labels, reading) if reading and (as_text or reading.typed) else labels
