"""A table as it came from a file, which can still say where each of its rows was."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fidelity.errors import UserError

MAX_BYTES = 500_000_000
MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000


@dataclass
class Table:
    """Uninterpreted cells. Their index holds each row's number in the source."""

    source: str
    names: list[Any]
    cells: pd.DataFrame
    unit: str = "row"
    header: int | None = None
    """The number of the line or row that holds the names, if one does."""
    separator: str = ""
    notes: list[str] = field(default_factory=list)

    def place(self, number: int | None) -> str:
        return self.source if number is None else f"{self.source}, {self.unit} {number}"

    def note_title(self, above: list[Any]) -> None:
        """Say so if anything but empty rows stood above the column names."""
        if any(above):
            self.notes.append(
                f"{self.place(self.header)} holds the column names. What is above it was left out."
            )

    def refuse(self, column: pd.Series, wrong: NDArray[np.bool_], problem: str) -> None:
        """Stop at the first wrong cell, if there is one. `{}` in `problem` stands for the cell."""
        if wrong.any():
            first, count = int(wrong.argmax()), int(wrong.sum())
            problem = problem.replace("{}", repr(str(column.iloc[first])[:60]), 1)
            more = f" The same goes for {count - 1:,} more." if count > 1 else ""
            raise UserError(f"{self.place(column.index[first])}: {problem}{more}")


def from_frame(frame: pd.DataFrame, source: str, unit: str = "row") -> Table:
    """A table whose columns already have names. Rows count from 1."""
    check_size(source, len(frame), frame.shape[1])
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(level=named)
    return Table(source, list(frame.columns), frame.set_axis(range(1, len(frame) + 1)), unit)


def check_size(source: str, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    for amount, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (size, MAX_BYTES, "bytes"),
    ):
        if amount > limit:
            raise UserError(
                f"{source} is over the limit of {limit:,} {unit}. "
                "Keep only the trace's columns, or score fewer runs at a time."
            )
