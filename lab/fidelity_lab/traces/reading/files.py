"""Opening a file or a run folder as a table. A file's content decides its format."""

import gzip
import io
import json
import warnings
import zipfile
import zlib
from pathlib import Path

import pandas as pd

from fidelity.errors import UserError, unknown_name
from fidelity_lab.traces.reading.columns import (
    HEADER_ROWS,
    IS_HEADER,
    Layout,
    candidates,
    likeness,
    listed,
)
from fidelity_lab.traces.reading.columns import USUAL_NAMES as ROLES
from fidelity_lab.traces.reading.table import MAX_BYTES, Table, check_size, from_frame
from fidelity_lab.traces.reading.text import read_text

_SAVE_AS = "Save it as CSV, TSV, JSON, JSON Lines, Parquet or xlsx."


def read_table(given: str | Path, layout: Layout) -> Table:
    path, source = Path(given).expanduser(), str(given)
    try:
        if path.is_dir():
            return _read_run_folder(Path(given), layout)
        check_size(source, size=path.stat().st_size)
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)  # a pipe has no size until it is read
    except OSError as error:
        raise UserError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    if raw.startswith(b"\x1f\x8b"):
        try:
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"{source} is a damaged gzip file ({error}). Copy it again.") from None
    check_size(source, size=len(raw))
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{source} is an old or password-protected workbook. {_SAVE_AS}")
    if not raw.startswith((b"PAR1", b"PK\x03\x04")):
        named_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
        return read_text(raw, source, layout, named_json)
    kind, read = ("Parquet", _read_parquet) if raw.startswith(b"PAR1") else ("xlsx", _read_workbook)
    try:
        return read(raw, source, layout)
    except UserError:
        raise
    except Exception as error:  # the libraries raise many kinds for a damaged file
        cause = str(error).partition("\n")[0][:200]
        raise UserError(f"{source} cannot be read as {kind} ({cause}). {_SAVE_AS}") from None


def _read_run_folder(folder: Path, layout: Layout) -> Table:
    record, status, steps = folder.expanduser() / "run.json", "finished", 0
    if record.exists():
        try:
            stored = json.loads(record.read_bytes())
            status = str(stored["status"])
            steps = sum(phase["steps"] for phase in stored.get("schedule", []))
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{record} is damaged. Give the folder's trace.csv instead.") from None
    if not (folder.expanduser() / "trace.csv").is_file():
        if status != "finished":
            raise UserError(f"The run in {folder} is {status} and has no trace. Train it first.")
        raise UserError(f"{folder} has no trace.csv. Give a trace file, or one run's folder.")
    table = read_table(folder / "trace.csv", layout)
    if status != "finished":
        table.notes.append(
            f"The run in {folder} did not finish (its status is {status!r}), "
            "so these are the scores of the steps that it saved."
        )
    elif len(table.cells) < steps:
        raise UserError(
            f"{table.source} is cut short: it has {len(table.cells):,} rows, and the run wrote "
            f"{steps:,}. Restore it, or give the file itself to score what is left."
        )
    return table


def _read_parquet(raw: bytes, source: str, layout: Layout) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(raw))
    names = file.schema_arrow.names
    check_size(source, file.metadata.num_rows, len(names))
    if likeness(names, layout) < IS_HEADER:
        return Table(source, names, pd.DataFrame())
    wanted = {names[i] for role in ROLES for i in candidates(names, role, layout)}
    columns = [name for name in names if name in wanted]
    return from_frame(pd.read_parquet(io.BytesIO(raw), columns=columns), source)


def _read_workbook(raw: bytes, source: str, layout: Layout) -> Table:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        check_size(f"{source}, unpacked,", size=sum(part.file_size for part in archive.infolist()))
    options = {"header": None, "dtype": object, "na_filter": False}
    with (
        warnings.catch_warnings(action="ignore"),
        pd.ExcelFile(io.BytesIO(raw), "openpyxl") as book,
    ):
        if layout.sheet is not None and layout.sheet not in book.sheet_names:
            raise UserError(f"{source}: {unknown_name('sheet', layout.sheet, book.sheet_names)}")
        ranks = {}
        for name in book.sheet_names if layout.sheet is None else [layout.sheet]:
            top = pd.read_excel(book, name, nrows=HEADER_ROWS, **options).to_numpy()
            ranks[name] = [likeness(row, layout) for row in top] or [-1]
        if len(traces := [name for name, rank in ranks.items() if IS_HEADER in rank]) > 1:
            raise UserError(
                f"{source} has a trace on each of the sheets {listed(traces)}. "
                "Choose one with --sheet NAME (elsewhere, the option `sheet`)."
            )
        sheet = max(ranks, key=lambda name: max(ranks[name]))
        cells = pd.read_excel(book, sheet, **options)
    if cells.empty:
        raise UserError(f"{source} is empty. Save the trace again.")
    cells.index += 1
    above = ranks[sheet].index(max(ranks[sheet]))
    place = f"{source}, sheet {sheet!r}"
    table = Table(place, cells.iloc[above].tolist(), cells.iloc[above + 1 :], header=above + 1)
    table.note_title((cells.iloc[:above] != "").any(axis=1).tolist())
    return table
