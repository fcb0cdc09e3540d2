# %% [markdown]
# # On a model that we did not make
#
# All the other runs in this book use the *embedded* model, a tiny one that we built and trained
# ourselves. We gave it Qwen's think tokens and some attention dropout, so that the odd behaviours
# would have something to act on. Do its findings hold on someone else's model?
#
# We train `EleutherAI/pythia-14m` beside ours. With the book's settings it learns, and the gate
# holds it back as it does ours. But GAE, which rescues our model when pay comes late, does little
# for it. Then we look for each behaviour's cause in one model, which you may choose.
#
# *Read first:* {doc}`action_tokens`, {doc}`degenerate_gae`, {doc}`old_policy_pass` and
# {doc}`ewc_fisher`.

# %% tags=["remove-cell"]
from typing import Annotated, Any, Literal

from pydantic import Field

# %% tags=["parameters"]
# Paired runs of Pythia and of our model. Unset, it is the record's 8, or 3 where they are trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts, in those runs.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# The model to examine: a hub name, NAME@REVISION or a local folder. It must load.
model: Annotated[str | None, Field(min_length=1)] = None
# Examined when model is unset. If it is out of reach, the embedded model stands in.
default_model: Annotated[str, Field(min_length=1)] = "EleutherAI/pythia-14m"
# Never use the model hub.
offline: bool = False
# auto (CUDA if it works, but the CPU for the embedded model), cpu, mps, cuda or cuda:N.
device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
# The precision of the model's frozen weights.
dtype: Literal["float32", "bfloat16"] = "float32"
# Steps of the examined model's supervised start. The embedded model keeps its own.
supervised_steps: Annotated[int, Field(ge=1, le=100_000)] = 48
# Responses in each PPO update, and in each batch that the chapter examines.
rows_per_update: Annotated[int, Field(ge=2, le=64)] = 6
# PPO updates in each of the three configurations.
updates_per_configuration: Annotated[int, Field(ge=1, le=1000)] = 2
# Further settings for the examined model's run, as in {learning_rate: 0.001}.
settings: dict[str, Any] = {}

# %% [markdown]
# ## Two models on one task
#
# Pythia has six layers where ours has one, and was pretrained on ordinary text. It runs through
# `transformers` and PEFT, with none of our own forward pass. The task is outbound
# {doc}`scheduling <scheduling_task>`, with a teacher whose answer always repeats its thought. The
# choice of model and task is **reconstructed**, and {doc}`the design <../book/design>` came first.
#
# Two things make it small enough for one core. Its {term}`supervised start` trains every weight,
# and PPO then trains only adapters. And we **cut its vocabulary**, which holds nine tenths of its
# weights. We keep the single bytes, the special tokens, and the tokens of the teacher's lessons
# with the merges that make them. The task's text is split just as before, but the model can no
# longer say most English words in one token.

# %%
import os
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pandas as pd
import seaborn as sns

from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity_lab.book import page
from fidelity_lab.experiments import design
from fidelity_lab.experiments.pairs import all_recorded, gather_pairs
from fidelity_lab.runs import gather, locate
from fidelity_lab.tidy import effects_frame, rewards_frame, t_interval

if offline:
    os.environ["HF_HUB_OFFLINE"] = "1"  # for the workers
    huggingface_hub.constants.HF_HUB_OFFLINE = True  # this process may have read that already


def in_reach(model: str) -> bool:
    try:
        return not offline and bool(locate(model))
    except UserError:
        return False


length = {"steps_per_configuration": steps_per_configuration}
asked = {"Pythia": design.on_a_model(design.PYTHIA | length), "Ours": design.on_a_model(length)}
if not (all_recorded(asked["Pythia"], seeds) or in_reach(design.PYTHIA["model"])):
    page.notice("Pythia is left out: these runs are not in the record, and it is out of reach.")
    del asked["Pythia"]
sides = {who: gather_pairs(pairs, seeds) for who, pairs in asked.items()}
task = asked["Ours"]["gate"].sides[1]
oracle = gather({"oracle": {"algorithm": "oracle"}}, seeds, recorded=8, **task)["oracle"]

figure, panels = page.subplots(2, len(sides), height=5.4, sharex=True, sharey=True, squeeze=False)
colours = page.COLOURS | {"gate on": "C0", "gate lifted": "C1", "gate lifted, GAE": "C2"}
for (who, its), (above, below) in zip(sides.items(), panels.T, strict=True):
    lifted, frozen = its["learns"]
    usual = {"oracle": oracle, "frozen": frozen, "gate on": its["gate"].reference}
    usual["gate lifted"] = lifted
    late = {"gate lifted": its["gae"].reference, "gate lifted, GAE": its["gae"].changed}
    for axes, pay, runs in [(above, "usual pay", usual), (below, "all pay late", late)]:
        style = {"hue": "variant", "palette": colours, "errorbar": t_interval}
        sns.lineplot(rewards_frame(runs), x="step", y="reward", **style, ax=axes)
        axes.set(title=f"{who}, {pay}")
page.legend(figure)

# %% tags=["hide-input"]
for axes in panels.flat:
    page.mark_shifts(axes, oracle[0].trace, names=False)
page.figure(
    figure,
    "two-models",
    caption="A column for each model. Above, PPO with the gate and without. Below, all pay "
    "comes two steps late, and the gate is lifted. Upright lines mark the shifts. "
    + page.about_runs(next(iter(sides.values()))["learns"].changed),
    alt="Learning curves, in a column for each model: with and without the gate above, and with "
    "and without GAE below.",
)

# %%
CHANGES = {"learns": "Training with PPO", "gate": "Lifting the gate", "gae": "GAE with late pay"}
pairs = {(who, CHANGES[x], x): its[x] for x in CHANGES for who, its in sides.items()}
effects = effects_frame(pairs, by=["model", "comparison", "question"])
IDS = {"Pythia": "pretrained", "Ours": "embedded"}
ids = [f"{IDS[who]}-{x}{'-effect' * (x != 'learns')}" for who, _, x in pairs]
summary = "What PPO with no gate gains over the frozen start, and what each switch adds."
page.effects(effects.drop(columns="question"), ids, "{comparison} ({model})", summary)

# %% tags=["hide-input"]
from fidelity_lab.experiments.learning_summary import final_fifth, share


def closed(learnt: Any, frozen: Any) -> str:
    top, reached, start = (pd.Series(map(final_fifth, x)) for x in (oracle, learnt, frozen))
    return share(reached - start, top - start)


page.finding(
    "pretrained-closes",
    "By the last fifth of the first configuration, PPO has closed this share of the distance from "
    "the frozen start to the oracle.",
    numbers={
        f"{who}, with the gate {how}": closed(runs, its["learns"].reference)
        for who, its in sides.items()
        for how, runs in zip(["lifted", "on"], its["gate"], strict=True)
    },
)
if len(sides) == 2:
    said = {}
    for question, rows in effects.query("question != 'learns'").groupby("comparison", sort=False):
        verdicts, one_way = set(rows["verdict"]), rows["mean"].prod() > 0
        agree = verdicts == {"within the margin"} or (verdicts == {"beyond the margin"} and one_way)
        said[question] = "they agree" if agree else "not shown to agree"
    page.finding(
        "pretrained-agrees",
        "The models agree on a change if both effects are beyond the margin in one direction, or "
        "both are within it.",
        numbers=said,
    )

# %% [markdown]
# With the book's settings, the gate stops both models less than halfway to the oracle in the first
# configuration. That follows in part from how we built the task, since the teacher makes its choice
# in the thought. It is at one KL weight, and we have not tried Pythia at another.
#
# GAE is another matter. When all pay is late, neither model learns without it, and only ours learns
# much with it. So the *size* of GAE's gain does not carry over, even on one task. We have not found
# out why. Pythia has a lower learning rate, and learns more slowly even with the usual pay, so it
# may need longer runs or other settings.
#
# ## Examine any model
#
# A behaviour appears only if the model has its cause. To look for each cause we need only a short
# run on tickets, of whichever `model` you name. The switches keep their defaults. The run has the
# usual two stages, a supervised start and then {term}`PPO`, an order that is **published**
# ({ref}`source A <source-a>`).

# %%
from fidelity_lab.runs import announce, run_many

if model is not None:
    locate(model)
chosen = model or (default_model if in_reach(default_model) else "embedded")
if chosen != (model or default_model):
    page.notice(
        f"From here on the embedded model stands in for {page.plain(default_model)}, which is out "
        "of reach. What follows says nothing about a pretrained model."
    )
pretrained, is_pythia = chosen != "embedded", chosen == design.PYTHIA["model"].partition("@")[0]
label = (Path(chosen).name or "Your model") if pretrained else "Embedded"
name = page.plain(label) if pretrained else "the embedded model"
small = {x: design.PYTHIA[x] for x in ("vocabulary", "supervised_weights", "supervised_rate")}

VARIED = [
    "algorithm",
    "model",
    "checkpoint",
    "device",
    "dtype",
    "supervised_steps",
    "copies",
    "rollout_steps",
]
shared = page.shared_settings(settings, VARIED)
shrunk = Settings(
    model=chosen,
    device=device,
    dtype=dtype,
    supervised_steps=supervised_steps if pretrained else None,
    steps_per_configuration=updates_per_configuration,
    rollout_steps=1,  # an update after every world step
    copies=rows_per_update,
    minibatch_rows=(rows_per_update + 1) // 2,
    epochs=1,
    **(small if is_pythia else {}),
).replace(**shared)
announce([shrunk])
(run,) = run_many([shrunk])

# %% [markdown]
# The library reads what it needs from the model's own files. It never runs code that comes with a
# model, and refuses a model that needs such code. Here is what it found.

# %%
import torch
from peft.tuners.lora import LoraLayer

from fidelity.algorithms import EWC, PPO, Batch
from fidelity.algorithms.gate import qwen_think_gate
from fidelity.algorithms.objective import importance_ratio
from fidelity.policy import Policy, collate, seeded_torch
from fidelity.tasks import format_response, parse_action
from fidelity.training import collect
from fidelity_lab.runs import load_checkpoint, supervised_start

# The embedded model stands beside the chosen one wherever there is something to compare.
models = {label: shrunk} | ({"Embedded": Settings(copies=rows_per_update)} if pretrained else {})
starts = {each: supervised_start(its) for each, its in models.items()}
start = starts[label]

# %% tags=["hide-input"]


def adapters(policy: Policy) -> dict[str, LoraLayer]:
    return {path: part for path, part in policy.named_modules() if isinstance(part, LoraLayer)}


def facts(policy: Policy) -> dict[str, str | None]:
    config = policy.model.config
    dropout = getattr(config, "attention_dropout", getattr(config, "attn_pdrop", None))
    return {
        "Architecture": config.model_type,
        "Frozen weights": f"{sum(p.numel() for p in policy.parameters() if not p.requires_grad):,}",
        "Trained weights": f"{sum(p.numel() for p in policy.trainable().values()):,}",
        "Adapted modules": ", ".join(sorted({x.rpartition(".")[2] for x in adapters(policy)})),
        "Vocabulary": f"{len(policy.tokenizer):,}",
        "Chat template": "yes" if policy.tokenizer.chat_template else "no",
        "Attention dropout": None if dropout is None else f"{dropout:g}",
    }


page.table(
    pd.DataFrame({each: facts(policy) for each, policy in starts.items()}).rename_axis("Property"),
    "pretrained-facts",
    caption=f"The policy made from {name}, as it was trained for this page. PPO trains only "
    "the adapters and the value head.",
)
page.say(f"The run used the device `{run.record['resolved']['device']}`, in {dtype}.")
if is_pythia:
    from transformers import AutoTokenizer

    kept = supervised_start(Settings(**design.PYTHIA | task | {"supervised_steps": 0})).tokenizer
    page.finding(
        "pretrained-vocabulary",
        f"Of Pythia's {len(AutoTokenizer.from_pretrained(chosen)):,} tokens, {len(kept)} are kept "
        f"for scheduling, and {len(start.tokenizer)} for tickets.",
    )

# %% [markdown]
# ## A case to work by hand
#
# A large model is affordable because so little of it is trained. A {term}`LoRA` adapter of rank
# $k$, on a layer with $d_\text{in}$ inputs and $d_\text{out}$ outputs, has
#
# $$
# k \, (d_\text{in} + d_\text{out})
# $$ (pretrained-adapter-size)
#
# weights. The embedded model has three adapted layers from 64 to 64, and one from 128 to 64. At
# rank 8 that makes $8 \times (3 \times 128 + 192) = 4608$. The value head adds 64 weights and a
# bias.

# %%
embedded = supervised_start()
assert sum(p.numel() for p in embedded.trainable().values()) == 4608 + 64 + 1

# %% [markdown]
# ## First, teach it the format
#
# A chat model expects its input in a *chat template*, a fixed frame that marks who is speaking. The
# library uses the model's own template if it has one, and otherwise the bare observation. This is
# all that the model reads for one decision.

# %%
as_shipped = shrunk.replace(supervised_steps=0, max_response_tokens=start.max_response_tokens)
with seeded_torch(0, shrunk.threads):
    shipped_batch = collect(as_shipped, supervised_start(as_shipped))
    batch = collect(shrunk, start)

page.verbatim(start.tokenizer.decode(batch.rows[0].prompt).rstrip())

# %% [markdown]
# Nothing there lists the actions, or shows what an answer looks like. The supervised start has to
# teach both. Here is the model on the same tickets, before that start and after it.


# %% tags=["hide-input"]
def texts(batch: Batch) -> list[str]:
    bodies = ([t for t in row.response if t not in start.end_tokens] for row in batch.rows)
    return [start.tokenizer.decode(body) for body in bodies]


def parsed(batch: Batch) -> int:
    return sum(parse_action(text) is not None for text in texts(batch))


def gate_of(batch: Batch) -> torch.Tensor:
    return PPO(start, shrunk).gate(batch.rows)


page.table(
    pd.DataFrame({"Before": texts(shipped_batch), "After": texts(batch)}).head(4),
    "pretrained-responses",
    caption=f"The first {min(4, len(batch))} of {len(batch)} sampled responses, before and after "
    "the supervised start, one ticket a row. Each is "
    f"cut off at {start.max_response_tokens} tokens, a little over the teacher's longest.",
)
resolved, outcomes = run.record["resolved"], run.outcomes
page.finding(
    "pretrained-format",
    f"On {name}, {parsed(shipped_batch)} of {len(batch)} responses parse before the supervised "
    f"start, and {parsed(batch)} after its {page.count(resolved['supervised_steps'], 'step')}.",
    numbers={
        "During PPO, responses that parse": f"{outcomes.parsed.sum()} of {len(outcomes)}",
        "That name an action which the stage allows": f"{(~outcomes.invalid).sum()}",
    },
    method="This is one run, trained for this page, so there is no interval.",
)

# %% [markdown]
# The supervised start has to come first. A response with no JSON in it has an empty {term}`gate`,
# and gives no policy gradient at all. PPO alone cannot teach the format to a model that never
# stumbles on it.
#
# ## Which behaviours show?
#
# All the behaviours below are **reported** ({ref}`the fidelity notes <source-notes>`), and the code
# for them is the same on every model. What differs is whether they have anything to act on.
#
# ### The gate
#
# The gate waits for a {term}`token` that opens JSON, and ignores any inside a think block. It knows
# a think block only by two whole tokens, `<think>` and `</think>`. So we try it on a plain
# response, and on one that drafts an answer while it thinks. (That the gate goes by such tokens is
# reported. Its exact rule is **reconstructed**.)

# %% tags=["hide-input"]
RESPONSES = {
    "plain": format_response("retry", "rate_limit"),
    "with a draft": format_response("retry", '{"action": "remap"}'),
}


def gated_text(policy: Policy, response: str) -> str:
    ids = policy.tokenizer.encode(response, add_special_tokens=False)
    gate = qwen_think_gate(policy.tokenizer.convert_ids_to_tokens(ids))
    return policy.tokenizer.decode([t for t, kept in zip(ids, gate, strict=True) if kept])


page.verbatim("\n".join(RESPONSES.values()))
page.table(
    pd.DataFrame(
        [
            (each, kind, gated_text(policy, response) or None)
            for each, policy in starts.items()
            for kind, response in RESPONSES.items()
        ],
        columns=["Model", "Response", "What the gate keeps"],
    ),
    "pretrained-gate",
    caption="The part of each response above that the policy gradient would reach.",
)


def gate_verdict(response: str) -> str:
    kept = gated_text(start, response)
    if not kept:
        return "keeps nothing"
    return "opens inside the thought" if "remap" in kept else "keeps only the answer"


tag_tokens = len(start.tokenizer.tokenize("<think>"))
empty_before, empty_after = (int((~gate_of(x).any(dim=1)).sum()) for x in (shipped_batch, batch))
page.finding(
    "pretrained-gate",
    f"For {name} the gate {gate_verdict(RESPONSES['plain'])} on a plain response, and "
    f"{gate_verdict(RESPONSES['with a draft'])} when JSON is drafted in the thought.",
    numbers={
        "Tokens that spell <think>": f"{tag_tokens}",
        "Empty gates before the supervised start": f"{empty_before} of {len(batch)}",
        "Empty gates after it": f"{empty_after} of {len(batch)}",
    },
)

# %% [markdown]
# ### The ratio of a whole response
#
# The {term}`clip` sees one {term}`importance ratio` for each response, the geometric mean of its
# gated tokens' ratios. To see what that mean hides, we score one batch under the supervised start,
# and again under the policy at the end of the run. Dropout is off for both.


# %% tags=["hide-input"]
from fidelity_lab.book.page.plots import whole_ticks


def tokens_of(policy: Policy, batch: Batch) -> Any:
    prompts, responses = zip(*((row.prompt, row.response) for row in batch.rows), strict=True)
    return collate(prompts, responses, policy.device)


@torch.no_grad()
def log_probs(policy: Policy, batch: Batch, dropout: bool) -> torch.Tensor:
    with policy.dropout(dropout):
        return policy(tokens_of(policy, batch)).log_probs.cpu()


updates = run.updates
with seeded_torch(0, shrunk.threads):
    drift = log_probs(load_checkpoint(run.folder, shrunk), batch, dropout=False)
    drift -= log_probs(start, batch, dropout=False)
gate, clip = gate_of(batch).cpu(), shrunk.clip
of_tokens = importance_ratio(drift, gate, "per_token")[gate].numpy()
of_responses = importance_ratio(drift, gate, "sequence_mean")[:, 0].numpy()

figure, axes = page.subplots(height=3.1)
row, place = gate.nonzero().numpy().T
across = (gate.cumsum(dim=1) / (gate.sum(dim=1, keepdim=True) + 1)).numpy()[row, place] - 0.5
numbers = np.arange(1, len(batch) + 1)
axes.axhspan(1 - clip, 1 + clip, color="0.92", zorder=0, label="Inside the clip")
axes.hlines(
    of_responses,
    numbers - 0.4,
    numbers + 0.4,
    color=page.COLOURS["reference"],
    label="The response's ratio",
)
dots = {"color": page.COLOURS["switched"], "markersize": 4, "label": "One gated token's ratio"}
axes.plot(numbers[row] + 0.8 * across, of_tokens, "o", **dots)
axes.set(xlabel="Response", ylabel="Ratio, end of run to start")
whole_ticks(axes.xaxis)
page.legend(figure, columns=2)
page.figure(
    figure,
    "pretrained-drift",
    caption=f"How far {page.count(len(updates), 'update')} moved {name}, on {len(batch)} "
    "responses. Dots are the gated tokens, in order. Each bar is their geometric mean, which is "
    "all that the clip sees by default.",
    alt="For each response, dots for its tokens' ratios around a bar for the response's ratio, "
    "over a grey band that marks the clip.",
)
inside = set(row[abs(of_responses[row] - 1) <= clip])
hiding = inside & set(row[abs(of_tokens - 1) > clip])
page.finding(
    "pretrained-ratio",
    f"Over the whole run on {name}, the mean hides a token that has left the clip in {len(hiding)} "
    f"of {page.count(len(set(row)), 'response')} with gated tokens.",
    numbers={
        "Responses whose ratio stays inside the clip": f"{len(inside)}",
        "Gated tokens clipped within the updates": f"{updates.clipped.mean():.1%}",
        "The same with a ratio for each token": f"{updates.clipped_per_token.mean():.1%}",
    },
)

# %% [markdown]
# ### The first ratio, and the Fisher estimate
#
# The last two behaviours both come from {term}`dropout`, of which there are two kinds. The model's
# own is set by its makers. The adapters' dropout is ours, set by `lora_dropout`.
#
# The {term}`behaviour pass` leaves both kinds on, so either can move the first ratio away from 1.
# The `reference` estimate of the {term}`Fisher information` turns off every `nn.Dropout` module,
# and the adapters' dropout is one. So it is noisy only if the model has dropout that bypasses such
# modules, as attention dropout usually does.
#
# The test is the same for both: do the computation twice on the same weights, and compare. We use
# every response token here, so that an empty gate cannot pass for agreement.


# %% tags=["hide-input"]
def first_ratio_error(policy: Policy, batch: Batch) -> float:
    old, new = (log_probs(policy, batch, dropout=True) for _ in range(2))
    every_token = tokens_of(policy, batch).response_mask.cpu()
    return (importance_ratio(new - old, every_token, "sequence_mean") - 1).abs().max().item()


def fisher_difference(policy: Policy, batch: Batch, fisher_dropout: str) -> float:
    scope = "lora_only" if adapters(policy) else "all"
    ewc = EWC(
        policy, Settings(fisher_dropout=fisher_dropout, action_tokens="all", parameter_scope=scope)
    )
    estimates = (ewc.estimate_fisher(batch.rows[:2]).values() for _ in range(2))
    first, second = (torch.cat([part.flatten() for part in parts]) for parts in estimates)
    return ((first - second).norm() / first.norm()).item()


OWN, BOTH = "First ratio, the model's own dropout", "First ratio, with the adapters' too"
REFERENCE, DISABLED = "Fisher, reference", "Fisher, disabled"
differences = {}
for each, its in models.items():
    with seeded_torch(0, its.threads):
        policy = starts[each]
        rows = batch if policy is start else collect(its, policy, steps=1)
        differences[each] = {
            OWN: first_ratio_error(supervised_start(its.replace(lora_dropout=0)), rows),
            BOTH: first_ratio_error(policy, rows),
            REFERENCE: fisher_difference(policy, rows, "reference"),
            DISABLED: fisher_difference(policy, rows, "disabled"),
        }

page.table(
    pd.DataFrame(differences).rename_axis("Done twice"),
    "pretrained-dropout",
    caption="How far two repeats differ at the supervised start. For the ratio it is the largest "
    f"distance from 1 among {len(batch)} responses. For the Fisher estimate, made from two "
    "responses, it is the length of the difference over the length of the first estimate. A "
    "start that trains every weight leaves the adapters at zero, where their dropout does nothing.",
    formats=".4f",
)

ROUNDING = 5e-5
found = differences[label]
if found[OWN] > ROUNDING:
    ratio_verdict = f"is up to {found[OWN]:.4f} from 1 through the model's own dropout alone"
elif max(found[BOTH], updates.first_ratio_error.max()) > ROUNDING:
    ratio_verdict = (
        f"is 1 as the model ships. It moves only through our adapters' dropout of "
        f"{shrunk.lora_dropout:g}, once they have learnt something"
    )
else:
    ratio_verdict = "is 1, with or without the adapters' dropout, so the behaviour does not show"
page.finding(
    "pretrained-first-ratio",
    f"On {name}, at the supervised start, the first ratio {ratio_verdict}.",
    method=f"Over the run's updates the furthest is {updates.first_ratio_error.max():.4f} from 1.",
)

if found[REFERENCE] > max(ROUNDING, 10 * found[DISABLED]):
    fisher_verdict = f"differ by {found[REFERENCE]:.0%}, so the behaviour shows"
else:
    fisher_verdict = "agree as well as two `disabled` ones do, so the behaviour does not show"
page.finding("pretrained-fisher", f"On {name}, two `reference` Fisher estimates {fisher_verdict}.")

# %% [markdown]
# ## In your own work
#
# - Before you train, tokenise one well-formed response and print what the gate keeps. Then watch
#   `empty_gates` in the update log.
# - Read the dropout rates in the model's `config.json`, and report them with the adapters'. Two
#   people can run the same code and disagree about whether a behaviour exists.
# - Try another model with `fidelity run pretrained_model -p model distilbert/distilgpt2`. That one
#   has no chat template, no pad token and other names for its layers. A local folder works too.
# - To train Pythia yourself, run `fidelity train -f editions/pythia.yaml`. To put another question
#   to it, give that file to `fidelity compare`. See {doc}`the manual <../book/manual/training>`.
#
# ## What this does not show
#
# Pythia is one small model on one task, at one learning rate and KL weight, and neither was tuned
# for it here. After a supervised start on every weight, we do not know how much of its pretraining
# is left. It is not of the Qwen family, after which the gate is named.
#
# The short run shows mechanism, and not learning. And although `device` puts a pretrained model on
# CUDA where there is one, that path has only been simulated: the book was written without a GPU.
#
# ## Exercises
#
# ```{exercise}
# :label: pretrained-adapter-count
#
# A model has 30 blocks. In each we adapt two layers from 576 to 576, one from 576 to 192, and one
# from 1536 to 576. By {eq}`pretrained-adapter-size`, how many weights do adapters of rank 4 have
# in all? Answer with a whole number.
# ```
#
# ```{solution-start} pretrained-adapter-count
# :class: dropdown
# ```
#
# The inputs and outputs of one block add up to 5,184. These are SmolLM2-135M's shapes, and the
# answer is about half of one per cent of its 135 million weights.

# %%
shapes = [(576, 576), (576, 576), (576, 192), (1536, 576)]
page.answer(
    30 * sum(4 * (inputs + outputs) for inputs, outputs in shapes),
    hint="Add a layer's two sizes. Do not multiply them.",
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: pretrained-pad-bug
#
# Find the silent bug. GPT-2 has no pad token, so a colleague pads with the end token, whose id we
# will call 0. They mark a response's real tokens with `mask = ids != 0`. One response is
# `[7, 9, 0]`, padded to five places. Answer with a list of two numbers: the tokens that their mask
# counts, and the tokens that it should.
# ```
#
# ```{solution-start} pretrained-pad-bug
# :class: dropdown
# ```
#
# Their mask drops the real end token with the padding. Nothing fails, but the decision to stop is
# never trained. The library makes its masks from lengths, so it needs no pad token.

# %%
padded = collate([[1], [1]], [[7, 9, 0], [7, 7, 7, 7, 7]], torch.device("cpu"))
page.answer(
    [int((padded.response[0] != 0).sum()), int(padded.response_mask[0].sum())],
    hint="Did the policy choose the first 0, or was it added afterwards?",
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: pretrained-whole-tags
#
# A tokenizer cuts a response into these twelve tokens:
# `<` `think` `>` `{"` `a` `"}` `</` `think` `>` `{"` `b` `"}`. How many does the gate keep? And how
# many after you add `<think>` and `</think>` to the vocabulary as whole tokens? Answer with a list
# of two numbers.
# ```
#
# ```{solution-start} pretrained-whole-tags
# :class: dropdown
# ```
#
# With the tags in pieces the gate sees no think block, so it opens at the first `{"` and stays
# open. Whole tags mend that. But the model has never seen the new tokens, and adapters on its inner
# layers do not train their embeddings. `action_tokens=all` lifts the gate, and needs no new tokens.

# %%
draft, final = ['{"', "a", '"}'], ['{"', "b", '"}']
in_pieces = ["<", "think", ">", *draft, "</", "think", ">", *final]
whole = ["<think>", *draft, "</think>", *final]
page.answer(
    [sum(qwen_think_gate(in_pieces)), sum(qwen_think_gate(whole))],
    hint="Once the gate opens, it keeps every token to the end.",
)

# %% [markdown]
# ```{solution-end}
# ```
