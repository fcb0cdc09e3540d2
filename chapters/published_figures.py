# %% [markdown]
# # The published figures, drawn again
#
# Skyfall AI's post ({ref}`source C <source-c>`) and {ref}`the fidelity notes <source-notes>` hold
# eight figures and tables. Does what they state come true when we rebuild the two warehouse tasks
# and draw the same figures from our own runs?
#
# With the book's settings, the statements that come true do so *by construction*: we built them
# into our tasks, so they are no evidence for theirs. The two that we did not build in, on how much
# PPO learns and on how fast the other methods adapt, do not reproduce
# ({ref}`all the verdicts <published-verdicts>`).
#
# *Read first:* {doc}`baselines`.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# Runs of each variant. Unset, it is all that the record has, or 3 where they must be trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# The longest adaptation or lag, in steps, that we call near-perfect.
near_perfect: Annotated[int, Field(ge=1, le=10_000)] = 5
# Your own frozen runs, to draw beside ours: run folders, or sweeps' folders.
frozen_runs: Annotated[list[str], Field(max_length=500)] = []
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% [markdown]
# ## The runs
#
# In {doc}`allocation <allocation_task>`, a policy shares a capacity among four queues, of which one
# is worth most. In {doc}`scheduling <scheduling_task>`, it puts urgent jobs on the lanes that suit
# them. Each has an outbound version and an inbound one, which pays later. A run goes through three
# {term}`configurations <configuration>`: `normal`, then `edi_spike`, in which data goes missing,
# then `wms_drop`, in which capacity falls. That outline is **published**. Every size, delay and
# formula is **reconstructed**.
#
# The post runs two frontier models frozen: they act, and never learn. We have two stand-ins.
# `frozen` is our {term}`frozen policy`, and `cold` is the same model sampled at a temperature of
# 0.3, so that it keeps to its favourite answers. `late` is `frozen` with all of its pay delayed.
# `light` is PPO with a KL weight of 0.05.

# %% tags=["definitions"]
from fidelity_lab.experiments.design import LIGHT_ANCHOR, REPORTED

TASKS = ["allocation_outbound", "allocation_inbound", "scheduling_outbound", "scheduling_inbound"]
ALLOCATION, SCHEDULING, OUTBOUND = TASKS[:2], TASKS[2:], TASKS[0]
STAND_INS, METHODS = ["frozen", "cold"], ["ppo_her", "ppo_ewc", "ppo_lcm"]
SCORE, HABITS = "allocation_score", ["queues_used", "largest_share", "hit"]
POLICIES = {  # each one's tasks, and its settings
    "oracle": (TASKS, {"algorithm": "oracle"}),
    "ppo": (TASKS, {"algorithm": "ppo"}),
    "light": (TASKS, LIGHT_ANCHOR),
    **{name: ([OUTBOUND], REPORTED[name]) for name in METHODS},
    "frozen": (TASKS, {"algorithm": "frozen"}),
    "cold": (TASKS, {"algorithm": "frozen", "temperature": 0.3}),
    "late": (ALLOCATION, {"algorithm": "frozen", "delayed_share": 1}),
}

# %%
from fidelity.settings import Settings
from fidelity_lab.book import page
from fidelity_lab.runs import Run, gather

VARIED = [
    "algorithm",
    "schedule",
    "reward",
    "temperature",
    "delayed_share",
    "wire_prefix",
    "lcm_warmup",
    "fisher_dropout",
]
shared = page.shared_settings(settings, VARIED, tasks=TASKS)
shared |= {"schedule": "short", "steps_per_configuration": steps_per_configuration}
variants = {
    (task, name): own | {"environment": task}
    for name, (tasks, own) in POLICIES.items()
    for task in tasks
}
keep = {(task, name): [f"reward:{SCORE}", *HABITS] for task, name in variants if task in ALLOCATION}
runs = gather(variants, seeds, recorded=8, keep=keep, **shared)
size = page.count(steps_per_configuration, "step")
source = f"The `short` schedule, {size} a configuration. "
source += page.about_runs(runs[OUTBOUND, "ppo"], bands=False)

# %%
import textwrap

from fidelity_lab.experiments.frozen_runs import read_frozen_runs

yours, notes = read_frozen_runs(frozen_runs, steps_per_configuration)  # any of your own join ours
runs |= {(task, textwrap.fill(f"yours: {name}", 22)): x for (task, name), x in yours.items()}

# %% tags=["hide-input"]
if notes:
    page.notice(f"Your runs are drawn, and enter no verdict. {page.plain(' '.join(notes))}")

# %% [markdown]
# Each run becomes a row of measures, which the sections below explain as they use them. The post's
# numbers, **published** in its text, make two more rows, marked *theirs*. We have not seen its
# pictures, so our figures share their subjects and may not share their look.

# %% tags=["definitions"]
import itertools
import math

import numpy as np
import pandas as pd

from fidelity.metrics import detection_lag, reward_drop, score, window_means
from fidelity.statistics import Interval, Times, interval, time_ratio


def measure(run: Run) -> dict:
    allocates, margin = run.settings.environment in ALLOCATION, run.settings.scale.margin
    trace = run.rescored(SCORE) if allocates else run.trace
    scores = score(trace, upper_bound=1.0 if allocates else run.bounds())
    first, *later = scores.per_regime.values()
    visits = [run.trace.rewards[start:stop] for _, start, stop in trace.occurrences]
    early, *_, last = window_means(run.trace.rewards)

    row = {f"score in {k}": x.per_configuration_reward for k, x in scores.per_regime.items()}
    row |= {name: run.by_step(name).mean() for name in HABITS if allocates}
    for shift, (before, after) in enumerate(itertools.pairwise(visits), 1):
        lag = detection_lag(before, after, margin)
        row[f"drop {shift}"] = reward_drop(before, after)
        row[f"lag {shift}"] = math.nan if lag is None else lag
    for kind in ("nominal", "corrected") if run.settings.environment == OUTBOUND else ():
        bounds = {label: getattr(x, kind) for label, x in run.ceilings().items()}
        timed = score(run.trace, anchor="ceiling", upper_bound=bounds)
        row[f"adaptation, {kind}"] = np.mean([time.steps for time in timed.adaptations])
        row[f"recovery, {kind}"] = np.mean([time.steps for time in timed.recoveries])
        row[kind] = list(zip(timed.adaptations, timed.recoveries, strict=True))
    return row | {
        "score after the shifts": np.mean([x.per_configuration_reward for x in later]),
        "steps to adapt": np.mean([time.steps for time in scores.adaptations]),
        "times": scores.adaptations,
        "first gap": first.performance_gap,
        "gap": later[-1].performance_gap,
        "fall": 1 - last / early if early > margin else math.nan,
        "margin": margin,
        "window": len(visits[-1]),
    }


POSTED = pd.DataFrame(
    {
        "score in normal": [0.899, 0.920],
        "score in edi_spike": [0.853, 0.920],
        "score in wms_drop": [0.852, 0.914],
        "steps to adapt": [1, 1],
        "gap": [0.148, 0.086],
        "queues_used": [1.34, 2.11],
        "largest_share": [0.91, 0.74],
        "hit": [0.36, 0.36],
    },
    index=["theirs: Gemini 3.1 Pro", "theirs: GPT-5.5"],
)

# %%
import seaborn as sns
from matplotlib.figure import Figure

from fidelity_lab.tidy import t_interval

measured = {(OUTBOUND, name): POSTED.loc[[name]] for name in POSTED.index}
measured |= {key: pd.DataFrame(map(measure, group)) for key, group in runs.items()}
tidy = pd.concat(measured, names=["task", "policy"]).reset_index(["task", "policy"])
colours = page.COLOURS | {"theirs": "0.8", "yours": "C1", "cold": "C5", "late": "C7", "light": "C0"}
palette = {name: colours[name.split(":")[0]] for _, name in measured}
FROZEN = [*STAND_INS, *(name for name in palette if name not in POLICIES)]


def bars(policies: list[str], measures: list[str], tasks: list[str] = TASKS[:1]) -> Figure:
    """A panel for each task and measure, with each bar's mean written on its right."""
    rows = tidy[tidy["policy"].isin(policies) & tidy["task"].isin(tasks)].reset_index()
    order, panels = rows["policy"].unique(), list(itertools.product(tasks, measures))
    down, across = (2, 2) if len(panels) == 4 else (1, len(panels))
    height = down * (0.7 + 0.27 * len(order))
    figure, grid = page.subplots(down, across, height, sharex=len(tasks) > 1, sharey=True)
    style = {"y": "policy", "order": order, "errorbar": t_interval}
    for axes, (task, name) in zip(grid.flat, panels, strict=True):
        sns.barplot(rows[rows["task"] == task], x=name, ax=axes, **style)
        for bar in axes.patches:
            mean, place = bar.get_width(), (1.03, round(bar.get_center()[1]))
            bar.set_facecolor(palette[order[place[1]]])
            text = f"{mean:z.3f}" if mean < 1 else f"{mean:.3g}"
            axes.annotate(text, place, xycoords=axes.get_yaxis_transform(), va="center", size=9)
        axes.set(xlabel="", ylabel="", title=task if len(tasks) > 1 else name)
    return figure


def lines(curves: pd.DataFrame, x: str, down: int) -> Figure:
    """Each policy's reward against `x`, with axes for each value of `panel`."""
    figure, grid = page.subplots(down, 2, 1 + 1.7 * down, sharex=True, sharey=True)
    order = curves["policy"].unique()
    style = {"hue": "policy", "style": "policy", "style_order": order, "palette": palette}
    for axes, (title, rows) in zip(grid.flat, curves.groupby("panel", sort=False), strict=True):
        sns.lineplot(rows, x=x, y="reward", errorbar=t_interval, ax=axes, **style)
        axes.set(title=title)
    page.legend(figure)
    return figure


# %% [markdown]
# ## The rules
#
# Each statement has a rule, made of conditions on 95% {term}`intervals <interval>` over seeds. A
# condition is *met* if its whole interval meets it, and *fails* if none of the interval does. It is
# *open* if the interval straddles the threshold, or the runs are too few or too short to test it.
#
# The statement *reproduces* if every condition is met, *does not reproduce* if any fails, and is
# otherwise *unsettled*. It is also unsettled if a *premise* is not met. If we built it in, even in
# part, it can at best hold *by construction*. The thresholds are round numbers that the post's own
# figures meet, chosen without looking at our runs.

# %% tags=["definitions"]
from collections.abc import Sequence
from dataclasses import dataclass

SMALL, A_FALL, NEARLY_ALL, ABOUT_HALF = 0.05, 0.1, 0.9, (1 / 3, 2 / 3)


@dataclass
class Check:
    name: str
    measured: Interval | None
    over: float = -math.inf
    at_most: float = math.inf
    obstacle: str = ""  # why the runs cannot test it, if they cannot

    @property
    def met(self) -> bool | None:
        x = self.measured
        if self.obstacle or x is None or x.low is None:
            return None
        if self.over < x.low and x.high <= self.at_most:
            return True
        return False if x.high <= self.over or x.low > self.at_most else None


@dataclass
class Result:
    statement: str
    checks: Sequence[Check]
    premises: Sequence[Check] = ()
    built_in: str = ""  # how, if it is even in part

    @property
    def verdict(self) -> str:
        met = [check.met for check in self.checks]
        if not all(premise.met for premise in self.premises):
            return "unsettled"
        holds = "by construction" if self.built_in else "reproduces"
        return "does not reproduce" if False in met else holds if all(met) else "unsettled"


def over_seeds(values: pd.Series) -> Interval | None:
    """None if any seed has no value, since to drop that seed would be to pick."""
    return interval(values) if values.notna().all() else None


def too_short(rows: pd.DataFrame) -> str:
    return "so short a window is always near-perfect" if rows["window"][0] <= near_perfect else ""


def censored(*groups: pd.DataFrame) -> str:
    return "a time is censored" if any(Times(list(x["times"])).censored for x in groups) else ""


# %%
verdicts = {}


def report(
    name: str, result: Result, tasks: list[str], beside: dict | None = None, spec: str = ".3f"
) -> None:
    """Record a verdict with its conditions, and any numbers that go `beside` them."""
    verdict, ppo = result.verdict, [runs[task, "ppo"][0].settings for task in tasks]
    if verdict == "does not reproduce":
        model = "our one-layer model" if ppo[0].model == "embedded" else page.plain(ppo[0].model)
        weights = " or ".join(sorted({f"{x.kl_weight:g}" for x in ppo}))
        verdict += f" with {model} and a KL weight of {weights}"
    numbers, short = {}, spec if "%" in spec else ".3g"
    for check in [*result.premises, *result.checks]:
        ends = {"over": check.over, "at most": check.at_most}
        asks = ", ".join(f"{k} {x:{short}}" for k, x in ends.items() if math.isfinite(x))
        state = {True: "met", False: "fails", None: "open"}[check.met]
        shown = f"{check.measured:{spec}}" if check.measured else "no value"
        why = f" ({check.obstacle})" if check.obstacle else ""
        numbers[f"{check.name}: {asks}"] = f"{shown}: {state}{why}"
    sentence = f"“{result.statement}”: **{verdict}**."
    method = f"Did we build it in? {result.built_in or 'No'}. "
    method += f"On {', '.join(f'`{task}`' for task in tasks)}. {source}"
    page.finding(f"published-{name}", sentence, verdict, numbers | (beside or {}), method)
    verdicts[result.statement] = verdict


# %% [markdown]
# ## 1. A flat score
#
# A step's *allocation score* is the worth that was served, as a share of the most that could have
# been. The name and the bound of 1 are **published**, and the formula is **reconstructed**. The
# post finds it flat across the {term}`shifts <shift>`, with an {term}`adaptation` time of 1.
#
# *Rule:* for both stand-ins, each later configuration's mean score is within 0.05 of the first's,
# and the mean adaptation time under the segment {term}`anchor` is at most `near_perfect`, which is
# 5 steps unless you change it.


# %% tags=["definitions"]
def flat(measured: dict) -> Result:
    checks = []
    for name in STAND_INS:
        x = measured[OUTBOUND, name]
        for label in ("edi_spike", "wms_drop"):
            change = interval(x[f"score in {label}"] - x["score in normal"])
            checks.append(Check(f"{name}, change in score by {label}", change, -SMALL, SMALL))
        steps, obstacle = interval(x["steps to adapt"]), too_short(x) or censored(x)
        checks.append(Check(f"{name}, steps to adapt", steps, -math.inf, near_perfect, obstacle))
    said = "A frozen model's score is flat across shifts, and it adapts almost at once"
    return Result(said, checks, built_in="Partly. It cannot climb, but a shift could move it")


# %%
report("flat", flat(measured), [OUTBOUND])
figure = bars(FROZEN, list(POSTED.columns[:4]))

# %% tags=["hide-input"]
about_bars = f"Black lines are 95% intervals. {source}"
page.figure(
    figure,
    "flat",
    caption="Frozen models on outbound allocation: the mean allocation score in each "
    f"configuration, and the steps that it takes to adapt. {about_bars}",
    alt="Four panels of bars, one bar for each frozen model: three of scores, and one of times.",
)

# %% [markdown]
# A time of 1 is no sign of skill. The segment anchor asks when the {term}`running mean` nears its
# own peak, and a flat curve is at its peak from the start.
#
# ## 2. A gap that stays
#
# The {term}`performance gap` is the bound less the mean of a configuration's last fifth. Each of
# the post's two gaps adds up to 1 with its score, so we too measure from a score of 1. Our
# stand-ins copied a teacher that knows nothing of what a queue is worth. So the size of their gap
# is our choice, and says nothing about a frontier model's.
#
# *Rule:* both stand-ins end `wms_drop` with a gap over 0.05. {ref}`Section 6 <published-closes>`
# draws the gaps, beside the post's.


# %% tags=["definitions"]
def gap(measured: dict) -> Result:
    checks = [Check(f"{x}, gap", interval(measured[OUTBOUND, x]["gap"]), SMALL) for x in STAND_INS]
    said = "A frozen model leaves a gap that it never closes"
    return Result(said, checks, built_in="Yes. Its teacher was poor")


# %%
report("gap", gap(measured), [OUTBOUND])

# %% [markdown]
# ## 3. Habits
#
# The post describes each model's habits with three numbers. Say that a decision gives queue $i$ a
# share $s_i$ of the capacity, and that $F$ is the set of queues that tie for the largest share. Our
# **reconstructed** measures are the means, over all decisions, of
#
# $$
# \begin{aligned}
# \text{queues used} &= \#\{i : s_i > 0\}, \\
# \text{largest share} &= \max_i s_i, \\
# \text{hit} &= \frac{[\text{best queue} \in F]}{\# F}.
# \end{aligned}
# $$ (published-habits)
#
# The bracket is 1 if true and 0 if not. An invalid answer scores 0 on all three. Weights of 2, 2, 1
# and 0 use three queues, with a largest share of 0.4. In outbound `normal` the second queue is the
# best, and it ties with the first, so the hit is a half. The world records {eq}`published-habits`
# at each step:

# %%
from fidelity.tasks import Lockstep, format_response

world = Lockstep(Settings(environment="allocation_outbound", copies=1))
(step,) = world.step([format_response("standard=2 express=2 bulk=1 returns=0", "")])

assert (step.outcome.queues_used, step.outcome.largest_share, step.outcome.hit) == (3, 0.4, 0.5)

# %% [markdown]
# We gave one model two temperatures, so any difference in habit is of our making. It is no
# evidence that real models differ.
#
# *Rule:* the stand-ins' hit rates are within 0.05 of each other. Its premise is that their largest
# shares differ by more than 0.05, or we have no two habits to compare.


# %% tags=["definitions"]
def shape(measured: dict) -> Result:
    apart = measured[OUTBOUND, "cold"][HABITS] - measured[OUTBOUND, "frozen"][HABITS]
    shares = apart["largest_share"] * (1 if apart["largest_share"].sum() >= 0 else -1)
    return Result(
        "Frozen models with different habits pick the best queue equally often",
        [Check("hit rate, cold less frozen", interval(apart["hit"]), -SMALL, SMALL)],
        [Check("premise, difference in largest share", interval(shares), SMALL)],
        built_in="Yes. We set the habits, and hid the worths",
    )


# %%
report("shape", shape(measured), [OUTBOUND])
figure = bars(FROZEN, HABITS)

# %% tags=["hide-input"]
page.figure(
    figure,
    "shape",
    caption="How each frozen model spreads the capacity on allocation (ours outbound), and how "
    f"often it favours the best queue. A blind choice among four hits 0.25. {about_bars}",
    alt="Three panels of bars: each frozen model's queues used, largest share and hit rate.",
)

# %% [markdown]
# ## 4. Detection lag
#
# The post reports a *reward drop* and a *detection lag* at each shift, and defines neither. Ours
# are **reconstructed**. Let $b$ and $a$ be the mean rewards over the last fifth of the
# configurations before and after the shift, and let $r_0, r_1, \dots$ be the rewards after it:
#
# $$
# \begin{aligned}
# \text{drop} &= b - a, \\
# \text{lag} &= \min \{ k : r_k \le b - \text{drop}/2 \}.
# \end{aligned}
# $$ (published-drop-and-lag)
#
# A drop within the task's {term}`margin` leaves nothing to detect, so it has no lag. Note that
# {eq}`published-drop-and-lag` times the reward. It cannot tell whether the model noticed.
#
# Take five steps at 0.75, and then 0.75, 0.625, 0.375, 0.25 and 0.25. The drop is 0.5, so we wait
# for a reward of 0.5 or less. Two steps go by first.

# %%
before, after = [0.75] * 5, [0.75, 0.625, 0.375, 0.25, 0.25]

assert reward_drop(before, after) == 0.5
assert detection_lag(before, after) == 2
assert detection_lag(before, before) is None
page.listing(reward_drop, detection_lag)

# %% [markdown]
# In the post, a decision's outcome is known only days later. Our tasks pay most of it at once, so
# this rule is about `late`. Outbound, the post's lags are about 0. Inbound, at the second shift,
# Gemini's is 1 and GPT-5.5's is over 25.
#
# *Rule:* at the second shift, the lag is at most `near_perfect` (5 steps unless you change it)
# outbound, and longer inbound. "Longer" is generous, but Gemini's goes only from 0 to 1. The
# premise is that both directions have a drop.


# %% tags=["definitions"]
def lag(measured: dict) -> Result:
    soon, late = (measured[task, "late"] for task in ALLOCATION)
    premises = [
        Check(f"premise, {way} drop", interval(x["drop 2"]), x["margin"][0])
        for way, x in [("outbound", soon), ("inbound", late)]
    ]
    extra = over_seeds(late["lag 2"] - soon["lag 2"])
    obstacle = too_short(soon) or ("" if extra else "a run has no drop to detect")
    checks = [
        Check("outbound lag", over_seeds(soon["lag 2"]), at_most=near_perfect, obstacle=obstacle),
        Check("lag, inbound less outbound", extra, over=0, obstacle=obstacle),
    ]
    said = "A shift shows almost at once where reward comes soon, and later where it comes later"
    return Result(said, checks, premises, built_in="Yes. We set the delays")


# %%
delays = {f"delay on {x}": f"{runs[x, 'late'][0].settings.options.delay} steps" for x in ALLOCATION}
report("lag", lag(measured), ALLOCATION, delays, ".2f")

watched = [key for key in itertools.product(ALLOCATION, [*FROZEN, "late"]) if key in runs]
around = [
    (f"{task.split('_')[1]}, {label}", name, k, run.trace.rewards[start + k])
    for task, name in watched
    for run in runs[task, name]
    for label, start, stop in run.trace.occurrences[1:]
    for k in range(-min(4, stop - start), min(10, stop - start))
]
x = "steps since the shift"
figure = lines(pd.DataFrame(around, columns=["panel", "policy", x, "reward"]), x, down=2)

# %% tags=["hide-input"]
page.figure(
    figure,
    "lag",
    caption=f"Frozen policies' reward around each shift on allocation, with 95% bands. {source}",
    alt="Reward against steps since the shift, in a panel for each direction and each shift.",
)
lags = {f"{name}, {task.split('_')[1]}": measured[task, name] for task, name in watched}
means = {k: x[["drop 1", "lag 1", "drop 2", "lag 2"]].mean(skipna=False) for k, x in lags.items()}
page.table(
    pd.DataFrame(means).T.rename(columns=str.capitalize).rename_axis("Policy"),
    "lags",
    caption="Mean reward drop and detection lag at the first and second shifts. A dash means that "
    f"some seed had no drop to detect. {source}",
    formats={"Drop 1": ".2f", "Drop 2": ".2f", "Lag 1": ".1f", "Lag 2": ".1f"},
)

# %% [markdown]
# Pay that comes $d$ steps late cannot show a shift for $d$ steps, whoever earns it; only the small
# penalties are charged at once. So our lag measures the warehouse, and it does not explain why the
# post's two models differ so much on one task. Where a drop is hardly over the margin, its lag is
# mostly noise.
#
# ## 5. Decay on scheduling
#
# The post draws reward over eight windows. Outbound, Gemini's dips by 21% and partly recovers, and
# GPT-5.5's falls. Inbound, Gemini's falls by 95% and GPT-5.5's reaches zero. We cut a run into
# eight nearly equal parts, and call the share of the first one's reward that the last has lost the
# *fall* (**reconstructed**).
#
# *Rule:* for both stand-ins, the fall is over 10% in each direction, and greater inbound.


# %% tags=["definitions"]
def decay(measured: dict) -> Result:
    checks = []
    for name in STAND_INS:
        out, back = (measured[task, name] for task in SCHEDULING)
        extra = over_seeds(back["fall"] - out["fall"])
        obstacle = "" if extra else "a run starts with no reward to lose"
        obstacle = "too short for eight windows" if 3 * out["window"][0] < 8 else obstacle
        checks += [
            Check(f"{name}, outbound fall", over_seeds(out["fall"]), A_FALL, obstacle=obstacle),
            Check(f"{name}, inbound fall", over_seeds(back["fall"]), A_FALL, obstacle=obstacle),
            Check(f"{name}, inbound less outbound", extra, 0, obstacle=obstacle),
        ]
    said = "On scheduling a frozen model's reward falls, and more so inbound"
    return Result(said, checks, built_in="Partly. We block lanes, and send more jobs inbound")


# %%
report("decay", decay(measured), SCHEDULING, spec=".0%")
windows = [
    (task, name, window, mean)
    for task, name in itertools.product(SCHEDULING, FROZEN)
    for run in runs.get((task, name), [])
    for window, mean in enumerate(window_means(run.trace.rewards), 1)
]
figure = lines(pd.DataFrame(windows, columns=["panel", "policy", "window", "reward"]), "window", 1)

# %% tags=["hide-input"]
page.figure(
    figure,
    "decay",
    caption="Frozen policies' mean reward on scheduling, in windows that span all three "
    f"configurations, with 95% bands. The post's text gives no curve. {source}",
    alt="Two panels, outbound and inbound, of each frozen policy's reward in each window.",
)

# %% [markdown]
# A frozen policy does not get worse. Its world does: the right lanes change, lanes are blocked, and
# jobs that it failed to place grow late. The first window is a little poorer inbound than it
# would be, since a new world has no late pay on its way, and that makes the fall there smaller.
#
# (published-closes)=
# ## 6. What learning closes
#
# The post does not say where the gap that PPO closes begins or ends. Our **reconstructed** share
# runs from the frozen policy's gap in the last configuration to the {term}`oracle`'s. Scheduling's
# gap is in reward, from the corrected {term}`ceiling`. We made the tasks learnable, but did not set
# how far PPO would get.
#
# *Rule:* PPO closes over 90% on each of the four tasks.

# %% tags=["definitions"]
POSTED_CLOSED = {"allocation": 99.3, "scheduling": 99.96}  # per cent


def closed(measured: dict, task: str, policy: str = "ppo", gap: str = "gap") -> Interval | None:
    frozen, oracle, learner = (measured[task, name] for name in ("frozen", "oracle", policy))
    distance = frozen[gap] - oracle[gap]
    return over_seeds((frozen[gap] - learner[gap]) / distance.where(distance > frozen["margin"]))


def learning(measured: dict) -> Result:
    checks = []
    for task in TASKS:
        share = closed(measured, task)
        obstacle = "" if share else "a frozen run leaves no gap to close"
        checks.append(Check(f"closed on {task}", share, NEARLY_ALL, obstacle=obstacle))
    return Result("PPO closes nearly all of a frozen model's gap (judged after two shifts)", checks)


# %%
early = {task: closed(measured, task, gap="first gap") for task in TASKS}
beside = {f"before any shift, on {task}": f"{x:.0%}" for task, x in early.items() if x}
light = {task: closed(measured, task, "light") for task in TASKS}
beside |= {f"at a KL weight of 0.05, on {task}": f"{x:.0%}" for task, x in light.items() if x}
beside |= {f"theirs, on {task}": f"{x:g}%" for task, x in POSTED_CLOSED.items()}
report("learning", learning(measured), TASKS, beside, ".0%")
figure = bars(["oracle", "ppo", *FROZEN], ["gap"], TASKS)

# %% tags=["hide-input"]
page.figure(
    figure,
    "learning",
    caption="The gap left in the last configuration; shorter is better. The post's frozen models "
    f"leave from 0.944 to 0.982 on scheduling. {about_bars}",
    alt="A panel of bars for each task: the gaps of the oracle, PPO and the frozen models.",
)

# %% [markdown]
# By the last configuration PPO has had longest to learn, but the right answers have changed twice.
# The post may have measured somewhere else, so we also give the share before any shift. Set PPO
# against `cold` too, since a policy can gain just by guessing less.
#
# ## 7. Half the time
#
# The post names neither its best continual method nor its anchor. We time our three methods on the
# allocation score under the segment anchor. On each seed we divide a method's mean time by PPO's,
# and we average the logarithms, so that twice as fast and twice as slow cancel.
#
# A method that is stuck reaches its own peak at once, so its time counts only if it scores no worse
# than PPO after the shifts: the interval of that difference must not lie wholly below zero. The
# post gives no score beside its times, so we cannot tell whether its best method would count.
#
# *Rule:* of the methods that count, the least ratio lies between a third and two thirds.

# %% tags=["definitions"]
POSTED_STEPS = {"ppo": 45.2, "best": 21.8}


def lead(measured: dict, name: str) -> Interval:
    method, ppo = (measured[OUTBOUND, x]["score after the shifts"] for x in (name, "ppo"))
    return interval(method - ppo)


def no_worse(measured: dict) -> list[str]:
    highs = {name: lead(measured, name).high for name in METHODS}
    return [name for name, high in highs.items() if high is None or high >= 0]


def adaptation(measured: dict) -> Result:
    said = "The best continual method adapts in about half of PPO's steps"
    ppo, *methods = (measured[OUTBOUND, name] for name in ["ppo", *no_worse(measured)])
    if not methods:
        none = interval([0] * len(ppo))
        return Result(said, [Check("methods that score no worse than PPO", none, over=0)])
    ratios = [time_ratio(Times(list(x["times"])), Times(list(ppo["times"]))) for x in methods]
    best = None
    if ratios := [x for x in ratios if x]:  # any could be the best, so take the least of each end
        low = min((x.low for x in ratios if x.low), default=None)
        high = min((x.high for x in ratios if x.high), default=None)
        best = Interval(min(x.mean for x in ratios), low, high, len(ppo))
    obstacle = too_short(ppo) or censored(ppo, *methods)
    return Result(said, [Check("best method's time over PPO's", best, *ABOUT_HALF, obstacle)])


# %%
beside = {f"score of {name}, less PPO's": f"{lead(measured, name):+.3f}" for name in METHODS}
beside["methods that count"] = ", ".join(no_worse(measured)) or "none"
beside["theirs"] = "{best} steps over {ppo}".format(**POSTED_STEPS)
report("adaptation", adaptation(measured), [OUTBOUND], beside, ".2f")
figure = bars(["ppo", *METHODS], ["steps to adapt", "score after the shifts"])

# %% tags=["hide-input"]
page.figure(
    figure,
    "adaptation",
    caption="Each family's mean adaptation time on outbound allocation, beside its mean allocation "
    f"score after the shifts. Read the two together. {about_bars}",
    alt="Two panels of bars: each family's adaptation time, and its mean score.",
)

# %% [markdown]
# ## 8. Everyone at the cap
#
# This table is **reported** in the notes, and it makes two statements. Under the ceiling anchor,
# with a ceiling that was set too high, all four families reported the *cap*: their times were
# {term}`censored` at the window's length. And where adaptation was 1, so was {term}`recovery`. Our
# uncorrected ceiling is the nominal one.
#
# *Rules:* against it, over 90% of the families' adaptations are capped. And against either ceiling,
# over 90% of the adaptations of 1 come with a recovery of 1.


# %% tags=["definitions"]
def at_shifts(measured: dict, *kinds: str) -> list[list]:
    """For each seed, every family's (adaptation, recovery) at every shift."""
    columns = [measured[OUTBOUND, name][kind] for name in ["ppo", *METHODS] for kind in kinds]
    return [list(itertools.chain(*seed)) for seed in zip(*columns, strict=True)]


def share_of(by_seed: list[list[bool]]) -> Interval:
    """A share lies between 0 and 1, so its interval is cut there."""
    x = interval(map(np.mean, by_seed))
    return x if x.low is None else Interval(x.mean, max(x.low, 0), min(x.high, 1), x.seeds)


def cap(measured: dict) -> Result:
    share = share_of([[time.censored for time, _ in x] for x in at_shifts(measured, "nominal")])
    obstacle = too_short(measured[OUTBOUND, "ppo"])
    return Result(
        "If the ceiling is set too high, none of the four algorithms counts as adapted",
        [Check("adaptations capped", share, NEARLY_ALL, obstacle=obstacle)],
        built_in="Partly. We set the ceilings",
    )


def recovery(measured: dict) -> Result:
    pairs, one = at_shifts(measured, "nominal", "corrected"), (1, False)  # a step, not censored
    agree = [[back == one for adapted, back in seed if adapted == one] for seed in pairs]
    agree = [seed for seed in agree if seed]
    few = "too few seeds have an adaptation of 1" if len(agree) < min(2, len(pairs)) else ""
    share = share_of(agree) if agree else None
    obstacle = too_short(measured[OUTBOUND, "ppo"]) or few
    return Result(
        "An algorithm that adapts in one step also recovers in one step",
        [Check("adaptations of 1 with a recovery of 1", share, NEARLY_ALL, obstacle=obstacle)],
        built_in="Partly. It is mostly arithmetic",
    )


# %%
ceilings = list(runs[OUTBOUND, "ppo"][0].ceilings().items())[1:]
beside = {f"nominal over corrected in {k}": f"{x.nominal / x.corrected:.1f}" for k, x in ceilings}
capped = [time.censored for seed in at_shifts(measured, "corrected") for time, _ in seed]
beside["capped by the corrected ceiling"] = f"{sum(capped)} of {len(capped)}"
report("cap", cap(measured), [OUTBOUND], beside, ".0%")
report("recovery", recovery(measured), [OUTBOUND], spec=".0%")
times = ["adaptation, nominal", "recovery, nominal", "adaptation, corrected", "recovery, corrected"]
figure = bars(["ppo", *METHODS], times)

# %% tags=["hide-input"]
for axes in figure.axes:
    axes.axvline(steps_per_configuration, color="0.2", linewidth=0.8, linestyle="--")
page.figure(
    figure,
    "cap",
    caption="Mean steps to adapt and to recover on outbound allocation, against each ceiling. The "
    f"dashed line is the cap, at which a time that never ended is counted. {about_bars}",
    alt="Four panels of bars: each family's adaptation and recovery against the two ceilings.",
)

# %% [markdown]
# The notes' ceiling was about three times too high. At twice, only a perfect policy escapes the
# cap, as the last exercise shows. But where the corrected ceiling caps the times too, the learners
# are also to blame. {doc}`baselines` counts the capped times on every task.
#
# (published-verdicts)=
# ## The verdicts

# %% tags=["hide-input"]
page.table(
    pd.DataFrame(verdicts.items(), columns=["Their statement", "On our runs"]),
    "verdicts",
    caption=f"Each statement, tested on our tasks. {source}",
)

# %% [markdown]
# ## In your own work
#
# You can put a real frozen model into these figures. Run it
# {doc}`through an API <../book/manual/training>` on any of the four tasks, once for each seed. Then
# hand this chapter the folders, or a {doc}`sweep's <../book/manual/sweeps>`:
#
# ```console
# fidelity train -p algorithm frozen -p model openai:NAME \
#     -p environment allocation_outbound --out runs/mine
# fidelity run published_figures -p frozen_runs "[runs/mine]"
# ```
#
# Your runs are grouped by model and task, marked *yours*, and kept out of our verdicts. A notice
# lists any that cannot be drawn, and any setting that differs from ours. One {term}`copy` is far
# noisier than our mean over many, so luck can give it a short lag.
#
# - Write down the rule for a verdict before you see the runs.
# - Ask what your task would have had to do for the result to come out otherwise.
# - Never report an adaptation time without the score beside it.
#
# ## What this does not show
#
# It neither confirms nor refutes the post. We have neither its simulator nor its prompts, and a
# one-layer model is no frontier model. A statement that fails here may need a larger model, a
# harsher shift, another KL weight or another definition. The post's numbers are not known to be
# the paper's, whose tables we have not seen.
#
# A verdict near a threshold can change with the seeds. And when a few seeds happen to give the same
# count, their interval has no width, and looks surer than it is.
#
# ## Exercises
#
# ```{exercise}
# :label: published-three-verdicts
#
# A rule asks for a gap over 0.05. Three policies' gaps on three seeds are (0.20, 0.21, 0.22),
# (0.02, 0.10, 0.30) and (0.01, 0.02, 0.01). Is the condition met for each? Answer with a list of
# three values, using `None` for "open".
# ```
#
# ```{solution-start} published-three-verdicts
# :class: dropdown
# ```
#
# The second mean is nearly three times the threshold, but its seeds disagree so much that the
# interval reaches below zero.

# %%
by_seed = [(0.20, 0.21, 0.22), (0.02, 0.10, 0.30), (0.01, 0.02, 0.01)]
page.answer(
    [Check("gap", interval(each), over=0.05).met for each in by_seed],
    hint="With three seeds, an interval reaches about 2.5 standard deviations each way.",
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: published-lag-of-nothing
#
# Find the silent bug. A colleague finds the lag with `np.argmax(after <= 0.5)`. Before the shift
# every reward is 0.75, and after it nothing changes. What do they report, and what does
# {eq}`published-drop-and-lag` give, with its margin? Answer with a list of two values.
# ```
#
# ```{solution-start} published-lag-of-nothing
# :class: dropdown
# ```
#
# When nothing is true, `argmax` gives 0, which reads as instant detection. There was no drop, so
# there is no lag. A lag near 0 means little without the drop beside it.

# %%
steady = np.full(5, 0.75)
page.answer(
    [np.argmax(steady <= 0.5), detection_lag(steady, steady)],
    hint="What is the argmax of an array that is all False?",
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: published-three-times
#
# After a shift, a perfect policy earns 0.5 on every step. What is its adaptation time under the
# ceiling anchor if the bound is 0.5, twice that, and three times that? Answer with a list of three
# values, using `None` for the cap.
# ```
#
# ```{solution-start} published-three-times
# :class: dropdown
# ```
#
# The target is half the bound. Once the bound is more than twice what can be earned, every policy
# reports the cap, and no run is needed to know it.

# %%
from fidelity.metrics import Trace

perfect = Trace([0.5] * 8, ["before"] * 4 + ["after"] * 4)
shifts = [score(perfect, anchor="ceiling", upper_bound=x).shifts[0] for x in (0.5, 1.0, 1.5)]
page.answer([shift.adaptation_speed for shift in shifts], hint="Halve each bound.")

# %% [markdown]
# ```{solution-end}
# ```
