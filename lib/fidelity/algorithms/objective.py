"""The terms of PPO's loss. Tensors are [rows, tokens] unless a comment says otherwise."""

import math

import torch
from torch import Tensor


def gated_mean(values: Tensor, gate: Tensor) -> Tensor:
    """Each row's mean over its gated tokens, or 0 if it has none."""
    return torch.where(gate, values, 0).sum(dim=1) / gate.sum(dim=1).clamp(min=1)


def finite_exp(x: Tensor) -> Tensor:
    """`exp`, held just short of overflow: the clip's zero gradient times infinity would be NaN."""
    limit = int(math.log(torch.finfo(x.dtype).max))  # 88 in float32
    # The gradient still flows past the limit, so a run that the clip does not save still diverges.
    return torch.where(x > limit, limit + (x - x.detach()), x).exp()


def importance_ratio(log_ratio: Tensor, gate: Tensor, ratio: str) -> Tensor:
    """How much likelier the response has become: [rows, 1], or one figure for each token."""
    if ratio == "sequence_mean":
        return finite_exp(gated_mean(log_ratio, gate))[:, None]
    return finite_exp(torch.where(gate, log_ratio, 0))


def clipped_objective(ratio: Tensor, advantages: Tensor, gate: Tensor, clip: float) -> Tensor:
    """PPO's objective, to be maximised: a mean over gated tokens, then over responses."""
    advantage = advantages[:, None]  # [rows, 1]
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    return gated_mean(gain, gate).mean()


def clip_fraction(ratio: Tensor, advantages: Tensor, gate: Tensor, clip: float) -> Tensor:
    """The share of gated tokens whose gradient the clip removes."""
    advantage = advantages[:, None]
    fires = ((ratio > 1 + clip) & (advantage > 0)) | ((ratio < 1 - clip) & (advantage < 0))
    return (fires & gate).sum() / gate.sum().clamp(min=1)


def forward_kl(start: Tensor, current: Tensor, mask: Tensor) -> Tensor:
    """KL(start || current) a token, from log-probabilities of shape [rows, tokens, vocabulary]."""
    return gated_mean((start.exp() * (start - current)).sum(dim=-1), mask).mean()
