"""Finding counts that an earlier run or sweep has already taken, so that they are not bought again."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.experiment.matching import StoredRun, find_matching_runs, read_stored_runs
from qhw.experiment.records import RUNS
from qhw.spec.models import Experiment
from qhw.store.folder import Folder
from qhw.study.head import holds_head
from qhw.study.identity import SPENDING_POLICY_KEYS
from qhw.study.spec_files import read_spec
from qhw.study.study import Study


def get_sampling_keys(study: Study) -> Json:
    """Return the inputs, beside the identity, that determine the shots and the outcomes of each circuit."""
    spec = study.spec
    keys = spec.shots.model_dump(exclude=SPENDING_POLICY_KEYS)
    return keys | get_target_error_keys(spec) | {"keeps_outcomes": study.keeps_outcomes}


def get_target_error_keys(spec: Experiment) -> Json:
    """Return the changed sections on which the shots for `shots.target_error` depend; none for another budget."""
    return spec.model_dump(include={"mitigation", "kernel"}, exclude_defaults=True) if spec.shots.target_error else {}


class FinishedRuns:
    """The finished runs directly inside some folders, read when they are first asked for."""

    def __init__(self, parents: Iterable[Path]) -> None:
        self._parents = parents

    @classmethod
    def of_sweeps(cls) -> FinishedRuns:
        """Return the points of all sweeps under runs/."""
        return cls(listing.parent for listing in sorted(RUNS.glob("*/sweep.json")))

    @cached_property
    def _stored_runs(self) -> list[StoredRun]:
        reports = (file for parent in self._parents for file in sorted(parent.glob("*/report.html")))
        return list(read_stored_runs(Folder(report.parent) for report in reports))

    def serving(self, study: Study) -> Folder | None:
        """Return a run that holds all the counts that the study needs, taken with the same budget."""
        spec = study.spec
        if not spec.backend.runs_circuits or spec.shots.exact:  # such counts cost nothing, and may lack some outcomes
            return None
        for folder, manifest in find_matching_runs(self._stored_runs, study):
            # A simulation that was topped up has drawn other shots than this spec would.
            plain = [planned for planned in manifest.rounds if not planned.folded]
            folded_later = any(planned.folded for planned in manifest.rounds[2:])
            topped_up = (len(plain) > 1 + bool(spec.shots.pilot) or folded_later) and not study.traits.external
            heads = all(holds_head(folder, reader) for reader in (spec, *study.specs_sharing_counts))
            if topped_up or not folder.finished or not heads or (study.keeps_outcomes and not manifest.keeps_outcomes):
                continue
            with suppress(InputError):
                stored_spec = read_spec(folder)
                assert isinstance(stored_spec, Experiment)
                # Paid counts serve every mitigation, whereas a simulation must equal a new one.
                if study.traits.external:
                    stored_spec = spec.model_copy(update={"shots": stored_spec.shots})
                if get_sampling_keys(replace(study, spec=stored_spec)) == get_sampling_keys(study):
                    return folder
        return None
