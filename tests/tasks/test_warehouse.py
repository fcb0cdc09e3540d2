"""What the four warehouse tasks share with each other, and with the ticket world."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from fidelity.settings import Settings
from fidelity.tasks import Lockstep, format_response
from fidelity.tasks.warehouse import DAY
from fidelity.training import Script, updates
from support import WAREHOUSES

each_task = pytest.mark.parametrize("name", WAREHOUSES)


def rows_of(name, script, copies=1, steps=30, schedule="short", **options):
    settings = Settings(
        environment=name,
        algorithm=script,
        copies=copies,
        schedule=schedule,
        steps_per_configuration=steps,
        task_options=options,
    )
    return [row for each in updates(Script(settings), Lockstep(settings)) for row in each.rows]


def world_of(name):
    return Lockstep(Settings(environment=name, copies=1)).worlds[0]


@each_task
def test_gymnasiums_checker_passes(name):
    check_env(world_of(name), skip_render_check=True)


@each_task
@given(text=st.text(), words=st.text(" =0123456789.-enpxrsthoma", max_size=30))
def test_any_text_is_a_legal_action(name, text, words):
    world = world_of(name)
    for action in (text, format_response(text), format_response(f"{world.names[0]}={words}")):
        seen, reward, *_ = world.step(action)
        assert world.observation_space.contains(seen)
        assert -0.3 <= reward <= 1


@each_task
def test_the_three_intervals_follow_the_clock_and_are_never_named(name):
    rows = rows_of(name, "teacher", steps=7, schedule="suite")
    labels = ["normal", "edi_spike", "wms_drop", "normal_revisit"]
    assert [row.configuration for row in rows] == np.repeat(labels, 7).tolist()
    assert rows[-1].origin == "normal"
    assert not any(label in row.observation for row in rows for label in labels)
    assert [row.step for row in rows if row.truncated] == list(range(DAY - 1, 28, DAY))


@each_task
def test_the_configuration_can_be_inferred_from_recent_steps(name):
    rows = rows_of(name, "teacher", steps=10)
    seen = [" ".join(row.observation for row in rows[at : at + 10]) for at in (0, 10, 20)]
    assert ["?" in text for text in seen] == [False, True, False]
    assert [" capacity=2" in text or "=slow" in text for text in seen] == [False, False, True]


@each_task
@pytest.mark.parametrize(("share", "delay"), [(0.3, None), (1, 7), (0.5, 0), (0, 3)])
def test_part_of_each_steps_work_is_paid_later_across_days_and_shifts(name, share, delay):
    options = {"delayed_share": share} | ({} if delay is None else {"delay": delay})
    rows = rows_of(name, "teacher", **options)
    delay = (2 if name.endswith("outbound") else 5) if delay is None else delay
    work = np.array([row.outcome.work for row in rows])
    late = np.r_[np.zeros(delay), work][: len(work)]
    paid = [row.outcome.service for row in rows]
    assert paid == pytest.approx((1 - share) * work + share * late)
    assert rows[20].observation.endswith(f"transit={round(2 * work[20 - delay : 20].sum())}")


@each_task
def test_neglect_compounds_up_to_a_bound_and_outlasts_the_day(name):
    world, backlog = world_of(name), []
    for _ in range(240):
        *_, ended, info = world.step("nothing")
        backlog.append(info["outcome"].backlog)
        if ended:
            world.reset()
    assert backlog[0] < 0.5
    assert backlog[:120] == sorted(backlog[:120])
    assert backlog[-1] == pytest.approx(1)


@each_task
def test_a_lapse_grows_worse_as_it_lasts_and_still_costs_the_oracle_afterwards(name):
    def work(script):
        worlds, rng = Lockstep(Settings(environment=name, copies=100)), np.random.default_rng(0)
        scripts = ["oracle"] * 6 + [script] * 30 + ["oracle"] * 2
        steps = (worlds.step(worlds.scripted(each, rng)) for each in scripts)
        return np.mean([[row.outcome.work for row in step] for step in steps], axis=1)

    lapsed, steady = work("random"), work("oracle")
    assert lapsed[27:36].mean() < 0.8 * lapsed[6:12].mean()
    assert lapsed[36:].mean() < 0.9 * steady[36:].mean()


@each_task
def test_two_policies_under_one_seed_have_the_same_luck(name):
    gaps = [
        [["?" in word for word in row.observation.split()] for row in rows_of(name, script)]
        for script in ("oracle", "random")
    ]
    assert gaps[0] == gaps[1]
    assert np.any(gaps[0])


@each_task
def test_the_scripts_are_in_order_and_the_ceiling_bounds_the_oracle(name):
    settings, means = Settings(environment=name), {}
    for script in ("oracle", "teacher", "random"):
        rows = rows_of(name, script, copies=12, steps=120)
        assert not any(row.outcome.invalid for row in rows)
        means[script] = np.array([row.reward for row in rows]).reshape(3, -1).mean(axis=1)
    task = settings.task
    ceilings = task.ceilings(task.reward("service"), task.schedule("short"), settings.options)
    bounds = np.array([each.corrected for each in ceilings.values()])
    assert (means["oracle"] <= bounds).all()
    assert (means["oracle"] > 0.7 * bounds).all()
    assert (means["oracle"] > 1.5 * means["teacher"]).all()
    assert means["teacher"].mean() > means["random"].mean() - 0.01


@each_task
@pytest.mark.parametrize("length", [0, 1, 5])
def test_the_teacher_thinks_for_as_long_as_it_is_told(name, length):
    for script in ("teacher", "oracle"):
        response = rows_of(name, script, steps=1, thought_length=length)[0].response
        assert len(response.removeprefix("<think>").partition("</think>")[0].split()) == length
