# %% [markdown]
# # Whose final 20%?
#
# A results table says that a policy settled at a reward of 0.7, where the best possible is 1. The
# next column gives its performance gap, and the gap is not 0.3. Is the table wrong?
#
# It need not be. Both metrics average the final 20% of a configuration, but they round that 20% in
# different directions, and they disagree about which visits to the configuration count.
#
# *Read first:* {doc}`six_metrics`, for what a trace is. This chapter trains nothing.

# %% tags=["remove-cell"]
from typing import Annotated

from pydantic import Field

# %% tags=["parameters"]
# Steps in each visit to a configuration.
length: Annotated[int, Field(ge=1, le=100_000)] = 6
# The part of a visit that counts as its tail.
tail_fraction: Annotated[float, Field(gt=0, le=1)] = 0.2
# The best possible mean reward, R.
upper_bound: Annotated[float, Field(ge=-1e6, le=1e6)] = 1.0

# %% [markdown]
# ## The two definitions
#
# A policy that meets a new configuration does badly at first and then improves. To judge where it
# ended up, we skip the early steps and average the last few, the *tail*.
#
# Call one unbroken visit to a configuration an {term}`occurrence`. Let it last $n$ steps, and let
# $f$ be the fraction to keep, usually 0.2. Since $nf$ is seldom a whole number, it has to be
# rounded, and the benchmark does so in two ways:
#
# $$
# k_{\text{gap}} = \max\bigl(1, \operatorname{round}(nf)\bigr),
# \qquad
# k_{\text{settled}} = \max\bigl(1, \lceil nf \rceil\bigr).
# $$ (two-tails)
#
# The first goes to the nearest whole number and the second always goes up. Here is
# {eq}`two-tails` in the library.

# %% tags=["remove-input"]
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fidelity.metrics import Trace, gap_tail, protocol, score, settled_tail
from fidelity_lab.book import page
from fidelity_lab.book.page.plots import mark_shifts, whole_ticks

page.listing(gap_tail, settled_tail)

# %% [markdown]
# Now write $T_j(k)$ for the mean of the last $k$ rewards of occurrence $j$. A configuration that
# occurs $J$ times, and whose best possible mean reward is $R$, has
#
# $$
# \text{gap} = R - T_1(k_{\text{gap}}),
# \qquad
# \text{settled} = \frac{1}{J} \sum_{j=1}^{J} T_j(k_{\text{settled}}).
# $$ (gap-and-settled)
#
# The **performance gap** asks how far short the policy fell after its first chance to adapt. The
# **settled reward** asks where it usually ends up. In the code for {eq}`gap-and-settled`, notice
# that one takes `visits[0]` and the other loops over all `visits`.

# %% tags=["remove-input"]
page.listing(protocol.performance_gap, protocol.settled_reward)

# %% [markdown]
# Both definitions are **published** ({ref}`source B <source-b>`). Neither is a mistake, so the
# library keeps both and has no switch between them.
#
# ## A case to work by hand
#
# Take one occurrence of six steps, with $R = 1$ and these rewards:
#
# $$
# 0.1, \quad 0.2, \quad 0.4, \quad 0.5, \quad 0.6, \quad 0.8.
# $$
#
# A fifth of six is 1.2. The gap rounds that to one step, so it is $1 - 0.8 = 0.2$. The settled
# reward rounds it up to two steps, so it is $(0.6 + 0.8)/2 = 0.7$. That is the table from the top
# of the page, and the library agrees with it.

# %%
by_hand = Trace([0.1, 0.2, 0.4, 0.5, 0.6, 0.8], ["baseline"] * 6)
worked = score(by_hand, upper_bound=1.0).per_regime["baseline"]

assert np.isclose(worked.performance_gap, 0.2)
assert np.isclose(worked.settled_reward, 0.7)

# %% [markdown]
# ## When do the tails differ?
#
# They differ whenever $nf$ lies a little above a whole number, so that rounding to the nearest goes
# down while the other rule goes up. The difference is never more than one step.

# %% tags=["hide-input"]
lengths = np.arange(1, 31)
gap_tails = np.array([gap_tail(n, tail_fraction) for n in lengths])
settled_tails = np.array([settled_tail(n, tail_fraction) for n in lengths])
differ = gap_tails != settled_tails

BLUE, ORANGE, GREY = (page.COLOURS[name] for name in ("blue", "orange", "grey"))
figure, axes = page.subplots(height=2.9)
axes.plot(lengths, lengths * tail_fraction, color=GREY, linewidth=0.8, label="Before rounding")
axes.vlines(lengths[differ], gap_tails[differ], settled_tails[differ], color="0.85", linewidth=9)
axes.plot(lengths, settled_tails, "s", color=ORANGE, markersize=8, label="Settled reward's tail")
axes.plot(lengths, gap_tails, "o", color=BLUE, markersize=4.5, label="Gap's tail")
axes.set(xlabel="Steps in the occurrence, n", ylabel="Steps in the tail")
whole_ticks(axes.yaxis)
page.legend(figure)
page.figure(
    figure,
    "tail-lengths",
    caption=f"The two tails for f = {tail_fraction:g}. They differ (grey bars) at {differ.sum()} "
    f"of the first {len(lengths)} lengths.",
    alt="Two staircases of tail length against occurrence length, with a bar where they part.",
)

# %% [markdown]
# One step sounds like little. But in a short occurrence it can be half of the tail, and it is the
# earliest step of the tail, where a policy that is still improving was at its worst.
#
# ## Two causes, taken apart
#
# The second difference between the metrics needs a configuration that comes back. So here is a
# made-up learner that meets `baseline`, then `edi_spike`, then `baseline` again. Its reward climbs
# during each visit, and it does better on its return than it did the first time.


# %%
def learner(n: int) -> Trace:
    progress = np.arange(1, n + 1) / n
    rewards = [0.1 + 0.6 * progress, 0.1 + 0.4 * progress, 0.5 + 0.4 * progress]
    return Trace(np.concatenate(rewards), np.repeat(["baseline", "edi_spike", "baseline"], n))


# %% tags=["hide-input"]
def draw_tails(n: int) -> Figure:
    trace = learner(n)
    scores = score(trace, upper_bound=upper_bound, tail_fraction=tail_fraction)
    baseline = scores.per_regime["baseline"]
    gap, settled = baseline.performance_gap, baseline.settled_reward
    in_gap = np.arange(n - gap_tail(n, tail_fraction), n)
    in_first = np.arange(n - settled_tail(n, tail_fraction), n)
    in_settled = np.r_[in_first, in_first + 2 * n]
    every = max(1, n // 40)  # keeps a long trace legible

    figure, axes = page.subplots(height=3.1)
    for rows, marker, colour, size, label in [
        (trace.steps, "o", GREY, 3, "Reward"),
        (in_settled, "s", ORANGE, 9, f"Settled = {settled:.3f}"),
        (in_gap, "o", BLUE, 5, f"R − gap = {upper_bound - gap:.3f}"),
    ]:
        shown = rows[::every]
        axes.plot(shown, trace.rewards[shown], marker, color=colour, markersize=size, label=label)
    axes.axhline(settled, color=ORANGE, linewidth=1, zorder=0)
    axes.axhline(upper_bound - gap, color=BLUE, linewidth=1, linestyle="--", zorder=0)
    axes.set(xlabel="Step", ylabel="Reward", ylim=(0, 1))
    whole_ticks(axes.xaxis)
    mark_shifts(axes, trace)
    page.legend(figure)
    return figure


def two_causes(n: int) -> tuple[list[float], int, int]:
    """From the gap to R - settled, changing one thing at a time. Then the two tails' lengths."""
    trace = learner(n)
    scores = score(trace, upper_bound=upper_bound, tail_fraction=tail_fraction).per_regime
    short, long = gap_tail(n, tail_fraction), settled_tail(n, tail_fraction)
    walk = [
        scores["baseline"].performance_gap,
        upper_bound - trace.rewards[n - long : n].mean(),
        upper_bound - scores["baseline"].settled_reward,
    ]
    return walk, short, long


def in_words(n: int) -> str:
    walk, short, long = two_causes(n)
    from_tail, from_visits = np.diff(walk)
    if short == long:
        tails = f"both tails have {page.count(short, 'step')}, so rounding contributes nothing"
    else:
        tails = f"the tails have {short} and {long} steps, which accounts for {from_tail:+.3f}"
    return (
        f"With visits of {page.count(n, 'step')} the gap is {walk[0]:.3f}, where subtraction would "
        f"have given {walk[2]:.3f}. Here {tails}. Counting the second visit accounts for "
        f"{from_visits:+.3f}."
    )


choices = sorted({3, 5, 6, 7, 8, 10, 11, 12, 15, 16, 20, 21, length})
page.explore(
    draw_tails,
    choices,
    start=choices.index(length),
    label="Steps in each visit",
    name="two-tails",
    describe=in_words,
    caption="The rewards that each metric of `baseline` averages. The gap uses the blue dots, all "
    "in the first visit. The settled reward uses the orange squares, in both visits. If the "
    "metrics were two views of one number, the two lines would coincide.",
    alt="Three rising stretches of reward, with the last steps of the first and third marked.",
)

# %% [markdown]
# To see how much each cause contributes, walk from one metric to the other and change one thing at
# a time. Start from the gap. Give it the other tail length, and then let the second visit count.

# %% tags=["hide-input"]
page.table(
    pd.DataFrame(
        [(n, walk[0], *np.diff(walk), walk[2]) for n in choices for walk in two_causes(n)[:1]],
        columns=["Steps", "The gap", "Other tail", "Second visit", "R − settled"],
    ),
    "gap-to-settled",
    caption="From the gap to R − settled, at each of the slider's lengths.",
    formats=dict.fromkeys(["Other tail", "Second visit"], "+.3f"),
)

# %% [markdown]
# The two causes behave differently as a run grows. One extra step matters less and less to a long
# tail, so the first cause fades. The second stays for as long as the policy ends its revisits
# somewhere other than where it ended its first visit, and a continual-learning benchmark exists to
# measure exactly that.
#
# ## The claims
#
# Each check below uses fixed cases, so it does not depend on this chapter's parameters. The second
# isolates the causes: one trace has unequal tails and no revisit, and the other has equal tails and
# a revisit. A third trace has neither, and there the subtraction must work.


# %% tags=["hide-input"]
def mismatch(trace: Trace) -> float:
    """R - settled, less the gap."""
    scores = score(trace, upper_bound=1.0).per_regime["baseline"]
    return (1.0 - scores.settled_reward) - scores.performance_gap


on_ten, on_six = (gap_tail(10), settled_tail(10)), (gap_tail(6), settled_tail(6))
page.claim(
    "tail-lengths",
    "The two tails are equal on an occurrence of ten steps, and one and two steps long on six.",
    holds=on_ten[0] == on_ten[1] and on_six == (1, 2),
    evidence=f"On ten steps the gap averages {on_ten[0]} and the settled reward {on_ten[1]}. "
    f"On six they average {on_six[0]} and {on_six[1]}.",
)

tail_alone, revisit_alone = mismatch(by_hand), mismatch(learner(10))
neither = mismatch(Trace(learner(10).rewards[:10], ["baseline"] * 10))
page.claim(
    "gap-is-not-bound-minus-settled",
    "The gap differs from R − settled by the tail's length and, separately, by which "
    "occurrences count.",
    holds=min(abs(tail_alone), abs(revisit_alone)) > 0.01 and abs(neither) < 1e-12,
    evidence=f"R − settled, less the gap, is {tail_alone:+.3f} on one visit of six steps, "
    f"{revisit_alone:+.3f} on two visits of ten, and {abs(neither):.3f} on one visit of ten.",
)

# %% [markdown]
# ## In your own work
#
# - Compute each metric from the trace. Never derive one from the other, and do not take their
#   disagreement in someone else's table for a bug.
# - Say how a revisit is labelled. Under a label of its own, such as `baseline_revisit`, it is
#   another configuration to both metrics, and the second cause disappears.
# - When you port the gap to another language, mind the halves. Python rounds 2.5 to 2, the nearest
#   *even* number, where C and most spreadsheets give 3.
#
# ## What this does not show
#
# The learner here is made up, with no noise, so that the arithmetic is easy to follow. It says
# nothing of how large the difference is in the paper's tables, which we do not have.
# {doc}`your_own_run` measures it on a real run, ours or yours.
#
# ## Exercises
#
# ```{exercise}
# :label: tails-first-agreement
#
# With $f = 0.2$, which lengths from 11 to 20 give unequal tails? Work it out from {eq}`two-tails`
# before you run anything. Answer with a list.
# ```
#
# ```{solution-start} tails-first-agreement
# :class: dropdown
# ```
#
# The tails differ when $n/5$ ends in .2 or .4, that is, when $n$ is one or two more than a multiple
# of five.

# %%
unequal = [n for n in range(11, 21) if gap_tail(n) != settled_tail(n)]
page.answer(
    unequal,
    hint="Divide each length by five. When does the nearest whole number lie below?",
    any_order=True,
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: tails-port
#
# A colleague ports the gap and writes the tail as `int(n * f + 0.5)`. Their tests, all with
# $f = 0.2$, pass. With $f = 0.25$, what is the shortest occurrence on which their tail differs from
# the benchmark's? Both keep the minimum of one step.
# ```
#
# ```{solution-start} tails-port
# :class: dropdown
# ```
#
# The two agree except where $nf$ lands on a half, which a fifth of a whole number never does. With
# quarters, 0.5 is rescued by the minimum and 1.5 goes to 2 either way. But Python takes 2.5 down.

# %%
shortest = next(n for n in range(1, 100) if max(1, int(n * 0.25 + 0.5)) != gap_tail(n, 0.25))
page.answer(shortest, hint="Look for a half that lies just above an even number.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: tails-ranking
#
# Can the two metrics rank two policies in opposite orders? Over one visit of six steps, policy A
# ends on rewards 0.2 and 0.9, and policy B on 0.7 and 0.7. Answer with a list of two letters: the
# better policy by the gap, and then by the settled reward.
# ```
#
# ```{solution-start} tails-ranking
# :class: dropdown
# ```
#
# They can. The gap sees only the last step, where A is ahead. The settled reward sees two steps,
# and B's mean of 0.7 beats A's 0.55.

# %%
endings = {"A": [0.2, 0.9], "B": [0.7, 0.7]}
scored = {
    name: score(Trace([0, 0, 0, 0, *ending], ["x"] * 6), upper_bound=1.0).per_regime["x"]
    for name, ending in endings.items()
}
by_gap = min(scored, key=lambda name: scored[name].performance_gap)
by_settled = max(scored, key=lambda name: scored[name].settled_reward)
page.answer([by_gap, by_settled], hint="A smaller gap is better. How many steps does each see?")

# %% [markdown]
# ```{solution-end}
# ```
