"""The ticket world's ceiling: its terms', less the failures that no policy can avoid."""

import dataclasses
import math
from pathlib import Path

from fidelity.errors import unknown_name
from fidelity.rewards import SEVERITIES, RewardSpec, Term, load_reward
from fidelity.tasks.ceiling import Ceiling, best_step, ceiling_of_terms
from fidelity.tasks.tickets.configurations import CONFIGURATIONS, Configuration


def unavoidable_loss(term: Term, configuration: Configuration) -> float:
    """What arriving failures take from a term each step, whatever the policy does."""
    if term.signal_name != "failure" or term.paid != "step" or term.weight <= 0:
        return 0.0
    rate, mix = configuration.arrival_rate, configuration.failures
    shares = {kind: share / sum(mix.values()) for kind, share in mix.items()}
    if term.limits[0] == -math.inf and term.limits[1] >= 0:
        mean = term.weight * -rate * sum(SEVERITIES[kind] * shares[kind] for kind in shares)
    else:  # a clipped term: count only a step's first arrival, which keeps the bound safe
        quiet = math.exp(-rate)
        first = sum(term.weigh(-SEVERITIES[kind]) * shares[kind] for kind in shares)
        mean = quiet * term.weigh(0) + (1 - quiet) * first
    return best_step(term) - mean


def derive_ceiling(
    reward: str | Path | RewardSpec = "paper",
    configuration: str | Configuration = "baseline",
    episode_length: float = 3,
) -> Ceiling:
    """The nominal ceiling and its two corrections, for one configuration of the ticket world."""
    if isinstance(configuration, str):
        if configuration not in CONFIGURATIONS:
            raise unknown_name("configuration", configuration, CONFIGURATIONS)
        configuration = CONFIGURATIONS[configuration]
    spec = load_reward(reward)
    ceiling = ceiling_of_terms(spec, episode_length)
    loss = sum(unavoidable_loss(term, configuration) for term in spec.terms)
    return dataclasses.replace(ceiling, corrected=ceiling.per_episode - loss)
