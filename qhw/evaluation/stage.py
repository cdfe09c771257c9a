"""The spectrum, scores and geometric differences of one stage's kernel."""

from dataclasses import dataclass

lazy from sklearn.metrics import adjusted_rand_score

from qhw.analysis import geometry
from qhw.analysis.geometry import Spectrum
from qhw.analysis.sampling import slice_kernel
from qhw.analysis.spectrum import leading_share
from qhw.analysis.tasks import Choice, Fit, Learner
from qhw.analysis.unsupervised import kernel_clusters, kernel_pca
from qhw.common import Array, Json
from qhw.common.cache import ContentKeyed, memoize
from qhw.common.threads import thread_map
from qhw.data.labels import holds_classes
from qhw.evaluation.baselines import Baselines, scores_of
from qhw.evaluation.rivals import ClassicalFamily, finite
from qhw.spec.models import Task
from qhw.training.losses import cluster_count

SHOWN_EIGENVALUES = 200


@dataclass(frozen=True)
class Assessed:
    spectrum: Spectrum
    fit: Fit | None
    summary: Json
    arrays: dict[str, Array]


@dataclass(frozen=True)
class StageContext(ContentKeyed):
    """The inputs that all stages share. It holds no measurement setting, so sweep points share their ideal stage."""

    task: Task
    seed: int
    y: Array | None
    train_count: int
    tuning_rows: Array
    learner: Learner | None
    families: dict[str, ClassicalFamily]
    ideal_bandwidths: dict[str, float | None]
    """For each family, the bandwidth at which it equals the ideal kernel, or None."""
    baselines: Baselines | None
    includes_authors_g: bool

    def compute_gamma_max(self, kernel: Array, spectrum: Spectrum | None) -> float:
        """Return gamma_max of all training rows. `spectrum` is that of the tuning rows, if it is known."""
        if spectrum and len(self.tuning_rows) == self.train_count:
            return float(spectrum.values[-1] / self.train_count)
        return leading_share(kernel[: self.train_count])

    def fit_unsupervised(self, kernel: Array) -> tuple[Json, dict[str, Array]]:
        task, y, train_count = self.task, self.y, self.train_count
        if task.kind == "pca":
            scores, variance_share = kernel_pca(kernel, task.components)
            return {"train_score": variance_share}, {"components": scores}
        if task.kind != "cluster":
            return {}, {}
        clusters = kernel_clusters(kernel, min(cluster_count(task, y), train_count), self.seed)
        splits = {"train_score": slice(train_count), "test_score": slice(train_count, None)}
        return {
            name: adjusted_rand_score(y[rows], clusters[rows])
            if y is not None and holds_classes(y) and len(clusters[rows]) > 1
            else None
            for name, rows in splits.items()
        }, {"clusters": clusters}

    def compute_geometry(self, family: ClassicalFamily, tuning_kernel: Array, spectrum: Spectrum) -> Json:
        figures = family.geometry(spectrum, self.ideal_bandwidths[family.name])
        if self.includes_authors_g:
            figures["g_authors"] = finite(
                min(geometry.authors_difference(reference.kernel, tuning_kernel) for reference in family.references)
            )
        if self.baselines and not self.baselines.inputs_saw_labels:
            figures["g_tuned"] = finite(family.reference_at(self.baselines.tuned(family)[0]).solve(spectrum)[0])
        return figures


@memoize(2**28, lambda stage: stage.spectrum.vectors.nbytes)
def assess_stage(context: StageContext, kernel: Array, fit: Fit | None, choice: Choice | None) -> Assessed:
    """Assess `kernel`. Unless `fit` is given, fit the learner with `choice`, which by default is cross-validated."""
    tuning_kernel, learner = slice_kernel(kernel, context.tuning_rows), context.learner
    spectrum = Spectrum.of(tuning_kernel)
    if learner and not fit:
        fit = learner.fit(kernel, choice or learner.select_rows(context.tuning_rows).cross_validate(tuning_kernel))
    scores, arrays = context.fit_unsupervised(kernel)
    geometries = thread_map(
        lambda family: context.compute_geometry(family, tuning_kernel, spectrum), context.families.values()
    )
    summary = {
        "gamma_max": context.compute_gamma_max(kernel, spectrum),
        "least_eigenvalue": spectrum.values[0],
        **scores_of(fit, learner),
        **scores,
        "geometry": dict(zip(context.families, geometries)),
        "spectrum": (spectrum.values[::-1][:SHOWN_EIGENVALUES] / len(tuning_kernel)).tolist(),
    }
    return Assessed(spectrum, fit, summary, arrays)
