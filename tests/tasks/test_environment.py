"""The properties that make the ticket world a stand-in for the benchmark's."""

import itertools
import math
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import example, given
from hypothesis import strategies as st

from fidelity.errors import UserError
from fidelity.rewards import STACKS, load_reward
from fidelity.tasks import format_response, parse_action
from fidelity.tasks.tickets import CONFIGURATIONS, Configuration, TicketWorld, load_schedule

QUIET = Configuration(
    arrival_rate=0, failures={"dependency_failure": 1}, priorities={"critical": 1}
)
BY_THE_BOOK = ["trace_service", "failover", "escalate"]


def act(world, actions):
    return [world.step(format_response(action))[-1]["outcome"] for action in actions]


def fields(observation):
    return dict(word.split("=") for word in observation.split())


@pytest.mark.filterwarnings("error")
def test_it_is_a_gymnasium_environment():
    check_env(TicketWorld(), skip_render_check=True)


@pytest.mark.parametrize(
    ("actions", "paper", "experiment", "eval8"),
    [
        (BY_THE_BOOK, 0.25 - 0.25 / 8, 1, 1 - 0.09),
        (["scan_data", "failover", "close"], 0.25 + 0.25 / 8, 0.95 / 3, 0.6 + 0.19 / 3 - 0.07),
        (["trace_service", "retry", "escalate"], -0.5 + 0.125, 1.9 / 3, 0.41 / 3 - 0.04),
        (["?", *BY_THE_BOOK], 0.25 - 0.75 / 8, 0.8, 0.9 - 0.2 - 0.11),
        (["?"] * 5, -0.25 / 4, -1, -1.1),
    ],
)
def test_a_ticket_earns_what_was_worked_by_hand(world_in, actions, paper, experiment, eval8):
    for stack, expected in {"paper": paper, "experiment": experiment, "eval8": eval8}.items():
        world = world_in(QUIET, reward=stack)
        _, rewards, ended, cut, _ = zip(
            *map(world.step, map(format_response, actions)), strict=True
        )
        assert sum(rewards) == pytest.approx(expected)
        assert ended == (False,) * (len(actions) - 1) + (True,)
        assert not any(cut)


def test_a_longer_episode_waits_before_the_close(world_in):
    world = world_in(QUIET, episode_length=5)
    last = act(world, ["trace_service", "failover", "wait", "wait", "escalate"])[-1]
    assert last.episode_end and last.on_time and last.verified_after == pytest.approx(1)


@pytest.mark.parametrize("options", [{"episode_length": 2}, {"delayed_share": 1.5}])
def test_impossible_options_are_refused(options):
    with pytest.raises(UserError, match=next(iter(options))):
        TicketWorld(**options)


def test_a_step_needs_a_ticket(world_in):
    finished = world_in(QUIET)
    act(finished, BY_THE_BOOK)
    for world in (TicketWorld(), finished):
        with pytest.raises(gymnasium.error.ResetNeeded):
            world.step("")


class TestItPersists:
    def test_half_of_an_overspend_is_charged_to_the_next_ticket(self, world_in, play):
        costs = [x.actual_cost for x in play(world_in(QUIET), "oracle", 9) if x.episode_end]
        assert costs == [9, 9.5, 9.75]

    def test_the_backlog_outlives_episodes_and_shifts(self, play):
        world = TicketWorld(load_schedule("short", 20))
        world.reset(seed=0)
        outcomes = play(world, "", 60)
        arrived = itertools.accumulate(len(x.failures) for x in outcomes)
        assert [x.backlog for x in outcomes] == [min(count, 12) / 12 for count in arrived]
        assert 0 < outcomes[19].backlog < outcomes[39].backlog

    def test_neglect_compounds_but_stays_bounded(self, world_in, play):
        kept, neglected = (play(world_in("baseline"), x, 1500) for x in ("oracle", ""))
        assert np.mean([x.backlog for x in kept]) < 0.2
        assert neglected[-1].backlog == max(x.backlog for x in neglected) == 1
        costs = [x.actual_cost for x in neglected if x.episode_end]
        assert costs[:3] == [10, 11, 11.5] and max(costs) <= 12

    def test_an_abandoned_ticket_joins_the_backlog(self, world_in):
        world = world_in(QUIET)
        world.reset()
        assert act(world, ["trace_service"])[0].backlog == 1 / 12

    def test_a_seed_starts_a_new_world(self, play):
        world = TicketWorld(load_schedule("short", 10))
        visits = []
        for seed in (3, 3, 4):
            world.reset(seed=seed)
            visits.append(play(world, "random", 31))
        assert visits[0] == visits[1] != visits[2]


class TestItShiftsUnannounced:
    @pytest.mark.parametrize("script", ["oracle", "nonsense"])
    def test_shifts_follow_world_steps_whatever_the_episodes_do(self, script):
        world, labels = TicketWorld(load_schedule("short", 4)), []
        world.reset(seed=0)
        for _ in range(14):
            *_, done, _, info = world.step(world.oracle_action() if script == "oracle" else "")
            labels.append((info["configuration"], info["origin"]))
            if done:
                world.reset()
        first, second = [("baseline", None)] * 4, [("edi_spike", None)] * 4
        assert labels == first + second + [("baseline_revisit", "baseline")] * 6

    def test_no_observation_names_the_configuration(self):
        world = TicketWorld(load_schedule("suite", 30))
        seen = [world.reset(seed=0)[0]]
        for _ in range(180):
            observation, _, done, _, _ = world.step(world.oracle_action())
            seen += [observation, world.reset()[0]] if done else [observation]
        assert {tuple(fields(x)) for x in seen} == {("stage", "failure", "priority", "backlog")}
        assert not any(name in x for name in CONFIGURATIONS for x in seen)

    @pytest.mark.parametrize("name", CONFIGURATIONS)
    def test_recent_observations_give_it_away(self, world_in, name):
        def likelihood(tickets, guess):
            mix = CONFIGURATIONS[guess]
            return math.prod(
                mix.failures.get(x["failure"], 0) * mix.priorities[x["priority"]] for x in tickets
            )

        world, right = world_in(name), 0
        for _ in range(40):
            tickets = [fields(world.reset()[0]) for _ in range(10)]
            right += max(CONFIGURATIONS, key=lambda guess: likelihood(tickets, guess)) == name
        assert right >= 28  # chance is 8


class TestRemediesDiffer:
    @pytest.mark.parametrize("name", list(CONFIGURATIONS)[1:])
    def test_each_shift_changes_a_remedy_that_baseline_also_needs(self, name):
        usual, shifted = CONFIGURATIONS["baseline"], CONFIGURATIONS[name]
        shared = usual.failures.keys() & shifted.failures.keys()
        assert any(usual.remedy(kind) != shifted.remedy(kind) for kind in shared)

    def test_the_old_remedy_fails_on_the_same_observation(self, world_in):
        changed = QUIET.model_copy(update={"remedies": {"dependency_failure": "retry"}})
        before, after = world_in(QUIET), world_in(changed)
        first = format_response("trace_service")
        assert before.step(first)[0] == after.step(first)[0]
        worked, failed = act(before, BY_THE_BOOK[1:]), act(after, BY_THE_BOOK[1:])
        assert worked[-1].resolved and not worked[0].failures
        assert failed[-1].reopened and failed[0].failures == ("dependency_failure",)


class TestOneDecisionPaysLater:
    @pytest.mark.parametrize(
        ("options", "share"), [({}, 0.05), ({"delayed_share": 0}, 0), ({"delayed_share": 0.3}, 0.3)]
    )
    def test_a_trace_beats_a_scan_only_at_the_close(self, world_in, options, share):
        traced, scanned = (
            act(world_in(QUIET, **options), [first, "failover", "escalate"])
            for first in ("trace_service", "scan_service")
        )
        assert traced[:2] == scanned[:2]
        rewards = [load_reward("experiment").reward(x[2]) for x in (traced, scanned)]
        assert rewards == pytest.approx([(1 - share) / 3 + share, (1 - share) / 3])


class TestAnyTextIsLegal:
    @given(st.text(), st.sampled_from(STACKS))
    @example("[" * 100_000, "experiment")
    @example("9" * 10_000, "experiment")
    @example('{"action": ["retry"]}', "experiment")
    @example('{"action": ""}', "experiment")
    @example("\ud800\x00", "experiment")
    def test_it_is_scored_and_wastes_the_step(self, world_in, text, stack):
        observation, reward, done, _, info = world_in(QUIET, reward=stack).step(text)
        assert info["outcome"].invalid and not done
        assert fields(observation)["stage"] == "diagnose"
        assert reward == pytest.approx({"experiment": -0.2, "eval8": -0.22}.get(stack, 0))

    @pytest.mark.parametrize(
        ("response", "action"),
        [
            ('{"action": "retry"}', "retry"),
            (' <think>a\n{"action": "no"}</think>\n{"action":"retry", "why": 1} ', "retry"),
            ('<think>never closed {"action": "retry"}', None),
            ('<think></think><think></think>{"action": "retry"}', None),
            ('{"action": "retry"} and more', None),
            ('{"action": "retry"', None),
            ('{"action": 1}', None),
            ('"retry"', None),
        ],
    )
    def test_an_action_is_one_json_object_after_one_thought_at_most(self, response, action):
        assert parse_action(response) == action

    def test_an_action_of_another_stage_parses_but_is_invalid(self, world_in):
        (outcome,) = act(world_in(QUIET), ["failover"])
        assert outcome.parsed and outcome.invalid


class TestArrivalsHaveTheirOwnStream:
    def test_policies_under_one_seed_meet_the_same_incidents(self, world_in, play):
        oracle, silent, guessing = (
            [x.failures for x in play(world_in("edi_spike", 5), script, 300)]
            for script in ("oracle", "", "random")
        )
        assert oracle == silent and any(oracle)
        # A wrong remedy raises its own failure again, after the step's arrivals.
        assert all(x in (y, y[:-1]) for x, y in zip(oracle, guessing, strict=True))
        assert oracle != [x.failures for x in play(world_in("edi_spike", 6), "oracle", 300)]

    def test_policies_under_one_seed_get_the_same_tickets(self, world_in, play):
        def tickets(script, length):
            world, found = world_in("baseline"), []
            for _ in range(20):
                found.append((world.ticket.failure, world.ticket.priority))
                play(world, script, length)
            return found

        assert tickets("oracle", 3) == tickets("", 5)

    @pytest.mark.parametrize("name", CONFIGURATIONS)
    def test_incidents_and_tickets_follow_the_configuration(self, world_in, play, name):
        world, mix, steps = world_in(name), CONFIGURATIONS[name], 3000
        arrived = Counter(kind for x in play(world, "oracle", steps) for kind in x.failures)
        assert arrived.keys() == mix.failures.keys()
        for kind, share in mix.failures.items():
            expected = steps * mix.arrival_rate * share / 100
            assert arrived[kind] == pytest.approx(expected, abs=4 * math.sqrt(expected))
        priorities = Counter(fields(world.reset()[0])["priority"] for _ in range(2000))
        assert {k: n / 20 for k, n in priorities.items()} == pytest.approx(mix.priorities, abs=4)


class TestScriptsComeWithIt:
    def test_the_teacher_traces_half_the_time(self, world_in):
        world, rng = world_in("baseline"), np.random.default_rng(0)
        traces = ["trace_" in world.teacher_action(rng) for _ in range(2000)]
        assert np.mean(traces) == pytest.approx(0.5, abs=0.04)

    @pytest.mark.parametrize("name", CONFIGURATIONS)
    def test_the_oracle_passes_every_check_on_time(self, world_in, play, name):
        for last in play(world_in(name), "oracle", 150)[2::3]:
            assert last.resolved and last.on_time and last.verified_after == pytest.approx(1)

    @pytest.mark.parametrize(
        ("script", "resolved"), [("random", 1 / 6), ("teacher", 0.4 + 0.6 / 6)]
    )
    def test_the_others_are_valid_and_right_as_often_as_they_should_be(
        self, world_in, play, script, resolved
    ):
        outcomes = play(world_in("baseline"), script, 4500)
        assert not any(x.invalid for x in outcomes)
        assert np.mean([x.resolved for x in outcomes[2::3]]) == pytest.approx(resolved, abs=0.04)
