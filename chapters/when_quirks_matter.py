# %% [markdown]
# # When does each quirk matter?
#
# {doc}`The audit <switch_audit>` judges each quirk on our tasks as we set them up. Your task is set
# up otherwise, so what you need is a rule. For each quirk we pick the {term}`dial` that ought to
# govern it, and turn that dial from where the quirk can hardly matter to where it could.
#
# *Read first:* {doc}`switch_audit`, for the four verdicts, and {doc}`scheduling_task`.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# Paired runs behind each point. Unset, it is the record's 8, or 3 where they must be trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 60
# The least change in reward a step that matters. Unset, it is each task's own.
margin: Annotated[float | None, Field(gt=0, le=1e6)] = None
# Other values for some dials, as in {gae: [1, 3, 8]}. Each section names its dial.
dials: dict[str, list[float]] = {}
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% tags=["hide-input"]
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fidelity.algorithms.advantages import estimate_advantages
from fidelity.statistics.audits import BEYOND, CANNOT_TELL, NOT_ZERO, WITHIN
from fidelity_lab.book import page
from fidelity_lab.book.page.findings import by_verdict
from fidelity_lab.book.page.plots import NARROW
from fidelity_lab.book.page.text import listed
from fidelity_lab.book.page.verdict_marks import MARGIN_COLOUR, mark_verdict, verdict_legend
from fidelity_lab.experiments.dials import DIALS, Point, turn_dials
from fidelity_lab.experiments.run_metrics import METRICS

MEASURED = {"reward": "Change in reward", "forgetting": "Change in forgetting"}


def dial_curves(curves: dict[str, list[Point]]) -> Figure:
    """A panel for each of these dials: the flip's effect at each value, over the margin."""
    columns = min(2, len(curves))
    rows = -(-len(curves) // columns)
    drawn, panels = page.subplots(rows, columns, 2.05 * rows + 0.65, width=NARROW, squeeze=False)
    drawn.get_layout_engine().set(hspace=0.08, wspace=0.06)
    for axes, (name, points) in zip(panels.flat, curves.items(), strict=False):
        dial, margin, places = DIALS[name], points[0].judged.margin, range(len(points))
        axes.axhspan(-margin, margin, color=MARGIN_COLOUR, linewidth=0, zorder=0)
        axes.axhline(0, color="0.45", linewidth=0.8, zorder=1)
        axes.plot(places, [x.judged.difference.mean for x in points], color="0.55", linewidth=1)
        for place, point in zip(places, points, strict=True):
            mark_verdict(axes, place, point.judged, upright=True)
        axes.set_xticks(places, [f"{point.value:g}" for point in points])
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.set(xlabel=dial.label, ylabel=MEASURED[dial.metric], xlim=(-0.4, len(points) - 0.6))
        axes.margins(y=0.15)
        axes.set_title(dial.flip[0].upper() + dial.flip[1:], fontweight="bold", size=9.5)
    verdict_legend(drawn)
    return drawn


# %% tags=["hide-input"]
VARIED = [
    "algorithm",
    "gae",
    "ratio",
    "action_tokens",
    "old_policy_pass",
    "fisher_dropout",
    "attention_dropout",
    "lora_dropout",
    "reward_scale",
    "delayed_share",
    "delay",
    "follows_thought",
    "queues",
]
TASKS = ["scheduling_outbound", "allocation_outbound", "ticket_world"]
shared = page.shared_settings(settings, VARIED, tasks=TASKS)
curves = turn_dials(seeds, steps_per_configuration, margin, dials, shared)
mattered = [
    DIALS[name].flip
    for name, points in curves.items()
    if BEYOND in [x.judged.verdict for x in points]
]
page.say(
    f"**Somewhere on its dial, {len(mattered)} of the 6 changes moved the result by more than "
    f"the margin**{': ' * bool(mattered)}{listed(mattered)}."
)
sources = dict.fromkeys(page.about_runs(x[0].reference, bands=False) for x in curves.values())
page.figure(
    dial_curves(curves),
    "dials",
    caption="What each change does at each value of its dial, with 95% intervals. Each panel has "
    f"its own scale, and its values are spaced evenly. For each point: {' Or '.join(sources)}",
    alt="Six panels, one for each quirk, of an effect and its interval against the value of a "
    "dial, over a band that marks the margin.",
)

# %% [markdown]
# Each point is one paired comparison, as in the audit, and all of them share one
# {term}`false discovery rate`. We chose the dials and their values before making any of the runs.
# All are **reconstructed**, and a curve that bends where we expected it to says that our tasks work
# as we built them to. What carries over to your task is the mechanism, and not the size.
#
# ## The advantage, against the delay
#
# The reference {term}`advantage` credits a decision with the reward of its own step. {term}`GAE`
# passes a later surprise back to it, weighted by
#
# $$
# (\gamma \lambda)^{k},
# $$ (dials-reach)
#
# where $k$ is the number of steps between them. With scheduling's $\gamma = 0.8$ and
# $\lambda = 0.95$, {eq}`dials-reach` gives a reward that is two steps late a weight of
# $0.76^2 = 0.58$. The reference gives it none.

# %% tags=["remove-input"]
page.listing(estimate_advantages)

# %%
rewards, values = [0, 0, 1], [0, 0, 0]
episodic = estimate_advantages(rewards, values, [3], gamma=0.8, lam=0.95)
degenerate = estimate_advantages(rewards, values, None, gamma=0.8, lam=0.95)

assert np.isclose(episodic[0], 0.76**2) and degenerate[0] == 0

# %% [markdown]
# So we make *all* of scheduling's pay late, and vary how late (the dial `gae`). An update comes
# every three steps, so GAE reaches back two steps at most. Past that, credit can travel only
# through the {term}`value` of an observation that shows what is in transit.


# %% tags=["hide-input", "definitions"]
def dial_finding(name: str, subject: str, dial: str) -> None:
    """Record each point of a dial's curve. `dial` is its name in a sentence."""
    points = curves[name]
    what, settings = METRICS[DIALS[name].metric].name, points[0].reference[0].settings
    stated = [
        page.Stated(
            f"dial-{name}-{x.value:g}".replace(".", "_"),  # the theme reads an anchor as CSS
            f"With {dial} at {x.value:g}, {subject[0].lower()}{subject[1:]}",
            *(x.judged, x.reference, what, [f"{x.value:g}"]),
        )
        for x in points
    ]
    page.effects(
        by_verdict(subject, what, {f"{x.value:g}": x.judged for x in points}, f"With {dial} at"),
        [DIALS[name].label],
        stated,
        f"On {settings.environment}, with the {settings.schedule} schedule and "
        f"{page.count(settings.steps_per_configuration, 'step')} a configuration. The margin, "
        f"{points[0].judged.margin:g}, is the same at each point. "
        + page.about_runs(points[0].reference, bands=False),
    )


def dial_rule(name: str, dial: str, sign: int, where: Callable[[float], bool], advice: str) -> None:
    """End a curve in its advice, if the effect that it expects shows up where it expects it."""
    points = curves[name]
    shown = [x for x in points if x.judged.verdict in (BEYOND, NOT_ZERO)]
    expected = [x for x in shown if where(x.value) and sign * x.judged.difference.mean > 0]
    others = [x for x in shown if x.value not in [each.value for each in expected]]

    def seen(these: list[Point]) -> str:
        said: list[str] = []
        for verdict, words in [(BEYOND, "passed the margin"), (NOT_ZERO, "was of unsettled size")]:
            its = [x for x in these if x.judged.verdict == verdict]
            figures = [f"{x.value:g} ({x.judged.difference.mean:+.3f})" for x in its]
            said += [f"{words} {'at' if said else f'with {dial} at'} {listed(figures)}"] * bool(its)
        return ", and ".join(said)

    span = f"with {dial} from {points[0].value:g} to {points[-1].value:g}"
    if expected:
        said = f"{advice} The effect {seen(expected)}."
    elif all(x.judged.verdict == WITHIN for x in points):
        said = f"We found no effect as large as the margin, {span}."
    else:
        kind = f"{'rise' if sign > 0 else 'fall'} where we expected one" if others else "effect"
        said = f"We found no {kind}, {span}."
        said += " Some intervals are too wide to rule one out." * any(
            x.judged.verdict == CANNOT_TELL for x in points
        )
    if others:
        said += f" A change that we did not predict {seen(others)}."
    page.finding(f"rule-{name}", f"**Rule.** {said}", brief=said.replace("`", ""))


# %% tags=["hide-input"]
dial_finding("gae", "Setting `gae=episodic`", "the delay")
dial_rule(
    "gae",
    "the delay",
    sign=1,
    where=lambda delay: delay > 0,
    advice="If most of a decision's reward comes after its own step, mend the advantage.",
)

# %% [markdown]
# ## The gate, against where the decision is made
#
# The {term}`gate` keeps the policy gradient out of the thought. That is harmless if the answer is
# chosen afresh. But if the answer copies what the thought named, then the choice was made at a
# token that is never trained. The dial `gate` is `follows_thought`: how often the teacher's answer,
# and so the {term}`supervised start`'s, follows its thought.

# %% tags=["hide-input"]
dial_finding("gate", "Setting `action_tokens=all`", "`follows_thought`")
dial_rule(
    "gate",
    "`follows_thought`",
    sign=1,
    where=lambda share: share > 0,
    advice="If your model's answer repeats a choice made in its thought, lift the gate.",
)

# %% [markdown]
# To find your own value, sample some responses, change the choice that each thought names, and let
# the model finish. Count how often the answer changes with it.
#
# ## The ratio, against the decisions in a response
#
# One {term}`importance ratio` for a whole response lets a token that has moved far hide among
# others that have not. The more decisions a response holds, the more there is to hide among. In
# allocation a response gives one weight to each queue, so the dial `ratio` is the number of queues.
# A lone queue gets all the capacity at any weight above zero, so there is little to learn.

# %% tags=["hide-input"]
dial_finding("ratio", "Setting `ratio=per_token`", "the queues")
dial_rule(
    "ratio",
    "the number of queues",
    sign=1,
    where=lambda queues: queues > 1,
    advice="If a response holds several decisions, take a ratio for each token.",
)

# %% [markdown]
# ## The behaviour pass, against the dropout rate
#
# With {term}`dropout` on, the {term}`behaviour pass` and the update score different networks, so
# the ratio is noisy before any weight has moved. At a rate of zero they are one network, and the
# switch can do nothing. The dial `behaviour_pass` is the attention's rate, and the adapters' is
# half of it. The {term}`embedded model` has 0.1.

# %% tags=["hide-input"]
dial_finding("behaviour_pass", "Setting `old_policy_pass=eval`", "the rate")
dial_rule(
    "behaviour_pass",
    "the rate",
    sign=1,
    where=lambda rate: rate > 0,
    advice="If your model has dropout, turn it off for PPO.",
)

# %% [markdown]
# ## The Fisher, against the dropout rate
#
# The original estimates the {term}`Fisher information` with the attention's dropout still on. Here
# the flip restores that, and we measure {term}`forgetting`, so a rise is a loss. PPO's own update
# has no dropout on either side, which leaves the dial `fisher` to act on the Fisher alone.

# %% tags=["hide-input"]
dial_finding("fisher", "Setting `fisher_dropout=reference`", "the rate")
dial_rule(
    "fisher",
    "the rate",
    sign=1,
    where=lambda rate: rate > 0,
    advice="Estimate the Fisher with all dropout off, or EWC forgets more.",
)

# %% [markdown]
# ## Replay, against the reward's scale
#
# {term}`Hindsight replay <hindsight replay>` raises each stored episode's last reward to a
# constant. If your rewards are far above the constant, it lifts only the failures, and not by
# much. If they are far below, each raised row looks like a triumph, whatever was done in it. The
# dial `replay` multiplies the rewards that both learners see, and leaves the constant at 1. We
# score in the task's own units. Replay also gives an update more rows, at every scale, so it is
# the slope of this curve that shows the constant at work.

# %% tags=["hide-input"]
dial_finding("replay", "Hindsight replay", "the scale")
dial_rule(
    "replay",
    "the scale",
    sign=-1,
    where=lambda scale: scale < 1,
    advice="If your rewards are well under `success_reward`, lower it, or replay does harm.",
)

# %% [markdown]
# ## In your own work
#
# - Find your task on each of the six axes. Most take a minute: the delay, the decisions in a
#   response, the dropout rate and the size of a good reward are all facts that you already have.
# - Where you are at the quiet end, the quirk is an unlikely cause of a difference from the
#   benchmark's numbers. Look elsewhere first.
# - Where you are not, run {doc}`the audit <switch_audit>` on your own task.
#
# ## What this does not show
#
# Each curve turns one dial on one task, and the others stay at their defaults. Nothing was retuned,
# and the runs are short, so a curve measures how fast a policy learns as much as how well.
#
# The dials stop where our tiny model does. Eight decisions are not the hundreds of tokens of a real
# model's answer, so a flat curve here does not show that it stays flat there.
#
# ## Exercises
#
# ```{exercise}
# :label: dials-reach-five
#
# With $\gamma = 0.8$, $\lambda = 0.95$ and no update that cuts the episode short, what weight does
# GAE give to a reward that comes five steps late? Answer with a number, to two decimals.
# ```
#
# ```{solution-start} dials-reach-five
# :class: dropdown
# ```
#
# By {eq}`dials-reach` it is $0.76^5$, about a quarter.

# %%
late = estimate_advantages([0, 0, 0, 0, 0, 1], [0] * 6, [6], gamma=0.8, lam=0.95)
page.answer(round(float(late[0]), 2), hint="Multiply gamma by lambda first.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: dials-window
#
# Find the silent bug. A colleague's reward comes four steps late, so they switch to `gae=episodic`.
# They still update every three steps, and their value head has learnt nothing, so it says 0. In an
# episode of six steps, only the fifth pays, and it pays 1. What is the first step's advantage?
# Answer with a number.
# ```
#
# ```{solution-start} dials-window
# :class: dropdown
# ```
#
# The first update sees steps one to three, and the reward has not come. By the second, the first
# step's row is gone. The switch is on, and the decision still gets no credit.

# %%
first_window = estimate_advantages([0, 0, 0], [0] * 3, [3], gamma=0.8, lam=0.95, bootstraps=[0])
page.answer(float(first_window[0]), hint="Which rewards are in the same update as the first step?")

# %% [markdown]
# ```{solution-end}
# ```
