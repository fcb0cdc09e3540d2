"""The best mean reward a step, derived from a reward specification.

The derivation is reconstructed: the original's figures and working are not available.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from fidelity.errors import UserError
from fidelity.rewards import RewardSpec, Term

NEAR_ZERO = 0.15
"""Under this fraction of the per-episode figure, a corrected ceiling is too small to aim at."""


class NoCeiling(UserError):
    """A term can pay without limit."""


@dataclass(frozen=True)
class Ceiling:
    """The nominal ceiling, and what is left of it after each correction."""

    nominal: float
    per_episode: float
    corrected: float

    @property
    def near_zero(self) -> bool:
        """Whether the bound is so low that the ceiling anchor means nothing."""
        return self.corrected <= max(0.0, NEAR_ZERO * self.per_episode)


def best_step(term: Term) -> float:
    """The most that a term can pay in one step."""
    return max(term.weigh(limit) for limit in term.limits)


def best_rate(term: Term, episode_length: float) -> float:
    """The most that a term can pay a step, averaged over episodes of this length or longer."""
    if term.paid == "episode_end":
        return max(0.0, best_step(term)) / episode_length
    signal = term.source
    if not signal.once_an_episode or term.weight < 0:
        return best_step(term)
    # The signal has one unit to give in an episode, however that is spread over its steps.
    floor = term.weigh(0)
    return min(best_step(term), floor + term.weight * signal.high / episode_length)


def ceiling_of_terms(
    spec: RewardSpec, episode_length: float = 1, best_means: Mapping[str, float] | None = None
) -> Ceiling:
    """The ceiling that a specification's terms allow, in episodes of this length.

    `best_means` corrects it: for some signals, the highest mean a step that any policy can reach.
    """
    if not episode_length >= 1:
        raise UserError(f"episode_length is {episode_length}, but must be at least 1.")
    nominal = sum(best_step(term) for term in spec.terms)
    if math.isinf(nominal):
        raise NoCeiling("This reward has no ceiling: give a range to each negative weight's term.")
    per_episode = sum(best_rate(term, episode_length) for term in spec.terms)

    def reachable(term: Term) -> float:
        rate, mean = best_rate(term, episode_length), (best_means or {}).get(term.signal_name)
        # A raised floor, or pay withheld on some steps, can lift a term above its signal's mean.
        lifted = term.limits[0] > term.source.low or (term.paid != "step" and episode_length > 1)
        return rate if mean is None or lifted or term.weight < 0 else min(rate, term.weigh(mean))

    return Ceiling(nominal, per_episode, sum(map(reachable, spec.terms)))
