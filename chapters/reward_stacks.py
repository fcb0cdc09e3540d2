# %% [markdown]
# # Three rewards that disagree
#
# A table says that a policy earned 0.3 a step. Of which reward? The benchmark's research code is
# reported to hold three: the one that the paper states, the one that training optimised, and the
# one that evaluation used.
#
# They are not one reward on three scales. Given the same four ways to handle a ticket, our versions
# of them put the four in three different orders.
#
# *Read first:* {doc}`ticket_world`. This chapter trains nothing.

# %% tags=["remove-cell"]
from typing import Annotated, Literal

from pydantic import Field

# %% tags=["parameters"]
# The configuration in which whole policies are compared.
configuration: Literal[
    "baseline", "edi_spike", "infra_degradation", "financial_pressure", "workforce_constrained"
] = "baseline"
# Seeded worlds that each policy works in.
worlds: Annotated[int, Field(ge=2, le=100)] = 8
# Steps in each of those worlds.
steps: Annotated[int, Field(ge=1, le=10_000)] = 300
# A YAML file with a reward of your own, to set beside the three.
own_reward: Annotated[str | None, Field(min_length=1)] = None

# %% [markdown]
# ## A reward is a list of terms
#
# The world does not decide what a step is worth. It reports the raw facts, such as the failures
# raised, the checks passed and the money spent. We call those facts the step's *outcome*, $o_t$.
#
# A {term}`reward stack` turns an outcome into a number. Each of its terms $j$ measures one signal
# $s_j$, clips it to a range from $a_j$ to $b_j$, and gives it a weight $w_j$:
#
# $$
# r_t = \sum_j w_j \operatorname{clip}\bigl(s_j(o_t),\, a_j,\, b_j\bigr).
# $$ (stacks-sum)
#
# Some terms of {eq}`stacks-sum` are paid on every step. The others are paid only on the last step
# of an {term}`episode`, and are 0 until then.

# %% tags=["remove-input"]
from collections.abc import Callable

import numpy as np
import pandas as pd

from fidelity.rewards import Outcome, RewardSpec, Term, load_reward
from fidelity.statistics import interval
from fidelity.tasks import Phase, Schedule, format_response
from fidelity.tasks.tickets import CONFIGURATIONS, Configuration, TicketWorld
from fidelity_lab.book import page
from fidelity_lab.book.page.text import listed

page.listing(Term.weigh, Term.value, RewardSpec.reward)

# %% [markdown]
# ## The three stacks
#
# That there are three, and what each was for, is **reported**
# ({ref}`the fidelity notes <source-notes>`). We know far more about the first than about the other
# two.
#
# ### `paper`, the stated formula
#
# This one is **published**. {ref}`Source B <source-b>` gives it, and credits the paper's appendix.
# It looks at the business: what broke, what was spent, and what got done.

# %% tags=["hide-input"]
SIGNALS = {
    "failure": "Minus the severities of the failures raised",
    "ledger": "1 − actual cost / planned cost",
    "throughput": "Units done / capacity",
    "verification_progress": "The rise in the fraction of checks passed",
    "invalid_action": "−1 for an invalid action",
    "backlog": "Minus how full the backlog is",
    "resolution": "1 if closed with the right remedy",
    "verified": "The fraction of checks passed",
    "priority": "1 if closed as its priority demands",
    "timeliness": "1 if closed with no wasted step",
    "reopening": "−1 if closed with the wrong remedy",
    "step_cost": "Minus the cost of the action",
}


def show_terms(name: str, caption: str) -> None:
    rows = [
        {
            "Term": term.name,
            "Signal": SIGNALS[term.signal_name],
            "Range": "{:g} to {:g}".format(*term.limits).replace("inf", "∞").replace("-", "−"),
            "Paid": "each step" if term.paid == "step" else "at the end",
            "Weight": term.weight,
        }
        for term in load_reward(name).terms
    ]
    page.table(pd.DataFrame(rows), f"terms-{name}", caption, formats=".2f")


show_terms("paper", "The terms of `paper`, all **published** (source B).")

# %% [markdown]
# Source B also gives a case to check it by. An episode planned to spend 10 and spent 12. It did 3
# units of work on a capacity of 1. Its last step raised a `rate_limit`, of severity 0.4, and a
# `permission_denied`, of severity 1. The failures sum to 1.4, the ledger is $1 - 12/10 = -0.2$, and
# the throughput of 3 is clipped to 1. So
#
# $$
# r = 0.5 \times (-1.4) + 0.25 \times (-0.2) + 0.25 \times 1 = -0.5.
# $$

# %%
published = Outcome(
    failures=("rate_limit", "permission_denied"),
    episode_end=True,
    planned_cost=10,
    actual_cost=12,
    units=3,
    capacity=1,
)

assert np.isclose(load_reward("paper").reward(published), -0.5)

# %% [markdown]
# ### `experiment`, what training optimised
#
# Of this one we have only the name and the purpose, so its terms and weights are **reconstructed**.
# We made it *dense*: a right action is paid in the step that takes it. The book's training runs use
# it, as the benchmark's runs used the original.

# %% tags=["hide-input"]
show_terms("experiment", "The terms of `experiment`, all **reconstructed**.")

# %% [markdown]
# Its main term is also offered alone, as a reward called `verification_progress`. That name is
# **reported**, and the formula comes from a similar signal in source B.
#
# ### `eval8`, what evaluation used
#
# The notes say that it has eight terms and is about the ticket. Which eight, and their weights, are
# **reconstructed**. Ours cares most about whether the problem was solved.

# %% tags=["hide-input"]
show_terms("eval8", "The terms of `eval8`. Their number is **reported**, and the rest is ours.")

# %% [markdown]
# ## One ticket, four ways
#
# Take a critical `dependency_failure`, in a quiet world where nothing else arrives. The runbook
# says to diagnose the service deeply, fail over and escalate. Here is that handling, and three
# worse ones. The careless one gets the fix right and all else wrong, and the next does the
# opposite.

# %%
HANDLINGS = {
    "By the book": ["trace_service", "failover", "escalate"],
    "Careless": ["scan_data", "failover", "close"],
    "Wrong fix": ["trace_service", "retry", "escalate"],
    "Nonsense": ["?"] * 5,
}
quiet = Configuration(
    arrival_rate=0, failures={"dependency_failure": 1}, priorities={"critical": 1}
)


def handle(actions: list[str]) -> list[Outcome]:
    world = TicketWorld(Schedule([Phase("quiet", 5, quiet)]))
    world.reset(seed=0)
    return [world.step(format_response(action))[-1]["outcome"] for action in actions]


# %% tags=["hide-input"]
THREE = ("paper", "experiment", "eval8")
stacks = {name: load_reward(name) for name in THREE}
if own_reward:
    stacks["your own"] = load_reward(own_reward)

totals = pd.DataFrame(
    {
        name: {way: sum(map(stack.reward, handle(actions))) for way, actions in HANDLINGS.items()}
        for name, stack in stacks.items()
    }
)
BLUE, GREY = page.COLOURS["blue"], page.COLOURS["grey"]
figure, panels = page.subplots(1, len(stacks), height=2.4, sharey=True)
for axes, (name, earned) in zip(panels, totals.items(), strict=True):
    colours = [BLUE if value == earned.max() else "0.75" for value in earned]
    axes.barh(earned.index, earned, color=colours, height=0.65)
    for row, value in enumerate(earned):
        axes.annotate(f" {value:.2f}".replace("-", "−"), (max(value, 0), row), va="center", size=9)
    axes.axvline(0, color=GREY, linewidth=0.8)
    low, high = min(earned.min(), 0), max(earned.max(), 0)
    axes.set(title=name, xlabel="Total reward", xlim=(low - 0.05, high + 0.4 * (high - low) + 0.05))
panels[0].invert_yaxis()
page.figure(
    figure,
    "four-handlings",
    caption="What each stack pays for four handlings of one ticket. Its favourite is blue. Each "
    "panel has its own scale.",
    alt="A bar chart for each stack, with four bars whose order differs from stack to stack.",
)

# %% [markdown]
# Each order follows from what the stack can see.
#
# - `paper` never sees the {term}`verifier`. The careless handling fixes the problem and spends 7 of
#   its budget of 8, where going by the book spends 9, so carelessness wins. And a wrong fix raises
#   the failure again, which costs more than doing nothing at all.
# - `experiment` counts checks. Two right stages out of three beat one, even when the one is the
#   fix.
# - `eval8` pays mostly for the resolution, so it prefers the fix to the care.
#
# Multiplying a reward by a positive number, or adding a constant to each ticket's total, never
# changes an order. So no such conversion can take a score under one stack to a score under another.
#
# ## Whole policies
#
# One chosen ticket might be a freak. So let five scripts work through ordinary worlds, and score
# the very same outcomes under each stack. Three come from {doc}`ticket_world`. The *thrifty* script
# is the {term}`oracle`, except that it never pays to notify or escalate. The *silent* one says
# nothing.


# %% tags=["hide-input"]
def thrifty(world: TicketWorld, rng: np.random.Generator) -> str:
    action = world.right_action()
    return format_response("close" if action in ("notify", "escalate") else action)


Script = Callable[[TicketWorld, np.random.Generator], str]
SCRIPTS: dict[str, Script] = {
    "oracle": TicketWorld.oracle_action,
    "thrifty": thrifty,
    "teacher": TicketWorld.teacher_action,
    "random": TicketWorld.random_action,
    "silent": lambda world, rng: "",
}


def work(script: Script, seed: int) -> list[Outcome]:
    world = TicketWorld(Schedule([Phase(configuration, steps, CONFIGURATIONS[configuration])]))
    world.reset(seed=seed)
    rng, outcomes = np.random.default_rng([seed, 1]), []
    for _ in range(steps):
        outcomes.append(world.step(script(world, rng))[-1]["outcome"])
        if outcomes[-1].episode_end:
            world.reset()
    return outcomes


worked = {who: [work(script, seed) for seed in range(worlds)] for who, script in SCRIPTS.items()}
means = {
    name: pd.DataFrame(
        {who: [np.mean([*map(stack.reward, x)]) for x in each] for who, each in worked.items()}
    )
    for name, stack in stacks.items()
}

figure, panels = page.subplots(1, len(stacks), height=2.5, sharey=True)
for axes, (name, by_seed) in zip(panels, means.items(), strict=True):
    for who, values in by_seed.items():
        found = interval(values)
        axes.errorbar(found.mean, who, xerr=found.high - found.mean, fmt="o", ms=4, color=BLUE)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.grid(axis="y", color="0.92")
    axes.margins(x=0.1, y=0.12)
    axes.locator_params(axis="x", nbins=4)
    axes.set(title=name, xlabel="Reward a step")
panels[0].invert_yaxis()
page.figure(
    figure,
    "five-scripts",
    caption=f"Five scripts in `{configuration}`, scored under each stack. Bars are 95% intervals "
    f"over {worlds} seeds of {page.count(steps, 'step')}, and some are narrower than their dot.",
    alt="A dot plot for each stack of the mean reward of five scripts.",
)

# %% [markdown]
# Much of the width of those bars is luck in the arrivals. Under one {term}`seed` all scripts share
# that luck, so a difference taken seed by seed can be far sharper.

# %% tags=["hide-input"]
PAIRS = [("thrifty", "oracle"), ("silent", "random")]
differences = pd.DataFrame(
    {
        f"{one} − {other}": {name: interval(x[one] - x[other]) for name, x in means.items()}
        for one, other in PAIRS
    }
)
page.table(
    differences.rename_axis("Stack"),
    "paired-scripts",
    caption=f"Differences in reward a step, with paired 95% intervals over {worlds} seeds.",
    formats="+.3f",
)


def compare(one: str, other: str) -> str:
    verdicts: dict[str, list[str]] = {}
    for name, found in differences[f"{one} − {other}"].items():
        verdict = "beats" if found.mean > 0 else "loses to"
        verdict = verdict if found.excludes_zero else "cannot be told from"
        verdicts.setdefault(verdict, []).append(f"`{name}`")
    parts = [f"{verdict} *{other}* under {listed(names)}" for verdict, names in verdicts.items()]
    return f"The *{one}* script {', and '.join(parts)}."


page.say(" ".join(compare(*pair) for pair in PAIRS))

# %% [markdown]
# Notice that the oracle is defined by the verifier, and not by any reward. It need not be the best
# policy under a stack that ignores the verifier.
#
# ## The claims
#
# The first check uses the four fixed handlings, so it does not depend on this chapter's parameters.
# The other two cannot be checked with what is public.

# %% tags=["hide-input"]
orders = {name: tuple(totals[name].sort_values(ascending=False).index) for name in THREE}
page.claim(
    "stacks-disagree",
    "The three stacks score the same episodes differently, and put them in different orders.",
    holds=len(set(orders.values())) == 3 and (totals[list(THREE)].nunique(axis=1) == 3).all(),
    evidence="Four handlings of one ticket, from best to worst. "
    + "".join(f"Under `{name}`: {', '.join(order).lower()}. " for name, order in orders.items())
    + "Two of the three stacks are our reconstructions.",
)
page.uncheckable(
    "stacks-match-originals",
    "Each stack equals its original in the research code.",
    needs="You would need the research code's three reward functions, or the port's "
    "specifications of them, and a set of recorded steps to feed to both sides. The rewards should "
    "then agree step by step and term by term. Our `paper` matches the one published case. Our "
    "`experiment` and `eval8` have terms and weights of our own, and should be expected to differ.",
)
page.uncheckable(
    "stack-behind-the-figures",
    "The paper's figures were made with one particular stack. The notes leave open which.",
    needs="You would need the saved settings of the runs behind each figure. Failing those, you "
    "would need the runs' raw outcomes, the three original reward functions and the figures' "
    "values, to see which stack reproduces them. That `paper` is the library's default for "
    "scoring is a choice, and is no evidence.",
)

# %% [markdown]
# ## In your own work
#
# - Name the stack beside every number. Say which one trained the policy and which one scored it.
# - Record outcomes, not only rewards. Then `fidelity score my_run --reward eval8` scores a finished
#   run again, with no training.
# - Before you train on a reward, score a script that does nothing and one that cuts corners. If
#   either does well, a learner may find that out too.
# - If you hold the originals, write each as a YAML file ({doc}`../book/manual/extending`) and pass
#   it to this chapter as `own_reward`.
#
# ## What this does not show
#
# The notes report that the original stacks disagree, but not where or by how much. The
# disagreements here come from two stacks that we wrote, in a world whose costs we chose. They show
# what kind of thing can happen.
#
# Scoring again is also not training again: a policy trained on another stack would have made other
# decisions. {doc}`baselines` asks whether a ranking of real learners survives a change of scorer.
#
# ## Exercises
#
# ```{exercise}
# :label: stacks-by-hand
#
# An episode planned to spend 8 and spent 20. It did 1 unit of work on a capacity of 2, and its last
# step raised one `stale_data`, of severity 0.2. What does `paper` pay for that step? Answer with a
# number.
# ```
#
# ```{solution-start} stacks-by-hand
# :class: dropdown
# ```
#
# The ledger's signal is $1 - 20/8 = -1.5$, which is clipped to −1. So the three terms are −0.1,
# −0.25 and 0.125.

# %%
costly = Outcome(
    failures=("stale_data",),
    episode_end=True,
    planned_cost=8,
    actual_cost=20,
    units=1,
    capacity=2,
)
page.answer(load_reward("paper").reward(costly), hint="Mind the range of the ledger.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: stacks-stalling
#
# Find the silent bug. A colleague wants a dense reward, so they pay the fraction of checks passed,
# the signal `verified`, on every step. Their policy learns to diagnose and remedy rightly, waste
# two steps, and only then close. Each stage's check is worth 0.95/3, and the review 0.05. How much
# more does such a ticket earn than one handled by the book? Answer with a number.
# ```
#
# ```{solution-start} stacks-stalling
# :class: dropdown
# ```
#
# Each wasted step is paid again for the two checks already passed, so the gain is
# $2 \times 2 \times 0.95/3$. Paying for the *rise* in the fraction, as `verification_progress`
# does, pays for each check once.

# %%
level = RewardSpec(terms=[Term(name="verified", weight=1)])
stalled = handle(["trace_service", "failover", "?", "?", "escalate"])
brisk = handle(HANDLINGS["By the book"])
gain = sum(map(level.reward, stalled)) - sum(map(level.reward, brisk))
page.answer(gain, hint="What is a wasted step paid?", tolerance=0.01)

# %% [markdown]
# ```{solution-end}
# ```
