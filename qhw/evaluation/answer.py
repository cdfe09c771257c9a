"""A run's results in one sentence."""

from qhw.analysis.verdict import answer_phrase
from qhw.common import Json
from qhw.evaluation.naming import Origin, describe_metric, get_origin
from qhw.spec.models import MODELS

_ORIGIN_PHRASES = {
    Origin.SIMULATOR: "On a simulated {}",
    Origin.QPU: "On {}",
    Origin.UNKNOWN_BACKEND: "On {}, which may be a device or an emulator",
    Origin.SUPPLIED_COUNTS: "From counts supplied for {}",
}


def _learning(results: Json) -> str | None:
    final = results["kernels"]["final"]
    if results["task"] == "pca":
        return f"keeps {final['train_score']:.0%} of its variance in the leading components"
    if results["task"] == "cluster":
        return (
            None
            if final["train_score"] is None
            else f"clusters with an adjusted Rand index of {final['train_score']:.2f}"
        )
    which = "test_score" if final["test_score"] is not None else "cv_score"
    if final[which] is None:
        return None
    phrase = f"scores {final[which]:.2f} {'on the test rows' if which == 'test_score' else 'in cross-validation'}"
    phrase += f" ({describe_metric(results)})" * (results["score"] not in ("accuracy", "R²"))
    phrase += " with its variational head" if results["task"] == "variational" else ""
    if (before := (results["untrained"] or {}).get(which)) is not None:
        phrase += f" ({before:.2f} untrained)"
    scores = {name: fit[which] for name, fit in results["baselines"].items() if fit[which] is not None}
    constant, others = scores.pop("constant", None), []
    if scores:
        kind = "model" if scores.keys() & set(MODELS) else "kernel"
        others.append(f"{max(scores.values()):.2f} for the best tuned classical {kind}")
    if constant is not None:
        others.append(f"{constant:.2f} for a constant guess")
    return f"{phrase} against {' and '.join(others)}" if others else phrase


def answer(results: Json) -> str:
    kernels, origin = results["kernels"], get_origin(results)
    kernel = "trained kernel" if results["training"] else "kernel"
    if results["feature_map"] is None:
        subject = "The imported kernel"
    elif origin is None:
        subject = f"The exact {kernel}"
    else:
        subject = f"{_ORIGIN_PHRASES[origin].format(results['device']['name'])}, the {kernel}"
    first = f"has gamma_max {kernels.get('rescaled', kernels['final'])['gamma_max']:.2f}"
    if "raw" in kernels and kernels["final"]["rmse"] is not None:
        first = (
            f"lies {kernels['final']['rmse']:.3f} from the ideal one (RMSE; {kernels['raw']['rmse']:.3f} before "
            "mitigation)"
        )
    sentence = f"{subject} {' and '.join(filter(None, [first, _learning(results)]))}"
    return f"{sentence}: {answer_phrase(results['verdict'])}." if results["verdict"] else f"{sentence}."
