"""Keys that a spec sets and that change nothing in its run."""

import re
from collections.abc import Iterator
from pathlib import Path

from qhw.spec.loading import is_path
from qhw.spec.measuring import BUDGETS, KINDS_SIMULATING, KINDS_USING
from qhw.spec.models import Experiment, Imported

DRAWN = ("normal", "gennorm", "cosets", "linearly_separable", "hidden_manifold", "two_curves")
BINARY_METRICS = (
    "average_precision",
    "f1",
    "jaccard",
    "neg_negative_likelihood_ratio",
    "positive_likelihood_ratio",
    "precision",
    "recall",
)
"""The scorers whose value depends on which of two classes is the positive one."""

type Rule = tuple[str, str, bool, str]
"""A section, some of its keys, whether they have an effect in this spec, and why else they have none."""


def _only(section: str, keys: str, key: str, value: object, *needed: str) -> Rule:
    return section, keys, value in needed, f"it applies where {key} is {' or '.join(needed)}"


def _data_rules(spec: Experiment) -> Iterator[Rule]:
    source = spec.data.source
    damping = source.endswith("_damping") and not is_path(source)
    generated = damping or source in DRAWN
    yield _only("data", "beta correlation", "data.source", source, "gennorm")
    yield _only("data", "form", "data.source", source, "amplitude_damping", "phase_damping")
    yield _only("data", "path", "data.source", source, "fashion_mnist", "plasticc")
    yield _only("data", "manifold", "data.source", source, "hidden_manifold")
    yield _only("data", "degree", "data.source", source, "two_curves")
    yield "data", "label columns drop", not generated, "generated data have no columns to choose from"
    has_inner_splits = spec.task.kind not in ("none", "cluster", "pca") or spec.training is not None
    yield "data", "shuffle", has_inner_splits or not damping, "these data have a fixed order"
    files = [source] * is_path(source) + [spec.data.test_source, spec.data.label_source, spec.data.test_label_source]
    suffixes = {file.rpartition(".")[2].lower() for file in files if file}
    yield "data", "header", bool(suffixes - {"npy", "npz"}), "the source is no table with a header"
    has_workbook = bool(suffixes - {"csv", "tsv", "txt", "gz", "npy", "npz", "parquet", "arff"})
    yield "data", "sheet", has_workbook, "the source is no workbook"
    is_run_directory = is_path(source) and Path(source).is_dir()
    yield "data", "test_source label_source test_label_source", not is_run_directory, "the source is a run's own rows"
    if spec.feature_map.kind == "pretrained":
        keys = " ".join(["select range"] + ["features"] * (not generated) + ["scale"] * (spec.data.scale == "none"))
        yield "data", keys, False, "a pretrained map brings its own preprocessing"
    if spec.feature_map.kind == "amplitude":
        yield "feature_map", "bandwidth", False, "rows are normalised"
    if spec.feature_map.kind == "circuit":
        yield "feature_map", "weights", bool(spec.feature_map.trainable), "feature_map.trainable names no parameter"


def _measuring_rules(spec: Experiment) -> Iterator[Rule]:
    kernel, shots, kind = spec.kernel, spec.shots, spec.backend.kind
    if kernel.circuit != "tomography" and kernel.gamma != 1:  # which earlier releases wrote into every stored spec
        yield _only("kernel", "gamma", "kernel.kind", kernel.kind, "projected")
    yield _only("kernel", "subsystems", "kernel.kind", kernel.kind, "projected", "local")
    yield _only("kernel", "offset", "kernel.outer", kernel.outer, "linear", "polynomial")
    yield _only("kernel", "degree", "kernel.outer", kernel.outer, "polynomial")
    yield _only("kernel", "sigma", "kernel.outer", kernel.outer, "exponential")
    measured, nothing = kind != "exact", "backend.kind is exact, which runs no circuits"
    yield "kernel", "circuit", measured, nothing
    on_device = getattr(spec.feature_map, "edges", None) is not None  # `edges: device` looks at these two
    yield "backend", f"pack twirling {'' if on_device else 'device layout'}", measured, nothing
    budgets = " ".join(name for name in BUDGETS if getattr(shots, name) not in (None, 4000))
    yield "shots", f"{budgets} landmarks pilot folded price_per_minute", measured, nothing
    yield (
        "mitigation",
        "readout rescale extrapolate anchors psd tolerance",
        measured,
        "mitigation does not apply on the exact backend",
    )
    if measured:
        yield "mitigation", "anchors", kernel.scheme not in ("projected", "tomography"), "this kernel has no anchors"
    if spec.analysis.bootstrap:
        yield "analysis", "bootstrap", measured, "backend.kind is exact, whose kernel has no error to resample"
    for dotted, kinds in KINDS_USING.items():
        section, key = dotted.split(".")
        yield _only(section, key, "backend.kind", kind, *kinds)
    yield "shots", "seed", kind in KINDS_SIMULATING and not shots.exact, "no shots are simulated"
    yield "shots", "landmarks", (shots.landmarks or 0) < (spec.data.train or 0), "it is not below data.train"
    if spec.backend.noise.model is not None:
        yield (
            "backend.noise",
            "profile gates relaxation readout coherent drift",
            False,
            "backend.noise.model replaces it",
        )


def _training_rules(spec: Experiment) -> Iterator[Rule]:
    if (training := spec.training) is None:
        return
    sampled = spec.backend.kind != "exact" and not training.simulate
    optimizer = "spsa" if training.optimizer == "auto" and sampled else training.optimizer
    yield _only("training", "C", "training.loss", training.loss, "svc", "svr")
    yield _only("training", "epsilon", "training.loss", training.loss, "svr")
    yield _only("training", "ridge", "training.loss", training.loss, "ridge")
    yield _only("training", "centred", "training.loss", training.loss, "alignment")
    yield _only("training", "eta", "training.loss", training.loss, "cluster", "pca")
    yield _only("training", "perturbation", "training.optimizer", optimizer, "spsa")
    yield (
        "training",
        "rate",
        optimizer != "lbfgs" and (optimizer != "auto" or bool(training.batch)),
        "lbfgs finds its own",
    )
    yield "training", "simulate", spec.backend.kind != "exact", "backend.kind is exact, which always simulates"
    yield "training", "shots", sampled and not spec.shots.exact, "this training takes no shots"


def _learning_rules(spec: Experiment | Imported) -> Iterator[Rule]:
    kind, training = spec.task.kind, getattr(spec, "training", None)
    by_loss = f" {training.loss}" if training else ""
    sampled = isinstance(spec, Experiment) and spec.backend.kind != "exact" and not spec.shots.exact
    yield _only("task", "C", "task.kind", kind, "svc", "svr")
    yield _only("task", "epsilon", "task.kind", kind, "svr")
    yield _only("task", "ridge", "task.kind", kind, "ridge")
    yield _only("task", "metric", "task.kind", kind, "svc", "svr", "ridge", "fidelity", "helstrom", "variational")
    yield _only("task", "positive_label", "task.kind", kind, "svc", "fidelity", "helstrom", "variational")
    if kind in ("svc", "fidelity", "helstrom", "variational"):
        yield _only("task", "positive_label", "task.metric", spec.task.metric, *BINARY_METRICS)
    yield _only("task", "class_weight probabilities", "task.kind", kind, "svc")
    yield _only("task", "layers", "task.kind", kind, "variational")
    yield "task", "shots", kind == "variational" and sampled, "no variational head is measured with shots"
    for key, name in (("intercept", "ridge"), ("clusters", "cluster"), ("components", "pca")):
        yield "task", key, name in f"{kind}{by_loss}".split(), f"neither the task nor the loss is {name}"
    yield "analysis", "ridge authors margin", bool(spec.compare), "`compare` is empty"
    yield "analysis", "classical_iqp_reps", "classical_iqp" in spec.compare, "`compare` lacks classical_iqp"


def keys_named_in(note: str) -> list[str]:
    """The keys that one of these notes is about; none for any other note."""
    found = re.match(r"([\w.]+(?:, [\w.]+)*) (?:is|are) ignored:", note)
    return found[1].split(", ") if found else []


def _rules(spec: Experiment | Imported) -> list[Rule]:
    rules = list(_learning_rules(spec))
    return (
        [*rules, *_data_rules(spec), *_measuring_rules(spec), *_training_rules(spec)]
        if isinstance(spec, Experiment)
        else rules
    )


def keys_without_effect(spec: Experiment | Imported) -> set[str]:
    """Return the dotted keys and sections that change nothing in this spec's run, whatever their values."""
    return {f"{name}.{key}" for name, keys, has_effect, _ in _rules(spec) if not has_effect for key in keys.split()}


def ignored_keys(spec: Experiment | Imported) -> list[str]:
    """A note for each group of keys that differ from their defaults to no effect. The task's kind must be known."""
    by_reason: dict[str, list[str]] = {}
    for name, keys, has_effect, reason in _rules(spec):
        section = spec
        for step in name.split("."):
            section = getattr(section, step)
        for key in () if has_effect else keys.split():
            if getattr(section, key) != type(section).model_fields[key].default:
                by_reason.setdefault(reason, []).append(f"{name}.{key}")
    notes = [f"{', '.join(keys)} {'are' if keys[1:] else 'is'} ignored: {why}." for why, keys in by_reason.items()]
    return notes + ["plots is ignored: it applies to sweeps."] * bool(getattr(spec, "plots", None))
