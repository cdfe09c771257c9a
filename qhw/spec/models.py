"""The experiment spec. Attribute docstrings become the JSON Schema's descriptions."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from qhw.spec.base import MAX_POINTS, MAX_QUBITS, NonNegative, Positive, Qubit, Repeats, Section, Seed, Width
from qhw.spec.maps import Choices, FeatureMap, Pretrained
from qhw.spec.measuring import Backend, Shots

Column = str | int
Rival = Literal["classical_iqp", "product", "rbf", "laplacian", "polynomial", "linear", "forest", "boosting"]
MODELS = ("linear", "forest", "boosting")
"""The rivals that are no kernels."""
MAX_FOLDS = 100
_one_or_more = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
Rivals = Annotated[list[Rival], _one_or_more]
Columns = Annotated[list[Column], _one_or_more]
DEFAULT_RIVALS: list[Rival] = ["classical_iqp", "product", "rbf"]
PsdMethod = Literal["shrink", "clip", "shift", "flip", "nearest", "none"]


class Data(Section):
    source: Annotated[str, Field(min_length=1)]
    """A built-in name; a path to csv, tsv, xlsx, parquet, npy or npz; or a run folder, for its rows and split.
    From Python also a data frame, an array, a pair (X, y), or a dict of arrays."""
    test_source: Annotated[str, Field(min_length=1)] | None = None
    """A second file with the same columns, which holds the test rows."""
    label: Column | Annotated[list[Column], Field(min_length=2)] | None = None
    """Files: the label column's name or position (-1 is the last), or a list of one-hot columns. Omit for
    unlabelled data."""
    label_source: Annotated[str, Field(min_length=1)] | None = None
    """A file of labels, in the row order of `source`."""
    test_label_source: Annotated[str, Field(min_length=1)] | None = None
    """A file of labels, in the row order of `test_source`."""
    groups: Column | None = None
    """A column whose equal values stay on one side of every split. It is no feature."""
    missing: Literal["error", "drop", "median"] = "error"
    """For empty cells: refuse them, leave their rows out, or fill in the training rows' median."""
    columns: Columns | None = None
    """Use only these feature columns."""
    drop: Columns = []
    """Leave these columns out."""
    header: bool | None = None
    """Whether the table's first row names the columns. Detected unless given."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""
    classes: list[str | int] | None = None
    """Keep only rows with these labels."""
    train: Annotated[int, Field(ge=2, le=MAX_POINTS)] | None = None
    """Training rows. By default, all that are not test rows."""
    test: Annotated[int, Field(ge=0, le=MAX_POINTS)] | None = None
    """Test rows. By default a third as many as training rows, as far as the data reach."""
    shuffle: bool = True
    """False keeps file order: the first rows train."""
    test_rows: Literal["last", "next"] | None = None
    """Test on the last rows, which stay the same for any `train`, or on those next to the training rows.
    By default last for shuffled rows with labels and in a sweep over `train`, and otherwise next."""
    features: Annotated[int, Field(ge=1, le=2 * MAX_QUBITS)] | None = None
    """Reduce to this many features by PCA. Omit to keep every column."""
    select: Annotated[int, Field(ge=1, le=2 * MAX_QUBITS)] | None = None
    """In place of PCA, keep this many columns: those with the best F-test against the training labels."""
    scale: Literal["standard", "minmax", "robust", "none"] | None = None
    """Z-scores, a range, or medians and quartiles; fitted on training rows, before and after any PCA.
    By default standard, but none where the data are angles or amplitudes."""
    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """minmax: the low and the high end, by default 0 and 1."""
    manifold: Annotated[int, Field(ge=1, le=1000)] = 6
    """hidden_manifold: its dimension."""
    degree: Annotated[int, Field(ge=1, le=1000)] = 5
    """two_curves: the degree of their Fourier series. They lie 1 / (2 degree) apart."""
    beta: Annotated[float, Field(ge=0.05, le=100)] = 1.0
    """gennorm: the density falls as exp(-|x|^beta)."""
    correlation: Annotated[float, Field(gt=-1, lt=1)] = 0.0
    """gennorm: between neighbouring features."""
    form: Literal["state", "bloch"] = "state"
    """amplitude_damping and phase_damping: the angle for the damping map, or the qubit's Bloch vector."""
    path: str | None = None
    """fashion_mnist and plasticc: a local copy (a folder, or the file) to use instead of downloading."""

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.range and self.scale not in (None, "minmax"):
            raise ValueError("`range` belongs to scale: minmax")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` is [low, high], with the low end first")
        return self


MAX_SUBSYSTEM_QUBITS = 4
_Subsystem = Annotated[list[Qubit], Field(min_length=1, max_length=MAX_SUBSYSTEM_QUBITS)]


class Kernel(Section):
    kind: Literal["fidelity", "projected", "local"] = "fidelity"
    """The overlap of two states; a Gaussian of the distance between their reduced states; or the overlap of their
    reduced states."""
    circuit: Literal["inversion", "swap", "ancilla", "bell", "tomography"] = "inversion"
    """The circuit that measures an overlap; or tomography, which fits each point's state, and serves projected too."""
    subsystems: (
        Literal["qubits", "couplers"]
        | Annotated[int, Field(ge=1, le=MAX_SUBSYSTEM_QUBITS)]
        | Annotated[list[_Subsystem], Field(min_length=1, max_length=2 * MAX_QUBITS)]
        | None
    ) = None
    """Whose reduced states are compared: each qubit's; each coupled pair's; those of blocks of so many qubits; or
    those of a list of groups. By default qubits for projected, and 2 for local."""
    gamma: Positive | Literal["auto"] | Choices = "auto"
    """projected: k = exp(-gamma sum_s |rho_s - rho'_s|²). auto is 1 over the mean of that sum among training rows.
    A list is chosen from by cross-validation."""
    outer: Literal["none", "linear", "polynomial", "exponential"] = "none"
    """A function of each entry k: k + offset, (k + offset)^degree, or exp(-sigma sqrt(1 - k)). Not normalised."""
    offset: Annotated[float, Field(ge=0, le=1000)] = 0.0
    """For linear and polynomial."""
    degree: Annotated[int, Field(ge=1, le=20)] = 3
    """For polynomial."""
    sigma: Positive = 1.0
    """For exponential."""

    @model_validator(mode="after")
    def _projected_is_no_overlap(self) -> Self:
        if self.kind != "fidelity" and (self.circuit not in ("inversion", "tomography") or self.outer != "none"):
            raise ValueError("`outer` and the overlap circuits belong to the fidelity kernel; remove them")
        if self.circuit == "tomography" and (self.kind == "local" or self.subsystems not in (None, "qubits", 1)):
            raise ValueError("circuit: tomography gives the reduced states of single qubits only; remove it")
        return self

    @property
    def scheme(self) -> str:
        """The name of the way in which this kernel is measured."""
        return "projected" if self.kind != "fidelity" and self.circuit == "inversion" else self.circuit


class Training(Section):
    loss: Literal["svc", "alignment", "svr", "ridge", "hilbert_schmidt", "trace_distance", "cluster", "pca"] = "svc"
    """What to minimise."""
    parameters: (
        Annotated[list[Literal["weights", "bandwidths", "matrix"]], Field(min_length=1), _one_or_more] | None
    ) = None
    """The map's own weights, a factor for each feature, or a full linear map in front.
    By default the weights, or the factors if the map has none."""
    dimensions: Width | None = None
    """matrix: how many inputs it gives the map. By default as many as there are features."""
    optimizer: Literal["auto", "lbfgs", "adam", "spsa", "shift"] = "auto"
    """auto is lbfgs with true gradients in simulation, and spsa on sampled backends."""
    simulate: bool = False
    """Train on the exact backend, and measure only the trained kernel."""
    steps: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """By default up to 100 with true gradients, and 15 otherwise."""
    rate: Positive | None = None
    """The first step's size. By default 0.1 for adam, and 0.25 for spsa and shift."""
    perturbation: Positive = 0.25
    """spsa: how far each parameter is moved either way."""
    batch: Annotated[int, Field(ge=4, le=MAX_POINTS)] | None = None
    """Training rows in each step. By default 8 on sampled backends, and otherwise all."""
    restarts: Annotated[int, Field(ge=0, le=1000)] | None = None
    """Further runs from random starts. By default 3 in simulation, but 0 for svc, alignment and svr."""
    shots: Annotated[int, Field(ge=8, le=10**6)] = 256
    """For each entry of a step, on sampled backends."""
    C: Positive = 1.0
    """svc and svr."""
    epsilon: NonNegative | None = None
    """svr: the half-width of the tube. By default a hundredth of the targets' spread."""
    ridge: Positive = 1e-3
    """ridge."""
    centred: bool = True
    """alignment: of the centred kernel. The plain cosine also drives the mean entry down, and with it the score."""
    eta: NonNegative = 1.0
    """cluster and pca: the weight of keeping each point close to its five nearest neighbours."""


class Mitigation(Section):
    readout: Literal["auto", "m3", "inverse", "none"] = "auto"
    """Readout correction; auto is m3 up to 8 measured qubits a copy, and inverse above."""
    rescale: Literal["survival", "none"] = "survival"
    """Undo the damping that the circuits with x = x' reveal."""
    extrapolate: bool = True
    """Extrapolate to zero noise, where the run has folded circuits."""
    anchors: bool = True
    """Remove the bias that the anchors show, where the run has them and is not extrapolated."""
    psd: PsdMethod = "shrink"
    """How to make the kernel positive semidefinite."""
    tolerance: Literal["auto"] | Annotated[int, Field(ge=0, le=MAX_QUBITS)] = "auto"
    """Count shots with up to this many flipped bits as hits; auto does so only for wide, faint circuits."""

    @property
    def extrapolates(self) -> bool:
        """Whether folded circuits are used. They are compared after rescaling, so they need that."""
        return self.extrapolate and self.rescale == "survival"


class Task(Section):
    kind: Literal["svc", "svr", "ridge", "cluster", "pca", "fidelity", "helstrom", "variational", "none"] | None = None
    """What to learn. By default svc for classes, svr for numeric targets and none without labels."""
    metric: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    """The name of a scikit-learn scorer, which drives tuning, scores and the verdict. By default r2 or accuracy;
    but balanced_accuracy where one class has over twice the training rows of another."""
    positive_label: str | int | float | bool | None = None
    """The class that binary metrics, such as f1 and average_precision, score. By default the rarer class of the
    training rows."""
    class_weight: Literal["balanced", "none"] | dict[str | int | bool, Positive] | None = None
    """How much each class counts in fitting: equally, by its rows, or by a factor for each label.
    By default balanced for balanced_accuracy, and otherwise none."""
    probabilities: bool = False
    """svc: also store each test row's class probabilities."""
    C: Positive | Choices | None = None
    """svc and svr: one value, or a list to choose from by cross-validation on training rows. By default 0.1 to 1000."""
    epsilon: NonNegative | None = None
    """svr: the half-width of the tube. By default a hundredth of the targets' spread."""
    ridge: Positive | None = None
    """ridge: by cross-validation on training rows unless given."""
    intercept: bool = True
    """ridge, as task or loss: fit the targets less their training mean. False is scikit-learn's KernelRidge."""
    clusters: Annotated[int, Field(ge=2, le=1000)] | None = None
    """cluster, as task or loss. By default as many as there are classes, or 2."""
    components: Annotated[int, Field(ge=1, le=1000)] = 2
    """pca, as task or loss."""
    layers: Repeats = 3
    """variational: layers of the head."""
    shots: Annotated[int, Field(ge=8, le=10**6)] = 2000
    """variational: for each point, on sampled backends."""


class Analysis(Section):
    ridge: NonNegative = 0.01
    """The ridge of every geometric difference."""
    classical_iqp_reps: Repeats = 1
    """Layers of the classical IQP kernel in `compare`; the code of Slattery et al. has 2."""
    authors: bool = False
    """Also give g as the saved figures of Slattery et al. have it. For replication only."""
    bootstrap: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """Resamples behind the intervals; 0 turns them off. By default fewer as the kernel grows."""
    margin: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The lead in test score below which a kernel counts as classically matched."""


class Plot(Section):
    """A chart of a sweep's report. Its names are columns of summary.csv."""

    x: str
    """A swept key, or any other column."""
    y: str | Annotated[list[str], Field(min_length=1)]
    """One column or several."""
    by: str | None = None
    """One curve for each value of this column."""
    where: dict[str, Any] = {}
    """Only the rows with these values."""
    log: Literal["none", "x", "y", "both"] = "none"
    """Which axes are logarithmic."""
    title: str | None = None
    """By default made from x and y."""


SweepGrid = dict[str, Annotated[list[Any], Field(min_length=1)]]


class _Titled(Section):
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The title of the report. By default the spec file's name."""
    seed: Seed = 0
    """The seed of every random choice."""

    @field_validator("name", mode="before")
    @classmethod
    def _name_is_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int | float) else value

    def replace(self, section: str, **changes: object) -> Self:
        """A copy with some keys of one section changed."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=changes)})


class Imported(_Titled):
    """What is left of a spec when the counts were measured elsewhere."""

    mitigation: Mitigation = Mitigation()
    compare: Rivals = DEFAULT_RIVALS
    task: Task = Task()
    analysis: Analysis = Analysis()


class Experiment(_Titled):
    """One experiment, or with `sweep` a family of them."""

    data: Data
    """Which rows, and how they are prepared."""
    feature_map: Annotated[FeatureMap | Pretrained, Field(discriminator="kind")]
    """How a row becomes a quantum state. Every kind but pretrained has a bandwidth."""
    kernel: Kernel = Kernel()
    """How two states become a kernel entry."""
    backend: Backend = Backend()
    """Where the circuits run."""
    shots: Shots = Shots()
    """The budget: a mapping, a number of shots for each entry, or `exact`. The exact backend ignores it."""
    mitigation: Mitigation = Mitigation()
    """What is done to the counts."""
    compare: Rivals = DEFAULT_RIVALS
    """Classical rivals, all tuned. Those that are kernels also give the geometric difference."""
    task: Task = Task()
    """What is learned from the kernel."""
    analysis: Analysis = Analysis()
    """Settings of the advantage test and the intervals."""
    training: Training | None = None
    """Omit for a fixed kernel."""
    sweep: SweepGrid | list[dict[str, Any]] | None = None
    """Dotted keys with lists of values, run as a grid; or a list of cases, each such a mapping."""
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """Run every point of the sweep with this many seeds, counted up from `seed`."""
    folds: Annotated[int, Field(ge=2, le=MAX_FOLDS)] | None = None
    """Outer cross-validation: each row is a test row once, and every choice is made anew in each fold."""
    fold: Annotated[int, Field(ge=1, le=MAX_FOLDS)] | None = None
    """Run only this one of the `folds`."""
    plots: list[Plot] = []
    """The charts of a sweep's report. By default, each main figure against each swept key."""

    @model_validator(mode="after")
    def _fold_is_one_of_the_folds(self) -> Self:
        if self.fold and self.fold > (self.folds or 0):
            raise ValueError(f"`fold` is {self.fold}, so `folds` must be at least that")
        return self

    @property
    def is_sweep(self) -> bool:
        return bool(self.sweep) or self.repeats > 1 or bool(self.folds and not self.fold)

    @field_validator("shots")
    @classmethod
    def _exact_needs_simulation(cls, shots: Shots, info: Any) -> Shots:
        if shots.exact and not info.data.get("backend", Backend()).simulated_by_qhw:
            raise ValueError("a QPU cannot take infinitely many shots; give a budget such as {qpu_seconds: 60}")
        return shots
