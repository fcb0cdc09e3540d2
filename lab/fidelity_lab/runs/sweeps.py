"""A sweep's folder: a run folder for each point of the grid, an index, and the table."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity_lab.console import report
from fidelity_lab.runs.backends.executors import Attempt, describe, execute
from fidelity_lab.runs.backends.local import Processes
from fidelity_lab.runs.cached_runs import attempts, repeat_notes
from fidelity_lab.runs.metrics_table import metrics_table
from fidelity_lab.runs.model_api.agent import requests, requests_left
from fidelity_lab.runs.model_api.chat import Chat
from fidelity_lab.runs.request import RunRequest, request
from fidelity_lab.runs.run import Run
from fidelity_lab.store.delivery import check_free, deliver, export_csv, made_here
from fidelity_lab.store.digests import file_digest
from fidelity_lab.store.writing import scratch_folder

FORMAT = 1
INDEX, TABLE = "sweep.json", "metrics.csv"
UNFINISHED = "unfinished"  # runs through an API, whose answers must outlast a failure


class Swept(NamedTuple):
    made: int
    kept: int
    failures: dict[str, str]


def sweep(
    grid: list[Settings], out: str | Path, jobs: int | None = None, scheduler: str | None = None
) -> Swept:
    """Make the runs that `out` lacks. One that fails is reported, and the rest go on."""
    out = Path(out).expanduser()
    check_free(out, [INDEX, TABLE])
    wanted, failures = {}, {}
    for settings in grid:
        try:
            each = request(settings)
            wanted[_folder_name(each)] = each
        except UserError as error:
            failures[describe(settings)] = str(error)
    if not wanted:
        raise UserError(next(iter(failures.values()), "The grid has no runs."))
    missing = [each for name, each in wanted.items() if not _is_whole(out / name)]
    asking = {_unfinished(out, each): each for each in missing if each.settings.api_model}
    if asking:
        _announce(asking)
    made = 0
    try:
        for each, result in _make(missing, asking, jobs, scheduler):
            try:
                if isinstance(result, Exception):
                    raise result
                repeat_notes(Run(result))
                deliver(result, out / _folder_name(each), replacing="")
                made += 1
                if result in asking:
                    shutil.rmtree(result)
            except Exception as error:
                failures[describe(each.settings)] = str(error) or f"It was lost ({error!r})."
                report(f"Failed: {describe(each.settings)}")
    finally:  # after Ctrl-C too, so that what has finished can be used
        _write_summary(out, wanted, failures)
        for folder in [*asking, out / UNFINISHED]:
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if it is empty
    return Swept(made, len(wanted) - len(missing), failures)


def read_sweep(folder: str | Path) -> list[Run]:
    """The finished runs of the last grid that was swept into a folder."""
    folder = Path(folder).expanduser()
    try:
        index = json.loads((folder / INDEX).read_bytes())
        newer, names = index["format"] > FORMAT, list(index["runs"])
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder} is not a sweep's folder: it has no readable {INDEX}.") from None
    if newer:
        raise UserError(f"{folder} was written by a newer Fidelity. Upgrade to open it.")
    return [Run(folder / name) for name in names]


def _folder_name(wanted: RunRequest) -> str:
    algorithm = re.sub(r"\W", "_", wanted.settings.algorithm)
    return f"runs/{algorithm}-seed{wanted.settings.seed}-{wanted.fingerprint.digest[:12]}"


def _is_whole(folder: Path) -> bool:
    made = made_here(folder)
    return bool(made) and all(
        (folder / name).is_file() and file_digest(folder / name) in known
        for name, known in made.items()
    )


def _unfinished(out: Path, wanted: RunRequest) -> Path:
    return out / UNFINISHED / Path(_folder_name(wanted)).name


def _announce(asking: dict[Path, RunRequest]) -> None:
    """Say what the sweep will ask for. A missing key stops it here, once and before any work."""
    names, total = sorted({str(each.settings.api_model) for each in asking.values()}), 0
    for folder, each in asking.items():
        with contextlib.suppress(UserError):  # a damaged run asks nothing, and fails by itself
            total += requests_left(each.settings, folder)
    with contextlib.closing(Chat(names[0])) as chat:
        report(f"This sweep will make {requests(total)} to {', '.join(names)} at {chat.host}.")


def _make(
    missing: list[RunRequest],
    asking: dict[Path, RunRequest],
    jobs: int | None,
    scheduler: str | None,
) -> Iterator[Attempt]:
    if asking:  # never on a cluster, to which the key would have to travel
        asked, folders = list(asking.values()), {x.entry: at for at, x in asking.items()}
        yield from execute(asked, Processes(asked, jobs, folders))
    missing = [each for each in missing if not each.settings.api_model]
    yield from attempts(missing, jobs, scheduler, isolated=True)


def _write_summary(out: Path, wanted: dict[str, RunRequest], failures: dict[str, str]) -> None:
    runs = {name: Run(out / name) for name in wanted if _is_whole(out / name)}
    if not runs and not failures:
        return
    index = {"format": FORMAT, "runs": list(runs), "failures": failures}
    grid = [each.settings for each in wanted.values()]
    with scratch_folder() as scratch:
        (scratch / INDEX).write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")
        (scratch / TABLE).write_bytes(export_csv(metrics_table(runs, grid)))
        deliver(scratch, out)
