"""Every chapter that trains takes further settings, and checks them before any cell runs."""

import pytest

from fidelity.errors import UserError
from fidelity_lab.book import page
from fidelity_lab.book.chapters import find_book
from fidelity_lab.book.site.validation import checked, problems

BOOK = find_book()
TRAINING = [x for x in BOOK.chapters if "steps_per_configuration" in x.parameters.names]
TRAINING = [x for x in TRAINING if "fidelity_lab.runs" in x.path.read_text()]


@pytest.mark.parametrize("chapter", TRAINING, ids=lambda chapter: chapter.name)
def test_settings_are_parsed_and_those_that_a_chapter_varies_are_refused(chapter):
    assert checked(chapter, {"settings": "{learning_rate: 1e-4}"}) == {
        "settings": {"learning_rate": 0.0001}
    }
    for name in ["seed", *chapter.declared("VARIED", "[]")]:
        with pytest.raises(UserError, match=f"sets {name} itself"):
            checked(chapter, {"settings": {name: 1}})


@pytest.mark.parametrize(
    ("given", "field", "phrase"),
    [
        ({"settings": "{lerning_rate: 1}"}, "settings", "Did you mean 'learning_rate'"),
        ({"settings": "{clip: -1}"}, "settings", "clip"),
        ({"settings": "{seed: 1}"}, "settings", "Use the parameter seeds"),
        ({"settings": "{task_options: {queues: 2}}"}, "settings", "queues"),
        ({"environment": "tickets_world"}, "environment", "Did you mean 'ticket_world'"),
        ({"environment": "absent:Task"}, "environment", "Cannot find absent:Task"),
    ],
)
def test_a_mistake_is_laid_at_its_own_field(given, field, phrase):
    found = problems(BOOK.chapter("old_policy_pass"), given | {"seeds": "2"})
    assert list(found) == [field] and phrase in found[field]


@pytest.mark.parametrize(
    ("chapter", "settings", "idle"),
    [
        ("hindsight_replay", {"gamma": 0.5}, True),
        ("hindsight_replay", {"gamma": 0.5, "gae": "episodic"}, False),
        ("hindsight_replay", {"replay_capacity": 9}, False),
        ("switch_audit", {"gamma": 0.5}, False),
    ],
)
def test_a_page_says_when_a_setting_acts_in_none_of_its_runs(capsys, chapter, settings, idle):
    page.shared_settings(settings, BOOK.chapter(chapter).declared("VARIED", "[]"))
    assert ("has no effect" in capsys.readouterr().out) == idle


def test_a_tasks_options_are_checked_against_the_task_that_is_chosen():
    given = {"settings": "{task_options: {queues: 2}}", "environment": "allocation_inbound"}
    assert problems(BOOK.chapter("old_policy_pass"), given) == {}
