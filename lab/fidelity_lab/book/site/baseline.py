"""A rerun's baseline: its chapter without the reader's change, on the same seeds and machine.

Set against the record, three fresh seeds would differ even if the change did nothing.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fidelity_lab.book.chapters import Chapter
from fidelity_lab.book.site.shipped import is_shipped
from fidelity_lab.runs.mode import Mode

SHARED = (
    *("seeds", "fresh_seeds", "steps_per_configuration", "environment", "model", "offline"),
    *("change", "retune"),
)
"""Parameters that say which experiment is run, and how large. Two sides pair only if they agree."""


def baseline_values(changed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changed.items() if name in SHARED}


def for_a_rerun(mode: Mode, chapter: Chapter, changed: Mapping[str, Any]) -> Mode:
    """A reader's own chapter has no baseline, which might overwrite the files that it wrote."""
    wanted = is_shipped(chapter) and baseline_values(changed) != changed
    return dataclasses.replace(mode, with_baseline=wanted)
