"""A chapter's parameters, read from its parameters cell without running it."""

import ast
import functools
import itertools
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field, create_model

from fidelity.errors import UserError
from fidelity.inputs import Checked, validate

_TYPE_NAMES = {"Annotated": Annotated, "Any": Any, "Literal": Literal, "Field": Field}
_LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class Parameter(NamedTuple):
    name: str
    type: str
    default: Any
    help: str


def spell(value: Any) -> str:
    """A value as it would be typed after `-p NAME`."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def describe_fields(model: type[BaseModel]) -> list[Parameter]:
    schemas = model.model_json_schema()["properties"]
    return [
        Parameter(name, _type_in_words(schemas[name]), field.default, field.description or "")
        for name, field in model.model_fields.items()
    ]


def _type_in_words(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_type_in_words, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " | ".join(map(str, schema.get("enum") or [schema["const"]]))
    kind = schema.get("type", "any")
    if kind == "array":
        return f"list of {_type_in_words(schema.get('items', {}))}"
    limits = [f"{sign} {schema[key]}" for key, sign in _LIMITS.items() if key in schema]
    word = {"string": "text", "object": "mapping"}.get(kind, kind)
    return f"{word} {', '.join(limits)}".strip()


class Parameters:
    """Lines of the form `name: type = literal`, each with a comment above it or after it."""

    def __init__(self, cell: str, chapter: str) -> None:
        self._chapter, lines = chapter, cell.splitlines()
        fields: dict[str, Any] = {}
        try:
            for node in ast.parse(cell).body:
                if not (isinstance(node, ast.AnnAssign) and node.value):
                    raise ValueError(f"`{ast.unparse(node)}` has another form")
                kind = eval(ast.unparse(node.annotation), dict(_TYPE_NAMES))
                described = Field(ast.literal_eval(node.value), description=_comment(node, lines))
                fields[ast.unparse(node.target)] = (kind, described)
        except (SyntaxError, ValueError, NameError) as error:
            raise UserError(
                f"The parameters cell of {chapter} must hold only `name: type = literal` lines: "
                f"{error}."
            ) from None
        self._model = create_model(chapter, __base__=Checked, **fields)
        self.names = list(fields)
        self.defaults = {name: field.default for name, field in self._model.model_fields.items()}

    @functools.cached_property
    def schemas(self) -> dict[str, dict[str, Any]]:
        """Each parameter's JSON schema."""
        return self._model.model_json_schema()["properties"]

    def described(self) -> list[Parameter]:
        return describe_fields(self._model)

    def check(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given values that differ from the defaults, parsed by their declared types."""
        checked = validate(self._model, given, self._chapter)
        return checked.model_dump(mode="json", exclude_defaults=True)


def _comment(node: ast.AnnAssign, lines: list[str]) -> str:
    after = lines[(node.end_lineno or 1) - 1].encode()[node.end_col_offset :].decode()
    above = itertools.takewhile(lambda x: x.startswith("#"), reversed(lines[: node.lineno - 1]))
    return " ".join(part.strip("# ") for part in [*reversed(list(above)), after] if part.strip())
