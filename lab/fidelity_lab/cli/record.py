"""The commands that look after the record."""

import os
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from fidelity.errors import UserError, WorkFailed
from fidelity_lab.cli.options import Jobs, Scheduler
from fidelity_lab.console import report

app = typer.Typer(
    help="Make or check the record of runs that chapters draw from.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
SHOWN_ARMS = 3


@app.command()
def make(
    chapters: Annotated[
        list[str] | None, typer.Argument(help="Only what these chapters need.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Also replace the runs that it already has.")
    ] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Train and record what the chapters need. Stop it at any time, and run it again to go on."""
    from fidelity_lab.book.chapters import find_book
    from fidelity_lab.book.site.execution import run_cells
    from fidelity_lab.runs.record.index import arm_files
    from fidelity_lab.runs.record.making import making

    if not Path("_toc.yml").is_file():
        raise UserError(
            "The record belongs to a book, and this folder has no _toc.yml. Go to the book's "
            "folder, or make one with `fidelity init`."
        )
    if jobs:
        os.environ["FIDELITY_JOBS"] = str(jobs)
    book = find_book()
    chosen = [book.chapter(name) for name in chapters or ()]
    try:
        with making(not chosen, fresh, scheduler) as folder:
            for chapter in chosen or [x for x in book.chapters if "seeds" in x.parameters.names]:
                run_cells(chapter, {})
    except KeyboardInterrupt:
        report("Interrupted. Every finished run is kept; run the same command to go on.")
        raise typer.Exit(130) from None
    size = sum(path.stat().st_size for path in arm_files(folder))
    print(f"The record in {folder} has all that these chapters need, in {size / 1e6:.1f} MB.")


@app.command()
def check() -> None:
    """Exit 1, and say what differs, if the library no longer behaves as it did for the record."""
    from fidelity_lab.runs.record import making
    from fidelity_lab.runs.record.index import arm_files, record_folder

    folder = record_folder()
    found, arms = making.check(folder), len(arm_files(folder))
    for differing, where in found.items():
        print(textwrap.fill(f"Differs: {differing}.", 100, subsequent_indent="  "))
        for each in where[:SHOWN_ARMS]:
            print(f"    with {each}")
        if len(where) > SHOWN_ARMS:
            print(f"    and with {len(where) - SHOWN_ARMS} more")
    if found:
        raise WorkFailed(
            f"The record is stale in {sum(map(len, found.values()))} of its {arms} arms, and no "
            "page will draw on those. Undo the change, or run `fidelity record make`."
        )
    print(f"The library behaves as it did for all {arms} arms of the record.")
