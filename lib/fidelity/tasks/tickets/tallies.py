"""What can be counted in the outcomes of a ticket run, beyond their own fields."""

import functools
from collections.abc import Callable
from typing import Any

import pandas as pd

from fidelity.tasks.responses import parse_action
from fidelity.tasks.tickets.configurations import CONFIGURATIONS

Tally = Callable[[pd.DataFrame], Any]


def _did(rows: pd.DataFrame, action: str) -> Any:
    actions = {text: parse_action(text) or "" for text in rows["response"].unique()}
    return rows["response"].map(actions).str.fullmatch(action)


def _diagnosed(rows: pd.DataFrame) -> Any:
    return rows["observation"].str.startswith("stage=diagnose") & ~rows["invalid"]


def _asked(failure: str, rows: pd.DataFrame) -> Any:
    return rows["observation"].str.match(f"stage=remedy failure=({failure}) ")


def _chose(failure: str, remedy: str, rows: pd.DataFrame) -> Any:
    return _asked(failure, rows) & _did(rows, remedy)


CONTESTED = tuple(CONFIGURATIONS["edi_spike"].remedies)
"""The ticket world's failures whose remedy changes in `edi_spike`."""
_contested = functools.partial(_asked, "|".join(CONTESTED))

REMEDY_TALLIES: dict[str, Tally] = {
    **{f"asked:{failure}": functools.partial(_asked, failure) for failure in CONTESTED},
    **{
        f"chose:{failure}:{remedy}": functools.partial(_chose, failure, remedy)
        for failure in CONTESTED
        for remedy in (CONFIGURATIONS[x].remedy(failure) for x in ("baseline", "edi_spike"))
    },
}
"""Measures of a ticket run: who was `asked:FAILURE`, and who `chose:FAILURE:REMEDY`."""
TALLIES: dict[str, Tally] = {
    "diagnosed": _diagnosed,
    "traced": lambda rows: _diagnosed(rows) & _did(rows, "trace.*"),
    "contested": _contested,
    "contested_right": lambda x: _contested(x) & (x["verified_after"] > x["verified_before"]),
    "closed_rightly": lambda rows: rows["episode_end"] & rows["priority_met"],
    **REMEDY_TALLIES,
}
