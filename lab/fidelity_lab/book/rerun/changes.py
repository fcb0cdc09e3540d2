"""What differs between two executions of a chapter."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from fidelity.statistics import Interval, interval
from fidelity_lab.book.page.text import count, listed
from fidelity_lab.book.parameters import spell
from fidelity_lab.book.rerun.inputs import changed_files
from fidelity_lab.book.rerun.version import Exhibit, Version

ABSENT = "Not on this page."
LONGEST_SENTENCE = 600
_Record = dict[str, Any]
_PAIRED_BY = {
    "task": "their task",
    "schedule": "their schedule",
    "steps_per_configuration": "their length",
    "seeds": "how many seeds they have",
    "starts": "their supervised starts",
    "recorded": "whether they were trained here or come from the record",
    "measure": "what is measured",
}


class Difference(NamedTuple):
    """A claim, a finding or a sentence that reads otherwise than it did."""

    kind: str
    id: str
    """Its anchor on the page."""
    before: str
    now: str
    verdicts: tuple[str, str] | None = None
    """The old one and the new, if they differ."""
    paired: Interval | None = None
    """The new effect less the old, seed by seed, if the two can be paired."""

    @property
    def moved(self) -> bool:
        return bool(self.paired and self.paired.excludes_zero)

    @property
    def remark(self) -> str:
        said = [" → ".join(self.verdicts)] if self.verdicts else []
        if self.paired:
            said.append(f"{'moved' if self.moved else 'not shown to move'}, by {self.paired:+.3f}")
        return "; ".join(said)

    def marked(self) -> list[list[tuple[str, bool]]]:
        """Both texts in pieces, each with whether the other text lacks it."""
        old, new = (re.findall(r"\S+\s*", text) for text in (self.before, self.now))
        steps = difflib.SequenceMatcher(a=old, b=new).get_opcodes()
        return [
            [("".join(old[a:b]), how != "equal") for how, a, b, _, _ in steps if a < b],
            [("".join(new[c:d]), how != "equal") for how, _, _, c, d in steps if c < d],
        ]


class Changes:
    """The text of the cells in `solutions` is never quoted."""

    def __init__(self, before: Version, now: Version, solutions: Collection[int] = ()) -> None:
        self.files = changed_files(before.inputs, now.inputs)
        old, new = before.records(), now.records()
        found = filter(None, (_difference(*key, old.get(key), new[key]) for key in new))
        self.results = sorted(
            found, key=lambda x: (x.before != ABSENT, not (x.verdicts or x.moved))
        )
        """What is new comes first, then what has moved or has another verdict."""
        self.gone = [f"{kind} {id}" for kind, id in old if (kind, id) not in new]
        differing = {(each.kind, each.id) for each in self.results}
        unlike = {x for key in differing & old.keys() for x in _unlike(old[key], new[key])}
        self.unlike = [words for name, words in _PAIRED_BY.items() if name in unlike]

        theirs, ours = before.exhibits(), now.exhibits()
        self.exhibits = [x for x in ours if ours[x]["data"] != theirs.get(x, {}).get("data")]
        self.gone += [f"{x.kind} {x.name}" for x in theirs if x not in ours]
        self.sentences = list(_sentences(before, now, solutions))

    @property
    def caution(self) -> str:
        return bool(self.unlike) * (
            f"The runs before and now cannot be paired: they differ in {listed(self.unlike)}. "
            "So their figures would differ even if your change did nothing."
        )

    @property
    def count(self) -> str:
        every: list[Difference | Exhibit] = [*self.results, *self.exhibits, *self.sentences]
        kinds = Counter(each.kind for each in every)
        if not kinds:
            return "Nothing on this page differs."
        said = listed([count(number, kind) for kind, number in kinds.items()])
        verdicts = sum(each.verdicts is not None for each in self.results)
        turned = f" {count(verdicts, 'verdict')} changed." * bool(verdicts)
        only_words = not (self.results or self.exhibits or self.gone)
        still = " No finding, claim, figure or table does." * only_words
        return f"{said} {'differs' if len(every) == 1 else 'differ'}.{turned}{still}"

    def lines(self) -> list[str]:
        """For a terminal."""
        said = [self.caution, *(f"{name} has changed." for name in self.files), self.count]
        for each in (*self.results, *self.sentences):
            title = each.id if each in self.results else f"A {each.kind}"
            said.append(": ".join(filter(None, [title, each.remark.replace("→", "->")])))
            said += [f"  before: {each.before}", f"  now:    {each.now}"] * bool(each.now)
        said += [f"The {each.kind} {each.name}" for each in self.exhibits]
        said += [f"No longer on the page: {', '.join(self.gone)}."] * bool(self.gone)
        return list(filter(None, said))


def changed_values(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """The name of each parameter that differs, with both values."""
    pairs = ((name, before.get(name), now.get(name)) for name in {**now, **before})
    return [(name, _shown(old), _shown(new)) for name, old, new in pairs if old != new]


def _shown(value: Any) -> str:
    return "unset" if value is None else spell(value)


def _difference(kind: str, id: str, old: _Record | None, new: _Record) -> Difference | None:
    if old is None:
        return Difference(kind, id, ABSENT, _text(new))
    was, became = _verdict(old), _verdict(new)
    verdicts = (was, became) if was and became and was != became else None
    if not verdicts and _text(old) == _text(new):
        return None
    paired = None
    if old.get("by_seed") and new.get("by_seed") and not _unlike(old, new):
        paired = interval([b - a for a, b in zip(old["by_seed"], new["by_seed"], strict=True)])
    return Difference(kind, id, _text(old), _text(new), verdicts, paired)


def _unlike(old: _Record, new: _Record) -> list[str]:
    effects = old.get("effect", {}), new.get("effect", {})
    return [name for name in _PAIRED_BY if effects[0].get(name) != effects[1].get(name)]


def _text(record: _Record) -> str:
    return record.get("finding") or f"{record['statement']} {record['evidence']}"


def _verdict(record: _Record) -> str | None:
    return record.get("verdict") or record.get("effect", {}).get("verdict")


def _sentences(before: Version, now: Version, solutions: Collection[int]) -> Iterator[Difference]:
    for number, texts in enumerate(zip_longest(before.sentences(), now.sentences(), fillvalue="")):
        if texts[0] != texts[1]:
            old, new = (_where_they_part(*pair) or ABSENT for pair in (texts, texts[::-1]))
            shown = ("solution", "", "") if number in solutions else ("sentence", old, new)
            yield Difference(shown[0], f"cell-{number}", *shown[1:])


def _where_they_part(text: str, other: str) -> str:
    """The lines that the other lacks, or as much of them as is worth quoting."""
    theirs = set(other.splitlines())
    own = " ".join(x for x in text.splitlines() if x not in theirs) or " ".join(text.split())
    return own if len(own) <= LONGEST_SENTENCE else own[:LONGEST_SENTENCE] + "…"
