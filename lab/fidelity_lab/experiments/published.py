"""Other people's numbers: all **published** in the text of source C, and none measured here.

Source C is Skyfall AI's post, "Why Large Language Models Are Not Continual Learners". Its figures
are not known to be the paper's. Nothing in the library is tuned towards them.
"""

from typing import NamedTuple

__all__ = [
    "BEST_CONTINUAL_ADAPTATION",
    "FROZEN_MODELS",
    "MODELS",
    "PPO_ADAPTATION",
    "PPO_GAP_CLOSED",
    "SCHEDULING_GAPS",
]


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


class Model(NamedTuple):
    """All that the post's text says of one frozen model. Where it gives words, they are text."""

    allocation: FrozenModel
    overall_score: float
    queues_used: float
    largest_share: float
    hit: float
    """The rate of choosing the best queue."""
    lags: dict[str, str]
    """Detection lag on allocation, by direction. The inbound one is at the second shift."""
    falls: dict[str, float | str]
    """The share of its reward that it loses on scheduling, by direction."""


MODELS = {
    "Gemini 3.1 Pro": Model(
        FROZEN_MODELS["First model"],
        overall_score=0.864,
        queues_used=1.34,
        largest_share=0.91,
        hit=0.36,
        lags={"outbound": "about 0", "inbound": "1"},
        falls={"outbound": 0.21, "inbound": 0.95},
    ),
    "GPT-5.5": Model(
        FROZEN_MODELS["Second model"],
        overall_score=0.918,
        queues_used=2.11,
        largest_share=0.74,
        hit=0.36,
        lags={"outbound": "about 0", "inbound": "over 25"},
        falls={"outbound": "falls", "inbound": "reaches zero"},
    ),
}
"""The two frozen models by name, each run on five seeds."""

SCHEDULING_GAPS = (0.944, 0.982)
"""The least and the greatest gap that a frozen model left on scheduling."""

PPO_GAP_CLOSED = {"allocation": 99.3, "scheduling": 99.96}
"""The percentage of the gap that PPO closed, by task."""

PPO_ADAPTATION = 45.2
"""PPO's steps to adapt on allocation. The post does not name the anchor."""

BEST_CONTINUAL_ADAPTATION = 21.8
"""The steps in which the post's best continual method adapts. The post does not name it."""
