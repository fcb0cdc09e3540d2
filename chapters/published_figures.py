# %% [markdown]
# # The published numbers, and what we can do with them
#
# A book about reproducing a benchmark ought to end with the authors' table beside its own. We
# cannot print that page. We do not have the paper's tables, its simulator or its trained models.
#
# What we have is a handful of numbers from a public post. We cannot regenerate them, but two of
# them describe effects, and we can look for those effects in our own world.
#
# *Read first:* {doc}`anchors`, and {doc}`baselines`, whose runs this chapter uses again.

# %% tags=["remove-cell"]
from typing import Annotated

from pydantic import Field

# %% tags=["parameters"]
# Runs of each policy.
seeds: Annotated[int, Field(ge=1, le=100)] = 3
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# The longest adaptation, in steps, that we call near-perfect.
near_perfect: Annotated[int, Field(ge=1, le=10_000)] = 5

# %% [markdown]
# ## Every number that we have
#
# All of them are **published** in the text of Skyfall AI's post ({ref}`source C <source-c>`). They
# are the post's figures, and are not known to be the paper's. We had only the paper's abstract
# ({ref}`source A <source-a>`).
#
# The post gives two language models an allocation task with three *intervals*, here meaning
# stretches between {term}`shifts <shift>`. Both models are frozen: they act, and never learn. It
# also reports on {term}`PPO` and on methods for continual learning.

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from fidelity_lab.book import page, published

models = published.FROZEN_MODELS
rows = []
for name, model in models.items():
    scores = ", ".join(f"{x:.3f}" for x in model.allocation_scores)
    rows += [
        [f"{name}: allocation scores", scores, "Redraw them"],
        [
            f"{name}: gap in the last interval",
            model.last_gap,
            "Redraw it, and check it by addition",
        ],
        [f"{name}: adaptation speed", model.adaptation_speed, "Test it on our frozen policy"],
    ]
    if model.last_mean_reward is not None:
        rows.append([f"{name}: last mean reward", model.last_mean_reward, "Only quote it"])
for task, percent in published.PPO_GAP_CLOSED.items():
    rows.append([f"PPO: gap closed, {task}", f"{percent:g}%", "Show our nearest measure"])
rows += [
    ["PPO: steps to adapt", published.PPO_ADAPTATION, "Compare a ratio of times"],
    ["Best continual method: steps to adapt", published.BEST_CONTINUAL_ADAPTATION, "Likewise"],
]
page.table(
    pd.DataFrame(rows, columns=["Quantity", "Their value", "What this book can do"], dtype=object),
    "their-numbers",
    caption="Skyfall AI's published numbers (source C). None was measured by this book.",
    formats="g",
)

# %% [markdown]
# ## Their scores and gaps, redrawn

# %% tags=["hide-input"]
figure, (left, right) = page.subplots(1, 2, height=3.1, width_ratios=[3, 2], sharey=True)
for place, (name, model) in enumerate(models.items()):
    colour, last = page.COLOURS[("sky", "grey")[place]], model.allocation_scores[-1]
    places = np.arange(1, 4) + 0.42 * (place - 0.5)
    bars = left.bar(places, model.allocation_scores, 0.4, color=colour, label=name)
    left.bar_label(bars, fmt="%.3f", size=8.5, padding=2)
    bar = right.bar(name, last, 0.6, color=colour)
    right.bar_label(bar, fmt="%.3f", size=8.5, label_type="center", color="black")
    bar = right.bar(name, model.last_gap, 0.6, last, color="white", edgecolor="0.3", label="Gap")
    right.bar_label(bar, fmt="%.3f", size=8.5, label_type="center")
left.set(title="Score in each interval", xlabel="Interval", ylabel="Allocation score")
left.set(xticks=[1, 2, 3], ylim=(0, 1.05))
right.set(title="Last interval: score and gap")
figure.suptitle("Published by Skyfall AI (source C), and not measured here", size=10, weight="bold")
page.legend(figure)
page.figure(
    figure,
    "their-scores",
    caption="Their numbers, redrawn from the text of source C: two frozen language models on an "
    "allocation task. We have no seeds or error bars for them.",
    alt="Bars of two frozen models' published scores in three intervals, and of each last score "
    "with its gap stacked on top.",
)
sums = " and ".join(f"{m.allocation_scores[-1] + m.last_gap:.3f}" for m in models.values())
page.say(f"Add each model's last score to its gap, and you get {sums}.")

# %% [markdown]
# So these gaps look like distances from a perfect allocation score. Our {term}`performance gap` is
# a distance in reward, which is another scale, and the two cannot be set side by side.
#
# We could make up a {term}`trace` with these means, score it, and get these gaps back. That would
# prove nothing, since the answer would be in the input. The useful thing in the figure is its
# shape: neither model ever improves. Yet both have an adaptation speed of 1, the best there is.
#
# ## Can a policy that learns nothing adapt at once?
#
# Under the segment {term}`anchor`, {term}`adaptation` is the first step at which the
# {term}`running mean` $m_k$ comes near its own peak in the {term}`window`:
#
# $$
# k^* = \min \bigl\{ k : m_k \ge \alpha \max_j m_j \bigr\}, \qquad \alpha = 0.9.
# $$ (published-adaptation)
#
# This definition is **published** ({ref}`source B <source-b>`). Nothing in
# {eq}`published-adaptation` asks whether the peak is any good.

# %% tags=["remove-input"]
from fidelity.metrics import Trace, formulas, running_means, score, settled_tail
from fidelity.statistics import interval

page.listing(formulas.segment_adaptation)

# %% [markdown]
# Take a policy that earns 0.2 on every step. Its running mean is at its peak from the start, so
# $k^* = 1$. Now take one that earns 0.2, 0.6, 1 and 1. Its running means are 0.2, 0.4, 0.6 and 0.7,
# and only the last reaches $0.9 \times 0.7 = 0.63$. It is never worse than the first policy, and it
# is scored four times slower.

# %%
assert formulas.segment_adaptation(running_means([0.2, 0.2, 0.2, 0.2])) == 1
assert formulas.segment_adaptation(running_means([0.2, 0.6, 1.0, 1.0])) == 4

# %% [markdown]
# That is arithmetic. Real rewards are noisy, so does it happen on a real run? Our
# {term}`frozen policy` is a language model that gets no updates, as theirs were. Here is every
# shift of every seed, for it and for the other policies.

# %% tags=["hide-input"]
from fidelity.statistics import effect, summarise, time_ratio
from fidelity_lab.runs import Run, learning, on_the_suite

comparison = on_the_suite(seeds, steps_per_configuration)
runs, example = comparison.runs, comparison.runs["ppo"][0]
nominal = {label: ceiling.nominal for label, ceiling in example.ceilings().items()}
conventions = {
    "segment anchor": {"anchor": "segment", "upper_bound": example.bounds()},
    "corrected ceiling": {"anchor": "ceiling", "upper_bound": example.bounds()},
    "nominal ceiling": {"anchor": "ceiling", "upper_bound": nominal},
}
summaries = {
    target: {name: summarise([r.trace for r in group], **chosen) for name, group in runs.items()}
    for target, chosen in conventions.items()
}
on_seeds = page.count(seeds, "seed")

figure, panels = page.subplots(1, 2, height=3.5, sharex=True, sharey=True)
for axes, target in zip(panels, ["segment anchor", "corrected ceiling"], strict=True):
    axes.axvspan(0.8, near_perfect * 1.08, color="0.92", linewidth=0, label="Near-perfect")
    for place, name in enumerate(runs):
        steps, censored = np.array(summaries[target][name].adaptation.pooled).T
        heights, ended = place + np.linspace(-0.33, 0.33, len(steps)), censored == 0
        style = {"color": page.COLOURS[name], "markersize": 3.5, "linestyle": ""}
        axes.plot(steps[ended], heights[ended], marker="o", **style)
        axes.plot(steps[~ended], heights[~ended], marker=">", fillstyle="none", **style)
    for edge in np.arange(len(runs) - 1) + 0.5:
        axes.axhline(edge, color="0.8", linewidth=0.5)
    axes.plot([], [], ">", color="0.3", fillstyle="none", label="Not within the window")
    axes.set(title=f"Against the {target}", xlabel="Steps to adapt (log scale)", xscale="log")
    axes.set_xlim(0.8, steps_per_configuration * 1.3)
    ticks = [x for x in (1, 3, 10, 30, 100, 1000, 10_000) if x <= steps_per_configuration]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
panels[0].set_yticks(range(len(runs)), runs)
panels[0].invert_yaxis()
page.legend(figure)
page.figure(
    figure,
    "our-adaptation-times",
    caption=f"Our adaptation times: one mark for each shift, over {on_seeds}. Left is faster. "
    "The same runs are timed against their own peak (left panel) and against half the corrected "
    "ceiling (right panel).",
    alt="Two panels of dots showing each policy's adaptation times under the two anchors.",
)

# %% [markdown]
# To check "learns nothing" as well, we measure each policy's *gain* within a window: its mean
# reward over the last fifth of the steps, less that over the first fifth.


# %% tags=["hide-input"]
def gain(run: Run) -> float:
    windows = [run.trace.rewards[start:stop] for _, start, stop in run.trace.occurrences[1:]]
    fifth = settled_tail(steps_per_configuration)
    return np.mean([rewards[-fifth:].mean() - rewards[:fifth].mean() for rewards in windows])


segment = summaries["segment anchor"]
gains = {name: interval(map(gain, group)) for name, group in runs.items()}
quick = {
    name: sum(t.steps <= near_perfect and not t.censored for t in s.adaptation.pooled)
    for name, s in segment.items()
}
frozen, ppo = segment["frozen"], segment["ppo"]
windows = len(frozen.adaptation.pooled)
page.table(
    pd.DataFrame(
        [
            [name, s.adaptation.shown, s.adaptation.tally, quick[name], gains[name], s.gap.mean]
            for name, s in segment.items()
        ],
        columns=["Policy", "Steps to adapt", "Censored", "Near-perfect", "Gain", "Mean gap"],
    ),
    "adaptation-and-learning",
    caption=f"Our runs under the segment anchor, over {on_seeds}. Near-perfect counts the times of "
    f"at most {page.count(near_perfect, 'step')}, out of {windows}. The gap is to the corrected "
    "ceiling.",
    formats={"Steps to adapt": ".1f", "Gain": "+.3f"},
)

share = quick["frozen"] / windows
often = "every" if share == 1 else "most" if share > 0.5 else "some" if share else "no"
page.finding(
    "frozen-adapts",
    f"Under the segment anchor our frozen policy, which makes no update, gets a near-perfect "
    f"adaptation score after {often} {'shift' if share in (0, 1) else 'shifts'}: within "
    f"{page.count(near_perfect, 'step')} in {quick['frozen']} of {windows}, over {on_seeds}. PPO "
    f"does so in {quick['ppo']}. The frozen policy's gain within a window is "
    f"{gains['frozen']:+.3f} and PPO's is {gains['ppo']:+.3f}. Against the corrected ceiling, the "
    f"frozen policy never adapts in {summaries['corrected ceiling']['frozen'].adaptation.tally}.",
    brief=f"near-perfect at {quick['frozen']} of {windows} shifts",
)
if unpaid := sum(s.never_positive for s in segment.values()):
    page.say(
        f"In {page.count(unpaid, 'window')} the running mean was never positive. The segment "
        "anchor then reports the window's length, and we count it as censored."
    )

# %% [markdown]
# Noise is why a frozen policy need not score exactly 1. Its running mean wanders, and the clock
# stops at the first lucky stretch, which usually comes early, while the mean is over few steps. A
# learner that keeps improving has its peak at the end of the window, and must wait for it.
#
# The ceiling anchor has its own way to give a 1. Any policy that is above half the bound on the
# first step has "adapted", whether or not it ever learns. We do not know which anchor the post
# used, so either could lie behind its figure.
#
# ## Does a continual method halve the time?

# %% tags=["hide-input"]
their_ratio = published.BEST_CONTINUAL_ADAPTATION / published.PPO_ADAPTATION
page.say(
    f"The post has PPO adapting in {published.PPO_ADAPTATION} steps and the best continual method "
    f"in {published.BEST_CONTINUAL_ADAPTATION}, a ratio of {their_ratio:.2f}."
)

# %% [markdown]
# Its steps are not our steps, but a ratio has no units, so we can set ours beside it. The post
# names neither the method nor the anchor, so we try our three methods against three targets: the
# segment anchor, the corrected {term}`ceiling` and the nominal one.
#
# On each seed we divide a method's mean time by PPO's. We then average the logarithms, so that
# "twice as fast" and "twice as slow" cancel. A {term}`censored` time enters at its window's length.
# If every time on either side is censored, there is no ratio to give.

# %% tags=["hide-input"]
methods = [name for name in comparison.families if name != "ppo"]
times = {x: {name: s.adaptation for name, s in row.items()} for x, row in summaries.items()}
ratios = {x: {name: time_ratio(t[name], t["ppo"]) for name in methods} for x, t in times.items()}
page.table(
    pd.DataFrame(
        [["theirs: not named", "not named", their_ratio, None, None]]
        + [
            [target, name, ratio, times[target][name].tally, times[target]["ppo"].tally]
            for target, row in ratios.items()
            for name, ratio in row.items()
        ],
        columns=["Target", "Method", "Time ÷ PPO's", "Censored", "PPO's censored"],
    ),
    "adaptation-ratios",
    caption=f"Adaptation time as a multiple of PPO's; under 1 is faster. The first row is source "
    f"C's. The rest are ours, over {on_seeds}.",
    formats=".2f",
)


def beside_theirs(target: str) -> str:
    found = {name: ratio for name, ratio in ratios[target].items() if ratio}
    if not found:
        return f"Against the {target} there is no ratio, because the times are censored."
    best = min(found, key=lambda name: found[name].mean)
    low, high = found[best].low, found[best].high
    if low is None:
        reading = "which settles nothing"
    else:
        speed = "faster than" if high < 1 else "slower than" if low > 1 else "not told apart from"
        theirs = "includes" if low <= their_ratio <= high else "excludes"
        reading = f"which is {speed} PPO; the interval {theirs} their ratio"
    censored = times[target][best].censored + times[target]["ppo"].censored
    return f"Against the {target} our best is `{best}`, at {found[best]:.2f}, {reading}" + (
        f" ({page.count(censored, 'time')} censored)." if censored else "."
    )


fastest = min(methods, key=lambda name: np.mean(times["segment anchor"][name].seed_means))
earned = effect(runs[fastest], runs["ppo"]).sentence("Using it in place of PPO")
page.finding(
    "adaptation-ratio",
    f"Source C's best continual method takes {their_ratio:.2f} of PPO's time. Ours are measured "
    f"over {page.count(seeds, 'paired seed')}. {' '.join(map(beside_theirs, ratios))} "
    f"Does speed pay? `{fastest}` has the shortest mean time under the segment anchor. {earned}",
)

# %% [markdown]
# Two cautions apply whichever way that falls. The best of three noisy ratios tends to look better
# than it is, and its interval does not allow for our having picked it. And under the segment anchor
# a shorter time can mean *less* learning, as the case by hand showed. A halved time is good news
# only if the reward beside it is no lower.
#
# ## How much of the gap does PPO close?
#
# The post gives the share of a gap that PPO closes, but we do not know where that gap begins or
# ends. Our nearest measure is **reconstructed**: the share of the distance from the frozen policy
# to the {term}`oracle` that PPO has covered by the last fifth of the first configuration.

# %% tags=["hide-input"]
by_seed = zip(runs["ppo"], runs["frozen"], runs["oracle"], strict=True)
closed = interval(learning([a], [b], [c]).closed for a, b, c in by_seed)
theirs = " and ".join(f"{x:g}% on {task}" for task, x in published.PPO_GAP_CLOSED.items())
page.finding(
    "gap-closed",
    f"Over {on_seeds}, our PPO closes {closed:.0%} of the distance to the oracle in "
    f"{page.count(steps_per_configuration, 'step')}. Source C reports {theirs}, with other tasks, "
    "other models and perhaps another definition.",
)

# %% [markdown]
# Agreement here would be no evidence of fidelity. We designed our world and chose our
# hyperparameters so that PPO would visibly learn within seconds.
#
# ## What cannot be regenerated
#
# - **The paper's tables and figures.** We had only its abstract, and have neither its simulator nor
#   its training settings. Even the reward behind its figures is unconfirmed.
# - **The allocation scores, the gaps and the mean reward.** Our world has no allocation task. They
#   need the simulator, the two models and their prompts.
# - **PPO's share of the gap.** It needs the two tasks, and the definition.
# - **The two adaptation times.** They need the names of the method and the anchor, and the traces.
# - **The original's ceiling, before and after its correction.** The notes give neither the figures
#   nor the working. See {doc}`ceiling_correction`.
# - **Anything in the post's images.** We read only its text.
#
# If you hold the original traces, {doc}`your_own_run` scores them under every convention in this
# book. The post's numbers are kept in one place, `fidelity_lab.book.published`.
#
# ## In your own work
#
# - Never report an adaptation time alone. Put the reward or the gap beside it.
# - Run a frozen policy through your metrics. Any metric on which it wins is not measuring learning.
# - When you quote a time, name the anchor, the window, the bound and the method.
#
# ## What this does not show
#
# It neither confirms nor refutes the post. An effect that appears in our world shows that the
# metric can behave that way. One that does not appear may only need a larger model, a harder shift
# or more seeds.
#
# ## Exercises
#
# ```{exercise}
# :label: published-getting-worse
#
# After a shift, a policy earns 0.5, 0.3, 0.1 and 0. What is its adaptation time under
# {eq}`published-adaptation`? And under the ceiling anchor, with a bound of 1? Answer with a list of
# two values, using `None` for "never".
# ```
#
# ```{solution-start} published-getting-worse
# :class: dropdown
# ```
#
# Its running mean peaks on the first step, which is also half the bound. Both anchors give a
# perfect score to a policy that is collapsing, because neither looks again once the clock stops.

# %%
collapse = Trace([1.0, 0.5, 0.3, 0.1, 0.0], ["before"] + ["after"] * 4)
both = [score(collapse, anchor=x, upper_bound=1.0).shifts[0] for x in ("segment", "ceiling")]
page.answer([shift.adaptation_speed for shift in both], hint="Write down the first running mean.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: published-mean-of-ratios
#
# Find the silent bug. On two seeds a method adapts in 10 and 40 steps, and PPO in 40 and 10. A
# colleague averages the two ratios and reports that the method is much slower. What do they get,
# and what does averaging the logarithms give? Answer with a list of two numbers.
# ```
#
# ```{solution-start} published-mean-of-ratios
# :class: dropdown
# ```
#
# The ratios are 0.25 and 4, and their mean is 2.125. Turn them over and PPO is "slower" by just as
# much, which cannot also be true. The logarithms cancel, for a ratio of 1.

# %%
by_seed = np.array([10, 40]) / np.array([40, 10])
page.answer(
    [by_seed.mean(), np.exp(np.log(by_seed).mean())],
    hint="Average the logarithms, and then undo the logarithm.",
)

# %% [markdown]
# ```{solution-end}
# ```
