"""From a function's answers to what it is."""

import reprlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fidelity_lab.ports.catalogue import FUNCTIONS
from fidelity_lab.ports.function_spec import Answer, FunctionSpec, Known, Probe, agree, answer_of

_COUNTS = ("replay_rows", "adaptation", "recovery")


class Failure(Exception):
    """A function gave no usable answer to a probe."""


@dataclass(frozen=True)
class Counterexample:
    """The smallest probe on which a function is not the reference."""

    input: dict[str, Any]
    """The arguments, by name."""
    yours: Any
    reference: Any
    chapter: str
    """The chapter to read."""
    error: str | None = None
    """Why the function gave no answer, if it gave none."""


@dataclass(frozen=True)
class Verdict:
    """What `check` found of one function. Printed, it is the command's report."""

    function: str
    reference: bool
    """Whether it agreed with the reference on every probe."""
    matches: str | None
    """The name of the behaviour with which it agreed on every probe, if there is one."""
    counterexample: Counterexample | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def _error(self) -> str | None:
        return self.counterexample.error if self.counterexample else None

    @property
    def summary(self) -> str:
        """What it is, in words."""
        spec = FUNCTIONS[self.function]
        known = next((x for x in spec.known if x.name == self.matches), None)
        if self._error:
            return f"unchecked, because it {self._error}"
        if known is None:
            return "none of the known behaviours"
        if known is spec.reference:
            return f"the reference: {known.meaning}"
        if known is spec.switched:
            return f"the switch's other value, {spec.switch}={known.name}: {known.meaning}"
        return f"a common departure, {known.name}: {known.meaning}"

    def __str__(self) -> str:
        lines = [f"{self.function} is {self.summary}"]
        if found := self.counterexample:
            given = ", ".join(f"{name}={value!r}" for name, value in found.input.items())
            lines.append(f"  on         {self.function}({given})")
            lines += [] if found.error else [f"  yours      {_spelt(found.yours)}"]
            label = FUNCTIONS[self.function].label
            lines.append(f"  reference  {_spelt(found.reference)}")
            lines.append(f"  read       {found.chapter}; the definition is {label}")
        return "\n".join(lines)


def as_answer(spec: FunctionSpec, index: int, returned: Any) -> Answer:
    """What a function returned for a probe, as numbers of the right shape."""
    expected, probe = spec.expected[index], spec.probes[index]
    rows = len(probe["new_log_probs"]) if spec.shape == "number or row" else expected.size
    wanted = {
        "number": "one number",
        "time": "one number, or None",
        "row": f"a row of {rows}",
        "number or row": f"one number, or a row of {rows}",
    }[spec.shape]
    if returned is None and spec.shape == "time":
        return np.array(np.nan)
    try:
        found = np.array(_plain(returned))
    except ValueError:  # ragged
        found = np.array(None)
    if found.dtype.kind not in "biuf":
        raise Failure(f"returned {reprlib.repr(returned)}, where {wanted} is needed")
    if found.size == 1 and spec.shape != "row":
        return found.astype(float).reshape(())
    if spec.shape.endswith("row") and found.size == rows and found.squeeze().ndim <= 1:
        return found.astype(float).reshape(rows)
    shown = f"the shape {found.shape}" if found.ndim else "one number"
    raise Failure(f"returned {shown}, where {wanted} is needed")


def judge(spec: FunctionSpec, answers: Sequence[Answer], failure: Failure | None = None) -> Verdict:
    """`answers` has one for every probe, unless there was a `failure` on the next."""
    if failure:
        return Verdict(spec.name, False, None, _example(spec, len(answers), None, failure))
    trials = list(zip(spec.expected, answers, spec.probes, strict=True))
    first = next((index for index, trial in enumerate(trials) if not agree(*trial)), None)
    if first is None:
        return Verdict(spec.name, True, spec.reference.name, None)
    name = next((x.name for x in spec.known[1:] if _is(x, answers, spec.probes)), None)
    return Verdict(spec.name, False, name, _example(spec, first, answers[first]))


def _is(known: Known, answers: Sequence[Answer], probes: Sequence[Probe]) -> bool:
    return any(
        all(agree(answer_of(form, x), answer, x) for answer, x in zip(answers, probes, strict=True))
        for form in known.forms
    )


def _example(
    spec: FunctionSpec, index: int, yours: Answer | None, failure: Failure | None = None
) -> Counterexample:
    def shown(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(shown, value)]
        if value is None or not np.isfinite(value):
            return None if value is None or spec.shape == "time" else str(value)
        if spec.name == "gate" and value in (0, 1):
            return bool(value)
        return int(value) if spec.name in _COUNTS and value % 1 == 0 else value

    theirs, ours = (shown(_plain(x)) for x in (yours, spec.expected[index]))
    given = {name: _plain(value) for name, value in spec.probes[index].items()}
    return Counterexample(given, theirs, ours, spec.chapter, str(failure or "") or None)


def _plain(value: Any) -> Any:
    """`tolist` takes a tensor from any device, with or without a gradient."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spelt, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
