"""Reading and checking what users supply: YAML files, named values, and `module:Class`."""

import importlib
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from fidelity.errors import UserError, unknown_name

MAX_YAML_BYTES = 1_000_000
MAX_YAML_VALUES = 200_000
CLASS_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")
NO_VALUE = ("null", "none", "~", "")
_YAML_HINTS = {
    "\t": "Use spaces in place of tabs.",
    "\xa0": "Retype its non-breaking spaces as ordinary ones.",
    "```": "Remove the Markdown fences.",
}


class Checked(BaseModel):
    """Immutable data that refuses unknown names and numbers that are not finite."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


Model = TypeVar("Model", bound=BaseModel)


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, for its declared type to parse.

    YAML's own guesses would turn the label `no` into False, and the seed 010 into 8.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value!r} is given twice; keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: str) -> Any:
    """Lists and mappings of text. `source` names the place in errors."""
    try:
        parsed = yaml.load(text, Loader=_TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "".join(f" {hint}" for mark, hint in _YAML_HINTS.items() if mark in text)
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.{advice}") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError(f"{source}: not valid YAML. Save it as plain UTF-8 text.") from None
    # Aliases let a small file stand for a vast one.
    waiting, count = [parsed], 0
    while waiting:
        item, count = waiting.pop(), count + 1
        if count > MAX_YAML_VALUES:
            raise UserError(f"{source}: more than {MAX_YAML_VALUES:,} values. Shorten it.")
        if isinstance(item, dict | list):
            waiting.extend(item.values() if isinstance(item, dict) else item)
    return parsed


def read_yaml(path: str | Path) -> dict[str, Any]:
    """A file of `name: value` lines, in UTF-8 or in UTF-16 with a byte-order mark."""
    try:
        with Path(path).expanduser().open("rb") as file:
            raw = file.read(MAX_YAML_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(raw) > MAX_YAML_BYTES:
        raise UserError(f"{path} is over {MAX_YAML_BYTES:,} bytes. Is it the right file?")
    try:
        text = yaml.reader.Reader(raw).buffer.strip("\ufeff\0")
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":  # it decodes, but holds a control character
            raise UserError(f"{path}: not valid YAML. Save it as plain UTF-8 text.") from None
        line = raw.count(b"\n", 0, error.position) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    # PyYAML refuses a tab at the end of a line. The lookbehind tries each run of blanks only once.
    parsed = parse_yaml(re.sub(r"(?<![ \t])[ \t]+(?=\r?\n|$)", "", text), str(path)) or {}
    if not isinstance(parsed, dict):
        raise UserError(f"{path}: expected `name: value` lines, with a space after each colon.")
    return parsed


def validate(
    model: type[Model], values: Mapping[str, Any], source: str = "", context: Any = None
) -> Model:
    """Build `model` from a user's values. Text is parsed by the declared type."""
    prefix = f"{source}: " if source else ""
    parsed = dict(values)
    for name, value in values.items():
        if name not in model.model_fields:
            raise UserError(prefix + str(unknown_name("name", name, model.model_fields)))
        field = model.model_fields[name]
        if isinstance(value, str):
            declared = str(field.annotation)
            if "None" in declared and value.strip().lower() in NO_VALUE:
                parsed[name] = None
            elif re.search("list|tuple|dict", declared) and value.lstrip().startswith(("[", "{")):
                parsed[name] = parse_yaml(value, prefix + name)
    try:
        return model.model_validate(parsed, context=context)
    except ValidationError as error:
        raise UserError(prefix + describe_error(error)) from None


_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list, as in [1, 2]",
    "dict": "a mapping, as in {name: 1}",
}
"""In place of pydantic's words for a value of the wrong type."""


def describe_error(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ", ".join(f"item {p + 1}" if isinstance(p, int) else str(p) for p in first["loc"])
    problem = first["msg"].removeprefix("Value error, ").rstrip(".")
    if first["type"] == "missing":
        return f"{place} is missing. Add it."
    if first["type"] == "extra_forbidden":
        return f"{place} is not a known name. Check its spelling."
    if first["type"] == "value_error":
        return f"{place}: {problem}." if place else f"{problem}."
    if kind := _KINDS.get(first["type"].partition("_")[0]):
        problem = f"it should be {kind}"
    problem = re.sub(r"^(Input|String|List) ", "it ", problem)
    return f"{place} is {str(first['input'])[:80]!r}, but {problem[0].lower()}{problem[1:]}."


def search_working_folder() -> None:
    """Let `module:Class` name a file in the current folder, as `python -m` would."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()


def import_name(path: str) -> Any:
    """What `module:Name` names."""
    module, _, name = path.partition(":")
    search_working_folder()
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, SyntaxError) as error:
        advice = "Put the module in the current folder, or install it."
        raise UserError(f"Cannot load {path}: {error}. {advice}") from None


def import_class(path: str, base: type) -> type:
    """The class that `module:Class` names, which must extend `base`."""
    found = import_name(path)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{path} must be a class that extends {base.__name__}.")
    return found
