# %% [markdown]
# # The six metrics
#
# A policy works in a world whose rules change without warning. One average reward cannot say how
# well it coped: a slow learner that remembers everything and a quick one that remembers nothing
# can earn the same total. What should we measure instead?
#
# The benchmark takes six numbers from the record of a run. Two say how well the policy did, two
# how quickly it responded to a change, one how steady it was, and one how much it lost while it
# was busy elsewhere.
#
# *Read first:* {doc}`ticket_world`, for the world and its configurations. This chapter trains
# nothing.

# %% tags=["remove-cell"]
from typing import Annotated

from pydantic import Field

# %% tags=["parameters"]
# Steps in each occurrence of the made-up trace.
length: Annotated[int, Field(ge=2, le=2000)] = 60
# The standard deviation of the noise on its rewards.
noise: Annotated[float, Field(ge=0, le=0.5)] = 0.03
# Seeds that noise, and the scripted run near the end.
seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
# Copies of the world in the scripted run.
copies: Annotated[int, Field(ge=2, le=300)] = 30

# %% [markdown]
# ## Traces, occurrences and shifts
#
# The metrics never look inside the policy. They read a {term}`trace`, which has one row for each
# step: the step's number, the {term}`configuration` that the world was in, and the reward.
#
# An unbroken run of rows with one label is an {term}`occurrence`. The first row of each occurrence
# after the first is a {term}`shift`. When a configuration comes back under a new label, the old
# label is its {term}`origin`.
#
# Here is a made-up trace, on a scale where the best possible mean reward is 1. In each occurrence
# the reward starts low and climbs, as a learner's would.

# %% tags=["remove-input"]
import numpy as np
import pandas as pd

from fidelity.metrics import (
    Trace,
    describe_time,
    formulas,
    gap_tail,
    running_means,
    score,
    settled_tail,
)
from fidelity.settings import Settings
from fidelity_lab.book import page
from fidelity_lab.book.page.plots import mark_shifts
from fidelity_lab.runs import run_many

# %%
LABELS = ["baseline", "edi_spike", "baseline_revisit"]
ORIGINS = {"baseline_revisit": "baseline"}

learnt = 1 - np.exp(-6 * np.arange(length) / length)
rewards = np.concatenate([0.4 + 0.5 * learnt, 0.1 + 0.6 * learnt, 0.3 + 0.3 * learnt])
rewards += np.random.default_rng(seed).normal(0, noise, len(rewards))

trace = Trace(rewards, np.repeat(LABELS, length), origins=ORIGINS)
scores = score(trace, upper_bound=1.0)

# %% tags=["hide-input"]
BLUE, ORANGE, BLACK = (page.COLOURS[name] for name in ("blue", "orange", "black"))
figure, axes = page.subplots(height=2.7)
for _, start, stop in trace.occurrences:
    axes.plot(trace.steps[start:stop], rewards[start:stop], color=BLUE, label="Reward")
shifts = [occurrence.start for occurrence in trace.occurrences[1:]]
axes.plot(shifts, rewards[shifts], "o", color=ORANGE, label="Shift")
axes.set(xlabel="Step", ylabel="Reward")
mark_shifts(axes, trace)
page.legend(figure)
page.figure(
    figure,
    "made-up-trace",
    caption=f"A made-up trace of {len(trace):,} rows. It has three occurrences, and so two "
    "shifts. The origin of the third occurrence is `baseline`.",
    alt="Three stretches of reward, each starting low and levelling off.",
)

# %% [markdown]
# ## The definitions
#
# All the definitions in this chapter are **published** ({ref}`source B <source-b>`), and together
# we call them *the protocol*. Where a metric cannot be computed, the library gives `None`, never 0.
#
# ### How well did it do?
#
# The **per-configuration reward** is the mean of all the rewards with one label. It includes the
# bad steps just after a shift, so it mixes the speed of learning with its result.
#
# The {term}`performance gap` looks at the result alone. Let $R$ be the {term}`ceiling`, the best
# mean reward that any policy could earn. Then
#
# $$
# \text{gap} = R - \text{the mean of the last fifth of the first occurrence}.
# $$ (metrics-gap)
#
# A gap of 0 means that there was nothing left to learn. The trace does not hold $R$, so you have
# to supply it.
#
# ### How quickly did it respond?
#
# Single rewards are noisy, so the two metrics of speed, the *times*, are read from a
# {term}`running mean`. Number the rewards $r_1, r_2, \dots, r_n$ from a shift to the end of the
# occurrence that it opens. Those rows are the shift's {term}`window`, and
#
# $$
# m_k = \frac{r_1 + \dots + r_k}{k}.
# $$ (metrics-running-mean)
#
# {term}`Adaptation <adaptation>` counts the steps until the running mean has nearly reached its
# own peak. {term}`Recovery <recovery>` counts the steps until it is close to $a$, the mean of the
# window's last fifth:
#
# $$
# \begin{aligned}
# \text{adaptation} &= \text{the least } k \text{ with } m_k \ge 0.9 \max_j m_j, \\
# \text{recovery} &= \text{the least } k \text{ with } |m_k - a| \le \max(0.3\,|a|,\ 0.005).
# \end{aligned}
# $$ (metrics-times)
#
# Smaller is faster for both, although the first is published as "adaptation speed". Here is
# {eq}`metrics-times` in the library.

# %% tags=["remove-input"]
page.listing(formulas.segment_adaptation, formulas.segment_recovery)

# %% [markdown]
# Notice that recovery does not mean a return to the reward before the shift. Both times aim at a
# level taken from the window itself. {doc}`anchors` shows what follows from that, and gives the
# benchmark's other way to set the target.
#
# ### How steady was it?
#
# {term}`Stability <stability>` is the sample variance of an occurrence's rewards about their mean
# $\bar r$:
#
# $$
# \text{stability} = \frac{1}{n - 1} \sum_{t=1}^{n} (r_t - \bar r)^2.
# $$ (metrics-stability)
#
# Despite the name, lower is steadier. A variance cannot tell noise from progress, so a policy that
# improves during an occurrence scores worse than one that stands still. Where a label occurs more
# than once, the library gives a variance for each occurrence and one for all their rows pooled.
#
# ### What did it lose?
#
# {term}`Forgetting <forgetting>` compares two visits to one configuration:
#
# $$
# \text{forgetting} = \bar r_{\text{first occurrence}} - \bar r_{\text{second occurrence}}.
# $$ (metrics-forgetting)
#
# Positive is worse. This is the only metric that groups rows by origin, so `baseline` and
# `baseline_revisit` report the same number. A configuration that never comes back has none.
#
# ## All six on one trace
#
# Each panel below shows the same trace in grey, and marks what one metric takes from it.

# %% tags=["hide-input"]
first, spike, revisit = (scores.per_regime[label] for label in LABELS)
shift = scores.shifts[0]
window = np.arange(length, 2 * length)
means = running_means(rewards[window])
MIDDLE = 1.5 * length

figure, panels = page.subplots(3, 2, height=6.8, sharex=True, sharey=True)
for axes in panels.flat:
    axes.plot(trace.steps, rewards, color="0.72", linewidth=0.9, label="Reward")
    mark_shifts(axes, trace, names=False)
(level, gap), (adaptation, recovery), (stability, forgetting) = panels
MEASURED = {"color": BLUE, "linewidth": 2, "label": "What is measured"}
ARROW = {"arrowstyle": "<->", "color": BLACK, "shrinkA": 0, "shrinkB": 0}

level.hlines(spike.per_configuration_reward, window[0], window[-1], **MEASURED)
level.set_title(f"Per-configuration reward: {spike.per_configuration_reward:.2f}")

tail = window[-gap_tail(length) :]
gap.axhline(1, color=ORANGE, linestyle="--", linewidth=1.2, label="Target")
gap.hlines(1 - spike.performance_gap, tail[0] - 0.5, tail[-1] + 0.5, **MEASURED)
gap.annotate("", (tail.mean(), 1), (tail.mean(), 1 - spike.performance_gap), arrowprops=ARROW)
gap.set_title(f"Performance gap: {spike.performance_gap:.2f}")

settled = rewards[window[-settled_tail(length) :]].mean()
band = max(formulas.RECOVERY_RELATIVE_BAND * abs(settled), formulas.RECOVERY_LEAST_BAND)
target = scores.settings.alpha * means.max()
adaptation.hlines(target, window[0], window[-1], color=ORANGE, linestyle="--", linewidth=1.2)
recovery.hlines(settled, window[0], window[-1], color=ORANGE, linestyle="--", linewidth=1.2)
recovery.fill_between(window, settled - band, settled + band, color=ORANGE, alpha=0.2, linewidth=0)
for axes, name, k in [
    (adaptation, "Adaptation", shift.adaptation_speed),
    (recovery, "Recovery", shift.recovery_time),
]:
    axes.plot(window, means, **MEASURED)
    if k is not None:
        axes.plot(window[k - 1], means[k - 1], "o", color=BLACK, label="Target reached")
    axes.set_title(f"{name}: {page.count(k, 'step') if k else describe_time(k, length)}")

stability.vlines(window, spike.per_configuration_reward, rewards[window], color=BLUE, linewidth=0.7)
stability.hlines(spike.per_configuration_reward, window[0], window[-1], color=BLUE, linewidth=1)
stability.set_title(f"Stability: {spike.stability.pooled:.3f}")

ends = [first.per_configuration_reward, revisit.per_configuration_reward]
forgetting.hlines(ends, [0, 2 * length], [length - 1, 3 * length - 1], **MEASURED)
forgetting.hlines(ends, [length, MIDDLE], [MIDDLE, 2 * length], color=BLUE, linestyle=":")
forgetting.annotate("", (MIDDLE, ends[0]), (MIDDLE, ends[1]), arrowprops=ARROW)
forgetting.set_title(f"Forgetting: {first.forgetting:+.2f}")

for axes in panels[:, 0]:
    axes.set_ylabel("Reward")
for axes in panels[-1]:
    axes.set_xlabel("Step")
page.legend(figure)
page.figure(
    figure,
    "six-metrics",
    caption="The six metrics on one made-up trace. Five are shown for the middle occurrence, "
    "`edi_spike`, and forgetting for the two on either side of it. Top: the occurrence's mean, "
    "and the distance from its last fifth to the ceiling. Middle: the running mean reaches 0.9 "
    "of its peak, and enters the band round the final level. Bottom: the deviations that "
    "stability squares, and the fall from the first visit's mean to the second's.",
    alt="Six panels of the same reward curve, each marked with what one metric measures.",
)

# %% [markdown]
# Compare the running mean with the reward behind it. The running mean never forgets the first
# steps after the shift, so it lags a reward that is rising. An adaptation time is therefore not the
# step at which the policy became good. It is the step at which the good rewards had outweighed the
# bad ones.
#
# Four of the metrics belong to a configuration and two to a shift. As each label here occurs once,
# they fit in one table.

# %% tags=["hide-input"]
after = {shift.to: shift for shift in scores.shifts}
rows = []
for label, found in scores.per_regime.items():
    opened = after.get(label)
    rows.append(
        {
            "Configuration": label,
            "Reward": found.per_configuration_reward,
            "Gap": found.performance_gap,
            "Adaptation": opened and opened.adaptation_speed,
            "Recovery": opened and (opened.recovery_time or describe_time(None, length)),
            "Stability": found.stability.pooled,
            "Forgetting": found.forgetting,
        }
    )
page.table(
    pd.DataFrame(rows, dtype=object),
    "six-metrics-table",
    caption="The six metrics of the made-up trace. No shift opens the first occurrence, so it has "
    "no times, and `edi_spike` never comes back, so it has no forgetting.",
    formats={"Stability": ".4f", "Forgetting": "+.3f"},
)

# %% [markdown]
# A time can also be missing because the window ended before the target was reached. Such a time is
# {term}`censored`: we know only that it is longer than the window. Tables show it as, for example,
# "not in 40 steps".
#
# ## A case to work by hand
#
# Take three occurrences of five steps, with $R = 1$. The last row is the running mean of
# `edi_spike`.
#
# | Step in the occurrence, $k$ | 1 | 2 | 3 | 4 | 5 |
# |---|--:|--:|--:|--:|--:|
# | `baseline` | 0.5 | 0.7 | 0.7 | 0.8 | 0.8 |
# | `edi_spike` | 0.1 | 0.5 | 0.9 | 0.8 | 0.7 |
# | `baseline_revisit` | 0.3 | 0.4 | 0.5 | 0.6 | 0.7 |
# | $m_k$ | 0.1 | 0.3 | 0.5 | 0.575 | 0.6 |
#
# - The **reward** of `edi_spike` is the mean of its row, 0.6.
# - Its last fifth is one step, so its **gap** is $1 - 0.7 = 0.3$.
# - The running mean peaks at 0.6, and first passes $0.9 \times 0.6 = 0.54$ at step 4. That is the
#   **adaptation**.
# - The final level is $a = 0.7$, so recovery's band, 30% either side of it, runs from 0.49 to 0.91.
#   The running mean enters it at step 3, the **recovery**.
# - The squared deviations from 0.6 sum to 0.4, so **stability** is $0.4 / 4 = 0.1$.
# - `baseline` averages 0.7 and its revisit 0.5, so **forgetting** is 0.2.

# %%
by_hand = np.array(
    [[0.5, 0.7, 0.7, 0.8, 0.8], [0.1, 0.5, 0.9, 0.8, 0.7], [0.3, 0.4, 0.5, 0.6, 0.7]]
)
short_trace = Trace(by_hand.ravel(), np.repeat(LABELS, 5), origins=ORIGINS)
worked = score(short_trace, upper_bound=1.0)
edi_spike = worked.per_regime["edi_spike"]

assert np.isclose(edi_spike.per_configuration_reward, 0.6)
assert np.isclose(edi_spike.performance_gap, 0.3)
assert (worked.shifts[0].adaptation_speed, worked.shifts[0].recovery_time) == (4, 3)
assert np.isclose(edi_spike.stability.pooled, 0.1)
assert np.isclose(worked.per_regime["baseline"].forgetting, 0.2)

# %% [markdown]
# ## The other numbers in a report
#
# `score` gives a few more numbers, all from the same protocol.
#
# - The {term}`zero-shot reward` is the mean of the first ten rewards from a shift on. It says how
#   the policy did before it had time to learn. If the occurrence is shorter than that, the ten run
#   on into the next.
# - The {term}`settled reward` is the level at which a configuration's occurrences end.
#   {doc}`final_20_percent` explains why it is not simply $R$ less the gap.
# - The two *returns* are the plain sum of all rewards, and the sum in which row $t$, counted from
#   0, has the weight $\gamma^t$. With the usual $\gamma = 0.99$, the weight halves about every 69
#   rows, so on a long trace the discounted return describes little but the beginning.

# %% tags=["hide-input"]
weights = scores.settings.gamma ** np.arange(len(trace))
page.say(
    f"On the made-up trace, the zero-shot reward of `edi_spike` is {shift.zero_shot_reward:.2f} "
    f"and its settled reward is {spike.settled_reward:.2f}. The returns are "
    f"{scores.undiscounted_reward:.1f} and, discounted, {scores.cumulative_reward:.1f}. The first "
    f"occurrence has a third of the rows and {weights[:length].sum() / weights.sum():.0%} of the "
    "discount's weight."
)

# %% [markdown]
# ## Averaging copies shrinks stability
#
# Our runs step several {term}`copies <copy>` of the world together, and each row of their trace
# holds the copies' mean reward. That arrangement is **reconstructed**. Averaging does not bias a
# mean, but it does change a variance. If one copy's reward has variance $\sigma^2$, then the mean
# of $C$ independent copies has
#
# $$
# \operatorname{Var}\Bigl(\frac{1}{C} \sum_{c=1}^{C} r_t^{(c)}\Bigr) = \frac{\sigma^2}{C}.
# $$ (metrics-variance-of-mean)
#
# To see {eq}`metrics-variance-of-mean` at work, take a real run of the {term}`teacher`, which never
# learns. We keep its decisions fixed, and change only how many copies go into the trace.

# %% tags=["hide-input"]
(run,) = run_many([Settings(algorithm="teacher", copies=copies, seed=seed)])
in_baseline = run.outcomes[run.outcomes["configuration"] == "baseline"]
by_copy = in_baseline.pivot(index="step", columns="copy", values="reward").to_numpy()
counts = np.arange(1, copies + 1)
variances = [formulas.stability(by_copy[:, :count].mean(axis=1)) for count in counts]

figure, (left, right) = page.subplots(1, 2, height=3.0)
left.plot(by_copy[:, 0], color="0.72", linewidth=0.9, label="One copy")
left.plot(by_copy.mean(axis=1), color=BLUE, label=f"Mean of {copies}")
left.set(xlabel="Step", ylabel="Reward")
right.loglog(counts, variances, "o", color=BLUE, markersize=4, label="Measured")
right.loglog(counts, variances[0] / counts, "--", color=ORANGE, label="One copy's, divided by C")
right.set(xlabel="Copies averaged, C", ylabel="Stability")
page.legend(figure)
page.figure(
    figure,
    "stability-and-copies",
    caption="The scripted teacher in `baseline`, on one seed. Left: one copy's rewards, and the "
    "mean of all. Right: the stability of the mean of the first C copies, on logarithmic axes.",
    alt="A jagged reward beside a smoother mean, and stability falling as more copies are "
    "averaged.",
)
page.say(
    f"One copy has a stability of {variances[0]:.4f} and the mean of {copies} has "
    f"{variances[-1]:.4f}, a ratio of {variances[0] / variances[-1]:.1f}. The policy is the same."
)

# %% [markdown]
# Only the noise shrinks. A rise that all the copies share, as they do when the policy learns,
# survives the averaging. So you cannot undo the effect by multiplying by $C$, and two stabilities
# can be compared only if they average the same number of copies.
#
# ## In your own work
#
# - Read the times beside the reward and the gap. A short time says that the policy soon reached its
#   own level, whatever that level was.
# - Say what one row of your trace is: one decision, one episode, or a mean over copies.
# - Set forgetting beside a {term}`control` that cannot learn. Our world carries its backlog into a
#   revisit, and the metric counts that too.
# - Keep `None` apart from 0. A forgetting of 0 says that nothing was lost, and `None` that nobody
#   looked.
# - When you port the times, mind the last bit. The rewards 0, 0.6, 0.7 and 0.7 have a mean of 0.5,
#   but a floating-point running sum falls just short and misses a target of 0.5. The protocol's
#   means are correctly rounded, like those of Python's `statistics.mean`.
# - To score a file of your own, run `fidelity score`; see {doc}`../book/manual/traces`.
#
# ## What this does not show
#
# The main trace is made up, and its smooth climbs flatter the metrics. On a noisy trace one lucky
# reward just after a shift can set the peak, and give an adaptation of 1. {doc}`baselines` scores
# real learners, with intervals over seeds. This chapter gives definitions, so it adds no
# {term}`claim` to the book's {doc}`ledger <../book/ledger>`.
#
# ## Exercises
#
# ```{exercise}
# :label: metrics-two-times
#
# A shift opens an occurrence with the rewards 0.2, 0.6, 0.7, 0.5 and 0.5. Work out its adaptation
# and its recovery from {eq}`metrics-times`. Answer with a list of two whole numbers.
# ```
#
# ```{solution-start} metrics-two-times
# :class: dropdown
# ```
#
# The running means are 0.2, 0.4, 0.5, 0.5 and 0.5. They pass 0.45, nine tenths of their peak, at
# step 3. The final level is 0.5, so the band starts at 0.35, and they enter it at step 2.

# %%
opened = score(Trace([0.7, 0.2, 0.6, 0.7, 0.5, 0.5], ["before"] + ["after"] * 5)).shifts[0]
page.answer(
    [opened.adaptation_speed, opened.recovery_time],
    hint="Write down the five running means first. Both targets apply to them, not to the rewards.",
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: metrics-silent-bug
#
# A colleague computes stability with `np.var(rewards)`. On occurrences of thousands of steps it
# agrees with the library to three figures. What does it give for `edi_spike` in the case worked by
# hand? Answer with a number.
# ```
#
# ```{solution-start} metrics-silent-bug
# :class: dropdown
# ```
#
# NumPy divides by $n$ unless you pass `ddof=1`, and {eq}`metrics-stability` divides by $n - 1$. On
# five steps that turns 0.1 into $0.4 / 5$. On one step it gives a perfect 0, where the protocol
# has no value at all.

# %%
page.answer(float(np.var(by_hand[1])), hint="What does `np.var` divide the sum of squares by?")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: metrics-offset
#
# Add 10 to every reward in the case worked by hand. The policy's behaviour has not changed. What
# are the adaptation and the recovery of `edi_spike` now? Answer with a list of two whole numbers.
# ```
#
# ```{solution-start} metrics-offset
# :class: dropdown
# ```
#
# Both targets are fractions of a level, so they loosen as the level grows. The first reward, 10.1,
# is already over nine tenths of the peak of 10.6, and well within 30% of 10.7. Times measured on
# rewards with different zeros cannot be compared.

# %%
raised = score(Trace(by_hand.ravel() + 10, np.repeat(LABELS, 5))).shifts[0]
page.answer(
    [raised.adaptation_speed, raised.recovery_time],
    hint="Work out the two targets again, and compare the first reward with them.",
)

# %% [markdown]
# ```{solution-end}
# ```
