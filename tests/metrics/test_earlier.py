import json
import math
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fidelity.errors import UserError
from fidelity.metrics import Trace
from fidelity.metrics.earlier import EarlierConventions, score_earlier
from fidelity_lab.book.chapters import Book
from support import ROOT

# Sixty-fourths sum exactly, so a plain loop and a rolling sum cannot part at a tie.
REWARDS = st.lists(st.integers(-8, 24).map(lambda n: n / 64), min_size=1, max_size=15)


def trace_of(*visits, origins=None):
    labels = [label for label, rewards in visits for _ in rewards]
    return Trace([r for _, rewards in visits for r in rewards], labels, origins=origins)


def shift_of(before, after, **conventions):
    return score_earlier(trace_of(("a", before), ("b", after)), **conventions).shifts[0]


def test_forgetting_is_negative_when_the_revisit_is_worse():
    trace = trace_of(("a", [1.0]), ("b", [0]), ("again", [0.4]), origins={"again": "a"})
    assert [x.forgetting for x in score_earlier(trace).per_regime.values()] == [-0.6, None, -0.6]


def test_no_forgetting_is_a_zero_without_a_sign():
    scores = score_earlier(trace_of(("a", [1]), ("b", [0]), ("a", [1])))
    assert str(scores.per_regime["a"].forgetting) == "0.0"


def test_adaptation_aims_at_the_rolling_mean_just_before_the_shift():
    # The target is 0.9 of 0.5, and the rolling means from the second step are 0.1, 0.3, 0.5.
    shift = shift_of([9, 0.4, 0.6], [0, 0.2, 0.4, 0.6, 0.6], rolling_window=2)
    assert (shift.level_before, shift.adaptation_speed) == (0.5, 4)


def test_the_same_rewards_adapt_after_a_poor_stretch_and_not_after_a_good_one():
    assert shift_of([0.1] * 5, [0.1] * 9).adaptation_speed == 5
    assert shift_of([0.3] * 5, [0.1] * 9).adaptation_speed is None


def test_recovery_asks_for_steadiness_at_any_level():
    assert shift_of([1], [0, 1, -5, -5, -5, 1], rolling_window=3).recovery_time == 5
    assert shift_of([1], [0.9, 1.1] * 5).recovery_time is None


def test_a_variance_on_the_threshold_is_not_under_it():
    conventions = {"rolling_window": 2, "variance_threshold": 0.5}
    assert shift_of([1], [0, 1, 0], **conventions).recovery_time is None


def test_stability_is_the_deviation_at_the_end_of_the_last_occurrence():
    trace = trace_of(("a", [5, 0, 5]), ("b", [0]), ("a", [9, 1, 2, 3]))
    a, b = score_earlier(trace, trailing_window=3).per_regime.values()
    assert (a.stability, b.stability) == (1, None)


def test_a_window_shorter_than_the_rolling_one_is_used_whole():
    two, one = shift_of([0.3], [0.3, 0.3]), shift_of([0.3], [0.3])
    assert (two.adaptation_speed, two.recovery_time) == (2, 2)
    assert (one.adaptation_speed, one.recovery_time) == (1, None)


def test_the_search_runs_past_the_next_shift_unless_told_to_stop():
    trace = trace_of(("a", [1] * 5), ("b", [0] * 6), ("c", [1] * 6))
    on, stopped = score_earlier(trace).shifts[0], score_earlier(trace, window="segment").shifts[0]
    assert (on.adaptation_speed, on.window_length) == (11, 12)
    assert (stopped.adaptation_speed, stopped.window_length) == (None, 6)


def test_a_huge_reward_does_not_haunt_the_windows_after_it():
    shift = shift_of([0.3], [-1e12, 0.1, 0.5, 0.1, 0.5, 0.1, 0.3, 0.3, 0.3], rolling_window=3)
    assert (shift.adaptation_speed, shift.recovery_time) == (5, 9)


@given(REWARDS, REWARDS, st.integers(2, 6), st.sampled_from([0.001, 0.011]))
def test_it_agrees_with_a_plain_loop(before, after, width, threshold):
    size = min(width, len(after))
    windows = {k: after[k - size : k] for k in range(size, len(after) + 1)}
    target = 0.9 * statistics.mean(before[-width:])
    regained = [k for k, rows in windows.items() if statistics.mean(rows) >= target]
    steady = [
        k for k, rows in windows.items() if size > 1 and statistics.variance(rows) < threshold
    ]

    conventions = {"rolling_window": width, "trailing_window": width}
    trace = trace_of(("a", before), ("b", after))
    scores = score_earlier(trace, variance_threshold=threshold, **conventions)
    assert scores.shifts[0].adaptation_speed == min(regained, default=None)
    assert scores.shifts[0].recovery_time == min(steady, default=None)
    if size > 1:
        assert math.isclose(scores.per_regime["b"].stability, statistics.stdev(after[-width:]))


def test_scores_survive_json_and_carry_their_constants():
    trace = Trace([1, 0, 1], ["a", "b", "a"], steps=[10, 20, 30])
    plain = score_earlier(trace, rolling_window=3).to_dict()
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain
    assert [shift["shift_step"] for shift in plain["shifts"]] == [20, 30]
    assert (plain["settings"]["rolling_window"], plain["settings"]["window"]) == (3, "post_shift")


def test_the_chapter_starts_from_the_librarys_constants():
    parameters = Book(ROOT).chapter("carrying_numbers_over").parameters.described()
    defaults = {parameter.name: parameter.default for parameter in parameters}
    assert defaults == EarlierConventions().model_dump(exclude={"window"})


@pytest.mark.parametrize(
    ("conventions", "message"),
    [
        ({"rolling_window": 1}, "rolling_window"),
        ({"variance_threshold": 0}, "variance_threshold"),
        ({"trailing_windw": 5}, "Did you mean 'trailing_window'"),
    ],
)
def test_a_bad_constant_is_refused_by_name(conventions, message):
    with pytest.raises(UserError, match=message):
        score_earlier(Trace([1], ["a"]), **conventions)
