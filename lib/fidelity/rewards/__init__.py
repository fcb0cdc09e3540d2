"""Reward specifications, and the outcomes that they score."""

from fidelity.rewards.outcome import SEVERITIES, Outcome, Signal
from fidelity.rewards.specification import STACKS, RewardSpec, Term, load_reward

__all__ = ["SEVERITIES", "STACKS", "Outcome", "RewardSpec", "Signal", "Term", "load_reward"]
