"""When each behaviour matters: the design's curves and trials, with a reader's values."""

from collections.abc import Mapping, Sequence
from typing import Any

from fidelity.errors import UserError, unknown_name
from fidelity_lab.experiments import design
from fidelity_lab.experiments.design import DIALS, Pair
from fidelity_lab.experiments.pairs import Sides, gather_pairs, requests_for
from fidelity_lab.runs.gathering import forecast, merged

Experiment = tuple[str, str]
"""Its kind, which is `curve`, `crossed`, `trial` or `elsewhere`, and its dial."""


def turn_dials(
    seeds: int | None = None,
    steps_per_configuration: int = 120,
    values: Mapping[str, Sequence[float]] | None = None,
    settings: Mapping[str, Any] | None = None,
    retune: bool = True,
) -> dict[Experiment, dict[Any, Sides]]:
    """The comparisons of each experiment. Without `retune` there are only the curves.

    `values` replaces some curves'. `settings` are for both sides, unless an experiment sets them.
    """
    shared = {**(settings or {}), "steps_per_configuration": steps_per_configuration}
    wanted = {
        experiment: {key: x._replace(shared=merged(shared, x.shared)) for key, x in pairs.items()}
        for experiment, pairs in (_curves(values or {}) | (_further() if retune else {})).items()
    }
    forecast([x for pairs in wanted.values() for x in requests_for(pairs.values(), seeds)])
    return {experiment: gather_pairs(pairs, seeds) for experiment, pairs in wanted.items()}


def _curves(values: Mapping[str, Sequence[float]]) -> dict[Experiment, dict[Any, Pair]]:
    for name, own in values.items():
        if name not in DIALS:
            raise unknown_name("curve", name, DIALS)
        if not own:
            raise UserError(f"The curve {name} has no values. Give one or more.")
    return {
        ("curve", name): {x: dial.at(x) for x in sorted(set(values.get(name, dial.values)))}
        for name, dial in DIALS.items()
    }


def _further() -> dict[Experiment, dict[Any, Pair]]:
    found: dict[Experiment, dict[Any, Pair]] = {}
    for name in design.CROSSED:
        found["crossed", name] = design.sensitivity(name)
    for name, dial in DIALS.items():
        found["elsewhere", name] = {dial.other_task: design.on_another_task(name)}
    found["trial", "ratio"] = design.RATIO_TRIAL
    found["trial", "behaviour_pass"] = {
        (rate, where): pair
        for rate in design.DROPOUT_APART
        for where, pair in design.dropout_apart(rate).items()
    }
    return found
