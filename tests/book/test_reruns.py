"""What changed between two executions, and how reruns are kept."""

import json

import pytest

from fidelity.errors import UserError
from fidelity_lab.book.chapters import find_book
from fidelity_lab.book.rerun.changes import ABSENT, Changes, Version
from fidelity_lab.book.rerun.kept import KeptReruns


def version(*records, **values):
    return Version(values, [[{"metadata": {"fidelity": record}}] for record in records])


def claim(id, verdict, evidence):
    return {"kind": "claim", "id": id, "statement": "So.", "evidence": evidence, "verdict": verdict}


def finding(id, text):
    return {"kind": "finding", "id": id, "finding": text}


def test_only_what_moved_is_listed_and_changed_verdicts_come_first():
    same = claim("same", "holds", "It is 1.")
    before = [finding("gain", "It gains 2 a step."), same, claim("few", "holds", "It is 3.")]
    now = [finding("gain", "It gains 5 a step."), same, claim("few", "fails", "It is 7.")]
    changes = Changes(
        version(*before, finding("gone", "Old."), seeds=None, kind="a"),
        version(*now, seeds=7, kind="a"),
    )
    assert changes.parameters == [("seeds", "unset", "7")]
    assert [(x.id, x.verdicts) for x in changes.moved] == [
        *(("few", ("holds", "fails")), ("gain", None), ("gone", None))
    ]
    assert changes.moved[2].now == ABSENT
    assert changes.count == (
        "1 claim and 2 findings moved, and 1 stayed as before. 1 verdict changed."
    )
    marked = [[text for text, differs in side if differs] for side in changes.moved[1].marked()]
    assert marked == [["2 "], ["5 "]]
    assert Changes(version(same), version(same)).count == "No claim or finding moved."


def test_run_says_what_changed_and_keeps_the_rerun_that_it_replaces(book, fidelity):
    book.without_figure()
    assert "What changed" not in fidelity("run", "sums").stdout
    notebook = book.root / "_runs" / "sums.ipynb"
    own = notebook.read_bytes()
    said = fidelity("run", "sums", "-p", "seeds", 7).stdout.splitlines()
    start = said.index("seeds: 3 -> 7")
    assert said[start + 2 : start + 5] == [
        "few: holds -> fails",
        "  before: Seeds are few. There are 3.",
        "  now:    Seeds are few. There are 7.",
    ]
    (replaced,) = (line for line in said if line.startswith("This replaces"))
    assert (book.root / replaced.split()[-1].removesuffix(".")).read_bytes() == own
    assert 'id="what-changed"' in (book.root / "_runs" / "sums" / "index.html").read_text()
    assert [rerun.changed for rerun in KeptReruns().all()] == [{"seeds": 7}, {}]


def test_a_rerun_of_a_newer_format_is_refused_by_name_and_hides_no_other(book):
    store, chapter = KeptReruns(), find_book().chapter("sums")
    newer, sound = (store.begin(chapter, {"seeds": seeds}) for seeds in (1, 2))
    path = store.folder / newer.id / "rerun.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    assert store.all() == [sound]
    with pytest.raises(UserError, match=r"rerun\.json .* newer Fidelity"):
        store.get(newer.id)


def test_removing_a_rerun_leaves_the_readers_own_files(book):
    store = KeptReruns()
    rerun = store.begin(find_book().chapter("sums"), {"seeds": 1})
    (notes := store.folder / rerun.id / "notes.txt").write_text("mine")
    assert store.get(f"../kept-reruns/{rerun.id}") is None
    store.remove(rerun)
    assert store.all() == [] and notes.read_text() == "mine"
