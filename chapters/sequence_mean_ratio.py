# %% [markdown]
# # One ratio for a whole response
#
# PPO's clip is meant to stop an update from pushing any decision much more than 20% from where it
# was. Yet one token can become twice as likely, and the clip never notices. How?
#
# The benchmark averages over a response's tokens first, and clips the average. A token that moves a
# long way is diluted by the ones that stay, or cancelled by one that moves the other way.
#
# *Read first:* {doc}`../book/primer`, for PPO, and {doc}`degenerate_gae`, for the advantage.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# How far the ratio may move from 1, in the examined update and in the runs. Unset: the task's own.
clip: Annotated[float | None, Field(gt=0, le=0.9)] = None
# Passes over the batch in the one update that is examined token by token.
epochs: Annotated[int, Field(ge=1, le=50)] = 8
# Runs of each variant. Unset, it is all that the record has, or 3 where they must be trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# The task of the runs: a built-in one, or module:Name.
environment: Annotated[str, Field(min_length=1)] = "ticket_world"
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% [markdown]
# ## The ratio and the clip
#
# {term}`PPO` ({ref}`Schulman and others <source-ppo-paper>`) takes several gradient steps on one
# batch, so the policy $\pi_\theta$ soon differs from the policy $\pi_{\text{old}}$ that wrote the
# responses. The {term}`importance ratio` $\rho$ says how much likelier a response has become. With
# the {term}`advantage` $A$, PPO maximises
#
# $$
# \min\bigl(\rho A,\ \operatorname{clip}(\rho, 1 - \varepsilon, 1 + \varepsilon)\, A\bigr).
# $$ (ratio-objective)
#
# A good response is rewarded for growing likelier until $\rho$ passes $1 + \varepsilon$, and a bad
# one for growing rarer until $\rho$ falls under $1 - \varepsilon$. Past that point the objective is
# flat and gives no gradient. We say that the {term}`clip` *fires*, and *silences* the response.
#
# But a response $y$ to a prompt $x$ is a string of {term}`tokens <token>` $y_i$, and each has a
# ratio of its own. The ratio in the primer is the product of those, which swings wildly on a long
# response. So let $G$ be the tokens that are trained, by default those of the JSON answer
# ({doc}`action_tokens`), and take one of two other candidates for $\rho$:
#
# $$
# \rho_i = \frac{\pi_\theta(y_i \mid x, y_{<i})}{\pi_{\text{old}}(y_i \mid x, y_{<i})},
# \qquad
# \bar\rho = \exp\Bigl(\frac{1}{|G|} \sum_{i \in G} \log \rho_i\Bigr).
# $$ (ratio-two-kinds)
#
# The first is one token's ratio, and the second is the geometric mean of them all. PPO has one
# ratio for each action, so it would use the first if a token is an action, and the product if a
# response is. The benchmark's mean is neither. Here are {eq}`ratio-two-kinds` and
# {eq}`ratio-objective` in the library, where `gate` marks the tokens of $G$.

# %% tags=["remove-input"]
import math

import numpy as np
import pandas as pd
import torch

from fidelity.algorithms import PPO
from fidelity.algorithms.objective import clip_fraction, clipped_objective, importance_ratio
from fidelity.policy import seeded_torch
from fidelity.settings import Settings
from fidelity.statistics import Interval, interval
from fidelity.training import collect
from fidelity_lab.book import page
from fidelity_lab.book.page.curves import clipping_figure
from fidelity_lab.book.page.plots import shade_clip
from fidelity_lab.runs import Run, gather, supervised_start

page.listing(importance_ratio, clipped_objective)

# %% tags=["hide-input"]
page.figure(
    page.flow_diagram(
        {
            "Tokens' ratios": (0, 0, "2, 1 and 0.5"),
            "Clip on each": (0, 1, "2 and 0.5\nare outside"),
            "Their mean": (1, 0, "geometric:\nexactly 1"),
            "One clip": (1, 1, "1 is inside"),
        },
        [
            ("Tokens' ratios", "Clip on each", "per\ntoken"),
            ("Tokens' ratios", "Their mean", "by default"),
            ("Their mean", "One clip", ""),
        ],
        hidden=["Clip on each"],
    ),
    "mechanism",
    caption="Three tokens under each kind of ratio, with a clip of 0.2. The default never sees "
    "that two have moved.",
    alt="Three token ratios go either to a clip on each, or to their mean and then to one clip.",
)

# %% [markdown]
# The {term}`switch` is `ratio`. Its default, `sequence_mean`, clips $\bar\rho$ once for the
# response, and is **reported** ({ref}`the notes <source-notes>`). The alternative, `per_token`,
# clips each $\rho_i$ and averages afterwards. That is **reconstructed**, as is our usual
# $\varepsilon$ of 0.2.
#
# ## A case to work by hand
#
# A response of four tokens has an advantage of 1. One token has become twice as likely, one half as
# likely, and two have not moved:
#
# $$
# \bar\rho = (2 \times 0.5 \times 1 \times 1)^{1/4} = 1.
# $$
#
# To `sequence_mean` nothing has happened, and the next step pushes all four tokens up again. Under
# `per_token` the first is held at 1.2. The second has moved the wrong way, which the clip never
# excuses, so the objective is $(1.2 + 0.5 + 1 + 1)/4 = 0.925$.

# %%
log_ratio = torch.tensor([[2.0, 0.5, 1.0, 1.0]]).log()
gate, advantage = torch.ones(1, 4, dtype=torch.bool), torch.ones(1)

for kind, objective, fired in [("sequence_mean", 1.0, 0.0), ("per_token", 0.925, 0.25)]:
    ratio = importance_ratio(log_ratio, gate, kind)
    assert np.isclose(clipped_objective(ratio, advantage, gate, clip=0.2), objective)
    assert np.isclose(clip_fraction(ratio, advantage, gate, clip=0.2), fired)

# %% [markdown]
# ## On real responses
#
# Real tokens need not cancel so neatly, because dilution is enough. Most of an answer is JSON
# punctuation, which the policy is already sure of. If one token moves and the rest stay, then
# $\bar\rho = \rho_i^{1/|G|}$, and the clip lets that token roam over
#
# $$
# (1 - \varepsilon)^{|G|} \le \rho_i \le (1 + \varepsilon)^{|G|}.
# $$ (ratio-room)
#
# To see the dilution, take one batch from the {term}`supervised start`, make one {term}`update`,
# and score the same responses before and after. We score with {term}`dropout` off, so that every
# change is learning. A run's usual two {term}`epochs <epoch>` may leave every token inside the
# clip, so this chapter's `epochs` is set higher, to push them to where the clip matters.

# %%
given = {} if clip is None else {"clip": clip}
examined = Settings(epochs=epochs, **given)
epsilon = examined.clip
with seeded_torch(0, 1):
    ppo = PPO(supervised_start(), examined)
    batch = collect(examined, ppo.policy)
    before = ppo.behaviour_pass(batch.rows)
    ppo.update(batch)
    drift = ppo.behaviour_pass(batch.rows).log_probs - before.log_probs

by_token = importance_ratio(drift, before.gate, "per_token").cpu().numpy()
by_response = importance_ratio(drift, before.gate, "sequence_mean").cpu().numpy()[:, 0]

# %% tags=["hide-input"]
BLUE, RED = page.COLOURS["reference"], page.COLOURS["switched"]
gated = before.gate.cpu().numpy()
furthest = by_token[np.arange(len(batch)), np.abs(np.log(by_token)).argmax(axis=1)]
inside = np.abs(by_response - 1) <= epsilon
hidden = inside & (np.abs(by_token - 1) > epsilon).any(axis=1)
shown = int(np.argmax(np.abs(np.log(furthest)) + 1e3 * hidden + 1e2 * gated.any(axis=1)))
spelt = ppo.policy.tokenizer.convert_ids_to_tokens(list(batch.rows[shown].response))
places = np.flatnonzero(gated[shown])

figure, (left, right) = page.subplots(columns=2, height=3.5, sharey=True, width_ratios=[1.1, 1])
for axes in (left, right):
    shade_clip(axes.axhspan, epsilon)
left.vlines(places, 1, by_token[shown, places], color=RED, linewidth=1)
left.plot(places, by_token[shown, places], "o", color=RED, label="A token's ratio")
left.axhline(by_response[shown], color=BLUE, label="The response's ratio")
left.set_xticks(places, [spelt[i] for i in places], size=8.5)
left.set_xlabel("Its trained tokens")
left.set(title="One response", ylabel="Ratio after the update", yscale="log")
order = np.argsort(by_response)
right.plot(furthest[order], "o", color=RED, markersize=3)
right.plot(by_response[order], color=BLUE)
right.set(title="Every response, with its furthest token", xlabel="Responses, in order of ratio")
page.legend(figure)
page.figure(
    figure,
    "ratio-drift",
    caption=f"Ratios after one update of {page.count(epochs, 'epoch')}, on a logarithmic scale. "
    f"Of {len(batch)} responses, {inside.sum()} have a ratio inside the clip, and {hidden.sum()} "
    "of those hold a token outside it. The left panel picks the plainest case.",
    alt="Token ratios as dots and response ratios as a line, against the band of the clip. "
    "The line stays much nearer to 1 than the dots.",
)
size = int(np.median(gated.sum(axis=1)))
page.say(
    f"In the response on the left one token has a ratio of {furthest[shown]:.3g}, and the clip "
    f"sees {by_response[shown]:.3g}. A typical answer here has {size} trained tokens, so the "
    f"token that names the action may fall by {1 - (1 - epsilon) ** size:.0%} or rise by "
    f"{(1 + epsilon) ** size - 1:,.0%} before the clip fires. "
    "A longer answer would give it more room."
)

# %% [markdown]
# ## The same ratio, with another clip
#
# A mean ratio is not a mistake in itself. Group sequence policy optimisation
# ({ref}`GSPO <source-gspo>`), a **published** method for training language models, uses the same
# ratio on purpose. But it pairs it with a far smaller clip: 0.0003 below 1 and 0.0004 above. A mean
# moves much less than its furthest token, so a width that suits tokens is loose for a mean.

# %% tags=["hide-input"]
outside_gspo = (by_response < 1 - 0.0003) | (by_response > 1 + 0.0004)
page.say(
    f"After the update above, {(~inside).sum()} of the {len(batch)} responses lie outside our "
    f"clip of {epsilon:g}, and {outside_gspo.sum()} lie outside GSPO's. That does not make GSPO's "
    "width right for our short answers and large steps. It shows that the ratio and the width "
    "have to be chosen together."
)

# %% [markdown]
# ## How often does the clip fire?
#
# Now train with each ratio. At every gradient step the update log records the share of trained
# tokens that lose their gradient to the clip. It also records what the other ratio would have done
# with the same numbers.
#
# By default dropout is on during an update, and that moves ratios too ({doc}`old_policy_pass`). So
# a third variant turns it off.

# %%
VARIED = ["algorithm", "ratio", "old_policy_pass", "clip"]
shared = page.shared_settings(settings, VARIED, environment)
runs = gather(
    {
        "sequence_mean": {},
        "per_token": {"ratio": "per_token"},
        "sequence_mean, no dropout": {"old_policy_pass": "eval"},
    },
    seeds,
    keep=["updates"],
    steps_per_configuration=steps_per_configuration,
    **given,
    **shared,
)

# %% tags=["hide-input"]
colours = {"sequence_mean": BLUE, "per_token": RED}
clipping_figure(runs, "ratio-runs", "Reward under each ratio.", colours)


def percent(group: list[Run], column: str) -> Interval:
    return interval(100 * run.updates[column].mean() for run in group)


fired = {
    name: {kind: percent(group, f"clipped_{kind}") for kind in colours}
    for name, group in runs.items()
}
page.table(
    pd.DataFrame(
        {
            "Trained with": name,
            "Clipped by the mean, %": fired[name]["sequence_mean"],
            "Clipped by token, %": fired[name]["per_token"],
        }
        for name in runs
    ),
    "ratio-clip-rates",
    caption="The share of trained tokens that each kind of clip silences, or would have. Means "
    f"over whole runs, with any 95% intervals. {page.about_runs(runs['per_token'], bands=False)}",
    formats=".2f",
)

# %% [markdown]
# Two effects pull against each other in that table. The mean is harder to push outside the clip.
# But when it does go, it takes every token of the response with it, punctuation and all, where the
# other clip takes only the token that moved. So a looser clip need not silence fewer tokens.

# %% tags=["hide-input"]
noisy, quiet = fired["sequence_mean"], fired["sequence_mean, no dropout"]
page.finding(
    "ratio-clip-rate",
    f"In default runs the clip on the mean silences {noisy['sequence_mean'].mean:.2f}% of trained "
    f"tokens, where a clip on each token would silence {noisy['per_token'].mean:.2f}%.",
    method=f"Without dropout the figures are {quiet['sequence_mean'].mean:.2f}% and "
    f"{quiet['per_token'].mean:.2f}%. The table above has their intervals. "
    + page.about_runs(runs["per_token"], bands=False),
)
page.effect("ratio-effect", "`ratio=per_token`", runs["per_token"], runs["sequence_mean"])
wildest = {
    kind: pd.concat(run.updates for run in runs[kind])["first_ratio_error"].median()
    for kind in colours
}
page.say(
    "Read that result with dropout in mind. Before an update has moved any weight, the furthest "
    f"ratio in a minibatch is typically {wildest['sequence_mean']:,.2f} from 1 under "
    f"`sequence_mean`, and {wildest['per_token']:,.2f} from 1 under `per_token` (medians over "
    "updates). A large ratio with a negative advantage is never clipped, so one unlucky token can "
    "take over a gradient step. Averaging damps that noise along with the real drift."
)

# %% [markdown]
# ## The claim
#
# The check takes one real response, and edits PPO's record of it so that one token seems to have
# become three times as likely and another a third as likely. Then it asks PPO's own gradient step
# what the clip saw. It does not depend on this chapter's parameters.


# %% tags=["hide-input"]
def step_after_drift(kind: str) -> dict[str, float]:
    ppo = PPO(supervised_start(), Settings(ratio=kind))
    old = ppo.behaviour_pass(
        [next(r for r, g in zip(batch.rows, gated, strict=True) if g.sum() > 1)]
    )
    up, down = old.gate[0].nonzero()[:2, 0]
    old.log_probs[0, up] -= math.log(3)
    old.log_probs[0, down] += math.log(3)
    return ppo.descend(old, advantages=old.values.new_ones(1), returns=old.values.new_zeros(1))


with seeded_torch(0, 1):
    mean, each = step_after_drift("sequence_mean"), step_after_drift("per_token")
page.claim(
    "ratio-clips-the-mean",
    "Tokens can drift far outside the clip while the sequence ratio stays inside it.",
    holds=mean["ratio_error"] < 0.2 < each["ratio_error"]
    and mean["clipped"] == 0 < each["clipped"],
    evidence=f"With token ratios of 3 and 1/3 and a clip of 0.2, `sequence_mean` sees a ratio "
    f"{mean['ratio_error']:.3f} from 1 and clips {mean['clipped']:.0%} of the tokens. `per_token` "
    f"sees one {each['ratio_error']:.3f} from 1 and clips {each['clipped']:.0%}.",
)

# %% [markdown]
# ## In your own work
#
# - Report the kind of ratio beside $\varepsilon$. The same 0.2 is a different limit under each.
# - Log the furthest token's ratio as well as the share clipped. A clip that seldom fires may mean
#   small steps, or a clip that cannot see them.
# - Under `sequence_mean`, a change of tokenizer or answer format changes $|G|$, and with it the
#   room in {eq}`ratio-room`.
# - Look at the noise in your ratios before you switch to `per_token`.
#
# ## What this does not show
#
# Our answers have one token that matters, and our tiny model is easily shaken by dropout. Both
# shape the comparison, and we did not train `per_token` without dropout to take them apart. We kept
# one learning rate and one clip for both ratios. Nothing here tests GSPO, which differs from PPO in
# more than its ratio.
#
# ## Exercises
#
# ```{exercise}
# :label: ratio-room-for-one
#
# An answer has 20 trained tokens and a positive advantage, and $\varepsilon = 0.2$. Only one token
# moves. How many times likelier can it become before `sequence_mean` clips? Answer with the nearest
# whole number.
# ```
#
# ```{solution-start} ratio-room-for-one
# :class: dropdown
# ```
#
# By {eq}`ratio-room` it is $1.2^{20}$. A token that starts with a probability of 3% can become
# certain without the clip firing.

# %%
page.answer(round(1.2**20), hint="The clip sees the twentieth root of that token's ratio.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: ratio-which-fire
#
# Four tokens have ratios 2, 0.5, 0.7 and 1, and their response has an advantage of −1. With
# $\varepsilon = 0.2$, what share of them loses its gradient under `sequence_mean`, and what share
# under `per_token`? Answer with a list of two numbers from 0 to 1.
# ```
#
# ```{solution-start} ratio-which-fire
# :class: dropdown
# ```
#
# The mean is $0.7^{1/4} \approx 0.91$, which is inside. Token by token, a negative advantage is
# clipped only below 0.8, so 0.5 and 0.7 are silenced. The token at 2 keeps its whole gradient.

# %%
moved, everything = torch.tensor([[2.0, 0.5, 0.7, 1.0]]).log(), torch.ones(1, 4, dtype=torch.bool)
shares = [
    clip_fraction(importance_ratio(moved, everything, kind), -torch.ones(1), everything, 0.2)
    for kind in ("sequence_mean", "per_token")
]
page.answer(torch.stack(shares), hint="The clip fires only on a move that the advantage wants.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: ratio-silent-bug
#
# A colleague writes the mean ratio as `(log_ratio * gate).mean(dim=1).exp()`. It passes a test on
# one unpadded response. In a batch padded to 20 tokens, a response has 5 trained tokens, each with
# a ratio of 1.5. What ratio does their code give it? Answer to three decimal places.
# ```
#
# ```{solution-start} ratio-silent-bug
# :class: dropdown
# ```
#
# It divides by 20 where it should divide by 5, and gives $1.5^{1/4}$. That is inside the clip,
# although the true mean of 1.5 is far outside. Worse, each response's ratio now depends on the
# longest response in its batch.

# %%
trained = torch.arange(20)[None] < 5
theirs = (torch.full((1, 20), 1.5).log() * trained).mean(dim=1).exp()
page.answer(theirs.item(), hint="What does `mean` divide by?")

# %% [markdown]
# ```{solution-end}
# ```
