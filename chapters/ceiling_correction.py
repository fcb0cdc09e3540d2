# %% [markdown]
# # A ceiling three times too high
#
# The benchmark's code is reported to have shipped with a {term}`ceiling`, a bound on the reward,
# about three times too high. How does such an error arise?
#
# One way is to add up the best value of every term of the reward. That counts on every step what is
# paid once a ticket, and leaves out the losses that no policy can avoid.
#
# *Read first:* {doc}`reward_stacks`, and {doc}`anchors` for what a ceiling is used for. This
# chapter trains nothing.

# %% tags=["remove-cell"]
from typing import Annotated

from pydantic import Field

# %% tags=["parameters"]
# paper, experiment, eval8, verification_progress, or a YAML file.
reward: Annotated[str, Field(min_length=1)] = "paper"
# The fewest steps in which a ticket can be handled, L.
episode_length: Annotated[int, Field(ge=3, le=100)] = 3
# Seeded worlds in which the oracle is measured.
worlds: Annotated[int, Field(ge=2, le=100)] = 8

# %% [markdown]
# ## Whose derivation this is
#
# The error, and that its authors corrected it by hand, are **reported**
# ({ref}`the fidelity notes <source-notes>`). The notes give neither the two figures nor the working
# between them, so everything below is **reconstructed**. Our first correction divides by the length
# of an {term}`episode`, which we chose to be three. So a factor of three on this page is one that
# we put there, and does not confirm the notes.
#
# ## The nominal ceiling
#
# A {term}`reward stack` is a sum of terms. Write $b_j$ for the most that term $j$ can pay in one
# step: its weight times the better end of its range. The obvious bound is
#
# $$
# R_{\text{nominal}} = \sum_j b_j.
# $$ (ceiling-nominal)
#
# No single step can beat {eq}`ceiling-nominal`, so it is a true bound. But the metrics compare it
# with a *mean* over steps, and no policy can have its best step every time.
#
# ## First correction: once an episode
#
# Under `paper`, the ledger and the throughput are paid only when a ticket ends. If a ticket takes
# at least $L$ steps, they pay on one step in $L$ at most. Under `experiment`, verification progress
# is paid on every step, but a ticket has only one set of checks to pass, so the same holds for it.
# Hence
#
# $$
# \begin{aligned}
# R_{\text{episode}} = {} & \sum_{j \text{ each step}} b_j \\
# & + \frac{1}{L} \sum_{j \text{ once}} b_j.
# \end{aligned}
# $$ (ceiling-per-episode)
#
# The code for {eq}`ceiling-per-episode` also allows for a negative weight or an unusual range.

# %%
from fidelity.tasks import ceiling
from fidelity.tasks.tickets.ceiling import unavoidable_loss
from fidelity_lab.book import page

page.listing(ceiling.best_step, ceiling.best_rate)

# %% [markdown]
# ## Second correction: failures that just arrive
#
# The best value of the failure term is 0, for a step in which nothing breaks. But incidents arrive
# whatever the policy does, and each is charged. Suppose that a {term}`configuration` has $\nu$
# arrivals a step, of which a share $p_k$ have severity $s_k$. If the term's weight is $w$, then
#
# $$
# R = R_{\text{episode}} - w \, \nu \sum_k p_k s_k.
# $$ (ceiling-corrected)
#
# This is the *corrected* ceiling, the $R$ that the rest of the book uses. Unlike the other two, it
# differs from one configuration to the next. It bounds the *expected* reward, so a lucky stretch
# with few arrivals can pass it. In the code below, {eq}`ceiling-corrected` is the branch for a term
# that is not clipped.

# %%
page.listing(unavoidable_loss)

# %% [markdown]
# ## A case to work by hand
#
# Take `paper` in `baseline`, with $L = 3$. The failure term is at best 0, and the other two are at
# best 0.25 each, so the nominal ceiling is 0.5. Both are paid once an episode, which leaves
# $0.5/3 = 0.1667$.
#
# Now multiply each failure's share of the arrivals by its severity. Both are **published**
# ({ref}`source B <source-b>`), and four of the seven failures have a share of 0.1. The mean
# severity is
#
# $$
# \begin{gathered}
# 0.25 \times 0.7 + 0.2 \times 0.2 + 0.15 \times 0.35 \\
# {} + 0.1 \times (0.4 + 1 + 0.6 + 0.3) = 0.4975.
# \end{gathered}
# $$
#
# At 0.2 arrivals a step and a weight of 0.5, that costs 0.04975 a step. The corrected ceiling is
# 0.1169, less than a quarter of the nominal one.

# %%
import numpy as np

from fidelity.tasks.tickets import CONFIGURATIONS, TicketWorld, derive_ceiling

worked = derive_ceiling("paper", "baseline", episode_length=3)
assert np.allclose([worked.nominal, worked.per_episode], [0.5, 0.5 / 3])
assert np.isclose(worked.corrected, 0.5 / 3 - 0.04975)

# %% [markdown]
# ## Against the oracle
#
# A derivation can be wrong, so we test it. The {term}`oracle` handles every ticket rightly and
# wastes no step. If it earns clearly more than the ceiling, the ceiling is no bound. If it earns
# far less, the ceiling may be a poor target.

# %%
import functools
from dataclasses import asdict

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from fidelity.rewards import STACKS, Outcome, load_reward
from fidelity.tasks import NEAR_ZERO, Phase, Schedule
from fidelity_lab.tidy import t_interval


@functools.cache
def oracle_outcomes(name: str, length: int, seed: int) -> list[Outcome]:
    """Whole tickets, handled in a new world that stays in one configuration."""
    world = TicketWorld(Schedule([Phase(name, 240, CONFIGURATIONS[name])]), episode_length=length)
    world.reset(seed=seed)
    outcomes = []
    for _ in range(240 // length):
        outcomes += [world.step(world.oracle_action())[-1]["outcome"] for _ in range(length)]
        world.reset()
    return outcomes


def against_oracle(stack: str, length: int, seeds: int) -> pd.DataFrame:
    """A row for each configuration and seed: the three ceilings, and the oracle's mean reward."""
    spec, rows = load_reward(stack), []
    pay = functools.cache(spec.reward)  # most outcomes come many times
    for name in CONFIGURATIONS:
        bounds = asdict(derive_ceiling(spec, name, length))
        for seed in range(seeds):
            earned = np.mean([pay(x) for x in oracle_outcomes(name, length, seed)])
            rows.append({"configuration": name, **bounds, "oracle": earned})
    return pd.DataFrame(rows)


def draw(stack: str) -> Figure:
    bars = against_oracle(stack, episode_length, worlds).melt("configuration")
    figure, axes = page.subplots(height=3.8)
    style = {"palette": ["0.78", "C3", "C0", "C2"], "errorbar": t_interval}
    sns.barplot(bars, x="value", y="configuration", hue="variable", ax=axes, **style)
    axes.set(xlabel="reward a step", ylabel="")
    page.legend(figure, columns=4)
    return figure


figure = draw(reward)

# %% tags=["hide-input"]
stacks = {name: name for name in STACKS} | {reward if reward in STACKS else "your own": reward}
page.explore(
    lambda name: figure if stacks[name] == reward else draw(stacks[name]),
    list(stacks),
    start=list(stacks.values()).index(reward),
    label="Stack",
    name="ceilings",
    caption=f"The nominal ceiling and what each correction leaves, with L = {episode_length}. The "
    f"oracle was played for this page, and has a 95% interval over {worlds} seeds.",
    alt="For each configuration, three bars for the ceilings and one for the oracle.",
)

# %% [markdown]
# The corrected ceiling is a bound, and not a promise. Under `paper` and `eval8` it still supposes
# that a ticket can cost nothing. Under `experiment` and `eval8` it supposes an empty backlog, which
# in a busy configuration not even the oracle can keep. Under `verification_progress` the oracle
# meets it exactly.

# %%
means = against_oracle(reward, episode_length, worlds).groupby("configuration", sort=False).mean()
means["near zero"] = [derive_ceiling(reward, x, episode_length).near_zero for x in means.index]

# %% tags=["hide-input"]
page.table(
    means[["corrected", "oracle", "near zero"]],
    "ceilings",
    caption=f"The corrected ceiling of *{page.plain(load_reward(reward).name)}*, and the oracle "
    f"over {worlds} seeds played for this page. A ceiling is *near zero* if the arrivals leave "
    f"{NEAR_ZERO:.0%} or less of what the first correction left, a **reconstructed** threshold.",
)

# %% [markdown]
# Where the ceiling is near zero, the ceiling {term}`anchor` means nothing. It says that a policy
# has adapted once its mean reward reaches half of $R$, and that target is then lost in the noise of
# the arrivals. When $R$ is negative, half of it is *more* than $R$, so the target is out of reach.
#
# ## The factor that we chose
#
# The world can make a ticket last longer, by adding steps in which the right action is to wait. The
# nominal ceiling takes no notice. Here is the factor by which it exceeds the corrected one in
# `baseline`. Under `paper` the first correction alone gives a factor of $L$, and the arrivals give
# the rest. No factor describes the error once the corrected ceiling is zero or less.

# %%
lengths = pd.Index(sorted({3, 4, 6, 8, 12, episode_length}), name="L")
bounds = pd.DataFrame([derive_ceiling(reward, "baseline", n) for n in lengths], index=lengths)
bounds["factor"] = bounds["nominal"] / bounds["corrected"].where(bounds["corrected"] > 0)
print(bounds.round(3).to_string(na_rep="none"))

# %% [markdown]
# ## The claims
#
# The check covers the three stacks and `verification_progress` in all five configurations, with
# $L = 3$ and fixed seeds, so it does not depend on this chapter's parameters.

# %% tags=["hide-input"]
from fidelity.statistics import interval

rows = pd.concat(against_oracle(stack, 3, 8).assign(stack=stack) for stack in STACKS)
groups = rows.groupby(["stack", "configuration"])
cases = groups.mean().assign(low=groups["oracle"].agg(lambda x: interval(x).low))
least = (cases.nominal / cases.corrected)[cases.corrected > 0].min()
best = (cases.oracle / cases.nominal).max()
beaten = (cases.low > cases.corrected + 1e-9).sum()
page.claim(
    "ceiling-overstated",
    "The nominal ceiling is several times what can be earned, and the corrected one bounds the "
    "oracle.",
    holds=least > 2 and best < 1 / 2 and not beaten,
    evidence=f"In {len(cases)} pairs of a stack and a configuration, the nominal ceiling is at "
    f"least {least:.1f} times the corrected one, and the oracle earns at most {best:.0%} of it. "
    f"The oracle's 95% interval over 8 seeds lies above the corrected ceiling in {beaten} of them. "
    "The factor rests on our choice of three steps an episode.",
)
page.uncheckable(
    "ceiling-two-figures",
    "The derivation gives the authors' own two numbers: the ceiling that they shipped, and their "
    "correction of it.",
    needs="You would need the two figures, which the notes do not give, and what they were worked "
    "out for: the reward's terms, the length of an episode, and the configuration's arrival rate "
    "and mix of failures. Pass those to `derive_ceiling`, and compare its `nominal` and "
    "`corrected` with the two figures.",
)

# %% [markdown]
# ## In your own work
#
# - Derive the ceiling from the reward's specification, so that it changes when the reward does.
#   `run.ceilings()` does so for each configuration of a run.
# - Check its units. A bound on one step, or on one episode, is not a bound on the mean step.
# - Run your best script against it. A ceiling that nothing approaches adds a constant to every
#   {term}`performance gap`, and can make every policy look as if it never adapted.
# - Where the ceiling is near or under zero, use the segment anchor or another reward.
#
# ## What this does not show
#
# We do not know that the original error arose in this way. Other slips could give a factor of
# three, and the real simulator's episodes may be of any length. Nor is the corrected ceiling the
# best reward that can be reached. That lies somewhere between the oracle and the ceiling.
#
# ## Exercises
#
# ```{exercise}
# :label: ceiling-spike
#
# In `edi_spike`, 0.6 incidents arrive a step, with a mean severity of 0.51. What is the corrected
# ceiling of `paper` there if a ticket takes four steps? Answer with a number, to three decimals.
# ```
#
# ```{solution-start} ceiling-spike
# :class: dropdown
# ```
#
# It is $0.5/4 - 0.5 \times 0.6 \times 0.51$, which is negative. Even a perfect policy loses.

# %%
spike = derive_ceiling("paper", "edi_spike", episode_length=4)
page.answer(round(spike.corrected, 3), hint="Divide by L first. Mind the failure term's weight.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: ceiling-under-water
#
# What is the shortest episode for which the corrected ceiling of `paper` is negative even in
# `baseline`? Use the case worked by hand above, and answer with a whole number.
# ```
#
# ```{solution-start} ceiling-under-water
# :class: dropdown
# ```
#
# Arrivals cost 0.04975 a step at any length. At ten steps, $0.5/L$ still just covers that.

# %%
shortest = next(n for n in range(1, 100) if derive_ceiling("paper", "baseline", n).corrected < 0)
page.answer(shortest, hint="When does 0.5 / L fall under the cost of the arrivals?")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: ceiling-wrong-bound
#
# Find the silent bug. A colleague scores runs under `verification_progress`, with tickets of three
# steps. A fraction cannot exceed 1, so they pass 1 as the bound. What performance gap do they
# report for a perfect policy? Answer with a number, to three decimals.
# ```
#
# ```{solution-start} ceiling-wrong-bound
# :class: dropdown
# ```
#
# The fraction rises by 1 in a whole ticket, so a perfect policy earns a third each step. They
# report a gap of two thirds where the true gap is 0. And since a third is under half of their
# bound, the ceiling anchor will say that perfection never adapts.

# %%
progress = derive_ceiling("verification_progress", "baseline", episode_length=3)
gap = progress.nominal - progress.corrected
page.answer(round(gap, 3), hint="What does a perfect policy earn a step?")

# %% [markdown]
# ```{solution-end}
# ```
