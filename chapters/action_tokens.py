# %% [markdown]
# # Which tokens are trained
#
# You swap in another language model. The run starts, the loss is finite, and the reward never
# moves. What went wrong?
#
# Perhaps no token was trained. The benchmark sends the policy gradient only to a response's JSON
# answer, and finds that answer by looking for one model family's tokens. Under another tokenizer
# the same rule can pick too many tokens, or none.
#
# *Read first:* {doc}`sequence_mean_ratio`, for how a response's tokens enter the objective.

# %% tags=["remove-cell"]
from typing import Annotated, Any

from pydantic import Field

# %% tags=["parameters"]
# The response in the first figure.
response: Annotated[str, Field(min_length=1, max_length=200)] = (
    '<think>rate_limit</think>{"action": "retry"}'
)
# Pretrained tokenizers to compare, as hub names or folders.
tokenizers: Annotated[list[str], Field(max_length=12)] = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert/distilgpt2",
    "google-t5/t5-small",
]
# Download nothing, and leave out the three default tokenizers.
offline: bool = False
# Runs of each variant. Unset, it is all that the record has, or 3 where they must be trained.
seeds: Annotated[int | None, Field(ge=1, le=100)] = None
# World steps between shifts.
steps_per_configuration: Annotated[int, Field(ge=1, le=10_000)] = 120
# The task of the runs: a built-in one, or module:Name.
environment: Annotated[str, Field(min_length=1)] = "ticket_world"
# Further settings for the runs, as in {learning_rate: 0.001}. They are those of fidelity train.
settings: dict[str, Any] = {}

# %% [markdown]
# ## The gate
#
# The policy answers in two parts. It thinks aloud between `<think>` and `</think>`, and then gives
# its action as JSON. Only the action reaches the world, so it is reasonable to train the action
# alone.
#
# A model does not write text, though. It writes {term}`tokens <token>` $y_1, \dots, y_N$, pieces
# from a fixed vocabulary, and its *tokenizer* decides where the pieces begin and end. So the
# {term}`gate` must say which tokens are the action. It takes all from a position $j$ onwards:
#
# $$
# G = \{j, \dots, N\},
# \qquad
# j = \text{the first JSON opening outside a think block}.
# $$ (gate-rule)
#
# If there is no such token, $G$ is empty. Here is {eq}`gate-rule` in the library.

# %% tags=["remove-input"]
import os

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from fidelity.algorithms import PPO, Row
from fidelity.algorithms.gate import JSON_OPENINGS, qwen_think_gate
from fidelity.errors import UserError
from fidelity.policy import Policy, embedded_tokenizer
from fidelity.settings import Settings
from fidelity.statistics import interval, mean_reward
from fidelity.tasks import parse_action
from fidelity_lab.book import page
from fidelity_lab.book.page.curves import reward_figure
from fidelity_lab.runs import gather, supervised_start

page.listing(qwen_think_gate)
page.say(
    f"The JSON openings are {', '.join(f'`{token}`' for token in JSON_OPENINGS)}. A byte-level "
    "vocabulary, such as Qwen's, writes a space as `Ġ` and a line break as `Ċ`."
)

# %% tags=["hide-input"]
page.figure(
    page.flow_diagram(
        {
            "The thought": (0, 0, "between the\nthink tags"),
            "The answer": (0, 1, "from the first\nJSON opening"),
            "Not trained": (1, 0, "no policy\ngradient"),
            "Trained": (1, 1, "made likelier\nor rarer"),
        },
        [
            ("The thought", "The answer", "then"),
            ("The thought", "Not trained", "gate shut"),
            ("The answer", "Trained", "gate open"),
        ],
        hidden=["Not trained"],
    ),
    "mechanism",
    caption="What the gate does with the two parts of a response.",
    alt="A response's thought leads to a box marked not trained, and its answer to one marked "
    "trained.",
)

# %% [markdown]
# The {term}`switch` is `action_tokens`. Its default, `qwen_think`, applies this rule, and `all`
# trains every token of the response. That the gate goes by think tags and JSON-opening tokens is
# **reported** ({ref}`the notes <source-notes>`). The exact rule and the list are **reconstructed**.
#
# ## A case to work by hand
#
# The rule compares whole tokens, so it assumes two things: that each think tag is one token, and
# that the JSON's first token is on its list of openings. Cut the same text in three ways, and
# follow the loop above for each.

# %%
tags_whole = ["<think>", "{", "?", "</think>", '{"', "a"]
tags_split = ["<", "think", ">", "{", "?", "</", "think", ">", '{"', "a"]
brace_glued = ["<", "think", ">{", "?", "</", "think", '>{"', "a"]

assert qwen_think_gate(tags_whole) == [False] * 4 + [True] * 2
assert qwen_think_gate(tags_split) == [False] * 3 + [True] * 7
assert qwen_think_gate(brace_glued) == [False] * 8

# %% [markdown]
# The first is as intended: the brace in the thought is skipped. In the second the rule never sees
# a think tag, so the gate opens *early*, at that brace. In the third each brace is glued to the
# character before it, and the gate is *empty*. None of them raises an error.
#
# ## Real tokenizers
#
# Do real tokenizers cut text like that? We train a small one of each common kind on some sample
# responses, and add the pretrained ones from this chapter's parameters.
#
# - **Embedded** is our own model's, with the sample responses added to its words.
# - **Byte-level BPE** (byte-pair encoding) starts from bytes and keeps merging the commonest pair.
#   GPT-2 uses it. We make a second with the think tags added as whole tokens, as in Qwen.
# - **Metaspace BPE** merges characters and writes a space as `▁`, in the style of SentencePiece.
# - **WordPiece**, as in BERT, splits off every punctuation mark.
# - **Characters** makes each character a token.

# %% tags=["hide-input"]
FORMATS = {
    "Ours": '<think>rate_limit</think>{"action": "retry"}',
    "After a space": '<think>rate_limit</think> {"action": "retry"}',
    "On a new line": '<think>rate_limit</think>\n{"action": "retry"}',
    "With a draft": '<think>not {"action": "remap"} </think>\n{"action": "retry"}',
    "No JSON": "<think>rate_limit</think> action: retry",
}
samples = list(FORMATS.values())


def train_tokenizer(splitter: Any, kind: str = "BPE", tags: bool = False) -> Any:
    """A tokenizer with room to learn every piece whole, so that it is the same on any machine."""
    tokenizer = Tokenizer(getattr(models, kind)(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.WordPieceTrainer if kind == "WordPiece" else trainers.BpeTrainer
    options = {"special_tokens": ["[UNK]"], "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    tokenizer.train_from_iterator(samples, trainer(vocab_size=2000, show_progress=False, **options))
    if tags:
        tokenizer.add_tokens(["<think>", "</think>"])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


policy = supervised_start()
byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False)
by_script = pre_tokenizers.Split(Regex(r"▁?\w+|▁?[^\w▁]+"), "isolated")
made_here = {
    "Embedded": embedded_tokenizer([*policy.tokenizer.get_vocab(), *samples]),
    "Byte-level BPE, tags added": train_tokenizer(byte_level, tags=True),
    "Byte-level BPE": train_tokenizer(byte_level),
    "Metaspace BPE": train_tokenizer(
        pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), by_script])
    ),
    "WordPiece": train_tokenizer(pre_tokenizers.BertPreTokenizer(), "WordPiece"),
    "Characters": train_tokenizer(pre_tokenizers.Split("", "isolated")),
}

DEFAULTS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2", "google-t5/t5-small")


def open_tokenizer(name: str) -> Any:
    """A pretrained tokenizer. Code that comes with it is never run."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(
            os.path.expanduser(name), trust_remote_code=False, local_files_only=offline
        )
        # A model's folder with no vocabulary in it can open as a tokenizer that knows nothing.
        if set(tokenizer.encode(FORMATS["Ours"])) - set(tokenizer.all_special_ids):
            return tokenizer
        cause = "it has no vocabulary"
    except Exception as error:  # each file format, and the hub's client, has errors of its own
        own_code = "trust_remote_code" in str(error)
        cause = "it needs code of its own" if own_code else "it is missing or cannot be read"
    remedy = "turn offline off" if offline else "check the name and the connection"
    raise UserError(
        f"Cannot open the tokenizer {name!r} ({cause}). Give a folder written by a tokenizer's "
        f"save_pretrained, or {remedy}."
    )


compared, left_out = list(made_here.items()), []
for name in dict.fromkeys(tokenizers):
    label = os.path.basename(name.rstrip("/")) or name
    try:
        if offline and name in DEFAULTS:
            left_out.append(label)
        else:
            compared.append((label, open_tokenizer(name)))
    except UserError:
        if name not in DEFAULTS:
            raise
        left_out.append(label)
if left_out:
    why = "This page was made offline" if offline else "The model hub could not supply everything"
    page.notice(f"{why}, so it leaves out these tokenizers: {page.plain(', '.join(left_out))}.")


def spell(tokenizer: Any, text: str) -> list[str]:
    """The tokens of a text, as the gate sees them."""
    return tokenizer.convert_ids_to_tokens(tokenizer.encode(text, add_special_tokens=False))


LINE, PAD, GAP = 104, 0.4, 0.3  # in characters


def gated_tokens(spellings: list[tuple[str, list[str]]]) -> Figure:
    """A box for each token, and a row of boxes for each pair of a label and its tokens."""
    labels, boxes, y = [], [], 0.0
    for label, tokens in spellings:
        gate, x = qwen_think_gate(tokens), 0.0
        labels.append((y, label[:60], f"{sum(gate)} of {len(gate)} trained", any(gate)))
        y += 1
        for token, gated in zip(tokens, gate, strict=True):
            word = str(token).replace("\n", "↵").replace(" ", "␣")[: LINE - 1]
            word = "".join(letter if letter.isprintable() else "�" for letter in word)
            if x + len(word) + PAD > LINE:
                x, y = 0.0, y + 1.1
            boxes.append((x, y, word, gated))
            x += len(word) + PAD + GAP
        y += 1.35
    drawn, axes = page.subplots(height=0.19 * y + 0.45)
    axes.set(xlim=(0, LINE), ylim=(y - 0.7, -0.6))
    axes.set_axis_off()
    blue, centred = page.COLOURS["reference"], {"va": "center", "in_layout": False}
    for top, label, count, opens in labels:
        axes.text(0, top, label, size=8.5, weight="bold", **centred)
        ink = "0.3" if opens else page.COLOURS["red"]
        axes.text(LINE, top, count, size=8.5, ha="right", color=ink, **centred)
    for x, top, word, gated in boxes:
        fill, ink = (blue, "white") if gated else ("0.86", "0.1")
        axes.add_patch(Rectangle((x, top - 0.48), len(word) + PAD, 0.96, color=fill, linewidth=0))
        axes.text(x + PAD / 2, top, word, size=8, family="monospace", color=ink, **centred)
    key = [Patch(color=blue, label="In the gate"), Patch(color="0.86", label="No policy gradient")]
    drawn.legend(handles=key, loc="outside lower center", ncols=2)
    return drawn


def draw_gates(text: str) -> Figure:
    return gated_tokens([(label, spell(tokenizer, text)) for label, tokenizer in compared])


empty = sum(not any(qwen_think_gate(spell(tokenizer, response))) for _, tokenizer in compared)
page.figure(
    draw_gates(response),
    "gate-tokens",
    caption=f"One response under {len(compared)} tokenizers, a box for each token. The gate is "
    f"empty under {empty} of them.",
    alt="The same response cut into tokens in several ways, with the gated tokens filled in.",
)

# %% [markdown]
# The kind of tokenizer does not settle whether the gate works. BPE merges what stands together in
# its training text. Our samples have `>` just before `{"`, so the two become a token that is not on
# the rule's list. A tokenizer trained on other text may keep them apart. And one whose vocabulary
# has no brace at all, such as T5's, hands the gate an unknown token.
#
# ## Other formats
#
# The response's format matters as much. A model may put a space or a line break before its answer,
# try out an answer while it thinks, or not write JSON at all.

# %% tags=["hide-input"]
others = list(FORMATS)[1:]
page.explore(
    lambda name: draw_gates(FORMATS[name]),
    others,
    start=others.index("With a draft"),
    label="Format",
    name="gate-formats",
    caption="The gate under four more formats. With a draft, a tokenizer that splits the think "
    "tags can open the gate inside the thought, and so train an action that the policy rejected.",
    alt="A response cut into tokens in several ways, with the gated tokens filled in.",
)


def verdict(tokens: list[str], gate: list[bool]) -> str:
    trained = "".join(token for token, gated in zip(tokens, gate, strict=True) if gated)
    return "empty" if not trained else "early" if "think" in trained else "right"


def judge(tokenizer: Any, text: str) -> str:
    tokens = spell(tokenizer, text)
    return verdict(tokens, qwen_think_gate(tokens))


page.table(
    pd.DataFrame(
        {"Tokenizer": label} | {name: judge(tokenizer, text) for name, text in FORMATS.items()}
        for label, tokenizer in compared
    ),
    "gate-verdicts",
    caption="What the gate selects: the answer (*right*), the answer and part of the thought "
    "(*early*), or nothing (*empty*).",
)

# %% [markdown]
# An empty gate is the dangerous case, because so much still works. The response is sampled, the
# world acts on it and pays, the {term}`value` is fitted and the loss is finite. Only the policy
# gradient is missing. The library keeps that arithmetic, but it counts such responses in the update
# log, as `empty_gates`, and warns you the first time.
#
# ## When the template opens the thought
#
# Some reasoning models have a chat template that ends the *prompt* with `<think>`. The response
# then begins inside a thought, and holds only the closing tag. The world still reads the right
# action. But the gate sees the response alone, and does not know that a thought is open.

# %%
no_draft = ["ok", "</think>", '{"', 'action": "', "close", '"}']
with_draft = ["no ", "{", "retry", "}", *no_draft[1:]]

for pieces in (no_draft, with_draft):
    text, gate = "".join(pieces), qwen_think_gate(pieces)
    marks = (("^" if gated else " ") * len(x) for x, gated in zip(pieces, gate, strict=True))
    page.verbatim("\n".join([text, "".join(marks), f"Action: {parse_action(text)}"]))

# %% [markdown]
# The marks show what is trained. Both responses close the ticket, but in the second the gate opens
# early, at the draft, although the tags are whole tokens. So the reward for `close` also trains the
# rejected `retry`. The library keeps this rule as it is. Its {term}`supervised start` does allow
# for such a template, and teaches the model no second `<think>`.
#
# ## Does lifting the gate change what is learnt?
#
# Our own tokenizer suits the rule, so here the switch asks a narrower question: does it help to
# train the thought as well as the answer?

# %%
VARIED = ["algorithm", "action_tokens"]
shared = page.shared_settings(settings, VARIED, environment)
runs = gather(
    {"qwen_think": {}, "all": {"action_tokens": "all"}},
    seeds,
    keep=["updates"],
    steps_per_configuration=steps_per_configuration,
    **shared,
)

# %% tags=["hide-input"]
colours = {"qwen_think": page.COLOURS["reference"], "all": page.COLOURS["switched"]}
reward_figure(runs, "gate-runs", "Reward with the gate and without it.", colours)
counted = ["rows", "response_tokens", "gated_tokens", "empty_gates"]
totals = {name: sum(run.updates[counted].sum() for run in group) for name, group in runs.items()}
page.table(
    pd.DataFrame(
        {
            "action_tokens": name,
            "Tokens trained": total["gated_tokens"] / total["response_tokens"],
            "Responses": int(total["rows"]),
            "Empty gates": int(total["empty_gates"]),
            "Mean reward": interval(map(mean_reward, runs[name])),
        }
        for name, total in totals.items()
    ),
    "gate-results",
    caption="Counts over all updates, and the mean reward with any 95% interval. "
    + page.about_runs(runs["all"], bands=False),
    formats={"Tokens trained": ".0%"},
)
page.effect("gate-effect", "`action_tokens=all`", runs["all"], runs["qwen_think"])

# %% [markdown]
# Our think block only restates the ticket: it names the failure or the priority, which the
# observation already gives. There is no reasoning in it to improve, and that limits what `all` can
# change.
#
# What `all` does change is the averaging. The objective is a mean over $G$, so a larger $G$ gives
# the one token that names the action a smaller part of the gradient. It also dilutes that token
# further in the {term}`importance ratio`.
#
# ## The claim
#
# The check asks PPO itself for its gate, under the six tokenizers made on this page and the five
# formats. It needs no download, and does not depend on this chapter's parameters.

# %% tags=["hide-input"]
found, complete = {}, []
for label, tokenizer in made_here.items():
    reader = Policy(policy.model, tokenizer)
    gating, lifted = (PPO(reader, Settings(action_tokens=x)) for x in ("qwen_think", "all"))
    for name, text in FORMATS.items():
        rows = [Row(prompt=[0], response=tokenizer.encode(text), reward=0.0)]
        found[label, name] = verdict(spell(tokenizer, text), gating.gate(rows)[0].tolist())
        complete.append(bool(lifted.gate(rows).all()))
by_tokenizer = [found[label, "Ours"] for label in made_here]
with_json = [each for (_, name), each in found.items() if name != "No JSON"]
page.claim(
    "gate-is-model-specific",
    "The gate selects other tokens, or none, under another tokenizer or format. "
    "`action_tokens=all` lifts it.",
    holds=found["Embedded", "Ours"] == "right"
    and "empty" in by_tokenizer
    and "early" in with_json
    and all(complete),
    evidence=f"On our own format the gate is empty under {by_tokenizer.count('empty')} of "
    f"{len(made_here)} tokenizers. Of {len(with_json)} pairs of a tokenizer and a JSON format, "
    f"it is right on {with_json.count('right')}, early on {with_json.count('early')} and empty on "
    f"{with_json.count('empty')}. `all` selects every token in {sum(complete)} of {len(complete)} "
    "cases, counting those with no JSON.",
)

# %% [markdown]
# ## In your own work
#
# - Before training a new model, print a few of its own responses with the gated tokens marked. To
#   see yours here, put its name in this chapter's `tokenizers`, and its text in `response`.
# - Log the share of tokens trained and the number of empty gates.
# - If you write a gate of your own, find the answer in the *text*, and map its position back to the
#   tokens.
# - A comparison of two model families under `qwen_think` may be a comparison of two gates. Use
#   `all` for both, or check both.
#
# ## What this does not show
#
# The original's list of tokens may be longer or shorter than ours, so it may fail on other
# tokenizers than these. Our small tokenizers learnt from five responses, and show what *can*
# happen, not how often. We also cut finished text into tokens, whereas a model that samples may
# spell the same text with other tokens. And nothing here says whether training real reasoning
# helps.
#
# ## Exercises
#
# ```{exercise}
# :label: gate-count
#
# A response is cut off before it closes its thought. Its tokens are `<think>`, `retry`, `{"`,
# `action`. Another tokenizer spells the tag as `<`, `think`, `>` and the rest alike. How many
# tokens are trained under each? Answer with a list of two numbers.
# ```
#
# ```{solution-start} gate-count
# :class: dropdown
# ```
#
# Under the first the rule is still inside the think block when the brace comes, so the gate is
# empty. Under the second it never knew that there was a block.

# %%
rest = ["retry", '{"', "action"]
counts = [sum(qwen_think_gate([*tag, *rest])) for tag in (["<think>"], ["<", "think", ">"])]
page.answer(counts, hint="Follow the variable `thinking` through the loop.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise}
# :label: gate-silent-bug
#
# A colleague makes the gate "work for any tokenizer": it opens at the first token that *contains* a
# brace. Their test, on our usual format, passes. On the tokens below, how many does their gate
# train that the library's does not? Answer with a number.
#
# `<think>` `not` `Ġ{"` `remap` `"}` `</think>` `{"` `retry` `"}`
# ```
#
# ```{solution-start} gate-silent-bug
# :class: dropdown
# ```
#
# Theirs opens at the draft, and trains four tokens of the thought. The empty gates are gone, but
# when `retry` earns a reward, the rejected `remap` now gets the same push.

# %%
drafted = ["<think>", "not", 'Ġ{"', "remap", '"}', "</think>", '{"', "retry", '"}']
opening = next(i for i, token in enumerate(drafted) if "{" in token)
extra = len(drafted) - opening - sum(qwen_think_gate(drafted))
page.answer(extra, hint="Which brace comes first, and is it inside the think block?")

# %% [markdown]
# ```{solution-end}
# ```
