import pytest
from hypothesis import given
from hypothesis import strategies as st

from fidelity.metrics import detection_lag, reward_drop, window_means

REWARDS = st.lists(st.integers(-100, 100).map(lambda x: x / 100), min_size=1, max_size=30)


def test_the_drop_is_between_the_last_fifths():
    before, after = [9, 9, 9, 9, 1, 0.5], [9, 9, 9, 9, 0.25]  # two rows, and one
    assert reward_drop(before, after) == 0.5
    assert reward_drop(after, before) == -0.5


@pytest.mark.parametrize(
    ("after", "lag"),
    [
        ([0, 0, 0, 0, 0], 0),
        ([1, 0.75, 0.5, 0.25, 0], 2),  # exactly half counts
        ([1, 1, 1, 1, 0], 4),
        ([1, 1, 1, 1, 1], None),
        ([0, 0, 0, 0, 2], None),  # a dip that ends as a rise
        ([1, 1, 1, 1, 0.875], None),  # exactly the margin
    ],
)
def test_the_lag_counts_the_steps_before_half_the_drop_shows(after, lag):
    assert detection_lag([1] * 5, after, margin=0.125) == lag


def test_rounding_makes_no_drop_out_of_a_constant():
    assert detection_lag([0.1] * 15, [0.1] * 5) is None


@given(REWARDS, REWARDS)
def test_a_lag_is_the_first_step_past_half_the_drop(before, after):
    if (lag := detection_lag(before, after, margin=0.001)) is not None:
        halfway = (reward_drop(before, [0]) + reward_drop(after, [0])) / 2
        assert after[lag] <= halfway + 1e-12
        assert all(reward > halfway - 1e-12 for reward in after[:lag])


def test_windows_cover_every_row_and_none_is_empty():
    assert window_means(range(10)).tolist() == [0.5, 2.5, 4, 5, 6, 7, 8, 9]
    assert window_means([1, 2, 3]).tolist() == [1, 2, 3]
    assert window_means([1, 2, 3, 4], windows=2).tolist() == [1.5, 3.5]
