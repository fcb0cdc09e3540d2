"""LCM's context encoder, its regime head and their offline warm-up. All reconstructed."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from fidelity.errors import UserError
from fidelity.policy.loading import seeded_torch
from fidelity.settings import Settings
from fidelity.tasks.lockstep import demonstrations

FORMAT = "1"
FEATURES, HIDDEN, LATENT = 256, 32, 8
WARMUP_STEPS, WARMUP_RATE = 300, 1e-2


def features(observations: Sequence[str]) -> Tensor:
    """How often each word occurs in one step's observations, with words hashed into slots."""
    slots = [zlib.crc32(word.encode()) % FEATURES for text in observations for word in text.split()]
    return torch.tensor(np.bincount(slots, minlength=FEATURES) / len(observations)).float()


def consistency_loss(earlier: Tensor, later: Tensor) -> Tensor:
    """Neighbouring windows nearly always share a configuration, so their latents should agree."""
    return (earlier - later).square().sum(dim=-1).mean()


class ContextModel(nn.Module):
    """A window's features become a latent of length 1, and the latent a guess at the regime."""

    def __init__(self, regimes: Sequence[str], seed: int = 0) -> None:
        super().__init__()
        self.regimes = list(regimes)
        with seeded_torch(seed, 1):  # so that the policy's dropout draws are left as they were
            self.encoder = nn.Sequential(
                nn.Linear(FEATURES, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, LATENT)
            )
            self.head = nn.Linear(LATENT, len(self.regimes), bias=False)
            nn.init.normal_(self.head.weight, std=0.02)

    def latent(self, windows: Tensor) -> Tensor:
        return nn.functional.normalize(self.encoder(windows), dim=-1)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.latent(windows))

    def save(self, path: str | Path) -> None:
        """Write a warm-up to a new safetensors file, which the setting `lcm_warmup` can name."""
        metadata = {"format": FORMAT, "regimes": json.dumps(self.regimes)}
        try:
            with Path(path).open("xb") as file:
                file.write(save(self.state_dict(), metadata))
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}. Give a new name.") from None

    @classmethod
    def load(cls, path: str | Path) -> "ContextModel":
        path = Path(path).expanduser()
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata()
            if metadata["format"] != FORMAT:
                raise ValueError("it has a newer format")
            model = cls(json.loads(metadata["regimes"]))
            model.load_state_dict(load_file(path))
        except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            advice = "Set lcm_warmup to fit, or to a file from ContextModel.save."
            raise UserError(f"{path} is not a saved warm-up ({error}). {advice}") from None
        return model


def warm_up(settings: Settings) -> ContextModel:
    """Fit encoder and head offline, on the teacher's steps, with the true regimes as labels."""
    steps = list(demonstrations(settings))
    names = [step[0].origin or step[0].configuration for step in steps]
    model = ContextModel(list(dict.fromkeys(names)))
    labels = torch.tensor([model.regimes.index(name) for name in names])
    seen = torch.stack([features([each.observation for each in step]) for step in steps])
    span = settings.context_steps
    windows = torch.stack([seen[max(0, t + 1 - span) : t + 1].mean(0) for t in range(len(seen))])
    earlier = (torch.arange(len(windows)) - span).clamp(min=0)
    optimizer = torch.optim.Adam(model.parameters(), lr=WARMUP_RATE)
    with seeded_torch(0, 1):
        for _ in range(WARMUP_STEPS):
            latents = model.latent(windows)
            loss = nn.functional.cross_entropy(model.head(latents), labels)
            optimizer.zero_grad()
            (loss + consistency_loss(latents[earlier], latents)).backward()
            optimizer.step()
    return model
