"""The runs behind source C's eight figures: the book's own, and a reader's frozen models."""

import functools
import itertools
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fidelity.errors import UserError
from fidelity.metrics import Trace, detection_lag, reward_drop, score, window_means
from fidelity.settings import Settings
from fidelity_lab.experiments.families import WIRED
from fidelity_lab.runs.gathering import gather
from fidelity_lab.runs.run import Run
from fidelity_lab.runs.sweeps import INDEX, read_sweep

ALLOCATION = ("allocation_outbound", "allocation_inbound")
SCHEDULING = ("scheduling_outbound", "scheduling_inbound")
SCHEDULE, SCORE, SEEDS = "short", "allocation_score", 8
_HABITS = (f"reward:{SCORE}", "queues_used", "largest_share", "hit")

_Variants = dict[str, dict[str, Any]]
_EVERYWHERE: _Variants = {
    "frozen": {"algorithm": "frozen"},
    "cold": {"algorithm": "frozen", "temperature": 0.3},
    "oracle": {"algorithm": "oracle"},
    "ppo": {"algorithm": "ppo"},
}
_LATE: _Variants = {"late": {"algorithm": "frozen", "delayed_share": 1}}
_METHODS: _Variants = {
    "ppo_her": {"algorithm": "ppo_her"},
    "ppo_ewc": {"algorithm": "ppo_ewc"},
    "ppo_lcm": {"algorithm": "ppo_lcm", **WIRED},
}
DESIGN = {
    ALLOCATION[0]: _EVERYWHERE | _LATE | _METHODS,
    ALLOCATION[1]: _EVERYWHERE | _LATE,
    SCHEDULING[0]: _EVERYWHERE,
    SCHEDULING[1]: _EVERYWHERE,
}
"""For each task, its policies and their settings."""

# Runs that differ only in these are repeats of one experiment.
_REPEATS = {"seed", "start_seed", "device", "threads"}


class Measured:
    """A run on a warehouse task, with the measures that the figures draw. All are reconstructed."""

    def __init__(self, run: Run) -> None:
        self.run, self.trace = run, run.trace
        self.margin = run.settings.scale.margin
        self._allocates = SCORE in run.settings.task.stacks

    @functools.cached_property
    def scored(self) -> Trace:
        """The allocation score at each step. Scheduling has only its reward."""
        return self.run.rescored(SCORE) if self._allocates else self.trace

    @property
    def scores(self) -> list[float]:
        """The mean of `scored` in each configuration."""
        return [statistics.mean(part.tolist()) for part in _parts(self.scored)]

    @property
    def gap(self) -> float:
        """The last configuration's performance gap: to a score of 1, or to the ceiling."""
        bound = 1.0 if self._allocates else self.run.bounds()
        *_, last = score(self.scored, upper_bound=bound).per_regime.values()
        assert last.performance_gap is not None
        return last.performance_gap

    def habit(self, name: str) -> float:
        """The mean of `queues_used`, `largest_share` or `hit` over every decision."""
        return float(self.run.by_step(name).mean())

    @property
    def drops(self) -> list[float]:
        """The reward drop at each shift."""
        return [reward_drop(*pair) for pair in itertools.pairwise(_parts(self.trace))]

    @property
    def lags(self) -> list[int | None]:
        """The detection lag at each shift."""
        pairs = itertools.pairwise(_parts(self.trace))
        return [detection_lag(before, after, self.margin) for before, after in pairs]

    @property
    def fall(self) -> float | None:
        """The share of the first window's reward that the last has lost, if it had any to lose."""
        first, *_, last = window_means(self.trace.rewards).tolist()
        return 1 - last / first if first > self.margin else None


Groups = dict[str, dict[str, list[Measured]]]
"""Runs by task, and then by policy."""


def _parts(trace: Trace) -> list[Any]:
    return [trace.rewards[start:stop] for _, start, stop in trace.occurrences]


def replication_runs(seeds: int | None, steps_per_configuration: int, **settings: Any) -> Groups:
    """The book's runs for source C's figures, by task and policy, on the `short` schedule.

    `cold` is the frozen policy at a low temperature, and `late` is it with all of its pay delayed.
    """
    shared = {"schedule": SCHEDULE, "steps_per_configuration": steps_per_configuration} | settings
    # One call, so that no figure sets one task's recorded runs beside another's fresh ones.
    variants = {
        f"{task} {name}": values | {"environment": task}
        for task, policies in DESIGN.items()
        for name, values in policies.items()
    }
    keep = {name: _HABITS for name in variants if name.startswith(ALLOCATION)}
    runs = gather(variants, seeds, recorded=SEEDS, keep=keep, **shared)
    return {
        task: {name: list(map(Measured, runs[f"{task} {name}"])) for name in policies}
        for task, policies in DESIGN.items()
    }


def read_frozen_runs(
    folders: Iterable[str | Path], steps_per_configuration: int
) -> tuple[Groups, list[str]]:
    """Frozen runs from run folders and sweeps, by task and model, with notes on them.

    The notes say what was left out, and how the rest differ from the book's runs of this length.
    They and the models' names are the user's own text.
    """
    folders, left_out = list(folders), []
    repeats: dict[str, dict[int, Run]] = {}
    for run in _opened(folders):
        group = run.settings.model_dump_json(exclude=_REPEATS)
        same_seed = repeats.get(group, {}).get(run.settings.seed)
        if reason := _why_unfit(run) or (
            same_seed and f"it repeats the seed of {same_seed.folder}"
        ):
            left_out.append(f"{run.folder} is left out: {reason}.")
        else:
            repeats.setdefault(group, {})[run.settings.seed] = run
    if folders and not repeats:
        raise UserError(" ".join(["None of these runs can be drawn.", *left_out]))

    groups: Groups = {task: {} for task in DESIGN}
    notes = []
    for by_seed in repeats.values():
        runs = [by_seed[seed] for seed in sorted(by_seed)]
        model, task = runs[0].settings.model, runs[0].settings.environment
        names = itertools.chain([model], (f"{model} ({n})" for n in itertools.count(2)))
        name = next(name for name in names if name not in groups[task])
        groups[task][name] = list(map(Measured, runs))
        unlike = _unlike_ours(runs[0].settings, steps_per_configuration)
        seeds = f"{len(runs)} seed{'s' * (len(runs) > 1)}"
        notes.append(f"{name} on {task}: {seeds}{unlike and f'; unlike ours, {unlike}'}.")
    return groups, notes + left_out


def _opened(folders: list[str | Path]) -> Iterator[Run]:
    """Each run once, however many times it is named."""
    seen = set()
    for folder in folders:
        swept = (Path(folder).expanduser() / INDEX).is_file()
        for run in read_sweep(folder) if swept else [Run(folder)]:
            if (place := run.folder.resolve()) not in seen:
                seen.add(place)
                yield run


def _why_unfit(run: Run) -> str:
    settings = run.settings
    if run.status != "finished":
        return "it has not finished"
    if settings.algorithm != "frozen":
        return f"its algorithm is {settings.algorithm}, not frozen"
    if settings.environment not in DESIGN:
        return f"its task is {settings.environment}, not one of {', '.join(DESIGN)}"
    if settings.schedule != SCHEDULE:
        return f"its schedule is {settings.schedule}, not {SCHEDULE}"
    if settings.reward != (usual := settings.task.default_settings["reward"]):
        return f"its reward is {settings.reward}, not {usual}"
    return ""


def _unlike_ours(settings: Settings, steps: int) -> str:
    ours = Settings(
        algorithm="frozen", environment=settings.environment, steps_per_configuration=steps
    ).model_dump()
    theirs = settings.model_dump(exclude={*_REPEATS, "model"})
    return ", ".join(f"{name}={value}" for name, value in theirs.items() if value != ours[name])
