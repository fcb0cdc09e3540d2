"""Whether the library still behaves as it did when the record's runs were made."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fidelity.errors import Note, UserError
from fidelity.inputs import validate
from fidelity.settings import Settings
from fidelity_lab.places import WORKBENCH
from fidelity_lab.runs.record.arms import Arm, long_probed, open_arm
from fidelity_lab.runs.record.index import read_index
from fidelity_lab.store.cache import cached
from fidelity_lab.store.digests import digest, file_digest, training_code

_DECIDING_PACKAGES = ("torch", "transformers", "tokenizers", "peft", "numpy", "gymnasium")
# The workbench's own part in a run's numbers: how it loads a policy, and what it measures.
_DECIDING_FILES = ("checkpoint.py", "measures.py")


def code_stamp() -> str:
    """A hash of all the code that decides a recorded number, comments and all."""
    code = training_code()
    versions = [str(code["packages"][name]).partition("+")[0] for name in _DECIDING_PACKAGES]
    own = [file_digest(WORKBENCH / "runs" / name) for name in _DECIDING_FILES]
    return digest([code["source"], versions, own])


def take_probes(settings: Settings, keep: list[str]) -> list[dict[str, Any]]:
    from fidelity_lab.runs.record.probes import TRIALS

    return [_probe(settings, keep, trial) for trial in range(TRIALS)]


def what_differs(arm: Arm) -> list[str]:
    """Probe the library under an arm's settings, and name what is not as it was."""
    from fidelity_lab.runs.record.probes import differences

    then = arm.example.record["settings"]
    try:
        asked = json.loads(arm.example.row["asked"])
        now = validate(Settings, asked).model_dump()
        if moved := [name for name, value in then.items() if now.get(name) != value]:
            return [f"the default of {name}" for name in moved]
        found: list[str] = []
        for trial, earlier in enumerate(arm.probes):
            found = differences(earlier, _probe(Settings(**now), arm.kept, trial))
            if not found:
                break
    except UserError as error:
        return [f"its settings, which are now refused ({str(error).rstrip('.')})"]
    return found


def known_differences(arm: Arm) -> list[str]:
    """As `what_differs`, but at once for code that has passed before, and once for any other."""
    stamp, index = code_stamp(), read_index(arm.path.parents[1])
    passed = index.get("checked_with") == stamp and digest(arm.probes) in index.get("passed", ())
    if passed or arm.probed_with == stamp:
        return []

    def make(entry: Path) -> None:
        (entry / "differences.json").write_text(json.dumps(what_differs(arm)))

    key = digest([stamp, file_digest(arm.path)])
    return list(json.loads((cached(f"probes/{key}", make) / "differences.json").read_bytes()))


def stale_in(arm: Arm, differences: Callable[[Arm], list[str]] = known_differences) -> list[str]:
    """What voids an arm: its own differences, or else those of the arms that stand for it."""
    if own := differences(arm):
        return own
    for name in long_probed(arm.example.settings.algorithm):
        other = open_arm(arm.path.with_stem(name))
        if other.runs and (found := differences(other)):
            return [f"{each}, in a longer run" for each in found]
    return []


def _probe(settings: Settings, keep: list[str], trial: int) -> dict[str, Any]:
    from fidelity_lab.runs.record.probes import probe

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Note)  # a probe's responses are malformed on purpose
        return probe(settings, keep, trial)
