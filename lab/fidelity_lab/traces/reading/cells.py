"""Turning a column's cells into numbers or labels, and refusing those that are neither."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fidelity.metrics.trace import MAX_REWARD
from fidelity_lab.traces.reading.table import Table

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '\u2019\u00a0\u202f"  # these, like the other mark, may set thousands apart


def is_blank(column: pd.Series) -> NDArray[np.bool_]:
    if pd.api.types.is_numeric_dtype(column):
        return column.isna().to_numpy()
    return (column.isna() | (column.astype(str).str.strip() == "")).to_numpy(dtype=bool)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _as_text(column: pd.Series) -> pd.Series:
    """A float's text has every digit, so a column of mixed kinds loses nothing here."""
    return column.astype(str).fillna("").str.strip().str.replace("\u2212", "-")


def _fits(text: pd.Series, mark: str) -> NDArray[np.bool_]:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}{_SPACES}][0-9]{{3}})+)"
    number = f"[-+]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    return text.str.fullmatch(number).to_numpy(dtype=bool)


def decimal_mark(table: Table, column: pd.Series, role: str, likely: str | None = None) -> str:
    """The mark under which the most cells are numbers. `likely` settles a tie."""
    if _is_numeric(column):
        return likely or "."
    text = _as_text(column)
    # Where semicolons part the cells, 1.234 may well be a thousand and more.
    suspect = text.str.contains("[.,]" if table.separator == ";" else ",").to_numpy(dtype=bool)
    if not suspect.any() and likely != ",":
        return "."
    point, comma = _fits(text, "."), _fits(text, ",")
    if point.sum() != comma.sum():
        return "." if point.sum() > comma.sum() else ","
    if likely is None and point.all():
        table.refuse(
            column,
            suspect,
            f"the {role} {{}} could have a decimal mark or a thousands separator. Say which "
            "the decimal mark is with --decimal (elsewhere, the option `decimal`).",
        )
    return likely or "."


def numbers(table: Table, column: pd.Series, role: str, mark: str) -> NDArray[np.float64]:
    remedy = "Put a number there, or remove the row."
    table.refuse(column, is_blank(column), f"the {role} is missing. {remedy}")
    if _is_numeric(column):
        values = column.to_numpy(dtype=np.float64)
    else:
        text = _as_text(column)
        if (wrong := ~_fits(text, mark)).any():
            cell = text[wrong].iloc[:1]
            if _fits(cell, _OTHER_MARK[mark]).all():
                problem = f"does not have the decimal mark {mark!r}. Use one mark throughout."
            elif cell.str.fullmatch(r"[-+]?(nan|inf|infinity)", case=False).all():
                problem = f"is not finite. {remedy}"
            else:
                problem = f"is not a number. {remedy}"
            table.refuse(column, wrong, f"the {role} {{}} {problem}")
        text = text.str.replace(f"[{_OTHER_MARK[mark]}{_SPACES}]", "", regex=True)
        values = text.str.replace(mark, ".").to_numpy(dtype=object).astype(np.float64)
    table.refuse(column, ~np.isfinite(values), f"the {role} {{}} is not finite. {remedy}")
    too_large = f"the {role} {{}} is beyond ±{MAX_REWARD:g}. Rescale the column."
    table.refuse(column, np.abs(values) > MAX_REWARD, too_large)
    return values


def steps(table: Table, column: pd.Series, mark: str) -> NDArray[np.int64]:
    values = numbers(table, column, "step", mark)
    remedy = "Number the steps, or give --step-column '' to take the rows in their order."
    table.refuse(column, values % 1 != 0, f"the step {{}} is not a whole number. {remedy}")
    table.refuse(column, np.abs(values) >= 2**53, f"the step {{}} is too large. {remedy}")
    return values.astype(np.int64)


def labels(table: Table, column: pd.Series, role: str) -> NDArray[Any]:
    """Each cell as text, and "" where it is blank. `007` and `NA` are labels like any other."""
    if column.dtype == object:
        nested = column.map(lambda cell: isinstance(cell, list | dict | set | np.ndarray))
        problem = f"the {role} {{}} is not a label. Give one name or number a row."
        table.refuse(column, nested.to_numpy(dtype=bool), problem)
    codes, distinct = pd.factorize(column)
    return np.array([*map(tidy_label, distinct), ""], dtype=object)[codes]  # a blank's code is -1


def tidy_label(cell: Any) -> str:
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        cell = int(cell)  # pandas turns whole numbers into floats when one is missing
    text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode()).strip()
