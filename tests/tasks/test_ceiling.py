"""The ceiling, against values worked by hand and against what policies measurably earn."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fidelity.errors import UserError
from fidelity.rewards import STACKS, RewardSpec, load_reward
from fidelity.rewards.outcome import SIGNALS
from fidelity.tasks.tickets import (
    CONFIGURATIONS,
    Configuration,
    ceilings,
    derive_ceiling,
    load_schedule,
)

# The arrival rate times the mean severity, from the published tables.
SEVERITY_A_STEP = {
    "baseline": 0.2 * 0.4975,
    "edi_spike": 0.6 * 0.51,
    "infra_degradation": 0.5 * 0.49,
    "financial_pressure": 0.35 * 0.43,
    "workforce_constrained": 0.4 * 0.505,
}
# The nominal ceiling, all of which is paid once an episode, and the failure term's weight.
BY_HAND = {
    "paper": (0.5, 0.5),
    "experiment": (1, 0.05),
    "eval8": (1, 0),
    "verification_progress": (1, 0),
}


def figures(ceiling):
    return [ceiling.nominal, ceiling.per_episode, ceiling.corrected]


def of_one_term(name, weight, **more):
    return RewardSpec(terms=[{"name": name, "weight": weight, **more}])


@pytest.fixture(scope="module")
def measure(world_in, play):
    """Gives a script's mean reward a step, and four standard errors over blocks of 60 steps."""

    @functools.cache
    def outcomes(name, script, length):
        return play(world_in(name, episode_length=length), script, 1800)

    def mean_and_error(spec, name, script="oracle", length=3):
        rewards = [spec.reward(outcome) for outcome in outcomes(name, script, length)]
        blocks = np.reshape(rewards, (-1, 60)).mean(axis=1)
        return blocks.mean(), 4 * blocks.std(ddof=1) / math.sqrt(len(blocks)) + 1e-9

    return mean_and_error


@pytest.mark.parametrize("name", CONFIGURATIONS)
@pytest.mark.parametrize("stack", STACKS)
def test_both_corrections_are_as_worked_by_hand(stack, name):
    nominal, weight = BY_HAND[stack]
    for length in (1, 3, 7.5):
        expected = [nominal, nominal / length, nominal / length - weight * SEVERITY_A_STEP[name]]
        assert figures(derive_ceiling(stack, name, length)) == pytest.approx(expected)


@pytest.mark.parametrize("name", CONFIGURATIONS)
@pytest.mark.parametrize("stack", STACKS)
def test_the_oracle_comes_near_the_corrected_ceiling_and_does_not_pass_it(measure, stack, name):
    for length in (3, 6):
        mean, error = measure(load_reward(stack), name, length=length)
        bound = derive_ceiling(stack, name, length).corrected
        assert bound - 0.1 < mean <= bound + error


@pytest.mark.parametrize("name", CONFIGURATIONS)
@pytest.mark.parametrize("signal", ["failure", "verification_progress", "resolution"])
def test_the_oracle_meets_the_ceiling_where_nothing_else_holds_it_back(measure, signal, name):
    spec = of_one_term(signal, 2)
    mean, error = measure(spec, name)
    assert mean == pytest.approx(derive_ceiling(spec, name).corrected, abs=error)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (of_one_term("verified", 1), [1, 1, 1]),
        (of_one_term("ledger", -2, paid="episode_end"), [2, 0.5, 0.5]),
        (of_one_term("invalid_action", -1), [1, 1, 1]),
        (of_one_term("resolution", -1), [0, 0, 0]),
        (of_one_term("failure", -1, range=(-2, 0)), [2, 2, 2]),
        (of_one_term("failure", 0), [0, 0, 0]),
        (of_one_term("failure", 1, paid="episode_end"), [0, 0, 0]),
        # Under a low cap, progress spread over the episode pays the cap on every step.
        (of_one_term("verification_progress", 1, range=(0, 0.2)), [0.2, 0.2, 0.2]),
        (of_one_term("verification_progress", 1, range=(0, 0.5)), [0.5, 0.25, 0.25]),
        (of_one_term("resolution", 1, range=(0.1, 1)), [1, 0.35, 0.35]),
        # A cost at the end is least when episodes are longest, so it cannot be counted on.
        (of_one_term("ledger", 1, range=(-1, -0.5), paid="episode_end"), [-0.5, 0, 0]),
    ],
)
def test_terms_of_the_users_own_are_as_worked_by_hand(term, expected):
    assert figures(derive_ceiling(term, "baseline", 4)) == pytest.approx(expected)


def test_a_clipped_failure_term_loses_its_floor_whenever_anything_arrives(measure):
    spec = of_one_term("failure", 2, range=(-0.1, 0))
    expected = -0.2 * (1 - math.exp(-0.6))
    assert derive_ceiling(spec, "edi_spike").corrected == pytest.approx(expected)
    mean, error = measure(spec, "edi_spike")
    assert mean == pytest.approx(expected, abs=error)


@given(
    name=st.sampled_from(list(SIGNALS)),
    weight=st.sampled_from([-2, -0.5, 0.5, 2]),
    ends=st.lists(st.sampled_from([-3, -1, -0.2, 0, 0.2, 1, 3]), min_size=2, max_size=2),
    paid=st.sampled_from(["step", "episode_end"]),
)
def test_no_script_passes_the_ceiling_of_any_term(measure, name, weight, ends, paid):
    spec = of_one_term(name, weight, range=sorted(ends), paid=paid)
    bound = derive_ceiling(spec, "edi_spike").corrected
    for script in ("oracle", "random", ""):
        mean, error = measure(spec, "edi_spike", script)
        assert mean <= bound + error


def test_shares_need_not_sum_to_a_hundred():
    mine = Configuration(
        arrival_rate=2, failures={"rate_limit": 3, "stale_data": 1}, priorities={"low": 1}
    )
    assert derive_ceiling("paper", mine, 2).corrected == pytest.approx(0.25 - 0.5 * 2 * 0.35)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ((of_one_term("step_cost", -1),), "no ceiling: give a range"),
        (("paper", "basline"), "Did you mean 'baseline'"),
        (("paper", "baseline", 0), "at least 1"),
        (("paper", "baseline", math.nan), "at least 1"),
    ],
)
def test_what_has_no_ceiling_is_refused(arguments, phrase):
    with pytest.raises(UserError, match=phrase):
        derive_ceiling(*arguments)


def test_near_zero_covers_small_and_negative_bounds():
    # In edi_spike these lengths leave 0.097, 0.014 and -0.028.
    low = [derive_ceiling("paper", "edi_spike", length).near_zero for length in (2, 3, 4)]
    assert low == [False, True, True]
    assert derive_ceiling(of_one_term("backlog", 1)).near_zero


def test_a_bound_near_zero_is_warned_of_once_and_by_name(capsys):
    for _ in range(2):
        found = ceilings("paper", load_schedule("suite"))
    assert found["baseline_revisit"] == found["baseline"] != found["edi_spike"]
    said = capsys.readouterr()
    assert said.err.count("near or under zero in edi_spike, so") == 1
    assert not said.out


@pytest.mark.parametrize("stack", ["experiment", "eval8", "verification_progress"])
def test_a_useful_bound_brings_no_warning(capsys, stack):
    assert len(ceilings(stack, load_schedule("suite"))) == 6
    assert not capsys.readouterr().err
