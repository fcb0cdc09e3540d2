"""The design as a list of runs, recorded seed by seed so that machines can take turns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fidelity.settings import EMBEDDED, Settings
from fidelity.tasks.registry import TASKS
from fidelity.tasks.tickets.tallies import TALLIES
from fidelity_lab.console import report
from fidelity_lab.experiments import design
from fidelity_lab.experiments.design import (
    AUDIT_SEEDS,
    AUDITED,
    CONTROLS,
    FOUR,
    REPORTED,
    SCHEDULING,
    SEEDS,
    TICKETS,
    Pair,
    Values,
)
from fidelity_lab.experiments.pairs import tuned_in_the_design
from fidelity_lab.runs.gathering import seeded
from fidelity_lab.runs.record.index import Record
from fidelity_lab.runs.record.making import fill

LOG, CONTESTED = "updates", ("contested", "contested_right")
HABITS = ("reward:allocation_score", "queues_used", "largest_share", "hit")
SEEDS_AT_ONCE = 2  # so that two cores need not wait for one supervised start


class Arm(NamedTuple):
    values: Values
    seeds: int = SEEDS
    keep: Sequence[str] = ()


def record_the_design(folder: Path) -> None:
    models = [*_on_a_model(design.PYTHIA), *_on_a_model({"model": EMBEDDED})]
    _record(folder, design.PYTHIA["model"], models)
    for task in dict.fromkeys([TICKETS, SCHEDULING, *TASKS]):
        arms = [*_sides(tuned_in_the_design(task)), *_sides(design.pairs_on(task), ["parsed"])]
        _record(folder, task, [*arms, *_shown_in_chapters(task)])


def _record(folder: Path, name: object, arms: Sequence[Arm]) -> None:
    most = max(arm.seeds for arm in arms)
    for first in range(0, most, SEEDS_AT_ONCE):
        wanted = defaultdict[Settings, set[str]](set)
        for arm in arms:
            for seed in range(first, min(first + SEEDS_AT_ONCE, arm.seeds)):
                wanted[seeded(arm.values, seed)].update(arm.keep)
        fill(Record(folder), wanted)
        report(f"{name}: {first + SEEDS_AT_ONCE} of {most} seeds are recorded.")


def _sides(pairs: Iterable[Pair], keep: Sequence[str] = ()) -> Iterator[Arm]:
    return (Arm(side, pair.seeds, keep) for pair in pairs for side in pair.sides)


def _on_a_model(model: Values) -> Iterator[Arm]:
    for arm in _sides(design.on_a_model(model).values()):
        learns = arm.values.get("algorithm") != "frozen"
        yield arm._replace(keep=["parsed", *[LOG] * learns])


def _shown_in_chapters(task: str) -> Iterator[Arm]:
    """The controls, and the measures that figures show beside the rewards."""
    seeds = AUDIT_SEEDS if task in AUDITED else SEEDS
    arms = [Arm(x, seeds, ["parsed"]) for x in CONTROLS.values()]
    if task in AUDITED:
        arms += [Arm(x | design.revisiting(task), seeds) for x in ({}, *CONTROLS.values())]
        arms += [Arm(x, seeds, [LOG]) for x in ({}, *({k: v} for k, v in FOUR.items()))]
    arms += _on_tickets() if task == TICKETS else _in_a_warehouse(task)
    return (arm._replace(values={"environment": task} | arm.values) for arm in arms)


def _on_tickets() -> Iterator[Arm]:
    yield Arm({}, AUDIT_SEEDS, [*TALLIES, "episode_end"])
    for share in ({}, {"delayed_share": 0.3}):
        for gae in ({}, {"gae": "episodic"}):
            yield Arm(share | gae, AUDIT_SEEDS, ["diagnosed", "traced"])
    yield Arm(REPORTED["ppo_her"], AUDIT_SEEDS, [LOG, "episode_end", "closed_rightly"])
    yield Arm(REPORTED["ppo_lcm"], AUDIT_SEEDS, [LOG])
    yield from _sides(design.ewc_strengths(TICKETS).values(), [LOG, *CONTESTED])
    yield from (Arm(x, AUDIT_SEEDS, CONTESTED) for x in CONTROLS.values())
    for policy in (*REPORTED.values(), *CONTROLS.values()):
        yield Arm(policy | {"schedule": "suite"}, keep=["reward:paper", "reward:eval8"])
    for rate in ({}, {"encoder_rate": 0}):
        yield Arm(REPORTED["ppo_lcm"] | rate | {"schedule": "suite"}, keep=[LOG])


def _in_a_warehouse(task: str) -> Iterator[Arm]:
    allocates, frozen = task.startswith("allocation"), CONTROLS["frozen"]
    facts = HABITS if allocates else ("urgent", "fitted", "on_time")
    yield from (Arm(x, keep=["work", "parsed", *facts]) for x in ({}, *CONTROLS.values()))
    others = [frozen | {"temperature": 0.3}, design.LIGHT_ANCHOR, *REPORTED.values()]
    others += [frozen | {"delayed_share": 1}] * allocates
    yield from (Arm(x, keep=HABITS if allocates else ()) for x in others)
    if task == SCHEDULING:
        yield from _sides(design.RATIO_TRIAL.values(), ["parsed", LOG])
        for rate in design.DROPOUT_APART:
            yield from _sides(design.dropout_apart(rate).values(), [LOG])
        yield Arm(design.DIALS["behaviour_pass"].at(0.4).sides[1], keep=[LOG])
        for control in CONTROLS.values():
            yield Arm(control | design.LONG_THOUGHTS)
            yield Arm(control | {"task_options": {"follows_thought": 1}})
