"""Tables saved as delimited text: CSV, TSV and their kin."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fidelity.errors import UserError
from fidelity_lab.traces.reading.columns import HEADER_ROWS, IS_HEADER, Layout, likeness
from fidelity_lab.traces.reading.table import Table, check_size

SEPARATORS = (",", ";", "\t", "|", " ")
_MEND = "Mend it, or save the file again."


def _find_header(lines: list[str], layout: Layout) -> tuple[int, str, list[str]]:
    """The first line that names the needed columns, or failing that the likeliest.

    The names decide the separator. `csv.Sniffer` is misled by titles, and by a comma in a name.
    """
    best: tuple[tuple[int, bool], int, str, list[str]] = ((-1, False), 0, ",", [])
    for (number, line), separator in itertools.product(enumerate(lines), SEPARATORS):
        # A title such as "Reward by configuration" would pass for names between spaces.
        if separator == " " and not _is_spaced_header(line, lines[number + 1 :]):
            continue
        with contextlib.suppress(csv.Error):
            stripped = line.strip() if separator == " " else line
            names = next(csv.reader([stripped], delimiter=separator, skipinitialspace=True))
            if (rank := (likeness(names, layout), len(names) > 1)) > best[0] and names:
                best = (rank, number, separator, names)
            if rank[0] == IS_HEADER:
                break
    return best[1:]


def _is_spaced_header(line: str, below: list[str]) -> bool:
    following = next((each for each in below if each.strip()), "")
    delimited = re.search(r"[;\t|]|,(?!\d)|\D,", line + following)
    return not delimited and bool(re.search(r"(^| )[-+]?[\d.,]+( |$)", following))


def _find_fault(body: bytes, separator: str, width: int) -> tuple[int, bool] | None:
    """Where pandas gave up: the row's first line, and whether it is too wide or left unclosed."""
    lines: Iterable[str] = map(bytes.decode, io.BytesIO(body))
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    # The added line comes back as an empty row, unless an open quote swallows it.
    rows = csv.reader(itertools.chain(lines, "\n"), delimiter=separator, skipinitialspace=True)
    start, fault = 1, None
    try:
        for row in rows:
            if len(row) > width:
                return start, True
            fault = (start, False) if row else None
            start = rows.line_num + 1
    except csv.Error:  # a cell has outgrown csv's limit
        return (start, False) if rows.line_num > start else None
    return fault


def read_delimited(text: str, source: str, layout: Layout) -> Table:
    line_count = text.count("\n") + (not text.endswith("\n"))
    check_size(source, rows=line_count - HEADER_ROWS)
    lines = text[:1_000_000].split("\n")[:HEADER_ROWS]
    above, separator, names = _find_header(lines, layout)
    check_size(source, columns=len(names))
    table = Table(source, names, pd.DataFrame(), "line", above + 1, separator)
    if likeness(names, layout) < IS_HEADER:
        return table  # the caller says which column is lacking
    table.note_title([line.strip(f' \t"{separator}') for line in lines[:above]])
    too_many = (
        f"there are more cells than the {len(names)} column names. Put quotes round any cell that "
        f"holds {separator!r}, such as a number with a decimal comma."
    )
    body = text[sum(map(len, lines[:above])) + above :].encode(errors="replace")
    try:
        cells = pd.read_csv(
            io.BytesIO(body),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(len(names) + 1),  # one spare, for a separator at the end of a line
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if not (fault := _find_fault(body, separator, len(names) + 1)):
            raise UserError(f"{source}: {str(error).strip()}. {_MEND}") from None
        line, too_wide = fault
        cause = too_many if too_wide else f"a quote is never closed. {_MEND}"
        raise UserError(f"{table.place(above + line)}: {cause}") from None
    heights = np.ones(len(cells), dtype=np.int64)
    if len(cells) != line_count - above:
        heights += sum(column.str.count("\n").to_numpy() for _, column in cells.items())
    cells.index = above + 1 + np.cumsum(heights) - heights
    if (tall := heights > 1).any():
        table.notes.append(
            f"{table.place(cells.index[tall][0])}: a quoted cell spans several lines. "
            "If the quote is a stray one, the rows inside it were lost."
        )
    last_line = text[text.rfind("\n") + 1 :]
    if last_line.strip() and not tall[-1] and last_line.count(separator) < len(names) - 1:
        table.notes.append(f"{table.place(line_count)} ends early. Was the file cut short?")
    spare = cells.pop(len(names))
    table.refuse(spare, (spare.str.strip() != "").to_numpy(), too_many)
    table.cells = cells.iloc[1:]
    return table
