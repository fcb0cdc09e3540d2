"""A grid file: settings by their flat names, where a list is an axis."""

import itertools
import math
from pathlib import Path
from typing import Any

from pydantic import Field

from fidelity.errors import UserError, unknown_name
from fidelity.inputs import Checked, read_yaml, validate
from fidelity.settings import Settings

MAX_RUNS = 10_000
_OPTION = "task_options."


class _Seeds(Checked):
    seeds: int = Field(ge=1, le=MAX_RUNS)


def read_grid(path: str | Path) -> list[Settings]:
    """Every combination in a grid file. `seeds: 3` stands for `seed: [0, 1, 2]`."""
    given = read_yaml(path)
    if not given:
        raise UserError(f"{path} is empty. Give settings, such as `gae: [degenerate, episodic]`.")
    for name in given.keys() - {"seeds", *Settings.model_fields}:
        raise UserError(f"{path}: {unknown_name('name', name, ['seeds', *Settings.model_fields])}")
    if "seeds" in given:
        if "seed" in given:
            raise UserError(f"{path} gives both seed and seeds. Keep one.")
        seeds = given.pop("seeds")
        if not isinstance(seeds, list):
            seeds = list(range(validate(_Seeds, {"seeds": seeds}, str(path)).seeds))
        given["seed"] = seeds
    options = given.pop("task_options") if isinstance(given.get("task_options"), dict) else {}
    given |= {_OPTION + name: value for name, value in options.items()}
    axes = {name: value if isinstance(value, list) else [value] for name, value in given.items()}
    for name in (name for name, values in axes.items() if not values):
        raise UserError(f"{path}: the list for {name} is empty. Give it a value.")
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise UserError(f"{path} asks for {count:,} runs; the limit is {MAX_RUNS:,}. Split it.")
    points = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    return list(dict.fromkeys(validate(Settings, _nested(point), str(path)) for point in points))


def _nested(point: dict[str, Any]) -> dict[str, Any]:
    names = [name for name in point if name.startswith(_OPTION)]
    options = {name.removeprefix(_OPTION): point.pop(name) for name in names}
    return {"task_options": options} | point
