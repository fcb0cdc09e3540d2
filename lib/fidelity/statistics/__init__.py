"""Conclusions over seeds: intervals, paired effects, rankings and summaries."""

from fidelity.statistics.effects import MARGIN, Effect, effect, mean_reward
from fidelity.statistics.intervals import Interval, interval, paired_difference
from fidelity.statistics.rankings import Ranking, rank, reversals, swaps
from fidelity.statistics.summaries import Summary, Times, summarise, time_ratio

__all__ = [
    "MARGIN",
    "Effect",
    "Interval",
    "Ranking",
    "Summary",
    "Times",
    "effect",
    "interval",
    "mean_reward",
    "paired_difference",
    "rank",
    "reversals",
    "summarise",
    "swaps",
    "time_ratio",
]
