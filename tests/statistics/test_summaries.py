import math

import pytest

from fidelity.metrics import Trace
from fidelity.metrics.protocol import Time
from fidelity.statistics.summaries import Times, summarise, time_ratio


def trace(origins=None, **occurrences):
    rewards = [reward for each in occurrences.values() for reward in each]
    labels = [label for label, each in occurrences.items() for _ in each]
    return Trace(rewards, labels, origins=origins)


def ended(*by_seed):
    return Times([[Time(steps, False) for steps in times] for times in by_seed])


def test_configurations_are_averaged_within_a_seed_and_seeds_are_the_sample():
    def seed(lift):
        a, b = [0.0 + lift, 0.2 + lift], [0.3 + lift, 0.3 + lift, 0.6 + lift]
        return trace({"again": "a"}, a=a, b=b, again=[0.4, 0.4])

    found = summarise([seed(0.0), seed(0.3)], upper_bound=1.0)

    # The seeds' rewards are 0.3 and 0.5, and t on one degree of freedom is 12.706.
    assert found.reward.seeds == 2
    assert (found.reward.mean, found.reward.high) == pytest.approx((0.4, 0.4 + 1.27062))
    assert found.forgetting.mean == pytest.approx((-0.3 + 0.0) / 2)
    assert found.stability.mean == pytest.approx((0.02 + 0.03 + 0.0) / 3)
    assert found.gap.mean == pytest.approx((0.6 + 0.4) / 2)


def test_a_revisit_under_its_own_label_does_not_count_twice():
    rewards, labels = [1.0, 0.5, 0.0, 0.5], ["a", "b", "again", "b"]
    found = summarise([Trace(rewards, labels, origins={"again": "a"})])
    assert found.forgetting.mean == (1.0 + 0.0) / 2


def test_a_metric_that_does_not_exist_is_none():
    found = summarise([trace(a=[0.1], b=[0.2])])
    assert (found.forgetting, found.stability, found.gap) == (None, None, None)


def test_a_censored_time_enters_at_the_cap_and_is_counted():
    never = trace(a=[0.0], b=[0.0, 1.0, 1.0], c=[0.1] * 5)
    always = trace(a=[0.0], b=[0.5] * 3, c=[0.0, 0.0, 0.0, 0.0, 2.5])
    found = summarise([never, always], anchor="ceiling", upper_bound=1.0)
    for times in (found.adaptation, found.recovery):
        assert times.by_seed == [[(2, False), (5, True)], [(1, False), (5, False)]]
        assert times.tally == "1 of 4"
        assert times.seed_means == [3.5, 3.0]
        assert times.shown.mean == 3.25


def test_times_that_all_failed_show_no_mean():
    found = summarise([trace(a=[0.0], b=[0.1] * 40)], anchor="ceiling", upper_bound=1.0)
    assert found.adaptation.shown == "not in 40 steps"
    assert summarise([trace(a=[0.1])]).adaptation.shown == "no shift"


def test_rewards_never_positive_censor_the_segment_anchor_alone():
    losing = [trace(a=[0.0], b=[-0.1] * 3)]
    found = summarise(losing)
    assert (found.adaptation.pooled, found.never_positive) == ([(3, True)], 1)
    assert found.recovery.pooled == [(1, False)]
    assert summarise(losing, anchor="ceiling", upper_bound=-1.0).adaptation.pooled == [(1, False)]


def test_a_ratio_is_a_geometric_mean_of_paired_seeds():
    found = time_ratio(ended([5, 15], [8, 8]), ended([20, 20], [60, 68]))
    half = 12.7062 * math.log(2)  # the logarithms of 1/2 and 1/8 lie log 2 from their mean
    assert found.mean == pytest.approx(0.25)
    assert math.log(found.low) == pytest.approx(math.log(0.25) - half, rel=1e-5)
    assert math.log(found.high) == pytest.approx(math.log(0.25) + half, rel=1e-5)
    assert time_ratio(ended([3]), ended([6])).low is None


def test_there_is_no_ratio_against_times_that_never_ended():
    capped = Times([[Time(40, True)]])
    assert time_ratio(ended([20]), capped) is None
    assert time_ratio(capped, ended([20])) is None
