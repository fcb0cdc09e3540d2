"""Other people's numbers: all **published** in the text of source C, and none measured here.

Source C is Skyfall AI's post, "Why Large Language Models Are Not Continual Learners". Its figures
are not known to be the paper's. Nothing in the library is tuned towards them.
"""

from typing import NamedTuple

__all__ = ["BEST_CONTINUAL_ADAPTATION", "FROZEN_MODELS", "PPO_ADAPTATION", "PPO_GAP_CLOSED"]


class FrozenModel(NamedTuple):
    """A language model that did no learning, on an allocation task with three intervals."""

    allocation_scores: tuple[float, float, float]
    last_gap: float
    adaptation_speed: int
    last_mean_reward: float | None = None


FROZEN_MODELS = {
    "First model": FrozenModel((0.899, 0.853, 0.852), 0.148, 1, last_mean_reward=0.383),
    "Second model": FrozenModel((0.920, 0.920, 0.914), 0.086, 1),
}
"""Each model's three scores, its last gap and its adaptation speed."""

PPO_GAP_CLOSED = {"allocation": 99.3, "scheduling": 99.96}
"""The percentage of the gap that PPO closed, by task."""

PPO_ADAPTATION = 45.2
"""PPO's steps to adapt. The post does not name the anchor."""

BEST_CONTINUAL_ADAPTATION = 21.8
"""The same for the best continual method, which the post does not name."""
