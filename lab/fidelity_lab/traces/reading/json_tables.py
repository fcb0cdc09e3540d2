"""Tables saved as JSON or JSON Lines."""

import json
from typing import Any

import pandas as pd

from fidelity.errors import UserError
from fidelity_lab.traces.reading.columns import IS_HEADER, Layout, likeness, listed
from fidelity_lab.traces.reading.table import Table, check_size, from_frame

_FORMS = "Save a list of objects, one a step, or an object with a list for each column."


def read_json(text: str, source: str, layout: Layout) -> Table:
    try:
        try:
            return _json_table(json.loads(text), source, layout)
        except json.JSONDecodeError as error:
            first_line = text.lstrip().partition("\n")[0].strip()
            if error.msg != "Extra data" or not first_line.endswith(("}", "]")):
                raise _not_json(source, error.lineno, error) from None
        return _read_json_lines(text, source, layout)
    except UserError:
        raise
    except (RecursionError, ValueError, TypeError) as error:
        raise UserError(f"{source} does not hold a table ({error}). {_FORMS}") from None


def _not_json(source: str, line: int, error: json.JSONDecodeError) -> UserError:
    near = error.doc[max(0, error.pos - 20) : error.pos + 20].strip()
    return UserError(f"{source}, line {line}: not valid JSON near {near!r}: {error.msg}. Mend it.")


def _read_json_lines(text: str, source: str, layout: Layout) -> Table:
    check_size(source, rows=text.count("\n"))
    records = {}
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            if line.strip():
                records[number] = json.loads(line)
        except json.JSONDecodeError as error:
            raise _not_json(source, number, error) from None
    return _from_records(records, source, "line", layout)


def _json_table(data: Any, source: str, layout: Layout) -> Table:
    """Any of the forms that `DataFrame.to_json` writes, alone or under a key of a larger object."""
    if isinstance(data, list):
        return _from_records(dict(enumerate(data, start=1)), source, "record", layout)
    if not isinstance(data, dict):
        raise UserError(f"{source} does not hold a table. {_FORMS}")
    if {"columns", "data"} <= data.keys():
        return from_frame(pd.DataFrame(data["data"], columns=data["columns"], dtype=object), source)
    parts = {key: value for key, value in data.items() if isinstance(value, list | dict) and value}
    if likeness(data, layout) == IS_HEADER:
        if likeness(parts, layout) < IS_HEADER:
            return _from_records({1: data}, source, "record", layout)
        columns = {k: pd.Series(v, dtype=object) for k, v in parts.items()}
        frame = pd.DataFrame(columns).dropna(how="all")  # a short column shows as missing cells
        return from_frame(frame, source, "item")
    if (
        parts
        and all(key.isdigit() for key in data)
        and isinstance(next(iter(parts.values())), dict)
    ):
        return _json_table(list(data.values()), source, layout)
    tables = [key for key, value in parts.items() if _holds_a_trace(value, layout)]
    if len(tables) > 1:
        raise UserError(
            f"{source} holds a trace under each of {listed(tables)}. "
            "Save one of them, or one list with a run in each record."
        )
    if tables:
        table = _json_table(parts[tables[0]], source, layout)
        table.notes.append(f"{source}: the trace was read from under {listed(tables)}.")
        return table
    rows = next((v for v in parts.values() if isinstance(v, list) and isinstance(v[0], dict)), None)
    return Table(source, list(rows[0] if rows else data), pd.DataFrame())


def _holds_a_trace(value: Any, layout: Layout) -> bool:
    first = value[0] if isinstance(value, list) else value
    if isinstance(first, dict):
        return likeness(pd.json_normalize(first), layout) == IS_HEADER
    return isinstance(first, list) and (_is_step(first) or likeness(first, layout) == IS_HEADER)


def _is_step(row: list[Any]) -> bool:
    """Whether a list has the form of the benchmark's own steps: number, label, reward."""
    return len(row) >= 3 and isinstance(row[0], int) and isinstance(row[1], str)


def _from_records(records: dict[int, Any], source: str, unit: str, layout: Layout) -> Table:
    check_size(source, rows=len(records))
    if not records:
        raise UserError(f"{source} has no rows. Save the trace again.")
    start, first = next(iter(records.items()))
    kind = list if isinstance(first, list) else dict
    for number, record in records.items():
        if not isinstance(record, kind):
            raise UserError(f"{source}, {unit} {number}: this is not a row. {_FORMS}")
    rows = list(records.values())
    if kind is dict:
        check_size(source, columns=len(set().union(*rows)))
    nested = kind is dict and any(isinstance(value, dict) for value in first.values())
    cells = pd.json_normalize(rows) if nested else pd.DataFrame(rows, dtype=object)
    table = Table(source, list(cells.columns), cells.set_axis(list(records)), unit)
    if kind is list and _is_step(first):
        table.names, table.cells = ["step", "configuration", "reward"], table.cells.iloc[:, :3]
        table.notes.append(f"{source} has no names, so each list was read as step, label, reward.")
    elif kind is list:
        table.names, table.cells, table.header = first, table.cells.iloc[1:], start
    return table
