"""A chapter's parameters as the fields of a form. What is typed in one is what follows `-p`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fidelity_lab.book.chapters import Chapter
from fidelity_lab.book.parameters import Parameter, spell

_EMPTY = {"object": "{}", "array": "[]"}


class Field(NamedTuple):
    parameter: Parameter
    control: str
    """checkbox, select, number, text or textarea."""
    value: str
    default: str
    blank: str
    """What stands for it when it is left empty."""
    choices: list[str]
    limits: dict[str, Any]
    """HTML's `min`, `max` and `step`."""


def fields(chapter: Chapter, changed: Mapping[str, Any]) -> list[Field]:
    parameters = chapter.parameters
    return [
        _field(each, parameters.schemas[each.name], changed.get(each.name, each.default))
        for each in parameters.described()
    ]


def _field(parameter: Parameter, schema: dict[str, Any], value: Any) -> Field:
    every = schema.get("anyOf", [schema])
    kinds = [each for each in every if each.get("type") != "null"]
    optional, only = len(kinds) < len(every), kinds[0] if len(kinds) == 1 else {}
    kind, text = only.get("type", ""), _as_typed(value)
    choices = [*map(spell, only.get("enum", [True, False] * (kind == "boolean")))]
    limits = {}
    if kind == "boolean" and not optional:
        control = "checkbox"
    elif choices:
        control, choices = "select", [""] * optional + choices
    elif kind in ("integer", "number"):
        control = "number"
        limits = {
            "min": only.get("minimum", only.get("exclusiveMinimum")),
            "max": only.get("maximum", only.get("exclusiveMaximum")),
            "step": 1 if kind == "integer" else "any",
        }
    else:
        control = "textarea" if kind in _EMPTY or "\n" in text else "text"
    blank = "" if optional else _EMPTY.get(kind, "")
    return Field(parameter, control, text, _as_typed(parameter.default), blank, choices, limits)


def _as_typed(value: Any) -> str:
    return "" if value is None else spell(value)
