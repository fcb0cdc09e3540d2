"""Traces, the metric protocol, and the earlier metrics of the same names."""

from fidelity.metrics.earlier import EarlierConventions, EarlierScores, score_earlier
from fidelity.metrics.formulas import gap_tail, running_means, settled_tail
from fidelity.metrics.protocol import AdaptationWindow, Conventions, Scores, describe_time, score
from fidelity.metrics.trace import Trace
from fidelity.released import forward_moved_names

__all__ = [
    "AdaptationWindow",
    "Conventions",
    "EarlierConventions",
    "EarlierScores",
    "Scores",
    "Trace",
    "describe_time",
    "gap_tail",
    "running_means",
    "score",
    "score_earlier",
    "settled_tail",
]
forward_moved_names(__name__)
