"""What a run depends on, and the checks that can be made before it starts. No torch."""

import os
import platform
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from fidelity import algorithms
from fidelity.errors import UserError
from fidelity.inputs import CLASS_PATH
from fidelity.settings import EMBEDDED, SCRIPTED, Settings
from fidelity.tasks.lockstep import schedule_of
from fidelity.tasks.registry import TASKS
from fidelity.training import algorithm_class
from fidelity_lab.places import LIBRARY
from fidelity_lab.runs.models import locate
from fidelity_lab.runs.run import FORMAT
from fidelity_lab.store.digests import (
    Stamps,
    class_source,
    digest,
    fingerprint,
    package_versions,
    sources,
    training_code,
    training_paths,
)


class RunRequest(NamedTuple):
    """A run that is wanted, with its inputs as they were when it was asked for."""

    settings: Settings
    identity: str
    """A hash of all that it depends on."""
    entry: str
    """Its place in the cache. If it does not repeat, a place that is never looked up again."""
    stamps: Stamps


def order(settings: Settings) -> RunRequest:
    inputs = sources([input_paths(settings), own_classes(settings), task_files(settings)])
    stamps, identity = Stamps([*training_paths(), *inputs]), run_key(settings)
    entry = f"runs/{identity}" if repeats(settings) else f"unrepeatable/{uuid.uuid4().hex}"
    return RunRequest(settings, identity, entry, stamps)


def _named_inputs(settings: Settings) -> dict[str, str]:
    """The settings that may name a path, unless they name something built in."""
    task = settings.task
    built_in: dict[str, Any] = {"reward": task.stacks, "schedule": task.schedules}
    built_in |= {"model": [EMBEDDED], "checkpoint": [None], "lcm_warmup": [None, "fit"]}
    if settings.api_model:
        del built_in["model"]
    given = {name: getattr(settings, name) for name in built_in}
    return {name: value for name, value in given.items() if value not in built_in[name]}


def input_paths(settings: Settings) -> dict[str, str]:
    """The settings that name a file or folder here."""
    named = _named_inputs(settings)
    return {name: v for name, v in named.items() if os.path.exists(os.path.expanduser(v))}


def task_files(settings: Settings) -> list[str]:
    """The files that a task of the user's reads: its stack's, and any that an option names."""
    if settings.environment in TASKS:
        return []
    stack = settings.task.stacks.get(settings.reward)
    own = isinstance(stack, Path) and not stack.is_relative_to(LIBRARY)
    return list(map(str, sources([str(stack) if own else "", dict(settings.options)])))


def own_classes(settings: Settings) -> list[str]:
    return [x for x in (settings.algorithm, settings.environment) if CLASS_PATH.fullmatch(x)]


def input_digests(settings: Settings, with_model: bool = True) -> dict[str, Any]:
    """A hash of each input. Refuses settings whose inputs are missing or malformed."""
    settings.task.reward(settings.reward)
    schedule_of(settings)
    if settings.api_model and settings.task.instructions is None:
        raise UserError(
            f"{settings.environment} has no instructions, so {settings.model} would not know what "
            "to do. Make it a Task whose `instructions` gives their text, from its options."
        )
    paths = input_paths(settings)
    for name in _named_inputs(settings).keys() - paths.keys() - {"model"}:
        raise UserError(f"{name} is {getattr(settings, name)!r}, which does not exist.")
    digests: dict[str, Any] = {k: fingerprint(path) for k, path in paths.items() if k != "model"}
    needs_none = settings.algorithm in SCRIPTED or settings.checkpoint or settings.api_model
    if with_model and not needs_none:
        digests["model"] = locate(settings.model)
    if files := task_files(settings):
        digests["task's data"] = fingerprint(files)
    return digests | {name: fingerprint(name) for name in own_classes(settings)}


def repeats(settings: Settings) -> bool:
    """Whether the same settings and files are sure to give the same run."""
    if settings.api_model:
        return False
    if not settings.task.replays or not all(map(class_source, own_classes(settings))):
        return False
    return settings.replay_seed is not None or not uses_replay(settings)


def uses_replay(settings: Settings) -> bool:
    if CLASS_PATH.fullmatch(settings.algorithm):
        return issubclass(algorithm_class(settings), algorithms.HER)
    return settings.algorithm == "ppo_her"


def run_key(settings: Settings) -> str:
    """A hash of the settings, their input files, the library and the packages' versions."""
    machine = [platform.machine(), os.environ.get("CUDA_VISIBLE_DEVICES")]
    packages = package_versions() if own_classes(settings) else None  # they may import anything
    parts = [settings.model_dump(), input_digests(settings), training_code(), machine, packages]
    return digest([FORMAT, *parts])
