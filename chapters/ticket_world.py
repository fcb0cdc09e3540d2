# %% [markdown]
# # The ticket world
#
# You are on call. A ticket says that some data is missing. You look for the cause, apply the usual
# fix and close the ticket, and the next one is already waiting. One day the usual fix stops
# working, and nobody tells you.
#
# That is the job that every {term}`policy` in this book is given. The world is small enough to
# learn in seconds, but it keeps what makes the benchmark hard: it never starts afresh, and its
# rules change without notice.
#
# *Read first:* {doc}`../book/primer`. This chapter trains nothing.

# %% tags=["remove-cell"]
from typing import Annotated

from pydantic import Field

# %% tags=["parameters"]
# Fixes which tickets and incidents come.
seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# Worlds that step together.
copies: Annotated[int, Field(ge=1, le=256)] = 30
# The part of a ticket's verification that pays at the close for a choice made earlier.
delayed_share: Annotated[float, Field(ge=0, le=1)] = 0.05

# %% [markdown]
# ## One ticket
#
# The MORPHEUS benchmark puts a language model to work in a simulated company
# ({ref}`source A <source-a>`). We do not have its simulator, so the ticket world is a
# **reconstructed** stand-in, built round a few published constants.
#
# A *step* is one decision. The world shows a line of text, the *observation*. The policy answers
# with text of its own, the *response*, and is paid a number, the *reward*. An {term}`episode` is
# the handling of one ticket, in three stages: diagnose, remedy and close.
#
# The world has the interface of Gymnasium, the usual library for such environments: `reset` opens a
# ticket, and `step` takes a response. Here one ticket is handled by the {term}`oracle`, a script
# that always acts rightly.

# %% tags=["remove-input"]
import functools
import itertools

import numpy as np
import pandas as pd

from fidelity.metrics import Trace, score
from fidelity.rewards import SEVERITIES, load_reward
from fidelity.settings import Settings
from fidelity.tasks import Lockstep, format_response
from fidelity.tasks.tickets import (
    ACTIONS,
    CONFIGURATIONS,
    MAX_BACKLOG,
    RUNBOOK,
    TEACHER_DILIGENCE,
    TicketWorld,
)
from fidelity.training import Script, updates
from fidelity_lab.book import page
from fidelity_lab.book.page.plots import mark_shifts

# %%
world = TicketWorld(reward="experiment", delayed_share=delayed_share)
observation, info = world.reset(seed=seed)

lines, done = [], False
while not done:
    response = world.oracle_action()
    lines += [f"sees   {observation}", f"says   {response}"]
    observation, reward, done, _, info = world.step(response)
    lines += [f"earns  {reward:.3f}\n"]

page.verbatim("\n".join(lines).strip())

# %% [markdown]
# A response has two parts. The text between the `think` tags is the policy's scratch space, and the
# world ignores it. The JSON after it names the action.
#
# The ticket is marked by a *verifier*, which has one check for each stage and a review at the end.
# Most of the reward above is the rise in the fraction of checks passed, so a perfect ticket earns
# about 1 in all, or a third a step on average. Meanwhile new *incidents* arrive at random. Each is
# a failure of some kind, and costs a small penalty, whatever the policy does. This way of paying is
# called `experiment`, and {doc}`reward_stacks` sets it beside the others.
#
# ## The runbook
#
# Which action is right? The diagnosis and the remedy depend on the ticket's failure, as in the
# table. The closing action depends on its priority: `escalate` a critical ticket, `notify` someone
# of a high one, and simply `close` the rest.

# %% tags=["hide-input"]
page.table(
    pd.DataFrame(
        {
            "Failure": failure,
            "Severity": SEVERITIES[failure],
            "Diagnosis": f"trace_{where}",
            "Usual remedy": remedy,
            "Its cost": ACTIONS["remedy"][remedy],
        }
        for failure, (where, remedy) in RUNBOOK.items()
    ),
    "runbook",
    caption="The runbook. The failures and their severities, which set the penalty when one is "
    "raised, are **published** (source B). The actions and their costs are **reconstructed**.",
    formats={"Severity": ".2f", "Its cost": "g"},
)

# %% [markdown]
# The policy is never shown this table. It has to work it out from examples and rewards.
#
# It will make two kinds of mistake on the way. A *wrong* action belongs to the stage but fails the
# check, and the ticket moves on. An *invalid* one is anything else, and it wastes the step. A
# language model can write any text at all, so the world must score nonsense and not crash on it.


# %% tags=["hide-input"]
def new_world() -> TicketWorld:
    """The world of the ticket above, back at its first step."""
    world = TicketWorld(reward="experiment", delayed_share=delayed_share)
    world.reset(seed=seed)
    return world


right = new_world().right_action()
wrong = "scan_data" if right != "trace_data" else "scan_state"
rows = []
for response in [*map(format_response, (right, wrong, "escalate")), "Have you tried rebooting?"]:
    after, reward, _, _, info = new_world().step(response)
    rows.append(
        {
            "Response": response.removeprefix("<think></think>"),
            "Parses": info["outcome"].parsed,
            "Valid": not info["outcome"].invalid,
            "Next stage": after.split()[0].removeprefix("stage="),
            "Reward": reward,
        }
    )
page.table(
    pd.DataFrame(rows),
    "four-responses",
    caption="Four responses to the first observation above: right, wrong, meant for another "
    "stage, and not JSON.",
)

# %% [markdown]
# A ticket that is still open after five steps is dropped, unresolved.
#
# ## A decision that pays later
#
# Each diagnosis comes in two forms, such as `scan_data` and `trace_data`. They cost the same and
# pass the same check. But only the second, the *deep* one, leaves the evidence that the review asks
# for, two steps later. (The `trace_` in its name has nothing to do with a run's {term}`trace`.)


# %% tags=["hide-input"]
def rewards_after(diagnosis: str) -> list[float]:
    world = new_world()
    first = world.step(format_response(diagnosis))[1]
    return [first, *(world.step(world.oracle_action())[1] for _ in range(2))]


by_diagnosis = pd.DataFrame(
    {action: rewards_after(action) for action in (right.replace("trace", "scan"), right)},
    index=["Diagnose", "Remedy", "Close"],
).T.rename_axis("First action")
page.table(
    by_diagnosis.assign(Total=by_diagnosis.sum(axis=1)),
    "delayed-decision",
    caption="The rewards for one ticket after a scan and after a deep diagnosis, all else done "
    f"rightly. The review is worth {delayed_share:.0%} of the verification.",
)

# %% [markdown]
# When the choice is made, the two pay alike. A learner that judges each action by the reward of
# its own step cannot tell them apart. The benchmark's code is reported to be such a learner, and
# this decision is here so that {doc}`degenerate_gae` can measure what that costs.
#
# ## Shifts
#
# A {term}`configuration` is the hidden setting of the world. It fixes how often new incidents
# arrive, which failures and priorities are common, and which remedies work. At a {term}`shift` one
# configuration gives way to the next.

# %% tags=["hide-input"]
page.table(
    pd.DataFrame(
        {
            "Configuration": name,
            "Arrivals a step": now.arrival_rate,
            "High or critical": (now.priorities["high"] + now.priorities["critical"]) / 100,
            "Remedies that change": ", ".join(f"{k} → {v}" for k, v in now.remedies.items())
            or None,
        }
        for name, now in CONFIGURATIONS.items()
    ),
    "configurations",
    caption="The configurations. Their arrival rates and their mixes of failures and priorities "
    "are **published** (source B). The changed remedies are **reconstructed**.",
    formats={"Arrivals a step": ".2f", "High or critical": ".0%"},
)

# %% [markdown]
# A *schedule* says which comes when. The `suite` schedule runs through all five configurations and
# then returns to the first, under the label `baseline_revisit` ({ref}`source B <source-b>`). Most
# chapters use our `short` one: `baseline`, `edi_spike`, `baseline_revisit`. Shifts follow the
# world's clock, so one can fall in the middle of a ticket.
#
# The observation never names the configuration. The same line of text can call for `backfill` in
# one step and `retry` in the next. A policy can only notice that its tickets, or its rewards, are
# not what they were.
#
# ## Three scripted policies
#
# Three scripts come with the world. None of them learns.

# %% tags=["remove-input"]
page.listing(TicketWorld.oracle_action, TicketWorld.random_action, TicketWorld.teacher_action)
page.say(
    f"The teacher consults the oracle {TEACHER_DILIGENCE:.0%} of the time, and some of its guesses "
    "are lucky. The language model of the next chapter starts out by imitating it."
)

# %% [markdown]
# One world gives one noisy reward a step, which is little to learn from. So a run steps several
# {term}`copies <copy>` of the world in lockstep. They share the policy and the schedule, and each
# has its own tickets. The run's {term}`trace` is the record of their mean reward at each step.


# %%
@functools.cache
def play(script: str, steps: int) -> pd.DataFrame:
    """For each step, the copies' mean reward, its terms, and the tickets that wait."""
    settings = Settings(algorithm=script, seed=seed, copies=copies, delayed_share=delayed_share)
    worlds = Lockstep(settings.replace(steps_per_configuration=steps))
    stack, means = load_reward("experiment"), []
    rows = (row for window in updates(Script(settings), worlds) for row in window.rows)
    for (step, label), together in itertools.groupby(rows, lambda x: (x.step, x.configuration)):
        each = [
            stack.breakdown(x.outcome)
            | {"total": x.reward, "waiting": x.outcome.backlog * MAX_BACKLOG}
            for x in together
        ]
        mean = {name: sum(x[name] for x in each) / copies for name in each[0]}
        means.append({"step": step, "configuration": label} | mean)
    return pd.DataFrame(means)


# %% tags=["hide-input"]
def trace_of(rows: pd.DataFrame) -> Trace:
    return Trace(rows["total"], rows["configuration"], origins={"baseline_revisit": "baseline"})


SCRIPTS = {"oracle": "oracle", "teacher": "sky", "random": "red"}
played = {script: play(script, steps_per_configuration) for script in SCRIPTS}
figure, (top, bottom) = page.subplots(2, height=4.8, sharex=True)
for script, rows in played.items():
    style = {"color": page.COLOURS[SCRIPTS[script]], "label": script.capitalize(), "linewidth": 1.2}
    trace = trace_of(rows)
    top.plot(trace.steps, trace.rewards, **style)
    bottom.plot(trace.steps, rows["waiting"], **style)
top.set(ylabel="Reward a step")
bottom.set(xlabel="World step", ylabel="Tickets waiting", ylim=(0, MAX_BACKLOG + 0.5))
bottom.set_xlim(0, trace.steps[-1])
mark_shifts(top, trace)
mark_shifts(bottom, trace, names=False)
page.legend(figure)
page.figure(
    figure,
    "scripted-policies",
    caption="The three scripts on the `short` schedule, under one seed. Each line is the mean of "
    f"{page.count(copies, 'world')}. Above is the reward, and below is the backlog, which holds "
    f"{MAX_BACKLOG} tickets at most.",
    alt="Reward and backlog against the world step for the oracle, the teacher and the random "
    "script, with two shifts marked.",
)

# %% [markdown]
# The comparison is fair. Arrivals have a random stream of their own, so under one {term}`seed`
# every policy meets the same incidents at the same steps, whatever it does about them.
#
# ## The world remembers
#
# The lower panel shows the *backlog*. Every incident that arrives joins it, and only a resolved
# ticket takes one away. If $\nu$ incidents arrive in an average step, and a ticket is resolved
# every $L$ steps, then until the backlog is empty or full
#
# $$
# \text{its mean growth a step} = \nu - \frac{1}{L}.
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

# %% tags=["hide-input"]
rows = played["oracle"]
terms = rows.drop(columns=["step", "configuration", "waiting"])
visits = terms.groupby(rows["configuration"]).mean().T[["baseline", "baseline_revisit"]]
visits["Difference"] = visits["baseline"] - visits["baseline_revisit"]
forgetting = score(trace_of(rows)).per_regime["baseline"].forgetting
assert np.isclose(forgetting, visits.loc["total", "Difference"])

page.table(
    visits.rename_axis(index="Term", columns=None),
    "oracle-forgetting",
    caption="The oracle's mean reward a step on its two visits to `baseline`, term by term.",
    formats={"baseline": ".4f", "baseline_revisit": ".4f", "Difference": "+.4f"},
)
page.say(
    f"The oracle's forgetting is {forgetting:+.4f}, and the backlog alone contributes "
    f"{visits.loc['backlog', 'Difference']:+.4f}. None of it is a loss of skill."
)

# %% [markdown]
# So the book shows each learner beside {term}`controls <control>`, policies that cannot learn or
# forget. Whatever they show belongs to the world.
#
# The mean over copies sets another trap: it makes any policy look steadier than it is in one world.
# {doc}`six_metrics` measures by how much.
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
# arithmetic does to a real learner, and {doc}`first_run` introduces that learner.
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
