"""Allocation, on cases worked by hand."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from fidelity.settings import Settings
from fidelity.tasks import Lockstep, format_response
from fidelity.tasks.allocation import Demand, best_service


def world_with(waiting, name="allocation_outbound"):
    settings = Settings(environment=name, copies=1, task_options={"queues": len(waiting)})
    world = Lockstep(settings).worlds[0]
    world.waiting = list(waiting)
    return world


def outcome_of(action, waiting=(4, 2, 5, 0), name="allocation_outbound"):
    return world_with(waiting, name).step(format_response(action))[-1]["outcome"]


def test_one_step_by_hand():
    # Worths are 0.4, 1, 0.2 and 0.1. Shares of 1, 3, 0 and 0 units serve 1 and 2, and waste 1.
    got = outcome_of("standard=1 express=3")
    assert got.work == pytest.approx((0.4 + 2) / 4)
    assert got.allocation_score == pytest.approx(2.4 / 2.8)  # the best serves 2 of each
    assert (got.queues_used, got.largest_share, got.hit) == (2, 0.75, 1)
    assert got.backlog == pytest.approx((3 * 0.4 + 5 * 0.2) / 20.4)
    assert got.service == pytest.approx(0.7 * 0.6)


@pytest.mark.parametrize(("waiting", "work"), [(4, 1), (8, 1 / 2), (12, 1 / 3)])
def test_a_long_queue_pays_less_for_the_same_perfect_choice(waiting, work):
    got = outcome_of("express=1", (0, waiting, 0, 0))
    assert (got.work, got.allocation_score) == pytest.approx((work, 1))


def test_an_inbound_queue_takes_no_more_than_its_dock():
    got = outcome_of("purchase=1", (4, 4, 4, 4), "allocation_inbound")
    assert (got.work, got.allocation_score) == pytest.approx((3 / 4, 3 / 3.4))


@pytest.mark.parametrize(
    ("action", "hit"),
    [("express=1 bulk=1", 0.5), ("bulk=2 express=1", 0), ("express=0", 0), ("express=0.5", 1)],
)
def test_a_tie_for_the_largest_share_splits_the_hit(action, hit):
    assert outcome_of(action).hit == hit


@pytest.mark.parametrize(
    "action", ["", "express", "express=-1", "express=nan", "urgent=1", "bulk=1 bulk=2", "bulk=²"]
)
def test_an_invalid_action_serves_nothing(action):
    got = outcome_of(action)
    assert (got.invalid, got.work, got.allocation_score, got.queues_used) == (True, 0, 0, 0)


def test_the_best_service_is_the_linear_programs():
    rng = np.random.default_rng(0)
    for queues, dock in itertools.product((1, 4, 8), (1, 3, 4)):
        demand = Demand(worth=rng.uniform(0.1, 5, 6).tolist(), arrival_rate=1, dock=dock)
        waiting, worths = rng.uniform(0, 4, queues), np.array(demand.worths(queues))
        limits = [(0, min(units, dock)) for units in waiting]
        best = linprog(-worths, A_ub=[[1] * queues], b_ub=[4], bounds=limits)
        assert worths @ best_service(waiting, demand) == pytest.approx(-best.fun)


@pytest.mark.parametrize("waiting", [(0.5,), (5, 2, 5, 0), (0, 0), (1, 0.25, 0, 3, 1, 1, 1, 1)])
def test_the_oracle_scores_one(waiting):
    world = world_with(waiting)
    got = world.step(world.oracle_action())[-1]["outcome"]
    assert got.allocation_score == pytest.approx(1)


def test_the_ceilings_by_hand():
    settings = Settings(environment="allocation_outbound")
    task, schedule = settings.task, settings.task.schedule("short")
    found = task.ceilings(task.reward("service"), schedule, settings.options)
    assert found["normal"].nominal == 1
    assert found["normal"].corrected == pytest.approx((1.6 + 1.6 * 0.4 + 0.8 * 0.2) / 4)
    assert found["wms_drop"].corrected == pytest.approx((1.6 + 0.4 * 0.4) / 4)
    scores = task.ceilings(task.reward("allocation_score"), schedule, settings.options)
    assert {each.corrected for each in scores.values()} == {1}


@pytest.mark.parametrize("name", ["allocation_outbound", "allocation_inbound"])
def test_each_shift_moves_the_best_queue(name):
    demands = Settings(environment=name).task.configurations.values()
    assert len({np.argmax(demand.worths(4)) for demand in demands}) == 3
