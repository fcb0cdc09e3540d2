"""How long training may take, said before it starts."""

from collections.abc import Sequence

from fidelity.settings import EMBEDDED, SCRIPTED, Settings
from fidelity_lab.console import report
from fidelity_lab.runs.mode import current_mode, default_jobs, tell_queue
from fidelity_lab.runs.request import request

# On one core of the machine in the manual's page on speed, for the embedded model.
_SECONDS_A_STEP, _SECONDS_A_START = {"frozen": 0.02, **dict.fromkeys(SCRIPTED, 0.007)}, 30
_SECONDS_A_LEARNING_STEP = 0.05


def announce(wanted: Sequence[Settings], in_all: bool = False, compared: bool = False) -> None:
    """Say how many of these runs the cache lacks, and how long they may take.

    If they are `compared`, a baseline will need as many, on the same starts.
    """
    distinct = list(dict.fromkeys(wanted))
    if missing := [each for each in distinct if not request(each).in_cache()]:
        runs = f"{len(missing)} run{'s' * (len(missing) > 1)}"
        work = f"In all, up to {runs} to train" if in_all else f"Training {runs}"
        if compared and current_mode().with_baseline:
            work += f", and {len(distinct)} to compare with unless they are cached"
            missing += distinct
        report(said := f"{work}: {estimate(missing)}.")
        tell_queue(estimate=said, in_all=in_all)


def estimate(wanted: Sequence[Settings]) -> str:
    """How long these runs may take, in words."""
    if any(each.model != EMBEDDED for each in wanted):
        return "the time depends on the model, and the first run will show it"

    def seconds(each: Settings) -> float:
        steps = each.task.schedule(each.schedule, each.steps_per_configuration).steps
        rate = _SECONDS_A_STEP.get(each.algorithm, _SECONDS_A_LEARNING_STEP)
        if each.algorithm not in _SECONDS_A_STEP:  # two thirds of the usual time is in two epochs
            rate *= (1 + each.epochs) / 3
        return steps * rate * max(0.5, each.copies / 30)

    learners = (each for each in wanted if each.algorithm not in SCRIPTED)
    starts = {(each.environment, str(each.task_options), each.start_seed) for each in learners}
    jobs = min(default_jobs(), len(wanted))
    total = (sum(map(seconds, wanted)) + _SECONDS_A_START * len(starts)) / jobs
    if total < 60:
        return "under a minute"
    if total < 90:
        return "about a minute"
    return f"about {total / 60:.0f} minutes" if total < 5400 else f"about {total / 3600:.1f} hours"
