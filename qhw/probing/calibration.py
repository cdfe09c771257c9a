"""A calibration on which qhw's noise model gives what a probe saw."""

import math
from dataclasses import replace

import numpy as np

from qhw.devices.device import BROKEN_GATE, Device, Observed
from qhw.mitigation.signal import Figure, mean_of
from qhw.probing.evidence import Evidence
from qhw.probing.findings import Findings
from qhw.providers.base import FIRST_ALONE, SECOND_ALONE
from qhw.simulation.model import NoisyModel
from qhw.spec.measuring import Noise

LARGEST_ERROR = 0.99 * BROKEN_GATE  # so that a weak region stays on the chip, where a rehearsal meets it
COHERENT_SHARES = (0.0, 0.2, 0.4, 0.6, 0.8)


def _loss(signal: float) -> float:
    return -math.log(min(max(signal, 1e-3), 0.9999))


def _model(evidence: Evidence, device: Device) -> NoisyModel:
    model = evidence.apparatus.model
    settings = model.settings.model_copy(update={"noise": Noise()})
    return replace(model, compiled=replace(model.compiled, device=device), settings=settings)


def _scaled(device: Device, factors: dict[int, float], elsewhere: float) -> Device:
    """Multiply the gate errors of each qubit and its couplers. Those that are out of order stay so."""

    def scaled(error: float, qubits: list[int]) -> dict[str, float]:
        factor = min(factors.get(qubit, elsewhere) for qubit in qubits)
        return {"error": error if error >= BROKEN_GATE else min(error * factor, LARGEST_ERROR)}

    qubits = [qubit.model_copy(update=scaled(qubit.error, [at])) for at, qubit in enumerate(device.qubits)]
    couplers = [coupler.model_copy(update=scaled(coupler.error, coupler.qubits)) for coupler in device.couplers]
    return device.replace(qubits=qubits, couplers=couplers)


def _targets(signals: dict[int, Figure], expected: list[float], working: list[int]) -> dict[int, float]:
    """Return each region's loss: the model's times a factor that all share, unless its own clearly differs."""
    typical = working or list(signals)
    shared = _loss(mean_of([signals[at] for at in typical]).value) / _loss(
        float(np.mean([expected[at] for at in typical]))
    )
    losses = {at: shared * _loss(expected[at]) for at in signals}
    differs = {at for at, s in signals.items() if abs(s.value - math.exp(-losses[at])) > 2 * s.error}
    return {at: _loss(signals[at].value) if at in differs else loss for at, loss in losses.items()}


def _with_gate_errors(findings: Findings, device: Device) -> Device:
    evidence, signals = findings.twirled, findings.twirled.signals()
    if not signals:
        return device
    regions, expected = evidence.apparatus.compiled.regions, evidence.expected(_model(evidence, device))
    targets, factors, scaled = _targets(signals, expected, findings.working), dict.fromkeys(signals, 1.0), device
    for _ in range(4):  # idling does not scale with the gates, so the factor is found in steps
        factors = {at: min(factor * targets[at] / _loss(expected[at]), 1e3) for at, factor in factors.items()}
        by_qubit = {qubit: factor for at, factor in factors.items() for qubit in regions[at]}
        scaled = _scaled(device, by_qubit, float(np.median([factors[at] for at in findings.working or factors])))
        expected = evidence.expected(_model(evidence, scaled))
    return scaled


def _with_readout(evidence: Evidence, device: Device) -> Device:
    """Scale each qubit's two rates of misreading to what was measured, where that clearly differs from them."""
    compiled, qubits = evidence.apparatus.compiled, list(device.qubits)
    trials = evidence.round.shots * 4
    for region in evidence.regions:
        matrices = evidence.matrices(region)
        for bit, role in enumerate(compiled.template.measured):
            qubit = qubits[at := compiled.regions[region][role]]
            stated = (qubit.read_1_given_0 + qubit.read_0_given_1) / 2
            seen = stated if matrices is None else float(matrices[bit, 0, 1] + matrices[bit, 1, 0]) / 2
            if abs(seen - stated) > 3 * math.sqrt(max(seen, stated, 1 / trials) / trials):
                qubits[at] = qubit.model_copy(
                    update=dict.fromkeys(("read_1_given_0", "read_0_given_1"), min(seen, 0.39))
                )
    return device.replace(qubits=qubits)


def _crowding(findings: Findings) -> float:
    """Return the loss of copies side by side over that of one alone."""
    if not findings.all["crosstalk"].answer:
        return 1.0
    evidence, packed = findings.twirled, findings.twirled.signals()
    alone = {at: evidence.signals(variation).get(at) for at, variation in enumerate((FIRST_ALONE, SECOND_ALONE))}
    losses = [(_loss(packed[at].value), _loss(one.value)) for at, one in alone.items() if one and one.above(0)]
    together, apart = np.sum(losses or [(1, 1)], axis=0)
    return float(np.clip(together / apart, 1, 100))


def _coherent_share(findings: Findings, device: Device) -> float:
    """Return the share of coherent error with which the model's untwirled signal comes closest to the measured one."""
    plain = findings.plain
    if plain is None or not findings.all["twirling"].answer or not (signals := plain.signals()):
        return 0.0

    def miss(share: float) -> float:
        expected = plain.expected(_model(plain, device.replace(observed=Observed(coherent=share))))
        return abs(sum(signal.value - expected[at] for at, signal in signals.items() if at in findings.working))

    return min(COHERENT_SHARES, key=miss)


def probed_device(findings: Findings) -> Device:
    stated, delay = findings.twirled.apparatus.compiled.device, findings.all["delay"].figures
    device = stated.replace(observed=Observed())
    device = _with_gate_errors(findings, _with_readout(findings.twirled, device))
    earlier_pace = stated.observed.pace if stated.observed else 1.0
    observed = Observed(
        pace=earlier_pace * findings.all["pace"].figures.get("over_forecast", 1.0),
        crowding=_crowding(findings),
        coherent=_coherent_share(findings, device),
        short_delay_us=delay.get("rep_delay_us"),
        preparation_error=max(delay.get("preparation_error", 0.0), 0.0),
    )
    return device.replace(observed=observed)
