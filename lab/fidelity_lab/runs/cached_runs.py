"""Whole runs, through the cache: the one core under `gather`, `run_variants` and `sweep`."""

import contextlib
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any

from fidelity.errors import notify
from fidelity.inputs import validate
from fidelity.settings import Settings
from fidelity_lab.runs.backends.executors import Attempt, execute, report_run
from fidelity_lab.runs.backends.local import Processes, make_in_cache
from fidelity_lab.runs.estimates import announce
from fidelity_lab.runs.inputs import own_code
from fidelity_lab.runs.mode import current_mode, default_jobs, tell_queue
from fidelity_lab.runs.request import RunRequest, request
from fidelity_lab.runs.run import Run


def run_variants(
    variants: Mapping[str, Mapping[str, Any]], seeds: int, **shared: Any
) -> dict[str, list[Run]]:
    """Each named variant on seeds 0 to `seeds` - 1, so that variants pair up seed by seed.

    Replay is seeded with the run's seed, unless a variant gives `replay_seed` itself.
    """

    def seeded(values: dict[str, Any], seed: int) -> Settings:
        replay = {"replay_seed": seed} if values.get("algorithm") == "ppo_her" else {}
        return validate(Settings, replay | values | {"seed": seed})

    return run_groups(
        {
            name: [seeded({**shared, **own}, x) for x in range(seeds)]
            for name, own in variants.items()
        }
    )


def run_groups(
    groups: Mapping[str, Sequence[Settings]], compared: bool = False
) -> dict[str, list[Run]]:
    """The runs of each group, after saying how long they may take."""
    announce(wanted := [each for group in groups.values() for each in group], compared=compared)
    runs = iter(run_many(wanted))
    return {name: [next(runs) for _ in group] for name, group in groups.items()}


def run_many(settings: Iterable[Settings], jobs: int | None = None) -> list[Run]:
    """One run for each of the settings, in order. Only those not in the cache are made."""
    requests, runs = [request(each) for each in settings], {}
    with contextlib.closing(attempts(requests, jobs, current_mode().scheduler)) as made:
        for wanted, result in made:
            if isinstance(result, Exception):
                raise result
            runs[wanted.entry] = Run(result)
            repeat_notes(runs[wanted.entry])
    return [runs[each.entry] for each in requests]


def attempts(
    requests: Sequence[RunRequest],
    jobs: int | None = None,
    scheduler: str | None = None,
    isolated: bool = False,
) -> Generator[Attempt, None, None]:
    """Each request with its folder, or with its error, as they finish.

    Runs that come one at a time are made in this process, with their progress, unless `isolated`.
    """
    missing = []
    for each in {each.entry: each for each in requests}.values():
        if folder := each.in_cache():
            yield each, folder
        else:
            missing.append(each)
    if not missing:
        return
    tell_queue(training={x.entry: _in_words(x.settings.changed()) for x in missing})
    # This process may hold an older version of the reader's code than the one that was hashed.
    isolated = isolated or any(own_code(each.settings) for each in missing)
    if scheduler:
        from fidelity_lab.runs.backends.dask_cluster import cluster

        with cluster(scheduler) as workers:
            yield from execute(missing, workers)
    elif isolated or min(len(missing), jobs or default_jobs()) > 1:
        yield from execute(missing, Processes(missing, jobs))
    else:
        for number, each in enumerate(missing, start=1):
            if len(missing) > 1:
                report_run(number, len(missing), each.settings)
            yield each, make_in_cache(each)


def _in_words(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


def repeat_notes(run: Run) -> None:
    """Say what was noted of a run, which was made earlier or elsewhere."""
    for notice in run.record["notices"]:
        notify(notice)
