"""Opening a pretrained model from the hub or from a folder."""

import functools
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import find_adapter_config_file

from fidelity.errors import UserError, only_an_adapter

ANOTHER = "Set model to an unquantised decoder, such as distilbert/distilgpt2, or to `embedded`."
# Kernels from the hub are remote code too. None overrides any that config.json names, at any depth.
NO_KERNELS = {"use_kernels": False, "attn_implementation": None, "experts_implementation": None}


@functools.cache
def quieten() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def open_model(name: str, revision: str | None, dtype: str) -> tuple[Any, Any]:
    """A model and its tokenizer. Code that comes with a model is never run."""
    quieten()
    options = {"revision": revision, "trust_remote_code": False}
    try:
        if find_adapter_config_file(name, revision=revision):  # fresh adapters would replace it
            raise only_an_adapter(name, revision)
        config = AutoConfig.from_pretrained(name, **options)
        if _brings_kernels(config):
            raise UserError(
                f"{name} is quantised or an RWKV, so opening it may run kernels from the hub, "
                f"which Fidelity never does. {ANOTHER}"
            )
        model, found = AutoModelForCausalLM.from_pretrained(
            name, dtype=getattr(torch, dtype), output_loading_info=True, **NO_KERNELS, **options
        )
        if not _writes_forwards(model):
            raise UserError(
                f"{name} is a {config.model_type} model, which does not write from left to right "
                f"with a cache, as a policy must. {ANOTHER}"
            )
        if found["missing_keys"]:  # they would be filled with random numbers
            raise ValueError(f"its files lack the weight {min(found['missing_keys'])}")
        return model, AutoTokenizer.from_pretrained(name, **options)
    except UserError:
        raise
    except Exception as error:  # each file format has errors of its own
        cause = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            cause = f"it needs code of its own, and Fidelity never runs a model's code. {ANOTHER}"
        elif cause.startswith("Unrecognized configuration class"):
            cause = f"it is a {config.model_type} model. {ANOTHER}"
        raise UserError(f"Cannot open {name} as a causal language model: {cause}") from None


def _brings_kernels(config: Any) -> bool:
    parts = (config, config.get_text_config(decoder=True))
    quantised = any(getattr(part, "quantization_config", None) for part in parts)
    return quantised or config.model_type == "rwkv"


@torch.no_grad()
def _writes_forwards(model: Any) -> bool:
    """An encoder such as BERT opens as a causal model too, but keeps no cache."""
    config = model.config.get_text_config(decoder=True)
    both_ways = getattr(config, "use_bidirectional_attention", None) in (True, "all")
    if both_ways or getattr(config, "is_causal", None) is False:
        return False
    output = model(input_ids=torch.zeros(1, 2, dtype=torch.long), use_cache=True)
    return any(name in output for name in ("cache", "past_key_values"))
