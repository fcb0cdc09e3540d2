"""Bytes as text, and that text as a table of whichever kind it is."""

import json
import re

from fidelity.errors import UserError
from fidelity_lab.traces.reading.columns import Layout
from fidelity_lab.traces.reading.delimited import read_delimited
from fidelity_lab.traces.reading.json_tables import read_json
from fidelity_lab.traces.reading.table import Table

_MARKED = ("utf-8-sig", "utf-16", "utf-32")


def read_text(raw: bytes, source: str, layout: Layout, named_json: bool) -> Table:
    text, notes = _decode(raw, source, layout.encoding)
    if not text.strip():
        raise UserError(f"{source} is empty. Save the trace again.")
    if named_json or re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', text):
        table = read_json(text, source, layout)
    else:
        table = read_delimited(text, source, layout)
    table.notes[:0] = notes
    return table


def _decode(raw: bytes, source: str, given: str | None) -> tuple[str, list[str]]:
    """The text with one kind of line end, and a note if its encoding had to be assumed."""
    # This goes by the first four bytes. A statistical detector garbles short files and rare labels.
    found = json.detect_encoding(raw)
    encoding = given if given and found not in _MARKED else found
    remedy = "Save it as UTF-8, or give --encoding (elsewhere, the option `encoding`)."
    notes = []
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        if given or found != "utf-8":
            raise UserError(f"{source}, line {line}: not {encoding} text. {remedy}") from None
        # The few bytes that Windows-1252 lacks are kept apart, so that no two labels merge.
        text = raw.decode("cp1252", errors="backslashreplace")
        notes.append(
            f"{source}, line {line}: not UTF-8, so it was read as Windows-1252. "
            f"Labels may look wrong. {remedy}"
        )
    except (LookupError, ValueError):
        raise UserError(f"Unknown encoding {given!r}. Try one such as cp1252 or gbk.") from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise UserError(
            f"{source}, line {line}: there is a NUL character, so the file is damaged or is not "
            "text. Save it as CSV, TSV, JSON, JSON Lines, Parquet or xlsx."
        )
    return text, notes
