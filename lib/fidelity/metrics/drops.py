"""How far a reward falls, and how soon it shows.

Source C names these measures and defines none, so all are reconstructed. They suit a policy that
does not learn: a learner may win its drop back before the drop is measured.
"""

import statistics

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fidelity.metrics.formulas import settled_tail


def final_level(rewards: ArrayLike) -> float:
    """The mean of the last fifth of an occurrence's rewards."""
    values = np.asarray(rewards, dtype=np.float64).tolist()
    return statistics.mean(values[-settled_tail(len(values)) :])


def reward_drop(before: ArrayLike, after: ArrayLike) -> float:
    """How much lower the occurrence after a shift ends than the one before it."""
    return final_level(before) - final_level(after)


def detection_lag(before: ArrayLike, after: ArrayLike, margin: float = 0.0) -> int | None:
    """Steps after a shift until half of its drop shows. None if the drop is within the margin."""
    drop = reward_drop(before, after)
    if drop <= margin:
        return None
    return int(np.argmax(np.asarray(after) <= final_level(before) - drop / 2))


def window_means(rewards: ArrayLike, windows: int = 8) -> NDArray[np.float64]:
    """The means of consecutive windows, as equal as can be; fewer if the rewards are too few."""
    values = np.asarray(rewards, dtype=np.float64)
    parts = np.array_split(values, min(windows, len(values)))
    return np.array([statistics.mean(part.tolist()) for part in parts])
