"""`fidelity record make`: readying the folder, and adding the runs that chapters ask for."""

import contextlib
import datetime
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity_lab.places import RECORD_INDEX, own_record, packaged_record
from fidelity_lab.runs.cached_runs import attempts
from fidelity_lab.runs.mode import current_mode, tell_queue
from fidelity_lab.runs.record.arms import RecordedRun, arm_name, kept_of
from fidelity_lab.runs.record.index import Record
from fidelity_lab.runs.request import request
from fidelity_lab.runs.run import Run
from fidelity_lab.store.cache import only_one
from fidelity_lab.store.fingerprints import run_code
from fidelity_lab.store.writing import write_atomically, writing_to
from fidelity_lab.version import commit, version


@contextlib.contextmanager
def making() -> Iterator[Path]:
    """The book's own record, with only what today's code stands behind, for one command alone."""
    folder = own_record()
    with only_one(folder, f"Another command is making {folder}. Wait for it."):
        taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
        if taken and not (folder / RECORD_INDEX).is_file():
            raise UserError(f"{folder} is not a record: it has no {RECORD_INDEX}. Move it.")
        record = Record(folder)
        if not record.is_current():
            stale = record.names()
            record.set_aside(stale, "other code made")
            record.index.fingerprints, record.index.files = [run_code()], {}
            if (stale or not taken) and (packaged := Record(packaged_record())).is_current():
                _copy(packaged, record)
        record.write_index()
        yield folder


def _copy(source: Record, target: Record) -> None:
    target.index = source.index
    target.write_index()
    with writing_to(target.folder):
        for name in source.names():
            write_atomically(target.path(name), source.path(name).read_bytes())


def fill(record: Record, asked: Sequence[tuple[Settings, Sequence[str]]]) -> None:
    """Make what the record lacks. Each run is written as it comes, so a stop loses none."""
    if not record.is_current():
        raise UserError("The code changed while the record was being made. Run again.")
    mode, wanted = current_mode(), defaultdict[Settings, set[str]](set)
    for settings, keep in asked:
        wanted[settings].update(keep)
    tell_queue(arms=sorted(set(map(arm_name, wanted))))

    def has(settings: Settings) -> bool:
        run = record.arm(arm_name(settings)).get(settings.seed)
        if not (run and run.is_run_of(settings) and run.keeps(wanted[settings])):
            return False
        made = datetime.datetime.fromisoformat(run.record["recorded"])
        return made.timestamp() >= mode.fresh_since

    missing = [request(each) for each in wanted if not has(each)]
    provenance = {"commit": commit(), "version": version()} if missing else {}
    with contextlib.closing(attempts(missing, scheduler=mode.scheduler)) as finishing:
        for each, result in finishing:
            if isinstance(result, Exception):
                raise result
            seed, arm = each.settings.seed, record.arm(name := arm_name(each.settings))
            kept = sorted(wanted[each.settings].union(arm[seed].kept if seed in arm else []))
            when = {"recorded": datetime.datetime.now(datetime.UTC).isoformat()}
            run = RecordedRun(kept_of(Run(result), kept, provenance | when))
            record.write_arm(name, arm | {seed: run})
