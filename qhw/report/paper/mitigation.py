"""The methods' sentence on mitigation, generated from each run's record of steps."""

from qhw.common import Json
from qhw.common.errors import InputError
from qhw.mitigation.record import MitigationStep
from qhw.report.mitigation_steps import STEP_DESCRIPTIONS
from qhw.report.paper.latex import escape
from qhw.report.paper.phrases import in_some, listed
from qhw.report.paper.references import Citations
from qhw.report.paper.stored import StoredRun


def _merge_step_orders(sequences: list[list[str]]) -> list[MitigationStep]:
    """Return all steps in an order that agrees with each of `sequences`, if one exists; ties follow MitigationStep."""
    predecessors = {
        step: {earlier for steps in sequences if step in steps for earlier in steps[: steps.index(step)]}
        for step in MitigationStep
        if any(step in steps for steps in sequences)
    }
    merged: list[MitigationStep] = []
    while remaining := [step for step in predecessors if step not in merged]:
        merged.append(min(remaining, key=lambda step: len(predecessors[step].difference(merged))))
    return merged


def describe_mitigation(runs: list[StoredRun], cite: Citations) -> list[str]:
    """Return the LaTeX sentence that lists exactly the recorded steps; no sentence if no run was measured."""
    measured_runs = [run for run in runs if run.results["mitigation"]]
    records_by_step: dict[MitigationStep, list[Json]] = {}
    for run in measured_runs:
        if "steps" not in (record := run.results["mitigation"]):
            raise InputError(
                f"{run.folder.path / 'results.json'} was written by an earlier release and has no mitigation.steps. "
                "Run `qhw analyze` on the directory that you gave to `qhw paper`; it uses no QPU time."
            )
        for step in record["steps"]:
            records_by_step.setdefault(MitigationStep(step), []).append(record)
    if not records_by_step:
        return ["No mitigation was applied to the kernel."] if measured_runs else []
    phrases = []
    for step in _merge_step_orders([run.results["mitigation"]["steps"] for run in measured_runs]):
        description, records = STEP_DESCRIPTIONS[step], records_by_step[step]
        prefix, _, suffix = description.template.partition("{}")
        phrase = escape(prefix) + listed(map(description.get_parameter, records)) + escape(suffix)
        phrases.append(phrase + cite(*description.citation_keys) + in_some(len(records), len(measured_runs)))
    return [f"Mitigation of the kernel consisted of {'; '.join(phrases)}."]
