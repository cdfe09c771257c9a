"""Pydantic's findings as messages that give the place, the value and the remedy."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from qhw.common.errors import InputError, shorten, suggest
from qhw.spec.yamlfile import KeyPath

MAX_SHOWN = 10
_WRONG_SHAPE = ("model_type", "model_attributes_type", "dict_type")


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _known_keys(model: type[BaseModel], location: KeyPath) -> list[str]:
    """List the keys allowed at a pydantic location, whose steps are fields, tags or union members."""
    models = [model]
    for step in location:
        tagged = [m for m in models if "kind" in m.model_fields and m.model_fields["kind"].default == step]
        fields = [m.model_fields[str(step)] for m in models if step in m.model_fields]
        models = tagged or [m for field in fields for m in _models(field.annotation)] or models
    return [name for m in models for name in m.model_fields]


def _key_path(raw: Any, finding: Mapping[str, Any]) -> KeyPath:
    """Return a finding's path in the spec: its pydantic location without the steps that name union members."""
    path: list[str | int] = []
    for step in finding["loc"]:
        is_index = isinstance(raw, list) and isinstance(step, int) and step < len(raw)
        if is_index or (isinstance(raw, dict) and step in raw):
            path.append(step)
            raw = raw[step]
    return tuple(path)


def _sentence(model: type[BaseModel], path: KeyPath, findings: list[Any]) -> str:
    first = findings[0]
    kind, value, context = first["type"], first["input"], first.get("ctx", {})
    name = ".".join(map(str, path)) or "the top level"
    if kind == "extra_forbidden":
        homes = [
            section for section in model.model_fields if len(path) == 1 and path[0] in _known_keys(model, (section,))
        ]
        remedy = suggest(path[-1], _known_keys(model, first["loc"][:-1]))
        return f"unknown key {name!r}. " + (f"It belongs under {homes[0]!r}." if homes else remedy)
    if kind == "missing":
        return f"{name} lacks {' and '.join(repr(finding['loc'][-1]) for finding in findings)}. Add it."
    if kind == "union_tag_not_found":
        return f"{name} lacks 'kind'. Add it, for example `kind: iqp`."
    if kind == "union_tag_invalid":
        return f"{name}.kind is {context['tag']!r}. {suggest(context['tag'], _quoted(context['expected_tags']))}"
    wants = dict.fromkeys(
        "a mapping of keys to values"
        if finding["type"] in _WRONG_SHAPE
        else re.sub("^(Input should be|Value error,) ", "", finding["msg"])
        for finding in findings
    )
    verb = "It should be " if first["msg"].startswith("Input should be") else "Remedy: "
    sentence = f"{name} is {shorten(value)}. {verb}{', or '.join(wants)}."
    choices = [c for f in findings if f["type"] == "literal_error" for c in _quoted(f["ctx"]["expected"])]
    if isinstance(value, str) and re.fullmatch(r"-?\d+,\d+", value):
        return f"{sentence} Write a decimal point, and no thousands separator."
    if isinstance(value, str) and choices and (remedy := suggest(value, choices)).startswith("Did"):
        return f"{sentence} {remedy}"
    return sentence


def _quoted(text: str) -> list[str]:
    return re.findall(r"'([^']*)'", text)


def explain(error: ValidationError, model: type[BaseModel], raw: Any, place: Callable[[KeyPath], str]) -> InputError:
    by_path: dict[KeyPath, list[Any]] = {}
    for finding in error.errors(include_url=False):
        by_path.setdefault(_key_path(raw, finding), []).append(finding)
    # Of a union's members, the one that got furthest into the value is the one that was meant.
    parents = {path[:depth] for path in by_path for depth in range(len(path))}
    deepest = [path for path in by_path if path not in parents]
    lines = [f"{place(path)}: {_sentence(model, path, by_path[path])}" for path in deepest[:MAX_SHOWN]]
    return InputError("\n".join(lines))
