"""Does a run learn, suffer at the shift, and learn again?"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from fidelity.metrics import settled_tail
from fidelity_lab.runs.run import Run

AFTER_SHIFT_STEPS = 10


class Learning(NamedTuple):
    """Mean rewards at the landmarks of a run's first two configurations, averaged over seeds."""

    start: float
    """The frozen supervised policy, over the first configuration."""
    oracle: float
    """The oracle, over the final fifth of the first configuration."""
    before_shift: float
    """The learner, over the same steps."""
    after_shift: float
    """The learner, over the first ten steps of the second configuration."""
    before_next_shift: float
    """The learner, over the final fifth of the second configuration."""
    parsed: float
    """The share of its responses that parse, over the final fifth of the last configuration."""

    @property
    def closed(self) -> float:
        """The share of the distance from the start to the oracle that was closed."""
        return (self.before_shift - self.start) / (self.oracle - self.start)

    @property
    def drop(self) -> float:
        return self.before_shift - self.after_shift

    @property
    def won_back(self) -> float | None:
        """The share of the drop that was regained, if there was a drop."""
        return (self.before_next_shift - self.after_shift) / self.drop if self.drop > 0 else None


def learning(runs: Sequence[Run], frozen: Sequence[Run], oracle: Sequence[Run]) -> Learning:
    """Set a learner's runs against both controls on the same schedule."""
    first, second, *_ = occurrences = runs[0].trace.occurrences

    def mean(group: Sequence[Run], start: int, stop: int) -> float:
        return statistics.fmean(run.trace.rewards[start:stop].mean() for run in group)

    def tail(index: int) -> tuple[int, int]:
        _, start, stop = occurrences[index]
        return stop - settled_tail(stop - start), stop

    return Learning(
        start=mean(frozen, first.start, first.stop),
        oracle=mean(oracle, *tail(0)),
        before_shift=mean(runs, *tail(0)),
        after_shift=mean(runs, second.start, min(second.start + AFTER_SHIFT_STEPS, second.stop)),
        before_next_shift=mean(runs, *tail(1)),
        parsed=statistics.fmean(run.by_step("parsed")[tail(-1)[0] :].mean() for run in runs),
    )
