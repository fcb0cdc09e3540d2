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
# To judge where a policy ended up, we average the last few steps of a visit, its *tail*. Let the
# visit, or {term}`occurrence`, last $n$ steps, and let $f$ be the fraction to keep, usually 0.2.
# The benchmark rounds $nf$ in two ways, to the nearest whole number and upwards:
#
# $$
# \begin{aligned}
# k_{\text{gap}} &= \max\bigl(1, \operatorname{round}(nf)\bigr), \\
# k_{\text{settled}} &= \max\bigl(1, \lceil nf \rceil\bigr).
# \end{aligned}
# $$ (two-tails)
#
# Now write $T_j(k)$ for the mean of the last $k$ rewards of occurrence $j$. A configuration that
# occurs $J$ times, and whose best possible mean reward is $R$, has
#
# $$
# \begin{aligned}
# \text{gap} &= R - T_1(k_{\text{gap}}), \\
# \text{settled} &= \frac{1}{J} \sum_{j=1}^{J} T_j(k_{\text{settled}}).
# \end{aligned}
# $$ (gap-and-settled)
#
# The **performance gap** asks how far short the policy fell after its first chance to adapt, and
# takes `visits[0]`. The **settled reward** asks where it usually ends up, and loops over them all.

# %%
from fidelity.metrics import Trace, gap_tail, protocol, score, settled_tail
from fidelity_lab.book import page

page.listing(gap_tail, settled_tail, protocol.performance_gap, protocol.settled_reward)

# %% [markdown]
# Both are **published** ({ref}`source B <source-b>`). Neither is a mistake, so the library keeps
# both and has no switch between them.
#
# ## A case to work by hand
#
# Take one occurrence with the rewards 0.1, 0.2, 0.4, 0.5, 0.6 and 0.8, and $R = 1$. A fifth of six
# steps is 1.2. The gap rounds that to one step, so it is $1 - 0.8 = 0.2$. The settled reward rounds
# it up to two, so it is $(0.6 + 0.8)/2 = 0.7$. That is the table from the top of the page.

# %%
import numpy as np

by_hand = Trace([0.1, 0.2, 0.4, 0.5, 0.6, 0.8], ["baseline"] * 6)
worked = score(by_hand, upper_bound=1.0).per_regime["baseline"]

assert np.allclose([worked.performance_gap, worked.settled_reward], [0.2, 0.7])

# %% [markdown]
# ## When do the tails differ?
#
# They differ, by one step, whenever $nf$ lies a little above a whole number. In a short occurrence
# that can be half of the tail. And it is the tail's earliest step, where a policy that is still
# improving was at its worst.

# %%
import pandas as pd
import seaborn as sns

tails = pd.DataFrame(
    {"steps in the occurrence": n, "metric": metric, "steps in the tail": rule(n, tail_fraction)}
    for metric, rule in [("gap", gap_tail), ("settled reward", settled_tail)]
    for n in range(1, 31)
)
figure, axes = page.subplots(height=2.7)
x, y = "steps in the occurrence", "steps in the tail"
sns.scatterplot(tails, x=x, y=y, hue="metric", style="metric", markers=["s", "o"], ax=axes)
axes.locator_params(integer=True)
page.legend(figure)

# %% tags=["hide-input"]
page.figure(
    figure,
    "tail-lengths",
    caption=f"The two tails for f = {tail_fraction:g}. Where they agree, a dot lies on a square.",
    alt="Two staircases of tail length against occurrence length, which part at some lengths.",
)

# %% [markdown]
# ## Two causes, taken apart
#
# The second difference needs a configuration that comes back. This made-up learner meets
# `baseline`, `edi_spike` and `baseline` again, and does better on its return. To go from its gap to
# $R$ less its settled reward, first take the other tail, and then let the second visit count.


# %%
def learner(n: int) -> Trace:
    progress = np.arange(1, n + 1) / n
    rewards = [0.1 + 0.6 * progress, 0.1 + 0.4 * progress, 0.5 + 0.4 * progress]
    return Trace(np.concatenate(rewards), np.repeat(["baseline", "edi_spike", "baseline"], n))


def two_causes(n: int) -> dict[str, float]:
    trace = learner(n)
    found = score(trace, upper_bound=upper_bound, tail_fraction=tail_fraction).per_regime
    gap, settled = found["baseline"].performance_gap, found["baseline"].settled_reward
    first_visit = trace.rewards[:n]
    short = first_visit[-gap_tail(n, tail_fraction) :].mean()
    long = first_visit[-settled_tail(n, tail_fraction) :].mean()
    return {
        "Gap": gap,
        "Other tail": short - long,
        "Second visit": long - settled,
        "R − settled": upper_bound - settled,
    }


lengths = sorted({3, 5, 6, 7, 8, 10, 11, 12, 15, 16, 20, 21, length})
causes = pd.DataFrame(map(two_causes, lengths), index=pd.Index(lengths, name="Steps"))
page.table(causes, "gap-to-settled", "The gap and the two causes add up to R − settled.")

# %% tags=["hide-input"]
from matplotlib.figure import Figure


def draw_tails(n: int) -> Figure:
    trace = learner(n)
    in_gap = np.arange(n - gap_tail(n, tail_fraction), n)
    in_first = np.arange(n - settled_tail(n, tail_fraction), n)
    every = max(1, n // 40)  # keeps a long trace legible
    figure, axes = page.subplots(height=3.0)
    axes.plot(trace.steps[::every], trace.rewards[::every], ".", color="0.5", label="reward")
    for name, rows, marker, colour, size in [
        ("settled", np.r_[in_first, in_first + 2 * n], "o", "C1", 10),
        ("R − gap", in_gap, "s", "C0", 5),
    ]:
        mean, shown = trace.rewards[rows].mean(), rows[::every]
        label = f"{name} = {mean:.3f}"
        axes.plot(shown, trace.rewards[shown], marker, color=colour, markersize=size, label=label)
        axes.axhline(mean, color=colour, linewidth=1, zorder=0)
    axes.set(xlabel="step", ylabel="reward", ylim=(0, 1))
    axes.locator_params("x", integer=True)
    page.mark_shifts(axes, trace)
    page.legend(figure)
    return figure


drawn = sorted({5, 7, 8, 10, 11, 21, length})
page.explore(
    draw_tails,
    drawn,
    start=drawn.index(length),
    label="Steps in each visit",
    name="two-tails",
    describe=lambda n: (
        f"With visits of {page.count(n, 'step')}, rounding accounts for "
        f"{causes['Other tail'][n]:+.3f} and the second visit for {causes['Second visit'][n]:+.3f}."
    ),
    caption="The rewards of `baseline` that the gap averages (squares) and that the settled reward "
    "averages (large dots). If they were two views of one number, the lines would coincide.",
    alt="Three rising stretches of reward, with the last steps of the first and third marked.",
)

# %% [markdown]
# One extra step matters less and less to a long tail, so the first cause fades as a run grows. The
# second stays for as long as the policy ends its revisits somewhere other than where it ended its
# first visit, and a continual-learning benchmark exists to measure exactly that.
#
# ## The claims
#
# The checks use fixed cases, whatever this chapter's parameters. The second isolates each cause on
# a trace of its own. A third trace has neither, and there the subtraction must work.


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
