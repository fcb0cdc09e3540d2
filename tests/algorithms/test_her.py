import random

import numpy as np
import pytest
import torch

from fidelity.algorithms import HER, Batch, Row
from fidelity.algorithms.her import relabel
from fidelity.policy.loading import seeded_torch
from fidelity.settings import Settings
from fidelity.tasks.lockstep import Lockstep
from fidelity.training import Learner
from fidelity_lab.runs import supervised_start, train
from support import tiny


@pytest.fixture(scope="module")
def policy():
    return supervised_start()


def replayer(policy, **changes):
    return HER(policy, Settings(algorithm="ppo_her", **changes))


def window(rows, number=0):
    """Episodes of two rows that earn 0.1 each. A prompt names its update and its place."""
    return Batch.from_window([Row([number, i], [0], 0.1, i % 2 == 1) for i in range(rows)])


def second_draw(her):
    her.mix(window(100))
    return her.mix(window(100, 1)).rows[100:]


@pytest.mark.parametrize(
    ("reward", "terminal", "stored"),
    [(-2, True, 0.35), (0.35, True, 0.35), (0.9, True, 0.9), (-2, False, -2), (0.1, False, 0.1)],
)
def test_only_a_low_terminal_reward_is_raised(reward, terminal, stored):
    row = Row([1, 2], [3], reward, terminal, copy=4, next_prompt=[5])
    assert relabel(row, 0.35) == Row([1, 2], [3], stored, terminal, 4, [5])


def test_the_buffer_gets_the_clamp_and_the_fresh_rows_do_not(policy):
    her = replayer(policy, success_reward=7)
    her.mix(window(4))
    mixed = her.mix(window(4, 1))
    assert [row.reward for row in mixed.rows[:4]] == [0.1] * 4
    assert [row.reward for row in her.buffer] == [0.1, 7] * 4


@pytest.mark.parametrize(("rows", "drawn"), [(1, 0), (3, 0), (4, 1), (7, 1), (8, 2), (90, 22)])
def test_a_quarter_is_drawn_and_only_from_earlier_updates(policy, rows, drawn):
    her = replayer(policy, replay_seed=0)
    assert her.mix(window(rows)) == window(rows)
    for number in (1, 2, 3):
        replayed = her.mix(window(rows, number)).rows[rows:]
        assert len({tuple(row.prompt) for row in replayed}) == len(replayed) == drawn
        assert all(row.prompt[0] < number for row in replayed)
    assert len(her.buffer) == 4 * rows


def test_a_small_buffer_keeps_the_newest_rows_and_gives_what_it_has(policy):
    her = replayer(policy, replay_capacity=2, replay_seed=0)
    her.mix(window(20))
    assert sorted(row.prompt for row in her.mix(window(20, 1)).rows[20:]) == [[0, 18], [0, 19]]


def test_replayed_rows_turn_episodic_advantages_into_r_minus_v(policy):
    her = replayer(policy, gae="episodic", gamma=0.5, lam=1, replay_seed=0)
    first = her.mix(window(4))
    assert her.advantages(first, torch.zeros(4)) == pytest.approx([0.15, 0.1, 0.15, 0.1])
    second = her.mix(window(4, 1))
    expected = [row.reward - 0.25 for row in second.rows]
    assert her.advantages(second, torch.full((5,), 0.25)) == pytest.approx(expected)


def test_a_window_under_four_keeps_its_episodes(policy):
    her = replayer(policy, replay_seed=0)
    assert [her.mix(window(3, number)).episode_lengths for number in range(3)] == [[2, 1]] * 3


def test_the_runs_seed_does_not_reach_unseeded_replay(tmp_path):
    first, second = (train(tiny(algorithm="ppo_her"), tmp_path / name) for name in "ab")
    assert first.updates.iloc[0].equals(second.updates.iloc[0])
    assert not first.updates.equals(second.updates)


def test_unseeded_replay_is_pythons_global_generator(policy):
    before = random.getstate()
    try:
        random.seed(5)
        places = [row.prompt[1] for row in second_draw(replayer(policy))]
    finally:
        random.setstate(before)
    assert places == random.Random(5).sample(range(100), 25)


def test_replay_seed_alone_fixes_the_draw(policy):
    before = random.getstate()
    draw = second_draw(replayer(policy, replay_seed=0))
    assert draw == second_draw(replayer(policy, replay_seed=0, seed=9))
    assert draw != second_draw(replayer(policy, replay_seed=1))
    assert random.getstate() == before


def test_the_update_learns_from_the_clamped_rewards():
    losses = []
    for constant in (-100, 100):
        settings = tiny(algorithm="ppo_her", replay_seed=0, success_reward=constant, copies=12)
        with seeded_torch(0, 1):
            learner, worlds = Learner(settings, supervised_start()), Lockstep(settings)
            for _ in range(2):
                for _ in range(3):
                    learner.act(worlds)
                log = learner.learn()
        assert (log["rows"], log["replayed"], log["buffer"]) == (45, 9, 72)
        losses.append(log["value_loss"])
    assert losses[0] < 1 < 100 < losses[1]


def test_the_trace_holds_the_true_rewards(tmp_path):
    run = train(tiny(algorithm="ppo_her", replay_seed=0, success_reward=100), tmp_path)
    assert run.updates["mean_reward"].max() > 1
    fresh = run.trace.rewards.reshape(-1, 3).mean(axis=1)
    np.testing.assert_allclose(run.updates["fresh_mean_reward"], fresh)
    np.testing.assert_allclose(run.trace.rewards, run.rescored("experiment").rewards)
