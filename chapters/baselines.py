# %% [markdown]
# # Four families, six metrics
#
# The benchmark compares plain {term}`PPO` with three methods that are meant to cope better with
# change. Do they, and can its metrics tell?
#
# With the book's settings they gain little or nothing over plain PPO, on any of our tasks, and
# replay and EWC often earn less. Two of the metrics mislead: by one way of timing adaptation a
# policy that never learns is quicker than PPO, and forgetting reads about zero where PPO has really
# forgotten.
#
# *Read first:* {doc}`six_metrics`, {doc}`anchors` and {doc}`ceiling_correction`.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# Runs of each policy. Unset: all that the record has, or 3 if trained. Not used with a sweep.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts. Not used with a sweep.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# A sweep's folder, to draw from in place of this chapter's own runs.
sweep: str | None = None
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% [markdown]
# ## Who competes
#
# Each *family* is the same PPO with something added.
#
# | Family | What it adds | What that is for |
# |---|---|---|
# | `ppo` | Nothing | The yardstick |
# | `ppo_her` | {term}`Hindsight replay <hindsight replay>` of old tickets | Reusing experience |
# | `ppo_ewc` | {term}`EWC`, a pull towards the weights at the last shift | Not forgetting |
# | `ppo_lcm` | {term}`LCM`, a guess at the configuration in the prompt | Noticing a shift |
#
# Two of them get help that PPO does not. EWC is told when a {term}`shift` happens. LCM's guesser is
# warmed up beforehand on steps labelled with their true configuration. All four run as the original
# is reported to, so EWC has `fisher_dropout=reference`. LCM's guess is wired into the prompt;
# unwired, it is PPO, decision for decision.
#
# Two {term}`controls <control>` never learn. The {term}`frozen policy` is the
# {term}`supervised start` that all four families begin from, and the {term}`oracle` is a script
# that always knows the right action. A metric that cannot tell those two apart is not measuring
# skill.
#
# The metrics and the `suite` schedule, five configurations and a revisit, are **published**
# ({ref}`source B <source-b>`). The families are **reported** in outline
# ({ref}`the fidelity notes <source-notes>`). Their details, the world, the model and every
# hyperparameter are **reconstructed**, so no number here is the paper's.

# %%
from fidelity.errors import UserError
from fidelity_lab.book import page
from fidelity_lab.experiments.families import POLICIES, Comparison, from_sweep
from fidelity_lab.runs import gather

VARIED = ["algorithm", "fisher_dropout", "wire_prefix", "lcm_warmup"]
if sweep and settings:
    raise UserError("A sweep's runs have their own settings. Leave out sweep or settings.")
shared = page.shared_settings(settings, VARIED)
shared["steps_per_configuration"] = steps_per_configuration
if sweep:
    comparison = from_sweep(sweep)
else:
    keep, suite = ["reward:paper", "reward:eval8"], {"schedule": "suite"} | shared
    comparison = Comparison(gather(POLICIES, seeds, recorded=8, keep=keep, **suite))
runs, families = comparison.runs, comparison.families
yardstick = families[0]  # ppo, unless a sweep lacks it
example = runs[yardstick][0]

# %% tags=["hide-input"]
source = page.about_runs(runs[yardstick], bands=False)
if sweep:
    source = f"{page.count(len(comparison.seeds), 'seed')} of the sweep."
    unusual = {f"{k}={v}" for x in families for k, v in runs[x][0].settings.changed().items()}
    unusual = sorted(x for x in unusual if not x.startswith(("algorithm=", "seed=")))
    page.notice(
        f"This page draws on a sweep, and trains no family. It uses {' and '.join(families)} on "
        f"{source[:-1]} ({', '.join(map(str, comparison.seeds))}). Settings off their defaults: "
        f"{page.plain(', '.join(unusual) or 'none')}. {page.plain(' '.join(comparison.notes))} "
        "The sections on snapshots and on other tasks need other runs, so they show no results."
    )
task, schedule = map(page.plain, (example.settings.environment, example.settings.schedule))
source = f"On {task}, with the {schedule} schedule. {source}"
page.say(
    f"Each policy runs for {page.count(len(example.trace), 'step')} with "
    f"{page.count(len(example.trace.occurrences) - 1, 'shift')}, under the reward "
    f"*{page.plain(example.record['reward']['name'])}*. Runs that share a seed meet the same "
    "incidents, so we compare them in pairs."
)

# %% [markdown]
# ## The learning curves
#
# Look at the curves before any table. A learner should climb from the frozen policy towards the
# oracle, fall where a shift changes the right remedies, and climb again.

# %%
import pandas as pd
import seaborn as sns

from fidelity_lab.tidy import effects_frame, rewards_frame, scores_frame, t_interval

look = {"hue": "policy", "palette": page.COLOURS, "errorbar": t_interval}
figure, axes = page.subplots(height=4)
sns.lineplot(rewards_frame(runs, by="policy"), x="step", y="reward", ax=axes, **look)
bounds = example.bounds()
ceiling = [bounds[label] for label in example.trace.configurations]
axes.step(example.trace.steps, ceiling, "C1--", linewidth=1, label="corrected ceiling")
page.mark_shifts(axes, example.trace)
page.legend(figure, columns=4)

# %% tags=["hide-input"]
page.figure(
    figure,
    "learning-curves",
    caption=f"Reward a step, with 95% bands. Vertical lines are shifts. {source}",
    alt="The reward of each policy against the world step, with the corrected ceiling above them.",
)

# %%
from fidelity.statistics import interval, mean_reward

earns = interval(map(mean_reward, runs[yardstick]))
rivals = {name: (name, yardstick) for name in families[1:]}
rivals |= {"frozen": (yardstick, "frozen")} if "frozen" in runs else {}
if pairs := {(a, b): (runs[a], runs[b]) for a, b in rivals.values()}:
    page.effects(
        effects_frame(pairs, by=["policy", "beside"]),
        [f"families-{name}" for name in rivals],
        "Beside {beside}, {policy}",
        "What each method adds to plain PPO, and what PPO adds to the frozen policy.",
    )

# %% tags=["hide-input"]
page.finding("families-reward", f"`{yardstick}` earns {earns:.3f} a step.", method=source)

# %% [markdown]
# ## The six metrics
#
# A run gives each metric once for every configuration or shift. Those values come from one policy
# and are not independent, so we average them within the run, and take the {term}`interval` over
# seeds.
#
# Four of the six do not depend on the {term}`anchor`: the per-configuration reward,
# {term}`forgetting`, {term}`stability` and the {term}`performance gap`. Higher is better for the
# first, and lower for the other three.

# %%
scores = scores_frame(runs, ["reward", "forgetting", "stability", "gap"], by="policy")
scores = scores.drop(columns="seed").dropna(axis="columns")  # forgetting needs a revisit
scores["stability"] *= 1000

figure, panels = page.subplots(2, 2, height=3.8, sharey=True)
for axes, metric in zip(panels.flat, scores.columns[1:], strict=False):
    sns.barplot(scores, x=metric, y="policy", legend=False, ax=axes, **look)
    axes.set(title=metric.replace("stability", "stability × 1000"), xlabel="", ylabel="")

# %% tags=["hide-input"]
page.figure(
    figure,
    "four-metrics",
    caption="The four metrics that need no anchor, with 95% intervals. The gap is to the corrected "
    f"ceiling. {source}",
    alt="A panel of bars for each metric, with a bar for each policy.",
)
means = scores.groupby("policy", sort=False).mean().rename(columns=str.capitalize)
page.table(means.rename_axis("Policy"), "metrics", f"The means, with stability × 1000. {source}")

# %% [markdown]
# The controls have nothing to forget, so whatever forgetting they show is the world's doing:
# chance, and backlog carried into the revisit. A learner's figure has a worse fault, to which we
# {ref}`come back <forgetting-missed>`. Stability is the variance of a mean over many
# {term}`copies <copy>`, so it is far smaller than one world's would be. It also counts improvement
# as unsteadiness.
#
# ### Times that never end
#
# {term}`Adaptation <adaptation>` and {term}`recovery` count steps until something happens, and it
# may not happen before the next shift. Such a time is {term}`censored`. To drop it would reward
# failure: a policy that adapts at once to one shift and never to another would average one step.
#
# So we enter a censored time at its {term}`window`'s length, the *cap*, and say how many there
# were. For times $k_j$ in windows of $n_j$ steps, over $J$ shifts, a run's mean is
#
# $$
# \bar k = \frac{1}{J} \sum_{j=1}^{J} \min(k_j, n_j).
# $$ (baselines-capped-mean)
#
# If any time is censored, {eq}`baselines-capped-mean` is only a lower bound. Take windows of four
# steps and the ceiling anchor, with a bound of 1. A policy earns 0.9 a step after the first shift,
# so it passes half the bound at once. After the second it earns 0.1, and never does. Its mean is
# $(1 + 4)/2 = 2.5$.

# %%
from fidelity.metrics import Trace, score
from fidelity.statistics import Times, summarise

by_hand = Trace([0.9] * 8 + [0.1] * 4, ["a"] * 4 + ["b"] * 4 + ["c"] * 4)
worked = summarise([by_hand], anchor="ceiling", upper_bound=1.0).adaptation

assert worked.seed_means == [2.5]
assert worked.tally == "1 of 2"

summaries = {
    (anchor, name): summarise([run.trace for run in group], upper_bound=bounds, anchor=anchor)
    for anchor in ("segment", "ceiling")
    for name, group in runs.items()
}

# %% tags=["hide-input"]
unpaid = sum(summaries["segment", name].never_positive for name in runs)
for metric in ("adaptation", "recovery"):
    times = {", ".join(key): getattr(each, metric) for key, each in summaries.items()}
    page.table(
        pd.DataFrame(
            [[name, x.shown, x.tally] for name, x in times.items()],
            columns=["Anchor, policy", "Steps", "Censored"],
        ),
        metric,
        caption=f"The {metric} time under each anchor, with its 95% interval. The ceiling is the "
        "corrected one. No time is under 1, though the low end of a wide interval can be. Windows "
        f"with no positive running mean, which the segment anchor censors: {unpaid}. {source}",
        formats=".1f",
    )

# %% [markdown]
# Any four means have an order, even if chance alone set it. So we also list the pairs that the
# seeds *tell apart*, meaning that they show the sign of the paired difference. The pairs of one
# finding share a {term}`false discovery rate` of 5%.

# %%
from fidelity.statistics import rank, reversals, swaps
from fidelity.statistics.audits import rank_together

speeds = {
    anchor: {name: [-x for x in summaries[anchor, name].adaptation.seed_means] for name in families}
    for anchor in ("segment", "ceiling")
}
by_speed = rank_together(speeds)


# %% tags=["hide-input"]
def orders(by_seed: dict) -> dict[str, str]:
    numbers = {}
    for key, ranking in rank_together(by_seed).items():
        marked = [
            f"{a} > {b}" + ("" if (a, b) in ranking.separated else " †")
            for a, b in rank(by_seed[key]).separated
        ]
        numbers[f"{key}: order"] = str(ranking)
        numbers[f"{key}: told apart"] = "; ".join(marked) or "none"
    return numbers


DAGGER = "A † marks a pair that its interval alone tells apart, and the correction does not."
all_pairs = page.count(len(by_speed["segment"].pairs), "pair")
page.finding(
    "families-adaptation",
    f"Of {all_pairs} of families, the seeds tell apart {len(by_speed['segment'].separated)} by "
    f"adaptation time under the segment anchor, and {len(by_speed['ceiling'].separated)} under the "
    f"ceiling anchor. The anchors put {len(swaps(*by_speed.values()))} in opposite orders.",
    numbers=orders(speeds),
    method=f"The faster comes first, with a censored time at its cap. {DAGGER} {source}",
)

# %% [markdown]
# Do not take a short time under the segment anchor for skill until you have looked at the frozen
# policy's row. That anchor times a run against its own peak. A flat curve is near its peak almost
# at once, while a learner that keeps improving has to wait for it.

# %% tags=["hide-input"]
if "frozen" in runs:
    frozen, learner = (summaries["segment", x].adaptation.pooled for x in ("frozen", yardstick))
    quick = [sum(x.steps <= 5 and not x.censored for x in each) for each in (frozen, learner)]
    page.finding(
        "frozen-adapts",
        "Under the segment anchor the frozen policy, which makes no update, is scored as adapted "
        f"within 5 steps at {quick[0]} of {page.count(len(frozen), 'shift')}, and `{yardstick}` at "
        f"{quick[1]}.",
        method="Against the corrected ceiling, the frozen policy never adapts at "
        f"{summaries['ceiling', 'frozen'].adaptation.tally}. {source}",
        brief=f"within 5 steps at {quick[0]} of {len(frozen)} shifts, and a learner at {quick[1]}",
    )

# %% [markdown]
# (forgetting-missed)=
# ## The forgetting that the protocol misses
#
# The protocol's forgetting is the mean of a whole first visit, less the mean of a whole revisit.
# But the first visit includes learning from scratch, and the revisit includes learning again. Take
# a policy that earns 0.2, 0.6 and 1.0 as it learns a configuration. While away it forgets all of
# that, and on its return it learns again at the same speed. The two means are equal, so the
# protocol says that it forgot nothing.
#
# To see what it lost, freeze the policy and test it. *Snapshot forgetting* is what a frozen copy
# earns in the first configuration as the policy leaves it, less what one earns there just before
# the revisit (**reconstructed**). Here that is $1.0 - 0.2 = 0.8$.

# %%
from fidelity.metrics.snapshots import snapshot_forgetting

forgetful = Trace([0.2, 0.6, 1.0, 0.5, 0.2, 0.6, 1.0], ["a", "a", "a", "b", "a", "a", "a"])
on_a = {(3, "a"): 1.0, (4, "a"): 0.2}  # the snapshots after 3 steps and after 4

assert score(forgetful).per_regime["a"].forgetting == 0
assert snapshot_forgetting(on_a, forgetful) == 0.8

# %% [markdown]
# With `evaluate`, a run scores such snapshots on every configuration, in worlds that it never
# learns from. We take plain PPO and the two controls through a visit, a shift and a revisit. By
# {doc}`the design's <../book/design>` rule, the protocol *misses* forgetting if the snapshots show
# more than the {term}`margin` of it, while the protocol's whole interval is under the margin.

# %%
from fidelity.statistics.audits import BEYOND, Differences, judge
from fidelity_lab.experiments.design import AUDITED, CONTROLS, revisiting, seeds_on
from fidelity_lab.tidy import effect_row

watched = {
    task: gather({"ppo": {}} | CONTROLS, seeds, environment=task, **shared | revisiting(task))
    for task in ([] if sweep else AUDITED)
}
for task, policies in watched.items():
    ppo = scores_frame({"ppo": policies["ppo"]}, ["forgetting", "snapshot_forgetting"])
    read, real = ppo["forgetting"], ppo["snapshot_forgetting"]
    margin = policies["ppo"][0].settings.scale.margin
    by_seed = {"read": read, "real": real, "missed": real - read}
    found = judge({name: Differences(list(x), margin) for name, x in by_seed.items()})
    forgets = found["real"].verdict == BEYOND and real.mean() > 0
    misses = forgets and interval(read).high < margin
    page.effects(
        pd.DataFrame([effect_row(found["missed"], policies["ppo"], "PPO's forgetting")]),
        ["forgetting-is-missed" if task == "ticket_world" else f"forgetting-is-missed-{task}"],
        "Reading it from frozen snapshots, in place of whole visits,",
        f"On `{task}` the protocol reads {interval(read):+.3f}, and frozen snapshots show "
        f"{interval(real):+.3f}. That {'meets' if misses else 'does not meet'} the rule for a "
        "miss. The change is the second less the first.",
    )

# %% tags=["hide-input"]
if watched:
    ppo = watched["ticket_world"]["ppo"]
    first, *_, revisit = ppo[0].trace.occurrences
    curve = rewards_frame({"PPO's reward": ppo})
    figure, axes = page.subplots(height=3.5)
    sns.lineplot(curve, x="step", y="reward", hue="variant", errorbar=t_interval, ax=axes)
    for _, start, stop in (first, revisit):
        mean = sum(run.trace.rewards[start:stop].mean() for run in ppo) / len(ppo)
        axes.hlines(mean, start, stop, "k", "dashed", label="a visit's mean", linewidth=1.2)
    snapshots = pd.concat(run.evaluations for run in ppo).query("configuration == @first.label")
    dots = snapshots.groupby("step")["reward"].mean()
    axes.plot(dots, "oC1", label=f"a snapshot on {first.label}")
    page.mark_shifts(axes, ppo[0].trace)
    page.legend(figure)
    page.figure(
        figure,
        "forgetting",
        caption="The protocol's forgetting is the first dashed line less the second. Snapshot "
        "forgetting is the fall from the dot that ends the first visit to the dot that "
        f"opens the revisit. On the ticket task. {page.about_runs(ppo)}",
        alt="PPO's reward over a visit, a shift and a revisit, with each visit's mean as a dashed "
        "line, and dots for frozen snapshots' scores on the first configuration.",
    )
    both = {(task, name): x for task in watched for name, x in watched[task].items()}
    both = scores_frame(both, ["forgetting", "snapshot_forgetting"], by=["Task", "Policy"])
    both = both.drop(columns="seed").groupby(["Task", "Policy"], sort=False).agg(interval)
    page.table(
        both.set_axis(["By the protocol", "By snapshots"], axis="columns"),
        "two-forgettings",
        caption="The two forgettings. Every snapshot of a run meets the same worlds with "
        "the same draws, so a control's snapshot forgetting is zero by construction. "
        + page.about_runs(ppo, bands=False),
    )

# %% [markdown]
# With the book's settings only tickets meet our rule, since in the warehouses the protocol's
# reading reaches the margin. Yet there it is under a tenth of what the snapshots show, and about
# what the protocol gives the frozen policy, which cannot forget.
#
# That PPO forgets follows from how we built the tasks: the right answers change at the shift, and
# the prompt does not say so. That the protocol cannot see it follows from its definition, wherever
# a policy learns again quickly. {doc}`ewc_fisher` judges EWC on both measures.
#
# ## Does the ranking survive another reward?
#
# Nobody has confirmed which {term}`reward stack` made the paper's figures. That matters less if the
# stacks agree about who wins. Each run kept its raw outcomes, so we can score it again under each,
# with no more training. A pair that trades places between two stacks is a real reversal only if it
# is told apart under both.

# %%
STACKS = ("experiment", "paper", "eval8")


def under(stack: str, name: str) -> list[Trace]:
    return [x.trace if stack == x.settings.reward else x.rescored(stack) for x in runs[name]]


earned = {
    stack: {name: [trace.rewards.mean() for trace in under(stack, name)] for name in families}
    for stack in STACKS
}
figure, panels = page.subplots(columns=len(STACKS), height=2.9)
for axes, stack in zip(panels, STACKS, strict=True):
    by_seed = pd.DataFrame(earned[stack])
    axes.plot(by_seed.to_numpy().T, color="0.8", linewidth=0.8)
    sns.stripplot(by_seed, palette=page.COLOURS, jitter=False, size=4, ax=axes)
    axes.set(title=stack)
    axes.tick_params(axis="x", rotation=90)
panels[0].set(ylabel="mean reward")

usual, *others = rank_together(earned).values()
swapped = {pair for other in others for pair in swaps(usual, other)}
reversed_pairs = {pair for other in others for pair in reversals(usual, other)}

# %% tags=["hide-input"]
page.figure(
    figure,
    "three-stacks",
    caption="The same runs under three reward stacks. Dots are runs, and a grey line joins those "
    f"of one seed. The scales differ, so compare the order within each panel. {source}",
    alt="Three panels, one for each stack, of each family's mean reward on each seed.",
)
page.finding(
    "families-ranking",
    f"Among {all_pairs} of families, another reward stack changes the order of {len(swapped)}, and "
    f"reverses {len(reversed_pairs)} beyond chance.",
    numbers=orders(earned),
    method=f"By mean reward, the higher first. {DAGGER} {source}",
)

# %% [markdown]
# ## Does it survive another task?
#
# The ticket desk is ours. The benchmark's own tasks are {doc}`allocation <allocation_task>` and
# {doc}`scheduling <scheduling_task>`, each in two directions. Here are the same policies on all
# five, each under its `short` schedule. Any setting of yours that fits only one task is left out.

# %%
from fidelity.tasks import registry
from fidelity_lab.runs.gathering import Request, forecast

ONE_TASK = ("schedule", "reward", "task_options", "checkpoint")
common = {name: value for name, value in shared.items() if name not in ONE_TASK}
asked = {
    task: Request(POLICIES, seeds, common | {"environment": task}, seeds_on(task))
    for task in ([] if sweep else registry.TASKS)
}
forecast(list(asked.values()))
tasks = {k: gather(x.variants, seeds, recorded=x.recorded, **x.shared) for k, x in asked.items()}

if pairs := {(k, name): (x[name], x["ppo"]) for k, x in tasks.items() for name in families[1:]}:
    page.effects(
        effects_frame(pairs, by=["task", "method"]),
        "families-{method}-{task}",
        "Using {method} in place of ppo",
        "What each method adds to plain PPO, on each task.",
    )


# %% tags=["hide-input"]
def sources(names: list[str]) -> str:
    said = {x: page.about_runs(tasks[x]["ppo"], bands=False) for x in names}
    alike = {how: [f"`{x}`" for x in said if said[x] == how] for how in said.values()}
    return " ".join(f"On {', '.join(x)}, with the short schedule. {k}" for k, x in alike.items())


if tasks:
    scale = {(k, name): x[name] for k, x in tasks.items() for name in ("frozen", "ppo", "oracle")}
    scale = scores_frame(scale, "reward", by=["Task", "policy"])
    page.table(
        scale.pivot_table("reward", "Task", "policy", sort=False),
        "reward-by-task",
        caption=f"The mean reward a step of PPO and the controls. {sources(list(tasks))}",
    )

# %% [markdown]
# ## Do all four report the cap?
#
# It is **reported** that the original default {term}`ceiling` was about three times too high, and
# that under the ceiling anchor all four families reported the cap. A metric that gives everyone the
# same number ranks no one.
#
# We can put our runs in the same position. The *nominal* ceiling has every term of the reward at
# its best on every step, and the *corrected* one allows only what can be earned. We count the
# capped times on every task, and then on tickets under each stack.


# %%
def adaptations(traces: list[Trace], ceilings: dict, kind: str) -> Times:
    bound = {label: getattr(x, kind) for label, x in ceilings.items()}
    return summarise(traces, anchor="ceiling", upper_bound=bound).adaptation


at_cap = {}
for task, policies in (tasks | {example.settings.environment: runs}).items():
    traces = [run.trace for name in families for run in policies[name]]
    ceilings = policies[yardstick][0].ceilings()
    at_cap[task] = [adaptations(traces, ceilings, kind) for kind in ("nominal", "corrected")]

# %% tags=["hide-input"]
by_nominal = ", ".join(f"{x.tally} on `{task}`" for task, (x, _) in at_cap.items())
by_corrected = ", ".join(str(x.censored) for _, x in at_cap.values())
page.finding(
    "families-at-the-cap",
    f"Of the families' adaptations, the nominal ceiling caps {by_nominal}. In the same order, the "
    f"corrected one caps {by_corrected}.",
    numbers={
        task: f"nominal {x.tally}; corrected {y.censored}, with {y.pooled.count((1, False))} more "
        "of one step"
        for task, (x, y) in at_cap.items()
    },
    method=f"{source} {sources(list(tasks)[1:])}",
)
groups = {"Families": families} | {x.capitalize(): [x] for x in CONTROLS if x in runs}
rows = []
for stack in STACKS:
    traces = {k: [x for name in names for x in under(stack, name)] for k, names in groups.items()}
    ceilings = example.ceilings(stack)
    for kind in ("nominal", "corrected"):
        mark = " *" if kind == "corrected" and any(x.near_zero for x in ceilings.values()) else ""
        tallies = {k: adaptations(each, ceilings, kind).tally for k, each in traces.items()}
        rows.append({"Stack, ceiling": f"{stack}, {kind}{mark}"} | tallies)
page.table(
    pd.DataFrame(rows),
    "capped",
    caption="How many adaptations report the cap under the ceiling anchor. A star marks a ceiling "
    f"that is near or under zero in some configuration, where the anchor means nothing. {source}",
)

# %% [markdown]
# The oracle's column is the test of a ceiling. Where a policy that makes no mistakes "never
# adapts", the row describes the ceiling and says nothing of the learners. The opposite failure is
# possible too: if a learner stays above half the bound right through a shift, its time is 1, and
# again there is nothing to rank.
#
# ## In your own work
#
# - Put a frozen policy and an oracle in every table. They are cheap, and they show what each
#   metric gives for no learning and for no mistakes.
# - Measure forgetting on frozen snapshots. A mean over a revisit also measures learning again.
# - Beside a mean time, give the number censored, the anchor, the bound and the window's length.
# - Keep raw outcomes as well as rewards. Scoring again takes seconds, and training again does not.
# - For your own settings or a cluster, make the runs with a {doc}`sweep <../book/manual/sweeps>`
#   and hand this chapter the folder. It then takes its seeds and schedule from there.
#
# ```console
# fidelity sweep editions/baselines-grid.yaml --out sweeps/baselines
# fidelity run baselines -p sweep sweeps/baselines
# ```
#
# ## What this does not show
#
# It does not rank the methods in general. We used a tiny model, a small world and one set of
# hyperparameters for all four families. A method that shows no gain here may gain with another
# penalty, a longer run or a harder task.
#
# Scoring again changes the judge and leaves the behaviour as it was. A policy *trained* on `paper`
# or `eval8` might act differently. And about one in twenty of the pairs that are told apart may
# owe that to luck. {doc}`switch_audit` says more about that.
#
# ## Exercises
#
# ```{exercise}
# :label: baselines-dropped-times
#
# Find the silent bug. A colleague collects adaptation times in a pandas column and reports its
# `.mean()`. In windows of 40 steps, policy A's times are 4, `None`, `None` and 6, and B's are
# 10, 12, 14 and 12. They announce that A is more than twice as fast. What does
# {eq}`baselines-capped-mean` give? Answer with a list of two numbers, for A and then B.
# ```
#
# ```{solution-start} baselines-dropped-times
# :class: dropdown
# ```
#
# pandas skips missing values, so A's two failures vanish and its mean is 5. Entered at the cap,
# they make its mean at least 22.5. B is the faster policy.

# %%
reported = pd.DataFrame({"A": [4, None, None, 6], "B": [10, 12, 14, 12]})
page.answer(reported.fillna(40).mean().tolist(), hint="A time that never ended is at least 40.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: baselines-pairing
#
# On three seeds, A earns 0.20, 0.30 and 0.40, and B earns 0.21, 0.31 and 0.41. Their intervals
# overlap almost entirely. Are they told apart when paired by seed? And if B's runs are listed in
# reverse, so that the pairing is lost? Answer with a list of two booleans.
# ```
#
# ```{solution-start} baselines-pairing
# :class: dropdown
# ```
#
# B is ahead by 0.01 on every seed, so the paired interval has no width. Out of order, the
# differences are 0.21, 0.01 and −0.19. Overlapping intervals in a table do not mean "no
# difference".

# %%
a, b = [0.20, 0.30, 0.40], [0.21, 0.31, 0.41]
told_apart = [bool(rank({"A": a, "B": order}).separated) for order in (b, b[::-1])]
page.answer(told_apart, hint="Subtract seed by seed. How much do the differences vary?")

# %% [markdown]
# ```{solution-end}
# ```
