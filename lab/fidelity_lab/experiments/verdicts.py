"""One verdict for each comparison: those of the design are judged together, once for each task."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from fidelity.settings import FAMILIES
from fidelity.statistics import Contrast, Judged, audit
from fidelity.statistics.audits import every_pair
from fidelity_lab.experiments import design
from fidelity_lab.experiments.pairs import (
    Sides,
    each_at_its_best,
    gather_pairs,
    tuned_in_the_design,
)
from fidelity_lab.experiments.run_metrics import MEASURES
from fidelity_lab.places import record_folder
from fidelity_lab.runs.gathering import NotRecorded, only_recorded
from fidelity_lab.store.fingerprints import contents

_WITH_SNAPSHOTS = ("reward", "forgetting", "snapshot_forgetting", "snapshot_learning")


def as_audited(contrasts: Mapping[Any, Contrast]) -> dict[Any, Judged]:
    """Each contrast's verdict: the design's if it has one. The rest are judged together."""
    record = contents(record_folder())
    known = {name: x for name, each in contrasts.items() if (x := _in_the_design(each, record))}
    judged = known | judge_once({k: v for k, v in contrasts.items() if k not in known})
    return {name: judged[name] for name in contrasts}


def judge_once(contrasts: Mapping[Any, Contrast]) -> dict[Any, Judged]:
    """A comparison that comes twice, either way round, counts as one test."""
    distinct = {_identity(each): each for each in contrasts.values()}
    tests = audit(distinct)
    return {name: _facing(each, tests[_identity(each)]) for name, each in contrasts.items()}


def _in_the_design(contrast: Contrast, record: str) -> Judged | None:
    run = contrast.reference[0]
    if not run.recorded or contrast.margin is not None:
        return None
    found = _of_the_design(run.settings.environment, record).get(_identity(contrast))
    return found and _facing(contrast, found)


@functools.lru_cache(16)
def _of_the_design(task: str, record: str) -> dict[Any, Judged]:
    contrasts: list[Contrast] = []
    try:
        with only_recorded():
            pythia = [x for x in design.on_a_model(design.PYTHIA).values() if x.task == task]
            pairs = dict(enumerate([*design.pairs_on(task), *pythia, *tuned_in_the_design(task)]))
            runs = gather_pairs(pairs)
            if task == design.TICKETS:
                rows = gather_pairs(design.audit(task) | design.further_audit(task))
                for version, group in versions_of_families(rows).items():
                    contrasts += every_pair(version, group).values()
            for name in (x for x in design.CROSSED if design.DIALS[x].task == task):
                contrasts += [Contrast(*each_at_its_best(gather_pairs(design.sensitivity(name))))]
    except NotRecorded:
        return {}
    for key, pair in pairs.items():
        names = _WITH_SNAPSHOTS if pair.shared.get("evaluate") else ["reward"]
        placebo = "replay_seed" in pair.change
        contrasts += [Contrast(*runs[key], MEASURES[x].measure, placebo=placebo) for x in names]
    return judge_once({_identity(each): each for each in contrasts})


def versions_of_families(rows: Mapping[str, Sides]) -> dict[str, dict[str, Any]]:
    """Each family's runs as reported and as mended. Plain PPO's are in the audit's row `four`."""
    sides = {name: rows["four" if name == "ppo" else name] for name in FAMILIES}
    return {
        "reported": {name: each.reference for name, each in sides.items()},
        "mended": {name: each.changed for name, each in sides.items()},
    }


def _identity(contrast: Contrast) -> Any:
    sides = frozenset(tuple(run.settings for run in runs) for runs in contrast[:2])
    return sides, contrast.measure, contrast.margin


def _facing(contrast: Contrast, judged: Judged) -> Judged:
    """The verdict, with the differences taken this contrast's way round."""
    pairs = zip(contrast.changed, contrast.reference, strict=True)
    by_seed = [contrast.measure(a) - contrast.measure(b) for a, b in pairs]
    return dataclasses.replace(judged, by_seed=by_seed)
