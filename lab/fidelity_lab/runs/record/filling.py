"""Adding runs to the record, from inside a chapter that `fidelity record make` executes."""

import contextlib
import datetime
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity_lab.processes import processor
from fidelity_lab.runs.backends.executors import Attempt, execute
from fidelity_lab.runs.cached_runs import attempts
from fidelity_lab.runs.inputs import RunRequest, order
from fidelity_lab.runs.record.arms import Arm, Recorded, arm_name, as_row
from fidelity_lab.runs.record.index import MAKING, read_index
from fidelity_lab.runs.record.staleness import code_stamp, take_probes
from fidelity_lab.runs.run import Run
from fidelity_lab.version import commit, version


class Job(NamedTuple):
    """What `fidelity record make` was asked."""

    used: str
    """A file to which the name of each arm that a chapter asks for is added."""
    since: str = ""
    """Runs that were recorded before this time are made again."""
    scheduler: str | None = None


def current_job() -> Job | None:
    return Job(*json.loads(os.environ[MAKING])) if MAKING in os.environ else None


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def fill(folder: Path, asked: Sequence[tuple[Settings, Sequence[str]]], job: Job) -> None:
    """Make what the record lacks. Each run is written as it comes, so a stop loses none."""
    if read_index(folder)["checked_with"] != (stamp := code_stamp()):
        raise UserError("The library changed while the record was being made. Run again.")
    wanted: dict[Settings, set[str]] = defaultdict(set)
    for settings, keep in asked:
        wanted[settings].update(keep)
    arms = {name: Arm(folder / "runs" / f"{name}.parquet") for name in map(arm_name, wanted)}
    with open(job.used, "a") as used:
        used.writelines(f"{name}\n" for name in arms)

    def lacks(settings: Settings) -> bool:
        run = arms[arm_name(settings)].runs.get(settings.seed)
        whole = run and run.is_run_of(settings) and run.keeps(wanted[settings])
        return not (run and whole and run.record["recorded"] >= job.since)

    missing = [order(each) for each in wanted if lacks(each)]
    provenance, probed = _provenance() if missing else {}, set()
    for each, result in _made(missing, job.scheduler):
        if isinstance(result, Exception):
            raise result
        name, settings = arm_name(each.settings), each.settings
        arm, run = arms[name], Run(result)
        earlier = arm.runs[settings.seed].kept if settings.seed in arm.runs else []
        kept = sorted(wanted[settings].union(earlier))
        row = as_row(run, kept, provenance | {"recorded": now()})
        news = (
            not arm.probes or not set(kept) <= set(arm.kept) or (job.since and name not in probed)
        )
        arm.runs[settings.seed] = Recorded(row | {"asked": json.dumps(settings.changed())})
        if news:
            arm.probes, arm.probed_with = take_probes(settings, arm.kept), stamp
            probed.add(name)
        arm.write()


def _made(missing: Sequence[RunRequest], scheduler: str | None) -> Iterator[Attempt]:
    if scheduler and missing:
        from fidelity_lab.runs.backends.dask_cluster import cluster

        with cluster(scheduler) as workers:
            yield from execute(missing, workers)
    else:
        with contextlib.closing(attempts(missing)) as made:
            yield from made


def _provenance() -> dict[str, Any]:
    """A run that names its own processor, as one from a cluster does, keeps that."""
    return {"commit": commit(), "version": version(), "processor": processor()}
