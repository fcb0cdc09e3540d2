# %% [markdown]
# # EWC and its Fisher estimate
#
# A policy that learns a new configuration overwrites what it knew of the old one. Elastic weight
# consolidation resists that by holding on to the weights that mattered. But which weights
# mattered, and would you get the same answer if you asked twice?
#
# In the benchmark's code you would not, because some dropout stays on while it asks. The answer
# also leans towards episodes that went well, and covers only weights with a certain name.
#
# *Read first:* {doc}`../book/primer`, for LoRA and gradients.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# Runs of each variant. Unset, it is all that the record has, or 3 where they must be trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=6, le=10_000)] = 120
# The penalty's weight in the strong runs.
strong_penalty: Annotated[float, Field(ge=0, le=1e6)] = 10_000.0
# Decisions in each of the Fisher estimates that are plotted.
fisher_rows: Annotated[int, Field(ge=1, le=90)] = 90
# The task of the runs: a built-in one, or module:Name.
environment: Annotated[str, Field(min_length=1)] = "ticket_world"
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% [markdown]
# ## A spring on every weight
#
# At a {term}`shift`, {term}`EWC` ({ref}`Kirkpatrick and others <source-ewc>`) copies the weights
# $\theta$. Call the copy $\theta^*$, the *snapshot*, which the code names `anchor`. From then on
# EWC adds a penalty to PPO's loss, as if each weight $j$ were tied to its old value by a spring:
#
# $$
# \text{penalty} = \frac{s}{2} \sum_j F_j \, (\theta_j - \theta^*_j)^2 .
# $$ (ewc-penalty)
#
# The setting `ewc_strength` is $s$. The stiffness $F_j$ of each spring is the weight's
# {term}`Fisher information`. Take $N$ decisions from before the shift, each a prompt $x$ and a
# response $y$, and ask how sharply the response's log-probability depends on the weight:
#
# $$
# F_j = \frac{1}{N} \sum_{(x, y)}
# \left( \frac{\partial \log \pi_\theta(y \mid x)}{\partial \theta_j} \right)^2 .
# $$ (ewc-fisher)
#
# A weight on which the old behaviour hung gets a stiff spring. One that made no difference stays
# free to learn something new. Here are {eq}`ewc-fisher` and the sum in {eq}`ewc-penalty`.

# %%
from fidelity.algorithms import ewc
from fidelity_lab.book import page

page.listing(ewc.diagonal_fisher, ewc.weighted_square)

# %% tags=["hide-input"]
page.figure(
    page.flow_diagram(
        {
            "Past episodes": (0, 0, "from before\nthe shift"),
            "The draw": (0, 1, "favours those\nthat went well"),
            "The penalty": (1, 0, "pulls adapters to\ntheir snapshot"),
            "The Fisher": (1, 1, "noisy if dropout\nis left on"),
        },
        [
            ("Past episodes", "The draw", "at a shift"),
            ("The draw", "The Fisher", "squared gradients"),
            ("The Fisher", "The penalty", "stiffness"),
        ],
    ),
    "mechanism",
    caption="From past episodes to the penalty. Each of the last three boxes holds one of this "
    "chapter's behaviours.",
    alt="Four boxes in a chain: past episodes, the draw, the Fisher and the penalty.",
)

# %% [markdown]
# This form of the Fisher is **reconstructed**, as are its details: only the tokens that pass the
# {term}`gate` count, and each shift adds its estimate to the earlier ones and moves the snapshot.
#
# Making the estimate and moving the snapshot is called *consolidation*. Its timing is reconstructed
# too, and gives our EWC a privilege. **It is told when a shift has happened.** The policy never is,
# and a deployed system would have to detect shifts for itself.
#
# Kirkpatrick's EWC slows learning on the weights that mattered to earlier tasks. The benchmark's
# departs from it in what counts as mattering: the measure is noisy, episodes that went well count
# for more, and only adapters count at all.
#
# ## A case to work by hand
#
# Take a policy with one weight, which picks action 1 with probability $q = 1/(1 + e^{-\theta})$ and
# otherwise action 0. The gradient of the log-probability is $1 - q$ for action 1 and $-q$ for
# action 0. At $\theta = 0$ the policy is a fair coin, so these are $+0.5$ and $-0.5$, and $F$, the
# mean of their squares, is 0.25. The order matters: average the two gradients before squaring, and
# you get 0.
#
# If the weight then moves to 2, the sum in {eq}`ewc-penalty` is $0.25 \times 2^2 = 1$.

# %%
import torch

theta = torch.zeros((), requires_grad=True)
log_probs = [torch.sigmoid(theta).log(), (1 - torch.sigmoid(theta)).log()]
coin = ewc.diagonal_fisher(log_probs, {"theta": theta})

assert coin["theta"] == 0.25
assert ewc.weighted_square({"theta": theta + 2}, coin, anchor={"theta": theta}) == 1

# %% [markdown]
# ## Asking twice
#
# {term}`Dropout <dropout>` makes gradients random, so the original turns it off for the estimate,
# by switching off every `nn.Dropout` module (**reported**, {ref}`the fidelity notes
# <source-notes>`). That misses one kind. In Qwen and many other models, dropout on the attention
# weights is no module. It is a number passed to the attention function whenever the model is in
# training mode.

# %%
page.listing(ewc.fisher_mode)

# %% [markdown]
# The {term}`switch` is `fisher_dropout`, and `reference` is the original's behaviour. It is one of
# two switches whose default is *not* the original's; the other is LCM's `wire_prefix`. The default
# is `disabled`, since an estimate that does not repeat gives nobody a number to match.
#
# We give the {term}`supervised start` two updates, so that its {term}`adapters <adapter>` are in
# use. Then we estimate the Fisher twice under each value, with the same weights and the same
# decisions. The book's runs go through a faster forward pass of our own, but this is a claim about
# torch. So here the model runs through `transformers` and PEFT, with torch's own attention.

# %%
import numpy as np
import seaborn as sns

from fidelity.algorithms import EWC, PPO
from fidelity.policy import seeded_torch
from fidelity.settings import Settings
from fidelity.training import collect
from fidelity_lab.runs import supervised_start

with seeded_torch(0, 1):
    policy = supervised_start(Settings(forward_pass="transformers"))
    batch = collect(Settings(), policy)
    ppo = PPO(policy, Settings())
    for _ in range(2):
        ppo.update(batch)


def two_estimates(fisher_dropout: str, rows: int) -> np.ndarray:
    learner = EWC(policy, Settings(algorithm="ppo_ewc", fisher_dropout=fisher_dropout))
    with seeded_torch(0, 1):
        estimates = [learner.estimate_fisher(batch.rows[:rows]) for _ in range(2)]
    return np.array([torch.cat([f.flatten() for f in e.values()]).tolist() for e in estimates])


def disagreement(pair: np.ndarray) -> float:
    """The summed difference between two estimates, as a share of their mean sum."""
    return np.abs(pair[0] - pair[1]).sum() / pair.mean(axis=0).sum()


pairs = {mode: two_estimates(mode, fisher_rows) for mode in ("reference", "disabled")}
figure, panels = page.subplots(columns=2, sharex=True, sharey=True)
for axes, (mode, pair), colour in zip(panels, pairs.items(), ["C0", "C1"], strict=True):
    first, second = np.log10(pair[:, (pair > 0).all(axis=0)][:, ::3])
    sns.scatterplot(x=first, y=second, color=colour, s=6, linewidth=0, alpha=0.5, ax=axes)
    axes.set(title=f"fisher_dropout={mode}", xlabel="first estimate, log₁₀ F")
    print(f"Under {mode}, the two differ by {disagreement(pair):.0%} of their size.")
panels[0].set(ylabel="second estimate, log₁₀ F")
stiffer = pairs["reference"].sum() / pairs["disabled"].sum()

# %% tags=["hide-input"]
page.figure(
    figure,
    "two-fishers",
    caption=f"Two Fisher estimates from the same {page.count(fisher_rows, 'decision')}, with a dot "
    "for every third weight. One unit is a factor of ten. Under `reference` the springs are "
    f"{stiffer:.2f} times as stiff in total, which is like multiplying `ewc_strength` by as much.",
    alt="Two scatter plots of one estimate against another. The left is a cloud around the "
    "diagonal, and the right lies exactly on it.",
)

# %% [markdown]
# ## Which episodes are asked
#
# The $N$ decisions in {eq}`ewc-fisher` come from a pool of recent episodes, and not evenly. The
# draw has a *budget* of `fisher_episodes` episodes. It spends 40% of that on *solved* ones, and the
# rest on the whole pool, solved ones included (**reported**). If the pool is too small, it repeats
# episodes. We count an episode as solved when its rewards sum to more than `solved_threshold`
# (**reconstructed**).

# %%
page.listing(ewc.stratified_draw)

# %% [markdown]
# So if a share $p > 0$ of the pool is solved, the share in the draw is about
#
# $$
# 0.4 + 0.6\,p .
# $$ (ewc-share)
#
# The lean is defensible, since good behaviour is what we want to keep. But it makes $F$ depend on
# the reward, which {eq}`ewc-fisher` does not mention. And it is greatest when solved episodes are
# rare: a single one fills 40% of the draw.
#
# ## Which weights are held
#
# By default, `parameter_scope=lora_only`, EWC holds the weights with `lora_` in their names, which
# is how the PEFT library names {term}`LoRA` adapters. A model without adapters has none. The
# penalty would be an empty sum, and the run would be plain PPO under another name, so the library
# refuses to start (**reported**). The other value, `all`, holds every trainable weight
# (**reconstructed**). With adapters, that adds less than you might think.

# %%
everything = EWC(policy, Settings(algorithm="ppo_ewc", parameter_scope="all"))
with seeded_torch(0, 1):
    fisher = everything.estimate_fisher(batch.rows[:12])
adapters = ewc.parameters_in_scope(policy, "lora_only")

print(f"lora_only holds {sum(x.numel() for x in adapters.values()):,} weights. all adds:")
for name in sorted(fisher.keys() - adapters.keys()):
    print(f"  {name}: {fisher[name].numel()}, whose largest Fisher is {fisher[name].max():g}")

# %% [markdown]
# The {term}`value` head forecasts rewards and plays no part in $\pi_\theta$, so its springs have no
# stiffness. With adapters, then, both scopes train alike. The switch matters only without them.
#
# ## Does it hold, and at what price?
#
# We train plain PPO, EWC at the task's usual strength, and EWC with a strong penalty. Unless we say
# otherwise, there is no dropout in the Fisher.

# %%
from fidelity_lab.runs import Run, gather
from fidelity_lab.tidy import effects_frame, rewards_frame, scores_frame, t_interval, updates_frame

VARIED = ["algorithm", "ewc_strength", "fisher_dropout"]
shared = page.shared_settings(settings, VARIED, environment)
shared = shared | {"steps_per_configuration": steps_per_configuration}
variants = {
    "ppo": {},
    "ppo_ewc": {"algorithm": "ppo_ewc"},
    "strong": {"algorithm": "ppo_ewc", "ewc_strength": strong_penalty},
}
runs = gather(variants, seeds, keep=["updates"], **shared)
log = updates_frame({name: runs[name] for name in ("ppo_ewc", "strong")})

look = {"hue": "variant", "palette": page.COLOURS | {"strong": "C1"}, "errorbar": t_interval}
figure, (above, below) = page.subplots(2, height=4.8, sharex=True)
sns.lineplot(rewards_frame(runs), x="step", y="reward", ax=above, **look)
sns.lineplot(log, x="step", y="distance_from_anchor", ax=below, **look)
page.mark_shifts(above, runs["ppo"][0].trace)
page.mark_shifts(below, runs["ppo"][0].trace, names=False)
page.legend(figure)

_, shifted, *_ = runs["ppo"][0].trace.occurrences
moved = log[log["step"] < shifted.stop].groupby(["variant", "seed"])["distance_from_anchor"].last()

# %% tags=["hide-input"]
from fidelity.statistics import interval

usual, second = runs["ppo_ewc"][0].settings, page.plain(shifted.label)
where = f"On {page.plain(environment)}, with the {page.plain(usual.schedule)} schedule."
page.figure(
    figure,
    "ewc-curves",
    caption=f"PPO, and EWC at strengths of {usual.ewc_strength:,g} and {strong_penalty:,g}. Below "
    "the reward is the weights' distance from the snapshot, which is set anew at each shift. Until "
    f"the first shift all three are the same. {where} {page.about_runs(runs['ppo'])}",
    alt="Three learning curves above two curves of the weights' distance from the snapshot, which "
    "start from zero at each shift.",
)
page.finding(
    "ewc-holds-weights",
    f"In *{second}* the weights move {interval(moved['strong']):.2f} from the snapshot under EWC "
    f"at strength {strong_penalty:,g}, and {interval(moved['ppo_ewc']):.2f} at the usual strength.",
    method=f"{where} {page.about_runs(runs['ppo'], bands=False)}",
)

# %%
strong = f"Beside PPO, EWC at strength {strong_penalty:,g}"
page.effect("ewc-reward", "Beside PPO, EWC at its default strength", runs["ppo_ewc"], runs["ppo"])
page.effect(
    "ewc-price",
    strong,
    runs["strong"],
    runs["ppo"],
    measure=lambda run: run.trace.rewards[shifted.start : shifted.stop].mean(),
    what="the mean reward in the second configuration",
)

# %% [markdown]
# Reward mixes all of a policy's decisions. On tickets we can watch the few that matter: two kinds
# of failure need one remedy in `baseline` and another in `edi_spike`. A policy that keeps its old
# behaviour should get those *contested* tickets right the moment `baseline` returns. This part
# always runs on tickets as we set them up.

# %%
import pandas as pd

steps, edge = steps_per_configuration, min(10, steps_per_configuration)
keep = ["contested", "contested_right"]
tickets = gather(variants, seeds, keep=keep, steps_per_configuration=steps)


def contested(run: Run, start: int) -> float:
    """The share of contested tickets that got the right remedy, in the steps from `start`."""
    window = slice(start, start + edge)
    return run.by_step("contested_right")[window].sum() / run.by_step("contested")[window].sum()


moments = {
    "end of\nbaseline": steps - edge,
    "end of\nedi_spike": 2 * steps - edge,
    "start of\nthe revisit": 2 * steps,
}
right = pd.DataFrame(
    {"variant": name, "moment": moment, "share right": contested(run, start)}
    for name, group in tickets.items()
    for run in group
    for moment, start in moments.items()
)
figure, axes = page.subplots(height=3)
sns.barplot(right, x="moment", y="share right", ax=axes, **look)
axes.set(xlabel="", ylim=(0, 1))
page.legend(figure)

page.effect(
    "ewc-holds-behaviour",
    strong,
    tickets["strong"],
    tickets["ppo"],
    measure=lambda run: contested(run, 2 * steps),
    what="the share of contested remedies right as `baseline` returns",
    margin=0.05,
)

# %% tags=["hide-input"]
page.figure(
    figure,
    "contested-remedies",
    caption="The share of contested tickets given the remedy that was right at the time, over "
    f"{edge} steps: what was learnt, whether the new remedies replaced it, and what was still "
    f"there. Lines are 95% intervals. {page.about_runs(tickets['ppo'], bands=False)}",
    alt="Three groups of bars, one for each moment, with a bar for each variant.",
)

# %% [markdown]
# ### The trade, across strengths
#
# A spring can be too weak to hold anything, or so stiff that nothing new is learnt. To see the
# whole trade, we freeze the policy at each shift and score it on each configuration. That gives
# {term}`snapshot forgetting`, and what is *learnt*: the score on each later configuration as its
# visit ends. We set the protocol's {term}`forgetting` beside them. This needs a schedule
# with a revisit, and on a task that has none it shows nothing.

# %%
from fidelity_lab.experiments import design
from fidelity_lab.experiments.pairs import gather_pairs

strengths = {x: pair.under(**shared) for x, pair in design.ewc_strengths(environment).items()}
against_ppo = gather_pairs(strengths, seeds)
plain_ppo = against_ppo[100].reference
points = {"PPO": plain_ppo} | {f"{x:,}": sides.changed for x, sides in against_ppo.items()}
FORGETTING = {"snapshot_forgetting": "snapshots", "forgetting": "protocol"}
trade = scores_frame(points, [*FORGETTING, "snapshot_learning"], by="strength")

if revisits := trade.notna().all(axis=None):
    forgot = trade.rename(columns=FORGETTING).melt("strength", FORGETTING.values(), "by")
    marks = {"x": "strength", "errorbar": t_interval, "marker": "o", "sort": False}
    figure, (above, below) = page.subplots(2, height=4.4, sharex=True)
    sns.lineplot(forgot, y="value", hue="by", palette=["C1", "C7"], ax=above, **marks)
    sns.lineplot(trade, y="snapshot_learning", color="C2", ax=below, **marks)
    above.axhline(0, color="0.7", linewidth=0.8, zorder=0)
    above.set(ylabel="forgetting")
    below.set(xlabel="EWC's strength", ylabel="learnt after a shift")
    page.legend(figure)

# %% tags=["hide-input"]
if revisits:
    page.figure(
        figure,
        "ewc-trade",
        caption="What is forgotten, above, and what is learnt in a new configuration, below, as "
        f"the penalty grows. The default is {usual.ewc_strength:g}. On {page.plain(environment)}, "
        f"with the {page.plain(plain_ppo[0].settings.schedule)} schedule. "
        + page.about_runs(plain_ppo),
        alt="Two panels against EWC's strength: forgetting by two measures, and the score on the "
        "configuration after the shift.",
    )


# %%
def judge_forgetting(name: str, comparisons: dict, subject: str, summary: str) -> None:
    effects = effects_frame(comparisons, list(FORGETTING), by="strength")
    ids = [f"{name}-{way}-{x}" for x in comparisons for way in FORGETTING.values()]
    page.effects(effects, ids, "At strength {strength:,}, " + subject, summary)


if revisits:
    summary = "What EWC at each strength does to snapshot forgetting, and to the protocol's."
    judge_forgetting("ewc-forgetting", against_ppo, "EWC", summary)
    page.effects(
        effects_frame(against_ppo, "snapshot_learning", by="strength"),
        "ewc-learning-{strength}",
        "At strength {strength:,}, EWC",
        "What EWC at each strength does to learning after a shift.",
    )

# %% tags=["hide-input"]
from fidelity_lab.book.page.every_task import from_the_record

others = {(k, x): p for k in design.AUDITED[1:] for x, p in design.ewc_strengths(k).items()}
with from_the_record():
    by, measures = ["task", "strength"], ["snapshot_forgetting", "snapshot_learning", "forgetting"]
    frame = effects_frame(gather_pairs(others), measures, by=by)
    page.table(
        frame.assign(change=frame["by_seed"].map(interval)).pivot(
            index=by, columns="measure", values="change"
        ),
        "ewc-trade-elsewhere",
        caption="The same changes from plain PPO on the warehouse tasks as we set them up, with "
        f"95% intervals. Each has {frame['seeds'][0]} seeds from the record.",
        formats="+.3f",
    )

# %% [markdown]
# A price is to be expected. The prompt never names the configuration, so a contested ticket looks
# much the same in both, and one set of weights can hardly give both answers. EWC can choose which
# configuration to be wrong in. To be right in both, a policy has to know which one it is in, and
# that is the idea of {doc}`lcm_latent`.
#
# Does the original's noisy estimate hold any less? We try it at a strength of 100, and at one
# where the springs do more.

# %%
if revisits:
    noisy = design.fisher_dropout(environment).under(**shared)
    sides = gather_pairs({x: noisy.under(ewc_strength=x) for x in (100, 1000)}, seeds)
    summary = "What dropout in the Fisher does to the two forgettings, at each strength of EWC."
    judge_forgetting("fisher-forgetting", sides, "`fisher_dropout=reference`", summary)

# %% tags=["hide-input"]
page.every_task("fisher_dropout")
page.every_task("ppo_ewc")

# %% [markdown]
# ## The claims
#
# Each check uses a fixed small case, so it does not depend on this chapter's parameters.

# %% tags=["hide-input"]
from fidelity.algorithms import Row
from fidelity.errors import UserError
from fidelity.policy import Policy, embedded_model


def starts(policy: Policy, scope: str) -> bool:
    try:
        EWC(policy, Settings(algorithm="ppo_ewc", parameter_scope=scope))
    except UserError:
        return False
    return True


with seeded_torch(0, 1):
    bare = Policy(embedded_model(policy.tokenizer), policy.tokenizer)
tried = [starts(bare, "lora_only"), starts(bare, "all"), starts(policy, "lora_only")]
page.claim(
    "ewc-scope-raises",
    "Under `lora_only`, a model without adapters raises an error before any training.",
    holds=tried == [False, True, True],
    evidence="Without adapters EWC {} under `lora_only` and {} under `all`. With adapters it {} "
    "under `lora_only`.".format(*("starts" if started else "raises" for started in tried)),
)

noisy, steady = (
    [disagreement(two_estimates(mode, rows)) for rows in (4, 64)]
    for mode in ("reference", "disabled")
)
page.claim(
    "fisher-dropout",
    "Two `reference` estimates differ substantially, and two `disabled` ones are equal.",
    holds=noisy[0] > 0.1 and noisy[1] > 0 and max(steady) == 0,
    evidence="Through `transformers`, PEFT and torch's own attention, two `reference` estimates "
    f"differ by {noisy[0]:.0%} of their size on the same "
    f"4 decisions, and by {noisy[1]:.0%} on 64, so how substantial it is depends on the sample. "
    f"Under `disabled` they differ by {max(steady):.0%}.",
)


class Watched(EWC):
    """Notes what a consolidation asks about, in place of answering."""

    def estimate_fisher(self, rows: list[Row]) -> dict[str, torch.Tensor]:
        self.solved_share = np.mean([row.reward == 1 for row in rows])
        return {}


shares = {}
for count in (10, 50):
    watched = Watched(policy, Settings(algorithm="ppo_ewc", fisher_episodes=10_000))
    watched.pool.extend([Row([0], [0], float(i < count), True)] for i in range(100))
    watched.shifted()
    shares[count / 100] = watched.solved_share
page.claim(
    "fisher-is-reward-weighted",
    "The draw over-weights solved episodes: a share p in the pool becomes about 0.4 + 0.6p.",
    holds=all(abs(share - (0.4 + 0.6 * p)) < 0.02 for p, share in shares.items()),
    evidence=f"Pools that are 10% and 50% solved give draws that are {shares[0.1]:.1%} and "
    f"{shares[0.5]:.1%} solved. The formula gives 46% and 70%.",
)

# %% [markdown]
# ## In your own work
#
# - Estimate the Fisher twice on the same rows. If the answers differ, call `eval()` on the whole
#   model and not just on its dropout modules.
# - Watch `penalty` and `distance_from_anchor` in the update log. A penalty of 0 after a shift means
#   that nothing is being held.
# - Do not carry `ewc_strength` over from another implementation. Its meaning depends on the size of
#   $F$, and so on the dropout, the draw and the tokens that count.
# - Report the reward in the new configuration beside {term}`forgetting`. A policy that cannot learn
#   forgets nothing.
#
# ## What this does not show
#
# Our embedded model has attention dropout because we gave it some. In a model that ships without
# it, both values of `fisher_dropout` agree; see {doc}`pretrained_model`. The strengths and the
# budget are ours. So is the direct conflict between remedies, which is hard on EWC: it should do
# better where a new configuration adds to the old one without contradicting it.
#
# ## Exercises
#
# ```{exercise}
# :label: ewc-two-springs
#
# Two weights have Fisher values 4 and 0.01. Since the shift, the first has moved by 0.1 and the
# second by 1. With $s = 100$, what does each add to the penalty? Answer with a list of two numbers.
# ```
#
# ```{solution-start} ewc-two-springs
# :class: dropdown
# ```
#
# By {eq}`ewc-penalty`, $50 \times 4 \times 0.1^2$ and $50 \times 0.01 \times 1^2$. The weight that
# moved a tenth as far costs four times as much.

# %%
costs = [100 / 2 * stiffness * move**2 for stiffness, move in [(4, 0.1), (0.01, 1)]]
page.answer(costs, hint="Square the move, and do not forget the half.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: ewc-silent-bug
#
# Find the silent bug. To save time, a colleague makes one backward pass for the whole batch:
#
#     torch.stack(log_probs).mean().backward()
#     fisher = theta.grad.square()
#
# For the fair coin above, with actions 1, 1, 1 and 0, what is their estimate, and what is the right
# one? Answer with a list of two numbers.
# ```
#
# ```{solution-start} ewc-silent-bug
# :class: dropdown
# ```
#
# They square the mean gradient, $(3 \times 0.5 - 0.5)/4 = 0.25$, where they should average the
# squares. The gradients of a policy's own samples average to zero, so the larger their batch, the
# weaker their EWC.

# %%
actions = torch.tensor([1.0, 1.0, 1.0, 0.0])
samples = [torch.distributions.Bernoulli(logits=theta).log_prob(action) for action in actions]
(mean_gradient,) = torch.autograd.grad(torch.stack(samples).mean(), theta, retain_graph=True)
right = ewc.diagonal_fisher(samples, {"theta": theta})["theta"]
page.answer([mean_gradient.item() ** 2, right.item()], hint="Each gradient is +0.5 or −0.5.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: ewc-rescaled
#
# A quarter of the pool is solved. What share of the draw is solved? You then divide all rewards by
# ten and leave `solved_threshold` alone, so that no episode passes it. What share of the draw do
# those same good episodes make up now? Answer with a list of two numbers.
# ```
#
# ```{solution-start} ewc-rescaled
# :class: dropdown
# ```
#
# The first is {eq}`ewc-share`. With nothing solved the whole budget goes to the whole pool, and the
# draw is even. So a change of units has changed the Fisher.

# %%
good, rng = np.arange(100) < 25, np.random.default_rng(0)
draws = [ewc.stratified_draw(passes, 200_000, rng) for passes in (good, np.zeros(100, bool))]
page.answer(
    [round(good[draw].mean().item(), 2) for draw in draws],
    hint="Where does the reserved 40% go when nothing is solved?",
)

# %% [markdown]
# ```{solution-end}
# ```
