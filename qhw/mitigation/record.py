"""The record of the steps that produced a kernel: `results["mitigation"]["steps"]`, in order of application.

A step is recorded by the code that applies it, and only if it took effect. Its parameters have their own keys in
`results["mitigation"]`.
"""

from enum import StrEnum, auto

from qhw.common import Json


class MitigationStep(StrEnum):
    REGION_EXCLUSION = auto()
    """The counts of a region that failed a check were excluded; `regions[i].used` is false for it."""
    BIT_FLIP_TOLERANCE = auto()
    """Outcomes of Hamming weight up to `tolerance` were counted as all zeros."""
    READOUT_INVERSION = auto()
    """Readout errors were corrected by the inverse of each qubit's assignment matrix."""
    READOUT_M3 = auto()
    """Readout errors were corrected by M3."""
    READOUT_MODEL = auto()
    """Each qubit's measured readout error rates were included in the model of the state fit."""
    TWIRL_VARIANCE_INFLATION = auto()
    """Standard errors were widened for the scatter between twirls; no kernel entry was changed."""
    SURVIVAL_RESCALING = auto()
    """Entries were rescaled by the survival probability that circuits with x = x' measured."""
    SURVIVAL_UNFOLDING = auto()
    """The bit-flip distribution of the circuits with x = x' was deconvolved from the counts."""
    GIVEN_SURVIVAL_RESCALING = auto()
    """Entries were rescaled by a survival probability that the user supplied."""
    DIAGONAL_RESCALING = auto()
    """An imported Gram matrix was rescaled by its mean diagonal entry."""
    REFERENCE_RESCALING = auto()
    """Each Pauli expectation value was divided by its damping in a reference circuit."""
    ANCHOR_CORRECTION = auto()
    """The bias of rescaling was fitted on circuits of known overlap and subtracted; the fit is `anchor_slope`."""
    ZERO_NOISE_EXTRAPOLATION = auto()
    """Values were extrapolated to zero noise from circuits with folded gates, at `extrapolation.noise_factor`."""
    PURE_STATE_FIT = auto()
    """A pure state with damped Pauli terms was fitted to each point's counts by maximum likelihood."""
    PURIFICATION = auto()
    """The kernel was computed from the fitted pure states, without their fitted damping."""
    REGRESSION_COMPLETION = auto()
    """Unmeasured expectation values were estimated by regression on each point's measured ones."""
    SHOT_NOISE_DEBIASING = auto()
    """The bias that shot noise causes in the distances or overlaps between estimated states was removed."""
    LOW_RANK_COMPLETION = auto()
    """Unmeasured or excluded entries were estimated from the leading eigenvectors of the measured ones."""
    NYSTROM_COMPLETION = auto()
    """Entries outside the landmark columns were estimated by the Nyström method."""
    OUTER_FUNCTION = auto()
    """The function `kernel.outer` was applied to each entry."""
    VARIANCE_SHRINKAGE = auto()
    """Off-diagonal entries were shrunk towards their mean, by a weight computed from their known error variance."""
    PSD_REPAIR = auto()
    """The eigenvalues were changed by `psd.method` to make the training matrix positive semidefinite."""


def record_step(applied: Json, step: MitigationStep, condition: object = True) -> None:
    """Append `step` to `applied["steps"]` if `condition` is true and the step is not listed yet.

    The list is replaced, not mutated, so a shallow copy of `applied` has an independent record.
    """
    steps = applied.get("steps", [])
    applied["steps"] = [*steps, step.value] if condition and step not in steps else steps
