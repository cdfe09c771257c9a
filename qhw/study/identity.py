"""The identity of a study: every input that determines its circuits, but not their shots or their analysis.

Each section of the spec enters whole, except for the keys that are excluded here, so a new key is part of the identity
unless it is listed. Defaults are omitted, so a new key changes the identity of no stored run.
"""

import numpy as np
from pydantic import BaseModel

from qhw.circuits.maps import Encoding
from qhw.common import Array, Json
from qhw.common.content import digest
from qhw.devices.device import Device
from qhw.providers.table import provider_for
from qhw.spec.maps import FeatureMap
from qhw.spec.measuring import BUDGETS
from qhw.spec.models import Data, Experiment, Kernel, Mitigation
from qhw.spec.settings import Settings

ANGLE_DECIMALS = 9

_SECTIONS_WITH_OWN_IDENTITY = {"seed", "data", "feature_map", "kernel", "backend", "shots", "training", "folds", "fold"}
_ANALYSIS_SECTIONS = {"name", "mitigation", "compare", "task", "analysis", "sweep", "repeats", "plots"}

_ROW_SELECTION_KEYS = {
    *("source", "test_source", "label", "label_source", "test_label_source", "groups", "missing", "columns", "drop"),
    *("header", "sheet", "classes", "shuffle", "test_rows", "manifold", "degree", "beta", "correlation", "form"),
    "path",
}
"""The keys of `data` that enter through the digest of the rows that they select."""
_RESOLVED_DATA_KEYS = {"train", "test", "features", "scale"}
"""The keys of `data` whose defaults depend on the rows, and which therefore always enter."""

_PROVIDER_KEYS = {"kind", "device", "layout", "pack", "twirling", "decoupling", "rep_delay_us", "noise", "engine"}
"""The keys of `backend` that enter through `Provider.identity`, on the providers that use them."""
_TRANSPORT_KEYS = {"account", "instance", "mode", "sampler", "format"}
SPENDING_POLICY_KEYS = {"max_qpu_seconds", "first_job", "price_per_minute"}
_SPENDING_KEYS = {*BUDGETS, *SPENDING_POLICY_KEYS} - {"exact"}
_KERNEL_FUNCTION_KEYS = {"gamma", "outer", "offset", "degree", "sigma"}
"""The keys of `kernel` that are applied after measuring."""

_PARAMETER_SELECTION_SECTIONS = {"data", "feature_map", "task"}
"""The parts of an identity that affect the circuits only through their gates and angles."""
_KEYS_SINCE_0_4 = {"data": {"shuffle"}, "mitigation": {"tolerance"}, "training": {"class_weight"}}


def dump_changed_keys(section: BaseModel, excluded_keys: set[str]) -> Json:
    """Return the keys of `section` that differ from their defaults, without `excluded_keys`."""
    return section.model_dump(exclude=excluded_keys, exclude_defaults=True)


def get_top_level_identity(spec: Experiment) -> Json:
    return {"seed": spec.seed, **dump_changed_keys(spec, _SECTIONS_WITH_OWN_IDENTITY | _ANALYSIS_SECTIONS)}


def get_data_identity(data: Data, row_digest: str, has_inner_splits: bool) -> Json:
    """Return the identity of `data`. With `has_inner_splits`, the circuits are selected or trained on such splits."""
    excluded_keys = _ROW_SELECTION_KEYS - {"shuffle"} if has_inner_splits else _ROW_SELECTION_KEYS
    resolved_keys = data.model_dump(include=_RESOLVED_DATA_KEYS)
    return {"rows": row_digest[:16], **resolved_keys, **dump_changed_keys(data, excluded_keys)}


def get_training_mitigation_identity(mitigation: Mitigation) -> Json:
    """Return the keys that affect measured training, whose steps have no folded circuits, anchors or repair."""
    return dump_changed_keys(mitigation, {"extrapolate", "anchors", "psd"})


def map_identity(feature_map: FeatureMap, encoding: Encoding) -> Json:
    identity = {"kind": feature_map.kind, **dump_changed_keys(feature_map, {"source", "order"})}
    if identity.get("bandwidth") == feature_map.narrow_bandwidth:
        del identity["bandwidth"]
    if feature_map.kind == "circuit":
        identity["source"] = digest(encoding.structure, encoding.text)[:16]
    return identity


def kernel_identity(kernel: Kernel, shapes_circuits: bool) -> Json:
    """Return the keys that decide what is measured; all of them, if the circuits were chosen by the kernel's values."""
    if not shapes_circuits:
        # Tomography gives the same counts for every kind of kernel, and the fidelity kernel has no subsystems.
        unused_keys = {"kind", "subsystems"} if kernel.circuit != "inversion" or kernel.kind == "fidelity" else set()
        return dump_changed_keys(kernel, _KERNEL_FUNCTION_KEYS | unused_keys)
    unstated = (1,) if kernel.kind == "projected" else (1, "auto")  # 1 was the default when identities began
    gamma = {} if kernel.gamma in unstated else {"gamma": kernel.gamma}
    return dump_changed_keys(kernel, {"gamma"}) | gamma


def known_device(settings: Settings) -> Device | None:
    """Return the device, unless there is none or only its service can describe it."""
    settings.backend.require_objects()
    return provider_for(settings).known_device() if settings.backend.runs_circuits else None


def backend_identity(settings: Settings, device: Device | None) -> Json:
    """Return the keys of `backend` and `shots` that decide what is measured. `device` is the `known_device`."""
    if not settings.backend.runs_circuits:
        return {"backend": {"kind": settings.backend.kind}}
    provider = provider_for(settings)
    return {
        "backend": provider.identity(device) | dump_changed_keys(settings.backend, _PROVIDER_KEYS | _TRANSPORT_KEYS),
        "shots": dump_changed_keys(settings.shots, _SPENDING_KEYS | ({"seed"} if provider.traits.external else set())),
    }


def compute_settings_digest(identity: Json) -> str | None:
    """Digest how the circuits of `identity` are measured, whatever their gates and angles.

    Return None if no circuits run, or if they are trained, since the angles are then unknown beforehand.
    """
    if "shots" not in identity or "training" in identity:
        return None
    settings = {key: value for key, value in identity.items() if key not in _PARAMETER_SELECTION_SECTIONS}
    return digest(settings | {"kernel": kernel_identity(Kernel(**identity["kernel"]), False)})


def round_angles(angles: Array) -> Array:
    """Return `angles` without rounding noise or negative zeros, for use in a stored digest."""
    rounded_angles: Array = np.round(angles, ANGLE_DECIMALS)
    return rounded_angles + 0.0


def compute_circuit_digest(encoding: Encoding, angles: Array, train_count: int) -> str:
    """Digest the logical circuits of a kernel. `angles` has shape (sample_count, angle_count), training rows first."""
    return digest(encoding.structure, round_angles(angles), train_count)


def remove_newer_keys(identity: Json) -> Json:
    """Return `identity` without the keys that releases before 0.4 did not always store."""
    return identity | {
        section: {key: value for key, value in identity[section].items() if key not in newer_keys}
        for section, newer_keys in _KEYS_SINCE_0_4.items()
        if section in identity
    }


def get_newer_key_inputs(spec: Experiment) -> tuple[object, ...]:
    """Return the values of `spec` from which the keys that `remove_newer_keys` removes are derived."""
    return spec.data.shuffle, spec.mitigation.tolerance, spec.task.class_weight, spec.task.metric
