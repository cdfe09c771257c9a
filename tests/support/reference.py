"""docs/reference.md, from the docstrings of the public names. Run this module to rewrite it."""

import ast
import dataclasses
import inspect
import itertools
import re
import textwrap
from functools import cached_property

from pydantic import BaseModel

import qhw
from qhw.estimators.kernel import KernelParameters
from tests.support import ROOT

PAGE = ROOT / "docs" / "reference.md"
HEAD = """# Python reference

<!-- Made from the docstrings by `python -m tests.support.reference`; a test keeps it current. -->

Every public name of qhw. [Python](python.md) has worked examples, and [Concepts](concepts.md) defines the terms.
Examples assume `import numpy as np`, and that the name itself is imported."""
SHARED_ARGUMENTS = """Several functions take these arguments.

| Argument | Meaning |
|---|---|
| `spec` | The path of a YAML file, a dict with the same keys, or a `qhw.Experiment` |
| `path`, `out` | A run's or a sweep's folder. Without `out`, `run` names one under `runs/` by its content |
| `overrides` | Changes to the spec by dotted key, such as `{"shots.qpu_seconds": 30}` |
| `yes` | Consent to spend QPU time, or over an hour of simulation: True, or a function of the `Plan` |
| `resend_cancelled` | Send jobs again that you cancelled |
| `progress` | A function that is called with each event, which has `stage`, `done`, `total` and `detail` |"""


def _prose(thing):
    """The docstring as Markdown: examples are fenced, and lines such as `name: meaning` become a list."""
    text = inspect.getdoc(thing)
    assert text, f"{thing} has no docstring"
    for part in text.split("\n\n"):
        if part.startswith(">>>"):
            yield f"```pycon\n{part}\n```"
        else:
            yield re.sub(r"(?m)^([\w, ]+): ", r"- `\1`: ", part) if re.match(r"\w+(, \w+)*: ", part) else part


def _signature(name, function):
    """The call with its defaults, and without types."""
    if inspect.isclass(function) and issubclass(function, BaseModel):
        fields = {key: field for key, field in function.model_fields.items() if key != "kind"}
        listed = ["*", *(key if field.is_required() else f"{key}={field.default!r}" for key, field in fields.items())]
        return f"{name}({', '.join(listed if function is not qhw.Experiment else ['**keys'])})"
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters if each.name != "self"])
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", str(bare))


def _fields(cls):
    """A dataclass's public fields, each with the string that follows it in the source."""
    body = ast.parse(inspect.getsource(cls)).body[0].body
    for node, after in itertools.pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            yield node.target.id, after.value.value if isinstance(after, ast.Expr) else ""


def _members(cls):
    """Name and description of each public method and property that qhw itself defines."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("qhw.") and base is not KernelParameters]
    for name in sorted({name for base in own for name in vars(base) if not name.startswith("_")}):
        found = [vars(base)[name] for base in own if name in vars(base)]
        text = next(filter(None, (member.__doc__ for member in found)), "")
        if isinstance(found[0], property | cached_property):
            yield name, text
        elif inspect.isfunction(found[0]) and found[0].__module__.startswith("qhw."):
            yield _signature(name, found[0]), text


def _table(members):
    """A row for each member with a description, and then the names of the others."""
    rows, others = ["| Member | Meaning |", "|---|---|"], []
    for name, text in members:
        if text:
            rows.append(f"| `{name}` | {' '.join(text.split()).replace('|', r'\|')} |")
        else:
            others.append(f"`{name}`")
    return ["\n".join(rows)] * (len(rows) > 2) + [f"Other members: {', '.join(others)}."] * bool(others)


def _entry(name, thing):
    parts = [f"### `{name}`"]
    is_class = inspect.isclass(thing)
    if not (is_class and issubclass(thing, Exception)):
        parts.append(f"```text\n{textwrap.fill(_signature(name, thing), 110, subsequent_indent='    ')}\n```")
    parts += _prose(thing)
    return parts + _table(_members(thing)) if is_class and not issubclass(thing, BaseModel) else parts


def _returned(function):
    cls = function.__annotations__["return"]
    assert dataclasses.is_dataclass(cls)
    return [
        f"### `{cls.__name__}`",
        f"Returned by `{function.__name__}`.",
        *_prose(cls),
        *_table([*_fields(cls), *_members(cls)]),
    ]


def _section(module, test=callable):
    things = {name: getattr(module, name) for name in module.__all__}
    chosen = {name: thing for name, thing in things.items() if test(thing)}
    return [part for name, thing in chosen.items() for part in _entry(f"{module.__name__}.{name}", thing)]


def _derived_from(base):
    return lambda thing: inspect.isclass(thing) and issubclass(thing, base)


def page():
    is_spec, is_error = _derived_from(BaseModel), _derived_from(Exception)
    parts = [
        HEAD,
        "## Functions",
        SHARED_ARGUMENTS,
        *_section(qhw, inspect.isfunction),
        "## Results",
        *_section(qhw, lambda thing: inspect.isclass(thing) and not is_spec(thing) and not is_error(thing)),
        *(part for function in (qhw.plan, qhw.probe, qhw.train) for part in _returned(function)),
        "## Feature maps and specs",
        "The arguments are the [spec's keys](spec.md#keys).",
        *_section(qhw, is_spec),
        "## Errors",
        *_section(qhw, is_error),
        "## Analysis",
        *_section(qhw.analysis),
        *_returned(qhw.analysis.repair_psd),
        "## Estimators",
        *_prose(KernelParameters),
        *_section(qhw.estimators),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
