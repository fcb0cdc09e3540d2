"""Functions that live with the one chapter that uses them."""

import pytest

from chapter_cells import definitions
from fidelity.metrics import Trace
from fidelity.statistics.audits import Differences, judge
from fidelity_lab.book import page
from fidelity_lab.experiments.dials import Point


def test_one_fresh_run_outside_the_band_neither_confirms_nor_contradicts():
    said = [definitions("first_run").replicates(inside, 3) for inside in (3, 2, 1)]
    assert said == ["replicates", "is neither confirmed nor contradicted", "does not replicate"]


def test_thinning_averages_without_crossing_a_shift():
    thinned = definitions("your_own_run").thinned
    thin = thinned(Trace([1, 3, 5, 10, 20, 40], ["a"] * 3 + ["\x1b"] * 3), points=3)
    assert thin.rewards.tolist() == [2, 5, 10, 30]
    assert thin.configurations.tolist() == ["a", "a", "\\x1b", "\\x1b"]


@pytest.mark.parametrize(
    ("late", "said"),
    [
        (
            [2, 2.0002],
            "Mend it. The effect passed the margin with the delay at 1 (+2.000).",
        ),
        (
            [-2, -2.0002],
            "We found no rise where we expected one, with the delay from 0 to 1. A change that we "
            "did not predict passed the margin with the delay at 1 (-2.000).",
        ),
        ([0, 0.001], "We found no effect as large as the margin, with the delay from 0 to 1."),
        (
            [-3, 3],
            "We found no effect, with the delay from 0 to 1. Some intervals are too wide to rule "
            "one out.",
        ),
    ],
)
def test_a_dials_advice_is_given_only_if_its_effect_shows_up(monkeypatch, late, said):
    chapter, briefs = definitions("when_quirks_matter"), []
    judged = judge({0: Differences([0, 0.001], 1), 1: Differences(late, 1)})
    curves = {"gae": [Point(delay, [], [], each) for delay, each in judged.items()]}
    monkeypatch.setattr(chapter, "curves", curves, raising=False)
    monkeypatch.setattr(page, "finding", lambda id, sentence, brief: briefs.append(brief))
    chapter.dial_rule("gae", "the delay", 1, lambda delay: delay > 0, "Mend it.")
    assert briefs == [said]
