"""Opening a pretrained model from the hub or from a folder."""

import functools
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from fidelity.errors import UserError


@functools.cache
def quieten() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def open_model(name: str, revision: str | None, dtype: str) -> tuple[Any, Any]:
    """A model and its tokenizer. Code that comes with a model is never run."""
    quieten()
    options = {"revision": revision, "trust_remote_code": False}
    try:
        # Kernels from the hub are remote code too.
        model, found = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=getattr(torch, dtype),
            use_kernels=False,
            output_loading_info=True,
            **options,
        )
        if found["missing_keys"]:  # they would be filled with random numbers
            raise ValueError(f"its files lack the weight {min(found['missing_keys'])}")
        return model, AutoTokenizer.from_pretrained(name, **options)
    except Exception as error:  # each file format has errors of its own
        cause = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, and Fidelity never runs a model's code"
        raise UserError(f"Cannot open {name} as a causal language model: {cause}") from None
