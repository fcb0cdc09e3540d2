"""The protocol's definitions, one small function each. All are published (source B).

`means` holds a window's running means: `means[k - 1]` is the mean of its first k rewards.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fidelity.metrics.exact import ExactSums

Floats = NDArray[np.float64]

SEGMENT_ALPHA = 0.9
"""The part of its own peak that a running mean must reach, to adapt under the segment anchor."""
CEILING_ALPHA = 0.5
"""The part of the bound that a running mean must reach, to adapt under the ceiling anchor."""
RECOVERY_TAIL_FRACTION = 0.2
RECOVERY_RELATIVE_BAND = 0.3
"""How near the final level counts as recovered, as a part of that level."""
RECOVERY_LEAST_BAND = 0.005
"""The least half-width of the band, round the final level, that counts as recovered."""


def gap_tail(length: int, fraction: float = 0.2) -> int:
    """How many final rows the performance gap averages."""
    return max(1, round(length * fraction))


def settled_tail(length: int, fraction: float = 0.2) -> int:
    """How many final rows the settled reward averages."""
    return max(1, math.ceil(length * fraction))


def running_means(rewards: ArrayLike) -> Floats:
    """The correctly rounded mean of the first k rewards, for every k."""
    values = np.asarray(rewards, dtype=np.float64)
    return ExactSums(values).running_means(0, len(values))


def first_step(reached: NDArray[np.bool_]) -> int | None:
    """The least k, counting from 1, at which a condition is true."""
    return int(reached.argmax()) + 1 if reached.any() else None


def segment_adaptation(means: Floats, alpha: float = SEGMENT_ALPHA) -> int:
    """Steps until the running mean nears its own peak; the window's length if it cannot."""
    peak = means.max()
    if peak <= 0:
        return len(means)
    return first_step(means >= alpha * peak) or len(means)


def ceiling_adaptation(means: Floats, bound: float, alpha: float = CEILING_ALPHA) -> int | None:
    """Steps until the running mean reaches a fraction of the bound."""
    return first_step(means >= alpha * bound)


def segment_recovery(means: Floats, settled: float) -> int | None:
    """Steps until the running mean is close to the level at which the window ends."""
    band = max(RECOVERY_RELATIVE_BAND * abs(settled), RECOVERY_LEAST_BAND)
    return first_step(np.abs(means - settled) <= band)


def ceiling_recovery(means: Floats, bound: float, epsilon: float | None = None) -> int | None:
    """Steps until the running mean is close to the bound."""
    band = 0.5 * bound if epsilon is None else epsilon  # negative if the bound is
    return first_step(np.abs(means - bound) <= band)


def stability(rewards: Floats) -> float | None:
    """The sample variance. Lower is steadier."""
    if len(rewards) < 2:
        return None
    return float(np.var(rewards - rewards[0], ddof=1))  # shifted, so a constant gives exactly 0


def discounted_return(rewards: Floats, gamma: float) -> float:
    """The sum of rewards, each discounted by its row's position."""
    return float(np.sum(rewards * gamma ** np.arange(len(rewards))))
