"""The metrics of many runs as one tidy table: a row for each run, metric and configuration."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from fidelity.metrics import score
from fidelity.settings import Settings
from fidelity_lab.runs.run import Run

COLUMNS = ("metric", "configuration", "shift_step", "value", "censored_at")
_BY_CONFIGURATION = ("per_configuration_reward", "forgetting", "performance_gap", "settled_reward")


def metrics_table(runs: Mapping[str, Run], grid: list[Settings]) -> pd.DataFrame:
    """Columns: the run's folder, each setting that the grid changes, and `COLUMNS`."""
    changed = {"algorithm", "seed", *(name for each in grid for name in each.changed())}
    names = [name for name in Settings.model_fields if name in changed - {"task_options"}]
    options = list(dict.fromkeys(name for each in grid for name in each.task_options))

    def varied(settings: Settings) -> list[Any]:
        return [*(getattr(settings, x) for x in names), *map(settings.task_options.get, options)]

    rows = [
        (folder, *varied(run.settings), *row)
        for folder, run in runs.items()
        for row in _metric_rows(run)
    ]
    columns = ["run", *names, *(f"task_options.{name}" for name in options), *COLUMNS]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _metric_rows(run: Run) -> Iterator[tuple[Any, ...]]:
    scores = score(run.trace, upper_bound=run.bounds())
    yield "mean_reward", None, None, scores.undiscounted_reward / len(run.trace), None
    for label, each in scores.per_regime.items():
        for metric in _BY_CONFIGURATION:
            yield metric, label, None, getattr(each, metric), None
        yield "stability", label, None, each.stability.pooled, None
    times = zip(scores.shifts, scores.adaptations, scores.recoveries, strict=True)
    for shift, adaptation, recovery in times:
        place = shift.to, shift.shift_step
        yield "adaptation_speed", *place, shift.adaptation_speed, adaptation.censored_at
        yield "recovery_time", *place, shift.recovery_time, recovery.censored_at
        yield "zero_shot_reward", *place, shift.zero_shot_reward, None
