import huggingface_hub
import pytest
import torch
from peft.tuners.lora import LoraLayer
from tokenizers.processors import TemplateProcessing

from fidelity.errors import UserError
from fidelity.policy.loading import add_adapters, seeded_torch
from fidelity.policy.pretrained import open_model
from fidelity.policy.prompt import INSTRUCTION, prompt_ids
from fidelity.settings import Settings
from fidelity_lab.runs.models import locate
from policy import tiny_models
from policy.tiny_models import CHAT, edit_json, saved


def adapted_names(model):
    return {n.rpartition(".")[2] for n, m in model.named_modules() if isinstance(m, LoraLayer)}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_local_folder_opens_in_the_precision_asked_for_not_the_one_saved(tmp_path, dtype):
    original = tiny_models.model("llama").bfloat16()
    original.save_pretrained(tmp_path)
    tiny_models.tokenizer().save_pretrained(tmp_path)
    model, _ = open_model(str(tmp_path), None, dtype)
    assert {p.dtype for p in model.parameters()} == {getattr(torch, dtype)}
    assert torch.equal(model.lm_head.weight.float(), original.lm_head.weight.float())


def test_a_local_folder_is_pinned_by_its_contents(tmp_path):
    before = locate(saved(tmp_path, "gpt2"))
    assert locate(str(tmp_path)) == before
    edit_json(tmp_path / "config.json", attn_pdrop=0.3)
    assert locate(str(tmp_path))["contents"] != before["contents"]


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    for folder in (tmp_path, tmp_path / "missing"):
        with pytest.raises(UserError, match="not a model folder"):
            locate(str(folder))


def test_damaged_weights_are_refused(tmp_path):
    folder = saved(tmp_path, "gpt2")
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="Cannot open"):
        open_model(folder, None, "float32")


def test_a_name_that_the_hub_cannot_supply_is_an_error_and_never_another_model(monkeypatch):
    def out_of_reach(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", out_of_reach)
    with pytest.raises(UserError, match="Cannot get the model 'some/model'"):
        locate("some/model")


@pytest.fixture
def with_own_code(tmp_path, monkeypatch):
    """A model folder whose code leaves a file if it is run, and a user who would say yes to it."""
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    folder, mark = tmp_path / "model", tmp_path / "was_run"
    saved(folder, "gpt2")
    (folder / "own.py").write_text(f"open({str(mark)!r}, 'w').close()\n")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_json(folder / "config.json", auto_map=classes)
    edit_json(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": [None, "own.Words"]})
    return folder, mark


def test_a_model_that_needs_its_own_code_is_refused(with_own_code):
    folder, mark = with_own_code
    edit_json(folder / "config.json", model_type="its_own")
    with pytest.raises(UserError, match="never runs a model's code"):
        open_model(str(folder), None, "float32")
    assert not mark.exists()


def test_a_known_architecture_opens_without_the_code_that_it_offers(with_own_code):
    folder, mark = with_own_code
    model, _ = open_model(str(folder), None, "float32")
    assert type(model).__name__ == "GPT2LMHeadModel"
    assert not mark.exists()


@pytest.mark.parametrize(
    ("kind", "modules", "expected"),
    [
        ("llama", None, {"q_proj", "v_proj", "o_proj", "down_proj"}),
        ("gpt2", None, {"c_attn", "c_proj", "c_fc"}),
        ("llama", "k_proj, up_proj", {"k_proj", "up_proj"}),
        ("gpt2", "c_attn", {"c_attn"}),
    ],
)
def test_fresh_adapters_go_where_they_should_and_change_nothing(kind, modules, expected):
    model, ids = tiny_models.model(kind), torch.tensor([[5, 6, 7]])
    before = model(ids).logits
    adapted = add_adapters(model, Settings(lora_modules=modules)).eval()
    assert adapted_names(adapted) == expected
    assert all(("lora_" in name) == p.requires_grad for name, p in adapted.named_parameters())
    assert torch.equal(adapted(ids).logits, before)


def test_a_module_that_the_model_lacks_is_refused_with_those_that_it_has():
    with pytest.raises(UserError, match="'q_proj'; this model has c_attn"):
        add_adapters(tiny_models.model("gpt2"), Settings(lora_modules="q_proj"))


def test_rank_zero_trains_every_weight():
    model = add_adapters(tiny_models.model("gpt2"), Settings(lora_rank=0))
    assert not adapted_names(model)
    assert all(p.requires_grad for p in model.parameters())


NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (None, "<|end|>ticket\n"),
        (CHAT, f"[system]{INSTRUCTION}[user]ticket[assistant]"),
        (NO_SYSTEM + CHAT, "[user]ticket[assistant]"),
        ("<|end|>" + NO_SYSTEM + CHAT, "<|end|>[user]ticket[assistant]"),
    ],
    ids=["no template", "template", "no system message", "its own opening token"],
)
def test_the_prompt_follows_the_chat_template_and_opens_only_once(template, expected):
    tokenizer = tiny_models.tokenizer(template)
    opening = TemplateProcessing("<|end|> $A", special_tokens=[("<|end|>", 0)])
    tokenizer.backend_tokenizer.post_processor = opening
    assert tokenizer.decode(prompt_ids(tokenizer, "ticket")) == expected


def test_seeded_torch_repeats_and_gives_back_what_it_borrowed():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with seeded_torch(7, threads + 1):
        assert torch.get_num_threads() == threads + 1
        drawn = torch.rand(3)
    assert torch.equal(drawn, torch.rand(3, generator=tiny_models.generator(7)))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads
