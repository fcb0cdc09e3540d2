# %% [markdown]
# # When GAE is only r − V
#
# You sweep the two parameters of your advantage estimator, γ and λ, and every run comes back the
# same to the last digit. Is the task that forgiving?
#
# No: under the benchmark's default the estimator collapses to reward minus value, and neither
# parameter reaches the result. Each decision is judged by the reward of its own step, so a choice
# that pays later gets no credit for it.
#
# *Read first:* {doc}`../book/primer`, for PPO, and {doc}`ticket_world`, for the task.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# The discount, in the two tickets' figure and in the episodic runs. Unset, it is the task's own.
gamma: Annotated[float | None, Field(ge=0, le=1)] = None
# How far a surprise is passed back, in the same places. Unset, it is the task's own.
lam: Annotated[float | None, Field(ge=0, le=1)] = None
# The delayed share to contrast with the task's usual one. Unset: 0.3 for tickets, 1 elsewhere.
contrast_share: Annotated[float | None, Field(ge=0, le=1)] = None
# Runs of each variant. Unset, it is all that the record has, or 3 where they must be trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# The task of the runs: a built-in one, or module:Name.
environment: Annotated[str, Field(min_length=1)] = "ticket_world"
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% [markdown]
# ## Passing credit back
#
# {term}`PPO` makes a decision likelier if it turned out better than expected. The expectation is
# the {term}`value` $V_t$, the policy's own forecast at step $t$ of the reward still to come. The
# {term}`advantage` $A_t$ says by how much the decision beat that forecast.
#
# A decision's consequences can come later in its {term}`episode`, and generalised advantage
# estimation, or {term}`GAE`, is the usual way to count them
# ({ref}`Schulman and others <source-gae>`). First it finds each step's *surprise* $\delta_t$: the
# reward $r_t$ plus the next forecast, less this one. Then it works backwards, and hands each step a
# part of the advantage of the step after it:
#
# $$
# \delta_t = r_t + \gamma V_{t+1} - V_t,
# \qquad
# A_t = \delta_t + \gamma \lambda A_{t+1}.
# $$ (gae-recursion)
#
# The discount $\gamma$ says how much a later reward is worth. The second parameter, $\lambda$,
# says how far to trust what happened over what was forecast. At 0 a step relies on the next
# forecast alone, and at 1 on the rewards that really followed.
#
# After an episode's last step there is nothing to come, so $V_{t+1}$ and $A_{t+1}$ are both 0. Now
# suppose that *every* step is taken for a last step. Both terms with a $\gamma$ in them vanish:
#
# $$
# A_t = r_t - V_t.
# $$ (gae-collapsed)
#
# GAE is a discounted sum of surprises. The benchmark's estimator keeps only the first term,
# and drops the next forecast from that. In the library one function gives both {eq}`gae-recursion`
# and {eq}`gae-collapsed`. Which you get depends on whether it is told the episodes' lengths.

# %% tags=["remove-input"]
import itertools

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fidelity.algorithms import PPO
from fidelity.algorithms.advantages import estimate_advantages
from fidelity.policy import seeded_torch
from fidelity.settings import Settings
from fidelity.statistics import interval, mean_reward
from fidelity.tasks import format_response
from fidelity.tasks.tickets import TicketWorld
from fidelity.training import collect
from fidelity_lab.book import page
from fidelity_lab.book.page.curves import learning_curves
from fidelity_lab.book.page.plots import band, mark_shifts
from fidelity_lab.runs import Run, gather, supervised_start

page.listing(estimate_advantages)

# %% tags=["hide-input"]
page.figure(
    page.flow_diagram(
        {
            "Early choice": (0, 0, "pays nothing\nby itself"),
            "Last step": (0, 1, "pays for the\nearly choice"),
            "Its advantage": (1, 0, "its own reward,\nless its value"),
            "Later credit": (1, 1, "the last step's\nsurprise"),
        },
        [
            ("Early choice", "Last step", "leads to"),
            ("Early choice", "Its advantage", "always"),
            ("Last step", "Later credit", "gives"),
            ("Later credit", "Its advantage", "episodic\nonly"),
        ],
        hidden=["Later credit"],
    ),
    "mechanism",
    caption="How a later reward reaches an early choice. By default the dashed box is never used.",
    alt="Four boxes. Credit flows from the last step back to an early choice through a dashed box.",
)

# %% [markdown]
# The {term}`switch` is `gae`. Its default, `degenerate`, withholds the lengths, and `episodic`
# passes them on. The collapse and both names are **reported** ({ref}`the notes <source-notes>`).
#
# One detail is **reconstructed**. An {term}`update` comes every three steps, and the
# {term}`copies <copy>` of the world are at different stages of their tickets, so it often cuts an
# episode in two. A cut is not an ending, so `episodic` takes the forecast for the next observation
# as $V_{t+1}$. That is called *bootstrapping*.
#
# ## A case to work by hand
#
# Take one episode of three steps, with $\gamma = 1$ and $\lambda = 0.5$. Fill in the surprises, of
# which the first is $0.2 + 0.4 - 0.5 = 0.1$. Then fill in the last column from the bottom up.
#
# | Step | $r_t$ | $V_t$ | $r_t - V_t$ | $\delta_t$ | $A_t$ by GAE |
# |---|--:|--:|--:|--:|--:|
# | diagnose | 0.2 | 0.5 | −0.3 | 0.1 | 0.1 + 0.5 × 0.25 = 0.225 |
# | remedy | 0.2 | 0.4 | −0.2 | 0.1 | 0.1 + 0.5 × 0.3 = 0.25 |
# | close | 0.6 | 0.3 | 0.3 | 0.3 | 0.3 |
#
# The episode earned 1.0 where 0.5 was forecast. GAE gives all three decisions some of the credit,
# while $r - V$ gives it to the last alone.

# %%
rewards, values = [0.2, 0.2, 0.6], [0.5, 0.4, 0.3]

with_lengths = estimate_advantages(rewards, values, [3], gamma=1.0, lam=0.5)
without = estimate_advantages(rewards, values, None, gamma=1.0, lam=0.5)

assert np.allclose(with_lengths, [0.225, 0.25, 0.3])
assert np.allclose(without, [-0.3, -0.2, 0.3])

# %% [markdown]
# The two minus signs would not last in training. The value is fitted to $V_t + A_t$, which under
# `degenerate` is just $r_t$, so it soon forecasts one step's reward and no more. What lasts is the
# short sight.
#
# ## A choice that pays later
#
# The ticket world has one such choice, **reconstructed** for the purpose. To diagnose a failure the
# policy can *scan* or go *deep*, by an action whose name begins `trace_`. Both pay the same at
# once. But only a deep diagnosis leaves evidence for the review, which pays two steps later, at the
# close. The review's part of a ticket's checks is the setting `delayed_share`. It is usually 0.05,
# and here we raise it to `contrast_share`, which is 0.3 unless you set it.
#
# Here is one ticket handled twice, perfectly but for that choice.


# %%
on_tickets = environment == "ticket_world"
contrast = contrast_share
if contrast is None:
    contrast = 0.3 if on_tickets else 1  # 0.3 is a warehouse's usual share
given = {name: x for name, x in {"gamma": gamma, "lam": lam}.items() if x is not None}
desk = Settings(**given)  # the ticket world's own, where you gave none


def handle(how: str) -> list[float]:
    """The three rewards of a ticket that is diagnosed by a "scan" or a "trace"."""
    world = TicketWorld(reward="experiment", delayed_share=contrast)
    world.reset(seed=0)
    actions = (world.right_action().replace("trace", how) for _ in range(3))
    return [world.step(format_response(action))[1] for action in actions]


tickets = {"Deep": handle("trace"), "Scanned": handle("scan")}

# %% [markdown]
# Give each estimator the forecasts that it would learn from a policy that goes deep half the time.
# Then look at the first step, where the choice was made.


# %% tags=["hide-input"]
def ticket_advantages(gae: str, lam: float) -> dict[str, np.ndarray]:
    lengths = [3] if gae == "episodic" else None
    targets = [
        estimate_advantages(r, np.zeros(3), lengths, desk.gamma, 1.0) for r in tickets.values()
    ]
    forecasts = np.mean(targets, axis=0)
    return {
        name: estimate_advantages(r, forecasts, lengths, desk.gamma, lam)
        for name, r in tickets.items()
    }


COLOUR = {"degenerate": page.COLOURS["reference"], "episodic": page.COLOURS["switched"]}


def draw_credit(lam: float) -> Figure:
    figure, panels = page.subplots(columns=2, height=3.2, sharey=True)
    reach = max(0.65 * contrast, 0.01)
    for axes, (gae, colour) in zip(panels, COLOUR.items(), strict=True):
        for (name, heights), fill in zip(
            ticket_advantages(gae, lam).items(), (colour, "white"), strict=True
        ):
            shift = -0.19 if name == "Deep" else 0.19
            bars = axes.bar(np.arange(3) + shift, heights, 0.36, color=fill, edgecolor=colour)
            labels = [f"{h:+.3f}" if abs(h) >= 5e-4 else "0" for h in heights]
            axes.bar_label(bars, labels, size=8, padding=2)
        axes.axhline(0, color="0.5", linewidth=0.8)
        axes.set_xticks(range(3), ["diagnose\n(the choice)", "remedy", "close\n(the review)"])
        axes.set(title=f"gae = {gae}", ylim=(-reach, reach))
    panels[0].set_ylabel("Advantage")
    key = [Patch(fc=fill, ec="0.3", label=x) for x, fill in zip(tickets, ("0.3", "w"), strict=True)]
    figure.legend(handles=key, loc="outside lower center", ncols=2)
    return figure


choices = sorted({0.0, 0.2, 0.4, 0.6, 0.8, 1.0, desk.lam})
page.explore(
    draw_credit,
    choices,
    start=choices.index(desk.lam),
    label="λ",
    name="gae-credit",
    caption="The advantages of one ticket after a deep diagnosis (filled bars) and after a scan "
    f"(hollow bars), with γ = {desk.gamma:g} and a review worth {contrast:g}. Move the slider: "
    "the left panel never changes, and never tells the two diagnoses apart.",
    alt="Two bar charts of advantage by step. Under degenerate only the close has any.",
)
first = {name: each[0] for name, each in ticket_advantages("episodic", desk.lam).items()}
page.say(
    f"With λ = {desk.lam:g}, `episodic` puts going deep {first['Deep'] - first['Scanned']:.3f} "
    "ahead of the scan. That is the review's pay, multiplied by γλ once for each of the two steps "
    "between. Under `degenerate` the review's pay goes to the closing action, which did nothing "
    "to earn it."
)

# %% [markdown]
# Slide $\lambda$ to 0, and `episodic` is as blind as `degenerate`. In many tasks the forecast
# would carry the news back instead. Here it cannot, because no later observation shows whether the
# diagnosis was deep.
#
# ## Does it change what is learnt?
#
# We compare both values of the switch in two worlds: the usual one, where the review is worth
# little, and one where it is worth `contrast_share`.

# %%
VARIED = ["algorithm", "gae", "gamma", "lam", "delayed_share"]
shared = page.shared_settings(settings, VARIED, environment)
episodic = {"gae": "episodic", **given}
runs = gather(
    {
        "degenerate, usual": {},
        "episodic, usual": episodic,
        "degenerate, varied": {"delayed_share": contrast},
        "episodic, varied": episodic | {"delayed_share": contrast},
    },
    seeds,
    keep=["diagnosed", "traced"] if on_tickets else [],
    steps_per_configuration=steps_per_configuration,
    **shared,
)


# %% tags=["hide-input"]
def diagnoses(run: Run) -> pd.DataFrame:
    """The share of each step's copies that made a valid diagnosis, and that traced."""
    return pd.DataFrame({"valid": run.by_step("diagnosed"), "traced": run.by_step("traced")})


def traced_share(run: Run) -> float:
    counts = diagnoses(run).sum()
    return counts["traced"] / counts["valid"]


SHARES = {"usual": runs["degenerate, usual"][0].settings.delayed_share, "varied": contrast}
LATE = "Review" if on_tickets else "Late pay"
smooth = max(3, steps_per_configuration // 4)


def draw_tracing(axes: Axes, groups: dict[str, list[Run]]) -> None:
    for gae, group in groups.items():
        sums = [diagnoses(run).rolling(smooth, center=True, min_periods=1).sum() for run in group]
        curves = [100 * each["traced"] / each["valid"] for each in sums]
        band(axes, group[0].trace.steps, curves, gae, COLOUR[gae])
    axes.axhline(50, color="0.4", linestyle=":", label="The teacher")
    mark_shifts(axes, group[0].trace, names=False)


rows, height = (2, 5.2) if on_tickets else (1, 3.1)
figure, panels = page.subplots(rows, 2, height=height, sharex=True, sharey="row", squeeze=False)
for (world, share), column in zip(SHARES.items(), panels.T, strict=True):
    groups = {gae: runs[f"{gae}, {world}"] for gae in COLOUR}
    if on_tickets:
        draw_tracing(column[0], groups)
    learning_curves(column[-1], groups, COLOUR)
    column[0].set(title=f"{LATE} worth {share:g}")
    for name in list(column[-1].texts):  # too wide for half a page
        name.remove()
shown = "What the policy earns."
if on_tickets:
    lowest = min(np.nanmin(line.get_ydata()) for axes in panels[0] for line in axes.lines)
    panels[0, 0].set(ylabel="Deep diagnoses, %", ylim=(max(0, lowest - 20), 100))
    shown = f"How often it goes deep (above, smoothed over {smooth} steps) and what it earns."
panels[-1, 1].set_ylabel("")
page.legend(figure)
page.figure(
    figure,
    "gae-runs",
    caption=f"{shown} Vertical lines are shifts. {page.about_runs(runs['degenerate, usual'])}",
    alt="Panels of curves over training, with one curve for each value of gae in each panel.",
)
measures = {"Deep diagnoses": traced_share} if on_tickets else {}
measures["Mean reward"] = mean_reward
page.table(
    pd.DataFrame(
        {LATE: share, "gae": gae}
        | {name: interval(map(x, runs[f"{gae}, {world}"])) for name, x in measures.items()}
        for (world, share), gae in itertools.product(SHARES.items(), COLOUR)
    ),
    "gae-results",
    caption="Means over whole runs, with any 95% intervals. "
    + page.about_runs(runs["degenerate, usual"], bands=False),
    formats={LATE: "g"},
)

# %% [markdown]
# On tickets, the teacher of the {term}`supervised start` scans as often as it goes deep (the dotted
# line). Under `degenerate` the two earn the same advantage, so any drift from that line owes
# nothing to the review. The evidence for delayed credit is the distance between the two curves.

# %% tags=["hide-input"]
pairs = {world: (runs[f"episodic, {world}"], runs[f"degenerate, {world}"]) for world in SHARES}
change = {
    world: f"With the {LATE.lower()} worth {x:g}, `gae=episodic`" for world, x in SHARES.items()
}
page.effect("gae-effect", change["usual"], *pairs["usual"])
page.effect("gae-effect-delayed", change["varied"], *pairs["varied"])
tracing = {"gae-tracing": "usual", "gae-tracing-delayed": "varied"} if on_tickets else {}
for id, world in tracing.items():
    page.effect(
        id, change[world], *pairs[world], traced_share, "the share of deep diagnoses", margin=0.05
    )

# %% [markdown]
# Longer sight has a price. Under `episodic` a diagnosis is also credited with the luck of the
# remedy and the close, so its advantage is noisier. Where nearly all reward is paid at once,
# $r - V$ leaves out little but that noise. Which estimator wins depends on the task, and
# {doc}`when_quirks_matter` shows how.
#
# ## The claims
#
# Both checks give a real batch to PPO's own advantage step, after one update so that the forecasts
# are not all zero. Neither depends on this chapter's parameters.

# %% tags=["hide-input"]
with seeded_torch(0, 1):
    policy = supervised_start()
    batch = collect(Settings(), policy)
    PPO(policy, Settings()).update(batch)
    forecasts = PPO(policy, Settings()).behaviour_pass(batch.rows).values


def advantages(gae: str, gamma: float, lam: float) -> np.ndarray:
    return PPO(policy, Settings(gae=gae, gamma=gamma, lam=lam)).advantages(batch, forecasts)


r_minus_v = np.array([row.reward for row in batch.rows]) - np.array(forecasts.tolist())
grid = list(itertools.product([0.0, 0.5, 0.99, 1.0], repeat=2))
furthest = max(np.abs(advantages("degenerate", *pair) - r_minus_v).max() for pair in grid)
page.claim(
    "gae-degenerate",
    "Under `gae=degenerate` the advantages are r − V for every gamma and lam.",
    holds=furthest < 1e-12,
    evidence=f"Over {len(grid)} pairs of gamma and lam from 0 to 1, the largest difference from "
    f"r − V among {len(batch)} rows is {furthest:.2g}.",
)

base = advantages("episodic", 0.99, 0.95)
by_gamma = np.abs(advantages("episodic", 0.5, 0.95) - base).max()
by_lam = np.abs(advantages("episodic", 0.99, 0.5) - base).max()
page.claim(
    "gae-episodic",
    "Under `gae=episodic` both gamma and lam take effect.",
    holds=min(by_gamma, by_lam) > 0.01,
    evidence=f"On the same rows, lowering gamma from 0.99 to 0.5 moves an advantage by up to "
    f"{by_gamma:.3f}. Lowering lam from 0.95 to 0.5 moves one by up to {by_lam:.3f}.",
)

# %% [markdown]
# ## In your own work
#
# - Test that a parameter is alive before you tune it. Run one seed at $\gamma = 0$ and at
#   $\gamma = 1$. If every reward is the same in both, it is not.
# - To compare with the benchmark's baselines, keep `degenerate`, and do not report a $\gamma$ or a
#   $\lambda$ as if it had been used.
# - If your task pays only at an episode's end, $r - V$ gives the earlier steps no signal at all.
#   Use `episodic`.
# - Check that the lengths survive the whole way to the estimator. {doc}`hindsight_replay` shows
#   them getting lost with the switch on.
#
# ## What this does not show
#
# We chose how much of our world's reward is delayed, and we do not know the figure for the
# benchmark's tasks. So these runs cannot say what the collapse cost the paper's baselines.
#
# Nor do they show GAE at its best. We tuned nothing for `episodic`. And with an update every three
# steps, only about one diagnosis in three shares a batch with its own review. For the others the
# credit stops at the cut.
#
# ## Exercises
#
# ```{exercise}
# :label: gae-by-hand
#
# Take the episode that we worked by hand, with $\gamma = 1$ still, and set $\lambda = 1$. What are
# the three advantages? Answer with a list. Can you get them without the recursion?
# ```
#
# ```{solution-start} gae-by-hand
# :class: dropdown
# ```
#
# The later forecasts cancel in pairs. Each advantage is the sum of the rewards from that step on,
# less that step's forecast: $1.0 - 0.5$, $0.8 - 0.4$ and $0.6 - 0.3$.

# %%
undiscounted = estimate_advantages([0.2, 0.2, 0.6], [0.5, 0.4, 0.3], [3], gamma=1.0, lam=1.0)
page.answer(undiscounted, hint="Add up the surprises from each step to the end.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: gae-disguise
#
# One of the two parameters, set to 0, makes `episodic` give exactly $r - V$ whatever the other is.
# Which? Answer `"gamma"` or `"lam"`.
# ```
#
# ```{solution-start} gae-disguise
# :class: dropdown
# ```
#
# It is $\gamma$, which multiplies both terms that look ahead. With $\lambda = 0$ the next forecast
# is still in the surprise. So `degenerate` is a sound estimator for a discount of zero.

# %%
r, v = np.array([0.2, 0.2, 0.6]), np.array([0.5, 0.4, 0.3])
zeroed = {"gamma": (0.0, 0.9), "lam": (0.9, 0.0)}
same = [
    k for k, pair in zeroed.items() if np.allclose(estimate_advantages(r, v, [3], *pair), r - v)
]
page.answer(same[0], hint="Which terms of the recursion does each parameter multiply?")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: gae-silent-bug
#
# A batch holds two episodes of two steps, with rewards `[0, 0, 0, 1]` and every forecast 0. A
# colleague mends the collapse by passing `[len(rewards)]` for the lengths. Now $\gamma$ and
# $\lambda$ have an effect, and nothing raises. With $\gamma = 1$ and $\lambda = 0.5$, by how much
# is the first step's advantage too high? Answer with a number.
# ```
#
# ```{solution-start} gae-silent-bug
# :class: dropdown
# ```
#
# The first episode earned nothing, so its advantages should be 0. But the batch is now one long
# episode, and the second ticket's reward leaks back three steps: $0.5^3$.

# %%
leaky, right = (estimate_advantages([0, 0, 0, 1], [0] * 4, n, 1.0, 0.5) for n in ([4], [2, 2]))
page.answer(leaky[0] - right[0], hint="How many times is the last reward halved on its way back?")

# %% [markdown]
# ```{solution-end}
# ```
