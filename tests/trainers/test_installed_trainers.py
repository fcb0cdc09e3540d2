"""The public trainers, run as they are installed. Each test is skipped without its trainer."""

import json
import re
import socket

import pytest

from fidelity.errors import UserError
from fidelity_lab.trainers.catalogue import TRAINERS
from fidelity_lab.trainers.record import recorded
from fidelity_lab.trainers.survey import examined, survey
from support import refused

pytestmark = [pytest.mark.slow, pytest.mark.trainers]


def need(name):
    if not TRAINERS[name].is_supported:
        pytest.skip(f"needs {TRAINERS[name].package}{TRAINERS[name].supported}")


@pytest.fixture
def contacts(monkeypatch):
    """Each attempt to reach the network. They are kept, since a library may swallow the error."""
    attempts = []

    def refuse(*given, **_):
        attempts.append(given)
        raise OSError("no network in this test")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    for name in ("getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, name, refuse)
    return attempts


@pytest.mark.parametrize("name", TRAINERS)
def test_a_trainer_does_what_the_record_says_and_contacts_nothing(name, contacts):
    need(name)
    assert survey(name) == recorded(name)["results"]
    assert contacts == []


def test_options_that_would_load_or_send_something_are_left_out(contacts):
    need("trl-grpo")
    options = {"use_vllm": "true", "report_to": "wandb", "push_to_hub": "true", "use_peft": "true"}
    (verdict,), unused = examined("trl-grpo", options, ["loss"])
    assert (unused, verdict.parts["ratio"], contacts) == (list(options), "per_token", [])


def test_two_flags_give_trl_the_benchmarks_loss():
    need("trl-grpo")
    flags = {"importance_sampling_level": "sequence", "loss_type": "grpo"}
    found = [examined("trl-grpo", x, ["loss"])[0][0].matches for x in ({}, flags)]
    assert found == ["per_token+over_tokens", "reference"]


def test_the_command_reports_a_choice_as_a_choice(fidelity, monkeypatch):
    need("trl-rloo")
    # In this process, which has imported TRL already.
    monkeypatch.setattr(
        "fidelity_lab.trainers.survey._apart", lambda work, each: [work(*x) for x in each]
    )
    done = fidelity("check", "--trainer", "trl-rloo", "-p", "disable_dropout", "true")
    assert done.returncode == 1
    assert "advantages is another known behaviour, leave_one_out" in done.stdout
    assert "off_only_in_modules" in done.stdout
    assert f"trl {TRAINERS['trl-rloo'].installed}, with disable_dropout=true" in done.stdout
    assert re.search("mistake|slip|departure|wrong", done.stdout) is None
    assert "Not looked at: relabel," in done.stdout


def test_the_command_gives_json_and_names_the_options_that_it_left_out(fidelity):
    need("sb3")
    options = ("-p", "normalize_advantage", "no", "-p", "gamma", "0.9")
    done = fidelity("check", "--trainer", "sb3", "--json", *options)
    assert json.loads(done.stdout)[0]["matches"] == "episodic"
    assert "sets them itself: gamma" in done.stderr


def test_the_command_refuses_an_unknown_option(fidelity):
    need("sb3")
    done = fidelity("check", "--trainer", "sb3", "-p", "normalise_advantage", "false")
    refused(done, "Did you mean 'normalize_advantage'")


@pytest.mark.parametrize(
    ("name", "option", "value", "said"),
    [
        ("trl-grpo", "epsilon_hihg", "0.3", "Did you mean 'epsilon_high'"),
        ("trl-grpo", "disable_dropout", "maybe", "disable_dropout is true or false"),
        ("trl-grpo", "num_iterations", "1.5", "num_iterations is a whole number"),
        ("trl-grpo", "loss_type", "ppo", "loss.type.*ppo.*Check the options"),
        ("trl-rloo", "num_generations", "1", "at least 2.*Check the options"),
        ("torchrl", "clip_epsilon", "wide", "clip_epsilon is a number"),
        ("verl", "loss_agg_mode", "median", "loss_agg_mode.*Check the options"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(name, option, value, said):
    need(name)
    with pytest.raises(UserError, match=said):
        examined(name, {option: value}, ["loss"])
