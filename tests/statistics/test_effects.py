from types import SimpleNamespace

import pytest

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity.settings import Settings
from fidelity.statistics import Contrast, audit, effect, mean_reward
from fidelity.statistics.audits import Differences, judge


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


def judged(*contrast, **options):
    return audit({0: Contrast(*contrast, **options)})[0]


def test_one_seed_settles_nothing_however_large_the_change():
    assert judged(runs([1.0]), runs([0.0])).verdict == "cannot tell"


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize(("steps", "verdict"), [(3, "cannot tell"), (4, "within the margin")])
def test_equal_runs_are_an_identity_only_if_an_update_could_have_parted_them(steps, verdict, seeds):
    same = runs(*[[0.1] * steps] * seeds)
    found = judged(same, same)
    assert (found.verdict, found.identical) == (verdict, steps > 3)


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_a_difference_that_is_no_number_is_refused_by_its_place(bad):
    sides = runs([0.1], [0.2], [0.3]), runs([0.0], [0.0], [0.0])
    with pytest.raises(UserError, match=r"Value 2 of 3 is nan, and every seed needs a finite one"):
        judged(*sides, measure=lambda run: bad if run.settings.seed == 1 else 0.0)
    with pytest.raises(UserError, match=f"Value 3 of 3 is {bad}"):
        judge({"a": Differences([0.1, 0.2, bad], margin=0.01)})


def test_equal_means_are_not_identical_traces():
    assert not effect(runs([0.1, 0.3]), runs([0.3, 0.1])).identical


def test_another_measure_and_margin_are_used():
    changed, reference = runs([0.0, 0.5], [0.0, 0.5]), runs([0.25, 0.25], [0.25, 0.25])

    def last(run):
        return run.trace.rewards[-1]

    assert effect(changed, reference, last).difference.mean == 0.25
    assert judged(changed, reference, last).verdict == "beyond the margin"
    assert judged(changed, reference, last, margin=0.3).verdict == "within the margin"


def test_lists_of_unequal_length_are_not_paired():
    with pytest.raises(UserError, match="seed by seed"):
        effect(runs([0.1], [0.2]), runs([0.1]))


def test_crossed_seeds_are_not_paired():
    with pytest.raises(UserError, match=r"\[1, 0\], the other \[0, 1\]"):
        effect(runs([0.1], [0.2])[::-1], runs([0.1], [0.2]))
