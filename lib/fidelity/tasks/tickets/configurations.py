"""The ticket world's configurations, and its schedules."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from fidelity.errors import unknown_name
from fidelity.inputs import Checked, read_yaml, validate
from fidelity.tasks.schedule import Schedule, read_schedule
from fidelity.tasks.tickets.runbook import ACTIONS, CLOSINGS, RUNBOOK

Mix = dict[str, Annotated[float, Field(ge=0, le=1e12)]]


class Configuration(Checked):
    """How often incidents arrive, of which kinds, and which remedies have changed."""

    arrival_rate: float = Field(ge=0, le=100)
    failures: Mix
    priorities: Mix
    remedies: dict[str, str] = Field(default_factory=dict)

    @field_validator("failures", "priorities", "remedies")
    @classmethod
    def _names_are_known(cls, given: dict[str, Any], info: Any) -> dict[str, Any]:
        kind, known = ("failure", list(RUNBOOK))
        if info.field_name == "priorities":
            kind, known = ("priority", list(CLOSINGS))
        for name, value in given.items():
            if name not in known:
                raise unknown_name(kind, name, known)
            if info.field_name == "remedies" and value not in ACTIONS["remedy"]:
                raise unknown_name("remedy", value, ACTIONS["remedy"])
        if info.field_name != "remedies" and not sum(given.values()):
            raise ValueError("at least one share must be above zero")
        return given

    def remedy(self, failure: str) -> str:
        return self.remedies.get(failure, RUNBOOK[failure][1])


CONFIGURATIONS = {
    name: validate(Configuration, fields)
    for name, fields in read_yaml(Path(__file__).with_name("configurations.yaml")).items()
}
"""The five built-in configurations, by name."""
SCHEDULES = {
    "short": ["baseline", "edi_spike", "baseline_revisit"],
    "suite": [*CONFIGURATIONS, "baseline_revisit"],
}


def load_schedule(
    source: str | Path | Schedule = "short", steps_per_configuration: int = 120
) -> Schedule:
    """A ticket schedule: `short`, `suite`, or the user's own from a YAML file."""
    if isinstance(source, Schedule):
        return source
    return read_schedule(source, steps_per_configuration, SCHEDULES, CONFIGURATIONS)
