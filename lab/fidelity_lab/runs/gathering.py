"""The runs of one comparison: all from the record, or else all trained here."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from fidelity.errors import notify
from fidelity.inputs import validate
from fidelity.settings import EMBEDDED, SCRIPTED, Settings
from fidelity_lab.places import record_folder
from fidelity_lab.runs.cached_runs import run_groups
from fidelity_lab.runs.estimates import announce
from fidelity_lab.runs.inputs import input_paths, own_classes, repeats
from fidelity_lab.runs.mode import current_mode, tell_queue
from fidelity_lab.runs.record.arms import arm_name
from fidelity_lab.runs.record.index import REMEDY, Record
from fidelity_lab.runs.record.lookup import Wanted, find, on_shared_starts
from fidelity_lab.runs.record.making import fill
from fidelity_lab.runs.run import Run
from fidelity_lab.store.digests import digest

TRAINED_SEEDS = 3
ENOUGH_SEEDS = 8  # a record that is still being made is drawn on once it has so many
_PINNED = re.compile(r".+@[0-9a-f]{40}")
_only_recorded = ContextVar("only_recorded", default=False)


class NotRecorded(LookupError):
    """The record lacks a run, and training was ruled out."""


@contextlib.contextmanager
def only_recorded() -> Iterator[None]:
    """Make `gather` raise `NotRecorded` where it would train."""
    token = _only_recorded.set(True)
    try:
        yield
    finally:
        _only_recorded.reset(token)


def seeded(values: Mapping[str, Any], seed: int) -> Settings:
    """One run of a variant. Each seed has a supervised start of its own."""
    follows: dict[str, Any] = {}
    if values.get("algorithm") not in SCRIPTED and not values.get("checkpoint"):
        follows["start_seed"] = seed
    if values.get("algorithm") == "ppo_her":
        follows["replay_seed"] = seed
    settings = validate(Settings, {**follows, **values, "seed": seed})
    if not settings.task_options:
        return settings
    # However it is spelt, the same world must be the same run.
    usual = settings.task.options.model_fields
    options = {k: v for k, v in settings.task_options.items() if v != usual[k].default}
    share = {"delayed_share": options.pop("delayed_share")} if "delayed_share" in options else {}
    return settings.replace(task_options=options, **share)


class Request(NamedTuple):
    """The arguments of one call of `gather`."""

    variants: Mapping[Any, Mapping[str, Any]]
    seeds: int | Sequence[int] | None
    shared: Mapping[str, Any]
    recorded: int = 12

    def plan(self, unless_given: int) -> dict[str, list[Settings]]:
        seeds = unless_given if self.seeds is None else self.seeds
        numbers = range(seeds) if isinstance(seeds, int) else seeds
        values = {name: merged(self.shared, own) for name, own in self.variants.items()}
        return {name: [seeded(each, seed) for seed in numbers] for name, each in values.items()}

    @property
    def name(self) -> str:
        """The same for any two that ask for the same runs."""
        return digest([[x.model_dump() for x in runs] for runs in self.plan(1).values()])


def merged(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Both, with `own` winning, and that goes for each of the `task_options` too."""
    options = [each.get("task_options") for each in (shared, own)]
    both = all(isinstance(each, dict) for each in options)
    return {**shared, **own} | (
        {"task_options": shared["task_options"] | own["task_options"]} if both else {}
    )


def gather(
    variants: Mapping[Any, Mapping[str, Any]],
    seeds: int | Sequence[int] | None = None,
    *,
    recorded: int = 12,
    keep: Sequence[str] | Mapping[str, Sequence[str]] = (),
    **shared: Any,
) -> dict[Any, list[Run]]:
    """Each named variant's runs, paired by seed. A recorded run never meets a fresh one.

    Without `seeds` it gives the record's `recorded` seeds, or trains three. `keep` names what the
    caller reads beside the trace, of every variant or of each: `updates`, and the measures of
    `Run.by_step`.
    """
    request = Request(variants, seeds, shared, recorded)
    kept = {name: keep.get(name, ()) if isinstance(keep, Mapping) else keep for name in variants}
    found = _from_record(request, kept)
    if not _only_recorded.get():
        tell_queue(gathered=request.name, from_record=bool(found))
    elif not found:
        raise NotRecorded
    return found or run_groups(request.plan(TRAINED_SEEDS), compared=True)


def forecast(requests: Sequence[Request]) -> None:
    """Check several calls of `gather`, and say how long all will take, before the first is made."""
    wanted = []
    for request in requests:
        request.plan(1)  # which refuses a bad setting
        if current_mode().recording or _only_recorded.get():
            continue
        if not _from_record(request, dict.fromkeys(request.variants, ())):
            wanted += [each for group in request.plan(TRAINED_SEEDS).values() for each in group]
    announce(wanted, in_all=True, compared=True)


def _from_record(
    request: Request, keep: Mapping[Any, Sequence[str]]
) -> dict[Any, list[Run]] | None:
    mode, whole = current_mode(), request.plan(request.recorded)
    if mode.fresh_since and not mode.recording:
        return None
    if mode.drawn is not None and not _only_recorded.get() and request.name not in mode.drawn:
        return None
    if not all(_can_be_recorded(group[0]) for group in whole.values()):
        return None
    record = Record(record_folder())
    if mode.recording:  # what a page only reads is in use too, and must not be set aside
        tell_queue(arms=sorted({arm_name(x) for group in whole.values() for x in group}))
        if not _only_recorded.get():
            fill(record, _measures(whole, keep))
    begun = {name: x if request.seeds else x[:ENOUGH_SEEDS] for name, x in whole.items()}
    attempts: list[Any] = [(find, whole), (find, begun), (on_shared_starts, whole)]
    for look, wanted in attempts[: 1 if mode.recording else None]:
        if len(found := look(record, measures := _measures(wanted, keep))) == len(measures):
            if record.is_current():
                return {name: [found[each] for each in group] for name, group in wanted.items()}
            notify(f"The record stands for other code, so these runs are trained here. {REMEDY}")
            break
    return None


def _measures(plan: Mapping[Any, list[Settings]], keep: Mapping[Any, Sequence[str]]) -> Wanted:
    measures = defaultdict[Settings, set[str]](set)
    for name, group in plan.items():
        for settings in group:
            measures[settings].update(keep[name])
    return measures


def _can_be_recorded(settings: Settings) -> bool:
    known = settings.model == EMBEDDED or _PINNED.fullmatch(settings.model)
    return (
        bool(known) and not (input_paths(settings) or own_classes(settings)) and repeats(settings)
    )
