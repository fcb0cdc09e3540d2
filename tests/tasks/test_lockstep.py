"""Copies of the world, stepping together."""

import itertools

import numpy as np
import pytest

from fidelity.errors import UserError
from fidelity.settings import Settings
from fidelity.tasks.lockstep import Lockstep


def rows_of(script, **settings):
    worlds, rng = Lockstep(Settings(**settings)), np.random.default_rng(0)
    return [worlds.step(worlds.scripted(script, rng)) for _ in range(worlds.schedule.steps)]


def test_copies_shift_together_and_end_their_episodes_in_turn():
    steps = rows_of("oracle", copies=3, steps_per_configuration=2)
    labels = [{row.configuration for row in step} for step in steps]
    assert labels == [{"baseline"}] * 2 + [{"edi_spike"}] * 2 + [{"baseline_revisit"}] * 2
    assert [[row.copy for row in step if row.terminated] for step in steps] == [[2], [1], [0]] * 2


def test_each_row_follows_on_from_its_copys_last():
    steps = rows_of("teacher", copies=2, steps_per_configuration=4)
    for earlier, later in itertools.pairwise(steps):
        for before, after in zip(earlier, later, strict=True):
            if before.terminated:
                assert after.observation.startswith("stage=diagnose")
            else:
                assert after.observation == before.next_observation


def test_a_seed_fixes_the_worlds_and_no_two_seeds_share_one():
    def incidents(seed):
        steps = rows_of("oracle", copies=4, steps_per_configuration=10, seed=seed)
        return [tuple(step[copy].outcome.failures for step in steps) for copy in range(4)]

    assert incidents(0) == incidents(0)
    assert len({*incidents(0), *incidents(1)}) == 8


def test_the_mean_of_the_copies_has_about_their_number_times_less_variance():
    steps = rows_of("teacher", copies=12, steps_per_configuration=200)
    rewards = np.array([[row.reward for row in step] for step in steps])
    assert rewards.var(axis=0).mean() / rewards.mean(axis=1).var() == pytest.approx(12, rel=0.3)


def test_the_reward_and_the_delayed_share_reach_every_copy():
    steps = rows_of(
        "oracle",
        copies=3,
        steps_per_configuration=1,
        reward="verification_progress",
        delayed_share=0.4,
    )
    assert [row.reward for row in steps[0]] == pytest.approx([0.2, 0.2, 0.6])


def test_a_vast_run_is_refused_before_it_starts():
    with pytest.raises(UserError, match="Lower steps_per_configuration or copies"):
        Lockstep(Settings(copies=4096, steps_per_configuration=1_000_000))
