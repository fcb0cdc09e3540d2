"""The runs of a warehouse task: PPO and its two controls, outbound and inbound."""

from collections.abc import Mapping, Sequence
from typing import Any

from fidelity.settings import Settings
from fidelity_lab.runs import Run, gather


def both_directions(
    task: str, dials: Mapping[str, Any], shared: Mapping[str, Any]
) -> dict[str, Settings]:
    """The settings of `allocation` or `scheduling`, outbound and inbound, with any dials turned."""
    directions = {}
    for direction in ("outbound", "inbound"):
        usual = Settings(environment=f"{task}_{direction}").replace(**shared)
        turned = {k: v for k, v in dials.items() if v not in (None, getattr(usual.options, k))}
        directions[direction] = usual.replace(task_options=usual.task_options | turned)
    return directions


def gather_directions(
    settings: Mapping[str, Settings], seeds: int | None, steps: int, keep: Sequence[str]
) -> dict[str, dict[str, list[Run]]]:
    """For each direction's settings, the runs of `PPO`, `Frozen` and `Oracle`, from one source."""
    labels = ("PPO", "Frozen", "Oracle")
    variants = {
        f"{direction} {label}": each.changed() | {"algorithm": label.lower()}
        for direction, each in settings.items()
        for label in labels
    }
    runs = gather(variants, seeds, recorded=8, keep=keep, steps_per_configuration=steps)
    return {direction: {x: runs[f"{direction} {x}"] for x in labels} for direction in settings}
