"""YAML 1.2 text to plain values, with the line of every key, and back."""

import io
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, SequenceNode

from qhw.common.errors import InputError

MAX_DEPTH = 20
MAX_VALUES = 100_000  # counted with aliases expanded

KeyPath = tuple[str | int, ...]


class _DatesStayText(SafeConstructor):
    """YAML 1.2 has no dates, so `name: 2027-01-02` is a name."""


_DatesStayText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


@dataclass(frozen=True)
class Document:
    value: Any
    lines: dict[KeyPath, int]


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _DatesStayText
    return yaml


def _check_nesting(text: str, origin: str) -> None:
    depth = 0
    for event in _yaml().parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{origin}:{event.start_mark.line + 1}: nested deeper than {MAX_DEPTH} levels.")


def _lines(root: Any, origin: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    pending: list[tuple[KeyPath, Any, int]] = [((), root, root.start_mark.line)]
    visited = 0
    while pending:
        path, node, line = pending.pop()
        visited += 1
        if visited + len(pending) > MAX_VALUES or len(path) > MAX_DEPTH:
            raise InputError(
                f"{origin}:{line + 1}: more than {MAX_VALUES:,} values or {MAX_DEPTH} levels, "
                "with aliases expanded. Move bulk data to a file of its own."
            )
        lines[path] = line + 1
        if isinstance(node, MappingNode):
            for key, value in node.value:
                if isinstance(key, MappingNode | SequenceNode):
                    raise InputError(f"{origin}:{key.start_mark.line + 1}: a key must be a plain name.")
                pending.append(((*path, key.value), value, key.start_mark.line))
        elif isinstance(node, SequenceNode):
            pending += [((*path, at), item, item.start_mark.line) for at, item in enumerate(node.value)]
    return lines


def parse(text: str, origin: str) -> Document:
    try:
        _check_nesting(text, origin)
        yaml = _yaml()
        root = yaml.compose(text)
        if root is None:
            return Document(None, {})
        lines = _lines(root, origin)
        return Document(yaml.constructor.construct_document(root), lines)
    except InputError:
        raise
    except (YAMLError, ValueError, KeyError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or error
        place = f"{origin}:{mark.line + 1}" if mark else origin
        remedy = "Indent with spaces, not tabs." if "\\t" in str(problem) else "Check colons, indents and quotes."
        raise InputError(f"{place}: not valid YAML: {problem}. {remedy}") from None


def dump(value: object) -> str:
    yaml = _yaml()
    yaml.default_flow_style = None
    yaml.width = 110
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue()
