"""The key tables of docs/spec.md, from the models. Run this module to rewrite them."""

import json
from typing import get_args

from qhw.spec import devices, maps, measuring, models
from tests.support import ROOT

PAGE = ROOT / "docs" / "spec.md"
SECTIONS = {
    "Top level": models.Experiment,
    "`data`": models.Data,
    **{
        f"`feature_map` of kind `{m.model_fields['kind'].default}`": m
        for m in (*get_args(maps.FeatureMap), maps.Pretrained)
    },
    "`kernel`": models.Kernel,
    "`backend`": measuring.Backend,
    "`backend.device`, made up": devices.MadeUpDevice,
    "`backend.noise`": measuring.Noise,
    "`shots`": measuring.Shots,
    "`mitigation`": models.Mitigation,
    "`task`": models.Task,
    "`analysis`": models.Analysis,
    "`training`": models.Training,
    "`plots`": models.Plot,
}


def _words(annotation):
    if isinstance(annotation, str):
        yield annotation
    for argument in get_args(annotation):
        yield from _words(argument)


def _table(title, model):
    is_map = "feature_map" in title
    lines = [
        f"### {title}",
        "",
        *([model.__doc__, ""] if is_map else []),
        "| Key | Default | Meaning |",
        "|---|---|---|",
    ]
    for name, field in model.model_fields.items():
        if field.description:
            default = (
                "required"
                if field.is_required()
                else ""
                if field.default is None
                else f"`{json.dumps(field.default, default=lambda _: {})}`"
            )
            choices = ", ".join(f"`{word}`" for word in _words(field.annotation))
            meaning = " ".join(field.description.split()).replace("|", r"\|") + f" Words: {choices}." * bool(choices)
            lines.append(f"| `{name}` | {default.replace(chr(34), '')} | {meaning} |")
    return "\n".join(lines)


def page():
    head = PAGE.read_text(encoding="utf-8").partition("-->")[0]
    return f"{head}-->\n\n" + "\n\n".join(_table(*section) for section in SECTIONS.items()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
