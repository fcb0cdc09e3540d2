"""`fidelity record make`: readying the folder, and adding the runs that chapters ask for."""

import contextlib
import datetime
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity_lab.places import RECORD_INDEX, own_record, packaged_record
from fidelity_lab.processes import processor
from fidelity_lab.runs.cached_runs import attempts
from fidelity_lab.runs.mode import current_mode
from fidelity_lab.runs.record.arms import RecordedRun, arm_name, file_name, kept_of
from fidelity_lab.runs.record.index import Record
from fidelity_lab.runs.record.lookup import Wanted, by_processor, find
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


def fill(record: Record, wanted: Wanted) -> None:
    """Make what the record lacks. Each run is written as it comes, so a stop loses none."""
    if not record.is_current():
        raise UserError("The code changed while the record was being made. Run again.")
    mode = current_mode()
    found = find(record, wanted, mode.fresh_since)
    lacking = {settings: keep for settings, keep in wanted.items() if settings not in found}
    made, missing = (
        by_processor(record, lacking, mode.fresh_since),
        defaultdict[Settings, set[str]](set),
    )
    evaluated = {(arm_name(x), x.seed) for x in wanted if x.evaluate}
    for settings in (x for x in lacking if processor() not in made[x]):
        # It replaces any run that has less, and so must keep all which that one did.
        earlier = record.arm(file_name(settings, processor())).get(settings.seed)
        evaluate = (arm_name(settings), settings.seed) in evaluated
        evaluate |= bool(earlier and earlier.settings.evaluate)
        missing[settings.model_copy(update={"evaluate": evaluate})].update(wanted[settings])
    _make(record, missing)
    if len(find(record, wanted, mode.fresh_since)) < len(wanted):
        raise UserError(
            "The runs of one seed were made on several kinds of processor, so they cannot be "
            "paired. Make the record on workers of one kind."
        )


def _make(record: Record, missing: Wanted) -> None:
    provenance = {"commit": commit(), "version": version()} if missing else {}
    made = attempts(list(map(request, missing)), scheduler=current_mode().scheduler)
    with contextlib.closing(made) as finishing:
        for each, result in finishing:
            if isinstance(result, Exception):
                raise result
            seed, run = each.settings.seed, Run(result)
            arm = record.arm(name := file_name(each.settings, run.record["processor"]))
            kept = sorted({*missing[each.settings], *(arm[seed].kept if seed in arm else [])})
            when = {"recorded": datetime.datetime.now(datetime.UTC).isoformat()}
            record.write_arm(name, arm | {seed: RecordedRun(kept_of(run, kept, provenance | when))})
