"""Hindsight replay as reported: no goals, only a clamp on stored terminal rewards."""

import random
import statistics
from collections import deque
from typing import Any

from fidelity.algorithms.batch import Batch, Row
from fidelity.algorithms.ppo import PPO
from fidelity.policy.language_policy import Policy
from fidelity.settings import Settings


def relabel(row: Row, success_reward: float) -> Row:
    """The stored copy of a row. An episode's last reward is raised to a constant."""
    return row._replace(reward=max(row.reward, success_reward)) if row.terminal else row


class HER(PPO):
    """PPO on each batch plus a quarter as many relabelled rows from earlier updates."""

    memory = (*PPO.memory, "the replay buffer")

    def __init__(self, policy: Policy, settings: Settings) -> None:
        super().__init__(policy, settings)
        self.buffer: deque[Row] = deque(maxlen=settings.replay_capacity)
        # Unseeded, it is Python's global generator, which the run's seed never touches.
        self.rng: Any = random
        if settings.replay_seed is not None:
            self.rng = random.Random(settings.replay_seed)

    def mix(self, batch: Batch) -> Batch:
        """Draw from earlier updates, then store this one."""
        replayed = self.rng.sample(self.buffer, min(len(batch) // 4, len(self.buffer)))
        self.buffer.extend(relabel(row, self.settings.success_reward) for row in batch.rows)
        return Batch(batch.rows + replayed, episode_lengths=None) if replayed else batch

    def update(self, batch: Batch) -> dict[str, float]:
        mixed = self.mix(batch)
        log = super().update(mixed)
        return log | {
            "fresh_mean_reward": statistics.fmean(row.reward for row in batch.rows),
            "replayed": len(mixed) - len(batch),
            "buffer": len(self.buffer),
        }

    def state(self) -> dict[str, Any]:
        return super().state() | {"buffer": list(self.buffer), "replay": self.rng.getstate()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.buffer.extend(Row(*row) for row in state["buffer"])
        if self.rng is not random:
            version, words, spare = state["replay"]
            self.rng.setstate((version, tuple(words), spare))
