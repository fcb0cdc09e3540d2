"""Small untrained models of real architectures, with a tokenizer of single bytes and no pad."""

import json

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from fidelity.policy import Policy
from fidelity.policy.loading import add_adapters, seeded_torch
from fidelity.settings import Settings

END = 0  # the id that the library pads with, too
CHAT = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
# An untrained model seldom opens JSON, so the gate is lifted.
ONE_UPDATE = {"copies": 2, "steps_per_configuration": 1, "epochs": 1, "action_tokens": "all"}


def tokenizer(chat_template=None):
    vocabulary = ["<|end|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    made = Tokenizer(models.BPE({token: i for i, token in enumerate(vocabulary)}, []))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=made, eos_token="<|end|>", chat_template=chat_template
    )


def model(kind, **changes):
    options = {"vocab_size": 257, "bos_token_id": END, "eos_token_id": END}
    options |= {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    options |= {"max_position_embeddings": 256, "initializer_range": 0.3}
    options |= {"tie_word_embeddings": False} | changes
    if kind != "gpt2":
        options |= {"intermediate_size": 32, "num_key_value_heads": 2}
    if kind == "jamba":
        options |= {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2}
    config = AutoConfig.for_model(kind, **options)
    with seeded_torch(0, 1):
        return AutoModelForCausalLM.from_config(config).eval()


def saved(folder, kind, chat_template=None):
    model(kind).save_pretrained(folder)
    tokenizer(chat_template).save_pretrained(folder)
    return str(folder)


def adapted_policy(kind, dtype=torch.float32, **options):
    """A policy whose adapters, unlike fresh ones, change what it says."""
    with seeded_torch(0, 1):
        settings = Settings(lora_modules="in_proj" if kind in ("mamba", "jamba") else None)
        policy = Policy(add_adapters(model(kind).to(dtype), settings), tokenizer(), **options)
        for weight in policy.trainable().values():
            torch.nn.init.normal_(weight, std=0.2)
    return policy.eval()


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
