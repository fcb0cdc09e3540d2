"""Which runs the audit compares, and on which metric. All of it was fixed before any was made."""

import contextlib
import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fidelity.errors import UserError
from fidelity.inputs import validate
from fidelity.settings import FAMILIES, SWITCHES, Settings
from fidelity.statistics import Contrast, Judged, Ranking, audit, mean_reward
from fidelity.statistics.audits import audited_ranking, every_pair
from fidelity_lab.experiments.families import WIRED
from fidelity_lab.experiments.run_metrics import METRICS
from fidelity_lab.runs.gathering import NotRecorded, Request, forecast, gather, only_recorded
from fidelity_lab.runs.run import Run

Arms = dict[str, dict[str, Any]]
AUDITED = ("ticket_world", "allocation_outbound", "scheduling_outbound")
"""The tasks whose audits are in the record."""
FOUR = {name: value for name, (owner, value) in SWITCHES.items() if owner == "ppo"}
"""PPO's four switches, each with the value that is not its default."""
EWC = {"algorithm": "ppo_ewc"}
PLACEBO_SEED = 1000  # a run's usual replay seed is its own seed
KL_FACTORS = (0.5, 1, 2)
TUNING_SEEDS = (2004, 2008, 2012)  # one on each supervised start
REPORTED: dict[str, dict[str, Any]] = {name: {"algorithm": name} for name in FAMILIES}
REPORTED["ppo_ewc"] |= {"fisher_dropout": "reference"}
REPORTED["ppo_lcm"] |= WIRED
MENDED = {name: values | FOUR for name, values in REPORTED.items()}
MENDED["ppo_ewc"] |= {"fisher_dropout": "disabled", "parameter_scope": "all"}
_VERSIONS = {"reported": REPORTED, "mended": MENDED}


class Pairing(NamedTuple):
    """The two sides of one row of the audit. `metric` is its primary one, a key of `METRICS`."""

    label: str
    changed: Sequence[Run]
    reference: Sequence[Run]
    metric: str = "reward"
    placebo: bool = False


@dataclass
class TaskAudit:
    """One task's comparisons, judged together."""

    rows: dict[str, Pairing]
    judged: dict[str, Judged] = field(default_factory=dict)
    tuning: dict[str, dict[float, float]] = field(default_factory=dict)
    """For `default` and each flip, the mean reward on the tuning seeds at each `kl_weight`."""
    rankings: dict[str, Ranking] = field(default_factory=dict)
    """The families by mean reward, as `reported` and as `mended`."""
    tuned_on: Sequence[Run] = ()
    """The runs behind one of those means."""
    by_sides: dict[Any, Judged] = field(default_factory=dict)

    @property
    def tests(self) -> int:
        """How many comparisons share the false discovery rate."""
        return sum(each.counted for each in self.by_sides.values())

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

    The first task has the whole audit. On the rest the runs are shorter and nothing is retuned,
    and only the five switches that can change a run are flipped.
    """
    flips = {"change": dict(change)} if change else {k: {k: v} for k, v in FOUR.items()}
    arms: Arms = {"default": {}} | flips
    plans = {}
    for task in environments:
        whole = task == environments[0]
        steps = steps_per_configuration if whole else max(1, steps_per_configuration // 2)
        shared = _shared(task, steps, settings or {}, change or {})
        others = {} if change else _others(whole, shared["schedule"])
        if not (whole or change or "schedule" in (settings or {})):
            del shared["schedule"]  # PPO's rows need no revisit, and take the task's own
        usual = validate(Settings, shared).kl_weight
        tunes = retune and whole and usual > 0 and "kl_weight" not in (change or {})
        grid = [usual * factor for factor in KL_FACTORS] if tunes else []
        plans[task] = Request(arms | others, seeds, shared), grid
    requests = [request for request, _ in plans.values()]
    requests += [Request(_points(arms, grid), TUNING_SEEDS, x.shared) for x, grid in plans.values()]
    # What tuning will choose is not yet known, so allow for one new arm on each side.
    hidden = [x for x, grid in plans.values() if grid and not _tuned_in_the_record(arms, grid, x)]
    forecast(requests + [Request(_points(arms, [1.0]), seeds, x.shared) for x in hidden])
    return {task: _audit(*plan, flips, margin) for task, plan in plans.items()}


def _audit(request: Request, grid: list[float], flips: Arms, margin: float | None) -> TaskAudit:
    runs, found = gather(request.variants, request.seeds, **request.shared), TaskAudit({})
    for name, flip in flips.items():
        found.rows[name] = _row(_spelt(flip), runs[name], runs["default"])
    if grid:
        _retune(found, flips, grid, request)
    if "four" in runs:
        found.rows |= _other_rows(runs, request)
    contrasts: dict[Any, Contrast] = {
        name: Contrast(x.changed, x.reference, METRICS[x.metric].measure, margin, x.placebo)
        for name, x in found.rows.items()
    }
    groups = {k: {x: runs[f"{x} {k}"] for x in FAMILIES} for k in _VERSIONS if f"ppo {k}" in runs}
    for version, group in groups.items():
        contrasts |= every_pair(version, group, margin)
    # Where tuning changed neither side, the retuned row is the same test again.
    firsts: dict[Any, Any] = {}
    same_as = {name: firsts.setdefault(_sides(x), name) for name, x in contrasts.items()}
    tests = audit({name: contrasts[name] for name in firsts.values()})
    judged = {name: tests[first] for name, first in same_as.items()}
    found.judged = {name: judged[name] for name in found.rows}
    found.by_sides = {sides: tests[name] for sides, name in firsts.items()}
    for version, group in groups.items():
        scores = {name: map(mean_reward, each) for name, each in group.items()}
        found.rankings[version] = audited_ranking(scores, judged, version)
    return found


def _sides(contrast: Contrast) -> tuple[Any, ...]:
    sides = (tuple(run.settings for run in runs) for runs in contrast[:2])
    return (*sides, contrast.measure)


def as_audited(contrasts: Mapping[Any, Contrast]) -> dict[Any, Judged]:
    """Each contrast's verdict: the book's audit's if it has one, so that pages agree."""
    judged = {name: audit({name: each})[name] for name, each in contrasts.items()}
    if candidates := [name for name, each in contrasts.items() if _may_be_audited(each)]:
        with contextlib.suppress(NotRecorded), only_recorded():
            tested = audit_tasks([AUDITED[0]])[AUDITED[0]].by_sides
            for name in candidates:
                changed, reference, measure = sides = _sides(contrasts[name])
                if found := tested.get(sides) or tested.get((reference, changed, measure)):
                    judged[name] = dataclasses.replace(found, by_seed=judged[name].by_seed)
    return judged


def _may_be_audited(contrast: Contrast) -> bool:
    run = contrast.reference[0]
    usual = contrast.margin is None and contrast.measure in [x.measure for x in METRICS.values()]
    return usual and run.recorded and run.settings.environment == AUDITED[0]


def _shared(
    environment: str, steps: int, settings: Mapping[str, Any], change: Mapping[str, Any]
) -> dict[str, Any]:
    """What both sides have. Forgetting needs a revisit, so the schedule is the first with one."""
    own = {"seed": "seeds", "environment": "environment"}
    own["steps_per_configuration"] = "steps_per_configuration"
    for name in own.keys() & {*settings, *change}:
        raise UserError(f"{name} cannot be set that way here. Use the parameter {own[name]}.")
    varied = set(change) if change else {*SWITCHES, "algorithm"}
    for name in varied & settings.keys():
        raise UserError(f"The audit varies {name}, so leave it out of settings.")
    task = validate(Settings, {"environment": environment}).task
    revisiting = (x for x in task.schedules if any(p.origin for p in task.schedule(x).phases))
    shared = {
        "environment": environment,
        "schedule": next(revisiting, next(iter(task.schedules))),
        "steps_per_configuration": steps,
    }
    before = validate(Settings, shared | dict(settings), "settings")
    if change and validate(Settings, shared | dict(settings) | dict(change), "change") == before:
        raise UserError(
            f"On {environment}, change leaves every setting as it was. Give another value, or "
            "name one task as the environment."
        )
    return shared | dict(settings)


def _others(whole: bool, revisiting: str) -> Arms:
    variants: Arms = {"four": dict(FOUR), "ewc": EWC | {"schedule": revisiting}}
    variants["fisher_dropout"] = variants["ewc"] | REPORTED["ppo_ewc"]
    if whole:
        variants["replay_seed"] = REPORTED["ppo_her"] | {"replay_seed": PLACEBO_SEED}
        variants["all"] = MENDED["ppo_ewc"] | {"fisher_dropout": "reference"}
        variants |= {f"{x} {k}": each[x] for k, each in _VERSIONS.items() for x in FAMILIES}
    return variants


def _other_rows(runs: Mapping[str, list[Run]], request: Request) -> dict[str, Pairing]:
    rows = {
        "four": _row("all four of ppo", runs["four"], runs["default"]),
        "fisher_dropout": _row("fisher_dropout=reference", runs["fisher_dropout"], runs["ewc"]),
    }
    if "all" in runs:
        # With adapters this one is an identity, which a seed on each start shows as well as many.
        few = TUNING_SEEDS[: request.seeds if isinstance(request.seeds, int) else None]
        scope = gather({"all": EWC | {"parameter_scope": "all"}, "ewc": EWC}, few, **request.shared)
        rows["parameter_scope"] = _row("parameter_scope=all", scope["all"], scope["ewc"])
        sides = runs["replay_seed"], runs["ppo_her reported"]
        rows["replay_seed"] = Pairing("another replay_seed", *sides, placebo=True)
        rows["all"] = _row("all six of ppo_ewc", runs["all"], runs["ewc"])
        for name in FAMILIES[1:]:  # plain PPO's is the row `four`
            rows[name] = _row(f"{name}, mended", runs[f"{name} mended"], runs[f"{name} reported"])
    return rows


def _row(label: str, changed: Sequence[Run], reference: Sequence[Run]) -> Pairing:
    return Pairing(label, changed, reference, _primary(changed, reference))


def _primary(changed: Sequence[Run], reference: Sequence[Run]) -> str:
    """EWC is there to stop forgetting, so that is what its switches are judged on."""
    both_ewc = {runs[0].settings.algorithm for runs in (changed, reference)} == {"ppo_ewc"}
    revisits = all(METRICS["forgetting"].applies(runs[0]) for runs in (changed, reference))
    return "forgetting" if both_ewc and revisits else "reward"


def _points(arms: Arms, grid: Sequence[float]) -> Arms:
    return {f"{name} {kl}": arm | {"kl_weight": kl} for name, arm in arms.items() for kl in grid}


def _tuned_in_the_record(arms: Arms, grid: Sequence[float], request: Request) -> bool:
    with contextlib.suppress(NotRecorded), only_recorded():
        gather(_points(arms, grid), TUNING_SEEDS, **request.shared)
        return bool(gather(arms, request.seeds, **request.shared))
    return False


def _retune(found: TaskAudit, flips: Arms, grid: list[float], request: Request) -> None:
    """Give each side the `kl_weight` that earns most, and compare again on the audit's seeds."""
    arms: Arms = {"default": {}} | flips
    tried, best = gather(_points(arms, grid), TUNING_SEEDS, **request.shared), {}
    found.tuned_on = next(iter(tried.values()))
    for name, arm in arms.items():
        scores = {kl: statistics.fmean(map(mean_reward, tried[f"{name} {kl}"])) for kl in grid}
        found.tuning[name] = scores
        best[name] = arm | {"kl_weight": max(grid, key=scores.__getitem__)}
    runs = gather(best, request.seeds, **request.shared)
    for name in flips:
        label = f"{found.rows[name].label}, retuned"
        found.rows[f"{name}-retuned"] = _row(label, runs[name], runs["default"])


def _spelt(flip: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in flip.items())
