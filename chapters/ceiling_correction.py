# %% [markdown]
# # A ceiling three times too high
#
# How good is a reward of 0.1 a step? That depends on the most that any policy could earn, the
# {term}`ceiling`. The benchmark's code is reported to have shipped with one about three times too
# high, which its authors later corrected by hand.
#
# Such an error is easy to make. Add up the best value of every term of the reward, and you have
# made two mistakes. What is paid once a ticket has been counted on every step, and the losses that
# no policy can avoid have been left out.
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
# That the original ceiling was roughly three times too high is **reported**
# ({ref}`the fidelity notes <source-notes>`). The notes give neither the two figures nor the working
# between them. Everything below is **reconstructed**: our account of how such an error can arise.
#
# Our first correction divides by the length of an {term}`episode`, and we chose that length to be
# three. So when a factor of three appears on this page, we put it there. It does not confirm the
# notes. Change `episode_length` and it changes too.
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

# %% tags=["remove-input"]
import functools

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fidelity.rewards import STACKS, Outcome, RewardSpec, load_reward
from fidelity.statistics import Interval, interval
from fidelity.tasks import NEAR_ZERO, Phase, Schedule, ceiling
from fidelity.tasks.tickets import CONFIGURATIONS, TicketWorld, derive_ceiling
from fidelity.tasks.tickets.ceiling import unavoidable_loss
from fidelity_lab.book import page

page.listing(ceiling.best_step)

# %% [markdown]
# ## First correction: once an episode
#
# Under `paper`, the ledger and the throughput are paid only when a ticket ends. If a ticket takes
# at least $L$ steps, they pay on one step in $L$ at most. Under `experiment`, verification progress
# is paid on every step, but a ticket has only one set of checks to pass, so the same holds for it.
# Hence
#
# $$
# R_{\text{episode}} = \sum_{j \text{ each step}} b_j
# + \frac{1}{L} \sum_{j \text{ once an episode}} b_j.
# $$ (ceiling-per-episode)
#
# The code for {eq}`ceiling-per-episode` also allows for a reward of your own, with a negative
# weight or an unusual range.

# %% tags=["remove-input"]
page.listing(ceiling.best_rate)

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

# %% tags=["remove-input"]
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
# 0.25 \times 0.7 + 0.2 \times 0.2 + 0.15 \times 0.35 + 0.1 \times (0.4 + 1 + 0.6 + 0.3) = 0.4975.
# $$
#
# At 0.2 arrivals a step and a weight of 0.5, that costs 0.04975 a step. The corrected ceiling is
# 0.1169, less than a quarter of the nominal one.

# %%
worked = derive_ceiling("paper", "baseline", episode_length=3)

assert np.allclose([worked.nominal, worked.per_episode], [0.5, 0.5 / 3])
assert np.isclose(worked.corrected, 0.5 / 3 - 0.04975)

# %% [markdown]
# ## Against the oracle
#
# A derivation can be wrong, so we test it. The {term}`oracle` handles every ticket rightly and
# wastes no step. If it earns clearly more than the ceiling, the ceiling is no bound. If it earns
# far less, the ceiling may be a poor target.

# %% tags=["hide-input"]
STEPS = 240


@functools.cache
def oracle_outcomes(name: str, length: int, seed: int) -> list[Outcome]:
    """Whole tickets, handled in a new world that stays in one configuration."""
    world = TicketWorld(Schedule([Phase(name, STEPS, CONFIGURATIONS[name])]), episode_length=length)
    world.reset(seed=seed)
    outcomes = []
    for _ in range(STEPS // length):
        outcomes += [world.step(world.oracle_action())[-1]["outcome"] for _ in range(length)]
        world.reset()
    return outcomes


@functools.cache
def oracle_reward(stack: RewardSpec, name: str, length: int, seeds: int) -> Interval:
    by_seed = (oracle_outcomes(name, length, seed) for seed in range(seeds))
    return interval(np.mean([*map(stack.reward, outcomes)]) for outcomes in by_seed)


chosen = load_reward(reward)
called = page.plain(chosen.name)
derived = {name: derive_ceiling(chosen, name, episode_length) for name in CONFIGURATIONS}
page.table(
    pd.DataFrame(
        {
            "Configuration": name,
            "Nominal": bound.nominal,
            "Once an episode": bound.per_episode - bound.nominal,
            "Arrivals": bound.corrected - bound.per_episode,
            "Corrected": bound.corrected,
            "Oracle": oracle_reward(chosen, name, episode_length, worlds),
        }
        for name, bound in derived.items()
    ),
    "ceilings",
    caption=f"The ceiling of *{called}* with L = {episode_length}: the nominal figure, what each "
    f"correction takes from it, and what is left. The oracle's reward a step has a 95% interval "
    f"over {worlds} seeds.",
)

low = [f"`{name}`" for name, bound in derived.items() if bound.near_zero]
if low:
    page.say(
        f"**Warning.** The corrected ceiling is near or under zero in {', '.join(low)}. The "
        "ceiling anchor means nothing there."
    )
else:
    page.say("No corrected ceiling in this table is near zero.")
page.say(
    f"The library calls a ceiling *near zero* when the arrivals leave {NEAR_ZERO:.0%} or "
    "less of what the first correction left. That threshold is **reconstructed**."
)

# %% [markdown]
# Why warn? The ceiling {term}`anchor` says that a policy has adapted once its mean reward reaches
# half of $R$. When $R$ is near zero, that target is lost in the noise of the arrivals. When $R$ is
# negative, half of it is *more* than $R$, so the target lies above the ceiling.
#
# The slider shows the same comparison under each stack.

# %% tags=["hide-input"]
BLUE, ORANGE, GREY, BLACK = (page.COLOURS[name] for name in ("blue", "orange", "grey", "black"))
STAGES = [
    ("nominal", "Nominal", "0.78"),
    ("per_episode", "Once an episode", ORANGE),
    ("corrected", "Corrected", BLUE),
]
offered = {name: load_reward(name) for name in STACKS}
selected = reward if reward in STACKS else "your own"
offered[selected] = chosen


def draw_ceilings(stack_name: str) -> Figure:
    stack, places = offered[stack_name], np.arange(len(CONFIGURATIONS))
    bounds = [derive_ceiling(stack, name, episode_length) for name in CONFIGURATIONS]
    earned = [oracle_reward(stack, name, episode_length, worlds) for name in CONFIGURATIONS]
    figure, axes = page.subplots(height=3.2)
    for index, (field, label, colour) in enumerate(STAGES):
        heights = [getattr(bound, field) for bound in bounds]
        axes.bar(places + 0.2 * (index - 1.5), heights, 0.2, color=colour, label=label)
    means, errors = [x.mean for x in earned], [x.high - x.mean for x in earned]
    axes.errorbar(places + 0.3, means, errors, fmt="o", ms=4, color=BLACK, label="Oracle, measured")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_xticks(places, [name.replace("_", "_\n") for name in CONFIGURATIONS])
    axes.set(ylabel="Reward a step", title=stack_name)
    page.legend(figure)
    return figure


page.explore(
    draw_ceilings,
    list(offered),
    start=list(offered).index(selected),
    label="Stack",
    name="ceilings",
    caption=f"The nominal ceiling and what is left after each correction, with L = "
    f"{episode_length}. Beside them is the oracle, with a 95% interval over {worlds} seeds.",
    alt="For each configuration, three bars for the ceilings and a dot for the oracle.",
)

# %% [markdown]
# The corrected ceiling is a bound, and not a promise. Under `paper` and `eval8` it still supposes
# that a ticket can cost nothing. Under `experiment` and `eval8` it supposes an empty backlog, which
# in a busy configuration not even the oracle can keep. Under `verification_progress` the oracle
# meets it exactly.
#
# ## The factor that we chose
#
# The world can make a ticket last longer, by adding steps in which the right action is to wait. The
# nominal ceiling takes no notice.

# %% tags=["hide-input"]
lengths = sorted({3, 4, 6, 8, 12, episode_length})
fine = np.linspace(3, lengths[-1], 60)
curve = [derive_ceiling(chosen, "baseline", length) for length in fine]
earned = [oracle_reward(chosen, "baseline", length, worlds) for length in lengths]

figure, axes = page.subplots(height=3.0)
for (field, label, colour), style in zip(STAGES, (":", "--", "-"), strict=True):
    colour = GREY if field == "nominal" else colour
    axes.plot(fine, [getattr(bound, field) for bound in curve], style, color=colour, label=label)
means, errors = [x.mean for x in earned], [x.high - x.mean for x in earned]
axes.errorbar(lengths, means, errors, fmt="o", ms=4, color=BLACK, label="Oracle, measured")
axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
axes.set(xlabel="Steps in an episode, L", ylabel="Reward a step")
page.legend(figure)
page.figure(
    figure,
    "ceiling-by-length",
    caption=f"The ceilings of *{called}* in `baseline` as episodes lengthen. The oracle has a 95% "
    f"interval over {worlds} seeds.",
    alt="Three ceilings as lines against the episode length, with the oracle's reward as dots.",
)

here = derived["baseline"]
if here.corrected > 0:
    page.say(
        f"At L = {episode_length}, the nominal ceiling in `baseline` is "
        f"{here.nominal / here.corrected:.2f} times the corrected one. The first correction gives "
        f"a factor of {here.nominal / here.per_episode:.2f}, and the second a factor of "
        f"{here.per_episode / here.corrected:.2f}."
    )
else:
    page.say(
        f"At L = {episode_length}, the corrected ceiling in `baseline` is {here.corrected:.3f}. "
        "It is not positive, so no factor describes the error."
    )

# %% [markdown]
# ## The claims
#
# The check covers the three stacks and `verification_progress` in all five configurations, with
# $L = 3$ and fixed seeds, so it does not depend on this chapter's parameters.

# %% tags=["hide-input"]
cases = [
    (derive_ceiling(stack, name, 3), oracle_reward(load_reward(stack), name, 3, 8))
    for stack in STACKS
    for name in CONFIGURATIONS
]
least = min(bound.nominal / bound.corrected for bound, _ in cases if bound.corrected > 0)
best = max(oracle.mean / bound.nominal for bound, oracle in cases)
beaten = sum(oracle.low > bound.corrected + 1e-9 for bound, oracle in cases)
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
page.answer(spike.corrected, hint="Divide by L first. Then remember the failure term's weight.")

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
page.answer(progress.nominal - progress.corrected, hint="What does a perfect policy earn a step?")

# %% [markdown]
# ```{solution-end}
# ```
