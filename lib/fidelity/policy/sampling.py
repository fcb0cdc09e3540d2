"""Drawing responses, a token for every row at a time."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fidelity.errors import Diverged

# Takes the ids that the cache lacks, the mask of all ids, a count of positions, and the cache.
# Gives the log-probabilities at that many final positions, and the new cache or None.
Predict = Callable[[Tensor, Tensor, int, Any], tuple[Tensor, Any]]


def draw_tokens(
    predict: Predict,
    ids: Tensor,
    prompt_mask: Tensor,
    expected: Sequence[int | None],
    generator: torch.Generator,
) -> Iterator[list[int]]:
    """Every row's next token, for as long as asked.

    One pass also reads the tokens that are `expected` next, and so serves several draws. Each is
    still drawn, and the first surprise discards the rest, so the distribution is unchanged.
    """
    cache, cached = None, 0
    while True:
        written = ids.shape[1] - prompt_mask.shape[1]
        guesses = list(itertools.takewhile(lambda token: token is not None, expected[written:]))
        unread = torch.cat([ids[:, cached:], ids.new_tensor(guesses).expand(len(ids), -1)], dim=1)
        mask = nn.functional.pad(prompt_mask, (0, written + len(guesses)), value=True)
        log_probs, cache = predict(unread, mask, len(guesses) + 1, cache)
        cached = 0 if cache is None else mask.shape[1]
        for totals, guess in zip(_running_totals(log_probs), [*guesses, None], strict=True):
            uniform = torch.rand(len(ids), 1, generator=generator, dtype=torch.float64)
            column = torch.searchsorted(totals, uniform * totals[:, -1:], right=True)
            ids, drawn = torch.cat([ids, column.to(ids.device)], dim=1), column.flatten().tolist()
            yield drawn
            if guess is not None and set(drawn) != {guess}:  # the cache now holds a wrong token
                cache, cached, expected = None, 0, []
                break


def until_ended(
    columns: Iterator[list[int]], rows: int, end_tokens: Collection[int], limit: int
) -> list[list[int]]:
    """Each row's tokens, up to and with its first end token, or up to the limit."""
    responses: list[list[int]] = [[] for _ in range(rows)]
    going = list(range(rows))
    for tokens in itertools.islice(columns, limit):
        for row in going:
            responses[row].append(tokens[row])
        going = [row for row in going if tokens[row] not in end_tokens]
        if not going:
            break
    return responses


def _running_totals(log_probs: Tensor) -> Tensor:
    """Cumulative probabilities on the CPU, as [positions, rows, vocabulary]."""
    totals = log_probs.cpu().double().transpose(0, 1).contiguous().exp().cumsum(dim=-1)
    if not totals[..., -1].isfinite().all():
        raise Diverged("The policy diverged: its probabilities are not finite.")
    return totals
