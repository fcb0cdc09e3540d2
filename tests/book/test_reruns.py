"""What changed between two executions, and how reruns are kept."""

import json
import shutil

import pytest
from bs4 import BeautifulSoup

from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity_lab.book.chapters import find_book
from fidelity_lab.book.rerun.changes import ABSENT, Changes
from fidelity_lab.book.rerun.command import run_chapter
from fidelity_lab.book.rerun.inputs import changed_files, named_files
from fidelity_lab.book.rerun.kept import RUNS, KeptReruns
from fidelity_lab.book.rerun.server.curves import chart
from fidelity_lab.book.rerun.version import Version
from fidelity_lab.runs import run_many
from fidelity_lab.runs.mode import Mode
from fidelity_lab.runs.request import request
from fidelity_lab.store.cache import cache_folder, under_way


def version(*records, **values):
    return Version(values, [[{"metadata": {"fidelity": record}}] for record in records])


def claim(id, verdict, evidence):
    return {"kind": "claim", "id": id, "statement": "So.", "evidence": evidence, "verdict": verdict}


def finding(id, text):
    return {"kind": "finding", "id": id, "finding": text}


def effect(by_seed, **how):
    fields = {"task": "ticket_world", "seeds": len(by_seed), "recorded": False} | how
    return finding("gain", f"It gains {by_seed}.") | {"effect": fields, "by_seed": by_seed}


def shown(text, file=""):
    html = f'<a href="data:text/csv;name={file};base64,">{text}</a>' if file else text
    return {"data": {"text/html": html, "text/plain": text}}


def test_what_is_new_comes_first_then_changed_verdicts_and_what_is_gone_comes_apart():
    same = claim("same", "holds", "It is 1.")
    before = [finding("gain", "It gains 2 a step."), same, claim("few", "holds", "It is 3.")]
    now = [finding("gain", "It gains 5 a step."), same, claim("few", "fails", "It is 7.")]
    changes = Changes(
        version(*before, finding("gone", "Old.")), version(*now, finding("mine", "New."))
    )
    assert [(x.id, x.verdicts) for x in changes.results] == [
        *(("mine", None), ("few", ("holds", "fails")), ("gain", None))
    ]
    assert (changes.results[0].before, changes.gone) == (ABSENT, ["finding gone"])
    assert changes.count == "2 findings and 1 claim differ. 1 verdict changed."
    marked = [[text for text, differs in side if differs] for side in changes.results[2].marked()]
    assert marked == [["2 "], ["5 "]]
    assert Changes(version(same), version(same)).lines() == ["Nothing on this page differs."]


def test_an_effect_has_moved_only_if_its_paired_interval_excludes_zero():
    before = version(effect([0.1, 0.5, 0.9]))
    (steady,) = Changes(before, version(effect([0.2, 0.61, 1.02]))).results
    (noisy,) = Changes(before, version(effect([0.2, 0.4, 1.2]))).results
    # Differences of 0.10, 0.11 and 0.12 have a deviation of 0.01, and 4.30 × 0.01 / √3 is 0.025.
    assert steady.remark == "moved, by +0.110 [+0.085, +0.135]"
    assert noisy.remark.startswith("not shown to move, by +0.100 [-")


def test_runs_that_cannot_be_paired_are_said_to_be_so_first_and_nothing_is_called_moved():
    changes = Changes(version(effect([1, 2, 3, 4], recorded=True)), version(effect([7, 8, 9])))
    assert "cannot be paired: they differ in how many seeds they have and whe" in changes.lines()[0]
    assert "moved" not in " ".join(changes.lines())


def test_figures_tables_and_sentences_are_listed_and_a_solution_is_not_quoted():
    def page(number):
        exhibits = [shown(f"{number}", "tails.svg"), shown(f"{number}", "rows.csv")]
        fixed, said = shown("As ever.", "fixed.svg"), shown(f"Always.\nIt is {number}.")
        return Version({}, [[*exhibits, fixed], [said], [shown(f"The answer is {number}.")]])

    assert Changes(page(6), page(7), solutions={2}).lines() == [
        "1 figure, 1 table, 1 sentence and 1 solution differ.",
        *("A sentence", "  before: It is 6.", "  now:    It is 7.", "A solution"),
        *("The figure tails", "The table rows"),
    ]


def test_it_says_so_when_only_words_differ():
    changes = Changes(Version({}, [[shown("It is 6.")]]), Version({}, [[shown("It is 7.")]]))
    assert changes.count == "1 sentence differs. No finding, claim, figure or table does."
    lost = Version({}, [[shown("It is 6."), shown("6", "rows.csv")]])
    assert Changes(lost, Version({}, [[shown("It is 7.")]])).count == "1 sentence differs."


def test_an_edit_to_any_file_that_the_values_name_is_seen(own_module):
    folder = own_module("mine", "Task = 1")
    (folder / "run").mkdir()
    for name in ("a.csv", "b.csv", "run/trace.csv"):
        (folder / name).write_text("1")
    values = {
        "more": ["a.csv", "b.csv"],
        "x": {"y": "run"},
        "task": "mine:Task",
        "label": "\0" * 999,
    }
    before = named_files(values)
    for name in ("b.csv", "run/trace.csv", "mine.py"):
        (folder / name).write_text("22")
    assert changed_files(before, named_files(values)) == ["b.csv", "run", "mine:Task"]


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
    page = BeautifulSoup((book.root / "_runs" / "sums" / "index.html").read_text(), "html.parser")
    assert page.find(id="what-changed")
    assert "seeds = 7" in page.select_one(".tag_shown-parameters").get_text()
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


TWO_COMPARISONS = """\
from fidelity_lab.book import page
from fidelity_lab.runs import gather
variants = {name: {"algorithm": name} for name in ("oracle", "random")}
size = {"recorded": 4, "steps_per_configuration": steps_per_configuration}
for id, more in {"varied": {"gamma": gamma, "copies": copies}, "fixed": {"copies": 2}}.items():
    runs = gather(variants, seeds, **size, **more)
    page.effect(id, "The oracle", runs["oracle"], runs["random"])"""
ITS_PARAMETERS = """\
seeds: int | None = None
steps_per_configuration: int = 9
gamma: float = 0.9
copies: int = 9"""


@pytest.fixture
def recorded(book, fidelity, ship):
    """A chapter of the book's own with two comparisons, of which the record has 4 seeds each."""
    book.use_cell(TWO_COMPARISONS, ITS_PARAMETERS)
    (book.root / "record").mkdir()
    (book.root / "record" / "record.json").write_text('{"format": 1}')
    assert fidelity("record", "make").returncode == 0
    shutil.rmtree(cache_folder() / "runs")
    ship()
    return lambda **given: run_chapter(find_book(), "sums", given, RUNS, Mode())


def test_a_rerun_that_trains_is_compared_like_for_like(recorded, book, capsys):
    idle = recorded(gamma=0.5)  # a script has no discount
    assert "Nothing on this page differs." in idle.summary
    for executed in (idle.executed, idle.executed.baseline):
        effects = [x["effect"] for x in executed.records("finding")]
        assert [(x["seeds"], x["recorded"]) for x in effects] == [(3, False), (4, True)]
    said = capsys.readouterr().err
    assert "Training 6 runs, and 6 to compare with" in said and said.count("Training 6 runs") == 2

    acting = recorded(copies=3)
    assert acting.executed.baseline.reused and capsys.readouterr().err.count("Training") == 1
    (remark,) = (line for line in acting.summary if line.startswith("varied: "))
    sides = [x.records("finding")[0] for x in (acting.executed, acting.executed.baseline)]
    assert f"by {sides[0]['effect']['mean'] - sides[1]['effect']['mean']:+.3f} [" in remark
    assert not any(line.startswith("fixed") or "paired:" in line for line in acting.summary)

    store = KeptReruns()
    kept = store.all()[0]
    assert store.baseline(kept).values["copies"] == 9
    store.remove(kept)
    assert not (store.folder / kept.id).exists()


def test_a_baseline_has_the_reruns_length_and_a_length_alone_has_none(recorded):
    both = recorded(steps_per_configuration=5, seeds=2, gamma=0.5)
    assert both.executed.baseline.changed == {"steps_per_configuration": 5, "seeds": 2}
    assert "Nothing on this page differs." in both.summary
    alone = recorded(steps_per_configuration=5)
    assert alone.executed.baseline is None
    assert any("cannot be paired: they differ in their length" in x for x in alone.summary)


def test_a_readers_chapter_is_not_executed_again_for_a_baseline(book):
    book.use_cell(TWO_COMPARISONS, ITS_PARAMETERS)
    ran = run_chapter(find_book(), "sums", {"gamma": 0.5}, RUNS, Mode())
    assert ran.executed.baseline is None and len(book.executions) == 1


def test_the_curves_are_those_of_finished_runs_and_of_runs_under_way(book):
    names = ("oracle", "random", "teacher")
    runs = [Settings(algorithm=x, steps_per_configuration=10, copies=2) for x in names]
    training = {request(x).entry: {"algorithm": x.algorithm, "seed": x.algorithm} for x in runs}
    assert chart(training) is None
    oracle, random = run_many(runs[:2], jobs=1)
    rewards = oracle.trace.rewards, random.trace.rewards[:12]
    # As a run has saved itself after 12 of its 30 steps.
    partial = random.folder.rename(under_way(request(runs[1]).entry))
    (partial / "run.json").write_text(json.dumps(random.record | {"status": "unfinished"}))
    lines = (partial / "trace.csv").read_text().splitlines(keepends=True)
    (partial / "trace.csv").write_text("".join(lines[:13]))

    found = chart(training)
    assert (list(found.legend), found.steps) == (["algorithm=oracle", "algorithm=random"], 30)
    means = [x[max(0, end - 10) : end].mean() for x in rewards for end in range(1, len(x) + 1)]
    assert (found.low, found.high) == pytest.approx((min(means), max(means)))
    ends = {line.colour: line.points.split()[-1].split(",") for line in found.lines}
    assert [ends[x][0] for x in found.legend.values()] == ["100.0", "37.9"]
    height = (rewards[1][2:].mean() - found.low) / (found.high - found.low)
    drawn = float(ends[found.legend["algorithm=random"]][1])
    assert drawn == pytest.approx(98 - 96 * height, abs=0.05)
