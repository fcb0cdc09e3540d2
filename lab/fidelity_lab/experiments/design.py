"""Every comparison behind the book's findings, fixed before any of its runs was made.

The page `book/design.md` gives the reason for each, and its rule for a verdict.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from fidelity.inputs import validate
from fidelity.settings import FAMILIES, SWITCHES, Settings
from fidelity.tasks.registry import TASKS

Values = dict[str, Any]
TICKETS, ALLOCATION, SCHEDULING = AUDITED = (
    "ticket_world",
    "allocation_outbound",
    "scheduling_outbound",
)
"""The tasks that have an audit."""
AUDIT_SEEDS, SEEDS = 12, 8
TUNING_SEEDS = (2004, 2008, 2012)


class Pair(NamedTuple):
    """One comparison: a change, on top of settings that both sides have."""

    task: str
    change: Mapping[str, Any]
    shared: Mapping[str, Any] = {}
    seeds: int = SEEDS

    @property
    def sides(self) -> tuple[Values, Values]:
        """The settings with the change, and without it."""
        reference = {"environment": self.task, **self.shared}
        return reference | dict(self.change), reference

    def under(self, **more: Any) -> "Pair":
        return self._replace(shared={**self.shared, **more})


# The families.

FOUR = {name: value for name, (owner, value) in SWITCHES.items() if owner == "ppo"}
"""PPO's four switches, each with the value that is not its default."""
WIRED = {"wire_prefix": True, "lcm_warmup": "fit"}
REPORTED: dict[str, Values] = {name: {"algorithm": name} for name in FAMILIES}
"""Each family as the original has it."""
REPORTED["ppo_ewc"] |= {"fisher_dropout": "reference"}
REPORTED["ppo_lcm"] |= WIRED
MENDED = {name: values | FOUR for name, values in REPORTED.items()}
MENDED["ppo_ewc"] |= {"fisher_dropout": "disabled", "parameter_scope": "all"}
CONTROLS: dict[str, Values] = {name: {"algorithm": name} for name in ("frozen", "oracle")}


def seeds_on(task: str) -> int:
    """How many seeds the families have."""
    return AUDIT_SEEDS if task == TICKETS else SEEDS


def families(task: str) -> dict[str, Pair]:
    return {name: Pair(task, REPORTED[name], seeds=seeds_on(task)) for name in FAMILIES[1:]}


# Forgetting.

EWC_STRENGTHS = (10, 100, 1000, 10_000)


def revisiting(task: str) -> Values:
    """The first schedule with a revisit, and then a frozen snapshot at each shift."""
    its = validate(Settings, {"environment": task}).task
    found = [x for x in its.schedules if any(phase.origin for phase in its.schedule(x).phases)]
    return {"schedule": [*found, *its.schedules][0], "evaluate": bool(found)}


def ewc_strengths(task: str) -> dict[float, Pair]:
    """EWC against plain PPO."""
    return {
        x: Pair(task, {"algorithm": "ppo_ewc", "ewc_strength": x}, revisiting(task), AUDIT_SEEDS)
        for x in EWC_STRENGTHS
    }


def fisher_dropout(task: str) -> Pair:
    ewc = {"algorithm": "ppo_ewc"} | revisiting(task)
    return Pair(task, {"fisher_dropout": "reference"}, ewc, AUDIT_SEEDS)


STRONG_FISHER = fisher_dropout(TICKETS).under(ewc_strength=1000)

# The audit.

PLACEBO_SEED = 1000  # a run's usual replay seed is its own seed
KL_FACTORS = (0.5, 1, 2)
GAE_LAMBDAS = (0, 0.5, 0.95)


def audit(task: str) -> dict[str, Pair]:
    """Each switch alone, and PPO's four together."""
    flips = {name: {name: value} for name, value in FOUR.items()} | {"four": FOUR}
    pairs = {name: Pair(task, flip, seeds=AUDIT_SEEDS) for name, flip in flips.items()}
    return pairs | {"fisher_dropout": fisher_dropout(task)}


def further_audit(task: str) -> dict[str, Pair]:
    """What only the first task has: the scope, a placebo, and each family wholly mended."""
    ewc = fisher_dropout(task)
    rows = {
        "parameter_scope": ewc._replace(change={"parameter_scope": "all"}),
        "replay_seed": Pair(task, {"replay_seed": PLACEBO_SEED}, REPORTED["ppo_her"], AUDIT_SEEDS),
        "all": ewc._replace(change=MENDED["ppo_ewc"] | {"fisher_dropout": "reference"}),
    }
    for name in FAMILIES[1:]:
        shared = REPORTED[name] | (revisiting(task) if name == "ppo_ewc" else {})
        rows[name] = Pair(task, MENDED[name], shared, AUDIT_SEEDS)
    return rows


def kl_grid(usual: float) -> list[Values]:
    return [{"kl_weight": usual * factor} for factor in KL_FACTORS]


def gae_grid(usual_gamma: float) -> list[Values]:
    """A discount of 0 is left out: that is the degenerate estimator, and could not lose."""
    return [{"gamma": x, "lam": lam} for x in (0.3, 0.6, usual_gamma) for lam in GAE_LAMBDAS]


# The dials.

USUAL_DROPOUT = 0.1


class Dial(NamedTuple):
    """One flip, at several values of what ought to govern it."""

    task: str
    values: tuple[float, ...]
    pair: Callable[[str, Any], Pair]
    """The comparison on a task at one value."""
    loud: float
    """The value at which the flip is crossed with the KL weight, and tried on another task."""
    other_task: str
    measure: str = "reward"

    def at(self, value: float, task: str | None = None) -> Pair:
        return self.pair(task or self.task, value)


def _option(name: str, switch: str, usual: float | None, **shared: Any) -> Callable[..., Pair]:
    def pair(task: str, value: float) -> Pair:
        if value == usual and task in AUDITED:
            return audit(task)[switch]
        return Pair(task, {switch: FOUR[switch]}, {"task_options": {name: value}, **shared})

    return pair


def dropout_at(rate: float) -> Values:
    """The adapters keep half the attention's rate."""
    return {} if rate == USUAL_DROPOUT else {"attention_dropout": rate, "lora_dropout": rate / 2}


def _behaviour_pass(task: str, rate: float) -> Pair:
    """Under `eval` no dropout acts, so the audit's runs serve that side at every rate."""
    if rate == USUAL_DROPOUT:
        return audit(task)["old_policy_pass"]
    quiet = {"old_policy_pass": "eval", "attention_dropout": None, "lora_dropout": 0.05}
    return Pair(task, quiet, dropout_at(rate))


def _fisher(task: str, rate: float) -> Pair:
    usual = fisher_dropout(task)
    if rate == USUAL_DROPOUT:
        return usual
    return usual.under(attention_dropout=rate)._replace(seeds=SEEDS)


def _replay(task: str, scale: float) -> Pair:
    usual = families(task)["ppo_her"]
    return usual if scale == 1 else usual.under(reward_scale=scale)._replace(seeds=SEEDS)


_DELAY = _option("delay", "gae", None, delayed_share=1)
_FOLLOWS = _option("follows_thought", "action_tokens", 0.5)
DIALS = {
    "gae": Dial(SCHEDULING, (0, 1, 2, 3, 5), _DELAY, 1, ALLOCATION),
    "gate": Dial(SCHEDULING, (0, 0.5, 0.75, 1), _FOLLOWS, 1, "scheduling_inbound"),
    "ratio": Dial(ALLOCATION, (1, 2, 4, 8), _option("queues", "ratio", 4), 8, TICKETS),
    "behaviour_pass": Dial(SCHEDULING, (0, 0.1, 0.2, 0.4), _behaviour_pass, 0.4, TICKETS),
    "fisher": Dial(TICKETS, (0, 0.1, 0.2, 0.4), _fisher, 0.4, SCHEDULING, "snapshot_forgetting"),
    "replay": Dial(SCHEDULING, (0.01, 0.1, 0.3, 1, 10), _replay, 0.01, TICKETS),
}
KL_WEIGHTS = (0.05, 0.15, 0.3, 0.6)
CROSSED = ("gae", "gate", "behaviour_pass", "replay")


def sensitivity(name: str) -> dict[float, Pair]:
    """A flip where its dial matters, at each KL weight."""
    return {x: DIALS[name].at(DIALS[name].loud).under(kl_weight=x) for x in KL_WEIGHTS}


# A fair trial for the ratio and for the behaviour pass.

GSPO_CLIP, MANY_EPOCHS = 0.0003, 8
LONG_THOUGHTS = {"task_options": {"thought_length": 16, "follows_thought": 1}}
# Dropout is off, or its noise alone would carry every ratio past a tight clip.
_OPEN = Pair(
    SCHEDULING, {"ratio": "per_token"}, {"action_tokens": "all", "old_policy_pass": "eval"}
)
RATIO_TRIAL = {
    "long thoughts": _OPEN.under(**LONG_THOUGHTS),
    "more epochs": _OPEN.under(**LONG_THOUGHTS, epochs=MANY_EPOCHS),
    "a tight clip": _OPEN.under(**LONG_THOUGHTS, epochs=MANY_EPOCHS, clip=GSPO_CLIP),
}


def dropout_apart(rate: float) -> dict[str, Pair]:
    """Dropout in one of the two passes alone, and in both, against none."""
    none = (curve := DIALS["behaviour_pass"].at(rate)).sides[0]
    alone: dict[str, Values] = {
        "behaviour": {"old_policy_pass": "train", "update_dropout": False},
        "update": {"update_dropout": True},
    }
    pairs = {name: Pair(SCHEDULING, x | dropout_at(rate), none) for name, x in alone.items()}
    both = {"old_policy_pass": "train"} | dropout_at(rate)  # the curve's point, turned round
    return pairs | {"both": Pair(SCHEDULING, both, none, curve.seeds)}


DROPOUT_APART = (USUAL_DROPOUT, DIALS["behaviour_pass"].loud)


def on_another_task(name: str) -> Pair:
    """Where a rule expects its effect, on a task that it was not drawn from."""
    dial = DIALS[name]
    if name == "ratio":  # the hardest step of its trial, less the thought that tickets lack
        return _OPEN._replace(task=dial.other_task).under(epochs=MANY_EPOCHS, clip=GSPO_CLIP)
    return dial.at(dial.loud, dial.other_task)


# The published statements, and a pretrained model.

WAREHOUSES = [name for name in TASKS if name != TICKETS]
LIGHT_ANCHOR = {"kl_weight": KL_WEIGHTS[0]}
PYTHIA = {
    "model": "EleutherAI/pythia-14m@cf967c0a9a04383db6f7b1108d86b2962634b4ac",
    "vocabulary": "task",
    "supervised_weights": "all",
    "supervised_steps": 600,
    "supervised_rows": 32,
    "supervised_rate": 0.001,
    "learning_rate": 0.0003,
}


def on_a_model(model: Mapping[str, Any]) -> dict[str, Pair]:
    """Whether it learns, and what the gate and GAE do to it."""
    gate = DIALS["gate"].at(1).under(**model)
    return {
        "learns": gate._replace(change={"algorithm": "ppo", **gate.change}).under(
            algorithm="frozen"
        ),
        "gate": gate,
        "gae": gate._replace(change={"gae": "episodic"}).under(**gate.change, delayed_share=1),
    }


def pairs_on(task: str) -> list[Pair]:
    """All that the embedded model is compared in on a task, but for what has to be tuned first."""
    return [pair for pair in _every_pair() if pair.task == task]


def _every_pair() -> Iterator[Pair]:
    for task in TASKS:
        yield from families(task).values()
    for task in AUDITED:
        yield from (*audit(task).values(), *ewc_strengths(task).values())
    yield from (*further_audit(TICKETS).values(), STRONG_FISHER)
    for name, dial in DIALS.items():
        yield from (*map(dial.at, dial.values), on_another_task(name))
    for name in CROSSED:
        yield from sensitivity(name).values()
    for rate in DROPOUT_APART:
        yield from dropout_apart(rate).values()
    yield from (*RATIO_TRIAL.values(), *on_a_model({}).values())
    yield from (Pair(task, LIGHT_ANCHOR) for task in WAREHOUSES)
