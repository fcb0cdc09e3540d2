"""Models that need care, and the remedies that their messages give."""

import json
import shutil

import huggingface_hub
import pytest
import torch
from transformers import AutoModelForCausalLM
from transformers.integrations import hub_kernels

from fidelity.errors import Note, UserError
from fidelity.policy.imitation import supervised_policy, syllabus
from fidelity.policy.loading import add_adapters
from fidelity.policy.pretrained import open_model
from fidelity.policy.prompt import prompt_ids
from fidelity.settings import Settings
from fidelity.tasks import format_response, parse_action
from fidelity_lab.runs import load_checkpoint, save_checkpoint, train
from fidelity_lab.runs.models import hub_revision, locate
from policy import tiny_models
from policy.tiny_models import CHAT, ONE_UPDATE, adapted_policy, edit_json, saved

BRIEF = {"supervised_steps": 0, "max_response_tokens": 3, **ONE_UPDATE}
OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture(autouse=True)
def _a_cache_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setenv("FIDELITY_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("thought", ["ok", "", 'not {"action": "retry"}\n'])
def test_a_thought_that_the_template_opened_is_not_part_of_the_action(thought):
    assert parse_action(thought + '</think>{"action": "close"}') == "close"


@pytest.mark.parametrize(
    ("ending", "opening"), [("", "<think>"), ("<think>", ""), ("<think>\n\n", "")]
)
def test_the_supervised_start_opens_one_thought(ending, opening):
    model, tokenizer, read = tiny_models.model("llama"), tiny_models.tokenizer(CHAT + ending), []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.append(ids[0][0]))
    plan, lesson = (
        syllabus(Settings(supervised_steps=1)),
        ("ticket", format_response("close", "ok")),
    )
    policy = supervised_policy(plan, [lesson], (model, tokenizer))
    assert tokenizer.decode(read[0]).count("<think>") == 1
    assert tokenizer.decode(policy.expected) == opening + 'ok</think>{"action": "close"}'


@pytest.mark.parametrize(
    "date",
    [
        "date_string",
        "strftime_now('%d %b %Y')",
        'strftime_now("%d %b ") + strftime_now("%Y") if strftime_now is defined',
    ],
)
def test_a_template_prints_the_same_date_every_day(date):
    tokenizer = tiny_models.tokenizer("{{ " + date + " }}")
    assert tokenizer.decode(prompt_ids(tokenizer, "ticket")) == "26 Jul 2024"


@pytest.fixture
def downloaded(monkeypatch, tmp_path):
    """The hub's cache with two commits of `some/model`, and the hub out of reach."""
    repository = tmp_path / "hub" / "models--some--model"
    saved(repository / "snapshots" / OLD, "gpt2")
    saved(repository / "snapshots" / NEW, "llama")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(NEW)
    (repository / "refs" / "v1").write_text(OLD)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    yield repository
    hub_revision.cache_clear()


def test_a_revision_pins_a_model_that_has_gained_a_commit(downloaded, tmp_path):
    pins = [locate(f"some/model{pin}")["revision"] for pin in ("", "@v1", f"@{OLD}")]
    assert pins == [NEW, OLD, OLD]
    policy = load_checkpoint(
        train(Settings(model=f"some/model@{OLD}", **BRIEF), tmp_path / "run").folder
    )
    assert policy.base == {"embedded": False, "name": "some/model", "revision": OLD}
    assert policy.model.config.model_type == "gpt2"


@pytest.mark.parametrize(("pin", "message"), [("@", "no revision"), ("@v2", "at revision 'v2'")])
def test_a_revision_that_is_not_there_is_never_replaced(downloaded, pin, message):
    with pytest.raises(UserError, match=message):
        locate(f"some/model{pin}")


def test_a_folder_may_have_an_at_in_its_name(tmp_path):
    assert locate(saved(tmp_path / "model@v1", "gpt2"))["name"] == str(tmp_path / "model@v1")


def test_a_model_without_adapters_is_trained_in_float32(tmp_path):
    settings = Settings(model=saved(tmp_path / "model", "llama"), lora_rank=0, **BRIEF)
    half = train(settings.replace(dtype="bfloat16"), tmp_path / "half")
    again = train(half.settings.replace(lora_rank=8, checkpoint=str(half.folder)), tmp_path / "on")
    for run in (half, again):
        assert any("trained in float32" in note for note in run.record["notices"])
    full = train(settings, tmp_path / "full")
    policies = [load_checkpoint(run.folder, half.settings) for run in (half, full)]
    assert {weight.dtype for weight in policies[0].parameters()} == {torch.float32}
    torch.testing.assert_close(*(policy.state_dict() for policy in policies), rtol=0, atol=0)


def test_the_library_too_trains_a_whole_model_in_float32():
    with pytest.warns(Note, match="trained in float32"):
        model = add_adapters(tiny_models.model("llama").bfloat16(), Settings(lora_rank=0))
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}


@pytest.fixture
def kernels_asked_for(monkeypatch):
    asked = []

    def get_kernel(name, *_, **__):
        asked.append(name)
        raise ValueError("no kernels here")

    monkeypatch.setattr(hub_kernels, "get_kernel", get_kernel)
    return asked


KERNEL = "kernels-community/attention"


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("llama", {"attn_implementation": KERNEL}),
        ("llama", {"attn_implementation": {"": KERNEL}}),
        ("llama", {"attn_implementation": "flash_attention_2"}),
        ("llama", {"_attn_implementation": KERNEL, "_attn_implementation_internal": KERNEL}),
        ("mixtral", {"experts_implementation": "sonicmoe", "_experts_implementation": "sonicmoe"}),
    ],
    ids=str,
)
def test_a_kernel_that_the_config_names_is_not_loaded(tmp_path, kernels_asked_for, kind, changes):
    usual, _ = open_model(saved(tmp_path, kind), None, "float32")
    edit_json(tmp_path / "config.json", **changes)
    model, _ = open_model(str(tmp_path), None, "float32")
    ids = torch.tensor([[5, 6, 7]])
    assert torch.equal(model(ids).logits, usual(ids).logits)
    assert kernels_asked_for == []


def test_a_kernel_that_one_layer_names_is_refused(tmp_path, kernels_asked_for):
    saved(tmp_path, "llama")
    edit_json(tmp_path / "config.json", per_layer_config={"0": {"_attn_implementation": KERNEL}})
    with pytest.raises(UserError, match="Cannot open"):
        open_model(str(tmp_path), None, "float32")
    assert kernels_asked_for == []


def test_the_stand_in_sees_what_a_plain_load_asks_for(tmp_path, kernels_asked_for):
    saved(tmp_path, "llama")
    edit_json(tmp_path / "config.json", attn_implementation=KERNEL)
    with pytest.raises(ValueError, match="no kernels here"):
        AutoModelForCausalLM.from_pretrained(tmp_path)
    assert kernels_asked_for == [KERNEL]


def test_a_kernel_that_a_sub_config_names_is_not_loaded(tmp_path, kernels_asked_for):
    saved(tmp_path, "fuyu")
    text = json.loads((tmp_path / "config.json").read_text())["text_config"]
    edit_json(
        tmp_path / "config.json",
        attn_implementation={"text_config": KERNEL},
        text_config=text | {"attn_implementation": KERNEL},
    )
    model, _ = open_model(str(tmp_path), None, "float32")
    assert model.config.text_config._attn_implementation == "sdpa"
    assert kernels_asked_for == []


@pytest.mark.parametrize(
    "changes", [{"quantization_config": {"quant_method": "mxfp4"}}, {"model_type": "rwkv"}], ids=str
)
def test_a_model_that_fetches_kernels_itself_is_refused(tmp_path, kernels_asked_for, changes):
    saved(tmp_path, "llama")
    edit_json(tmp_path / "config.json", **changes)
    with pytest.raises(UserError, match="may run kernels from the hub"):
        open_model(str(tmp_path), None, "float32")
    assert kernels_asked_for == []


@pytest.mark.parametrize(
    ("kind", "changes"),
    [("bert", {}), ("llama", {"is_causal": False}), ("llama", {"model_type": "distilbert"})],
    ids=str,
)
def test_a_model_that_is_no_decoder_is_refused(tmp_path, kind, changes):
    saved(tmp_path / "model", kind)
    edit_json(tmp_path / "model" / "config.json", **changes)
    with pytest.raises(UserError, match="Set model to an unquantised decoder"):
        train(Settings(model=str(tmp_path / "model"), **BRIEF), tmp_path / "run")


def test_mamba_is_refused_with_two_remedies_that_work(tmp_path):
    settings = Settings(model=saved(tmp_path / "model", "mamba"), **BRIEF)
    with pytest.raises(
        UserError, match="lora_modules to fewer, such as in_proj, or lora_rank to 0"
    ):
        train(settings, tmp_path / "refused")
    for name, value in {"lora_modules": "in_proj", "lora_rank": 0}.items():
        run = train(settings.replace(**{name: value}), tmp_path / name)
        assert run.updates["gradient_norm"].item() > 0


@pytest.fixture
def adapter(tmp_path):
    """An adapter as PEFT alone writes it, and the model that it makes of its base."""
    model = adapted_policy("llama").model
    model.peft_config["default"].base_model_name_or_path = saved(tmp_path / "base", "llama")
    model.save_pretrained(tmp_path / "adapter")
    return tmp_path / "adapter", model


@pytest.mark.parametrize("place", ["folder", "hub"])
def test_a_bare_adapter_is_refused_with_code_that_merges_it(
    adapter, downloaded, monkeypatch, tmp_path, place
):
    folder, adapted = adapter
    shutil.rmtree(downloaded / "snapshots" / OLD)
    shutil.copytree(folder, downloaded / "snapshots" / OLD)
    with pytest.raises(UserError, match="is a PEFT adapter") as refusal:
        locate(str(folder) if place == "folder" else "some/model@v1")
    monkeypatch.chdir(tmp_path)
    exec(str(refusal.value).partition("\n\n")[2], {})
    ids, (merged, _) = torch.tensor([[5, 6, 7]]), open_model("./merged", None, "float32")
    torch.testing.assert_close(merged(ids).logits, adapted(ids).logits, atol=1e-4, rtol=0)
    assert train(Settings(model="./merged", **BRIEF), "run").status == "finished"


def test_an_adapter_beside_its_base_is_not_silently_dropped(adapter, tmp_path):
    shutil.copytree(adapter[0], tmp_path / "base", dirs_exist_ok=True)
    with pytest.raises(UserError, match="is a PEFT adapter"):
        open_model(str(tmp_path / "base"), None, "float32")


@pytest.mark.parametrize("given", ["run", "run/checkpoint"])
def test_a_checkpoint_given_as_the_model_is_pointed_to_its_setting(tmp_path, given):
    save_checkpoint(adapted_policy("llama"), tmp_path / "run" / "checkpoint")
    with pytest.raises(UserError, match="Set `checkpoint` to it"):
        locate(str(tmp_path / given))
    run = train(Settings(checkpoint=str(tmp_path / given), **BRIEF), tmp_path / "again")
    assert run.status == "finished"
