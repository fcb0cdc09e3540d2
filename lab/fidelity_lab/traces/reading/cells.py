"""Turning a column's cells into numbers or labels, and refusing those that are neither."""

import contextlib
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray

from fidelity.metrics.trace import MAX_REWARD
from fidelity_lab.traces.reading.limits import LIMITS, check_limit
from fidelity_lab.traces.reading.table import Table

NO_VALUE = {"", "nan", "na", "n/a", "#n/a", "<na>", "none", "null", "-"}
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '\u2019\u00a0\u202f"  # these, like the other mark, may set thousands apart
_SLICE_ROWS = 200_000


def as_text(cell: Any) -> Any:
    """A cell of JSON or of a workbook as text with every digit. A list or an object is left."""
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="backslashreplace").decode()
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 2**53
        return "" if cell != cell else str(int(cell) if whole else cell)
    return "" if cell is None else cell if isinstance(cell, list | dict) else str(cell)


def _on_text(column: pd.Series, work: Callable[[pd.Series], Any]) -> NDArray[Any]:
    """Work on a column's text a slice at a time, since every operation copies it."""
    starts = range(0, len(column) or 1, _SLICE_ROWS)
    texts = (column.iloc[x : x + _SLICE_ROWS].astype(str).fillna("").str.strip() for x in starts)
    return np.concatenate([np.asarray(work(text.str.replace("\u2212", "-"))) for text in texts])


def is_blank(column: pd.Series) -> NDArray[np.bool_]:
    return column.isna().to_numpy() if _is_numeric(column) else _on_text(column, lambda x: x == "")


def has_no_value(column: pd.Series) -> NDArray[np.bool_]:
    if _is_numeric(column):
        return column.isna().to_numpy()
    return _on_text(column, lambda text: text.str.lower().isin(NO_VALUE))


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def parsed_if_plain(table: Table, column: pd.Series, role: str, mark: str | None) -> pd.Series:
    """Text as numbers, by Arrow, if all are fit. Other text stays, for a refusal to quote."""
    if column.dtype == "str" and mark != "," and table.separator != ";":
        with contextlib.suppress(pyarrow.ArrowInvalid):
            values = pyarrow.array(column).cast("float64").to_numpy(zero_copy_only=False)
            whole = role != "step" or (values == np.trunc(values)).all()
            if whole and (np.abs(values) < 2**53).all():
                return pd.Series(values, column.index, name=column.name, copy=False)
    return column


def _fits(column: pd.Series, mark: str) -> NDArray[np.bool_]:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}{_SPACES}][0-9]{{3}})+)"
    number = f"[-+]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    return _on_text(column, lambda text: text.str.fullmatch(number))


def decimal_mark(table: Table, column: pd.Series, role: str, likely: str | None = None) -> str:
    """The mark under which the most cells are numbers. `likely` settles a tie."""
    if _is_numeric(column):
        return likely or "."
    # Where semicolons part the cells, 1.234 may well be a thousand and more.
    suspect = _on_text(column, lambda x: x.str.contains("[.,]" if table.separator == ";" else ","))
    if not suspect.any() and likely != ",":
        return "."
    point, comma = _fits(column, "."), _fits(column, ",")
    if point.sum() != comma.sum():
        return "." if point.sum() > comma.sum() else ","
    if likely is None and point.all():
        table.refuse(
            column,
            suspect,
            f"the {role} {{}} could have a decimal mark or a thousands separator. Say which "
            f"the decimal mark is, as in {table.layout.advise('decimal', ',')}.",
        )
    return likely or "."


def numbers(table: Table, column: pd.Series, role: str, mark: str) -> NDArray[np.float64]:
    remedy = "Put a number there, or remove the row."
    table.refuse(column, is_blank(column), f"the {role} is missing. {remedy}")
    if _is_numeric(column):
        values = column.to_numpy(dtype=np.float64)
    else:
        if (wrong := ~_fits(column, mark)).any():
            cell = column.iloc[[wrong.argmax()]].astype(str).str.strip()
            if _fits(cell, _OTHER_MARK[mark]).all():
                problem = f"does not have the decimal mark {mark!r}. Use one mark throughout."
            elif cell.str.fullmatch(r"[-+]?(nan|inf|infinity)", case=False).all():
                problem = f"is not finite. {remedy}"
            else:
                problem = f"is not a number. {remedy}"
            table.refuse(column, wrong, f"the {role} {{}} {problem}")
        values = _on_text(column, lambda text: _parsed(text, mark))
    table.refuse(column, ~np.isfinite(values), f"the {role} {{}} is not finite. {remedy}")
    too_large = f"the {role} {{}} is beyond ±{MAX_REWARD:g}. Rescale the column."
    table.refuse(column, np.abs(values) > MAX_REWARD, too_large)
    return values


def _parsed(text: pd.Series, mark: str) -> NDArray[np.float64]:
    text = text.str.replace(f"[{_OTHER_MARK[mark]}{_SPACES}]", "", regex=True)
    return text.str.replace(mark, ".").to_numpy(dtype=object).astype(np.float64)


def steps(table: Table, column: pd.Series, mark: str) -> NDArray[np.int64]:
    values = numbers(table, column, "step", mark)
    in_order = table.layout.advise("step", "")
    remedy = f"Number the steps, or give {in_order} to take the rows in their order."
    table.refuse(column, values % 1 != 0, f"the step {{}} is not a whole number. {remedy}")
    table.refuse(column, np.abs(values) >= 2**53, f"the step {{}} is too large. {remedy}")
    return values.astype(np.int64)


def labels(table: Table, column: pd.Series, role: str) -> pd.Categorical:
    """Each cell as text, and "" where it is blank. `007` and `NA` are labels like any other."""
    if column.dtype == object:
        nested = column.map(lambda cell: isinstance(cell, list | dict | set | np.ndarray))
        problem = f"the {role} {{}} is not a label. Give one name or number a row."
        table.refuse(column, nested.to_numpy(dtype=bool), problem)
    codes, distinct = pd.factorize(column)
    if role == "configuration":  # before a column of the wrong kind costs any more
        check_limit(table.source, "shifts", len(distinct) - LIMITS["runs"])
    elif role == "run":
        remedy = f"If its run column holds something else, give {table.layout.advise('run', '')}."
        check_limit(table.source, "runs", len(distinct), remedy)
    texts = [
        *map(str if table.layout.verbatim else tidy_label, distinct),
        "",
    ]  # a blank's code is -1
    merged, names = pd.factorize(np.array(texts, dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(names, dtype=object))


def tidy_label(cell: Any) -> str:
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        cell = int(cell)  # pandas turns whole numbers into floats when one is missing
    text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode()).strip()
