"""A reward specification is data: named terms, each with a weight, a range and a time to pay."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from fidelity.errors import unknown_name
from fidelity.inputs import Checked, read_yaml, validate
from fidelity.rewards.outcome import SIGNALS, Signal

STACKS = ("paper", "experiment", "eval8", "verification_progress")
"""The names of the benchmark's reward specifications, which the ticket world uses."""
STACK_FILES = {name: Path(__file__).parent / "stacks" / f"{name}.yaml" for name in STACKS}

Amount = Annotated[float, Field(ge=-1e12, le=1e12)]


class Term(Checked):
    """One signal, clipped to a range and weighted."""

    name: str = Field(min_length=1)
    signal: str | None = None
    """What is measured; the term's name if unset."""
    weight: Amount
    range: tuple[Amount | Literal["-inf", "-.inf"], Amount] | None = None
    """The signal is clipped to this; its own range if unset."""
    paid: Literal["step", "episode_end"] = "step"
    _source: Signal = PrivateAttr()

    @model_validator(mode="after")
    def _is_sound(self, info: ValidationInfo) -> Self:
        signals = info.context or SIGNALS  # a task's, or the benchmark's own
        if self.signal_name not in signals:
            raise unknown_name("signal", self.signal_name, signals)
        self._source = signals[self.signal_name]
        if self.limits[0] > self.limits[1]:
            raise ValueError("the range must run from low to high")
        return self

    @functools.cached_property
    def signal_name(self) -> str:
        return self.signal or self.name

    @functools.cached_property
    def source(self) -> Signal:
        return self._source

    @functools.cached_property
    def limits(self) -> tuple[float, float]:
        if self.range is None:
            return self.source.low, self.source.high
        low, high = self.range
        return -float("inf") if isinstance(low, str) else low, high

    def weigh(self, measured: float) -> float:
        low, high = self.limits
        return self.weight * min(max(measured, low), high) if self.weight else 0.0

    def value(self, outcome: Any) -> float:
        if self.paid == "episode_end" and not outcome.episode_end:
            return 0.0
        return self.weigh(self.source.measure(outcome))


class RewardSpec(Checked):
    """Maps a step's outcome to a reward, and to its breakdown by term."""

    name: str = Field(default="custom", min_length=1)
    provenance: str = "the user's own"
    """Whether it is published, reported or reconstructed."""
    terms: tuple[Term, ...] = Field(min_length=1, max_length=1000)

    @field_validator("terms")
    @classmethod
    def _names_differ(cls, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        names = [term.name for term in terms]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two are named {name!r}; rename one, and give its `signal`")
        return terms

    def breakdown(self, outcome: Any) -> dict[str, float]:
        return {term.name: term.value(outcome) for term in self.terms}

    def reward(self, outcome: Any) -> float:
        return sum(term.value(outcome) for term in self.terms)


def read_reward(
    source: str | Path | Mapping[str, Any] | RewardSpec,
    stacks: Mapping[str, Mapping[str, Any] | Path],
    signals: Mapping[str, Signal],
) -> RewardSpec:
    """One of these stacks by name, a YAML file, or data, as a specification over these signals."""
    if isinstance(source, RewardSpec | Mapping):
        data = source.model_dump() if isinstance(source, RewardSpec) else source
        return validate(RewardSpec, data, "The reward", signals)
    found = stacks.get(str(source), Path(source).expanduser())
    if isinstance(found, Path) and not found.suffix and not found.exists():
        raise unknown_name("reward", source, [*stacks, "a YAML file"])
    data = read_yaml(found) if isinstance(found, Path) else found
    return validate(RewardSpec, {"name": Path(source).stem, **data}, str(source), signals)


def load_reward(source: str | Path | RewardSpec = "paper") -> RewardSpec:
    """One of the benchmark's specifications by name, or one over its signals from a YAML file."""
    return source if isinstance(source, RewardSpec) else read_reward(source, STACK_FILES, SIGNALS)
