"""Runs with their text and weights, which the record does not keep."""

from collections.abc import Sequence

from fidelity_lab.runs import Run, announce, run_many
from fidelity_lab.runs.gathering import TRAINED_SEEDS, seeded

NEW_SEEDS = (120, 121, 122, 123, 132, 133, 134, 135)
"""Seeds that the record never has. They share the first supervised start."""


def whole_runs(group: Sequence[Run], count: int = TRAINED_SEEDS) -> list[Run]:
    """Runs like these that have their folders: themselves, or a few trained on new seeds."""
    if not group[0].recorded:
        return list(group)
    values = {k: v for k, v in group[0].settings.changed().items() if k != "replay_seed"}
    wanted = [seeded(values, seed) for seed in NEW_SEEDS[:count]]
    announce(wanted)
    return run_many(wanted)
