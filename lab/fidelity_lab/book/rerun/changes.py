"""What differs between two executions of a chapter."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fidelity_lab.book.parameters import spell
from fidelity_lab.book.site.executed import Output, output_records
from fidelity_lab.book.site.outputs import FILE_URI

ABSENT = "Not on this page."


@dataclass(frozen=True)
class Version:
    """One execution: every parameter's value, and each code cell's outputs."""

    values: Mapping[str, Any]
    outputs: Sequence[Sequence[Output]]

    def records(self) -> dict[tuple[str, str], dict[str, Any]]:
        """Its claims and findings, by kind and id."""
        found = (record for cell in self.outputs for record in output_records(cell))
        return {(x["kind"], x["id"]): x for x in found if x["kind"] in ("claim", "finding")}

    def exhibits(self) -> dict[str, Output]:
        """Its figures and tables, by name."""
        named = (pair for cell in self.named_outputs() for pair in cell)
        return {name: output for name, output in named if name}

    def named_outputs(self) -> Iterator[list[tuple[str | None, Output]]]:
        """Each cell's outputs. A figure or table is named by its file, a bare image by place."""
        for number, cell in enumerate(self.outputs):
            yield [(_name(output, f"{number}-{i}"), output) for i, output in enumerate(cell)]


def _name(output: Output, place: str) -> str | None:
    data = output.get("data", {})
    if "fidelity" in output.get("metadata", {}):  # a finding's table is compared as the finding
        return None
    if file := FILE_URI.search(data.get("text/html", "")):
        return file[1]
    return f"image-{place}" if any(kind.startswith("image/") for kind in data) else None


class Moved(NamedTuple):
    """A claim or a finding that reads otherwise than it did."""

    kind: str
    id: str
    before: str
    now: str
    verdicts: tuple[str, str] | None
    """The old one and the new, if they differ."""

    def marked(self) -> list[list[tuple[str, bool]]]:
        """Both texts in pieces, each with whether the other text lacks it."""
        old, new = (re.findall(r"\S+\s*", text) for text in (self.before, self.now))
        steps = difflib.SequenceMatcher(a=old, b=new).get_opcodes()
        return [
            [("".join(old[a:b]), how != "equal") for how, a, b, _, _ in steps if a < b],
            [("".join(new[c:d]), how != "equal") for how, _, _, c, d in steps if c < d],
        ]


class Changes:
    def __init__(self, before: Version, now: Version) -> None:
        self.parameters = changed_values(before.values, now.values)
        old, new = before.records(), now.records()
        found = [_moved(*key, old.get(key), new.get(key)) for key in new | old]
        self.moved = sorted(filter(None, found), key=lambda each: each.verdicts is None)
        """Those whose verdict changed come first."""
        self.unmoved = len(found) - len(self.moved)

    @property
    def count(self) -> str:
        claims = sum(each.kind == "claim" for each in self.moved)
        verdicts = sum(each.verdicts is not None for each in self.moved)
        if not self.moved:
            return "No claim or finding moved." if self.unmoved else "It has no claims or findings."
        counts = {"claim": claims, "finding": len(self.moved) - claims}
        moved = " and ".join(f"{n} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)
        changed = f"{verdicts or 'No'} verdict{'s' * (verdicts > 1)} changed"
        return f"{moved} moved, and {self.unmoved or 'none'} stayed as before. {changed}."

    def lines(self) -> list[str]:
        """For a terminal."""
        said = [self.count]
        for each in self.moved:
            turn = f": {' -> '.join(each.verdicts)}" if each.verdicts else ""
            said += [f"{each.id}{turn}", f"  before: {each.before}", f"  now:    {each.now}"]
        return said


def changed_values(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """The name of each parameter that differs, with both values."""
    pairs = ((name, before.get(name), now.get(name)) for name in {**now, **before})
    return [(name, _shown(old), _shown(new)) for name, old, new in pairs if old != new]


def _shown(value: Any) -> str:
    return "unset" if value is None else spell(value)


def _moved(kind: str, id: str, old: dict[str, Any] | None, new: Any) -> Moved | None:
    before, now = _text(old), _text(new)
    was, became = _verdict(old), _verdict(new)
    verdicts = (was, became) if was and became and was != became else None
    return Moved(kind, id, before, now, verdicts) if verdicts or before != now else None


def _text(record: dict[str, Any] | None) -> str:
    if record is None:
        return ABSENT
    return record.get("finding") or f"{record['statement']} {record['evidence']}"


def _verdict(record: dict[str, Any] | None) -> str | None:
    return (record and (record.get("verdict") or record.get("effect", {}).get("verdict"))) or None
