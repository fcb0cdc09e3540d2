import re

import pytest
import torch

from fidelity.errors import UserError, WorkFailed
from fidelity.policy import imitation
from fidelity.policy.imitation import lessons
from fidelity.policy.prompt import INSTRUCTION
from fidelity.settings import Settings
from fidelity.tasks import format_response, parse_action
from fidelity.tasks.lockstep import demonstrations
from fidelity.tasks.tickets.runbook import ACTIONS
from fidelity.training import collect
from fidelity_lab.runs import load_checkpoint, supervised_start, train
from policy.tiny_models import CHAT, ONE_UPDATE, generator, saved

TICKET = "stage=remedy failure=rate_limit priority=low backlog=low"
ANSWER = format_response("retry", "rate_limit")


@pytest.fixture
def few_lessons(monkeypatch, tmp_path):
    """A short course from the teacher, in a cache where no real start can meet it."""
    monkeypatch.setenv("FIDELITY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        imitation, "lessons", lambda s, _: lessons(s.replace(copies=2, steps_per_configuration=6))
    )


def log_prob(policy):
    return policy(policy.tokens([TICKET], [ANSWER])).log_probs.mean().item()


def assert_one_update_moved_only_the_adapters(run):
    start, trained = supervised_start(run.settings), load_checkpoint(run.folder, run.settings)
    before, after = start.state_dict(), trained.state_dict()
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert (run.status, len(run.updates)) == ("finished", 1)
    assert any("lora_B" in name for name in moved)
    assert all("lora_" in name or "value_head" in name for name in moved)
    return trained


def test_the_embedded_start_answers_in_form_and_still_explores():
    said = supervised_start().sample([TICKET] * 200, generator())
    actions = [parse_action(response.text) for response in said]
    counts = [actions.count(remedy) for remedy in ACTIONS["remedy"]]
    assert sum(counts) > 180
    assert min(counts) > 0


def test_every_seed_gets_its_own_copy_of_one_start():
    first = supervised_start(Settings(seed=1))
    expected = log_prob(first)
    for weight in first.trainable().values():
        weight.data += 1
    assert log_prob(first) != expected
    assert log_prob(supervised_start(Settings(seed=2, schedule="suite"))) == expected


def test_half_the_lessons_have_a_prefix_that_is_right_as_often_as_it_says():
    settings = Settings(schedule="suite", steps_per_configuration=20, copies=30)
    steps = [transition for step in demonstrations(settings) for transition in step]
    stated = []
    for (prompt, response), step in zip(lessons(settings), steps, strict=True):
        assert prompt.endswith(step.observation) and response == step.response
        if found := re.match(r"\[REGIME: (\w+) p=([\d.]+)\]\n", prompt):
            stated.append((float(found[2]), found[1] == (step.origin or step.configuration)))
    assert len(stated) / len(steps) == pytest.approx(0.5, abs=0.04)
    assert {right for p, right in stated if p == 1} == {True}
    doubtful = [right for p, right in stated if p <= 0.5]
    assert sum(doubtful) / len(doubtful) == pytest.approx(0.3, abs=0.07)


def test_imitation_makes_the_teachers_answer_likelier(tmp_path, few_lessons):
    settings = Settings(model=saved(tmp_path / "model", "llama"), supervised_rate=0.02)
    shipped = supervised_start(settings.replace(supervised_steps=0))
    taught = supervised_start(settings.replace(supervised_steps=20))
    assert log_prob(taught) > log_prob(shipped) + 0.5
    assert taught.max_response_tokens > len(ANSWER)  # one token a byte, and the end token
    torch.testing.assert_close(taught.anchor, taught.snapshot())


def test_a_start_is_made_again_only_when_its_model_changes(tmp_path, few_lessons):
    settings = Settings(model=saved(tmp_path / "model", "gpt2"), supervised_steps=0)
    supervised_start(settings)
    assert supervised_start(settings.replace(seed=3)).tokenizer.chat_template is None
    assert len(list((tmp_path / "cache" / "starts").iterdir())) == 1
    saved(tmp_path / "model", "gpt2", CHAT)
    assert supervised_start(settings).tokenizer.chat_template == CHAT
    assert len(list((tmp_path / "cache" / "starts").iterdir())) == 2


@pytest.mark.parametrize(
    ("kind", "template", "dtype"),
    [("gpt2", None, "float32"), ("llama", CHAT, "float32"), ("llama", None, "bfloat16")],
    ids=["gpt2", "chat template", "bfloat16"],
)
def test_a_local_model_with_no_pad_token_trains(tmp_path, few_lessons, kind, template, dtype):
    folder = saved(tmp_path / "model", kind, template)
    settings = Settings(
        model=folder, dtype=dtype, supervised_steps=2, max_response_tokens=5, **ONE_UPDATE
    )
    policy = assert_one_update_moved_only_the_adapters(train(settings, tmp_path / "run"))
    assert policy.tokenizer.pad_token is None
    assert {p.dtype for p in policy.trainable().values()} == {torch.float32}
    assert {p.dtype for p in policy.parameters() if not p.requires_grad} == {getattr(torch, dtype)}
    prompt = policy.tokenizer.decode(collect(settings, policy, 1).rows[0].prompt)
    assert prompt.startswith(f"[system]{INSTRUCTION}[user]stage=" if template else "stage=")


def test_a_start_that_diverges_says_what_to_lower(tmp_path, few_lessons):
    settings = Settings(model=saved(tmp_path / "model", "gpt2"), supervised_rate=1e30)
    with pytest.raises(WorkFailed, match="Lower supervised_rate"):
        supervised_start(settings)


def test_a_start_on_a_missing_device_is_refused(tmp_path, few_lessons):
    with pytest.raises(UserError, match="no device cuda:99"):
        supervised_start(Settings(model=saved(tmp_path / "model", "gpt2"), device="cuda:99"))


@pytest.mark.hub
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_model_from_the_hub_trains(tmp_path, name):
    sizes = {"supervised_steps": 1, "supervised_rows": 1, "max_response_tokens": 3}
    run = train(Settings(model=name, **sizes, **ONE_UPDATE), tmp_path)
    policy = assert_one_update_moved_only_the_adapters(run)
    assert policy.base["name"] == name
    assert re.fullmatch("[0-9a-f]{40}", policy.base["revision"])
    assert not (run.folder / "checkpoint" / "base").exists()
