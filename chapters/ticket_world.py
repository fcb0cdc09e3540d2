# %% [markdown]
# # The ticket world
#
# You are on call, and one day the usual fix for a ticket stops working. What is the least that a
# world needs in order to put a {term}`policy` in that position?
#
# Ours has tickets of three steps, a hidden runbook that changes without notice, and a backlog that
# is never cleared. It can be learnt in seconds, yet its backlog makes even a perfect script seem
# to forget.
#
# *Read first:* {doc}`first_run`. This chapter trains nothing.

# %% tags=["remove-cell"]
from typing import Annotated

from pydantic import Field

# %% tags=["parameters"]
# Fixes which tickets and incidents come.
seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# Worlds that step together. A training run has 30.
copies: Annotated[int, Field(ge=1, le=256)] = 15
# The part of a ticket's verification that pays at the close for a choice made earlier.
delayed_share: Annotated[float, Field(ge=0, le=1)] = 0.05

# %% [markdown]
# ## One ticket
#
# The MORPHEUS benchmark puts a language model to work in a simulated company
# ({ref}`source A <source-a>`). We do not have its simulator, so the ticket world is a
# **reconstructed** stand-in, built round a few published constants.
#
# At each *step* the world shows an *observation*, takes a *response* and pays a *reward*. An
# {term}`episode` is one ticket, in three stages: diagnose, remedy and close. The interface is that
# of Gymnasium, the usual library for such environments. Here one ticket is handled by the
# {term}`oracle`, a script that always acts rightly.

# %%
import numpy as np
import pandas as pd

from fidelity.tasks import Lockstep, format_response
from fidelity.tasks.tickets import CONFIGURATIONS, MAX_BACKLOG, TicketWorld
from fidelity_lab.book import page

world = TicketWorld(reward="experiment", delayed_share=delayed_share)
observation, _ = world.reset(seed=seed)

lines, done = [], False
while not done:
    response = world.oracle_action()
    lines += [f"sees   {observation}", f"says   {response}"]
    observation, reward, done, _, _ = world.step(response)
    lines += [f"earns  {reward:.3f}\n"]
page.verbatim("\n".join(lines).strip())

# %% [markdown]
# The world ignores the text between the `think` tags. The JSON after it names the action.
#
# The ticket is marked by a *verifier*, which has one check for each stage and a review at the end.
# Most of the reward is the rise in the fraction of checks passed, so a perfect ticket earns about 1
# in all. Meanwhile new *incidents* arrive at random, and each costs a small penalty whatever the
# policy does. This way of paying is called `experiment`, and {doc}`reward_stacks` has the others.
#
# ## The runbook
#
# The right diagnosis and remedy depend on the ticket's failure. The closing action depends on its
# priority: `escalate` a critical ticket, `notify` someone of a high one, and `close` the rest. The
# policy is never shown these rules, and has to work them out from examples and rewards.

# %% tags=["hide-input"]
from fidelity.rewards import SEVERITIES
from fidelity.tasks.tickets import ACTIONS, RUNBOOK, TEACHER_DILIGENCE

page.table(
    pd.DataFrame(
        {
            "Failure (severity)": f"{failure} ({SEVERITIES[failure]:g})",
            "Look in": where,
            "Remedy (cost)": f"{remedy} ({ACTIONS['remedy'][remedy]:g})",
        }
        for failure, (where, remedy) in RUNBOOK.items()
    ),
    "runbook",
    caption="The runbook. The failures and their severities, which set the penalty when one is "
    "raised, are **published** (source B). The actions and their costs are **reconstructed**.",
)

# %% [markdown]
# Each diagnosis comes in two forms, such as `scan_data` and `trace_data`. They cost the same and
# pass the same check. But only the second, the *deep* one, leaves the evidence that the review asks
# for, two steps later. (The `trace_` in its name has nothing to do with a run's {term}`trace`.)
#
# A *wrong* action belongs to the stage but fails the check, and the ticket moves on. An *invalid*
# one is anything else, and wastes the step. A ticket still open after five steps is dropped. Here
# is the same ticket after five different first responses, with the oracle doing the rest.


# %%
def rewards_after(response: str) -> dict[str, float]:
    world.reset(seed=seed)
    rewards = [world.step(response)[1]]
    done = False
    while not done:
        _, reward, done, _, _ = world.step(world.oracle_action())
        rewards.append(reward)
    return {"at once": rewards[0], "in all": sum(rewards), "steps": len(rewards)}


world.reset(seed=seed)
deep = world.right_action()
first_responses = {
    "deep": format_response(deep),
    "scan": format_response(deep.replace("trace", "scan")),
    "wrong": format_response("scan_state" if deep == "trace_data" else "scan_data"),
    "other stage": format_response("escalate"),
    "not JSON": "Have you tried rebooting?",
}
paid = pd.DataFrame(map(rewards_after, first_responses.values()), index=list(first_responses))
print(paid.round(3))

# %% [markdown]
# When the choice is made, a scan and a deep diagnosis pay alike. Their totals differ by the review,
# whose part of the pay is `delayed_share`. A learner that judges each action by the reward of its
# own step cannot tell them apart. The benchmark's code is reported to be such a learner, and this
# decision is here so that {doc}`degenerate_gae` can measure what that costs.
#
# ## Shifts
#
# A {term}`configuration` is the hidden setting of the world. It fixes how often new incidents
# arrive, which failures and priorities are common, and which remedies work. At a {term}`shift` one
# gives way to the next, even in the middle of a ticket.

# %% tags=["hide-input"]
page.table(
    pd.DataFrame(
        {
            "Configuration": name,
            "Rate": now.arrival_rate,
            "New remedies": ", ".join(f"{k} → {v}" for k, v in now.remedies.items()) or None,
        }
        for name, now in CONFIGURATIONS.items()
    ),
    "configurations",
    caption="The configurations. Their rates of arrival, and their mixes of failures and "
    "priorities, are **published** (source B). The new remedies are **reconstructed**.",
    formats=".2f",
)

# %% [markdown]
# A *schedule* says which comes when. The `suite` schedule runs through all five configurations and
# then returns to the first, under the label `baseline_revisit` ({ref}`source B <source-b>`). Most
# chapters use our `short` one: `baseline`, `edi_spike`, `baseline_revisit`. The observation never
# names the configuration, so the same text can call for `backfill` now and `retry` a step later.
#
# ## Three scripted policies
#
# None of these learns. The language model starts out by imitating the teacher.

# %%
page.listing(TicketWorld.oracle_action, TicketWorld.random_action, TicketWorld.teacher_action)

# %% [markdown]
# One world gives one noisy reward a step, which is little to learn from. So a run steps several
# {term}`copies <copy>` in lockstep, each with its own tickets, and its trace is their mean reward.
# Arrivals have a random stream of their own, so under one {term}`seed` every policy meets the same
# incidents at the same steps.

# %%
import seaborn as sns

from fidelity.metrics import Trace, score
from fidelity.settings import Settings


def play(script: str) -> pd.DataFrame:
    """A row for each step: the copies' mean reward, its terms, and the tickets that wait."""
    chosen = Settings(seed=seed, copies=copies, delayed_share=delayed_share)
    worlds = Lockstep(chosen.replace(steps_per_configuration=steps_per_configuration))
    rng, means = np.random.default_rng(seed), []
    for step in range(worlds.schedule.steps):
        rows = worlds.step(worlds.scripted(script, rng))
        each = [
            worlds.reward.breakdown(x.outcome)
            | {"reward": x.reward, "waiting": x.outcome.backlog * MAX_BACKLOG}
            for x in rows
        ]
        mean = {name: sum(x[name] for x in each) / copies for name in each[0]}
        means.append({"script": script, "step": step, "visit": rows[0].configuration} | mean)
    return pd.DataFrame(means)


played = pd.concat(map(play, ["teacher", "random", "oracle"]), ignore_index=True)
oracle = played.query("script == 'oracle'")
trace = Trace(oracle["reward"], oracle["visit"], origins={"baseline_revisit": "baseline"})

figure, panels = page.subplots(2, height=4.4, sharex=True)
style = {"palette": ["C5", "C1", page.COLOURS["oracle"]], "linewidth": 1.1}
for axes, measure in zip(panels, ["reward", "waiting"], strict=True):
    sns.lineplot(played, x="step", y=measure, hue="script", errorbar=None, ax=axes, **style)
    page.mark_shifts(axes, trace, names=measure == "reward")
page.legend(figure)

# %% tags=["hide-input"]
page.figure(
    figure,
    "scripted-policies",
    caption=f"The three scripts, played for this page on seed {seed}. Each line is the mean of "
    f"{page.count(copies, 'world')}. The teacher consults the oracle {TEACHER_DILIGENCE:.0%} of "
    f"the time. At most {MAX_BACKLOG} tickets can wait.",
    alt="Reward and backlog against the world step for three scripts, with two shifts marked.",
)

# %% [markdown]
# ## The world remembers
#
# The lower panel shows the *backlog*. Every incident that arrives joins it, and only a resolved
# ticket takes one away. If $\nu$ incidents arrive in an average step, and a ticket is resolved
# every $L$ steps, then until the backlog is empty or full
#
# $$
# \text{mean growth a step} = \nu - \frac{1}{L}.
# $$ (world-backlog)
#
# For the oracle $L$ is 3. By {eq}`world-backlog` it drains the queue in `baseline`, where
# $\nu = 0.2$, but in `edi_spike`, where $\nu = 0.6$, it falls behind by about a ticket every four
# steps. Nothing clears the backlog at the end of an episode or at a shift, and every step pays a
# small penalty for it. Money carries over too: each ticket has a budget, and half of any overspend
# is charged to the next one.
#
# The backlog sets a trap. The benchmark measures {term}`forgetting` as the mean reward of the first
# visit to a configuration, less that of the second. The oracle has nothing to forget. But it comes
# back to `baseline` with the queue that `edi_spike` left behind.

# %%
terms = oracle.drop(columns=["script", "step", "waiting"]).groupby("visit").mean()
lost = terms.loc["baseline"] - terms.loc["baseline_revisit"]
assert np.isclose(lost["reward"], score(trace).per_regime["baseline"].forgetting)
print("The oracle's forgetting, by term:", lost.round(4).to_string(), sep="\n")

# %% [markdown]
# The last line is the sum of the others, and none of it is a loss of skill. So the book shows each
# learner beside {term}`controls <control>`, policies that cannot learn or forget. The mean over
# copies sets another trap: it makes any policy look steadier than it is ({doc}`six_metrics`).
#
# ## In your own work
#
# - Run a policy that cannot learn through your schedule before you run one that can. Its
#   forgetting, and its drop at each shift, are the zero of your scale.
# - Keep each copy's rewards as well as their mean. Our runs do.
# - Give the world its own random stream, so that two policies can be compared on the same luck.
#
# ## What this does not show
#
# The ticket world is not the benchmark. We wrote its stages, its actions and its runbook, so
# no reward measured here can be compared with one in the paper. It serves to show what a piece of
# arithmetic does to a real learner.
#
# ## Exercises
#
# ```{exercise}
# :label: world-stale-runbook
#
# A policy has learnt the usual remedies perfectly when `edi_spike` begins. There, 35% of tickets
# are `format_change`, 25% `missing_data`, 15% `duplicate_data`, 15% `invalid_state` and 10%
# `dependency_failure`. What share of its remedies is now wrong? Answer with a number from 0 to 1.
# ```
#
# ```{solution-start} world-stale-runbook
# :class: dropdown
# ```
#
# Only two remedies change, but they belong to the two commonest failures.

# %%
usual, spike = CONFIGURATIONS["baseline"], CONFIGURATIONS["edi_spike"]
stale = sum(n for kind, n in spike.failures.items() if spike.remedy(kind) != usual.remedy(kind))
page.answer(stale / 100, hint="Look up which remedies change in the table of configurations.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: world-overload
#
# In how many of the five configurations does the backlog tend to grow even under the oracle? Answer
# with a whole number.
# ```
#
# ```{solution-start} world-overload
# :class: dropdown
# ```
#
# The oracle clears a third of a ticket each step. Only in `baseline` do fewer arrive.

# %%
overloaded = sum(now.arrival_rate > 1 / 3 for now in CONFIGURATIONS.values())
page.answer(overloaded, hint="How many tickets a step can the oracle resolve?")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: world-reseeding
#
# Find the silent bug. To make a run repeatable, a colleague calls `world.reset(seed=0)` at the end
# of every episode. They run the oracle for all 360 steps of the `short` schedule, with no error.
# How many of its three labels appear in `info["configuration"]`? Answer with a whole number.
# ```
#
# ```{solution-start} world-reseeding
# :class: dropdown
# ```
#
# With a seed, `reset` starts a new world, clock and all. So the colleague handles the same ticket
# 120 times and never reaches a shift. Seed once, and call plain `reset()` for each next ticket.

# %%
reseeded, labels = TicketWorld("short"), set()
reseeded.reset(seed=0)
for _ in range(360):
    _, _, done, _, info = reseeded.step(reseeded.oracle_action())
    labels.add(info["configuration"])
    if done:
        reseeded.reset(seed=0)
page.answer(len(labels), hint="What happens to the world's clock when it is given a seed?")

# %% [markdown]
# ```{solution-end}
# ```
