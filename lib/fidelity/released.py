"""Names of earlier releases that have moved. Each is fetched from its new place when first used.

This table is the only place where the library mentions the workbench.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Old module -> new module -> names. First the modules that are still here, then those that are not.
MOVED_NAMES = {
    "fidelity.metrics": {
        "fidelity.statistics": "Interval interval paired_difference",
        "fidelity_lab.traces": "read_trace read_traces",
    },
    "fidelity.policy": {
        "fidelity_lab.runs": "load_checkpoint locate save_checkpoint supervised_start"
    },
}
MOVED_MODULES = {
    "fidelity.world": {
        "fidelity.tasks": "NEAR_ZERO Ceiling Lockstep Phase Schedule format_response parse_action",
        "fidelity.tasks.tickets": "ACTIONS CONFIGURATIONS MAX_BACKLOG RUNBOOK TEACHER_DILIGENCE "
        "Configuration TicketWorld ceilings derive_ceiling load_schedule",
    },
    "fidelity.world.ceiling": {  # a chapter of the first edition lists these
        "fidelity.tasks.ceiling": "best_rate best_step",
        "fidelity.tasks.tickets.ceiling": "unavoidable_loss",
    },
    "fidelity.experiment": {
        "fidelity_lab.runs": "Run run_many run_variants train",
        "fidelity_lab.released": "Learner collect",
    },
    "fidelity.sweeps": {"fidelity_lab.runs": "read_grid read_sweep sweep"},
    "fidelity.reconcile": {
        "fidelity_lab.traces": "Subject Trap every_convention find_traps nearest open_subject "
        "over_runs reproduce tolerance visit_names"
    },
    "fidelity.analysis": {
        "fidelity.statistics": "MARGIN Effect Ranking Summary Times effect mean_reward rank "
        "reversals summarise swaps time_ratio",
        "fidelity_lab.runs": "Comparison Learning from_sweep learning on_the_suite",
    },
    "fidelity.analysis.mystery": {"fidelity_lab.book.mystery": "*"},
    "fidelity.analysis.published": {"fidelity_lab.book.published": "*"},
    "fidelity.page": {"fidelity_lab.book.page": "*"},
    "fidelity.publishing": {"fidelity_lab.book.extension": "read_chapter"},
    "fidelity.publishing.extension": {"fidelity_lab.book.extension": "setup"},
    "fidelity.cli": {"fidelity_lab.cli": "app main"},
}


def forward_moved_names(name: str) -> None:
    """Make a module answer for the names that it once had, beside its own."""
    module = vars(sys.modules[name])
    places: dict[str, str] = {}
    for place, names in (MOVED_NAMES | MOVED_MODULES)[name].items():
        moved = importlib.import_module(place).__all__ if names == "*" else names.split()
        places |= dict.fromkeys(moved, place)
    own = module.get("__getattr__")

    def find(attribute: str) -> Any:
        if attribute in places:
            return getattr(importlib.import_module(places[attribute]), attribute)
        if own is None:
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        return own(attribute)

    module.update(__getattr__=find, __all__=[*module.get("__all__", ()), *places])


class _OldModules:
    """An importer of modules that hold nothing but forwarded names."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MOVED_MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        forward_moved_names(module.__name__)


def forward_moved_modules() -> None:
    # First, or a folder of stale bytecode under an old name would pass for an empty package.
    sys.meta_path.insert(0, _OldModules())
