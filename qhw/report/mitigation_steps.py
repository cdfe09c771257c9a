"""The description of each mitigation step, from which the report and the paper list the steps that were recorded."""

from collections.abc import Callable
from dataclasses import dataclass

from qhw.common import Json
from qhw.mitigation.record import MitigationStep


@dataclass(frozen=True)
class StepDescription:
    template: str
    """A noun phrase in plain text. `{}` stands for the step's parameter."""
    citation_keys: tuple[str, ...] = ()
    get_parameter: Callable[[Json], object] = lambda _: None
    """Reads the parameter from `results["mitigation"]`."""


STEP_DESCRIPTIONS = {
    MitigationStep.REGION_EXCLUSION: StepDescription("exclusion of the qubit regions that failed a check"),
    MitigationStep.BIT_FLIP_TOLERANCE: StepDescription(
        "counting outcomes with up to {} flipped bits as all zeros", ("agliardi",), lambda applied: applied["tolerance"]
    ),
    MitigationStep.READOUT_INVERSION: StepDescription("readout correction by each qubit's inverse confusion matrix"),
    MitigationStep.READOUT_M3: StepDescription("readout correction by M3", ("mthree",)),
    MitigationStep.READOUT_MODEL: StepDescription("inclusion of the measured readout errors in the likelihood"),
    MitigationStep.TWIRL_VARIANCE_INFLATION: StepDescription(
        "widening of the standard errors for the scatter between twirls"
    ),
    MitigationStep.SURVIVAL_RESCALING: StepDescription(
        "rescaling by the survival of circuits whose ideal outcome is known"
    ),
    MitigationStep.SURVIVAL_UNFOLDING: StepDescription(
        "deconvolution of the bit-flip distribution that circuits with a known ideal outcome showed"
    ),
    MitigationStep.GIVEN_SURVIVAL_RESCALING: StepDescription("rescaling by a survival probability that we supplied"),
    MitigationStep.DIAGONAL_RESCALING: StepDescription("rescaling by the mean diagonal entry"),
    MitigationStep.REFERENCE_RESCALING: StepDescription(
        "division of each Pauli expectation value by its damping in a reference circuit"
    ),
    MitigationStep.ANCHOR_CORRECTION: StepDescription("removal of the bias that circuits of known overlap showed"),
    MitigationStep.ZERO_NOISE_EXTRAPOLATION: StepDescription(
        "extrapolation to zero noise from folded gates, at a noise factor of {}",
        ("temme",),
        lambda applied: applied["extrapolation"]["noise_factor"],
    ),
    MitigationStep.PURE_STATE_FIT: StepDescription(
        "a maximum-likelihood fit of a pure state with damped Pauli terms to each point's counts"
    ),
    MitigationStep.PURIFICATION: StepDescription("removal of the fitted damping from each state"),
    MitigationStep.REGRESSION_COMPLETION: StepDescription(
        "estimation of unmeasured expectation values by regression on the measured ones"
    ),
    MitigationStep.SHOT_NOISE_DEBIASING: StepDescription(
        "removal of the bias that shot noise causes in comparing estimated states"
    ),
    MitigationStep.LOW_RANK_COMPLETION: StepDescription("low-rank completion of unmeasured or excluded entries"),
    MitigationStep.NYSTROM_COMPLETION: StepDescription(
        "Nyström completion of the entries outside the landmark columns", ("williams",)
    ),
    MitigationStep.OUTER_FUNCTION: StepDescription("application of the outer function"),
    MitigationStep.VARIANCE_SHRINKAGE: StepDescription(
        "shrinkage of the off-diagonal entries towards their mean, according to their error variance"
    ),
    MitigationStep.PSD_REPAIR: StepDescription(
        "repair to a positive semidefinite matrix ({})", (), lambda applied: applied["psd"]["method"]
    ),
}
