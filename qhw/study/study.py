"""A spec with its data and feature map made concrete. It needs no file again, so it can go to any worker."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
lazy from sklearn.cluster import kmeans_plusplus

from qhw.analysis.kernel_models import class_weights
from qhw.analysis.sampling import MAX_TUNING_POINTS, sample_tuning_rows
from qhw.analysis.tasks import Learner, with_metric
from qhw.circuits.bandwidth import one_bandwidth, with_default_bandwidth
from qhw.circuits.layout import connected_part
from qhw.circuits.maps import Encoding, encode
from qhw.circuits.subsystems import with_subsystems_listed
from qhw.common import Array, Json
from qhw.common.cache import memoize
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.data.prepare import Dataset, fingerprints, prepare
from qhw.data.selecting import Reading
from qhw.data.sources import load_rows
from qhw.data.targets import check_classes, notes_on_labels, task_kind
from qhw.devices.device import Device
from qhw.devices.snapshots import bundled, load_device, short_name
from qhw.mitigation.stages import Shape
from qhw.mitigation.tolerance import MIN_BITS
from qhw.providers.base import Traits
from qhw.providers.table import traits_of
from qhw.schemes.base import Scheme
from qhw.schemes.table import scheme_of
from qhw.simulation import exact
from qhw.simulation.tree import Tree
from qhw.spec.effects import ignored_keys
from qhw.spec.loading import is_path
from qhw.spec.maps import Circuit, Covariant, Pretrained
from qhw.spec.models import Experiment, Imported, Kernel, Task
from qhw.spec.settings import Settings
from qhw.store.folder import MANIFEST, Folder
from qhw.store.manifest import Manifest
from qhw.study.bandwidth import choose_bandwidth, choose_gamma, is_gamma_target
from qhw.study.checks import check_combination, check_task
from qhw.study.embedding import Embedding, with_circuit_read
from qhw.study.identity import (
    backend_identity,
    compute_circuit_digest,
    dump_changed_keys,
    get_data_identity,
    get_top_level_identity,
    get_training_mitigation_identity,
    kernel_identity,
    known_device,
    map_identity,
)
from qhw.study.learning import learner_for
from qhw.training.losses import Loss
from qhw.training.model import Model, input_count
from qhw.training.trainer import Trainer

FORECAST_NOTES = ("The entries are concentrated", "Hardly a shot", "Bit-flip tolerance will")


def ideal_of(encoding: Encoding, angles: Array, train: int, kernel: Kernel | None = None) -> exact.Ideal:
    return _compute_ideal_kernel(encoding.without_formula, angles, train, kernel or Kernel())


@memoize(2**29, lambda ideal: ideal.kernel.nbytes)
def _compute_ideal_kernel(encoding: Encoding, angles: Array, train_count: int, kernel: Kernel) -> exact.Ideal:
    return exact.against_training(encoding, angles, train_count, kernel)


def _with_device_edges(spec: Experiment) -> Experiment:
    """Give a covariant map the edges of the device. A live one's come from its snapshot, so that they stay the same."""
    name, layout = spec.backend.device, spec.backend.layout
    known = (
        spec.backend.reads_calibration
        or not spec.backend.runs_circuits
        or (isinstance(name, str) and short_name(name) in bundled())
    )
    device = known_device(Settings.of(spec)) or load_device(name if known else None)
    features = spec.data.features or load_rows(spec.data, spec.seed).x.shape[1]
    edges = connected_part(device, features // 2, None if layout == "auto" else layout)
    if spec.feature_map.edges == "tree":  # type: ignore[union-attr]
        parents = Tree.spanning(1 + max(map(max, edges), default=0), map(tuple, edges)).parent
        edges = [[a, b] for a, b in edges if parents[a] == b or parents[b] == a]
    return spec.replace("feature_map", edges=edges)


def stored_data(folder: Folder, spec: Experiment, embedding: Embedding) -> tuple[Dataset, Experiment]:
    """Read the rows, split and preprocessing of the run in a folder, in place of `prepare`."""
    manifest, inputs = folder.manifest(), folder.inputs()
    sizes, seed = dict(manifest.identity["data"]), manifest.identity["seed"]
    rows, reading = sizes.pop("rows"), Reading(**manifest.reading) if manifest.reading else None
    notes = lasting_notes(manifest)
    fold, groups = manifest.identity.get("fold"), inputs.get("groups")
    data = Dataset(
        inputs["x"], inputs.get("y"), manifest.train, embedding.preprocessing, rows, notes, reading, groups, bool(fold)
    )
    changed = [f"data.{key}" for key, value in sizes.items() if getattr(spec.data, key) not in (None, value)]
    other_fold = [spec.fold, spec.folds] != fold if fold else bool(spec.folds) and not manifest.serves_folds
    if changed := changed + ["seed"] * (spec.seed != seed) + ["folds"] * other_fold:
        raise InputError(
            f"{folder.path} holds one split of its rows, already prepared, so {changed[0]} cannot be changed. "
            "Give the original file in data.source."
        )
    check_classes(kind := task_kind(spec.task, data.y), data.y, data.train, str(folder.path))
    return data, spec.replace("data", **sizes).replace("task", kind=kind)


def lasting_notes(manifest: Manifest) -> list[str]:
    """Return the manifest's notes on the data and the device, without any on the forecast for its first mitigation."""
    return [note for note in manifest.notes if not note.startswith(FORECAST_NOTES)]


def notes_on_spec(spec: Experiment | Imported, y: Array | None, train: int) -> list[str]:
    """Return the notes that change with the task and the mitigation."""
    return notes_on_labels(spec.task.kind, y, train) + ignored_keys(spec)


def _data_of(spec: Experiment, frozen: Embedding | None, may_share: bool = True) -> tuple[Dataset, Experiment]:
    if not (is_path(spec.data.source) and (folder := Folder(Path(spec.data.source))).has(MANIFEST)):
        return prepare(spec, frozen.preprocessing, frozen.seen) if frozen else prepare(spec, may_share=may_share)
    own = Embedding.load(folder.path)
    if frozen and digest(frozen.json()) != digest(own.json()):
        raise InputError(
            f"The rows of {folder.path} were prepared for another map. Give the original file in data.source."
        )
    return stored_data(folder, spec, own)


@dataclass(frozen=True)
class Study:
    spec: Experiment
    data: Dataset
    device: Device | None
    """None if there is none, or only its service can describe it."""
    start: Embedding
    """Before its bandwidth is chosen."""
    fixed_embedding: Embedding | None = None
    """A pretrained embedding, or what this study has already arrived at."""
    whole_outcomes: bool = False
    """Compile for bit-flip tolerance, whether or not this spec asks for it."""
    specs_sharing_counts: tuple[Experiment, ...] = ()
    """The points of a sweep that will use this study's counts, which must then serve their heads and mitigations."""
    layers_tried: list[int] | None = None
    """The list from which `feature_map.reps` was chosen."""
    stored_identity: Json | None = None
    """The identity under which this study's run began, which an earlier release may have written with fewer keys."""

    @classmethod
    def of(cls, spec: Experiment, may_share: bool = True) -> Study:
        """Without `may_share`, a fold is measured by itself, since something was chosen on its training rows."""
        if isinstance(layers := getattr(spec.feature_map, "reps", None), list):
            return _with_best_layers([cls.of(spec.replace("feature_map", reps=reps), False) for reps in layers], layers)
        frozen = None
        if isinstance(spec.feature_map, Pretrained):
            start = frozen = Embedding.load(Path(spec.feature_map.source))
            data, spec = _data_of(spec, frozen)
        else:
            if isinstance(spec.feature_map, Covariant) and spec.feature_map.edges in ("device", "tree"):
                spec = _with_device_edges(spec)
            data, spec = _data_of(spec, None, may_share)
            assert not isinstance(spec.feature_map, Pretrained)
            feature_map = with_circuit_read(spec.feature_map)
            if isinstance(feature_map, Circuit):  # the folder's copy of the circuit has no order of declaration
                spec = spec.replace("feature_map", order=feature_map.order)
            inputs, shifts = (
                input_count(spec.training, data.x.shape[1]),
                getattr(spec.training, "optimizer", "") == "shift",
            )
            if feature_map.bandwidth == "auto":
                feature_map = with_default_bandwidth(feature_map, encode(feature_map, inputs), inputs, spec.kernel)
                spec = spec.replace("feature_map", bandwidth=feature_map.bandwidth)
            start = Embedding(
                feature_map, 1.0, data.preprocessing, inputs, seen=fingerprints(data.x[: data.train]), unshared=shifts
            )
        check_combination(spec, start.encoding.qubits)
        check_task(spec, data.y, data.train, data.groups)
        spec = spec.model_copy(update={"kernel": with_subsystems_listed(spec.kernel, start.encoding)})
        if not spec.backend.runs_circuits or getattr(spec.training, "simulate", False):
            exact.require_method(start.encoding, spec.kernel)
        return cls(spec, data, known_device(Settings.of(spec)), start, frozen)

    @property
    def settings(self) -> Settings:
        return Settings.of(self.spec, self.specs_sharing_counts)

    @property
    def scheme(self) -> Scheme:
        return scheme_of(self.spec.kernel)

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.spec.backend)

    @cached_property
    def learner(self) -> Learner | None:
        return learner_for(self.spec, self.data.y, self.data.train, groups=self.data.groups)

    @property
    def shape(self) -> Shape:
        return Shape(len(self.data.x), self.data.train, self.landmarks)

    @property
    def encoding(self) -> Encoding:
        return self.start.encoding

    @property
    def notes(self) -> list[str]:
        return self.data.notes + notes_on_spec(self.spec, self.data.y, self.data.train)

    @property
    def has_ideal(self) -> bool:
        return exact.choose_method(self.encoding, self.spec.kernel) is not None

    @property
    def keeps_outcomes(self) -> bool:
        tolerance = self.spec.mitigation.tolerance
        wanted = self.encoding.qubits >= MIN_BITS if tolerance == "auto" else tolerance > 0
        return (wanted or self.whole_outcomes) and self.scheme.tolerates_flips

    @property
    def chosen_by(self) -> str | None:
        """The score by which the bandwidth or the layers were chosen from a list, if either was."""
        listed = self.layers_tried or isinstance(getattr(self.spec.feature_map, "bandwidth", None), list)
        return self.learner.score_name if listed and self.learner else None

    def sample_rows(self, sample_size: int = MAX_TUNING_POINTS) -> Array:
        """Return the ascending indices of a stratified random sample of the training rows."""
        return sample_tuning_rows(self.data.y, self.data.train, self.spec.seed, sample_size)

    def training_kernel(self, embedding: Embedding, rows: Array, kernel: Kernel | None) -> Array:
        x = self.data.x[rows]
        return ideal_of(self.encoding, embedding.angles(x), len(x), kernel).kernel

    @cached_property
    def embedding(self) -> Embedding:
        if self.fixed_embedding:
            return self.fixed_embedding
        if is_gamma_target(self.start.feature_map.bandwidth, kernel := self.spec.kernel):
            default_map = self.start.feature_map.model_copy(update={"bandwidth": "auto"})
            return replace(self.start, bandwidth=one_bandwidth(default_map, self.encoding, self.start.inputs, kernel))
        rows = self.sample_rows()
        bandwidth = choose_bandwidth(
            self.start.feature_map.bandwidth,
            lambda value: self.training_kernel(replace(self.start, bandwidth=value), rows, self.spec.kernel),
            self.data.x[rows],
            self.learner and self.learner.select_rows(rows),
        )
        return replace(self.start, bandwidth=bandwidth)

    @cached_property
    def angles(self) -> Array:
        return self.embedding.angles(self.data.x)

    @cached_property
    def kernel(self) -> Kernel:
        angles, bandwidth = self.angles[: self.data.train], self.start.feature_map.bandwidth
        return choose_gamma(self.spec.kernel, self.encoding, angles, self.learner, bandwidth)

    @cached_property
    def training_task(self) -> Task:
        """The keys of `task` that the training loss receives. It gets no others, so these all enter the identity."""
        task, training, y = self.spec.task, self.spec.training, self.data.y
        class_weight = task.class_weight if isinstance(task.class_weight, str) else None
        if class_weight is None and training and training.loss == "svc" and y is not None:
            default_weights, metric_weights = (
                class_weights(with_metric(Task(metric=metric), y[: self.data.train])) for metric in (None, task.metric)
            )
            class_weight = None if metric_weights == default_weights else metric_weights or "none"
        return Task(
            clusters=task.clusters, components=task.components, intercept=task.intercept, class_weight=class_weight
        )

    @cached_property
    def trainer(self) -> Trainer | None:
        """None if there is no training left to do."""
        settings, data = self.spec.training, self.data
        if settings is None or self.embedding.training:
            return None
        x, y = data.x[: data.train], None if data.y is None else data.y[: data.train]
        loss = Loss(
            settings, x, y, self.training_task, self.spec.kernel, self.spec.seed, data.groups, self.spec.data.shuffle
        )
        sampled = self.spec.backend.runs_circuits and not settings.simulate
        return Trainer(Model(self.encoding, self.embedding.bandwidth, x, settings), loss, sampled)

    @cached_property
    def landmarks(self) -> Array | None:
        """Training points spread over the data, as k-means++ seeds are."""
        count = self.spec.shots.landmarks
        if count is None or count >= self.data.train or not self.spec.backend.runs_circuits:
            return None
        return np.unique(kmeans_plusplus(self.data.x[: self.data.train], count, random_state=self.spec.seed)[1])

    @property
    def circuit_digest(self) -> str:
        return compute_circuit_digest(self.encoding, self.angles, self.data.train)

    @cached_property
    def identity(self) -> Json:
        if self.stored_identity is not None:
            return self.stored_identity
        spec = self.spec
        feature_map = map_identity(self.start.feature_map, self.encoding)
        if isinstance(spec.feature_map, Pretrained):
            feature_map["pretrained"] = digest(self.start.json())[:16]
        chosen = bool(spec.training) or not isinstance(self.start.feature_map.bandwidth, int | float)
        is_listed = isinstance(self.start.feature_map.bandwidth, list)
        has_inner_splits = is_listed or getattr(spec.training, "loss", None) == "ridge"
        identity = {
            **get_top_level_identity(spec),
            "data": get_data_identity(spec.data, self.data.content, has_inner_splits),
            "feature_map": feature_map,
            "kernel": kernel_identity(spec.kernel, chosen),
            **backend_identity(self.settings, self.device),
        }
        if is_listed:
            chooser = self.learner.stored_task if self.learner else spec.task
            identity["task"] = chooser.model_dump(
                mode="json", exclude={"layers", "shots", "probabilities"}, exclude_defaults=True
            )
        if self.data.is_fold:
            identity["fold"] = [spec.fold, spec.folds]
        if spec.training:
            identity["training"] = {
                "loss": spec.training.loss,
                **dump_changed_keys(spec.training, set()),
                **dump_changed_keys(self.training_task, set()),
            }
            if spec.backend.runs_circuits and not spec.training.simulate:
                identity["mitigation"] = get_training_mitigation_identity(spec.mitigation)
        return identity


def _with_best_layers(studies: list[Study], layers: list[int]) -> Study:
    """Return the study whose ideal kernel cross-validates best on the training rows."""
    if len(studies) == 1:
        return studies[0]
    if (learner := studies[0].learner) is None:
        raise InputError("feature_map.reps: choosing from a list needs labels and a task that predicts them. Sweep it.")
    rows = learner.sample_rows()
    best, _ = learner.select_rows(rows).tune([own.training_kernel(own.embedding, rows, own.kernel) for own in studies])
    return replace(studies[best], layers_tried=layers)
