# %% [markdown]
# # Which behaviours change the result?
#
# Earlier chapters showed that each {term}`reference behaviour` is real: the advantage does ignore
# the future, and the first ratio is not 1. But if you mend one, does the policy earn any more?
#
# On our tasks as we set them up, few of them move the reward by much, and which ones depends on the
# task. We change each {term}`switch` alone, and compare runs that differ in nothing else, on
# {doc}`tickets <ticket_world>`, {doc}`allocation <allocation_task>` and
# {doc}`scheduling <scheduling_task>`.
#
# *Read first:* {doc}`first_run`, and {doc}`../book/switches` for what each switch does.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# Paired runs behind each comparison. Unset, it is the record's 12, or 3 where they must be trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# One task to audit: a built-in one, or module:Name. Unset, it is each one in the record.
environment: Annotated[str | None, Field(min_length=1)] = None
# Settings to test in place of the switches, as in {clip: 0.1}.
change: dict[str, Any] = {}
# Further settings for both sides of every comparison, as in {learning_rate: 0.001}.
settings: dict[str, Any] = {}
# The least change in reward a step that matters. Unset, it is each task's own.
margin: Annotated[float | None, Field(gt=0, le=1e6)] = None
# Whether to compare again after tuning kl_weight on each side, and GAE's gamma and lam.
retune: bool = True

# %%
from fidelity_lab.book import page
from fidelity_lab.experiments.audit import audit_tasks
from fidelity_lab.tidy import audit_frame

TASKS = ["ticket_world", "allocation_outbound", "scheduling_outbound"]
VARIED = [
    "algorithm",
    "gae",
    "ratio",
    "action_tokens",
    "old_policy_pass",
    "parameter_scope",
    "fisher_dropout",
    "replay_seed",
]
page.shared_settings(settings, list(change) or VARIED, environment, TASKS)

tasks = [environment] if environment else TASKS
audits = audit_tasks(tasks, seeds, steps_per_configuration, margin, settings, change, retune)
first = audits[tasks[0]]
effects = audit_frame(audits)  # a row for each comparison on each task

alone = effects[effects["name"].isin([*VARIED, "change", "four"])]
sizes = [len(rows) + 1 for _, rows in alone.groupby("task", sort=False)]
figure, panels = page.subplots(
    len(tasks), 1, 1 + 0.3 * sum(sizes), height_ratios=sizes, squeeze=False
)
for axes, (task, rows) in zip(panels.flat, alone.groupby("task", sort=False), strict=True):
    starred = rows["change"].where(rows["measure"] == "the mean reward", rows["change"] + " *")
    page.plot_effects(rows.assign(change=starred), axes, y="change")
    axes.set(title=task, xlabel="")
page.legend(figure)

# %% tags=["hide-input"]
usual = next(iter(first.rows.values())).reference
if len(usual[0].trace) <= first.settings.rollout_steps:
    page.notice("These runs end before any update can change a decision, so they test no switch.")
page.figure(
    figure,
    "forest",
    caption="What each change does to the mean reward a step, or where marked * to forgetting, "
    f"with 95% intervals. On {page.plain(tasks[0])}: {page.about_runs(usual, bands=False)} The "
    "findings below give each row's figures and seeds.",
    alt="A forest plot for each task: a row for each change, with its effect, its 95% interval and "
    "its verdict, over a band that marks the margin.",
)

# %% [markdown]
# ## Four verdicts
#
# Some {term}`seeds <seed>` deal harder work than others. So we run each seed twice, with the switch
# at its default and changed, and subtract. Let $d_s$ be that difference on seed $s$. Over $S$
# seeds, the effect and its 95% {term}`interval` are
#
# $$
# \bar d \;\pm\; t_{S-1} \, \frac{\operatorname{sd}(d)}{\sqrt{S}},
# $$ (audit-interval)
#
# where $t_{S-1}$ is Student's multiplier: 4.30 for three seeds, and 2.20 for twelve.
#
# An interval that includes zero does not show that a switch is harmless, for it may just be wide.
# One that excludes zero does not show that the switch matters, for the effect may be tiny. To say
# either we need a size below which we do not care, the {term}`margin`. The rule is
# **reconstructed**, and takes the first row that fits.
#
# | The interval | Verdict |
# |---|---|
# | lies wholly between minus the margin and plus the margin | within the margin |
# | lies wholly outside that range | beyond the margin |
# | excludes zero, and crosses the margin | not zero, size unsettled |
# | includes zero, and crosses the margin | cannot tell |
#
# Each of the first three is a discovery, and a page of many comparisons will make some by luck. So
# each interval becomes three $p$-values, one for each of those verdicts, and SciPy raises them to
# hold the {term}`false discovery rate` to 5%. An interval that only just clears its line can
# therefore get a weaker verdict than the table gives it. Wherever that happens, the book marks it
# †.

# %%
from fidelity.statistics.audits import Differences, judge

page.listing(judge)

# %% [markdown]
# Try it by hand, with a margin of 0.01. Three seeds give differences of 0.01, 0.02 and 0.03. Their
# mean is 0.02 and their standard deviation 0.01, so {eq}`audit-interval` is
# $0.02 \pm 4.30 \times 0.01 / \sqrt{3} = 0.02 \pm 0.025$. Every seed improved, and still we cannot
# tell.

# %%
worked = judge({"by hand": Differences([0.01, 0.02, 0.03], margin=0.01)})["by hand"]

assert round(worked.difference.high, 3) == 0.045
assert worked.verdict == "cannot tell"

# %% [markdown]
# Does the rule keep its promises? We can try it where we know the truth, on made-up audits. The
# last column is a tempting shortcut: to call it a change whenever the interval excludes zero and
# reaches past the margin.

# %%
import numpy as np
import pandas as pd

TRUTHS = [0, 0, 0, 0, 0, 0, 0.5, 0.75, 1.5, 3]  # in margins
rng, outcomes = np.random.default_rng(0), []
for _ in range(300):
    made_up = {row: Differences(rng.normal(x, 0.5, 8), margin=1) for row, x in enumerate(TRUTHS)}
    for truth, each in zip(TRUTHS, judge(made_up).values(), strict=True):
        found = each.difference
        shortcut = found.excludes_zero and max(-found.low, found.high) > 1
        outcomes.append({"true effect": truth, "verdict": each.verdict, "shortcut": shortcut})
trials = pd.DataFrame(outcomes)
rates = pd.crosstab(trials["true effect"], trials["verdict"], normalize="index")
rates["shortcut"] = trials.groupby("true effect")["shortcut"].mean()

# %% tags=["hide-input"]
page.table(
    rates.rename(index="{:g}".format),
    "error-rates",
    caption="How often each verdict is given, in 300 simulated audits of 10 rows and 8 seeds. The "
    "true effect is in margins, and the deviation between seeds is half of one. The shortcut calls "
    "many an effect a change that is truly under the margin.",
    formats=".0%",
)

# %% [markdown]
# ## The comparisons
#
# We fixed these choices before making the runs, in {doc}`the design <../book/design>`.
#
# - **One metric is judged.** It is the mean reward a step, except between two runs of {term}`EWC`,
#   whose purpose is to stop {term}`forgetting`. That is read from frozen snapshots where the runs
#   have them, since {ref}`the protocol's own measure misses it <forgetting-missed>`.
# - **The margins** are **reconstructed**, each about a twentieth of what there is to learn.
# - **The first task, tickets unless you choose another, has the whole audit.** It runs on a
#   schedule with a revisit, which forgetting needs. On the others only GAE is tuned, and only
#   EWC's row has a revisit.
# - **Each seed has its own {term}`supervised start`**, which the two runs of its pair share.
# - **A placebo shows the noise.** Replay's draws are unseeded by default, so on the first task we
#   compare two replay seeds, neither of which can be better. It is not counted as a test, and nor
#   is a change that leaves the traces identical.
#
# ## PPO's four
#
# We chose the hyperparameters with every switch at its default, which is unfair to the changes: one
# that loses as it is might win with other values. The value that it most plainly disturbs is
# `kl_weight`, since it alters how strong the reward's pull is beside that penalty's. So both sides
# also try half, all and twice the usual weight on three separate seeds, and each takes the one that
# earned most to the audit's seeds.
#
# GAE also brings two hyperparameters of its own, which the default never used. So it tries nine
# pairs of $\gamma$ and $\lambda$ in the same way. We leave out $\gamma = 0$: that *is* the
# degenerate estimator, so with it GAE could not lose.


# %%
def report(row: str, subject: str) -> None:
    """Record one comparison on each task that has it, as it is and tuned."""
    rows = effects[effects["row"] == row]
    if len(rows):
        where = ("-" + rows["task"].str.replace(":", "-")).where(rows["task"] != tasks[0], "")
        ids = "audit-" + rows["name"] + where
        spare = ["name", "row", "change", *["tuned"] * (rows["tuned"].nunique() == 1)]
        page.effects(rows.drop(columns=spare), list(ids), subject)


report("change", "Your `change`")
report("gae", "Setting `gae=episodic`")
report("ratio", "Setting `ratio=per_token`")
report("action_tokens", "Setting `action_tokens=all`")
report("old_policy_pass", "Setting `old_policy_pass=eval`")

# %% tags=["hide-input"]
from fidelity.statistics import interval, mean_reward

tried = pd.DataFrame(
    {"task": task, "side": side, **point, "reward": np.mean([*map(mean_reward, runs)])}
    for task, audit in audits.items()
    for side, tuning in audit.tunings.items()
    for point, runs in tuning.tried()
)
for name, down, across in [("tuning", "side", "kl_weight"), ("tuning-gae", "gamma", "lam")]:
    if across in tried:
        grid = tried.pivot_table("reward", ["task", down], across, sort=False)
        page.table(
            grid.rename(columns=f"{across} {{:g}}".format),
            name,
            caption="The mean reward on the three tuning seeds. Where the best is at an end of the "
            "grid, a wider one might do better still.",
            formats={"gamma": "g"},
        )

# %% [markdown]
# With the book's settings, GAE's loss on allocation goes once it is tuned. But it is tuned to the
# corner of the grid that is nearest to $r - V$, so it draws level by becoming much the same thing.
#
# Effects need not add up, since one behaviour may hide another or make up for it. Changing all four
# is the comparison that you make when you set a textbook PPO beside a faithful port. A page that
# tests your own `change` has no results here, or in the next two sections.

# %%
report("four", "Changing all four of PPO's switches")

# %% [markdown]
# ## EWC's two, and the placebo
#
# `fisher_dropout` runs the other way from the rest: its default is the mended behaviour, and the
# change restores the original's. With {term}`adapters <adapter>`, `parameter_scope=all` adds only
# the {term}`value` head, whose {term}`Fisher information` is zero ({doc}`ewc_fisher`), so it can do
# nothing.

# %%
report("fisher_dropout", "Setting `fisher_dropout=reference`")
report("parameter_scope", "Setting `parameter_scope=all`")
report("replay_seed", "Using another `replay_seed`")
report("all", "Changing all six of `ppo_ewc`'s switches")

# %% [markdown]
# `ppo_ewc` has six switches in all, PPO's four and its own two. If changing them together moves the
# reward, is that EWC's doing? We can take the change apart, seed by seed, into steps.


# %% tags=["hide-input"]
def gain(changed: list, reference: list) -> np.ndarray:
    return np.subtract([*map(mean_reward, changed)], [*map(mean_reward, reference)])


if not change:
    pairs = {name: (row.changed, row.reference) for name, row in first.rows.items()}
    (six, reported), (mended, _) = pairs["all"], pairs["ppo_ewc"]
    parts = {f"{first.rows[name].label}, on ppo": gain(*pairs[name]) for name in VARIED[1:5]}
    parts["The four together, beyond their sum"] = gain(*pairs["four"]) - sum(parts.values())
    parts["The same four on ppo_ewc, beyond that"] = gain(mended, reported) - gain(*pairs["four"])
    parts["Adding fisher_dropout=reference"] = gain(six, mended)
    assert np.allclose(sum(parts.values()), gain(six, reported))
    page.effect("audit-all-reward", "Changing all six", six, reported, margin=margin)
    page.finding(
        "audit-six-explained",
        "The change in reward from all six of `ppo_ewc`'s switches is the sum of these steps.",
        numbers={name: f"{interval(values):+.3f}" for name, values in parts.items()},
        method=f"On {page.plain(tasks[0])}. {page.about_runs(six, bands=False)}",
    )

# %% [markdown]
# ## The original against everything mended
#
# A paper's table ranks the four {term}`families <family>`. Would it have ranked them otherwise with
# the behaviours mended? *As reported*, EWC has `fisher_dropout=reference` and LCM is wired.
# *Mended*, every family has PPO's four changed, and EWC has no dropout in its Fisher and protects
# all its weights. One change cannot reach `ppo_her`: a batch with replayed rows has no episodes, so
# its advantages stay $r - V$.

# %%
from fidelity.statistics import reversals

if first.rankings:
    families = effects[effects["row"].str.startswith("ppo_")].rename(columns={"name": "family"})
    page.effects(
        families.drop(columns=["row", "change", "tuned"]),
        "audit-mended-{family}",
        "Mending {family}",
        "What mending does to each family.",
    )
    page.finding(
        "audit-rankings",
        f"The families by mean reward on {page.plain(tasks[0])}, and how many pairs differ.",
        numbers={name: f"{x} ({len(x.separated)} differ)" for name, x in first.rankings.items()},
        method=f"Of the pairs that differ in both, {len(reversals(*first.rankings.values()))} "
        "changed places.",
    )

# %% [markdown]
# ## All six metrics
#
# A change could leave the reward alone and still move a metric that a paper reports. Treat these
# tables as leads to follow up: among so many intervals, some exclude zero by luck. For every column
# but the first, a negative change is an improvement.

# %% tags=["hide-input"]
from fidelity_lab.tidy import scores_frame

for number, (task, audit) in enumerate(audits.items(), 1):
    changes = {}
    for row in audit.rows.values():
        after, before = (scores_frame({"": runs}).iloc[:, 2:].astype(float) for runs in row[1:3])
        by_seed = (after - before).assign(stability=lambda x: 1000 * x["stability"])
        changes[row.label] = {name: interval(x) for name, x in by_seed.dropna(axis=1).items()}
    page.table(
        pd.DataFrame(changes).T.reindex(columns=after.columns).rename_axis("comparison"),
        "audit-other-metrics" + f"-{number}" * (number > 1),
        caption=f"The change in each metric on {page.plain(task)}, on the audit's runs, with "
        "uncorrected 95% intervals. Stability is in thousandths. Times are in steps, and one that "
        "never ended counts at its window's length.",
        formats=dict.fromkeys(after, "+.3f")
        | {"stability": "+.2f", "adaptation": "+.1f", "recovery": "+.1f"},
    )

# %% [markdown]
# ## In your own work
#
# - Choose the metric and the margin before you look, and pair your seeds.
# - Give the other side the tuning that yours had, on seeds that you will not report.
# - Include a placebo. An effect no larger than the placebo's is not yet an effect.
# - Report "cannot tell" as that. It is not the same as "no effect".
# - To reproduce the benchmark's numbers, keep the reference behaviours whatever this page says.
#   That means the defaults, with `fisher_dropout=reference` and LCM wired.
#
# `fidelity compare` judges one change from a terminal. This chapter also tunes it, on any task,
# including {doc}`your own <../book/manual/extending>`:
#
# ```bash
# fidelity run switch_audit -p environment scheduling_inbound -p change "{clip: 0.1}" -p margin 0.02
# ```
#
# ## What this does not show
#
# These verdicts are for a tiny model, and for each task at one setting of its parameters, all
# **reconstructed**. {doc}`when_quirks_matter` varies them.
#
# Tuning tried small grids, and the KL weight on one task only. Any change might do better with its
# own learning rate.
#
# ## Exercises
#
# ```{exercise}
# :label: audit-three-verdicts
#
# With a margin of 0.01, which of these intervals is beyond the margin, taken alone? A is
# $[0.002, 0.008]$, B is $[-0.004, 0.030]$, C is $[-0.020, -0.001]$ and D is $[-0.030, -0.012]$.
# Answer with a list of letters.
# ```
#
# ```{solution-start} audit-three-verdicts
# :class: dropdown
# ```
#
# Only D. A is real and too small to care about. B allows both no effect and a large one. C is not
# zero, but its size is unsettled.

# %%
from scipy.stats import t

ends = {"A": (0.002, 0.008), "B": (-0.004, 0.030), "C": (-0.020, -0.001), "D": (-0.030, -0.012)}
beyond = []
for letter, (low, high) in ends.items():
    middle, spread = (low + high) / 2, (high - low) / 2 / t.ppf(0.975, 1)
    two_seeds = Differences([middle - spread, middle + spread], 0.01)  # which have this interval
    beyond += [letter] * (judge({letter: two_seeds})[letter].verdict == "beyond the margin")
page.answer(beyond, hint="No part of the interval may lie inside the margin.", any_order=True)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: audit-seeds-needed
#
# Suppose that the paired differences have a mean of 0 and a standard deviation of 0.01, which is
# also the margin. What is the fewest seeds for which {eq}`audit-interval` lies within the margin?
# Student's multiplier is `scipy.stats.t.ppf(0.975, seeds - 1)`. Answer with a number.
# ```
#
# ```{solution-start} audit-seeds-needed
# :class: dropdown
# ```
#
# We need $t_{S-1} \le \sqrt{S}$. Six seeds give 2.57 against 2.45, and seven give 2.45 against
# 2.65. Showing that nothing happens takes more runs than people expect.

# %%
fewest = next(count for count in range(2, 100) if t.ppf(0.975, count - 1) <= count**0.5)
page.answer(fewest, hint="Half the interval's width has to fit inside the margin.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: audit-steps-as-seeds
#
# Find the silent bug. A colleague has the three seeds of the worked case, with differences of 0.01,
# 0.02 and 0.03 that hold steady over 360 steps each. They pass all 1,080 step-by-step differences
# to `judge`. What verdict do they get, with a margin of 0.01? Answer with its words.
# ```
#
# ```{solution-start} audit-steps-as-seeds
# :class: dropdown
# ```
#
# The interval shrinks to about ±0.0005, and the verdict turns confident. But the steps of one run
# share a policy and its luck. There are still only three independent trials.

# %%
by_step = Differences(np.repeat([0.01, 0.02, 0.03], 360), margin=0.01)
page.answer(
    judge({"steps": by_step})["steps"].verdict,
    hint="Use one of the four verdicts. What does 1,080 do to the square root?",
)

# %% [markdown]
# ```{solution-end}
# ```
