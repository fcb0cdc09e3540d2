"""Elastic weight consolidation: at each shift, hold on to the weights that mattered.

The scope, the dropout handling and the stratified draw are reported. The form of the Fisher, and
consolidating when told of a shift, are reconstructed.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fidelity.algorithms.batch import Batch, Row
from fidelity.algorithms.ppo import PPO
from fidelity.errors import UserError, notify
from fidelity.policy.language_policy import Policy
from fidelity.policy.tokens import collate
from fidelity.settings import NO_ADAPTERS, Settings

SOLVED_SHARE = 0.4  # reported
POOL_EPISODES = 300  # reconstructed

Weights = Mapping[str, Tensor]


def parameters_in_scope(policy: Policy, scope: str) -> dict[str, nn.Parameter]:
    """The parameters to protect. `lora_only` goes by PEFT's names."""
    found = {n: p for n, p in policy.trainable().items() if scope == "all" or "lora_" in n}
    if not found:
        raise UserError(NO_ADAPTERS)
    return found


def stratified_draw(solved: Sequence[bool], budget: int, rng: np.random.Generator) -> list[int]:
    """Indices into a pool: 40% from its solved episodes, and the rest from all of it."""

    def draw(among: Any, count: int) -> list[int]:
        return list(rng.choice(among, count, replace=len(among) < count)) if len(among) else []

    from_solved = draw(np.flatnonzero(solved), int(SOLVED_SHARE * budget))
    return from_solved + draw(np.arange(len(solved)), budget - len(from_solved))


@contextmanager
def fisher_mode(model: nn.Module, fisher_dropout: str) -> Iterator[None]:
    """`disabled` turns off all dropout. `reference` turns off only `nn.Dropout` modules."""
    before = model.training
    model.train(fisher_dropout == "reference")
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.eval()
    try:
        yield
    finally:
        model.train(before)


def diagonal_fisher(log_probs: Iterable[Tensor], parameters: Weights) -> dict[str, Tensor]:
    """The mean squared gradient. Each sample's gradient is squared before any averaging."""
    total, count = {name: torch.zeros_like(p) for name, p in parameters.items()}, 0
    for log_prob in log_probs:
        gradients = torch.autograd.grad(log_prob, list(parameters.values()), materialize_grads=True)
        for name, gradient in zip(parameters, gradients, strict=True):
            total[name] += gradient.square()
        count += 1
    return {name: squares / max(count, 1) for name, squares in total.items()}


def weighted_square(parameters: Weights, fisher: Weights, anchor: Weights) -> Tensor:
    """The squared distance from the anchor, each weight counted by its Fisher value."""
    terms = [(fisher[n] * (p - anchor[n]).square()).sum() for n, p in parameters.items()]
    return torch.stack(terms).sum()


class EWC(PPO):
    """PPO with a quadratic pull towards the weights at the last shift."""

    memory = (*PPO.memory, "EWC's consolidation state (its Fisher estimate, anchor and pool)")

    def __init__(self, policy: Policy, settings: Settings) -> None:
        super().__init__(policy, settings)
        self.protected = parameters_in_scope(policy, settings.parameter_scope)
        self.fisher: dict[str, Tensor] = {}
        self.anchor: dict[str, Tensor] = {}
        self.pool: deque[list[Row]] = deque(maxlen=POOL_EPISODES)
        self.unfinished: dict[int, list[Row]] = defaultdict(list)
        self.pooled_early: Counter[int] = Counter()  # of each copy's rows in this window
        self.drawer = np.random.default_rng([settings.seed, 2])

    def estimate_fisher(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        """The Fisher of the gated tokens' log-probability, one row at a time."""

        def log_prob(row: Row) -> Tensor:
            tokens = collate([row.prompt], [row.response], self.policy.device)
            return self.policy(tokens).log_probs[self.gate([row])].sum()

        with fisher_mode(self.policy, self.settings.fisher_dropout):
            return diagonal_fisher(map(log_prob, rows), self.protected)

    def before_shift(self, pending: Batch) -> None:
        """Pool the rows that no update has had yet, so that they join their own configuration."""
        self._add_to_pool(pending)
        self.pooled_early = Counter(row.copy for row in pending.rows)

    def _add_to_pool(self, batch: Batch) -> None:
        for row in batch.rows:
            if self.pooled_early[row.copy]:
                self.pooled_early[row.copy] -= 1
                continue
            self.unfinished[row.copy].append(row)
            if row.terminal:
                self.pool.append(self.unfinished.pop(row.copy))

    def shifted(self) -> None:
        """Consolidate: add the ending configuration's Fisher to the sum, and move the anchor."""
        if not self.pool:
            notify("No episode had ended by a shift, so EWC had nothing to consolidate there.")
            return
        threshold, budget = self.settings.solved_threshold, self.settings.fisher_episodes
        solved = [sum(row.reward for row in episode) > threshold for episode in self.pool]
        drawn = stratified_draw(solved, budget, self.drawer)
        fisher = self.estimate_fisher([row for index in drawn for row in self.pool[index]])
        self.fisher = {name: value + self.fisher.get(name, 0) for name, value in fisher.items()}
        self.anchor = {name: p.detach().clone() for name, p in self.protected.items()}
        self.pool.clear()

    def penalty(self) -> Tensor | float:
        if not self.fisher:
            return 0.0
        distance = weighted_square(self.protected, self.fisher, self.anchor)
        return self.settings.ewc_strength / 2 * distance

    def update(self, batch: Batch) -> dict[str, float]:
        self._add_to_pool(batch)
        log = super().update(batch)
        squares = [(self.protected[n].detach() - a).square().sum() for n, a in self.anchor.items()]
        return log | {"distance_from_anchor": float(sum(squares)) ** 0.5}

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "fisher": self.fisher,
            "anchor": self.anchor,
            "pool": list(self.pool),
            "unfinished": self.unfinished,
            "drawer": self.drawer.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.fisher = {name: x.to(self.policy.device) for name, x in state["fisher"].items()}
        self.anchor = {name: x.to(self.policy.device) for name, x in state["anchor"].items()}
        self.pool.extend([Row(*row) for row in episode] for episode in state["pool"])
        self.unfinished |= {copy: [Row(*r) for r in rs] for copy, rs in state["unfinished"].items()}
        self.drawer.bit_generator.state = state["drawer"]
