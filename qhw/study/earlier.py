"""Going on with a run that an earlier release began, under the defaults of that release."""

import warnings
from collections.abc import Iterable

from qhw.common.content import digest
from qhw.common.errors import InputError, QhwWarning
from qhw.spec.maps import Circuit, MapBase
from qhw.spec.measuring import Backend
from qhw.spec.models import Experiment
from qhw.store.folder import Folder
from qhw.study.embedding import in_qiskit_order
from qhw.study.study import Study

type Begun = dict[str, str]
"""The release that began each run, by the digest of its identity."""


def begun_earlier(folders: Iterable[Folder]) -> Begun:
    """Find the runs of releases whose defaults differ from today's. Folders that cannot be read are passed over."""
    found = {}
    for folder in folders:
        try:
            manifest = folder.manifest()
        except InputError:
            continue
        if (release := manifest.versions.get("qhw")) in ("0.1.0", "0.2.0"):
            found[digest(manifest.identity)] = release
    return found


def with_decoupling(backend: Backend) -> Backend:
    """Set decoupling as that release had it: on by default on a device, and never in simulation."""
    if backend.simulated_by_qhw:
        return backend.model_copy(update={"decoupling": "auto"}) if backend.noise.profile == "calibration" else backend
    turned_on = backend.uses("decoupling") and backend.decoupling == "auto"
    return backend.model_copy(update={"decoupling": True}) if turned_on else backend


def _without_auto(spec: Experiment) -> Experiment:
    """Put the fixed gamma and bandwidth of those releases where the spec names none."""
    if "gamma" not in spec.kernel.model_fields_set and spec.kernel.scheme in ("projected", "tomography"):
        spec = spec.replace("kernel", gamma=1.0)
    if isinstance(own := spec.feature_map, MapBase) and "bandwidth" not in own.model_fields_set:
        spec = spec.replace("feature_map", bandwidth=own.narrow_bandwidth)
    return spec


def as_begun(study: Study, spec: Experiment, begun: Begun) -> Study:
    """Return the study of `spec`; or that of its earlier meaning, if such a run is among those `begun`."""
    if not begun:
        return study
    if digest((earlier := Study.of(spec := _without_auto(spec))).identity) in begun:
        return earlier
    begun = {identity: release for identity, release in begun.items() if release == "0.1.0"}
    if not begun:
        return study
    spec = spec.replace("data", test_rows=spec.data.test_rows or "next")
    spec = spec.model_copy(update={"backend": with_decoupling(spec.backend)})
    if digest((earlier := Study.of(spec)).identity) in begun:
        return earlier
    if isinstance(spec.feature_map, Circuit):
        earlier = Study.of(spec.model_copy(update={"feature_map": in_qiskit_order(spec.feature_map)}))
        if digest(earlier.identity) in begun:
            warnings.warn(
                "This run began with features and weights bound in the alphabetical order of their names, and keeps "
                "it. For today's order, give a new --out.",
                QhwWarning,
                stacklevel=2,
            )
            return earlier
    return study
