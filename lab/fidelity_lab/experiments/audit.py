"""The audit of the switches, or of a reader's change, on any task."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fidelity.errors import UserError
from fidelity.inputs import validate
from fidelity.settings import FAMILIES, SWITCHES, Settings
from fidelity.statistics import Contrast, Judged, Ranking, mean_reward
from fidelity.statistics.audits import audited_ranking, every_pair
from fidelity_lab.experiments import design
from fidelity_lab.experiments.design import AUDIT_SEEDS, FOUR, Pair
from fidelity_lab.experiments.pairs import (
    Sides,
    Tuning,
    gae_tuning,
    gather_pairs,
    kl_tuning,
    requests_for,
    with_gae_tuned,
    with_kl_tuned,
)
from fidelity_lab.experiments.run_metrics import MEASURES
from fidelity_lab.experiments.verdicts import as_audited, versions_of_families
from fidelity_lab.runs.gathering import NotRecorded, Request, forecast, only_recorded
from fidelity_lab.runs.run import Run

_LABELS = {
    "four": "all four of ppo",
    "replay_seed": "another replay_seed",
    "all": "all six of ppo_ewc",
    **{name: f"{name}, mended" for name in FAMILIES[1:]},
}


class Pairing(NamedTuple):
    """The two sides of one row of the audit. `metric` is the one judged, a key of `MEASURES`."""

    label: str
    changed: Sequence[Run]
    reference: Sequence[Run]
    metric: str = "reward"


@dataclass
class TaskAudit:
    """One task's comparisons, with their verdicts."""

    rows: dict[str, Pairing]
    judged: dict[str, Judged] = field(default_factory=dict)
    tunings: dict[str, Tuning] = field(default_factory=dict)
    """Of `kl_weight` for `default` and each flip, and of GAE's own two under `gae-tuned`."""
    rankings: dict[str, Ranking] = field(default_factory=dict)
    """The families by mean reward, as `reported` and as `mended`."""

    @property
    def settings(self) -> Settings:
        return next(iter(self.rows.values())).reference[0].settings


def audit_tasks(
    environments: Sequence[str],
    seeds: int | None = None,
    steps_per_configuration: int = 120,
    margin: float | None = None,
    settings: Mapping[str, Any] | None = None,
    change: Mapping[str, Any] | None = None,
    retune: bool = True,
) -> dict[str, TaskAudit]:
    """Audit the switches on each task, or else one `change`, with `settings` on both sides.

    The first task has the whole audit. On the rest only GAE is tuned, and only the five switches
    that can change a run are flipped.
    """
    plans = {}
    for task in environments:
        whole = task == environments[0]
        pairs = _pairs(task, whole, steps_per_configuration, settings or {}, change or {})
        plans[task] = pairs, _tunings(pairs, with_kl=whole) if retune else {}
    forecast([x for plan in plans.values() for x in _requests(*plan, seeds)])
    return {task: _audit(*plan, seeds, margin) for task, plan in plans.items()}


def _pairs(
    task: str, whole: bool, steps: int, settings: Mapping[str, Any], change: Mapping[str, Any]
) -> dict[str, Pair]:
    own = {"seed": "seeds", "environment": "environment"}
    own["steps_per_configuration"] = "steps_per_configuration"
    for name in own.keys() & {*settings, *change}:
        raise UserError(f"{name} cannot be set that way here. Use the parameter {own[name]}.")
    for name in (set(change) if change else {*SWITCHES, "algorithm"}) & settings.keys():
        raise UserError(f"The audit varies {name}, so leave it out of settings.")
    # Forgetting needs a revisit, and a ranking needs every family on one schedule.
    shared = {"schedule": design.revisiting(task)["schedule"]} if whole or change else {}
    shared |= {"steps_per_configuration": steps, **settings}
    before = validate(Settings, shared | {"environment": task}, "settings")
    if not change:
        pairs = design.audit(task) | (design.further_audit(task) if whole else {})
        return {name: pair.under(**shared) for name, pair in pairs.items()}
    pair = Pair(task, change, shared, AUDIT_SEEDS)
    if validate(Settings, pair.sides[0], "change") == before:
        raise UserError(
            f"On {task}, change leaves every setting as it was. Give another value, or name one "
            "task as the environment."
        )
    return {"change": pair}


def _tunings(pairs: Mapping[str, Pair], with_kl: bool) -> dict[str, Tuning]:
    flips = {name: pair for name, pair in pairs.items() if name in (*FOUR, "change")}
    first, found = next(iter(flips.values())), {}
    with_kl &= "kl_weight" not in first.change
    if with_kl and kl_tuning(first.sides[1]).grid[0]["kl_weight"]:
        found["default"] = kl_tuning(first.sides[1])
        found |= {name: kl_tuning(pair.sides[0]) for name, pair in flips.items()}
    if "gae" in flips and not {"gamma", "lam"} & first.shared.keys():
        found["gae-tuned"] = gae_tuning(flips["gae"].sides[0])
    return found


def _with_tuned(pairs: Mapping[str, Pair], tunings: Mapping[str, Tuning]) -> dict[str, Pair]:
    tuned = {f"{name}-retuned": with_kl_tuned(pairs[name]) for name in pairs if name in tunings}
    if "gae-tuned" in tunings:
        tuned["gae-tuned"] = with_gae_tuned(pairs["gae"])
    return {**pairs, **tuned}


def _requests(
    pairs: Mapping[str, Pair], tunings: Mapping[str, Tuning], seeds: int | None
) -> list[Request]:
    with contextlib.suppress(NotRecorded), only_recorded():
        return requests_for(_with_tuned(pairs, tunings).values(), seeds)
    # What tuning will choose is not yet known, so allow for one new arm from each.
    chosen = {name: each.side | each.grid[0] for name, each in tunings.items()}
    tried = [each.request for each in tunings.values()]
    return [*requests_for(pairs.values(), seeds), *tried, Request(chosen, seeds, {})]


def _audit(
    pairs: Mapping[str, Pair], tunings: dict[str, Tuning], seeds: int | None, margin: float | None
) -> TaskAudit:
    runs = gather_pairs(_with_tuned(pairs, tunings), seeds)
    found = TaskAudit({}, tunings=tunings)
    for name, sides in runs.items():
        flip, _, tuned = name.partition("-")
        spelt = ", ".join(f"{key}={value}" for key, value in pairs[flip].change.items())
        label = ", ".join(filter(None, [_LABELS.get(flip, spelt), tuned]))
        primary, *others = _metrics(sides)
        found.rows[name] = Pairing(label, *sides, primary)
        if name == "fisher_dropout" and others:
            found.rows[f"{name}-protocol"] = Pairing(label, *sides, *others)
    contrasts: dict[Any, Contrast] = {
        name: Contrast(*row[1:3], MEASURES[row.metric].measure, margin, name == "replay_seed")
        for name, row in found.rows.items()
    }
    versions = versions_of_families(runs) if "all" in runs else {}
    for version, group in versions.items():
        contrasts |= every_pair(version, group, margin)
    judged = as_audited(contrasts)
    found.judged = {name: judged[name] for name in found.rows}
    for version, group in versions.items():
        scores = {name: map(mean_reward, each) for name, each in group.items()}
        found.rankings[version] = audited_ranking(scores, judged, version)
    return found


def _metrics(sides: Sides) -> list[str]:
    """EWC is there to stop forgetting, so that is what its switches are judged on."""
    firsts = [runs[0] for runs in sides]
    both_ewc = all(run.settings.algorithm == "ppo_ewc" for run in firsts)
    names = ("snapshot_forgetting", "forgetting") if both_ewc else ()
    return [name for name in names if all(map(MEASURES[name].applies, firsts))] or ["reward"]
