"""The embedded model: a tiny Qwen3, with a tokenizer made from the teacher's text."""

from collections.abc import Iterable
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

END, UNKNOWN = "<|end|>", "<|unknown|>"
# As in Qwen's vocabulary, each think tag is one token and JSON opens with `{"`.
PIECES = r'</?think>|\{"|"\}|\w+": "| ?[^\s"<{}]+\n?|[\s\S]'

# Reconstructed. Qwen has no attention dropout unless asked, and with the usual initializer_range
# of 0.02 the adapters have too little to work with.
ARCHITECTURE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "head_dim": 16,
    "attention_dropout": 0.1,
    "initializer_range": 0.2,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": False,
}
# Qwen3's own defaults. The written-out forward pass implements nothing else.
PLAIN = {"attention_bias": False, "hidden_act": "silu", "layer_types": ["full_attention"]}


def embedded_tokenizer(texts: Iterable[str]) -> Any:
    """A tokenizer whose tokens are the words of these texts."""
    splitter = pre_tokenizers.Split(Regex(PIECES), behavior="isolated")
    words = {word for text in set(texts) for word, _ in splitter.pre_tokenize_str(text)}
    vocabulary = [END, UNKNOWN, *sorted(words - {END, UNKNOWN})]
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(vocabulary)}, UNKNOWN))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.Fuse()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END, unk_token=UNKNOWN)


def is_embedded(model: Any) -> bool:
    """Whether a model has the embedded one's shape, parts and precision, whatever its weights."""
    config = model.config
    return (
        config.model_type == "qwen3"
        and model.dtype == torch.float32
        and all(getattr(config, name) == value for name, value in (ARCHITECTURE | PLAIN).items())
        and config.rope_parameters["rope_type"] == "default"
    )


def embedded_model(tokenizer: Any) -> Any:
    """An untrained model for that tokenizer."""
    end = tokenizer.eos_token_id
    config = Qwen3Config(vocab_size=len(tokenizer), eos_token_id=end, **ARCHITECTURE)
    return Qwen3ForCausalLM(config)
