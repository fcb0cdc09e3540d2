"""`fidelity record accept`: new code stands for the record if it makes the old code's runs."""

import io
import json
import os
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fidelity.errors import UserError, WorkFailed
from fidelity.inputs import validate
from fidelity.settings import Settings
from fidelity_lab.console import report
from fidelity_lab.places import LIBRARY, RECORD_INDEX, WORKBENCH
from fidelity_lab.runs.backends.executors import describe
from fidelity_lab.runs.cached_runs import run_many
from fidelity_lab.runs.mode import default_jobs
from fidelity_lab.runs.record import outcome_hashes
from fidelity_lab.runs.record.arms import RecordedRun, kept_of
from fidelity_lab.runs.record.index import Record
from fidelity_lab.runs.record.sample import covering_sample
from fidelity_lab.store.cache import only_one
from fidelity_lab.store.fingerprints import run_code
from fidelity_lab.store.writing import scratch_folder
from fidelity_lab.version import git

_OTHERWISE = "Undo the change, or run `fidelity record make`."


def accept(folder: Path, old: Path | None = None) -> int:
    """Add today's fingerprint to a record, or fail with what differs. Gives the runs compared.

    `old` holds code that the record stands for. Without it, that is taken from git.
    """
    busy = f"Another command is making {folder}. Wait for it."
    with only_one(folder, busy), scratch_folder() as scratch:
        if (record := Record(folder)).is_current():
            return 0
        runs = [run for name in record.names() for run in record.arm(name).values()]
        for run in runs:
            _expect_the_same_settings(run)
        code = _code_behind(record, [old] if old else _from_git(record, scratch))
        sample, jobs = covering_sample(runs), default_jobs()
        report(f"Comparing {len(sample)} whole runs of the old code and the new.")
        for batch in (sample[:jobs], sample[jobs:]):  # most changes show in the first few
            _expect_the_same_runs(batch, code, jobs)
        record.index.fingerprints.append(run_code())
        record.write_index()
    return len(sample)


def _expect_the_same_settings(run: RecordedRun) -> None:
    now = _as_asked(run).model_dump()
    for name, value in run.record["settings"].items():
        if now.get(name) != value:
            raise WorkFailed(f"The default of {name} is no longer {value!r}. {_OTHERWISE}")


def _as_asked(run: RecordedRun) -> Settings:
    return validate(Settings, json.loads(run.row["asked"]), "A recorded run")


def _expect_the_same_runs(sample: Sequence[RecordedRun], code: Path, jobs: int) -> None:
    asked = [(json.loads(run.row["asked"]), run.kept) for run in sample]
    done = _old_python(code, [outcome_hashes.__file__], input=json.dumps([asked, jobs]).encode())
    if done.returncode:
        raise WorkFailed("The old code could not make its runs, so nothing was accepted.")
    made = run_many(map(_as_asked, sample), jobs)
    for recorded, before, run in zip(sample, json.loads(done.stdout), made, strict=True):
        now = outcome_hashes.hashes(RecordedRun(kept_of(run, recorded.kept, {})), recorded.kept)
        if differing := [name for name in before if before[name] != now[name]]:
            raise WorkFailed(
                f"With {describe(run.settings)}, the new code changes {', '.join(differing)}. "
                f"It is no refactoring. {_OTHERWISE}"
            )


def _code_behind(record: Record, candidates: Iterable[Path]) -> Path:
    """The first whose own `fidelity record check` passes, so the fingerprint may change too."""
    for code in candidates:
        whole = all((code / x).is_dir() for x in ("lib/fidelity", "lab/fidelity_lab"))
        words, quietly = ["-m", "fidelity", "record", "check"], {"stderr": subprocess.DEVNULL}
        if whole and not _old_python(code, words, cwd=record.folder.parent, **quietly).returncode:
            return code
    raise UserError(
        f"Found no code that {record.folder} stands for. Give --from a checkout of Fidelity in "
        "which `fidelity record check` passed."
    )


def _from_git(record: Record, scratch: Path) -> Iterator[Path]:
    """The last commit, and then the last one that wrote the record's index."""
    root, index = LIBRARY.parents[1], str(record.folder / RECORD_INDEX)
    packages = [x.relative_to(root).as_posix() for x in (LIBRARY, WORKBENCH)]
    commits = (git(root, "log", "-1", "--format=%H", "--", x).decode() for x in (".", index))
    for commit in filter(None, dict.fromkeys(map(str.strip, commits))):
        if archive := git(root, "archive", "--format=zip", commit, *packages):
            zipfile.ZipFile(io.BytesIO(archive)).extractall(scratch / commit)
            yield scratch / commit


def _old_python(code: Path, words: list[str], **options: Any) -> Any:
    path = os.pathsep.join(str(code.resolve() / part) for part in ("lib", "lab"))
    environment = os.environ | {"PYTHONPATH": path}
    command = [sys.executable, "-P", *words]
    return subprocess.run(command, stdout=subprocess.PIPE, env=environment, **options)
