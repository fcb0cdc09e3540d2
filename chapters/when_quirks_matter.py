# %% [markdown]
# # When does each behaviour matter?
#
# {doc}`The audit <switch_audit>` judges each behaviour on our tasks as we set them up. Your task is
# set up otherwise, so how can you tell whether one matters to you?
#
# Each has a quantity that ought to govern it, such as how late the reward comes. We vary that from
# where the behaviour can hardly matter to where it could, and read a rule off the curve. Then we
# try to break the rule, with other weights on the KL penalty and on another task.
#
# With the book's settings, three things matter a great deal, and still do when each side is tuned:
# credit for late reward, training a thought that decides the answer, and replay's constant when
# rewards are far below it. The ratio and the two kinds of dropout matter only at the extremes.
#
# *Read first:* {doc}`switch_audit`, for the four verdicts.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# Paired runs behind each point. Unset, it is the record's 8 or 12, or 3 where they are trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# The least change in reward a step that matters. Unset, it is each task's own.
margin: Annotated[float | None, Field(gt=0, le=1e6)] = None
# Other values for some curves, as in {gae: [1, 3, 8]}. Each section names its curve.
dials: dict[str, list[float]] = {}
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}
# Whether to go on from the curves to other KL weights, other tasks and the two further trials.
retune: bool = True

# %%
import pandas as pd

from fidelity_lab.book import page
from fidelity_lab.book.page.text import listed
from fidelity_lab.experiments import design
from fidelity_lab.experiments.dials import turn_dials
from fidelity_lab.tidy import effects_frame

TASKS = ["scheduling_outbound", "allocation_outbound", "ticket_world"]
VARIED = [
    "algorithm",
    "gae",
    "ratio",
    "action_tokens",
    "old_policy_pass",
    "fisher_dropout",
    "attention_dropout",
    "lora_dropout",
    "reward_scale",
    "delayed_share",
    "delay",
    "follows_thought",
    "queues",
]
shared = page.shared_settings(settings, VARIED, tasks=TASKS)

CURVES = {  # what is changed, and what varies
    "gae": ("Real GAE", "delay"),
    "gate": ("Lifting the gate", "share that follows"),
    "ratio": ("A ratio for each token", "number of decisions"),
    "behaviour_pass": ("Dropout off in PPO", "dropout rate"),
    "fisher": ("Dropout in the Fisher", "dropout rate"),
    "replay": ("Hindsight replay", "reward over the constant"),
}
EXPECTED = dict.fromkeys(CURVES, +1) | {"replay": -1}  # the sign of its effect
runs = turn_dials(seeds, steps_per_configuration, dials, shared, retune)


def judged(kind: str, name: str, by: str | list[str]) -> pd.DataFrame:
    return effects_frame(runs[kind, name], design.DIALS[name].measure, margin, by)


curves = {name: judged("curve", name, label) for name, (_, label) in CURVES.items()}
figure, panels = page.subplots(3, 2, height=6.8)
for axes, (name, (change, label)) in zip(panels.flat, CURVES.items(), strict=True):
    page.plot_effects(curves[name], axes, x=label)
    axes.set(title=change, ylabel=f"change in {'forgetting' if name == 'fisher' else 'reward'}")
page.legend(figure)

# %% tags=["hide-input"]
from fidelity_lab.book.page.text import about_seeds

if not retune:
    page.notice(
        "With `retune` off, this page has the six curves alone. What the text says of the two "
        "trials, of tuning and of other tasks is from the book's own runs."
    )
about = pd.concat(curves.values())[["seeds", "starts", "recorded"]].drop_duplicates()
page.figure(
    figure,
    "dials",
    caption="What each change does, with 95% intervals. Each panel has its own scale, and its "
    f"values are spaced evenly. A point has {', or '.join(about_seeds(*x) for x in about.values)}.",
    alt="Six panels, one for each behaviour, of an effect and its interval against the quantity "
    "that should govern it, over a band that marks the margin.",
)

# %% [markdown]
# Each point is one paired comparison, and a point at a task's usual value is the audit's own row.
# {doc}`The design <../book/design>` fixed the values, and how a rule is read, before the runs. All
# are **reconstructed**, and a curve that bends where we expected it to says that our tasks work as
# we built them to. What carries over to your task is the mechanism, and not the size.
#
# ## The advantage, against the delay
#
# The reference {term}`advantage` credits a decision with the reward of its own step. {term}`GAE`
# passes a later surprise back to it, weighted by
#
# $$
# (\gamma \lambda)^{k},
# $$ (dials-reach)
#
# where $k$ is the number of steps between them. With scheduling's $\gamma = 0.8$ and
# $\lambda = 0.95$, {eq}`dials-reach` gives a reward that is two steps late a weight of
# $0.76^2 = 0.58$. The reference gives it none.

# %%
import numpy as np

from fidelity.algorithms.advantages import estimate_advantages

rewards, values = [0, 0, 1], [0, 0, 0]
episodic = estimate_advantages(rewards, values, [3], gamma=0.8, lam=0.95)
degenerate = estimate_advantages(rewards, values, None, gamma=0.8, lam=0.95)

assert np.isclose(episodic[0], 0.76**2) and degenerate[0] == 0

# %% [markdown]
# So we make *all* of scheduling's pay late, and vary how late (the curve `gae`). An update comes
# every three steps, so GAE reaches back two steps at most. Past that, credit can travel only
# through the {term}`value` of an observation that shows what is in transit.
#
# A rule has three parts. Its *threshold* is the values at which the effect is beyond the margin, in
# the direction that we expected; if there are none, we give no advice. Its *conditions* are the KL
# weights at which that still holds. Last, we try it on a task that it was not drawn from. The
# figures for those two parts follow the six rules.


# %% tags=["definitions"]
def where(effects: pd.DataFrame, sign: int, verdict: str = "beyond the margin") -> str:
    """The values of the first column at which the effect has that sign and that verdict."""
    found = effects[(effects["verdict"] == verdict) & (sign * effects["mean"] > 0)]
    return listed([x if isinstance(x, str) else f"{x:g}" for x in found.iloc[:, 0]], "or")


Effects = pd.DataFrame | None


def rule(sign: int, advice: str, curve: pd.DataFrame, crossed: Effects, elsewhere: Effects) -> str:
    """`sign` is +1 if the change should raise the measure, and -1 if it should lower it."""
    label, threshold, unsettled = curve.columns[0], where(curve, sign), "not zero, size unsettled"
    moves, reverses = (f"{x} {curve['measure'][0]}" for x in ["raises", "lowers"][::sign])
    said = [f"{advice} It {moves} with the {label} at {threshold}."]
    if not threshold:
        said = [f"We found no {label} at which it {moves} by more than the margin."]
        if some := where(curve, sign, unsettled):
            said.append(f"At {some} the effect is not zero, but its size is unsettled.")
    if against := where(curve, -sign):
        said.append(f"At {against} it {reverses}.")
    if crossed is not None and ((weights := where(crossed, sign)) or threshold):
        against = f", and {reverses} with {where(crossed, -sign)}" * bool(where(crossed, -sign))
        weights = weights or "none that we tried"
        said.append(f"At {crossed['at'][0]:g} it does so with a KL weight of {weights}{against}.")
    if elsewhere is not None:
        task = f"`{elsewhere['task'][0]}`"
        if where(elsewhere, -sign):
            said.append(f"On {task} it {reverses}.")
        elif where(elsewhere, sign):
            said.append(f"It carries over to {task}." if threshold else f"It does on {task}.")
        elif threshold and where(elsewhere, sign, unsettled):
            said.append(f"It carries over in sign to {task}.")
        elif threshold:
            said.append(f"It is not shown to carry over to {task}.")
    return " ".join(said)


# %%
crossed = {
    name: judged(kind, name, "kl_weight").assign(at=design.DIALS[name].loud)
    for kind, name in runs
    if kind == "crossed"
}
elsewhere = {name: judged(kind, name, "task") for kind, name in runs if kind == "elsewhere"}


def report(name: str, subject: str, advice: str, more: str = "") -> None:
    curve, (change, label) = curves[name], CURVES[name]
    ids = [f"dial-{name}-{x:g}".replace(".", "_") for x in curve[label]]
    page.effects(curve, ids, f"With the {label} at {{{label}:g}}, {subject}", change)
    said = rule(EXPECTED[name], advice, curve, crossed.get(name), elsewhere.get(name))
    said = f"{said} {more}".strip()
    page.finding(f"rule-{name}", f"**{change}.** {said}", brief=said.replace("`", ""))


report("gae", "`gae=episodic`", "Mend it if most reward comes late.")

# %% [markdown]
# With the book's settings the gain is largest one step late, and shrinks as the pay moves out of an
# update's reach. Where reward is paid at once, GAE only adds noise, unless its two parameters are
# tuned: see {doc}`the audit <switch_audit>`.
#
# ## The gate, against where the decision is made
#
# The {term}`gate` keeps the policy gradient out of the thought. That is harmless if the answer is
# chosen afresh. But if the answer copies what the thought named, then the choice was made at a
# token that is never trained. The curve `gate` varies `follows_thought`: how often the teacher's
# answer, and so the {term}`supervised start`'s, follows its thought.

# %%
report("gate", "`action_tokens=all`", "Lift the gate if the answer always repeats the thought.")

# %% [markdown]
# With the book's settings this curve is a step. If the teacher departs from its thought even one
# time in four, PPO does about as well with the gate as without it. To find your own value, sample
# some responses, change the choice that each thought names, and let the model finish. Count how
# often the answer changes with it.
#
# ## The ratio, against the decisions in a response
#
# One {term}`importance ratio` for a whole response lets a token that has moved far hide among
# others that have not. The more decisions a response holds, the more there is to hide among. In
# allocation a response gives one weight to each queue, so the curve `ratio` varies the number of
# queues. A lone queue gets all the capacity at any weight above zero, so there is little to learn.
#
# That curve is hardly a fair trial. The two ratios have the same gradient at 1, and here they
# seldom stray far from it. So we also try three steps on scheduling, each of which keeps the ones
# before: thoughts of 16 tokens with the gate lifted, 8 epochs in place of 2, and a clip of 0.0003,
# as in {ref}`GSPO <source-gspo>`. A step is fair only if one of its sides has *closed* a quarter of
# the distance from the frozen policy to the oracle. On the other task we try the last step.

# %%
from fidelity.statistics import mean_reward
from fidelity_lab.runs import gather

from_trial = ""
if retune:
    trial, steps = judged("trial", "ratio", "step"), runs["trial", "ratio"]
    like = steps["long thoughts"].reference[0].settings
    world = like.model_dump(include={*shared, *design.LONG_THOUGHTS, "steps_per_configuration"})
    ends = gather(design.CONTROLS, seeds, recorded=8, environment=design.SCHEDULING, **world)
    frozen, oracle = (np.mean([*map(mean_reward, its)]) for its in ends.values())
    reached = [max(np.mean([*map(mean_reward, x)]) for x in sides) for sides in steps.values()]
    closed = (np.array(reached) - frozen) / (oracle - frozen)
    trial.insert(1, "closed", [f"{x:.0%}" for x in closed])
    moves = {way: where(trial[closed >= 0.25], x) for way, x in [("raises", +1), ("lowers", -1)]}
    found = listed([f"{way} the reward with {x}" for way, x in moves.items() if x])
    from_trial = f"In a harder trial it {found or 'is not shown to matter at a fair step'}."
    page.effects(
        trial,
        [f"ratio-trial-{step.replace(' ', '-')}" for step in steps],
        "With {step}, `ratio=per_token`",
        f"**A ratio for each token.** {from_trial}",
    )
advice = "Mend it if a response holds several decisions."
report("ratio", "`ratio=per_token`", advice, from_trial)

# %% [markdown]
# So with the book's settings the ratio can matter, once an update has enough epochs to reach the
# clip. And then it is the benchmark's ratio that earns more. That need not make it the better one:
# both sides have a clip of 0.2, which {doc}`is a far looser limit <sequence_mean_ratio>` on a mean
# over a long response than on each token. We did not tune the clip for either.
#
# ## The behaviour pass, against the dropout rate
#
# With {term}`dropout` on, the {term}`behaviour pass` and the update score different networks, so
# the ratio is noisy before any weight has moved. At a rate of zero they are one network, and the
# switch can do nothing. The curve `behaviour_pass` varies the attention's rate, and the adapters'
# is half of it. The {term}`embedded model` has 0.1.

# %%
report("behaviour_pass", "`old_policy_pass=eval`", "Turn dropout off if its rate is high.")

# %% [markdown]
# `eval` also takes dropout out of the update, so that curve mixes the ratio's noise with ordinary
# dropout. Here each is turned on alone, and then both, against runs that have neither.

# %%
if retune:
    apart = judged("trial", "behaviour_pass", ["rate", "dropout in"])
    rates = where(apart[apart["dropout in"] == "behaviour"], -1)
    PASSES = {"behaviour": "the behaviour pass", "update": "the update", "both": "both passes"}
    page.effects(
        apart.replace({"dropout in": PASSES}),
        [f"dropout-apart-{x:g}-{y}".replace(".", "_") for x, y in runs["trial", "behaviour_pass"]],
        "Dropout of {rate:g} in {dropout in}",
        "The behaviour pass's own noise "
        + (f"matters at a rate of {rates}." if rates else "is not shown to pass the margin."),
    )

# %% [markdown]
# ## The Fisher, against the dropout rate
#
# The original estimates the {term}`Fisher information` with the attention's dropout still on. Here
# the change restores that, and we measure {term}`forgetting` from frozen snapshots, so a rise is a
# loss. In the curve `fisher` both sides have the same dropout in PPO itself.

# %%
report("fisher", "`fisher_dropout=reference`", "Estimate the Fisher with all dropout off.")

# %% [markdown]
# ## Replay, against the reward's scale
#
# {term}`Hindsight replay <hindsight replay>` raises each stored episode's last reward to a
# constant. If your rewards are far above the constant, it lifts only the failures, and not by much.
# If they are far below, each raised row looks like a triumph, whatever was done in it. The curve
# `replay` multiplies the rewards that both learners see. On scheduling the constant and a good
# reward are both about 1, so the scale is also *a good reward over `success_reward`*, which you can
# work out for your own task. We score in the task's own units. Replay also gives an update more
# rows, at every scale, so it is the slope of this curve that shows the constant at work.

# %%
report("replay", "hindsight replay", "Lower `success_reward` if a good reward is well under it.")

# %% [markdown]
# ## Does it survive tuning?
#
# Every point above has the task's usual weight on the KL penalty, which we chose with the switches
# at their defaults. A change that gains there may gain nothing at another weight. So we take four
# of the changes where their curves are furthest from zero, and cross each with four weights.
#
# An effect *survives tuning* if it is still beyond the margin with each side at its own best
# weight. Each seed takes the weights that were best on the other seeds, so that none picks its own.

# %%
import seaborn as sns

from fidelity_lab.experiments.learning_summary import final_fifth, relearning
from fidelity_lab.experiments.pairs import each_at_its_best
from fidelity_lab.tidy import scores_frame, t_interval

LEVELS = {"final level": final_fifth, "relearning": relearning}
if crossed:
    figure, panels = page.subplots(4, 3, height=7.6, sharex=True, sharey="row")
    for name, row in zip(crossed, panels, strict=True):
        sides = {
            (f"{weight:g}", side): its
            for weight, (changed, reference) in runs["crossed", name].items()
            for side, its in [("without the change", reference), ("with it", changed)]
        }
        scores = scores_frame(sides, {"mean": mean_reward} | LEVELS, by=["KL weight", "side"])
        for axes, level in zip(row, ["mean", *LEVELS], strict=True):
            sns.lineplot(scores, x="KL weight", y=level, hue="side", errorbar=t_interval, ax=axes)
            axes.set(title=level * (name == "gae"), ylabel=CURVES[name][0])
    page.legend(figure)

# %% tags=["hide-input"]
from fidelity.statistics import interval

if crossed:
    page.figure(
        figure,
        "sensitivity",
        caption="Reward on outbound scheduling, against the KL weight. The final level is the last "
        "fifth of the first configuration. Relearning is the same for the later ones, averaged. "
        + page.about_runs(next(iter(sides.values()))),
        alt="For each of four changes, three panels of reward against the KL weight, with the "
        "change and without: the mean, the final level and relearning.",
    )

levels = {}
for name in crossed:
    by_weight, (change, label) = runs["crossed", name], CURVES[name]
    pairs = {f"{x:g}": sides for x, sides in by_weight.items()}
    pairs["each side's best"] = each_at_its_best(by_weight)
    frame, loud = effects_frame(pairs, margin=margin, by="kl_weight"), design.DIALS[name].loud
    best = frame.iloc[-1]
    survives = best["verdict"] == "beyond the margin" and best["mean"] * EXPECTED[name] > 0
    ids = [f"sensitivity-{name}-{x:g}".replace(".", "_") for x in by_weight]
    page.effects(
        frame,
        [*ids, f"sensitivity-{name}"],
        f"{change}, with the {label} at {loud:g} and the KL weight at {{kl_weight}},",
        f"{change}, with the {label} at {loud:g}, "
        f"**{'survives' if survives else 'is not shown to survive'} tuning**.",
    )
    seed_by_seed = list(zip(*pairs["each side's best"], strict=True))
    levels[change] = {x: interval(f(a) - f(b) for a, b in seed_by_seed) for x, f in LEVELS.items()}
if levels:
    caption = "The changes in the two levels, with each side at its best weight, and 95% intervals."
    page.table(pd.DataFrame(levels).T.rename_axis("change"), "levels", caption, "+.3f")

# %% [markdown]
# The mean can hide a trade. With the book's settings and the lightest penalty, lifting the gate
# gains as much as ever by the end of the first configuration, but after a shift its lead is small
# and unsure. The penalty seems to be what lets a policy that has grown certain learn again.
#
# ## Does it carry over?
#
# Last, we take each change to a task that its rule was not drawn from. Each is at the point that
# was crossed with the KL weight. The Fisher has its highest rate, and the ratio the last step of
# its trial.

# %%
if elsewhere:
    frame = pd.concat(elsewhere.values())
    frame.insert(0, "behaviour", [change for change, _ in CURVES.values()])
    ids, summary = [f"elsewhere-{name}" for name in CURVES], "Each change on another task."
    page.effects(frame, ids, "{behaviour}, on {task},", summary)

# %% [markdown]
# We expected the Fisher's dropout to raise forgetting, and with the book's settings it lowers it,
# by a long way on scheduling. A policy that cannot learn forgets nothing, so after seeing that we
# also looked at what the same runs learn in the later configurations.

# %%
if elsewhere:
    learnt = effects_frame(runs["elsewhere", "fisher"], "snapshot_learning", margin, "task")
    subject = "On {task}, `fisher_dropout=reference`"
    page.effects(learnt, ["elsewhere-fisher-learning"], subject, "What the Fisher's dropout costs.")

# %% [markdown]
# In those runs it holds more and learns less, as {doc}`a stronger penalty does <ewc_fisher>`. So do
# not carry `ewc_strength` from one kind of estimate to the other.
#
# ## In your own work
#
# - Find your task on each of the six axes. Most take a minute: the delay, the decisions in a
#   response, the dropout rate and the size of a good reward are all facts that you already have.
# - Where you are at the quiet end, the behaviour is an unlikely cause of a difference from the
#   benchmark's numbers. Look elsewhere first.
# - Where you are not, run {doc}`the audit <switch_audit>` on your own task.
#
# ## What this does not show
#
# Each curve varies one quantity on one task, and the others stay at their defaults. Only the KL
# weight is tuned, and only at one point of four curves. The learning rate never is.
#
# The curves stop where our tiny model does. Eight decisions are not the hundreds of tokens of a
# real model's answer, so a flat curve here does not show that it stays flat there.
#
# ## Exercises
#
# ```{exercise}
# :label: dials-reach-five
#
# With $\gamma = 0.8$, $\lambda = 0.95$ and no update that cuts the episode short, what weight does
# GAE give to a reward that comes five steps late? Answer with a number, to two decimals.
# ```
#
# ```{solution-start} dials-reach-five
# :class: dropdown
# ```
#
# By {eq}`dials-reach` it is $0.76^5$, about a quarter.

# %%
late = estimate_advantages([0, 0, 0, 0, 0, 1], [0] * 6, [6], gamma=0.8, lam=0.95)
page.answer(round(float(late[0]), 2), hint="Multiply gamma by lambda first.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: dials-window
#
# Find the silent bug. A colleague's reward comes four steps late, so they switch to `gae=episodic`.
# They still update every three steps, and their value head has learnt nothing, so it says 0. In an
# episode of six steps, only the fifth pays, and it pays 1. What is the first step's advantage?
# Answer with a number.
# ```
#
# ```{solution-start} dials-window
# :class: dropdown
# ```
#
# The first update sees steps one to three, and the reward has not come. By the second, the first
# step's row is gone. The switch is on, and the decision still gets no credit.

# %%
first_window = estimate_advantages([0, 0, 0], [0] * 3, [3], gamma=0.8, lam=0.95, bootstraps=[0])
page.answer(float(first_window[0]), hint="Which rewards are in the same update as the first step?")

# %% [markdown]
# ```{solution-end}
# ```
