# %% [markdown]
# # Saved, but with no memory
#
# You train `ppo_ewc` through a shift, save it, and load it the next day to carry on. It answers
# every prompt just as it did. Is it the same learner?
#
# It is the same *policy*. But what made it EWC lived outside the policy and was not saved, so until
# the next shift it trains as plain PPO.
#
# *Read first:* {doc}`hindsight_replay`, {doc}`ewc_fisher` and {doc}`lcm_latent`, for what each
# algorithm remembers.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# The seed of the runs that are interrupted.
seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
# Updates between the shift and the reload.
reload_after: Annotated[int, Field(ge=1, le=7)] = 2
# The weight of EWC's penalty in those runs.
ewc_strength: Annotated[float, Field(ge=0, le=1e6)] = 10_000.0
# Further settings for those runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% [markdown]
# ## Two kinds of state
#
# A learner has weights $\theta$, which decide what it does. It also has a *memory* $M$, which
# decides how the weights will change. An {term}`update` reads and writes both:
#
# $$
# (\theta, M) \leftarrow \operatorname{update}(\theta, M, \text{batch}).
# $$ (checkpoint-update)
#
# A {term}`checkpoint` keeps $\theta$ alone. Loading it starts the memory again from its initial
# value $M_0$:
#
# $$
# \operatorname{load}\bigl(\operatorname{save}(\theta, M)\bigr) = (\theta, M_0).
# $$ (checkpoint-reload)
#
# Each algorithm declares what its memory is. The checkpoint records that list, and loading prints
# it.

# %% tags=["remove-input"]
import copy
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fidelity.algorithms import EWC, HER, LCM, PPO
from fidelity.algorithms.context import ContextModel
from fidelity.policy import seeded_torch
from fidelity.settings import Settings
from fidelity.tasks import Lockstep
from fidelity.training import Learner, updates
from fidelity_lab.book import page
from fidelity_lab.runs import load_checkpoint, save_checkpoint, supervised_start

kinds = {"ppo": PPO, "ppo_her": HER, "ppo_ewc": EWC, "ppo_lcm": LCM}
page.say("\n".join(f"- `{name}` loses {', and '.join(k.memory)}." for name, k in kinds.items()))

# %% tags=["hide-input"]
page.figure(
    page.flow_diagram(
        {
            "The weights": (0, 0, "what the\npolicy does"),
            "The checkpoint": (0, 1, "is loaded as\nit was saved"),
            "The memory": (1, 0, "snapshot, buffer,\nencoder, moments"),
            "Nothing": (1, 1, "it starts\nagain empty"),
        },
        [
            ("The weights", "The checkpoint", "saved"),
            ("The memory", "The weights", "steers updates"),
            ("The memory", "Nothing", "lost"),
        ],
        hidden=["Nothing"],
    ),
    "mechanism",
    caption="What saving does with each kind of state.",
    alt="The weights go into the checkpoint, and the memory goes nowhere.",
)

# %% [markdown]
# The optimiser's moments are the running averages of past gradients with which Adam sizes each
# step. That a checkpoint lacks EWC's state and LCM's encoder is **reported** ({ref}`the fidelity
# notes <source-notes>`). The files, and the rest of the list, are **reconstructed**.
#
# ## A case to work by hand
#
# Saving even $\theta$ takes some care. The PEFT library saves {term}`adapters <adapter>` and
# nothing else, and our policy also has a {term}`value` head. A head that was silently rebuilt would
# forecast 0. So set its bias to a number that we will know again, and make the round trip.

# %%
policy = supervised_start()
torch.nn.init.constant_(policy.value_head.bias, 0.37)

with tempfile.TemporaryDirectory() as folder:
    save_checkpoint(policy, folder)
    sizes = {p.relative_to(folder): p.stat().st_size for p in Path(folder).rglob("*.*")}
    loaded = load_checkpoint(folder)

assert np.isclose(loaded.value_head.bias.item(), 0.37)

# %% tags=["hide-input"]
HOLDS = {
    "adapter_config.json": "The adapters' shape, as PEFT writes it",
    "adapter_model.safetensors": "The adapters' weights",
    "base": "The frozen model and its tokenizer",
    "policy.json": "The format's version, and what was left out",
    "supervised_start.safetensors": "The weights that the KL penalty pulls towards",
    "value_head.safetensors": "The value head",
}
files = pd.Series(sizes).groupby(lambda p: p.parts[0]).sum()
page.table(
    pd.DataFrame(
        {"Name": files.index, "Holds": files.index.map(HOLDS), "kB": files.to_numpy() / 1000}
    ),
    "checkpoint-files",
    caption="What that checkpoint's folder holds.",
    formats=".1f",
)

# %% [markdown]
# Every file is JSON or safetensors, a plain format for arrays. None is a pickle, which can run code
# when it is opened. For a model from the hub, a name and a revision stand in for `base`.
# {doc}`../book/manual/formats` has the details.
#
# ## What comes back
#
# Now for real learners. We train each of PPO's three extensions past a {term}`shift`, so that it
# has something to remember, and put it through {eq}`checkpoint-reload`. The new learner is given
# the checkpoint and the same settings, except that LCM gets no new {term}`warm-up`.


# %%
def reloaded(learner: Learner) -> Learner:
    with tempfile.TemporaryDirectory() as folder:
        save_checkpoint(learner.policy, folder, left_out=learner.algorithm.memory)
        cold = learner.settings.replace(lcm_warmup=None)
        return Learner(cold, load_checkpoint(folder, cold))


def train_for(count: int, learner: Learner, worlds: Lockstep) -> list[dict[str, float]]:
    """The log of this many updates."""
    return [update.log for update in itertools.islice(updates(learner, worlds), count)]


# %% [markdown]
# Then we compare each learner with its reloaded self, part by part and number by number.

# %% tags=["hide-input"]
OWN_SETTINGS = {"ppo_her": {"replay_seed": 0}, "ppo_ewc": {}, "ppo_lcm": {"lcm_warmup": "fit"}}
before, after = {}, {}
for name, own in OWN_SETTINGS.items():
    brief = Settings(algorithm=name, steps_per_configuration=6, **own)
    with seeded_torch(0, 1):
        before[name], worlds = Learner(brief, supervised_start()), Lockstep(brief)
        train_for(4, before[name], worlds)
        after[name] = reloaded(before[name])


def parts(learners: dict[str, Learner]) -> dict[str, list[float]]:
    her, ewc, lcm = (learners[name].algorithm for name in OWN_SETTINGS)
    policy, moments = ewc.policy, ewc.optimizer.state.values()
    pool = [row for episode in ewc.pool for row in episode]
    arrays = {
        "Frozen model": [p for p in policy.parameters() if not p.requires_grad],
        "Adapters": ewc.protected.values(),
        "Value head": policy.value_head.parameters(),
        "Supervised start's weights": policy.anchor.values(),
        "Optimiser's moments": [m[key] for m in moments for key in ("exp_avg", "exp_avg_sq")],
        "HER's buffer": [torch.tensor([*r.prompt, *r.response, r.reward]) for r in her.buffer],
        "EWC's Fisher and snapshot": [*ewc.fisher.values(), *ewc.anchor.values()],
        "EWC's pool": [torch.tensor([*r.prompt, *r.response, r.reward]) for r in pool],
        "LCM's encoder and head": lcm.context.parameters(),
    }
    return {
        part: [x for a in group for x in a.flatten().tolist()] for part, group in arrays.items()
    }


saved, found = parts(before), parts(after)
kept = {part: saved[part] == found[part] for part in saved}

BLUE, RED, GREY = (page.COLOURS[name] for name in ("blue", "red", "grey"))
figure, axes = page.subplots(height=3.4)
for part, numbers in saved.items():
    style = {"color": BLUE, "label": "Comes back exactly"}
    if not kept[part]:
        style = {"color": "white", "edgecolor": RED, "hatch": "////", "label": "Lost"}
    axes.bar_label(axes.barh(part, len(numbers), height=0.65, **style), fmt="{:,.0f}", padding=4)
axes.invert_yaxis()
axes.set(xlabel="Numbers held before saving (log scale)", xscale="log", xlim=(10, 2e5))
axes.xaxis.set_major_formatter("{x:,.0f}")
page.legend(figure)
page.figure(
    figure,
    "kept-and-lost",
    caption="The parts of three learners after four updates and a shift, and whether each is the "
    f"same after a save and a load. Of {len(kept)} parts, {sum(kept.values())} come back.",
    alt="A bar for each part of a learner. The policy's parts are solid, for kept, and the "
    "algorithms' parts are hatched, for lost.",
)

# %% [markdown]
# ## What losing it does
#
# Nothing fails, which is the trouble. Below, each of two algorithms is run twice from one seed. One
# run goes straight on. The other is saved and reloaded soon after the shift, in the same worlds.

# %% tags=["hide-input"]
UPDATES = 8  # in each configuration
VARIED = ["algorithm", "checkpoint", "schedule", "ewc_strength", "lcm_warmup", "wire_prefix"]
shared = page.shared_settings(settings, VARIED)


def carry_on(**changes: object) -> dict[str, pd.DataFrame]:
    """Both update logs after the shift, with the weights' distance from where they then stood."""
    its = Settings().replace(seed=seed, **shared, **changes)
    its = its.replace(steps_per_configuration=its.rollout_steps * UPDATES)

    def logged(count: int, learner: Learner, worlds: Lockstep) -> Iterator[dict[str, float]]:
        for _ in range(count):
            (line,), now = train_for(1, learner, worlds), learner.policy.snapshot()
            squares = [(now[n] - at_shift[n]).square().sum() for n in now if "lora_" in n]
            yield line | {"distance": sum(squares).item() ** 0.5}

    with seeded_torch(seed, 1):
        learner, worlds = Learner(its, supervised_start(its)), Lockstep(its)
        train_for(UPDATES, learner, worlds)
        at_shift, left = learner.policy.snapshot(), UPDATES - reload_after
        alike = list(logged(reload_after, learner, worlds))
        with torch.random.fork_rng():  # the two runs are one until here
            logs = {"Reloaded": list(logged(left, reloaded(learner), copy.deepcopy(worlds)))}
        logs["Straight on"] = list(logged(left, learner, worlds))
    return {x: pd.DataFrame(alike + log, index=range(1, UPDATES + 1)) for x, log in logs.items()}


cases = {
    "ppo_ewc": ({"ewc_strength": ewc_strength}, "distance", "Adapters' distance from snapshot"),
    "ppo_lcm": ({"lcm_warmup": "fit", "wire_prefix": True}, "p_edi_spike", "Probability of regime"),
}
figure, panels = page.subplots(1, 2, height=3.1)
ends = []
for axes, (name, (changes, column, meaning)) in zip(panels, cases.items(), strict=True):
    logs = carry_on(algorithm=name, **changes)
    for label, line, colour in [("Reloaded", "s--", RED), ("Straight on", "o-", BLUE)]:
        values = logs[label][column]
        axes.plot(values, line, color=colour, markersize=4, label=label)
        ends.append(values.iloc[-1])
    axes.axvline(reload_after + 0.5, color=GREY, linewidth=0.8, zorder=0)
    axes.set(title=name, xlabel="Updates since the shift", ylabel=meaning, xticks=values.index)
    axes.set_ylim(bottom=0)
panels[1].set_ylim(top=1.03)
page.legend(figure)
page.figure(
    figure,
    "after-a-reload",
    caption=f"A reload (grey line) {page.count(reload_after, 'update')} after the shift, on one "
    f"seed. Left, how far EWC at strength {ewc_strength:,g} lets the adapters move. Right, the "
    "probability that LCM gives to the true regime, one of two.",
    alt="Two panels, each with two lines that coincide until the reload and can part after it.",
)
page.say(
    f"By the last update the reloaded EWC has moved {ends[0]:.2f} from its old snapshot, against "
    f"{ends[1]:.2f} without the reload. The reloaded LCM gives the true regime a probability of "
    f"{ends[2]:.2f}, against {ends[3]:.2f}."
)

# %% [markdown]
# The two cases differ in kind. EWC's memory affects only how the policy *learns*, so a reloaded
# policy that is just evaluated behaves as it did. A wired LCM's memory affects how it *acts*, from
# the first step: the weights are the same, but the prefix in its prompt now comes from an untrained
# head.
#
# ## Starting from is not resuming
#
# `fidelity train` has two ways to go on from an earlier run, and they answer different needs.
#
# | Way | `-p checkpoint RUN` | `--resume` |
# |---|---|---|
# | Is for | A new run from an old policy | Finishing an interrupted run |
# | Weights | Restored | Restored |
# | Memory | Starts again | Restored |
# | Worlds and schedule | Start again | Go on where they stopped |
# | Settings | May change | Must be the same |
#
# `fidelity train --resume` reads a separate file, which holds $M$ and is deleted when the run
# finishes. It is this book's addition: see {doc}`../book/manual/training`. For EWC, this is what it
# has to keep.

# %% tags=["remove-input"]
page.listing(EWC.state)

# %% [markdown]
# ## The claim
#
# The check uses the three short runs behind the bar chart, which do not depend on this chapter's
# parameters. It looks at what the learners do, as well as at what they hold.


# %% tags=["hide-input"]
def outputs(learner: Learner) -> torch.Tensor:
    """Every token's log-probability, and the value, for one fixed exchange."""
    prompt = "stage=remedy failure=missing_data priority=low backlog=low"
    response = '<think>missing_data</think>{"action": "backfill"}'
    with torch.no_grad(), seeded_torch(0, 1):
        scored = learner.policy(learner.policy.tokens([prompt], [response]))
    return torch.cat([scored.distribution.flatten(), scored.values])


change = max((outputs(before[name]) - outputs(after[name])).abs().max().item() for name in before)
with torch.no_grad():
    penalties = [float(learners["ppo_ewc"].algorithm.penalty()) for learners in (before, after)]
untrained = ContextModel(["baseline", "edi_spike"]).parameters()
untrained = np.array([x for weights in untrained for x in weights.flatten().tolist()])
learnt = [np.linalg.norm(side["LCM's encoder and head"] - untrained) for side in (saved, found)]
ewc_gone = penalties[0] > 0 and penalties[1] == 0 and not found["EWC's Fisher and snapshot"]
lcm_gone = learnt[0] > 0 and learnt[1] == 0
page.claim(
    "checkpoint-has-no-memory",
    "Reloaded, the policy is the same, and EWC's and LCM's state is gone.",
    holds=change < 1e-5 and ewc_gone and lcm_gone,
    evidence=f"The largest change in a log-probability or value is {change:.1g}. "
    "EWC's penalty goes "
    f"from {penalties[0]:.3f} to {penalties[1]:g}. The distance of LCM's encoder and head from "
    f"untrained ones goes from {learnt[0]:.1f} to {learnt[1]:g}.",
)

# %% [markdown]
# ## In your own work
#
# - Do not run a continual-learning schedule as a chain of jobs joined by checkpoints. Use one run,
#   and `--resume` if it is interrupted.
# - To evaluate a wired LCM policy, give it its warm-up again through `lcm_warmup`. That restores
#   the encoder as it was before the run, without what it learnt online.
# - Test a reload by training on for one update, and not only by comparing outputs. PEFT loads
#   adapters frozen unless it is told otherwise.
# - When you report results from a reloaded learner, say where the reloads were.
#
# ## What this does not show
#
# These runs are a few updates long, on one seed. They show a mechanism, and not how much reward a
# reload costs. The reloaded lines also include the effect of a fresh optimiser and fresh random
# draws. We do not know whether any of the paper's runs were reloaded.
#
# ## Exercises
#
# ```{exercise}
# :label: checkpoint-chain
#
# Find the silent bug. To fit a cluster's time limit, a colleague runs `ppo_ewc` as one job for each
# configuration. Each job has a schedule of that one configuration, and starts from the last job's
# checkpoint. Over six jobs, how many updates have a penalty above zero? Answer with a number.
# ```
#
# ```{solution-start} checkpoint-chain
# :class: dropdown
# ```
#
# None. EWC consolidates at a shift, no job sees one, and nothing is handed on but weights. The
# whole experiment is plain PPO. Here is a small version.

# %%
job, penalised = Learner(Settings(algorithm="ppo_ewc", copies=3), supervised_start()), 0
with seeded_torch(0, 1):
    for _ in range(6):
        job = reloaded(job)
        penalised += train_for(1, job, Lockstep(job.settings))[0]["penalty"] > 0
page.answer(penalised, hint="When does EWC make its Fisher estimate?")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: checkpoint-replay
#
# A `ppo_her` learner with 90 fresh rows an update and a full buffer is saved and reloaded. How many
# rows does it replay in each of its next two updates? Answer with a list of two numbers.
# ```
#
# ```{solution-start} checkpoint-replay
# :class: dropdown
# ```
#
# The first finds the buffer empty. The second draws its usual quarter, rounded down, but only from
# rows made since the reload. Nothing from an earlier configuration will be replayed again.

# %%
with seeded_torch(0, 1):
    again = reloaded(before["ppo_her"])
    replayed = [log["replayed"] for log in train_for(2, again, Lockstep(again.settings))]
page.answer(replayed, hint="An update draws first, and stores its own rows afterwards.")

# %% [markdown]
# ```{solution-end}
# ```
