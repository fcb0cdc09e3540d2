# %% [markdown]
# # Adapted to what? The two anchors
#
# In one results table, four algorithms all fail to adapt. In another, a policy that never learns
# adapts in a single step. Can both tables be right?
#
# They can, because a time to adapt needs a target, and the benchmark has two. One is set by the
# policy's own rewards, so that a bad policy can meet it at once, and the other by the best possible
# reward, so that a good policy may never meet it.
#
# *Read first:* {doc}`six_metrics`. This chapter trains nothing.

# %% tags=["remove-cell"]
from typing import Annotated

from pydantic import Field

# %% tags=["parameters"]
# Steps in the window after the shift.
length: Annotated[int, Field(ge=2, le=2000)] = 60
# The best possible mean reward, R.
upper_bound: Annotated[float, Field(ge=0.001, le=1e6)] = 1.0
# Where the made-up learner levels off, as a fraction of R.
plateau: Annotated[float, Field(ge=0, le=1)] = 0.8
# Steps in which it covers about two thirds of the way there.
learning_time: Annotated[float, Field(ge=0.1, le=1000)] = 6.0
# Seeds the three scripted runs.
seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

# %% [markdown]
# ## The two definitions
#
# {term}`Adaptation <adaptation>` and {term}`recovery` both count the steps after a {term}`shift`
# until the {term}`running mean` $m_k$ meets a condition, which the {term}`anchor` sets. The default
# is `segment`, the benchmark's word for an {term}`occurrence`. With $a$ for the mean of the last
# fifth of the {term}`window`, its conditions are
#
# $$
# \begin{gathered}
# \text{adapted: } m_k \ge 0.9 \max_j m_j, \\
# \text{recovered: } |m_k - a| \le b, \\
# b = \max(0.3\,|a|,\ 0.005).
# \end{gathered}
# $$ (anchors-segment)
#
# The `ceiling` anchor refers to the {term}`ceiling` $R$ instead, also called the *bound*. It is the
# best mean reward that any policy could earn:
#
# $$
# \begin{gathered}
# \text{adapted: } m_k \ge 0.5\,R, \\
# \text{recovered: } |m_k - R| \le 0.5\,R.
# \end{gathered}
# $$ (anchors-ceiling)
#
# In `score`, `alpha` replaces the first 0.5, and `epsilon` sets how far recovery's band reaches. If
# no step qualifies, the time is `None`, or {term}`censored`.

# %%
from fidelity.metrics import Trace, describe_time, formulas, running_means, score
from fidelity_lab.book import page

page.listing(formulas.ceiling_adaptation, formulas.ceiling_recovery)

# %% [markdown]
# Both anchors are **published** ({ref}`source B <source-b>`). Their history is **reported**
# ({ref}`the fidelity notes <source-notes>`): the ceiling was the default at first, and lost that
# place when it could not tell four families of algorithms apart.
#
# ## A case to work by hand
#
# Let $R = 1$, and follow two policies for five steps after a shift. One learns, and earns 0, 0.4,
# 0.8, 1 and 1. Its running means are 0, 0.2, 0.4, 0.55 and 0.64. The other is stuck at 0.1.
#
# Under the segment anchor the learner must reach $0.9 \times 0.64 = 0.576$, which takes all five
# steps. The stuck policy must reach 0.09, and does so at once. Under the ceiling anchor both must
# reach 0.5. The learner does at step 4, and the stuck policy never does. The anchors rank the two
# in opposite orders.

# %%
import numpy as np
from numpy.typing import ArrayLike


def times(rewards: ArrayLike, anchor: str, bound: float = 1.0) -> list[int | None]:
    """The adaptation and the recovery of a shift that these rewards follow."""
    trace = Trace([0, *rewards], ["before"] + ["after"] * len(rewards))
    shift = score(trace, anchor=anchor, upper_bound=bound).shifts[0]
    return [shift.adaptation_speed, shift.recovery_time]


learns, stuck = [0, 0.4, 0.8, 1, 1], [0.1] * 5

assert (times(learns, "segment")[0], times(stuck, "segment")[0]) == (5, 1)
assert (times(learns, "ceiling")[0], times(stuck, "ceiling")[0]) == (4, None)

# %% [markdown]
# ## One learner, two targets
#
# This made-up learner climbs from near zero towards a plateau. The slider moves the plateau and
# leaves the speed of learning alone. Watch which targets move with it.


# %%
def learner(level: float, time: float, steps: int) -> np.ndarray:
    return level * (1 - np.exp(-np.arange(1, steps + 1) / time))


def targets(rewards: np.ndarray, anchor: str) -> tuple[float, float, float]:
    """The level that counts as adapted, then the edges of the band that counts as recovered."""
    if anchor == "ceiling":
        return 0.5 * upper_bound, 0.5 * upper_bound, 1.5 * upper_bound
    a = rewards[-formulas.settled_tail(len(rewards)) :].mean()
    b = max(0.3 * abs(a), 0.005)
    return 0.9 * running_means(rewards).max(), a - b, a + b


climb = learner(plateau * upper_bound, learning_time, length)
for anchor in ("segment", "ceiling"):
    adaptation, recovery = times(climb, anchor, upper_bound)
    print(f"{anchor}: {adaptation=}, {recovery=}")

# %% tags=["hide-input"]
from matplotlib.figure import Figure


def draw_anchors(fraction: float) -> Figure:
    rewards = learner(fraction * upper_bound, learning_time, length)
    steps = np.arange(1, length + 1)
    figure, panels = page.subplots(columns=2, height=3.6, sharey=True)
    for axes, anchor in zip(panels, ["segment", "ceiling"], strict=True):
        target, low, high = targets(rewards, anchor)
        axes.plot(steps, rewards, color="0.6", linewidth=1, label="reward")
        axes.plot(steps, running_means(rewards), label="running mean")
        axes.axhline(target, color="C1", linestyle="--", linewidth=1.3, label="adapted")
        axes.axhspan(low, high, color="C2", alpha=0.15, linewidth=0, label="recovered")
        found = [describe_time(k, length) for k in times(rewards, anchor, upper_bound)]
        axes.set_title(f"{anchor} anchor\nadaptation: {found[0]}\nrecovery: {found[1]}")
        axes.set(xlabel="steps since the shift", ylim=(0, 1.55 * upper_bound))
    panels[0].set_ylabel("reward")
    page.legend(figure, columns=4)
    return figure


choices = sorted({0.2, 0.4, 0.5, 0.6, 0.8, 1.0, plateau})
page.explore(
    draw_anchors,
    choices,
    start=choices.index(plateau),
    label="Plateau, as a fraction of R",
    name="two-anchors",
    caption="One made-up learner under both anchors. On the left the targets follow the learner "
    "up and down. On the right they stay put, and a learner that levels off under half of R "
    "never meets them.",
    alt="Two panels of one rising reward and its running mean, with each anchor's targets.",
)

# %% [markdown]
# Scale all the rewards and the segment anchor's target scales with them, so its adaptation measures
# the *shape* of the curve and is blind to the height. The ceiling anchor mixes the two: a time can
# be short because the policy learnt quickly, or because it was heading somewhere high.
#
# The segment anchor has one more trap. If no running mean is above zero, the protocol reports the
# window's length. That looks like a policy that never adapted, but says only that the rewards were
# never positive. The library marks such a shift as `never_positive`.
#
# ## Under the ceiling, two metrics ask one question
#
# On the right of that figure, the lower edge of recovery's band lies on adaptation's target. That
# is no accident. For $R > 0$, removing the absolute value from {eq}`anchors-ceiling` gives
#
# $$
# \text{recovered: } 0.5\,R \le m_k \le 1.5\,R.
# $$ (anchors-band)
#
# The left inequality is the condition for adaptation. So unless the running mean overshoots the
# ceiling by more than half, a table with both columns holds one measurement twice. In particular,
# wherever the first reward after a shift lies in that band, both times are exactly 1.
#
# The fidelity notes put this more loosely, in two ways. They say that every mean under $1.5\,R$
# meets both conditions, but one under $0.5\,R$ meets neither. And they expect any quick adaptation
# to come with a recovery of 1, but an adaptation of 2 comes with a recovery of 2.
#
# ## A ceiling that nobody approaches
#
# If a run's running mean stays under $0.5\,R$, both its times are censored. A table that prints a
# censored time as the window's length then shows the same number, the *cap*, for every such run.
# Here are the adaptations of four unlike learners, against two bounds.

# %%
runs = [learner(level, time, 40) for level, time in [(0.45, 1), (0.4, 4), (0.35, 6), (0.35, 10)]]
attainable = [times(rewards, "ceiling", 0.5)[0] for rewards in runs]
print("R = 1:", [times(rewards, "ceiling", 1.0)[0] for rewards in runs])
print("R = 0.5:", attainable)

# %% [markdown]
# A tie can arise because the policies are weak, or because $R$ is too high. To separate the two,
# take three scripts on our ticket task. The {term}`oracle` always acts rightly, the teacher is a
# noisy version of it, and the third acts at random. We score each against two ceilings, both
# **reconstructed**. The *nominal* one supposes that every part of the reward pays its most on every
# step. The *corrected* one allows for what no policy can do ({doc}`ceiling_correction`).

# %%
import pandas as pd

from fidelity.settings import Settings
from fidelity_lab.runs import run_many


def adaptation_of(trace: Trace, anchor: str, bound: float | None = None) -> str:
    shift = score(trace, anchor=anchor, upper_bound=bound).shifts[0]
    return describe_time(shift.adaptation_speed, shift.window_length).removesuffix(" steps")


scripted = {}
for policy in ("oracle", "teacher", "random"):
    (run,) = run_many([Settings(algorithm=policy, seed=seed)])
    ceiling = run.ceilings()["edi_spike"]
    scripted[policy] = {
        "Mean reward": score(run.trace).per_regime["edi_spike"].per_configuration_reward,
        "Segment anchor": adaptation_of(run.trace, "segment"),
        "Corrected ceiling": adaptation_of(run.trace, "ceiling", ceiling.corrected),
        "Nominal ceiling": adaptation_of(run.trace, "ceiling", ceiling.nominal),
    }
page.table(
    pd.DataFrame(scripted).rename_axis("Measure"),
    "scripted-adaptation",
    "The reward in `edi_spike` and the steps to adapt to it, on one seed run for this page. The "
    f"corrected ceiling is {ceiling.corrected:.3f} and the nominal one {ceiling.nominal:.3f}.",
)

# %% [markdown]
# Set the oracle's reward beside half of each ceiling. When even the oracle is censored, the metric
# describes the bound and not the policies. The ceiling anchor is useful in between: where some of
# the policies can reach half of $R$, and need more than one step to do it.
#
# ## The claims
#
# The checks use fixed cases, whatever this chapter's parameters: a range of running means against
# four bounds, every window of four rewards drawn from five values, and those four learners.

# %% tags=["hide-input"]
import itertools

fractions = np.arange(-16, 33) / 16  # exact in binary, so that the edges are really tried
found = [times([x * R], "ceiling", R) for R in (0.25, 0.5, 1.0, 12.0) for x in fractions]
adapted, recovered = np.transpose(found) == 1
under, over = np.tile(fractions, 4) < 0.5, np.tile(fractions, 4) > 1.5
between = ~under & ~over
both, neither = adapted & recovered, ~adapted & ~recovered
page.claim(
    "anchors-ask-one-question",
    "Under the ceiling anchor's defaults, for R > 0 and a running mean up to 1.5 R, adapted and "
    "recovered are the same condition.",
    holds=neither[under].all() and both[between].all() and (adapted & ~recovered)[over].all(),
    evidence=f"Of {under.sum()} means under 0.5 R, {neither[under].sum()} meet neither condition. "
    f"Of {between.sum()} from 0.5 R to 1.5 R, {both[between].sum()} meet both. Of {over.sum()} "
    f"above that, {(adapted != recovered)[over].sum()} meet only one.",
)

pairs = [times(window, "ceiling") for window in itertools.product([0, 0.3, 0.6, 1, 1.5], repeat=4)]
equal = sum(adaptation == recovery for adaptation, recovery in pairs)
at_one, at_two = ([recovery for adaptation, recovery in pairs if adaptation == k] for k in (1, 2))
overshoot = times([2, 0.5], "ceiling")
page.claim(
    "recovery-of-one",
    "Under the ceiling anchor's defaults and short of overshoot, recovery equals adaptation, and "
    "so is 1 exactly where adaptation is 1.",
    holds=equal == len(pairs) and set(at_one) == {1} and set(at_two) == {2},
    evidence=f"The times are equal in {equal} of {len(pairs)} windows. Recovery is 1 in "
    f"{at_one.count(1)} of the {len(at_one)} that adapt in one step, and in {at_two.count(1)} of "
    f"the {len(at_two)} that adapt in two. With an overshoot, rewards of 2 R and 0.5 R, adaptation "
    f"is {overshoot[0]} and recovery {describe_time(overshoot[1], 2)}.",
)

censored = sum(times(rewards, "ceiling", 1.0).count(None) for rewards in runs)
page.claim(
    "ceiling-anchor-saturates",
    "Runs whose running means stay under half the bound all report the cap, however they differ.",
    holds=censored == 2 * len(runs) and len(set(attainable)) == len(runs),
    evidence=f"Four learners have mean rewards from {min(map(np.mean, runs)):.2f} to "
    f"{max(map(np.mean, runs)):.2f}. With R = 1, {censored} of their {2 * len(runs)} times are "
    "censored at 40 steps. With R halved, their adaptations are "
    f"{', '.join(describe_time(k, 40) for k in attainable)}.",
)

# %% [markdown]
# ## In your own work
#
# - Name the anchor beside every time, and the bound too if it is the ceiling.
# - Under the segment anchor, always print the reward or the {term}`performance gap` as well. A time
#   of 1 is what you get from a policy that does not change.
# - Before you use the ceiling anchor, score the best policy that you have. If it is censored, check
#   the bound. A bound near or under zero makes this anchor meaningless.
# - Under the ceiling anchor's defaults, do not count adaptation and recovery as two pieces of
#   evidence. Set a narrower `epsilon` if you want recovery to ask something more.
# - When you average times over seeds, say how many were censored.
#
# ## What this does not show
#
# No policy here is trained. The learners are made up, and the scripted runs have one seed, so their
# times illustrate the anchors and estimate nothing. {doc}`baselines` asks whether this anchor
# leaves our own four algorithms tied at the cap. We cannot check that it tied the original four,
# because we have neither their traces nor their bound.
#
# ## Exercises
#
# ```{exercise}
# :label: anchors-overshoot
#
# The ceiling bounds the *mean* reward, so single rewards can exceed it. With $R = 1$, a shift is
# followed by the rewards 2, 1.5, 0.4 and 1. What are the adaptation and the recovery under the
# ceiling anchor? Answer with a list of two whole numbers.
# ```
#
# ```{solution-start} anchors-overshoot
# :class: dropdown
# ```
#
# The running means start 2, 1.75, 1.3. The first is over 0.5, so the policy has adapted. By
# {eq}`anchors-band` it has not recovered until its running mean has *fallen* to 1.5.

# %%
page.answer(times([2, 1.5, 0.4, 1], "ceiling"), hint="Recovery's band has an upper edge too.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: anchors-longer-window
#
# A policy earns 0 for five steps after a shift, and 1 on every step after that. What is its
# adaptation under the segment anchor if the occurrence lasts 20 steps, and if it lasts 200? Answer
# with a list of two whole numbers.
# ```
#
# ```{solution-start} anchors-longer-window
# :class: dropdown
# ```
#
# The running mean is $(k - 5)/k$, and peaks at the window's end: at 0.75 after 20 steps, and at
# 0.975 after 200. A longer window raises the target, so the same policy looks slower. Under the
# ceiling anchor with $R = 1$, the answer would be 10 for both.

# %%
by_length = [times([0] * 5 + [1] * (n - 5), "segment")[0] for n in (20, 200)]
page.answer(by_length, hint="Where does the running mean peak, and how high is it there?")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: anchors-silent-bug
#
# Under the ceiling anchor, with windows of 40 steps, three seeds of algorithm A adapt in 4, `None`
# and `None` steps. Those of B take 10, 12 and 14. A colleague puts the times in a pandas table,
# calls `.mean()`, and reports that A is three times as fast. Find the mistake. What is A's mean if
# each censored time counts as the cap? Answer with a number.
# ```
#
# ```{solution-start} anchors-silent-bug
# :class: dropdown
# ```
#
# pandas skips missing values, so A's mean of 4 comes from its one lucky seed. The cap gives
# $(4 + 40 + 40)/3$. Even that flatters A, since the two censored seeds needed more than 40 steps.
# Report it as "at least 28, with two of three censored".

# %%
by_seed = pd.Series([4, None, None], dtype=float)
page.answer(by_seed.fillna(40).mean(), hint="What does `.mean()` do with a missing value?")

# %% [markdown]
# ```{solution-end}
# ```
