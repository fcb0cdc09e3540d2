"""The command that checks a reader's own port."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from fidelity.errors import UserError
from fidelity_lab.console import printable, show_notes
from fidelity_lab.store.writing import writing_to


def check(
    file: Annotated[
        Path | None, typer.Argument(help="Your functions (.py), or their answers (.json).")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdicts as JSON.")] = False,
    template: Annotated[
        bool, typer.Option("--template", help="Write FILE for you to fill in, or print it.")
    ] = False,
    probes: Annotated[
        bool, typer.Option("--probes", help="Write the inputs to FILE as JSON, or print them.")
    ] = False,
) -> None:
    """Say whether each function of your own port has the reference behaviour, and if not, what.

    Exits 0 if all have it, and 1 if any has not.
    """
    from fidelity_lab.ports import checking
    from fidelity_lab.ports.catalogue import CAVEAT
    from fidelity_lab.ports.json_answers import probes_as_json
    from fidelity_lab.ports.template import python_template

    if as_json + template + probes > 1:
        raise UserError("Give only one of --json, --template and --probes.")
    if template or probes:
        return _hand_over(python_template() if template else probes_as_json(), file)
    if file is None:
        raise UserError(
            "Give a file. `fidelity check my_port.py --template` writes one to fill in."
        )
    show_notes()
    verdicts = checking.check(file)
    same = sum(each.reference for each in verdicts)
    if as_json:
        print(json.dumps([each.to_dict() for each in verdicts], indent=2))
    else:
        print(printable("\n".join(map(str, verdicts))))
        print(f"\nThe reference behaviour: {same} of {len(verdicts)} checked.\n{CAVEAT}")
    raise typer.Exit(int(same < len(verdicts)))


def _hand_over(text: str, file: Path | None) -> None:
    if file is None:
        sys.stdout.buffer.write(text.encode())
        return
    path = file.expanduser()
    with writing_to(path.absolute().parent):
        try:
            new = path.open("x", encoding="utf-8")
        except FileExistsError:
            raise UserError(f"{file} exists already. Give a new name.") from None
        try:
            with new:
                new.write(text)
        except BaseException:
            path.unlink()  # or a part of the file would block the next try
            raise
    print(printable(f"Wrote {file}. Fill it in, then run `fidelity check {file}`."))
