"""The probe's answers. Each is yes, no or unknown, with the figures behind it and the spec keys that follow."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from qhw.common import Json
from qhw.devices.profiles import PROFILES
from qhw.execution.pace import LEAST_OVERHEAD_SECONDS
from qhw.mitigation.signal import Figure, mean_of, worth_shots
from qhw.probing.evidence import Evidence
from qhw.providers.base import DECOUPLED, FIRST_ALONE, ORDINARY, SECOND_ALONE

MOST_OVERHEAD_SECONDS = 5.0  # of a small job, in published logs
NOTABLE_SIGNAL = 0.1  # a change in the signal that is ruled out to this share counts as none
NOTABLE_BIAS = 0.01
NOTABLE_PREPARATION = 0.005
NOT_RUN = "the second job did not fit into the 10 seconds"


@dataclass(frozen=True)
class Finding:
    answer: bool | None
    """None where the shots cannot tell."""
    text: str
    figures: Json = field(default_factory=dict)
    keys: Json = field(default_factory=dict)
    """Of `backend`, to put into the spec."""

    def json(self) -> Json:
        return {"answer": self.answer, "text": self.text, **self.figures}


def _change(after: dict[int, Figure], before: dict[int, Figure], regions: list[int]) -> Figure | None:
    """Return the mean relative change of these regions' signal."""
    if not (shared := [region for region in regions if region in after and region in before]):
        return None
    difference, level = mean_of([after[r] - before[r] for r in shared]), mean_of([before[r] for r in shared]).value
    return Figure(difference.value / level, difference.error / level) if level > 0 else None


def _percent(change: Figure) -> str:
    return f"{100 * change.value:+.1f} ± {100 * change.error:.1f} %"


def _root(squared: Figure, errors: float = 0) -> float:
    return math.sqrt(max(squared.value + errors * squared.error, 0))


@dataclass(frozen=True)
class Findings:
    twirled: Evidence
    plain: Evidence | None

    @cached_property
    def working(self) -> list[int]:
        signals = self.twirled.signals(corrected=False)
        return worth_shots(signals) if signals else self.twirled.regions

    def pace(self) -> Finding:
        timing, shots = self.twirled.timing, self.twirled.shots
        if timing is None:
            return Finding(None, "Unknown: this backend reports no QPU time.")
        low = high = timing.shot_seconds or 0.0
        if not timing.shot_seconds:  # the charge is in whole seconds, and includes the job's own overhead
            low, high = (max(timing.charged - rest, 0) for rest in (MOST_OVERHEAD_SECONDS + 1, LEAST_OVERHEAD_SECONDS))
        agrees = 0.9 * low <= timing.forecast <= 1.1 * high
        best = timing.shot_seconds or (timing.forecast if agrees else max(timing.charged - 3.5, high / 2))
        took = (
            f"{1e6 * best / shots:.0f} µs" if low == high else f"{1e6 * low / shots:.0f} to {1e6 * high / shots:.0f} µs"
        )
        if not low:
            took = f"at most {1e6 * high / shots:.0f} µs"
        vague = " One small charge cannot tell more." * (low != high)
        figures = {"seconds_a_shot": best / shots, "low": low / shots, "high": high / shots}
        figures["over_forecast"] = best / timing.forecast
        return Finding(
            None if agrees and low != high else agrees,
            f"A shot takes {took}, where {1e6 * timing.forecast / shots:.0f} were forecast.{vague}",
            figures,
        )

    def survival(self) -> Finding:
        evidence, signals = self.twirled, self.twirled.signals()
        if not signals:
            return Finding(None, "Unknown: the reference circuit leaves every qubit too mixed to show its damping.")
        expected = {name: evidence.expected(evidence.apparatus.model_under(name)) for name in PROFILES}
        places = evidence.apparatus.compiled.regions
        dead = [at for at in range(len(places)) if at not in self.working]
        rows = [
            {"qubits": list(qubits), "works": at not in dead}
            | ({"signal": signals[at].value, "error": signals[at].error} if at in signals else {})
            | {name: values[at] for name, values in expected.items()}
            for at, qubits in enumerate(places)
        ]
        if not self.working:
            text = "No region shows any signal. Use fewer qubits, a shallower map or another device."
            return Finding(False, text, {"regions": rows, "dead": dead})
        mean = mean_of([signals[at] for at in self.working])
        stated, suggested = (sum(expected[name][at] for at in self.working) / len(self.working) for name in PROFILES)
        text = f"The gates leave {mean} of the signal; the calibration forecasts {stated:.3f}, and the field profile "
        text += f"{suggested:.3f}."
        if dead:
            named = "; ".join(f"{at} (qubits {' '.join(map(str, places[at]))})" for at in dead)
            text += f" Too weak to be worth shots: region {named}. A run's first job leaves such regions out."
        else:
            text += " Every region works."
        return Finding(not dead, text, {"signal": mean.value, "error": mean.error, "regions": rows, "dead": dead})

    def crosstalk(self) -> Finding:
        evidence = self.twirled
        if len(evidence.regions) == 1:
            return Finding(None, "Does not apply: one copy runs at a time.")
        # Misreading is the same either way, and correcting for it would only add noise.
        alone = {
            region: signal
            for region, variation in enumerate((FIRST_ALONE, SECOND_ALONE))
            if (signal := evidence.signals(variation, False).get(region)) and signal.above(0)
        }
        packed = evidence.signals(corrected=False)
        if (change := _change(packed, alone, list(alone))) is None:
            return Finding(None, "Unknown: the regions that ran alone show no signal.")
        figures, moved = (
            {"change": change.value, "error": change.error},
            f"Packing changes the signal by {_percent(change)}",
        )
        if change.below(-0.01):  # twirled copies also wait for each other's slow couplers
            worth_it = len(self.working) * max(1 + change.value, 0) ** 2 > 1.5
            advice = "The copies still gain more than that costs." if worth_it else "One copy does about as well."
            return Finding(True, f"Yes. {moved}. {advice}", figures, {} if worth_it else {"pack": 1})
        if change.above(-NOTABLE_SIGNAL, errors=2):
            return Finding(False, f"None seen. {moved}.", figures)
        return Finding(None, f"Too few shots to tell. {moved}.", figures)

    def _helps(self, name: str, on: tuple[Evidence, int], off: tuple[Evidence, int]) -> Finding:
        """Compare a setting with its absence: by the bias that mitigation leaves, and else by the signal."""
        change = _change(on[0].signals(on[1]), off[0].signals(off[1]), self.working)
        if change is None:
            return Finding(None, "Unknown: there is no signal to compare.")
        figures, text = (
            {"change": change.value, "error": change.error},
            f"{name} changes the signal by {_percent(change)}",
        )
        with_it, without = (evidence.squared_bias(self.working, variation) for evidence, variation in (on, off))
        if with_it and without:
            figures |= {"bias_with": _root(with_it), "bias_without": _root(without)}
            if (without - with_it).above(0) and _root(without) > NOTABLE_BIAS:
                gain = f"It lowers the entries' bias from {_root(without):.3f} to at most {_root(with_it, 2):.3f}"
                return Finding(True, f"Yes. {gain}. {text}.", figures)
            text += f"; without it, the entries' bias is at most {_root(without, 2):.3f}"
        if change.above(0):
            return Finding(True, f"Yes. {text}.", figures)
        if change.below(0):
            return Finding(False, f"No gain seen. {text}.", figures)
        return Finding(None, f"Too few shots to tell. {text}.", figures)

    def twirling(self) -> Finding:
        if self.plain is None:
            return Finding(None, f"Unknown: {NOT_RUN}.")
        found = self._helps("Twirling", (self.twirled, ORDINARY), (self.plain, ORDINARY))
        # It stays on, since a bias too small for a probe to see can still dominate a whole run.
        caution = " Keep it: it guards against a bias that so few shots would miss." * (not found.answer)
        return Finding(found.answer, found.text + caution, found.figures, {"twirling": True})

    def decoupling(self) -> Finding:
        if self.plain is None or self.plain.of(DECOUPLED) is None:
            return Finding(
                None, f"Unknown: {NOT_RUN if self.plain is None else 'qhw cannot decouple on this backend'}."
            )
        found = self._helps("Without twirling, decoupling", (self.plain, DECOUPLED), (self.plain, ORDINARY))
        # Twirling removes the same errors, so decoupling must also beat that.
        gain = _change(self.plain.signals(DECOUPLED), self.twirled.signals(), self.working)
        wanted = bool(found.answer and found.figures["change"] > NOTABLE_SIGNAL and gain and gain.above(NOTABLE_SIGNAL))
        return Finding(found.answer, found.text, found.figures, {"decoupling": wanted})

    def delay(self) -> Finding:
        if self.plain is None:
            return Finding(None, f"Unknown: {NOT_RUN}.")
        if (delay := self.plain.apparatus.settings.backend.delay_us) is None:
            return Finding(None, "Does not apply: this device offers no much shorter delay.")
        regions = [at for at in self.working if at in self.plain.regions] or self.plain.regions
        added = self.plain.misreading(regions) - self.twirled.misreading(regions)
        own, short = (evidence.apparatus.workload(0).seconds_a_shot for evidence in (self.twirled, self.plain))
        figures = {
            "rep_delay_us": delay,
            "speed_up": own / short,
            "preparation_error": added.value,
            "error": added.error,
        }
        text = f"{delay:g} µs gives {own / short:.1f} times the shots, and changes each qubit's preparation error by "
        text += f"{100 * added.value:+.2f} ± {100 * added.error:.2f} %."
        text += " That error is the noise model's assumption." * self.plain.apparatus.traits.modelled
        figures["error_found"] = added.above(0)
        if added.below(2 * NOTABLE_PREPARATION, errors=2) and added.value < NOTABLE_PREPARATION:
            return Finding(True, f"Yes. {text}", figures, {"rep_delay_us": delay})
        if added.above(0):
            return Finding(False, f"No. {text} Keep the device's own delay, or probe a longer one.", figures)
        return Finding(None, f"Too few shots to tell. {text}", figures)

    @cached_property
    def all(self) -> dict[str, Finding]:
        questions = (self.pace, self.survival, self.crosstalk, self.twirling, self.decoupling, self.delay)
        return {question.__name__: question() for question in questions}
