from types import SimpleNamespace

import pytest

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity.settings import Settings
from fidelity.statistics import Effect, Interval, effect, mean_reward


def runs(*rewards):
    """One stand-in run for each list of rewards."""
    return [
        SimpleNamespace(trace=Trace(each, ["a"] * len(each)), settings=Settings(seed=seed))
        for seed, each in enumerate(rewards)
    ]


def test_mean_reward_is_over_every_step():
    assert mean_reward(runs([0.0, 0.25, 0.5, 1.0])[0]) == 0.4375


def test_the_interval_is_of_differences_seed_by_seed():
    found = effect(runs([0.11], [0.52], [0.93]), runs([0.1], [0.5], [0.9])).difference
    half = 4.302653 * 0.01 / 3**0.5  # Student's t on two degrees of freedom
    assert (found.mean, found.low, found.high) == pytest.approx((0.02, 0.02 - half, 0.02 + half))
    assert found.seeds == 3


@pytest.mark.parametrize(
    ("low", "high", "verdict", "words"),
    [
        (0.02, 0.04, "changes the result", "X raises the mean reward: +0.030 [+0.020, +0.040]"),
        (-0.02, -0.002, "changes the result", "X lowers the mean reward"),
        (0.002, 0.008, "does not", "by less than 0.01"),
        (-0.01, 0.01, "does not", "by less than 0.01"),
        (-0.004, 0.03, "too few seeds to tell", "that these seeds can show"),
        (0.0, 0.03, "too few seeds to tell", "that these seeds can show"),
        (-0.011, 0.001, "too few seeds to tell", "3 paired seeds"),
    ],
)
def test_the_verdict_and_its_sentence_follow_the_margin(low, high, verdict, words):
    found = Effect(Interval((low + high) / 2, low, high, 3), margin=0.01, identical=False)
    assert found.verdict == verdict
    assert words in found.sentence("X")


def test_one_seed_settles_nothing_however_large_the_change():
    found = effect(runs([1.0]), runs([0.0]))
    assert found.verdict == "too few seeds to tell"
    assert "+1.000 on one seed" in found.sentence("X")


def test_identical_traces_need_no_interval():
    found = effect(runs([0.1, 0.3]), runs([0.1, 0.3]))
    assert found.verdict == "does not"
    assert "identical on the one seed" in found.sentence("X")


def test_equal_means_are_not_identical_traces():
    assert not effect(runs([0.1, 0.3]), runs([0.3, 0.1])).identical


def test_another_measure_and_margin_are_used():
    changed, reference = runs([0.0, 0.5], [0.0, 0.5]), runs([0.25, 0.25], [0.25, 0.25])

    def last(run):
        return run.trace.rewards[-1]

    assert effect(changed, reference, last).difference.mean == 0.25
    assert effect(changed, reference, last).verdict == "changes the result"
    assert effect(changed, reference, last, margin=0.3).verdict == "does not"


def test_lists_of_unequal_length_are_not_paired():
    with pytest.raises(UserError, match="seed by seed"):
        effect(runs([0.1], [0.2]), runs([0.1]))


def test_crossed_seeds_are_not_paired():
    with pytest.raises(UserError, match=r"\[1, 0\], the other \[0, 1\]"):
        effect(runs([0.1], [0.2])[::-1], runs([0.1], [0.2]))
