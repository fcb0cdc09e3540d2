"""Does a run learn, suffer at the shift, and learn again? Measures for `scores_frame`."""

import statistics

import pandas as pd

from fidelity.metrics import settled_tail
from fidelity.statistics import interval
from fidelity_lab.runs.run import Run

AFTER_SHIFT_STEPS = 10


def final_fifth(run: Run, visit: int = 0, measure: str = "reward") -> float:
    """The mean over the final fifth of one visit to a configuration, counting visits from 0."""
    _, start, stop = run.trace.occurrences[visit]
    return float(run.by_step(measure)[stop - settled_tail(stop - start) : stop].mean())


def relearning(run: Run) -> float:
    """The final fifth of each visit after the first, averaged."""
    return statistics.fmean(final_fifth(run, x) for x in range(1, len(run.trace.occurrences)))


def after_shift(run: Run) -> float:
    """The mean reward of the ten steps after the first shift, or of those before the second."""
    _, start, stop = run.trace.occurrences[1]
    return float(run.trace.rewards[start:stop][:AFTER_SHIFT_STEPS].mean())


def share(part: pd.Series, whole: pd.Series, least: float = 0.01) -> str:
    """A percentage with its interval over seeds, if every seed's whole is more than `least`."""
    return f"{interval(part / whole):.0%}" if (whole > least).all() else "an undefined share"
