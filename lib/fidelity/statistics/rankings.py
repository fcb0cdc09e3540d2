"""Orders of merit, and how much of an order the seeds support."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fidelity.statistics.intervals import paired_difference

Pair = tuple[str, str]


@dataclass(frozen=True)
class Ranking:
    """Names by their mean over seeds, highest first."""

    means: dict[str, float]
    separated: list[Pair]
    """Each (better, worse) whose paired interval excludes zero."""

    @property
    def pairs(self) -> list[Pair]:
        return list(itertools.combinations(self.means, 2))

    def __str__(self) -> str:
        levels = itertools.groupby(self.means, key=self.means.__getitem__)
        return " > ".join(" = ".join(tied) for _, tied in levels)


def rank(by_seed: Mapping[str, Sequence[float]]) -> Ranking:
    """Rank names by one score from each seed, with the seeds in the same order for all."""
    means = {name: statistics.fmean(scores) for name, scores in by_seed.items()}
    order = sorted(means, key=lambda name: -means[name])
    separated = [
        (better, worse)
        for better, worse in itertools.combinations(order, 2)
        if paired_difference(by_seed[better], by_seed[worse]).excludes_zero
    ]
    return Ranking({name: means[name] for name in order}, separated)


def swaps(first: Ranking, second: Ranking) -> list[Pair]:
    """The (better, worse) pairs of one ranking whose means the other puts the other way round."""
    return [
        (a, b)
        for a, b in first.pairs
        if first.means[a] > first.means[b] and second.means[a] < second.means[b]
    ]


def reversals(first: Ranking, second: Ranking) -> list[Pair]:
    """The swaps that the seeds support under both rankings."""
    return [(a, b) for a, b in first.separated if (b, a) in second.separated]
