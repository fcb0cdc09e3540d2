"""How much better than expected each decision turned out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray


def estimate_advantages(
    rewards: ArrayLike,
    values: ArrayLike,
    episode_lengths: Sequence[int] | None,
    gamma: float,
    lam: float,
    bootstraps: Sequence[float] | None = None,
) -> NDArray[np.float64]:
    """GAE within each episode. Without lengths every row is its own episode, which gives r - V.

    `bootstraps` holds the value that follows each episode: 0 unless an update cut it short.
    """
    r, v = np.asarray(rewards, dtype=float), np.asarray(values, dtype=float)
    lengths = [1] * len(r) if episode_lengths is None else episode_lengths
    advantages, stop = np.zeros(len(r)), 0
    for episode, length in enumerate(lengths):
        start, stop = stop, stop + length
        next_value = 0.0 if bootstraps is None else bootstraps[episode]
        running = 0.0
        for t in reversed(range(start, stop)):
            surprise = r[t] + gamma * next_value - v[t]
            running = surprise + gamma * lam * running
            advantages[t], next_value = running, v[t]
    return advantages


def whiten(advantages: NDArray[np.float64]) -> NDArray[np.float64]:
    """Shift and scale to mean 0 and deviation 1. A lone advantage is left as it is."""
    if len(advantages) < 2:
        return advantages
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8)
