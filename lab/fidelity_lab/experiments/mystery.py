"""A run with one of PPO's switches secretly flipped, and how to tell which from its update log."""

import contextlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fidelity.errors import UserError
from fidelity.settings import SWITCHES, Settings
from fidelity_lab.runs import run_many
from fidelity_lab.runs.estimates import announce
from fidelity_lab.runs.run import UPDATES
from fidelity_lab.store.digests import digest

SUSPECTS = {name: value for name, (owner, value) in SWITCHES.items() if owner == "ppo"}
"""PPO's four switches, each with the value that is not its default."""
STEPS_PER_CONFIGURATION = 6  # six updates; a fingerprint needs no learning
ROUNDING = 1e-4  # one row scored in two batches of other shapes differs in its last digits
COLUMNS = (
    *("mean_reward", "mean_value", "mean_advantage"),
    *("clipped", "clipped_sequence_mean", "clipped_per_token"),
    *("response_tokens", "gated_tokens", "first_ratio_error"),
)
"""The columns of the update log that a diagnosis reads."""


class Clue(NamedTuple):
    """What a log says of one switch."""

    switch: str
    flipped: bool | None  # None where this log would look the same under either value
    evidence: str


def secret_switch(seed: int) -> str:
    """The switch that a seed flips. A hash, so that neighbouring seeds give nothing away."""
    return list(SUSPECTS)[int(digest(["mystery", seed]), 16) % len(SUSPECTS)]


def short_run(seed: int, flipped: Iterable[str] = (), **settings: Any) -> Settings:
    """A run of a second or so, with these switches at their other values."""
    changes = {name: SUSPECTS[name] for name in flipped} | settings
    return Settings().replace(seed=seed, steps_per_configuration=STEPS_PER_CONFIGURATION, **changes)


def mystery(seed: int, **settings: Any) -> Settings:
    """The short run in which the seed's own switch is flipped."""
    return short_run(seed, [secret_switch(seed)], **settings)


def logs_of(*settings: Settings) -> list[pd.DataFrame]:
    """Each run's update log, made in silence: a line of progress would name its settings."""
    announce(settings)
    with contextlib.redirect_stderr(io.StringIO()):
        return [run.updates for run in run_many(settings)]


def read_log(folder: str | Path) -> pd.DataFrame:
    """The update log in a handout's folder or a run folder, or that file itself."""
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / UPDATES
    advice = f"Give a handout's folder, with its {UPDATES} as it came."
    try:
        log = pd.read_csv(path)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a CSV table"
        raise UserError(f"Cannot read {path}: {cause}. {advice}") from None
    if log.empty:
        raise UserError(f"{path} has no updates. {advice}")
    for name in COLUMNS:
        if name not in log:
            raise UserError(f"{path} has no column {name}. {advice}")
        log[name] = pd.to_numeric(log[name], errors="coerce")
        if len(bad := np.flatnonzero(~np.isfinite(log[name]))):
            raise UserError(f"{path}, line {bad[0] + 2}: {name} is not a number. {advice}")
    return log


def fingerprints(log: pd.DataFrame) -> pd.DataFrame:
    """For each switch, a number that one of its two values holds at zero in every update."""
    return pd.DataFrame(
        {
            "gae": log.mean_advantage - (log.mean_reward - log.mean_value),
            "ratio": log.clipped - log.clipped_sequence_mean,
            "action_tokens": log.response_tokens - log.gated_tokens,
            "old_policy_pass": log.first_ratio_error,
        }
    )


def diagnose(log: pd.DataFrame) -> list[Clue]:
    """One clue for each switch, from the log alone."""
    moved = (fingerprints(log).abs() > ROUNDING).sum().to_dict()
    of_all = f"of {len(log)} updates"
    telling = ((log.clipped_per_token - log.clipped_sequence_mean).abs() > ROUNDING).sum()
    return [
        Clue(
            "gae",
            moved["gae"] > 0,
            f"mean_advantage differs from mean_reward less mean_value in {moved['gae']} {of_all}.",
        ),
        Clue(
            "ratio",
            moved["ratio"] > 0 if telling else None,
            f"clipped follows clipped_per_token in {moved['ratio']} of the {telling} updates in "
            "which the two kinds of ratio disagree.",
        ),
        Clue(
            "action_tokens",
            moved["action_tokens"] == 0,
            f"gated_tokens equals response_tokens in {len(log) - moved['action_tokens']} {of_all}.",
        ),
        Clue(
            "old_policy_pass",
            moved["old_policy_pass"] == 0 if log.gated_tokens.any() else None,
            f"first_ratio_error is zero in {len(log) - moved['old_policy_pass']} {of_all}.",
        ),
    ]


def flipped_in(log: pd.DataFrame) -> str:
    """The switch that a log shows to be flipped. Several are joined by "and"."""
    return " and ".join(clue.switch for clue in diagnose(log) if clue.flipped) or "none"
