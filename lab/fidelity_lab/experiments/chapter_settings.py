"""A chapter's `settings`: further training settings, for all the runs that it compares."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fidelity.errors import UserError
from fidelity.inputs import validate
from fidelity.settings import AS_STORED, FAMILIES, SWITCHES, Settings
from fidelity.tasks.lockstep import schedule_of
from fidelity_lab.runs.idle_settings import notices
from fidelity_lab.runs.inputs import input_digests

ALWAYS_SET = ("seed", "environment", "steps_per_configuration")


def further_settings(
    settings: Mapping[str, Any],
    varied: Collection[str],
    tasks: Sequence[str],
    parameters: Collection[str] = (),
    loading: bool = True,
) -> dict[str, Any]:
    """The settings, parsed and checked for each task as `train` checks them.

    Those that are `varied` are refused, with advice if one of the chapter's `parameters` sets them.
    Without `loading`, no task is imported, and only names and ranges are checked.
    """
    options = settings.get("task_options")
    for name in [*settings, *(options if isinstance(options, dict) else ())]:
        if name in (*ALWAYS_SET, *varied):
            own = [x for x in (name, f"{name}s") if x in parameters]
            advice = f" Use the parameter {own[0]}." if own else ""
            raise UserError(
                f"This chapter sets {name} itself, so leave it out of settings.{advice}"
            )
    if not (settings and loading):
        return validate(Settings, settings, "settings", AS_STORED).model_dump(include=set(settings))
    for task in tasks:
        whole = validate(Settings, {**settings, "environment": task}, "settings")
        input_digests(whole, with_model=False)
        if len(schedule_of(whole).phases) < 2:
            raise UserError("settings: the schedule never shifts. Give it two phases or more.")
    return whole.model_dump(include=set(settings))


def idle_throughout(
    shared: Mapping[str, Any], varied: Collection[str], tasks: Sequence[str]
) -> list[str]:
    """Which of these settings can act in none of a chapter's runs, and why."""
    if {"model", "checkpoint", "lora_rank"} & set(varied):  # whose values we cannot guess
        return []
    flips = [{}, {name: other for name, (_, other) in SWITCHES.items() if name in varied}]
    families = [{"algorithm": name} for name in FAMILIES] if "algorithm" in varied else [{}]
    first, *rest = (
        notices(validate(Settings, {"environment": task, **shared, **flip, **family}))
        for task in tasks
        for flip in flips
        for family in families
    )
    return [said for said in first if "no effect" in said and all(said in x for x in rest)]
