"""Which of a table's columns hold a trace, and the choices that a user can make about a file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from fidelity.errors import UserError
from fidelity.inputs import Checked

# A column under the first name is taken before one under any of the others.
USUAL_NAMES = {
    "step": (
        *("step", "steps", "t", "timestep", "timesteps", "global_step", "env_step", "world_step"),
        *("step_id", "step_index", "step_number", "total_steps", "iteration"),
    ),
    "configuration": (
        *("configuration", "config", "configuration_id", "config_id", "configuration_label"),
        *("config_name", "regime", "regime_id", "regime_name", "label", "phase", "task", "task_id"),
    ),
    "reward": (
        *("reward", "rewards", "r", "rew", "mean_reward", "reward_mean", "avg_reward"),
        *("step_reward", "episode_reward", "return", "score"),
    ),
    "origin": ("origin", "origin_id", "regime_origin", "origin_regime", "revisit_of"),
    "run": ("run", "run_id", "run_name", "seed", "trial", "replicate"),
}
REQUIRED = ("reward", "configuration")
IS_HEADER = len(USUAL_NAMES)
HEADER_ROWS = 100  # how far down the column names may be


class Layout(Checked):
    """What to tell the reader where a file does not say. `read_traces` takes these by name."""

    step: str | None = None
    """The column of step numbers. Here and below, "" means that there is no such column."""
    configuration: str | None = None
    """The column of configuration labels."""
    reward: str | None = None
    """The column of rewards."""
    origin: str | None = None
    """The column that gives the label which a revisit repeats."""
    run: str | None = None
    """The column that tells runs apart."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str | None = None
    """The encoding of a text file that has no byte-order mark."""
    sheet: str | None = None
    """The sheet of a workbook."""


def simplified(name: object) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def candidates(names: Sequence[Any], role: str, layout: Layout) -> list[int]:
    """The positions of the columns that have the best claim to a role."""
    given = getattr(layout, role)
    if given == "":
        return []
    whole = [simplified(name) for name in names]
    tests: list[tuple[Sequence[str], Sequence[str]]]
    if given is not None:
        tests = [([str(name) for name in names], [given]), (whole, [simplified(given) or given])]
    else:
        usual = [simplified(name) for name in USUAL_NAMES[role]]
        last = [simplified(re.split(r"[./]", str(name))[-1]) for name in names]  # train/reward
        tests = [(whole, usual[:1]), (whole, usual), (last, usual[:1]), (last, usual)]
    # A column that the user has given to another role is not free for this one.
    taken = {simplified(getattr(layout, other) or "") for other in USUAL_NAMES if other != role}
    free = [i for i, name in enumerate(whole) if given is not None or name not in taken]
    for spelt, wanted in tests:
        if found := [i for i in free if spelt[i] in wanted]:
            return found
    return []


def likeness(row: Iterable[Any], layout: Layout) -> int:
    """How much a row looks like the column names: `IS_HEADER` if it has those that are needed."""
    names = [name for name in row if name != ""]
    roles = [role for role in USUAL_NAMES if candidates(names, role, layout)]
    return IS_HEADER if set(REQUIRED) <= set(roles) else len(roles) * (len(names) > 1)


def find_columns(names: Sequence[Any], layout: Layout, place: str) -> dict[str, int]:
    """The position of each role's column. `place` names the header in errors."""
    found: dict[str, int] = {}
    for role in (*REQUIRED, "step", "origin", "run"):
        positions, given = candidates(names, role, layout), getattr(layout, role)
        remedy = f"--{role}-column NAME (elsewhere, the option `{role}`)"
        if len(positions) > 1:
            raise UserError(
                f"{place}: the {role} could be in any of {listed(names[i] for i in positions)}. "
                f"Rename all but one, or choose one with {remedy}."
            )
        if not positions and (given or role in REQUIRED):
            lacking = f"no column {given!r} for the {role}" if given else f"no {role} column"
            raise UserError(
                f"{place}: there is {lacking} among {listed(names)}. The table needs a row of "
                f"column names. Add the column, or name it with {remedy}."
            )
        if positions and positions[0] in found.values():
            raise UserError(f"{place}: {names[positions[0]]!r} is named for two roles. Change one.")
        if positions:
            found[role] = positions[0]
    return found


def listed(names: Iterable[Any], most: int = 12) -> str:
    """Names in quotes, cut short where they are long or many."""
    quoted = [repr(str(name)[:40]) for name in names if name != ""]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return (", ".join(quoted[:most]) or "no names") + more
