"""Functions that live with the one chapter that uses them."""

import pandas as pd
import pytest

from chapter_cells import definitions
from fidelity.metrics import Trace


def test_one_fresh_run_outside_the_band_neither_confirms_nor_contradicts():
    said = [definitions("first_run").replicates(inside, 3) for inside in (3, 2, 1)]
    assert said == ["replicates", "is neither confirmed nor contradicted", "does not replicate"]


def test_thinning_averages_without_crossing_a_shift():
    thinned = definitions("your_own_run").thinned
    thin = thinned(Trace([1, 3, 5, 10, 20, 40], ["a"] * 3 + ["\x1b"] * 3), points=3)
    assert thin.rewards.tolist() == [2, 5, 10, 30]
    assert thin.configurations.tolist() == ["a", "a", "\\x1b", "\\x1b"]


BEYOND, UNSETTLED = "beyond the margin", "not zero, size unsettled"
NO_CASE = "We found no delay at which it raises pay by more than the margin."


def effects(label, *rows):
    return pd.DataFrame(rows, columns=[label, "mean", "verdict"]).assign(measure="pay", at=1)


@pytest.mark.parametrize(
    ("mean", "verdict", "said"),
    [
        (2, BEYOND, "Mend it. It raises pay with the delay at 1."),
        (-2, BEYOND, f"{NO_CASE} At 1 it lowers pay."),
        (2, UNSETTLED, f"{NO_CASE} At 1 the effect is not zero, but its size is unsettled."),
        (-2, UNSETTLED, NO_CASE),
    ],
)
def test_advice_is_given_only_if_its_effect_is_beyond_the_margin(mean, verdict, said):
    curve = effects("delay", (0, 0.1, "within the margin"), (1, mean, verdict))
    assert definitions("when_quirks_matter").rule(+1, "Mend it.", curve, None, None) == said


@pytest.mark.parametrize(
    ("mean", "verdict", "said"),
    [
        (-2, BEYOND, "It carries over to `b`."),
        (-2, UNSETTLED, "It carries over in sign to `b`."),
        (2, BEYOND, "On `b` it raises pay."),
        (-2, "cannot tell", "It is not shown to carry over to `b`."),
    ],
)
def test_a_rule_gives_its_conditions_and_whether_it_carries_over(mean, verdict, said):
    curve, elsewhere = effects("scale", (1, -2, BEYOND)), effects("task", ("b", mean, verdict))
    crossed = effects("kl", (0.1, 2, BEYOND), (0.2, -1, UNSETTLED), (0.3, -2, BEYOND))
    assert (
        definitions("when_quirks_matter")
        .rule(-1, "", curve, crossed, elsewhere)
        .endswith(f"At 1 it does so with a KL weight of 0.3, and raises pay with 0.1. {said}")
    )


def test_what_matters_only_off_the_curve_is_said_without_advice():
    curve, elsewhere = effects("delay", (1, 2, "cannot tell")), effects("task", ("b", 2, BEYOND))
    crossed = effects("kl", (0.3, 2, "cannot tell"), (0.6, 2, BEYOND))
    said = definitions("when_quirks_matter").rule(+1, "Mend it.", curve, crossed, elsewhere)
    assert said == f"{NO_CASE} At 1 it does so with a KL weight of 0.6. It does on `b`."
