"""A run folder from counts or a Gram matrix that were measured elsewhere."""

from pathlib import Path

from qhw.common import Array
from qhw.common.content import digest
from qhw.common.errors import InputError
from qhw.data.targets import check_classes, task_kind
from qhw.experiment import records
from qhw.importing.concentration import list_concentration_warnings
from qhw.importing.kernels import read_ideal, read_measured
from qhw.importing.point_files import read_feature_table, read_label_file, select_features
from qhw.importing.survival import judge_diagonal
from qhw.spec.imports import ImportOptions, parse_order
from qhw.spec.models import Imported
from qhw.store.folder import Folder
from qhw.store.manifest import IMPORTED, CircuitSummary, Cost, Manifest, PlannedRound, counts_file, job_name
from qhw.study.checks import check_importable
from qhw.study.spec_files import write_spec


def import_measured(given: ImportOptions, folder: Folder, spec: Imported) -> None:
    found = read_measured(given)
    gram, counts, notes = found.gram, found.counts, found.notes
    (points, train), inputs = gram.shares.shape, dict[str, Array]()
    if counts is None:
        inputs |= {"gram": gram.shares} | ({} if gram.shots is None else {"shots": gram.shots})
    feature_table = read_feature_table(Path(given.data), points) if given.data else None
    if given.labels:
        inputs["y"] = read_label_file(Path(given.labels), points, feature_table, notes)
    if given.ideal:
        inputs["ideal"] = read_ideal(Path(given.ideal), gram.shares.shape, parse_order(given.order).test_order)
    if feature_table is not None:
        inputs["x"] = select_features(feature_table, inputs.get("y"), notes)
    check_classes(task_kind(spec.task, inputs.get("y")), inputs.get("y"), train, str(given.labels))
    check_importable(spec, gram.qubits if counts else None)
    damping = judge_diagonal(gram, inputs.get("ideal"), inputs.get("x"), given)
    if damping.survival and damping.survival <= (floor := 0.5 ** (damping.qubits or 1000)):
        raise InputError(f"--survival is {damping.survival:g}, and random bits alone would give {floor:g}. Check it.")
    notes += list_concentration_warnings(gram, has_outcomes=counts is not None)

    identity = {
        "backend": {"kind": IMPORTED},
        "data": {"rows": digest(inputs.get("gram"), counts and counts.arrays())[:16]},
    }
    if not folder.is_new() and folder.manifest().identity != identity:
        raise InputError(f"{folder.path} holds another experiment, and was left as it is. Give a new --out.")
    folder.clear_derived()
    folder.write_arrays("inputs.npz", inputs)
    if counts:
        folder.write_arrays(counts_file(job_name(IMPORTED, 0)), counts.arrays())
    write_spec(folder, spec)
    manifest = Manifest(
        backend=IMPORTED,
        identity=identity,
        train=train,
        points=points,
        circuit=CircuitSummary.bare(damping.qubits),
        keeps_outcomes=True,
        rounds=[PlannedRound(name=IMPORTED, cost=Cost(jobs=1))] if counts else [],
        notes=notes,
        given_survival=damping.survival,
        survival_notes=damping.notes,
        versions=records.versions(),
    )
    folder.write_manifest(manifest)
