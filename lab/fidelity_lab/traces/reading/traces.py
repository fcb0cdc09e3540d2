"""Reading traces as people save them. Nothing is dropped or guessed without a note."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from fidelity.errors import UserError, notify
from fidelity.inputs import validate
from fidelity.metrics.trace import Trace
from fidelity_lab.traces.reading import cells
from fidelity_lab.traces.reading.columns import Layout, find_columns, listed, simplified
from fidelity_lab.traces.reading.files import read_table
from fidelity_lab.traces.reading.table import Table, check_size, from_frame

MAX_RUNS = 1_000
MAX_SHIFTS = 100_000
ONLY_RUN = "0"
_NO_ORIGIN = {"na", "n/a", "#n/a", "<na>", "nan", "none", "null", "-"}

Source: TypeAlias = str | Path | pd.DataFrame | Mapping[str, Any]


class Reading(NamedTuple):
    traces: dict[str, Trace]
    notes: list[str]
    """What was assumed or rearranged on the way."""


def read_traces(source: Source, **layout: Any) -> dict[str, Trace]:
    """Each run in a file, a run folder, a DataFrame or a dict of arrays, under the run's name.

    `step`, `configuration`, `reward`, `origin` and `run` name columns that are not under a usual
    name. `decimal`, `encoding` and `sheet` settle what a file leaves open. Without a run column
    there is one run, named "0".
    """
    traces, notes = read(source, layout)
    for note in notes:
        notify(note)
    return traces


def read_trace(source: Source, **layout: Any) -> Trace:
    """The one run in a source. It takes what `read_traces` takes."""
    traces = read_traces(source, **layout)
    if len(traces) > 1:
        raise UserError(f"There are {len(traces)} runs ({listed(traces)}). Use read_traces.")
    return next(iter(traces.values()))


def read(source: Source, options: Mapping[str, Any]) -> Reading:
    # Names are set afterwards, because `validate` would take "" and "none" for no value.
    names = {k: v for k, v in options.items() if isinstance(v, str) and k != "decimal"}
    layout = validate(Layout, options).model_copy(update=names)
    try:
        table = _open(source, layout)
        check_size(table.source, rows=len(table.cells))
        rows = _interpret(table, layout)
    except UnicodeEncodeError as error:  # JSON can spell half of a surrogate pair
        place = source if isinstance(source, str | os.PathLike) else "The table"
        raise UserError(f"{place} holds {error.object[:40]!r}, which is not valid text.") from None
    groups = rows.groupby("run", sort=False)
    if groups.ngroups > MAX_RUNS:
        raise UserError(
            f"{table.source} has {groups.ngroups:,} runs, over the limit of {MAX_RUNS:,}. "
            "If its run column holds something else, give --run-column ''."
        )
    ordered = {run: _in_order(table, part) for run, part in groups}
    labels = [part["configuration"].to_numpy() for part in ordered.values()]
    if (shifts := sum(int((each[1:] != each[:-1]).sum()) for each in labels)) > MAX_SHIFTS:
        raise UserError(
            f"{table.source} has {shifts:,} shifts, over the limit of {MAX_SHIFTS:,}. "
            "Check that the right column gives the configuration."
        )
    traces = {
        run: Trace(part["reward"], part["configuration"], part.get("step"), _origins(table, part))
        for run, part in ordered.items()
    }
    return Reading(traces, list(dict.fromkeys(table.notes)))


def _open(source: Source, layout: Layout) -> Table:
    if isinstance(source, str | os.PathLike):
        return read_table(os.fspath(source), layout)
    try:
        frame = pd.DataFrame(dict(source) if isinstance(source, Mapping) else source)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"This is not a table ({error}). Give a path, a DataFrame or a dict of equal arrays."
        ) from None
    return from_frame(frame, "The table")


def _interpret(table: Table, layout: Layout) -> pd.DataFrame:
    """A checked column for each role, still indexed by line."""
    positions = find_columns(table.names, layout, table.place(table.header))
    for role, position in positions.items():
        name = table.names[position]
        if getattr(layout, role) is None and simplified(name) != role:
            table.notes.append(f"{table.source}: the {role} was read from {listed([name])}.")
    # Rows with no reward are few, so only they are searched for being wholly empty.
    unpaid = table.cells[cells.is_blank(table.cells.iloc[:, positions["reward"]])]
    empty = np.all([cells.is_blank(column) for _, column in unpaid.items()], axis=0)
    kept = table.cells.drop(index=unpaid.index[empty])
    if kept.empty:
        raise UserError(f"{table.source} has column names but no rows. Save the trace again.")
    given = {role: kept.iloc[:, position] for role, position in positions.items()}
    if pd.api.types.is_string_dtype(given["reward"].dtype):
        table.refuse(
            given["reward"],
            given["reward"].isin([str(table.names[positions["reward"]])]).to_numpy(),
            "the column names come again, as if two files were joined. Remove the line, and add "
            "a run column if these are separate runs.",
        )
    mark = layout.decimal or cells.decimal_mark(table, given["reward"], "reward")
    rows = pd.DataFrame({"run": ONLY_RUN}, index=kept.index)
    rows["reward"] = cells.numbers(table, given["reward"], "reward", mark)
    if "step" in given:
        mark = layout.decimal or cells.decimal_mark(table, given["step"], "step", likely=mark)
        rows["step"] = cells.steps(table, given["step"], mark)
    elif layout.step is None:
        table.notes.append(f"{table.source} has no step column, so its rows count from 0.")
    for role in ("configuration", "run", "origin"):
        if role in given:
            found = cells.labels(table, given[role], role)
            if role != "origin":
                table.refuse(given[role], found == "", f"the {role} is missing. Fill it in.")
            rows[role] = found
    _check_spellings(table, rows["configuration"])
    return rows


def _check_spellings(table: Table, labels: pd.Series) -> None:
    """A slip in one label would make two shifts and a revisit out of nothing."""
    commonest: dict[str, tuple[str, int]] = {}
    for label, count in labels.value_counts().iloc[:MAX_SHIFTS].items():
        plain = re.sub(r"\x1b\[[\d;]*m|[\u200b\ufeff]", "", unicodedata.normalize("NFKC", label))
        usual, most = commonest.setdefault(plain.casefold().rstrip("."), (label, count))
        if usual == label:
            continue
        place = table.place((labels == label).idxmax())
        alike = f"{place}: the configuration {listed([label])} looks like {listed([usual])}"
        if count == 1 < most:
            raise UserError(f"{alike}. Spell them alike, or rename one if they really differ.")
        table.notes.append(f"{alike}. They were kept apart.")


def _in_order(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    if "step" not in rows:
        return rows
    steps = rows["step"]
    if (again := steps.duplicated()).any():
        step = steps[again].iloc[0]
        first, second = steps.index[steps == step][:2]
        raise UserError(
            f"{table.place(second)}: step {step} repeats that of {table.unit} {first}. If there "
            "are several runs here, add a run column that tells them apart, or name it with "
            "--run-column NAME (elsewhere, the option `run`)."
        )
    if not steps.is_monotonic_increasing:
        table.notes.append(f"{table.source}: the rows were out of order, and were sorted by step.")
    return rows.sort_values("step")


def _origins(table: Table, rows: pd.DataFrame) -> dict[str, str]:
    if "origin" not in rows:
        return {}
    pairs = rows[["configuration", "origin"]].drop_duplicates()
    known = set(pairs["configuration"])
    origins: dict[str, str] = {}
    for number, label, origin in pairs.itertuples():
        if not origin or (origin not in known and origin.casefold() in _NO_ORIGIN):
            origin = label
        if origins.setdefault(label, origin) != origin:
            raise UserError(
                f"{table.place(number)}: {listed([label])} has another origin here than in its "
                "earlier rows. Give all of a label's rows the same origin."
            )
    if strangers := sorted(set(origins.values()) - known):
        table.notes.append(
            f"{table.source}: no configuration is labelled as the origin {listed(strangers)}. "
            "Forgetting still groups rows by it."
        )
    return origins
