"""Checking a reader's values for a chapter, before any of its cells runs."""

from collections.abc import Mapping
from typing import Any

from fidelity.errors import UserError
from fidelity.inputs import CLASS_PATH, validate
from fidelity_lab.book.chapters import Chapter
from fidelity_lab.runs.own_code import class_source


def checked(chapter: Chapter, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values that differ from the defaults, parsed. The first bad one is refused."""
    changed = chapter.parameters.check(given)
    try:
        for name, check in _TRAINING_CHECKS.items():
            if changed.get(name) and _varied(chapter) is not None:
                changed[name] = check(chapter, changed)
    except UserError as error:
        raise UserError(f"{chapter.name}: {error}") from None
    return changed


def problems(chapter: Chapter, given: Mapping[str, Any]) -> dict[str, str]:
    """What is wrong with each bad value, by its parameter's name."""
    found: dict[str, str] = {}
    sound: dict[str, Any] = {}
    # These are checked against the ones before them, so they come last.
    for name in [*(given.keys() - _TRAINING_CHECKS), *(x for x in _TRAINING_CHECKS if x in given)]:
        try:
            checked(chapter, sound | {name: given[name]})
            sound[name] = given[name]
        except UserError as error:
            found[name] = str(error).removeprefix(f"{chapter.name}: ")
    return found


def trains(chapter: Chapter) -> bool:
    """Whether it takes training settings, which it shows by saying which it refuses."""
    return _varied(chapter) is not None


def _varied(chapter: Chapter) -> list[str] | None:
    return chapter.declared("VARIED", '["gae"]')


def _environment(chapter: Chapter, changed: Mapping[str, Any]) -> str:
    from fidelity.settings import AS_STORED, Settings

    name = changed["environment"]
    validate(Settings, {"environment": name}, context=AS_STORED)
    if CLASS_PATH.fullmatch(name) and not class_source(name):
        raise UserError(f"Cannot find {name}. Put its module in the current folder, or install it.")
    return name


def _change(chapter: Chapter, changed: Mapping[str, Any]) -> dict[str, Any]:
    from fidelity.settings import AS_STORED, Settings

    whole = validate(Settings, changed["change"], "change", AS_STORED)
    return whole.model_dump(include=set(changed["change"]))


def _settings(chapter: Chapter, changed: Mapping[str, Any]) -> dict[str, Any]:
    from fidelity.tasks.registry import DEFAULT_TASK, TASKS
    from fidelity_lab.experiments.chapter_settings import further_settings

    values = chapter.parameters.defaults | dict(changed)
    tasks = chapter.declared("TASKS", '["ticket_world"]') or [DEFAULT_TASK]
    tasks = [values["environment"]] if values.get("environment") else tasks
    varied = values.get("change") or _varied(chapter) or ()  # the audit's `change` takes its place
    # The reader's own code is imported in the kernel alone: a server would keep an old copy of it.
    built_in = all(task in TASKS for task in tasks)
    return further_settings(values["settings"], varied, tasks, list(values), loading=built_in)


_TRAINING_CHECKS = {"environment": _environment, "change": _change, "settings": _settings}
