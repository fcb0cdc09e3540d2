"""Running a reader's code: loading its file, and giving a function the kind of row it wants."""

import contextlib
import copy
import inspect
import sys
import traceback
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fidelity.errors import UserError
from fidelity_lab.ports.function_spec import Answer, FunctionSpec, arguments
from fidelity_lab.ports.verdicts import Failure, as_answer

Attempt = tuple[list[Answer], Failure | None]
MakeArray = Callable[[Any], Any]
MAX_BYTES = 5_000_000
_MODULE = "fidelity_checked_port"


class Unwritten(Exception):
    """The function is still as the template had it."""


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB, the most that is checked.")
    return content


@contextlib.contextmanager
def loaded(path: Path) -> Iterator[types.ModuleType]:
    """The file as a module, which can import its neighbours and those of the current folder."""
    source, module, before = read_bytes(path), types.ModuleType(_MODULE), sys.path[:]
    module.__file__, sys.modules[_MODULE] = str(path.resolve()), module
    sys.path[:0] = [str(path.resolve().parent), str(Path.cwd())]
    try:
        try:
            code = compile(source, str(path), "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise UserError(f"{path} is not Python saved as UTF-8: {error}.") from None
        try:
            exec(code, vars(module))
        except (Exception, SystemExit) as error:
            raise UserError(f"Importing {path} {_raised(error)}.") from None
        yield module
    finally:
        sys.path[:] = before
        del sys.modules[_MODULE]


def ask(spec: FunctionSpec, function: Callable[..., Any]) -> Attempt:
    """Its answers with the first kind of row that works, or else with the one that got furthest."""
    attempts = []
    for row in _rows_for(function):
        attempts.append(_attempt(spec, function, row))
        if attempts[-1][1] is None:
            break
    return max(attempts, key=lambda attempt: len(attempt[0]))


def _attempt(spec: FunctionSpec, function: Callable[..., Any], row: MakeArray) -> Attempt:
    answers: list[Answer] = []
    for index, probe in enumerate(spec.probes):
        try:
            with warnings.catch_warnings(action="ignore"):
                returned = function(*arguments(probe, row))
            answers.append(as_answer(spec, index, returned))
        except Failure as failure:
            return answers, failure
        except (Exception, SystemExit) as error:
            raised_at_once = len(traceback.extract_tb(error.__traceback__)) == 2
            if type(error) is NotImplementedError and raised_at_once and not (index or error.args):
                raise Unwritten from None
            return answers, Failure(_raised(error))
    return answers, None


def _rows_for(function: Callable[..., Any]) -> list[MakeArray]:
    """The order matters: `x.var()` is the population's variance in NumPy, and not in torch."""
    kinds: dict[str, MakeArray] = {"ndarray": np.array, "list": copy.deepcopy}
    if "torch" in sys.modules:
        kinds = {"ndarray": np.array, "tensor": sys.modules["torch"].tensor} | kinds
    annotations = getattr(function, "__annotations__", {})
    first = next((str(x).lower() for name, x in annotations.items() if name != "return"), "")
    for name, row in kinds.items():
        if name in first:
            return [row]
    names = getattr(function, "__globals__", {}).values()
    modules = {x.__name__.partition(".")[0] for x in names if inspect.ismodule(x)}
    if "torch" in modules and "numpy" not in modules:
        return [kinds.pop("tensor"), *kinds.values()]
    return list(kinds.values())


def _raised(error: BaseException) -> str:
    theirs = traceback.extract_tb(error.__traceback__)[1:2]
    place = "".join(f" at line {x.lineno} of {Path(x.filename).name}" for x in theirs)
    said = " ".join(str(error).split())[:300].rstrip(".")
    return f"raised {type(error).__name__}{place}{': ' * bool(said)}{said}"
