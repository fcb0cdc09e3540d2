import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoModelForCausalLM

from fidelity.algorithms import PPO
from fidelity.errors import UserError
from fidelity.policy import Policy
from fidelity.policy.imitation import supervised_policy, syllabus
from fidelity.policy.loading import add_adapters, seeded_torch
from fidelity.policy.pretrained import open_model
from fidelity.settings import Settings
from fidelity.tasks.lockstep import Lockstep
from fidelity.training import Learner, collect
from fidelity_lab.runs import (
    load_checkpoint,
    save_checkpoint,
    starting_policy,
    supervised_start,
    train,
)
from fidelity_lab.runs.models import locate
from fidelity_lab.store.digests import paths_digest
from support import tiny

PROMPT = "stage=remedy failure=missing_data priority=low backlog=low"
RESPONSE = '<think>missing_data</think>{"action": "backfill"}'
FILES = [
    *("policy.json", "adapter_config.json", "adapter_model.safetensors", "value_head.safetensors"),
    *("supervised_start.safetensors", "base/config.json", "base/model.safetensors"),
    "base/tokenizer.json",
]


@pytest.fixture(scope="module")
def trained():
    with seeded_torch(0, 1):
        policy = supervised_start()
        PPO(policy, tiny()).update(collect(tiny(), policy))
    nn.init.constant_(policy.value_head.bias, 0.37)
    return policy


@pytest.fixture(scope="module")
def intact(trained, tmp_path_factory):
    save_checkpoint(trained, folder := tmp_path_factory.mktemp("intact"))
    return folder


@pytest.fixture
def folder(intact, tmp_path):
    return shutil.copytree(intact, tmp_path / "saved")


@torch.no_grad()
def outputs(policy):
    scored = policy(policy.tokens([PROMPT], [RESPONSE]))
    return torch.cat([scored.distribution.flatten(), scored.values])


def test_the_policy_comes_back_and_so_does_its_supervised_start(trained, folder):
    loaded, start = load_checkpoint(folder), supervised_start()
    assert torch.equal(outputs(loaded), outputs(trained))
    assert not torch.allclose(outputs(loaded), outputs(start))
    tokens = start.tokens([PROMPT], [RESPONSE])
    torch.testing.assert_close(loaded.start_distribution(tokens), start(tokens).distribution)


def test_a_new_process_with_no_cache_finds_the_value_head(trained, folder, tmp_path):
    moved, cache = folder.rename(tmp_path / "moved"), tmp_path / "no-cache"
    for path in moved.rglob("*.json"):
        assert os.environ["FIDELITY_CACHE"] not in path.read_text()
    script = (
        "import sys; from fidelity_lab.runs import load_checkpoint\n"
        "policy = load_checkpoint(sys.argv[1])\n"
        "scored = policy(policy.tokens(sys.argv[2:3], sys.argv[3:]))\n"
        "print(policy.value_head.bias.item(), scored.values.item())"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, moved, PROMPT, RESPONSE],
        env=os.environ | {"FIDELITY_CACHE": str(cache)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    expected = [0.37, outputs(trained)[-1].item()]
    assert list(map(float, result.stdout.split())) == pytest.approx(expected, abs=1e-5)
    assert not list(cache.glob("starts/*"))


def test_peft_opens_it_without_this_library(trained, folder):
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(folder / "base"), folder)
    tokens = trained.tokens([PROMPT], [RESPONSE])
    first_token = model(tokens.prompt).logits[0, -1].log_softmax(dim=-1)
    torch.testing.assert_close(first_token, trained(tokens).distribution[0, 0], atol=1e-4, rtol=0)
    with model.disable_adapter():
        without = model(tokens.prompt).logits[0, -1].log_softmax(dim=-1)
    assert not torch.allclose(without, first_token, atol=1e-3)


def test_every_file_is_json_or_safetensors(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert {folder / name for name in FILES} <= set(files)
    for path in files:
        assert json.loads(path.read_bytes()) if path.suffix == ".json" else load_file(path)


def test_the_adapted_modules_are_listed_in_one_order_in_every_process(folder):
    listed = json.loads((folder / "adapter_config.json").read_bytes())["target_modules"]
    assert listed == ["down_proj", "o_proj", "q_proj", "v_proj"]


def test_training_on_moves_every_trainable_weight_with_dropout_as_set(trained, folder):
    settings = tiny(checkpoint=str(folder), lora_dropout=0.4)
    with seeded_torch(0, 1):
        learner = Learner(settings, starting_policy(settings))
        before = learner.policy.snapshot()
        log = learner.algorithm.update(collect(tiny(), learner.policy))
    assert before.keys() == trained.trainable().keys()
    assert not any(torch.equal(before[n], p) for n, p in learner.policy.trainable().items())
    assert {m.p for m in learner.policy.modules() if isinstance(m, nn.Dropout)} == {0.4}
    assert log["first_ratio_error"] > 1e-3


def test_the_settings_choose_the_dtype_and_not_the_file(folder, tmp_path):
    half = load_checkpoint(folder, Settings(dtype="bfloat16"))
    assert half.model.get_input_embeddings().weight.dtype == torch.bfloat16
    assert {p.dtype for p in half.trainable().values()} == {torch.float32}
    save_checkpoint(half, tmp_path / "half")
    assert {p.dtype for p in load_checkpoint(tmp_path / "half").parameters()} == {torch.float32}


def test_loading_leaves_torchs_generator_alone(folder):
    before = torch.get_rng_state()
    load_checkpoint(folder)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("algorithm", "lost"),
    [
        ("ppo", "optimiser's moments"),
        ("ppo_her", "replay buffer"),
        ("ppo_ewc", "consolidation state"),
        ("ppo_lcm", "context encoder"),
    ],
)
def test_loading_a_run_says_what_was_not_restored(algorithm, lost, tmp_path, capsys):
    train(tiny(algorithm=algorithm, steps_per_configuration=1), tmp_path)
    capsys.readouterr()
    load_checkpoint(tmp_path)
    said = capsys.readouterr().err
    assert "Not restored" in said
    assert lost in said


def test_a_run_from_a_checkpoint_has_the_policy_and_no_consolidation(tmp_path):
    settings = tiny(algorithm="ppo_ewc", fisher_episodes=4)
    first = train(settings, tmp_path / "first")
    saved = paths_digest(first.folder)
    second = train(settings.replace(checkpoint=str(first.folder)), tmp_path / "second")
    assert first.updates["penalty"].iloc[-1] > 0
    assert second.updates["penalty"].iloc[0] == 0
    assert first.updates["mean_value"].iloc[0] == 0 != second.updates["mean_value"].iloc[0]
    assert paths_digest(first.folder) == saved


def test_a_model_without_adapters_is_saved_whole_and_trains_on(tmp_path):
    settings = tiny(lora_rank=0, supervised_steps=2, action_tokens="all")
    with seeded_torch(0, 1):
        policy = supervised_policy(syllabus(settings), [(PROMPT, RESPONSE)]).eval()
        learner = Learner(settings, policy)
        start = outputs(learner.policy)
        learner.act(Lockstep(settings))
        learner.learn()
    save_checkpoint(learner.policy, tmp_path)
    loaded = load_checkpoint(tmp_path)
    assert not list(tmp_path.glob("adapter*"))
    assert torch.equal(outputs(loaded), outputs(learner.policy))
    assert not torch.equal(outputs(loaded), start)
    assert all(weight.requires_grad for weight in loaded.parameters())
    with pytest.raises(UserError, match="no adapters"):
        train(tiny(algorithm="ppo_ewc", checkpoint=str(tmp_path)), tmp_path / "run")


def test_a_local_base_model_is_named_and_must_not_change(folder, tmp_path):
    base = shutil.copytree(folder / "base", tmp_path / "model")
    model, tokenizer = open_model(str(base), None, "float32")
    policy = Policy(add_adapters(model, Settings()), tokenizer).eval()
    policy.base = locate(str(base))
    save_checkpoint(policy, tmp_path / "adapter")
    assert not (tmp_path / "adapter" / "base").exists()
    assert torch.equal(outputs(load_checkpoint(tmp_path / "adapter")), outputs(policy))
    (base / "config.json").write_text((base / "config.json").read_text() + "\n")
    with pytest.raises(UserError, match="changed or gone"):
        load_checkpoint(tmp_path / "adapter")


@pytest.mark.parametrize("fault", ["missing", "cut short"])
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_refused(folder, name, fault):
    path = folder / name
    content = path.read_bytes()
    path.unlink()
    if fault == "cut short":
        path.write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match=folder.name):
        load_checkpoint(folder)


@pytest.mark.parametrize("name", FILES)
def test_zeroed_bytes_are_refused_with_the_files_name(folder, name):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) * 3 // 4].ljust(len(content), b"\0"))
    with pytest.raises(UserError, match=rf"is damaged \({name} "):
        load_checkpoint(folder)


def without_digests(folder):
    described = json.loads((folder / "policy.json").read_bytes())
    del described["digests"]
    (folder / "policy.json").write_text(json.dumps(described))
    return folder


def test_a_checkpoint_without_digests_opens(trained, folder):
    assert torch.equal(outputs(load_checkpoint(without_digests(folder))), outputs(trained))


def test_weights_that_a_user_keeps_beside_it_are_no_damage(trained, folder):
    (folder / "mine.safetensors").write_text("mine")
    assert torch.equal(outputs(load_checkpoint(folder)), outputs(trained))


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".safetensors")])
def test_a_file_that_lacks_a_tensor_is_refused(folder, name):
    without_digests(folder)
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / name).items()}
    del tensors[min(tensors)]
    save_file(tensors, folder / name, {"format": "pt"})
    with pytest.raises(UserError, match=folder.name):
        load_checkpoint(folder)


def test_a_newer_format_is_refused(folder):
    described = json.loads((folder / "policy.json").read_bytes())
    (folder / "policy.json").write_text(json.dumps(described | {"format": 2}))
    with pytest.raises(UserError, match="newer"):
        load_checkpoint(folder)


def test_saving_overwrites_nothing(trained, tmp_path):
    (tmp_path / "mine").write_text("mine")
    for place in (tmp_path, tmp_path / "mine"):
        with pytest.raises(UserError, match="in use"):
            save_checkpoint(trained, place)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
