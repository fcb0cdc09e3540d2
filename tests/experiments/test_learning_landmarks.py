from types import SimpleNamespace

import numpy as np
import pytest

from fidelity.metrics import Trace
from fidelity_lab.experiments.learning_summary import learning


def run(*occurrences, unparsed=()):
    rewards = np.concatenate(occurrences)
    labels = np.repeat(list("abc")[: len(occurrences)], list(map(len, occurrences)))
    steps = np.arange(len(rewards))
    by_step = {"parsed": ~np.isin(steps, unparsed)}
    return SimpleNamespace(trace=Trace(rewards, labels), by_step=by_step.get)


def test_each_landmark_averages_its_own_steps_and_then_the_seeds():
    def learner(lift, unparsed):
        first = [0.0] * 8 + [0.6 + lift, 0.8 + lift]
        second = [0.1] * 5 + [0.5] * 5 + [0.0] * 6 + [0.6] * 4
        return run(first, second, [0.0] * 10, unparsed=unparsed)

    frozen = run([0.1] * 5 + [0.3] * 5, [9.0] * 20, [9.0] * 10)
    oracle = run([9.0] * 8 + [1.0] * 2, [9.0] * 20, [9.0] * 10)
    found = learning([learner(0.0, [0, 37, 39]), learner(0.2, [])], [frozen], [oracle])

    assert tuple(found) == pytest.approx((0.2, 1.0, 0.8, 0.3, 0.6, 0.75))
    assert found.closed == pytest.approx(0.6 / 0.8)
    assert found.drop == pytest.approx(0.5)
    assert found.won_back == pytest.approx(0.3 / 0.5)


def test_the_steps_after_a_shift_stop_at_the_next_one():
    short = [run([0.5] * 3, [0.2] * 3, [9.0] * 10)]
    assert learning(short, short, short).after_shift == pytest.approx(0.2)


def test_nothing_is_won_back_without_a_drop():
    rising = [run([0.2] * 5, [0.4] * 5)]
    assert learning(rising, rising, rising).won_back is None
