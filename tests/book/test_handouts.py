import sys

import nbformat
import pandas as pd
import pytest

from fidelity.errors import UserError, WorkFailed
from fidelity.settings import SWITCHES
from fidelity_lab.book.chapters import Book
from fidelity_lab.book.site import handouts
from fidelity_lab.book.site.handouts import write_handouts
from fidelity_lab.book.site.queue import Queue
from fidelity_lab.experiments.mystery import Clue, diagnose, read_log
from fidelity_lab.ports import check
from fidelity_lab.runs.mode import Mode
from fidelity_lab.store.delivery import files_under
from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("handouts")]


@pytest.fixture(scope="module")
def exercise():
    with Queue() as queue:
        return queue.submit(Book(ROOT).chapter("mystery_run"), {}, Mode()).result()


@pytest.fixture
def hand_out(exercise, tmp_path_factory):
    def write(learners, class_seed=0):
        student, teacher = tmp_path_factory.mktemp("student"), tmp_path_factory.mktemp("teacher")
        write_handouts(exercise, student, teacher, learners, class_seed)
        return student, teacher

    return write


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_under(folder)}


def test_learners_get_a_notebook_two_logs_and_a_port_each_and_only_the_teacher_gets_the_key(
    hand_out,
):
    student, teacher = hand_out(2)
    assert files_under(student) == [
        f"mystery/learner-{number}/{name}"
        for number in ("01", "02")
        for name in ("mystery_run.ipynb", "port.py", "trace.csv", "updates.csv")
    ]
    assert files_under(teacher) == ["key.csv"]


def test_the_key_says_what_each_log_and_port_shows(hand_out):
    student, teacher = hand_out(5)
    key = pd.read_csv(teacher / "key.csv")
    assert list(key.columns) == ["learner", "switch", "value", "evidence", "departures"]
    assert key.learner.tolist() == [f"learner-0{number}" for number in range(1, 6)]
    assert key.switch.nunique() > 1
    for learner, switch, value, evidence, departures in key.itertuples(index=False):
        verdicts = check(student / "mystery" / learner / "port.py")
        found = sorted(f"{x.function}: {x.matches}" for x in verdicts if not x.reference)
        assert found == departures.split("; ")
        clues = diagnose(read_log(student / "mystery" / learner))
        assert [clue for clue in clues if clue.flipped] == [Clue(switch, True, evidence)]
        assert value == SWITCHES[switch][1]


def code_in(folder):
    """The notebook's cells before its exercises, and the check of each exercise."""
    cells = [x for x in nbformat.read(folder / "mystery_run.ipynb", 4).cells if "outputs" in x]
    assert [x for x in cells if x.outputs] == []
    sources = [x.source for x in cells]
    return sources[: sources.index("answer = ...")], [x for x in sources if "page.check" in x]


def test_every_learner_is_marked_as_the_key_has_it(hand_out, monkeypatch, capsys):
    student, teacher = hand_out(5)
    monkeypatch.setattr(sys, "path", sys.path[:])
    key = pd.read_csv(teacher / "key.csv", index_col="learner")
    key["functions"] = key["departures"].str.findall(r"(\w+):")
    for learner, own in key.iterrows():
        monkeypatch.chdir(folder := student / "mystery" / learner)
        (chapter, (of_run, *_, of_port)), names = code_in(folder), {}
        for source in chapter:
            exec(source, names)
        for check_cell, column in ((of_run, "switch"), (of_port, "functions")):
            for answer in key[column]:
                capsys.readouterr()
                exec(f"answer = {answer!r}\n{check_cell}", names)
                assert capsys.readouterr().out.startswith("Right") == (answer == own[column])


def test_a_check_says_what_to_run_first(hand_out, capsys):
    _, (check_cell, *_) = code_in(hand_out(1)[0] / "mystery" / "learner-01")
    exec(check_cell, {"answer": "gae"})
    assert "Run All Cells" in capsys.readouterr().out


def test_handouts_differ_in_their_numbers_and_in_nothing_else(hand_out):
    student, _ = hand_out(5)
    for name in ("updates.csv", "trace.csv"):
        tables = [pd.read_csv(path) for path in student.glob(f"mystery/*/{name}")]
        assert len({table.to_csv() for table in tables}) == 5
        assert len({tuple(table.columns) for table in tables}) == 1
        assert len({table.select_dtypes(exclude="number").to_csv() for table in tables}) == 1


def test_a_latecomer_changes_nobody_elses_handout(hand_out):
    assert contents(hand_out(2)[0]).items() < contents(hand_out(3)[0]).items()


def test_another_class_gets_other_runs(hand_out):
    one, other = (contents(hand_out(*size)[0]) for size in ((1, 1), (5,)))
    assert not {one[name] for name in one if name.endswith(".csv")} & set(other.values())


@pytest.mark.parametrize("learners", [0, -1, 1001])
def test_an_impossible_class_is_refused(hand_out, learners):
    with pytest.raises(UserError, match="from 1 to 1,000"):
        hand_out(learners)


def test_a_log_that_does_not_show_its_switch_is_never_handed_out(hand_out, monkeypatch):
    monkeypatch.setattr(handouts, "diagnose", lambda log: [Clue("ratio", None, "")])
    with pytest.raises(WorkFailed, match="learner-01"):
        hand_out(1)
