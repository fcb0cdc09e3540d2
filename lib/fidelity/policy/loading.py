"""Readying a model: its seed, its device and its adapters."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers.pytorch_utils import Conv1D

from fidelity.errors import UserError
from fidelity.settings import Settings

LORA_MODULES = ("q_proj", "v_proj", "o_proj", "down_proj")
_torch_in_use = threading.RLock()


@contextmanager
def seeded_torch(seed: int, threads: int) -> Iterator[None]:
    """Borrow torch's global generator and thread count, which dropout and rounding depend on."""
    with _torch_in_use, torch.random.fork_rng(range(torch.cuda.device_count())):
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()) or (
        device.type == "mps" and not torch.backends.mps.is_available()
    ):
        raise UserError(f"There is no device {name} here. Set device to auto or cpu.")
    return device


def add_adapters(model: Any, settings: Settings) -> Any:
    """Wrap a model in fresh LoRA adapters, which at first change nothing."""
    if settings.lora_rank == 0:
        return model
    head = model.get_output_embeddings()
    linear = {
        name.rpartition(".")[2]: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and module is not head
    }
    targets = list(LORA_MODULES) if linear.keys() >= set(LORA_MODULES) else sorted(linear)
    if settings.lora_modules:
        targets = [name.strip() for name in settings.lora_modules.split(",")]
    if missing := [name for name in targets if name not in linear]:
        raise UserError(f"lora_modules has {missing[0]!r}; this model has {', '.join(linear)}.")
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.lora_rank,
        lora_alpha=2 * settings.lora_rank,
        lora_dropout=settings.lora_dropout,
        target_modules=targets,
        fan_in_fan_out=isinstance(linear[targets[0]], Conv1D),
    )
    return get_peft_model(model, config)
