# %% [markdown]
# # Which quirks change the result?
#
# Earlier chapters showed that each {term}`reference behaviour` is real: the advantage does
# ignore the future, and the first ratio is not 1. But a quirk can be real and harmless. If you mend
# it, does the policy earn any more?
#
# To find out we flip each {term}`switch` alone, and then all together, and compare runs that differ
# in nothing else. Each comparison gets one of three verdicts, and one of the three is that we
# cannot tell.
#
# *Read first:* {doc}`first_run`, and {doc}`../book/switches` for what each switch does.

# %% tags=["remove-cell"]
from typing import Annotated

from pydantic import Field

# %% tags=["parameters"]
# Paired runs behind each comparison.
seeds: Annotated[int, Field(ge=1, le=100)] = 3
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120

# %% [markdown]
# ## Measuring one effect
#
# Some {term}`seeds <seed>` deal harder incidents than others. So we run each seed twice, with the
# switch at its default and flipped, and subtract. Let $d_s$ be the flipped run's mean reward a
# step, less the default run's, on seed $s$. Over $S$ seeds, the effect and its 95%
# {term}`interval` are
#
# $$
# \bar d \;\pm\; t_{S-1} \, \frac{\operatorname{sd}(d)}{\sqrt{S}},
# $$ (audit-interval)
#
# where $t_{S-1}$ is Student's multiplier. It is 4.30 for three seeds and 2.36 for eight, which is
# the price of estimating the spread from so few.
#
# An interval that includes zero does not show that a switch is harmless. It may just be wide. To
# say "harmless" we need a size of effect below which we do not care, the *margin*. Then there are
# three cases, taken in this order:
#
# | The interval | Verdict |
# |---|---|
# | lies wholly between minus the margin and plus the margin | does not change the result |
# | otherwise, excludes zero | changes the result |
# | otherwise | too few seeds to tell |
#
# Runs that are identical, number for number, need no interval. Here is the rule in the library.

# %% tags=["remove-input"]
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fidelity.metrics import score
from fidelity.settings import SWITCHES
from fidelity.statistics import MARGIN, Effect, effect, interval, mean_reward
from fidelity_lab.book import page
from fidelity_lab.runs import Run, run_variants

page.listing(Effect.verdict.fget)

# %% [markdown]
# Try it by hand, with a margin of 0.01. Three seeds give differences of 0.01, 0.02 and 0.03. Their
# mean is 0.02 and their standard deviation 0.01, so {eq}`audit-interval` is
# $0.02 \pm 4.30 \times 0.01 / \sqrt{3} = 0.02 \pm 0.025$. Every seed improved, and still we cannot
# tell.

# %%
worked = Effect(interval([0.01, 0.02, 0.03]), margin=0.01, identical=False)

assert np.isclose(worked.difference.high, 0.045, atol=0.001)
assert worked.verdict == "too few seeds to tell"

# %% [markdown]
# ## The comparisons
#
# Each switch is flipped on the algorithm that has it, against that algorithm's defaults, on the
# `short` schedule. The switches' names and defaults are **reported**
# ({ref}`the fidelity notes <source-notes>`). Three of the comparisons need a word more.
#
# - **Together.** No algorithm has all seven switches. `ppo_ewc` has the most, PPO's four and its
#   own two, so "all" means those six. We also flip PPO's four together on `ppo`.
# - **`gae`** can help only if some reward comes later than the decision that earned it. That
#   *delayed share* is a **reconstructed** part of our world, so we try a second, larger value.
# - **`replay_seed`** is unset by default, and such a run never repeats, so a book cannot rebuild
#   it. We compare two replay seeds instead. Their difference is the noise that the default adds.

# %% tags=["hide-input"]
LARGER_SHARE = 0.3
OTHER_REPLAY_SEED = 1000  # the reference runs use their own seed, which is under 100


class Flip(NamedTuple):
    label: str
    base: dict[str, Any]
    change: dict[str, Any]


def switches_of(*algorithms: str) -> dict[str, Any]:
    return {name: value for name, (owner, value) in SWITCHES.items() if owner in algorithms}


flips = {
    name: Flip(f"{name} = {value}", {"algorithm": owner}, {name: value})
    for name, (owner, value) in SWITCHES.items()
}
flips["replay_seed"] = flips["replay_seed"]._replace(
    label="another replay_seed", change={"replay_seed": OTHER_REPLAY_SEED}
)
flips["four"] = Flip("all four of ppo", {"algorithm": "ppo"}, switches_of("ppo"))
flips["all"] = Flip("all six of ppo_ewc", {"algorithm": "ppo_ewc"}, switches_of("ppo", "ppo_ewc"))
flips["delayed"] = Flip(
    f"gae = episodic, {LARGER_SHARE:.0%} delayed",
    {"algorithm": "ppo", "delayed_share": LARGER_SHARE},
    {"gae": "episodic"},
)

variants = {name: {"algorithm": name} for name in ("frozen", "oracle")}
for name, flip in flips.items():
    variants |= {f"{name} before": flip.base, f"{name} after": flip.base | flip.change}
runs = run_variants(variants, seeds, steps_per_configuration=steps_per_configuration)
pairs = {name: (runs[f"{name} after"], runs[f"{name} before"]) for name in flips}
effects = {name: effect(*pair) for name, pair in pairs.items()}
paired_seeds = page.count(seeds, "paired seed")

frozen, oracle = (interval(map(mean_reward, runs[name])).mean for name in ("frozen", "oracle"))
page.say(
    f"The book's margin is {MARGIN:g} of reward a step. It is **reconstructed**: a judgement of "
    "what is worth caring about, made before any of these runs. For scale, the frozen policy "
    f"earns {frozen:.3f} a step here and the oracle {oracle:.3f}, so the margin is "
    f"{MARGIN / (oracle - frozen):.0%} of all that there is to learn."
)

# %% [markdown]
# ## The audit
#
# A *forest plot* stacks the intervals on one axis. Read each row against the line at zero and the
# grey band of the margin.

# %% tags=["hide-input"]
CHANGES, DOES_NOT, TOO_FEW = "changes the result", "does not", "too few seeds to tell"
LOOK = {CHANGES: ("red", "D"), DOES_NOT: ("blue", "s"), TOO_FEW: ("black", "o")}
SPELT = {DOES_NOT: "does not change it"}
groups = {
    "Alone, on ppo": [*switches_of("ppo")],
    "Alone, on ppo_ewc": [*switches_of("ppo_ewc")],
    "Noise, on ppo_her": [*switches_of("ppo_her")],
    "Together": ["four", "all"],
    "More delay, on ppo": ["delayed"],
}
lines = [line for heading, names in groups.items() for line in (heading, *names)]

figure, axes = page.subplots(height=4.9)
axes.axvspan(-MARGIN, MARGIN, color="0.91", linewidth=0, label=f"Margin, ±{MARGIN:g}")
axes.axvline(0, color="0.45", linewidth=0.8)
beside = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points", "va": "center"}
for place, name in enumerate(lines):
    if name in groups:
        continue
    found, (colour, marker) = effects[name].difference, LOOK[effects[name].verdict]
    colour = page.COLOURS[colour]
    by_seed = [mean_reward(a) - mean_reward(b) for a, b in zip(*pairs[name], strict=True)]
    axes.plot(by_seed, [place + 0.3] * seeds, "|", color="0.5", markersize=4, label="One seed")
    if seeds > 1:
        axes.hlines(place, found.low, found.high, color=colour, linewidth=1.8)
    axes.plot(found.mean, place, marker, color=colour, markersize=5)
    verdict = SPELT.get(effects[name].verdict, effects[name].verdict)
    axes.annotate(verdict, (1, place), (6, 0), color=colour, size=9, **beside)
axes.set_yticks(range(len(lines)), [flips[x].label if x in flips else x for x in lines])
for label in axes.get_yticklabels():
    label.set_fontweight("bold" if label.get_text() in groups else "normal")
axes.tick_params(axis="y", length=0)
axes.spines["left"].set_visible(False)
axes.xaxis.get_major_locator().set_params(nbins=5)
axes.set(ylim=(len(lines) - 0.3, -0.5), xlabel="Change in mean reward a step (right is better)")
figure.suptitle(
    "What flipping each switch does to the reward on the ticket task\n"
    + (f"Mean and 95% interval over {paired_seeds}" if seeds > 1 else "One seed, so no intervals"),
    size=10.5,
)
page.legend(figure)
default_share = runs["gae before"][0].settings.delayed_share
page.figure(
    figure,
    "forest",
    caption=f"The effect of flipping each switch from its default, over {paired_seeds}. "
    f"{default_share:.0%} of a ticket's verification reward is delayed, except in the last row.",
    alt="A forest plot: one row for each switch, with its effect on the mean reward, the 95% "
    "interval and the verdict.",
)

# %% tags=["hide-input"]
order = [name for name in lines if name in flips]
page.table(
    pd.DataFrame(
        {
            "Flip": [flips[name].label for name in order],
            "On": [flips[name].base["algorithm"] for name in order],
            "Before": [interval(map(mean_reward, pairs[name][1])).mean for name in order],
            "Effect": [effects[name].difference for name in order],
            "Verdict": [SPELT.get(effects[name].verdict, effects[name].verdict) for name in order],
        }
    ),
    "audit",
    caption=f"Mean reward a step at the defaults, and what each flip adds, over {paired_seeds}.",
    formats={"Effect": "+.3f"},
)
changing = [name for name in order if effects[name].verdict == CHANGES]
better = sum(effects[name].difference.mean > 0 for name in changing)
unsettled = sum(effects[name].verdict == TOO_FEW for name in order)
page.say(
    f"The result changes in {len(changing)} of the {len(order)} comparisons"
    + (f": {better} for the better and {len(changing) - better} for the worse" if changing else "")
    + f". It stays within the margin in {len(order) - len(changing) - unsettled}, and there are "
    f"too few seeds to tell in {unsettled}."
)

# %% [markdown]
# "Changes the result" means that the effect is probably not zero and may exceed the margin. It does
# not mean that the effect is large, or that it is an improvement. Look at the number and its sign.
#
# ## Switch by switch
#
# ### PPO's four
#
# These act in every update. {doc}`degenerate_gae`, {doc}`sequence_mean_ratio`, {doc}`action_tokens`
# and {doc}`old_policy_pass` explain them. Remember that the last one changes two things: it turns
# {term}`dropout` off in the update as well as in the {term}`behaviour pass`.


# %% tags=["hide-input"]
def brief(name: str) -> str:
    verdict = effects[name].verdict.replace(DOES_NOT, "does not change the result")
    return f"{effects[name].difference:+.3f}; {verdict}"


def sentence(name: str) -> str:
    return effects[name].sentence(f"Setting `{name}={SWITCHES[name][1]}`")


page.finding(
    "audit-gae",
    f"{sentence('gae')} That is with a delayed share of {default_share:.0%}, and the verdict is "
    f"for that share alone. {effects['delayed'].sentence(f'At {LARGER_SHARE:.0%}, the same flip')}",
    brief=brief("gae"),
)
page.finding("audit-ratio", sentence("ratio"), brief=brief("ratio"))
page.finding("audit-action_tokens", sentence("action_tokens"), brief=brief("action_tokens"))
page.finding("audit-old_policy_pass", sentence("old_policy_pass"), brief=brief("old_policy_pass"))

# %% [markdown]
# The verdict on `gae` depends on the delayed share, which we chose. It also holds only for the
# default discount. In a task where most reward comes late, the answer may well differ.
#
# ### EWC's two
#
# These do nothing until the first {term}`shift`, when there is first something to protect, so a
# third of each run is the same on both sides. With {term}`adapters <adapter>`,
# `parameter_scope=all` adds only the {term}`value` head. No response's probability depends on that
# head, so its {term}`Fisher information` is zero and the penalty leaves it free. And
# `fisher_dropout` runs the other way from the rest: its default is the mended behaviour, and the
# flip restores the original's. See {doc}`ewc_fisher`.

# %% tags=["hide-input"]
page.finding("audit-parameter_scope", sentence("parameter_scope"), brief=brief("parameter_scope"))
page.finding("audit-fisher_dropout", sentence("fisher_dropout"), brief=brief("fisher_dropout"))

# %% [markdown]
# ### Replay's seed
#
# Neither replay seed is better than the other in any way that could carry over to new runs. So this
# row is a placebo. It shows how far apart two runs drift when nothing of substance has changed. See
# {doc}`hindsight_replay`.

# %% tags=["hide-input"]
drift = [abs(mean_reward(a) - mean_reward(b)) for a, b in zip(*pairs["replay_seed"], strict=True)]
luck = " That verdict is luck." if effects["replay_seed"].verdict == CHANGES else ""
page.finding(
    "audit-replay_seed",
    f"{effects['replay_seed'].sentence('Using another `replay_seed`')}{luck} Runs that differ "
    f"only in their replay draws were at most {max(drift):.3f} apart. That is the size of the "
    "noise which the unset default adds to a rerun.",
    brief=brief("replay_seed"),
)

# %% [markdown]
# ### All together
#
# Effects need not add up. One quirk may hide another, or make up for it. Flipping PPO's four
# together is the comparison that you make when you set a textbook PPO beside a faithful port.

# %% tags=["hide-input"]
summed = sum(effects[name].difference.mean for name in switches_of("ppo"))
page.finding(
    "audit-all",
    f"{effects['all'].sentence('Flipping all six switches of `ppo_ewc`')} "
    f"{effects['four'].sentence('Flipping the four of plain `ppo`')} "
    f"The separate effects of those four sum to {summed:+.3f}.",
    brief=brief("all"),
)

# %% [markdown]
# ## Beyond the mean reward
#
# The verdicts rest on one measure, so that we are not free to choose whichever looks best. But a
# switch could leave the mean alone and still move a metric that a paper reports. Here are
# {term}`forgetting`, and the {term}`performance gap` in the configuration after the first shift.
# For both, a negative change is an improvement.


# %% tags=["hide-input"]
def forgetting(run: Run) -> float:
    return score(run.trace).per_regime["baseline"].forgetting


def gap(run: Run) -> float:
    return score(run.trace, upper_bound=run.bounds()).per_regime["edi_spike"].performance_gap


page.table(
    pd.DataFrame(
        {"Flip": [flips[name].label for name in order]}
        | {
            heading: [effect(*pairs[name], measure).difference for name in order]
            for heading, measure in [("Change in forgetting", forgetting), ("Change in gap", gap)]
        }
    ),
    "audit-other-metrics",
    caption=f"What each flip does to two of the benchmark's metrics, over {paired_seeds}. Treat "
    "these as leads to follow up, and not as verdicts.",
    formats="+.3f",
)

# %% [markdown]
# ## One in twenty
#
# A 95% interval misses the truth one time in twenty. So if you test many switches that do nothing,
# one of them will now and then seem to do something.

# %% tags=["hide-input"]
page.say(
    f"The forest plot has {len(order)} rows. If they were independent and no switch had any "
    f"effect, at least one interval would exclude zero in {1 - 0.95 ** len(order):.0%} of such "
    f"audits. Counting the last table too, that becomes {1 - 0.95 ** (3 * len(order)):.0%}."
)

# %% [markdown]
# The rows are not quite independent, since several share their default runs. One lucky default run
# pushes all of those rows the same way. We make no correction for any of this, so distrust a lone
# interval that only just clears zero. The remedy is to rerun with more seeds.
#
# ## In your own work
#
# - Choose the measure and the margin before you look, and pair your seeds.
# - Include a placebo, such as another seed for one small part. An effect no larger than the
#   placebo's is not yet an effect.
# - Report "too few seeds to tell" as that. It is not the same as "no effect".
# - To reproduce the benchmark's numbers, keep the reference behaviours whatever this page says.
#
# ## What this does not show
#
# These verdicts are for a tiny model, responses of a few tokens and episodes of about three steps,
# all **reconstructed**. The ratio and the {term}`gate` have far more room to matter when a model
# thinks for hundreds of tokens.
#
# We also kept every hyperparameter as it was, and those were chosen with the switches at their
# defaults. A flip that loses here might win with its own learning rate or discount.
#
# A verdict is a cut through a noisy number. If an interval ends close to the margin, other seeds
# can put it on the other side, and so can another processor ({doc}`../book/versions`). Quote the
# interval with the verdict.
#
# ## Exercises
#
# ```{exercise}
# :label: audit-three-verdicts
#
# With a margin of 0.01, which of these intervals changes the result? A is $[0.002, 0.008]$, B is
# $[-0.004, 0.030]$, and C is $[-0.020, -0.001]$. Answer with a list of letters.
# ```
#
# ```{solution-start} audit-three-verdicts
# :class: dropdown
# ```
#
# Only C. A excludes zero but lies within the margin, so the effect is real and too small to care
# about. B allows both no effect and a large one.

# %%
from fidelity.statistics import Interval

ends = {"A": (0.002, 0.008), "B": (-0.004, 0.030), "C": (-0.020, -0.001)}
judged = {k: Effect(Interval((a + b) / 2, a, b, 3), 0.01, False) for k, (a, b) in ends.items()}
changing = [letter for letter, each in judged.items() if each.verdict == "changes the result"]
page.answer(changing, hint="Check the margin first, and only then look for zero.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: audit-seeds-needed
#
# Suppose that the paired differences have a mean of 0 and a standard deviation of 0.01, which is
# also the margin. What is the fewest seeds for which {eq}`audit-interval` says "does not change
# the result"? Student's multiplier is `scipy.stats.t.ppf(0.975, seeds - 1)`. Answer with a number.
# ```
#
# ```{solution-start} audit-seeds-needed
# :class: dropdown
# ```
#
# We need $t_{S-1} \le \sqrt{S}$. Six seeds give 2.57 against 2.45, and seven give 2.45 against
# 2.65. Showing that nothing happens takes more runs than people expect.

# %%
from scipy.stats import t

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
# to `interval`. What verdict do they get, with a margin of 0.01? Answer with its words.
# ```
#
# ```{solution-start} audit-steps-as-seeds
# :class: dropdown
# ```
#
# The interval shrinks to about ±0.0005, and the verdict turns confident. But the steps of one run
# share a policy and its luck. There are still only three independent trials.

# %%
by_step = np.repeat([0.01, 0.02, 0.03], 360)
page.answer(
    Effect(interval(by_step), 0.01, False).verdict,
    hint="Use one of the verdicts in the audit's table. What does 1,080 do to the square root?",
)

# %% [markdown]
# ```{solution-end}
# ```
