"""A run's outcomes: a table with a row for each step of each copy, in order of step."""

import statistics
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fidelity.errors import UserError, unknown_name
from fidelity.tasks.lockstep import Lockstep, Transition
from fidelity.tasks.task import STEP_FIELDS
from fidelity.tasks.tickets.tallies import TALLIES


def as_row(step: Transition) -> dict[str, Any]:
    """One row of the outcomes."""
    row = {name: getattr(step, name) for name in STEP_FIELDS}
    row["episode_end"] = step.terminated or step.truncated
    return row | step.outcome._asdict() if step.outcome else row


def mean_by_step(outcomes: pd.DataFrame) -> pd.DataFrame:
    """A trace's columns from the rows of all copies, which come in order of step."""
    first = outcomes[outcomes["copy"] == 0][["step", "configuration", "origin"]]
    by_step = outcomes["reward"].to_numpy().reshape(len(first), -1).tolist()
    frame = first.assign(reward=list(map(statistics.fmean, by_step)))
    return frame[["step", "configuration", "reward", "origin"]].fillna({"origin": ""})


def step_means(outcomes: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """The mean over the copies, at each step, of a field of the outcome or of a ticket tally."""
    fields = list(outcomes.select_dtypes(["number", "bool"]))
    if name not in fields and name not in TALLIES:
        raise unknown_name("measure", name, [*fields, *TALLIES])
    values = outcomes[name] if name in fields else TALLIES[name](outcomes)
    return values.astype(float).groupby(outcomes["step"]).mean().to_numpy()


def replay(worlds: Lockstep, outcomes: pd.DataFrame) -> list[Transition]:
    """Worlds are seeded, so giving new ones the same responses again rebuilds their state."""
    transitions = []
    for _, step in outcomes.groupby("step"):
        same = worlds.observations == step["observation"].tolist()
        again = worlds.step(step["response"].tolist()) if same else []
        if [row.reward for row in again] != step["reward"].tolist():
            raise UserError(
                f"Cannot resume: at step {step['step'].iloc[0]} the environment does not "
                "repeat what it did under the same seed. Start a new run."
            )
        transitions += again
    return transitions
