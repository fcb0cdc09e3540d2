"""The benchmark's six metrics, each as one number for a run, so that runs can be paired on it."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from fidelity.metrics import Trace
from fidelity.metrics.snapshots import SnapshotScores, snapshot_forgetting, snapshot_learning
from fidelity.statistics import Summary, mean_reward, summarise
from fidelity_lab.runs.run import Run

_summaries: weakref.WeakKeyDictionary[Run, Summary] = weakref.WeakKeyDictionary()
_snapshots: weakref.WeakKeyDictionary[Run, SnapshotScores] = weakref.WeakKeyDictionary()


def summary_of(run: Run) -> Summary:
    """Under the default conventions, with the gap taken to the corrected ceiling."""
    if run not in _summaries:
        _summaries[run] = summarise([run.trace], upper_bound=run.bounds())
    return _summaries[run]


class Metric(NamedTuple):
    name: str
    """As a sentence names it."""
    measure: Callable[[Run], Any]
    """It gives None where the run has no revisit, shift or ceiling to take it from."""

    def applies(self, run: Run) -> bool:
        return self.measure(run) is not None


def _level(field: str) -> Callable[[Run], float | None]:
    return lambda run: getattr(getattr(summary_of(run), field), "mean", None)


def _time(field: str) -> Callable[[Run], float | None]:
    """A time that never ended counts at its window's length."""
    return lambda run: x.seed_means[0] if (x := getattr(summary_of(run), field)).pooled else None


METRICS = {
    "reward": Metric("the mean reward", mean_reward),
    "forgetting": Metric("forgetting", _level("forgetting")),
    "gap": Metric("the performance gap", _level("gap")),
    "stability": Metric("stability", _level("stability")),
    "adaptation": Metric("the time to adapt", _time("adaptation")),
    "recovery": Metric("the time to recover", _time("recovery")),
}
"""The six metrics, each with its `name` in a sentence and its `measure` of a run."""


def _from_snapshots(metric: Callable[[SnapshotScores, Trace], Any]) -> Callable[[Run], Any]:
    def measure(run: Run) -> float | None:
        if not run.settings.evaluate:
            return None
        if run not in _snapshots:
            scores = run.evaluations.set_index(["step", "configuration"])["reward"]
            _snapshots[run] = scores.to_dict()
        return metric(_snapshots[run], run.trace)

    return measure


MEASURES = METRICS | {
    "snapshot_forgetting": Metric("snapshot forgetting", _from_snapshots(snapshot_forgetting)),
    "snapshot_learning": Metric("what is learnt after a shift", _from_snapshots(snapshot_learning)),
}
"""Those six, and what a run's frozen snapshots show."""
