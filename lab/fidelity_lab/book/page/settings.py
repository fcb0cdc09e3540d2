"""A reader's further training settings: checked, and stated on the page."""

from collections.abc import Mapping, Sequence
from typing import Any

from fidelity.tasks.registry import DEFAULT_TASK
from fidelity_lab.book.page.claims import notice
from fidelity_lab.book.page.text import listed, plain
from fidelity_lab.book.parameters import spell
from fidelity_lab.experiments.chapter_settings import further_settings, idle_throughout


def shared_settings(
    settings: Mapping[str, Any],
    varied: Sequence[str],
    environment: str | None = None,
    tasks: Sequence[str] = (DEFAULT_TASK,),
) -> dict[str, Any]:
    """Check a chapter's `settings` and `environment`, say if they are in use, and return them.

    `varied` names the settings that the chapter sets itself, which are refused. `tasks` are those
    that it runs when there is no `environment`.
    """
    shared = further_settings(settings, varied, [environment] if environment else tasks)
    if environment and [environment] != list(tasks):
        shared = {"environment": environment} | shared
    if shared:
        spelt = [plain(f"{name}={spell(value)}") for name, value in shared.items()]
        idle = idle_throughout(shared, varied, [environment] if environment else tasks)
        notice(
            f"The runs that this page compares have {listed(spelt)}. Its figures, tables and "
            "findings follow from that. Its fixed prose, worked cases and claims assume the book's "
            f"own settings. {plain(' '.join(idle))}".strip()
        )
    return shared
