from collections import Counter

import pandas as pd
import pytest

from fidelity.errors import UserError
from fidelity_lab.experiments import mystery
from fidelity_lab.experiments.mystery import SUSPECTS, diagnose, logs_of, read_log, short_run
from fidelity_lab.runs import run_many
from fidelity_lab.runs.request import RunRequest

DEFAULT_LINE = {
    "mean_reward": 0.2,
    "mean_value": 0.15,
    "mean_advantage": 0.05,
    "clipped": 0.02,
    "clipped_sequence_mean": 0.02,
    "clipped_per_token": 0.04,
    "response_tokens": 720,
    "gated_tokens": 450,
    "first_ratio_error": 0.3,
}


def log_with(*changes):
    return pd.DataFrame([DEFAULT_LINE | each for each in changes])


def verdicts(log):
    return {clue.switch: clue.flipped for clue in diagnose(log)}


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("flipped", [(), *((name,) for name in SUSPECTS), tuple(SUSPECTS)], ids=str)
def test_a_real_log_names_exactly_the_switches_that_were_flipped(flipped, seed):
    (run,) = run_many([short_run(seed, flipped)])
    assert verdicts(read_log(run.folder)) == {name: name in flipped for name in SUSPECTS}


@pytest.mark.parametrize(
    ("switch", "change"),
    [
        ("gae", {"mean_advantage": 0.01}),
        ("ratio", {"clipped": 0.04}),
        ("action_tokens", {"gated_tokens": 720}),
        ("old_policy_pass", {"first_ratio_error": 2e-6}),
    ],
)
def test_each_fingerprint_worked_by_hand(switch, change):
    assert verdicts(log_with(change)) == {name: name == switch for name in SUSPECTS}


def test_one_update_that_is_not_zero_outweighs_any_number_that_are():
    zeros = {"gated_tokens": 720, "first_ratio_error": 0.0}
    log = log_with(zeros, zeros, {"mean_advantage": 0.3})
    assert [name for name, flipped in verdicts(log).items() if flipped] == ["gae"]
    assert "in 1 of 3 updates" in diagnose(log)[0].evidence


def test_a_log_that_fits_both_values_gives_no_verdict():
    assert verdicts(log_with({"clipped_per_token": 0.02}))["ratio"] is None
    empty_gates = log_with({"gated_tokens": 0, "first_ratio_error": 0.0})
    assert verdicts(empty_gates)["old_policy_pass"] is None


def test_a_mystery_differs_from_the_default_in_its_one_switch():
    for seed in range(1, 20):
        changed, switch = mystery.mystery(seed).changed(), mystery.secret_switch(seed)
        assert changed == short_run(seed).changed() | {switch: SUSPECTS[switch]}


def test_seeds_choose_the_four_switches_about_evenly():
    counts = Counter(map(mystery.secret_switch, range(2000)))
    assert counts.keys() == {"gae", "ratio", "action_tokens", "old_policy_pass"}
    assert min(counts.values()) > 400


def test_making_the_logs_says_nothing_that_names_a_switch(capfd, monkeypatch):
    monkeypatch.setattr(RunRequest, "in_cache", lambda self: None)  # as if neither had been made
    pair = short_run(0), short_run(0, ["gae"])
    run_many(pair)
    assert "gae=episodic" in capfd.readouterr().err
    assert len(logs_of(*pair)) == 2
    assert tuple(capfd.readouterr()) == ("", "Training 2 runs: under a minute.\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "Cannot read"),
        ("", "not a CSV table"),
        ("update,step,configuration\n", "has no updates"),
        (log_with({}).drop(columns="clipped").to_csv(), "has no column clipped"),
        (log_with({}, {"mean_value": "high"}).to_csv(), "line 3: mean_value is not a number"),
        (log_with({"clipped": None}).to_csv(), "line 2: clipped is not a number"),
    ],
)
def test_a_folder_without_a_sound_log_is_refused(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "updates.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_log(tmp_path)


def test_the_log_may_be_named_in_place_of_its_folder(tmp_path):
    log_with({"clipped": 0.04}).to_csv(tmp_path / "mine.csv")
    assert verdicts(read_log(tmp_path / "mine.csv"))["ratio"] is True
