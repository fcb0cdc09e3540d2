"""From comparisons to their runs, with each side tuned if it is to be."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from fidelity.statistics import mean_reward
from fidelity_lab.experiments import design
from fidelity_lab.experiments.design import TUNING_SEEDS, Pair, Values
from fidelity_lab.runs.gathering import NotRecorded, Request, gather, only_recorded, seeded
from fidelity_lab.runs.run import Run

Key = TypeVar("Key")


class Sides(NamedTuple):
    changed: Sequence[Run]
    reference: Sequence[Run]


def requests_for(pairs: Iterable[Pair], seeds: int | None) -> list[Request]:
    """One for each number of seeds that the record has of them."""
    by_seeds: dict[int, dict[str, Values]] = {}
    for pair in pairs:
        by_seeds.setdefault(pair.seeds, {}).update({str(side): side for side in pair.sides})
    return [Request(variants, seeds, {}, recorded) for recorded, variants in by_seeds.items()]


def gather_pairs(
    pairs: Mapping[Key, Pair], seeds: int | None = None, keep: Sequence[str] = ()
) -> dict[Key, Sides]:
    """Both sides of each comparison, on the design's seeds unless `seeds` is given."""
    runs = {
        x.recorded: gather(x.variants, seeds, recorded=x.recorded, keep=keep)
        for x in requests_for(pairs.values(), seeds)
    }
    return {
        key: Sides(*(runs[pair.seeds][str(side)] for side in pair.sides))
        for key, pair in pairs.items()
    }


def all_recorded(pairs: Mapping[Key, Pair], seeds: int | None = None) -> bool:
    try:
        with only_recorded():
            return bool(gather_pairs(pairs, seeds))
    except NotRecorded:
        return False


class Tuning(NamedTuple):
    """One side of a comparison, and the points that it tries on the tuning seeds."""

    side: Values
    grid: list[Values]

    @property
    def request(self) -> Request:
        return Request({str(point): point for point in self.grid}, TUNING_SEEDS, self.side)

    def tried(self) -> list[tuple[Values, list[Run]]]:
        runs = gather(self.request.variants, TUNING_SEEDS, **self.side)
        return [(point, runs[str(point)]) for point in self.grid]

    def best(self) -> Values:
        """The point with the highest mean reward."""
        return max(self.tried(), key=lambda each: statistics.fmean(map(mean_reward, each[1])))[0]


def kl_tuning(side: Values) -> Tuning:
    return Tuning(side, design.kl_grid(seeded(side, 0).kl_weight))


def gae_tuning(side: Values) -> Tuning:
    return Tuning(side, design.gae_grid(seeded(side, 0).gamma))


def with_kl_tuned(pair: Pair) -> Pair:
    """Each side at its own best KL weight."""
    changed, reference = (kl_tuning(side).best() for side in pair.sides)
    return pair.under(**reference)._replace(change={**pair.change, **changed})


def with_gae_tuned(pair: Pair) -> Pair:
    """GAE at its best `gamma` and `lam`. The degenerate side has neither to tune."""
    best: dict[str, Any] = gae_tuning(pair.sides[0]).best()
    return pair._replace(change={**pair.change, **best})


def tuned_in_the_design(task: str) -> list[Pair]:
    if task not in design.AUDITED:
        return []
    audit = design.audit(task)
    retuned = [with_kl_tuned(audit[name]) for name in design.FOUR if task == design.TICKETS]
    return [with_gae_tuned(audit["gae"]), *retuned]
