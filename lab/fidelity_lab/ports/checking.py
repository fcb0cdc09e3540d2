"""`fidelity check`, from Python."""

import contextlib
import difflib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from fidelity.errors import UserError, notify, unknown_name
from fidelity_lab.ports.calling import Unwritten, ask, loaded
from fidelity_lab.ports.catalogue import FUNCTIONS
from fidelity_lab.ports.json_answers import check_answers
from fidelity_lab.ports.verdicts import Verdict, judge


def check(
    port: str | os.PathLike[str] | ModuleType | SimpleNamespace | Mapping[str, Callable[..., Any]],
) -> list[Verdict]:
    """Say which behaviour each of a port's functions has.

    `port` is a Python file, which is executed; a module; a mapping from names to functions; or a
    JSON file of answers to the probes. The list is never empty.
    """
    with contextlib.redirect_stdout(sys.stderr):  # a port's own prints are not results
        if isinstance(port, Mapping):
            for name in port.keys() - FUNCTIONS.keys():
                raise unknown_name("function", name, FUNCTIONS)
            return _check(port, "The port")
        if not isinstance(port, str | os.PathLike):
            return _check({name: getattr(port, name) for name in dir(port)}, "The port")
        path = Path(port).expanduser()
        if path.suffix.lower() == ".json":
            return check_answers(path)
        if path.suffix.lower() != ".py":
            raise UserError(f"{path} is neither a .py file of functions nor a .json of answers.")
        with loaded(path) as module:
            return _check(vars(module), str(path))


def _check(names: Mapping[str, Any], source: str) -> list[Verdict]:
    functions = {name: each for name, each in names.items() if callable(each)}
    verdicts, unwritten = [], []
    for name, spec in FUNCTIONS.items():
        if name in functions:
            try:
                verdicts.append(judge(spec, *ask(spec, functions[name])))
            except Unwritten:
                unwritten.append(name)
        elif name in names:
            notify(f"{name} is not a function, so it was not checked.")
        else:
            others = [x for x in functions if x not in FUNCTIONS and not x.startswith("_")]
            begun = [x for x in others if x.startswith(f"{name}_")]
            for near in (begun or difflib.get_close_matches(name, others, cutoff=0.85))[:1]:
                notify(f"{near} was not checked. If it is your {name}, give it that name.")
    if not verdicts:
        lack = "has no function filled in" if unwritten else "defines nothing that can be checked"
        raise UserError(
            f"{source} {lack}. Define any of {', '.join(FUNCTIONS)}. "
            "`fidelity check --template` shows their arguments."
        )
    if unwritten:
        notify(f"Not filled in, so not checked: {', '.join(unwritten)}.")
    return verdicts
