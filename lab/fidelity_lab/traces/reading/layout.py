"""The choices that a user can make about a file, and how each is spelt where they make it."""

import csv
import itertools
import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from fidelity.errors import UserError
from fidelity.inputs import Checked, validate

ROLES = ("reward", "configuration", "step", "origin", "run")
Caller = Literal["python", "command", "columns", "second_columns"]


class Layout(Checked):
    """What to tell the reader where a file does not say. `read_traces` takes these by name."""

    step: str | None = None
    """The column of step numbers. Here and below, "" means that there is no such column."""
    configuration: str | None = None
    """The column of configuration labels."""
    reward: str | None = None
    """The column of rewards."""
    origin: str | None = None
    """The column that gives the label which a revisit repeats."""
    run: str | None = None
    """The column that tells runs apart."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str | None = None
    """The encoding of a text file that has no byte-order mark."""
    sheet: str | None = None
    """The sheet of a workbook."""
    shifts: list[int] = Field(default_factory=list)
    """The steps at which a new configuration starts."""
    labels: list[str] = Field(default_factory=list)
    """A label for each stretch between shifts, or for each file."""
    where: dict[str, str] = Field(default_factory=dict)
    """Only rows that have these values in these columns are read."""
    label_by_file: bool = False
    """The files are the stretches of one run."""

    @field_validator("shifts", mode="before")
    @classmethod
    def _rising_steps(cls, given: Any) -> list[int]:
        try:
            steps = [float(each) for each in _items(given)]
        except (TypeError, ValueError):
            steps = [0.5]
        if not all(step.is_integer() and abs(step) < 2**53 for step in steps):
            raise ValueError("give whole numbers of steps, as in 1000,2000")
        if any(before >= after for before, after in itertools.pairwise(steps)):
            raise ValueError("each must be past the one before. Write 1000, and not 1,000")
        return list(map(int, steps))

    @field_validator("labels", mode="before")
    @classmethod
    def _names(cls, given: Any) -> list[str]:
        names = [str(each).strip() for each in _items(given)]
        if "" in names:
            raise ValueError("one is empty. Give names, as in A,B,A")
        return names

    @field_validator("where", mode="before")
    @classmethod
    def _conditions(cls, given: Any) -> dict[str, str]:
        if isinstance(given, Mapping):
            return {str(name): str(value) for name, value in given.items()}
        conditions: dict[str, str] = {}
        for each in [given] if given and isinstance(given, str) else _items(given):
            name, equals, value = map(str.strip, str(each).partition("="))
            if not (name and equals):
                raise ValueError(f"{each!r} is not NAME=VALUE")
            if conditions.setdefault(name, value) != value:
                raise ValueError(f"no row can have two values of {name!r}. Keep one")
        return conditions


def _items(given: Any) -> list[Any]:
    if isinstance(given, str):
        return next(csv.reader([" ".join(given.splitlines())], skipinitialspace=True))
    return [] if given is None else list(given) if hasattr(given, "__iter__") else [given]


class ReadingOptions(Layout):
    """A layout, with what the reader itself knows of the file and of who is asking."""

    caller: Caller = "python"
    verbatim: bool = False
    """We wrote the file, so its labels are exact."""
    context: tuple[str, ...] = ()
    """Names that are not columns and show whose log it is, such as the key that it is under."""

    @property
    def relabels(self) -> bool:
        return bool(self.shifts or self.labels or self.label_by_file)

    def advise(self, option: str, value: str = "NAME") -> str:
        """An option as the caller would have to write it."""
        flag = option == "label_by_file"
        if self.caller == "command":
            name = f"{option}-column" if option in ROLES else option.replace("_", "-")
            return f"--{name}" if flag else f"--{name} {value or repr(value)}"
        if self.caller == "python":
            return f"{option}={True if flag else json.dumps(value)}"
        if self.caller == "columns" and (flag or option in ("shifts", "labels", "where")):
            return f"{option}={'true' if flag else value}"
        text = "true" if flag else value if value.isalpha() else repr(value)
        return f"{self.caller}={{{option}: {text}}}"


def reading_options(options: Mapping[str, Any], caller: Caller, files: int) -> ReadingOptions:
    # Names are set afterwards, because `validate` would take "" and "none" for no value.
    names = {k: v for k, v in options.items() if isinstance(v, str) and k in (*ROLES, "sheet")}
    layout = ReadingOptions.model_validate(
        dict(validate(Layout, options)) | names | {"caller": caller}
    )
    if layout.label_by_file + bool(layout.shifts) + bool(layout.configuration) > 1 or (
        layout.labels and layout.configuration
    ):
        raise UserError(
            "The labels can come from a column, from shifts or from the files, but from only one."
        )
    stretches = files if layout.label_by_file else len(layout.shifts) + 1
    if layout.labels and len(layout.labels) != stretches:
        rule = "one for each file" if layout.label_by_file else "one more than there are shifts"
        raise UserError(f"The labels must be {rule}: {stretches}, not {len(layout.labels)}.")
    return layout
