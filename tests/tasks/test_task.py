"""Tasks, their options and defaults, and what a bare Gymnasium class gets."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest

from fidelity.errors import UserError, WorkFailed
from fidelity.inputs import validate
from fidelity.rewards import RewardSpec
from fidelity.settings import Settings
from fidelity.tasks import ceiling_of_terms, find_task
from fidelity_lab import cli
from fidelity_lab.runs import supervised_start, train
from support import tiny

SCALED = """
import dataclasses
from fidelity.tasks import Scale, find_task
usual = find_task("ticket_world")
TASK = dataclasses.replace(usual, scale=Scale(2, 30, 80), defaults={"copies": 2})
"""
ODD = """
import gymnasium
from fidelity.tasks import format_response

class Plain(gymnasium.Env):
    pay, outcome, ends = 1.0, None, True
    def reset(self, *, seed=None, options=None):
        return "Go.", {}
    def step(self, action):
        return "Go.", self.pay, self.ends, False, {"outcome": self.outcome}
    def teacher_action(self, rng):
        return format_response("go")

class PaysNaN(Plain):
    made = 0
    def step(self, action):
        PaysNaN.made += 1
        self.pay = float("nan") if PaysNaN.made > 18 * 6 + 30 else 1.0  # after the lessons
        return super().step(action)

class GivesDict(Plain):
    outcome = {"resolved": True}

class GivesOtherDict(Plain):
    outcome = {"profit": 3}

class NeverEnds(Plain):
    ends = False
"""
STRANGE = """
configurations:
  outage:
    arrival_rate: 0.5
    failures: {permission_denied: 1, data_corruption: 0.000001}
    priorities: {low: 1}
phases: [outage, baseline]
"""


def test_options_are_parsed_and_checked_by_the_tasks_own_model():
    settings = validate(Settings, {"task_options": "{episode_length: 5}"})
    assert settings.task_options == {"episode_length": 5}
    assert dict(settings.options) == {"delayed_share": 0.05, "episode_length": 5}
    assert len({settings, settings.replace(), Settings()}) == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"task_options": "{episode_lenght: 5}"}, "Did you mean 'episode_length'"),
        ({"task_options": "{episode_length: 2}"}, "greater than or equal to 3"),
        ({"task_options": "5"}, "be a mapping"),
        ({"task_options": {"delayed_share": 0.2}, "delayed_share": 0.3}, "given twice"),
        ({"environment": "ticket_word"}, "Did you mean 'ticket_world'"),
    ],
)
def test_a_bad_option_is_refused(values, message):
    with pytest.raises(UserError, match=message):
        validate(Settings, values)


def test_an_option_reaches_the_worlds_and_the_ceiling(tmp_path):
    run = train(tiny(algorithm="oracle", task_options={"episode_length": 6}), tmp_path)
    assert run.outcomes["episode_end"].mean() == pytest.approx(1 / 6)
    assert run.ceilings()["baseline"].per_episode == pytest.approx(1 / 6)


def test_list_train_shows_the_options(capsys):
    cli.app(["list", "train"], standalone_mode=False)
    options = capsys.readouterr().out.partition("task_options of ticket_world:")[2]
    assert "episode_length = 3  (integer ≥ 3, ≤ 1000)" in options


def test_defaults_follow_the_task_unless_they_were_set(own_module):
    own_module("scaled", SCALED)
    moved = Settings(solved_threshold=0.1).replace(environment="scaled:TASK")
    assert (moved.success_reward, moved.solved_threshold, moved.copies) == (30, 0.1, 2)
    assert moved.changed() == {"environment": "scaled:TASK", "solved_threshold": 0.1}
    assert (moved.scale.margin, Settings().scale.margin) == (2, 0.01)


def test_an_outcome_may_not_hide_a_column_of_the_run():
    clash = NamedTuple("Clash", [("reward", float)])  # noqa: UP014
    with pytest.raises(UserError, match="already records its reward"):
        dataclasses.replace(find_task("ticket_world"), outcome=clash)


@pytest.mark.parametrize(
    ("term", "corrected"),
    [
        ({"weight": 2}, 0.8),
        ({"weight": 2, "range": [0, 0.25]}, 0.5),
        ({"weight": 2, "range": [0.5, 1]}, 2),  # 0.4 of steps at 1, and the rest lifted to 0.5
        ({"weight": -2}, 0),
    ],
)
def test_a_signals_best_mean_corrects_only_the_terms_that_it_bounds(term, corrected):
    spec = RewardSpec(terms=[{"name": "throughput"} | term])
    assert ceiling_of_terms(spec, best_means={"throughput": 0.4}).corrected == corrected


def test_a_reward_that_is_no_number_is_blamed_on_the_environment(own_module):
    own_module("odd", ODD)
    with pytest.raises(WorkFailed, match=r"^The environment paid nan at step 5") as caught:
        train(tiny(environment="odd:PaysNaN", supervised_steps=1), "run")
    assert "learning_rate" not in str(caught.value)


def test_a_dict_is_used_as_the_outcome_or_refused(own_module):
    folder = own_module("odd", ODD)
    (folder / "r.yaml").write_text("terms: [{name: resolution, weight: 7}]")
    run = train(tiny(algorithm="teacher", environment="odd:GivesDict"), "run")
    assert set(run.rescored("r.yaml").rewards) == {7}
    assert run.bounds() is None
    with pytest.raises(UserError, match=r"does not fit its task.*'profit'"):
        train(tiny(algorithm="teacher", environment="odd:GivesOtherDict"), "other")


def test_replay_says_so_where_episodes_never_end(own_module):
    own_module("odd", ODD)
    settings = tiny(algorithm="ppo_her", environment="odd:NeverEnds", supervised_steps=1)
    assert any("No episode ever ended" in x for x in train(settings, "run").record["notices"])


def test_the_vocabulary_covers_a_schedule_of_ones_own(tmp_path):
    (tmp_path / "s.yaml").write_text(STRANGE)
    policy = supervised_start(tiny(schedule=str(tmp_path / "s.yaml"), supervised_steps=1))
    texts = [
        f"stage=remedy failure={x} backlog=low" for x in ("permission_denied", "data_corruption")
    ]
    prompts = [policy.encode("[REGIME: outage p=0.3]\n" + text) for text in texts]
    assert policy.unknown_tokens(prompts) == 0
    assert prompts[0] != prompts[1]


def test_unknown_tokens_are_counted_and_noted(tmp_path):
    (tmp_path / "s.yaml").write_text(STRANGE)
    usual = train(tiny(), tmp_path / "usual")
    assert usual.updates["unknown_tokens"].sum() == 0
    settings = tiny(schedule=str(tmp_path / "s.yaml"), checkpoint=str(usual.folder))
    run = train(settings, tmp_path / "strange")
    strange = run.outcomes["observation"].str.contains("permission_denied")
    assert run.updates["unknown_tokens"].sum() == np.sum(strange) > 0
    assert any("not in the model's vocabulary" in x for x in run.record["notices"])
