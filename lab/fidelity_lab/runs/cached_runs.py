"""Many runs, through the cache."""

import contextlib
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any

from fidelity.errors import notify
from fidelity.inputs import validate
from fidelity.settings import Settings
from fidelity_lab.console import report
from fidelity_lab.processes import default_jobs
from fidelity_lab.runs.backends.executors import (
    Attempt,
    Processes,
    describe,
    execute,
    make_in_cache,
)
from fidelity_lab.runs.inputs import RunRequest, order, own_classes
from fidelity_lab.runs.run import Run
from fidelity_lab.store.cache import lookup
from fidelity_lab.store.digests import class_source


def run_many(settings: Iterable[Settings], jobs: int | None = None) -> list[Run]:
    """One run for each of the settings, in order. Only those not in the cache are made."""
    orders, runs = [order(each) for each in settings], {}
    with contextlib.closing(attempts(orders, jobs)) as made:
        for wanted, result in made:
            if isinstance(result, Exception):
                raise result
            runs[wanted.entry] = Run(result)
            repeat_notes(runs[wanted.entry])
    return [runs[each.entry] for each in orders]


def run_variants(
    variants: Mapping[str, Mapping[str, Any]], seeds: int, **shared: Any
) -> dict[str, list[Run]]:
    """Each named variant on seeds 0 to `seeds` - 1, so that variants pair up seed by seed.

    Replay is seeded with the run's seed, unless a variant gives `replay_seed` itself.
    """
    wanted = []
    for changes in variants.values():
        for seed in range(seeds):
            values = {**shared, **changes, "seed": seed}
            if values.get("algorithm") == "ppo_her":
                values.setdefault("replay_seed", seed)
            wanted.append(validate(Settings, values))
    runs = run_many(wanted)
    return {name: runs[i * seeds : (i + 1) * seeds] for i, name in enumerate(variants)}


def repeat_notes(run: Run) -> None:
    """Say what was noted of a run, which was made earlier or elsewhere."""
    for notice in run.record["notices"]:
        notify(notice)


def attempts(
    orders: Sequence[RunRequest], jobs: int | None = None, isolated: bool = False
) -> Generator[Attempt, None, None]:
    """Each order with its folder in the cache, or with its error, as they finish.

    Runs that come one at a time are made in this process, with their progress, unless `isolated`.
    """
    missing = []
    for each in {each.entry: each for each in orders}.values():
        if folder := lookup(each.entry):
            yield each, folder
        else:
            missing.append(each)
    # This process may hold an older version of the user's code than the one that was hashed.
    own_code = (class_source(name) for each in missing for name in own_classes(each.settings))
    one_at_a_time = len(missing) == 1 or (jobs or default_jobs()) == 1
    if one_at_a_time and not isolated and not any(own_code):
        for number, each in enumerate(missing, start=1):
            if len(missing) > 1:
                report(f"Run {number} of {len(missing)}: {describe(each.settings)}")
            yield each, make_in_cache(each)
    elif missing:
        yield from execute(missing, Processes(missing, jobs))
