"""Traces, the metric protocol, and the earlier metrics of the same names."""

from fidelity.metrics.drops import detection_lag, reward_drop, window_means
from fidelity.metrics.earlier import EarlierConventions, EarlierScores, score_earlier
from fidelity.metrics.formulas import gap_tail, running_means, settled_tail
from fidelity.metrics.protocol import AdaptationWindow, Conventions, Scores, describe_time, score
from fidelity.metrics.trace import Trace

__all__ = [
    "AdaptationWindow",
    "Conventions",
    "EarlierConventions",
    "EarlierScores",
    "Scores",
    "Trace",
    "describe_time",
    "detection_lag",
    "gap_tail",
    "reward_drop",
    "running_means",
    "score",
    "score_earlier",
    "settled_tail",
    "window_means",
]
