"""PPO with a latent configuration model, which offers a prefix and never edits the prompt."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fidelity.algorithms.batch import Batch
from fidelity.algorithms.context import ContextModel, consistency_loss, features, warm_up
from fidelity.algorithms.ppo import PPO
from fidelity.policy.language_policy import Policy
from fidelity.policy.prompt import regime_prefix
from fidelity.settings import Settings


class LCM(PPO):
    """PPO, beside a context encoder with its own optimiser. The regime head learns only offline."""

    memory = (*PPO.memory, "LCM's context encoder and regime head")

    def __init__(self, policy: Policy, settings: Settings) -> None:
        super().__init__(policy, settings)
        if settings.lcm_warmup == "fit":
            self.context = warm_up(settings)
        elif settings.lcm_warmup:
            self.context = ContextModel.load(settings.lcm_warmup)
        else:
            regimes = settings.task.schedule(settings.schedule).regimes
            self.context = ContextModel(regimes, settings.seed)
        encoder = self.context.encoder.parameters()
        self.encoder_optimizer = torch.optim.Adam(encoder, lr=settings.encoder_rate)
        self.recent: deque[Tensor] = deque(maxlen=2 * settings.context_steps)

    def observe(self, observations: Sequence[str]) -> None:
        """Add one world step, across all copies, to the context."""
        self.recent.append(features(observations))

    @torch.no_grad()
    def regime_probabilities(self) -> dict[str, float]:
        """The head's belief about the configuration, from the latest steps."""
        window = list(self.recent)[-self.settings.context_steps :] or [features([""])]
        belief = self.context(torch.stack(window).mean(dim=0)).softmax(dim=-1)
        return dict(zip(self.context.regimes, belief.tolist(), strict=True))

    def regime_prefix(self) -> str:
        """The likeliest regime and its probability. Using it is up to the caller."""
        return regime_prefix(*max(self.regime_probabilities().items(), key=lambda pair: pair[1]))

    def update(self, batch: Batch) -> dict[str, float]:
        log = super().update(batch)
        log |= {f"p_{regime}": p for regime, p in self.regime_probabilities().items()}
        return log | {"consistency_loss": self._train_encoder()}

    def _train_encoder(self) -> float:
        if len(self.recent) < 2:
            return 0.0
        halves = torch.stack(list(self.recent)).tensor_split(2)
        loss = consistency_loss(*(self.context.latent(half.mean(dim=0)) for half in halves))
        self.encoder_optimizer.zero_grad()
        loss.backward()
        self.encoder_optimizer.step()
        return loss.item()

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "context": self.context.state_dict(),
            "encoder_optimizer": self.encoder_optimizer.state_dict(),
            "recent": list(self.recent),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.context.load_state_dict(state["context"])
        self.encoder_optimizer.load_state_dict(state["encoder_optimizer"])
        self.recent.extend(state["recent"])
