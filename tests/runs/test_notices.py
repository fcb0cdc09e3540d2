import pytest

from fidelity.errors import notify
from fidelity.settings import Settings
from fidelity_lab.runs.idle_settings import notices


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"gamma": 0.5, "lam": 0}, "gamma and lam have no effect"),
        ({"algorithm": "ppo_her", "gae": "episodic"}, "after the first update"),
        ({"algorithm": "ppo_her", "copies": 1}, "never drawn from"),
        ({"algorithm": "ppo_lcm"}, "not wired"),
        ({"algorithm": "ppo_lcm", "wire_prefix": True}, "without a warm-up"),
        ({"fisher_dropout": "reference"}, "this run is ppo, not ppo_ewc"),
        ({"algorithm": "ppo_ewc", "parameter_scope": "all"}, "its Fisher is zero"),
        ({"replay_seed": 0}, "this run is ppo, not ppo_her"),
        ({"algorithm": "frozen", "gamma": 0.5}, "never learns"),
    ],
)
def test_an_idle_setting_gets_one_notice(changes, words):
    (notice,) = notices(Settings(**changes))
    assert words in notice


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"gae": "episodic", "gamma": 0.5},
        {"algorithm": "ppo_her", "copies": 2, "rollout_steps": 2},
        {"algorithm": "ppo_ewc", "fisher_dropout": "reference"},
        {"algorithm": "ppo_lcm", "wire_prefix": True, "lcm_warmup": "fit"},
    ],
)
def test_live_settings_get_none(changes):
    assert notices(Settings(**changes)) == []


def test_a_note_is_said_once_and_cannot_steer_the_terminal(capsys):
    notify("red \x1b[31m")
    notify("red \x1b[31m")
    assert capsys.readouterr().err == "Note: red \\x1b[31m\n"
