# %% [markdown]
# # Does the policy hear LCM?
#
# If a policy knew which configuration it was in, it could keep an answer for each and forget
# nothing. The benchmark's `ppo_lcm` trains a second, small network to work that out. Does the
# policy get to hear the result?
#
# Only if you connect the two, for by default `ppo_lcm` makes exactly PPO's decisions. And what it
# hears means nothing until the small network has been fitted in a separate step, before the run.
#
# *Read first:* {doc}`ticket_world`, for the hidden configurations, and {doc}`first_run`.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# Runs of each variant. Unset, it is all that the record has, or 3 where they must be trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# Whole runs to train beside recorded ones, for the parts that need their text or weights.
fresh_seeds: Annotated[int, Field(ge=1, le=8)] = 3
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=6, le=10_000)] = 120
# Recent steps that the encoder sees when it watches finished runs.
context_steps: Annotated[int, Field(ge=1, le=100)] = 3
# How fast the encoder learns during the wired runs.
encoder_rate: Annotated[float, Field(ge=0, le=1)] = 1e-5
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% [markdown]
# ## From recent steps to a line of text
#
# One ticket says little about the {term}`configuration`, but many do: some failures become common,
# and priorities rise. {term}`LCM` counts the words in the last few steps' observations. A small
# network, the *context encoder*, turns the counts into a short vector $z$ of length 1, the
# *latent*. One more layer $W$, the *regime head*, turns that into a probability for each
# configuration, or *regime*:
#
# $$
# p = \operatorname{softmax}(W z).
# $$ (lcm-head)
#
# While the policy trains, so does the encoder: it learns *online*. Shifts are rare, so the latent
# of one stretch of steps should be close to that of the stretch before it. The *consistency loss*
# asks for that:
#
# $$
# \text{consistency} = \lVert z_{\text{earlier}} - z_{\text{later}} \rVert^2 .
# $$ (lcm-consistency)
#
# Notice that $W$ does not appear in {eq}`lcm-consistency`. No gradient reaches the head during a
# run. The likeliest regime of {eq}`lcm-head` is then written as a line of text, the *prefix*.

# %% tags=["remove-input"]
import itertools
import tempfile

import numpy as np
import pandas as pd
import torch

from fidelity.algorithms import LCM
from fidelity.algorithms.context import consistency_loss, warm_up
from fidelity.policy import Policy, regime_prefix, seeded_torch
from fidelity.settings import Settings
from fidelity.statistics import interval
from fidelity.tasks import Lockstep, format_response
from fidelity.tasks.tickets import CONFIGURATIONS
from fidelity.training import Learner, updates
from fidelity_lab.book import page
from fidelity_lab.book.page.curves import reward_figure
from fidelity_lab.book.page.plots import band, mark_shifts
from fidelity_lab.experiments.whole_runs import whole_runs
from fidelity_lab.runs import Run, gather, load_checkpoint, supervised_start

page.listing(consistency_loss, LCM.regime_probabilities, LCM.regime_prefix)

# %% tags=["hide-input"]
page.figure(
    page.flow_diagram(
        {
            "Recent steps": (0, 0, "as counts\nof words"),
            "The encoder": (0, 1, "learns during\nthe run"),
            "The prompt": (1, 0, "has the prefix\nonly if wired"),
            "The head": (1, 1, "learns only in\na warm-up"),
        },
        [
            ("Recent steps", "The encoder", ""),
            ("The encoder", "The head", "the latent"),
            ("The head", "The prompt", "prefix"),
        ],
        hidden=["The prompt", "The head"],
    ),
    "mechanism",
    caption="From recent steps to the policy's prompt. By default neither dashed box does its job.",
    alt="A chain from recent steps through an encoder and a head to the prompt, the last two "
    "dashed.",
)

# %% [markdown]
# That there is a latent, a consistency loss, a head left untrained online and a prefix is
# **reported** ({ref}`the fidelity notes <source-notes>`). The encoder, the form of the loss and the
# wording inside the prefix are **reconstructed**.
#
# ## A case to work by hand
#
# The latents $(1, 0)$ and $(0.6, 0.8)$ differ by $(0.4, -0.8)$, so their loss is
# $0.16 + 0.64 = 0.8$. If the head's two scores $Wz$ are 0 and $\ln 4$, their exponentials are 1 and
# 4. So the probabilities are $1/5$ and $4/5$, and the prefix names the second regime.

# %%
loss = consistency_loss(torch.tensor([1.0, 0.0]), torch.tensor([0.6, 0.8]))
belief = torch.tensor([0.0, np.log(4)]).softmax(dim=0)

assert np.isclose(loss, 0.8)
assert regime_prefix("edi_spike", belief[1].item()) == "[REGIME: edi_spike p=0.8]\n"

# %% [markdown]
# ## Two things that can be missing
#
# The first is **the wire**. The prefix is the latent's only way to the policy. In the original it
# goes into the prompt. In the port that the notes describe, and here, the algorithm only offers it,
# because the prompt belongs to the caller (**reported**). Our training loop takes up the offer when
# `wire_prefix` is true, which by default it is not. The encoder then trains and its loss is logged,
# but no decision changes.
#
# The second is **the {term}`warm-up`**. The head starts with tiny random weights, so its scores are
# all near 0 and its probabilities are near uniform. They stay so unless it is fitted before the
# run. With `lcm_warmup=fit`, encoder and head first learn from the {term}`teacher`'s steps in other
# worlds, each labelled with its true regime.
#
# Below, two encoders watch the observations from plain PPO's runs, which neither has met. One has
# had the warm-up. Neither learns as it watches.

# %% tags=["hide-input"]
WIRED = {"algorithm": "ppo_lcm", "wire_prefix": True, "lcm_warmup": "fit"}
online = WIRED | {"encoder_rate": encoder_rate}
VARIED = ["algorithm", "schedule", "wire_prefix", "lcm_warmup", "encoder_rate"]
shared = page.shared_settings(settings, VARIED)
usual = Settings().replace(**shared)
shared |= {"keep": ["updates"], "steps_per_configuration": steps_per_configuration}
runs = gather({"ppo": {}, "ppo_lcm": online}, seeds, **shared)
suite = gather(
    {"held": WIRED | {"encoder_rate": 0}, "online": online},
    seeds,
    recorded=8,
    schedule="suite",
    **shared,
)
watched = whole_runs(runs["ppo"], fresh_seeds)
start = supervised_start(usual)


def watch(group: list[Run], copies: int, lcm_warmup: str | None) -> list[pd.DataFrame]:
    """For each run, the probabilities at every step from its first `copies` worlds."""
    changes = {"copies": copies, "lcm_warmup": lcm_warmup, "context_steps": context_steps}
    lcm, logs = LCM(start, group[0].settings.replace(algorithm="ppo_lcm", **changes)), []
    for run in group:
        lcm.recent.clear()
        log, steps = [], run.outcomes["observation"].to_numpy().reshape(-1, run.settings.copies)
        for observations in steps[:, :copies]:
            lcm.observe(observations)
            log.append(lcm.regime_probabilities())
        labels = run.outcomes.query("copy == 0")["configuration"].to_numpy()
        logs.append(pd.DataFrame(log).add_prefix("p_").assign(configuration=labels))
    return logs


copies = usual.copies
with seeded_torch(0, 1):
    cold, warm = watch(watched, copies, None), watch(watched, copies, "fit")
    alone = watch(watched, 1, "fit")

PURPLE, GREY, trace = page.COLOURS["ppo_lcm"], page.COLOURS["grey"], runs["ppo"][0].trace
figure, axes = page.subplots(height=3)
band(axes, trace.steps, [log["p_edi_spike"] for log in warm], "With a warm-up", PURPLE)
band(axes, trace.steps, [log["p_edi_spike"] for log in cold], "Without", GREY)
mark_shifts(axes, trace)
axes.set(xlabel="World step", ylabel="Probability of edi_spike", ylim=(-0.03, 1.03))
axes.margins(x=0)
page.legend(figure)
page.figure(
    figure,
    "prefix-probabilities",
    caption="The regime head's probability for `edi_spike`, one of two regimes, from the last "
    f"{page.count(context_steps, 'step')}. Without a warm-up it stays between "
    f"{min(log['p_edi_spike'].min() for log in cold):.3f} and "
    f"{max(log['p_edi_spike'].max() for log in cold):.3f}. {page.about_runs(watched)}",
    alt="Two probabilities over time. One is flat at a half. The other is high during edi_spike "
    "and low before and after it.",
)

# %% [markdown]
# ## How often is it right?
#
# We score the head by how often its likeliest regime is the true one, averaged over the regimes, so
# that always naming the commonest earns no more than chance. In the first three rows the encoder
# only watches, as above. The last three come from the logs of real `ppo_lcm` runs, warmed up and
# wired. The `short` schedule has two regimes, and the `suite` has five.


# %% tags=["hide-input"]
def named(log: pd.DataFrame) -> pd.Series:
    return log.filter(regex="^p_").idxmax(axis=1).str.removeprefix("p_")


def accuracy(log: pd.DataFrame) -> float:
    true = log["configuration"].str.removesuffix("_revisit")
    return (named(log) == true).groupby(true).mean().mean()


logs = {
    ("short", "No warm-up"): cold,
    ("short", "Warmed up"): warm,
    ("short", "Warmed up, one copy of the world"): alone,
    ("short", "Warmed up, learning online"): [run.updates for run in runs["ppo_lcm"]],
    ("suite", "Warmed up, held still"): [run.updates for run in suite["held"]],
    ("suite", "Warmed up, learning online"): [run.updates for run in suite["online"]],
}
scores = pd.DataFrame(
    {
        "Schedule": schedule,
        "Encoder": name,
        "Chance": 1 / group[0].filter(regex="^p_").shape[1],
        "Seeds": len(group),
        "Right": interval(map(accuracy, group)),
    }
    for (schedule, name), group in logs.items()
)
page.table(
    scores,
    "regime-accuracy",
    caption="How often the head names the true regime, in worlds that its warm-up never saw, with "
    f"any 95% intervals. Watching: {page.about_runs(watched, bands=False)} On `short`: "
    f"{page.about_runs(runs['ppo_lcm'], bands=False)} On `suite`: "
    + page.about_runs(suite["held"], bands=False),
    formats=".2f",
)

figure, panels = page.subplots(1, 2, height=3.9, sharey=True)
titles = {"Held still": "Warmed up, held still", "Learning online": "Warmed up, learning online"}
for axes, (title, name) in zip(panels, titles.items(), strict=True):
    log = pd.concat(logs["suite", name], ignore_index=True)
    shares = pd.crosstab(log["configuration"], named(log), normalize="index").reindex(
        index=log["configuration"].unique(), columns=list(CONFIGURATIONS), fill_value=0
    )
    axes.pcolormesh(shares, cmap="Purples", vmin=0, vmax=1, edgecolors="white")
    for (row, column), share in np.ndenumerate(shares):
        ink = "white" if share > 0.6 else "0.2"
        axes.text(column + 0.5, row + 0.5, f"{100 * share:.0f}", ha="center", va="center", c=ink)
    axes.set_xticks(np.arange(5) + 0.5, shares.columns, rotation=35, ha="right")
    axes.set_yticks(np.arange(len(shares)) + 0.5, shares.index)
    axes.set(title=title, xlabel="Regime named", ylim=(len(shares), 0))
panels[0].set(ylabel="True configuration")
page.figure(
    figure,
    "regime-confusion",
    caption="What the warmed-up head names in each configuration of the suite, in per cent. "
    "Time runs downwards, and the revisit's right name is `baseline`. Both panels start from one "
    f"warm-up, and are scored at the same steps. {page.about_runs(suite['held'], bands=False)}",
    alt="Two grids of true configurations against named regimes, shaded by how often each occurs.",
)
on_short, when_held, on_suite = scores["Right"].iloc[-3:]
page.finding(
    "lcm-names-the-regime",
    f"In runs that it has not seen, the warmed-up head names the regime {on_suite.mean:.0%} of the "
    "time when there are five to choose from.",
    numbers={
        "Two regimes, where chance is 0.5": f"{on_short:.2f}",
        "Five, where chance is 0.2": f"{on_suite:.2f}",
        "Five, with the encoder held still": f"{when_held:.2f}",
    },
    method="The share of updates at which it is right, in the runs of the table above.",
)

# %% [markdown]
# Learning online puts the head at risk. The consistency loss asks that neighbouring latents
# agree, and nothing keeps them where the fixed head expects them. How fast the encoder learns is
# our choice (**reconstructed**), and we chose a low rate for that reason. Rerun with `encoder_rate`
# a hundred times higher, and compare the two panels.
#
# Our LCM also has three privileges that we gave it.
#
# - **The warm-up has the true labels**, for every regime that the run will meet. The head cannot
#   name a new one.
# - **The encoder pools every {term}`copy` of the world.** Its few steps hold dozens of tickets. The
#   table's third row shows what is left when it has only one copy to watch, in the warm-up too.
# - **The {term}`supervised start` has seen prefixes**, on half of its examples, and they were right
#   about as often as they claimed. Our tiny model would otherwise not even have the words. We also
#   chose to train it for long enough to respond to them, and the next section measures how far it
#   does.
#
# ## Does the policy listen?
#
# Any extra text disturbs a language model a little, so a changed decision proves little. The test
# is whether the *right* decisions change. Two kinds of failure need one remedy in `baseline` and
# another in `edi_spike`. We show a policy those tickets, vary nothing but the regime named in the
# prefix, and read off the probability of each remedy.


# %% tags=["hide-input"]
def chance_of_remedy(policy: Policy, told: str, right_in: str) -> float:
    """The mean probability of the response that is right in one regime, when told of another."""
    prompts, responses = [], []
    for failure, priority, backlog in itertools.product(
        CONFIGURATIONS["edi_spike"].remedies, ("low", "medium", "high", "critical"), ("low", "high")
    ):
        ticket = f"stage=remedy failure={failure} priority={priority} backlog={backlog}"
        prompts.append(regime_prefix(told, 1.0) + ticket)
        responses.append(format_response(CONFIGURATIONS[right_in].remedy(failure), failure))
    tokens = policy.tokens(prompts, responses)
    with torch.no_grad(), seeded_torch(0, 1):
        return (policy(tokens).log_probs * tokens.response_mask).sum(dim=1).exp().mean().item()


REGIMES = ("baseline", "edi_spike")
trained = [load_checkpoint(run.folder) for run in whole_runs(runs["ppo_lcm"], fresh_seeds)]
page.table(
    pd.DataFrame(
        {"Policy": name, "The prefix names": told}
        | {
            f"Remedy for {regime}": np.mean([chance_of_remedy(p, told, regime) for p in policies])
            for regime in REGIMES
        }
        for name, policies in {"Supervised start": [start], "After a wired run": trained}.items()
        for told in REGIMES
    ),
    "prefix-steers",
    caption="The probability of each regime's remedy, on the same 16 tickets under two prefixes. "
    f"The trained rows are means over {page.count(len(trained), 'run')} trained for this page.",
    formats=".2f",
)
steer = interval(
    chance_of_remedy(p, "edi_spike", "edi_spike") - chance_of_remedy(p, "baseline", "edi_spike")
    for p in trained
)
page.finding(
    "lcm-prefix-steers",
    "After a wired run, naming `edi_spike` in the prefix in place of `baseline` moves the "
    f"probability of its remedy by {steer:+.2f}.",
    method=f"{page.count(len(trained), 'seed')}, trained for this page.",
)
if abs(steer.mean) < 0.1:
    page.say(
        "A policy that obeyed the prefix would show a change near 1. This one hardly listens. The "
        "wire changes individual decisions, as the claim below shows, but what the prefix *says* "
        "has little hold on the remedy."
    )

# %% [markdown]
# What about reward? The place to look is the start of the revisit, where a policy that has kept
# both answers would have nothing to relearn. That is its {term}`zero-shot reward`.


# %% tags=["hide-input"]
def on_return(run: Run) -> float:
    return run.trace.rewards[2 * steps_per_configuration :][:10].mean()


groups = {"ppo (and unwired ppo_lcm)": runs["ppo"], "ppo_lcm": runs["ppo_lcm"]}
reward_figure(groups, "lcm-curves", "PPO, and LCM warmed up and wired.")
subject = "Beside PPO, LCM warmed up and wired"
pair = runs["ppo_lcm"], runs["ppo"]
page.effect("lcm-reward", subject, *pair)
page.effect("lcm-on-return", subject, *pair, on_return, "the zero-shot reward of the revisit")

# %% [markdown]
# Even a policy that listens may have much to relearn. Within one configuration the prefix hardly
# varies, so nothing in PPO's loss favours "use this remedy when the prefix says so" over "always
# use this remedy". Knowing the regime makes it possible to keep two answers. It does not make it
# necessary.
#
# ## The claims
#
# Each check uses fixed short runs, with real updates, that do not depend on this chapter's
# parameters.


# %% tags=["hide-input"]
def short_run(**changes: object) -> tuple[np.ndarray, pd.DataFrame]:
    """Every response, and the update log, of 27 steps through three configurations."""
    settings = Settings(steps_per_configuration=9, **changes)
    with seeded_torch(0, 1):
        done = list(updates(Learner(settings, supervised_start()), Lockstep(settings)))
    log = [each.log | {"configuration": each.rows[-1].configuration} for each in done]
    return np.array([row.response for each in done for row in each.rows]), pd.DataFrame(log)


by_ppo, _ = short_run()
by_unwired, unwarmed = short_run(algorithm="ppo_lcm")
with tempfile.TemporaryDirectory() as folder:
    saved = f"{folder}/warm-up"
    warm_up(Settings()).save(saved)  # on a full-length schedule: 27 steps are too few to fit on
    by_wired, warmed = short_run(**WIRED | {"lcm_warmup": saved})
unwired_changes, wired_changes = (by_unwired != by_ppo).sum(), (by_wired != by_ppo).sum()
page.claim(
    "lcm-unwired",
    "Unwired, LCM decides exactly as PPO does. Wired, it does not.",
    holds=unwired_changes == 0 and wired_changes > 0,
    evidence=f"Of {len(by_ppo)} responses under one seed, {unwired_changes} differ from PPO's when "
    f"the prefix is unwired, and {wired_changes} when it is wired.",
)

from_uniform = (unwarmed["p_edi_spike"] - 0.5).abs().max()
in_spike = warmed["configuration"] == "edi_spike"
during, outside = (warmed["p_edi_spike"][rows].mean() for rows in (in_spike, ~in_spike))
page.claim(
    "lcm-head-untrained",
    "The prefix is near uniform without a warm-up, and informative with one.",
    holds=from_uniform < 0.05 and during - outside > 0.3,
    evidence=f"Without a warm-up, the probability of `edi_spike` stays within {from_uniform:.3f} "
    f"of a half through nine updates. With one, it averages {during:.2f} during `edi_spike` and "
    f"{outside:.2f} outside it.",
)

# %% [markdown]
# ## In your own work
#
# - Before you credit a result to LCM, print a prompt and look for the prefix.
# - Run it against PPO with the same seed. If the traces are identical, nothing is wired.
# - Plot the `p_` columns of the update log. A flat line means that there was no warm-up.
# - On a long run, check that the head is still right at the end. `encoder_rate=0` keeps the
#   encoder as the warm-up left it.
# - Give the warm-up enough to learn from. `fit` uses the run's own schedule and copies, so a very
#   short run gets a poor one.
# - Keep the warm-up. `warm_up(settings).save(path)`, from `fidelity.algorithms.context`, writes a
#   file that `lcm_warmup` can name. A {term}`checkpoint` does not hold it: see {doc}`checkpoints`.
#
# ## What this does not show
#
# The original's encoder may be nothing like ours, and we do not know what its warm-up was given.
# Our head has an easy task and the privileges above, so its scores say nothing about the paper's. A
# pretrained model may read a prefix far better than our tiny one. The comparison with PPO also
# mixes two changes, since a wired prompt is longer as well as better informed.
#
# ## Exercises
#
# ```{exercise}
# :label: lcm-cold-prefix
#
# A wired run on the `suite` schedule has had no warm-up. What probability does its prefix state?
# Answer with a number, to one decimal place.
# ```
#
# ```{solution-start} lcm-cold-prefix
# :class: dropdown
# ```
#
# The suite has six stretches but five regimes, as the revisit counts as `baseline`. The prefix
# still names one of them, which is why it can pass for a working one.

# %%
unfitted = LCM(supervised_start(), Settings(algorithm="ppo_lcm", schedule="suite"))
unfitted.observe(["stage=remedy failure=missing_data priority=low backlog=low"])
stated = round(max(unfitted.regime_probabilities().values()), 1)
page.answer(stated, hint="How many different regimes does the suite have?")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: lcm-collapse
#
# Find the silent bug. A colleague skips the warm-up, trains the encoder hard, and takes a falling
# consistency loss as proof that it has learnt the regimes. Take four stretches, two before a shift
# and two after. A perfect encoder gives $(1, 0)$ before and $(0, 1)$ after. A useless one always
# gives $(1, 0)$. What is each one's mean loss over the three neighbouring pairs? Answer with a list
# of two numbers, the perfect encoder's first.
# ```
#
# ```{solution-start} lcm-collapse
# :class: dropdown
# ```
#
# The perfect encoder pays 2 at the shift, and the useless one never pays. By itself
# {eq}`lcm-consistency` rewards an encoder for ignoring its input. The setting `encoder_rate` says
# how fast it is pulled that way, and 0 holds it still.

# %%
perfect = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.0, 1.0]])
useless = torch.tensor([[1.0, 0.0]] * 4)
losses = [consistency_loss(z[:-1], z[1:]).item() for z in (perfect, useless)]
page.answer(losses, hint="Only one pair straddles the shift.", tolerance=0.01)

# %% [markdown]
# ```{solution-end}
# ```
