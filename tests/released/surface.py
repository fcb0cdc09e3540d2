"""What programs can be written against, as plain data.

Run under a release to freeze it: `python tests/released/surface.py MODULE... > surface-COMMIT.json`
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import json
import subprocess
import sys

import pydantic
import typer


def signature(function):
    def default(value):
        plain = isinstance(value, str | int | float | tuple | None)
        return "required" if value is inspect.Parameter.empty else repr(value) if plain else "set"

    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, default(p.default)] for p in parameters]


def describe(value):
    if inspect.isclass(value):
        return {"members": members(value)} | construction(value)
    return {"call": signature(value)} if callable(value) else {}


def construction(kind):
    if issubclass(kind, Exception | enum.Enum):
        return {}
    if not issubclass(kind, pydantic.BaseModel):
        return {"call": signature(kind)}
    defaults = dict.fromkeys(kind.model_fields, "required")
    with contextlib.suppress(pydantic.ValidationError):
        defaults = kind().model_dump(mode="json")
    return {"fields": defaults}


def members(kind):
    """The public attributes that our own classes define, with each method's signature."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("fidelity")]
    names = {name for base in ours for name in vars(base) if not name.startswith(("_", "model_"))}
    if dataclasses.is_dataclass(kind):
        names -= {field.name for field in dataclasses.fields(kind)}
    found = {name: getattr(kind, name) for name in sorted(names)}
    return {name: signature(x) if callable(x) else None for name, x in found.items()}


def flags():
    from fidelity.cli import app

    return {
        name: {" ".join(p.opts): json.dumps(p.default, default=str) for p in command.params}
        for name, command in typer.main.get_command(app).commands.items()
    }


def listed(*words):
    """The unindented lines of `fidelity list`."""
    text = subprocess.check_output([sys.executable, "-m", "fidelity", "list", *words], text=True)
    return [line for line in text.splitlines() if not line.startswith(" ")]


if __name__ == "__main__":
    modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
    chapters = [line.split()[0] for line in listed()]
    surface = {
        "names": {
            f"{name}:{each}": describe(getattr(module, each))
            for name, module in modules.items()
            for each in module.__all__
        },
        "flags": flags(),
        "parameters": {chapter: listed(chapter) for chapter in chapters},
    }
    parts = (
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for part, rows in surface.items()
    )
    print("{\n" + ",\n".join(parts) + "\n}")
