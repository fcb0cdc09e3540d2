"""Scheduling, on cases worked by hand."""

from collections import deque

import numpy as np
import pytest

from fidelity.settings import Settings
from fidelity.tasks import Lockstep, format_response, parse_action


def world_with(**options):
    """At step 0 a `returns` job is overdue, and `express` is next."""
    settings = Settings(environment="scheduling_outbound", copies=1, task_options=options)
    world = Lockstep(settings).worlds[0]
    due = {"standard": [7, 8], "express": [2], "bulk": [5], "returns": [-1, 3]}
    world.due = {kind: deque(times) for kind, times in due.items()}
    return world


@pytest.mark.parametrize(
    ("action", "work", "overdue"),
    [
        ("returns=north", 0.5, 0),  # the most urgent, but late
        ("express=middle", 0.25, 1),  # on time, but out of order
        ("returns=south", 0, 1),  # a lane that does not suit it
    ],
)
def test_one_placement_by_hand(action, work, overdue):
    got = world_with().step(format_response(action))[-1]["outcome"]
    assert (got.work, got.backlog, got.invalid) == (work, overdue / 20, False)


@pytest.mark.parametrize(
    ("action", "work"),
    [
        ("express=middle returns=north", (1 + 0.5) / 2),
        ("express=middle express=middle", 1 / 2),
        ("express=middle", 1 / 2),
        ("bulk=south standard=north", 0.25),
    ],
)
def test_two_placements_by_hand(action, work):
    assert world_with(jobs=2).step(format_response(action))[-1]["outcome"].work == work


@pytest.mark.parametrize("action", ["", "express", "express=west", "bulk=south express=middle"])
def test_an_invalid_action_sends_nothing(action):
    got = world_with().step(format_response(action))[-1]["outcome"]
    assert (got.invalid, got.work) == (True, 0)


def test_a_job_on_a_blocked_lane_waits_and_an_empty_queue_takes_a_new_job():
    world = world_with()
    world.free = [False]
    assert world.step(format_response("express=middle"))[-1]["outcome"].work == 0
    assert world.due["express"][0] == 2
    world.due["express"] = deque([2])
    world.step(format_response("express=middle"))
    assert int(world.due["express"][0]) == 2 + 12


def test_the_oracle_takes_the_most_urgent_first():
    assert parse_action(world_with(jobs=2).oracle_action()) == "returns=north express=middle"


@pytest.mark.parametrize("follows", [0, 0.5, 1])
def test_the_teachers_answer_follows_its_thought_as_often_as_it_is_told(follows):
    world, rng = world_with(follows_thought=follows), np.random.default_rng(0)
    said = [world.teacher_action(rng) for _ in range(4000)]
    same = [f"<think>{parse_action(text).partition('=')[0]}<" in text for text in said]
    by_chance = 0.475**2 + 3 * 0.175**2  # two free choices, each the most urgent 0.3 + 0.7 / 4
    assert np.mean(same) == pytest.approx(follows + (1 - follows) * by_chance, abs=0.025)
